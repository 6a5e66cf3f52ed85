"""Element types, and which one two operands promote to."""

from __future__ import annotations

from typing import Any, Literal

import ml_dtypes
import numpy as np

Kind = Literal["bool", "int", "float", "complex"]
KIND_RANK: dict[str, int] = {"bool": 0, "int": 1, "float": 2, "complex": 3}

_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. There is one object for each, so they compare by identity."""

    def __init__(self, scalar_type: Any, kind: Kind) -> None:
        self.numpy: np.dtype[Any] = np.dtype(scalar_type)
        self.name: str = self.numpy.name
        self.itemsize: int = self.numpy.itemsize
        self.kind = kind
        self.is_differentiable = kind in ("float", "complex")
        # Narrow floats are computed in float32 and rounded once.
        self.is_narrow = kind == "float" and self.itemsize == 2
        _BY_NAME[self.name] = self

    def __repr__(self) -> str:
        # Programs written for Paddle compare this text.
        return f"paddle.{self.name}"

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return as_dtype, (self.name,)


bool_ = DType(np.bool_, "bool")
uint8 = DType(np.uint8, "int")
int8 = DType(np.int8, "int")
int16 = DType(np.int16, "int")
int32 = DType(np.int32, "int")
int64 = DType(np.int64, "int")
float16 = DType(np.float16, "float")
bfloat16 = DType(ml_dtypes.bfloat16, "float")
float32 = DType(np.float32, "float")
float64 = DType(np.float64, "float")
complex64 = DType(np.complex64, "complex")
complex128 = DType(np.complex128, "complex")

ALL = tuple(_BY_NAME.values())
# Paddle shows bfloat16 to NumPy as uint16 bits.
_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL} | {np.dtype(np.uint16): bfloat16}

DTypeLike = DType | str | type | np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> DType:
    """Return the `DType` that a name, a NumPy dtype or a Python type stands for."""
    if isinstance(dtype, DType):
        return dtype
    try:
        if isinstance(dtype, str) and dtype in _BY_NAME:
            return _BY_NAME[dtype]
        if dtype is not None:
            return _BY_NUMPY[np.dtype(dtype)]
    except (KeyError, TypeError):
        pass
    raise TypeError(f"{dtype!r} is not a tensor dtype. Use one of: {', '.join(_BY_NAME)}.")


def promote(a: DType, b: DType) -> DType:
    """Return the dtype in which tensors of dtypes `a` and `b` are combined."""
    if a is b:
        return a
    if KIND_RANK[a.kind] < KIND_RANK[b.kind]:
        a, b = b, a
    if a is complex64 and b is float64:
        return complex128
    if a.kind != b.kind:
        return a
    if a.is_narrow and b.is_narrow:
        return float32
    if {a, b} == {uint8, int8}:
        return int16
    return a if a.itemsize > b.itemsize else b


def real_dtype(dtype: DType) -> DType:
    """Return the dtype of the real part."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_dtype(dtype: DType) -> DType:
    """Return the narrowest complex dtype that holds `dtype`."""
    return promote(dtype, complex64)
