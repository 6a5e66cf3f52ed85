"""All that the layers above `eager` may know of the inside of a tensor.

A tensor is a handle: a storage, perhaps a view of it, a type and a place on the tape. Recorders
read and replace those parts through this module, and so does the code that the tracer generates::

    x = TensorCode("args[0]")
    script.require(f"{x.type} == k0", ...)  # args[0]._type == k0
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_steps import TensorView, ViewSteps, steps_of
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.graph import TensorType, Value

__tracer_trusts__ = True

_Tensor = TypeVar("_Tensor", bound=Tensor)

# The array or the graph's value, for use before any write; and the same, to keep.
read, share = Tensor._read, Tensor._share
# The array, for a request such as "save()"; an error if the tensor is only being recorded.
array = Tensor._array
# Where a gradient goes, or None; and the edge that holds `grad` and the hooks.
history, own_edge = Tensor._history, Tensor._own_edge


class Handle(NamedTuple):
    """Everything about a tensor but its data."""

    storage: Storage
    view: TensorView | None
    type: TensorType
    edge: Edge | None
    stop_gradient: bool


def of(x: Tensor) -> Handle:
    """Return the parts of `x` as they stand."""
    return Handle(x._storage, x._view, x._type, x._edge, x._stop_gradient)


def restore(x: Tensor, handle: Handle) -> None:
    """Replace the parts of `x`."""
    x._storage, x._view, x._type, x._edge, x._stop_gradient = handle


def storage(x: Tensor) -> Storage:
    """Return the memory that `x` has in common with its views."""
    return x._storage


def view(x: Tensor) -> TensorView | None:
    """Return how `x` relates to its storage, if it is a view."""
    return x._view


def device(x: Tensor) -> Device:
    """Return the device that `x` is on."""
    return x._storage.device


def type_of(x: Tensor) -> TensorType:
    """Return the sizes and the dtype of `x`."""
    return x._type


def value(x: Tensor) -> Value:
    """Return the graph's value of a tensor that is being recorded."""
    found = x._read()
    if not isinstance(found, Value) and mode.recorder is not None:
        (found,) = mode.recorder.record(p.reshape, [found], {"shape": x.sizes}, x._device)
    assert isinstance(found, Value)
    return found


def new(
    cls: type[_Tensor], storage: Storage, type: TensorType, edge: Edge | None = None
) -> _Tensor:
    """Return a tensor that is the whole of `storage`."""
    return cls._new(storage, type, edge)


def holding(data: Data, type: TensorType, device: Device, edge: Edge | None = None) -> Tensor:
    """Return a tensor for an array or a value that something else may hold too."""
    return Tensor._new(Storage(data, device, True), type, edge)


def track(x: Tensor, edge: Edge) -> None:
    """Give a new tensor its history."""
    x._edge, x._stop_gradient = edge, False


def take_place(x: Tensor, new: Tensor) -> None:
    """Make `x` a handle to the storage of `new`. A leaf stays the same leaf."""
    x._storage, x._view, x._type = new._storage, new._view, new._type
    if new._edge is not None or (x._edge is not None and not x._edge.is_leaf):
        x._edge = new._edge
    if x._edge is not None:
        x._edge.type = x._type


def make_view(
    x: Tensor, within: Tensor | None, steps: ViewSteps, is_contiguous: bool, base: Tensor | None
) -> None:
    """Make `x` the view that `steps` lead to, from `within` or else from its storage."""
    if base is not None and base._view is not None and base._view.base is not None:
        base = base._view.base
    steps = steps if within is None else steps_of(within) + steps
    x._view = TensorView(steps, is_contiguous, base, None if base is None else base._edge)


class TensorCode:
    """Python source for the parts of the tensor in a variable. Calls would make a replay slow."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.storage, self.type = f"{name}._storage", f"{name}._type"
        self.edge, self.stop_gradient = f"{name}._edge", f"{name}._stop_gradient"
        self.own_edge = f"{name}._edge or {name}._own_edge()"
        self.view_steps = f"{name}._view.steps"
        self.read, self.share = f"{name}._read()", f"{name}._share()"

    def is_like(self, x: Tensor) -> str:
        """Return a test that the tensor is a view, and stops gradients, just if `x` does."""
        if x._view is None:
            return f"{self._name}._view is None and {self.stop_gradient} is {x.stop_gradient}"
        layout = f"{self._name}._view.is_contiguous is {x._view.is_contiguous}"
        return f"{layout} and {self._name}.stop_gradient is {x.stop_gradient}"

    @staticmethod
    def new(cls: type[Tensor]) -> object:
        """Return what generated code calls, with a storage and a type, to make a `cls`."""
        return cls._new
