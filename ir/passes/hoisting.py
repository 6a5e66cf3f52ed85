"""Moving out of a scan the work that its carried values do not touch.

For a recurrent cell and its gradient::

    for t: h = f(x[t] @ w + h @ u.T)    ->    xw = x @ w; v = u.T; for t: h = f(xw[t] + h @ v)
    for t: dw += x[t].T @ g             ->    for t: gs[t] = g; then dw += x.T @ gs
    for t: dx[t] = g @ w.T              ->    for t: gs[t] = g; then dx = gs @ w.T

One tall product is several times as fast as one for each trip.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code
from oarlock.ir.passes.rewriter import Rewriter, is_plain_sum, shape_of
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Size, numel


def hoist_from_scans(graph: Graph) -> Graph:
    """Return a graph with the same results, to rounding. It may hold dead nodes."""
    return _Hoister().run(graph, hoist_from_scans)


class _Hoister(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.primitive is not p.scan or node.attributes["length"] == 0:
            return self.keep(node)
        return _Scan(self, node).rebuild()


class _Scan:
    """A scan taken apart. Its body's values have counterparts in the graph around it."""

    def __init__(self, outer: Rewriter, node: Node) -> None:
        self._outer, self._node, self._length = outer, node, node.attributes["length"]
        self._body: Graph = node.attributes["body"]
        self._count = count = node.attributes["carried"]
        pairs, end = list(zip(self._body.inputs, node.inputs)), count + node.attributes["sequences"]
        self._carried = dict(pairs[:count])
        # For a value that is the same in every trip, that value; for a row, all the rows stacked.
        self._rows, self._invariants = dict(pairs[count:end]), dict(pairs[end:])
        self._nodes: list[Node] = []
        self._producers = {v: each for each in self._body.nodes for v in each.outputs}
        self._stacked: dict[Value, Value] = {}  # The results of the new scan, by their rows.

    def rebuild(self) -> list[Value]:
        """Add what goes before the loop, the loop, and what goes after. Return the results."""
        for node in self._body.nodes:
            if not self._hoist(node):
                self._nodes.append(node)
        starts, ends = self._body.inputs[: self._count], self._body.outputs[: self._count]
        terms = {a: self._summed_term(a, b) for a, b in zip(starts, ends)}
        kept = {a: b for a, b in zip(starts, ends) if terms[a] is None}
        # What follows the loop says which rows it needs, so it is built first and added last.
        outer, self._outer = self._outer, Rewriter()
        totals = {
            start: self._outer.add(p.add, self._carried[start], self._total(term))
            for start, term in terms.items()
            if term is not None
        }
        stacks = [self._stack_after(value) for value in self._body.outputs[self._count :]]
        made = {value for node in self._nodes for value in node.outputs}
        captured = {inner: value for inner, value in self._invariants.items() if inner not in made}
        inputs = {start: self._carried[start] for start in kept} | self._rows | captured
        body = Graph(list(inputs), self._nodes, [*kept.values(), *self._stacked])
        counts = {"carried": len(kept), "sequences": len(self._rows)}
        attributes = self._node.attributes | counts | {"body": eliminate_dead_code(body)}
        finals = {start: Value(self._carried[start].type) for start in kept}
        results = (*finals.values(), *self._stacked.values())
        outer.keep(Node(p.scan, tuple(inputs.values()), attributes, results, self._node.line))
        for node in self._outer.nodes:
            outer.keep(node)
        return [*((finals | totals)[start] for start in starts), *stacks]

    def _hoist(self, node: Node) -> bool:
        """Do the node's work before the loop, if that is possible and pays."""
        if all(value in self._invariants for value in node.inputs):
            if node.subgraphs:
                return False
            operands = [self._invariants[value] for value in node.inputs]
            copy = make_node(node.primitive, operands, node.attributes, node.line)
            self._invariants.update(zip(node.outputs, self._outer.keep(copy)))
            # Within the loop a number costs nothing, and the other passes can see it.
            if node.primitive is p.full:
                self._nodes.append(node)
            return True
        (result, *_), outside = node.outputs or (None,), self._invariants | self._rows
        if result is None or not all(value in outside for value in node.inputs):
            return False
        if node.inputs[0] in self._rows and self._is_rowwise(node):
            self._rows[result] = self._on_rows(node, self._rows[node.inputs[0]])
        elif self._is_lookup(node):
            operands = [outside[value] for value in node.inputs]
            self._rows[result] = self._outer.add(node.primitive, *operands, **node.attributes)
        return result in self._rows

    def _is_lookup(self, node: Node) -> bool:
        """Return whether this computes one index, or takes one row by it, as ``x[t + 1]`` does."""
        if node.primitive is p.gather:
            return node.inputs[0] in self._invariants and not any(map(shape_of, node.inputs[1:]))
        shape, dtype = node.outputs[0].type
        return node.primitive.family == "elementwise" and not shape and dtype.kind == "int"

    def _is_rowwise(self, node: Node) -> bool:
        """Return whether `_on_rows` takes the node."""
        if node.primitive is p.matmul:
            return node.inputs[1] in self._invariants and len(shape_of(node.inputs[1])) == 2
        return node.primitive in (p.reshape, p.cast)

    def _on_rows(self, node: Node, rows: Value) -> Value:
        """Return the node's results for all the trips, given its first operand for all."""
        if node.primitive is p.reshape:
            return self._reshape(rows, self._length, *node.attributes["shape"])
        others = (self._invariants[value] for value in node.inputs[1:])
        return self._outer.add(node.primitive, rows, *others, **node.attributes)

    def _stack_after(self, value: Value) -> Value:
        """Return `value` for all the trips, with a last product done after the loop."""
        node = self._producers.get(value)
        if node is None or value in self._rows or not self._is_rowwise(node):
            return self._stack(value)
        return self._on_rows(node, self._stack_after(node.inputs[0]))

    def _stack(self, value: Value) -> Value:
        if value in self._rows:
            return self._rows[value]
        shape, dtype = value.type
        return self._stacked.setdefault(value, Value(TensorType((self._length, *shape), dtype)))

    def _summed_term(self, start: Value, end: Value) -> Value | None:
        """Return what each trip adds to a carried value, if it has no other use and is a sum."""
        node = self._producers.get(end)
        if node is None or not is_plain_sum(node) or start not in node.inputs:
            return None
        reads = [value for each in self._body.nodes for value in each.inputs]
        if [*reads, *self._body.outputs].count(start) > 1 or end in reads:
            return None
        term = node.inputs[node.inputs[0] is start]
        is_alone = list(self._body.outputs).count(end) == 1 and not end.type.dtype.is_narrow
        return term if is_alone and self._can_total(term) else None

    def _can_total(self, term: Value) -> bool:
        node = self._producers.get(term)
        if node is None:
            return False
        if node.primitive in (p.reshape, p.transpose):
            return self._can_total(node.inputs[0])
        is_product = node.primitive is p.matmul and len(shape_of(term)) == 2
        return is_product or node.primitive is p.reduce_sum

    def _total(self, term: Value) -> Value:
        """Return the sum of `term` over all the trips."""
        node, add = self._producers[term], self._outer.add
        if node.primitive is p.reduce_sum:
            axes = (0, *(axis + 1 for axis in node.attributes["axes"]))
            total = add(p.reduce_sum, self._stack(node.inputs[0]), axes=axes, keepdim=False)
            return self._reshape(total, *shape_of(term))
        if node.primitive is not p.matmul:
            return add(node.primitive, self._total(node.inputs[0]), **node.attributes)
        x, y = node.inputs
        inner = self._producers.get(x)
        if inner and inner.primitive is p.transpose and inner.attributes["axes"] == (1, 0):
            left = self._stack(inner.inputs[0])
        else:
            left = add(p.transpose, self._stack(x), axes=(0, 2, 1))
        left, right = (
            self._reshape(rows, numel(shape_of(rows)[:2]), shape_of(rows)[2])
            for rows in (left, self._stack(y))
        )
        return add(p.matmul, add(p.transpose, left, axes=(1, 0)), right)

    def _reshape(self, x: Value, *shape: Size) -> Value:
        return self._outer.add(p.reshape, x, shape=shape)
