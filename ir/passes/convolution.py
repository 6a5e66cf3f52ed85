"""Convolutions as windows and matmul, for a back end with no convolution of its own."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter, shape_of
from oarlock.ir.sizes import Shape, Size, numel


def convolutions_as_matmul(graph: Graph) -> Graph:
    """Return the graph with its convolutions written as `windows`, `matmul` and `overlap_add`."""
    return _Expander().run(graph, convolutions_as_matmul)


class _Expander(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        expand = {
            p.conv: self._conv,
            p.conv_input_gradient: self._input_gradient,
            p.conv_weight_gradient: self._weight_gradient,
        }.get(node.primitive)
        if expand is None:
            return self.keep(node)
        return [self._reshape(expand(node, *node.inputs), *shape_of(node.outputs[0]))]

    def _reshape(self, x: Value, *shape: Size) -> Value:
        return self.add(p.reshape, x, shape=shape)

    def _grouped(self, node: Node, x: Value, axis: int) -> Value:
        """Split `axis` into groups, and flatten what follows it."""
        shape, groups = shape_of(x), node.attributes["groups"]
        rest = numel(shape[axis + 1 :])
        return self._reshape(x, *shape[:axis], groups, shape[axis] // groups, rest)

    def _columns(self, node: Node, x: Value, window: Shape) -> Value:
        """Return [batch, groups, channels of a group * window, positions]."""
        shape, groups = shape_of(x), node.attributes["groups"]
        padded, inside = _padding(node, shape)
        x = self.add(p.update_slice, self.zeros(x, padded), x, **inside)
        x = self.add(p.windows, x, window=window, **_steps(node))
        count = numel(shape_of(x)[2 : len(shape)])
        x = self.add(p.transpose, x, axes=_swap_spatial(len(window)))
        return self._reshape(x, shape[0], groups, shape[1] // groups * numel(window), count)

    def _conv(self, node: Node, x: Value, w: Value) -> Value:
        columns = self._columns(node, x, shape_of(w)[2:])
        return self.add(p.matmul, self._grouped(node, w, 0), columns)

    def _input_gradient(self, node: Node, y: Value, w: Value) -> Value:
        shape = shape_of(node.outputs[0])
        weights = self.add(p.transpose, self._grouped(node, w, 0), axes=(0, 2, 1))
        columns = self._product(weights, self._grouped(node, y, 1))
        patches = self._reshape(columns, *shape[:2], *shape_of(w)[2:], *shape_of(y)[2:])
        patches = self.add(p.transpose, patches, axes=_swap_spatial(len(shape) - 2))
        padded, inside = _padding(node, shape)
        total = self.add(p.overlap_add, patches, shape=padded, **_steps(node))
        total = self.add(p.slice_, total, shape=shape, **inside)
        return self.add(p.cast, total, dtype=y.type.dtype)

    def _weight_gradient(self, node: Node, x: Value, y: Value) -> Value:
        columns = self._columns(node, x, shape_of(node.outputs[0])[2:])
        columns = self.add(p.transpose, columns, axes=(0, 1, 3, 2))
        each = self._product(self._grouped(node, y, 1), columns)
        total = self.add(p.reduce_sum, each, axes=(0,), keepdim=False)
        return self.add(p.cast, total, dtype=x.type.dtype)

    def _product(self, x: Value, y: Value) -> Value:
        """Return a product that is summed further, and so is not yet rounded to a narrow float."""
        if x.type.dtype.is_narrow:
            x, y = (self.add(p.cast, value, dtype=dtypes.float32) for value in (x, y))
        return self.add(p.matmul, x, y)


def _steps(node: Node) -> dict[str, Shape]:
    return {name: node.attributes[name] for name in ("strides", "dilations")}


def _padding(node: Node, shape: Shape) -> tuple[Shape, dict[str, Shape]]:
    """Return the padded shape, and the attributes that find the original within it."""
    padding = ((0, 0), (0, 0), *node.attributes["padding"])
    padded = tuple(size + low + high for size, (low, high) in zip(shape, padding))
    return padded, {"starts": tuple(low for low, _ in padding), "steps": (1,) * len(shape)}


def _swap_spatial(rank: int) -> tuple[int, ...]:
    return (0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
