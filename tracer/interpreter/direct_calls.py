"""Calling code that the tracer does not follow: pure built-ins and NumPy.

Such code must not meet outside state unguarded, so its arguments are prepared first.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.eager.core import numbers
from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import TraceError
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.structures import builtin_base
from oarlock.tracer.state import trust
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later
from oarlock.tracer.state.trace import Trace

# What built-ins may call on an object that they are given.
_INSPECTORS = (
    *("__eq__", "__hash__", "__lt__", "__repr__", "__str__", "__format__", "__bool__", "__len__"),
    *("__iter__", "__getitem__", "__index__", "__int__", "__float__", "__abs__", "__array__"),
)
COMPARERS: tuple[str, ...] = ("__eq__", "__lt__", "__hash__")


@dataclass(frozen=True, eq=False)
class TensorRange:
    """A ``range`` whose bounds only the graph knows."""

    start: Any
    stop: Any
    step: Any


def call_native(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call native code that sees just what it does eagerly, so its exceptions are the user's."""
    try:
        return function(*args, **kwargs)
    except (Raised, TraceError, RecursionError):
        raise
    except Exception as error:
        error.__context__ = None  # It may be one of the tracer's own.
        raise Raised(error) from None


def require_no_overrides(trace: Trace, container: object, use: str, *methods: str) -> None:
    """Refuse a subclass that has its own way of giving items, or its own of these methods."""
    if name := trust.overridden(container, (*trust.READERS, *methods)):
        raise trace.refusal(
            f"{use} is given {trust.describe(container)}, whose {name} it may or may not call.",
            f"Make it a plain {builtin_base(container).__name__} first.",
        )


def rebuilt(trace: Trace, item: object, convert: Callable[[Any], Any]) -> Any:
    """Return a copy of a container with its items converted, or None if `item` is no container."""
    if isinstance(item, slice):
        return slice(convert(item.start), convert(item.stop), convert(item.step))
    if not isinstance(item, (tuple, dict, frozenset, *trust.SEQUENCES)):
        return None
    require_no_overrides(trace, item, "Code that the tracer does not follow")
    if isinstance(item, tuple):
        return tuple.__new__(type(item), [convert(x) for x in item])
    own = trace.side_effects.contents(item)
    if isinstance(own, dict):
        return builtin_base(own)({convert(k): convert(v) for k, v in dict.items(own)})
    base = type(own) if isinstance(own, numbers.Size) else builtin_base(own)
    items = [convert(x) for x in base.__iter__(own)]
    return deque(items, own.maxlen) if base is deque else base(items)


def leaves(trace: Trace, item: object) -> list[Any]:
    """Return what `item` holds inside its nested containers."""
    found: list[Any] = []

    def visit(part: object) -> None:
        part = settled(trace, part)
        if trust.overridden(part, trust.READERS) or rebuilt(trace, part, visit) is None:
            found.append(part)

    visit(item)
    return found


def plain(trace: Trace, item: object, hooks: tuple[str, ...] = _INSPECTORS) -> Any:
    """Return `item` so that a built-in may look into it, calling at most these special methods."""
    item = settled(trace, item)
    if isinstance(item, InputNumber):
        # Its own comparisons add the guards that they need.
        return item if hooks is COMPARERS else item.pin()
    if isinstance(item, Later):
        if item.needs_run:
            raise trace.needs_data(NEEDS_VALUE)
        return item.function(*plain(trace, item.args), **plain(trace, item.kwargs))
    if isinstance(item, TensorRange) or (
        isinstance(item, numbers.LateNumber) and hooks is _INSPECTORS
    ):
        raise trace.needs_data("Using, in Python, a number that depends on a tensor")
    if trust.is_value(item) or isinstance(item, (numbers.LateNumber, *trust.SINGLETONS)):
        return item
    known = trace.guards.find(item)
    if isinstance(item, np.ndarray):
        return item if known is None else trace.guards.array_copy(known)
    custom = [hook for hook in hooks if trust.is_user_function(getattr(type(item), hook, None))]
    if custom and not (isinstance(item, tuple) and custom == ["__repr__"]):
        raise trace.refusal(
            f"A built-in calls {custom[0]} of {trust.describe(item)}, out of the tracer's sight."
        )
    if isinstance(item, trust.DICT_VIEWS):
        return trust.same_view(item, plain(trace, dict(item.mapping), hooks))
    copy = rebuilt(trace, item, lambda part: plain(trace, part, hooks))
    if copy is not None:
        return copy
    if hooks is _INSPECTORS:
        # NumPy and `math` look for methods of all kinds, and text may show an address.
        is_safe = is_trusted(type(item)) and not isinstance(item, trust.Identity)
        is_safe = is_safe or isinstance(item, Tensor)
    else:
        trace.require_identity(item, "A dict, a set or a comparison")
        is_safe = builtin_base(item) is object or isinstance(item, types.FunctionType)
    if not is_safe and not (isinstance(item, BaseException) and known is None):
        raise trace.refusal(
            f"A built-in looks into {trust.describe(item)}, which cannot be guarded."
        )
    if isinstance(item, BaseException) and hooks is _INSPECTORS:
        plain(trace, item.args)
    trace.guards.tell_apart(item)
    return item


def as_key(trace: Trace, key: object) -> Any:
    """Return `key` ready to be hashed and compared by a dict or a set."""
    return plain(trace, key, ("__eq__", "__hash__"))
