"""Reference kernels of the sources and the elementwise primitives."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from oarlock.executor.devices import Array
from oarlock.executor.reference.table import KERNELS, kernel, ufunc_kernel
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Literal

# SplitMix64 (Steele, Lea and Flood, 2014): z = counter * STEP; twice z = (z ^ z >> shift) * factor;
# then z ^ z >> LAST_SHIFT, all in unsigned 64-bit arithmetic.
SPLITMIX_STEP = 0x9E3779B97F4A7C15
SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
SPLITMIX_LAST_SHIFT = 31


def special_functions(xp: Any) -> Any:
    """Return SciPy's special functions, or CuPy's, importing them when first needed."""
    return importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special")


@np.errstate(all="ignore")
def as_scalar(value: complex, dtype: DType) -> np.ndarray:
    """Return a Python number as a 0-d NumPy array, converted as `cast` converts."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = float(value)
    return np.asarray(_cast(np, np.asarray(value), dtype=dtype))


@kernel(p.constant, exact=True)
def _constant(xp: Any, *, literal: Literal) -> Array:
    return xp.array(literal.array)


@kernel(p.full, exact=True)
def _full(xp: Any, *, shape: tuple[int, ...], value: complex, dtype: DType) -> Array:
    if type(value) is int and not value:
        return xp.zeros(shape, dtype.numpy)
    result = xp.empty(shape, dtype.numpy)
    result.fill(as_scalar(value, dtype)[()])
    return result


@kernel(p.iota, exact=True)
def _iota(xp: Any, *, size: int) -> Array:
    return xp.arange(size, dtype=np.int64)


@kernel(p.where, exact=True)
def _where(xp: Any, test: Array, x: Array, y: Array) -> Array:
    if xp is not np or test.size < 2048 or x.itemsize > 8:
        return xp.where(test, x, y)
    # NumPy branches on each element, which is several times slower than choosing bits.
    dtype, bits = x.dtype, np.dtype(f"i{x.itemsize}")
    x, y = x.view(bits), y.view(bits)
    if not x.ndim and not x:
        return (y * ~test).view(dtype)
    return (x * test if not y.ndim and not y else (x ^ y) * test ^ y).view(dtype)


@kernel(p.sigmoid)
def _sigmoid(xp: Any, x: Array) -> Array:
    return 1 / (1 + xp.exp(-x))


@kernel(p.erf)
def _erf(xp: Any, x: Array) -> Array:
    return special_functions(xp).erf(x)


@kernel(p.power)
def _power(xp: Any, x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return xp.power(x, y)
    # NumPy refuses negative powers of integers. Truncated, only those of 1 and -1 are not 0.
    result = xp.power(x, xp.where(y < 0, y & 1, y))
    return xp.where((y < 0) & (xp.absolute(x) != 1), xp.zeros_like(result), result)


@kernel(p.cast)
def _cast(xp: Any, x: Array, *, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.kind in ("int", "float"):
        x = x.real
    if x.dtype.kind == "f" and dtype.kind == "int":
        # Hardware differs on what does not fit, so the primitive defines it.
        limits = np.iinfo(np.int64)
        whole = xp.where(xp.absolute(x) < 2.0**63, x, 0).astype(np.int64)
        x = xp.where(x >= 2.0**63, limits.max, xp.where(x <= -(2.0**63), limits.min, whole))
    return x.astype(dtype.numpy)


@kernel(p.random_bits)
def _random_bits(xp: Any, counter: Array) -> Array:
    bits = counter.astype(np.uint64)
    bits *= np.uint64(SPLITMIX_STEP)
    for shift, factor in SPLITMIX_ROUNDS:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(SPLITMIX_LAST_SHIFT)
    return bits.view(np.int64)


@kernel(p.check, exact=True)
def _check(xp: Any, x: Array, ok: Array, *, error: type[Exception], message: str) -> Array:
    x, ok = xp.broadcast_arrays(x, ok)
    if not ok.all():
        raise error(message)
    return x.copy()


@kernel(p.checked_index, exact=True)
def _checked_index(
    xp: Any, index: Array, *, size: int, wrap: bool, error: type[Exception], what: str
) -> Array:
    index = index.astype(np.int64)
    if not index.size:
        return index
    lowest, first = int(index.min()), -size if wrap else 0
    for found in (lowest, int(index.max())):
        if not first <= found < size:
            raise error(f"The {what} {found} is out of range: it must lie in [{first}, {size}).")
    return xp.where(index < 0, index + size, index) if lowest < 0 else index


# Any other elementwise primitive is the ufunc of its name.
_UFUNC_NAMES = {"atan2": "arctan2", "shift_left": "left_shift", "shift_right": "right_shift"}
for _primitive in p.ALL.values():
    if _primitive.family == "elementwise" and _primitive not in KERNELS:
        ufunc_kernel(_primitive, _UFUNC_NAMES.get(_primitive.name, _primitive.name))
