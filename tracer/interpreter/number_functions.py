"""The functions of `math` and NumPy that the graph can compute on a number with no example."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import basic, dispatch, numbers
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.numbers import GraphNumber, LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import size_max, size_min

_OF_FLOATS = ("sqrt", "exp", "log", "sin", "cos", "tanh", "fabs")
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
_OF_MATH = {getattr(math, name): name for name in (*_OF_FLOATS, "floor", "ceil", "trunc")}
_OF_NUMPY = {getattr(np, name): name for name in (*_OF_FLOATS, *_ROUNDINGS)} | {np.round: "rint"}


def total(start: Any, *items: Any) -> Any:
    """Return ``sum(items, start)``."""
    return sum(items, start)


def compute(function: Callable[..., object], args: Sequence[Any]) -> Any:
    """Return ``function(*args)`` as a traced number; or None, for a function that is not here."""
    if function is math.pow and len(args) == 2:
        return (
            compute(float, args[:1]) ** args[1]
            if isinstance(args[0], LateNumber)
            else float(args[0]) ** args[1]
        )
    if function in (min, max):
        return _extreme(function, args)
    if len(args) != 1:
        return None
    (number,) = args
    if function in (int, operator.index, round, math.floor, math.ceil, math.trunc):
        if number.kind != "float":
            return +number
        if function is operator.index:
            return None
        rounding = {int: "trunc", round: "rint"}.get(function) or _OF_MATH[function]
        return GraphNumber(basic.cast(_finite(_applied(rounding, number), 2.0**63), dtypes.int64))
    if function in (float, np.float64):
        return GraphNumber(_as_float(number), function)
    name = _OF_MATH.get(function) or _OF_NUMPY.get(function)
    # What NumPy's roundings give for an integer depends on its version.
    if name is None or name in _ROUNDINGS and number.kind != "float" or number.kind == "bool":
        return None
    result = _finite(_applied(name, number), math.inf)
    return GraphNumber(result, np.float64 if function in _OF_NUMPY else float)


def _extreme(function: Callable[..., object], args: Sequence[Any]) -> int | LateNumber | None:
    sizes: list[Any] = [x.dim if isinstance(x, LateNumber) else x for x in args]
    if not all(numbers.number_kind(size) == "int" for size in sizes):
        return None
    return numbers.show_size(functools.reduce(size_max if function is max else size_min, sizes))


def _applied(name: str, number: LateNumber) -> Tensor:
    x = _as_float(number)
    return (
        dispatch.apply(p.rint, x) if name == "rint" else getattr(x, name.replace("fabs", "abs"))()
    )


def _as_float(number: LateNumber) -> Tensor:
    return number.as_tensor(dtypes.float64, defaults.device)


def _finite(x: Tensor, limit: float) -> Tensor:
    # Python raises here, or NumPy warns, and the eager call then says how.
    return basic.check(x, abs(x) < limit, ArithmeticError, "A number is out of range.")
