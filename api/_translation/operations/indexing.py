"""Operations that read or write a part of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.arrays import read_item
from oarlock._translation.table import Ints, Sizes, Tensors, rule
from oarlock.eager.core import basic
from oarlock.nn import functional as F

# Exporters write "to the end" as the largest int32, or as something larger.
_NO_END = 2**31 - 2
_RANGE = "StartsTensor|StartsTensorList|starts EndsTensor|EndsTensorList|ends"


def _slices(x: Tensor, axes: Ints, starts: Sizes, ends: Sizes, steps: Ints) -> tuple[slice, ...]:
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, -1 is the position before the first.
        if isinstance(end, int) and (end >= _NO_END if step > 0 else end == -1 or -end >= _NO_END):
            end = None
        if isinstance(start, int) and (start == 0 if step > 0 else start >= _NO_END):
            start = None
        index[axis] = slice(start, end, step)
    return tuple(index)


@rule("slice", old=f"slice: Input {_RANGE}")
def _slice(x: Any, starts: Sizes, ends: Sizes, axes: Ints, decrease_axis: Ints | None) -> Tensor:
    if not isinstance(x, Tensor) and decrease_axis:
        return read_item(x, starts[0])
    # An axis that goes has one position, so a start that is a tensor leaves no size unknown.
    single = {a: start for a, start in zip(axes, starts) if a in (decrease_axis or ())}
    if kept := [i for i, axis in enumerate(axes) if axis not in single]:
        axes, starts, ends = ([each[i] for i in kept] for each in (axes, starts, ends))
        x = x[_slices(x, axes, starts, ends, [1] * len(kept))]
    for axis, start in sorted(single.items(), reverse=True):
        x = x[(*[slice(None)] * axis, start)]
    return x


@rule("strided_slice", old=f"strided_slice: Input {_RANGE} StridesTensor|StridesTensorList|strides")
def _strided_slice(
    x: Tensor, starts: Sizes, ends: Sizes, strides: Ints, axes: Ints, decrease_axis: Ints | None
) -> Tensor:
    gone = decrease_axis or []
    # A single position at -1 is written as the range from -1 to 0.
    ends = [_NO_END if a in gone and _is(s, -1) else e for a, s, e in zip(axes, starts, ends)]
    part = x[_slices(x, axes, starts, ends, strides)]
    return part.squeeze(gone) if gone else part


def _is(size: object, number: int) -> bool:
    return isinstance(size, int) and size == number


@rule("set_value_with_tensor")
def _set_value(
    x: Tensor,
    values: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: Ints,
    axes: Ints,
    decrease_axes: Ints | None,
    none_axes: Ints | None,
) -> Tensor:
    index: list[Any] = list(_slices(x, axes, starts, ends, steps))
    for axis, start in zip(axes, starts):
        index[axis] = start if axis in (decrease_axes or ()) else index[axis]
    for axis in none_axes or ():
        index.insert(axis, None)
    result = x.clone()
    result[tuple(index)] = values.astype(x.dtype)
    return result


@rule("set_value")
@rule("", old=f"set_value: Input {_RANGE} StepsTensorList|steps tensor=ValueTensor")
def _set_numbers(
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: Ints,
    axes: Ints,
    decrease_axes: Ints | None,
    none_axes: Ints | None,
    shape: Ints | None,
    tensor: Tensor | None,
    values: list[Any] | None,
    fp32_values: list[Any] | None,
    fp64_values: list[Any] | None,
    int32_values: list[Any] | None,
    int64_values: list[Any] | None,
    bool_values: list[Any] | None,
) -> Tensor:
    if tensor is None:
        given = values or fp32_values or fp64_values or int32_values or int64_values or bool_values
        tensor = paddle.to_tensor(np.array(given).astype(x.dtype.numpy).reshape(shape or ()))
    return _set_value(x, tensor, starts, ends, steps, axes, decrease_axes, none_axes)


@rule("gather", old="gather: X Index Axis|axis")
def _gather(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return paddle.gather(x, index, axis)


@rule("gather_nd", old="gather_nd: X Index")
def _gather_nd(x: Tensor, index: Tensor) -> Tensor:
    return paddle.gather_nd(x, index)


@rule("index_select", old="index_select: X Index axis=dim")
def _index_select(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return x.index_select(index, axis)


@rule("index_sample", old="index_sample: X Index")
def _index_sample(x: Tensor, index: Tensor) -> Tensor:
    return x.index_sample(index)


@rule("take_along_axis", old="take_along_axis: Input Index axis=Axis -> Result")
def _take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.take_along_axis(indices, axis, broadcast=False)


@rule("put_along_axis")
@rule(
    "",
    old="""put_along_axis: Input Index Value axis=Axis reduce=Reduce include_self=Include_self
        -> Result""",
)
def _put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, axis: int, reduce: str, include_self: bool = True
) -> Tensor:
    return x.put_along_axis(indices, values, axis, reduce, include_self, broadcast=False)


@rule("scatter", old="scatter: X Ids Updates")
def _scatter(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True) -> Tensor:
    return paddle.scatter(x, index, updates, overwrite)


@rule("scatter_nd_add", old="scatter_nd_add: X Index Updates")
def _scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return paddle.scatter_nd_add(x, index, updates)


@rule("index_put", old="index_put: x indices value -> out")
def _index_put(x: Tensor, indices: Tensors, value: Tensor, accumulate: bool = False) -> Tensor:
    return paddle.index_put(x, indices, value, accumulate)


@rule("index_add", old="index_add: X Index AddValue")
def _index_add(x: Tensor, index: Tensor, value: Tensor, axis: int = 0) -> Tensor:
    return paddle.index_add(x, index, axis, value)


@rule("masked_select", old="masked_select: X Mask -> Y")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_select(mask)


@rule("nonzero", old="where_index: Condition")
def _nonzero(condition: Tensor) -> Tensor:
    return condition.nonzero()


@rule("embedding", old="lookup_table_v2: Ids W")
def _embedding(x: Tensor, weight: Tensor, padding_idx: int = -1) -> Tensor:
    return F.embedding(x, weight, None if padding_idx == -1 else padding_idx)


@rule("", old="lookup_table: Ids W")
def _embedding_of_column(x: Tensor, weight: Tensor, padding_idx: int = -1) -> Tensor:
    return _embedding(basic.reshape(x, x.sizes[:-1]), weight, padding_idx)
