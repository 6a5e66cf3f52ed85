"""Long float32 totals, which drift unless they are kept in float64."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.executor.devices import Array

# Adding this many float32 terms in turn errs by at most about one part in 10**5.
LONGEST_RUN = 1024
_DOUBLED = {np.dtype("f4"): np.dtype("f8"), np.dtype("c8"): np.dtype("c16")}


def total_dtype(x: Array, terms: int) -> np.dtype[Any]:
    """Return the dtype in which to combine so many elements of `x`, one after the other."""
    return _DOUBLED.get(x.dtype, x.dtype) if terms > LONGEST_RUN else x.dtype


def total(x: Array, axes: tuple[int, ...], keepdim: bool = False) -> Array:
    """Return the sum over `axes`, which ascend."""
    # NumPy adds a contiguous run pairwise, which does not drift.
    in_turn, is_run = 1, isinstance(x, np.ndarray) and x.flags.c_contiguous
    for count, axis in enumerate(reversed(axes), 1):
        is_run = is_run and axis == x.ndim - count
        in_turn *= 1 if is_run else x.shape[axis]
    return x.sum(axes, total_dtype(x, in_turn), keepdims=keepdim).astype(x.dtype, copy=False)


def product(xp: Any, x: Array, y: Array) -> Array:
    """Return the matrix product, with a long inner axis taken in pieces."""
    depth = x.shape[-1]
    # BLAS sums a large product in blocks, but may sum a thin one in turn.
    piece = LONGEST_RUN * (2 if min(x.shape[-2], y.shape[-1]) < 16 else 64)
    if depth <= 2 * piece or x.dtype not in _DOUBLED:
        return xp.matmul(x, y)
    piece = math.ceil(depth / math.ceil(depth / piece))
    result = xp.matmul(x[..., :piece], y[..., :piece, :]).astype(_DOUBLED[x.dtype])
    for start in range(piece, depth, piece):
        result += xp.matmul(x[..., start : start + piece], y[..., start : start + piece, :])
    return result.astype(x.dtype)
