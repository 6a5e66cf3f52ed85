"""Choosing a device, and asking which there are."""

from collections.abc import Sequence

from oarlock.device import cuda
from oarlock.device.cuda import (
    device_count,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
)
from oarlock.device.streams import Event, Stream, current_stream, set_stream, stream_guard
from oarlock.eager.core.places import PlaceLike, as_device, get_device, set_device
from oarlock.eager.publishing import publish
from oarlock.eager.settings import RandomState, get_rng_state, set_rng_state

__all__ = [
    "Event",
    "Stream",
    "cuda",
    "current_stream",
    "device_count",
    "empty_cache",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_device",
    "get_cuda_rng_state",
    "get_cudnn_version",
    "get_device",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_max_memory_allocated",
    "reset_max_memory_reserved",
    "set_cuda_rng_state",
    "set_device",
    "set_stream",
    "stream_guard",
    "synchronize",
]


def is_compiled_with_cuda() -> bool:
    """Return whether a GPU can be used: CuPy is installed, and finds a driver and a device."""
    return cuda.device_count() > 0


def is_compiled_with_rocm() -> bool:
    """Return False: Oarlock does not run on AMD GPUs."""
    return False


def is_compiled_with_xpu() -> bool:
    """Return False: Oarlock does not run on Kunlun XPUs."""
    return False


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Return False: Oarlock takes no plug-in devices."""
    return False


def get_all_custom_device_type() -> list[str]:
    """Return no names: Oarlock takes no plug-in devices."""
    return []


def get_all_device_type() -> list[str]:
    """Return the kinds of device that can be used."""
    return ["cpu", "gpu"] if is_compiled_with_cuda() else ["cpu"]


def get_cudnn_version() -> int | None:
    """Return cuDNN's version, such as 91600, or None if there is no GPU or no usable cuDNN."""
    if not is_compiled_with_cuda():
        return None
    from oarlock.executor.cuda.cudnn import CudaError, load_front_end

    try:
        return load_front_end().backend_version()
    except CudaError:
        return None


def get_available_device() -> list[str]:
    """Return the names of the GPUs or, if there are none, of the CPU."""
    return [f"gpu:{index}" for index in range(cuda.device_count())] or ["cpu"]


def get_cuda_rng_state() -> list[RandomState]:
    """Return the point that each GPU's random stream has reached."""
    return [get_rng_state(f"gpu:{index}")[0] for index in range(cuda.device_count())]


def set_cuda_rng_state(state_list: Sequence[RandomState]) -> None:
    """Put each GPU's random stream back to what `get_cuda_rng_state` gave."""
    if len(state_list) != cuda.device_count():
        raise ValueError(f"There are {cuda.device_count()} GPUs, but {len(state_list)} states.")
    for index, state in enumerate(state_list):
        set_rng_state([state], f"gpu:{index}")


def synchronize(device: PlaceLike = None) -> None:
    """Wait until the work given to `device`, or to the default one, is done."""
    as_device(device).synchronize()


publish(__name__)
