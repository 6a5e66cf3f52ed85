"""Sorting, and what builds on it: top elements, searching and distinct values."""

from __future__ import annotations

from typing import Any, NamedTuple, SupportsIndex

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_axis, as_size
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, gathering, joining, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import doublings, filler, merged_last, pick, restore_axes, take_rows
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import is_known

__tracer_trusts__ = True
__all__ = [
    "argsort", "bucketize", "isin", "kthvalue", "mode", "msort", "searchsorted", "sort", "topk",
    "unique", "unique_consecutive",
]  # fmt: skip


class Selected(NamedTuple):
    """Elements, and their positions along an axis."""

    values: Tensor
    indices: Tensor


def argsort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the positions that sort `x` along `axis`. The sort is always stable."""
    order = apply(
        p.argsort, shapes.atleast_1d(x), axis=as_axis(axis, x.ndim), descending=bool(descending)
    )
    return order if x.ndim else basic.reshape(order, ())


def sort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `x` sorted along `axis`. NaN counts as the largest."""
    return pick(x, argsort(x, axis, descending), as_axis(axis, x.ndim))


def msort(input: Tensor) -> Tensor:
    """Return `input` sorted along its first axis."""
    return sort(input, 0)


def topk(
    x: Tensor,
    k: SupportsIndex,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> Selected:
    """Return the `k` largest or smallest elements along `axis`, always in order."""
    axis, count = as_axis(-1 if axis is None else axis, x.ndim), as_size(k)
    size = x.sizes[axis] if x.ndim else 1
    if is_known((count, size)) and not 0 <= count <= size:
        raise ValueError(f"k must lie in [0, {size}], the size of the axis, but is {count}.")
    order = argsort(x, axis, largest)
    indices = basic.narrow(order, axis, 0, count) if x.ndim else order
    return Selected(pick(x, indices, axis), indices)


def _one_along(x: Tensor, index: Tensor, axis: int, keepdim: bool) -> Selected:
    return Selected(
        *(restore_axes(part, x, (axis,), keepdim) for part in (pick(x, index, axis), index))
    )


def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> Selected:
    """Return the `k`-th smallest element along `axis`, counting from 1."""
    axis = as_axis(-1 if axis is None else axis, x.ndim)
    if k < 1:
        raise ValueError(f"k counts from 1, but is {k}.")
    smallest = topk(x, k, axis, largest=False).indices
    return _one_along(
        x, basic.narrow(smallest, axis, k - 1, 1) if x.ndim else smallest, axis, keepdim
    )


def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None) -> Selected:
    """Return the smallest of the most frequent elements along `axis`, and its last position."""
    axis = as_axis(axis, x.ndim)
    if not x.ndim:
        return topk(x, 1)
    rows = shapes.moveaxis(x, axis, -1)
    order = argsort(rows)
    ranked = pick(rows, order, x.ndim - 1)
    run_so_far = basic.iota(x.sizes[axis], x._device) - searchsorted(ranked, ranked)
    index = pick(order, reduction.argmax(run_so_far, -1, keepdim=True), x.ndim - 1)
    return _one_along(x, shapes.moveaxis(index, -1, axis), axis, keepdim)


def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would go in the sorted last axis: before its equals, or after."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise ValueError(f"side must be 'left' or 'right', and agree with right; got {side!r}.")
    sequence, size = sorted_sequence.detach(), sorted_sequence.sizes[-1]
    if sorter is not None:
        sequence = gathering.take_along_axis(sequence, sorter, -1)
    # A leading element keeps each probe in range, even if the axis is empty.
    padded = joining.concat([filler(sequence, (*sequence.sizes[:-1], 1)), sequence], -1)
    count = basic.full(values.sizes, 0, dtypes.int64, values._device)
    for step in reversed(doublings(size)):
        probe = elementwise.minimum(count + step, size)
        found = pick(padded, probe, sequence.ndim - 1)
        # NaN is the largest.
        if right or side == "right":
            is_before = (found <= values) | (values != values)
        else:
            is_before = (found < values) | ((values != values) & (found == found))
        count = select(is_before, probe, count)
    return basic.cast(count, dtypes.int32 if out_int32 else dtypes.int64)


def bucketize(
    x: Tensor,
    sorted_sequence: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return which bucket, between the sorted boundaries, each element falls in."""
    return searchsorted(sorted_sequence, x, out_int32, right)


def isin(
    x: Tensor,
    test_x: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return whether each element of `x` is among those of `test_x`."""
    ranked = sort(shapes.flatten(test_x))
    is_found = (searchsorted(ranked, x, right=True) > searchsorted(ranked, x)) & (x == x)
    return ~is_found if invert else is_found


def _runs(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return where each run of equal rows starts, the run of each row, and each run's length."""
    size = rows.sizes[0]
    position = basic.iota(size, rows._device)
    previous = take_rows(rows, elementwise.maximum(position - 1, 0), 0)
    is_start = reduction.any(rows != previous, 1) | (position == 0)
    (starts,) = basic.true_positions(is_start)
    run = apply(p.cumsum, basic.cast(is_start, dtypes.int64), axis=0) - 1
    ends = apply(p.concat, starts, filler(starts, (1,)) + size, axis=0)
    return starts, run, basic.narrow(ends, 0, 1, starts.sizes[0]) - starts


def _as_rows(x: Tensor, axis: int | None) -> tuple[Tensor, int, Tensor]:
    x, axis = (shapes.flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim))
    return x, axis, merged_last(x.detach(), tuple(i for i in range(x.ndim) if i != axis))


def _with_extras(values: Tensor, dtype: DTypeLike, *extras: tuple[bool, Tensor]) -> Any:
    wanted = [basic.cast(extra, dtypes.as_dtype(dtype)) for is_wanted, extra in extras if is_wanted]
    return (values, *wanted) if wanted else values


def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """Return one of each run of equal elements, or slices; if asked, with the runs and lengths."""
    x, axis, rows = _as_rows(x, axis)
    starts, run, counts = _runs(rows)
    return _with_extras(
        take_rows(x, starts, axis), dtype, (return_inverse, run), (return_counts, counts)
    )


def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """Return the distinct elements, or slices along `axis`, always sorted.

    If asked, also the first position of each, which of them each element is, and their counts.
    """
    x, axis, rows = _as_rows(x, axis)
    order = basic.iota(rows.sizes[0], x._device)
    for column in reversed(range(rows.sizes[1])):
        order = take_rows(order, argsort(take_rows(rows[:, column], order, 0)), 0)
    starts, run, counts = _runs(take_rows(rows, order, 0))
    first = take_rows(order, starts, 0)
    inverse = apply(p.scatter, run, run, order, combine="set")
    return _with_extras(
        take_rows(x, first, axis),
        dtype,
        (return_index, first),
        (return_inverse, inverse),
        (return_counts, counts),
    )
