"""Making tensors from numbers, shapes and other tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np

from oarlock.eager.core import basic, conversion, numbers, operands
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.modes import defaults, mode, no_grad
from oarlock.eager.core.operands import as_shape, as_size
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import (
    ShapeLike,
    as_dtype_or,
    coordinates,
    is_literal,
    loose_sizes,
    replaced,
)
from oarlock.eager.ops.public import write_out
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.dtypes import DType, DTypeLike
from oarlock.ir.sizes import size_max

__tracer_trusts__ = True
__all__ = [
    "arange", "as_tensor", "asarray", "assign", "cast", "clone", "empty", "empty_like", "eye",
    "full", "full_like", "linspace", "logspace", "meshgrid", "ones", "ones_like", "to_tensor",
    "zeros", "zeros_like",
]  # fmt: skip
_Real = float | np.integer[Any] | np.floating[Any] | Tensor
to_tensor = conversion.to_tensor


def as_tensor(data: object, dtype: DTypeLike | None = None, device: PlaceLike = None) -> Tensor:
    """Return a new leaf tensor with a copy of `data`."""
    return to_tensor(data, dtype, device)


def asarray(
    obj: object,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike = None,
    copy: bool | None = None,
) -> Tensor:
    """Return `obj` as a tensor: `obj` itself if it is a fitting one, unless `copy` is true."""
    if (
        isinstance(obj, Tensor)
        and not copy
        and as_dtype_or(dtype, obj.dtype) is obj.dtype
        and as_device(device or obj._device) is obj._device
    ):
        return obj
    if copy is False:
        raise ValueError("This data cannot become such a tensor without a copy. Leave copy out.")
    return to_tensor(obj, dtype, device)


@takes_changing_numbers
def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return a tensor filled with one value. Integers too take the default float dtype."""
    value = float(fill_value) if isinstance(fill_value, str) else fill_value
    kind = value.dtype.kind if isinstance(value, Tensor) else numbers.number_kind(value)
    dtype = as_dtype_or(
        dtype, operands.default_dtype(kind if kind in ("bool", "complex") else "float")
    )
    if type(value) in (bool, int, float, complex):
        return basic.full(as_shape(shape), value, dtype, as_device(device))
    element = basic.reshape(to_tensor(value, dtype, as_device(device)), ())
    return basic.broadcast(element, as_shape(shape))


@loose_sizes(0)
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return a tensor of zeros."""
    return full(shape, 0, dtype, device=device)


@loose_sizes(0)
def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return a tensor of ones."""
    return full(shape, 1, dtype, device=device)


@takes_changing_numbers
def full_like(
    x: Tensor,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return a tensor like `x`, filled with one value."""
    return full(x.sizes, fill_value, as_dtype_or(dtype, x.dtype), device=device or x._device)


def zeros_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None
) -> Tensor:
    """Return a tensor like `x`, of zeros."""
    return full_like(x, 0, dtype, device=device)


def ones_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None
) -> Tensor:
    """Return a tensor like `x`, of ones."""
    return full_like(x, 1, dtype, device=device)


# Unset memory would make the modes disagree.
empty, empty_like = zeros, zeros_like


def _bounds(values: Sequence[object], dtype: DType, device: Device) -> list[Tensor]:
    return [basic.reshape(to_tensor(value, dtype, device), ()) for value in values]


def _all_integers(values: Sequence[object]) -> bool:
    return all(
        (v.dtype.kind if isinstance(v, Tensor) else numbers.number_kind(v)) in ("int", "bool")
        for v in values
    )


def arange(
    start: _Real = 0,
    end: _Real | None = None,
    step: _Real = 1,
    dtype: DTypeLike | None = None,
    *,
    device: PlaceLike = None,
    name: str | None = None,
) -> Tensor:
    """Return the numbers from `start` up to but without `end`, `step` apart."""
    given = (0, start, step) if end is None else (start, end, step)
    is_whole = _all_integers(given)
    dtype = as_dtype_or(dtype, dtypes.int64 if is_whole else defaults.dtype)
    wide, device = dtypes.int64 if is_whole else dtypes.float64, as_device(device)
    first, last, stride = _bounds(given, wide, device)
    if is_literal(step, 0):
        raise ValueError("The step of arange cannot be zero.")
    if is_whole and type(step) is int:
        span = as_size(given[1]) - as_size(given[0])
        count = -((-span if step > 0 else span) // abs(step))
    elif all(isinstance(value, (int, float, np.floating)) for value in given):
        count = math.ceil((given[1] - given[0]) / step)
    else:
        stride = basic.check(stride, stride != 0, ValueError, "The step of arange cannot be zero.")
        steps = (first - last) // stride if is_whole else apply(p.floor, (first - last) / stride)
        count = as_size(basic.cast(-steps, dtypes.int64))
    return basic.cast(
        basic.cast(basic.iota(size_max(count, 0), device), wide) * stride + first, dtype
    )


def closed_range(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike | None = None,
    *,
    device: PlaceLike = None,
    name: str | None = None,
) -> Tensor:
    """Return the numbers from `start` up to and with `end`, `step` apart, by default as floats."""
    start, end = (0, start) if end is None else (start, end)
    last = (end - start) // step
    steps = arange(0, last + 1, 1, dtypes.float64, device=device)
    return basic.cast(steps * step + start, as_dtype_or(dtype, defaults.dtype))


def linspace(
    start: SupportsFloat,
    stop: SupportsFloat,
    num: SupportsIndex,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return `num` evenly spaced numbers from `start` to `stop`, both included."""
    count, device = as_size(num), as_device(device)
    first, last = _bounds((start, stop), dtypes.float64, device)
    position, gaps = basic.iota(count, device), size_max(count - 1, 1)
    values = basic.cast(position, dtypes.float64) * ((last - first) / gaps) + first
    return basic.cast(select(position == gaps, last, values), as_dtype_or(dtype, defaults.dtype))


def logspace(
    start: SupportsFloat,
    stop: SupportsFloat,
    num: SupportsIndex,
    base: SupportsFloat = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `base` to the power of each of ``linspace(start, stop, num)``."""
    powers = _bounds([base], dtypes.float64, defaults.device)[0] ** linspace(
        start, stop, num, dtypes.float64
    )
    return basic.cast(powers, as_dtype_or(dtype, defaults.dtype))


def eye(
    num_rows: SupportsIndex,
    num_columns: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return a matrix with ones on its diagonal and zeros elsewhere."""
    rows = as_size(num_rows)
    shape = (rows, rows if num_columns is None else as_size(num_columns))
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ArgumentError(f"A matrix cannot have the shape {list(shape)}.")
    row, column = (coordinates(shape, axis, as_device(device)) for axis in (0, 1))
    return basic.cast(row == column, as_dtype_or(dtype, defaults.dtype))


def meshgrid(*args: Any, indexing: str | None = "ij", name: str | None = None) -> list[Tensor]:
    """Return a grid for each vector, which varies along that vector's axis."""
    vectors = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if indexing not in (None, "ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', not {indexing!r}.")
    if any(vector.ndim > 1 for vector in vectors):
        raise ValueError("meshgrid takes vectors. Flatten the tensors first.")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [sizes.numel(vectors[axis].sizes) for axis in axes]
    return [
        basic.broadcast(basic.reshape(vector, replaced((1,) * len(axes), axis, shape[axis])), shape)
        for vector, axis in zip(vectors, axes)
    ]


def clone(x: Tensor, name: str | None = None) -> Tensor:
    """Return a copy, through which gradients flow."""
    return basic.copy(x)


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Return a copy converted to `dtype`."""
    result = basic.cast(x, dtypes.as_dtype(dtype))
    return basic.copy(x) if result is x else result


def assign(x: object, output: Tensor | None = None) -> Tensor:
    """Return a copy of `x`, or copy it into `output`. Python floats keep their 64 bits."""
    device = None if output is None else output._device
    if isinstance(x, Tensor):
        result = basic.copy(x)
    elif isinstance(x, numbers.GraphNumber) and not issubclass(x.python_type, np.generic):
        result = basic.copy(basic.reshape(x.tensor, (1,)))
    elif numbers.number_kind(x) and not isinstance(x, (np.generic, numbers.LateNumber)):
        result = conversion.as_tensor(np.array([x]), device)
    else:
        result = conversion.as_tensor(x if conversion.holds_tensors(x) else np.array(x), device)
    if output is None or not output.is_leaf or output.stop_gradient or not mode.grad_enabled:
        return write_out(result, output)
    # Nothing of the old values is left, so a leaf may take new ones, and their history if any.
    if result.stop_gradient:
        with no_grad():
            return write_out(result, output)
    output.stop_gradient = True
    return write_out(result, output)


def tensor(
    data: object,
    dtype: DTypeLike | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `to_tensor` of `data`, with PyTorch's names for the arguments."""
    return to_tensor(data, dtype, device, not requires_grad)
