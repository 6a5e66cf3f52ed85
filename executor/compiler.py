"""Choosing the back end that compiles a graph."""

from __future__ import annotations

from oarlock.executor.devices import CPU, Device
from oarlock.executor.executable import Run
from oarlock.ir.graph import Graph


def compile_graph(graph: Graph, device: Device) -> Run:
    """Return generated code for a graph with known sizes, with the contract of `Executable`."""
    if device is CPU:
        from oarlock.executor.cpu import CompiledGraph

        return CompiledGraph(graph)
    from oarlock.executor.cuda import compile_for_gpu

    return compile_for_gpu(graph, device)
