"""Finding attention that was written out, as ``softmax(q @ k.T * scale + mask) @ v``.

It becomes a composite only if nothing else reads its scores or its weights. A backward pass does
read them, so this serves inference. Training keeps the pieces, which the CPU runs as a chain.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter, shape_of, use_counts
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node


def recognise_attention(graph: Graph, claims: Callable[[Node], bool]) -> Graph:
    """Return a graph with the same results, to rounding. It may hold dead nodes."""
    if not any(node.primitive is p.reduce_max for node in graph.all_nodes()):
        return graph
    return _Recogniser(graph, claims).run(graph, lambda inner: recognise_attention(inner, claims))


class _MismatchError(Exception):
    """The nodes are not attention's."""


class _Recogniser(Rewriter):
    def __init__(self, graph: Graph, claims: Callable[[Node], bool]) -> None:
        super().__init__()
        self._uses, self._claims = use_counts(graph), claims

    def rewrite(self, node: Node) -> Sequence[Value]:
        dtype = node.outputs[0].type.dtype if node.primitive is p.matmul else None
        if dtype is not None and dtype.kind == "float" and not dtype.is_narrow:
            try:
                composite = self._attention(*node.inputs)
                if self._claims(composite):
                    return self.keep(composite)[:1]
            except _MismatchError:
                pass
        return self.keep(node)

    def _operands(self, value: Value, primitive: Primitive, uses: int = 1) -> Sequence[Value]:
        """Return what `value` is made from, if it is made so and read only so often."""
        node = self.made_by(value, primitive)
        if node is None or self._uses[value] != uses:
            raise _MismatchError
        by_rows = {"axes": (len(shape_of(node.inputs[0])) - 1,), "keepdim": True}
        if primitive.family == "reduction" and node.attributes != by_rows:
            raise _MismatchError
        return node.inputs

    def _attention(self, weights: Value, value: Value) -> Node:
        exponentials, total = self._operands(weights, p.divide)
        (shifted,) = self._operands(exponentials, p.exp, 2)
        scores, peak = self._operands(shifted, p.subtract)
        reduced = *self._operands(total, p.reduce_sum), *self._operands(peak, p.reduce_max)
        if reduced != (exponentials, scores):
            raise _MismatchError
        products, masks, hidden = self._unmasked(scores)
        query, key = self._scaled_operands(products, 1 if masks else 2)
        operands = [query, self.add(p.transpose, key, axes=_swapping(key)), value, *masks]
        options = {"has_mask": bool(masks), "is_causal": False, "hidden": hidden}
        attributes = {"name": "attention", "options": tuple(options.items())}
        body = _body([Value(x.type) for x in operands], hidden)
        return make_node(p.composite, operands, attributes | {"body": body}, self._line)

    def _unmasked(self, scores: Value) -> tuple[Value, list[Value], float]:
        """Return the scores before any mask, that mask, and the score of a key that it hides."""
        if self.made_by(scores, p.add):
            x, y = self._operands(scores, p.add, 2)
            return (x, [y], 0) if self._has_product(x) else (y, [x], 0)
        if not self.made_by(scores, p.where):
            return scores, [], 0
        test, seen, hidden = self._operands(scores, p.where, 2)
        if self.made_by(seen, p.full):
            test, seen, hidden = self.add(p.invert, test), hidden, seen
        fill = self.made_by(hidden, p.full)
        if fill is None or not isinstance(fill.attributes["value"], (int, float)):
            raise _MismatchError
        return seen, [test], float(fill.attributes["value"])

    def _has_product(self, scores: Value) -> bool:
        node = self.producers.get(scores)
        near = [scores, *(node.inputs if node and node.primitive in (p.multiply, p.divide) else ())]
        return any(self.made_by(value, p.matmul) for value in near)

    def _scaled_operands(self, scores: Value, uses: int) -> Sequence[Value]:
        """Return the operands of the product. A factor on its result moves to the first."""
        node = self.producers.get(scores)
        if node is None or node.primitive not in (p.multiply, p.divide):
            return self._operands(scores, p.matmul, uses)
        product, factor = self._operands(scores, node.primitive, uses)
        if node.primitive is p.multiply and not shape_of(product):
            product, factor = factor, product
        if shape_of(factor):
            raise _MismatchError
        query, key = self._operands(product, p.matmul)
        return self.add(node.primitive, query, factor), key


def _swapping(matrices: Value) -> tuple[int, ...]:
    rank = len(shape_of(matrices))
    return (*range(rank - 2), rank - 1, rank - 2)


def _body(inputs: Sequence[Value], hidden: float) -> Graph:
    (query, key, value, *masks), body = inputs, Rewriter()
    scores = body.add(p.matmul, query, body.add(p.transpose, key, axes=_swapping(key)))
    if masks and masks[0].type.dtype.kind == "bool":
        fill = body.add(p.full, shape=(), value=hidden, dtype=scores.type.dtype)
        scores = body.add(p.where, masks[0], scores, fill)
    elif masks:
        scores = body.add(p.add, scores, masks[0])
    over = {"axes": (len(shape_of(scores)) - 1,), "keepdim": True}
    peak = body.add(p.reduce_max, scores, **over)
    exponentials = body.add(p.exp, body.add(p.subtract, scores, peak))
    total = body.add(p.reduce_sum, exponentials, **over)
    result = body.add(p.matmul, body.add(p.divide, exponentials, total), value)
    return Graph(inputs, body.nodes, [result, peak, total])
