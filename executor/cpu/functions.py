"""exp, log, tanh, erf, sin and their kin for vectors of float32 or float64, within 4 ulp.

Coefficients have the constant term first. Those for float32 are minimax fits on the ranges given,
and those for float64 are Taylor series.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.executor.cpu.writer import Term, Variable, align


class _Format(NamedTuple):
    """The constants for one type of float."""

    integer: str  # The type with as many bits.
    digits: int  # How many bits the fraction has.
    bias: int
    # Constants in parts, all but the last so short that a product with a small integer is exact.
    ln2: tuple[float, float]
    half_pi: tuple[float, ...]  # As float64.
    exp: tuple[float, ...]  # (expm1(r) - r) / r**2 for |r| <= log(2) / 2
    # (sin(r) / r - 1) / r**2 and (cos(r) - 1) / r**2, in r**2, for |r| <= pi / 4
    sin: tuple[float, ...]
    cos: tuple[float, ...]
    underflow: float  # Below this, exp is 0.
    overflow: float  # At this, it is infinite.
    negligible: float  # Below this, it is lost beside 1.

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, which is then in the low bits."""
        return 1.5 * 2.0**self.digits


_FORMATS = {
    "float": _Format(
        integer="i32",
        digits=23,
        bias=127,
        ln2=(355 / 512, math.log(2) - 355 / 512),
        half_pi=(1.5707963267341256, 6.077100506506192e-11),
        exp=(0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518),
        sin=(-0.16666655, 0.008332178, -0.00019517221),
        cos=(-0.5, 0.041666646, -0.0013887367, 2.4438365e-05),
        underflow=-104,
        overflow=89,
        negligible=-20,
    ),
    "double": _Format(
        integer="i64",
        digits=52,
        bias=1023,
        ln2=(0.6931471803691238, 1.9082149292705877e-10),
        half_pi=(1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21),
        exp=tuple(1 / math.factorial(n) for n in range(2, 14)),
        sin=tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)),
        cos=tuple((-1) ** n / math.factorial(2 * n) for n in range(1, 9)),
        underflow=-746,
        overflow=710,
        negligible=-40,
    ),
}
# (log1p(f) - f) / f**2 for sqrt(1 / 2) <= 1 + f <= sqrt(2), in float32
_LOG = (
    *(-0.5, 0.3333333, -0.25000823, 0.20001236, -0.166233),
    *(0.14201504, -0.13160501, 0.12763658, -0.076363176),
)
# (2 * atanh(s) - 2 * s) / s**3, in s**2, in float64
_ATANH = tuple(2 / n for n in range(3, 23, 2))
# The rest are in float32. erf(x) / x - 1, in x**2, for |x| <= 1
_ERF = (0.12837912, -0.37612325, 0.1128018, -0.026711311, 0.0049175513, -0.0005631422)
# log2(erfc(1 + t)) for 0 <= t <= 3
_ERFC = (-2.6684167, -3.8072124, -1.2165194, -0.059187878, 0.01302177, -0.0016597045)
# 2**r for |r| <= 1 / 2
_EXP2 = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)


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
    return x.convert("bitcast", _FORMATS[x.element].integer)


def _from_bits(bits: Term) -> Term:
    return bits.convert("bitcast", "float" if bits.element == "i32" else "double")


def _power_of_two(exponent: Term, form: _Format, shift: int = 0) -> Term:
    """Return ``2 ** (exponent + shift)``. Only the exponent's low bits count."""
    return _from_bits((exponent << form.digits) + ((form.bias + shift) << form.digits))


def _reduce_exp(x: Term, form: _Format) -> tuple[Term, Term]:
    """Return n (with the rounder's high bits) and q such that ``exp(x) == 2**n * (1 + q)``."""
    rounded = x.times_plus(1 / math.log(2), form.rounder)
    whole = rounded - form.rounder
    rest = whole.times_plus(-form.ln2[1], whole.times_plus(-form.ln2[0], x))
    return _bits(rounded), (rest * rest).times_plus(_polynomial(rest, form.exp), rest)


def _exp(x: Term, form: _Format) -> Term:
    # Masks make many such inputs, and some processors are slow to underflow.
    vanishes = x < form.underflow
    exponent, fraction = _reduce_exp(vanishes.select(0.0, x).at_most(form.overflow), form)
    # Two factors, because 2**n itself may be out of range.
    half = exponent.apply("lshr", 1)
    first, second = _power_of_two(half, form), _power_of_two(exponent - half, form)
    return vanishes.select(0.0, fraction.times_plus(first, first) * second)


def _expm1(x: Term, form: _Format) -> Term:
    exponent, fraction = _reduce_exp(x.at_least(form.negligible).at_most(form.overflow), form)
    half = _power_of_two(exponent, form, -1)
    is_tiny = x.intrinsic("fabs") < math.exp(form.negligible)
    return is_tiny.select(x, fraction.times_plus(half, half - 0.5) * 2.0)


def _tanh(x: Term, form: _Format) -> Term:
    size = x.intrinsic("fabs").at_most(-form.negligible / 2)
    exponent, fraction = _reduce_exp(size + size, form)
    scale = _power_of_two(exponent, form)
    grown = fraction.times_plus(scale, scale - 1.0)
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def _sigmoid(x: Term, form: _Format) -> Term:
    exponent, fraction = _reduce_exp((-x).at_least(form.negligible).at_most(form.overflow), form)
    half = _power_of_two(exponent, form, -1)
    return x.like(1.0) / fraction.times_plus(half, half).times_plus(2.0, 1.0)


def _reduce_log(x: Term, form: _Format) -> tuple[Term, Term]:
    """Return n and f such that a positive `x` is ``2**n * (1 + f)``, with 1 + f nearest to 1."""
    is_subnormal = x < 2.0 ** (1 - form.bias)
    unit = 2**form.digits
    low_end = int((form.bias - 2 + math.sqrt(2)) * unit)  # The bits of about sqrt(1 / 2).
    bits = _bits(is_subnormal.select(x * unit, x)) + (form.bias * unit - low_end)
    biased = _from_bits(bits.apply("lshr", form.digits) | _bits(x.like(unit)))
    exponent = biased - is_subnormal.select(x.like(form.digits), 0.0) - (unit + form.bias)
    return exponent, _from_bits((bits & (unit - 1)) + low_end) - 1.0


def _log(x: Term, form: _Format) -> Term:
    exponent, f = _reduce_log(x, form)
    if x.element == "float":
        small = (f * f).times_plus(_polynomial(f, _LOG), exponent * form.ln2[1])
    else:  # log1p(f) is 2 * atanh(s), and 2 * s is f - s * f.
        s = f / (f + 2.0)
        small = s.times_plus(
            (s * s).times_plus(_polynomial(s * s, _ATANH), -f), exponent * form.ln2[1]
        )
    result = (x < math.inf).select(exponent.times_plus(form.ln2[0], small + f), x)
    return (x < 0.0).select(math.nan, x.equals(0.0).select(-math.inf, result))


def _log1p(x: Term, form: _Format) -> Term:
    rounded = x + 1.0
    # What the addition lost, times the slope of log.
    correction = (x - (rounded - 1.0)) / rounded
    result = _log(rounded, form) + correction.is_nan().select(0.0, correction)
    return rounded.equals(1.0).select(x, result)


def _erf(x: Term, form: _Format) -> Term:
    near = x.times_plus(_polynomial(x * x, _ERF), x)
    size = x.intrinsic("fabs")
    log2 = _polynomial(size.at_most(4.0) - 1.0, _ERFC)
    rounded = log2 + form.rounder
    rest = _polynomial(log2 - (rounded - form.rounder), _EXP2)
    far = (-rest).times_plus(_power_of_two(_bits(rounded), form), 1.0)
    return (size > 1.0).select(far.intrinsic("copysign", x), near)


def _wide(x: Term) -> Term:
    return x if x.element == "double" else x.convert("fpext", "double")


def _wave(name: str, x: Term, form: _Format) -> Term:
    rounded = x.times_plus(2 / math.pi, form.rounder)
    turns, rest = _wide(rounded - form.rounder), _wide(x)
    for part in form.half_pi:
        rest = turns.times_plus(-part, rest)
    rest = rest if x.element == "double" else rest.convert("fptrunc", "float")
    square = rest * rest
    sine = rest * square.times_plus(_polynomial(square, form.sin), 1.0)
    cosine = _polynomial(square, (1.0, *form.cos))
    quadrant = _bits(rounded) + (name == "cos")
    value = (quadrant & 1).equals(0).select(sine, cosine)
    result = Variable((quadrant & 2).equals(0).select(value, -value))
    is_large = x.intrinsic("fabs") > 1e5
    with x.code.when(is_large.any()):
        result.set(is_large.select(by_lanes(name, x), result.get()))
    return result.get()


def power(x: Term, y: Term) -> Term:
    """Return ``x ** y``. A float32 is computed in float64, so that ``10 ** 2`` is exactly 100."""
    if x.element == "double":
        return by_lanes("pow", x, y)
    form, size = _FORMATS["float"], x.intrinsic("fabs")
    exponent, f = _reduce_log(size, form)
    exponent = size.equals(0.0).select(-math.inf, (size < math.inf).select(exponent, size))
    s = _wide(f) / (_wide(f) + 2.0)
    series = [term / math.log(2) for term in (2.0, *_ATANH[:5])]
    log2 = s.times_plus(_polynomial(s * s, series), _wide(exponent))
    total = (log2 * _wide(y)).at_least(-152.0).at_most(129.0)
    wide = _FORMATS["double"]
    rounded = total + wide.rounder
    series = [math.log(2) ** n / math.factorial(n) for n in range(9)]
    result = _polynomial(total - (rounded - wide.rounder), series)
    result = (result * _power_of_two(_bits(rounded), wide)).convert("fptrunc", "float")
    result = (y.equals(0.0) | size.equals(1.0)).select(1.0, result)
    is_whole, is_even = (each.intrinsic("floor").equals(each) for each in (y, y * 0.5))
    result = (is_whole & ~is_even).select(result.intrinsic("copysign", x), result)
    return ((x < 0.0) & (size < math.inf) & ~is_whole).select(math.nan, result)


FUNCTIONS: dict[str, Callable[[Term, _Format], Term]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
    "sin": functools.partial(_wave, "sin"),
    "cos": functools.partial(_wave, "cos"),
}


def function(name: str, x: Term) -> Term:
    """Return one of `FUNCTIONS` at `x`."""
    if name == "erf" and x.element == "double":
        return by_lanes(name, x)
    return FUNCTIONS[name](x, _FORMATS[x.element])
