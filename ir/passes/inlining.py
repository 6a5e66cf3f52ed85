"""Putting the body of a composite in its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter


def inline_composites(graph: Graph, claims: Callable[[Node], bool]) -> Graph:
    """Return a graph with the same results, whose only composites are those that `claims` takes."""
    if not any(node.primitive is p.composite for node in graph.all_nodes()):
        return graph
    return _Inliner(claims).run(graph, lambda inner: inline_composites(inner, claims))


class _Inliner(Rewriter):
    def __init__(self, claims: Callable[[Node], bool]) -> None:
        super().__init__()
        self._claims = claims

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.primitive is not p.composite or self._claims(node):
            return self.keep(node)
        (body,) = node.subgraphs
        known = dict(zip(body.inputs, node.inputs, strict=True))
        for inner in body.nodes:
            inputs = tuple(known[value] for value in inner.inputs)
            outputs = tuple(Value(value.type) for value in inner.outputs)
            self.keep(Node(inner.primitive, inputs, inner.attributes, outputs, node.line))
            known.update(zip(inner.outputs, outputs))
        return [known[value] for value in body.outputs]
