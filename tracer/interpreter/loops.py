"""Following ``for`` and ``while``: unrolled while Python decides, recorded once a tensor does.

::

    for layer in layers: ...         # Unrolled.
    for t in range(x.shape[0]): ...  # Unrolled; and a `scan`, once that size has changed.
    while x.sum() < 9: ...           # A `while` node.

A first trip that changes a variable's type, as in ``total = 0; total += x[t]``, is *peeled*: it is
followed on its own, before the node.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import basic, numbers, operands
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.errors import TraceError
from oarlock.ir.sizes import Size, is_decidable, size_max
from oarlock.static.control_flow.branching import as_condition
from oarlock.static.control_flow.looping import record_loop
from oarlock.static.control_flow.scanning import record_scan
from oarlock.static.recording.recorder import variable_slot
from oarlock.static.recording.slots import MISSING, Slot
from oarlock.tracer.interpreter import containers, counting, growing_lists, operators
from oarlock.tracer.interpreter.frames import Execution, LoopFlags, choose
from oarlock.tracer.interpreter.operators import Truth
from oarlock.tracer.state.input_numbers import InputNumber

if TYPE_CHECKING:
    from oarlock.tracer.interpreter.statements import FunctionFrame

# With more trips than this to go, a Python range that a tensor may cut short is not unrolled.
_MOST_UNROLLED_WITH_EXITS = 24
# A first trip may give a variable its type, and a second one the types that follow from that.
_MOST_PEELS = 2
_EXITS = (ast.Break, ast.Return, ast.Raise, ast.Yield)


class LoopRun:
    """One execution of a loop statement."""

    def __init__(self, frame: FunctionFrame, node: ast.For | ast.While) -> None:
        self._frame, self._node = frame, node
        self._trace, self._exits = frame.trace, frame.exits
        self._loop = LoopFlags(*(variable_slot(frame.trace, False) for _ in LoopFlags._fields))
        self._has_trip: Callable[[], Truth]
        self._begin_trip: Callable[[], None] = lambda: None
        self._certain_trips = 0
        # For a loop over a traced count: its counter, the count, and the trips taken on their own.
        self._counter: Slot
        self._length: Any
        self._peels: int | None = None
        # Whether to try a `while` node once a tensor may end the loop, though Python could go on.
        self._is_long: Callable[[], bool] = lambda: False
        if isinstance(node, ast.While):
            self._has_trip = functools.partial(frame.test, node.test)
            self._is_long = lambda: True
        else:
            self._go_over(node)

    def _go_over(self, node: ast.For) -> None:
        frame, trace = self._frame, self._trace
        first_iterator = len(trace.iterators)
        has_exits = any(isinstance(part, _EXITS) for part in ast.walk(node))
        items = counting.evaluate(frame, node.iter)
        if isinstance(items, range) and items[_MOST_UNROLLED_WITH_EXITS:] and not has_exits:
            self._certain_trips = (items.stop - items.start) // items.step
        if (counted := counting.as_counted(trace, items)) is not None:
            self._count(node, counted)
        else:
            iterator, upcoming = containers.iterate(trace, items), MISSING
            involved, depth = [iterator, *trace.iterators[first_iterator:]], len(trace.scopes)

            def has_trip() -> bool:
                nonlocal upcoming
                if len(trace.scopes) > depth:
                    trace.overrun.update((id(each), each) for each in involved)
                upcoming = next(iterator, MISSING)
                return upcoming is not MISSING

            self._has_trip = has_trip
            self._begin_trip = lambda: frame.assign(node.target, upcoming)

    def _count(self, node: ast.For, counted: counting.Counted) -> None:
        trace, (length, item) = self._trace, counted
        counter = variable_slot(trace, 0)

        def begin_trip() -> None:
            number = counter.get()
            trace.write(counter, number + 1)
            self._frame.assign(node.target, item(number))

        def is_long() -> bool:
            left = length - counter.get()
            return isinstance(left, numbers.LateNumber) or left > _MOST_UNROLLED_WITH_EXITS

        def has_trip() -> Truth:
            number = counter.get()
            if isinstance(length, InputNumber) and type(number) is int and self._peels is None:
                return number < length.pin()
            return operators.truth(trace, number < length)

        self._has_trip, self._begin_trip, self._is_long = has_trip, begin_trip, is_long
        is_changing = isinstance(length, InputNumber)
        if isinstance(length, numbers.LateNumber) and (trace.policy.rolls_loops or not is_changing):
            self._counter, self._length, self._peels = counter, length, 0
            trace.has_rolled |= is_changing

    def run(self) -> Execution:
        """Follow the loop and its ``else``."""
        yield from self._exits.joined(self._trips_and_else())
        self._exits.fork()

    def _trips_and_else(self) -> Execution:
        self._exits.loops.append(self._loop)
        try:
            yield from self._trips(may_peel=True)
            is_left = self._exits.is_jumping()
        finally:
            self._exits.loops.pop()
        if not is_left:
            yield from self._frame.block(self._node.orelse)

    def _trips(self, *, may_peel: bool) -> Execution:
        forks_before, attempts = len(self._exits.forks), 0
        while not self._exits.is_jumping():
            self._frame.visit(self._node)
            if self._peels is not None and self._roll():
                return self._exits.fork()
            test = self._has_trip()
            if isinstance(test, Tensor):
                if not self._record(
                    test, may_decline=may_peel, may_grow=not may_peel, keeps_rows=True
                ):
                    choose(
                        self._trace,
                        test,
                        lambda: self._exits.complete(self._peeled()),
                        lambda: None,
                    )
                return self._exits.fork()
            if not test:
                return None
            if len(self._exits.forks) > forks_before and attempts < 2 and self._is_long():
                attempts += 1
                try:
                    is_endless = isinstance(getattr(self._node, "test", None), ast.Constant)
                    may_decline, may_grow = attempts < 2 or not is_endless, attempts == 2
                    may_grow &= is_endless or self._trace.policy.rolls_loops
                    self._trace.has_rolled |= may_grow and not is_endless
                    if self._record(
                        self._condition(True), may_decline=may_decline, may_grow=may_grow
                    ):
                        return self._exits.fork()
                except TraceError:
                    attempts = 2
            yield from self._trip()
        return None

    def _roll(self) -> bool:
        """Record the rest of a loop over a traced count, unless a trip must first go on its own."""
        assert self._peels is not None
        self._peels += 1
        left, is_last = self._length - self._counter.get(), self._peels > _MOST_PEELS
        if not is_last and not any(map(_may_leave, self._node.body)):
            return self._scan(left)
        # Without an example, the next trip's test is a tensor, which makes a `while` anyway.
        if not isinstance(left, InputNumber):
            return False
        # As a Python int, the counter would add guards for the first trip alone.
        first = self._counter.get()
        done = numbers.number_as_tensor(first, dtypes.int64, self._trace.working_device)
        self._trace.write(self._counter, numbers.GraphNumber(done))
        if self._record(done < self._length, may_decline=not is_last, may_grow=is_last):
            return True
        self._trace.write(self._counter, first)
        return False

    def _scan(self, left: object) -> bool:
        trace, first = self._trace, self._counter.get()
        # A size from data costs a return to Python, which only a list that grows is worth.
        if isinstance(left, numbers.GraphNumber) and not any(map(_appends, ast.walk(self._node))):
            return False
        count = operands.as_size(left)
        if not is_decidable(count):
            count = size_max(count, 0)
        elif count < 0:
            count = 0
        places = basic.iota(count, self._trace.working_device) + first

        def trip(rows: Sequence[Tensor]) -> list[Tensor]:
            trace.write(self._counter, numbers.GraphNumber(rows[0]))
            self._start_trip()
            self._exits.complete(self._trip())
            trace.write(self._counter, first)
            return []

        try:
            return self._with_lists(count, lambda: record_scan(trace, [places], trip) is not None)
        except growing_lists.ListOverflows:
            return False

    def _start_trip(self) -> None:
        # A trip starts only if no earlier one jumped out.
        for flag in self._exits.flags():
            self._trace.write(flag, False)
        self._trace.loops[-1].is_certain.clear()

    def _with_lists(
        self, trips: Size | None, record: Callable[[], bool], keeps_rows: bool = False
    ) -> bool:
        """Return ``record()``, once each list that the loop appends to is ready for that.

        If that gives False, the lists get their items back, unless the caller `keeps_rows`.
        """
        trace = self._trace
        appends, is_recorded = growing_lists.Appends(trace, trips, len(trace.scopes)), False
        trace.loops.append(appends)
        try:
            while True:
                try:
                    is_recorded = record()
                    return is_recorded
                except growing_lists.ListGrows as grows:
                    if grows.appends is not appends:
                        raise
                    appends.prepare(grows.owner, grows.row)
        except (TraceError, RecursionError):
            raise
        except Exception as error:
            # The loop may have no trips, so this is no exception of the user's yet.
            raise trace.refusal("The body of a loop on a tensor raises an exception.") from error
        finally:
            trace.loops.pop()
            appends.finish() if is_recorded or keeps_rows else appends.undo()

    def _peeled(self) -> Execution:
        """Follow the first trip on its own, because it changes the type of a variable."""
        yield from self._trip()
        yield from self._trips(may_peel=False)

    def _trip(self) -> Execution:
        exits, continued = self._exits, self._loop.continued
        count = len(exits.forks)
        self._certain_trips -= 1
        self._trace.count_trip(to_come=max(self._certain_trips, 0))
        self._begin_trip()
        yield from exits.surviving(self._frame.block(self._node.body))
        flags = [fork.flag for fork in exits.forks[count:]]
        if continued in flags:
            exits.join(count + flags.index(continued))
        self._trace.write(continued, False)
        exits.fork()

    def _condition(self, decision: object) -> Tensor:
        return as_condition(decision, self._trace.working_device)

    def _record(
        self, test: Tensor, *, may_decline: bool, may_grow: bool, keeps_rows: bool = False
    ) -> bool:
        trace, exits = self._trace, self._exits

        def trip() -> Tensor:
            goes_on = variable_slot(trace, False)

            def steps() -> Execution:
                yield from self._trip()
                if not exits.is_jumping():
                    self._frame.visit(self._node)
                    trace.write(goes_on, operators.as_bool(self._has_trip()))

            self._start_trip()
            exits.complete(steps())
            self._frame.visit(self._node)
            return self._condition(goes_on.get())

        def record() -> bool:
            grows = may_grow or bool(trace.loops[-1].lists)
            return record_loop(trace, test, trip, may_decline=may_decline, may_grow=grows)

        return self._with_lists(None, record, keeps_rows)


def _may_leave(node: ast.AST) -> bool:
    """Return whether a statement of a loop's body may end that loop, other than by raising."""
    if isinstance(node, (ast.For, ast.While)):
        returns = any(isinstance(part, (ast.Return, ast.Yield)) for part in ast.walk(node))
        return returns or any(map(_may_leave, node.orelse))
    is_exit = isinstance(node, (ast.Break, ast.Return, ast.Yield))
    return is_exit or any(map(_may_leave, ast.iter_child_nodes(node)))


def _appends(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "append"
