"""The reference interpreter: one reference kernel after another. It is the back ends' oracle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.reference import Kernel, bind_kernel
from oarlock.ir import primitives as p
from oarlock.ir.errors import locate
from oarlock.ir.graph import Graph, Node, Value

# A list to which a run adds its outputs, if and only if it has written all its updates. An
# exception such as Ctrl-C's can come at any moment, even between a return and its caller.
Receipt = list[list[Array]] | None


class Interpreter:
    """Runs a graph whose sizes are known, with the contract of `Executable`."""

    def __init__(self, graph: Graph, device: Device = CPU) -> None:
        self._graph = graph
        self._device = device
        self._kernels = [node_kernel(node, device) for node in graph.nodes]
        last_reader = {value: node for node in graph.nodes for value in node.inputs}
        kept = set(graph.results)
        self._dying = [
            {value for value in node.inputs if last_reader[value] is node and value not in kept}
            for node in graph.nodes
        ]

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        """Return `graph.results`, which may be views of each other and of the inputs."""
        known: dict[Value, Array] = dict(zip(self._graph.inputs, arrays, strict=True))
        for node, kernel, dying in zip(self._graph.nodes, self._kernels, self._dying):
            try:
                results = kernel(*[known[value] for value in node.inputs])
            except Exception as error:
                raise locate(error, node.line) from None
            known.update(zip(node.outputs, results if isinstance(results, list) else [results]))
            for value in dying:
                del known[value]
        return [known[value] for value in self._graph.results]

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        with self._device.activate():
            arrays = [self._device.put(array) for array in arrays]
            results = [result.copy() for result in self.evaluate(arrays)]
            return write_updates(self._graph, arrays, results, receipt)


def see_through(work: Callable[..., None], *args: Any) -> None:
    """Call `work`, which is harmless to repeat. If Ctrl-C interrupts it, finish it first."""
    try:
        work(*args)
    except BaseException:
        work(*args)
        raise


def write_updates(
    graph: Graph, arrays: Sequence[Array], results: list[Array], receipt: Receipt
) -> list[Array]:
    """Copy the updates among `results` into their inputs, and return the outputs."""
    given, outputs = dict(zip(graph.inputs, arrays)), results[: len(graph.outputs)]

    def write() -> None:
        for updated, result in zip(graph.updates, results[len(outputs) :]):
            given[updated][...] = result
        if receipt is not None:
            receipt[:] = [outputs]

    see_through(write)
    return outputs


def node_kernel(node: Node, device: Device) -> Kernel:
    """Return a function of the node's operands that gives an array, or a list of them."""
    subgraphs = [Interpreter(graph, device).evaluate for graph in node.subgraphs]
    if node.subgraphs:
        return control_kernel(node, subgraphs)
    operands, results = ([value.type for value in side] for side in (node.inputs, node.outputs))
    return bind_kernel(node.primitive, operands, node.attributes, results, device)


def control_kernel(node: Node, subgraphs: Sequence[Kernel]) -> Kernel:
    """Return a `cond` or a `while` that decides in Python, and calls `subgraphs` for the work."""

    def branch(test: Array, *operands: Array) -> list[Array]:
        return subgraphs[bool(test)](operands)

    def loop(*operands: Array) -> list[Array]:
        carried, captured = list(operands[: len(node.outputs)]), operands[len(node.outputs) :]
        while carried[0]:
            carried = subgraphs[0]([*carried, *captured])
        return carried

    return branch if node.primitive is p.cond else loop
