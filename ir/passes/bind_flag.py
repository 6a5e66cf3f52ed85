"""Fixing a bool input, and with it the arm of each `cond` that tests it."""

from __future__ import annotations

from dataclasses import replace

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.specialise import specialise


def bind_flag(graph: Graph, flag: Value, truth: bool) -> Graph:
    """Return `graph` with no use of the 0-d bool input `flag`, which is taken to be `truth`."""
    if flag not in graph.inputs:
        return graph
    fixed = Value(flag.type)
    nodes = [Node(p.full, (), {"shape": (), "value": truth, "dtype": dtypes.bool_}, (fixed,))]
    renamed = {flag: fixed}
    pending = list(reversed(graph.nodes))
    while pending:
        node = pending.pop()
        node = replace(node, inputs=tuple(renamed.get(value, value) for value in node.inputs))
        if node.primitive is p.cond and node.inputs[0] is fixed and not node.new_symbols:
            arm = specialise(node.subgraphs[truth], {})
            renamed.update(zip(arm.inputs, node.inputs[1:]))
            # Reshapes that change nothing give the arm's results the names of the node's.
            for result, output in zip(arm.outputs, node.outputs):
                pending.append(Node(p.reshape, (result,), {"shape": output.type.shape}, (output,)))
            pending += reversed(arm.nodes)
        else:
            nodes.append(node)
    outputs = [renamed.get(value, value) for value in graph.outputs]
    return Graph(graph.inputs, nodes, outputs, graph.updates)
