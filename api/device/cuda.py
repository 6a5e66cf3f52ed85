"""Asking about NVIDIA GPUs. A `device` is a number, a name or a place; None is the default GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from oarlock.device.streams import Event, Stream, current_stream, stream_guard
from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.publishing import publish
from oarlock.executor.devices import CPU, gpu

__tracer_trusts__ = True
__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_max_memory_allocated",
    "reset_max_memory_reserved",
    "stream_guard",
    "synchronize",
]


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


class _Properties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def get_device_properties(device: int | PlaceLike = None) -> _Properties:
    """Return a GPU's name, compute capability, bytes of memory and count of multiprocessors."""
    found = _gpu(device)
    known = found.xp.cuda.runtime.getDeviceProperties(found.index)
    numbers = (known[key] for key in ("major", "minor", "totalGlobalMem", "multiProcessorCount"))
    return _Properties(known["name"].decode(), *numbers)


def get_device_name(device: int | PlaceLike = None) -> str:
    """Return a GPU's product name."""
    return get_device_properties(device).name


def get_device_capability(device: int | PlaceLike = None) -> tuple[int, int]:
    """Return a GPU's compute capability, such as (9, 0)."""
    return _gpu(device).driver.capability


@contextlib.contextmanager
def _memory(device: int | PlaceLike) -> Iterator[Any]:
    found = _gpu(device)
    with found.activate():
        yield found.memory


def memory_allocated(device: int | PlaceLike = None) -> int:
    """Return the bytes that tensors, compiled graphs and other CuPy arrays hold on a GPU."""
    with _memory(device) as memory:
        return memory.allocated()


def memory_reserved(device: int | PlaceLike = None) -> int:
    """Return `memory_allocated`, plus the bytes that are kept for reuse."""
    with _memory(device) as memory:
        return memory.reserved()


def max_memory_allocated(device: int | PlaceLike = None) -> int:
    """Return the most that `memory_allocated` has been."""
    with _memory(device) as memory:
        return max(memory.allocated(), memory.most_allocated)


def max_memory_reserved(device: int | PlaceLike = None) -> int:
    """Return the most that `memory_reserved` has been."""
    with _memory(device) as memory:
        return max(memory.reserved(), memory.most_reserved)


def reset_max_memory_allocated(device: int | PlaceLike = None) -> None:
    """Start `max_memory_allocated` again from what is in use now."""
    with _memory(device) as memory:
        memory.most_allocated = memory.allocated()


def reset_max_memory_reserved(device: int | PlaceLike = None) -> None:
    """Start `max_memory_reserved` again from what is reserved now."""
    with _memory(device) as memory:
        memory.most_reserved = memory.reserved()


def empty_cache() -> None:
    """Give the default GPU's unused memory back to the driver, if there is a GPU."""
    if defaults.device is not CPU or device_count():
        with _memory(None) as memory:
            memory.release()


publish(__name__)
