"""Reference kernels of the special functions, the complex parts and the LAPACK calls."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.executor.devices import CPU, Array
from oarlock.executor.reference.elementwise import special_functions
from oarlock.executor.reference.table import ReferenceKernel, kernel
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.primitives import Primitive


@kernel(p.special)
def _special(xp: Any, *arrays: Array, function: str) -> Array:
    return getattr(special_functions(xp), function)(*arrays).astype(arrays[0].dtype, copy=False)


@kernel(p.nextafter, exact=True)
def _nextafter(xp: Any, x: Array, y: Array) -> Array:
    with np.errstate(all="ignore"):
        return xp.nextafter(x, y)


@kernel(p.imag)
def _imag(xp: Any, x: Array) -> Array:
    return x.imag.copy()


@kernel(p.complex_)
def _complex(xp: Any, real: Array, imag: Array) -> Array:
    result = xp.empty(
        np.broadcast_shapes(real.shape, imag.shape), np.result_type(real.dtype, np.complex64)
    )
    result.real, result.imag = real, imag
    return result


@kernel(p.bitcast, exact=True)
def _bitcast(xp: Any, x: Array, *, dtype: DType) -> Array:
    return x.copy().view(dtype.numpy)


@kernel(p.fft)
def _fft(xp: Any, x: Array, *, rank: int, inverse: bool, real_size: int, scaling: int) -> Array:
    library = importlib.import_module("scipy.fft" if xp is np else "cupyx.scipy.fft")
    transform = getattr(library, f"{'i' * inverse}{'r' * bool(real_size)}fftn")
    norm = ("backward", "ortho", "forward")[2 - scaling if inverse else scaling]
    sizes = (*x.shape[-rank:-1], real_size or x.shape[-1])
    return transform(x, sizes, tuple(range(-rank, 0)), norm)


def _lapack(
    primitive: Primitive, failure: str = ""
) -> Callable[[ReferenceKernel], ReferenceKernel]:
    """Register a NumPy function. It runs on the host, so every device gets the same signs."""

    def register(function: ReferenceKernel) -> ReferenceKernel:
        @kernel(primitive)
        def on_host(xp: Any, *arrays: Array, **attributes: Any) -> Any:
            try:
                result = function(*map(CPU.put, arrays), **attributes)
            except np.linalg.LinAlgError:
                raise ValueError(f"{primitive} failed: {failure}.") from None
            return (
                list(map(xp.asarray, result)) if isinstance(result, tuple) else xp.asarray(result)
            )

        return function

    return register


_DIVERGED = "it did not converge. Check the matrix for NaN and infinity"
_lapack(p.solve, "the matrix is singular. Use lstsq() or pinv()")(np.linalg.solve)
_lapack(p.cholesky, "the matrix is not positive definite")(np.linalg.cholesky)
_lapack(p.eigh, _DIVERGED)(np.linalg.eigh)
_lapack(p.svd, _DIVERGED)(lambda x, *, complete: np.linalg.svd(x, complete))
_lapack(p.qr)(lambda x, *, complete: np.linalg.qr(x, "complete" if complete else "reduced"))


@_lapack(p.eig, _DIVERGED)
def _eig(x: Array) -> tuple[Array, ...]:
    return tuple(part.astype(np.result_type(x.dtype, np.complex64)) for part in np.linalg.eig(x))


@_lapack(p.triangular_solve)
def _triangular_solve(a: Array, b: Array, *, upper: bool, unit: bool) -> Array:
    from scipy.linalg import get_blas_funcs

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, result = (
        np.broadcast_to(a, batch + a.shape[-2:]),
        np.broadcast_to(b, batch + b.shape[-2:]).copy(),
    )
    trsm = get_blas_funcs("trsm", dtype=a.dtype)
    for index in np.ndindex(batch) if result.size else ():
        result[index] = trsm(1, a[index], result[index], lower=not upper, diag=unit)
    return result


@_lapack(p.lu)
def _lu(x: Array) -> tuple[Array, ...]:
    from scipy.linalg import get_lapack_funcs

    packed, pivots = x.copy(), np.zeros((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    order = np.broadcast_to(np.arange(x.shape[-2], dtype=np.int64), x.shape[:-1]).copy()
    getrf = get_lapack_funcs("getrf", dtype=x.dtype)
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        packed[index], pivots[index], _ = getrf(x[index])
        rows = order[index]
        for row, pivot in enumerate(pivots[index]):
            rows[row], rows[pivot] = rows[pivot], rows[row]
    return packed, pivots + 1, order
