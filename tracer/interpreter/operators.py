"""Python's operators, each of which is a call of a special method."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import basic, numbers
from oarlock.eager.core.numbers import GraphNumber, LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.branching import as_condition
from oarlock.static.control_flow.structures import builtin_base
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import (
    attributes,
    containers,
    direct_calls,
    earlier,
    later,
    library_calls,
    polyfills,
    pure_calls,
)
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later
from oarlock.tracer.state.trace import Trace

# Known while tracing, or a 0-d bool tensor.
Truth = bool | Tensor
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def special(trace: Trace, item: object, name: str, *args: object) -> object:
    """Return ``type(item).<name>(item, *args)``, or MISSING if there is no such method."""
    method = attributes.user_method(trace, item, name)
    if method is None:
        found = getattr(type(item.example if isinstance(item, Later) else item), name, None)
        if found is None or isinstance(found, types.MethodWrapperType | types.MethodType):
            return MISSING
        method = types.MethodType(found, item)
    if isinstance(item, Tensor) and name in ("__getitem__", "__setitem__"):
        if not trust.overridden(item, [name]):
            args = (earlier.as_index(trace, args[0]), *args[1:])
    return trace.call(method, args)


def required(trace: Trace, item: object, name: str, *args: object) -> object:
    """Like `special`, but a missing method is an error."""
    result = special(trace, item, name, *args)
    if result is MISSING:
        raise TypeError(f"{trust.describe(item)} has no {name}.")
    return result


def truth(trace: Trace, item: object) -> Truth:
    """Return ``bool(item)``."""
    if isinstance(item, Tensor) and (method := attributes.user_method(trace, item, "__bool__")):
        return truth(trace, trace.call(method, ()))
    if isinstance(item, InputNumber) or trust.is_value(item):
        return bool(item)
    if isinstance(item, (Tensor, LateNumber)):
        return as_condition(item, trace.device)
    if isinstance(item, Later):
        return truth(trace, later.truth(trace, item))
    if isinstance(item, (np.ndarray, direct_calls.TensorRange)):
        return pure_calls.call(trace, bool, (item,), {})
    result = special(trace, item, "__bool__")
    result = special(trace, item, "__len__") if result is MISSING else result
    return result is MISSING or truth(trace, result)


def as_bool(decision: Truth) -> bool | GraphNumber:
    """Return a truth as the Python bool that traced code sees."""
    return decision if isinstance(decision, bool) else GraphNumber(decision)


def negate(decision: Truth) -> Truth:
    """Return the opposite truth."""
    return not decision if isinstance(decision, bool) else ~decision


def unary(trace: Trace, name: str, item: object) -> object:
    """Return ``-item``, ``+item``, ``~item`` or ``abs(item)``."""
    function = getattr(operator, name)
    if isinstance(item, InputNumber) and (name != "neg" or item.python_type is not int):
        return item.replay(function, [item])
    if isinstance(item, LateNumber):
        return -item - 1 if name == "invert" else function(item)
    if isinstance(item, Later):
        return pure_calls.call(trace, abs if name == "abs" else function, (item,), {})
    return required(trace, item, f"__{name}__")


def binary(trace: Trace, name: str, left: Any, right: Any, *, in_place: bool = False) -> Any:
    """Return the result of an arithmetic operator or a comparison, named as in `operator`."""
    sides = (left, right)
    function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    if all(numbers.number_kind(side) for side in sides) and not _is_custom(trace, name, *sides):
        if any(type(side) in (GraphNumber, numbers.SizeNumber) for side in sides):
            if GraphNumber in map(type, sides) and any(map(_is_numpy_number, sides)):
                # The result takes its type, and its precision, from that one.
                return pure_calls.call(trace, function, sides, {})
            return _within_64_bits(name, function, left, right)
        if InputNumber in map(type, sides) and all(attributes.type_of(x) is int for x in sides):
            return function(left, right)
        return pure_calls.call(trace, function, sides, {})
    if in_place:
        result = special(trace, left, f"__i{name}__", right)
        if result is not MISSING and result is not NotImplemented:
            return result
    if issubclass(attributes.type_of(left), (str, bytes)) and name == "mod":
        return pure_calls.call(trace, function, sides, {})
    if any(isinstance(side, Tensor) for side in sides) and not _is_custom(trace, name, left, right):
        return function(*library_calls.for_library(trace, sides, True))
    if any(isinstance(side, Later) for side in sides) and not _is_custom(trace, name, left, right):
        return _with_later(trace, name, function, sides)
    if all(trust.is_value(x) or isinstance(x, (np.ndarray, LateNumber)) for x in sides):
        return pure_calls.call(trace, function, sides, {})
    attempts = [
        (left, f"__{name}__", right),
        (right, f"__{_MIRRORED.get(name, 'r' + name)}__", left),
    ]
    if type(right) is not type(left) and issubclass(type(right), type(left)):
        attempts.reverse()
    for owner, method, other in attempts:
        result = _attempt(trace, owner, method, other)
        if result is not MISSING and result is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return identical(trace, left, right) == (name == "eq")
    raise TypeError(f"{name} does not take {trust.describe(left)} and {trust.describe(right)}.")


def _is_numpy_number(item: object) -> bool:
    return type(item) is not GraphNumber and issubclass(attributes.type_of(item), np.generic)


def _with_later(
    trace: Trace, name: str, function: Callable[..., object], sides: tuple[Any, Any]
) -> Any:
    is_python = all(attributes.type_of(side) in (bool, int, float) for side in sides)
    if is_python and (name in ("truediv", "floordiv", "mod", "pow") or len(trace.scopes) > 1):
        # The graph can check a divisor, and can carry a number out of a branch or a loop.
        left, right = later.simplified(trace, sides)
        if not isinstance(left, Later) and not isinstance(right, Later):
            return binary(trace, name, left, right)
    return pure_calls.call(trace, function, sides, {})


def _within_64_bits(name: str, function: Any, left: Any, right: Any) -> Any:
    """Combine numbers. Python's ints never wrap, so a run fails in which one grows too large."""
    result = function(left, right)
    # From below 2 ** 62, a counter would need years to wrap.
    is_count = name in ("add", "sub") and any(
        type(x) is int and abs(x) < 1024 for x in (left, right)
    )
    if type(result) is GraphNumber and result.kind == "int" and not is_count:
        if name in ("add", "sub", "mul", "pow"):
            fits = (abs(function(left * 1.0, right * 1.0)) < 2.0**62).tensor
            return GraphNumber(
                basic.check(result.tensor, fits, OverflowError, "An int is too large.")
            )
    return result


def _is_custom(trace: Trace, name: str, left: object, right: object) -> bool:
    if attributes.user_method(trace, left, f"__{name}__"):
        return True
    mirrored = f"__{_MIRRORED.get(name, 'r' + name)}__"
    return type(right) is not type(left) and bool(attributes.user_method(trace, right, mirrored))


def _attempt(trace: Trace, owner: object, method: str, other: object) -> object:
    if attributes.user_method(trace, owner, method):
        return special(trace, owner, method, other)
    if method == "__ne__" and attributes.user_method(trace, owner, "__eq__"):
        result = special(trace, owner, "__eq__", other)
        return result if result is NotImplemented else as_bool(negate(truth(trace, result)))
    is_inherited = getattr(type(owner), method, None) is getattr(object, method, None)
    # Numbers and text combine only with their like, and with a sequence that they repeat.
    if is_inherited or isinstance(owner, LateNumber) or trust.is_value(owner):
        return MISSING
    if isinstance(owner, containers.TYPES) and method.strip("_") in _MIRRORED:
        if not isinstance(other, (*containers.TYPES, *trust.DICT_VIEWS)):
            return MISSING
    return special(trace, owner, method, other)


def identical(trace: Trace, left: object, right: object) -> Any:
    """Return ``left is right``."""
    for number, other in ((left, right), (right, left)):
        if isinstance(number, LateNumber) and numbers.number_kind(other):
            if number.kind == "bool" == numbers.number_kind(other):
                return number == other
            if numbers.number_kind(other) == number.kind:
                return direct_calls.plain(trace, left) is direct_calls.plain(trace, right)
        if isinstance(number, Later) and number is not other:
            if attributes.type_of(number) is bool is attributes.type_of(other):
                return binary(trace, "eq", number, other)
            if attributes.type_of(number) is attributes.type_of(other):
                raise trace.needs_data(NEEDS_VALUE)
    if left is not right and builtin_base(left) is builtin_base(right):
        for side in (left, right) if isinstance(left, Tensor) is isinstance(right, Tensor) else ():
            trace.require_identity(side, "`is`")
    if trace.is_outside(left) and trace.is_outside(right):
        trace.guards.tell_apart(left)
    return left is right


def contains(trace: Trace, container: object, item: object) -> Truth:
    """Return ``item in container``."""
    result = (
        MISSING
        if isinstance(container, Tensor)
        else special(trace, container, "__contains__", item)
    )
    if result is MISSING:
        result = trace.call_polyfill(polyfills.sequence_contains, container, item)
    return truth(trace, result)


def get_item(trace: Trace, container: Any, key: Any) -> object:
    """Return ``container[key]``."""
    if issubclass(type(container), type) and not hasattr(type(container), "__getitem__"):
        return container[direct_calls.plain(trace, key)]
    return required(trace, container, "__getitem__", key)


def length(trace: Trace, item: Any) -> Any:
    """Return ``len(item)``."""
    if isinstance(item, Tensor) and item.ndim and not trust.overridden(item, ["__len__"]):
        return numbers.show_size(item.sizes[0])
    return required(
        trace,
        direct_calls.plain(trace, item) if isinstance(item, direct_calls.TensorRange) else item,
        "__len__",
    )
