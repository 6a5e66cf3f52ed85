"""Error classes, and the user's line that an error or a node belongs to.

Mistakes in shapes, dtypes and indices raise the built-in classes that Paddle raises.
"""

from __future__ import annotations

import dis
import linecache
import sys
from types import FrameType
from typing import NamedTuple, TypeVar

__tracer_trusts__ = True

_Error = TypeVar("_Error", bound=BaseException)


class SourceLine(NamedTuple):
    """A line of the user's program."""

    file: str
    number: int
    function: str
    layer: str = ""  # The path to the layer that was being called, if it is known.

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}, in {self.function}" + (f"\n    {text}" if text else "")


class TraceError(RuntimeError):
    """Something cannot be recorded into a graph."""


class UnknownSizeError(TraceError):
    """Python asked for the number behind a size that is not known yet."""


class NotFiniteError(FloatingPointError, RuntimeError):
    """An operation made a NaN or an infinity while ``FLAGS_check_nan_inf`` was set."""


class AxisError(ValueError, IndexError):
    """An axis is out of range. Paddle's class for that depends on the function."""


class EquationError(ValueError, AssertionError):
    """An einsum equation is malformed, or does not fit its operands."""


def is_own_module(name: str) -> bool:
    """Return whether the module of this name is a part of Oarlock."""
    return name == "oarlock" or name.startswith("oarlock.")


def is_importing_from(depth: int) -> bool:
    """Return whether the code this many frames above the caller is at a ``from ... import``."""
    frame = sys._getframe(depth + 1)
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "IMPORT_FROM"


def user_line() -> SourceLine | None:
    """Return the innermost line on the stack that is not Oarlock's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_own_module(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    if frame is None:
        return None
    return SourceLine(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def locate(error: _Error, line: SourceLine | None) -> _Error:
    """Put `line` before the message of `error`, unless it names a line already."""
    if line is not None and len(error.args) == 1 and not hasattr(error, "line"):
        vars(error)["line"] = line
        error.args = (f"{line}\n{error.args[0]}",)
    return error
