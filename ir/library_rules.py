"""Shape rules of the special functions, the complex parts and the LAPACK calls."""

from __future__ import annotations

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import broadcast_shapes, common_dtype, shape_rule
from oarlock.ir.sizes import Shape, Size, differ, show_shape, size_min


@shape_rule(p.special, p.nextafter, p.complex_)
def _elementwise(primitive: Primitive, *types: TensorType, **_: str) -> TensorType:
    dtype = common_dtype(primitive, *types)
    shape = broadcast_shapes(*(x.shape for x in types), what=primitive)
    return TensorType(shape, dtypes.complex_dtype(dtype) if primitive is p.complex_ else dtype)


@shape_rule(p.imag)
def _imag(primitive: Primitive, x: TensorType) -> TensorType:
    return TensorType(x.shape, dtypes.real_dtype(common_dtype(primitive, x)))


@shape_rule(p.bitcast)
def _bitcast(_: Primitive, x: TensorType, *, dtype: DType) -> TensorType:
    if dtype.itemsize == x.dtype.itemsize:
        return TensorType(x.shape, dtype)
    if not x.shape or differ(x.shape[-1] * x.dtype.itemsize % dtype.itemsize, 0):
        raise ValueError(f"The last axis of {x} does not hold a whole number of {dtype.name}.")
    return TensorType((*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize), dtype)


@shape_rule(p.fft)
def _fft(
    primitive: Primitive, x: TensorType, *, rank: int, inverse: bool, real_size: Size, scaling: int
) -> TensorType:
    dtype, is_real = common_dtype(primitive, x), real_size != 0
    if not 0 < rank <= len(x.shape) or scaling not in (0, 1, 2):
        raise ValueError(f"{x} has no Fourier transform over {rank} axes with scaling {scaling}.")
    if (dtype.kind == "float") != (is_real and not inverse) or dtype.is_narrow:
        raise TypeError(f"This Fourier transform does not take {dtype.name}.")
    if not is_real:
        return x
    given, made = (real_size, real_size // 2 + 1)[:: -1 if inverse else 1]
    if differ(x.shape[-1], given):
        raise ValueError(f"The last axis of {x} must have size {given}.")
    result = dtypes.real_dtype(dtype) if inverse else dtypes.complex_dtype(dtype)
    return TensorType((*x.shape[:-1], made), result)


def _matrix(
    primitive: Primitive, x: TensorType, *, square: bool = False
) -> tuple[Shape, Size, Size]:
    """Return the batch axes, the rows and the columns."""
    common_dtype(primitive, x)
    if len(x.shape) < 2 or (square and differ(*x.shape[-2:])):
        raise ValueError(
            f"{primitive} needs {'square ' * square}matrices, not shape {show_shape(x.shape)}."
        )
    return x.shape[:-2], x.shape[-2], x.shape[-1]


@shape_rule(p.solve, p.triangular_solve)
def _solve(primitive: Primitive, a: TensorType, b: TensorType, **_: bool) -> TensorType:
    (batch, size, __), (others, rows, columns) = (
        _matrix(primitive, a, square=True),
        _matrix(primitive, b),
    )
    if differ(size, rows):
        raise ValueError(
            f"A system of shape {show_shape(a.shape)} needs a right-hand side of {size} rows, "
            f"not {rows}."
        )
    batch = broadcast_shapes(batch, others, what=f"the batch axes of {primitive}")
    return TensorType((*batch, rows, columns), common_dtype(primitive, a, b))


@shape_rule(p.cholesky)
def _cholesky(primitive: Primitive, x: TensorType) -> TensorType:
    _matrix(primitive, x, square=True)
    return x


@shape_rule(p.lu)
def _lu(primitive: Primitive, x: TensorType) -> list[TensorType]:
    batch, rows, columns = _matrix(primitive, x)
    return [
        x,
        TensorType((*batch, size_min(rows, columns)), dtypes.int32),
        TensorType((*batch, rows), dtypes.int64),
    ]


@shape_rule(p.qr)
def _qr(primitive: Primitive, x: TensorType, *, complete: bool) -> list[TensorType]:
    batch, rows, columns = _matrix(primitive, x)
    inner = rows if complete else size_min(rows, columns)
    return [
        TensorType((*batch, rows, inner), x.dtype),
        TensorType((*batch, inner, columns), x.dtype),
    ]


@shape_rule(p.svd)
def _svd(primitive: Primitive, x: TensorType, *, complete: bool) -> list[TensorType]:
    batch, rows, columns = _matrix(primitive, x)
    inner = size_min(rows, columns)
    return [
        TensorType((*batch, rows, rows if complete else inner), x.dtype),
        TensorType((*batch, inner), dtypes.real_dtype(x.dtype)),
        TensorType((*batch, columns if complete else inner, columns), x.dtype),
    ]


@shape_rule(p.eigh, p.eig)
def _eigen(primitive: Primitive, x: TensorType) -> list[TensorType]:
    batch, size, _ = _matrix(primitive, x, square=True)
    dtype = dtypes.complex_dtype(x.dtype) if primitive is p.eig else x.dtype
    values = TensorType((*batch, size), dtype if primitive is p.eig else dtypes.real_dtype(dtype))
    return [values, TensorType(x.shape, dtype)]
