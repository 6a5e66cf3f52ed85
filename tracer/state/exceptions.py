"""The exceptions that end a trace, or that carry one of the user's through the interpreter."""

from __future__ import annotations

from oarlock.ir.errors import TraceError


class Raised(Exception):
    """An exception that the eager function would raise here too, so that its `try` may catch it.

    Any other exception may be an artefact of tracing, and ends the trace.
    """

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


class RunEagerly(TraceError):
    """The trace met a function marked `not_to_static`: what the user asked for, and no fault."""


class NeedsValue(TraceError):
    """Python needs a value that only a run of the graph gives."""


class Interrupted(TraceError):
    """An exception ended the trace. If it is the user's, the eager call raises it again."""


class NeedsExactViews(Exception):
    """Outside views of one storage were taken for separate tensors, and one is written to."""
