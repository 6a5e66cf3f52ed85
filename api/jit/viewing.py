"""`jit.show`: a graph as text, as a picture, and as generated code."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from oarlock.eager.core.modes import defaults
from oarlock.eager.layers.layer import Layer
from oarlock.executor import inspection
from oarlock.executor.devices import CPU
from oarlock.ir import drawing
from oarlock.ir.files import models
from oarlock.ir.graph import Graph
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.passes.bind_flag import bind_flag
from oarlock.jit.saving import TranslatedLayer
from oarlock.static.programs.program import TRAINING, Program
from oarlock.tracer.exporting import capture_model
from oarlock.tracer.static_function import StaticFunction


class GraphView:
    """A graph to look at. It prints as text, and a notebook draws it."""

    def __init__(self, graph: Graph, size: int, replay: str = "") -> None:
        self.graph = graph
        # For a converted function: the generated Python that checks its guards and runs the graph.
        self.replay = replay
        self._size = size

    def _kernels(self) -> drawing.Kernels:
        try:
            return inspection.fused_kernels(
                self.graph, self._size, for_gpu=defaults.device is not CPU
            )
        except (ValueError, IndexError):
            # There are no kernels for these sizes, but there is still a graph to draw.
            return {}

    def to_dot(self) -> str:
        """Return Graphviz source, grouped by layer, with types and fused kernels."""
        return drawing.to_dot(self.graph, self._kernels())

    def to_svg(self) -> str:
        """Return the same picture as SVG, drawn without Graphviz."""
        return drawing.to_svg(self.graph, self._kernels())

    def kernels(self) -> str:
        """Return a line for each fused kernel on the default device: its loops and operations."""
        return inspection.kernel_listing(self.graph, self._size, for_gpu=defaults.device is not CPU)

    def code(self, device: str | None = None) -> str:
        """Return the kernels' LLVM IR for "cpu" or CUDA C for "gpu", which needs no GPU."""
        if device not in (None, "cpu", "gpu"):
            raise ValueError(f"device must be 'cpu' or 'gpu', not {device!r}.")
        for_gpu = device == "gpu" if device else defaults.device is not CPU
        return inspection.generated_code(self.graph, self._size, for_gpu=for_gpu)

    def __repr__(self) -> str:
        return str(self.graph)

    _repr_svg_ = to_svg


def show(target: Any, input_spec: Sequence[object] | None = None, *, size: int = 32) -> GraphView:
    """Return the graph of a converted function or layer, a `Program`, or a saved model or its path.

    A converted function shows its latest trace. With `input_spec`, any layer or function is
    captured as `jit.save` would. In kernels, `size` stands for each size that is not known.
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}.")
    if input_spec is not None:
        target = capture_model(target, input_spec, for_training=False).evaluation.graph
    function = target.forward if isinstance(target, Layer) else target
    converted = getattr(function, "__func__", function)
    is_loaded = isinstance(target, TranslatedLayer)
    if isinstance(converted, StaticFunction) and converted._captures and not is_loaded:
        latest = converted._captures[-1]
        return GraphView(latest.executable.graph, size, latest.listing)
    return GraphView(_graph_of(target), size)


def _graph_of(target: object) -> Graph:
    if isinstance(target, Graph):
        return target
    if isinstance(target, (str, os.PathLike)):
        return models.read_model(models.find_model(target)).evaluation.graph
    if isinstance(target, TranslatedLayer):
        model = target._saved_model
        chosen = model.training if target.training else model.evaluation
        return (model.evaluation if isinstance(chosen, str) else chosen).graph
    if isinstance(target, Program):
        graph = bind_flag(target.graph(), TRAINING, target._recorder.is_training)
        # Whatever nothing else reads may be fetched.
        read = {value for node in graph.nodes for value in node.inputs}.union(graph.results)
        ends = [v for node in graph.nodes if node.inputs for v in node.outputs if v not in read]
        return eliminate_dead_code(Graph(graph.inputs, graph.nodes, ends, graph.updates))
    raise ValueError(
        "There is no graph to show yet. Give input_spec, or call the converted function first; "
        "if it runs eagerly, jit.explain() says why."
    )
