"""Taking the tracer's frames out of a traceback, so that it reads as the eager one does."""

from __future__ import annotations

from types import TracebackType

from oarlock.ir.errors import TraceError
from oarlock.tracer.splits import rewriting

_PACKAGE = __name__.rpartition(".")[0] + "."


def hide_tracer(error: BaseException) -> None:
    """Shorten the traceback of `error`, unless the tracer itself went wrong."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    if entries and _is_tracers(entries[-1]) and not isinstance(error, TraceError):
        return
    kept: TracebackType | None = None
    in_piece = False
    for entry in reversed(entries):
        code = entry.tb_frame.f_code
        if _is_tracers(entry):
            in_piece |= code.co_name == "run_piece"
        elif in_piece and rewriting.RUN in code.co_freevars:
            in_piece = False  # The piece stands for its driver.
        else:
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept


def _is_tracers(entry: TracebackType) -> bool:
    return entry.tb_frame.f_globals.get("__name__", "").startswith(_PACKAGE)
