"""Constant folding, common subexpressions, and algebra that keeps NaN and infinity."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code
from oarlock.ir.passes.rewriter import Rewriter, is_plain_sum, shape_of, use_counts
from oarlock.ir.sizes import Dim, Shape, numel

# Runs one node on arrays. This layer has no kernels, so the caller passes them.
Evaluate = Callable[[Node, Sequence[np.ndarray]], np.ndarray]


def simplify(graph: Graph, evaluate: Evaluate) -> Graph:
    """Return a graph with the same results and no more nodes."""
    rewritten = _Simplifier(graph, evaluate).run(graph, lambda inner: simplify(inner, evaluate))
    return eliminate_dead_code(rewritten)


class _Simplifier(Rewriter):
    def __init__(self, graph: Graph, evaluate: Evaluate) -> None:
        super().__init__()
        self._uses = use_counts(graph)
        self._evaluate = evaluate
        self._seen: dict[object, Sequence[Value]] = {}
        self._numbers: dict[Value, np.ndarray] = {}  # The 0-d content of values that are uniform.

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.subgraphs:
            return self.keep(node)
        attributes = node.attributes
        if node.primitive is p.full:
            # As text, because 0.0 == -0.0.
            attributes = attributes | {"value": repr(attributes["value"])}
        key = (node.primitive, node.inputs, *attributes.items())
        if key not in self._seen:
            simpler = self._fold(node) or self._identity(node) or self._algebra(node)
            self._seen[key] = [simpler] if simpler else self.keep(node)
        return self._seen[key]

    def _on_numbers(self, node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
        inputs, outputs = (
            tuple(Value(TensorType((), value.type.dtype)) for value in side)
            for side in (node.inputs, node.outputs)
        )
        attributes = node.attributes | ({"shape": ()} if node.primitive is p.full else {})
        return self._evaluate(Node(node.primitive, inputs, attributes, outputs), arrays)

    def _fold(self, node: Node) -> Value | None:
        """Note a value that holds one number, and compute on such values now."""
        if not all(value in self._numbers for value in node.inputs) or node.primitive.can_fail:
            return None
        numbers = [self._numbers[value] for value in node.inputs]
        if node.primitive is p.full:
            if not isinstance(node.attributes["value"], Dim):
                self._numbers[node.outputs[0]] = self._on_numbers(node, [])
            return None
        if node.primitive is p.constant and node.attributes["literal"].array.size == 1:
            number = node.attributes["literal"].array.reshape(())
        elif node.primitive.family == "view":
            number = numbers[0]
        elif node.primitive.family == "elementwise":
            number = self._on_numbers(node, numbers)
        else:
            return None
        shape, dtype = node.outputs[0].type
        return self.add(p.full, shape=shape, value=number.item(), dtype=dtype)

    def _is(self, value: Value, number: float) -> bool:
        return value in self._numbers and bool(self._numbers[value] == number)

    def _identity(self, node: Node) -> Value | None:
        """Return the operand that the node gives unchanged, if there is one."""
        if not node.inputs or len(node.outputs) != 1:
            return None
        primitive, x, result = node.primitive, node.inputs[0], node.outputs[0]
        same = None
        if primitive in (p.reshape, p.broadcast, p.cast, p.concat, p.stop_gradient):
            same = x
        elif primitive is p.transpose:
            same = x if list(node.attributes["axes"]) == sorted(node.attributes["axes"]) else None
        elif primitive is p.slice_:
            same = x if all(step == 1 for step in node.attributes["steps"]) else None
        elif primitive is p.update_slice and all(step == 1 for step in node.attributes["steps"]):
            same = node.inputs[1]
        elif primitive is p.check and self._is(node.inputs[1], True):
            same = x
        elif primitive is p.where and x in self._numbers:
            same = node.inputs[1 if self._numbers[x] else 2]
        elif result.type.dtype.kind != "complex":  # There, infinity times one is NaN.
            if primitive in (p.multiply, p.divide, p.power) and self._is(node.inputs[1], 1):
                same = x
            elif primitive is p.multiply and self._is(x, 1):
                same = node.inputs[1]
        if same is None or same.type.dtype is not result.type.dtype:
            return None
        if primitive.family == "elementwise" and same.type != result.type:
            return self.add(p.broadcast, same, shape=result.type.shape)
        return same if same.type == result.type else None

    def _algebra(self, node: Node) -> Value | None:
        primitive = node.primitive
        inner = self.made_by(node.inputs[0], primitive) if node.inputs else None
        if inner and primitive in (p.reshape, p.broadcast):
            return self.add(primitive, inner.inputs[0], **node.attributes)
        if inner and primitive is p.transpose:
            axes = tuple(inner.attributes["axes"][axis] for axis in node.attributes["axes"])
            return self.add(p.transpose, inner.inputs[0], axes=axes)
        if inner and primitive is p.negative:
            return inner.inputs[0]
        if primitive is p.power:
            return self._small_power(node.inputs[0], node.inputs[1], shape_of(node.outputs[0]))
        if primitive in (p.equal, p.less, p.less_equal) and all(
            map(self._is_position, node.inputs)
        ):
            # Vectors hold twice as many of these, and a stored one takes half the memory.
            return self.add(
                primitive, *(self.add(p.cast, v, dtype=dtypes.int32) for v in node.inputs)
            )
        if primitive is p.reduce_sum:
            return self._sum_of_products(node)
        if primitive is p.add and is_plain_sum(node):
            x, y = node.inputs
            return self._scattered_into(x, y) or self._scattered_into(y, x)
        return None

    def _scattered_into(self, total: Value, term: Value) -> Value | None:
        """Add a few rows in place, where a gradient would add a tensor that is otherwise zero."""
        node = self.made_by(term, p.scatter)
        if node is None or node.attributes["combine"] != "add" or not self._is(node.inputs[0], 0):
            return None
        if self._uses[term] > 1 or term.type.dtype.is_narrow:
            return None
        return self.add(p.scatter, total, *node.inputs[1:], combine="add")

    def _is_position(self, value: Value) -> bool:
        """Return whether `value` holds positions on an axis, which fit in an int32."""
        node = self.made_by(value, p.reshape)
        node = self.producers.get(node.inputs[0] if node else value)
        if node is not None and node.primitive in (p.argmax, p.argmin):
            return numel(shape_of(node.inputs[0])) < 2**31
        is_bounded = node is not None and node.primitive in (p.iota, p.checked_index)
        return node is not None and is_bounded and node.attributes["size"] < 2**31

    def _small_power(self, x: Value, exponent: Value, shape: Shape) -> Value | None:
        if x.type.dtype.kind != "float" or shape_of(x) != shape:
            return None
        if self._is(exponent, 2):
            return self.add(p.multiply, x, x)
        # A narrow float would be rounded twice.
        if self._is(exponent, 3) and not x.type.dtype.is_narrow:
            return self.add(p.multiply, self.add(p.multiply, x, x), x)
        return None

    def _sum_of_products(self, node: Node) -> Value | None:
        """Turn the sum of a batch of products, a shared weight's gradient, into one product."""
        product = self.made_by(node.inputs[0], p.matmul)
        if product is None or node.outputs[0].type.dtype.is_narrow:
            return None
        x, y = product.inputs
        *batch, rows, depth = shape_of(x)
        rank = len(batch)
        summed = {axis for axis in node.attributes["axes"] if shape_of(node.inputs[0])[axis] != 1}
        if not summed or summed != {axis for axis in range(rank) if batch[axis] != 1}:
            return None
        if list(shape_of(y)[:-2]) != batch:
            return None
        depth *= numel(batch)
        x = self.add(p.transpose, x, axes=(*range(rank), rank + 1, rank))
        x = self.add(p.transpose, self.add(p.reshape, x, shape=(depth, rows)), axes=(1, 0))
        total = self.add(p.matmul, x, self.add(p.reshape, y, shape=(depth, shape_of(y)[-1])))
        return self.add(p.reshape, total, shape=node.outputs[0].type.shape)
