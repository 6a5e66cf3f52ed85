"""How a view is reached from its storage: a list of reshapes, transposes and slices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.executor.devices import Array, Device
from oarlock.executor.reference import KERNELS
from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType, Value
from oarlock.ir.primitives import Primitive

if TYPE_CHECKING:
    from oarlock.eager.core.tape import Edge
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True

_T = TypeVar("_T")


class ViewStep(NamedTuple):
    """A reshape, a transpose or a slice, with the type that it starts from."""

    primitive: Primitive
    attributes: Attributes
    source: TensorType


ViewSteps = tuple[ViewStep, ...]


# Applies a primitive to arrays, graph values or tape edges: (primitive, operands, attributes).
Operate = Callable[[Primitive, tuple[_T, ...], Attributes], _T]


def follow(steps: ViewSteps, whole: _T, operate: Operate[_T]) -> _T:
    """Return the part of `whole` that `steps` lead to."""
    for step in steps:
        whole = operate(step.primitive, (whole,), step.attributes)
    return whole


def embed(steps: ViewSteps, whole: _T, part: _T, operate: Operate[_T]) -> _T:
    """Return `whole` with `part` where `steps` lead."""
    for depth, (primitive, attributes, source) in reversed(list(enumerate(steps))):
        if primitive is p.reshape:
            part = operate(primitive, (part,), {"shape": source.shape})
        elif primitive is p.transpose:
            part = operate(primitive, (part,), {"axes": inverse_order(attributes["axes"])})
        else:
            place = {"starts": attributes["starts"], "steps": attributes["steps"]}
            part = operate(p.update_slice, (follow(steps[:depth], whole, operate), part), place)
    return part


def inverse_order(axes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the order of axes that undoes a transpose."""
    return tuple(np.argsort(axes).tolist())


@dataclass(slots=True)
class TensorView:
    """How a tensor relates to its storage, and to the tensor whose history it shares."""

    steps: ViewSteps
    is_contiguous: bool
    # None after `detach`. A write through any view gives the base a new edge, and a view whose
    # `base_edge` is no longer that edge derives its own anew.
    base: Tensor | None = None
    base_edge: Edge | None = None
    # The array of the view, which holds for as long as the storage's array is `source`.
    source: Array | None = None
    array: Array | None = None

    def read(self, storage: Storage) -> Data:
        """Return the view's array, or its graph value."""
        if mode.recorder is not None:
            return follow(self.steps, storage.data, functools.partial(record_move, storage.device))
        if self.array is None or self.source is not storage.data:
            device, source = storage.device, storage.array()
            with device.activate():
                self.array = follow(self.steps, source, functools.partial(move_array, device))
            self.source = source
        return self.array


def record_move(
    device: Device, primitive: Primitive, operands: tuple[Data, ...], attributes: Attributes
) -> Value:
    """Record a step, or its inverse."""
    assert mode.recorder is not None
    return mode.recorder.record(primitive, operands, attributes, device)[0]


def move_array(
    device: Device, primitive: Primitive, operands: tuple[Array, ...], attributes: Attributes
) -> Array:
    """Take a step on an array."""
    return KERNELS[primitive](device.xp, *operands, **attributes)


def steps_of(x: Tensor) -> ViewSteps:
    """Return the steps from the storage of `x` to `x`."""
    return () if x._view is None else x._view.steps
