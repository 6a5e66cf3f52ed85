"""Calls: deciding what to do for each sort of callable, and for the methods written in C."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import operator
import types
from typing import Any

import numpy as np

from oarlock.eager.core.marks import is_trusted
from oarlock.eager.layers.layer import Layer
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import (
    attributes,
    builtins,
    containers,
    direct_calls,
    functions,
    growing_lists,
    later,
    library_calls,
    lookups,
    output,
    polyfills,
    pure_calls,
)
from oarlock.tracer.state import trust
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_NativeMethod = types.MethodDescriptorType | types.WrapperDescriptorType

_ARRAY_MUTATORS = ("fill", "sort", "partition", "put", "resize", "setflags", "tofile", "dump")
_PROXY_METHODS = "get keys values items copy __getitem__ __contains__ __len__ __iter__".split()


def call(trace: Trace, function: Any, args: Args, kwargs: Kwargs | None = None) -> Any:
    """Return ``function(*args, **kwargs)``, with its nodes, guards and side effects."""
    kwargs = kwargs or {}
    if isinstance(function, types.MethodType):
        owner, outer = function.__self__, trace.layer
        trace.layer = trace.layer_paths.of(owner) if isinstance(owner, Layer) else outer
        try:
            return call(trace, function.__func__, (owner, *args), kwargs)
        finally:
            trace.layer = outer
    if isinstance(function, library_calls.TracedCallback):
        return call(trace, function.function, args, kwargs)
    if handler := builtins.HANDLERS.get(id(function)):
        if isinstance(function, types.FunctionType) and trace.is_outside(function):
            trace.guards.constant(function, function.__name__)
        return handler(trace, *args, **kwargs)
    if builtins.is_pure(function) and "out" not in kwargs:
        if isinstance(function, np.ufunc) and len(args) > function.nin:
            raise _unknown_call(trace, function)
        return pure_calls.call(trace, function, args, kwargs)
    if is_trusted(function):
        if (result := growing_lists.call_library(trace, function, args, kwargs)) is not MISSING:
            return result
        return library_calls.call_library(trace, function, args, kwargs)
    if isinstance(function, types.FunctionType):
        return functions.follow(trace, function, args, kwargs)
    if isinstance(function, lookups.CACHE):
        return lookups.call(function, trace, *args, **kwargs)
    if isinstance(function, trust.Converted):
        return call(trace, attributes.get_attribute(trace, function, "_function"), args, kwargs)
    if isinstance(function, _NativeMethod) and args:
        return _native_method(trace, function, args[0], args[1:], kwargs)
    if isinstance(function, (types.BuiltinMethodType, types.MethodWrapperType)):
        return _bound_native(trace, function, args, kwargs)
    if isinstance(function, enum.EnumMeta):
        if trust.is_users_module(getattr(function, "_missing_", function).__module__):
            raise trace.refusal(
                f"{function.__name__}() may call _missing_, out of the tracer's sight."
            )
        return pure_calls.call(trace, function, args, kwargs)
    if method := attributes.user_method(trace, function, "__call__"):
        return call(trace, method, args, kwargs)
    if isinstance(function, type):
        return _construct(trace, function, args, kwargs)
    if isinstance(function, functools.partial):
        return _call_partial(trace, function, args, kwargs)
    if is_trusted(type(function)) and callable(function):
        return call(trace, type(function).__call__, (function, *args), kwargs)
    if not callable(function):
        raise TypeError(f"{trust.describe(function)} is not callable.")
    raise _unknown_call(trace, function)


def _unknown_call(trace: Trace, function: object) -> Exception:
    """Return the error for a call that can be neither followed nor trusted."""
    name = trust.describe(function)
    return trace.refusal(
        f"{name}{'' if ' ' in name else '()'} has no Python source, and is not known to be free of "
        "effects.",
        "Call it outside the function, and pass in what it gives.",
    )


def _call_partial(
    trace: Trace, function: functools.partial[object], args: Args, kwargs: Kwargs
) -> object:
    target, given, named = (
        attributes.get_attribute(trace, function, name) for name in ("func", "args", "keywords")
    )
    return call(trace, target, (*given, *args), {**trace.side_effects.contents(named), **kwargs})


def _construct(trace: Trace, cls: type, args: Args, kwargs: Kwargs) -> object:
    if cls in containers.TYPES:
        return containers.new_container(trace, cls, args, kwargs)
    if hasattr(cls, "__del__"):
        raise trace.refusal(f"A {cls.__name__} is made, and a graph cannot repeat its __del__.")
    instance = call(trace, attributes.get_attribute(trace, cls, "__new__"), (cls, *args), kwargs)
    if isinstance(instance, cls):
        method = attributes.user_method(trace, instance, "__init__")
        native = inspect.getattr_static(cls, "__init__")
        call(trace, method or types.MethodType(native, instance), args, kwargs)
    return instance


def _allocate(trace: Trace, base: Any, cls: type, args: Args) -> object:
    """Return ``base.__new__(cls, *args)``."""
    if base is tuple:
        return tuple.__new__(cls, containers.iterate(trace, args[0]) if args else ())
    if issubclass(base, BaseException):
        instance = base.__new__(cls, *args)
    elif base in (object, types.SimpleNamespace, dict, *trust.SEQUENCES) or issubclass(base, dict):
        instance = base.__new__(cls)
    else:
        raise _unknown_call(trace, cls)
    trace.born(getattr(instance, "__dict__", None))
    return trace.born(instance)


def _bound_native(
    trace: Trace,
    function: types.BuiltinMethodType | types.MethodWrapperType,
    args: Args,
    kwargs: Kwargs,
) -> Any:
    owner, name = function.__self__, function.__name__
    if isinstance(owner, type) and name == "__new__":
        return _allocate(trace, owner, args[0], args[1:])
    if owner is itertools.chain:
        return trace.call_polyfill(polyfills.from_iterable, *args)
    if owner is dict and name == "fromkeys":
        keys = direct_calls.as_key(trace, list(containers.iterate(trace, args[0])))
        return trace.born(dict.fromkeys(keys, *args[1:]))
    if (
        owner is None
        or isinstance(owner, (type, types.ModuleType))
        or not hasattr(type(owner), name)
    ):
        raise _unknown_call(trace, function)
    return _native_method(trace, getattr(type(owner), name), owner, args, kwargs)


def _native_method(
    trace: Trace, method: _NativeMethod, owner: Any, args: Args, kwargs: Kwargs
) -> Any:
    base, name = method.__objclass__, method.__name__
    if isinstance(owner, Later):
        return _later_method(trace, method, owner, args, kwargs)
    if name in ("__setattr__", "__delattr__"):
        key = direct_calls.plain(trace, args[0])
        return attributes.store_attribute(trace, owner, key, (*args, MISSING)[1])
    if name == "__getattribute__":
        return attributes.find_attribute(trace, owner, *direct_calls.plain(trace, args))
    if (mapping := trace.guards.behind_proxy(owner)) is not None and name in _PROXY_METHODS:
        return call(trace, attributes.get_attribute(trace, mapping, name), args, kwargs)
    if isinstance(owner, output.TEXT_FILES) and name in ("write", "flush") and not kwargs:
        return output.write(trace, method, owner, *args)
    if isinstance(owner, np.ndarray) and name == "__getitem__":
        return pure_calls.call(trace, operator.getitem, (owner, *args), kwargs)
    if base in containers.TYPES:
        return containers.call_method(trace, name, owner, args, kwargs)
    if name == "__init__" and not trace.is_outside(owner):
        if base is object or base is types.SimpleNamespace or isinstance(owner, BaseException):
            return None if base is object else method(owner, *args, **kwargs)
    if name == "__call__" and base in (type, functools.partial):
        return (_construct if base is type else _call_partial)(trace, owner, args, kwargs)
    if trust.is_iterator(owner) and name in ("__next__", "__iter__", "send", "throw", "close"):
        return containers.call_iterator_method(trace, name, owner, args)
    if isinstance(owner, trust.DICT_VIEWS) and name in ("__len__", "__iter__", "__reversed__"):
        return trace.born(method(owner))
    if isinstance(owner, np.ndarray) and (
        name in _ARRAY_MUTATORS or "out" in kwargs or name.startswith(("__i", "__set"))
    ):
        is_reading = name in ("__iter__", "__index__", "__int__", "__invert__")
        is_own = not trace.is_outside(owner) and len(trace.scopes) == 1 and owner.flags.writeable
        if not is_reading and (not is_own or name in ("tofile", "dump") or "out" in kwargs):
            raise trace.refusal(
                "A NumPy array is changed in place.", "Do that outside the function."
            )
        if not is_reading:
            given, named = direct_calls.plain(trace, (args, kwargs))
            return direct_calls.call_native(method, owner, *given, **named)
    if isinstance(owner, str) and name == "join":
        args = (list(containers.iterate(trace, args[0])),)
    is_union = isinstance(owner, (type, types.UnionType)) and name in ("__or__", "__ror__")
    is_plain = isinstance(owner, (np.ndarray, enum.Enum, *trust.DICT_VIEWS))
    if is_plain or is_union or trust.is_value(owner):
        return pure_calls.call(trace, method, (owner, *args), kwargs)
    raise _unknown_call(trace, method)


def _later_method(
    trace: Trace, method: _NativeMethod, owner: Later, args: Args, kwargs: Kwargs
) -> object:
    name, is_text = method.__name__, isinstance(owner.example, str)
    if name == "__len__" and not is_text:
        return later.length(trace, owner)
    if name == "__iter__":
        return containers.iterate(trace, owner)
    is_special = name.startswith("__") and name not in ("__getitem__", "__contains__", "__len__")
    is_writing = name in _ARRAY_MUTATORS or "out" in kwargs or name in containers.MUTATORS
    if not is_text and (is_special or is_writing):
        raise trace.needs_data(NEEDS_VALUE)
    function = operator.getitem if name == "__getitem__" else method
    return pure_calls.call(trace, function, (owner, *args), kwargs)
