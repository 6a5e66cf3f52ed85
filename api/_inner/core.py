"""What projects ask of Paddle's C++ core."""

from __future__ import annotations

from types import SimpleNamespace

import oarlock as paddle
from oarlock.device.cuda import device_count as get_cuda_device_count
from oarlock.ir import dtypes

__all__ = [
    "DataType", "VarDesc", "_set_prim_all_enabled", "eager", "get_cublas_switch",
    "get_cuda_device_count", "get_cudnn_switch", "set_cublas_switch", "set_cudnn_switch",
    "set_prim_eager_enabled",
]  # fmt: skip


class _OfDtypes(type):
    def __instancecheck__(cls, item: object) -> bool:
        return isinstance(item, dtypes.DType)


_names = {dtype.name.upper(): dtype for dtype in dtypes.ALL}
_names |= {name.replace("BFLOAT", "BF").replace("FLOAT", "FP"): x for name, x in _names.items()}
# Paddle's two enumerations of dtypes. The older also names kinds of variable, of which ours is one.
DataType = _OfDtypes("DataType", (), _names)
_kinds = dict.fromkeys(["DENSE_TENSOR", "LOD_TENSOR"], "a dense tensor")
VarDesc = SimpleNamespace(VarType=_OfDtypes("VarType", (), _names | _kinds))
eager = SimpleNamespace(Tensor=paddle.Tensor)


def set_cublas_switch(allows_tf32: bool) -> None:
    """Set "FLAGS_cublas_allow_tf32"."""
    paddle.set_flags({"FLAGS_cublas_allow_tf32": allows_tf32})


def set_cudnn_switch(allows_tf32: bool) -> None:
    """Set "FLAGS_cudnn_allow_tf32"."""
    paddle.set_flags({"FLAGS_cudnn_allow_tf32": allows_tf32})


def get_cublas_switch() -> bool:
    """Return "FLAGS_cublas_allow_tf32"."""
    return paddle.get_flags("FLAGS_cublas_allow_tf32")["FLAGS_cublas_allow_tf32"]


def get_cudnn_switch() -> bool:
    """Return "FLAGS_cudnn_allow_tf32"."""
    return paddle.get_flags("FLAGS_cudnn_allow_tf32")["FLAGS_cudnn_allow_tf32"]


def set_prim_eager_enabled(enabled: bool) -> None:
    """Do nothing: gradients are always made of primitives, and so exist to any order."""


_set_prim_all_enabled = set_prim_eager_enabled
