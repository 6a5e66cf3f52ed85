"""Removing what no result needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Node, Value, symbols_in

# Says whether a node can raise, and so matters even if nothing uses its results.
IsCheck = Callable[[Node], bool]


def _can_fail(node: Node) -> bool:
    return node.can_fail


def eliminate_dead_code(
    graph: Graph, *, keep_checks: bool = True, is_check: IsCheck = _can_fail
) -> Graph:
    """Return `graph` without unused nodes, and unused results of branches and loops.

    Values keep their identity. A node that `is_check` stays, unless `keep_checks` is false.
    """
    live = set(graph.results)
    live_symbols: set[str] = set()
    finds_sizes = any(node.attributes.get("new_sizes") for node in graph.nodes)
    nodes = []
    for node in reversed(graph.nodes):
        finds_live_size = finds_sizes and not live_symbols.isdisjoint(node.new_symbols)
        if live.isdisjoint(node.outputs) and not (
            finds_live_size or keep_checks and is_check(node)
        ):
            continue
        if node.primitive is p.cond:
            node = _prune_cond(node, live, live_symbols, is_check)
        elif node.primitive is p.while_:
            node = _prune_while(node, live, is_check)
        elif node.primitive is p.scan:
            node = _prune_scan(node, live, is_check)
        live.update(node.inputs)
        if finds_sizes:
            live_symbols.update(node.symbols)
        nodes.append(node)
    return Graph(graph.inputs, nodes[::-1], graph.outputs, graph.updates)


def trimmed(graph: Graph, *, keep_checks: bool = True, is_check: IsCheck = _can_fail) -> Graph:
    """Return `graph` without dead code, and without the inputs that it then leaves alone."""
    graph = eliminate_dead_code(graph, keep_checks=keep_checks, is_check=is_check)
    used = used_values(graph).union(graph.updates)
    return Graph([v for v in graph.inputs if v in used], graph.nodes, graph.outputs, graph.updates)


def used_values(graph: Graph) -> set[Value]:
    """Return the values that a node reads or the graph gives."""
    return {value for node in graph.nodes for value in node.inputs}.union(graph.results)


def _pick(items: Sequence[Value], positions: Sequence[int]) -> tuple[Value, ...]:
    return tuple(items[position] for position in positions)


def _giving(graph: Graph, positions: Sequence[int], is_check: IsCheck) -> Graph:
    outputs = _pick(graph.outputs, positions)
    return eliminate_dead_code(Graph(graph.inputs, graph.nodes, outputs), is_check=is_check)


def _prune_cond(node: Node, live: set[Value], live_symbols: set[str], is_check: IsCheck) -> Node:
    wanted_symbols = node.new_symbols & live_symbols
    kept = [
        position
        for position, value in enumerate(node.outputs)
        if value in live or wanted_symbols & symbols_in(value.type)
    ]
    branches = [_giving(branch, kept, is_check) for branch in node.subgraphs]
    used = set().union(*map(used_values, branches))
    needed = [i for i in range(len(node.inputs) - 1) if any(b.inputs[i] in used for b in branches)]
    shapes = tuple(node.attributes["shapes"][position] for position in kept)
    attributes = {
        **node.with_subgraphs(Graph(_pick(b.inputs, needed), b.nodes, b.outputs) for b in branches),
        "shapes": shapes,
        "new_sizes": tuple(s for s in node.attributes["new_sizes"] if s.name in symbols_in(shapes)),
    }
    inputs = (node.inputs[0], *_pick(node.inputs[1:], needed))
    return Node(p.cond, inputs, attributes, _pick(node.outputs, kept), node.line)


def _pruned_body(
    node: Node, wanted: set[int], carried: int, is_check: IsCheck
) -> tuple[Graph, list[int], list[int]]:
    """Return a loop's body for the `wanted` results, and the operands and results that stay."""
    # A carried value is needed if a needed one is computed from it.
    while True:
        kept = sorted(wanted)
        body = _giving(node.attributes["body"], kept, is_check)
        used = used_values(body)
        read = {position for position, value in enumerate(body.inputs) if value in used}
        wanted = wanted | {position for position in read if position < carried}
        if len(wanted) == len(kept):
            order = sorted(read.union(position for position in kept if position < carried))
            return Graph(_pick(body.inputs, order), body.nodes, body.outputs), order, kept


def _live_results(node: Node, live: set[Value]) -> set[int]:
    return {position for position, value in enumerate(node.outputs) if value in live}


def _prune_while(node: Node, live: set[Value], is_check: IsCheck) -> Node:
    carried, shapes = len(node.outputs), node.attributes["shapes"]
    # The loop finds a size that changes in the shape of a carried value.
    growing = {i for i, shape in enumerate(shapes) if node.new_symbols & symbols_in(shape)}
    wanted = {0} | growing | _live_results(node, live)
    body, order, kept = _pruned_body(node, wanted, carried, is_check)
    attributes = node.attributes | {
        "body": body,
        "shapes": tuple(shape for position, shape in enumerate(shapes) if position in kept),
    }
    return Node(
        p.while_, _pick(node.inputs, order), attributes, _pick(node.outputs, kept), node.line
    )


def _prune_scan(node: Node, live: set[Value], is_check: IsCheck) -> Node:
    carried, sequences = node.attributes["carried"], node.attributes["sequences"]
    body, order, kept = _pruned_body(node, _live_results(node, live), carried, is_check)
    attributes = node.attributes | {
        "body": body,
        "carried": sum(position < carried for position in order),
        "sequences": sum(carried <= position < carried + sequences for position in order),
    }
    return Node(p.scan, _pick(node.inputs, order), attributes, _pick(node.outputs, kept), node.line)
