"""Calling code that the tracer does not follow: pure built-ins, NumPy and the tensor library.

Such code must not meet outside state unguarded, so its arguments are prepared first.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, numbers
from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.modes import ModeContext, defaults
from oarlock.eager.core.recorder import call_user_code
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.errors import TraceError
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.structures import builtin_base
from oarlock.tracer.interpreter import later_in_graph
from oarlock.tracer.state import trust
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.input_numbers import InputNumber, example_of
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later
from oarlock.tracer.state.trace import Trace

_DTYPE_NAMES = frozenset(dtype.name for dtype in dtypes.ALL)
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


def faithfully(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call native code that sees just what it does eagerly, so its exceptions are the user's."""
    try:
        return function(*args, **kwargs)
    except (Raised, TraceError, RecursionError):
        raise
    except Exception as error:
        error.__context__ = None  # It may be one of the tracer's own.
        raise Raised(error) from None


def require_stock(trace: Trace, container: Any, use: str, *methods: str) -> None:
    """Refuse a subclass that has its own way of giving items, or its own of these methods."""
    if name := trust.overridden(container, (*trust.READERS, *methods)):
        raise trace.refusal(
            f"{use} is given {trust.describe(container)}, whose {name} it may or may not call.",
            f"Make it a plain {builtin_base(container).__name__} first.",
        )


def rebuilt(trace: Trace, item: Any, convert: Callable[[Any], Any]) -> Any:
    """Return a copy of a container with its items converted, or None if `item` is no container."""
    if isinstance(item, slice):
        return slice(convert(item.start), convert(item.stop), convert(item.step))
    if not isinstance(item, (tuple, dict, frozenset, *trust.SEQUENCES)):
        return None
    require_stock(trace, item, "Code that the tracer does not follow")
    if isinstance(item, tuple):
        return tuple.__new__(type(item), [convert(x) for x in item])
    own = trace.side_effects.contents(item)
    if isinstance(own, dict):
        return builtin_base(own)({convert(k): convert(v) for k, v in dict.items(own)})
    base = type(own) if isinstance(own, numbers.Size) else builtin_base(own)
    items = [convert(x) for x in base.__iter__(own)]
    return deque(items, own.maxlen) if base is deque else base(items)


def leaves(trace: Trace, item: Any) -> list[Any]:
    """Return what `item` holds inside its nested containers."""
    found: list[Any] = []

    def visit(part: Any) -> Any:
        part = settled(trace, part)
        if trust.overridden(part, trust.READERS) or rebuilt(trace, part, visit) is None:
            found.append(part)
        return None

    visit(item)
    return found


def plain(trace: Trace, item: Any, hooks: tuple[str, ...] = _INSPECTORS) -> Any:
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


def as_key(trace: Trace, key: Any) -> Any:
    """Return `key` ready to be hashed and compared by a dict or a set."""
    return plain(trace, key, ("__eq__", "__hash__"))


def call_library(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function or a class of the tensor library, which records what it does."""
    if hasattr(function, "prepares_state"):
        return _prepare_state(trace, function, args)
    takes_inputs = hasattr(function, "takes_changing_numbers")
    if getattr(function, "__wrapped__", function) is conversion.to_tensor:
        args, kwargs = _with_dtype(trace, *args, **kwargs)
    given, options = (for_library(trace, part, takes_inputs) for part in (args, kwargs))
    entered = len(trace.earlier_calls.entered)
    try:
        result = function(*given, **options)
    finally:
        trace.earlier_calls.leave(entered)
    return result if isinstance(result, Tensor) else trace.born(result)


def _prepare_state(trace: Trace, function: Any, args: tuple[Any, ...]) -> None:
    """Call a function on the real objects, if the trace made none of them and is in no branch."""
    made = []

    def real(item: Any) -> Any:
        item = settled(trace, item)
        if isinstance(item, InputNumber) or trust.is_value(item):
            return example_of(item)
        if (known := trace.guards.find(item)) is not None:
            return known.real
        if type(item) not in (tuple, list, dict):
            made.append(item)
        return rebuilt(trace, item, real)

    given = real(args)
    if not made and len(trace.scopes) == 1:
        with ModeContext("recorder", None):
            function(*given)


def _with_dtype(trace: Trace, data: Any, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    """Return the arguments of `to_tensor`, with the dtype that it picks for Python's own data.

    Changing numbers and arrays reach it as tensors, for which it has other rules.
    """
    parts: list[Any] = []

    def example(item: Any) -> Any:
        item = settled(trace, item)
        if isinstance(item, (list, tuple)):
            return rebuilt(trace, item, example)
        parts.append(item)
        if isinstance(item, Later):
            return item.example
        return item.value if isinstance(item, InputNumber) else item

    found = example(data)
    inputs = [x for x in parts if isinstance(x, (InputNumber, np.ndarray, Later))]
    if dtype is None and type(found) is numbers.GraphNumber and found.python_type is np.float64:
        dtype = dtypes.float64
    if dtype is None and inputs:
        if any(conversion.holds_tensors(x) and not isinstance(x, InputNumber) for x in parts):
            if any(isinstance(x, InputNumber) and isinstance(x.value, np.generic) for x in inputs):
                data = for_library(trace, data, False)
        elif not isinstance(data, np.ndarray):
            with ModeContext("recorder", None):
                dtype = conversion.to_tensor(found, place="cpu").dtype
    return (data, dtype, *rest), options


def for_library(trace: Trace, item: Any, takes_inputs: bool) -> Any:
    """Return an argument for the tensor library."""
    item = settled(trace, item)
    if isinstance(item, InputNumber):
        is_size = item.kind == "int" and trace.policy.has_symbols and item.dim is not None
        return item if takes_inputs or is_size else item.pin()
    if isinstance(item, (Tensor, numbers.LateNumber)) or trust.is_value(item):
        return item
    if isinstance(item, TensorRange):
        return plain(trace, item)
    if isinstance(item, Later):
        return _from_later(trace, item, takes_inputs)
    known = trace.guards.find(item)
    if isinstance(item, np.ndarray) and known is not None:
        if takes_inputs and item.dtype.isnative and item.dtype.name in _DTYPE_NAMES:
            return trace.tensors.array_input(known, trace.device or defaults.device)
        return trace.guards.array_copy(known)
    copy = rebuilt(trace, item, lambda part: for_library(trace, part, takes_inputs))
    if copy is not None:
        return copy
    if trust.is_iterator(item):
        return (for_library(trace, part, takes_inputs) for part in trace.call(iter, (item,)))
    if isinstance(item, trust.SINGLETONS) or is_trusted(item):
        return item
    if callable(item) and not is_trusted(type(item)):
        return Followed(item)
    if known is not None:
        raise trace.refusal(f"{known.path} is given to a tensor function, which cannot guard it.")
    return item


def _from_later(trace: Trace, item: Later, takes_inputs: bool) -> Any:
    found: Any = later_in_graph.as_number(item)
    if isinstance(item.example, list):
        found = for_library(trace, list(trace.call(iter, (item,))), takes_inputs)
    elif isinstance(item.example, np.ndarray) and takes_inputs:
        found = later_in_graph.as_tensor(item)
    return plain(trace, item) if found is None else found


class Followed:
    """A callback in the hands of the tensor library. Calling it goes back through the tracer."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_user_code(self.function, *args, **kwargs)
