"""A model that is only run: its weights are folded and laid out once."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from oarlock.eager.core import generator, handles
from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.executable import Executable
from oarlock.executor.interpreter import node_kernel
from oarlock.ir.dtypes import DType
from oarlock.ir.files.models import SavedModel
from oarlock.ir.graph import Node
from oarlock.ir.passes import folding, weights
from oarlock.ir.sizes import shapes_differ, show_shape
from oarlock.ir.specialise import match_sizes


def _evaluate(node: Node, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    results = node_kernel(node, CPU)(*arrays)
    return results if isinstance(results, list) else [results]


class FrozenModel:
    """Compiled code and weights, which the clones of a predictor share."""

    def __init__(
        self, model: SavedModel, device: Device, precision: DType | None, threads: int
    ) -> None:
        graph, self.inputs, self.device = model.evaluation.graph, model.inputs, device
        names = model.output_names or [f"fetch_name_{i}" for i in range(len(graph.outputs))]
        self.outputs = [(name, value.type) for name, value in zip(names, graph.outputs)]
        stored = graph.inputs[len(model.inputs) : -1]
        arrays = {value: weight.array for value, weight in zip(stored, model.weights)}
        # A weight that the model writes to is an ordinary input.
        self._state = [device.put(arrays.pop(x).copy()) for x in stored if x in graph.updates]
        graph, fixed = folding.fold_scales(*folding.fold_constants(graph, arrays, _evaluate))
        if precision is not None:
            graph = weights.lower_precision(graph, precision)
            graph, fixed = folding.fold_constants(graph, fixed, _evaluate)
        graph, fixed = folding.inline_numbers(*weights.lay_out_weights(graph, fixed))
        self._fixed = [device.put(np.ascontiguousarray(array)) for array in fixed.values()]
        self.executable = Executable(graph, device, threads=threads, is_remembered=True)
        self._binding, self._writing = threading.Lock(), threading.Lock()

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs for these inputs. Threads may call this at once."""
        for value, array in zip(self.inputs, arrays, strict=True):
            shape, dtype = value.type
            if array.dtype != dtype.numpy or shapes_differ(array.shape, shape):
                raise ValueError(
                    f"The model takes {value.name} as {dtype.name} of shape {show_shape(shape)}, "
                    f"but got {array.dtype} of shape {list(array.shape)}. Convert it first."
                )
        with self._binding:  # So that threads which start together compile once.
            run = self.executable.for_sizes(match_sizes(self.inputs, [x.shape for x in arrays]))
        counter = handles.storage(generator.counter_on(self.device))
        given = [*map(self.device.put, arrays), *self._state]
        if not self.executable.graph.updates:
            return run([*given, counter.array(), *self._fixed])
        with self._writing:
            counter.own()
            return run([*given, counter.array(), *self._fixed])
