"""Graphs of attention and its gradients, for the back ends that tile it."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock.ir.graph import Graph
from oarlock.nn import functional as F

draw = np.random.default_rng(0).standard_normal


def masks(queries, keys):
    hidden = draw((2, 1, queries, keys)) > 0
    hidden[0, 0, 3] = False  # A query that sees nothing.
    late = np.where(np.arange(keys) < keys - 2, -np.inf, 0.5)
    return {None: None, "bool": hidden, "padding": draw((2, 1, 1, keys)) > -1, "float": late}


def attention_step(queries, keys, widths, dtype="float32", mask=None, **options):
    """Return the graph of attention and its gradients, and arrays for its inputs."""
    shapes = [(2, queries, 3, widths[0]), (2, keys, 3, widths[0]), (2, keys, 3, widths[1])]
    tensors = [paddle.to_tensor(draw(shape)).astype(dtype) for shape in shapes]
    mask = masks(queries, keys)[mask]
    mask = None if mask is None else paddle.to_tensor(mask)

    def step(*tensors):
        tensors = [x.detach() for x in tensors]
        for x in tensors:
            x.stop_gradient = False
        y = F.scaled_dot_product_attention(*tensors, mask, **options)
        return y, paddle.grad(y, tensors, y.detach().cos())

    converted = paddle.jit.to_static(step, full_graph=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OARLOCK_COMPILE", "never")
        converted(*tensors)
    graph: Graph = converted.graphs[0]
    given = iter([x.numpy().view(x.dtype.numpy) for x in tensors] + [mask is None or mask.numpy()])
    arrays = [next(given) if x.type.shape else np.array(7) for x in graph.inputs]
    return graph, arrays
