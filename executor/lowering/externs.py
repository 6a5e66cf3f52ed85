"""Convolutions and attention as calls of a library, on the layouts that cuDNN is fastest with.

========================  ===================================  ==================================
name                      operands                             results
========================  ===================================  ==================================
conv                      x, w                                 y
conv_input_gradient       y, w                                 x
conv_weight_gradient      x, y                                 w
attention                 query, key, value                    result, statistics
attention_gradient        those five, and the result's slope   the slopes of query, key and value
========================  ===================================  ==================================

A convolution's tensors are dense with channels last, and have two or three spatial axes. Its
options are ``padding``, the same at both ends, ``stride`` and ``dilation``. Attention's are
``[batch, heads, length, width]`` with contiguous rows, and its option is ``is_causal``. Its
statistics are each query's ``log(sum(exp(scores)))``.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.executor.lowering.attention import roles_of
from oarlock.executor.lowering.block import Block
from oarlock.executor.lowering.fusion import Task
from oarlock.executor.lowering.nests import Expression, load, store
from oarlock.executor.lowering.rules import full, result_shape
from oarlock.executor.lowering.schedule import Extern
from oarlock.executor.lowering.views import Buffer, View, channels_last, dense_strides, zeros
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Node
from oarlock.ir.sizes import Shape, Size, exact_quotient

# Where y and w stand among the operands and the result of each primitive.
RESULT_AND_WEIGHT = {p.conv: (2, 1), p.conv_input_gradient: (0, 1), p.conv_weight_gradient: (1, 2)}
CONVOLUTIONS = tuple(RESULT_AND_WEIGHT)
# A library may read and write this many bytes at a time.
ALIGNMENT = 16


def add_extern(block: Block, step: Extern) -> None:
    """Add a call to the block's tasks."""
    reads, writes = ([view.buffer for view in side] for side in (step.operands, step.results))
    block.tasks.append(Task(step, reads, writes))


def call_convolution(block: Block, node: Node, first: View, second: View) -> View:
    """Add the call for a convolution, or for one of its gradients, and return its result."""
    padding, shape = node.attributes["padding"], result_shape(node)
    even = tuple(map(min, padding))
    # What one end has more than the other is written out as zeros.
    extra = [(low - both, high - both) for (low, high), both in zip(padding, even)]
    finds_input = node.primitive is p.conv_input_gradient
    operands = _laid_out(block, first, () if finds_input else extra), _laid_out(block, second, ())
    room = _grown(shape, extra) if finds_input else shape
    result = block.new(first.dtype, room, channels_last(len(shape)))
    lead = max(4 - len(shape), 0)  # A line is an image of one row.
    options = (
        ("padding", (0,) * lead + even),
        ("stride", (1,) * lead + tuple(node.attributes["strides"])),
        ("dilation", (1,) * lead + tuple(node.attributes["dilations"])),
    )

    def as_image(view: View) -> View:
        sizes = (*view.shape[:2], *(1,) * lead, *view.shape[2:])
        return view._replace(shape=sizes, strides=dense_strides(sizes, channels_last(len(sizes))))

    given = tuple(map(as_image, operands))
    add_extern(block, Extern(node.primitive.name, node, given, (as_image(result),), options))
    return _inside(result, extra) if finds_input else result


def _grown(shape: Shape, padding: Sequence[tuple[int, int]]) -> Shape:
    return (*shape[:2], *(size + sum(ends) for size, ends in zip(shape[2:], padding)))


def _inside(view: View, padding: Sequence[tuple[int, int]]) -> View:
    for axis, (low, high) in enumerate(padding, 2):
        view = view.narrow(axis, low, view.shape[axis] - low - high)
    return view


def _laid_out(block: Block, x: View, padding: Sequence[tuple[int, int]]) -> View:
    """Return `x` dense with channels last. A convolution and its gradients share one copy."""
    order, is_padded = channels_last(len(x.shape)), any(map(any, padding))
    if not is_padded and _is_aligned(x, ()) and x.has_strides(dense_strides(x.shape, order)):
        return x
    block.owned -= {x.source}  # So that the same view goes on meaning the same values.
    key = "for a library", x, tuple(padding) * is_padded
    if key not in block.prepared:
        copy = block.new(x.dtype, _grown(x.shape, padding) if is_padded else x.shape, order)
        if is_padded:
            block.write(copy, zeros(x.dtype, copy.shape))
        block.write(_inside(copy, padding), x)
        block.prepared[key] = copy
    return block.prepared[key]


def _is_aligned(view: View, strides: Sequence[Size]) -> bool:
    steps = (step * view.dtype.itemsize for step in (view.offset, *strides))
    is_even = all(exact_quotient(step, ALIGNMENT) is not None for step in steps)
    return is_even and isinstance(view.source, Buffer)


def call_attention(block: Block, node: Node, given: list[View]) -> list[View]:
    """Add the call for attention with no mask and no dropout, or for its gradient."""
    views = dict(zip(roles_of(node)[0], given))
    rank = len(views["query"].shape)
    # With the heads side by side, they join again without a copy.
    order = (0, 2, 1, 3) if rank == 4 else (1, 0, 2) if rank == 3 else None

    def rows(view: View) -> View:
        steps = [step for size, step in zip(view.shape[:-1], view.strides) if size != 1]
        is_ready = view.strides[-1] == 1 and _is_aligned(view, steps) and all(n > 0 for n in steps)
        return view if is_ready else block.copy(view, order)

    def dense(view: View) -> View:
        is_ready = _is_aligned(view, ()) and view.has_strides(dense_strides(view.shape, order))
        return view if is_ready else block.copy(view, order)

    operands = [rows(views[role]) for role in ("query", "key", "value")]
    statistics = block.new(dtypes.float32, (*operands[0].shape[:-1], 1))
    if node.attributes["name"] == "attention":
        result = block.new(operands[0].dtype, result_shape(node), order)
        # As a peak, the statistics leave a total of one.
        written, results = [result, statistics], [result, statistics]
        results.append(full(1, dtypes.float32, statistics.shape))
    else:
        logarithm = Expression("log", dtypes.float32, (load(views["total"]),))
        whole = Expression("add", dtypes.float32, (load(views["peak"]), logarithm))
        block.run(statistics.shape, store(statistics, whole))
        written = results = [block.new(x.dtype, x.shape, order) for x in operands]
        operands += [dense(views["output"]), statistics, dense(views["gradient"])]
    options = (("is_causal", dict(node.attributes["options"])["is_causal"]),)
    sides = (tuple(map(_by_heads, side)) for side in (operands, written))
    add_extern(block, Extern(node.attributes["name"], node, next(sides), next(sides), options))
    return results


def _by_heads(view: View) -> View:
    """Return a view with four axes. Those of one position get the strides of a dense tensor."""
    view = view.broadcast((1,) * (4 - len(view.shape)) + view.shape)
    fallback = dense_strides(view.shape)
    strides = (b if size == 1 else a for a, b, size in zip(view.strides, fallback, view.shape))
    return view._replace(strides=tuple(strides))
