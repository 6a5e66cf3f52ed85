"""How each primitive becomes views and loop nests. Contractions are in `contractions`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from oarlock.executor.lowering.block import Block
from oarlock.executor.lowering.nests import Expression, load, store
from oarlock.executor.lowering.schedule import LONGEST_FLOAT32_SUM
from oarlock.executor.lowering.views import View, dense_strides, filled, positions, zeros
from oarlock.executor.reference.elementwise import as_scalar
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import estimate, surely_at_most
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Node
from oarlock.ir.passes.rewriter import shape_of
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim, Shape, Size, numel

Rule = Callable[..., View]
_R = TypeVar("_R", bound=Rule)

RULES: dict[Primitive, Rule] = {}


def rule(*primitives: Primitive) -> Callable[[_R], _R]:
    """Register ``function(block, node, *views)``. The node's result is real and not empty."""

    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def result_shape(node: Node) -> Shape:
    """Return the shape of a node's only result."""
    return shape_of(node.outputs[0])


def full(value: float, dtype: DType, shape: Shape) -> View:
    """Return a view that holds one number."""
    return filled(as_scalar(value, dtype).tobytes(), dtype, shape)


def leading_order(views: Sequence[View]) -> tuple[int, ...]:
    """Return the layout of the view with the most distinct elements, for a result to follow."""
    leader = max(
        views, key=lambda v: estimate(numel(n for n, s in zip(v.shape, v.strides) if s != 0))
    )
    order = leader.order
    moving = [axis for axis in order if leader.strides[axis] != 0 and leader.shape[axis] != 1]
    if moving == sorted(moving):
        return order
    # A layout that was chosen, such as channels last, keeps its fastest axis when it is broadcast.
    return (*(axis for axis in order if axis != moving[-1]), moving[-1])


def widened(dtype: DType) -> DType:
    """Return the dtype in which `dtype` is computed."""
    return dtypes.float32 if dtype.is_narrow else dtype


@rule(p.constant)
def _constant(block: Block, node: Node) -> View:
    array: np.ndarray = node.attributes["literal"].array
    if array.size == 1:
        return filled(array.tobytes(), node.outputs[0].type.dtype, array.shape)
    return block.bases.add_constant(array)


@rule(p.full)
def _full(block: Block, node: Node) -> View:
    value, dtype, shape = node.attributes["value"], node.attributes["dtype"], result_shape(node)
    if not isinstance(value, Dim):
        return full(value, dtype, shape)
    size = positions((), (), value)
    return (size if dtype is size.dtype else block.copy(size, dtype=dtype)).broadcast(shape)


@rule(p.stop_gradient)
def _stop_gradient(block: Block, node: Node, x: View) -> View:
    return x


@rule(p.iota)
def _iota(block: Block, node: Node) -> View:
    return positions(result_shape(node), (1,))


@rule(*(primitive for primitive in p.ALL.values() if primitive.family == "elementwise"))
def _elementwise(block: Block, node: Node, *operands: View) -> View:
    shape, dtype = result_shape(node), node.outputs[0].type.dtype
    views = [operand.broadcast(shape) for operand in operands]
    # Along an axis on which no operand moves, one result serves for all.
    needed = tuple(
        n if any(v.strides[axis] != 0 for v in views) else 1 for axis, n in enumerate(shape)
    )
    result = block.new(dtype, needed, leading_order(views))
    detail = None
    if node.primitive is p.checked_index:
        detail = (node.attributes["size"], node.attributes["wrap"])
    value = Expression(node.primitive.name, dtype, tuple(map(load, views)), detail)
    block.run(needed, store(result, value))
    return result.broadcast(shape)


_COMBINERS = {
    p.reduce_sum: "add",
    p.reduce_prod: "multiply",
    p.reduce_max: "maximum",
    p.reduce_min: "minimum",
    p.argmax: "argmax",
    p.argmin: "argmin",
}


@rule(*_COMBINERS)
def _reduction(block: Block, node: Node, x: View) -> View:
    axes, dtype = node.attributes["axes"], node.outputs[0].type.dtype
    if not x.size:
        return full(node.primitive is p.reduce_prod, dtype, result_shape(node))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    result = block.new(dtype, kept, x.order)
    args = [load(x)]
    if node.primitive in (p.argmax, p.argmin):
        reduced = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
        args.append(load(positions(reduced, dense_strides(reduced)).broadcast(x.shape)))
    total = Expression("reduce", dtype, tuple(args), _COMBINERS[node.primitive])
    block.run(x.shape, store(result.broadcast(x.shape), total), axes)
    return reshaped(block, result, result_shape(node))


@rule(p.cumsum, p.cumprod)
def _scan(block: Block, node: Node, x: View) -> View:
    result = block.new(x.dtype, x.shape, x.order)
    combine = "add" if node.primitive is p.cumsum else "multiply"
    running = Expression("scan", x.dtype, (load(x),), combine)
    block.run(x.shape, store(result, running), [node.attributes["axis"]], is_ordered=True)
    return result


def reshaped(block: Block, x: View, shape: Shape) -> View:
    """Return `x` in another shape, copied only if no strides give it."""
    result = x.reshape(shape) or block.copy(x).reshape(shape)
    assert result is not None
    return result


@rule(p.reshape)
def _reshape(block: Block, node: Node, x: View) -> View:
    return reshaped(block, x, result_shape(node))


@rule(p.transpose)
def _transpose(block: Block, node: Node, x: View) -> View:
    return x.transpose(node.attributes["axes"])


@rule(p.broadcast)
def _broadcast(block: Block, node: Node, x: View) -> View:
    return x.broadcast(result_shape(node))


@rule(p.slice_)
def _slice(block: Block, node: Node, x: View) -> View:
    return x.slice(node.attributes["starts"], node.attributes["steps"], result_shape(node))


@rule(p.windows)
def _windows(block: Block, node: Node, x: View) -> View:
    return x.windows(result_shape(node), node.attributes["strides"], node.attributes["dilations"])


@rule(p.update_slice)
def _update_slice(block: Block, node: Node, x: View, value: View) -> View:
    result = block.writable(x, leading_order([x, value]))
    part = result.slice(node.attributes["starts"], node.attributes["steps"], value.shape)
    block.write(part, value)
    return result


@rule(p.concat)
def _concat(block: Block, node: Node, *parts: View) -> View:
    result = block.new(parts[0].dtype, result_shape(node), leading_order(parts))
    axis = node.attributes["axis"]
    start: Size = 0
    for part in parts:
        block.deliver(result.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return result


@rule(p.overlap_add)
def _overlap_add(block: Block, node: Node, x: View) -> View:
    shape, strides, dilations = (node.attributes[k] for k in ("shape", "strides", "dilations"))
    rank, lead = len(shape), len(shape) - len(strides)
    window = x.shape[rank:]
    order = [axis for axis in x.order if axis < rank]
    result = block.new(x.dtype, shape, order)
    overlaps = any((w - 1) * d >= s for w, d, s in zip(window, dilations, strides))
    if overlaps and (x.dtype.is_narrow or not block.target.scatters_windows):
        _collect_windows(block, result, x, strides, dilations)
        return result
    if overlaps or x.size != result.size:
        block.write(result, zeros(x.dtype, shape))
    places = result.windows(x.shape, strides, dilations)
    if overlaps:
        action = store(places, load(x), combine="add")
        block.run(x.shape, action, range(lead, len(x.shape)), is_ordered=True)
    else:
        block.write(places, x)
    return result


def _collect_windows(block: Block, result: View, x: View, strides: Shape, dilations: Shape) -> None:
    """Sum, for each element of `result`, over the windows that hold it. That needs no scatter."""
    rank, lead = len(result.shape), len(result.shape) - len(strides)
    space = result.shape + x.shape[rank:]
    x = block.in_memory(x)

    def number(value: Size) -> Expression:
        if isinstance(value, Dim):
            return load(positions(space, (0,) * len(space), value))
        return load(full(value, dtypes.int64, ()))

    def test(name: str, *args: Expression) -> Expression:
        return Expression(name, dtypes.bool_, args)

    indices, tests = [], []
    for axis, stride, dilation in zip(range(lead, rank), strides, dilations):
        steps: list[Size] = [0] * len(space)
        steps[axis], steps[axis + len(strides)] = 1, -dilation
        index = start = load(positions(space, tuple(steps)))
        tests.append(test("less_equal", number(0), start))
        tests.append(test("less", start, number(x.shape[axis] * stride)))
        if stride > 1:
            index = Expression("floor_divide", dtypes.int64, (start, number(stride)))
            whole = Expression("multiply", dtypes.int64, (index, number(stride)))
            tests.append(test("equal", whole, start))
        indices.append(index)
    inside = tests[0]
    for other in tests[1:]:
        inside = test("bitwise_and", inside, other)
    lookups = list(zip(x.strides[lead:rank], x.shape[lead:rank]))
    fixed = x._replace(strides=x.strides[:lead] + (0,) * len(strides) + x.strides[rank:])
    found = load(fixed, *indices, lookups=lookups)
    term = Expression("where", x.dtype, (inside, found, load(zeros(x.dtype, ()))))
    spread = result._replace(strides=result.strides + (0,) * len(strides))
    total = Expression("reduce", x.dtype, (term,), "add")
    block.run(space, store(spread, total), range(rank, len(space)))


def _indexed(
    x: View, indices: Sequence[View], shape: Shape
) -> tuple[View, list[Expression], list[tuple[Size, Size]]]:
    """Return what a load or a store needs to reach ``x[indices]``, which has `shape`."""
    rest = x.strides[len(indices) :]
    lead = len(shape) - len(rest)
    spread = [index.broadcast(shape[:lead]) for index in indices]
    loads = [load(index._replace(strides=index.strides + (0,) * len(rest))) for index in spread]
    lookups = list(zip(x.strides, x.shape))[: len(indices)]
    return x._replace(strides=(0,) * lead + rest), loads, lookups


@rule(p.gather)
def _gather(block: Block, node: Node, x: View, *indices: View) -> View:
    shape = result_shape(node)
    if not x.size:  # No index is in range, so a check has failed.
        return zeros(x.dtype, shape)
    result = block.new(x.dtype, shape)
    rows, loads, lookups = _indexed(block.in_memory(x), indices, shape)
    block.run(shape, store(result, load(rows, *loads, lookups=lookups)))
    return result


@rule(p.scatter)
def _scatter(block: Block, node: Node, x: View, updates: View, *indices: View) -> View:
    combine: str = node.attributes["combine"]
    combine = {"max": "maximum", "min": "minimum"}.get(combine, combine)
    index_axes = range(len(updates.shape) - len(x.shape) + len(indices))
    dtype = x.dtype if combine == "set" else widened(x.dtype)
    if x.dtype is dtypes.float32 and combine in ("add", "multiply"):
        dtype = dtypes.float64 if _may_drift(x, updates, len(index_axes)) else dtype
    if dtype is not x.dtype:
        result = block.copy(x, x.order, dtype)
        value = Expression("cast", dtype, (load(updates),))
    else:
        result, value = block.writable(x, x.order), load(updates)
    rows, loads, lookups = _indexed(result, indices, updates.shape)
    action = store(rows, value, *loads, lookups=lookups, combine=combine)
    block.run(updates.shape, action, index_axes, is_ordered=True)
    return block.in_memory(result, x.dtype)


def _may_drift(x: View, updates: View, index_rank: int) -> bool:
    """Return whether a scatter has so many rows that float32 drifts if they all meet in one."""
    rows = numel(updates.shape[:index_rank])
    if estimate(x.size) <= estimate(updates.size):
        return not surely_at_most(rows, LONGEST_FLOAT32_SUM)
    # A float64 copy of a large table would cost more than the scatter, so this is worth a guard.
    return rows > 4 * LONGEST_FLOAT32_SUM
