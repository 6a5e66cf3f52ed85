"""Entering a Python function: guarding its code and closure, and binding its arguments."""

from __future__ import annotations

import dataclasses
import inspect
import types
from typing import Any

from oarlock.ir.errors import is_own_module
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import (
    attributes,
    direct_calls,
    sources,
    statements,
)
from oarlock.tracer.interpreter.definitions import definition_of
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import ITEMS
from oarlock.tracer.state.exceptions import (
    RunEagerly,
)
from oarlock.tracer.state.trace import Args, Kwargs, Trace


def follow(trace: Trace, function: types.FunctionType, args: Args, kwargs: Kwargs) -> Any:
    """Return ``function(*args, **kwargs)``, followed line by line."""
    code, known, script = function.__code__, trace.guards.find(function), trace.script
    module = function.__globals__.get("__name__", "")
    cells: Any = function.__closure__ or ()
    if known is not None:
        if not (known.is_constant and is_own_module(module)):
            same = f"{known.variable}.__code__ is {script.constant(code)}"
            same += f" and {known.variable}.__globals__ is {script.constant(function.__globals__)}"
            script.require(same, known.path)
        cells = [
            trace.guards.read(f"{known.variable}.__closure__[{position}]", cell, name)
            for position, (name, cell) in enumerate(zip(code.co_freevars, cells))
        ]
    if code in trust.EAGER_CODE and not trace.policy.wants_whole:
        raise RunEagerly(*trace.refusal(f"{function.__qualname__}() is marked not_to_static.").args)
    arguments = _bind_arguments(trace, function, args, kwargs)
    definition = definition_of(function)
    if definition is None:
        return _call_generated(trace, function, arguments)
    namespace = trace.guards.constant(function.__globals__, "")
    frame = statements.FunctionFrame(
        trace, definition, namespace, dict(zip(code.co_freevars, cells))
    )
    return frame.start(arguments)


def _bind_arguments(
    trace: Trace, function: types.FunctionType, args: Args, kwargs: Kwargs
) -> Kwargs:
    code = function.__code__
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    names, extras = code.co_varnames[:named], iter(code.co_varnames[named:])
    bound = dict(zip(names[:count], args))
    unknown = {
        key: item for key, item in kwargs.items() if key not in names[code.co_posonlyargcount :]
    }
    is_repeated = any(key in bound for key in kwargs if key not in unknown)
    bound.update((key, item) for key, item in kwargs.items() if key not in unknown)
    for position, name in enumerate(names):
        if name not in bound:
            bound[name] = _default(trace, function, position - count if position < count else name)
    extra = args[count:]
    is_wrong = is_repeated or any(item is MISSING for item in bound.values())
    if code.co_flags & inspect.CO_VARARGS:
        bound[next(extras)], extra = args[count:], ()
    if code.co_flags & inspect.CO_VARKEYWORDS:
        bound[next(extras)], unknown = trace.born(unknown), {}
    if is_wrong or extra or unknown:
        # Python raises before the function's first line, in its own words.
        direct_calls.call_native(function, *args, **kwargs)
    return bound


def _default(trace: Trace, function: types.FunctionType, key: int | str) -> object:
    field = "__kwdefaults__" if isinstance(key, str) else "__defaults__"
    real, known = getattr(function, field), trace.guards.find(function)
    if isinstance(key, str):
        if known is not None:
            real = trace.guards.read(f"{known.variable}.{field}", real, f"{known.path}.{field}")
        return MISSING if real is None else trace.side_effects.get(real, key, ITEMS)
    if real is None or len(real) < -key:
        return MISSING
    if known is None or (
        known.is_constant and trust.is_own(function) and trust.is_value(real[key])
    ):
        return real[key]
    return trace.guards.read(
        f"{known.variable}.{field}[{key}]", real[key], f"a default of {known.path}"
    )


def _call_generated(trace: Trace, function: types.FunctionType, arguments: Kwargs) -> Any:
    """Do what the constructor does that `namedtuple` or `dataclass` wrote with no source."""
    first, *rest = [*arguments.values(), None]
    if function.__code__.co_filename == "<string>":
        if (
            function.__name__ == "__new__"
            and issubclass(first, tuple)
            and hasattr(first, "_fields")
        ):
            return tuple.__new__(first, rest[:-1])
        owners = [cls for cls in type(first).__mro__ if vars(cls).get("__init__") is function]
        if owners and dataclasses.is_dataclass(owners[0]):
            return _initialise_dataclass(trace, owners[0], first, arguments)
    raise trace.refusal(*sources.why_missing(function))


def _initialise_dataclass(trace: Trace, cls: Any, instance: object, arguments: Kwargs) -> None:
    fields = {field.name: field for field in dataclasses.fields(cls)}
    is_frozen = cls.__dataclass_params__.frozen
    store = attributes.store_attribute if is_frozen else attributes.set_attribute
    for name, field in fields.items():
        content = arguments.get(name, MISSING)
        is_omitted = content is MISSING or type(content).__module__ == dataclasses.__name__
        if is_omitted and field.default_factory is not dataclasses.MISSING:
            factory = field.default_factory
            content = trace.call(
                trace.guards.read(trace.script.constant(factory), factory, name), ()
            )
        if content is not MISSING:
            store(trace, instance, name, content)
    if method := attributes.user_method(trace, instance, "__post_init__"):
        trace.call(
            method, tuple(item for name, item in arguments.items() if name not in fields)[1:]
        )
