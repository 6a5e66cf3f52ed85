"""Looping on a tensor: recording a `while` node, and its gradient."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from oarlock.eager.autodiff.backward import add_gradients
from oarlock.eager.core import basic, dispatch, handles, numbers, tape
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.shape_rules import infer
from oarlock.ir.specialise import specialise, substitute
from oarlock.static.control_flow.branching import FLAG, settled
from oarlock.static.control_flow.merging import Merger, Partial, changed_slots
from oarlock.static.recording.recorder import (
    GraphRecorder,
    RecordingScope,
    Unusable,
    graph_recorder,
    variable_slot,
)
from oarlock.static.recording.slots import HeldGradient, Slot
from oarlock.static.transforms.regions import Region, RegionNode, captured_values

__tracer_trusts__ = True

_State = TypeVar("_State")
_Contents = dict[Hashable, tuple[Slot, Any]]
_COUNT = TensorType((), dtypes.int64)

# Each attempt makes at least one more slot vary; a chain of assignments may need one apiece.
_MOST_ATTEMPTS = 32
# The backward pass keeps this many states of a loop, which serve for 2 ** 32 trips.
_CHECKPOINTS = 32


def record_loop(
    recorder: GraphRecorder, test: Tensor, trip: Callable[[], Tensor], *, may_decline: bool = False
) -> bool:
    """Record a loop that runs if `test` is true. `trip` does one trip and gives the next test.

    The trip is traced again, each time with stand-ins for what it was seen to change, until the
    stand-ins can express everything that it changes. With `may_decline`, record nothing and return
    False if the first trip changes the type of a value, as a sum of tensors that starts at 0 does.
    """
    device, line = handles.device(test), recorder.line()
    first_test = recorder.visible(handles.read(test), device)
    state: _Contents = {}
    earlier = Merger(recorder, (), device, ())
    for _ in range(_MOST_ATTEMPTS):
        body, next_test = _try_trip(recorder, state, earlier, trip)
        merger = Merger(recorder, [body], device, earlier.made)
        merged: _Contents = {}
        for key, (slot, before) in changed_slots(body).items():
            start = state[key][1] if key in state else before
            merged[key] = slot, merger.merge_slot(slot, start, body.after[key])
        if may_decline and any(_changes_type(content) for _, content in merged.values()):
            return False
        with recorder.reopened(body):
            ends = merger.resolve(1)
        starts = [_stand_in(leaf.sides[0]) for leaf in merger.leaves]
        tracked = merger.track([[edge for _, edge in starts], ends[1]])
        if not merger.has_widened and all(starts[position][1] for position in tracked):
            break
        for position in tracked:
            merger.leaves[position].attach(_EarlierTrips(recorder), 0)
        state, earlier = merged, merger
    else:
        raise recorder.refusal("The variables of this loop on a tensor keep changing their types.")

    # Where each stand-in starts: the same merge, against the state before the loop.
    entry = Merger(recorder, (), device, earlier.made)
    for key, (slot, _) in merged.items():
        entry.merge(state[key][1] if key in state else slot.get(), slot.get())
    initial = dict(zip((_stand_in(leaf.sides[0]) for leaf in entry.leaves), zip(*entry.resolve(1))))

    carried = [i for i, (value, _) in enumerate(starts) if value is not None]
    running, count = Value(FLAG), Value(_COUNT)
    with recorder.reopened(body):
        recorder.declare([count])
        next_count = handles.read(recorder.new_tensor(count, device) + 1)
    inputs: list[Any] = [running, count, *(starts[i][0] for i in carried)]
    outputs: list[Any] = [next_test, next_count, *(ends[0][i] for i in carried)]
    captured = [value for value in captured_values(body.nodes, outputs) if value not in inputs]
    graph = Graph([*inputs, *captured], body.nodes, outputs)
    zero = handles.read(basic.full((), 0, _COUNT.dtype, device))
    operands: list[Any] = [first_test, zero, *(initial[starts[i]][0] for i in carried), *captured]
    results: list[Any] = [Value(FLAG), Value(_COUNT), *(merger.leaves[i].value for i in carried)]
    attributes = {"body": specialise(graph, {})}
    infer(p.while_, [value.type for value in operands], attributes)
    recorder.add_node(Node(p.while_, tuple(operands), attributes, tuple(results), line))

    region = Region(graph, [ends[1][i] for i in tracked], body.first_serial, device)
    entries = {starts[i][1]: initial[starts[i]][1] for i in tracked}
    node = _WhileNode(region, entries, [results[1], *operands], device)
    for index, position in enumerate(tracked):
        merger.leaves[position].attach(node, index)
    for slot, content in merged.values():
        recorder.write(slot, content)
    return True


def _changes_type(content: Any) -> bool:
    is_partial = isinstance(content, Partial) and not content.is_else_missing
    return is_partial or isinstance(content, Unusable)


def _try_trip(
    recorder: GraphRecorder, state: _Contents, stand_ins: Merger, trip: Callable[[], Tensor]
) -> tuple[RecordingScope, Value]:
    depth = len(recorder.scopes)
    body = recorder.open_scope()
    try:
        recorder.declare(leaf.value for leaf in stand_ins.leaves if leaf.value is not None)
        for slot, content in state.values():
            recorder.write(slot, content)
        test = trip()
        next_test = recorder.visible(handles.read(test), handles.device(test))
    finally:
        recorder.abandon_scopes(depth)
    parts = [part for leaf in stand_ins.leaves for part in (leaf.edge, leaf.tensor)]
    owned = {id(handles.storage(part)) for part in parts if isinstance(part, Tensor)} | set(
        map(id, parts)
    )
    if any(id(slot.owner) in owned for slot, _ in body.before.values()):
        raise recorder.refusal(
            "A loop on a tensor both assigns a variable and changes its tensor in place.",
            "Do only one of the two, or change a clone().",
        )
    return body, next_test


def _stand_in(item: Any) -> tuple[Value | None, Edge | None]:
    """Return the value and the edge of a leaf's left side."""
    if isinstance(item, numbers.GraphNumber):
        item = item.tensor
    if isinstance(item, Tensor):
        return handles.value(item), handles.history(item)
    return item if isinstance(item, Value) else None, item if isinstance(item, Edge) else None


class _EarlierTrips(tape.TapeNode):
    """The history of a loop's variable as its body sees it, which no backward pass may enter."""

    def __init__(self, recorder: GraphRecorder) -> None:
        super().__init__([])
        self._recorder = recorder

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        nodes = [target.node for target in targets]
        if not nodes or any(node is None or node.serial < self.serial for node in nodes):
            if not nodes or not all(isinstance(node, _EarlierTrips) for node in nodes):
                raise self._recorder.refusal(
                    "A backward pass inside a loop on a tensor reaches back into earlier trips.",
                    "Use detach() on the variables that the loop carries.",
                )

    def backward(self, *_: Any) -> Sequence[None]:
        return []

    def release(self, results: object) -> None:
        pass


def loop(
    test: Callable[[_State], Tensor], step: Callable[[_State], _State], state: _State
) -> _State:
    """Replace `state` by ``step(state)`` for as long as ``test(state)``, a 0-d bool, is true."""
    recorder = graph_recorder()
    if recorder is None:
        while test(state):
            state = step(state)
        return state
    slot = variable_slot(recorder, state)

    def trip() -> Tensor:
        recorder.write(slot, step(settled(recorder, slot.get())))
        return test(slot.get())

    record_loop(recorder, test(state), trip)
    return settled(recorder, slot.get())


class _WhileNode(RegionNode):
    """Walks the trips backwards, recomputing each trip's state from a checkpoint.

    The state after trip n is kept in row ``popcount(n)``. The rows then always hold the states
    that share a binary prefix with the trip at hand, so n trips cost n log2(n) / 2 recomputed ones
    in memory that does not depend on n.
    """

    def __init__(
        self, body: Region, entries: dict[Any, Edge | None], kept: Sequence[Value], device: Device
    ) -> None:
        self._stand_ins: list[Edge] = list(entries)
        self._captured = [edge for edge in body.sources if edge not in entries]
        super().__init__([*entries.values(), *self._captured], kept, device)
        self.regions = [body]

    def unfold(self) -> list[Edge | None]:
        (body,), (count, *data), edges = self.regions, self.kept, list(self.edges)
        for _ in range(int(handles.holding(count, _COUNT, self.device))):
            known, sizes = body.run(data, self.sizes)
            sources = dict(zip([*self._stand_ins, *self._captured], edges))
            edges[: len(body.edges)] = body.copy_tape(known, sizes, sources, self.python)
            data[: len(body.graph.outputs)] = [known[value] for value in body.graph.outputs]
        return edges[: len(body.edges)]

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        (body,), device = self.regions, self.device
        count, *operands = self.kept
        types = [substitute(value.type, self.sizes) for value in body.graph.inputs]
        size = len(body.graph.outputs)
        sources = [*self._stand_ins, *self._captured]
        edge_types = [substitute(edge.type, self.sizes) for edge in sources]
        carried = len(self._stand_ins)

        def with_history(edges: Sequence[Edge | None]) -> list[Tensor]:
            # For higher derivatives: tensors whose only purpose is to carry these edges along.
            kinds = edge_types[:carried] if mode.grad_enabled else []
            zeros = [basic.full(shape, 0, dtype, device) for shape, dtype in kinds]
            return [
                handles.holding(handles.read(x), handles.type_of(x), device, edge)
                for x, edge in zip(zeros, edges)
            ]

        def arguments(state: Sequence[Tensor]) -> tuple[list[Data], dict[Edge, Edge | None]]:
            edges = [handles.history(x) for x in state[size:]] or [None] * carried
            own = [edge or Edge(None, 0, type) for edge, type in zip(edges, edge_types)]
            data = [*(handles.share(x) for x in state[:size]), *operands[size:]]
            return data, dict(zip(sources, [*own, *self.edges[carried:]]))

        def advance(state: Sequence[Tensor]) -> tuple[Tensor, ...]:
            data, edges = arguments(state)
            known, sizes = body.run(data, self.sizes)
            ends = body.copy_tape(known, sizes, edges, self.python) if state[size:] else []
            values = [
                handles.holding(known[v], type, device)
                for v, type in zip(body.graph.outputs, types)
            ]
            return (*values, *with_history(ends))

        def undo_trip(walk: Any) -> Any:
            trips, start, rows, totals = walk
            trip = trips - 1
            state, rows = _seek(start, trip, rows, advance)
            data, edges = arguments(state)
            given = [gradient for gradient, _ in totals[:carried]]
            found = body.pull_back(data, self.sizes, edges, given, self.python)
            parts = [found.get(edge) for edge in sources]
            for position in range(carried, len(sources)):
                total, part = totals[position].gradient, parts[position]
                if part is None or not needed[position]:
                    parts[position] = total
                elif total is not None:
                    parts[position] = add_gradients(total, part)
            return trip, trip & (trip - 1), rows, tuple(map(HeldGradient, parts, edge_types))

        first = [handles.holding(data, type, device) for data, type in zip(operands[:size], types)]
        rows = tuple(
            basic.broadcast(x, (_CHECKPOINTS, *x.sizes))
            for x in (*first, *with_history(self.edges))
        )
        given = [*map(grads.get, range(carried)), *[None] * len(self._captured)]
        totals = tuple(map(HeldGradient, given, edge_types))
        trips = handles.holding(count, _COUNT, device)
        walk: Any = loop(lambda walk: walk[0] > 0, undo_trip, (trips, trips * 0, rows, totals))
        return [gradient for gradient, _ in walk[3]]


def _seek(
    start: Tensor, goal: Tensor, rows: Sequence[Tensor], advance: Callable[[Any], Any]
) -> tuple[Any, Any]:
    """Return the state before trip `goal`, and the checkpoints, given that `start` is one."""

    def row_of(trip: Tensor) -> Tensor:
        return basic.sum_to((trip >> basic.iota(_CHECKPOINTS - 1, handles.device(trip))) & 1, ())

    def step(walk: Any) -> Any:
        trip, state, rows = walk[0] + 1, advance(walk[1]), walk[2]
        row = row_of(trip)
        saved = [dispatch.apply(p.scatter, *pair, row, combine="set") for pair in zip(rows, state)]
        return trip, state, tuple(saved)

    row = row_of(start)
    state = tuple(dispatch.apply(p.gather, saved, row) for saved in rows)
    return loop(lambda walk: walk[0] < goal, step, (start, state, tuple(rows)))[1:]
