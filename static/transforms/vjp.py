"""The vector-Jacobian product of a recorded graph, as two graphs.

For ``y = tanh(x * w)``, `vjp` gives::

    forward(x, w):          returns the residual y
    backward(x, w, y, dy):  returns dy * (1 - y * y) * w, and dy * (1 - y * y) * x

The forward graph gives only residuals: the values that are cheaper to keep than to compute again.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from oarlock.eager.autodiff.backward import propagate
from oarlock.eager.core import handles
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tape import MaybeGradient
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code, trimmed
from oarlock.static.recording.recorder import GraphRecorder
from oarlock.static.transforms.partition import choose_residuals
from oarlock.static.transforms.regions import Region, captured_values

__tracer_trusts__ = True


class SourceGradient(NamedTuple):
    """Which outputs of a backward graph hold a source's gradient, and whether it is present."""

    source: int
    type: TensorType
    output: int
    flag: int | None


class Backward(NamedTuple):
    """A backward graph. `positions` picks its inputs from (*inputs, *residuals, *gradients)."""

    graph: Graph
    positions: list[int]
    gradients: list[SourceGradient]


def vjp(
    region: Region,
    needed: Sequence[bool],
    *,
    results: Sequence[int] | None = None,
    forward: Graph | None = None,
) -> tuple[Graph, Backward]:
    """Return the graphs that give the gradients of the `needed` sources of a region.

    By default every result has a gradient, and a minimum cut chooses the residuals. To serve
    another choice of `results` and sources from the same residuals, pass the earlier `forward`.
    """
    chosen = range(len(region.edges)) if results is None else results
    recorded, gradients = _record_backward(region, chosen, needed)
    if forward is None:
        read = captured_values(recorded.nodes, recorded.outputs)
        residuals = choose_residuals(region.graph, read)
        forward = Graph(region.graph.inputs, region.graph.nodes, residuals)
    available = [*forward.inputs, *forward.outputs, *recorded.inputs]
    known = set(available)
    # A size that the forward graph found is given to the backward one, and not found again.
    nodes = (node for node in forward.nodes if not node.new_symbols)
    again = [without_results(node, known) for node in nodes if not known.issuperset(node.outputs)]
    graph = trimmed(
        Graph(available, [*again, *recorded.nodes], recorded.outputs), keep_checks=False
    )
    used = set(graph.inputs)
    positions = [position for position, value in enumerate(available) if value in used]
    return forward, Backward(graph, positions, gradients)


def _record_backward(
    region: Region, results: Sequence[int], needed: Sequence[bool]
) -> tuple[Graph, list[SourceGradient]]:
    """Return the backward pass as a graph of the gradients, which may use any forward value."""
    recorder = GraphRecorder()
    edges: list[Any] = [region.edges[index] for index in results]
    given = [Value(edge.type, "gradient") for edge in edges]
    roots = [(edge, recorder.new_tensor(value, region.device)) for edge, value in zip(edges, given)]
    targets = {source for source, wanted in zip(region.sources, needed) if wanted}
    outputs: list[Value] = []
    gradients = []
    with ModeContext("recorder", recorder):
        found = propagate(roots, targets, boundary=set(region.sources), retain_graph=True)
        for position, source in enumerate(region.sources):
            if (gradient := found.get(source)) is not None:
                parts = gradient if isinstance(gradient, MaybeGradient) else [gradient]
                start = len(outputs)
                outputs += map(handles.value, parts)
                flag = start + 1 if len(parts) > 1 else None
                gradients.append(SourceGradient(position, outputs[start].type, start, flag))
    graph = Graph(given, recorder.scopes[0].nodes, outputs)
    return eliminate_dead_code(graph, keep_checks=False), gradients


def without_results(node: Node, known: Container[Value]) -> Node:
    """Return `node` without defining again those of its outputs that are known."""
    outputs = tuple(Value(value.type) if value in known else value for value in node.outputs)
    return Node(node.primitive, node.inputs, node.attributes, outputs, node.line)
