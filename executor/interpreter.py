"""The reference interpreter: one reference kernel after another. It is the back ends' oracle."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.reference import ReferenceKernel, bind_kernel
from oarlock.ir import primitives as p
from oarlock.ir.errors import SourceLine, locate
from oarlock.ir.graph import Graph, Node

_Picker = Callable[[list[Array]], Sequence[Array]]
# A kernel, its operands, the place of its first result, the places it frees, and the user's line.
_Instruction = tuple[ReferenceKernel, _Picker, int, list[int], SourceLine | None]

# A list to which a run adds its outputs, if and only if it has written all its updates. An
# exception such as Ctrl-C's can come at any moment, even between a return and its caller.
Receipt = list[list[Array]] | None


class Run(Protocol):
    """What runs a graph whose sizes are known.

    It takes an array for each input, of its type and with any strides; on a GPU, one that is not
    updated may also be a NumPy array. An updated input must be C-contiguous, writable and overlap
    no other input: it is overwritten in place, and only if the run does not fail. The outputs are
    new C-contiguous arrays. A failed check raises what the interpreter raises. An interrupted run
    writes all its updates or none, and a `Receipt` tells which.
    """

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]: ...


class Interpreter:
    """Runs a graph whose sizes are known, with the contract of `Run`."""

    def __init__(self, graph: Graph, device: Device = CPU) -> None:
        self._graph = graph
        self._device = device
        # Each value has a place in a list. Small constants are computed now.
        places = {value: place for place, value in enumerate(graph.inputs)}
        self._rest: list[Any] = []
        self._instructions: list[_Instruction] = []
        last_reader = {value: node for node in graph.nodes for value in node.inputs}
        kept = set(graph.results)
        for node in graph.nodes:
            kernel, start = node_kernel(node, device), len(graph.inputs) + len(self._rest)
            places.update((value, start + i) for i, value in enumerate(node.outputs))
            if node.primitive is p.full and not node.outputs[0].type.shape:
                self._rest.append(kernel())
                continue
            self._rest += [None] * len(node.outputs)
            operands = [places[value] for value in node.inputs]
            dying = [places[v] for v in node.inputs if last_reader[v] is node and v not in kept]
            self._instructions.append((kernel, _picker(operands), start, dying, node.line))
        self._pick_results = _picker([places[value] for value in graph.results])

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        """Return `graph.results`, which may be views of each other and of the inputs.

        Nothing may write to them.
        """
        if len(arrays) != (count := len(self._graph.inputs)):
            raise ValueError(f"The graph takes {count} arrays, not {len(arrays)}.")
        known: list[Any] = [*arrays, *self._rest]
        for kernel, pick, start, dying, line in self._instructions:
            try:
                results = kernel(*pick(known))
            except Exception as error:
                raise locate(error, line) from None
            if type(results) is list:
                known[start : start + len(results)] = results
            else:
                known[start] = results
            for place in dying:
                known[place] = None
        return [*self._pick_results(known)]

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        with self._device.activate():
            arrays = [self._device.put(array) for array in arrays]
            results = [result.copy() for result in self.evaluate(arrays)]
            return write_updates(self._graph, arrays, results, receipt)


def _picker(places: Sequence[int]) -> _Picker:
    """Return a fast function that gives the items of a list at these places, however many."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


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


def node_kernel(node: Node, device: Device) -> ReferenceKernel:
    """Return a function of the node's operands that gives an array, or a list of them."""
    subgraphs = [Interpreter(graph, device).evaluate for graph in node.subgraphs]
    if node.subgraphs:
        return control_kernel(node, subgraphs, device)
    operands, results = ([value.type for value in side] for side in (node.inputs, node.outputs))
    return bind_kernel(node.primitive, operands, node.attributes, results, device)


def control_kernel(
    node: Node, subgraphs: Sequence[ReferenceKernel], device: Device
) -> ReferenceKernel:
    """Return a branch or a loop that decides in Python, and calls `subgraphs` for the work."""

    def branch(test: Array, *operands: Array) -> list[Array]:
        return subgraphs[bool(test)](operands)

    def loop(*operands: Array) -> list[Array]:
        carried, captured = list(operands[: len(node.outputs)]), operands[len(node.outputs) :]
        while carried[0]:
            carried = subgraphs[0]([*carried, *captured])
        return carried

    def scan(*operands: Array) -> list[Array]:
        count = node.attributes["carried"]
        end, trips = count + node.attributes["sequences"], range(node.attributes["length"])
        carried = list(operands[:count])
        types = [value.type for value in node.outputs[count:]]
        stacked = [device.xp.empty(shape, dtype.numpy) for shape, dtype in types]
        for trip in reversed(trips) if node.attributes["reverse"] else trips:
            rows = [sequence[trip, ...] for sequence in operands[count:end]]
            results = subgraphs[0]([*carried, *rows, *operands[end:]])
            carried = results[:count]
            for whole, row in zip(stacked, results[count:]):
                whole[trip] = row
        return carried + stacked

    if node.primitive is p.composite:
        return lambda *operands: subgraphs[0](operands)
    return branch if node.primitive is p.cond else loop if node.primitive is p.while_ else scan
