"""Writing the part of the script that computes later values, and makes the journal's calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock.eager.core import dispatch, handles
from oarlock.eager.core.numbers import LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.ir.graph import Value
from oarlock.tracer.replay.escaping_tensors import EscapingTensors
from oarlock.tracer.state.later_values import Later, Snapshot
from oarlock.tracer.state.overlays import Express
from oarlock.tracer.state.trace import Trace


class Recipes:
    """Gives expressions for recipes and their arguments. `express` does so for numbers.

    With a `condition`, nothing is computed in the runs where that expression is false. `values`
    are those of `journal.Call`.
    """

    def __init__(
        self,
        trace: Trace,
        escaping: EscapingTensors,
        express: Express,
        condition: str | None = None,
        values: Mapping[int, Value] = {},
    ) -> None:
        self._trace, self._script, self._escaping = trace, trace.script, escaping
        self._express, self._condition, self._values = express, condition, values
        # With the recipe itself, so that its id stays its own.
        self._built: dict[int, tuple[str, object]] = {}

    def write(self, item: Any) -> str:
        """Return an expression for `item`."""
        script = self._script
        if isinstance(item, (Later, Snapshot)):
            if id(item) not in self._built:
                made = self._computed(item) if isinstance(item, Later) else self._tensor(item)
                made += f" if {self._condition} else None" if self._condition else ""
                self._built[id(item)] = script.let(made), item
            return self._built[id(item)][0]
        if id(item) in self._values:
            number = f"{self._escaping.output(self._values[id(item)])}.item()"
            return script.call(item.python_type, number)
        if known := self._trace.guards.find(item):
            return known.variable
        if isinstance(item, LateNumber):
            return self._express(item)
        return script.container(item, self.write) or script.constant(item)

    def _computed(self, item: Later) -> str:
        return self._script.application(item.function, item.args, item.kwargs, self.write)

    def _tensor(self, item: Snapshot) -> str:
        array = self._escaping.output(self._values.get(id(item)) or handles.read(item.tensor))
        fixed = map(self._script.constant, (item.cls, handles.device(item.tensor)))
        return self._script.call(_tensor_of, array, *fixed, self.write(item.stop_gradient))


def journal_statements(trace: Trace, escaping: EscapingTensors, express: Express) -> list[str]:
    """Return the statements that make the calls of the trace's journal."""
    entries = []
    for function, args, kwargs, condition, values in trace.journal:
        test = None if condition is None else express(condition)
        call = Recipes(trace, escaping, express, test, values).write((function, args, kwargs))
        entries.append(f"{call} if {test} else None" if test else call)
    if not entries:
        return []
    calls = trace.script.let(f"filter(None, [{', '.join(entries)}])")
    return [f"for call, given, named in {calls}: call(*given, **named)"]


def _tensor_of(array: Array, cls: type[Tensor], device: Device, stop_gradient: bool) -> Tensor:
    x = dispatch.from_array(array, device)
    x.__class__, x.stop_gradient = cls, stop_gradient
    return x
