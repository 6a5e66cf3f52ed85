"""Rewriting the graph of one row as the graph of all the rows.

With 8 rows of ``x``, and one ``w`` that they share::

    y: [2] = multiply(x: [], w: [2])        x1: [8, 1] = reshape(x: [8])
    z: [] = reduce_sum(y, axes=(0,))   ->   y: [8, 2] = multiply(x1, w: [2])
                                            z: [8] = reduce_sum(y, axes=(1,))

A value that differs between the rows is *batched*: it has them along a new first axis. A node with
no batched operand stays as it is. Any other goes to the rule of its primitive, or of its family.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from oarlock.ir import primitives as p
from oarlock.ir.errors import SourceLine, locate
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Shape, Size, same_shape

__tracer_trusts__ = True

_Rule = TypeVar("_Rule", bound=Callable[..., Value | Sequence[Value]])
_RULES: dict[Primitive | str, Callable[..., Value | Sequence[Value]]] = {}


def batching_rule(*subjects: Primitive | str) -> Callable[[_Rule], _Rule]:
    """Register ``rule(batcher, primitive, *operands, **attributes)`` for primitives or families."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(subjects, rule))
        return rule

    return register


def rule_for(primitive: Primitive) -> Callable[..., Value | Sequence[Value]]:
    """Return the rule of a primitive that has operands."""
    return _RULES.get(primitive) or _RULES[primitive.family]


class Batcher:
    """Builds the nodes for `size` rows."""

    def __init__(self, size: Size, line: SourceLine | None) -> None:
        self.size, self.line = size, line
        self.nodes: list[Node] = []
        self.batched: set[Value] = set()

    def apply(self, graph: Graph, inputs: Sequence[Value]) -> dict[Value, Value]:
        """Add the nodes of `graph`, and return the counterpart of each of its values."""
        known, outer_line = dict(zip(graph.inputs, inputs, strict=True)), self.line
        for node in graph.nodes:
            operands, self.line = [known[value] for value in node.inputs], node.line or outer_line
            is_shared = self.batched.isdisjoint(operands)
            rule = Batcher.emit_many if is_shared else rule_for(node.primitive)
            results = rule(self, node.primitive, *operands, **node.attributes)
            known.update(zip(node.outputs, [results] if isinstance(results, Value) else results))
        self.line = outer_line
        return known

    def call(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Add the nodes of `graph`, and return its outputs."""
        known = self.apply(graph, inputs)
        return [known[value] for value in graph.outputs]

    def emit_many(
        self, primitive: Primitive, /, *xs: Value, **attributes: object
    ) -> Sequence[Value]:
        """Add a node. Its results count as batched if an operand is."""
        self.nodes.append(node := make_node(primitive, xs, attributes, self.line))
        if not self.batched.isdisjoint(xs):
            self.batched.update(node.outputs)
        return node.outputs

    def emit(self, primitive: Primitive, /, *operands: Value, **attributes: object) -> Value:
        """Add a node that has one result."""
        return self.emit_many(primitive, *operands, **attributes)[0]

    def marked(self, x: Value, is_batched: bool) -> Value:
        """Say whether a new value is batched, and return it."""
        (self.batched.add if is_batched else self.batched.discard)(x)
        return x

    def new_input(self, row: TensorType, is_batched: bool) -> Value:
        """Return an input of a subgraph, given the type that one row sees."""
        shape = (self.size, *row.shape) if is_batched else row.shape
        return self.marked(Value(TensorType(shape, row.dtype)), is_batched)

    def row_shape(self, x: Value) -> Shape:
        """Return the shape that one row sees."""
        return x.type.shape[x in self.batched :]

    def reshaped(self, x: Value, *shape: Size) -> Value:
        """Return `x` in this shape."""
        return x if same_shape(x.type.shape, shape) else self.emit(p.reshape, x, shape=shape)

    def moved(self, x: Value, source: int, place: int) -> Value:
        """Return `x` with the axis `source` at `place`."""
        axes = [axis for axis in range(len(x.type.shape)) if axis != source]
        axes.insert(place, source)
        return self.emit(p.transpose, x, axes=tuple(axes))

    def merged(self, x: Value, axis: int) -> Value:
        """Return `x` with the rows as the slower part of one of its own axes."""
        shape = list(self.row_shape(x))
        shape[axis] = self.size * shape[axis]
        x = self.spread(x)
        return self.reshaped(self.moved(x, 0, axis) if axis else x, *shape)

    def spread(self, x: Value) -> Value:
        """Return `x` batched, repeating it if it is not."""
        if x in self.batched:
            return x
        return self.marked(self.emit(p.broadcast, x, shape=(self.size, *x.type.shape)), True)

    def aligned(self, operands: Sequence[Value], rank: int = 0) -> list[Value]:
        """Return operands that broadcast as their rows do, to at least this rank of a row."""
        rank = max([rank, *(len(self.row_shape(x)) for x in operands)])
        return [
            self.reshaped(x, self.size, *[1] * (rank + 1 - len(x.type.shape)), *x.type.shape[1:])
            if x in self.batched
            else x
            for x in operands
        ]

    def refusal(self, cause: str, remedy: str) -> ValueError:
        """Return the error for the node at hand, which has no batched form."""
        return locate(ValueError(f"vmap cannot batch this, because {cause}. {remedy}"), self.line)
