"""Writing elements by index or by mask, into a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import basic, conversion
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.composites import composite
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.operands import Operand, as_axis, as_shape
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import joining, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import ShapeLike, filler, replaced
from oarlock.eager.ops.indices import as_index_vector, indices_along, split_coordinates
from oarlock.ir import dtypes, primitives as p, shape_rules
from oarlock.ir.sizes import Shape, show_shape

__tracer_trusts__ = True
__all__ = [
    "index_add", "index_fill", "index_put", "masked_fill", "masked_scatter", "put_along_axis",
    "scatter", "scatter_add", "scatter_nd", "scatter_nd_add", "scatter_reduce", "select_scatter",
    "slice_scatter",
]  # fmt: skip


def _spread(value: Operand, x: Tensor, shape: Shape) -> Tensor:
    return basic.broadcast(conversion.as_tensor(value, x._device, x.dtype), shape)


@takes_changing_numbers
def masked_fill(x: Tensor, mask: Tensor, value: Operand, name: str | None = None) -> Tensor:
    """Return `x` with `value` where `mask` is true."""
    return select(
        basic.cast(mask, dtypes.bool_), conversion.as_tensor(value, x._device, x.dtype), x
    )


def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """Return `x` with the elements of `value`, in order, where `mask` is true."""
    if value.dtype is not x.dtype:
        raise ArgumentError(
            f"value must be {x.dtype.name} like x, not {value.dtype.name}. Use astype()."
        )
    x, mask = shapes.broadcast_tensors([x, mask])
    mask = shapes.flatten(mask)
    turn = select(mask, apply(p.cumsum, basic.cast(mask, dtypes.int64), axis=0), 0)
    supply = joining.concat([filler(x, (1,)), shapes.flatten(value)])
    turn = basic.checked_index(
        turn, supply.sizes[0], error=ValueError, what="count of values needed"
    )
    return basic.reshape(select(mask, apply(p.gather, supply, turn), shapes.flatten(x)), x.sizes)


def scatter(
    x: Tensor, index: Any, updates: Tensor, overwrite: Any = True, name: str | None = None
) -> Tensor:
    """Return `x` with its rows at `index` replaced by the last, or the sum, of their updates."""
    if isinstance(index, int):
        # PyTorch's form, which Paddle also takes: (input, dim, index, src).
        return put_along_axis(x, updates, overwrite, index, broadcast=False)
    rows = basic.checked_index(as_index_vector(index), x.sizes[0])
    if rows.ndim and updates.ndim:
        updates = basic.narrow(updates, 0, 0, rows.sizes[0])
    if overwrite:
        return apply(p.scatter, x, updates, rows, combine="set")
    cleared = apply(p.scatter, x, basic.full_like(updates, 0), rows, combine="set")
    return apply(p.scatter, cleared, updates, rows, combine="add")


def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """Return `x` with `updates` added at the coordinates along the last axis of `index`."""
    if x.dtype is not updates.dtype:
        raise TypeError(
            f"x and updates must have the same dtype, but are {x.dtype.name} and "
            f"{updates.dtype.name}. Convert one with astype()."
        )
    # As in Paddle, the index is not looked at if there is nothing to add to, or if it is empty
    # and the updates stand for the whole of x.
    if 0 in x.sizes:
        return x + reduction.sum(updates, dtype=x.dtype)
    if 0 in index.sizes and updates.sizes == x.sizes:
        return x + updates
    target, indices = split_coordinates(x, index, IndexError)
    return basic.reshape(apply(p.scatter, target, updates, *indices, combine="add"), x.sizes)


def scatter_nd(index: Tensor, updates: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return zeros of `shape`, with `updates` added at the coordinates in `index`."""
    return scatter_nd_add(filler(updates, as_shape(shape)), index, updates)


_COMBINERS = {
    "assign": "set",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "mul": "multiply",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
}


def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Operand,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """Return `arr` with `values` put, or combined by `reduce`, at `indices` along `axis`."""
    if reduce not in _COMBINERS:
        raise ValueError(f"reduce must be one of {', '.join(_COMBINERS)}, not {reduce!r}.")
    where = indices_along(arr, indices, axis, broadcast)
    shape = shape_rules.broadcast_shapes(*(index.sizes for index in where), what="an index")
    if not broadcast and isinstance(values, Tensor) and values.ndim == arr.ndim:
        values = values[tuple(slice(size) for size in shape)]
    values, combine = _spread(values, arr, shape), _COMBINERS[reduce]
    if not include_self and combine != "set":
        arr = apply(p.scatter, arr, identity_like(values, combine), *where, combine="set")
    result = apply(p.scatter, arr, values, *where, combine=combine)
    if reduce != "mean":
        return result
    counts = apply(
        p.scatter,
        basic.full_like(arr, include_self),
        basic.full_like(values, 1),
        *where,
        combine="add",
    )
    counts = select(counts == 0, 1, counts)
    return result // counts if arr.dtype.kind == "int" else result / counts


def identity_like(like: Tensor, combine: str) -> Tensor:
    """Return a tensor like `like`, of the value that leaves another as it is under `combine`."""
    limits = np.iinfo(like.dtype.numpy) if like.dtype.kind == "int" else None
    low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    return basic.full_like(like, {"add": 0, "multiply": 1, "max": low, "min": high}[combine])


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Return `input` with `src` added at `index` along `dim`."""
    return scatter_reduce(input, dim, index, src, "sum")


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Return `input` combined with `src` at `index` along `dim`."""
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


def _scatter_slices(x: Tensor, index: Tensor, axis: int, value: Operand, combine: str) -> Tensor:
    axis, index = as_axis(axis, x.ndim), shapes.flatten(as_index_vector(index))
    value = shapes.moveaxis(_spread(value, x, replaced(x.sizes, axis, index.sizes[0])), axis, 0)
    rows = basic.checked_index(index, x.sizes[axis], error=ValueError)
    return shapes.moveaxis(
        apply(p.scatter, shapes.moveaxis(x, axis, 0), value, rows, combine=combine), 0, axis
    )


@composite
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: Operand = 1, name: str | None = None
) -> Tensor:
    """Return `x` with ``alpha * value`` added to its slices at `index` along `axis`."""
    return _scatter_slices(x, index, axis, value * alpha, "add")


def index_fill(
    x: Tensor, index: Tensor, axis: int, value: Operand, name: str | None = None
) -> Tensor:
    """Return `x` with its slices at `index` along `axis` filled with `value`."""
    return _scatter_slices(x, index, axis, value, "set")


def index_put(
    x: Tensor,
    indices: Sequence[Tensor],
    value: Tensor,
    accumulate: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `x` with `value` put, or added, at ``x[indices]``."""
    where: list[Tensor] = []
    for index in indices:
        where += basic.true_positions(index) if index.dtype is dtypes.bool_ else [index]
    if len(where) > x.ndim:
        raise IndexError(f"There are too many indices for shape {show_shape(x.sizes)}.")
    where = [basic.checked_index(index, size) for index, size in zip(where, x.sizes)]
    shape = shape_rules.broadcast_shapes(*(index.sizes for index in where), what="an index")
    value = _spread(value, x, shape + x.sizes[len(where) :])
    return apply(p.scatter, x, value, *where, combine="add" if accumulate else "set")


def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: str | None = None,
) -> Tensor:
    """Return `x` with `value` in place of a `strided_slice`."""
    result = basic.copy(x)
    shapes.strided_slice(result, axes, starts, ends, strides)[...] = value
    return result


def select_scatter(
    x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None
) -> Tensor:
    """Return `x` with `values` in place of its slice at `index` along `axis`."""
    result = basic.copy(x)
    shapes.moveaxis(result, axis, 0)[index] = values
    return result
