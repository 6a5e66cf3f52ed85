"""Which objects and functions the tracer may trust, and which it must follow or guard."""

from __future__ import annotations

import enum
import sys
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.places import Place
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import is_own_module
from oarlock.static.control_flow.structures import is_builtin_type
from oarlock.tracer.state.later_values import Later

# Immutable, and equal only to what behaves the same.
VALUES = (
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range),
    *(np.generic, np.dtype, DType, Place),
)
# Guarded by identity. They are called, or have their attributes read, but are never copied.
NATIVE_CALLABLES = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    np.ufunc,
    type(np.sum),
)
DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
SINGLETONS = (
    type,
    types.ModuleType,
    enum.Enum,
    property,
    types.UnionType,
    *DESCRIPTORS,
    *NATIVE_CALLABLES,
)
SEQUENCES = (list, deque, set)
# The methods by which a subclass of a container can show, or take, other items than it holds.
READERS = ("__iter__", "__len__", "__getitem__")
WRITERS = ("__setitem__", "__delitem__")
DICT_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))

# The code of the functions marked `not_to_static`.
EAGER_CODE: set[types.CodeType] = set()


def is_value(item: object) -> bool:
    """Return whether `item` is a constant that equality guards well."""
    if isinstance(item, frozenset):
        return type(item) is frozenset and all(map(is_value, item))
    return issubclass(type(item), VALUES) and (
        is_builtin_type(type(item)) or is_trusted(type(item))
    )


def is_own(item: object) -> bool:
    """Return whether `item` is a function of Oarlock's that is made once, so identity guards it."""
    if not isinstance(item, types.FunctionType):
        return False
    is_made_once = is_trusted(item) or item.__code__.co_freevars in ((), ("__class__",))
    return is_made_once and is_own_module(item.__globals__.get("__name__", ""))


def is_users_module(name: str) -> bool:
    """Return whether a module is neither Oarlock's nor the standard library's."""
    return not is_own_module(name) and name.partition(".")[0] not in sys.stdlib_module_names


def is_user_function(item: object) -> bool:
    """Return whether `item` is a Python function that the tracer follows line by line."""
    return isinstance(item, types.FunctionType) and not is_trusted(item)


def overridden(item: object, names: Iterable[str]) -> str | None:
    """Return one of these methods that the class of `item` has in Python code, if there is one."""
    return next((name for name in names if is_user_function(getattr(type(item), name, None))), None)


def describe(item: object) -> str:
    """Return a short name for an object, without running any of its code."""
    if isinstance(item, Later):
        return describe(item.example)
    if isinstance(item, Identity):
        return "an id() of a new object"
    if isinstance(item, (type, types.FunctionType, types.ModuleType, *NATIVE_CALLABLES)):
        return str(getattr(item, "__qualname__", None) or item.__name__)
    return f"a {type(item).__name__}"


class Identity:
    """The ``id`` of an object that the trace made. Each call has another, so it is no number."""

    __tracer_trusts__ = True

    def __init__(self, item: object) -> None:
        self._item = item  # Kept alive, so that no other object takes its id.


class Converted:
    """What `to_static` returns. Inside another trace, only its function matters."""

    _function: Any


def is_iterator(item: object) -> bool:
    """Return whether iterating over `item` uses it up."""
    return hasattr(type(item), "__next__")


def same_view(view: object, mapping: dict[Any, Any]) -> Any:
    """Return the keys, values or items of `mapping`, whichever `view` is."""
    views = mapping.keys(), mapping.values(), mapping.items()
    return next(new for new, cls in zip(views, DICT_VIEWS) if isinstance(view, cls))
