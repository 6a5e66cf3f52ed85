"""Choosing what a graph keeps for its backward pass, and what that pass recomputes."""

from __future__ import annotations

from collections.abc import Collection

from oarlock.ir import primitives as p
from oarlock.ir.assumptions import count_of
from oarlock.ir.graph import Graph, Node, Value

# Keeping a value also costs an allocation, counted here as this many bytes.
_BYTES_PER_ARRAY = 4096


def choose_residuals(forward: Graph, needed: Collection[Value]) -> list[Value]:
    """Return the smallest set of values from which cheap nodes and the inputs give `needed`."""
    producers: dict[Value, Node] = {value: node for node in forward.nodes for value in node.outputs}
    wanted = {value for value in needed if value in producers}
    candidates = set(wanted)
    for value, node in reversed(producers.items()):
        if value in candidates and node.primitive.cost < p.EXPENSIVE:
            candidates.update(operand for operand in node.inputs if operand in producers)
    producers = {value: node for value, node in producers.items() if value in candidates}
    expensive = [value for value, node in producers.items() if node.primitive.cost is p.EXPENSIVE]
    # If all of these are needed themselves, there is nothing to choose.
    return expensive if wanted.issuperset(expensive) else _minimum_cut(producers, wanted)


def _minimum_cut(producers: dict[Value, Node], wanted: set[Value]) -> list[Value]:
    import networkx

    # A value is the edge from its number to the next one, and cutting that edge keeps it.
    numbers = {value: 2 * position + 2 for position, value in enumerate(producers)}
    source, sink = 0, 1
    network = networkx.DiGraph()
    for value, node in producers.items():
        start, size = numbers[value], count_of(value.type.shape) * value.type.dtype.itemsize
        network.add_edge(start, start + 1, capacity=size + _BYTES_PER_ARRAY)
        if value in wanted:
            network.add_edge(start + 1, sink)
        if node.primitive.cost < p.EXPENSIVE:
            network.add_edges_from((numbers[x] + 1, start) for x in node.inputs if x in numbers)
        else:
            network.add_edge(source, start)
    flow = networkx.flow.boykov_kolmogorov
    _, (_, late) = networkx.minimum_cut(network, source, sink, flow_func=flow)
    return [value for value, start in numbers.items() if start + 1 in late and start not in late]
