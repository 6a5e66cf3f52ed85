"""How a view is reached from its storage: a list of steps, each of which can be undone.

::

    y = x.T[1:]  # The steps are a transpose and a slice, and the storage is that of `x`.
    y + 1  # `follow` takes the steps, from the whole to the part.
    y[...] = 0  # `embed` goes back through them, to a whole that holds the new part.

Both work alike on arrays, on a graph's values and on the tape's edges.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from oarlock.eager.core.modes import mode
from oarlock.eager.core.plans import plan_for
from oarlock.eager.core.storage import Data, Storage
from oarlock.executor.devices import Array, Device
from oarlock.executor.reference import KERNELS
from oarlock.executor.reference.movement import strided
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import as_dtype, int64
from oarlock.ir.graph import Attributes, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Shape, Size

if TYPE_CHECKING:
    from oarlock.eager.core.tape import Edge
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True

_T = TypeVar("_T")


class ViewStep(NamedTuple):
    """A reshape, a transpose, a slice, a bitcast or a lattice, with the type that it starts from.

    A lattice, such as a diagonal, is a gather. It replaces the leading axes by axes of its `shape`,
    of which each advances by its `moves` along the old ones, from `starts`. Under a recorder, a
    start may be a graph's value.
    """

    primitive: Primitive
    attributes: Attributes
    source: TensorType


ViewSteps = tuple[ViewStep, ...]


# Applies a primitive to arrays, graph values or tape edges: (primitive, operands, attributes).
# The indices of a gather or a scatter are always arrays or graph values.
Operate = Callable[[Primitive, tuple[Any, ...], Attributes], _T]


def follow(steps: ViewSteps, whole: _T, operate: Operate[_T], device: Device) -> _T:
    """Return the part of `whole` that `steps` lead to."""
    for primitive, attributes, _ in steps:
        if primitive is p.gather:
            whole = operate(primitive, (whole, *_lattice_indices(device, **attributes)), {})
        else:
            whole = operate(primitive, (whole,), attributes)
    return whole


def embed(steps: ViewSteps, whole: _T, part: _T, operate: Operate[_T], device: Device) -> _T:
    """Return `whole` with `part` where `steps` lead. Of elements that overlap, the last wins."""
    for depth, (primitive, attributes, source) in reversed(list(enumerate(steps))):
        if primitive is p.reshape:
            part = operate(primitive, (part,), {"shape": source.shape})
        elif primitive is p.transpose:
            part = operate(primitive, (part,), {"axes": inverse_order(attributes["axes"])})
        elif primitive is p.bitcast:
            part = operate(primitive, (part,), {"dtype": source.dtype})
        elif primitive is p.gather:
            outer = follow(steps[:depth], whole, operate, device)
            indices = _lattice_indices(device, **attributes)
            part = operate(p.scatter, (outer, part, *indices), {"combine": "set"})
        else:
            outer = follow(steps[:depth], whole, operate, device)
            place = {"starts": attributes["starts"], "steps": attributes["steps"]}
            part = operate(p.update_slice, (outer, part), place)
    return part


def _lattice_indices(
    device: Device, *, shape: Shape, starts: tuple[Size | Value, ...], moves: tuple[Shape, ...]
) -> list[Data]:
    def do(primitive: Primitive, *operands: Data, **attributes: object) -> Data:
        return move_data(device, primitive, operands, attributes)

    indices: list[Data] = []
    for axis, start in enumerate(starts):
        if isinstance(start, Value):
            indices.append(start)
            continue
        index = do(p.full, shape=(1,) * len(shape), value=start, dtype=int64)
        for position, (size, move) in enumerate(zip(shape, moves)):
            if move[axis] != 0:
                column = (size,) + (1,) * (len(shape) - position - 1)
                counts = do(p.reshape, do(p.iota, size=size), shape=column)
                step = do(p.full, shape=(), value=move[axis], dtype=int64)
                index = do(p.add, index, do(p.multiply, counts, step))
        indices.append(do(p.broadcast, index, shape=shape))
    return indices


def array_view(steps: ViewSteps, array: Array, device: Device) -> Array:
    """Like `follow`, but in the memory of `array` if that is contiguous."""
    with device.activate():
        for primitive, attributes, _ in steps:
            if primitive is p.gather:
                array = _lattice_view(device, array, **attributes)
            elif primitive is p.bitcast:
                dtype = attributes["dtype"].numpy
                is_spread = dtype.itemsize != array.itemsize and array.shape[-1] > 1
                is_spread = is_spread and array.strides[-1] != array.itemsize
                array = (array.copy() if is_spread else array).view(dtype)
            else:
                array = KERNELS[primitive](device.xp, array, **attributes)
    return array


def _lattice_view(
    device: Device,
    array: Array,
    *,
    shape: tuple[int, ...],
    starts: Sequence[int],
    moves: Sequence[Sequence[int]],
) -> Array:
    strides = [sum(map(operator.mul, move, array.strides)) for move in moves]
    first, rest = array[tuple(slice(start, None) for start in starts)], slice(len(starts), None)
    return strided(device.xp, first, shape + array.shape[rest], (*strides, *array.strides[rest]))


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
    # Whether it stems from a view without steps: a trace's input, or another library's memory.
    has_hidden_steps: bool = False

    def __post_init__(self) -> None:
        self.has_hidden_steps = not self.steps

    def read(self, storage: Storage) -> Data:
        """Return the view's array, or its graph value."""
        device = storage.device
        if mode.recorder is not None:
            return follow(self.steps, storage.data, functools.partial(move_data, device), device)
        if self.array is None or self.source is not storage.data:
            source = storage.array()
            self.array, self.source = array_view(self.steps, source, device), source
        return self.array


def move_data(
    device: Device, primitive: Primitive, operands: tuple[Data, ...], attributes: Attributes
) -> Data:
    """Take a step, or its inverse: on arrays, or by recording it."""
    if mode.recorder is not None:
        return mode.recorder.record(primitive, operands, attributes, device)[0]
    types = [TensorType(x.shape, as_dtype(x.dtype)) for x in cast(tuple[Array, ...], operands)]
    return plan_for(primitive, types, attributes, device).kernel(*operands)


def steps_of(x: Tensor) -> ViewSteps:
    """Return the steps from the storage of `x` to `x`."""
    return () if x._view is None else x._view.steps


def picks(steps: ViewSteps) -> list[Value]:
    """Return the positions in `steps` that only a run of the graph knows."""
    starts = (start for step in steps for start in step.attributes.get("starts", ()))
    return [start for start in starts if isinstance(start, Value)]


def with_picks(steps: ViewSteps, *positions: int) -> ViewSteps:
    """Return `steps` with these numbers in place of its `picks`."""
    numbers = dict(zip(picks(steps), positions))
    return tuple(
        step._replace(attributes=step.attributes | {"starts": tuple(map(numbers.get, starts))})
        if picks((step,)) and (starts := step.attributes["starts"])
        else step
        for step in steps
    )
