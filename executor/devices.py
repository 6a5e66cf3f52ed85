"""Where arrays live: the CPU (NumPy) or a GPU (CuPy)."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive

__tracer_trusts__ = True

# Data: a NumPy array, or on a GPU a CuPy one, which has the same interface.
Array = np.ndarray
# A CuPy array, where its address is used. CuPy is optional, so there is no class to name.
GpuArray = Any


class Numerics(NamedTuple):
    """What Paddle's flags ask of a GPU's arithmetic."""

    is_deterministic: bool
    multiplies_in_tf32: bool
    convolves_in_tf32: bool


NUMERICS_FLAGS = {
    "FLAGS_cudnn_deterministic": "is_deterministic",
    "FLAGS_cublas_allow_tf32": "multiplies_in_tf32",
    "FLAGS_cudnn_allow_tf32": "convolves_in_tf32",
}


def is_flag_set(name: str) -> bool:
    """Return whether the environment turns on one of Paddle's flags."""
    return os.environ.get(name, "").lower() in ("1", "true")


class _Settings:
    numerics = Numerics(*map(is_flag_set, NUMERICS_FLAGS))


settings = _Settings()


class Mark:
    """A point in a device's work. The CPU has reached it as soon as it is made."""

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def is_reached(self) -> bool:
        """Return whether the work before it is done."""
        return True

    def wait(self) -> None:
        """Wait until the work before it is done."""

    def seconds_since(self, earlier: Mark) -> float:
        """Wait for both, and return the time from another mark of the same device to this one."""
        return self._time - earlier._time


class Device:
    """The CPU. There is one object for each device, so they compare by identity."""

    name = "cpu"
    xp: Any = np  # The array module.

    def put(self, array: Array) -> Array:
        """Return `array`, which may be on any device, on this one; a copy only if it moves."""
        return array if isinstance(array, np.ndarray) else array.get()

    def activate(self) -> contextlib.AbstractContextManager[object]:
        """Return a context in which `xp` makes its arrays on this device."""
        return contextlib.nullcontext()

    def item(self, array: Array) -> Any:
        """Return the only element of an array on this device, as a Python number."""
        return array.item()

    def own_kernel(
        self,
        primitive: Primitive,
        operands: Sequence[TensorType],
        attributes: Attributes,
        results: Sequence[TensorType],
    ) -> Callable[..., Any] | None:
        """Return what this device runs in place of a reference kernel, if anything."""
        return None

    def synchronize(self) -> None:
        """Wait until the work given to this device is done."""

    def mark(self) -> Mark:
        """Return the point that follows the work given so far."""
        return Mark()

    def __repr__(self) -> str:
        return self.name


CPU = Device()

# glibc returns a step's freed arrays to the system, and the next step faults them in again, which
# costs eager mode a tenth of its time. Once it has seen one large block freed, it keeps twice that.
np.empty(30 << 20, np.uint8)


@functools.cache
def gpu(index: int) -> Device:
    """Return the GPU of this number, or raise an error that says what is missing."""
    from oarlock.executor.cuda.device import Gpu

    return Gpu(index)
