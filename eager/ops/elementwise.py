"""Arithmetic, powers, logarithms and rounding, element by element."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Sequence

from oarlock.eager.core import basic, conversion, numbers, operands, views
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import composite
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import arithmetic, helpers
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import as_float, in_float, is_literal
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.sizes import differ, show_shape

__tracer_trusts__ = True
__all__ = [
    "abs", "add", "add_n", "ceil", "clamp", "clip", "copysign", "div", "divide", "erf", "exp",
    "expm1", "floor", "floor_divide", "floor_mod", "fmax", "fmin", "frac", "frexp", "gcd",
    "heaviside", "hypot", "increment", "lcm", "ldexp", "lerp", "log", "log10", "log1p", "log2",
    "logaddexp", "logit", "maximum", "minimum", "mod", "mul", "multiply", "nan_to_num", "neg",
    "negative", "positive", "pow", "reciprocal", "remainder", "round", "rsqrt", "scale", "sgn",
    "sigmoid", "sign", "signbit", "sqrt", "square", "stanh", "sub", "subtract", "tanh",
    "true_divide", "trunc",
]  # fmt: skip
add = arithmetic.add
subtract = arithmetic.subtract
multiply = arithmetic.multiply
divide = arithmetic.divide
floor_divide, remainder, pow = arithmetic.floor_divide, arithmetic.remainder, arithmetic.pow
neg, abs = arithmetic.neg, arithmetic.abs
sub, mul, div, true_divide, negative = subtract, multiply, divide, divide, neg
mod = floor_mod = remainder


def positive(x: Tensor, name: str | None = None) -> Tensor:
    """Return a copy of `x`."""
    if x.dtype is dtypes.bool_:
        raise TypeError("positive takes numbers, not bools. Use clone().")
    return basic.copy(x)


@rounds_once
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the sum of several tensors of one shape."""
    first, *others = helpers.as_list(inputs)
    return functools.reduce(add, others, basic.copy(first))


@takes_changing_numbers
def scale(
    x: Tensor,
    scale: Operand = 1.0,
    bias: Operand = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Return ``x * scale + bias``, or ``(x + bias) * scale``, in the dtype of `x`."""
    activations = {None: basic.copy, "tanh": tanh, "sigmoid": sigmoid, "relu": lambda y: clip(y, 0)}
    if act not in activations:
        raise NotImplementedError(f"scale() has no act={act!r}. Apply it to the result.")
    factor, offset = (
        basic.reshape(conversion.as_tensor(value, x._device, widen(x).dtype), ())
        for value in (scale, bias)
    )
    if is_literal(bias, 0):
        result = widen(x) * factor
    else:
        result = widen(x) * factor + offset if bias_after_scale else (widen(x) + offset) * factor
    return activations[act](basic.cast(result, x.dtype))


def increment(x: Tensor, value: Operand = 1.0, name: str | None = None) -> Tensor:
    """Add `value` to a tensor of one element, in place."""
    if differ(sizes.numel(x.sizes), 1):
        raise ValueError(f"increment needs one element, but the shape is {show_shape(x.sizes)}.")
    return views.overwrite(x, scale(x, bias=value))


@takes_changing_numbers
def maximum(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return the larger of each pair; NaN if either is."""
    return apply(p.maximum, *operands.promote(x, y))


@takes_changing_numbers
def minimum(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return the smaller of each pair; NaN if either is."""
    return apply(p.minimum, *operands.promote(x, y))


def fmax(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the larger of each pair, ignoring a NaN."""
    return select((x >= y) | (y != y), x, y)


def fmin(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the smaller of each pair, ignoring a NaN."""
    return select((x <= y) | (y != y), x, y)


@takes_changing_numbers
def clip(x: Tensor, min: Operand = None, max: Operand = None, name: str | None = None) -> Tensor:
    """Return `x` limited to ``[min, max]``. At a bound the gradient goes to `x`."""
    if numbers.number_kind(min) and numbers.number_kind(max):
        is_crossed = min > max
        if isinstance(is_crossed, numbers.GraphNumber):
            x = basic.check(x, ~is_crossed.tensor, ValueError, "clip needs min <= max.")
        elif is_crossed:
            raise ValueError(f"clip needs min <= max, but got {min} and {max}.")
    result = basic.copy(x)
    for bound, is_beyond in ((min, operator.lt), (max, operator.gt)):
        if isinstance(bound, Tensor) and bound.sizes == (1,):
            bound = basic.reshape(bound, ())
        if bound is not None:
            result = select(is_beyond(result, bound), bound, result)
    return result


clamp = clip


@rounds_once
def lerp(x: Tensor, y: Tensor, weight: Operand, name: str | None = None) -> Tensor:
    """Return ``x + weight * (y - x)``."""
    return x + weight * (y - x)


def sign(x: Tensor, name: str | None = None) -> Tensor:
    """Return -1, 0 or 1 by each element's sign; for a complex one, its direction."""
    return x / select(x == 0, 1, abs(x)) if x.dtype.kind == "complex" else apply(p.sign, x)


sgn = sign


def signbit(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is negative or -0.0."""
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "float" else x < 0


def copysign(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """Return the magnitude of `x` with the sign of `y`."""
    y = conversion.as_tensor(y, x._device)
    result = select(signbit(y), -abs(x), abs(x))
    return result if y.stop_gradient else result - basic.cast(helpers.constant_in(y, 0), x.dtype)


def heaviside(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return 0 where `x` is negative, `y` where it is zero and 1 where it is positive."""
    return select(x == 0, y, select(x > 0, 1, helpers.constant_in(x, 0)))


def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `x` with NaN and the infinities replaced; these by default by the largest numbers."""
    if x.dtype.kind != "float":
        return select(x != x, basic.full_like(x, nan), x)
    largest = float(dtypes.float_limits(x.dtype).max)
    result = select(x == math.inf, largest if posinf is None else posinf, x)
    result = select(x == -math.inf, -largest if neginf is None else neginf, result)
    return select(x != x, nan, result)


def floor(x: Tensor, name: str | None = None) -> Tensor:
    """Return each element rounded down."""
    return basic.copy(x) if x.dtype.kind == "int" else apply(p.floor, x)


def ceil(x: Tensor, name: str | None = None) -> Tensor:
    """Return each element rounded up."""
    return -floor(-x)


def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Return each element rounded towards zero."""
    return select(input < 0, ceil(input), floor(input))


def frac(x: Tensor, name: str | None = None) -> Tensor:
    """Return the fractional part of each element, with its sign."""
    return x - trunc(x)


@rounds_once
def round(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    """Return each element rounded to `decimals` places. Ties go to even."""
    if x.dtype.kind == "complex":
        return basic.from_parts(*(round(part, decimals) for part in basic.parts(x)))
    if decimals == 0 or (x.dtype.kind == "int" and decimals > 0):
        return basic.copy(x) if x.dtype.kind == "int" else apply(p.rint, x)
    wide = basic.cast(x, dtypes.float64) if x.dtype.kind == "int" else x
    unit = 10.0 ** builtins.abs(decimals)
    return basic.cast(
        round(wide * unit) / unit if decimals > 0 else round(wide / unit) * unit, x.dtype
    )


@rounds_once
def square(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``x * x``."""
    return x * x


def sqrt(x: Tensor, name: str | None = None) -> Tensor:
    """Return the square root of each element."""
    return apply(p.sqrt, as_float(x))


@in_float
def rsqrt(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``1 / sqrt(x)``."""
    return 1 / sqrt(x)


@rounds_once
def reciprocal(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``1 / x``."""
    return 1 / x


@rounds_once
def hypot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return ``sqrt(x**2 + y**2)``, without overflow in the squares."""
    x, y = operands.promote(x, y, at_least="float")
    unit = maximum(abs(x), abs(y)).detach()
    is_plain = (unit > 0) & (unit < math.inf)
    divisor = select(is_plain, unit, 1)
    squares = square(x / divisor) + square(y / divisor)
    return sqrt(select(is_plain, squares, 1)) * unit


@rounds_once
def exp(x: Tensor, name: str | None = None) -> Tensor:
    """Return e to the power of each element."""
    return apply(p.exp, as_float(x))


@rounds_once
def expm1(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``exp(x) - 1``, exact near zero."""
    return apply(p.expm1, as_float(x))


@rounds_once
def log(x: Tensor, name: str | None = None) -> Tensor:
    """Return the natural logarithm of each element."""
    return apply(p.log, as_float(x))


@rounds_once
def log1p(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``log(1 + x)``, exact near zero."""
    return apply(p.log1p, as_float(x))


def _log_to_base(x: Tensor, base: int) -> Tensor:
    # In double precision, so that the logarithm of a power of the base rounds to a whole number.
    wide = basic.cast(x, dtypes.promote(x.dtype, dtypes.float64))
    return basic.cast(log(wide) / math.log(base), as_float(x).dtype)


@rounds_once
def log2(x: Tensor, name: str | None = None) -> Tensor:
    """Return the logarithm to base 2."""
    return _log_to_base(x, 2)


@rounds_once
def log10(x: Tensor, name: str | None = None) -> Tensor:
    """Return the logarithm to base 10."""
    return _log_to_base(x, 10)


@rounds_once
def logaddexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return ``log(exp(x) + exp(y))``, without overflow."""
    x, y = operands.promote(x, y, at_least="float")
    larger, smaller = select(x > y, x, y), select(x > y, y, x)
    # Equal infinities would give NaN.
    gap = select(abs(larger) == math.inf, -math.inf, smaller - larger)
    return select(x != x, x, larger + log1p(exp(gap)))


@composite
def sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``1 / (1 + exp(-x))``."""
    x = as_float(x)
    if x._type.dtype.kind != "complex":
        return apply(p.sigmoid, x)
    is_negative = basic.parts(x)[0] < 0
    small = exp(select(is_negative, x, -x))
    return select(is_negative, small, 1) / (1 + small)


@in_float
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """Return ``log(x / (1 - x))``, with `x` first limited to ``[eps, 1 - eps]``."""
    x = clip(x, eps, 1 - eps) if eps else x
    return log(x / (1 - x))


@composite
def erf(x: Tensor, name: str | None = None) -> Tensor:
    """Return the error function of each element."""
    return apply(p.erf, as_float(x))


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    # In two halves, because the power alone may overflow.
    half = floor(exponent / 2)
    return x * 2.0**half * 2.0 ** (exponent - half)


@rounds_once
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return ``x * 2**y``."""
    return _times_power_of_two(*operands.promote(x, y, at_least="float"))


@rounds_once
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return a mantissa of magnitude in [0.5, 1) and an exponent, which `ldexp` makes `x` of."""
    size = abs(x.detach())
    is_plain = (size > 0) & (size < math.inf)
    guess = floor(log2(select(is_plain, size, 1))) + 1
    # The logarithm may have rounded across a power of two.
    rest = _times_power_of_two(size, -guess)
    exponent = select(
        is_plain, select(rest >= 1, guess + 1, select(rest < 0.5, guess - 1, guess)), 0
    )
    return _times_power_of_two(x, -exponent), exponent


def gcd(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the greatest common divisor of each pair of integers."""
    x, y = map(abs, operands.promote(x, y))
    if x.dtype.kind != "int":
        raise TypeError(f"gcd takes integer tensors, not {x.dtype.name}. Convert with astype().")
    # Euclid's algorithm needs at most 1.44 steps for each bit.
    for _ in range(12 * x.dtype.itemsize + 1):
        x, y = select(y == 0, x, y), apply(p.remainder, x, y)
    return x


def lcm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the least common multiple of each pair of integers."""
    return abs(x // maximum(gcd(x, y), 1) * y)


def tanh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    return apply(p.tanh, as_float(x))


@rounds_once
def stanh(
    x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Tensor:
    """Return ``scale_b * tanh(scale_a * x)``."""
    return tanh(x * scale_a) * scale_b
