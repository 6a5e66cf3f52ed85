"""The memory behind tensors, and the steps from it to a view."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oarlock.executor.devices import Array, Device
from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType, Value
from oarlock.ir.primitives import Primitive

__tracer_trusts__ = True

_T = TypeVar("_T")


class Storage:
    """The array (under a recorder, the graph value) that a tensor and its views have in common.

    Writes are copy-on-write: once the tape or another storage holds the array, it is `shared`, and
    the next write replaces it. So a backward pass always sees the values of its forward pass.
    """

    __slots__ = ("data", "device", "shared", "exported")

    def __init__(self, data: Array, device: Device, shared: bool = False) -> None:
        self.data = data
        self.device = device
        self.shared = shared
        # Another library sees this memory (DLPack), so it is never replaced, and never shared.
        self.exported = False

    def own(self) -> Array:
        """Return the array, made contiguous and safe to write to."""
        if self.shared or not (self.exported or self.data.flags.c_contiguous):
            with self.device.activate():
                self.data, self.shared = self.data.copy(), False
        return self.data

    def share(self, data: Array) -> Array:
        """Return `data`, which is the array or a view of it, so that no later write changes it."""
        if self.exported and not isinstance(data, Value):
            with self.device.activate():
                return data.copy()
        self.shared = not self.exported
        return data

    def note_name(self, name: str, tensor: Any) -> None:
        """Hear that a tensor on this storage got a name, by which a program may fetch it."""


class Step(NamedTuple):
    """A reshape, a transpose or a slice, with the type that it starts from."""

    primitive: Primitive
    attributes: Attributes
    source: TensorType


Steps = tuple[Step, ...]
# Applies a primitive to arrays, graph values or tape edges: (primitive, operands, attributes).
Operate = Callable[[Primitive, tuple[_T, ...], Attributes], _T]


def follow(steps: Steps, whole: _T, operate: Operate[_T]) -> _T:
    """Return the part of `whole` that `steps` lead to."""
    for step in steps:
        whole = operate(step.primitive, (whole,), step.attributes)
    return whole


def embed(steps: Steps, whole: _T, part: _T, operate: Operate[_T]) -> _T:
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
