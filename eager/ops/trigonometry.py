"""Circular and hyperbolic functions, and their inverses. `tanh` is in `elementwise`."""

from __future__ import annotations

import math
from collections.abc import Callable

from oarlock.eager.core import operands
from oarlock.eager.core.basic import from_parts, parts
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.elementwise import exp, expm1, log, log1p, sqrt, square
from oarlock.eager.ops.helpers import as_float, in_float
from oarlock.ir import primitives as p

__tracer_trusts__ = True
__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "deg2rad", "rad2deg",
    "sin", "sinc", "sinh", "tan",
]  # fmt: skip


def sin(x: Tensor, name: str | None = None) -> Tensor:
    """Return the sine of each element."""
    return apply(p.sin, as_float(x))


def cos(x: Tensor, name: str | None = None) -> Tensor:
    """Return the cosine of each element."""
    return apply(p.cos, as_float(x))


@in_float
def tan(x: Tensor, name: str | None = None) -> Tensor:
    """Return the tangent of each element."""
    return sin(x) / cos(x)


@in_float
def sinc(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``sin(pi * x) / (pi * x)``, which is 1 at zero."""
    angle = select(x == 0, 1, x) * math.pi
    # The series gives the right second derivative at zero.
    return select(x == 0, 1 - square(x * math.pi) / 6, sin(angle) / angle)


def atan2(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return the angle whose tangent is ``x / y``, in the right quadrant."""
    return apply(p.atan2, *operands.promote(x, y, at_least="float"))


@in_float
def asin(x: Tensor, name: str | None = None) -> Tensor:
    """Return the arcsine of each element."""
    return _complex_asin(x) if _is_complex(x) else atan2(x, sqrt((1 - x) * (1 + x)))


@in_float
def acos(x: Tensor, name: str | None = None) -> Tensor:
    """Return the arccosine of each element."""
    return _complex_acos(x) if _is_complex(x) else atan2(sqrt((1 - x) * (1 + x)), x)


def atan(x: Tensor, name: str | None = None) -> Tensor:
    """Return the arctangent of each element."""
    return _swapped(_complex_atanh(_swapped(x))) if _is_complex(x) else atan2(x, 1)


@in_float
def sinh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the hyperbolic sine of each element."""
    return (expm1(x) - expm1(-x)) * 0.5


@in_float
def cosh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the hyperbolic cosine of each element."""
    return (exp(x) + exp(-x)) * 0.5


def _log_of_double_if_huge(x: Tensor, formula: Callable[[Tensor], Tensor]) -> Tensor:
    # Beyond this, x**2 + 1 is x**2 in any precision, and may overflow.
    is_huge = x > 1e9
    return select(is_huge, log(select(is_huge, x, 1)) + math.log(2), formula(select(is_huge, 2, x)))


@in_float
def asinh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic sine of each element."""
    if _is_complex(x):
        return _swapped(_complex_asin(_swapped(x)))
    result = _log_of_double_if_huge(
        select(x < 0, -x, x), lambda a: log1p(a + a * a / (1 + sqrt(1 + a * a)))
    )
    return select(x < 0, -result, result)


@in_float
def acosh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic cosine of each element."""
    if _is_complex(x):
        return _complex_acosh(x)
    return _log_of_double_if_huge(x, lambda a: log1p(a - 1 + sqrt(a - 1) * sqrt(a + 1)))


@in_float
def atanh(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic tangent of each element."""
    return _complex_atanh(x) if _is_complex(x) else (log1p(x) - log1p(-x)) * 0.5


# The complex inverses follow Kahan's "Branch Cuts for Complex Elementary Functions". They work on
# the parts, since ``1 - z`` would lose the sign of a zero, which chooses the side of a branch cut.


def _is_complex(x: Operand) -> bool:
    return isinstance(x, Tensor) and x._type.dtype.kind == "complex"


def _swapped(z: Tensor) -> Tensor:
    real, imag = parts(z)
    return from_parts(imag, real)


def _root(real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
    return parts(sqrt(from_parts(real, imag)))


def _complex_asin(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return from_parts(atan2(x, a * c - b * d), asinh(a * d - b * c))


def _complex_acos(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return from_parts(2 * atan2(a, c), asinh(b * c - a * d))


def _complex_acosh(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(x - 1, y), _root(x + 1, y)
    return from_parts(asinh(a * c + b * d), 2 * atan2(b, c))


def _complex_atanh(z: Tensor) -> Tensor:
    x, y = parts(z)
    # The real part is odd in x, and for a negative x the argument of log1p would cancel.
    size = select(x < 0, -x, x)
    real = log1p(4 * size / (square(1 - size) + y * y)) * 0.25
    return from_parts(select(x < 0, -real, real), atan2(2 * y, (1 - x) * (1 + x) - y * y) * 0.5)


@rounds_once
def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    """Return degrees as radians."""
    return x * (math.pi / 180)


@rounds_once
def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    """Return radians as degrees."""
    return x * (180 / math.pi)
