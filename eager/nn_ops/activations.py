"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

from oarlock.eager.core import basic, generator, operands, recorder, views
from oarlock.eager.core.basic import widen
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.composites import Composite, passes
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import along, is_channels_last, require_float
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.complex_numbers import real
from oarlock.eager.ops.elementwise import sigmoid
from oarlock.eager.ops.helpers import as_dtype_or
from oarlock.eager.ops.in_place import keeping_shape
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import differ

__tracer_trusts__ = True
__all__ = [
    "celu", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid",
    "hardswish", "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_sigmoid", "log_softmax",
    "logsigmoid", "maxout", "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "selu", "silu",
    "softmax", "softmax_", "softplus", "softshrink", "softsign", "swiglu", "swish", "tanhshrink",
    "thresholded_relu", "thresholded_relu_",
]  # fmt: skip


def _between(x: Tensor, low: float, high: float) -> Tensor:
    # Unlike maximum and minimum, this gives no gradient at the bounds, as in Paddle.
    return select(x <= low, low, select(x >= high, high, x))


@Composite(passes(2))
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``max(x, 0)``."""
    return select(x <= 0, 0, x)


@Composite(passes(2))
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x` clipped to ``[0, 6]``."""
    return _between(x, 0, 6)


@Composite(passes(2))
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """Return `x`, times `negative_slope` where it is negative."""
    return select(x < 0, x * negative_slope, x)


@Composite(passes(2))
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Like `leaky_relu`, with one learnt slope, or one for each channel."""
    if weight.sizes in ((), (1,)):
        slope = basic.reshape(weight, ())
    else:
        slope = along(weight, x.ndim - 1 if is_channels_last(data_format) else 1, x.ndim)
    return select(x > 0, x, x * slope)


def rrelu(
    x: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """Like `leaky_relu`, with slopes drawn from ``[lower, upper)``; in evaluation, their mean."""
    require_float(x)
    if not 0 <= lower <= upper <= 1:
        raise ArgumentError(f"rrelu needs 0 <= lower <= upper <= 1, not {lower} and {upper}.")

    def drawn() -> Tensor:
        slopes = generator.random_uniform(x.sizes, x.dtype, x._device) * (upper - lower) + lower
        return select(x > 0, x, x * slopes)

    return recorder.by_training(training, drawn, lambda: leaky_relu(x, (lower + upper) / 2))


def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """Return `x` where it exceeds `threshold`, and `value` elsewhere."""
    return select(x <= threshold, value, x)


@Composite(passes(2))
@rounds_once
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and ``alpha * (exp(x) - 1)`` elsewhere."""
    is_positive = x > 0
    # Keep the unused arm finite: its zero gradient times infinity would be NaN.
    return select(is_positive, x, apply(p.expm1, select(is_positive, 0, x)) * alpha)


@Composite(passes(2))
@rounds_once
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and ``alpha * (exp(x / alpha) - 1)`` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu needs an alpha other than 0.")
    is_positive = x > 0
    return select(is_positive, x, apply(p.expm1, select(is_positive, 0, x) / alpha) * alpha)


@Composite(passes(2))
@rounds_once
def selu(
    x: Tensor,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Tensor:
    """Return ``scale * elu(x, alpha)``."""
    return elu(x, alpha) * scale


@Composite(passes(2))
@rounds_once
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """Return `x` times the normal distribution function of `x`, or its tanh approximation."""
    if approximate and approximate != "none":
        curve = apply(p.tanh, x * (x * x * 0.044715 + 1) * math.sqrt(2 / math.pi))
    else:
        curve = apply(p.erf, x * math.sqrt(0.5))
    return x * 0.5 * (curve + 1)


def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """Return ``x * sigmoid(x)``."""
    return views.overwrite(x, swish(x)) if inplace else swish(x)


def _real_part(x: Tensor) -> Tensor:
    return real(x) if x._type.dtype.kind == "complex" else x


@Composite(passes(2))
@rounds_once
def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x * sigmoid(x)``."""
    return x * (sigmoid(x) if x._type.dtype.kind == "complex" else apply(p.sigmoid, x))


@Composite(passes(2))
@rounds_once
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x * tanh(softplus(x))``."""
    return x * apply(p.tanh, softplus(x))


@Composite(passes(2))
@rounds_once
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """Return ``log(1 + exp(beta * x)) / beta``, or `x` where ``beta * x > threshold``."""
    scaled = x * beta
    is_linear = _real_part(scaled) > threshold
    curved = apply(p.log1p, apply(p.exp, select(is_linear, 0, scaled))) / beta
    return select(is_linear, x, curved)


@Composite(passes(2))
@rounds_once
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``log(sigmoid(x))``, without overflow."""
    is_negative = _real_part(x) < 0
    tail = apply(p.log1p, apply(p.exp, select(is_negative, x, -x)))
    return select(is_negative, x, 0) - tail


@rounds_once
def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x / (1 + abs(x))``."""
    return x / (abs(x) + 1)


@rounds_once
def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x - tanh(x)``."""
    return x - apply(p.tanh, x)


@Composite(passes(2))
def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` clipped to ``[min, max]``."""
    return _between(x, min, max)


@Composite(passes(2))
@rounds_once
def hardsigmoid(
    x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """Return ``slope * x + offset`` clipped to ``[0, 1]``."""
    return _between(x * slope + offset, 0, 1)


@Composite(passes(2))
@rounds_once
def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x * relu6(x + 3) / 6``."""
    if x._type.dtype.kind == "complex":
        return select(real(x) <= -3, 0, select(real(x) >= 3, x, x * (x + 3) / 6))
    return x * relu6(x + 3) / 6


def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Return `x`, with zero where its magnitude is at most `threshold`."""
    return select(abs(x) <= threshold, 0, x)


@rounds_once
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Return `x` moved towards zero by `threshold`, and no further than zero."""
    if threshold < 0:
        raise ValueError(f"softshrink needs a threshold of at least 0, not {threshold}.")
    return select(abs(x) <= threshold, 0, x - apply(p.sign, x.detach()) * threshold)


def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """Return the largest of each run of `groups` channels."""
    require_float(x)
    axis = operands.as_axis(axis, x.ndim)
    if axis not in (1, x.ndim - 1):
        raise ValueError(f"The channels lie along axis 1 or the last, not along {axis}.")
    runs = (*x.sizes[:axis], x.sizes[axis] // groups, groups, *x.sizes[axis + 1 :])
    return basic.reshape(x, runs).max(axis + 1)


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    axis = operands.as_axis(axis, x.ndim)
    if differ(x.sizes[axis] % 2, 0):
        raise ValueError(f"Axis {axis} has size {x.sizes[axis]}, which cannot be halved.")
    half = x.sizes[axis] // 2
    return basic.narrow(x, axis, 0, half), basic.narrow(x, axis, half, half)


@Composite(passes(2))
@rounds_once
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the first half of `x` times the sigmoid of the second."""
    require_float(x)
    values, gates = _halves(x, axis)
    return values * apply(p.sigmoid, gates)


@Composite(passes(2))
@rounds_once
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """Return ``silu(x) * y``. Without `y`, they are the halves of the last axis of `x`."""
    gates, values = _halves(x, -1) if y is None else (x, y)
    return silu(gates) * values


def shifted_logits(x: Tensor, axis: int) -> tuple[Tensor, dict[str, Any]]:
    """Return `x` less its maximum, in at least float32, and the attributes to reduce `axis`."""
    over = {"axes": operands.as_axes(axis, x.ndim), "keepdim": True}
    wide = widen(x)
    if 0 in x.sizes:
        return wide, over
    # The shift cancels, so no gradient need flow through it.
    return wide - apply(p.reduce_max, wide.detach(), **over), over


@Composite(passes(2))
@rounds_once
def softmax(
    x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return ``exp(x)`` scaled to sum to one along `axis`."""
    x = basic.cast(x, as_dtype_or(dtype, x.dtype))
    shifted, over = shifted_logits(x, axis)
    weights = apply(p.exp, shifted)
    return basic.cast(weights / apply(p.reduce_sum, weights, **over), x.dtype)


@Composite(passes(2))
@rounds_once
def log_softmax(
    x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, without underflow."""
    x = basic.cast(x, as_dtype_or(dtype, x.dtype))
    shifted, over = shifted_logits(x, axis)
    total = apply(p.reduce_sum, apply(p.exp, shifted), **over)
    return basic.cast(shifted - apply(p.log, total), x.dtype)


@rounds_once
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """Draw from the Gumbel-softmax distribution; if `hard`, one-hot with the soft gradient."""
    axis = operands.as_axis(axis, x.ndim)
    draws = generator.random_uniform(x.sizes, x.dtype, x._device).clip(min=1e-20)
    soft = softmax((x - (-draws.log()).log()) / temperature, axis)
    if not hard or not x.ndim:
        return soft
    classes = along(basic.iota(x.sizes[axis], x._device), axis, x.ndim)
    chosen = classes == soft.argmax(axis, keepdim=True)
    return basic.cast(chosen, soft.dtype) + (soft - soft.detach())


elu_ = keeping_shape(elu)
hardtanh_ = keeping_shape(hardtanh)
leaky_relu_ = keeping_shape(leaky_relu)
relu_ = keeping_shape(relu)
softmax_ = keeping_shape(softmax)
thresholded_relu_ = keeping_shape(thresholded_relu)
logsigmoid = log_sigmoid


def softmax_along_dim(
    input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Like `nn.functional.softmax`. By default `dim` is 0 for 0, 1 or 3 axes, and otherwise 1."""
    default = 0 if input.ndim in (0, 1, 3) else 1
    return softmax(input, default if dim is None else dim, dtype)
