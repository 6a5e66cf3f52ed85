"""Element types, and which one two operands promote to."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

__tracer_trusts__ = True

Kind = Literal["bool", "int", "float", "complex"]
KIND_RANK: dict[str, int] = {"bool": 0, "int": 1, "float": 2, "complex": 3}

_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. There is one object for each, so they compare by identity."""

    def __init__(self, name: str, kind: Kind, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize
        self.kind = kind
        self.is_differentiable = kind in ("float", "complex")
        # Narrow floats are computed in float32 and rounded once.
        self.is_narrow = kind == "float" and self.itemsize == 2
        _BY_NAME[self.name] = self

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of the arrays."""
        if self.name == "bfloat16":
            # It teaches NumPy the name, and can take over a second to import.
            importlib.import_module("ml_dtypes")
        return np.dtype(self.name)

    def __repr__(self) -> str:
        # Programs written for Paddle compare this text.
        return f"paddle.{self.name}"

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        return pkgutil.resolve_name, (f"oarlock:{self.name}",)


bool_ = DType("bool", "bool", 1)
uint8 = DType("uint8", "int", 1)
int8 = DType("int8", "int", 1)
int16 = DType("int16", "int", 2)
int32 = DType("int32", "int", 4)
int64 = DType("int64", "int", 8)
float16 = DType("float16", "float", 2)
bfloat16 = DType("bfloat16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)
complex64 = DType("complex64", "complex", 8)
complex128 = DType("complex128", "complex", 16)

ALL = tuple(_BY_NAME.values())
_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL if dtype is not bfloat16}
# Paddle shows bfloat16 to NumPy as uint16 bits.
_BY_NUMPY[np.dtype(np.uint16)] = bfloat16

DTypeLike = DType | str | type | np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> DType:
    """Return the `DType` that a name, a NumPy dtype or a Python type stands for."""
    if isinstance(dtype, DType):
        return dtype
    try:
        if isinstance(dtype, str) and dtype in _BY_NAME:
            return _BY_NAME[dtype]
        if dtype is not None:
            return _BY_NUMPY.get(np.dtype(dtype)) or _BY_NAME[str(np.dtype(dtype))]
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


def float_limits(dtype: DType) -> np.finfo[Any]:
    """Return the range and the precision of a floating-point dtype."""
    library = importlib.import_module("ml_dtypes") if dtype is bfloat16 else np
    return library.finfo(dtype.numpy)
