"""Comparisons, logic, bits, and questions about tensors."""

from __future__ import annotations

import math

from oarlock.eager.core import basic, operands
from oarlock.eager.core.basic import widen
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import arithmetic
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import as_float
from oarlock.ir import dtypes, sizes
from oarlock.ir.sizes import shapes_differ, size_min

__tracer_trusts__ = True
__all__ = [
    "allclose", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "eq", "equal", "equal_all", "ge", "greater",
    "greater_equal", "greater_than", "gt", "is_complex", "is_empty", "is_floating_point",
    "is_integer", "is_tensor", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "le", "less", "less_equal", "less_than", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lt", "ne", "not_equal",
]  # fmt: skip
eq = equal = arithmetic.equal
ne = not_equal = arithmetic.not_equal
lt = less = less_than = arithmetic.less_than
le = less_equal = arithmetic.less_equal
bitwise_and = arithmetic.bitwise_and
bitwise_or = arithmetic.bitwise_or
bitwise_xor = arithmetic.bitwise_xor
bitwise_invert = bitwise_not = arithmetic.bitwise_not


def greater_than(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x > y`` for each element."""
    return less_than(y, x)


def greater_equal(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Return ``x >= y`` for each element."""
    return less_equal(y, x)


gt = greater = greater_than
ge = greater_equal


def _truth(x: Tensor) -> Tensor:
    return basic.cast(x, dtypes.bool_)


def logical_and(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return whether both elements are nonzero."""
    return _truth(x) & _truth(y)


def logical_or(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return whether either element is nonzero."""
    return _truth(x) | _truth(y)


def logical_xor(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return whether exactly one element is nonzero."""
    return _truth(x) ^ _truth(y)


def logical_not(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is zero."""
    return ~_truth(x)


def bitwise_left_shift(
    x: Tensor, y: Operand, is_arithmetic: bool = True, name: str | None = None
) -> Tensor:
    """Return ``x << y``, which is the same for both kinds of shift."""
    return x << y


def bitwise_right_shift(
    x: Tensor, y: Operand, is_arithmetic: bool = True, name: str | None = None
) -> Tensor:
    """Return ``x >> y``, filled with the sign bit if `is_arithmetic`, else with zeros."""
    x, y = operands.promote(x, y)
    if is_arithmetic or x.dtype is dtypes.uint8:
        return x >> y
    return (
        (x >> y)
        & ~(basic.full_like(x, -1) << (8 * x.dtype.itemsize - y))
        & select(y > 8 * x.dtype.itemsize, 0, basic.full_like(x, -1))
    )


def isnan(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is NaN."""
    return x != x


def isinf(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is infinite."""
    return abs(as_float(x)) == math.inf


def isfinite(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is neither infinite nor NaN."""
    return abs(as_float(x)) < math.inf


def isposinf(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is positive infinity."""
    return x == math.inf


def isneginf(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element is negative infinity."""
    return x == -math.inf


def isclose(
    x: Tensor,
    y: Tensor,
    rtol: Operand = 1e-05,
    atol: Operand = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return whether ``|x - y| <= atol + rtol * |y|`` for each pair."""
    x, y = (widen(side) for side in operands.promote(x, y, at_least="float"))
    is_close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return is_close | (isnan(x) & isnan(y)) if equal_nan else is_close


def allclose(
    x: Tensor,
    y: Tensor,
    rtol: Operand = 1e-05,
    atol: Operand = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return a 0-d tensor that says whether `isclose` holds everywhere."""
    return basic.all_true(isclose(x, y, rtol, atol, equal_nan))


def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return a 0-d tensor that says whether shapes and values are all equal."""
    if shapes_differ(x.sizes, y.sizes):
        return basic.full((), False, dtypes.bool_, x._device)
    if x.sizes == y.sizes:
        return basic.all_true(x == y)
    # Sizes that are unknown may turn out to differ: compare what the two have in common.
    same = basic.full((), True, dtypes.bool_, x._device)
    for axis, (a, b) in enumerate(zip(x.sizes, y.sizes)):
        same = same & (basic.full((), a - b, dtypes.int64, x._device) == 0)
        x, y = (basic.narrow(side, axis, 0, size_min(a, b)) for side in (x, y))
    return same & basic.all_true(x == y)


def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Return a 0-d tensor that says whether `x` has no elements."""
    return basic.full((), sizes.numel(x.sizes), dtypes.int64, x._device) == 0


def is_tensor(x: object) -> bool:
    """Return whether `x` is a tensor."""
    return isinstance(x, Tensor)


def is_complex(x: Tensor) -> bool:
    """Return whether the dtype is a complex one."""
    return x._type.dtype.kind == "complex"


def is_floating_point(x: Tensor) -> bool:
    """Return whether the dtype is a real floating-point one."""
    return x._type.dtype.kind == "float"


def is_integer(x: Tensor) -> bool:
    """Return whether the dtype is an integer one."""
    return x._type.dtype.kind == "int"
