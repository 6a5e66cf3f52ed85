"""Reference kernels that move elements: views, slices, windows, gather and scatter."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from oarlock.executor.devices import Array
from oarlock.executor.reference.table import kernel
from oarlock.executor.reference.totals import LONGEST_RUN, total_dtype
from oarlock.ir import primitives as p

Ints = tuple[int, ...]


@kernel(p.reshape, exact=True)
def _reshape(xp: Any, x: Array, *, shape: Ints) -> Array:
    return x.reshape(shape)


@kernel(p.stop_gradient, exact=True)
def _stop_gradient(xp: Any, x: Array) -> Array:
    return x


@kernel(p.transpose, exact=True)
def _transpose(xp: Any, x: Array, *, axes: Ints) -> Array:
    return x.transpose(axes)


@kernel(p.broadcast, exact=True)
def _broadcast(xp: Any, x: Array, *, shape: Ints) -> Array:
    return xp.broadcast_to(x, shape)


@functools.lru_cache(1024)
def _slices(starts: Ints, steps: Ints, counts: Ints) -> tuple[Any, ...]:
    slices = []
    for start, step, count in zip(starts, steps, counts):
        stop = start + count * step
        slices.append(slice(start, stop if stop >= 0 else None, step) if count else slice(0))
    return (..., *slices)


@kernel(p.slice_, exact=True)
def _slice(xp: Any, x: Array, *, starts: Ints, steps: Ints, shape: Ints) -> Array:
    return x[_slices(starts, steps, shape)]


@kernel(p.update_slice, exact=True)
def _update_slice(xp: Any, x: Array, value: Array, *, starts: Ints, steps: Ints) -> Array:
    result = x.copy()
    result[_slices(starts, steps, value.shape)] = value
    return result


@kernel(p.concat, exact=True)
def _concat(xp: Any, *parts: Array, axis: int) -> Array:
    return xp.concatenate(parts, axis)


@kernel(p.windows, exact=True)
def windows(xp: Any, x: Array, *, window: Ints, strides: Ints, dilations: Ints) -> Array:
    """Return the sliding windows over the last axes, as a view."""
    lead = x.ndim - len(window)
    sizes, steps = x.shape[lead:], x.strides[lead:]
    positions = [
        (n - (w - 1) * d - 1) // s + 1 for n, w, d, s in zip(sizes, window, dilations, strides)
    ]
    between = [step * stride for step, stride in zip(steps, strides)]
    within = [step * dilation for step, dilation in zip(steps, dilations)]
    shape = (*x.shape[:lead], *positions, *window)
    return strided(xp, x, shape, (*x.strides[:lead], *between, *within))


def strided(xp: Any, x: Array, shape: Ints, strides: Ints) -> Array:
    """Return a view of the memory of `x`, with strides in bytes."""
    # As integers, because NumPy's as_strided loses bfloat16.
    bits = x.view(np.uint16) if x.dtype.itemsize == 2 else x
    view = xp.lib.stride_tricks.as_strided(bits, shape, strides)
    return view.view(x.dtype) if bits is not x else view


@kernel(p.overlap_add)
def overlap_add(xp: Any, x: Array, *, shape: Ints, strides: Ints, dilations: Ints) -> Array:
    """Return the sum of the windows `x`, each at its place in an array of `shape`."""
    result = xp.zeros(shape, total_dtype(x, math.prod(x.shape[len(shape) :])))
    positions = x.shape[len(shape) - len(strides) : len(shape)]
    for offsets in np.ndindex(x.shape[len(shape) :]):
        starts = tuple(offset * dilation for offset, dilation in zip(offsets, dilations))
        result[_slices(starts, strides, positions)] += x[(..., *offsets)]
    return result.astype(x.dtype, copy=False)


@kernel(p.gather, exact=True)
def _gather(xp: Any, x: Array, *indices: Array) -> Array:
    result = x[indices]
    # With only 0-d indices the result may be a view.
    return result if any(index.ndim for index in indices) else result.copy()


_COMBINERS = {"add": "add", "multiply": "multiply", "max": "maximum", "min": "minimum"}


@kernel(p.scatter)
def _scatter(xp: Any, x: Array, updates: Array, *indices: Array, combine: str) -> Array:
    result = x.copy()
    if not updates.size:
        return result
    rows = xp.zeros((), np.int64)
    for size, index in zip(x.shape, indices):
        rows = rows * size + index
    width = math.prod(x.shape[len(indices) :])
    if combine == "set":
        result.reshape(-1, width)[rows.reshape(-1)] = updates.reshape(-1, width)
        return result
    if combine in ("add", "multiply") and rows.size > LONGEST_RUN:
        dtype = total_dtype(x, int(xp.bincount(rows.reshape(-1)).max()))
        result, updates = result.astype(dtype, copy=False), updates.astype(dtype, copy=False)
    # One flat index takes NumPy's fast path. It is larger than the updates, so it comes in pieces.
    rows, updates, step = rows.reshape(-1, 1), updates.reshape(-1, width), 2**22 // width + 1
    for start in range(0, len(rows), step):
        positions = (rows[start : start + step] * width + xp.arange(width)).reshape(-1)
        piece = updates[start : start + step].reshape(-1)
        getattr(xp, _COMBINERS[combine]).at(result.reshape(-1), positions, piece)
    return result.astype(x.dtype, copy=False)
