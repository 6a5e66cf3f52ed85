"""Lowering whole graphs: inputs, outputs, updates, control flow and library calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Sequence

import numpy as np

from oarlock.executor.devices import CPU
from oarlock.executor.interpreter import node_kernel
from oarlock.executor.lowering.attention import lower_attention
from oarlock.executor.lowering.block import Bases, Block
from oarlock.executor.lowering.chains import form_chains
from oarlock.executor.lowering.contractions import prepared_weight
from oarlock.executor.lowering.externs import CONVOLUTIONS, call_attention, call_convolution
from oarlock.executor.lowering.fusion import Task
from oarlock.executor.lowering.memory import plan_memory
from oarlock.executor.lowering.rules import RULES
from oarlock.executor.lowering.schedule import (
    FIRST_INPUT,
    Branch,
    Cursor,
    Library,
    Loop,
    Pointer,
    Repeat,
    Schedule,
    Step,
    StopIfFailed,
    Target,
)
from oarlock.executor.lowering.views import Buffer, View, dense_strides, zeros
from oarlock.executor.lowering.winograd import by_winograd, suits_winograd
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import estimate
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes import (
    convolutions_as_matmul,
    hoist_from_scans,
    inline_composites,
    merge_sums,
    recognise_attention,
    recompute_cheap_values,
    simplify,
)
from oarlock.ir.passes.rewriter import shape_of, use_counts
from oarlock.ir.sizes import Shape, Size, numel

# The right operand of this many products is laid out for them once.
LEAST_REUSES = 6

_WRITES = (p.update_slice, p.scatter)


def lower(graph: Graph, target: Target, strides: Sequence[Shape] = ()) -> Schedule:
    """Return the schedule that runs a graph. Unknown sizes need `specialise.generalise`'s guards.

    With `strides`, in elements, the inputs have those and need not be C-contiguous.
    """
    graph = optimise(graph, target)
    first_cursor = FIRST_INPUT + len(graph.inputs) + len(graph.outputs)
    block = Block(target, Bases(target.alignment, first_cursor))
    ends = [
        _in_base(v, base) for base, v in enumerate([*graph.inputs, *graph.outputs], FIRST_INPUT)
    ]
    inputs, outputs = ends[: len(graph.inputs)], ends[len(graph.inputs) :]
    inputs[: len(strides)] = [view._replace(strides=each) for view, each in zip(inputs, strides)]
    _lower_call(block, graph, inputs, outputs)
    number = {value: position for position, value in enumerate(graph.inputs)}
    steps = block.finish()
    if target.chaining:
        form_chains(steps, target.chaining, target.alignment)
    return Schedule(
        steps,
        inputs=[value.type for value in graph.inputs],
        outputs=[value.type for value in graph.outputs],
        updated=[number[value] for value in graph.updates],
        cursors=block.bases.next_cursor - first_cursor,
        arena_bytes=plan_memory(steps, target.alignment),
        constants=np.frombuffer(block.bases.data, np.uint8),
    )


def optimise(graph: Graph, target: Target) -> Graph:
    """Return the graph after the passes."""
    graph = inline_composites(graph, target.claims)
    graph = recognise_attention(simplify(graph, _evaluate), target.claims)
    graph = merge_sums(hoist_from_scans(graph))
    if not target.keeps_convolutions:
        graph = convolutions_as_matmul(graph)
    graph = simplify(graph, _evaluate)
    return recompute_cheap_values(graph, target.is_memory_slow)


def _evaluate(node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
    return node_kernel(node, CPU)(*arrays)


def _in_base(value: Value, base: int) -> View:
    shape, dtype = shape_of(value), value.type.dtype
    return View(Buffer(numel(shape) * dtype.itemsize, base), dtype, shape, dense_strides(shape))


def _lower_call(block: Block, graph: Graph, inputs: list[View], outputs: list[View]) -> None:
    """Add a whole graph to `block`. Its inputs are updated only once nothing can fail."""
    given, writes = dict(zip(graph.inputs, inputs)), _partial_writes(graph)
    late = dict.fromkeys(node for nodes in writes.values() for node in nodes)
    parts = [value for node in late for value in node.inputs[1:]]
    replaced = {old: new for old, new in graph.updates.items() if old not in writes}
    early = [node for node in graph.nodes if node not in late]
    first = Graph(graph.inputs, early, [*graph.outputs, *parts], replaced)
    results = iter(_lower_nodes(block, first, inputs))
    for output, result in zip(outputs, results):
        block.deliver(output, result)
    sources = {given[value].source for value in graph.updates}
    views = {v: block.copy(x) if x.source in sources else x for v, x in zip(parts, results)}
    copies = _changes(block, [given[value] for value in replaced], list(results), sources)
    if (copies or writes) and any(task.can_stop for task in block.tasks):
        block.tasks.append(Task(StopIfFailed()))
    for value, nodes in writes.items():
        view = given[value]
        for node in nodes:
            block.spent, block.line = {view.buffer}, node.line
            (view,) = _lower_node(block, node, [view, *(views[v] for v in node.inputs[1:])])
        copies += _changes(block, [given[value]], [view], ())
    block.line = None
    for destination, source in copies:
        block.write(destination, source)


def _partial_writes(graph: Graph) -> dict[Value, list[Node]]:
    """Return the inputs of which only parts are replaced, each with its writes in order."""
    uses, producers = use_counts(graph), {v: node for node in graph.nodes for v in node.outputs}
    found = {}
    for old, value in graph.updates.items():
        nodes: list[Node] = []
        while uses[value] == 1 and value in producers and producers[value].primitive in _WRITES:
            nodes.append(producers[value])
            value = nodes[-1].inputs[0]
        if nodes and value is old and old.type.dtype.kind != "complex" and all(old.type.shape):
            found[old] = nodes[::-1]
    return found


def _lower_nodes(block: Block, graph: Graph, inputs: Sequence[View]) -> list[View]:
    """Add the graph's nodes to `block`, and return the views of its results."""
    last_use = {value: time for time, node in enumerate(graph.nodes) for value in node.inputs}
    last_use.update(dict.fromkeys(graph.results, len(graph.nodes)))
    views: dict[Value, View] = {}
    # The values that are views of each buffer.
    sharers: dict[object, list[Value]] = defaultdict(list)

    def bind(values: Sequence[Value], found: Sequence[View]) -> None:
        for value, view in zip(values, found, strict=True):
            views[value] = view
            sharers[view.source].append(value)

    def set_free(view: View, time: int) -> bool:
        """Return whether a buffer may be overwritten now. Small views of it move to copies."""
        live = [value for value in sharers[view.source] if last_use.get(value, -1) > time]
        if 2 * sum(estimate(views[value].size) for value in live) > estimate(view.size):
            sharers[view.source] = live
            return False
        del sharers[view.source]
        bind(live, [block.copy(views[value]) for value in live])
        return True

    bind(graph.inputs, inputs)
    products = Counter(node.inputs[1] for node in graph.nodes if node.primitive is p.matmul)
    block.weights |= {value for value, count in products.items() if count >= LEAST_REUSES}
    for time, node in enumerate(graph.nodes):
        operands = [views[value] for value in node.inputs]
        block.line, block.spent = node.line, set()
        if node.primitive in _WRITES and (first := operands[0]).source in block.owned:
            is_alone = not any(other.source is first.source for other in operands[1:])
            if is_alone and first.is_whole and set_free(first, time):
                block.spent = {first.buffer}
        bind(node.outputs, _lower_node(block, node, operands))
    block.line = None
    return [views[value] for value in graph.results]


def _lower_node(block: Block, node: Node, operands: list[View]) -> list[View]:
    if node.primitive is p.cond:
        return _cond(block, node, operands)
    if node.primitive is p.while_:
        return _while(block, node, operands)
    if node.primitive is p.scan:
        return _scan(block, node, operands)
    if node.primitive is p.composite:
        lower_composite = call_attention if block.target.calls_out(node) else lower_attention
        return lower_composite(block, node, operands)
    if node.primitive in CONVOLUTIONS and block.target.calls_out(node):
        return [call_convolution(block, node, *operands)]
    is_complex = any(value.type.dtype.kind == "complex" for value in node.inputs + node.outputs)
    if is_complex or node.primitive not in RULES:
        return _library(block, node, operands)
    (result,) = node.outputs
    if not all(result.type.shape):
        return [zeros(result.type.dtype, shape_of(result))]
    if block.target.uses_winograd and suits_winograd(node):
        return [by_winograd(block, node, *operands)]
    return [RULES[node.primitive](block, node, *operands)]


def _library(block: Block, node: Node, operands: list[View]) -> list[View]:
    operands = [block.in_memory(view) for view in operands]
    results = [block.new(value.type.dtype, shape_of(value)) for value in node.outputs]
    reads, writes = ([view.buffer for view in side] for side in (operands, results))
    block.tasks.append(Task(Library(node, operands, results), reads, writes, can_stop=True))
    return results


def _cond(block: Block, node: Node, operands: list[View]) -> list[View]:
    test = block.in_memory(operands[0])
    results = [block.new(value.type.dtype, shape_of(value)) for value in node.outputs]
    arms = []
    for graph in node.subgraphs:
        arm = Block(block.target, block.bases)
        for result, found in zip(results, _lower_nodes(arm, graph, operands[1:])):
            arm.deliver(result, found)
        arms.append(arm)
    can_stop = any(task.can_stop for arm in arms for task in arm.tasks)
    step = Branch(Pointer.to(test), tuple(arm.finish() for arm in arms))
    _add_control(block, step, [test, *operands], results, can_stop)
    return results


def _while(block: Block, node: Node, operands: list[View]) -> list[View]:
    count = len(node.outputs)
    carried = [block.copy(view) for view in operands[:count]]
    body = Block(block.target, block.bases)
    body.owned.update(view.buffer for view in carried)
    inputs = carried + operands[count:]
    _overwrite(body, carried, _lower_nodes(body, node.subgraphs[0], inputs))
    _add_control(block, Loop(Pointer.to(carried[0]), body.finish()), inputs, carried, True)
    return carried


def _scan(block: Block, node: Node, operands: list[View]) -> list[View]:
    graph, length, count = (node.attributes[name] for name in ("body", "length", "carried"))
    stacked = [block.new(value.type.dtype, shape_of(value)) for value in node.outputs[count:]]
    if not length:
        return operands[:count] + stacked
    end, cursors = count + node.attributes["sequences"], []

    def row(view: View, nbytes: Size) -> View:
        """Return the trip's row of a sequence, in a base of its own."""
        step = view.strides[0] * view.dtype.itemsize
        first, step = (step * (length - 1), -step) if node.attributes["reverse"] else (0, step)
        cursors.append(Cursor(block.bases.add_cursor(), Pointer(view.buffer, first), step))
        buffer = Buffer(nbytes, cursors[-1].base)
        return View(buffer, view.dtype, view.shape[1:], view.strides[1:], view.offset)

    carried = [block.copy(view) for view in operands[:count]]
    sequences = [block.in_memory(view) for view in operands[count:end]]
    inputs = [*carried, *(row(view, view.buffer.nbytes) for view in sequences), *operands[end:]]
    body = Block(block.target, block.bases)
    body.owned.update(view.buffer for view in carried)
    products = [each for each in graph.nodes if each.primitive is p.matmul]
    weights = {each.inputs[1] for each in products if not block.target.calls_out(each)}
    for value, outer, view in list(zip(graph.inputs, node.inputs, operands))[end:]:
        if value in weights:
            body.prepared[value] = prepared_weight(block, outer, view)
            body.weights.add(value)
    results = _lower_nodes(body, graph, inputs)
    for whole, result in zip(stacked, results[count:]):
        body.deliver(row(whole, numel(whole.shape[1:]) * whole.dtype.itemsize), result)
    _overwrite(body, carried, results[:count])
    read = [
        *carried,
        *sequences,
        *operands[end:],
        *(body.prepared[value] for value in graph.inputs if value in body.prepared),
    ]
    _add_control(block, Repeat(length, cursors, body.finish()), read, carried + stacked, True)
    return carried + stacked


def _add_control(
    block: Block, step: Step, operands: list[View], results: list[View], can_stop: bool
) -> None:
    reads = [view.source for view in operands if isinstance(view.source, Buffer)]
    block.tasks.append(Task(step, reads, [view.buffer for view in results], can_stop=can_stop))


def _overwrite(block: Block, old: list[View], new: list[View]) -> None:
    """Write each new value over its old one, as if all at once."""
    for destination, source in _changes(block, old, new, ()):
        block.write(destination, source)


def _changes(
    block: Block, old: list[View], new: list[View], also_written: Container[object]
) -> list[tuple[View, View]]:
    """Return the pairs that differ. A new value that would be overwritten is copied first."""
    changed = [
        (a, b)
        for a, b in zip(old, new, strict=True)
        if not (a.source is b.source and a.offset == b.offset and a.has_strides(b.strides))
    ]
    written = {a.source for a, _ in changed}
    return [
        (a, block.copy(b) if b.source in written or b.source in also_written else b)
        for a, b in changed
    ]
