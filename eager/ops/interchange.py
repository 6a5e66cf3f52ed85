"""Sharing a tensor's memory with other libraries: DLPack, CUDA arrays and NumPy."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple, cast

import numpy as np

from oarlock.eager.core import dispatch
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor, method
from oarlock.eager.core.view_steps import TensorView
from oarlock.eager.ops import creation
from oarlock.executor.devices import CPU, Array, Device, gpu
from oarlock.ir import dtypes

__tracer_trusts__ = True

# Device types: plain and pinned host memory; a GPU's own and managed memory. Then two type codes.
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)
_DLPACK_UNSIGNED, _DLPACK_BFLOAT = 1, 4


def _exported(x: Tensor, request: str) -> Any:
    """Return the array of `x`, which from now on is written in place and never replaced."""
    x._array(request)
    with x._device.activate():  # The device must not rely on what it knew of the content.
        x._storage.own()
    x._storage.exported = True
    return x._array(request)


@method
def __dlpack__(self: Tensor, **options: Any) -> Any:
    if not self.stop_gradient:
        raise BufferError("A tensor that wants gradients cannot be exported. Export its detach().")
    array = _exported(self, "DLPack")
    if self._device is CPU and self.dtype is dtypes.bfloat16:
        # NumPy cannot name this dtype, so its bits go, and the capsule is relabelled.
        capsule = array.view(np.uint16).__dlpack__(**options)
        _Capsule(capsule).type_code().value = _DLPACK_BFLOAT
        return capsule
    # The consumer must wait for our stream, and not for the caller's.
    with self._device.activate():
        return array.__dlpack__(**options)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    return self._array("DLPack").__dlpack_device__()


def _cuda_array_interface(self: Tensor) -> dict[str, Any]:
    if self._device is CPU:
        raise AttributeError("A tensor on the CPU has no __cuda_array_interface__.")
    array = _exported(self, "__cuda_array_interface__")
    with self._device.activate():
        return array.__cuda_array_interface__


method(property(_cuda_array_interface), "__cuda_array_interface__")


def to_dlpack(x: Tensor) -> Any:
    """Return a DLPack capsule that shares the memory of `x`."""
    return __dlpack__(x.detach())


class _Capsule(NamedTuple):
    """A bare capsule, as NumPy and CuPy want it offered."""

    capsule: Any

    def __dlpack__(self, **_: object) -> Any:
        return self.capsule

    def _address(self) -> int:
        """Return the address of the device, which the rank and the dtype follow."""
        is_versioned = "versioned" in repr(self.capsule)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        content = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        start = content(self.capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
        # The device follows the data's address, and that follows a header if there is a version.
        return start + (40 if is_versioned else 8)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = (ctypes.c_int32 * 2).from_address(self._address())
        return kind, number

    def type_code(self) -> ctypes.c_uint8:
        return ctypes.c_uint8.from_address(self._address() + 12)


class _Writable:
    """The memory of a NumPy array, offered as writable."""

    def __init__(self, array: np.ndarray) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _sharing(array: Array, device: Device) -> Tensor:
    # Memory that may not be written to is copied at the first write instead.
    is_writable = device is not CPU or array.flags.writeable
    result = dispatch.from_array(array, device, shared=not is_writable)
    result._storage.exported = is_writable
    if is_writable and not array.flags.c_contiguous:
        # So that a reshape that cannot share the memory is known to be a copy.
        result._view = TensorView((), is_contiguous=False)
    return result


def _host_array(source: Any) -> np.ndarray:
    try:
        capsule = _Capsule(source.__dlpack__(max_version=(1, 0)))
    except TypeError:
        capsule = _Capsule(source.__dlpack__())
    is_bfloat16 = capsule.type_code().value == _DLPACK_BFLOAT
    if is_bfloat16:
        capsule.type_code().value = _DLPACK_UNSIGNED
    is_versioned = "versioned" in repr(capsule.capsule)
    array = np.from_dlpack(cast(Any, capsule))
    # An unversioned capsule cannot say that it is writable, so NumPy assumes that it is not.
    array = array if is_versioned else np.asarray(_Writable(array))
    return array.view(dtypes.bfloat16.numpy) if is_bfloat16 else array


def from_dlpack(dlpack: Any, *, device: PlaceLike = None, copy: bool | None = None) -> Tensor:
    """Return a tensor with the memory of a capsule, or of anything that has ``__dlpack__``."""
    forbid_tracing("from_dlpack()")
    if isinstance(dlpack, Tensor):
        result = dlpack.detach()
    else:
        source = dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack)
        kind, number = source.__dlpack_device__()
        if kind not in _DLPACK_HOST + _DLPACK_CUDA:
            raise BufferError(f"DLPack's device type {kind} is neither a CPU nor a CUDA GPU.")
        home = CPU if kind in _DLPACK_HOST else gpu(number)
        with home.activate():
            array = _host_array(source) if home is CPU else home.xp.from_dlpack(source)
        result = _sharing(array, home)
    return creation.asarray(result, device=device, copy=copy)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """Return a CPU tensor with the memory of a NumPy array."""
    forbid_tracing("from_numpy()")
    return _sharing(ndarray.view(dtypes.as_dtype(ndarray.dtype).numpy), CPU)
