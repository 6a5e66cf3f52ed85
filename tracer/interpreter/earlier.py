"""Pure work on the arguments and on outside arrays, which the guards repeat before each run.

``data[rows]`` becomes a line of the guards. Its result is then an outside array like any other,
which `to_tensor` makes an input of the graph. So new values of `rows` need no new trace.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import direct_calls, later_in_graph, probing
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import Later, parts_of, replaced
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_PLAIN_ITEMS = ({int}, {float}, {bool})


class NotAtHand(Exception):
    """An argument does not exist before the run."""


def expression(trace: Trace, item: Any) -> str:
    """Return the guards' expression for `item`, or raise `NotAtHand`."""
    script = trace.script
    if isinstance(item, InputNumber):
        return item.variable
    if known := trace.guards.find(item):
        return known.variable
    if trust.is_value(item) or isinstance(item, trust.SINGLETONS):
        return script.constant(item)
    if type(item) is np.ndarray and not item.dtype.hasobject:
        return script.constant(probing.read_only(item.copy()))
    if isinstance(item, types.MethodType):
        parts = (expression(trace, part) for part in (item.__func__, item.__self__))
        return script.call(types.MethodType, *parts)
    if found := script.container(item, lambda part: expression(trace, part)):
        return found
    raise NotAtHand


def real(trace: Trace, item: object) -> Any:
    """Return what `expression` gives in the call being traced."""
    if isinstance(item, types.MethodType):
        return types.MethodType(real(trace, item.__func__), real(trace, item.__self__))
    known = trace.guards.find(item)
    return item.value if isinstance(item, InputNumber) else known.real if known else item


def call(trace: Trace, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Return the result of a pure call on arrays that change; or MISSING, for any other call."""

    def copied(item: object) -> Any:
        copy = direct_calls.rebuilt(trace, item, copied)
        return item if copy is None else copy

    parts = direct_calls.leaves(trace, (args, kwargs))
    if not any(isinstance(part, np.ndarray) for part in parts):
        return MISSING
    args, kwargs = copied((args, kwargs))
    parts = list(parts_of((args, kwargs)))
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    others = [part for part in parts if not isinstance(part, np.ndarray)]
    if not all(isinstance(x, (InputNumber, type)) or trust.is_value(x) for x in others) or not all(
        map(_is_plain, arrays)
    ):
        return MISSING
    is_changing = [trace.guards.is_changing(x) for x in arrays if trace.is_outside(x)]
    is_changing += [isinstance(x, InputNumber) for x in others]
    if not is_changing:
        return MISSING
    script, write = trace.script, functools.partial(expression, trace)
    outside = [known for known in map(trace.guards.find, arrays) if known]
    path = f"{function.__name__.strip('_')}({', '.join(known.path for known in outside)})"
    for known in outside:
        script.require(f"not {known.variable}.dtype.hasobject", known.path)
    given, named = replaced((args, kwargs), functools.partial(real, trace))
    if (error := _error_of(function, *given, **named)) is not None:
        if not any(is_changing) or "read-only" in str(error):
            return MISSING
        # Other values may not raise, and must not share the fate of these.
        script.require(script.application(_error_of, (function, *args), kwargs, write), path)
        raise error
    result = probing.quietly(function, *given, **named)
    own = [array for array in arrays if not trace.is_outside(array)]
    if trust.is_iterator(result) or _is_view(result, own):
        return MISSING
    # Work on what has never changed is done once; but a view must be of the array itself.
    if not any(is_changing) and not _is_view(result, arrays):
        return MISSING
    return trace.guards.computed(script.application(function, args, kwargs, write), result, path)


def _is_plain(array: np.ndarray) -> bool:
    """Return whether NumPy runs none of the user's code when it computes with `array`."""
    return type(array) in (np.ndarray, np.memmap) and not array.dtype.hasobject


def _error_of(
    function: Callable[..., object], /, *args: object, **kwargs: object
) -> Exception | None:
    """Return what a call raises if it may change no array, as one that writes to ``out`` would."""
    given, named = replaced(
        (args, kwargs), lambda x: probing.read_only(x) if isinstance(x, np.ndarray) else x
    )
    try:
        probing.quietly(function, *given, **named)
    except Exception as error:
        return error
    return None


def _is_view(result: object, arrays: list[np.ndarray]) -> bool:
    made = (part for part in parts_of(result) if isinstance(part, np.ndarray))
    return any(np.may_share_memory(a, b) for a in made for b in arrays)


def as_array(trace: Trace, item: Any) -> Any:
    """Return an outside list of like numbers, if it changes, as an array. Leave anything else."""
    known = trace.guards.find(item) if type(item) is list else None
    if known is None or set(map(type, item)) not in _PLAIN_ITEMS:
        return item
    if not trace.side_effects.items(known).is_untouched:
        return item
    if not trace.policy.has_changed(f"the items of {known.path}", tuple(item)):
        return item
    array, script = np.array(item), trace.script
    if not _is_plain(array):
        return item
    trace.guards.tell_apart(item)
    kinds = script.constant({type(item[0])})
    script.require(f"set(map(type, {known.variable})) == {kinds}", f"the items of {known.path}")
    return trace.guards.computed(script.call(np.array, known.variable), array, known.path)


def as_index(trace: Trace, index: object) -> Any:
    """Return a tensor's index, with an input of the graph for each list or array that changes."""
    if type(index) is tuple:
        return tuple(as_index(trace, part) for part in index)
    if isinstance(index, Later) and isinstance(index.example, np.ndarray) and index.example.ndim:
        found = later_in_graph.as_tensor(index)
        return index if found is None else found
    array = as_array(trace, index)
    known = trace.guards.find(array) if type(array) is np.ndarray else None
    if known is None or array.dtype.name not in ("int32", "int64", "bool") or not array.ndim:
        return index
    if not array.dtype.isnative or not trace.guards.is_changing(array):
        return index
    return trace.tensors.array_input(known, trace.working_device)
