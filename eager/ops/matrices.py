"""Diagonals, triangles and other patterns of matrices."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from oarlock.eager.core import basic, conversion, views
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_axis
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import creation, joining, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import coordinates, filler
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import show_shape, size_max, size_min

__tracer_trusts__ = True
__all__ = [
    "block_diag", "cartesian_prod", "combinations", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_scatter", "fill_diagonal_tensor", "trace", "tril", "tril_indices", "triu",
    "triu_indices", "vander",
]  # fmt: skip


def _diagonal_number(x: Tensor) -> Tensor:
    """Return, for the last two axes, which diagonal each element lies on."""
    if x.ndim < 2:
        raise ValueError(f"This needs a matrix, but the shape is {show_shape(x.sizes)}.")
    return coordinates(x.sizes[-2:], 1, x._device) - coordinates(x.sizes[-2:], 0, x._device)


def tril(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Return the matrices with zeros above that diagonal."""
    return select(_diagonal_number(x) <= diagonal, x, filler(x, ()))


def triu(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Return the matrices with zeros below that diagonal."""
    return select(_diagonal_number(x) >= diagonal, x, filler(x, ()))


def _triangle(
    find: Callable[[int, int, int], tuple[np.ndarray, np.ndarray]],
    row: int,
    col: int | None,
    offset: int,
    dtype: DTypeLike,
) -> Tensor:
    rows, columns = operator.index(row), operator.index(row if col is None else col)
    if min(rows, columns) < 0:
        raise ArgumentError(f"A matrix cannot have {rows} rows and {columns} columns.")
    return conversion.to_tensor(np.array(find(rows, operator.index(offset), columns)), dtype)


def tril_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Tensor:
    """Return the rows and the columns of a lower triangle, as a matrix of two rows."""
    return _triangle(np.tril_indices, row, col, offset, dtype)


def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Tensor:
    """Return the rows and the columns of an upper triangle, as a matrix of two rows."""
    return _triangle(np.triu_indices, row, col, offset, dtype)


def diagonal(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Return a view of a diagonal of two axes, along a new last axis."""
    if as_axis(axis1, x.ndim) == as_axis(axis2, x.ndim):
        raise ArgumentError(f"A diagonal needs two different axes, not {axis1} and {axis2}.")
    x = shapes.moveaxis(x, (axis1, axis2), (0, 1))
    row, column = max(-offset, 0), max(offset, 0)
    count = size_max(size_min(x.sizes[0] - row, x.sizes[1] - column), 0)
    return shapes.moveaxis(views.lattice(x, (count,), (row, column), ((1, 1),)), 0, -1)


def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Return `x` with `y` in place of its `diagonal`."""
    result = basic.copy(x)
    diagonal(result, offset, axis1, axis2)[...] = y
    return result


def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """Like `diagonal_scatter`, with other names for the axes."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


def trace(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Return the sum of a `diagonal`."""
    return reduction.sum(diagonal(x, offset, axis1, axis2), -1, x.dtype)


def _with_diagonal(x: Tensor, offset: int, padding: complex) -> Tensor:
    size = x.sizes[-1] + abs(offset)
    return diagonal_scatter(filler(x, (*x.sizes[:-1], size, size), padding), x, offset, -2, -1)


def diag_embed(input: ArrayLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return matrices, along `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    return shapes.moveaxis(
        _with_diagonal(conversion.as_tensor(input), offset, 0), (-2, -1), (dim1, dim2)
    )


def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """Return a matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`."""
    if x.ndim > 2:
        raise ValueError(f"diag takes a vector or a matrix, not {show_shape(x.sizes)}.")
    return (
        basic.copy(diagonal(x, offset))
        if x.ndim == 2
        else _with_diagonal(shapes.flatten(x), offset, padding_value)
    )


def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """Return a matrix with the flattened `x` on a diagonal."""
    return diag(shapes.flatten(x), offset)


def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return a matrix with the inputs as blocks along its diagonal."""
    blocks = [shapes.atleast_2d(block) for block in inputs]
    *starts, width = itertools.accumulate((block.sizes[1] for block in blocks), initial=0)
    return joining.concat(
        [
            apply(
                p.update_slice,
                filler(block, (block.sizes[0], width)),
                block,
                starts=(0, start),
                steps=(1, 1),
            )
            for block, start in zip(blocks, starts)
        ]
    )


def vander(
    x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Tensor:
    """Return a row of the first `n` powers of each element of a vector."""
    powers = basic.cast(basic.iota(x.sizes[0] if n is None else n, x._device), x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return a row for each way to pick one element from each vector."""
    columns = [shapes.flatten(grid) for grid in creation.meshgrid(x)]
    return columns[0] if len(columns) == 1 else joining.stack(columns, 1)


def combinations(
    x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None
) -> Tensor:
    """Return a row for each way to choose `r` elements of a vector."""
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = np.array(list(choose(range(len(x)), r)), np.int64)
    return x[rows.reshape((-1, r) if r else 0)]
