"""Choosing the back end that compiles a graph."""

from __future__ import annotations

from typing import Protocol

from oarlock.executor.devices import CPU, Device
from oarlock.executor.interpreter import Run
from oarlock.ir.graph import Graph


class Compiled(Protocol):
    """Generated code for a graph."""

    def bind(self, *sizes: int) -> Run:
        """Return what runs the graph for these values of its symbols. This compiles nothing."""


def compile_graph(graph: Graph, device: Device, threads: int = 0) -> Compiled:
    """Compile a graph from `specialise.generalise`, under the assumptions that came with it."""
    if device is CPU:
        from oarlock.executor.cpu import CompiledGraph
        from oarlock.executor.cpu.threads import thread_count

        return CompiledGraph(graph, threads=min(threads, thread_count()))
    from oarlock.executor.cuda import compile_for_gpu

    return compile_for_gpu(graph, device)
