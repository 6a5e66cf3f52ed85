"""Functions that look something up, which the guards call for real before each run.

Those are `inspect.signature`, and whatever `functools.lru_cache` wraps. Calling the cache itself
keeps all that it means: one object for equal arguments, even after its sources have changed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.assumptions import assuming
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import direct_calls, earlier
from oarlock.tracer.state.later_values import Later, parts_of, replaced
from oarlock.tracer.state.trace import Args, Kwargs, Trace

CACHE = type(functools.lru_cache(print))


def call(function: Any, trace: Trace, /, *args: Any, **kwargs: Any) -> Any:
    """Return the result of a lookup, as an outside object."""

    def copied(item: object) -> Any:
        if isinstance(item, Later):
            return direct_calls.plain(trace, item)
        copy = direct_calls.rebuilt(trace, item, copied) if type(item) in (tuple, dict) else None
        return item if copy is None else copy

    is_cache = isinstance(function, CACHE)
    name = (function.__wrapped__ if is_cache else function).__name__
    args, kwargs = copied((args, kwargs))
    given = (mode.grad_enabled, mode.autocast), function, args, kwargs
    try:
        if any(isinstance(part, Tensor) for part in parts_of((args, kwargs))):
            raise earlier.NotAtHand
        named = (earlier.expression(trace, part) for part in (args, kwargs))
        text = trace.script.call(_look_up, *map(trace.script.constant, given[:2]), *named)
    except earlier.NotAtHand:
        raise trace.refusal(
            f"{name}() is given a tensor, or an object that the function made.",
            "Call it outside the function, and pass in what it gives.",
        ) from None
    args, kwargs = replaced((args, kwargs), functools.partial(earlier.real, trace))
    if is_cache:
        trace.guards.constant(function, name)
        _require_pure(trace, function.__wrapped__, args, kwargs)
    with assuming(None):
        result = _look_up(*given[:2], args, kwargs)
    if result is MISSING:
        raise trace.refusal(f"{name}() raises an exception.")
    return trace.guards.read(text, result, f"{name}()")


def _look_up(
    modes: tuple[bool, Any], function: Callable[..., object], args: Args, kwargs: Kwargs
) -> Any:
    outer = mode.recorder, mode.grad_enabled, mode.autocast
    mode.recorder, (mode.grad_enabled, mode.autocast) = None, modes
    try:
        return function(*args, **kwargs)
    except Exception:
        return MISSING  # The guard fails, and the exception is raised again at its own line.
    finally:
        mode.recorder, mode.grad_enabled, mode.autocast = outer


def _require_pure(
    trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> None:
    """Refuse a function for which it would matter that it runs before the lines above it."""
    trial = trace.sibling()
    try:
        with ModeContext("recorder", trial), assuming(trial.sizes):
            callee, given, named = trial.guards.read("call", (function, args, kwargs), "the cache")
            trial.call(callee, given, dict(trial.side_effects.contents(named)))
            effects = trial.has_python_effects()
    except RecursionError:
        raise
    except Exception as error:
        raise trace.refusal(f"A cached function cannot be followed:\n{error}") from None
    if effects or trial.tensors.all or trial.side_effects.has_read(trace.side_effects):
        raise trace.refusal(
            f"{function.__name__}() is cached, and has effects or reads state that changes.",
            "Call it outside the function, and pass in what it gives.",
        )
