"""Merging the terms of the long sums that gradients make.

The gradients of a tensor's slices are each padded with zeros and added: that is a concatenation.
The gradients of a weight in an unrolled loop are small products, added: that is one product.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from oarlock.ir import primitives as p
from oarlock.ir.assumptions import estimate
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter, is_plain_sum, shape_of, use_counts
from oarlock.ir.sizes import Size, is_known

# Joining keeps every operand alive until the last is known, which only many small terms repay.
LEAST_TERMS = 4
LARGEST_DEPTH = 256


def merge_sums(graph: Graph) -> Graph:
    """Return a graph with the same results, to rounding. It may hold dead nodes."""
    return _SumMerger(graph).run(graph, merge_sums)


class _SumMerger(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._used_once = {value for value, count in use_counts(graph).items() if count == 1}
        self._sums = {node.outputs[0] for node in graph.nodes if is_plain_sum(node)}
        addends = {v for node in graph.nodes if is_plain_sum(node) for v in node.inputs}
        self._partial_sums = self._sums & addends & self._used_once

    def rewrite(self, node: Node) -> Sequence[Value]:
        self.keep(node)
        if node.primitive is not p.add:
            return node.outputs
        (total,) = node.outputs
        if total not in self._sums or total in self._partial_sums:
            return node.outputs
        groups: dict[object, list[Value]] = defaultdict(list)
        terms = self._terms(node)
        for term in terms:
            groups[self._kind(term) if term in self._used_once else None].append(term)
        merged = [value for kind, group in groups.items() for value in self._merge(kind, group)]
        if len(merged) == len(terms):
            return node.outputs
        return [functools.reduce(lambda a, b: self.add(p.add, a, b), merged)]

    def _terms(self, node: Node) -> list[Value]:
        terms, pending = [], list(node.inputs)
        while pending:
            value = pending.pop()
            if value in self._partial_sums:
                pending += self.producers[value].inputs
            else:
                terms.append(value)
        return terms

    def _source(self, term: Value) -> Node | None:
        """Return the node behind a term, looking through a reshape."""
        reshape = self.made_by(term, p.reshape)
        if reshape and reshape.inputs[0] in self._used_once:
            term = reshape.inputs[0]
        return self.producers.get(term)

    def _kind(self, term: Value) -> tuple[object, ...] | None:
        """Return a key that terms which can be merged share."""
        update = self.made_by(term, p.update_slice)
        if update is not None:
            fill = self.made_by(update.inputs[0], p.full)
            sizes = zip(shape_of(term), shape_of(update.inputs[1]))
            cut = [axis for axis, (whole, part) in enumerate(sizes) if whole != part]
            is_padding = fill is not None and fill.attributes["value"] == 0
            is_block = all(step == 1 for step in update.attributes["steps"])
            if not (is_padding and is_block and len(cut) == 1):
                return None
            along = (shape_of(term), shape_of(update.inputs[1]), update.attributes["starts"])
            return (p.update_slice, *cut) if is_known(sizes[cut[0]] for sizes in along) else None
        node = self._source(term)
        if node is None or term.type.dtype.is_narrow:
            return None
        shapes = [shape_of(value) for value in node.inputs]
        if node.primitive is p.matmul and len(shapes[0]) == len(shapes[1]) == 2:
            is_small = estimate(shapes[1][0]) <= LARGEST_DEPTH
            return (p.matmul, shape_of(node.outputs[0])) if is_small else None
        if node.primitive is p.reduce_sum and 0 in node.attributes["axes"]:
            is_small = len(shapes[0]) == 2 and estimate(shapes[0][0]) <= LARGEST_DEPTH
            return (p.reduce_sum, node.attributes["axes"], shapes[0][1:]) if is_small else None
        return None

    def _merge(self, kind: object, terms: list[Value]) -> list[Value]:
        if not isinstance(kind, tuple):
            return terms
        if kind[0] is p.update_slice:
            return self._concatenated(terms, kind[1])
        if len(terms) < LEAST_TERMS:
            return terms
        nodes = [node for node in map(self._source, terms) if node is not None]
        if kind[0] is p.matmul:
            # Joined by rows, each part is one block of memory and can be computed in its place.
            left = [self.add(p.transpose, node.inputs[0], axes=(1, 0)) for node in nodes]
            x = self.add(p.transpose, self.add(p.concat, *left, axis=0), axes=(1, 0))
            total = self.add(p.matmul, x, self.add(p.concat, *(n.inputs[1] for n in nodes), axis=0))
        else:
            joined = self.add(p.concat, *(node.inputs[0] for node in nodes), axis=0)
            total = self.add(p.reduce_sum, joined, **nodes[0].attributes)
        return [self.add(p.reshape, total, shape=terms[0].type.shape)]

    def _concatenated(self, terms: list[Value], axis: int) -> list[Value]:
        if len(terms) < 2:
            return terms
        shape = shape_of(terms[0])
        parts, overlapping, end = [], [], 0

        def pad_to(start: Size) -> None:
            if start > end:
                parts.append(self.zeros(terms[0], (*shape[:axis], start - end, *shape[axis + 1 :])))

        for term in sorted(terms, key=lambda term: self.producers[term].attributes["starts"][axis]):
            update = self.producers[term]
            start, part = update.attributes["starts"][axis], update.inputs[1]
            if start < end or not shape_of(part)[axis]:
                overlapping.append(term)
                continue
            pad_to(start)
            parts.append(part)
            end = start + shape_of(part)[axis]
        pad_to(shape[axis])
        return [self.add(p.concat, *parts, axis=axis), *overlapping]
