"""Following ``for`` and ``while``: unrolled while Python decides, recorded once a tensor does."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import numbers
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import TraceError
from oarlock.static.control_flow.branching import as_condition
from oarlock.static.control_flow.looping import record_loop
from oarlock.static.recording.recorder import variable_slot
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import containers, direct_calls, operators
from oarlock.tracer.interpreter.frames import Execution, LoopFlags, choose
from oarlock.tracer.interpreter.operators import Truth
from oarlock.tracer.state import trust

if TYPE_CHECKING:
    from oarlock.tracer.interpreter.statements import FunctionFrame

# With more trips than this to go, a Python range that a tensor may cut short is not unrolled.
_MOST_UNROLLED_WITH_EXITS = 24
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
        items = frame.value(node.iter)
        if isinstance(items, range) and items[_MOST_UNROLLED_WITH_EXITS:]:
            if not any(isinstance(part, _EXITS) for part in ast.walk(node)):
                self._certain_trips = (items.stop - items.start) // items.step
        if isinstance(items, (range, direct_calls.TensorRange)):
            self._count(node, items.start, items.stop, items.step, lambda number: number)
        elif isinstance(items, Tensor) and items.ndim and not trust.overridden(items, ["__iter__"]):
            row = functools.partial(operators.get_item, trace, items)
            self._count(node, 0, numbers.show_size(items.sizes[0]), 1, row)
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

    def _count(
        self, node: ast.For, start: Any, stop: Any, step: Any, item: Callable[[Any], Any]
    ) -> None:
        trace = self._trace
        counter = variable_slot(trace, start)
        if not isinstance(step, int):
            step = step // step * step  # Fails for a step of zero, as `range` does.
        elif step == 0:
            raise ValueError("range() arg 3 must not be zero")

        def begin_trip() -> None:
            number = counter.get()
            trace.write(counter, number + step)
            self._frame.assign(node.target, item(number))

        def is_long() -> bool:
            left = (stop - counter.get()) // step
            return isinstance(left, numbers.LateNumber) or left > _MOST_UNROLLED_WITH_EXITS

        self._has_trip = lambda: operators.truth(trace, (stop - counter.get()) * step > 0)
        self._begin_trip, self._is_long = begin_trip, is_long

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
            test = self._has_trip()
            if isinstance(test, Tensor):
                if not self._record(test, may_decline=may_peel):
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
                    if self._record(
                        self._condition(True), may_decline=attempts < 2 or not is_endless
                    ):
                        return self._exits.fork()
                except TraceError:
                    attempts = 2
            yield from self._trip()
        return None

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

    def _condition(self, decision: Any) -> Tensor:
        return as_condition(decision, self._trace.device or defaults.device)

    def _record(self, test: Tensor, *, may_decline: bool) -> bool:
        trace, exits = self._trace, self._exits

        def trip() -> Tensor:
            goes_on = variable_slot(trace, False)

            def steps() -> Execution:
                yield from self._trip()
                if not exits.is_jumping():
                    self._frame.visit(self._node)
                    trace.write(goes_on, operators.as_bool(self._has_trip()))

            # A trip starts only if no earlier one jumped out.
            for flag in exits.flags():
                trace.write(flag, False)
            exits.complete(steps())
            self._frame.visit(self._node)
            return self._condition(goes_on.get())

        try:
            return record_loop(trace, test, trip, may_decline=may_decline)
        except (TraceError, RecursionError):
            raise
        except Exception as error:
            # The loop may have no trips, so this is no exception of the user's yet.
            raise trace.refusal("The body of a loop on a tensor raises an exception.") from error
