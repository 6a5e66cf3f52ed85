"""The batching rules of the primitives that hold no subgraph, and sums over the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer, make_node
from oarlock.ir.sizes import Shape, Size, numel, same_shape
from oarlock.static.functional.batcher import Batcher, batching_rule

__tracer_trusts__ = True

# How far a sum over the rows is followed back through additions and views.
_DEEPEST_SUM = 200


@batching_rule("elementwise", "library", p.stop_gradient, p.windows)
def _leading_axes(
    b: Batcher, primitive: Primitive, *xs: Value, **attributes: object
) -> Sequence[Value]:
    """These work on the last axes, and broadcast the others."""
    return b.emit_many(primitive, *b.aligned(xs), **attributes)


@batching_rule("reduction")
def _reduction(b: Batcher, primitive: Primitive, x: Value, *, axes: Shape, keepdim: bool) -> Value:
    return b.emit(primitive, x, axes=tuple(axis + 1 for axis in axes), keepdim=keepdim)


@batching_rule("cumulative", p.argsort, p.concat)
def _along_axis(b: Batcher, primitive: Primitive, *xs: Value, axis: int, **others: object) -> Value:
    return b.emit(primitive, *map(b.spread, xs), axis=axis + 1, **others)


@batching_rule(p.reshape, p.overlap_add, p.broadcast)
def _to_shape(
    b: Batcher, primitive: Primitive, x: Value, *, shape: Shape, **others: object
) -> Value:
    (x,) = b.aligned([x], len(shape) if primitive is p.broadcast else 0)
    return b.emit(primitive, x, shape=(b.size, *shape), **others)


@batching_rule(p.sum_to)
def _sum_to(b: Batcher, primitive: Primitive, x: Value, *, shape: Shape) -> Value:
    ones = [1] * (len(b.row_shape(x)) - len(shape))
    return b.reshaped(b.emit(primitive, x, shape=(b.size, *ones, *shape)), b.size, *shape)


@batching_rule(p.transpose)
def _transpose(b: Batcher, primitive: Primitive, x: Value, *, axes: tuple[int, ...]) -> Value:
    return b.emit(primitive, x, axes=(0, *(axis + 1 for axis in axes)))


@batching_rule(p.slice_, p.update_slice)
def _slice(b: Batcher, primitive: Primitive, *xs: Value, **place: Shape) -> Value:
    first = {"starts": 0, "steps": 1, "shape": b.size}
    place = {name: (first[name], *item) for name, item in place.items()}
    return b.emit(primitive, *map(b.spread, xs), **place)


@batching_rule("indexing")
def _indexing(b: Batcher, primitive: Primitive, x: Value, *others: Value, **combine: str) -> Value:
    updates, indices = others[: primitive is p.scatter], others[primitive is p.scatter :]
    if x in b.batched or updates:
        x, indices = b.spread(x), (b.marked(b.emit(p.iota, size=b.size), True), *indices)
    return b.emit(primitive, x, *map(b.spread, updates), *b.aligned(indices), **combine)


@batching_rule(p.matmul)
def _matmul(b: Batcher, primitive: Primitive, x: Value, y: Value) -> Value:
    # Beside one matrix that all the rows share, many thin products are one large one.
    if y not in b.batched and len(y.type.shape) == 2:
        *lead, inner = x.type.shape
        product = b.emit(primitive, b.reshaped(x, numel(lead), inner), y)
        return b.reshaped(product, *lead, y.type.shape[1])
    if x not in b.batched and len(x.type.shape) == 2:
        last = len(y.type.shape) - 1
        product = _matmul(b, primitive, b.moved(y, last, last - 1), b.moved(x, 1, 0))
        return b.moved(product, last, last - 1)
    return b.emit(primitive, *b.aligned([x, y]))


# Where the rows go in the two operands and the result, when each row is a group of its own.
_GROUPED_AXES = {p.conv: (1, 0, 1), p.conv_input_gradient: (1, 0, 1)}
_GROUPED_AXES[p.conv_weight_gradient] = (1, 1, 0)


@batching_rule(*_GROUPED_AXES)
def _convolution(b: Batcher, primitive: Primitive, x: Value, y: Value, **attributes: Any) -> Value:
    rows = [TensorType(b.row_shape(each), each.type.dtype) for each in (x, y)]
    shape = list(infer(primitive, rows, attributes)[0].shape)
    if primitive is not p.conv_weight_gradient and y not in b.batched:
        operands, axis = [b.merged(x, 0), y], 0
    elif isinstance(b.size, int) and b.size:
        *axes, axis = _GROUPED_AXES[primitive]
        operands = [b.merged(*pair) for pair in zip((x, y), axes)]
        attributes["groups"] *= b.size
    else:
        return _row_by_row(b, make_node(primitive, list(map(Value, rows)), attributes), [x, y])
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if "shape" in attributes:
        attributes["shape"] = (*before, b.size * size, *after)
    result = b.reshaped(b.emit(primitive, *operands, **attributes), *before, b.size, size, *after)
    return b.moved(result, axis, 0) if axis else result


def _row_by_row(b: Batcher, node: Node, operands: Sequence[Value]) -> Value:
    """Return a loop over the rows. The count of a convolution's groups cannot be a symbol."""
    counts = {"carried": 0, "sequences": len(operands), "length": b.size, "reverse": False}
    body = Graph(node.inputs, [node], node.outputs)
    return b.emit(p.scan, *map(b.spread, operands), body=body, **counts)


@batching_rule(p.nonzero, p.read_size)
def size_from_data(b: Batcher, *_: object, **__: object) -> NoReturn:
    """Refuse a size that may differ between the rows."""
    raise b.refusal(
        "a size depends on the data of a row",
        "Keep the size fixed, and mask with where(); or loop over the rows.",
    )


@batching_rule(p.collective)
def _collective(b: Batcher, *_: object, **__: object) -> NoReturn:
    raise b.refusal("it exchanges a row with other processes", "Exchange the result of vmap.")


class Totals:
    """Sums values over the rows. A product does that in its inner sum, and never holds each row's.

    That is how a shared weight's gradient costs what it costs without `vmap`.
    """

    def __init__(self, b: Batcher, graph: Graph, known: Mapping[Value, Value]) -> None:
        self._b, self._known = b, known
        self._producers = {value: node for node in graph.nodes for value in node.outputs}
        self._found: dict[Value, Value] = {}

    def of(self, value: Value, depth: int = 0) -> Value:
        """Return the sum of a value of the graph of one row."""
        if value not in self._found:
            b, x, node = self._b, self._known[value], self._producers.get(value)
            total = None
            if x not in b.batched:
                count: Size = b.size
                factor = b.emit(p.full, shape=(), value=count, dtype=x.type.dtype)
                total = b.emit(p.multiply, x, factor)
            elif node is not None and depth < _DEEPEST_SUM:
                total = self._within(node, depth + 1)
            total = total or b.emit(p.reduce_sum, x, axes=(0,), keepdim=False)
            self._found[value] = b.marked(total, False)
        return self._found[value]

    def _within(self, node: Node, depth: int) -> Value | None:
        b, primitive, attributes = self._b, node.primitive, node.attributes
        operands = [self._known[value] for value in node.inputs]
        shapes = [value.type.shape for value in node.inputs]
        is_linear = primitive in (p.reshape, p.transpose, p.negative, p.reduce_sum, p.sum_to)
        if is_linear or (primitive is p.add and same_shape(*shapes)):
            return b.emit(primitive, *(self.of(x, depth) for x in node.inputs), **attributes)
        if primitive is p.scatter and attributes["combine"] == "add" and len(operands) > 2:
            updates, *indices = map(b.spread, operands[1:])
            into = self.of(node.inputs[0], depth)
            return b.emit(primitive, into, updates, *b.aligned(indices), **attributes)
        if primitive is p.conv_weight_gradient:
            return b.emit(primitive, *(b.merged(x, 0) for x in operands), **attributes)
        if primitive is p.matmul:
            inner = [len(shapes[0]) - 1, len(shapes[1]) - 2]
            return b.emit(primitive, *map(b.merged, operands, inner))
        return None
