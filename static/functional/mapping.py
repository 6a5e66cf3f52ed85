"""`map_rows`: a function of one row, applied to all the rows at once.

The function is recorded once, and its graph is batched. On the tape the whole is one node, whose
backward pass maps the function's own. So `detach`, `no_grad`, hooks and `PyLayer` keep their
meaning, to any order. In eager mode, a function that cannot be recorded is called for each row.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.eager.autodiff.backward import gradient_value
from oarlock.eager.autodiff.py_layer import PyLayerContext
from oarlock.eager.core import basic, handles, views
from oarlock.eager.core.handles import Handle
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_leaves
from oarlock.eager.core.view_steps import TensorView
from oarlock.eager.ops.joining import stack
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.specialise import Sizes, substitute
from oarlock.static.functional.rows import RowRecording
from oarlock.static.transforms.regions import Region, RegionNode, gate, through_gates

__tracer_trusts__ = True

# From a row of each tensor: tensors to stack, tensors to sum over the rows, and anything else.
RowFunction = Callable[..., tuple[Sequence[Tensor], Sequence[Tensor], Any]]


class Mapped(NamedTuple):
    """The results of a `RowFunction`, and whether each that is stacked may differ between rows."""

    stacked: Sequence[Tensor]
    totals: Sequence[Tensor]
    other: Any
    are_batched: Sequence[bool]


def map_rows(function: RowFunction, tensors: Sequence[Tensor]) -> Mapped:
    """Apply `function` along the first axis of `tensors`, which has one size in all of them."""
    recording = RowRecording(tensors)
    written: list[int] = []
    edges: list[Edge | None] = []

    def one_row(rows: list[Tensor]) -> tuple[list[Value], list[Value], object]:
        storages = list(map(handles.storage, rows))
        stacked, summed, other = function(*rows)
        written.extend(i for i, v in enumerate(recording.values) if storages[i].data is not v)
        stacked = [*stacked, *(rows[position] for position in written)]
        edges.extend(handles.history(x) if mode.grad_enabled else None for x in (*stacked, *summed))
        return list(map(recording.value_of, stacked)), list(map(recording.value_of, summed)), other

    try:
        stacked, summed, other = recording.call(one_row)
    except TraceError:
        if mode.recorder is not None or not recording.size:
            raise
    else:
        found = recording.run(stacked, summed)
        if any(edges):
            graph = recording.graph([*stacked, *summed, *recording.written.values()])
            region = Region(graph, edges, recording.scope.first_serial, recording.device)
            node = _MapNode(region, recording, len(stacked), found.operands)
            for index, (x, edge) in enumerate(zip([*found.stacked, *found.totals], edges)):
                if edge is not None:
                    handles.track(x, Edge(node, index, handles.type_of(x)))
        count = len(stacked) - len(written)
        for position, new, edge in zip(written, found.stacked[count:], edges[count:]):
            write = views.assign if edge is recording.edges[position] else views.overwrite
            write(tensors[position], new)
        return Mapped(found.stacked[:count], found.totals, other, found.are_batched[:count])
    return _row_by_row(function, tensors)


def _row_by_row(function: RowFunction, tensors: Sequence[Tensor]) -> Mapped:
    found = []
    for rows in zip(*tensors):
        stacked, summed, other = function(*rows)
        found.append([basic.copy(x) for x in (*stacked, *summed)])
    columns, count = [stack(list(column)) for column in zip(*found, strict=True)], len(stacked)
    # A NaN that all the rows have is no difference.
    differ = [((x != x[0]) & ((x == x) | (x[0] == x[0]))).any() for x in columns[:count]]
    return Mapped(columns[:count], [x.sum(0) for x in columns[count:]], other, [*map(bool, differ)])


class _MapNode(RegionNode):
    """`kept` holds the mapped tensors, and then what the function captured."""

    def __init__(
        self, region: Region, recording: RowRecording, stacked: int, kept: Sequence[Data]
    ) -> None:
        self._rows, self._size, self._stacked = recording.edges, recording.size, stacked
        self._captured = [edge for edge in region.sources if edge not in self._rows]
        super().__init__([*recording.histories, *self._captured], kept, region.device)
        self.regions = [region]

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        (region,), count = self.regions, len(self._rows)
        sources = [*self._rows, *self._captured]
        by_row = {index: grad for index, grad in grads.items() if index < self._stacked}

        def one_row(*rows: Tensor) -> tuple[list[Tensor], list[Tensor], list[int]]:
            data = [*map(handles.share, rows[:count]), *self.kept[count:]]
            outer = [*map(handles.history, rows[:count]), *self.edges[count:]]
            gates: list[Edge | None] = [
                inner and gate(edge or Edge(None, 0, self._type(inner.type)), self.device)
                for inner, edge in zip(sources, outer)
            ]
            ends = self._copy_tape(*region.run(data, self.sizes), dict(zip(sources, gates)))
            given = grads | dict(zip(by_row, rows[count:]))
            found: Any = through_gates(ends, [*map(given.get, range(len(ends)))], gates)
            parts = {i: found[edge] for i, edge in enumerate(gates) if needed[i] and edge in found}
            of_rows = [gradient_value(part) for i, part in parts.items() if i < count]
            shared = [gradient_value(part) for i, part in parts.items() if i >= count]
            return of_rows, shared, list(parts)

        tensors = [
            handles.holding(data, self._type(value.type, has_rows=True), self.device, edge)
            for data, value, edge in zip(self.kept[:count], region.graph.inputs, self.edges)
        ]
        stacked, totals, positions, _ = map_rows(one_row, [*tensors, *by_row.values()])
        return [*map(dict(zip(positions, [*stacked, *totals])).get, range(len(sources)))]

    def unfold(self) -> list[Edge | None]:
        # The results are copies, so no gradient passes from one of them to another.
        twin = copy.copy(self)
        return [
            edge and gate(Edge(twin, i, self._type(edge.type, i < self._stacked)), self.device)
            for i, edge in enumerate(self.regions[0].edges)
        ]

    def _type(self, row: TensorType, has_rows: bool = False) -> TensorType:
        shape = (self._size, *row.shape) if has_rows else row.shape
        return substitute(TensorType(shape, row.dtype), self.sizes)

    def _copy_tape(
        self, known: dict[Value, Data], sizes: Sizes, edges: dict[Any, Edge | None]
    ) -> list[Edge | None]:
        """Do `Region.copy_tape`, and move onto that copy the tensors that a `PyLayer` saved."""
        for old in self.regions[0].inner_edges:
            edges[old] = new = Edge(None, old.index, substitute(old.type, sizes))
            new.hooks, new.retains = tuple(map(self.python, old.hooks)), False

        def moved(x: Any) -> object:
            old = handles.of(x) if isinstance(x, Tensor) else None
            if old is None or not isinstance(data := old.storage.data, Value) or data not in known:
                return x
            view = old.view and TensorView(old.view.steps, old.view.is_contiguous)
            storage, type = Storage(known[data], self.device, True), substitute(old.type, sizes)
            edge, new = edges.get(handles.history(x)), handles.new(Tensor, storage, type)
            handles.restore(new, Handle(storage, view, type, edge, edge is None))
            return new

        def python(item: object) -> Any:
            if isinstance(item := self.python(item), PyLayerContext):
                item = copy.copy(item)
                vars(item).update(map_leaves(moved, vars(item)))
            return item

        return self.regions[0].copy_tape(known, sizes, edges, python)
