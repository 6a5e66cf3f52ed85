"""Letting the exception of a signal's handler, such as a timeout, through to the caller.

Python raises it at whatever line is running. The tracer catches exceptions in many places, and
would take this one for a failed guard, for an arm that raises, or for the end of a trace.
"""

from __future__ import annotations

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from oarlock.eager.core.modes import ModeContext
from oarlock.tracer.state import trust

_SIGNALS = tuple(signal.valid_signals())


def is_from_handler(error: BaseException) -> bool:
    """Return whether an exception in a replay came from the user's code, which it never calls."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return any(trust.is_users_module(name) and name.split(".")[0] != "numpy" for name in modules)


class _Escape(BaseException):
    """Carries a handler's exception past every ``except Exception``."""


class _Relay:
    """Stands in for a handler, which it runs on real tensors."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler, self.is_on = handler, True

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            with ModeContext("recorder", None):
                self.handler(number, frame)
        except Exception as error:
            if self.is_on:
                raise _Escape(error) from None
            raise


@contextlib.contextmanager
def relayed() -> Iterator[None]:
    """Make what a handler raises inside this block come out of it, whatever catches exceptions."""
    relays: dict[int, _Relay] = {}
    is_main = threading.current_thread() is threading.main_thread()
    try:
        try:
            for number in _SIGNALS if is_main else ():
                handler = signal.getsignal(number)
                if callable(handler) and handler is not signal.default_int_handler:
                    relays[number] = _Relay(handler)
                    signal.signal(number, relays[number])
            yield
            return
        finally:
            _restore(relays)
    except _Escape as escape:
        _restore(relays)  # The signal may have cut the first attempt short.
        (error,) = escape.args
    raise error


def _restore(relays: dict[int, _Relay]) -> None:
    for relay in relays.values():
        relay.is_on = False
    for number, relay in relays.items():
        handler = relay.handler
        if signal.getsignal(number) is relay:
            signal.signal(number, handler)
