"""Compositions on 16-bit floats compute in float32, and round their result once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from oarlock.eager.core import autocast, basic
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType

__tracer_trusts__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])


def rounds_once(formula: _Function) -> _Function:
    """Give a pure function its 16-bit operands in float32, and round what it returns.

    The result stays in float32 if the caller asks for a `dtype`, if another operand has it, or if
    ``auto_cast`` lists the function's name.
    """
    name, code = formula.__name__, inspect.unwrap(formula).__code__
    positional = code.co_varnames[: code.co_argcount]
    autocast.KNOWN_OPERATIONS.add(name)

    @functools.wraps(formula)
    def function(*args: object, **kwargs: object) -> object:
        state = mode.autocast
        for x in (*args, *kwargs.values()) if kwargs else args:
            if x._type.dtype.is_narrow if isinstance(x, Tensor) else _holds_narrow(x):
                break
        else:
            if state is None:
                return formula(*args, **kwargs)
        dtype = _common_float([*args, *kwargs.values()])
        if state is not None and name in state.narrow and dtype is dtypes.float32:
            dtype = state.dtype
        with ModeContext("autocast", None):
            wide = {key: _mapped(basic.widen, x) for key, x in kwargs.items()}
            result = formula(*_mapped(basic.widen, args), **wide)
        asked = dict(zip(positional, args), **kwargs).get("dtype")
        # `sum` also takes its `keepdim` in that place.
        is_settled = asked not in (None, True, False) or (state and name in state.float32)
        if is_settled or not dtype.is_narrow:
            return result
        return _mapped(lambda y: basic.cast(y, dtype) if y.dtype is dtypes.float32 else y, result)

    return cast(_Function, function)


def _holds_narrow(item: object) -> bool:
    if isinstance(item, (list, tuple)):
        return any(map(_holds_narrow, item))
    return isinstance(item, Tensor) and item.dtype.is_narrow


def _common_float(operands: list[object]) -> DType:
    """Return the dtype that the floats promote to. A 0-d one counts only among its like."""
    tensors: list[Tensor] = []
    _mapped(tensors.append, operands)
    floats = [x for x in tensors if x.dtype.is_differentiable]
    leading = [x.dtype for x in floats if x.ndim] or [x.dtype for x in floats]
    return functools.reduce(dtypes.promote, leading or [dtypes.float32])


def _mapped(function: Callable[[Tensor], object], item: object) -> Any:
    if isinstance(item, (list, tuple)):
        parts = [_mapped(function, part) for part in item]
        return getattr(type(item), "_make", type(item))(parts)
    return function(item) if isinstance(item, Tensor) else item
