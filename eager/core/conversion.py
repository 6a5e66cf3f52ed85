"""Tensors from Python and NumPy data."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.eager.core import basic, dispatch, numbers, operands, places, tape, views
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor, method
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType, DTypeLike
from oarlock.ir.graph import Literal
from oarlock.ir.sizes import shapes_differ, show_shape

__tracer_trusts__ = True


@takes_changing_numbers
def to_tensor(
    data: object,
    dtype: DTypeLike | None = None,
    place: PlaceLike = None,
    stop_gradient: bool = True,
) -> Tensor:
    """Return a new leaf tensor with a copy of `data`: a number, nested lists, an array or a tensor.

    Python floats take the default dtype. NumPy's uint16 is read as the bits of bfloat16.

    >>> to_tensor([[1, 2]]).shape
    [1, 2]
    """
    device = data._device if isinstance(data, Tensor) and place is None else places.as_device(place)
    with ModeContext("grad_enabled", False):
        result = as_tensor(data, device, None if dtype is None else dtypes.as_dtype(dtype))
        result = to_device(result, device)
        if result is data or result._view is not None:
            result = basic.copy(result)
    result._stop_gradient = bool(stop_gradient)
    return result


def as_tensor(data: Any, device: Device | None = None, dtype: DType | None = None) -> Tensor:
    """Return `data` as a tensor, with its history: `data` itself if it is one of that dtype."""
    device = places.as_device(device)
    if isinstance(data, Tensor):
        result = data
    elif isinstance(data, numbers.LateNumber):
        result = data.as_tensor(dtype or operands.default_dtype(data.kind), device)
    elif holds_tensors(data):
        items = [as_tensor(item, device, dtype) for item in data]
        rows = [basic.reshape(item, (1, *item.sizes)) for item in operands.promote(*items)]
        result = dispatch.apply(p.concat, *rows, axis=0)
    elif hasattr(data, "__cuda_array_interface__"):
        array = device.put(data)
        with device.activate():
            result = dispatch.from_array(array.copy(), device)
    else:
        array = _as_array(data, dtype)
        if mode.recorder is None:
            result = dispatch.from_array(device.put(array), device)
        else:
            result = dispatch.create(p.constant, device, literal=Literal(array))
    return basic.cast(result, dtype or result.dtype)


def holds_tensors(data: object) -> bool:
    """Return whether `data` is, or has in its nested lists, a tensor or a late number."""
    if not isinstance(data, (list, tuple)):
        return isinstance(data, (Tensor, numbers.LateNumber))
    return not set(map(type, data)) <= {int, float, bool} and any(map(holds_tensors, data))


def _as_array(data: object, dtype: DType | None) -> np.ndarray:
    array = np.array(data, order="C")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise ArgumentError(
            f"A tensor cannot be made from this {type(data).__name__}, which holds {array.dtype}. "
            "Give numbers, nested lists of equal length, or a numeric array."
        )
    if array.dtype == np.uint16:
        return array.view(dtypes.bfloat16.numpy)
    if array.dtype.kind == "u" and array.dtype != np.uint8:
        return array.astype(np.int64)
    if array.dtype.kind in "fc" and array.dtype.itemsize >= 8:
        if dtype is None and not isinstance(data, (np.ndarray, np.generic)):
            dtype = operands.default_dtype("float" if array.dtype.kind == "f" else "complex")
        if dtype is not None and dtype.kind == dtypes.as_dtype(array.dtype).kind:
            with np.errstate(over="ignore"):
                return array.astype(dtype.numpy, copy=False)
    return array


@method
def set_value(self: Tensor, value: object) -> None:
    """Replace the values by those of an array or tensor of the same shape and dtype."""
    is_typed = isinstance(value, (Tensor, np.ndarray))
    new = to_tensor(value, None if is_typed else self.dtype, self._device)
    if new.dtype is not self.dtype or shapes_differ(new.sizes, self.sizes):
        raise NotSameTypeError(
            f"set_value() needs {self.dtype.name} values of shape {show_shape(self.sizes)}, but "
            f"got {new.dtype.name} of shape {show_shape(new.sizes)}. Reshape or convert them first."
        )
    views.assign(self, new)


class NotSameTypeError(ValueError, AssertionError):
    """`set_value` was given another shape or dtype."""


def to_device(x: Tensor, device: Device) -> Tensor:
    """Return `x` on `device`, with gradients flowing back: `x` itself if it is there."""
    if x._device is device:
        return x
    result = dispatch.from_array(device.put(x._array("Moving to another device")), device)
    edge = x._history() if mode.grad_enabled else None
    if edge is not None:
        source = x._device
        tape.attach(tape.MappingNode(edge, lambda grad: to_device(grad, source)), [result])
    return result


@method
def __init__(
    self: Tensor, data: object = (), dtype: DTypeLike | None = None, place: PlaceLike = None
) -> None:
    new = to_tensor(data, dtype, place)
    self._storage, self._view, self._type = new._storage, new._view, new._type
    self._edge, self._stop_gradient = None, True
