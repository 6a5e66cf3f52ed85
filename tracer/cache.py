"""The traces of one function: finding the one whose guards pass, and making another."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.eager.core.modes import ModeContext, current_modes, mode
from oarlock.ir.assumptions import assuming
from oarlock.ir.errors import TraceError, user_line
from oarlock.tracer.interpreter import calls
from oarlock.tracer.replay.finishing import Capture, Finisher
from oarlock.tracer.state.exceptions import (
    Interrupted,
    NeedsExactViews,
    NeedsValue,
    Raised,
    RunEagerly,
)
from oarlock.tracer.state.policy import Policy
from oarlock.tracer.state.script import Replay
from oarlock.tracer.state.stops import Stop
from oarlock.tracer.state.trace import Args, Kwargs, Trace

MOST_TRACES = 32
# A function that was never captured is not traced again after failing this often.
_MOST_FAILED_TRACES = 4


class Entry(NamedTuple):
    """One trace: a capture, or the reason why calls that pass its guards are split."""

    replay: Replay
    cause: str | None  # What had changed since the trace before this one.
    capture: Capture | None
    refusal: Exception | None
    # The axes that are symbols, and for each number that is pinned, the line or the reason.
    symbols: Sequence[str] = ()
    pins: Mapping[str, object] = {}
    stop: Stop = Stop()  # Where the refusal came from.


class TraceCache:
    """The entries of one function, the most recently used first."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.history: list[Entry] = []
        self._seen: dict[str, Any] = {}

    @property
    def is_full(self) -> bool:
        """Whether no more traces are made."""
        return len(self.history) >= MOST_TRACES

    @property
    def has_given_up(self) -> bool:
        """Whether tracing has failed often, and has never worked."""
        history = self.history
        return len(history) >= _MOST_FAILED_TRACES and not any(entry.capture for entry in history)

    def add(self, entry: Entry) -> None:
        """Keep an entry. Other threads may be going through the old list."""
        self.entries = [entry, *self.entries]
        self.history.append(entry)

    def promote(self, entry: Entry) -> None:
        """Try this entry first from now on."""
        self.entries = [entry, *(other for other in self.entries if other is not entry)]

    def trace(
        self,
        function: Callable[..., object],
        args: Args,
        kwargs: Kwargs,
        cause: str | None,
        declared_axes: Mapping[int, Collection[int]],
        wants_whole: bool,
        volatile: str | None,
    ) -> Entry:
        """Trace one call, which changes nothing outside the trace.

        What cannot be captured for every size may be for one, so a refusal is followed by attempts
        that leave less open.
        """
        policy = Policy(self._seen, declared_axes, wants_whole=wants_whole, volatile=volatile)
        pins: dict[str, object] = {}
        general = None
        while True:
            trace = Trace(calls.call, policy)
            try:
                entry = self._trace(trace, function, args, kwargs, cause)
            except NeedsExactViews:
                policy = policy._replace(exact_views=True)
                continue
            axes = [symbol.path for symbol in trace.sizes.symbols.values() if symbol.is_axis]
            if entry.capture is not None:
                return entry._replace(symbols=axes, pins=trace.sizes.pins | pins)
            if trace.has_rolled:
                policy = policy._replace(rolls_loops=False)
                pins["the count of a loop"] = entry.refusal
            elif policy.has_symbols and trace.sizes.symbols:
                policy = policy._replace(rolls_loops=False, has_symbols=False)
                general, pins = entry, {"every size": entry.refusal}
            else:
                # If fixed sizes did not help, other sizes need not be tried.
                return general if general and str(general.refusal) == str(entry.refusal) else entry

    def _trace(
        self,
        trace: Trace,
        function: Callable[..., object],
        args: Args,
        kwargs: Kwargs,
        cause: str | None,
    ) -> Entry:
        modes = current_modes()
        trace.user_line = user_line()
        script = trace.script
        subject = "no_grad, auto_cast, a flag, the default dtype or the default device"
        script.require(f"{script.constant(current_modes)}() == {script.constant(modes)}", subject)
        try:
            with (
                ModeContext("grad_enabled", mode.grad_enabled),
                ModeContext("autocast", mode.autocast),
                ModeContext("keeper", mode.keeper),
                ModeContext("recorder", trace),
                assuming(trace.sizes),
            ):
                result = trace.call(*_read_call(trace, function, args, kwargs))
                if current_modes() != modes:
                    raise trace.refusal("The function leaves a mode switched.", "Use a with block.")
                if trace.pending_cleanups:
                    raise trace.refusal("A generator is left inside a with or a try block.")
                capture = Finisher(trace).finish(result)
            return Entry(capture.replay, cause, capture, None)
        except NeedsExactViews:
            raise
        except RecursionError as error:
            stop = trace.stops.of(error)
            refusal: Exception = trace.refusal(
                "Calls nest too deeply.",
                "Make a recursion a loop, or raise sys.setrecursionlimit().",
            )
        except TraceError as error:
            stop = trace.stops.of(error)
            refusal = (
                (TraceError if isinstance(error, NeedsValue) else type(error))(*error.args)
                if hasattr(error, "line") or isinstance(error, RunEagerly)
                else trace.refusal(str(error))
            )
        except Exception as error:
            stop = trace.stops.of(error)
            raised = error.error if isinstance(error, Raised) else error
            refusal = Interrupted(*trace.refusal(f"The trace ended at {_shown(raised)}").args)
        return Entry(script.compile_refusal(), cause, None, refusal, stop=stop)


def _shown(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except NeedsValue:  # Its message shows a tensor.
        return type(error).__name__


def _read_call(
    trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> tuple[object, Args, Kwargs]:
    """Guard the arguments first, since they are what most often changes, and then the function."""
    script, read, names = trace.script, trace.guards.read, _parameter_names(function)
    keywords = f"list(kwargs) == {script.constant(list(kwargs))}" if kwargs else "not kwargs"
    script.require(f"len(args) == {len(args)} and {keywords}", "which arguments are given")
    given = tuple(
        read(f"args[{i}]", item, names[i] if i < len(names) else f"args[{i}]")
        for i, item in enumerate(args)
    )
    named = {
        key: read(f"kwargs[{script.constant(key)}]", item, key) for key, item in kwargs.items()
    }
    path = (
        "self" if not isinstance(function, (types.FunctionType, types.MethodType)) else "function"
    )
    return read("function", function, path), given, named


def _parameter_names(function: Callable[..., object]) -> Sequence[str]:
    """Return the names of the arguments that a call of `function` gives by position."""
    code = getattr(function, "__code__", None) if inspect.isroutine(function) else None
    skipped = isinstance(function, types.MethodType)
    return code.co_varnames[skipped : code.co_argcount] if code else ()
