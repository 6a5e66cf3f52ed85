"""Asking about NVIDIA GPUs. A `device` is a number, a name or a place; None is the default GPU."""

from __future__ import annotations

from typing import Any

from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.publishing import publish
from oarlock.executor.devices import CPU, gpu

__tracer_trusts__ = True
__all__ = [
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "synchronize",
]

_peaks: dict[object, int] = {}


def device_count() -> int:
    """Return how many GPUs can be used: 0 without CuPy or without a driver."""
    from oarlock.executor.cuda.device import NoGpuError, count_gpus

    try:
        return count_gpus()
    except NoGpuError:
        return 0


def _gpu(device: int | PlaceLike) -> Any:
    forbid_tracing("Asking about a GPU")
    if device is None:
        return gpu(0) if defaults.device is CPU else defaults.device
    found = gpu(device) if isinstance(device, int) else as_device(device)
    if found is CPU:
        raise ValueError("This asks about a GPU, but was given the CPU. Use 'gpu:N' or a number.")
    return found


def synchronize(device: int | PlaceLike = None) -> None:
    """Wait until the work given to a GPU is done."""
    _gpu(device).synchronize()


def get_device_name(device: int | PlaceLike = None) -> str:
    """Return a GPU's product name."""
    found = _gpu(device)
    return found.xp.cuda.runtime.getDeviceProperties(found.index)["name"].decode()


def get_device_capability(device: int | PlaceLike = None) -> tuple[int, int]:
    """Return a GPU's compute capability, such as (9, 0)."""
    return _gpu(device).driver.capability


def _ask_pool(device: int | PlaceLike, method: str) -> Any:
    found = _gpu(device)
    with found.activate():
        return getattr(found.xp.get_default_memory_pool(), method)()


def memory_allocated(device: int | PlaceLike = None) -> int:
    """Return the bytes that tensors, compiled graphs and other CuPy arrays hold on a GPU."""
    return _ask_pool(device, "used_bytes")


def memory_reserved(device: int | PlaceLike = None) -> int:
    """Return `memory_allocated`, plus the bytes that are kept for reuse."""
    return _ask_pool(device, "total_bytes")


def max_memory_reserved(device: int | PlaceLike = None) -> int:
    """Return the most that `memory_reserved` has been."""
    found = _gpu(device)
    _peaks[found] = max(_peaks.get(found, 0), memory_reserved(found))
    return _peaks[found]


def max_memory_allocated(device: int | PlaceLike = None) -> int:
    """Return `max_memory_reserved`, as a bound: CuPy does not note the peak of what is in use."""
    return max_memory_reserved(device)


def empty_cache() -> None:
    """Give the default GPU's unused memory back to the driver, if there is a GPU."""
    if device_count():
        max_memory_reserved()
        _ask_pool(None, "free_all_blocks")


publish(__name__)
