"""Recording a function of one row, and running its batched graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from oarlock.eager.core import handles, tape, views
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.executable import Executable
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.errors import TraceError, locate
from oarlock.ir.graph import Graph, TensorType, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.static.control_flow.scanning import ScanRecorder
from oarlock.static.functional import control_rules  # noqa: F401
from oarlock.static.functional.batcher import Batcher
from oarlock.static.functional.rules import Totals
from oarlock.static.recording.recorder import RecordingScope, graph_recorder
from oarlock.static.recording.slots import EdgeSlot, HandleSlot
from oarlock.static.transforms.regions import captured_values

__tracer_trusts__ = True

_T = TypeVar("_T")
_USE_GRAD = "Use func.grad, or go backward from the result of vmap."


class _EagerRecorder(ScanRecorder):
    """Records in eager mode. The arrays that the function meets become inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[Value, Array] = {}
        self._values: dict[int, Value] = {}
        self.stand_ins: dict[Tensor, Tensor] = {}

    def adopt(self, operand: Data, device: Device | None) -> Value:
        if isinstance(operand, Value):
            raise self.refusal("A tensor is used that an earlier vmap made, and did not return.")
        if id(operand) not in self._values:
            value = self.add_input(Value(TensorType(operand.shape, dtypes.as_dtype(operand.dtype))))
            self._values[id(operand)], self.arrays[value] = value, operand
        return self._values[id(operand)]

    def read(self, x: Tensor) -> Data:
        return handles.share(x)  # The backward pass reads it again.

    def global_state(self, tensor: Tensor) -> Tensor:
        # Other threads go on using the real one.
        if tensor not in self.stand_ins:
            self.stand_ins[tensor] = views.snapshot(tensor)
        return self.stand_ins[tensor]

    def create_state(self, initial: Callable[[], Tensor], name: str) -> Tensor:
        with ModeContext("recorder", None):
            return initial()


class _Row(tape.TapeNode):
    """The history of a row, which a backward pass inside the function cannot go through."""

    def backward(self, *_: object) -> Sequence[None]:
        raise TraceError(f"A backward pass inside vmap goes on past its arguments. {_USE_GRAD}")

    def release(self, results: object) -> None:
        pass


@dataclass
class Results:
    """What a batched graph gave, and the data of the mapped and the captured tensors."""

    stacked: list[Tensor]
    are_batched: list[bool]  # Whether each may differ between the rows.
    totals: list[Tensor]
    operands: list[Data]


class RowRecording:
    """One call of a function, on a row of each of `tensors`, along their first axes."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._outer = graph_recorder()
        self.recorder = self._outer or _EagerRecorder()
        self.size, self.device = tensors[0].sizes[0], handles.device(tensors[0])
        self._given = list(map(self.value_of, tensors))
        self.values = [Value(TensorType(x.sizes[1:], x.dtype)) for x in tensors]
        self.histories = [handles.history(x) if mode.grad_enabled else None for x in tensors]
        self.edges = [
            edge and Edge(_Row([edge]), 0, value.type)
            for edge, value in zip(self.histories, self.values)
        ]
        self.scope = RecordingScope()
        # The memory from outside that the function wrote to, with its new values.
        self.written: dict[Storage, Value] = {}

    def call(self, function: Callable[[list[Tensor]], _T]) -> _T:
        """Record ``function(rows)``. Only its effects on Python's objects happen now."""
        recorder, depth = self.recorder, len(self.recorder.scopes)
        with ModeContext("recorder", recorder):
            self.scope = scope = recorder.open_scope()
            try:
                recorder.declare(self.values)
                result = function(
                    [
                        handles.new(Tensor, recorder.new_storage(v, self.device), v.type, edge)
                        for v, edge in zip(self.values, self.edges)
                    ]
                )
            finally:
                recorder.abandon_scopes(depth)
        for key, (slot, before) in scope.before.items():
            if isinstance(slot, (HandleSlot, EdgeSlot)) and not _is_same(before, scope.after[key]):
                if slot.field == "grad":
                    message = f"The rows of vmap cannot all write to one tensor's grad. {_USE_GRAD}"
                    raise locate(ValueError(message), recorder.line())
                raise recorder.refusal(
                    "The function of vmap changes the history or the hooks of an outer tensor.",
                    "Do that before the call.",
                )
        for item in scope.born.values():
            recorder.born(item)
        for key, (slot, _) in scope.before.items():
            if isinstance(slot.owner, Storage) and isinstance(scope.after[key], Value):
                self.written[slot.owner] = scope.after[key]
            else:
                recorder.write(slot, scope.after[key])
        return result

    def value_of(self, x: Tensor) -> Value:
        """Return the value of a tensor in this recording."""
        return self.recorder.visible(self.recorder.read(x), self.device)

    def graph(self, outputs: Sequence[Value]) -> Graph:
        """Return all that was recorded, as a graph of the rows and of what it captured."""
        rows = set(self.values)
        captured = [v for v in captured_values(self.scope.nodes, outputs) if v not in rows]
        return Graph([*self.values, *captured], self.scope.nodes, outputs)

    def run(self, outputs: Sequence[Value], summed: Sequence[Value] = ()) -> Results:
        """Compute, or record, `outputs` for each row, the totals of `summed`, and the writes."""
        graph = eliminate_dead_code(self.graph([*outputs, *summed, *self.written.values()]))
        captured, b = graph.inputs[len(self.values) :], Batcher(self.size, self.recorder.line())
        with assuming(None):
            rows = [
                b.marked(b.emit(p.reshape, x, shape=(self.size, *row.type.shape)), True)
                for x, row in zip(self._given, self.values)
            ]
            known = b.apply(graph, [*rows, *captured])
            for value in self.written.values():
                if known[value] in b.batched:
                    b.line = next((n.line for n in graph.nodes if value in n.outputs), b.line)
                    raise b.refusal(
                        "the rows write their own values to one tensor from outside",
                        "Give that tensor to vmap with a row for each, or call eval() on a layer "
                        "that keeps running statistics.",
                    )
            values = [b.spread(known[value]) for value in outputs]
            values += map(Totals(b, graph, known).of, summed)
            values += [known[value] for value in self.written.values()]
        operands: list[Any] = [*self._given, *captured]
        whole = Graph(list(dict.fromkeys(operands)), b.nodes, values)
        tensors = self._results(eliminate_dead_code(whole))
        end = len(outputs) + len(summed)
        for storage, new in zip(self.written, tensors[end:]):
            views.assign(handles.new(Tensor, storage, handles.type_of(new)), new)
        if isinstance(self.recorder, _EagerRecorder) and self._outer is None:
            operands = [self.recorder.arrays[value] for value in operands]
            for real, stand_in in self.recorder.stand_ins.items():
                if handles.storage(stand_in) in self.written:
                    views.assign(real, stand_in)
        flags = [known[value] in b.batched for value in outputs]
        return Results(tensors[: len(outputs)], flags, tensors[len(outputs) : end], operands)

    def _results(self, graph: Graph) -> list[Tensor]:
        if self._outer is not None:
            for node in graph.nodes:
                self._outer.add_node(node)
            return [self._outer.new_tensor(value, self.device) for value in graph.outputs]
        given = [cast(_EagerRecorder, self.recorder).arrays[value] for value in graph.inputs]
        arrays = Executable(graph, self.device, may_run_once=True).run(given)
        return [
            handles.new(Tensor, Storage(array, self.device), TensorType(array.shape, v.type.dtype))
            for array, v in zip(arrays, graph.outputs)
        ]


def _is_same(before: object, after: object) -> bool:
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        return all(map(_is_same, before, after))
    return before is after
