"""Matmul and convolution, as sums of products of two strided views.

Convolutions work with channels last, where a window is a few runs of memory and the output
channels fill a vector. What follows them keeps that layout, so only the first one transposes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.executor.lowering.block import Block
from oarlock.executor.lowering.externs import add_extern
from oarlock.executor.lowering.nests import Expression, load, store
from oarlock.executor.lowering.rules import reshaped, result_shape, rule, widened
from oarlock.executor.lowering.schedule import Extern
from oarlock.executor.lowering.views import View, channels_last, dense_strides, zeros
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import estimate, surely_at_most
from oarlock.ir.graph import Node, Value
from oarlock.ir.sizes import Dim, Shape, Size, active, ceil_div, numel


class ProductAxis(NamedTuple):
    """A loop of a contraction, and its stride in each view. Without one in the result, it sums."""

    size: Size
    x: Size
    y: Size
    result: Size | None = None


def contract(
    block: Block,
    x: View,
    y: View,
    result: View,
    axes: Sequence[ProductAxis],
    is_piece: bool = False,
) -> None:
    """Write to `result` the sums of the products of `x` and `y`, over these loops."""
    x = x._replace(strides=tuple(axis.x for axis in axes))
    y = y._replace(strides=tuple(axis.y for axis in axes))
    result = result._replace(strides=tuple(axis.result or 0 for axis in axes))
    factors = [load(x), load(y)]
    if x.dtype.is_narrow:
        factors = [Expression("cast", widened(x.dtype), (factor,)) for factor in factors]
    product = Expression("multiply", factors[0].dtype, tuple(factors))
    total = Expression("reduce", product.dtype, (product,), "add")
    if result.dtype is not total.dtype:
        total = Expression("cast", result.dtype, (total,))
    free = [axis for axis in axes if axis.result is not None and axis.size != 1]
    # Tiles pay only if each operand is reused along some axis.
    has_reuse = any(not axis.x for axis in free) and any(not axis.y for axis in free)
    block.run(
        tuple(axis.size for axis in axes),
        store(result, total, is_piece=is_piece),
        [number for number, axis in enumerate(axes) if axis.result is None],
        is_contraction=has_reuse and x.dtype.kind == "float",
    )


@rule(p.matmul)
def _matmul(block: Block, node: Node, x: View, y: View) -> View:
    shape, dtype, depth = result_shape(node), x.dtype, x.shape[-1]
    if not depth:
        return zeros(dtype, shape)
    result = block.new(dtype, shape)
    if dtype.kind == "float" and depth != 1:
        if block.target.calls_out(node):
            _call_blas(block, node, x, y, result)
            return result
        if node.inputs[1] in block.weights and shape[-2] != 1:
            y = prepared_weight(block, node.inputs[1], y)
        x, y = block.in_memory(x, widened(dtype)), block.in_memory(y, widened(dtype))
    x, y = x.broadcast(shape[:-2] + x.shape[-2:]), y.broadcast(shape[:-2] + y.shape[-2:])
    axes = [ProductAxis(*each) for each in zip(shape[:-2], x.strides, y.strides, result.strides)]
    axes.append(ProductAxis(shape[-2], x.strides[-2], 0, result.strides[-2]))
    axes.append(ProductAxis(shape[-1], 0, y.strides[-1], result.strides[-1]))
    contract(block, x, y, result, [*axes, ProductAxis(depth, x.strides[-1], y.strides[-2])])
    return result


def prepared_weight(block: Block, weight: Value, view: View) -> View:
    """Return a copy that products can read without packing it each time.

    Its rows are an odd number of cache lines apart, so that they spread over all of the cache.
    """
    if isinstance(view.shape[-1], Dim):
        return view
    if weight not in block.prepared:
        dtype = widened(view.dtype)
        line = 64 // dtype.itemsize
        room = block.new(dtype, (*view.shape[:-1], (math.ceil(view.shape[-1] / line) | 1) * line))
        block.prepared[weight] = room._replace(shape=view.shape)
        block.write(block.prepared[weight], view)
    return block.prepared[weight]


def _call_blas(block: Block, node: Node, x: View, y: View, result: View) -> None:
    batch, (rows, columns) = result.shape[:-2], result.shape[-2:]
    count = numel(batch)
    if numel(y.shape[:-2]) == 1:  # One tall product is better than many small ones.
        rows, count, batch = rows * count, 1, ()
        x, y = reshaped(block, x, (rows, x.shape[-1])), reshaped(block, y, y.shape[-2:])
    x, y = _blas_operand(block, x, batch), _blas_operand(block, y, batch)
    flat = View(result.buffer, result.dtype, (count, rows, columns), (rows * columns, columns, 1))
    add_extern(block, Extern("matmul", node, (x, y), (flat,)))


def _blas_operand(block: Block, view: View, batch: Shape) -> View:
    rows, columns = view.shape[-2:]
    shape = (numel(batch), rows, columns)
    view = block.in_memory(view).broadcast((*batch, rows, columns))
    flat = view.reshape(shape)
    if flat is not None and flat.strides[0] >= 0:
        between, down, across = flat.strides
        if (columns == 1 or across == 1) and (rows == 1 or surely_at_most(columns, down)):
            return flat._replace(strides=(between, down if rows != 1 else columns, 1))
        if (rows == 1 or down == 1) and (columns == 1 or surely_at_most(rows, across)):
            return flat._replace(strides=(between, 1, across if columns != 1 else rows))
    return View(block.copy(view).buffer, view.dtype, shape, (rows * columns, columns, 1))


def zero_padded(block: Block, x: View, padding: Sequence[tuple[Size, Size]]) -> View:
    """Return `x` with zeros around it, channels last, in the dtype in which it is computed."""
    order, dtype = channels_last(len(x.shape)), widened(x.dtype)
    block.owned -= {x.source}  # So that the same view goes on meaning the same values.
    if not any(map(any, padding)):
        # If there is a padded copy, reading that may spare the original from being stored.
        x = block.prepared.get(x, x)
        is_ready = x.strides[1] == 1 or x.shape[1] == 1
        return block.in_memory(x, dtype) if is_ready else block.copy(x, order, dtype)
    sizes = [size + low + high for size, (low, high) in zip(x.shape[2:], padding)]
    result = block.new(dtype, (*x.shape[:2], *sizes), order)
    inside = result
    for axis, (low, high) in enumerate(padding, 2):
        for border in (inside.narrow(axis, 0, low), inside.narrow(axis, low + x.shape[axis], high)):
            block.write(border, zeros(dtype, border.shape), is_piece=True)
        inside = inside.narrow(axis, low, x.shape[axis])
    block.write(inside, x, is_piece=True)
    block.prepared[x] = inside
    return result


def _patches(block: Block, node: Node, x: View, y: Shape, w: Shape) -> tuple[View, tuple[int, ...]]:
    """Return ``[batch, channels, *positions, *window]``, and the weight's layout to go with it.

    A convolution and its weight's gradient share these windows of `x`.
    """
    geometry = [node.attributes[name] for name in ("padding", "strides", "dilations")]
    rank = len(w)
    # Whichever is smaller, the windows or the weight, is copied into the other's order.
    copies_windows = estimate(y[0] * numel(y[2:]) * node.attributes["groups"]) <= estimate(w[0])
    key = (x, w, copies_windows, *geometry)
    if key not in block.prepared:
        patches = zero_padded(block, x, geometry[0]).windows(
            (*x.shape[:2], *y[2:], *w[2:]), *geometry[1:]
        )
        if copies_windows:
            patches = block.copy(patches, (*channels_last(rank), *range(rank, 2 * rank - 2)))
        block.prepared[key] = patches
    return block.prepared[key], tuple(range(rank)) if copies_windows else (*range(2, rank), 1, 0)


def _convolution_axes(
    node: Node, patches: View, w: View, y: View
) -> list[tuple[Size, Size, Size, Size]]:
    """Return the size of each loop of a convolution, and its stride in each of the three."""
    groups, rank = node.attributes["groups"], len(w.shape)
    outputs, inputs = w.shape[0] // groups, w.shape[1]
    return [
        (y.shape[0], patches.strides[0], 0, y.strides[0]),
        (groups, patches.strides[1] * inputs, w.strides[0] * outputs, y.strides[1] * outputs),
        (outputs, 0, w.strides[0], y.strides[1]),
        (inputs, patches.strides[1], w.strides[1], 0),
        *((y.shape[a], patches.strides[a], 0, y.strides[a]) for a in range(2, rank)),
        *((w.shape[a], patches.strides[a + rank - 2], w.strides[a], 0) for a in range(2, rank)),
    ]


@rule(p.conv)
def _conv(block: Block, node: Node, x: View, w: View) -> View:
    shape = result_shape(node)
    if not x.size or not w.size:
        return zeros(x.dtype, shape)
    y = block.new(x.dtype, shape, channels_last(len(shape)))
    patches, order = _patches(block, node, x, shape, w.shape)
    if not w.has_strides(dense_strides(w.shape, order)):
        w = block.copy(w, order, patches.dtype)
    w = block.in_memory(w, patches.dtype)
    loops = _convolution_axes(node, patches, w, y)
    contract(block, patches, w, y, [ProductAxis(n, a, b, c or None) for n, a, b, c in loops])
    return y


@rule(p.conv_weight_gradient)
def _conv_weight_gradient(block: Block, node: Node, x: View, y: View) -> View:
    shape = result_shape(node)
    if not x.size or not y.size:
        return zeros(x.dtype, shape)
    patches, order = _patches(block, node, x, y.shape, shape)
    w, y = block.new(x.dtype, shape, order), zero_padded(block, y, ())
    loops = _convolution_axes(node, patches, w, y)
    contract(block, patches, y, w, [ProductAxis(n, a, c, b or None) for n, a, b, c in loops])
    return w


class _Phase(NamedTuple):
    """Along one axis, the inputs ``start + i * stride``, and the taps of the window that met them.

    Input i and tap ``last_tap - t * tap_step`` met at output ``first + i + t * output_step``.
    """

    start: int
    inputs: Size
    taps: int
    last_tap: int
    tap_step: int
    first: int
    output_step: int


def _phases(size: Size, window: int, stride: int, dilation: int, low: int) -> list[_Phase]:
    common = math.gcd(stride, dilation)
    phases = []
    for start in range(stride if size >= stride else size):
        taps = [tap for tap in range(window) if (start + low - tap * dilation) % stride == 0]
        last = taps[-1] if taps else 0
        first = (start + low - last * dilation) // stride
        inputs = ceil_div(size - start, stride)
        steps = (stride // common, first, dilation // common)
        phases.append(_Phase(start, inputs, len(taps), last, *steps))
    return phases


def _upper_bound(size: Size) -> int:
    """Return a little more than the example of `size`, and guard that it stays within that."""
    assert active.assumptions is not None
    bound = active.assumptions.example(size) + 1
    active.assumptions.at_most(size, bound)
    return bound


@rule(p.conv_input_gradient)
def _conv_input_gradient(block: Block, node: Node, y: View, w: View) -> View:
    """One convolution for each remainder of a position by the stride, so no zero is multiplied."""
    shape, groups = result_shape(node), node.attributes["groups"]
    strides = node.attributes["strides"]
    if not y.size or not w.size:
        return zeros(y.dtype, shape)
    lows, window = [int(low) for low, _ in node.attributes["padding"]], [*map(int, w.shape[2:])]
    phases = list(map(_phases, shape[2:], window, strides, node.attributes["dilations"], lows))
    padding = []
    for size, along in zip(y.shape[2:], phases):
        met = [phase for phase in along if phase.taps]
        excess = [
            each.first + each.inputs + (each.taps - 1) * each.output_step - size for each in met
        ]
        # An expression here is the difference of two quotients of one size, which varies by 1.
        high = max([0, *(n if isinstance(n, int) else _upper_bound(n) for n in excess)])
        padding.append((-min([0, *(phase.first for phase in met)]), high))
    x = block.new(y.dtype, shape, channels_last(len(shape)))
    y = zero_padded(block, y, padding)
    # Reversed taps run the same way through memory as the outputs that they meet.
    rank = len(strides)
    ends = [size - 1 for size in w.shape[2:]]
    w = w.slice((0, 0, *ends), (1, 1) + (-1,) * rank, w.shape)
    outputs, inputs = w.shape[0] // groups, w.shape[1]
    w = reshaped(block, w, (groups, outputs, *w.shape[1:]))
    w = block.copy(w, (*range(3, rank + 3), 1, 0, 2), y.dtype)
    for chosen in itertools.product(*phases):
        part = x.slice(
            (0, 0, *(phase.start for phase in chosen)),
            (1, 1, *strides),
            (*shape[:2], *(phase.inputs for phase in chosen)),
        )
        if not all(phase.taps for phase in chosen):
            block.write(part, zeros(x.dtype, part.shape), is_piece=True)
            continue
        axes = [
            ProductAxis(shape[0], y.strides[0], 0, x.strides[0]),
            ProductAxis(groups, y.strides[1] * outputs, w.strides[0], x.strides[1] * inputs),
            ProductAxis(inputs, 0, w.strides[2], x.strides[1]),
            ProductAxis(outputs, y.strides[1], w.strides[1]),
        ]
        y_offset, w_offset = y.offset, w.offset
        for axis, (phase, (low, _), end) in enumerate(zip(chosen, padding, ends), 2):
            y_step, w_step = y.strides[axis], w.strides[axis + 1]
            axes.append(ProductAxis(phase.inputs, y_step, 0, part.strides[axis]))
            axes.append(
                ProductAxis(phase.taps, y_step * phase.output_step, w_step * phase.tap_step)
            )
            y_offset += (phase.first + low) * y_step
            w_offset += (end - phase.last_tap) * w_step
        contract(block, y._replace(offset=y_offset), w._replace(offset=w_offset), part, axes, True)
    return x
