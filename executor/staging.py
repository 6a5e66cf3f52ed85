"""Running a graph whose sizes depend on its data.

Memory is planned before compiled code runs. So such a graph is cut at each node that finds a size:
Python runs that node, and gives the size to the stage that follows, which is compiled once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from oarlock.executor.devices import Array, Device
from oarlock.executor.interpreter import Receipt, Run, control_kernel
from oarlock.ir import primitives as p
from oarlock.ir.errors import locate
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.passes.rewriter import use_counts
from oarlock.ir.sizes import Shape, Size, show_shape
from oarlock.ir.specialise import Sizes, match_sizes, substitute

# Makes a graph ready to run, once it is given its sizes.
Prepare = Callable[[Graph], Callable[[Sizes], Run]]


class Stages:
    """The parts of a graph that `finds_sizes`."""

    def __init__(self, graph: Graph, device: Device, prepare: Prepare) -> None:
        self._inputs, self._device = graph.inputs, device
        cuts = [i for i, node in enumerate(graph.nodes) if Graph((), [node], ()).finds_sizes]
        nodes = graph.nodes[cuts[-1] + 1 :]
        last = Graph(
            _inputs_of(nodes, [*graph.results, *graph.updates]), nodes, graph.outputs, graph.updates
        )
        self._last = last.inputs, prepare(last)
        # From the end, since a stage gives what the later ones need.
        self._stages: list[tuple[Graph, Callable[[Sizes], Run], _Finder, set[Value]]] = []
        needed = set(last.inputs)
        for start, cut in reversed(list(zip([-1, *cuts], cuts))):
            node, nodes, later = graph.nodes[cut], graph.nodes[start + 1 : cut], needed
            needed = later.union(node.inputs)
            outputs = [value for each in nodes for value in each.outputs if value in needed]
            part = Graph(_inputs_of(nodes, []), nodes, outputs)
            self._stages.insert(0, (part, prepare(part), _Finder(node, device, prepare), later))
            needed.update(part.inputs)

    def run(self, sizes: Sizes, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        """Run the graph for these values of its free symbols, with the contract of `Run`."""
        known, sizes = dict(zip(self._inputs, arrays, strict=True)), dict(sizes)
        for part, for_sizes, finder, later in self._stages:
            if part.nodes:
                known.update(zip(part.outputs, for_sizes(sizes)([known[v] for v in part.inputs])))
            with self._device.activate():
                operands = [self._device.put(known[value]) for value in finder.node.inputs]
                known.update(zip(finder.node.outputs, finder.run(operands, sizes)))
            known = {value: array for value, array in known.items() if value in later}
        inputs, for_sizes = self._last
        return for_sizes(sizes)([known[value] for value in inputs], receipt)


def _inputs_of(nodes: Sequence[Node], results: Sequence[Value]) -> list[Value]:
    defined = {value for node in nodes for value in node.outputs}
    used = [*(value for node in nodes for value in node.inputs), *results]
    return [value for value in dict.fromkeys(used) if value not in defined]


class _Finder:
    """A node that finds sizes, or that has one in a subgraph."""

    def __init__(self, node: Node, device: Device, prepare: Prepare) -> None:
        self.node, self._device = node, device
        graphs, self._appended = node.subgraphs, list[int]()
        if node.primitive is p.while_ and node.new_symbols:
            body, self._appended = _giving_appended_rows(node)
            graphs = (body,)
        self._subgraphs = [prepare(graph) for graph in graphs]

    def run(self, operands: list[Array], sizes: dict[str, Size]) -> list[Array]:
        """Return the node's results, which share no memory with `operands`, and add to `sizes`."""
        node = self.node
        try:
            if node.primitive is p.read_size:
                sizes.update(dict.fromkeys(node.new_symbols, int(operands[0])))
                return [operands[0].copy()]
            if node.primitive is p.nonzero:
                results = [self._device.xp.flatnonzero(operands[0])]
            else:
                results = self._control(operands, sizes)
            self._learn([array.shape for array in results], sizes)
        except Exception as error:
            raise locate(error, node.line) from None
        return [x.copy() if any(x is y for y in operands) else x for x in results]

    def _learn(self, shapes: Sequence[Shape], sizes: dict[str, Size]) -> None:
        found = match_sizes(self.node.outputs, shapes)
        sizes.update((name, found[name]) for name in self.node.new_symbols & found.keys())
        for value, shape in zip(self.node.outputs, shapes):
            if (wanted := substitute(value.type.shape, sizes)) != shape:
                raise ValueError(
                    f"A result of a branch or a loop must have shape {show_shape(wanted)}, but has "
                    f"{show_shape(shape)}."
                )

    def _control(self, operands: list[Array], sizes: dict[str, Size]) -> list[Array]:
        node = self.node
        if node.primitive is p.while_ and node.new_symbols:
            return self._grow(operands, sizes)
        runs = [functools.partial(_run, for_sizes, sizes) for for_sizes in self._subgraphs]
        if node.primitive is p.scan:
            outputs = tuple(Value(substitute(value.type, sizes)) for value in node.outputs)
            length = {"length": substitute(node.attributes["length"], sizes)}
            node = replace(node, attributes=node.attributes | length, outputs=outputs)
        return control_kernel(node, runs, self._device)(*operands)

    def _grow(self, operands: list[Array], sizes: dict[str, Size]) -> list[Array]:
        """Run a `while` whose carried values change their shapes."""
        count = len(self.node.outputs)
        carried, xp = operands[:count], self._device.xp
        pieces = {position: [carried[position]] for position in self._appended}
        shapes = [array.shape for array in carried]
        self._learn(shapes, sizes)
        while carried[0]:
            given = (x for i, x in enumerate([*carried, *operands[count:]]) if i not in pieces)
            carried = self._subgraphs[0](sizes)(list(given))
            for position, array in enumerate(carried):
                rows = shapes[position][0] if position in pieces else None
                shapes[position] = (
                    array.shape if rows is None else (rows + len(array), *array.shape[1:])
                )
                pieces.get(position, []).append(array)
            self._learn(shapes, sizes)
        return [xp.concatenate(pieces[i]) if i in pieces else x for i, x in enumerate(carried)]


def _giving_appended_rows(loop: Node) -> tuple[Graph, list[int]]:
    """Return the body, made to give just the new rows of each value that it only appends to.

    Those are joined once, at the end, so that a long list takes linear time. The body no longer
    takes them, and their positions are returned too.
    """
    (body,), uses = loop.subgraphs, use_counts(loop.subgraphs[0])
    producers = {value: node for node in body.nodes for value in node.outputs}
    outputs, appended = list(body.outputs), []
    for position, (old, new) in enumerate(zip(body.inputs, body.outputs)):
        node = producers.get(new)
        if node and node.primitive is p.concat and node.attributes["axis"] == 0:
            if len(node.inputs) == 2 and node.inputs[0] is old and uses[old] == uses[new] == 1:
                outputs[position] = node.inputs[1]
                appended.append(position)
    inputs = [value for position, value in enumerate(body.inputs) if position not in appended]
    return eliminate_dead_code(Graph(inputs, body.nodes, outputs)), appended


def _run(for_sizes: Callable[[Sizes], Run], sizes: Sizes, arrays: Sequence[Array]) -> list[Array]:
    return for_sizes(sizes)(arrays)
