"""The batching rules of branches, loops and composites.

If the rows disagree on a test, they all go through both arms, and through every trip that any of
them needs, and each keeps only its own results. Meanwhile a row that has no business there takes
the operands of one that has. So it fails no check, reads nothing out of range, and leaves any inner
loop when that row does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Graph, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Shape
from oarlock.static.functional.batcher import Batcher, batching_rule
from oarlock.static.functional.rules import size_from_data

__tracer_trusts__ = True


class _Subgraph(Batcher):
    """A subgraph that is being batched, given which of its inputs are."""

    def __init__(self, outer: Batcher, graph: Graph, flags: Sequence[bool]) -> None:
        super().__init__(outer.size, outer.line)
        self.inputs = [self.new_input(x.type, flag) for x, flag in zip(graph.inputs, flags)]

    def giving(self, outputs: Sequence[Value], flags: Sequence[bool] = ()) -> Graph:
        """Return the graph of these outputs, with those batched that `flags` names."""
        outputs = [*_spread(self, outputs, flags), *outputs[len(flags) :]]
        return Graph(self.inputs, self.nodes, outputs)


def _flags(b: Batcher, values: Sequence[Value]) -> list[bool]:
    return [x in b.batched for x in values]


def _spread(b: Batcher, values: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
    return [b.spread(x) if flag else x for x, flag in zip(values, flags)]


def _widened(b: Batcher, shapes: Sequence[Shape], flags: Sequence[bool]) -> tuple[Shape, ...]:
    return tuple((b.size, *shape) if flag else shape for shape, flag in zip(shapes, flags))


def _select(b: Batcher, test: Value, x: Value, y: Value) -> Value:
    return b.emit(p.where, *b.aligned([test, x, y]))


def _any(b: Batcher, test: Value) -> Value:
    # By a count, because there may be no rows.
    counts = b.emit(p.cast, test, dtype=dtypes.int64)
    count = b.marked(b.emit(p.reduce_sum, counts, axes=(0,), keepdim=False), False)
    return b.emit(p.less, b.emit(p.full, shape=(), value=0, dtype=dtypes.int64), count)


def _takes_any_values(graph: Graph) -> bool:
    """Return whether `graph` is sure to end, and to do no harm, on values not meant for it."""
    return not graph.can_fail and not any(
        node.primitive is p.while_ or node.primitive.family in ("indexing", "library", "sizes")
        for node in graph.all_nodes()
    )


def _borrowed(b: Batcher, test: Value, operands: Sequence[Value]) -> list[Value]:
    """Return the operands with a row that passes `test` in place of each that does not."""
    rows, zero = b.emit(p.iota, size=b.size), b.emit(p.full, shape=(), value=0, dtype=dtypes.int64)
    passing = b.emit(p.concat, b.emit(p.where, test, rows, zero), b.reshaped(zero, 1), axis=0)
    last = b.emit(p.reduce_max, passing, axes=(0,), keepdim=False)
    sources = b.emit(p.where, test, rows, last)
    return [b.emit(p.gather, x, sources) if x in b.batched else x for x in operands]


@batching_rule("composite")
def _composite(
    b: Batcher, primitive: Primitive, *xs: Value, body: Graph, **_: object
) -> list[Value]:
    return b.call(body, xs)


@batching_rule(p.cond)
def _cond(
    b: Batcher, primitive: Primitive, test: Value, *xs: Value, **attributes: Any
) -> list[Value]:
    arms, shapes = [attributes[name] for name in primitive.subgraphs], attributes["shapes"]
    if test in b.batched:
        if attributes["new_sizes"]:
            size_from_data(b)
        if_false = _arm_for_some(b, b.emit(p.invert, test), arms[0], xs, shapes)
        if_true = _arm_for_some(b, test, arms[1], xs, shapes)
        return [_select(b, test, *pair) for pair in zip(if_true, if_false)]
    inner = [_Subgraph(b, arm, _flags(b, xs)) for arm in arms]
    outputs = [each.call(arm, each.inputs) for each, arm in zip(inner, arms)]
    flags = [any(pair) for pair in zip(*map(_flags, inner, outputs))]
    for name, each, values in zip(primitive.subgraphs, inner, outputs):
        attributes[name] = each.giving(values, flags)
    attributes["shapes"] = _widened(b, shapes, flags)
    return list(map(b.marked, b.emit_many(primitive, test, *xs, **attributes), flags))


def _arm_for_some(
    b: Batcher, test: Value, arm: Graph, xs: Sequence[Value], shapes: Sequence[Shape]
) -> list[Value]:
    """Return results that are those of `arm` in the rows that pass `test`."""
    if _takes_any_values(arm):
        return b.call(arm, xs)
    taken, skipped = (_Subgraph(b, arm, _flags(b, xs)) for _ in range(2))
    outputs = taken.call(arm, taken.inputs)
    flags = _flags(taken, outputs)
    shapes = _widened(b, shapes, flags)
    zeros = [
        skipped.emit(p.full, shape=shape, value=0, dtype=x.type.dtype)
        for shape, x in zip(shapes, outputs)
    ]
    arms = {"if_false": skipped.giving(zeros), "if_true": taken.giving(outputs)}
    operands = _any(b, test), *_borrowed(b, test, xs)
    results = b.emit_many(p.cond, *operands, **arms, shapes=shapes, new_sizes=())
    return list(map(b.marked, results, flags))


def _loop_body(
    b: Batcher, body: Graph, operands: Sequence[Value], carried: int
) -> tuple[_Subgraph, list[Value], list[bool]]:
    """Return the body with its outputs, and which carried values are batched in some trip."""
    flags = _flags(b, operands)
    while True:
        inner = _Subgraph(b, body, flags)
        outputs = inner.call(body, inner.inputs)
        ends = [old or new for old, new in zip(flags[:carried], _flags(inner, outputs))]
        if ends == flags[:carried]:
            return inner, outputs, ends
        flags[:carried] = ends


@batching_rule(p.scan)
def _scan(
    b: Batcher, primitive: Primitive, *xs: Value, body: Graph, **attributes: Any
) -> list[Value]:
    carried = attributes["carried"]
    end = carried + attributes["sequences"]
    inner, outputs, flags = _loop_body(b, body, xs, carried)
    sequences = [b.moved(x, 0, 1) if x in b.batched else x for x in xs[carried:end]]
    operands = [*_spread(b, xs, flags), *sequences, *xs[end:]]
    results = b.emit_many(primitive, *operands, body=inner.giving(outputs, flags), **attributes)
    stacked = map(b.marked, results[carried:], _flags(inner, outputs[carried:]))
    return [
        *map(b.marked, results, flags),
        *(b.moved(x, 1, 0) if x in b.batched else x for x in stacked),
    ]


@batching_rule(p.while_)
def _while(
    b: Batcher,
    primitive: Primitive,
    *xs: Value,
    body: Graph,
    shapes: Sequence[Shape],
    new_sizes: Shape,
) -> Sequence[Value]:
    carried = len(body.outputs)
    inner, outputs, flags = _loop_body(b, body, xs, carried)
    if not flags[0]:
        operands = [*_spread(b, xs, flags), *xs[carried:]]
        growth = {"shapes": _widened(b, shapes, flags), "new_sizes": new_sizes}
        results = b.emit_many(primitive, *operands, body=inner.giving(outputs, flags), **growth)
        return list(map(b.marked, results, flags))
    if new_sizes:
        size_from_data(b)
    operands = [*map(b.spread, xs[:carried]), *xs[carried:]]
    inner = _Subgraph(b, body, _flags(b, operands))
    running, *_ = state = inner.inputs
    outputs = inner.call(
        body, state if _takes_any_values(body) else _borrowed(inner, running, state)
    )
    outputs = [_select(inner, running, *pair) for pair in zip(outputs, state)]
    inner.inputs = [Value(TensorType((), dtypes.bool_)), *state]
    body, test = inner.giving([_any(inner, outputs[0]), *outputs]), _any(b, operands[0])
    return b.emit_many(primitive, test, *operands, body=body, shapes=(), new_sizes=())[1:]
