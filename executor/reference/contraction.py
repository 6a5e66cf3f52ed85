"""Reference kernels of matmul, and of convolution as matmul on windows."""

from __future__ import annotations

import math
from typing import Any

from oarlock.executor.devices import Array
from oarlock.executor.reference.movement import overlap_add, windows
from oarlock.executor.reference.table import kernel
from oarlock.executor.reference.totals import product, total
from oarlock.ir import primitives as p

Ints = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]


@kernel(p.matmul)
def _matmul(xp: Any, x: Array, y: Array) -> Array:
    # NumPy does an outer product without BLAS, one element at a time.
    return x * y if x.shape[-1] == 1 else product(xp, x, y)


def _padded(shape: Ints, padding: Padding) -> tuple[Ints, tuple[Any, ...]]:
    """Return the padded shape, and the index of the original within it."""
    sizes = [size + low + high for size, (low, high) in zip(shape[2:], padding)]
    inside = [slice(low, low + size) for size, (low, _) in zip(shape[2:], padding)]
    return (*shape[:2], *sizes), (..., *inside)


def _swap_spatial(rank: int) -> Ints:
    return (0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))


def _columns(
    xp: Any, x: Array, window: Ints, padding: Padding, groups: int, **steps: Ints
) -> tuple[Array, Ints]:
    """Return [batch, groups, channels of a group * window, positions], and the positions."""
    if any(map(any, padding)):
        shape, inside = _padded(x.shape, padding)
        original, x = x, xp.zeros(shape, x.dtype)
        x[inside] = original
    patches = windows(xp, x, window=window, **steps)
    positions = patches.shape[2 : x.ndim]
    depth = x.shape[1] // groups * math.prod(window)
    patches = patches.transpose(_swap_spatial(len(window)))
    return patches.reshape(len(x), groups, depth, math.prod(positions)), positions


def _grouped(x: Array, axis: int, groups: int) -> Array:
    """Split `axis` into groups, and flatten what follows it."""
    rest = math.prod(x.shape[axis + 1 :])
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, rest)


@kernel(p.conv)
def _conv(xp: Any, x: Array, w: Array, *, groups: int, **geometry: Any) -> Array:
    columns, positions = _columns(xp, x, w.shape[2:], groups=groups, **geometry)
    return product(xp, _grouped(w, 0, groups), columns).reshape(len(x), len(w), *positions)


@kernel(p.conv_input_gradient)
def _conv_input_gradient(
    xp: Any, y: Array, w: Array, *, shape: Ints, padding: Padding, groups: int, **steps: Ints
) -> Array:
    columns = product(xp, _grouped(w, 0, groups).swapaxes(1, 2), _grouped(y, 1, groups))
    patches = columns.reshape(*shape[:2], *w.shape[2:], *y.shape[2:])
    padded, inside = _padded(shape, padding)
    patches = patches.transpose(_swap_spatial(len(padding)))
    return overlap_add(xp, patches, shape=padded, **steps)[inside]


@kernel(p.conv_weight_gradient)
def _conv_weight_gradient(
    xp: Any, x: Array, y: Array, *, shape: Ints, groups: int, **geometry: Any
) -> Array:
    columns, _ = _columns(xp, x, shape[2:], groups=groups, **geometry)
    return total(product(xp, _grouped(y, 1, groups), columns.swapaxes(2, 3)), (0,)).reshape(shape)
