"""What a ``for`` can go over by counting, so that its number of trips may be a traced number.

That is a range, a tensor, a list that a recorded loop made, and `reversed`, `enumerate` and `zip`
of those. The last three are iterators, which could be used in other ways too, so they count only
where they are written in the ``for`` statement itself.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.eager.core import numbers
from oarlock.eager.core.numbers import LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.tracer.interpreter import builtins, direct_calls, growing_lists, operators
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.rows import rows_of
from oarlock.tracer.state.trace import Trace

if TYPE_CHECKING:
    from oarlock.tracer.interpreter.statements import FunctionFrame


class Counted(NamedTuple):
    """A number of items, which may be negative for none, and the item at each position."""

    length: Any
    item: Callable[[Any], Any]


class _Deferred(NamedTuple):
    """A call of `range`, `reversed`, `enumerate` or `zip` that a traced count is part of."""

    counted: Counted
    function: Any
    args: list[Any]


def evaluate(frame: FunctionFrame, node: ast.expr) -> Any:
    """Return the value of the expression after ``in``, with changing counts left unpinned."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)) or node.keywords:
        return frame.value(node)
    if any(isinstance(arg, ast.Starred) for arg in node.args):
        return frame.value(node)
    trace, function = frame.trace, frame.value(node.func)
    if not any(function is known for known in (range, reversed, enumerate, zip)):
        return frame.value(node)
    args = [evaluate(frame, arg) for arg in node.args]
    counted = _combined(trace, function, args)
    if counted is not None and isinstance(counted.length, LateNumber):
        return _Deferred(counted, function, args)
    return _called(trace, function, args)


def _called(trace: Trace, function: Callable[..., object], args: list[Any]) -> Any:
    given = (_called(trace, x.function, x.args) if isinstance(x, _Deferred) else x for x in args)
    return trace.call(function, tuple(given))


def _combined(trace: Trace, function: Callable[..., object], args: list[Any]) -> Counted | None:
    if function is range:
        is_changing = any(isinstance(bound, InputNumber) for bound in args)
        return (
            as_counted(trace, builtins.counted_range(trace, *args, pins=False))
            if is_changing
            else None
        )
    parts = [as_counted(trace, x) for x in (args if function is zip else args[:1])]
    counts = [part for part in parts if part is not None]
    if not parts or len(counts) < len(parts):
        return None
    length, item = counts[0]
    if function is zip:
        length = trace.call(min, ([count.length for count in counts],))
        return Counted(length, lambda i: tuple(count.item(i) for count in counts))
    if function is reversed and len(args) == 1:
        return Counted(length, lambda i: item(length - 1 - i))
    start = args[1] if len(args) == 2 else 0
    is_enumerate = function is enumerate and len(args) <= 2 and type(start) is int
    return Counted(length, lambda i: (start + i, item(i))) if is_enumerate else None


def as_counted(trace: Trace, items: object) -> Counted | None:
    """Return what `evaluate` gave as a count and its items, if it is that."""
    if isinstance(items, _Deferred):
        return items.counted
    if isinstance(items, (range, direct_calls.TensorRange)):
        start, stop, step = items.start, items.stop, items.step
        step = step.pin() if isinstance(step, InputNumber) else step
        numbers.assume(step != 0, ValueError, "range() arg 3 must not be zero")
        length = stop - start if type(step) is int and step == 1 else -((start - stop) // step)
        return Counted(length, lambda i: start + i * step)
    if isinstance(items, Tensor) and items.ndim and not trust.overridden(items, ["__iter__"]):
        row = functools.partial(operators.get_item, trace, items)
        return Counted(numbers.show_size(items.sizes[0]), row)
    if (rows := rows_of(items)) is not None and rows.filled is None:

        def item(position: Any) -> Tensor:
            if rows_of(items) is not rows:
                raise trace.refusal("A list is changed by the loop that goes over it.")
            return growing_lists.item(trace, rows, position)

        return Counted(numbers.show_size(rows.buffer.sizes[0]), item)
    return None
