"""Turning the index arguments of the gather and scatter functions into checked coordinates."""

from __future__ import annotations

from oarlock.eager.core import basic
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.operands import as_axis
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.helpers import coordinates, filler
from oarlock.ir.sizes import differ, show_shape

__tracer_trusts__ = True


def as_index_vector(index: Tensor) -> Tensor:
    """Return a 0-d index, a vector or a column, with at most one axis."""
    if index.ndim > 2 or (index.ndim == 2 and differ(index.sizes[1], 1)):
        raise ValueError(
            f"The index must be a vector or a column, but has shape {show_shape(index.sizes)}. "
            "Use gather_nd() or take_along_axis() for more axes."
        )
    return basic.reshape(index, index.sizes[:1])


def split_coordinates(
    x: Tensor, index: Tensor, error: type[Exception]
) -> tuple[Tensor, list[Tensor]]:
    """Return `x`, and the coordinates along the last axis of `index` as one tensor for each axis.

    Coordinates of length 0 select the whole of `x`, which then gets a leading axis to select from.
    """
    if index.dtype.kind != "int":
        raise ArgumentError(f"The index must be an integer tensor, not {index.dtype.name}.")
    if not index.ndim or index.sizes[-1] > x.ndim:
        raise ValueError(
            "The last dimension of Input(Index)'s shape should be no greater than the rank of x: "
            f"it holds one coordinate for each axis. The index has shape {show_shape(index.sizes)} "
            f"and x has shape {show_shape(x.sizes)}."
        )
    if not index.sizes[-1]:
        return basic.reshape(x, (1, *x.sizes)), [
            basic.checked_index(filler(index, index.sizes[:-1]), 1)
        ]
    return x, [
        basic.checked_index(index[..., axis], x.sizes[axis], error=error)
        for axis in range(index.sizes[-1])
    ]


def indices_along(x: Tensor, index: Tensor, axis: int, broadcast: bool) -> list[Tensor]:
    """Return the coordinates in `x` of the elements that `index` names along `axis`.

    Along the other axes `index` broadcasts with `x`, or else covers a leading part of it.
    """
    if index.ndim != x.ndim:
        raise ValueError(
            "The index must have as many axes as the tensor, but the shapes are "
            f"{show_shape(index.sizes)} and {show_shape(x.sizes)}."
        )
    axis = as_axis(axis, x.ndim)
    indices = []
    for i, (size, count) in enumerate(zip(x.sizes, index.sizes)):
        if i == axis:
            indices.append(basic.checked_index(index, size))
        elif broadcast or count == size:
            indices.append(coordinates(x.sizes, i, x._device))
        else:
            indices.append(basic.checked_index(coordinates(index.sizes, i, x._device), size))
    return indices
