"""``isinstance`` and ``issubclass``, for the sorts of class whose answer can be guarded."""

from __future__ import annotations

import abc
import types
import typing
import weakref
from typing import Any

from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.numbers import LateNumber
from oarlock.tracer.interpreter import attributes, direct_calls
from oarlock.tracer.state import trust
from oarlock.tracer.state.trace import Trace

_OWN_CLASS = vars(object)["__class__"]


def is_instance(trace: Trace, item: object, classes: object) -> bool:
    """Return ``isinstance(item, classes)``."""
    found = next(vars(cls)["__class__"] for cls in type(item).__mro__ if "__class__" in vars(cls))
    if (
        found is not _OWN_CLASS
        and not isinstance(item, LateNumber)
        or type(item) in weakref.ProxyTypes
    ):
        raise trace.refusal(f"isinstance() is given {trust.describe(item)} that poses as another.")
    answers = [
        _check(trace, cls, classes, "__instancecheck__", item) for cls in _types(trace, item)
    ]
    if any(answer is not answers[0] for answer in answers):
        trace.require_identity(item, "isinstance()")
    return answers[0]


def class_of(trace: Trace, item: object) -> type:
    """Return ``type(item)``."""
    first, *others = _types(trace, item)
    if others:
        trace.require_identity(item, "type()")
    return first


def _types(trace: Trace, item: object) -> set[type]:
    choice = trace.choices.of(item)
    return set(map(attributes.type_of, choice.all.values() if choice else [item]))


def is_subclass(trace: Trace, cls: object, classes: object) -> bool:
    """Return ``issubclass(cls, classes)``."""
    return _check(trace, cls, classes, "__subclasscheck__", cls)


def _check(trace: Trace, cls: Any, wanted: Any, hook: str, subject: object) -> bool:
    if isinstance(wanted, types.UnionType) or typing.get_origin(wanted) is typing.Union:
        wanted = typing.get_args(_fixed(trace, wanted))
    if isinstance(wanted, tuple):
        return any(_check(trace, cls, option, hook, subject) for option in wanted)
    if typing.get_origin(wanted) and not typing.get_args(wanted):
        wanted = typing.get_origin(_fixed(trace, wanted))
    method: Any = getattr(type(wanted), hook, None)
    if method is getattr(type, hook) or method is getattr(abc.ABCMeta, hook):
        is_known = direct_calls.call_native(issubclass, cls, wanted)
        attributes.guard_bases(trace, cls)
        if isinstance(wanted, abc.ABCMeta) and not is_known and not _is_settled(cls, wanted):
            # A class can be registered with an abstract one at any time.
            call = trace.script.call(issubclass, *map(trace.script.constant, (cls, wanted)))
            trace.script.require(f"not {call}", f"the subclasses of {wanted.__name__}")
        return is_known
    if is_trusted(method):
        return method(wanted, subject)
    if trust.is_users_module(type(wanted).__module__):
        if follow := attributes.user_method(trace, wanted, hook):
            return trace.call(bool, (trace.call(follow, (subject,)),))
    raise trace.refusal(
        f"Whether something is {trust.describe(wanted)} depends on more than its class.",
        "Test for a class, or use hasattr().",
    )


def _fixed(trace: Trace, alias: object) -> Any:
    """Return an object of `typing`, and guard that a later call meets the same one."""
    return trace.guards.constant(alias, "a type") if trace.is_outside(alias) else alias


def _is_settled(cls: type, wanted: type) -> bool:
    return not any(trust.is_users_module(each.__module__) for each in (cls, wanted))
