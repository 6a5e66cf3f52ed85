"""A converted call on the eager tape, for a backward pass that starts outside it."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Container, Hashable, Sequence
from typing import Any, NamedTuple

from oarlock.eager.autodiff import backward
from oarlock.eager.core import tape
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import Edge, Gradient, MaybeGradient
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.executable import Executable
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.passes.dead_code import trimmed
from oarlock.static.recording.recorder import GraphRecorder
from oarlock.static.transforms.partition import choose_kept
from oarlock.static.transforms.regions import Region, captured_values

# One for each set of results that got gradients, and of sources that want them.
_BACKWARD_GRAPHS_KEPT = 16


class _BackwardRecorder(GraphRecorder):
    """Records a backward pass, in which every value of the forward graph may be used."""

    def adopt(self, operand: Value | Array, device: Device | None) -> Value:
        return operand

    def needs_data(self, request: str) -> TraceError:
        return self.refusal(f"{request} needs data, which a gradient rule must not.")

    def forbid(self, action: str) -> None:
        raise self.refusal(f"{action} has no place in a gradient rule.")

    def global_state(self, tensor: Tensor) -> Tensor:
        raise self.refusal("A gradient rule must not draw random numbers.")


class _Place(NamedTuple):
    """Which outputs of a backward pass hold a source's gradient, and whether it is present."""

    source: int
    type: TensorType
    output: int
    flag: int | None


class _Pass(NamedTuple):
    """A recorded backward pass."""

    given: list[Value]
    nodes: list[Node]
    outputs: list[Value]
    places: list[_Place]


class _Prepared(NamedTuple):
    """A backward pass ready to run. `positions` picks among inputs, kept values and gradients."""

    executable: Executable
    positions: list[int]
    places: list[_Place]


class Boundary:
    """What all the calls of one trace have in common: its tape, and its backward graphs."""

    def __init__(self, region: Region, has_user_code: bool, compile_at_once: bool) -> None:
        self.region = region
        self._compile_at_once = compile_at_once
        inner = {edge for node in region.tape for edge in node.edges}
        # The results from which others were computed.
        self.feeding = [index for index, edge in enumerate(region.edges) if edge in inner]
        # Hooks and PyLayers run when they would eagerly, so their tape is always copied out.
        self.always_expands = has_user_code or not region.graph.has_known_sizes
        self.kept: list[Value] = []
        self._passes: dict[Hashable, _Prepared] = {}
        if not self.always_expands:
            everything = self._record(range(len(region.edges)), [True] * len(region.sources))
            graph = eliminate_dead_code(
                Graph((), everything.nodes, everything.outputs), keep_checks=False
            )
            self.kept = choose_kept(region.graph, captured_values(graph.nodes, graph.outputs))

    def _record(self, results: Sequence[int], needed: Sequence[bool]) -> _Pass:
        region, recorder = self.region, _BackwardRecorder()
        edges: list[Any] = [region.edges[index] for index in results]
        given = [Value(edge.type, "gradient") for edge in edges]
        roots = [(edge, recorder.new_tensor(v, region.device)) for edge, v in zip(edges, given)]
        targets = {source for source, wanted in zip(region.sources, needed) if wanted}
        with ModeContext("recorder", recorder):
            found = backward.propagate(
                roots, targets, boundary=set(region.sources), retain_graph=True
            )
            outputs: list[Value] = []
            places = []
            for position, source in enumerate(region.sources):
                if (gradient := found.get(source)) is not None:
                    parts = gradient if isinstance(gradient, MaybeGradient) else [gradient]
                    flag = len(outputs) + 1 if len(parts) > 1 else None
                    places.append(_Place(position, parts[0]._type, len(outputs), flag))
                    outputs += [part._read() for part in parts]
        return _Pass(given, recorder.scopes[0].nodes, outputs, places)

    def _prepare(self, results: Sequence[int], needed: Sequence[bool]) -> _Prepared:
        forward, recorded = self.region.graph, self._record(results, needed)
        available = [*forward.inputs, *self.kept, *recorded.given]
        known = set(available)
        recomputed = [node for node in forward.nodes if not known.issuperset(node.outputs)]
        nodes = [_hiding(node, known) for node in recomputed] + recorded.nodes
        graph = trimmed(Graph(available, nodes, recorded.outputs), keep_checks=False)
        used = set(graph.inputs)
        positions = [position for position, value in enumerate(available) if value in used]
        executable = Executable(graph, self.region.device, compile_at_once=self._compile_at_once)
        return _Prepared(executable, positions, recorded.places)

    def pull_back(
        self, arrays: list[Array], grads: dict[int, Tensor], needed: Sequence[bool]
    ) -> list[Tensor | None]:
        """Return the gradients of the sources. `arrays`, a call's inputs and kept values, grows."""
        results, device = sorted(grads), self.region.device
        key = (*results, None, *needed)
        prepared = self._passes.get(key)
        if prepared is None:
            if len(self._passes) >= _BACKWARD_GRAPHS_KEPT:
                self._passes.clear()
            prepared = self._passes[key] = self._prepare(results, needed)
        executable, positions, places = prepared
        for index in results:
            arrays.append(grads[index]._read())
        outputs = executable.run([arrays[position] for position in positions])
        gradients: list[Tensor | None] = [None] * len(needed)
        for source, type, output, flag in places:
            if flag is None or outputs[flag]:
                gradients[source] = Tensor._new(Storage(outputs[output], device), type)
        return gradients

    @property
    def executables(self) -> list[Executable]:
        """The backward graphs built so far."""
        return [prepared.executable for prepared in self._passes.values()]


def _hiding(node: Node, known: Container[Value]) -> Node:
    """Return `node` without defining again those of its outputs that are known."""
    outputs = tuple(Value(value.type) if value in known else value for value in node.outputs)
    return Node(node.primitive, node.inputs, node.attributes, outputs, node.line)


class CallNode(tape.TapeNode):
    """One call. When one node is too coarse, it expands into a copy of the trace's own tape."""

    def __init__(
        self,
        boundary: Boundary,
        edges: Sequence[Edge | None],
        inputs: list[Array],
        kept: list[Array],
        results: Sequence[Edge],
    ) -> None:
        super().__init__(edges)
        self._boundary = boundary
        self._inputs: list[Array] | None = inputs
        self._kept: list[Array] | None = kept
        self._results = [*map(weakref.ref, results)]
        self._spent: set[int] = set()
        # The hooks and PyLayer contexts of this call, by the id of those of the trace.
        self.objects: dict[int, Any] = {}
        for index, edge in enumerate(results):
            edge.node, edge.index = self, index

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        expands = create_graph or self._boundary.always_expands or self._kept is None
        for index in self._boundary.feeding:
            edge = self._results[index]()
            if edge and (edge.hooks or edge.retains or edge in targets):
                expands = True
        if expands and self._inputs is not None:
            self._expand(self._inputs)

    def _expand(self, inputs: list[Array]) -> None:
        region = self._boundary.region
        known, sizes = region.run(inputs, {})
        edges: dict[Any, Edge | None] = dict(zip(region.sources, self.edges))
        edges.update((old, new) for old, ref in zip(region.edges, self._results) if (new := ref()))
        copies = region.copy_tape(known, sizes, edges, lambda item: self.objects[id(item)])
        spent = [copies[index] for index in self._spent]
        for node in backward.tape_order(spent, {edge for edge in self.edges if edge}):
            node.release(())

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        if self._inputs is None or self._kept is None:
            raise tape.released_error()
        return self._boundary.pull_back(self._inputs + self._kept, grads, needed)

    def release(self, results: Container[int]) -> None:
        # Eagerly, results that share no operations can each go backward once.
        self._spent.update(filter(results.__contains__, range(len(self._results))))
        self._kept = None
        if len(self._spent) == len(self._results):
            self._inputs = None


class SpentNode(tape.TapeNode):
    """The history of a result through which the function itself has already gone backward."""

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        raise tape.released_error()

    def backward(self, *_: Any) -> Sequence[Gradient | None]:
        return []

    def release(self, results: Container[int]) -> None:
        pass
