"""exp, log, tanh, erf, sin and their kin for vectors of float32, within 4 ulp.

The coefficients are minimax fits on the ranges given, the constant term first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oarlock.executor.cpu.writer import Term, Variable, align

# (expm1(r) - r) / r**2 for |r| <= log(2) / 2
_EXP = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
# (log1p(f) - f + f**2 / 2) / f**3 for sqrt(1 / 2) <= 1 + f <= sqrt(2)
_LOG = (
    *(0.3333333, -0.25000823, 0.20001236, -0.166233),
    *(0.14201504, -0.13160501, 0.12763658, -0.076363176),
)
# (sin(r) / r - 1) / r**2 and (cos(r) - 1) / r**2, in r**2, for |r| <= pi / 4
_SIN = (-0.16666655, 0.008332178, -0.00019517221)
_COS = (-0.5, 0.041666646, -0.0013887367, 2.4438365e-05)
# erf(x) / x - 1, in x**2, for |x| <= 1
_ERF = (0.12837912, -0.37612325, 0.1128018, -0.026711311, 0.0049175513, -0.0005631422)
# log2(erfc(1 + t)) for 0 <= t <= 3
_ERFC = (-2.6684167, -3.8072124, -1.2165194, -0.059187878, 0.01302177, -0.0016597045)
# 2**r for |r| <= 1 / 2
_EXP2 = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)

# Constants in two parts, the first so short that its product with a small integer is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_HALF_PI_HIGH = math.floor(math.pi / 2 * 2**32) / 2**32
_HALF_PI_LOW = (math.pi / 2 - _HALF_PI_HIGH) + math.cos(math.pi / 2)
# Adding this rounds to an integer, which is then in the low bits.
_ROUNDER = 1.5 * 2**23


def by_lanes(name: str, *operands: Term) -> Term:
    """Return a function of the C library, such as ``pow``, called for one lane after another."""
    args = align(*operands)
    code, element, lanes = args[0].code, args[0].element, args[0].lanes
    places = [code.allocate(arg.type) for arg in args]
    for place, arg in zip(places, args):
        place.store(arg)
    with code.loop(0, lanes) as lane:
        cells = [place.offset(element, lane) for place in places]
        scalars = [cell.load(element) for cell in cells]
        cells[0].store(code.call(element, name + "f" * (element == "float"), *scalars))
    return places[0].load(element, lanes)


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _bits(x: Term) -> Term:
    return x.convert("bitcast", "i32")


def _power_of_two(exponent: Term, shift: int = 0) -> Term:
    """Return ``2 ** (exponent + shift)``. Only the exponent's low bits count."""
    return ((exponent << 23) + ((127 + shift) << 23)).convert("bitcast", "float")


def _reduce_exp(x: Term) -> tuple[Term, Term]:
    """Return n (with `_ROUNDER`'s high bits) and q such that ``exp(x) == 2**n * (1 + q)``."""
    rounded = x.times_plus(1 / math.log(2), _ROUNDER)
    whole = rounded - _ROUNDER
    rest = whole.times_plus(-_LN2_LOW, whole.times_plus(-_LN2_HIGH, x))
    return _bits(rounded), (rest * rest).times_plus(_polynomial(rest, _EXP), rest)


def _exp(x: Term) -> Term:
    # Masks make many such inputs, and some processors are slow to underflow.
    vanishes = x < -104.0
    exponent, fraction = _reduce_exp(vanishes.select(0.0, x).at_most(89.0))
    # Two factors, because 2**n itself may be out of range.
    half = exponent >> 1
    first = _power_of_two(half)
    return vanishes.select(0.0, fraction.times_plus(first, first) * _power_of_two(exponent - half))


def _expm1(x: Term) -> Term:
    exponent, fraction = _reduce_exp(x.at_least(-20.0).at_most(89.0))
    half = _power_of_two(exponent, -1)
    return (x.intrinsic("fabs") < 1e-8).select(x, fraction.times_plus(half, half - 0.5) * 2.0)


def _tanh(x: Term) -> Term:
    size = x.intrinsic("fabs").at_most(10.0)
    exponent, fraction = _reduce_exp(size + size)
    scale = _power_of_two(exponent)
    grown = fraction.times_plus(scale, scale - 1.0)
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def _sigmoid(x: Term) -> Term:
    exponent, fraction = _reduce_exp((-x).at_least(-20.0).at_most(89.0))
    half = _power_of_two(exponent, -1)
    return x.like(1.0) / fraction.times_plus(half, half).times_plus(2.0, 1.0)


def _log(x: Term) -> Term:
    is_subnormal = x < 2.0**-126
    low_end = 0x3F3504F3  # The bits of sqrt(1 / 2).
    bits = _bits(is_subnormal.select(x * 2.0**23, x)) - low_end
    exponent = (bits >> 23).convert("sitofp", "float") - is_subnormal.select(x.like(23), 0.0)
    f = ((bits & (2**23 - 1)) + low_end).convert("bitcast", "float") - 1.0
    small = (f * f).times_plus(_polynomial(f, (-0.5, *_LOG)), exponent * _LN2_LOW)
    result = (x < math.inf).select(exponent.times_plus(_LN2_HIGH, small + f), x)
    return (x < 0.0).select(math.nan, x.equals(0.0).select(-math.inf, result))


def _log1p(x: Term) -> Term:
    rounded = x + 1.0
    # What the addition lost, times the slope of log.
    correction = (x - (rounded - 1.0)) / rounded
    result = _log(rounded) + correction.is_nan().select(0.0, correction)
    return rounded.equals(1.0).select(x, result)


def _erf(x: Term) -> Term:
    near = x.times_plus(_polynomial(x * x, _ERF), x)
    size = x.intrinsic("fabs")
    power = _polynomial(size.at_most(4.0) - 1.0, _ERFC)
    rounded = power + _ROUNDER
    rest = _polynomial(power - (rounded - _ROUNDER), _EXP2)
    far = (-rest).times_plus(_power_of_two(_bits(rounded)), 1.0)
    return (size > 1.0).select(far.intrinsic("copysign", x), near)


def _wave(x: Term, name: str) -> Term:
    wide = x.convert("fpext", "double")
    rounded = x.times_plus(2 / math.pi, _ROUNDER)
    turns = (rounded - _ROUNDER).convert("fpext", "double")
    wide = turns.times_plus(-_HALF_PI_LOW, turns.times_plus(-_HALF_PI_HIGH, wide))
    rest = wide.convert("fptrunc", "float")
    square = rest * rest
    sine = rest * square.times_plus(_polynomial(square, _SIN), 1.0)
    cosine = _polynomial(square, (1.0, *_COS))
    quadrant = _bits(rounded) + (name == "cos")
    value = (quadrant & 1).equals(0).select(sine, cosine)
    result = Variable((_bits(value) ^ ((quadrant & 2) << 30)).convert("bitcast", "float"))
    is_large = x.intrinsic("fabs") > 1e5
    with x.code.when(is_large.any()):
        result.set(is_large.select(by_lanes(name, x), result.get()))
    return result.get()


FLOAT32_FUNCTIONS: dict[str, Callable[[Term], Term]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "sin": lambda x: _wave(x, "sin"),
    "cos": lambda x: _wave(x, "cos"),
}
