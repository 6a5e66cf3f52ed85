"""Norms of vectors and matrices, and distances."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from oarlock.eager.core import basic
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import Composite, composite, row_major
from oarlock.eager.core.operands import as_axes, as_axis
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import decompositions, elementwise, joining, reduction, shapes, solving
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import (
    Axes,
    as_dtype_or,
    as_float,
    as_ints,
    merged_last,
    replaced,
    restore_axes,
)
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import differ, numel

__tracer_trusts__ = True
__all__ = ["cdist", "dist", "norm", "pdist", "renorm"]


@rounds_once
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the `p`-norm of the elements along the axes. Its gradient at zero is zero."""
    x = as_float(basic.cast(x, as_dtype_or(dtype, x.dtype)))
    size = abs(widen(x))
    if p in (math.inf, -math.inf):
        result = (reduction.max if p > 0 else reduction.min)(size, axis, keepdim)
    elif p in (0, 1):
        result = reduction.sum(size if p else elementwise.sign(size), axis, keepdim=keepdim)
    else:
        total = reduction.sum(size**p if p > 1 else _power(size, p), axis, keepdim=keepdim)
        result = _power(total, 1 / p)
    return basic.cast(result, dtypes.real_dtype(x.dtype))


def joint_norm(tensors: Sequence[Tensor], p: float = 2.0) -> Tensor:
    """Return the `p`-norm of all elements together, in at least float32.

    It sums in float64, so that the order of the sum does not show in a float32 result. Replicas
    then stay equal though one runs compiled and another eagerly.
    """
    dtype = functools.reduce(dtypes.promote, [x.dtype for x in tensors], dtypes.float32)
    sizes = [abs(x) if x.is_complex() else x for x in tensors]
    if p == 2:
        total = elementwise.sqrt(elementwise.add_n([*map(_sum_of_squares, sizes)]))
    else:
        wide = [basic.cast(x, dtypes.float64) for x in sizes]
        total = vector_norm(joining.stack([vector_norm(x, p) for x in wide]), p)
    return basic.cast(total, dtypes.real_dtype(dtype))


@composite
def _sum_of_squares(x: Tensor) -> Tensor:
    wide = basic.cast(x, dtypes.float64)
    return reduction.sum(wide * wide)


def _power(x: Tensor, exponent: float) -> Tensor:
    # Keep zero out of the power, whose slope there is infinite.
    safe = select(x == 0, 1, x)
    return select(
        x == 0,
        0 if exponent > 0 else math.inf,
        elementwise.sqrt(safe) if exponent == 0.5 else safe**exponent,
    )


@rounds_once
def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the Frobenius or nuclear norm, or that induced by `p`, over two axes."""
    axes = as_axes(axis, x.ndim)
    if len(axes) != 2:
        raise ValueError(f"A matrix norm needs two axes, not {axis}.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if p not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"p must be 'fro', 'nuc', or 1, 2 or inf of either sign, not {p!r}.")
    moved = shapes.moveaxis(x, axis, (-2, -1))
    if p in ("nuc", 2, -2):
        parts = decompositions.svdvals(moved)
    else:
        parts = reduction.sum(abs(moved), -2 if p in (1, -1) else -1)
    if isinstance(p, str):
        return restore_axes(reduction.sum(parts, -1), x, axes, keepdim)
    return restore_axes((reduction.max if p > 0 else reduction.min)(parts, -1), x, axes, keepdim)


def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `matrix_norm` over two axes, and otherwise `vector_norm`."""
    x = basic.cast(x, as_dtype_or(dtype, x.dtype))
    if p == "nuc" or (axis is not None and len(as_ints(axis)) == 2):
        return matrix_norm(
            x, "fro" if p is None else p, (-2, -1) if axis is None else as_ints(axis), keepdim
        )
    return vector_norm(x, 2 if p in (None, "fro") else float(p), axis, keepdim)


@rounds_once
def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """Return the condition number of each matrix in the norm `p`, by default 2."""
    if p in (None, 2, -2):
        values = decompositions.svdvals(x)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return matrix_norm(x, p) * matrix_norm(solving.inv(x), p)


@rounds_once
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """Return the `p`-norm of ``x - y``."""
    return vector_norm(x - y, p)


@rounds_once
def cdist(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Tensor:
    """Return the distance from each row of `x` to each row of `y`, always from differences."""
    if p < 0 or min(x.ndim, y.ndim) < 2 or differ(x.sizes[-1], y.sizes[-1]):
        raise ValueError("cdist needs p >= 0, and two matrices with rows of one length.")
    return _distances(x, y, p)


@Composite(lambda x, y, p: numel(x.sizes) * y.sizes[-2] // 4, row_major)
def _distances(x: Tensor, y: Tensor, p: float) -> Tensor:
    return vector_norm(x[..., None, :] - y[..., None, :, :], p, -1)


@rounds_once
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """Return the distance between each pair of rows."""
    first, second = np.triu_indices(len(x), 1)
    return vector_norm(x[first] - x[second], p, -1)


@rounds_once
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """Return `x` with each slice along `axis` scaled down to a `p`-norm of at most `max_norm`."""
    axis = as_axis(axis, x.ndim)
    size = vector_norm(merged_last(x, tuple(i for i in range(x.ndim) if i != axis)), p, -1)
    factor = select(size > max_norm, max_norm / select(size > max_norm, size, 1), 1)
    return x * basic.reshape(factor, replaced((1,) * x.ndim, axis, x.sizes[axis]))
