"""Marks that tell `to_static` how to treat Oarlock's own code, wherever that code lives.

The tracer follows a Python function line by line, and guards whatever it reads. That is always
right, so it is the default, for Oarlock's layers and optimizers as for the user's code.

A module that sets ``__tracer_trusts__ = True`` is called directly instead. It promises to keep no
state but tensors, or to call `forbid_tracing` before it touches any other.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

__tracer_trusts__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])
_followed: set[CodeType] = set()


def runs_user_code(function: _Function) -> _Function:
    """Mark a function of a trusted module that the tracer must follow nonetheless."""
    _followed.add(function.__code__)
    return function


def takes_changing_numbers(function: _Function) -> _Function:
    """Mark a function that uses numbers and arrays only as operands, so they can stay inputs."""
    vars(function)["takes_changing_numbers"] = True
    return function


def prepares_state(function: _Function) -> _Function:
    """Mark a function that only makes state ahead of its first use, and so may be left out.

    The tracer calls it for real, with the real objects. One trace then serves the first call too.
    """
    vars(function)["prepares_state"] = True
    return function


def is_trusted(item: object) -> bool:
    """Return whether `item` is a function or a class that the tracer calls directly."""
    if isinstance(item, FunctionType):
        return "__tracer_trusts__" in item.__globals__ and item.__code__ not in _followed
    if not isinstance(item, type):
        return False
    module = getattr(sys.modules.get(item.__module__), "__dict__", ())
    return vars(item).get("__tracer_trusts__", "__tracer_trusts__" in module)


def change_module(item: Callable[..., object], module: str) -> None:
    """Give a function or a class another ``__module__``, and let it keep its mark."""
    if isinstance(item, type):
        cast(Any, item).__tracer_trusts__ = is_trusted(item)
    item.__module__ = module
