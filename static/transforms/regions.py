"""Regions: recorded nodes together with their stretch of the tape.

The gradient of a branch, a loop or a converted call runs its region again and walks a copy of that
tape. So `detach`, `no_grad`, hooks and `PyLayer` mean there just what they mean in eager mode.

::

    first = tape.next_serial()
    y = tanh(x * w)
    region = Region(graph, [handles.history(y)], first, device)
    region.sources  # The edges of x and w, whose gradients `pull_back` gives.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.eager.autodiff import backward
from oarlock.eager.core import basic, handles, tape
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tape import Edge, Gradient, Translation
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.executor.executable import Executable
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Size, same_shape
from oarlock.ir.specialise import Sizes, substitute, substitute_attributes

__tracer_trusts__ = True


def captured_values(nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Value]:
    """Return the values that `nodes` and `outputs` use but do not define."""
    defined = {value for node in nodes for value in node.outputs}
    used = [*(value for node in nodes for value in node.inputs), *outputs]
    return [value for value in dict.fromkeys(used) if value not in defined]


class Older:
    """The edges to leaves, and to the nodes made before a point in time."""

    def __init__(self, serial: int) -> None:
        self._serial = serial

    def __contains__(self, edge: Any) -> bool:
        return edge.node is None or edge.node.serial < self._serial


class Saved(NamedTuple):
    """What a stretch of the tape holds."""

    values: list[Value]
    user_objects: list[object]  # Hooks, and the contexts of `PyLayer`s.


class Region:
    """A graph, and the tape from `edges` back to the `sources` that lie outside it."""

    def __init__(
        self, graph: Graph, edges: Sequence[Edge | None], first_serial: int, device: Device
    ) -> None:
        self.graph, self.edges, self.device = graph, edges, device
        older = Older(first_serial)
        self.tape = backward.tape_order(edges, older)
        reached = [*edges, *(edge for node in self.tape for edge in node.edges)]
        unique = [edge for edge in dict.fromkeys(reached) if edge is not None]
        self.sources = [edge for edge in unique if edge in older]
        self.inner_edges = [edge for edge in unique if edge not in older]
        self._executable: Executable | None = None
        self._wanted: list[Value] = []

    def saved(self) -> Saved:
        """Return what the tape holds for its backward pass."""
        values: list[Value] = []
        objects: list[object] = [hook for edge in self.inner_edges for hook in edge.hooks]

        def collect(into: list[Any]) -> Callable[[Any], Any]:
            def note(item: object) -> object:
                into.append(item)
                return item

            return note

        for node in self.tape:
            node.translate(Translation(collect(values), lambda edge: edge, {}, collect(objects)))
        # Under eager `vmap`, the tape also keeps arrays from outside.
        return Saved(list(dict.fromkeys(v for v in values if isinstance(v, Value))), objects)

    def run(
        self, inputs: Sequence[Data], sizes: Sizes, residuals: Mapping[Value, Data] = {}
    ) -> tuple[dict[Value, Data], Sizes]:
        """Run or record the nodes again. Return the kept values and outputs, and the sizes.

        In a recording, what follows from `residuals` uses those, and not their recorded copies.
        """
        known = dict(zip(self.graph.inputs, inputs, strict=True))
        if mode.recorder is None:
            return self._compute(known, sizes)
        for node in self.graph.nodes:
            attributes = substitute_attributes(node.attributes, sizes)
            operands = [known[value] for value in node.inputs]
            results = mode.recorder.record(node.primitive, operands, attributes, self.device)
            known.update((v, residuals.get(v, new)) for v, new in zip(node.outputs, results))
        return known, sizes

    def _compute(self, known: dict[Value, Any], sizes: Sizes) -> tuple[dict[Value, Data], Sizes]:
        known = {value: self.device.put(array) for value, array in known.items()}
        symbols = [
            size for node in self.graph.nodes for size in node.attributes.get("new_sizes", ())
        ]
        if self._executable is None:
            self._wanted = [
                v for v in (*self.saved().values, *self.graph.outputs) if v not in known
            ]
            readers = [
                make_node(p.full, (), {"shape": (), "value": size, "dtype": dtypes.int64})
                for size in symbols
            ]
            outputs = [*self._wanted, *(node.outputs[0] for node in readers)]
            graph = Graph(self.graph.inputs, [*self.graph.nodes, *readers], outputs)
            graph = eliminate_dead_code(graph, keep_checks=False)
            self._executable = Executable(graph, self.device, may_run_once=True)
        arrays = self._executable.for_sizes(sizes)(list(known.values()))
        found: dict[str, Size] = {
            size.name: int(array) for size, array in zip(symbols, arrays[len(self._wanted) :])
        }
        return known | dict(zip(self._wanted, arrays)), {**sizes, **found}

    def copy_tape(
        self,
        known: dict[Value, Data],
        sizes: Sizes,
        edges: dict[Edge, Edge | None],
        python: Callable[[Any], Any],
    ) -> list[Edge | None]:
        """Copy the tape onto the values `known`, and return the copies of `self.edges`.

        `edges` gives the counterparts of the sources, and may give existing edges to re-point.
        """
        edges = dict(edges)
        for edge in self.inner_edges:
            copy = edges.get(edge) or Edge(None, edge.index, substitute(edge.type, sizes))
            if edge not in edges:
                copy.hooks, copy.retains = tuple(map(python, edge.hooks)), False
            edges[edge] = copy
        translation = Translation(
            lambda data: known.get(data, data) if isinstance(data, Value) else data,
            lambda edge: edge and edges[edge],
            sizes,
            python,
        )
        nodes = {node: node.translate(translation) for node in self.tape}
        for edge in self.inner_edges:
            target = edges[edge]
            assert target is not None and edge.node is not None
            target.node, target.index = nodes[edge.node], edge.index
        return [edge and edges[edge] for edge in self.edges]

    def pull_back(
        self,
        inputs: Sequence[Data],
        sizes: Sizes,
        sources: dict[Edge, Edge | None],
        grads: Sequence[Gradient | None],
        python: Callable[[Any], Any],
        residuals: Mapping[Value, Data] = {},
    ) -> dict[Edge, Gradient]:
        """Return the gradients of the sources that have a counterpart, given those of `edges`."""
        known, sizes = self.run(inputs, sizes, residuals)
        # An edge of its own for each, because two sources may have one counterpart.
        gates = {source: edge and gate(edge, self.device) for source, edge in sources.items()}
        copies = self.copy_tape(known, sizes, gates, python)
        found = through_gates(copies, grads, gates.values())
        return {source: found[edge] for source, edge in gates.items() if edge in found}


def through_gates(
    edges: Sequence[Edge | None], grads: Sequence[Gradient | None], gates: Iterable[Edge | None]
) -> dict[Edge, Gradient]:
    """Return the gradients that reach `gates`, given those of `edges`."""
    roots = [
        (edge, _reshaped(grad, edge))
        for edge, grad in zip(edges, grads)
        if edge is not None and grad is not None
    ]
    stops = {edge for edge in gates if edge is not None}
    return backward.propagate(
        roots, stops, boundary=stops, create_graph=mode.grad_enabled, retain_graph=True
    )


def gate(edge: Edge, device: Device) -> Edge:
    """Return a new edge that leads to `edge`, at which a backward pass can stop."""
    return tape.link(p.reshape, {"shape": edge.type.shape}, [edge], [edge.type] * 2, device)


def _reshaped(grad: Gradient, edge: Edge) -> Gradient:
    # Outside a branch, a size that differs between its arms has a symbol of its own.
    value = backward.gradient_value(grad)
    if not same_shape(value.sizes, edge.type.shape):
        value = basic.reshape(value, edge.type.shape)
    return grad._replace(value=value) if isinstance(grad, tape.MaybeGradient) else value


class RegionNode(tape.TapeNode):
    """A branch or a loop on the tape. `kept` holds the node's operands."""

    def __init__(self, edges: Sequence[Edge | None], kept: Sequence[Data], device: Device) -> None:
        super().__init__(edges)
        self.kept = kept
        self.device = device
        self.sizes: Sizes = {}
        self.regions: Sequence[Region] = ()
        self._objects: dict[int, object] = {}

    def release(self, results: Container[int]) -> None:
        # Its results may be unrelated, so one backward pass must not spoil another's.
        pass

    def unfold(self) -> list[Edge | None]:
        """Copy the tape of what this run did, in eager mode, and return each result's edge."""
        raise NotImplementedError(type(self).__name__)

    def translate(self, translation: Translation) -> RegionNode:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        tape.TapeNode.__init__(copy, [translation.edge(edge) for edge in self.edges])
        copy.kept = [translation.data(data) for data in self.kept]
        copy.sizes = {**translation.sizes, **self.sizes}
        inner = [item for region in self.regions for item in region.saved().user_objects]
        copy._objects = {id(item): translation.python(self.python(item)) for item in inner}
        return copy

    def carrier(self, type: TensorType, edge: Edge | None = None) -> Tensor:
        """Return zeros with this history. A loop carries tensors, so an edge travels in one."""
        type = substitute(type, self.sizes)
        zeros = basic.full(type.shape, 0, type.dtype, self.device)
        return handles.holding(handles.read(zeros), type, self.device, edge)

    def python(self, item: object) -> Any:
        """Return the counterpart, in this run, of an object of user code on a region's tape."""
        return self._objects.get(id(item), item)
