"""Gradient rules of the primitives. Those of `cond` and `while` are in `static.control_flow`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.autodiff.rule_table import gradient_rule, no_gradient
from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_steps import inverse_order
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import Shape, Size, numel, same_shape

__tracer_trusts__ = True

Parts = Sequence[Tensor | Callable[[], Tensor] | None]
Axes = tuple[int, ...]

no_gradient(
    *(p.constant, p.full, p.iota, p.random_bits, p.checked_index, p.nonzero, p.read_size),
    *(p.equal, p.not_equal, p.less, p.less_equal, p.argmax, p.argmin, p.argsort, p.collective),
    *(p.invert, p.bitwise_and, p.bitwise_or, p.bitwise_xor, p.shift_left, p.shift_right),
    p.stop_gradient,
)

# The engine undoes broadcasting and casting, which is all that these need.
gradient_rule(p.cast, p.broadcast, p.check)(lambda grad, out, *_, **__: (grad,))
gradient_rule(p.add)(lambda grad, out, x, y: (grad, grad))
gradient_rule(p.subtract)(lambda grad, out, x, y: (grad, lambda: -grad))
gradient_rule(p.negative)(lambda grad, out, x: (-grad,))
gradient_rule(p.conj)(lambda grad, out, x: (basic.conj(grad),))
gradient_rule(p.sign, p.floor, p.rint, p.floor_divide)(
    lambda grad, out, *operands: [basic.full_like(x, 0) for x in operands]
)
gradient_rule(p.exp, keeps="out")(lambda grad, out, x: (grad * out,))
gradient_rule(p.expm1, keeps="out")(lambda grad, out, x: (grad * (out + 1),))
gradient_rule(p.sqrt, keeps="out")(lambda grad, out, x: (grad * 0.5 / out,))
gradient_rule(p.tanh, keeps="out")(lambda grad, out, x: (grad * (1 - out * out),))
gradient_rule(p.sigmoid, keeps="out")(lambda grad, out, x: (grad * (out * (1 - out)),))
gradient_rule(p.log, keeps="operands")(lambda grad, out, x: (grad / x,))
gradient_rule(p.log1p, keeps="operands")(lambda grad, out, x: (grad / (x + 1),))
gradient_rule(p.sin, keeps="operands")(lambda grad, out, x: (grad * apply(p.cos, x),))
gradient_rule(p.cos, keeps="operands")(lambda grad, out, x: (-grad * apply(p.sin, x),))


@gradient_rule(p.absolute, keeps="operands")
def _absolute(grad: Tensor, out: Tensor, x: Tensor) -> Parts:
    if x.dtype.kind == "complex":
        return (grad * basic.conj(x) / select(x == 0, 1, abs(x)),)
    return (grad * apply(p.sign, x),)


@gradient_rule(p.erf, keeps="operands")
def _erf(grad: Tensor, out: Tensor, x: Tensor) -> Parts:
    return (grad * (apply(p.exp, -(x * x)) * (2 / math.sqrt(math.pi))),)


@gradient_rule(p.multiply, keeps="operands")
def _multiply(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    return lambda: grad * y, lambda: grad * x


@gradient_rule(p.divide, keeps="operands out")
def _divide(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    # Use out / y, not x / y**2: the square overflows long before the quotient does.
    scaled = grad / y
    return scaled, lambda: -scaled * out


@gradient_rule(p.remainder, keeps="operands")
def _remainder(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    return grad, lambda: -grad * apply(p.floor_divide, x, y)


@gradient_rule(p.power, keeps="operands out")
def _power(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    # The selections keep 0 ** 0, and the logarithm of 0, from giving NaN.
    return (
        lambda: grad * y * apply(p.power, x, select(y == 0, 1, y - 1)),
        lambda: grad * out * apply(p.log, select(x == 0, 1, x)),
    )


def _split_ties(grad: Tensor, winner: Tensor, loser: Tensor) -> Tensor:
    return select(winner < loser, 0, select(winner == loser, grad * 0.5, grad))


@gradient_rule(p.maximum, keeps="operands")
def _maximum(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    return lambda: _split_ties(grad, x, y), lambda: _split_ties(grad, y, x)


@gradient_rule(p.minimum, keeps="operands")
def _minimum(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    return _maximum(grad, out, y, x)


@gradient_rule(p.atan2, keeps="operands")
def _atan2(grad: Tensor, out: Tensor, y: Tensor, x: Tensor) -> Parts:
    scaled = grad / (x * x + y * y)
    return lambda: scaled * x, lambda: -scaled * y


@gradient_rule(p.where, keeps="operands")
def _where(grad: Tensor, out: Tensor, test: Tensor, x: Tensor, y: Tensor) -> Parts:
    return None, lambda: select(test, grad, 0), lambda: select(test, 0, grad)


def _with_kept_axes(reduced: Tensor, x: Tensor, axes: Axes) -> Tensor:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.sizes))
    return reduced if reduced.sizes == shape else basic.reshape(reduced, shape)


@gradient_rule(p.reduce_sum)
def _reduce_sum(grad: Tensor, out: Tensor, x: Tensor, *, axes: Axes, keepdim: bool) -> Parts:
    return (basic.broadcast(_with_kept_axes(grad, x, axes), x.sizes),)


@gradient_rule(p.sum_to)
def _sum_to(grad: Tensor, out: Tensor, x: Tensor, *, shape: Shape) -> Parts:
    return (basic.broadcast(grad, x.sizes),)


@gradient_rule(p.reduce_max, p.reduce_min, keeps="operands out")
def _extreme(grad: Tensor, out: Tensor, x: Tensor, *, axes: Axes, keepdim: bool) -> Parts:
    is_extreme = (x == _with_kept_axes(out, x, axes)) | (x != x)
    ties = apply(p.reduce_sum, basic.cast(is_extreme, x.dtype), axes=axes, keepdim=True)
    return (select(is_extreme, _with_kept_axes(grad, x, axes) / ties, 0),)


def _product_before(x: Tensor, axis: int) -> Tensor:
    one = basic.full((*x.sizes[:axis], 1, *x.sizes[axis + 1 :]), 1, x.dtype, x._device)
    products = apply(p.cumprod, apply(p.concat, one, x, axis=axis), axis=axis)
    return basic.narrow(products, axis, 0, x.sizes[axis])


@gradient_rule(p.reduce_prod, keeps="operands")
def _reduce_prod(grad: Tensor, out: Tensor, x: Tensor, *, axes: Axes, keepdim: bool) -> Parts:
    # The product of the others, with no division, so that zeros are right.
    order = (*axes, *(axis for axis in range(x.ndim) if axis not in axes))
    moved = basic.transpose(x, order)
    rows = basic.reshape(moved, (numel(moved.sizes[: len(axes)]), *moved.sizes[len(axes) :]))
    after = basic.reverse(_product_before(basic.reverse(rows, 0), 0), 0)
    others = basic.reshape(_product_before(rows, 0) * after, moved.sizes)
    return (_with_kept_axes(grad, x, axes) * basic.transpose(others, inverse_order(order)),)


def _sum_from_here(x: Tensor, axis: int) -> Tensor:
    return basic.reverse(apply(p.cumsum, basic.reverse(x, axis), axis=axis), axis)


@gradient_rule(p.cumsum)
def _cumsum(grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Parts:
    return (_sum_from_here(grad, axis),)


@gradient_rule(p.cumprod, keeps="operands out")
def _cumprod(grad: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Parts:
    # Dividing by x is right before the first zero. That zero is taken for a one instead.
    is_zero = x == 0
    zeros = apply(p.cumsum, basic.cast(is_zero, dtypes.int64), axis=axis)
    is_first = is_zero & (zeros == 1)
    without_first = apply(p.cumprod, select(is_first, 1, x), axis=axis)
    ordinary = _sum_from_here(grad * out, axis) / select(is_zero, 1, x)
    return (select(is_first, _sum_from_here(grad * without_first, axis), ordinary),)


@gradient_rule(p.reshape)
def _reshape(grad: Tensor, out: Tensor, x: Tensor, *, shape: Shape) -> Parts:
    return (grad if same_shape(grad.sizes, x.sizes) else basic.reshape(grad, x.sizes),)


@gradient_rule(p.transpose)
def _transpose(grad: Tensor, out: Tensor, x: Tensor, *, axes: Axes) -> Parts:
    return (basic.transpose(grad, inverse_order(axes)),)


@gradient_rule(p.slice_)
def _slice(grad: Tensor, out: Tensor, x: Tensor, *, shape: Shape, **place: Shape) -> Parts:
    return (apply(p.update_slice, basic.full_like(x, 0), grad, **place),)


@gradient_rule(p.update_slice)
def _update_slice(grad: Tensor, out: Tensor, x: Tensor, value: Tensor, **place: Shape) -> Parts:
    # The part is read first, so that a graph can then clear it in place.
    part = apply(p.slice_, grad, shape=value.sizes, **place)
    return lambda: apply(p.update_slice, grad, basic.full_like(value, 0), **place), part


@gradient_rule(p.concat)
def _concat(grad: Tensor, out: Tensor, *parts: Tensor, axis: int) -> Parts:
    start: Size = 0
    gradients = []
    for part in parts:
        gradients.append(basic.narrow(grad, axis, start, part.sizes[axis]))
        start = start + part.sizes[axis]
    return gradients


@gradient_rule(p.windows)
def _windows(grad: Tensor, out: Tensor, x: Tensor, *, window: Shape, **steps: Shape) -> Parts:
    return (apply(p.overlap_add, grad, shape=x.sizes, **steps),)


@gradient_rule(p.overlap_add)
def _overlap_add(grad: Tensor, out: Tensor, x: Tensor, *, shape: Shape, **steps: Shape) -> Parts:
    return (apply(p.windows, grad, window=x.sizes[len(shape) :], **steps),)


@gradient_rule(p.gather, keeps="operands")
def _gather(grad: Tensor, out: Tensor, x: Tensor, *indices: Tensor) -> Parts:
    return (apply(p.scatter, basic.full_like(x, 0), grad, *indices, combine="add"),)


@gradient_rule(p.scatter, keeps="operands out")
def _scatter(
    grad: Tensor, out: Tensor, x: Tensor, updates: Tensor, *indices: Tensor, combine: str
) -> Parts:
    def gather(source: Tensor) -> Tensor:
        return apply(p.gather, source, *indices)

    def scatter(into: Tensor, values: Tensor, combine: str) -> Tensor:
        return apply(p.scatter, into, values, *indices, combine=combine)

    def count(in_x: Tensor, in_updates: Tensor) -> Tensor:
        return scatter(basic.cast(in_x, x.dtype), basic.cast(in_updates, x.dtype), "add")

    def of_last_writers() -> Tensor:
        picked = updates.sizes[: updates.ndim - x.ndim + len(indices)]
        writer = basic.reshape(basic.iota(numel(picked), x._device), picked)
        nobody = basic.full(x.sizes[: len(indices)], -1, writer.dtype, x._device)
        won = gather(scatter(nobody, writer, "max")) == writer
        return select(basic.reshape(won, picked + (1,) * (x.ndim - len(indices))), gather(grad), 0)

    if combine == "add":
        return grad, lambda: gather(grad)
    if combine == "set":
        part = of_last_writers()  # First, so that a graph can then clear it in place.
        return lambda: scatter(grad, basic.full_like(updates, 0), "set"), part
    if combine == "multiply":
        is_zero = updates == 0
        nonzero = select(is_zero, 1, updates)
        other_zeros = gather(count(basic.full_like(x, 0), is_zero)) - basic.cast(is_zero, x.dtype)
        others = gather(grad * scatter(x, nonzero, combine)) / nonzero
        return scatter(grad, updates, combine), select(other_zeros == 0, others, 0)
    x_won, update_won = x == out, updates == gather(out)
    share = grad / count(x_won, update_won)
    return select(x_won, share, 0), select(update_won, gather(share), 0)


@gradient_rule(p.matmul, keeps="operands")
def _matmul(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Parts:
    return (
        lambda: apply(p.matmul, grad, basic.matrix_transpose(y)),
        lambda: apply(p.matmul, basic.matrix_transpose(x), grad),
    )


# The three convolution primitives are the derivatives of one trilinear form in x, w and y.
@gradient_rule(p.conv, keeps="operands")
def _conv(y: Tensor, out: Tensor, x: Tensor, w: Tensor, **geometry: Any) -> Parts:
    return (
        lambda: apply(p.conv_input_gradient, y, w, shape=x.sizes, **geometry),
        lambda: apply(p.conv_weight_gradient, x, y, shape=w.sizes, **geometry),
    )


@gradient_rule(p.conv_input_gradient, keeps="operands")
def _conv_input(
    x: Tensor, out: Tensor, y: Tensor, w: Tensor, *, shape: Shape, **geometry: Any
) -> Parts:
    return (
        lambda: apply(p.conv, x, w, **geometry),
        lambda: apply(p.conv_weight_gradient, x, y, shape=w.sizes, **geometry),
    )


@gradient_rule(p.conv_weight_gradient, keeps="operands")
def _conv_weight(
    w: Tensor, out: Tensor, x: Tensor, y: Tensor, *, shape: Shape, **geometry: Any
) -> Parts:
    return (
        lambda: apply(p.conv_input_gradient, y, w, shape=x.sizes, **geometry),
        lambda: apply(p.conv, x, w, **geometry),
    )
