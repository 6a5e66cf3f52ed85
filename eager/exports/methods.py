"""The methods of `Tensor` that build on the tensor functions. Importing this adds all."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.autodiff import interface  # noqa: F401
from oarlock.eager.core import (
    basic,
    conversion,
    places,
    printing,  # noqa: F401
    views,
)
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.places import Place, PlaceLike, as_device
from oarlock.eager.core.recorder import assign_field, call_user_code
from oarlock.eager.core.tensor import Tensor, attribute, method
from oarlock.eager.exports import functions, linalg, memory_methods, pickling  # noqa: F401
from oarlock.eager.ops import (
    creation,
    in_place,
    indexing,  # noqa: F401
    matrices,
    scattering,
    shapes,
)
from oarlock.eager.ops.arithmetic import Operand
from oarlock.eager.ops.helpers import ShapeLike, as_dtype_or, coordinates, loose_sizes
from oarlock.executor.devices import CPU
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike

__tracer_trusts__ = True

# Functions whose first argument is no tensor, or whose name means something else on a tensor.
_NOT_METHODS = """
    add_n arange as_tensor asarray block_diag broadcast_shape broadcast_shapes broadcast_tensors
    cartesian_prod cat column_stack complex concat concatenate dstack einsum empty eye
    full gaussian hstack linspace log_normal logspace meshgrid multi_dot multiplex normal ones
    rand randint randn randperm range row_stack stack standard_normal to_tensor tril_indices
    triu_indices uniform vstack zeros
"""
# A method converts to each dtype, under that dtype's name and under PyTorch's.
_CASTS = {dtype.name: dtype.name for dtype in dtypes.ALL} | {
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}


@attribute
def T(self: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return basic.transpose(self, range(self.ndim)[::-1])


@attribute
def mT(self: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    return shapes.matrix_transpose(self)


@attribute
def is_cuda(self: Tensor) -> bool:
    """Whether the data is on a GPU."""
    return self._device is not CPU


@attribute
def device(self: Tensor) -> Place:
    """The device that holds the data."""
    return self.place


@method
def detach(self: Tensor) -> Tensor:
    """Return a tensor with the same memory and no history."""
    return views.alias(self)


@method
def clone(self: Tensor) -> Tensor:
    """Return a copy, through which gradients flow."""
    return basic.copy(self)


@method
def astype(self: Tensor, dtype: dtypes.DTypeLike) -> Tensor:
    """Return this tensor converted to `dtype`; as in Paddle, itself if it is already so."""
    return basic.cast(self, dtypes.as_dtype(dtype))


@method
def dim(self: Tensor) -> int:
    """Return the number of axes."""
    return self.ndim


@method
def element_size(self: Tensor) -> int:
    """Return the number of bytes in one element."""
    return self.dtype.itemsize


@method
def is_contiguous(self: Tensor) -> bool:
    """Return whether the elements lie in their storage in order and without gaps."""
    return self._view is None or self._view.is_contiguous


@method
def contiguous(self: Tensor) -> Tensor:
    """Return this tensor if it is contiguous, or else a copy."""
    return self if is_contiguous(self) else basic.copy(self)


@method
def to(
    self: Tensor,
    *targets: Any,
    device: PlaceLike = None,
    dtype: DTypeLike | None = None,
    blocking: bool | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    other: Tensor | None = None,
) -> Tensor:
    """Return this tensor on a device, in a dtype, or like another; itself if it is already so."""
    for target in (*targets, other):
        if isinstance(target, Tensor):
            device, dtype = target._device, target.dtype
        elif isinstance(target, Place) or str(target).lower().startswith(("cpu", "gpu", "cuda")):
            device = target
        elif target is not None and not isinstance(target, bool):
            dtype = target
    result = basic.cast(self, as_dtype_or(dtype, self.dtype))
    result = conversion.to_device(result, as_device(device or self._device))
    return basic.copy(self) if copy and result is self else result


@method
def cpu(self: Tensor) -> Tensor:
    """Return this tensor on the CPU."""
    return conversion.to_device(self, CPU)


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """Return this tensor on a GPU."""
    return to(self, places.CUDAPlace(device_id or 0))


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """Return this tensor in the dtype of `other`."""
    return basic.cast(self, other.dtype)


@method
def new_full(
    self: Tensor,
    size: ShapeLike,
    fill_value: Any,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike = None,
) -> Tensor:
    """Return a tensor filled with one value, by default of this dtype and device."""
    return creation.full(
        size, fill_value, as_dtype_or(dtype, self.dtype), device=device or self._device
    )


@method
@loose_sizes(1)
def new_zeros(self: Tensor, size: ShapeLike, **like: Any) -> Tensor:
    """Return zeros, by default of this dtype and device."""
    return new_full(self, size, 0, **like)


@method
@loose_sizes(1)
def new_ones(self: Tensor, size: ShapeLike, **like: Any) -> Tensor:
    """Return ones, by default of this dtype and device."""
    return new_full(self, size, 1, **like)


@method
@takes_changing_numbers
def fill_(self: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`."""
    if isinstance(value, (list, tuple)):
        raise TypeError("fill_() takes one number. For several values, use copy_().")
    return in_place.fill(self, creation.full_like(self, value))


@method
def zero_(self: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_(self, 0)


@method
def copy_(self: Tensor, other: Tensor, blocking: bool = True, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, converted to this shape, dtype and device."""
    values = basic.broadcast(to(other, self), self.sizes)
    is_parameter = self.is_leaf and not self.stop_gradient
    return in_place.fill(self, values) if is_parameter else views.overwrite(self, values)


@method
def fill_diagonal_(
    self: Tensor, value: Operand, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Tensor:
    """Set a diagonal to `value`. With `wrap` it starts again in a tall matrix."""
    row, *others = (coordinates(self.sizes, axis, self._device) for axis in range(self.ndim))
    row = row % (self.sizes[1] + 1) if wrap else row
    on_diagonal = functools.reduce(operator.and_, [other == row + offset for other in others])
    filled = scattering.masked_fill(self, on_diagonal, value)
    return in_place.fill(self, filled) if self.is_leaf else views.overwrite(self, filled)


@method
def fill_diagonal_tensor(
    self: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """Return a copy with `y` in place of a diagonal."""
    return matrices.fill_diagonal_tensor(self, y, offset, dim1, dim2)


@method
def fill_diagonal_tensor_(self: Tensor, y: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Put `y` in place of a diagonal."""
    return views.overwrite(self, matrices.fill_diagonal_tensor(self, y, *args, **kwargs))


@method
def detach_(self: Tensor) -> Tensor:
    """Forget this tensor's history, and return it."""
    for field, value in (
        ("_view", views.alias(self)._view),
        ("_edge", None),
        ("_stop_gradient", True),
    ):
        assign_field(self, field, value)
    return self


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Choose whether gradients are tracked, and return this tensor."""
    self.stop_gradient = not requires_grad
    return self


@method
def gradient(self: Tensor) -> np.ndarray | None:
    """Return `grad` as a NumPy array, or None."""
    grad = self.grad
    return None if grad is None else grad.numpy()


@method
def apply(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Return ``func(self)``, for a tensor that wants no gradient."""
    if not self.stop_gradient:
        raise RuntimeError("apply() is for a tensor that wants no gradient. Call the function.")
    return call_user_code(func, self)


@method
def apply_(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Like `apply`, but writes the result to this tensor."""
    return views.overwrite(self, apply(self, func))


@method
def random_(self: Tensor, low: int = 0, to: int | None = None) -> Tensor:
    """Fill this tensor with integers from ``[low, to)``; by default, up to what its dtype holds."""
    if to is None and self.dtype.kind == "float":
        to = 2 ** (dtypes.float_limits(self.dtype).nmant + 1)
    elif to is None:
        to = 2 if self.dtype is dtypes.bool_ else min(np.iinfo(self.dtype.numpy).max + 1, 2**62)
    return in_place.fill(self, functions.randint_like(self, low, to, dtypes.int64))


def _set_data(self: Tensor, new: Tensor) -> None:
    with ModeContext("grad_enabled", False):
        views.become(self, views.alias(new))


def _set_requires_grad(self: Tensor, wanted: bool) -> None:
    requires_grad_(self, wanted)


def _requires_grad(self: Tensor) -> bool:
    """The opposite of `stop_gradient`."""
    return not self.stop_gradient


def _cast_method(dtype: str) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return basic.cast(self, dtypes.as_dtype(dtype))

    cast.__doc__ = f"Return this tensor as {dtype}; itself if it is already so."
    return cast


_OTHERS: dict[str, Any] = {
    **{name: _cast_method(dtype) for name, dtype in _CASTS.items()},
    "data": property(views.alias, _set_data, doc="This tensor's memory, without its history."),
    "requires_grad": property(_requires_grad, _set_requires_grad),
    "itemsize": property(element_size, doc="The number of bytes in one element."),
    "ndimension": dim,
    "new_empty": new_zeros,
    "split_with_sizes": functions.split,
    "repeat": functions.tile,
}
for _name, _function in (vars(linalg) | vars(functions) | _OTHERS).items():
    if _name[0] != "_" and _name not in _NOT_METHODS.split() and not hasattr(Tensor, _name):
        setattr(Tensor, _name, _function)
