"""The functions behind the operators of `Tensor`."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

from oarlock.eager.core import autocast, basic, conversion, dispatch, numbers, operands
from oarlock.eager.core.composites import PRODUCTS_PER_ELEMENT, Composite, row_major
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor, method
from oarlock.ir import primitives as p
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import numel

__tracer_trusts__ = True

Operand = object
_WIDENED = (p.add, p.subtract, p.multiply, p.divide)


def _binary(primitive: Primitive, x: Operand, y: Operand, at_least: str = "bool") -> Tensor:
    if isinstance(x, Tensor) and x._type.dtype.kind == "float":
        # The commonest operands need no promotion.
        if isinstance(y, Tensor) and y._type.dtype is x._type.dtype:
            return dispatch.apply_binary(primitive, x, y)
    left, right = operands.promote(x, y, at_least=at_least)
    if left._type.dtype.is_narrow and primitive in _WIDENED:
        # A number such as 1e-8 or 1e5 would not survive being rounded to 16 bits first.
        wide = (basic.widen(side) if isinstance(side, Tensor) else side for side in (x, y))
        result = dispatch.apply_binary(primitive, *operands.promote(*wide, at_least=at_least))
        return basic.cast(result, left.dtype)
    return dispatch.apply_binary(primitive, left, right)


@rounds_once
def _with_multiple(primitive: Primitive, x: Operand, y: Operand, alpha: Operand) -> Tensor:
    return _binary(primitive, x, multiply(y, alpha))


@takes_changing_numbers
def add(x: Operand, y: Operand, name: str | None = None, *, alpha: Operand = None) -> Tensor:
    """Return ``x + y``, or ``x + alpha * y``."""
    return _binary(p.add, x, y) if alpha is None else _with_multiple(p.add, x, y, alpha)


@takes_changing_numbers
def subtract(x: Operand, y: Operand, name: str | None = None, *, alpha: Operand = None) -> Tensor:
    """Return ``x - y``, or ``x - alpha * y``."""
    return _binary(p.subtract, x, y) if alpha is None else _with_multiple(p.subtract, x, y, alpha)


@takes_changing_numbers
def multiply(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x * y``."""
    return _binary(p.multiply, x, y)


@takes_changing_numbers
def divide(
    x: Operand, y: Operand, name: str | None = None, *, rounding_mode: str | None = None
) -> Tensor:
    """Return ``x / y`` in floating point, or a whole quotient rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return _binary(p.divide, x, y, "float")
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}.")
    quotient = floor_divide(x, y)
    if rounding_mode == "floor":
        return quotient
    return select((quotient < 0) & (remainder(x, y) != 0), quotient + 1, quotient)


def _whole_division(primitive: Primitive, x: Operand, y: Operand) -> Tensor:
    dividend, divisor = operands.promote(x, y, at_least="int")
    if divisor.dtype.kind == "int" and not (type(y) is int and y % 256):
        divisor = basic.check(divisor, divisor != 0, ValueError, "Integer division by zero.")
    if divisor.dtype.kind == "complex" and primitive is p.remainder:
        nearest = basic.from_parts(*map(_round_half_away, basic.parts(dividend / divisor)))
        return dividend - nearest * divisor
    return dispatch.apply(primitive, dividend, divisor)


def _round_half_away(x: Tensor) -> Tensor:
    return dispatch.apply(p.sign, x) * dispatch.apply(p.floor, abs(x) + 0.5)


def floor_divide(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x // y``, rounded down as in Python."""
    return _whole_division(p.floor_divide, x, y)


def remainder(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x % y``, which has the sign of `y` as in Python.

    For complex numbers, it is what the nearest multiple of `y` by whole parts leaves.
    """
    return _whole_division(p.remainder, x, y)


@rounds_once
def pow(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x ** y``."""
    base, exponent = operands.promote(x, y, at_least="int")
    # Products are exact to rounding, far cheaper, and have simpler derivatives.
    if type(y) in (int, float) and y in (2, 3):
        return base * base if y == 2 else base * base * base
    return dispatch.apply(p.power, base, exponent)


def neg(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``-x``."""
    return dispatch.apply(p.negative, x)


def abs(x: Tensor, name: str | None = None) -> Tensor:
    """Return the magnitude of each element."""
    return dispatch.apply(p.absolute, x)


def equal(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x == y`` for each element."""
    return _compare(p.equal, x, y)


def not_equal(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x != y`` for each element."""
    return _compare(p.not_equal, x, y)


def less_than(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x < y`` for each element."""
    return _compare(p.less, x, y)


def less_equal(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x <= y`` for each element."""
    return _compare(p.less_equal, x, y)


def _compare(primitive: Primitive, x: Operand, y: Operand) -> Tensor:
    # A Python integer may not fit in the tensor's dtype, and must not wrap around.
    for tensor, number in ((x, y), (y, x)):
        is_small = isinstance(tensor, Tensor) and tensor.dtype.kind == "int"
        if is_small and numbers.number_kind(number) == "int":
            wide = numbers.PYTHON_DTYPES["int"]
            x, y = (basic.cast(side, wide) if isinstance(side, Tensor) else side for side in (x, y))
    return _binary(primitive, x, y)


def bitwise_and(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x & y``."""
    return _binary(p.bitwise_and, x, y)


def bitwise_or(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x | y``."""
    return _binary(p.bitwise_or, x, y)


def bitwise_xor(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x ^ y``."""
    return _binary(p.bitwise_xor, x, y)


def bitwise_not(x: Tensor, name: str | None = None) -> Tensor:
    """Return ``~x``."""
    return dispatch.apply(p.invert, x)


def shift_left(x: Operand, y: Operand) -> Tensor:
    """Return ``x << y``."""
    return _binary(p.shift_left, x, y)


def shift_right(x: Operand, y: Operand) -> Tensor:
    """Return ``x >> y``, which keeps the sign."""
    return _binary(p.shift_right, x, y)


@takes_changing_numbers
def select(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Return `x` where the bool tensor `condition` is true, and `y` elsewhere."""
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        x = conversion.as_tensor(x, condition._device)
    return dispatch.apply(p.where, condition, *operands.promote(x, y))


def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the matrix product. Leading axes broadcast, and a vector is a row or a column."""
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        x, y = operands.promote(x, y)
    return _matmul(x, y, transpose_x, transpose_y)


def product_work(x: object, y: object, *_: object) -> float:
    """Return the work of a matrix product, as a `Composite` counts it."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        return 0
    a: Any = x._type.shape
    b: Any = y._type.shape
    if len(a) < 2 or len(b) < 2:
        return 0
    return builtins.max(math.prod(a) * b[-1], math.prod(b) * a[-2]) / PRODUCTS_PER_ELEMENT


@Composite(product_work, row_major)
def _matmul(x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    x, y = autocast.cast_inputs("matmul", x, y)
    if len(x._type.shape) == len(y._type.shape) > 1 and not (transpose_x or transpose_y):
        return dispatch.apply_binary(p.matmul, x, y)
    if not builtins.min(x.ndim, y.ndim):
        raise ValueError("matmul needs operands with at least one axis. Use * for a 0-d tensor.")
    left = basic.matrix_transpose(x) if transpose_x and x.ndim > 1 else x
    right = basic.matrix_transpose(y) if transpose_y and y.ndim > 1 else y
    if y.ndim == 1:
        right = basic.reshape(y, (*y.sizes, 1))
    columns = right.sizes[-1:] if y.ndim > 1 else ()
    if x.ndim != 2 and right.ndim == 2:
        # One tall product, whose gradient needs no sum over the batch.
        rows = left.sizes[:-1]
        left = basic.reshape(left, (numel(rows), left.sizes[-1]))
        return basic.reshape(dispatch.apply(p.matmul, left, right), rows + columns)
    if x.ndim == 1:
        left = basic.reshape(x, (1, *x.sizes))
    product = dispatch.apply(p.matmul, left, right)
    shape = product.sizes[: -2 if x.ndim == 1 else -1] + columns
    return product if len(shape) == product.ndim else basic.reshape(product, shape)


def _operator(function: Callable[..., Tensor], *, reflected: bool) -> Callable[..., Tensor]:
    def operator(self: Tensor, other: object) -> Tensor:
        if not isinstance(other, Tensor) and not operands.is_operand(other):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return operator


@method
def __pos__(self: Tensor) -> Tensor:
    return self


# By the names of an operator's method and of its reflection. There is no __iadd__ or its like:
# as in Paddle, ``x += y`` makes a new tensor.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add radd": add, "sub rsub": subtract, "mul rmul": multiply, "truediv rtruediv": divide,
    "floordiv rfloordiv": floor_divide, "mod rmod": remainder, "pow rpow": pow,
    "matmul rmatmul": matmul, "and rand": bitwise_and, "or ror": bitwise_or,
    "xor rxor": bitwise_xor, "lshift rlshift": shift_left, "rshift rrshift": shift_right,
    "lt gt": less_than, "le ge": less_equal, "eq": equal, "ne": not_equal,
}  # fmt: skip
for _names, _function in _OPERATORS.items():
    for _name, _is_reflected in zip(_names.split(), (False, True)):
        method(_operator(_function, reflected=_is_reflected), f"__{_name}__")
method(neg, "__neg__")
method(abs, "__abs__")
method(bitwise_not, "__invert__")
