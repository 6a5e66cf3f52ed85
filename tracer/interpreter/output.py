"""`print`, logging, warnings and writes to open files, which go into the journal.

Nothing that the function does next can depend on them, so they wait for the graph's results.
"""

from __future__ import annotations

import functools
import io
import logging
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, SupportsInt

import numpy as np

from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import SourceLine, is_own_module
from oarlock.tracer.interpreter import attributes, direct_calls, later
from oarlock.tracer.state import trust
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.trace import Trace

_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
LOGGERS = [getattr(owner, name) for owner in (logging, logging.Logger) for name in _LEVELS]
TEXT_FILES = (io.TextIOWrapper, io.StringIO)


def _shown(trace: Trace, item: object) -> object:
    """Return what stands for an argument of which only ``str()`` is taken."""
    is_own = any(attributes.user_method(trace, item, name) for name in ("__str__", "__repr__"))
    return later.frozen(trace, trace.call(str, (item,)) if is_own else item)


def _require_open(trace: Trace, file: object, name: str) -> None:
    """Refuse a file that the replay might fail to write to, or write to out of order."""
    known = trace.guards.find(file)
    if known is None or trust.overridden(file, ["write", "flush"]):
        raise trace.refusal(f"{name} writes to an object whose write() is Python code.")
    if isinstance(file, io.IOBase):
        is_open = f"(not {known.variable}.closed and {known.variable}.writable())"
        if not trace.guards.read(is_open, not file.closed and file.writable(), known.path):
            raise ValueError(f"{known.path} is not open for writing.")


def print_(trace: Trace, *args: object, **options: object) -> None:
    """Follow `print`."""
    file = options.pop("file", None)
    if file is None:
        file = trace.side_effects.written(vars(sys), "stdout")
    if file is not None and file is not sys.stdout:
        _require_open(trace, file, "print()")
    shown = tuple(_shown(trace, item) for item in args)
    trace.journal.add("print()", print, shown, direct_calls.plain(trace, options) | {"file": file})


def write(
    trace: Trace, method: Callable[..., object], file: object, *args: Any
) -> Later | int | None:
    """Follow `write` or `flush` of a text file."""
    name = f"{method.__name__}()"
    _require_open(trace, file, name)
    if [attributes.type_of(item) for item in args] != [str] * (name == "write()"):
        raise TypeError(f"{name} was called with the wrong arguments.")
    trace.journal.add(name, method, (file, *args), {})
    return Later(len, args, {}, 1) if args and isinstance(args[0], Later) else _count(*args)


def _count(text: str | None = None) -> int | None:
    return None if text is None else len(text)


def log(function: Callable[..., object], trace: Trace, /, *args: object, **options: Any) -> None:
    """Follow one of `LOGGERS`."""
    call = _from_users_line(trace, int(options.pop("stacklevel", 1)))
    if any(options.get(name) not in (None, False) for name in ("exc_info", "stack_info")):
        raise trace.refusal("A log record shows a stack, and a graph has none.")
    logger = args[:1] if args and isinstance(args[0], logging.Logger) else ()
    if logger and not trace.is_outside(logger[0]):
        raise trace.refusal("A logger is made.", "Make it outside the function.")
    given = later.frozen(trace, args[len(logger) :])
    # A record keeps its arguments, and a handler may show them after the array has changed.
    given = tuple(_copied(item) for item in given)
    trace.journal.add("A logger", call, (function, *logger, *given), later.frozen(trace, options))


def _copied(item: object) -> Any:
    return Later(np.copy, (item,), {}, item) if isinstance(item, np.ndarray) else item


def warn(
    trace: Trace,
    message: object,
    category: Any = None,
    stacklevel: SupportsInt = 1,
    source: object = None,
) -> None:
    """Follow `warnings.warn`."""
    if isinstance(message, Warning) and not trust.overridden(message, ["__init__", "__str__"]):
        category, parts = type(message), message.args
        message = parts[0] if len(parts) == 1 and not trace.is_outside(message) else message
    category = UserWarning if category is None else category
    if isinstance(message, (Warning, Tensor)) or source is not None:
        raise trace.refusal(f"warn() is given {trust.describe(message)}.", "Give it text.")
    if not issubclass(category, Warning):
        raise TypeError("category must be a Warning subclass")
    test = trace.script.call(_may_raise, trace.script.constant(category))
    if trace.guards.read(test, _may_raise(category), "the filters of warnings"):
        raise trace.refusal("A filter may turn this warning into an exception.")
    call = _from_users_line(trace, int(stacklevel))
    trace.journal.add("warn()", call, (warnings.warn, _shown(trace, message), category), {})


def _may_raise(category: type[Warning]) -> bool:
    for action, text, kind, module, line in warnings.filters:
        if issubclass(category, kind):
            if action == "error" or not (text or module or line):
                return action == "error"
    return False


def _from_users_line(trace: Trace, level: int) -> Callable[..., object]:
    """Return what makes a call as if from the frame that `stacklevel` means eagerly."""
    caller = trace.caller
    assert caller is not None
    frames = [*(frame for frame in trace.frames if frame is not caller), caller]
    if level > len(frames):
        return functools.partial(_call_from_outside, level - len(frames))
    frame = frames[-max(level, 1)]
    return _caller(frame.source_line, frame.namespace)


def _call_from_outside(level: int, /, *args: object, **kwargs: object) -> None:
    frame = sys._getframe()
    while level and frame.f_back is not None:
        frame = frame.f_back
        level -= not is_own_module(frame.f_globals.get("__name__", ""))
    line = SourceLine(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
    _caller(line, frame.f_globals)(*args, **kwargs)


_CALL = (lambda function, /, *args, **kwargs: function(*args, **kwargs)).__code__


def _caller(line: SourceLine, namespace: dict[str, object]) -> Callable[..., object]:
    code = _CALL.replace(co_filename=line.file, co_firstlineno=line.number, co_name=line.function)
    return functools.partial(types.FunctionType(code, namespace))


def query_logging(function: Callable[..., object], trace: Trace, /, *args: object) -> object:
    """Follow a question to `logging`, such as ``getLogger(name)``, which the guards ask again."""
    given = [x if isinstance(x, logging.Logger) else direct_calls.plain(trace, x) for x in args]
    known = [trace.guards.find(item) for item in given]
    names = [k.variable if k else trace.script.constant(x) for k, x in zip(known, given)]
    with ModeContext("recorder", None):
        answer = function(*given)
    return trace.guards.read(trace.script.call(function, *names), answer, f"{function.__name__}()")
