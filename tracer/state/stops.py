"""Where, in the converted function itself, a trace came to an end."""

from __future__ import annotations

import ast
from typing import NamedTuple

from oarlock.tracer.state.exceptions import (
    NeedsValue,
)


class Stop(NamedTuple):
    """The innermost statement and expression that were under way; neither, after the last line."""

    statement: ast.stmt | None = None
    expression: ast.expr | None = None
    # Whether all that it lacked was a value that exists once the lines before it have run.
    needs_value: bool = False


class Stops:
    """Hears of each exception that passes through the outermost frame."""

    def __init__(self) -> None:
        self._error: BaseException | None = None
        self._stop = Stop()
        # Whether Python has read a tensor; and whether it had when this frame made its last call.
        self.has_read = self._had_read = False

    def will_call(self) -> None:
        """Note that the frame is about to make a call."""
        self._had_read = self.has_read

    def note(self, error: BaseException, node: ast.stmt | ast.expr) -> None:
        """Note that `error` came out of `node`."""
        if error is not self._error:
            is_callees = isinstance(node, ast.Call) and not self._had_read
            lacks = isinstance(error, NeedsValue) and not is_callees or isinstance(node, ast.Name)
            expression = node if isinstance(node, ast.expr) else None
            self._error, self._stop = error, Stop(None, expression, lacks)
        if self._stop.statement is None and isinstance(node, ast.stmt):
            self._stop = self._stop._replace(statement=node)

    def of(self, error: BaseException) -> Stop:
        """Return where the exception that ended the trace came from."""
        stop, self._error = self._stop if error is self._error else Stop(), None
        return stop
