"""Operations that make tensors, or only pass them on."""

from __future__ import annotations

from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Number, Size, Sizes, Tensors, rule
from oarlock.eager.core import basic
from oarlock.ir.dtypes import DType
from oarlock.nn import functional as F


@rule("combine")
def _combine(items: list[Any]) -> list[Any]:
    return items


@rule("unpack")
def _unpack(items: list[Any]) -> tuple[Any, ...]:
    return tuple(items)


@rule("pick")
def _pick(items: list[Any], index: int) -> Any:
    return items[index]


@rule("assign share_data memcpy memcpy_d2h memcpy_h2d", old="assign share_data memcpy")
def _assign(x: Any) -> Any:
    return x


@rule("assign_out")
def _assign_out(x: Any, output: Any) -> Any:
    return x


@rule("assert", old="assert: Cond Data")
def _assert(holds: Tensor, shown: Tensors | None) -> None:
    basic.check(holds, holds, ValueError, "An assertion of the exported model fails.")


@rule("full_with_tensor")
def _full_with_tensor(value: Number, shape: Sizes, dtype: DType) -> Tensor:
    return paddle.full(shape, value, dtype)


@rule("full", old="fill_constant: ShapeTensor|ShapeTensorList|shape ValueTensor|value")
def _full(shape: Sizes, value: Number, dtype: DType, str_value: str = "") -> Tensor:
    # The older format's number has only the precision of a float32.
    if str_value and isinstance(value, (int, float)):
        value = int(str_value) if str_value.lstrip("-").isdecimal() else float(str_value)
    if dtype.kind == "int" and isinstance(value, float):
        value = int(min(max(value, -(2**63)), 2**63 - 1))
    return paddle.full(shape, value, dtype)


@rule("full_like", old="fill_any_like fill_zeros_like: X")
def _full_like(x: Tensor, value: Number = 0, dtype: DType | None = None) -> Tensor:
    return _full(x.shape, value, dtype or x.dtype)


@rule("empty", old="empty: ShapeTensor|ShapeTensorList|shape")
def _empty(shape: Sizes, dtype: DType) -> Tensor:
    return paddle.zeros(shape, dtype)


@rule("empty_like")
def _empty_like(x: Tensor, dtype: DType | None = None) -> Tensor:
    return paddle.zeros_like(x, dtype)


@rule("full_batch_size_like", old="fill_constant_batch_size_like: Input")
def _full_batch(
    x: Tensor, shape: Sizes, dtype: DType, value: Number, input_dim_idx: int, output_dim_idx: int
) -> Tensor:
    shape[output_dim_idx] = x.shape[input_dim_idx]
    return _full(shape, value, dtype)


@rule("full_int_array")
def _full_int_array(value: Ints, dtype: DType) -> Tensor:
    return paddle.to_tensor(np.array(value, dtype.numpy))


# Older files keep a list for each dtype, and fill one.
@rule("assign_value", old="assign_value: output=-")
def _assign_value(
    output: Tensor | None,
    shape: Ints,
    dtype: DType,
    values: list[Any] | None,
    fp32_values: list[Any] | None,
    fp64_values: list[Any] | None,
    int32_values: list[Any] | None,
    int64_values: list[Any] | None,
    bool_values: list[Any] | None,
) -> Tensor:
    given = values or fp32_values or fp64_values or int32_values or int64_values or bool_values
    return paddle.to_tensor(np.array(given or []).astype(dtype.numpy).reshape(shape))


@rule("shape", old="shape: Input")
def _shape(x: Tensor) -> Tensor:
    return _shape64(x).astype("int32")


@rule("shape64", old="shape64: Input")
def _shape64(x: Tensor) -> Tensor:
    sizes = [paddle.full([1], size, "int64") for size in x.shape]
    return paddle.concat(sizes) if sizes else paddle.zeros([0], "int64")


@rule("numel", old="size: Input")
def _numel(x: Tensor) -> Tensor:
    return paddle.full([], x.size, "int64")


@rule("is_empty", old="is_empty")
def _is_empty(x: Tensor) -> Tensor:
    return _numel(x) == 0


@rule("arange")
def _arange(start: Number, end: Number, step: Number, dtype: DType) -> Tensor:
    return paddle.arange(start, end, step, dtype)


@rule("", old="range: Start End Step like=Start")
def _range(start: Number, end: Number, step: Number, like: Tensor) -> Tensor:
    return paddle.arange(start, end, step, like.dtype)


@rule("linspace", old="linspace: Start Stop Num")
def _linspace(start: Number, stop: Number, number: Size, dtype: DType) -> Tensor:
    return paddle.linspace(start, stop, number, dtype)


@rule("eye", old="eye: num_rows num_columns")
def _eye(num_rows: Size, num_columns: Size, dtype: DType) -> Tensor:
    is_square = isinstance(num_columns, int) and num_columns < 0
    return paddle.eye(num_rows, None if is_square else num_columns, dtype)


@rule("one_hot", old="one_hot_v2: X depth_tensor|depth")
def _one_hot(x: Tensor, num_classes: Size) -> Tensor:
    return F.one_hot(x, num_classes)


@rule("sequence_mask", old="sequence_mask: X MaxLenTensor|maxlen -> Y")
def _sequence_mask(x: Tensor, max_len: Size, out_dtype: DType) -> Tensor:
    is_longest = isinstance(max_len, int) and max_len < 0
    return F.sequence_mask(x, None if is_longest else max_len, out_dtype)


@rule("meshgrid", old="meshgrid")
def _meshgrid(inputs: Tensors) -> Tensors:
    return list(paddle.meshgrid(*inputs))


@rule("uniform", old="uniform_random: ShapeTensor|ShapeTensorList|shape")
def _uniform(shape: Sizes, min: Number, max: Number, dtype: DType, seed: int = 0) -> Tensor:
    return paddle.uniform(shape, dtype, 0, 1, seed) * (max - min) + min


@rule("gaussian", old="gaussian_random: ShapeTensor|ShapeTensorList|shape")
def _gaussian(shape: Sizes, mean: float, std: float, dtype: DType, seed: int = 0) -> Tensor:
    if seed:
        raise NotImplementedError("it has a seed of its own")
    return paddle.randn(shape, dtype) * std + mean


@rule("randint", old="randint: ShapeTensor|ShapeTensorList|shape")
def _randint(shape: Sizes, low: int, high: int, dtype: DType) -> Tensor:
    return paddle.randint(low, high, shape, dtype)


@rule("multinomial", old="multinomial")
def _multinomial(x: Tensor, num_samples: int = 1, replacement: bool = False) -> Tensor:
    return paddle.multinomial(x, num_samples, replacement)


@rule("bernoulli", old="bernoulli")
def _bernoulli(x: Tensor) -> Tensor:
    return paddle.bernoulli(x)
