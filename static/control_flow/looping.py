"""Looping on a tensor: recording a `while` node, and its gradient.

``while h.sum() < 9: h = h * w`` becomes a node that carries the test and a count beside `h`::

    _, trips, h = while(h.sum() < 9, 0, h, w)
      body(_, trips, h, w):  returns (h * w).sum() < 9, trips + 1, h * w

The gradient is another loop, which undoes that many trips, the last first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from oarlock.eager.autodiff.backward import add_gradients
from oarlock.eager.core import basic, dispatch, handles
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.shape_rules import infer
from oarlock.ir.specialise import match_sizes, specialise, substitute
from oarlock.static.control_flow.branching import FLAG, settled
from oarlock.static.control_flow.loop_body import trace_body
from oarlock.static.control_flow.loop_tangents import ForwardLoop
from oarlock.static.recording.recorder import (
    GraphRecorder,
    graph_recorder,
    variable_slot,
)
from oarlock.static.recording.slots import HeldGradient
from oarlock.static.transforms.regions import (
    Region,
    RegionNode,
    captured_values,
    gate,
    through_gates,
)

__tracer_trusts__ = True

_State = TypeVar("_State")
_Tensors = Sequence[Tensor]
_Walk = tuple[Tensor, _Tensors, _Tensors]  # A trip, the state before it, and the checkpoints.
_COUNT = TensorType((), dtypes.int64)

# The backward pass keeps this many states of a loop, which serve for 2 ** 32 trips.
_CHECKPOINTS = 32


def record_loop(
    recorder: GraphRecorder,
    test: Tensor,
    trip: Callable[[], Tensor],
    *,
    may_decline: bool = False,
    may_grow: bool = True,
) -> bool:
    """Record a loop that runs if `test` is true. `trip` does one trip and gives the next test.

    With `may_decline`, record nothing and return False if the first trip changes a type; or a
    size, unless tensors `may_grow`.
    """
    device, line = handles.device(test), recorder.line()
    first_test = recorder.visible(handles.read(test), device)
    body = trace_body(
        recorder, device, lambda: [trip()], may_decline=may_decline, may_grow=may_grow
    )
    if body is None:
        return False
    running, count = Value(FLAG), Value(_COUNT)
    with recorder.reopened(body.scope):
        recorder.declare([count])
        next_count = handles.value(recorder.new_tensor(count, device) + 1)
    inputs = [running, count, *body.values(body.starts)]
    outputs = [body.extras[0][0], next_count, *body.values(body.ends)]
    captured = [v for v in captured_values(body.scope.nodes, outputs) if v not in inputs]
    graph = Graph([*inputs, *captured], body.scope.nodes, outputs)
    zero = handles.value(basic.full((), 0, _COUNT.dtype, device))
    operands = [first_test, zero, *body.values(body.initial), *captured]
    results = [Value(FLAG), Value(_COUNT), *body.result_values]
    shapes = tuple(value.type.shape for value in inputs) if body.growing else ()
    with assuming(None):
        attributes = {
            "body": specialise(graph, {}),
            "shapes": shapes,
            "new_sizes": (*body.growing,),
        }
        infer(p.while_, [value.type for value in operands], attributes)
    recorder.add_node(Node(p.while_, tuple(operands), attributes, tuple(results), line))

    region = Region(graph, body.edges(body.ends), body.scope.first_serial, device)
    entries = dict(zip(body.edges(body.starts), body.edges(body.initial)))
    node = _GrowingNode if body.growing else _WhileNode
    body.conclude(recorder, node(region, entries, [results[1], *operands], device))
    return True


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
        self, body: Region, entries: dict[Edge, Edge | None], kept: Sequence[Value], device: Device
    ) -> None:
        self._stand_ins: list[Edge] = list(entries)
        self._captured = [edge for edge in body.sources if edge not in entries]
        super().__init__([*entries.values(), *self._captured], kept, device)
        self.regions = [body]

    def unfold(self) -> list[Edge | None]:
        return self._copy_trips(list(self.edges))

    def _copy_trips(self, edges: list[Edge | None]) -> list[Edge | None]:
        (body,), (count, *data) = self.regions, self.kept
        for _ in range(int(handles.holding(count, _COUNT, self.device))):
            shapes = [cast(Array, array).shape for array in data]
            known, sizes = body.run(data, {**self.sizes, **match_sizes(body.graph.inputs, shapes)})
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
        if mode.is_transposed:
            ends = [handles.history(grads[i]) if i in grads else None for i in range(carried)]
            return ForwardLoop(self, sources, ends, loop).gradients(needed)

        def with_history(edges: Sequence[Edge | None]) -> list[Tensor]:
            # Only higher derivatives need the histories of the checkpoints.
            return [*map(self.carrier, edge_types[:carried], edges)] if mode.grad_enabled else []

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


class GrowsError(TraceError):
    """A recorded backward pass met a loop in which a tensor grows."""


class _GrowingNode(_WhileNode):
    """A loop whose sizes change. Its trips are run again, one by one, to build their tape."""

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        if mode.recorder is not None:
            raise GrowsError(
                "A backward pass goes through a loop in which a tensor grows. Call backward() "
                "outside the function, or write into a tensor that has its full size at the start."
            )
        gates = [edge and gate(edge, self.device) for edge in self.edges]
        ends = self._copy_trips(list(gates))
        found = through_gates(ends, [*map(grads.get, range(len(ends)))], gates)
        return [found.get(edge) if edge else None for edge in gates]


def _seek(
    start: Tensor, goal: Tensor, rows: Sequence[Tensor], advance: Callable[[_Tensors], _Tensors]
) -> tuple[_Tensors, _Tensors]:
    """Return the state before trip `goal`, and the checkpoints, given that `start` is one."""

    def row_of(trip: Tensor) -> Tensor:
        return basic.sum_to((trip >> basic.iota(_CHECKPOINTS - 1, handles.device(trip))) & 1, ())

    def step(walk: _Walk) -> _Walk:
        trip, state, rows = walk[0] + 1, advance(walk[1]), walk[2]
        row = row_of(trip)
        saved = [dispatch.apply(p.scatter, *pair, row, combine="set") for pair in zip(rows, state)]
        return trip, state, tuple(saved)

    row = row_of(start)
    state = tuple(dispatch.apply(p.gather, saved, row) for saved in rows)
    first: _Walk = start, state, tuple(rows)
    return loop(lambda walk: walk[0] < goal, step, first)[1:]
