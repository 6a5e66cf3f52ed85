"""Making one call: through a trace that fits, through a new one, or in pieces."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import CodeType
from typing import Any

from oarlock.eager.core.modes import mode
from oarlock.ir.errors import TraceError, locate, user_line
from oarlock.tracer.cache import MOST_TRACES, Entry, TraceCache
from oarlock.tracer.specs import SeenSpecs, open_axes
from oarlock.tracer.split_call import Callees, SplitCall, splittable, unwrapped
from oarlock.tracer.state import signals
from oarlock.tracer.state.exceptions import (
    Interrupted,
    RunEagerly,
)
from oarlock.tracer.state.script import Miss
from oarlock.tracer.state.stops import Stop
from oarlock.tracer.state.trace import Args, Kwargs

# Each split of a piece or a callee is a level, and takes a few frames of the stack.
_MOST_NESTED_SPLITS = 48
_MOST_NEW_IN_A_ROW = 8
_RARE_WAYS = (
    "Look for an exception that it catches, a variable whose type a tensor decides, or results "
    "that share memory."
)


class FallbackWarning(UserWarning):
    """A converted function, or a part of it, runs eagerly."""


class _Switch:
    is_on = True


switch = _Switch()


class Runner:
    """Calls functions through one cache of traces, or else split into pieces."""

    def __init__(
        self,
        name: str,
        *,
        full_graph: bool,
        is_automatic: bool = False,
        ancestors: tuple[Hashable, ...] = (),
    ) -> None:
        self.name, self.full_graph = name, full_graph
        self.cache = TraceCache()
        self._ancestors, self._new_part = ancestors, functools.partial(_new_part, ancestors)
        # By the function's code and the place. None means that it cannot be split.
        self.splits: dict[tuple[CodeType | None, Stop | None], SplitCall | None] = {}
        self.callees = Callees(self._new_part)
        self.seen_specs = SeenSpecs()
        self.input_spec: Sequence[object] = ()
        self._has_warned = is_automatic
        self._new_in_a_row = 0  # How many of the latest calls each needed a trace.

    def run(self, function: Callable[..., object], args: Args, kwargs: Kwargs) -> object:
        """Return ``function(*args, **kwargs)``."""
        cache, cause = self.cache, None
        for entry in cache.entries:
            outcome = entry.replay(function, args, kwargs)
            if type(outcome) is Miss and outcome.changed is not None:
                cause = cause or outcome.changed
                continue
            self._new_in_a_row = 0
            if cause is not None:
                cache.promote(entry)
            if type(outcome) is Miss or entry.capture is None:
                return self._run_refused(entry, function, args, kwargs)
            return outcome
        if cache.is_full:
            reason = f"it was traced {MOST_TRACES} times, because {cause} keeps changing."
            if self.full_graph:
                message = f"{self.name} is not traced again: {reason}"
                message += f" Keep that fixed, or make it a tensor.\n{self._remedy}"
                raise locate(TraceError(message), user_line())
            self._warn("runs eagerly", reason)
            if self._ancestors[-1:] == (None,):  # The layers of a piece may still be captured.
                function, args, kwargs = self._split(None, function, args, kwargs)
            return function(*args, **kwargs)
        if cache.has_given_up and not self.full_graph:
            return self._run_refused(cache.entries[0], function, args, kwargs)
        self.seen_specs.note(args, kwargs)
        with signals.relayed():
            entry = cache.trace(
                function,
                args,
                kwargs,
                cause,
                open_axes(self.input_spec, function, args, kwargs),
                self.full_graph,
                self._volatile_cause(cause),
            )
        if isinstance(entry.refusal, Interrupted) and not self._ancestors:
            # If the eager call raises too, there is nothing to remember.
            result = function(*args, **kwargs)
            cache.add(entry)
            self._warn("runs eagerly in part", entry.refusal)
            return result
        cache.add(entry)
        if entry.capture:
            with signals.relayed():  # The first run compiles, and forgives errors of its cache.
                result = entry.replay(function, args, kwargs)
            if type(result) is not Miss:
                return result
        return self._run_refused(entry, function, args, kwargs)

    def _volatile_cause(self, cause: str | None) -> str | None:
        """Note that a call needs a new trace. Return the cause, if traces never get used again."""
        self._new_in_a_row += 1
        # A part has less patience, since the traces of what holds it have shown the same.
        most = _MOST_NEW_IN_A_ROW // 2 if self._ancestors else _MOST_NEW_IN_A_ROW
        if self.full_graph or self._new_in_a_row <= most:
            return None
        return cause if all(entry.cause == cause for entry in self.cache.history[-2:]) else None

    def _run_refused(
        self, entry: Entry, function: Callable[..., object], args: Args, kwargs: Kwargs
    ) -> Any:
        refusal = entry.refusal
        if refusal is None:
            # A check failed. The eager call raises the error, after the effects that precede it.
            result = function(*args, **kwargs)
            if self.full_graph:
                reason = f"with these values, it takes a way that its graph lacks. {_RARE_WAYS}"
                self._warn("runs eagerly", reason)
            return result
        if self.full_graph and not isinstance(refusal, Interrupted):
            raise type(refusal)(f"{refusal}\n{self._remedy}")
        driver, args, kwargs = self._split(entry.stop, function, args, kwargs)
        if not self._has_warned and not isinstance(refusal, RunEagerly):
            is_split = any(self.splits.values())
            self._warn("is split, and a part runs eagerly" if is_split else "runs eagerly", refusal)
        return driver(*args, **kwargs)

    def _split(
        self, stop: Stop | None, function: Callable[..., object], args: Args, kwargs: Kwargs
    ) -> tuple[Any, Args, Kwargs]:
        """Return the call that does the work of this one, split at `stop` if that can be done."""
        plain, given, named = unwrapped(function, args, kwargs)
        key = getattr(plain, "__code__", None), stop
        if key not in self.splits:
            is_possible = len(self._ancestors) < _MOST_NESTED_SPLITS and splittable(plain)
            split = SplitCall(plain, stop, self.callees, self._new_part) if is_possible else None
            self.splits[key] = split
        split = self.splits[key]
        return (split.driver(plain), given, named) if split else (function, args, kwargs)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Like `run`, for a piece or a callee, before which Python may have switched a mode."""
        if mode.recorder is None and switch.is_on:
            return self.run(function, args, kwargs)
        return function(*args, **kwargs)

    def parts(self) -> list[Runner]:
        """Return the runners of this function's pieces, and of what its drivers have called."""
        pieces = [piece for split in self.splits.values() if split for piece in split.pieces]
        return [*pieces, *filter(None, self.callees.converters.values())]

    @property
    def _remedy(self) -> str:
        return f"Or pass full_graph=False, to let that part of {self.name} run eagerly."

    def _warn(self, outcome: str, reason: object) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"{self.name} {outcome} (jit.explain tells more):\n{reason}"
            line = user_line()
            warnings.warn_explicit(message, FallbackWarning, *(line[:2] if line else ("", 0)))


def _new_part(ancestors: tuple[Hashable, ...], name: str, identity: Hashable) -> Runner | None:
    # A recursion goes on in Python, or each level would be traced, and would take more stack.
    if identity is not None and identity in ancestors:
        return None
    return Runner(name, full_graph=False, is_automatic=True, ancestors=(*ancestors, identity))
