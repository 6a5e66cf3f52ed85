"""The traces of one function: finding the one whose guards pass, and making another."""

from __future__ import annotations

import inspect
import types
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from oarlock.eager.core.modes import ModeContext, current_modes, mode
from oarlock.ir.errors import TraceError, user_line
from oarlock.tracer.interpreter import calls
from oarlock.tracer.replay.finishing import Capture, Finisher
from oarlock.tracer.state import trust
from oarlock.tracer.state.script import Replay
from oarlock.tracer.state.tensor_inputs import NeedsExactViews
from oarlock.tracer.state.trace import Args, Kwargs, Trace

MOST_TRACES = 32
# Later traces wait until their shapes come again, and are interpreted until they are in use.
TRACES_COMPILED_AT_ONCE = 4
# A function that was never captured is not traced again after failing this often.
_MOST_FRUITLESS_TRACES = 4
_SHAPES_REMEMBERED = 1024


class Entry(NamedTuple):
    """One trace: a capture, or the reason why calls that pass its guards run eagerly."""

    replay: Replay
    cause: str | None  # What had changed since the trace before this one.
    capture: Capture | None
    refusal: Exception | None


class TraceCache:
    """The entries of one function, the most recently used first."""

    def __init__(self, *, compile_at_once: bool) -> None:
        self.entries: list[Entry] = []
        self.history: list[Entry] = []
        # How many calls ran eagerly because their shapes were new.
        self.calls_passed_over = 0
        self._compile_at_once = compile_at_once
        self._shapes_seen: set[Hashable] = set()
        self._numbers_seen: dict[str, Any] = {}

    @property
    def is_full(self) -> bool:
        """Whether no more traces are made."""
        return len(self.history) >= MOST_TRACES

    @property
    def is_hopeless(self) -> bool:
        """Whether tracing has failed often, and has never worked."""
        history = self.history
        return len(history) >= _MOST_FRUITLESS_TRACES and not any(
            entry.capture for entry in history
        )

    def passes_over(self, shapes: Hashable) -> bool:
        """Return whether to leave a call untraced: a trace costs many calls, and needs reuse."""
        if shapes in self._shapes_seen:
            return False
        if len(self._shapes_seen) >= _SHAPES_REMEMBERED:
            self._shapes_seen.clear()
        self._shapes_seen.add(shapes)
        is_late = len(self.history) >= TRACES_COMPILED_AT_ONCE
        self.calls_passed_over += is_late
        return is_late

    def add(self, entry: Entry) -> None:
        """Keep an entry. Other threads may be going through the old list."""
        self.entries = [entry, *self.entries]
        self.history.append(entry)

    def promote(self, entry: Entry) -> None:
        """Try this entry first from now on."""
        self.entries = [entry, *(other for other in self.entries if other is not entry)]

    def trace(self, function: Any, args: Args, kwargs: Kwargs, cause: str | None) -> Entry:
        """Trace one call, which changes nothing outside the trace."""
        try:
            return self._trace(function, args, kwargs, cause, exact_views=False)
        except NeedsExactViews:
            return self._trace(function, args, kwargs, cause, exact_views=True)

    def _trace(
        self,
        function: Any,
        args: Args,
        kwargs: Kwargs,
        cause: str | None,
        *,
        exact_views: bool,
    ) -> Entry:
        trace, modes = (
            Trace(calls.call, self._numbers_seen, exact_views=exact_views),
            current_modes(),
        )
        trace.user_line = user_line()
        script = trace.script
        subject = "no_grad, auto_cast, a flag, the default dtype or the default device"
        script.require(f"{script.constant(current_modes)}() == {script.constant(modes)}", subject)
        compile_at_once = self._compile_at_once and len(self.history) < TRACES_COMPILED_AT_ONCE
        try:
            with (
                ModeContext("grad_enabled", mode.grad_enabled),
                ModeContext("autocast", mode.autocast),
                ModeContext("keeper", mode.keeper),
                ModeContext("recorder", trace),
            ):
                result = trace.call(*_read_call(trace, function, args, kwargs))
                if current_modes() != modes:
                    raise trace.refusal("The function leaves a mode switched.", "Use a with block.")
                if trace.pending_cleanups:
                    raise trace.refusal("A generator is left inside a with or a try block.")
                capture = Finisher(trace).finish(result, compile_at_once=compile_at_once)
            return Entry(capture.replay, cause, capture, None)
        except NeedsExactViews:
            raise
        except RecursionError:
            refusal: Exception = trace.refusal(
                "Calls nest too deeply.",
                "Make a recursion a loop, or raise sys.setrecursionlimit().",
            )
        except TraceError as error:
            refusal = (
                type(error)(*error.args)
                if hasattr(error, "line") or isinstance(error, trust.RunEagerly)
                else trace.refusal(str(error))
            )
        except Exception as error:
            raised = error.error if isinstance(error, trust.Raised) else error
            refusal = Interrupted(
                *trace.refusal(f"The trace ended at {type(raised).__name__}: {raised}").args
            )
        return Entry(script.compile_refusal(), cause, None, refusal)


class Interrupted(TraceError):
    """An exception ended the trace. If it is the user's, the eager call raises it again."""


def _read_call(trace: Trace, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Args, Kwargs]:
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


def _parameter_names(function: Any) -> Sequence[str]:
    """Return the names of the arguments that a call of `function` gives by position."""
    code = getattr(function, "__code__", None) if inspect.isroutine(function) else None
    skipped = isinstance(function, types.MethodType)
    return code.co_varnames[skipped : code.co_argcount] if code else ()
