"""Choosing a device, and asking which there are."""

from oarlock.device import cuda
from oarlock.eager.core.places import PlaceLike, as_device, get_device, set_device
from oarlock.eager.publishing import publish

__all__ = [
    "cuda",
    "get_available_device",
    "get_device",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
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


def get_available_device() -> list[str]:
    """Return the names of the GPUs or, if there are none, of the CPU."""
    return [f"gpu:{index}" for index in range(cuda.device_count())] or ["cpu"]


def synchronize(device: PlaceLike = None) -> None:
    """Wait until the work given to `device`, or to the default one, is done."""
    as_device(device).synchronize()


publish(__name__)
