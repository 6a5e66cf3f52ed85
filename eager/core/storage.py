"""The memory behind tensors."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.executor.devices import CPU, Array, Device
from oarlock.ir.graph import Value

if TYPE_CHECKING:
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True

# What a tensor holds: its elements or, while it is recorded, the graph's value for them.
Data = Array | Value


class Storage:
    """The array (under a recorder, the graph value) that a tensor and its views have in common.

    Writes are copy-on-write: once the tape or another storage holds the array, it is `shared`, and
    the next write replaces it. So a backward pass always sees the values of its forward pass.
    """

    __slots__ = ("data", "device", "shared", "exported", "__weakref__")
    # Whether, in a trace, it stands for one view from outside, whose strides are not known.
    is_partial = False

    def __init__(self, data: Data, device: Device, shared: bool = False) -> None:
        self.data = data
        self.device = device
        self.shared = shared
        # Another library sees this memory (DLPack), so it is never replaced, and never shared.
        self.exported = False

    def own(self) -> Array:
        """Return the array, made contiguous and safe to write to."""
        # The tape has let go of a weight by the time that an optimizer writes to it.
        if self.shared and _holders(self) == _NO_OTHER_HOLDER:
            self.shared = False
        array: Any = self.data
        if self.shared or not (self.exported or array.flags.c_contiguous):
            with self.device.activate():
                array = self.data = array.copy()
                self.shared = False
        return array

    def array(self) -> Array:
        """Return the array of a storage that is not being recorded."""
        if isinstance(self.data, Value):
            raise recorded_value_error()
        return self.data

    def share(self, data: Data) -> Data:
        """Return `data`, which is the array or a view of it, so that no later write changes it."""
        if self.exported and not isinstance(data, Value):
            with self.device.activate():
                return data.copy()
        self.shared = not self.exported
        return data

    def guess_view(self) -> bool:
        """Return whether to take a reshape for a view, though the strides are not known."""
        return False

    def note_name(self, name: str, tensor: Tensor) -> None:
        """Hear that a tensor on this storage got a name, by which a program may fetch it."""


def _holders(storage: Storage) -> int:
    """Return a count of what holds the storage's memory, or 0 if that may be another's."""
    array = storage.data
    is_own = type(array) is np.ndarray and array.flags.owndata and array.flags.writeable
    return sys.getrefcount(array) if is_own else 0


_NO_OTHER_HOLDER = _holders(Storage(np.zeros(1), CPU))


def recorded_value_error() -> RuntimeError:
    """Return the error for using, in eager mode, a tensor that only stands for a graph's value."""
    return RuntimeError(
        "This tensor is a variable of a static Program, and has no data. "
        "Fetch it with Executor.run(), or call enable_static() to go on building the program. "
        "If it was made inside vmap, return it from there."
    )
