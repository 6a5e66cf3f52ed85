"""The calls that a replay makes after the graph, in order: `print`, logging and the like."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.eager.core import handles, numbers
from oarlock.ir.graph import Value, symbols_in
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.merging import Partial
from oarlock.static.recording.slots import MISSING, Slot, Variable
from oarlock.tracer.state.later_values import Snapshot, graph_parts

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


class Call(NamedTuple):
    """A call to make in the runs where `condition` holds, or in all if that is None."""

    function: Callable[..., object]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    condition: numbers.GraphNumber | None = None
    # By the id of each snapshot or number among the arguments: its value, outside any branch.
    values: dict[int, Value] = {}


class Journal:
    """Each call has a slot, so a branch merges it as a variable that only one arm assigns."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._calls: list[tuple[Call, list[Snapshot | numbers.LateNumber], Slot]] = []

    def add(
        self,
        name: str,
        function: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """Note a call, whose arguments are as a recipe's. `name` is for the user."""
        trace = self._trace
        if trace.loops:
            raise trace.refusal(
                f"{name} is called in a loop on a tensor.", "Call it after the loop."
            )
        parts = graph_parts((args, kwargs))
        values = tuple(map(self._value, parts))
        found = {symbol for value in values for symbol in symbols_in(value.type)}
        if len(trace.scopes) > 1 and not found <= trace.sizes.symbols.keys():
            raise trace.refusal(
                f"{name} is given, under a tensor's control, a tensor whose size depends on data.",
                "Call it after the branch.",
            )
        slot = Slot(Variable(), "content")
        trace.write(slot, values)
        self._calls.append((Call(function, args, kwargs), parts, slot))

    def _value(self, part: Snapshot | numbers.LateNumber) -> Value:
        if isinstance(part, Snapshot):
            return handles.value(part.tensor)
        device = self._trace.working_device
        return handles.value(part.as_tensor(numbers.PYTHON_DTYPES[part.kind], device))

    def __iter__(self) -> Iterator[Call]:
        for call, parts, slot in self._calls:
            content, condition = slot.get(), None
            if isinstance(content, Partial):
                content, condition = content.value, content.holds
            if settled(self._trace, content) is not MISSING:
                yield call._replace(condition=condition, values=dict(zip(map(id, parts), content)))
