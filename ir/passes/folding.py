"""For inference: computing once what only weights decide, and folding scales into weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, Literal, Node, TensorType, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code
from oarlock.ir.passes.rewriter import Rewriter, shape_of, use_counts
from oarlock.ir.sizes import Dim, is_known, numel

# The content of the values that no run changes.
Fixed = dict[Value, np.ndarray]
# Computes a node's results from arrays. This layer has no kernels of its own.
Evaluate = Callable[[Node, Sequence[np.ndarray]], Sequence[np.ndarray]]

# A result that is larger than its operands is kept only up to this many elements.
_MOST_GROWTH = 1 << 16
PRODUCTS = (p.conv, p.conv_input_gradient, p.matmul)


def with_fixed(graph: Graph, fixed: Mapping[Value, np.ndarray]) -> tuple[Graph, Fixed]:
    """Return the graph without dead code. The fixed values that it reads are its last inputs."""
    graph = eliminate_dead_code(graph)
    used = use_counts(graph)
    kept = {value: array for value, array in fixed.items() if value in used}
    inputs = [value for value in graph.inputs if value not in fixed]
    return Graph([*inputs, *kept], graph.nodes, graph.outputs, graph.updates), kept


def fixed_value(fixed: Fixed, array: np.ndarray) -> Value:
    """Return a new value, and enter `array` as its content."""
    value = Value(TensorType(array.shape, dtypes.as_dtype(array.dtype)))
    fixed[value] = array
    return value


def fold_constants(graph: Graph, fixed: Fixed, evaluate: Evaluate) -> tuple[Graph, Fixed]:
    """Replace each node that reads only fixed values by its results."""
    fixed, nodes = dict(fixed), []
    for node in graph.nodes:
        results = None
        if _is_foldable(node) and all(value in fixed for value in node.inputs):
            try:
                results = evaluate(node, [fixed[value] for value in node.inputs])
            except (ValueError, IndexError, ArithmeticError):
                results = None  # The run will report it.
        if results is None:
            nodes.append(node)
        else:
            fixed.update(zip(node.outputs, map(np.asarray, results)))
    return with_fixed(Graph(graph.inputs, nodes, graph.outputs, graph.updates), fixed)


def _is_foldable(node: Node) -> bool:
    if node.subgraphs or node.symbols or node.new_symbols or node.primitive is p.collective:
        return False
    shapes = [shape_of(value) for value in node.outputs]
    room = max(
        _MOST_GROWTH,
        sum(int(numel(shape_of(value))) for value in node.inputs if is_known(shape_of(value))),
    )
    is_literal = node.primitive is p.constant
    return all(map(is_known, shapes)) and (is_literal or sum(map(numel, shapes)) <= room)


def inline_numbers(graph: Graph, fixed: Fixed) -> tuple[Graph, Fixed]:
    """Make each fixed value of one element a node, so that it is written into the code."""
    nodes, rest = [], {}
    for value, array in fixed.items():
        if array.size == 1:
            nodes.append(Node(p.constant, (), {"literal": Literal(array)}, (value,)))
        else:
            rest[value] = array
    inputs = [value for value in graph.inputs if value not in fixed or value in rest]
    return Graph(inputs, [*nodes, *graph.nodes], graph.outputs, graph.updates), rest


class _Affine(NamedTuple):
    """``product * scale + shift``, where the scale has one number for each output channel."""

    product: Node
    scale: np.ndarray
    shift: np.ndarray


def fold_scales(graph: Graph, fixed: Fixed) -> tuple[Graph, Fixed]:
    """Make the scales and shifts after a product part of its fixed weight, and of one bias.

    That removes batch normalisation, in evaluation mode, from after a convolution.
    """
    uses, fixed = use_counts(graph), dict(fixed)
    chains: dict[Value, _Affine] = {}
    for node in graph.nodes:
        if node.primitive in PRODUCTS and node.inputs[1] in fixed:
            if (
                node.outputs[0].type.dtype.kind == "float"
                and not node.outputs[0].type.dtype.is_narrow
            ):
                chains[node.outputs[0]] = _Affine(node, np.ones(()), np.zeros(()))
        elif node.primitive in (p.add, p.subtract, p.multiply, p.divide):
            x, y = node.inputs
            if y in chains and node.primitive in (p.add, p.multiply):
                x, y = y, x
            if x in chains and uses[x] == 1 and y in fixed and node.outputs[0].type == x.type:
                if (longer := _extended(chains[x], node, fixed[y])) is not None:
                    chains[node.outputs[0]] = longer
                    del chains[x]
    ends = {end: chain for end, chain in chains.items() if end not in chain.product.outputs}
    return with_fixed(_ScaleFolder(ends, fixed).run(graph, lambda subgraph: subgraph), fixed)


def _channel_axis(product: Node) -> int:
    """Return the axis of the output channels, counted from the end."""
    return -1 if product.primitive is p.matmul else 1 - len(shape_of(product.outputs[0]))


def _extended(chain: _Affine, node: Node, operand: np.ndarray) -> _Affine | None:
    product, scale, shift = chain
    axis, operand = _channel_axis(product), operand.astype(np.float64)
    is_by_channel = operand.size == (operand.shape[axis] if operand.ndim >= -axis else 1)
    if not is_by_channel or isinstance(shape_of(product.outputs[0])[axis], Dim):
        return None
    if node.primitive in (p.add, p.subtract):
        return _Affine(product, scale, shift + (operand if node.primitive is p.add else -operand))
    # An infinite scale would turn a weight of zero into NaN.
    if not np.all(np.isfinite(operand)) or node.primitive is p.divide and not np.all(operand):
        return None
    factor = operand if node.primitive is p.multiply else 1 / operand
    return _Affine(product, scale * factor, shift * factor)


class _ScaleFolder(Rewriter):
    def __init__(self, ends: Mapping[Value, _Affine], fixed: Fixed) -> None:
        super().__init__()
        self._ends, self._fixed = ends, fixed

    def rewrite(self, node: Node) -> Sequence[Value]:
        if not node.outputs or node.outputs[0] not in self._ends:
            return self.keep(node)
        product, scale, shift = self._ends[node.outputs[0]]
        x, weight = product.inputs
        dtype = self._fixed[weight].dtype
        if np.any(scale != 1):
            scaled = _scaled(product, self._fixed[weight], scale.ravel().astype(dtype))
            weight = fixed_value(self._fixed, scaled)
        inputs, outputs = (self.current(x), weight), (Value(product.outputs[0].type),)
        (y,) = self.keep(replace(product, inputs=inputs, outputs=outputs))
        return [self.add(p.add, y, fixed_value(self._fixed, np.asarray(shift, dtype)))]


def _scaled(product: Node, weight: np.ndarray, scale: np.ndarray) -> np.ndarray:
    if product.primitive is p.matmul or scale.size == 1:
        return weight * scale
    window = (1,) * (weight.ndim - 2)
    if product.primitive is p.conv:
        return weight * scale.reshape(-1, 1, *window)
    groups = product.attributes["groups"]
    by_group = weight.reshape(groups, -1, *weight.shape[1:])
    return (by_group * scale.reshape(groups, 1, -1, *window)).reshape(weight.shape)
