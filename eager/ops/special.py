"""The gamma and Bessel functions, their relatives, and the distributions that need them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from oarlock.eager.core import basic, operands
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, sampling, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import doublings, in_float
from oarlock.ir import dtypes, primitives as p

__tracer_trusts__ = True
__all__ = [
    "binomial", "digamma", "erfinv", "gammainc", "gammaincc", "gammaln", "i0", "i0e", "i1", "i1e",
    "lgamma", "multigammaln", "nextafter", "poisson", "polygamma", "standard_gamma",
]  # fmt: skip


def call_special(function: str, *given: Operand) -> Tensor:
    """Return the function of this name in `scipy.special`, element by element."""
    return apply(p.special, *operands.promote(*given, at_least="float"), function=function)


def nextafter(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the floating-point number next to `x` in the direction of `y`."""
    return apply(p.nextafter, *operands.promote(x, y, at_least="float"))


def erfinv(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse of the error function."""
    return call_special("erfinv", x)


def lgamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return the logarithm of the magnitude of the gamma function."""
    return call_special("gammaln", x)


gammaln = lgamma


def digamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return the derivative of `lgamma`."""
    return call_special("psi", x)


@in_float
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Return the `n`-th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise ValueError(f"polygamma needs n >= 0, not {n}.")
    return (
        call_special("zeta", n + 1, x) * ((-1.0) ** (n + 1) * math.factorial(n))
        if n
        else digamma(x)
    )


@in_float
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """Return the logarithm of the gamma function of dimension `p`."""
    if p < 1:
        raise ValueError(f"multigammaln needs p >= 1, not {p}.")
    return elementwise.add_n([lgamma(x - i / 2) for i in range(p)]) + p * (p - 1) / 4 * math.log(
        math.pi
    )


def _incomplete_gamma(function: str, x: Tensor, y: Tensor) -> Tensor:
    y = basic.check(y, ~((x < 0) | (y < 0)), ValueError, f"{function} takes no negative numbers.")
    return call_special(function, x, y)


def gammainc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the regularised lower incomplete gamma function of shape `x`, at `y`."""
    return _incomplete_gamma("gammainc", x, y)


def gammaincc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the regularised upper incomplete gamma function of shape `x`, at `y`."""
    return _incomplete_gamma("gammaincc", x, y)


def i0e(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``i0(x) * exp(-abs(x))``."""
    return call_special("i0e", x)


def i1e(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``i1(x) * exp(-abs(x))``."""
    return call_special("i1e", x)


@in_float
def i0(x: Tensor, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind, of order 0."""
    return i0e(x) * elementwise.exp(abs(x))


@in_float
def i1(x: Tensor, name: str | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind, of order 1."""
    return i1e(x) * elementwise.exp(abs(x))


def _exact(x: Tensor) -> Tensor:
    return basic.cast(x.detach(), dtypes.float64)


def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Return draws from the gamma distributions of shapes `x`."""
    exact = _exact(x)
    return basic.cast(call_special("gammaincinv", exact, sampling.quantiles(exact)), x.dtype)


def _draw_counts(like: Tensor, chance_of_at_least: Callable[[Tensor], Tensor]) -> Tensor:
    """Return draws of a count, found bit by bit from its tail probabilities."""
    draws, count = sampling.quantiles(like), basic.full_like(like, 0)
    for step in reversed(doublings(2**40)):
        count = select(chance_of_at_least(count + step) > draws, count + step, count)
    return count


def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Return draws from the Poisson distributions of rates `x`."""
    rate = basic.check(_exact(x), x >= 0, ValueError, "Rates cannot be negative or NaN.")
    return basic.cast(_draw_counts(rate, lambda k: call_special("gammainc", k, rate)), x.dtype)


def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """Return the number of successes in `count` trials of probability `prob`."""
    trials, chance = shapes.broadcast_tensors([_exact(count), _exact(prob)])
    chance = basic.check(
        chance, (chance >= 0) & (chance <= 1), ValueError, "Probabilities must lie in [0, 1]."
    )

    def tail(k: Tensor) -> Tensor:
        return select(k > trials, 0, call_special("betainc", k, trials - k + 1, chance))

    return basic.cast(_draw_counts(chance, tail), dtypes.int64)
