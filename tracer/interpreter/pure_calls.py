"""Calling native code that only reads its arguments: now, before each run, or after it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import numbers
from oarlock.eager.core.tensor import Tensor
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import direct_calls, earlier, later, number_functions
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber, example_of
from oarlock.tracer.state.later_values import Later, needs_run
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_MAKE_TEXT = (str, repr, ascii, format, str.format)


def call(trace: Trace, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Return ``function(*args, **kwargs)``."""
    if (result := _in_graph(function, args, kwargs)) is not None:
        return result
    if function in (np.array, np.asarray) and args:
        args = (_with_arrays(trace, args[0]), *args[1:])
    elif function is operator.getitem and isinstance(
        getattr(args[0], "example", args[0]), np.ndarray
    ):
        args = (args[0], earlier.as_array(trace, args[1]))
    parts = direct_calls.leaves(trace, (args, kwargs))
    if _must_wait(function, args, parts):
        result = later.call(trace, function, args, kwargs)
        if result is MISSING and any(isinstance(part, Later) for part in parts):
            args, kwargs = later.simplified(trace, (args, kwargs))
            if (result := _in_graph(function, args, kwargs)) is not None:
                return result
            result = later.call(trace, function, args, kwargs)
        if result is not MISSING and (result.needs_run or isinstance(result.example, str)):
            return result
    else:
        for before_the_run in (earlier.call, _on_changing_numbers):
            if (result := before_the_run(trace, function, args, kwargs)) is not MISSING:
                return result
    given, options = direct_calls.plain(trace, args), direct_calls.plain(trace, kwargs)
    return trace.born(direct_calls.call_native(function, *given, **options))


def _in_graph(
    function: Callable[..., object], args: Args, kwargs: Kwargs
) -> int | numbers.LateNumber | None:
    """Return the result as a number that the graph computes; or None."""
    if kwargs or not any(map(needs_run, args)) or not all(map(numbers.number_kind, args)):
        return None
    return number_functions.compute(function, args)


def _with_arrays(trace: Trace, item: Any) -> Any:
    """Return the data for a new array, with each tensor as NumPy sees it."""
    if isinstance(item, Tensor) and not trust.overridden(item, ["__array__", "numpy"]):
        return later.read(trace, Tensor.numpy, item)
    if type(item) in (list, tuple) and not trace.is_outside(item):
        parts = trace.side_effects.contents(item)
        return type(item)(_with_arrays(trace, part) for part in parts)
    return earlier.as_array(trace, item)


def _must_wait(function: Callable[..., object], args: Args, parts: list[Any]) -> bool:
    if any(isinstance(part, Later) or needs_run(part) for part in parts):
        return True
    # Text is seldom needed while tracing, and pinning what it shows would cost a trace per value.
    is_text = function in _MAKE_TEXT or function is operator.mod and isinstance(args[0], str)
    return is_text and any(isinstance(part, (Tensor, InputNumber)) for part in parts)


def _on_changing_numbers(
    trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> Any:
    # A shape is a list of numbers, as in ``np.prod(x.shape)``.
    parts = [part for x in args for part in (x if _is_own_list(trace, x) else [x])]
    changing = [x for x in parts if isinstance(x, InputNumber)]
    if changing and not kwargs and all(type(x) is InputNumber or trust.is_value(x) for x in parts):
        if not any(_is_own_list(trace, x) for x in args) or trust.is_value(
            function(*map(example_of, args))
        ):
            return changing[0].replay(function, args)
    return MISSING


def _is_own_list(trace: Trace, item: object) -> bool:
    return type(item) in (list, tuple, numbers.Size) and not trace.is_outside(item)
