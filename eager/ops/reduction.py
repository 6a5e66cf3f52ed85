"""Combining the elements along axes. An `axis` of None means all of them."""

from __future__ import annotations

import builtins
import math

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_axes
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import Axes, as_dtype_or, in_float, restore_axes
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.primitives import Primitive

__tracer_trusts__ = True
__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "logsumexp", "max", "mean",
    "min", "nanmean", "nansum", "prod", "reduce_as", "std", "sum", "var",
]  # fmt: skip


def _reduce(primitive: Primitive, x: Tensor, axis: Axes | None, keepdim: bool) -> Tensor:
    return apply(primitive, x, axes=as_axes(axis, x.ndim), keepdim=bool(keepdim))


@rounds_once
def sum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the sum. Integers and bools are summed as int64."""
    if isinstance(dtype, bool):
        # PyTorch's order of arguments, which Paddle also takes.
        return sum(x, axis, keepdim=dtype)
    dtype = as_dtype_or(dtype, x.dtype if x.dtype.is_differentiable else dtypes.int64)
    return _reduce(p.reduce_sum, basic.cast(x, dtype), axis, keepdim)


@rounds_once
def mean(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the mean, in the dtype of `x`: that of integers is truncated."""
    x = basic.cast(x, as_dtype_or(dtype, x.dtype))
    axes = as_axes(axis, x.ndim)
    wide = x if x.dtype.is_differentiable else basic.cast(x, dtypes.float64)
    total = apply(p.reduce_sum, wide, axes=axes, keepdim=bool(keepdim))
    return basic.cast(total / sizes.numel(x.sizes[i] for i in axes), x.dtype)


@rounds_once
def prod(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the product."""
    dtype = as_dtype_or(dtype, dtypes.int64 if x.dtype is dtypes.bool_ else x.dtype)
    return _reduce(p.reduce_prod, basic.cast(x, dtype), axis, keepdim)


def max(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return the largest element. Ties share the gradient."""
    return _reduce(p.reduce_max, x, axis, keepdim)


def min(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return the smallest element. Ties share the gradient."""
    return _reduce(p.reduce_min, x, axis, keepdim)


amax, amin = max, min


def argmax(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """Return the position of the first largest element."""
    return basic.cast(_reduce(p.argmax, x, axis, keepdim), dtypes.as_dtype(dtype))


def argmin(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """Return the position of the first smallest element."""
    return basic.cast(_reduce(p.argmin, x, axis, keepdim), dtypes.as_dtype(dtype))


def count_nonzero(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return the number of nonzero elements."""
    return sum(basic.cast(x, dtypes.bool_), axis, keepdim=keepdim)


def any(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return whether some element is nonzero."""
    return count_nonzero(x, axis, keepdim) != 0


def all(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return whether every element is nonzero."""
    return count_nonzero(~basic.cast(x, dtypes.bool_), axis, keepdim) == 0


@rounds_once
def nansum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the sum, ignoring NaN."""
    return sum(select(x != x, 0, x), axis, dtype, keepdim)


@in_float
def nanmean(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return the mean, ignoring NaN."""
    return nansum(x, axis, keepdim=keepdim) / count_nonzero(x == x, axis, keepdim)


@in_float
def logsumexp(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Return ``log(sum(exp(x)))``, without overflow."""
    axes = as_axes(axis, x.ndim)
    is_empty = builtins.any(x.sizes[i] == 0 for i in axes)
    largest = (sum if is_empty else max)(x.detach(), axes, keepdim=True)
    shift = select(abs(largest) < math.inf, largest, 0)
    total = sum(apply(p.exp, x - shift), axes, keepdim=True)
    return restore_axes(apply(p.log, total) + shift, x, axes, keepdim)


@in_float
def var(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """Return the variance: the sum of squared deviations over the count less `correction`."""
    if unbiased is not None and correction not in (1, unbiased):
        raise ValueError(f"unbiased={unbiased} contradicts correction={correction}. Give only one.")
    axes = as_axes(axis, x.ndim)
    deviation = x - mean(x, axes, True)
    deviation = abs(deviation) if x.dtype.kind == "complex" else deviation
    total = sum(deviation * deviation, axes, keepdim=keepdim)
    count = basic.scalar(sizes.numel(x.sizes[i] for i in axes), total.dtype, x._device)
    freedom = count - (correction if unbiased is None else int(unbiased))
    return total / select(freedom < 0, 0, freedom)


@in_float
def std(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """Return the standard deviation: the square root of `var`."""
    return apply(p.sqrt, var(x, axis, unbiased, keepdim, correction=correction))


def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """Return `x` summed down to the shape of `target`, which broadcasts to it."""
    return apply(
        p.sum_to,
        x if x.dtype.is_differentiable else basic.cast(x, dtypes.int64),
        shape=target.sizes,
    )
