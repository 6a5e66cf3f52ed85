"""Going backward, inside a trace, through a converted call that was made before it.

After a split, ``loss.backward()`` reaches a tensor that an earlier piece computed. Its history is
one tape node with a backward graph. The trace records that graph, with the node's kept values as
inputs, so the whole backward pass and the optimizer's update are still one native call.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import handles, operands
from oarlock.eager.core.tape import Edge, Gradient, MaybeGradient, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.graph import Value
from oarlock.ir.sizes import Size
from oarlock.ir.specialise import substitute, substitute_attributes

if TYPE_CHECKING:
    from oarlock.tracer.state.tensor_inputs import OutsideEdge
    from oarlock.tracer.state.trace import Trace

# A longer chain comes from a loop, whose backward pass would be unrolled for each count.
_MOST_CALLS = 8


class EarlierCalls:
    """The calls that backward passes of one trace have entered."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._nodes: dict[int, _EarlierCall] = {}
        # The edges that lead into one now. Outside a backward pass they are the trace's leaves.
        self.entered: list[OutsideEdge] = []

    def enter(self, edge: OutsideEdge) -> bool:
        """Give `edge` the node that made its tensor, if that can be recorded; return whether."""
        trace, real = self._trace, edge.real.node
        script, subject = trace.script, f"the history of {edge.path}"
        variable = script.fetch(f"{edge.variable}.node", subject)
        gradient = _gradient_of(real)
        script.require(
            f"{script.call(_gradient_of, variable)} is {script.constant(gradient)}", subject
        )
        if gradient is None or (id(real) not in self._nodes and len(self._nodes) >= _MOST_CALLS):
            return False
        script.require(f"{edge.variable}.index == {edge.real.index}", subject)
        if id(real) not in self._nodes:
            self._nodes[id(real)] = _EarlierCall(trace, real, variable, subject)
        node = self._nodes[id(real)]
        for other in self._nodes.values():
            relation = "is" if other is node else "is not"
            if other.variable != variable:
                script.require(f"{variable} {relation} {other.variable}", subject)
        edge.node, edge.index = node, edge.real.index
        self.entered.append(edge)
        return True

    def leave(self, count: int) -> None:
        """Make leaves again of all but the first `count` edges that were entered."""
        while len(self.entered) > count:
            self.entered.pop().node = None


def _gradient_of(node: object) -> Any:
    """Return the `CallGradient` of a node whose backward graph is all there is to it."""
    return node.as_one_graph() if hasattr(node, "as_one_graph") else None


class _EarlierCall(TapeNode):
    """The trace's counterpart of a `CallNode`."""

    def __init__(self, trace: Trace, real: Any, variable: str, subject: str) -> None:
        self._trace, self._real, self.variable, self._subject = trace, real, variable, subject
        self._gradient, self._is_spent = real.as_one_graph(), False
        edges = [
            trace.tensors.edge_behind(f"{variable}.edges[{position}]", edge, subject)
            for position, edge in enumerate(real.edges)
        ]
        super().__init__(edges)
        self.serial = -1  # Older than any branch or loop.

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        trace = self._trace
        # The graph does not show the gradient of one result on its way to another.
        is_watched = any(
            edge.written.keys() & {"hooks", "retains"} and edge.real.node is self._real
            for edge in trace.tensors.outside_edges()
        )
        has_branch_sizes = bool(self._real.sizes) and len(trace.scopes) > 1
        if create_graph or self._is_spent or is_watched or has_branch_sizes:
            raise trace.refusal(
                "A backward pass goes through an earlier call in a way that one graph cannot.",
                "Go backward outside the function.",
            )

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        trace, device = self._trace, self._gradient.region.device
        graph, positions, places = self._gradient.backward_graph(sorted(grads), needed)
        if graph.finds_sizes:
            raise trace.refusal("A backward pass goes through sizes that an earlier call found.")
        sizes = {name: self._size(name) for name in sorted(graph.free_symbols)}
        kept, given = len(self._real.arrays()), [grads[index] for index in sorted(grads)]
        arrays = trace.script.fetch(f"{self.variable}.arrays()", self._subject)
        known: dict[Value, Any] = {}
        for value, position in zip(graph.inputs, positions):
            if position < kept:
                type = substitute(value.type, sizes)
                x = trace.tensors.host_input(f"{arrays}[{position}]", type, value.name, device)
            else:
                x = given[position - kept]
            known[value] = handles.read(x)
        for node in graph.nodes:
            attributes = substitute_attributes(node.attributes, sizes)
            inputs = [known[value] for value in node.inputs]
            known.update(
                zip(node.outputs, trace.record(node.primitive, inputs, attributes, device))
            )
        outputs = [trace.new_tensor(known[value], device) for value in graph.outputs]
        gradients: list[Gradient | None] = [None] * len(needed)
        for source, _, output, flag in places:
            found = outputs[output]
            gradients[source] = found if flag is None else MaybeGradient(found, outputs[flag])
        return gradients

    def _size(self, name: str) -> Size:
        trace, expression = self._trace, f"{self.variable}.sizes[{name!a}]"
        size = trace.guards.read(
            expression, self._real.sizes[name], self._subject, is_changing=True
        )
        return operands.as_size(size) if trace.policy.has_symbols else size.pin()

    def release(self, results: Container[int]) -> None:
        indices = frozenset(filter(results.__contains__, range(len(self._gradient.region.edges))))
        self._repeat(type(self._real).release, indices)

    def release_root(self, result: int) -> None:
        self._repeat(type(self._real).release_root, result)

    def _repeat(self, method: Callable[..., object], argument: Any) -> None:
        self._is_spent, trace = True, self._trace
        node = trace.guards.read(self.variable, self._real, self._subject)
        trace.journal.add("backward()", method, (node, argument), {})
