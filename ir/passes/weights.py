"""For inference: storing fixed weights as the kernels read them, and in a lower precision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType, float32
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.folding import PRODUCTS, Fixed, fixed_value, with_fixed
from oarlock.ir.passes.rewriter import Rewriter


def lay_out_weights(graph: Graph, fixed: Fixed) -> tuple[Graph, Fixed]:
    """Store each convolution's weight with its output channels last, so that no run copies it."""
    fixed = dict(fixed)
    return with_fixed(_Layouts(fixed).run(graph, lambda subgraph: subgraph), fixed)


class _Layouts(Rewriter):
    def __init__(self, fixed: Fixed) -> None:
        super().__init__()
        self._fixed = fixed
        self._stored: dict[Value, Value] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.primitive is not p.conv or (weight := node.inputs[1]) not in self._fixed:
            return self.keep(node)
        if weight not in self._stored:
            order = (*range(2, self._fixed[weight].ndim), 1, 0)
            stored = fixed_value(self._fixed, self._fixed[weight].transpose(order))
            back = tuple(np.argsort(order).tolist())
            self._stored[weight] = self.add(p.transpose, stored, axes=back)
        return self.keep(replace(node, inputs=(node.inputs[0], self._stored[weight])))


def lower_precision(graph: Graph, dtype: DType) -> Graph:
    """Return the graph with its float32 products and convolutions computed in `dtype`."""
    return _Narrower(dtype).run(graph, lambda subgraph: lower_precision(subgraph, dtype))


class _Narrower(Rewriter):
    def __init__(self, dtype: DType) -> None:
        super().__init__()
        self._dtype = dtype

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.primitive not in PRODUCTS or node.outputs[0].type.dtype is not float32:
            return self.keep(node)
        narrow = [self.add(p.cast, value, dtype=self._dtype) for value in node.inputs]
        product = self.add(node.primitive, *narrow, **node.attributes)
        return [self.add(p.cast, product, dtype=float32)]
