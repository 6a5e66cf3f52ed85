"""Paddle's tensor arrays, which are lists. A position must be known while a graph is recorded."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock import Tensor
from oarlock.ir.dtypes import DTypeLike

__all__ = ["array_length", "array_read", "array_write", "create_array"]


def create_array(
    dtype: DTypeLike, initialized_list: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """Return a new list. `dtype` is a hint: each tensor keeps its own."""
    return list(initialized_list or ())


def array_write(x: Tensor, i: Tensor, array: list[Tensor] | None = None) -> list[Tensor]:
    """Put `x` at position `i`, which may be just past the end, and return the list."""
    array, position = [] if array is None else array, int(i)
    if not 0 <= position <= len(array):
        raise IndexError(f"An array of length {len(array)} cannot be written at {position}.")
    array[position : position + 1] = [x]
    return array


def array_read(array: list[Tensor], i: Tensor) -> Tensor:
    """Return the tensor at position `i`."""
    return array[int(i)]


def array_length(array: list[Tensor]) -> int:
    """Return the number of tensors."""
    return len(array)
