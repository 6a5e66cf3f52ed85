"""Turning what users pass (numbers, arrays, axes, shapes) into what primitives take."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.eager.core import basic, conversion, dispatch, numbers
from oarlock.eager.core.modes import defaults, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import KIND_RANK, DType
from oarlock.ir.errors import AxisError, locate, user_line
from oarlock.ir.sizes import Dim, Shape, Size

__tracer_trusts__ = True

# A tensor, a NumPy array, or a number of any sort (see `numbers.number_kind`).
Operand = Any


def is_operand(value: object) -> bool:
    """Return whether an arithmetic operator of `Tensor` takes `value`."""
    return isinstance(value, (float, int, Tensor, np.ndarray)) or bool(numbers.number_kind(value))


def default_dtype(kind: str) -> DType:
    """Return the dtype that a Python number of this kind becomes."""
    if kind == "complex":
        return dtypes.complex_dtype(defaults.dtype)
    return defaults.dtype if kind == "float" else numbers.PYTHON_DTYPES[kind]


def promote(*values: Operand, at_least: str = "bool") -> list[Tensor]:
    """Return the operands as tensors of one dtype, which is of the kind `at_least` or a higher one.

    Numbers, and 0-d tensors beside larger ones, count only when they are of a higher kind.
    """
    first = values[0]
    if isinstance(first, Tensor) and len(values) == 2:
        second, dtype = values[1], first._type.dtype
        if dtype.kind == "float" and at_least != "complex":
            if type(second) is float or type(second) is int:
                return [first, basic.scalar(second, dtype, first._storage.device)]
            if isinstance(second, Tensor) and second._type.dtype is dtype:
                return [first, second]
    if len(values) == 2 and type(first) in (float, int) and isinstance(values[1], Tensor):
        dtype = values[1]._type.dtype
        if dtype.kind == "float" and at_least != "complex":
            return [basic.scalar(first, dtype, values[1]._storage.device), values[1]]
    device = next((x._device for x in values if isinstance(x, Tensor)), defaults.device)
    items = [
        x if isinstance(x, Tensor) or numbers.number_kind(x) else conversion.as_tensor(x, device)
        for x in values
    ]
    tensors = [x for x in items if isinstance(x, Tensor)]
    leading = [x.dtype for x in tensors if x.ndim] or [x.dtype for x in tensors] or [dtypes.bool_]
    dtype = leading[0]
    for other in leading:
        dtype = dtypes.promote(dtype, other)
    for tensor in tensors:
        if KIND_RANK[tensor.dtype.kind] > KIND_RANK[dtype.kind]:
            dtype = dtypes.promote(dtype, tensor.dtype)
    kind = max(
        [numbers.number_kind(x) or at_least for x in (*items, None)], key=KIND_RANK.__getitem__
    )
    if KIND_RANK[kind] > KIND_RANK[dtype.kind]:
        dtype = dtypes.complex_dtype(dtype) if dtype.kind == "float" else default_dtype(kind)
    return [
        basic.cast(x, dtype)
        if isinstance(x, Tensor)
        else numbers.number_as_tensor(x, dtype, device)
        for x in items
    ]


def as_axis(axis: Any, ndim: int) -> int:
    """Return an axis in ``[0, ndim)``. A 0-d tensor takes 0 and -1, as in Paddle."""
    axis, count = operator.index(axis), max(ndim, 1)
    if not -count <= axis < count:
        message = (
            f"Axis {axis} is out of range for a tensor with {ndim} axes. "
            f"It must lie in [{-count}, {count})."
        )
        raise locate(AxisError(message), user_line())
    return axis % count


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Return the axes to reduce over, ascending. None and an empty list mean all of them."""
    if isinstance(axes, Tensor):
        axes = axes.tolist()
    listed = [] if axes is None else list(axes) if isinstance(axes, Iterable) else [axes]
    found = sorted(as_axis(axis, ndim) for axis in listed)
    if len(set(found)) != len(found):
        raise locate(ValueError(f"The axes {listed} name one axis twice."), user_line())
    return tuple(found) if found and ndim else tuple(range(ndim))


def as_size(value: Any) -> Size:
    """Return an integer of any sort as a size. While recording, a tensor gives a `Dim`."""
    if type(value) is int or isinstance(value, Dim):
        return value
    if isinstance(value, numbers.LateNumber) and value.dim is not None:
        return value.dim
    if isinstance(value, numbers.GraphNumber):
        value = value.tensor
    if isinstance(value, Tensor) and mode.recorder is not None and value.dtype.kind == "int":
        if mode.recorder.known_array(value) is not None:
            return int(value)
        size = Dim.fresh()
        number = basic.cast(basic.reshape(value, ()), dtypes.int64)
        dispatch.apply(p.read_size, number, new_sizes=(size,))
        return size
    if isinstance(value, Tensor) and value.dtype.kind == "bool":
        raise locate(TypeError("A size must be an integer, not a bool tensor."), user_line())
    return operator.index(value)


def as_shape(shape: Any) -> Shape:
    """Return a list of sizes, a vector of them, or one size, as a tuple of sizes."""
    is_one = shape.ndim == 0 if isinstance(shape, (Tensor, np.ndarray)) else False
    if is_one or numbers.number_kind(shape):
        return (as_size(shape),)
    return tuple(map(as_size, shape))
