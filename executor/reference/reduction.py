"""Reference kernels that combine or order the elements along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.executor.devices import Array
from oarlock.executor.reference.table import ReferenceKernel, kernel
from oarlock.executor.reference.totals import total, total_dtype
from oarlock.ir import primitives as p
from oarlock.ir.specialise import broadcast_axes

Axes = tuple[int, ...]


# NumPy reduces one short row at a time. Up to this length, whole slices are combined instead.
_SHORT = 9


def _short_slices(x: np.ndarray, axes: Axes) -> list[np.ndarray] | None:
    """Return `x` at each position on `axes`, if there are few of them and many of the others."""
    if x.size < 2048 or not 1 < math.prod(x.shape[axis] for axis in axes) <= _SHORT:
        return None
    moved = np.moveaxis(x, axes, range(len(axes)))
    return [moved[place] for place in np.ndindex(moved.shape[: len(axes)])]


def _reduction(method: str, combine: np.ufunc) -> ReferenceKernel:
    def reduce(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
        slices = _short_slices(x, axes) if xp is np else None
        if slices is not None:
            result = combine(slices[0], slices[1])
            for part in slices[2:]:
                combine(result, part, out=result)
            return np.expand_dims(result, axes) if keepdim else result
        if method == "sum":
            return total(x, axes, keepdim)
        if method == "prod":
            dtype = total_dtype(x, math.prod(x.shape[axis] for axis in axes))
            return x.prod(axes, dtype, keepdims=keepdim).astype(x.dtype, copy=False)
        return getattr(x, method)(axes, keepdims=keepdim)

    return reduce


kernel(p.reduce_sum)(_reduction("sum", np.add))
kernel(p.reduce_prod)(_reduction("prod", np.multiply))
kernel(p.reduce_max)(_reduction("max", np.maximum))
kernel(p.reduce_min)(_reduction("min", np.minimum))


def _position_of(method: str, extreme: np.ufunc) -> ReferenceKernel:
    def position(xp: Any, x: Array, *, axes: Axes, keepdim: bool) -> Array:
        slices = _short_slices(x, axes) if xp is np and x.dtype.kind == "f" else None
        if slices is None:
            kept = [axis for axis in range(x.ndim) if axis not in axes]
            shape = [x.shape[axis] for axis in kept]
            rows = x.transpose(*kept, *axes).reshape(*shape, math.prod(x.shape[a] for a in axes))
            found = xp.asarray(getattr(rows, method)(-1), np.int64)
        else:
            found = _first_extreme(np.stack(slices), extreme)
        return xp.expand_dims(found, axes) if keepdim else found

    return position


def _first_extreme(slices: np.ndarray, extreme: np.ufunc) -> np.ndarray:
    """Return the position along axis 0 of the first extreme or NaN, by counting those before it."""
    is_other = (slices != extreme.reduce(slices)) & (slices == slices)
    is_before, count = is_other[0], is_other[0].astype(np.uint8)
    for row in is_other[1:-1]:
        is_before &= row
        count += is_before
    return count.astype(np.int64)


kernel(p.argmax)(_position_of("argmax", np.maximum))
kernel(p.argmin)(_position_of("argmin", np.minimum))


@kernel(p.sum_to)
def _sum_to(xp: Any, x: Array, *, shape: Axes) -> Array:
    return total(x, broadcast_axes(x.shape, shape)).reshape(shape)


@kernel(p.cumsum)
def _cumsum(xp: Any, x: Array, *, axis: int) -> Array:
    return x.cumsum(axis, total_dtype(x, x.shape[axis])).astype(x.dtype, copy=False)


@kernel(p.cumprod)
def _cumprod(xp: Any, x: Array, *, axis: int) -> Array:
    return x.cumprod(axis, total_dtype(x, x.shape[axis])).astype(x.dtype, copy=False)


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
