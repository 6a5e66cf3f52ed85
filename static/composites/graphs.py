"""The graphs of a composite, forward and backward, for a whole class of calls.

A class fixes the dtypes, the layouts and the sizes of the weights. Every other axis is a symbol,
and the code is tuned for the middle of the range that its size falls in, such as 33 to 128. So
changing sizes need few compilations, and no result depends on which size came first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.eager.core import handles, tape
from oarlock.eager.core.composites import Order
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import leaves, with_leaves
from oarlock.eager.core.view_steps import inverse_order
from oarlock.executor.devices import Device
from oarlock.executor.executable import Executable
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import Assumptions, as_test, assuming
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Dim, numbered
from oarlock.static.control_flow.scanning import ScanRecorder
from oarlock.static.transforms.regions import Region
from oarlock.static.transforms.vjp import vjp

__tracer_trusts__ = True


class Operand(NamedTuple):
    """What a class of calls has in common in one tensor. A symbol's range is a negative size."""

    shape: tuple[int, ...]
    dtype: DType
    order: Order
    is_tracked: bool


def size_range(size: int) -> int:
    """Return the number that stands for an axis of this size in an `Operand`."""
    return size if size < 2 else -(4 ** max((size - 1).bit_length() // 2, 1))


class _Examples(Assumptions):
    decides_equality, guards_shape_rules = True, False


class Pass(NamedTuple):
    """A graph on arrays whose axes stand in the order of their memory."""

    executable: Executable
    # For each output, the transpose that gives it its own order of axes again, if it needs one.
    transposes: list[Order | None]


class CompositeGraphs:
    """A formula, recorded for one example. It `serves` the sizes that give the same graph."""

    def __init__(
        self,
        formula: Callable[..., Any],
        operands: Sequence[Operand],
        sizes: Sequence[int],
        layout: Callable[[Order], Order],
        device: Device,
    ) -> None:
        self.device = device
        ranges = [-size for operand in operands for size in operand.shape if size < 0]
        self._tuned_for, self._known = numbered(ranges), _Examples(numbered(sizes))
        self._known.tuned_for.update(self._tuned_for)
        symbols = map(Dim.numbered, range(len(sizes)))
        shapes = [tuple(next(symbols) if n < 0 else n for n in x.shape) for x in operands]
        inputs = [Value(TensorType(shape, x.dtype)) for shape, x in zip(shapes, operands)]
        recorder = ScanRecorder()
        tensors = [recorder.new_tensor(recorder.add_input(value), device) for value in inputs]
        for x, operand in zip(tensors, operands):
            x.stop_gradient = not operand.is_tracked
        edges, first_serial = [*map(handles.history, tensors)], tape.next_serial()
        with assuming(self._known), ModeContext("recorder", recorder):
            found = formula(*tensors)
            results = leaves(found)
            graph = Graph(inputs, recorder.scopes[0].nodes, [*map(handles.value, results)])
            ends = [*map(handles.history, results)]
        self.structure = with_leaves(found, range(len(results)))
        self.tracked = [index for index, edge in enumerate(ends) if edge]
        self._region = Region(graph, [edge for edge in ends if edge], first_serial, device)
        # For each source of gradients, the position of its operand.
        self.sources = [edges.index(edge) for edge in self._region.sources]
        residuals: Sequence[Value] = []
        if self.tracked:
            with assuming(self._known):
                self._residuals = vjp(self._region, [True] * len(self.sources))[0]
            residuals = self._residuals.outputs
        outputs = [*graph.outputs, *(value for value in residuals if value not in graph.outputs)]
        self.residual_places = [outputs.index(value) for value in residuals]
        leading = layout(operands[0].order)
        self._orders = [x.order for x in operands]
        orders = [_following(leading, len(value.type.shape)) for value in outputs]
        self._kept_orders = [*self._orders, *(orders[place] for place in self.residual_places)]
        self.forward = self._laid_out(Graph(inputs, graph.nodes, outputs), self._orders, orders)
        self._backward: dict[object, tuple[Pass, list[int], list[int]]] = {}
        self.serves = as_test(list(self._known.guards))

    def backward(
        self, grads: tuple[tuple[int, Order], ...], needed: tuple[bool, ...]
    ) -> tuple[Pass, list[int], list[int]]:
        """Return the pass for gradients, in these layouts, of some of the `tracked` results.

        Its inputs are picked from (*operands, *residuals, *gradients) by the first list, and its
        outputs are the gradients of the `sources` in the second.
        """
        if (grads, needed) not in self._backward:
            results = [index for index, _ in grads]
            with assuming(self._known):
                _, found = vjp(self._region, needed, results=results, forward=self._residuals)
            given = [*self._kept_orders, *(order for _, order in grads)]
            sources = [each.source for each in found.gradients]
            outputs = [found.graph.outputs[each.output] for each in found.gradients]
            laid_out = self._laid_out(
                Graph(found.graph.inputs, found.graph.nodes, outputs),
                [given[position] for position in found.positions],
                [self._orders[self.sources[source]] for source in sources],
            )
            self._backward[grads, needed] = laid_out, found.positions, sources
        return self._backward[grads, needed]

    def _laid_out(self, graph: Graph, inputs: Sequence[Order], outputs: Sequence[Order]) -> Pass:
        stored, before = [], []
        for value, order in zip(graph.inputs, inputs, strict=True):
            shape, dtype = value.type
            stored.append(Value(TensorType(tuple(shape[axis] for axis in order), dtype)))
            before.append(
                Node(p.transpose, (stored[-1],), {"axes": inverse_order(order)}, (value,))
            )
        after = [make_node(p.transpose, [v], {"axes": o}) for v, o in zip(graph.outputs, outputs)]
        # The line of the first call would be wrong for the others.
        nodes = [*before, *(replace(node, line=None) for node in graph.nodes), *after]
        whole = Graph(stored, nodes, [node.outputs[0] for node in after])
        transposes = [inverse_order(o) if list(o) != sorted(o) else None for o in outputs]
        return Pass(Executable(whole, self.device, tuned_for=self._tuned_for), transposes)


def _following(order: Order, rank: int) -> Order:
    """Return the layout whose last axes lie as those of `order` do, if it has that many."""
    extra = rank - len(order)
    return (*range(extra), *(axis + extra for axis in order)) if extra >= 0 else tuple(range(rank))


def record_body(formula: Callable[..., object], operands: Sequence[Tensor]) -> tuple[Graph, object]:
    """Return the graph of a formula on these types, and its result with numbers for tensors."""
    recorder, device = ScanRecorder(), handles.device(operands[0])
    inputs = [recorder.add_input(Value(handles.type_of(x))) for x in operands]
    with ModeContext("recorder", recorder), ModeContext("kept_names", frozenset()):
        found = formula(*(recorder.new_tensor(value, device) for value in inputs))
        outputs = [*map(handles.value, leaves(found))]
    return Graph(inputs, recorder.scopes[0].nodes, outputs), with_leaves(found, range(len(outputs)))
