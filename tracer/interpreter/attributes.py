"""Python's attribute protocol, step by step, so that each step is guarded or kept aside.

``layer.scale`` guards that no class of `layer` has a `scale`, and then the entry of its
``__dict__``. A property or a ``__getattr__`` on the way is followed like any other function.
"""

from __future__ import annotations

import enum
import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import numbers
from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import is_own_module
from oarlock.static.control_flow.structures import is_builtin_type
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import (
    direct_calls,
    later,
    lookups,
    polyfills,
    pure_calls,
    tensor_attributes,
)
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import CLASS_ATTRIBUTES, ITEMS, MEMBERS
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.trace import Trace

_METHODS = (
    lookups.CACHE,
    types.FunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
# Types written in C whose attributes follow the ordinary protocol.
_ORDINARY = (object, type, types.ModuleType, types.SimpleNamespace, threading.local)
_ATTRIBUTE_HOOKS = ("__getattribute__", "__getattr__", "__setattr__", "__delattr__")
_ARRAY_LAYOUT = ("shape", "dtype", "ndim", "size")


def type_of(item: object) -> type:
    """Return the type that `item` has in the eager call."""
    if isinstance(item, numbers.LateNumber):
        return item.python_type
    if isinstance(item, Later):
        return type(item.example)
    if isinstance(item, trust.Identity):
        return int
    return range if isinstance(item, direct_calls.TensorRange) else type(item)


def guard_bases(trace: Trace, cls: type) -> None:
    """Guard that a class of the user's keeps its bases."""
    if not is_builtin_type(cls) and trust.is_users_module(str(cls.__module__)):
        name, order = trace.script.constant(cls), trace.script.constant(cls.__mro__)
        trace.script.require(f"{name}.__mro__ is {order}", f"the bases of {cls.__name__}")


def lookup(trace: Trace, cls: type, name: str, after: type | None = None) -> Any:
    """Return a class attribute as it is stored, or MISSING; only from the bases past `after`."""
    order = cls.__mro__
    guard_bases(trace, cls)
    for base in order[order.index(after) + 1 :] if after else order:
        if is_builtin_type(base):
            found = vars(base).get(name, MISSING)
        else:
            found = trace.side_effects.get(base, name, CLASS_ATTRIBUTES, is_attribute=True)
        if found is not MISSING:
            return found
    return MISSING


def user_method(trace: Trace, item: object, name: str) -> Callable[..., object] | None:
    """Return the special method `name`, bound to `item`, if it is Python code to follow."""
    cls = type_of(item)
    # Programs replace the operators of `Tensor`, though not its way of finding attributes.
    is_fixed = is_trusted(cls) and (not isinstance(item, Tensor) or name in _ATTRIBUTE_HOOKS)
    if is_builtin_type(cls) or is_fixed:
        return None
    found = lookup(trace, cls, name)
    # As in ``__getattr__ = dict.get``, a native method may serve under another name.
    is_inherited = isinstance(found, trust.NATIVE_CALLABLES) and found.__name__ == name
    is_native = is_inherited or is_trusted(found)
    return (
        None if found is MISSING or found is None or is_native else _bind(trace, found, item, cls)
    )


def get_attribute(trace: Trace, item: object, name: str) -> Any:
    """Return ``getattr(item, name)``."""
    if isinstance(item, Later):
        return later.attribute(trace, item, name)
    if isinstance(item, (numbers.LateNumber, direct_calls.TensorRange)):
        item = direct_calls.plain(trace, item)
    if trust.is_value(item):
        return direct_calls.call_native(getattr, item, name)
    if isinstance(item, super):
        return _super_attribute(trace, item, name)
    if isinstance(item, types.MethodType) and not hasattr(types.MethodType, name):
        return get_attribute(trace, item.__func__, name)
    known = trace.guards.find(item)
    if known is not None and _is_read_whole(item, name):
        real = direct_calls.call_native(getattr, known.real, name)
        return trace.guards.read(
            f"getattr({known.variable}, {name!a})", real, f"{known.path}.{name}"
        )
    if isinstance(item, np.ndarray):
        member = getattr(np.ndarray, name, None)
        if type(item) is np.ndarray and isinstance(member, types.MethodDescriptorType):
            return types.MethodType(member, item)
        if name in ("T", "real", "imag"):
            return pure_calls.call(trace, getattr, (item, name), {})
        return getattr(direct_calls.plain(trace, item), name)
    if isinstance(item, types.ModuleType):
        _import_lazily(item, name)
    try:
        method = user_method(trace, item, "__getattribute__")
        return trace.call(method, (name,)) if method else find_attribute(trace, item, name)
    except Raised as raised:
        if not isinstance(raised.error, AttributeError):
            raise
        if isinstance(item, types.ModuleType):
            method = trace.side_effects.get(_namespace(trace, item), "__getattr__", ITEMS)
            method = None if method is MISSING else method
        else:
            method = user_method(trace, item, "__getattr__")
        if method is None:
            raise
    return trace.call(method, (name,))


def _is_read_whole(item: object, name: str) -> bool:
    """Return whether the guard script can just ask the real object, which runs no user code."""
    if isinstance(item, (enum.Enum, enum.EnumMeta)):
        return name in ("name", "value") or name in getattr(item, "__members__", ())
    if isinstance(item, np.ndarray):
        return name in _ARRAY_LAYOUT
    return isinstance(item, Tensor) and name == "name"


def _import_lazily(module: types.ModuleType, name: str) -> None:
    if is_own_module(module.__name__) or module is np:
        with ModeContext("recorder", None):
            hasattr(module, name)


def _missing(item: object, name: str) -> Raised:
    owner = f"type object {item.__name__!r}" if isinstance(item, type) else None
    return Raised(
        AttributeError(f"{owner or f'{type(item).__name__!r} object'} has no attribute {name!r}")
    )


def find_attribute(trace: Trace, item: object, name: str) -> Any:
    """Return ``object.__getattribute__(item, name)``, or what `type` does for a class."""
    if not isinstance(item, Tensor):
        return _find_attribute(trace, item, name)

    def find(tensor: Tensor) -> Any:
        try:
            return _find_attribute(trace, tensor, name)
        except Raised as raised:
            if not isinstance(raised.error, AttributeError):
                raise
        return MISSING

    if (found := tensor_attributes.read(trace, item, name, find)) is MISSING:
        raise _missing(item, name)
    return found


def _find_attribute(trace: Trace, item: object, name: str) -> object:
    cls = type(item)
    in_class = lookup(trace, cls, name)
    if in_class is not MISSING and _is_data_descriptor(in_class):
        return _bind(trace, in_class, item, cls)
    if isinstance(item, type):
        own = lookup(trace, item, name)
        if own is not MISSING:
            return _bind(trace, own, MISSING, item)
    elif (namespace := _namespace(trace, item)) is not None:
        is_changing = name in getattr(cls, "_changing_numbers", ())
        own = trace.side_effects.get(
            namespace, name, ITEMS, is_attribute=True, is_changing=is_changing
        )
        if own is not MISSING:
            return own
    if in_class is not MISSING:
        return _bind(trace, in_class, item, cls)
    reader = next(base for base in cls.__mro__ if "__getattribute__" in vars(base))
    if is_builtin_type(reader) and not isinstance(item, (dict, *trust.SEQUENCES)):
        # Such as a weak proxy, which finds attributes in a way of its own.
        if reader not in _ORDINARY and hasattr(item, name):
            raise trace.refusal(f"The attributes of {trust.describe(item)} cannot be guarded.")
    raise _missing(item, name)


def _is_data_descriptor(found: object) -> bool:
    return hasattr(type(found), "__set__") and hasattr(type(found), "__get__")


def _namespace(trace: Trace, item: object) -> dict[str, Any] | None:
    if not type(item).__dictoffset__ and not isinstance(item, threading.local):
        return None
    known = trace.guards.find(item)
    return item.__dict__ if known is None else trace.guards.namespace(known)


def _super_attribute(trace: Trace, proxy: Any, name: str) -> object:
    owner, cls = proxy.__self__, proxy.__self_class__
    found = lookup(trace, cls, name, after=proxy.__thisclass__)
    if found is MISSING:
        raise _missing(proxy, name)
    return _bind(trace, found, MISSING if owner is cls else owner, cls)


def _bind(trace: Trace, found: Any, item: Any, cls: type) -> Any:
    """Return ``found.__get__(item, cls)``; `item` is MISSING when the class itself is asked."""
    if isinstance(found, (staticmethod, classmethod)):
        function = get_attribute(trace, found, "__func__")
        return function if isinstance(found, staticmethod) else types.MethodType(function, cls)
    if isinstance(found, types.ClassMethodDescriptorType):
        return found.__get__(None, cls)
    if not hasattr(type(found), "__get__") or isinstance(found, types.MethodType):
        return found
    if issubclass(type(found), (*_METHODS, trust.Converted)):
        return found if item is MISSING else types.MethodType(found, item)
    if isinstance(found, functools.cached_property) and item is not MISSING:
        return trace.call_polyfill(polyfills.cached_value, found, item)
    if method := user_method(trace, found, "__get__"):
        return trace.call(method, (None if item is MISSING else item, cls))
    if item is MISSING:
        return found
    if isinstance(found, property):
        return trace.call(_accessor(trace, found.fget, item), (item,))
    return _read_native_field(trace, found, item)


def _accessor(trace: Trace, function: object, item: object) -> Any:
    if function is None:
        raise Raised(
            AttributeError(f"This property of {trust.describe(item)} does not allow that.")
        )
    return trace.guards.constant(function, trust.describe(function))


def _read_native_field(trace: Trace, descriptor: Any, item: Any) -> object:
    name, known = getattr(descriptor, "__name__", ""), trace.guards.find(item)
    if name == "__dict__" and not isinstance(item, type):
        return _namespace(trace, item)
    if name == "__class__":
        return type(item)
    if known is None or isinstance(item, Tensor):
        return direct_calls.call_native(descriptor.__get__, item, type(item))
    if not isinstance(descriptor, trust.DESCRIPTORS):
        raise trace.refusal(f"{trust.describe(descriptor)} on {known.path} cannot be followed.")
    if isinstance(descriptor, types.MemberDescriptorType):
        content = trace.side_effects.get(item, trace.guards.constant(descriptor, name), MEMBERS)
        if content is MISSING:
            raise _missing(item, name)
        return content
    real = direct_calls.call_native(descriptor.__get__, item, type(item))
    expression = f"{trace.script.constant(descriptor)}.__get__({known.variable})"
    return trace.guards.read(expression, real, f"{known.path}.{name}")


def set_attribute(trace: Trace, item: object, name: str, content: object) -> None:
    """Do ``setattr(item, name, content)``, or ``delattr`` if `content` is MISSING."""
    method = user_method(trace, item, "__delattr__" if content is MISSING else "__setattr__")
    if method is None:
        store_attribute(trace, item, name, content)
    else:
        trace.call(method, (name,) if content is MISSING else (name, content))


def store_attribute(trace: Trace, item: object, name: str, content: object) -> None:
    """Do what ``object.__setattr__`` or ``object.__delattr__`` does."""
    item = direct_calls.plain(trace, item) if isinstance(item, Later) else item
    in_class, known = lookup(trace, type(item), name), trace.guards.find(item)
    given = () if content is MISSING else (content,)
    if isinstance(item, Tensor) and known is not None and name == "name":
        raise trace.refusal(f"{known.path} is renamed.", "Name it outside the function.")
    if isinstance(item, Tensor):
        tensor_attributes.will_write(trace, item, name)
    if isinstance(item, tuple) and hasattr(item, "__dict__"):
        raise trace.refusal(f"An attribute is set on {trust.describe(item)}, which is a tuple.")
    if id(item) in trace.frozen:
        trace.side_effects.will_change(item)
    if isinstance(in_class, property):
        function = _accessor(trace, in_class.fset if given else in_class.fdel, item)
        trace.call(function, (item, *given))
    elif isinstance(in_class, types.MemberDescriptorType) and not is_builtin_type(
        in_class.__objclass__
    ):
        trace.side_effects.set(item, trace.guards.constant(in_class, name), MEMBERS, content)
    elif in_class is not MISSING and _is_data_descriptor(in_class):
        if method := user_method(trace, in_class, "__set__" if given else "__delete__"):
            trace.call(method, (item, *given))
        elif known is None and given and (len(trace.scopes) == 1 or trace.scopes[-1].made(item)):
            in_class.__set__(item, content)
        else:
            raise trace.refusal(f"Setting {name} of {trust.describe(item)} cannot be repeated.")
    else:
        is_class = isinstance(item, type)
        owner, access = (item, CLASS_ATTRIBUTES) if is_class else (_namespace(trace, item), ITEMS)
        if owner is None or (not given and trace.side_effects.get(owner, name, access) is MISSING):
            raise _missing(item, name)
        trace.guards.tell_apart(item)
        trace.side_effects.set(owner, name, access, content)
