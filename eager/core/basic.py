"""Thin forms of the primitives, for arguments that are already checked and normalised.

Gradient rules and the public tensor functions are built from these.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from oarlock.eager.core import dispatch, views
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.reference.elementwise import as_scalar
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType, float32, int64
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.sizes import Dim, Shape, Size, numel, same_shape
from oarlock.ir.specialise import broadcast_axes, is_broadcast_known

__tracer_trusts__ = True


def full(
    shape: Sequence[Size], value: complex | Dim, dtype: DType, device: Device | None = None
) -> Tensor:
    """Return a tensor filled with one number."""
    return dispatch.create(p.full, device, shape=tuple(shape), value=value, dtype=dtype)


def full_like(x: Tensor, value: complex | Dim) -> Tensor:
    """Return a tensor of the type and device of `x`, filled with one number."""
    return full(x._type.shape, value, x._type.dtype, x._storage.device)


def scalar(value: complex | Dim, dtype: DType, device: Device) -> Tensor:
    """Return a 0-d tensor; cheaper than `full`."""
    # -0.0 equals 0.0, so it must stay out of the cache.
    is_recorded = mode.recorder is not None
    if is_recorded or isinstance(value, Dim) or (value == 0 and math.copysign(1, value.real) < 0):
        return full((), value, dtype, device)
    array, type = _cached_scalar(value, dtype, device)
    return Tensor._new(Storage(array, device, True), type)


@functools.lru_cache(1024)
def _cached_scalar(value: complex, dtype: DType, device: Device) -> tuple[Array, TensorType]:
    return device.put(as_scalar(value, dtype)), TensorType((), dtype)


def iota(size: Size, device: Device | None = None) -> Tensor:
    """Return the int64 vector 0, 1, ..., size - 1."""
    return dispatch.create(p.iota, device, size=size)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Return `x` in `dtype`: `x` itself if it has it."""
    return x if x._type.dtype is dtype else dispatch.apply(p.cast, x, dtype=dtype)


def widen(x: Tensor) -> Tensor:
    """Return `x` in float32 if it is narrower, so that a formula is rounded only once."""
    return cast(x, float32) if x._type.dtype.is_narrow else x


def conj(x: Tensor) -> Tensor:
    """Return the complex conjugate: `x` itself if it is real."""
    return dispatch.apply(p.conj, x) if x._type.dtype.kind == "complex" else x


def parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the real and the imaginary part of a complex tensor, as new tensors."""
    return cast(x, dtypes.real_dtype(x.dtype)), dispatch.apply(p.imag, x)


def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """Return ``real + imag * 1j``, keeping the sign of each zero."""
    return dispatch.apply(p.complex_, real, imag)


def copy(x: Tensor) -> Tensor:
    """Return `x` in a storage of its own. The array is copied only if either is written to."""
    return dispatch.apply(p.reshape, x, shape=x._type.shape)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return a view of this shape, in which -1 has no special meaning."""
    return views.view(x, p.reshape, shape=tuple(shape))


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Return a view with the axes in this order."""
    return views.view(x, p.transpose, axes=tuple(axes))


def matrix_transpose(x: Tensor) -> Tensor:
    """Return a view with the last two axes swapped."""
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def narrow(x: Tensor, axis: int, start: Size, count: Size, step: int = 1) -> Tensor:
    """Return a view of `count` positions along one axis."""
    return views.view(x, p.slice_, **_along(x._type.shape, axis, start, count, step))


def section(x: Tensor, axis: int, start: Size, count: Size) -> Tensor:
    """Return what `narrow` does, but in a storage of its own."""
    return dispatch.apply_many(p.slice_, (x,), _along(x._type.shape, axis, start, count, 1))[0]


@functools.lru_cache(1024)
def _along(shape: Shape, axis: int, start: Size, count: Size, step: int) -> Attributes:
    starts, steps, counts = [0] * len(shape), [1] * len(shape), list(shape)
    steps[axis], counts[axis] = step, count
    place = (*starts[:axis], start, *starts[axis + 1 :])
    return {"starts": place, "steps": tuple(steps), "shape": tuple(counts)}


def reverse(x: Tensor, axis: int) -> Tensor:
    """Return a view with one axis reversed."""
    return narrow(x, axis, x.sizes[axis] - 1, x.sizes[axis], -1)


def broadcast(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `x` repeated to `shape`, in a storage of its own."""
    return dispatch.apply(p.broadcast, x, shape=tuple(shape))


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Return `x` summed over the axes along which `shape` was broadcast to give it."""
    wide = x._type.shape
    if same_shape(wide, shape):
        return x
    if not is_broadcast_known(wide, shape):
        return dispatch.apply(p.sum_to, x, shape=shape)
    axes = broadcast_axes(wide, shape)
    total = dispatch.apply(p.reduce_sum, x, axes=axes, keepdim=len(wide) == len(shape))
    return total if same_shape(total._type.shape, shape) else reshape(total, shape)


def all_true(mask: Tensor) -> Tensor:
    """Return a 0-d bool tensor that says whether every element of `mask` is true."""
    failures = cast(dispatch.apply(p.invert, mask), int64)
    return sum_to(failures, ()) == 0


def check(x: Tensor, ok: Tensor, error: type[Exception], message: str) -> Tensor:
    """Return `x`, but raise ``error(message)`` unless `ok`, broadcast to it, all holds."""
    return dispatch.apply(p.check, x, ok, error=error, message=message)


def checked_index(
    index: Tensor,
    size: Size,
    *,
    wrap: bool = True,
    error: type[Exception] = IndexError,
    what: str = "index",
) -> Tensor:
    """Return `index` as int64 in ``[0, size)``, ready for gather and scatter, or raise."""
    return dispatch.apply(p.checked_index, index, size=size, wrap=wrap, error=error, what=what)


def true_positions(mask: Tensor) -> list[Tensor]:
    """Return, for each axis of a bool tensor, the coordinates of its true elements."""
    flat = reshape(mask, (numel(mask.sizes),))
    position = dispatch.apply(p.nonzero, flat, new_sizes=(Dim.fresh(),))
    coordinates = []
    for size in reversed(mask.sizes[1:]):
        divisor = scalar(size, position.dtype, position._device)
        coordinates.append(dispatch.apply(p.remainder, position, divisor))
        position = dispatch.apply(p.floor_divide, position, divisor)
    return [position, *reversed(coordinates)]


def store(x: Tensor, new: Tensor, only_if: Tensor | None = None) -> None:
    """Give `x` the values of `new`, unseen by the tape, unless the flag `only_if` is false."""
    new = cast(new, x._type.dtype)
    views.assign(x, new if only_if is None else dispatch.apply(p.where, only_if, new, x))
