"""Winograd's F(2x2, 3x3): a 3x3 convolution and its gradients, with 16 products for every 36.

For each 2x2 tile of the result, with `d` the 4x4 inputs that it reads and `g` the weight::

    tile = A.T @ sum_over_channels((G @ g @ G.T) * (B.T @ d @ B)) @ A

So there are 16 matrix products, of tiles by channels, between two cheap transforms. The factors are
only 1 and 1/2, which keeps float32's accuracy. Larger tiles would not.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from oarlock.executor.lowering.block import Block
from oarlock.executor.lowering.contractions import ProductAxis, contract, zero_padded
from oarlock.executor.lowering.nests import Expression, load, store
from oarlock.executor.lowering.rules import full
from oarlock.executor.lowering.views import View
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import count_of
from oarlock.ir.dtypes import float32
from oarlock.ir.graph import Node
from oarlock.ir.passes.rewriter import shape_of
from oarlock.ir.sizes import Shape, Size, ceil_div, is_known, numel

Transform = Sequence[Sequence[float]]
# Gives the element at a row and a column of every small matrix.
Entries = Callable[[int, int], View]

_OF_INPUTS = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_OF_WEIGHTS = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_OF_PRODUCTS = ((1, 1, 1, 0), (0, 1, -1, -1))

# With fewer channels or tiles, the transforms cost what the products save.
LEAST_CHANNELS, LEAST_TILES = 64, 48
# The transforms take four times the room of the operand and the result, which this bounds.
MOST_ELEMENTS = 2**23


def suits_winograd(node: Node) -> bool:
    """Return whether `by_winograd` takes this node, and is faster."""
    if node.primitive not in (p.conv, p.conv_input_gradient, p.conv_weight_gradient):
        return False
    x, w, y = _shapes(node)
    geometry = [node.attributes[name] for name in ("strides", "dilations", "groups")]
    pads = [size for pair in node.attributes["padding"] for size in pair]
    if node.outputs[0].type.dtype is not float32 or geometry != [(1, 1), (1, 1), 1]:
        return False
    if not is_known((*w, *pads)) or w[2:] != (3, 3) or min(w[:2]) < LEAST_CHANNELS or max(pads) > 2:
        return False
    has_tiles = count_of((y[0], *y[2:])) >= 4 * LEAST_TILES and all(x)
    return has_tiles and numel(x) + numel(y) <= MOST_ELEMENTS


def _shapes(node: Node) -> tuple[Shape, Shape, Shape]:
    """Return the shapes of the convolution's input, weight and result."""
    first, second, result = map(shape_of, (*node.inputs, *node.outputs))
    if node.primitive is p.conv:
        return first, second, result
    return (
        (result, second, first)
        if node.primitive is p.conv_input_gradient
        else (first, result, second)
    )


def by_winograd(block: Block, node: Node, first: View, second: View) -> View:
    """Add a node that `suits_winograd`, and return its result."""
    shape, lows = shape_of(node.outputs[0]), [low for low, _ in node.attributes["padding"]]
    if node.primitive is p.conv_weight_gradient:
        return _weight_gradient(block, first, second, lows)
    if node.primitive is p.conv_input_gradient:
        # That is a convolution too, with the taps reversed and the channels exchanged.
        reversed_taps = second.slice((0, 0, 2, 2), (1, 1, -1, -1), second.shape)
        second, lows = reversed_taps.transpose((1, 0, 2, 3)), [2 - low for low in lows]
    grid = tuple(ceil_div(size, 2) for size in shape[2:])
    inputs, weight = _transformed_inputs(block, first, lows, grid), block.copy(second, (2, 3, 1, 0))
    weights = block.new(float32, (16, weight.shape[1], weight.shape[0]))
    taps = weight.transpose((2, 3, 1, 0))
    _transform(block, _OF_WEIGHTS, lambda i, j: _part(_part(taps, i), j), _sixteen(weights))
    products = block.new(float32, (16, shape[0], *grid, shape[1]))
    _products(block, _as_rows(inputs), weights, _as_rows(products))
    result = block.new(float32, (*shape[:2], *(2 * count for count in grid)), (0, 2, 3, 1))
    _transform(block, _OF_PRODUCTS, _sixteen(products), _tiles(result, grid))
    return result._replace(shape=shape)


def _weight_gradient(block: Block, x: View, y: View, lows: Sequence[Size]) -> View:
    """Take the transforms of the result and of the weight backwards."""
    grid = tuple(ceil_div(size, 2) for size in y.shape[2:])
    inputs = _transformed_inputs(block, x, lows, grid)
    given = block.new(float32, (16, y.shape[0], *grid, y.shape[1]))
    whole = zero_padded(
        block, y, [(0, _spare(2 * count - n)) for count, n in zip(grid, y.shape[2:])]
    )
    _transform(block, [*zip(*_OF_PRODUCTS)], _tiles(whole, grid), _sixteen(given))
    sums = block.new(float32, (16, x.shape[1], y.shape[1]))
    _products(block, _as_rows(inputs).transpose((0, 2, 1)), _as_rows(given), sums)
    taps = block.new(float32, (3, 3, *sums.shape[1:]))
    _transform(block, [*zip(*_OF_WEIGHTS)], _sixteen(sums), lambda i, j: _part(_part(taps, i), j))
    return taps.transpose((3, 2, 0, 1))


def _spare(padding: Size) -> Size:
    # An unknown one may be 0, and no kernel has an empty axis.
    return padding if isinstance(padding, int) else padding + 1


def _transformed_inputs(block: Block, x: View, lows: Sequence[Size], grid: Shape) -> View:
    """Return ``[16, batch, *grid, channels]``. A weight's gradient shares only the padded copy."""
    axes = zip(lows, grid, x.shape[2:])
    padding = tuple((low, _spare(2 * count + 2 - low - size)) for low, count, size in axes)
    if (x, padding) not in block.prepared:
        block.prepared[x, padding] = zero_padded(block, x, padding)
    result = block.new(float32, (16, x.shape[0], *grid, x.shape[1]))
    _transform(block, _OF_INPUTS, _tiles(block.prepared[x, padding], grid), _sixteen(result))
    return result


def _part(view: View, index: int) -> View:
    return view.narrow(0, index, 1)._replace(shape=view.shape[1:], strides=view.strides[1:])


def _sixteen(view: View) -> Entries:
    return lambda row, column: _part(view, 4 * row + column)


def _tiles(images: View, grid: Shape) -> Entries:
    last = images.transpose((0, 2, 3, 1))
    shape = (last.shape[0], *grid, last.shape[3])
    return lambda row, column: last.slice((0, row, column, 0), (1, 2, 2, 1), shape)


def _as_rows(view: View) -> View:
    """Return ``[16, tiles, channels]``."""
    shape = (16, numel(view.shape[1:-1]), view.shape[-1])
    return view._replace(shape=shape, strides=(view.strides[0], view.shape[-1], 1))


def _products(block: Block, x: View, y: View, result: View) -> None:
    axes = [
        ProductAxis(16, x.strides[0], y.strides[0], result.strides[0]),
        ProductAxis(x.shape[1], x.strides[1], 0, result.strides[1]),
        ProductAxis(y.shape[2], 0, y.strides[2], result.strides[2]),
        ProductAxis(x.shape[2], x.strides[2], y.strides[1]),
    ]
    contract(block, x, y, result, axes)


def _transform(block: Block, factors: Transform, source: Entries, target: Entries) -> None:
    """Add one nest that writes ``factors @ matrix @ factors.T`` for every small matrix."""

    def entry(row: int, column: int) -> Expression:
        def down(j: int) -> Expression:
            return _weighted_sum(factors[row], lambda i: load(source(i, j)))

        return _weighted_sum(factors[column], down)

    places = itertools.product(range(len(factors)), repeat=2)
    stores = [store(target(*place), entry(*place), is_piece=True) for place in places]
    block.run_together(target(0, 0).shape, stores)


def _weighted_sum(factors: Sequence[float], term: Callable[[int], Expression]) -> Expression:
    def weighted(index: int) -> Expression:
        if abs(factors[index]) == 1:
            return term(index)
        factor = load(full(abs(factors[index]), float32, ()))
        return Expression("multiply", float32, (term(index), factor))

    def extended(total: Expression, index: int) -> Expression:
        name = "add" if factors[index] > 0 else "subtract"
        return Expression(name, float32, (total, weighted(index)))

    first, *others = sorted((i for i, f in enumerate(factors) if f), key=lambda i: factors[i] < 0)
    start = weighted(first)
    start = start if factors[first] > 0 else Expression("negative", float32, (start,))
    return functools.reduce(extended, others, start)
