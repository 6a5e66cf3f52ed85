"""The methods of `Tensor` that show or change where its elements lie, and what kind it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import basic, conversion, views
from oarlock.eager.core.modes import ModeContext, forbid_tracing
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor, attribute, method
from oarlock.eager.ops import joining, shapes
from oarlock.executor.devices import CPU, Array

__tracer_trusts__ = True


def _laid_out(x: Tensor, request: str) -> Array:
    """Return the array of `x` in a storage that is contiguous and its own."""
    forbid_tracing(request)
    x._array(request)
    x._storage.own()
    return x._array(request)


def _contiguous_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _address(array: Any) -> int:
    return array.ctypes.data if hasattr(array, "ctypes") else array.data.ptr


@method
def stride(self: Tensor, dim: int | None = None) -> Any:
    """Return how many elements apart neighbours lie in memory: along each axis, or along `dim`."""
    if self.is_contiguous():
        steps = _contiguous_strides(self.shape)
    else:
        steps = [step // self.dtype.itemsize for step in _laid_out(self, "stride()").strides]
    return steps if dim is None else steps[dim]


@attribute
def strides(self: Tensor) -> list[int]:
    """How many elements apart neighbours lie in memory, along each axis."""
    return stride(self)


@attribute
def offset(self: Tensor) -> int:
    """How many bytes into the memory of its base this tensor starts."""
    if self._view is None:
        return 0
    return _address(_laid_out(self, "offset")) - _address(self._storage.data)


@method
def data_ptr(self: Tensor) -> int:
    """Return the address of the first element. From now on the memory stays where it is."""
    array = _laid_out(self, "data_ptr()")
    self._storage.exported = True
    return _address(array)


@method
def get_device(self: Tensor) -> int:
    """Return the number of the GPU that holds the data, or -1 for the CPU."""
    return -1 if self._device is CPU else int(self._device.name.partition(":")[2])


@method
def is_dense(self: Tensor) -> bool:
    """Return True: every tensor stores all its elements."""
    return True


@method
def is_sparse(self: Tensor) -> bool:
    """Return False: no tensor is sparse, or spread over several processes."""
    return False


@method
def set_(
    self: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Make this tensor a view of the memory of `source`; without one, an empty tensor."""
    if source is None:
        return views.become(self, basic.full((0,), 0, self.dtype, self._device))
    new = source.detach()
    if shape is not None or stride is not None or offset:
        sizes = source.shape if shape is None else list(shape)
        new = shapes.as_strided(new, sizes, stride or _contiguous_strides(sizes), offset)
    return views.become(self, new)


@method
def resize_(
    self: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None
) -> Tensor:
    """Give this tensor another shape, keeping its first elements. Any new ones are zero."""
    flat, count = shapes.flatten(self), math.prod(shape)
    if count > flat.shape[0]:
        zeros = basic.full((count - flat.shape[0],), 0, self.dtype, self._device)
        flat = joining.concat([flat, zeros])
    return views.become(self, basic.reshape(flat[:count], shape))


class DenseTensor:
    """What `Tensor.get_tensor` gives: a tensor's data, behind Paddle's older interface."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def set(self, array: np.ndarray, place: PlaceLike = None) -> None:
        """Replace the data, whose shape, dtype and device may change."""
        with ModeContext("grad_enabled", False):
            views.become(
                self._tensor, conversion.to_tensor(array, place=place or self._tensor._device)
            )

    def shape(self) -> list[int]:
        """Return the size of each axis."""
        return list(self._tensor.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._tensor.__array__(dtype, copy)


@method
def get_tensor(self: Tensor) -> DenseTensor:
    """Return the data behind Paddle's older interface."""
    return DenseTensor(self)


method(stride, "get_strides")
for _name in ("is_dist", "is_selected_rows", "is_sparse_coo", "is_sparse_csr"):
    method(is_sparse, _name)
