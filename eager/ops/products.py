"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import itertools
from typing import Any

from oarlock.eager.core import basic, conversion
from oarlock.eager.core.operands import Operand, as_axis
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import arithmetic, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import as_ints, merged_last
from oarlock.ir import sizes
from oarlock.ir.sizes import differ, shapes_differ, show_shape

__tracer_trusts__ = True
__all__ = [
    "addmm", "baddbmm", "bmm", "cross", "dot", "ger", "inner", "kron", "matmul", "mm", "mv",
    "outer", "tensordot", "vecdot",
]  # fmt: skip
matmul = arithmetic.matmul


def _require_ranks(function: str, *pairs: tuple[Tensor, int]) -> None:
    for x, rank in pairs:
        if x.ndim != rank:
            raise ValueError(
                f"{function} needs {rank} axes where it got shape {show_shape(x.sizes)}. "
                "Use matmul() for other ranks."
            )


def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """Return the matrix product."""
    return matmul(input, mat2)


def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the products of two batches of matrices."""
    _require_ranks("bmm", (x, 3), (y, 3))
    return matmul(x, y)


def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """Return the product of a matrix and a vector."""
    _require_ranks("mv", (x, 2), (vec, 1))
    return matmul(x, vec)


def _weighted(x: Tensor, weight: Operand) -> Tensor:
    # As in BLAS, a weight of zero also removes NaN.
    return select(conversion.as_tensor(weight == 0, x._device), 0, x) * weight


def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: Operand = 1.0,
    alpha: Operand = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return ``beta * input + alpha * (x @ y)``."""
    return _weighted(input, beta) + matmul(x, y) * alpha


def baddbmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: Operand = 1.0,
    alpha: Operand = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return ``beta * input + alpha * bmm(x, y)``."""
    return _weighted(input, beta) + bmm(x, y) * alpha


@rounds_once
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the dot product of two vectors, or of each pair of rows of two matrices."""
    if x.ndim > 2 or shapes_differ(x.sizes, y.sizes):
        raise ValueError(
            "dot needs vectors or matrices of one shape, but got "
            f"{show_shape(x.sizes)} and {show_shape(y.sizes)}."
        )
    return vecdot(basic.conj(x), y)


@rounds_once
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the dot products along `axis`, with `x` conjugated."""
    product = basic.conj(x) * y
    return reduction.sum(product, axis, product.dtype)


def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the dot product of each row of `x` with each row of `y`."""
    return tensordot(x, y, [[-1], [-1]]) if x.ndim and y.ndim else x * y


def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the product of each element of `x` with each element of `y`, as a matrix."""
    return shapes.flatten(x)[:, None] * shapes.flatten(y)


ger = outer


def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the Kronecker product."""
    pairs = list(itertools.zip_longest(x.sizes[::-1], y.sizes[::-1], fillvalue=1))[::-1]
    left = basic.reshape(x, [n for a, _ in pairs for n in (a, 1)])
    right = basic.reshape(y, [n for _, b in pairs for n in (1, b)])
    return basic.reshape(left * right, [a * b for a, b in pairs])


@rounds_once
def cross(x: Tensor, y: Tensor, axis: int | None = 9, name: str | None = None) -> Tensor:
    """Return the cross product along `axis`; by default, along the first of size 3."""
    if axis in (None, 9):
        axis = x.sizes.index(3) if 3 in x.sizes else 0
    axis = as_axis(axis, x.ndim)
    if differ(x.sizes[axis], 3):
        raise ValueError(f"cross needs an axis of size 3, but the shape is {show_shape(x.sizes)}.")
    return shapes.roll(x * shapes.roll(y, -1, axis) - shapes.roll(x, -1, axis) * y, -1, axis)


def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """Return the sum of products over pairs of axes.

    `axes` counts the last of `x` and the first of `y`, lists the same for both, or has two lists.
    """
    axes = axes.tolist() if isinstance(axes, Tensor) else axes
    if isinstance(axes, int):
        if not 0 <= axes <= min(x.ndim, y.ndim):
            raise ValueError(f"Cannot sum over {axes} axes of ranks {x.ndim} and {y.ndim}.")
        axes = [range(-axes, 0), range(axes)]
    elif not axes or isinstance(axes[0], int):
        axes = [axes]
    first, second = as_ints(axes[0]), as_ints(axes[1] if len(axes) > 1 else ())
    # The shorter list goes on as the longer does.
    left = tuple(as_axis(i, x.ndim) for i in first + second[len(first) :])
    right = tuple(as_axis(i, y.ndim) for i in second + first[len(second) :])
    for i, j in zip(left, right):
        if differ(x.sizes[i], y.sizes[j]):
            if 1 not in (x.sizes[i], y.sizes[j]):
                raise ValueError(
                    f"Axis {i} of {show_shape(x.sizes)} does not match axis {j} of "
                    f"{show_shape(y.sizes)}."
                )
            x, y = reduction.sum(x, i, x.dtype, True), reduction.sum(y, j, y.dtype, True)
    rows, columns = merged_last(x, left), merged_last(y, right)
    flat = basic.reshape(columns, (sizes.numel(columns.sizes[:-1]), columns.sizes[-1]))
    return basic.reshape(matmul(rows, flat, transpose_y=True), rows.sizes[:-1] + columns.sizes[:-1])
