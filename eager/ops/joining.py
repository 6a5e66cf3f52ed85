"""Joining tensors and splitting them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Container, Sequence
from typing import Any, SupportsIndex

import numpy as np

from oarlock.eager.core import basic, dispatch, tape, views
from oarlock.eager.core.call_errors import NotATensorError
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import mode
from oarlock.eager.core.operands import as_axis, as_shape
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import shapes
from oarlock.eager.ops.helpers import ShapeLike, replaced
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import TensorType
from oarlock.ir.sizes import show_shape, size_min

__tracer_trusts__ = True
__all__ = [
    "cat", "chunk", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "row_stack", "split", "stack", "tensor_split", "unbind", "unstack", "vsplit", "vstack",
]  # fmt: skip


def _as_parts(x: Sequence[Tensor]) -> list[Tensor]:
    if isinstance(x, Tensor):
        raise NotATensorError("The tensors to join go in one list, as in concat([a, b]).")
    parts = list(x)
    if not parts:
        raise ValueError("There is nothing to join. Give at least one tensor.")
    if not all(isinstance(part, Tensor) for part in parts):
        raise NotATensorError("Only tensors can be joined. Convert the others with to_tensor().")
    return parts


def concat(x: Sequence[Tensor], axis: SupportsIndex = 0, name: str | None = None) -> Tensor:
    """Return the tensors joined along an axis that they have."""
    parts = _as_parts(x)
    if not parts[0].ndim:
        raise ValueError("0-d tensors have no axis to be joined along. Use stack().")
    return apply(p.concat, *parts, axis=as_axis(axis, parts[0].ndim))


cat = concatenate = concat


def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """Return tensors of one shape joined along a new axis."""
    parts = [shapes.unsqueeze(part, axis) for part in _as_parts(x)]
    return apply(p.concat, *parts, axis=as_axis(axis, parts[0].ndim))


def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the tensors joined along axis 1, or vectors end to end."""
    parts = [shapes.atleast_1d(part) for part in _as_parts(list(x))]
    return concat(parts, min(parts[0].ndim - 1, 1))


def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the tensors joined along axis 0, with vectors as rows."""
    return concat([shapes.atleast_2d(part) for part in x])


row_stack = vstack


def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the tensors joined along axis 2."""
    return concat([shapes.atleast_3d(part) for part in x], 2)


def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the tensors joined along axis 1, with vectors as columns."""
    return concat([part if part.ndim > 1 else shapes.reshape(part, (-1, 1)) for part in x], 1)


def split(
    x: Tensor, num_or_sections: ShapeLike, axis: SupportsIndex = 0, name: str | None = None
) -> list[Tensor]:
    """Return copies of so many equal parts, or of parts of these sizes, of which one may be -1."""
    axis = as_axis(axis, x.ndim)
    total = x.sizes[axis]
    if isinstance(num_or_sections, (int, np.integer)):
        counts = (total // _part_count(num_or_sections),) * int(num_or_sections)
    else:
        counts = as_shape(num_or_sections)
        if -1 in counts:
            counts = replaced(counts, counts.index(-1), total - sum(counts) - 1)
    excess = total - sum(counts)
    if excess != 0:
        message = (
            f"Parts of sizes {show_shape(counts)} do not add up to the size of axis {axis} of "
            f"{show_shape(x.sizes)}. Give sizes that do, or use tensor_split()."
        )
        if isinstance(excess, int):
            raise ValueError(message)
        x = basic.check(
            x, basic.full((), excess, dtypes.int64, x._device) == 0, ValueError, message
        )
    starts = itertools.accumulate((0, *counts))
    if mode.recorder is not None or mode.keeper is not None or not x.dtype.is_differentiable:
        return [basic.section(x, axis, start, count) for start, count in zip(starts, counts)]
    edge, plain = x._history() if mode.grad_enabled else None, views.alias(x)
    parts = [basic.section(plain, axis, start, count) for start, count in zip(starts, counts)]
    if edge is not None:
        tape.attach(_SplitNode(edge, axis, [part._type for part in parts]), parts)
    return parts


class _SplitNode(tape.TapeNode):
    """All the parts on the eager tape, whose gradients one concatenation joins."""

    __slots__ = ("_axis", "_types")

    def __init__(self, edge: tape.Edge, axis: int, types: Sequence[TensorType]) -> None:
        super().__init__([edge])
        self._axis, self._types = axis, types

    def backward(self, grads: dict[int, Tensor], *_: Any) -> Sequence[Tensor]:
        device = next(iter(grads.values()))._device
        parts = [
            grads[index] if index in grads else basic.full(shape, 0, dtype, device)
            for index, (shape, dtype) in enumerate(self._types)
        ]
        return [dispatch.apply(p.concat, *parts, axis=self._axis)]

    def release(self, results: Container[int]) -> None:
        pass


def _part_count(count: SupportsIndex) -> int:
    if operator.index(count) < 1:
        raise ValueError(f"Cannot split into {count} parts. Ask for at least one.")
    return operator.index(count)


def chunk(x: Tensor, chunks: int, axis: SupportsIndex = 0, name: str | None = None) -> list[Tensor]:
    """Return copies of `chunks` equal parts."""
    return split(x, chunks, axis)


def tensor_split(
    x: Tensor, num_or_indices: int | Sequence[int], axis: int = 0, name: str | None = None
) -> list[Tensor]:
    """Return views of so many nearly equal parts, or of the parts between these positions."""
    total = x.sizes[as_axis(axis, x.ndim)]
    if isinstance(num_or_indices, int):
        each, extra = total // _part_count(num_or_indices), total % num_or_indices
        cuts = tuple(i * each + size_min(i, extra) for i in range(1, num_or_indices))
    else:
        cuts = as_shape(num_or_indices)
    return [shapes.slice(x, [axis], [a], [b]) for a, b in itertools.pairwise((0, *cuts, total))]


def hsplit(x: Tensor, num_or_indices: int | Sequence[int], name: str | None = None) -> list[Tensor]:
    """Return `tensor_split` along axis 1, or along a vector."""
    return tensor_split(x, num_or_indices, min(x.ndim - 1, 1))


def vsplit(x: Tensor, num_or_indices: int | Sequence[int], name: str | None = None) -> list[Tensor]:
    """Return `tensor_split` along axis 0."""
    return tensor_split(x, num_or_indices, 0)


def dsplit(x: Tensor, num_or_indices: int | Sequence[int], name: str | None = None) -> list[Tensor]:
    """Return `tensor_split` along axis 2."""
    return tensor_split(x, num_or_indices, 2)


def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """Return a view of each position along `axis`, without that axis."""
    axis = as_axis(axis, input.ndim)
    shape = replaced(input.sizes, axis)
    return [basic.reshape(basic.narrow(input, axis, i, 1), shape) for i in range(input.sizes[axis])]


def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """Return a copy of each position along `axis`, of which there are `num`."""
    if num is not None:
        x = basic.reshape(x, replaced(x.sizes, as_axis(axis, x.ndim), num))
    return [basic.copy(part) for part in unbind(x, axis)]
