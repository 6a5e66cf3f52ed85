"""The frame that passes share: build a new graph node by node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.ir import primitives as p
from oarlock.ir.errors import SourceLine
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Shape, Size


def shape_of(value: Value) -> Shape:
    """Return the shape of a value."""
    return value.type.shape


def use_counts(graph: Graph) -> Counter[Value]:
    """Return how often each value is read by a node, or given by the graph."""
    return Counter([*(value for node in graph.nodes for value in node.inputs), *graph.results])


def is_plain_sum(node: Node) -> bool:
    """Return whether the node adds two values of one type."""
    return node.primitive is p.add and node.inputs[0].type == node.inputs[1].type


class Rewriter:
    """Copies a graph. A subclass overrides `rewrite`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.producers: dict[Value, Node] = {}
        self._replaced: dict[Value, Value] = {}
        self._line: SourceLine | None = None

    def run(self, graph: Graph, on_subgraph: Callable[[Graph], Graph]) -> Graph:
        """Return the rewritten graph, with `on_subgraph` applied to branches and bodies."""
        for node in graph.nodes:
            attributes = node.with_subgraphs(map(on_subgraph, node.subgraphs))
            inputs = tuple(map(self.current, node.inputs))
            self._line = node.line
            copy = Node(node.primitive, inputs, attributes, node.outputs, node.line)
            self._replaced.update(zip(node.outputs, self.rewrite(copy), strict=True))
        outputs = [self.current(value) for value in graph.outputs]
        updates = {old: self.current(new) for old, new in graph.updates.items()}
        return Graph(graph.inputs, self.nodes, outputs, updates)

    def current(self, value: Value) -> Value:
        """Return what stands for a value of the old graph in the new one."""
        return self._replaced.get(value, value)

    def rewrite(self, node: Node) -> Sequence[Value]:
        """Add what computes the results of `node`, whose inputs are current, and return them."""
        return self.keep(node)

    def keep(self, node: Node) -> Sequence[Value]:
        """Add a node as it is."""
        self.nodes.append(node)
        self.producers.update(dict.fromkeys(node.outputs, node))
        return node.outputs

    def add(self, primitive: Primitive, *inputs: Value, **attributes: Any) -> Value:
        """Add a new node, which is rewritten in turn, and return its result."""
        return self.rewrite(make_node(primitive, inputs, attributes, self._line))[0]

    def made_by(self, value: Value, primitive: Primitive) -> Node | None:
        """Return the node that gives `value`, if it is a use of `primitive`."""
        node = self.producers.get(value)
        return node if node is not None and node.primitive is primitive else None

    def zeros(self, like: Value, shape: Sequence[Size]) -> Value:
        """Add zeros with the dtype of `like`."""
        return self.add(p.full, shape=tuple(shape), value=0, dtype=like.type.dtype)
