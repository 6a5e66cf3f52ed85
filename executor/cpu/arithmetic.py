"""The elementwise primitives. None of them traps, whatever its operands."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.executor.cpu.elements import is_unsigned
from oarlock.executor.cpu.functions import by_lanes, function, power
from oarlock.executor.cpu.writer import BYTES, Term, Variable, align
from oarlock.executor.reference.elementwise import (
    SPLITMIX_LAST_SHIFT,
    SPLITMIX_ROUNDS,
    SPLITMIX_STEP,
)
from oarlock.ir.dtypes import DType


def compute(name: str, dtype: DType, *operands: Term) -> Term:
    """Return the result of the primitive `name`, whose last operand has `dtype`."""
    if name == "where":
        return operands[0].select(*operands[1:])
    args = align(*operands)
    if dtype.kind == "bool" and name in _BOOLS:
        return _BOOLS[name](*args)
    if name in _ANY_KIND:
        return _ANY_KIND[name](*args)
    if dtype.kind != "float":
        return _INTEGERS[name](is_unsigned(dtype), *args)
    return _FLOATS[name](*args) if name in _FLOATS else function(name, *args)


def _float_extreme(keep: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    def extreme(x: Term, y: Term) -> Term:
        if "%" not in x.text:  # With the constant second, this is one instruction.
            x, y = y, x
        return y.is_nan().select(y, keep(x, y))

    return extreme


def _float_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    rest = by_lanes("fmod", x, y)
    quotient = (x - rest) / y
    crosses = rest.differs(0.0) & ((y < 0.0) ^ (rest < 0.0))
    quotient = crosses.select(quotient - 1.0, quotient)
    rest = rest.equals(0.0).select(
        y.like(0.0).intrinsic("copysign", y), crosses.select(rest + y, rest)
    )
    whole = quotient.intrinsic("floor")
    whole = (quotient - whole > 0.5).select(whole + 1.0, whole)
    whole = quotient.equals(0.0).select(y.like(0.0).intrinsic("copysign", x / y), whole)
    return y.equals(0.0).select(x / y, whole), rest


def _integer_divmod(unsigned: bool, x: Term, y: Term) -> tuple[Term, Term]:
    is_zero = y.equals(0)
    if unsigned:
        divisor = is_zero.select(1, y)
        return is_zero.select(0, x.apply("udiv", divisor)), x.apply("urem", divisor)
    # The most negative number divided by -1 would trap, like a division by 0.
    negates = y.equals(-1)
    divisor = (is_zero | negates).select(1, y)
    quotient = x.apply("sdiv", divisor)
    rest = x - quotient * divisor
    crosses = rest.differs(0) & ((rest ^ y) < 0)
    quotient = negates.select(-x, crosses.select(quotient - 1, quotient))
    return is_zero.select(0, quotient), crosses.select(rest + y, rest)


def _integer_power(unsigned: bool, x: Term, y: Term) -> Term:
    is_negative = y.like(0).differs(0) if unsigned else y < 0
    base, left, total = Variable(x), Variable(is_negative.select(y & 1, y)), Variable(x.like(1))
    with x.code.repeat() as exit_:
        factor, bits = base.get(), left.get()
        exit_.when(~bits.differs(0).any())
        total.set((bits & 1).differs(0).select(total.get() * factor, total.get()))
        base.set(factor * factor)
        left.set(bits.apply("lshr", 1))
    return (is_negative & x.differs(1) & x.differs(-1)).select(0, total.get())


def _shift_left(unsigned: bool, x: Term, count: Term) -> Term:
    width = 8 * BYTES[x.element]
    return count.apply("icmp ult", width).select(x << (count & (width - 1)), 0)


def _shift_right(unsigned: bool, x: Term, count: Term) -> Term:
    width = 8 * BYTES[x.element]
    if unsigned:
        return count.apply("icmp ult", width).select(x.apply("lshr", count & (width - 1)), 0)
    return x >> count.intrinsic("umin", width - 1)


def _random_bits(unsigned: bool, counter: Term) -> Term:
    bits = counter * (SPLITMIX_STEP - 2**64)
    for shift, factor in SPLITMIX_ROUNDS:
        bits = (bits ^ bits.apply("lshr", shift)) * (factor - 2**64)
    return bits ^ bits.apply("lshr", SPLITMIX_LAST_SHIFT)


def _integer_sign(unsigned: bool, x: Term) -> Term:
    return x.intrinsic("umin", 1) if unsigned else x.at_least(-1).at_most(1)


def _float_sign(x: Term) -> Term:
    return x.equals(0.0).select(0.0, (x > 0.0).select(1.0, (x < 0.0).select(-1.0, x)))


_ANY_KIND: dict[str, Callable[..., Term]] = {
    "add": Term.__add__,
    "subtract": Term.__sub__,
    "multiply": Term.__mul__,
    "divide": Term.__truediv__,
    "negative": Term.__neg__,
    "invert": Term.__invert__,
    "bitwise_and": Term.__and__,
    "bitwise_or": Term.__or__,
    "bitwise_xor": Term.__xor__,
    "equal": Term.equals,
    "not_equal": Term.differs,
}
_BOOLS: dict[str, Callable[..., Term]] = {
    "add": Term.__or__,
    "maximum": Term.__or__,
    "multiply": Term.__and__,
    "minimum": Term.__and__,
}
_INTEGERS: dict[str, Callable[..., Term]] = {
    "absolute": lambda unsigned, x: x if unsigned else (x < 0).select(-x, x),
    "sign": _integer_sign,
    "less": lambda unsigned, x, y: x.apply("icmp ult" if unsigned else "icmp slt", y),
    "less_equal": lambda unsigned, x, y: x.apply("icmp ule" if unsigned else "icmp sle", y),
    "maximum": lambda unsigned, x, y: x.intrinsic("umax" if unsigned else "smax", y),
    "minimum": lambda unsigned, x, y: x.intrinsic("umin" if unsigned else "smin", y),
    "floor_divide": lambda *args: _integer_divmod(*args)[0],
    "remainder": lambda *args: _integer_divmod(*args)[1],
    "power": _integer_power,
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "random_bits": _random_bits,
}
_FLOATS: dict[str, Callable[..., Term]] = {
    "absolute": lambda x: x.intrinsic("fabs"),
    "sign": _float_sign,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "rint": lambda x: x.intrinsic("rint"),
    "less": Term.__lt__,
    "less_equal": Term.__le__,
    "maximum": _float_extreme(Term.at_least),
    "minimum": _float_extreme(Term.at_most),
    "floor_divide": lambda x, y: _float_divmod(x, y)[0],
    "remainder": lambda x, y: _float_divmod(x, y)[1],
    "power": power,
    "atan2": lambda x, y: by_lanes("atan2", x, y),
}
