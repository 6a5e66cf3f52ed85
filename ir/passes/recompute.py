"""Computing cheap values again for each reader, so that fusion need not store them.

``1 - y * y`` costs less to compute from `y`, which is in memory anyway, than to write and read.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from oarlock.ir import primitives as p
from oarlock.ir.assumptions import count_of
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code
from oarlock.ir.passes.rewriter import Rewriter

# The most nodes that are repeated for one use of a value.
MOST_REPEATED = 3
# The same for a value such as ``x[:, None] - y``, which is far larger than all that it comes from.
MOST_REPEATED_OF_SMALL = 12
# The same for a value beyond the cache of a device that computes far faster than it reads.
MOST_REPEATED_OF_LARGE, LARGE = 20, 2**20


def recompute_cheap_values(graph: Graph, is_memory_slow: bool = False) -> Graph:
    """Return a graph with the same results, in which cheap values have one reader each.

    Sharing common subexpressions undoes this, so it is the last pass.
    """
    on_subgraph = functools.partial(recompute_cheap_values, is_memory_slow=is_memory_slow)
    return eliminate_dead_code(_Recomputer(graph, is_memory_slow).run(graph, on_subgraph))


class _Recomputer(Rewriter):
    def __init__(self, graph: Graph, is_memory_slow: bool) -> None:
        super().__init__()
        self._is_memory_slow = is_memory_slow
        self._stored = set(graph.results)
        for node in graph.nodes:
            if node.primitive.family == "elementwise":
                shape = node.outputs[0].type.shape
                self._stored.update(value for value in node.inputs if value.type.shape != shape)
            elif node.primitive.family != "reduction":
                self._stored.update(node.inputs)
        # For each cheap value: the full-size values that it is made from, and in how many nodes.
        self._recipes: dict[Value, tuple[set[Value], int]] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        is_elementwise = node.primitive.family == "elementwise"
        may_repeat = is_elementwise and (node.primitive.cost <= p.CHEAP or self._is_large(node))
        if may_repeat and self._is_cheap(node):
            return self.keep(node)
        return self.keep(self._with_own_operands(node, node.outputs))

    def _is_large(self, node: Node) -> bool:
        shape, dtype = node.outputs[0].type
        return self._is_memory_slow and dtype.kind == "float" and count_of(shape) >= LARGE

    def _is_cheap(self, node: Node) -> bool:
        (result,) = node.outputs
        sources: set[Value] = set()
        count = 1
        for value in set(node.inputs):
            if value in self._recipes:
                sources |= self._recipes[value][0]
                count += self._recipes[value][1]
            elif value.type.shape == result.type.shape and not self._is_repeated(value):
                sources.add(value)
        read = sum(source.type.dtype.itemsize for source in sources)
        is_cheap = read <= result.type.dtype.itemsize and count <= MOST_REPEATED
        is_cheap = is_cheap and node.primitive.cost is p.TRIVIAL
        is_cheap = is_cheap or not sources and count <= MOST_REPEATED_OF_SMALL
        if self._is_large(node) and count <= MOST_REPEATED_OF_LARGE:
            # A function such as exp is repeated only if that moves fewer bytes.
            is_cheap |= read + (node.primitive.cost > p.CHEAP) <= result.type.dtype.itemsize
        if is_cheap and result not in self._stored and result.type.dtype.kind != "complex":
            self._recipes[result] = (sources, count)
        return result in self._recipes

    def _is_repeated(self, value: Value) -> bool:
        return bool(self.made_by(value, p.full) or self.made_by(value, p.broadcast))

    def _with_own_operands(self, node: Node, outputs: tuple[Value, ...]) -> Node:
        own = {value: self._fresh(value) for value in dict.fromkeys(node.inputs)}
        inputs = tuple(own[value] for value in node.inputs)
        return Node(node.primitive, inputs, node.attributes, outputs, node.line)

    def _fresh(self, value: Value) -> Value:
        if value not in self._recipes:
            return value
        return self.keep(self._with_own_operands(self.producers[value], (Value(value.type),)))[0]
