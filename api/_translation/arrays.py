"""Tensor arrays: the lists of an exported model."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Size, as_expression, rule
from oarlock.eager.core import basic
from oarlock.eager.core.numbers import assume, show_size


class RaggedError(ValueError):
    """An item may not have the shape of those that it is stacked with."""


@dataclass(frozen=True, eq=False)
class Listed:
    """An array whose length is known."""

    items: tuple[Tensor, ...] = ()


@dataclass(frozen=True, eq=False)
class Packed:
    """An array that a loop or a branch changes: its items, joined along their first axis."""

    rows: Tensor
    bounds: Tensor  # The row at which each item starts, and then the number of rows.
    is_stacked: bool  # Whether the items have one shape, and so each is one row.

    def appended(self, item: Tensor) -> Packed:
        """Return the array with one more item."""
        if self.is_stacked and item.sizes != self.rows.sizes[1:]:
            raise RaggedError("the tensors of a list differ in shape")
        rows = paddle.concat([self.rows, item[None] if self.is_stacked else item])
        end = paddle.full([1], rows.shape[0], "int64")
        return Packed(rows, paddle.concat([self.bounds, end]), self.is_stacked)


Array = Listed | Packed


def empty_like(array: Array, *, stacks: bool = False) -> Packed:
    """Return an empty array for items like those of `array`."""
    if isinstance(array, Packed):
        shape, dtype, stacks = array.rows.shape[1:], array.rows.dtype, array.is_stacked
    else:
        first = array.items[0] if array.items else paddle.zeros([0])
        stacks = stacks or first.ndim == 0
        shape, dtype = first.shape if stacks else first.shape[1:], first.dtype
    return Packed(paddle.zeros([0, *shape], dtype), paddle.zeros([1], "int64"), stacks)


def packed(array: Array, empty: Packed) -> Packed:
    """Return an array as tensors, in the form of `empty` unless it has a form already."""
    if isinstance(array, Packed):
        return array
    return functools.reduce(Packed.appended, array.items, empty)


def _length(array: Array) -> Size:
    return len(array.items) if isinstance(array, Listed) else array.bounds.shape[0] - 1


@rule("create_array", old="create_array:")
def _create() -> Array:
    return Listed()


@rule("array_length", old="lod_array_length")
def _array_length(array: Array) -> Tensor:
    return paddle.full([1], _length(array), "int64")


@rule("array_write", old="write_to_array: Array X I")
def _write(array: Array, x: Tensor, index: Size) -> Array:
    if isinstance(array, Listed) and isinstance(index, int) and 0 <= index <= len(array.items):
        return Listed((*array.items[:index], x, *array.items[index + 1 :]))
    array = packed(array, empty_like(Listed((x,))))
    is_last = paddle.to_tensor(index == _length(array))
    message = "A loop or a branch of an exported model may only append to a list."
    basic.check(is_last, is_last, NotImplementedError, message)
    return array.appended(x)


@rule("array_read slice_array_dense", old="read_from_array: X I")
def read_item(array: Array, index: Size) -> Tensor:
    """Return one item. A negative `index` counts from the end."""
    if isinstance(array, Listed) and isinstance(index, int):
        return array.items[index]
    array = packed(array, empty_like(array))
    if array.is_stacked:
        return array.rows[index]
    return array.rows[array.bounds[:-1][index] : array.bounds[1:][index]]


@rule("array_pop")
def _pop(array: Array, index: int = -1) -> tuple[Array, Tensor]:
    if isinstance(array, Listed):
        items = list(array.items)
        item = items.pop(index)
        return Listed(tuple(items)), item
    if index != -1:
        raise NotImplementedError("a loop or a branch may only pop the last item of a list")
    rest = Packed(array.rows[: array.bounds[-2]], array.bounds[:-1], array.is_stacked)
    return rest, read_item(array, -1)


@rule("array_to_tensor", old="tensor_array_to_tensor")
def _join(array: Array, axis: int = 0, use_stack: bool = False) -> Tensor:
    if isinstance(array, Listed):
        return (paddle.stack if use_stack else paddle.concat)(list(array.items), axis)
    rank = array.rows.ndim
    if array.is_stacked:
        return _joined(array.rows, axis, use_stack or rank == 1)
    if not use_stack and axis % rank == 0:
        return array.rows
    count = _length(array)
    each = show_size(as_expression(array.rows.shape[0]) // as_expression(count))
    is_even = (array.bounds == paddle.arange(count + 1) * each).all()
    basic.check(is_even, is_even, ValueError, "The tensors of a list differ in their first size.")
    assume(count > 0, ValueError, "A list that is joined has no tensors.")
    stacked = basic.reshape(
        array.rows, (as_expression(count), as_expression(each), *array.rows.sizes[1:])
    )
    return _joined(stacked, axis, use_stack)


def _joined(stacked: Tensor, axis: int, use_stack: bool) -> Tensor:
    if use_stack:
        return stacked.moveaxis(0, axis)
    axis %= stacked.ndim - 1
    return stacked.moveaxis(0, axis).flatten(axis, axis + 1)
