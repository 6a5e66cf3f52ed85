"""Medians, quantiles, histograms and covariances."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from oarlock.eager.core import basic, conversion
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_axes, as_size
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import (
    creation,
    cumulative,
    elementwise,
    joining,
    ordering,
    reduction,
    shapes,
)
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import (
    Axes,
    as_float,
    filler,
    in_float,
    merged_last,
    pick,
    restore_axes,
)
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.sizes import Size, show_shape, size_max

__tracer_trusts__ = True
__all__ = [
    "bincount", "histogram", "histogram_bin_edges", "histogramdd", "median", "nanmedian",
    "nanquantile", "quantile",
]  # fmt: skip


def _ranked(
    x: Tensor, axes: tuple[int, ...], ignore_nan: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the rows over `axes`, their order, the last rank that counts, and which give NaN."""
    rows = merged_last(x, axes)
    if rows.sizes[-1] == 0:
        raise ValueError(f"An empty axis has no quantiles, and the shape is {show_shape(x.sizes)}.")
    count = reduction.count_nonzero(rows == rows, -1, keepdim=True)
    is_nan = count == 0 if ignore_nan else count < rows.sizes[-1]
    return rows, ordering.argsort(rows), elementwise.maximum(count - 1, 0), is_nan


def _median(x: Tensor, axis: Axes | None, keepdim: bool, mode: str, ignore_nan: bool) -> Any:
    if mode not in ("avg", "min"):
        raise ValueError(f"mode must be 'avg' or 'min', not {mode!r}.")
    if mode == "avg":
        return _quantile(as_float(x), 0.5, axis, keepdim, "midpoint", ignore_nan)
    axes = as_axes(axis, x.ndim)
    rows, order, last, is_nan = _ranked(x, axes, ignore_nan)
    first_nan = reduction.argmax(rows != rows, -1, keepdim=True)
    index = select(is_nan, first_nan, pick(order, last // 2, rows.ndim - 1))
    values = restore_axes(pick(rows, index, rows.ndim - 1), x, axes, keepdim)
    return (
        ordering.Selected(values, restore_axes(index, x, axes, keepdim))
        if isinstance(axis, int)
        else values
    )


def median(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """Return the median. Mode 'min' takes the lower middle and, along one axis, its position."""
    return _median(x, axis, keepdim, mode, False)


def nanmedian(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """Return the `median`, ignoring NaN."""
    return _median(x, axis, keepdim, mode, True)


_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


@in_float
def _quantile(
    x: Tensor,
    q: float | Sequence[float] | Tensor,
    axis: Axes | None,
    keepdim: bool,
    interpolation: str,
    ignore_nan: bool,
) -> Tensor:
    if interpolation not in _INTERPOLATIONS:
        raise ValueError(f"interpolation must be one of {_INTERPOLATIONS}, not {interpolation!r}.")
    axes = as_axes(axis, x.ndim)
    rows, order, last, is_nan = _ranked(x, axes, ignore_nan)
    levels = shapes.flatten(conversion.as_tensor(q, x._device, dtypes.float64))
    rank = (
        basic.check(levels, (levels >= 0) & (levels <= 1), ValueError, "q must lie in [0, 1].")
        * last
    )

    def at(whole: Tensor) -> Tensor:
        index = basic.checked_index(basic.cast(whole, dtypes.int64), rows.sizes[-1])
        return pick(rows, pick(order, index, rows.ndim - 1), rows.ndim - 1)

    below = elementwise.round(rank) if interpolation == "nearest" else elementwise.floor(rank)
    low, high = at(below), at(elementwise.ceil(rank))
    if interpolation == "linear":
        weight = basic.cast(rank - below, x.dtype)
        result = select(weight == 0, low, low * (1 - weight) + high * weight)
    else:
        result = {"higher": high, "midpoint": low * 0.5 + high * 0.5}.get(interpolation, low)
    result = shapes.moveaxis(select(is_nan, math.nan, result), -1, 0)
    shape = restore_axes(last, x, axes, keepdim).sizes
    return basic.reshape(result, shape if levels.sizes == (1,) else levels.sizes + shape)


def quantile(
    x: Tensor,
    q: float | Sequence[float] | Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Tensor:
    """Return the `q`-th quantile; several lie along a new first axis."""
    return _quantile(x, q, axis, keepdim, interpolation, False)


def nanquantile(
    x: Tensor,
    q: float | Sequence[float] | Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """Return the `quantile`, ignoring NaN."""
    return _quantile(x, q, axis, keepdim, interpolation, True)


def _tally(index: Tensor, weights: Tensor | None, size: Size) -> Tensor:
    amounts = (
        basic.full(index.sizes, 1, dtypes.int64, index._device) if weights is None else weights
    )
    index = basic.checked_index(index, size, wrap=False, error=ValueError, what="value")
    return apply(p.scatter, filler(amounts, (size,)), amounts, index, combine="add")


def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: SupportsIndex = 0, name: str | None = None
) -> Tensor:
    """Return how often each integer from 0 occurs in a vector, or the sum of its weights."""
    if x.ndim != 1 or x.dtype.kind != "int":
        raise TypeError(f"bincount takes a vector of integers, not {x._type}.")
    largest = reduction.max(
        joining.concat([basic.cast(x, dtypes.int64), basic.full((1,), -1, dtypes.int64, x._device)])
    )
    return _tally(x, weights, size_max(as_size(largest + 1), as_size(minlength)))


def _edges(x: Tensor, bins: int, bounds: Sequence[float] | None) -> Tensor:
    if bounds is None and 0 not in x.sizes:
        low, high = reduction.min(x.detach()), reduction.max(x.detach())
    else:
        low, high = (
            conversion.as_tensor(bound, x._device, dtypes.float64) for bound in bounds or (0, 1)
        )
    low = basic.check(
        low,
        (low <= high) & (high - low < math.inf),
        ValueError,
        "The range of a histogram must be finite, with min <= max.",
    )
    margin = basic.cast(low == high, dtypes.float64) * 0.5
    return basic.cast(
        creation.linspace(low - margin, high + margin, bins + 1, dtypes.float64, device=x._device),
        as_float(x).dtype,
    )


def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """Return the edges of equal bins from `min` to `max`; if both are 0, over the data."""
    return _edges(input, bins, None if min == max == 0 else (min, max))


def _histogram(
    columns: Sequence[Tensor], edges: Sequence[Tensor], weights: Tensor | None, density: bool
) -> Tensor:
    shape = [edge.sizes[0] - 1 for edge in edges]
    cell = basic.full((), 0, dtypes.int64, edges[0]._device)
    inside = basic.full((), True, dtypes.bool_, edges[0]._device)
    for column, edge, bins in zip(columns, edges, shape, strict=True):
        # The last bin includes its upper edge.
        cell = cell * bins + ordering.searchsorted(edge[1:-1], column, right=True)
        inside = inside & (column >= edge[0]) & (column <= edge[-1])
    amounts = (
        basic.cast(inside, dtypes.int64)
        if weights is None
        else select(inside, shapes.flatten(weights), 0)
    )
    counts = basic.reshape(_tally(cell, amounts, sizes.numel(shape)), shape)
    if not density:
        return counts
    return functools.reduce(
        operator.truediv,
        creation.meshgrid([cumulative.diff(edge) for edge in edges]),
        counts / reduction.sum(counts),
    )


@rounds_once
def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the count, or weight, of the elements in each bin of `histogram_bin_edges`."""
    counts = _histogram(
        [shapes.flatten(input)], [histogram_bin_edges(input, bins, min, max)], weight, density
    )
    return basic.cast(counts, dtypes.float32 if density or weight is not None else dtypes.int64)


@rounds_once
def histogramdd(
    x: Tensor,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Return the histogram of the points along the last axis, and each dimension's edges."""
    columns = joining.unbind(shapes.reshape(x, (-1, x.sizes[-1])), 1)
    listed = [bins] * len(columns) if isinstance(bins, int) else bins
    edges = [
        basic.copy(count)
        if isinstance(count, Tensor)
        else _edges(column, count, ranges and ranges[2 * i : 2 * i + 2])
        for i, (column, count) in enumerate(zip(columns, listed, strict=True))
    ]
    return basic.cast(_histogram(columns, edges, weights, density), x.dtype), edges
