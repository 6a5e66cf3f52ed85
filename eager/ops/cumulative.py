"""Running totals and extremes, differences, and integrals along an axis."""

from __future__ import annotations

import operator
from collections.abc import Callable

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import Operand, as_axis
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, joining, ordering, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import (
    as_dtype_or,
    as_float,
    coordinates,
    doublings,
    pick,
    replaced,
    take_rows,
)
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import size_max

__tracer_trusts__ = True
__all__ = [
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_trapezoid", "diff", "logcumsumexp",
    "trapezoid",
]  # fmt: skip


def _scanned(x: Tensor, axis: int | None, dtype: DTypeLike | None = None) -> tuple[Tensor, int]:
    """Return `x` in `dtype`, flattened if there is no axis, and the axis to run along."""
    x = basic.cast(x, as_dtype_or(dtype, x.dtype))
    return (shapes.flatten(x), 0) if axis is None or not x.ndim else (x, as_axis(axis, x.ndim))


def _running(primitive: Primitive, x: Tensor, axis: int | None, dtype: DTypeLike | None) -> Tensor:
    values, along = _scanned(x, axis, dtype)
    result = apply(primitive, values, axis=along)
    return result if axis is None or x.ndim else basic.reshape(result, ())


@rounds_once
def cumsum(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return the running sum. Integers and bools are summed as int64."""
    return _running(
        p.cumsum,
        x,
        axis,
        as_dtype_or(dtype, x.dtype if x.dtype.is_differentiable else dtypes.int64),
    )


@rounds_once
def cumprod(
    x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return the running product."""
    return _running(p.cumprod, x, dim, dtype)


def _running_extreme(
    x: Tensor, axis: int | None, dtype: DTypeLike, beats: Callable[[Tensor, Tensor], Tensor]
) -> ordering.Selected:
    if axis is not None and not x.ndim:
        return ordering.Selected(basic.copy(x), ordering.argsort(x, axis).astype(dtype))
    x, axis = _scanned(x, axis)
    position = basic.iota(x.sizes[axis], x._device)
    best, index = x.detach(), basic.broadcast(coordinates(x.sizes, axis, x._device), x.sizes)
    # Each step doubles how far back an element has looked.
    for step in doublings(x.sizes[axis]):
        back = elementwise.maximum(position - step, 0)
        earlier = take_rows(best, back, axis)
        stays = beats(best, earlier) | (best != best)
        best = select(stays, best, earlier)
        index = select(stays, index, take_rows(index, back, axis))
    return ordering.Selected(pick(x, index, axis), index.astype(dtype))


def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> ordering.Selected:
    """Return the running maximum, and the last position at which it occurred."""
    return _running_extreme(x, axis, dtype, operator.ge)


def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> ordering.Selected:
    """Return the running minimum, and the last position at which it occurred."""
    return _running_extreme(x, axis, dtype, operator.le)


@rounds_once
def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return ``log(cumsum(exp(x)))``, without overflow."""
    x, axis = _scanned(as_float(x), axis, dtype)
    total, position = basic.copy(x), basic.iota(x.sizes[axis], x._device)
    for step in doublings(x.sizes[axis]):
        earlier = take_rows(total, elementwise.maximum(position - step, 0), axis)
        total = select(
            coordinates(x.sizes, axis, x._device) < step,
            total,
            elementwise.logaddexp(total, earlier),
        )
    return total


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    axis = as_axis(axis, x.ndim)
    count = size_max(x.sizes[axis] - 1, 0)
    return basic.narrow(x, axis, 0, count), basic.narrow(x, axis, 1, count)


@rounds_once
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the differences of neighbours along `axis`, taken `n` times."""
    if n < 1:
        raise ValueError(f"diff needs n >= 1, not {n}.")
    x = joining.concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        before, after = _neighbours(x, axis)
        x = after ^ before if x.dtype is dtypes.bool_ else after - before
    return x


def _trapezoids(y: Tensor, x: Tensor | None, dx: Operand, axis: int) -> Tensor:
    if x is not None:
        if dx is not None:
            raise ValueError("Give the sample points x or their spacing dx, not both.")
        if x.ndim == 1:
            x = basic.reshape(x, replaced((1,) * y.ndim, as_axis(axis, y.ndim), x.sizes[0]))
        dx = diff(x, axis=axis)
    before, after = _neighbours(y, axis)
    return (before + after) * 0.5 * (1 if dx is None else dx)


@rounds_once
def trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Operand = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """Return the integral of `y` by the trapezoid rule, at the points `x` or `dx` apart."""
    return reduction.sum(_trapezoids(y, x, dx, axis), axis)


@rounds_once
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Operand = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """Return the running integral of `y` by the trapezoid rule."""
    return cumsum(_trapezoids(y, x, dx, axis), axis)
