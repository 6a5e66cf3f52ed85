"""Reference kernels that combine or order the elements along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.executor.devices import Array
from oarlock.executor.reference.table import Kernel, kernel
from oarlock.ir import primitives as p
from oarlock.ir.specialise import broadcast_axes

Axes = tuple[int, ...]


@kernel(p.reduce_sum)
def _sum(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return x.sum(axes, dtype=x.dtype, keepdims=keepdim)


@kernel(p.reduce_prod)
def _prod(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return x.prod(axes, dtype=x.dtype, keepdims=keepdim)


@kernel(p.reduce_max)
def _max(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return x.max(axes, keepdims=keepdim)


@kernel(p.reduce_min)
def _min(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return x.min(axes, keepdims=keepdim)


def _position_of(method: str) -> Kernel:
    def position(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        shape = [x.shape[axis] for axis in kept]
        rows = x.transpose(*kept, *axes).reshape(*shape, math.prod(x.shape[a] for a in axes))
        found = xp.asarray(getattr(rows, method)(-1), np.int64)
        return xp.expand_dims(found, axes) if keepdim else found

    return position


kernel(p.argmax)(_position_of("argmax"))
kernel(p.argmin)(_position_of("argmin"))


@kernel(p.sum_to)
def _sum_to(xp: Any, x: Array, *, shape: Axes) -> Array:
    return x.sum(broadcast_axes(x.shape, shape), dtype=x.dtype).reshape(shape)


@kernel(p.cumsum)
def _cumsum(xp: Any, x: Array, *, axis: int) -> Array:
    return x.cumsum(axis, dtype=x.dtype)


@kernel(p.cumprod)
def _cumprod(xp: Any, x: Array, *, axis: int) -> Array:
    return x.cumprod(axis, dtype=x.dtype)


@kernel(p.argsort)
def _argsort(xp: Any, x: Array, *, axis: int, descending: bool) -> Array:
    if not descending:
        return xp.argsort(x, axis, kind="stable")
    # Sorting the reversed axis, and reversing the result, keeps ties in their order.
    return x.shape[axis] - 1 - xp.flip(xp.argsort(xp.flip(x, axis), axis, kind="stable"), axis)


@kernel(p.nonzero, exact=True)
def _nonzero(xp: Any, mask: Array, *, new_sizes: object) -> Array:
    return xp.flatnonzero(mask)


@kernel(p.read_size, exact=True)
def _read_size(xp: Any, x: Array, *, new_sizes: object) -> Array:
    return x.copy()
