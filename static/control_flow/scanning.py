"""A loop of a known number of trips: recording a `scan` node, and its gradient.

The node also offers, stacked, each value that its gradient may want: the carried values at the
start of each trip, and the residuals that a minimum cut chooses. What stays unread is dead code.
The gradient is a scan the other way, which takes one row of each of them in each trip.

For ``h = tanh(h + row)`` over the rows of `x`::

    forward:   for t:           h = tanh(h + x[t]); kept[t] = h
    backward:  for t reversed:  dh = dh * (1 - kept[t] ** 2); dx[t] = dh
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.autodiff.backward import add_gradients, gradient_value
from oarlock.eager.core import basic, handles
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import Step
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import leaves, with_leaves
from oarlock.eager.ops.joining import stack
from oarlock.eager.ops.scanning import unrolled_scan
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import assuming, surely_at_most
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Graph, Node, TensorType, Value, symbols_in
from oarlock.ir.shape_rules import infer
from oarlock.ir.sizes import Size, is_decidable, same
from oarlock.ir.specialise import specialise, substitute
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.loop_body import EarlierTrips, LoopBody, trace_body
from oarlock.static.recording import choices
from oarlock.static.recording.recorder import GraphRecorder, graph_recorder, variable_slot
from oarlock.static.recording.slots import HeldGradient
from oarlock.static.transforms.partition import choose_residuals
from oarlock.static.transforms.regions import Region, RegionNode, captured_values

__tracer_trusts__ = True

# Up to this many trips are written out, so that work can be fused across them.
MOST_UNROLLED = 16

# What a backward trip takes: the stacked values; and by position, histories and gradients.
_Rows = tuple[list[Tensor], dict[int, Tensor], dict[int, Tensor]]


def record_scan(
    recorder: GraphRecorder,
    sequences: Sequence[Tensor],
    trip: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    *,
    reverse: bool = False,
) -> list[Tensor] | None:
    """Record a loop that calls `trip` with a row of each sequence, and return its outputs stacked.

    Record nothing and return None if the first trip changes the type or a size of a value.
    """
    device, length, line = handles.device(sequences[0]), sequences[0].sizes[0], recorder.line()
    given = [recorder.visible(recorder.read(x), device) for x in sequences]
    rows = [Value(TensorType(x.sizes[1:], x.dtype)) for x in sequences]
    histories = [handles.history(x) if mode.grad_enabled else None for x in sequences]
    edges = [edge and _row_edge(recorder, edge, v.type) for edge, v in zip(histories, rows)]

    def one_trip() -> Sequence[Tensor]:
        recorder.declare(rows)
        storages = [recorder.new_storage(value, device) for value in rows]
        for storage, sequence in zip(storages, sequences):
            recorder.entangle(storage, [handles.storage(sequence)])
        return trip(
            [handles.new(Tensor, *each) for each in zip(storages, (v.type for v in rows), edges)]
        )

    body = trace_body(recorder, device, one_trip, may_decline=True, may_grow=False)
    if body is None:
        return None
    starts, nodes = body.values(body.starts), body.scope.nodes
    outputs = [*body.values(body.ends), *(value for value, _ in body.extras)]
    found = {name for node in nodes for name in node.new_symbols}
    if any(found & symbols_in(value.type) for value in outputs):
        raise recorder.refusal("The trips of a loop give tensors whose sizes depend on their data.")
    captured = [v for v in captured_values(nodes, outputs) if v not in starts and v not in rows]
    graph = Graph([*starts, *rows, *captured], nodes, outputs)
    # The stacked starts are results too, which gives higher derivatives their way back.
    ends = [*body.edges(body.ends), *(edge for _, edge in body.extras), *body.edges(body.starts)]
    region = Region(graph, ends, body.scope.first_serial, device)
    residuals = [] if found else choose_residuals(graph, region.saved().values)
    offered = [*starts, *residuals] if any(ends) else []

    operands = [*body.values(body.initial), *given, *captured]
    with assuming(None):
        whole = specialise(Graph(graph.inputs, nodes, [*outputs, *offered]), {})
        counts = {"carried": len(starts), "sequences": len(rows)}
        attributes = {"body": whole, **counts, "length": length, "reverse": reverse}
        types = infer(p.scan, [value.type for value in operands], attributes)
    stacked = [Value(type) for type in types[len(starts) :]]
    results = (*body.result_values, *stacked)
    recorder.add_node(Node(p.scan, tuple(operands), attributes, results, line))

    tensors = [recorder.new_tensor(value, device) for value in stacked[: len(body.extras)]]
    kept = [*stacked[len(body.extras) :], *operands[len(starts) :]] if offered else []
    node = _ScanNode(
        region, body, dict(zip(rows, zip(edges, histories))), residuals, kept, length, reverse
    )
    for index, (x, (_, edge)) in enumerate(zip(tensors, body.extras), len(body.tracked)):
        if edge is not None:
            handles.track(x, Edge(node, index, handles.type_of(x)))
    body.conclude(recorder, node)
    return tensors


def _row_edge(recorder: GraphRecorder, sequence: Edge, type: TensorType) -> Edge:
    """Return the history of a row, which exists in the runs in which the sequence's does."""
    is_tracked = choices.is_tracked(sequence)
    edge = choices.ChosenEdge(type, is_tracked)
    edge.node, edge.retains, edge.is_sure = EarlierTrips(recorder), False, is_tracked is True
    return edge


def scan_in_graph(
    recorder: GraphRecorder, step: Step, state: object, sequences: object, reverse: bool
) -> tuple[object, object] | None:
    """Do what `Recorder.scan` asks."""
    tensors = leaves(sequences)
    length, slot, structure = tensors[0].sizes[0], variable_slot(recorder, state), list[Any]()
    if isinstance(length, int) and length <= MOST_UNROLLED:
        return None

    def trip(rows: Sequence[Tensor]) -> Sequence[Tensor]:
        new, outputs = step(settled(recorder, slot.get()), with_leaves(sequences, rows))
        recorder.write(slot, new)
        structure[:] = [outputs]
        return leaves(outputs)

    try:
        stacked = record_scan(recorder, tensors, trip, reverse=reverse)
    except TraceError:
        # A step that does more than compute may still be followed trip by trip.
        if is_decidable(length):
            return None
        raise
    if stacked is None and not is_decidable(length):
        raise recorder.refusal(
            "The state of a recurrence changes its structure, dtype or shape in the first step.",
            "Start from a state that is like the later ones.",
        )
    return (
        None
        if stacked is None
        else (settled(recorder, slot.get()), with_leaves(structure[0], stacked))
    )


class ScanRecorder(GraphRecorder):
    """A recorder that keeps a recurrence as one node, where others unroll it."""

    def scan(
        self, step: Step, state: object, sequences: object, reverse: bool
    ) -> tuple[object, object] | None:
        return scan_in_graph(self, step, state, sequences, reverse)


def scan_anywhere(step: Step, state: object, sequences: object, reverse: bool) -> tuple[Any, Any]:
    """Do `ops.scanning.scan`, under any recorder or none. A recorded loop may have no trips."""
    recorder, walk = graph_recorder(), (step, state, sequences, reverse)
    return recorder and scan_in_graph(recorder, *walk) or unrolled_scan(*walk)


class _ScanNode(RegionNode):
    """`kept` holds the stacked starts and residuals, the sequences, and what is captured."""

    def __init__(
        self,
        region: Region,
        body: LoopBody,
        rows: dict[Value, tuple[Edge | None, Edge | None]],
        residuals: Sequence[Value],
        kept: Sequence[Data],
        length: Size,
        reverse: bool,
    ) -> None:
        self._starts: list[Edge] = body.edges(body.starts)
        self._rows = [inner for inner, _ in rows.values()]
        inner = {*self._starts, *self._rows}
        self._captured = [edge for edge in region.sources if edge not in inner]
        histories = [outer for _, outer in rows.values()]
        super().__init__(
            [*body.edges(body.initial), *histories, *self._captured], kept, region.device
        )
        self.regions, self._residuals = [region], residuals
        self._carried = len(body.values(body.starts))
        self._length, self._reverse = length, reverse
        self._has_trips = surely_at_most(1, length)

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        (body,), tracked, count = self.regions, len(self._starts), len(self._rows)
        length = substitute(self._length, self.sizes)
        if same(length, 0):
            return [grads.get(index) if index < tracked else None for index in range(len(needed))]
        inputs, carried = body.graph.inputs, self._carried
        values = [*inputs[:carried], *self._residuals, *inputs[carried : carried + count]]
        stacks = [
            handles.holding(data, self._type(value.type), self.device)
            for data, value in zip(self.kept, values)
        ]
        # Only higher derivatives need the histories of the starts and of the rows.
        first = len(body.edges) - tracked
        histories: list[Edge | None] = [
            Edge(self, first + i, self._type(e.type)) for i, e in enumerate(self._starts)
        ]
        histories = (
            [*histories, *self.edges[tracked : tracked + count]] if mode.grad_enabled else []
        )
        inner = [*self._starts, *self._rows]
        linked = {i: self.carrier(edge.type, edge) for i, edge in enumerate(histories) if edge}
        given = {index: grad for index, grad in grads.items() if index >= tracked}
        sources = [*self._starts, *self._captured]
        types = [substitute(edge.type, self.sizes) for edge in sources]
        is_summed = needed[tracked + count :]
        wanted = [
            edge for edge, is_needed in zip(self._rows, needed[tracked:]) if edge and is_needed
        ]
        reached: dict[Edge, Gradient] = {}

        def undo_trip(totals: Any, rows: _Rows) -> tuple[tuple[HeldGradient, ...], list[Tensor]]:
            data = [handles.share(x) for x in rows[0]]
            arguments = [*data[:carried], *data[len(data) - count :], *self.kept[len(data) :]]
            edges: dict[Any, Edge | None] = {
                edge: (handles.history(rows[1][i]) if i in linked else None)
                or Edge(None, 0, substitute(edge.type, self.sizes))
                for i, edge in enumerate(inner)
                if edge is not None
            }
            edges.update(zip(self._captured, self.edges[tracked + count :]))
            ends = [total.gradient for total in totals[:tracked]]
            ends += map(rows[2].get, range(tracked, len(body.edges)))
            residuals = dict(zip(self._residuals, data[carried:]))
            found = body.pull_back(arguments, self.sizes, edges, ends, self.python, residuals)
            reached.update(found)
            parts = [found.get(edge) for edge in self._starts]
            for edge, (total, _), is_needed in zip(self._captured, totals[tracked:], is_summed):
                part = found.get(edge) if is_needed else None
                parts.append(
                    total if part is None else part if total is None else add_gradients(total, part)
                )
            outputs = [
                gradient_value(found[edge]) if edge in found else self._zeros(edge.type)
                for edge in wanted
            ]
            return tuple(map(HeldGradient, parts, types)), outputs

        start = [*map(grads.get, range(tracked)), *[None] * len(self._captured)]
        held = tuple(map(HeldGradient, start, types))
        totals, outputs = scan_anywhere(undo_trip, held, (stacks, linked, given), not self._reverse)
        parts = [
            # What every trip gives is present if there is any trip.
            gradient_value(total)
            if total is not None and self._has_trips and isinstance(reached.get(edge), Tensor)
            else total
            for edge, (total, _) in zip(sources, totals)
        ]
        of_rows = {edge: x for edge, x in zip(wanted, outputs) if edge in reached}
        return [
            *parts[:tracked],
            *(of_rows.get(edge) if edge else None for edge in self._rows),
            *parts[tracked:],
        ]

    def unfold(self) -> list[Edge | None]:
        (body,), tracked, count = self.regions, len(self._starts), len(self._rows)
        length, carried = substitute(self._length, self.sizes), self._carried
        first = carried + len(self._residuals)
        arrays: list[Any] = [*self.kept[:carried], *self.kept[first : first + count]]
        sequences = [
            self.carrier(edge.type, edge) if edge else None
            for edge in self.edges[tracked : tracked + count]
        ]
        edges, trips = list(self.edges[:tracked]), {}
        with ModeContext("grad_enabled", True):
            for trip in reversed(range(length)) if self._reverse else range(length):
                data = [*(array[trip, ...] for array in arrays), *self.kept[first + count :]]
                rows = [None if x is None else handles.history(x[trip]) for x in sequences]
                inner = [*self._starts, *self._rows, *self._captured]
                sources: Any = dict(zip(inner, [*edges, *rows, *self.edges[tracked + count :]]))
                ends = body.copy_tape(*body.run(data, self.sizes), sources, self.python)
                edges, trips[trip] = ends[:tracked], ends[tracked:]
            for position, end in enumerate(body.edges[tracked:]):
                column = [trips[trip][position] for trip in range(length)]
                parts = (
                    [self.carrier(e.type, e) if e else self._zeros(end.type) for e in column]
                    if end
                    else []
                )
                edges.append(handles.history(stack(parts)) if parts else None)
        return edges

    def _type(self, row: TensorType) -> TensorType:
        return substitute(TensorType((self._length, *row.shape), row.dtype), self.sizes)

    def _zeros(self, type: TensorType) -> Tensor:
        return basic.full(substitute(type.shape, self.sizes), 0, type.dtype, self.device)
