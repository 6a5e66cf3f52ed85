"""What the back ends make of a graph, without compiling it and without a GPU."""

from __future__ import annotations

from dataclasses import replace

from oarlock.executor.lowering import Launch, Schedule, all_steps, lower
from oarlock.ir.errors import SourceLine
from oarlock.ir.graph import Graph, Node
from oarlock.ir.specialise import specialise


def _lowered(graph: Graph, size: int, for_gpu: bool) -> Schedule:
    graph = specialise(graph, dict.fromkeys(graph.free_symbols, size))
    if not graph.has_known_sizes:
        raise ValueError("Sizes in this graph depend on its data, so its code is made as it runs.")
    if for_gpu:
        from oarlock.executor.cuda.target import lower_for_gpu

        return lower_for_gpu(graph)
    from oarlock.executor.cpu.machine import host
    from oarlock.executor.cpu.target import cpu_target
    from oarlock.executor.cpu.threads import thread_count

    return lower(graph, cpu_target(host(), thread_count()))


def fused_kernels(graph: Graph, size: int, *, for_gpu: bool) -> dict[Node, list[int]]:
    """Return the numbers of the launches that compute each node, if unknown sizes are `size`."""
    nodes: list[Node] = []

    # Passes keep a node's line, and a launch lists its lines. So each node gets one of its own.
    def numbered(graph: Graph) -> Graph:
        copies = []
        for node in graph.nodes:
            attributes = node.with_subgraphs(map(numbered, node.subgraphs))
            copies.append(replace(node, attributes=attributes, line=SourceLine("", len(nodes), "")))
            nodes.append(node)
        return Graph(graph.inputs, copies, graph.outputs, graph.updates)

    steps = all_steps(_lowered(numbered(graph), size, for_gpu).steps)
    kernels: dict[Node, list[int]] = {}
    launches = (step for step in steps if isinstance(step, Launch) and step.lines)
    for number, launch in enumerate(launches):
        for line in launch.lines:
            kernels.setdefault(nodes[line.number], []).append(number)
    return kernels


def kernel_listing(graph: Graph, size: int, *, for_gpu: bool) -> str:
    """Return a line for each launch: its loops and its operations, if unknown sizes are `size`."""
    lines = []
    for step in all_steps(_lowered(graph, size, for_gpu).steps):
        if isinstance(step, Launch):
            kernel = step.kernel
            inner = f" over {list(kernel.inner)}" if kernel.inner else ""
            lines.append(
                f"for {list(kernel.outer)}{inner}: {' '.join(op.name for op in kernel.ops)}"
            )
    return "\n".join(lines)


def generated_code(graph: Graph, size: int, *, for_gpu: bool) -> str:
    """Return the LLVM IR or the CUDA C of a graph's kernels, if unknown sizes are `size`."""
    schedule = _lowered(graph, size, for_gpu)
    if for_gpu:
        from oarlock.executor.cuda.launches import calls_of

        calls = [call for wave in calls_of(schedule).values() for call in wave]
        return "\n\n".join(dict.fromkeys(call.source for call in calls))
    from oarlock.executor.cpu.machine import host
    from oarlock.executor.cpu.table import render_schedule
    from oarlock.executor.cpu.threads import thread_count
    from oarlock.executor.cpu.writer import module_text

    rendered = render_schedule(schedule, host(), thread_count())
    return module_text([each.function for each in rendered.values()])
