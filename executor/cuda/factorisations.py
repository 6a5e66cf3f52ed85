"""Factorisations and solves on the GPU, through CuPy's cuSOLVER.

Whatever fails or is not finite there is done again by LAPACK, which raises the precise error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.executor.devices import CPU, GpuArray
from oarlock.executor.reference import ReferenceKernel
from oarlock.executor.reference.table import KERNELS
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu

_TOLERANCES = {dtypes.float32: 1e-4, dtypes.float64: 1e-10}


def _solve(device: Gpu, a: GpuArray, b: GpuArray) -> GpuArray:
    return device.xp.linalg.solve(a, b)


def _triangular_solve(
    device: Gpu, a: GpuArray, b: GpuArray, *, upper: bool, unit: bool
) -> GpuArray:
    result = device.empty(b.shape, b.dtype)
    for index in np.ndindex(b.shape[:-2]):
        result[index] = device.scipy_linalg.solve_triangular(
            a[index], b[index], lower=not upper, unit_diagonal=unit, check_finite=False
        )
    return result


_CALLS: dict[Primitive, Callable[..., Any]] = {
    p.solve: _solve,
    p.triangular_solve: _triangular_solve,
    p.cholesky: lambda device, x: device.xp.linalg.cholesky(x),
    p.eigh: lambda device, x: device.xp.linalg.eigh(x),
    p.svd: lambda device, x, complete: device.xp.linalg.svd(x, complete),
    p.qr: lambda device, x, complete: device.xp.linalg.qr(x, "complete" if complete else "reduced"),
}


def factorisation_kernel(
    device: Gpu,
    primitive: Primitive,
    operands: Sequence[TensorType],
    attributes: Attributes,
    on_host: ReferenceKernel,
) -> ReferenceKernel | None:
    """Return the kernel of a real factorisation that CuPy has, on batches of one shape."""
    if primitive not in _CALLS or any(x.dtype not in _TOLERANCES for x in operands):
        return None
    if len({x.shape[:-2] for x in operands}) > 1 or not all(all(x.shape) for x in operands):
        return None
    dtype = operands[0].dtype

    def on_device(*arrays: GpuArray) -> list[GpuArray]:
        with device.checking_solvers():
            found = _CALLS[primitive](device, *arrays, **attributes)
        return [*found] if isinstance(found, tuple) else [found]

    trial = functools.partial(_compare, device, primitive, attributes, operands, on_device)
    kind, title = (primitive, dtype, *attributes.items()), f"CuPy's {dtype.name} {primitive.name}"

    def run(*arrays: GpuArray) -> Any:
        if device.libraries.passes(kind, title, "The CPU's routines", trial):
            try:
                found = on_device(*arrays)
            except np.linalg.LinAlgError:
                return on_host(*arrays)
            if all(device.xp.isfinite(x).all() for x in found):
                return found if len(found) > 1 else found[0]
        return on_host(*arrays)

    return run


def _compare(
    device: Gpu,
    primitive: Primitive,
    attributes: Attributes,
    operands: Sequence[TensorType],
    on_device: Callable[..., list[GpuArray]],
) -> None:
    from oarlock.executor.cuda.trials import require_close

    dtype, random = operands[0].dtype, np.random.default_rng(0)
    # Well apart eigenvalues keep each vector stable. The triangles differ, to show which is read.
    matrices = random.standard_normal((2, 2, 5, 5)) / 4 + np.diag([2.0, 4, 6, 8, 10])
    arrays = list(matrices[: len(operands)].astype(dtype.numpy))
    expected = KERNELS[primitive](np, *arrays, **attributes)
    expected = expected if isinstance(expected, list) else [expected]
    for got, want in zip(on_device(*map(device.put, arrays)), expected, strict=True):
        # The sign of each vector is a library's own choice.
        if len(expected) > 1:
            got, want = abs(CPU.put(got)), abs(want)
        require_close(got, want, _TOLERANCES[dtype])
