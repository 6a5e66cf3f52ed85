"""Linear systems, inverses, determinants and functions of matrices."""

from __future__ import annotations

import itertools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import basic, conversion, numbers
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import Operand, as_axis
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import decompositions, elementwise, joining, matrices, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.complex_numbers import adjoint
from oarlock.eager.ops.decompositions import identity
from oarlock.eager.ops.einsum import einsum
from oarlock.eager.ops.helpers import as_float, constant_in, filler
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import differ, show_shape, size_max

__tracer_trusts__ = True
__all__ = [
    "cholesky_inverse", "cholesky_solve", "corrcoef", "cov", "det", "inv", "lstsq", "lu_solve",
    "matrix_exp", "matrix_power", "matrix_rank", "multi_dot", "pinv", "slogdet", "solve",
    "triangular_solve",
]  # fmt: skip


def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None) -> Tensor:
    """Return the solution of ``x @ out = y``, or of ``out @ x = y``."""
    if not left:
        return shapes.matrix_transpose(
            solve(shapes.matrix_transpose(x), shapes.matrix_transpose(y))
        )
    if y.ndim == 1 or y.sizes == x.sizes[:-1]:
        return apply(p.solve, x, y[..., None])[..., 0]
    return apply(p.solve, x, y)


def triangular_solve(
    x: Tensor,
    y: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the solution of ``x @ out = y``, reading only one triangle of `x`."""
    if transpose:
        x, upper = shapes.matrix_transpose(x), not upper
    return apply(p.triangular_solve, x, y, upper=bool(upper), unit=bool(unitriangular))


@rounds_once
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Return the solution of ``a @ out = x``, where `y` is the Cholesky factor of ``a``."""
    lower = adjoint(y) if upper else y
    return triangular_solve(adjoint(lower), triangular_solve(lower, x, upper=False))


@rounds_once
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Return the inverse of the matrix whose Cholesky factor is `x`."""
    return cholesky_solve(identity(x, x.sizes[-1]), x, upper)


@rounds_once
def lu_solve(
    b: Tensor,
    lu: Tensor,
    pivots: Tensor,
    trans: str = "N",
    name: str | None = None,
) -> Tensor:
    """Return the solution of ``a @ out = b`` from ``lu(a)``; 'T' and 'C' transpose ``a``."""
    permutation: Any = decompositions.lu_unpack(lu, pivots, unpack_ludata=False)[0]
    if trans == "N":
        return triangular_solve(
            lu, triangular_solve(lu, adjoint(permutation) @ b, False, unitriangular=True)
        )
    if trans not in ("T", "C"):
        raise ValueError(f"trans must be 'N', 'T' or 'C', not {trans!r}.")
    lu = basic.conj(lu) if trans == "C" else lu
    return permutation @ triangular_solve(
        lu, triangular_solve(lu, b, True, True), False, True, True
    )


def inv(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse of each matrix."""
    return apply(p.solve, x, identity(x, x.sizes[as_axis(-1, x.ndim)]))


def _kept_inverses(values: Tensor, rcond: Operand) -> tuple[Tensor, Tensor]:
    is_kept = values > reduction.max(values, -1, True) * rcond
    return select(is_kept, 1 / select(is_kept, values, 1), 0), is_kept


@rounds_once
def pinv(
    x: Tensor, rcond: Operand = 1e-15, hermitian: bool = False, name: str | None = None
) -> Tensor:
    """Return the pseudo-inverse. Singular values under `rcond` of the largest count as zero."""
    if hermitian:
        values, vectors = decompositions.eigh(x)
        inverses = _kept_inverses(abs(values), rcond)[0] * elementwise.sign(values)
        return (vectors * inverses[..., None, :]) @ adjoint(vectors)
    u, s, vh = decompositions.svd(x)
    return (adjoint(vh) * _kept_inverses(s, rcond)[0][..., None, :]) @ adjoint(u)


def _rounding_level(x: Tensor) -> float:
    epsilon = float(np.finfo(x.dtype.numpy).eps)
    return numbers.show_size(size_max(*x.sizes[-2:])) * epsilon


@rounds_once
def matrix_rank(
    x: Tensor,
    tol: Operand = None,
    hermitian: bool = False,
    atol: Operand = None,
    rtol: Operand = None,
    name: str | None = None,
) -> Tensor:
    """Return the number of singular values above `tol`, or above both `atol` and `rtol`."""
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("Give tol, or atol and rtol, but not both.")
    values = abs(decompositions.eigvalsh(x)) if hermitian else decompositions.svdvals(x)
    atol = atol if tol is None else tol
    absolute = conversion.as_tensor(0 if atol is None else atol, x._device, values.dtype)
    if rtol is None:
        rtol = (
            0 if tol is not None else select(absolute > 0, filler(values, ()), _rounding_level(x))
        )
    threshold = elementwise.maximum(absolute, reduction.max(values, -1) * rtol)
    return reduction.count_nonzero(values > threshold[..., None], -1)


@rounds_once
def lstsq(
    x: Tensor,
    y: Tensor,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return the least-squares solution of least norm, its residuals, the rank and singular values.

    `driver` decides which of the last three are left empty, as in LAPACK.
    """
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not {driver!r}.")
    u, s, vh = decompositions.svd(x)
    inverses, is_kept = _kept_inverses(s, _rounding_level(x) if rcond is None else rcond)
    solution = adjoint(vh) @ (inverses[..., None] * (adjoint(u) @ y))
    rank = reduction.sum(is_kept, -1, dtypes.int32)
    residuals = filler(s, (0,))
    if driver not in (None, "gelsy") and x.sizes[-2] > x.sizes[-1]:
        residuals = reduction.sum(abs(x @ solution - y) ** 2, -2)
    return (
        solution,
        residuals,
        basic.iota(0, x._device) if driver == "gels" else rank,
        s if driver in ("gelsd", "gelss") else filler(s, (0,)),
    )


def _require_square(x: Tensor) -> None:
    if x.ndim < 2 or differ(*x.sizes[-2:]):
        raise ValueError(f"This needs square matrices, but the shape is {show_shape(x.sizes)}.")


def _factors_of_determinant(x: Tensor) -> Tensor:
    _require_square(x)
    packed, pivots = decompositions.lu(x)
    diagonal = matrices.diagonal(packed, 0, -2, -1)
    return select(pivots == basic.iota(pivots.sizes[-1], x._device) + 1, diagonal, -diagonal)


@rounds_once
def det(x: Tensor, name: str | None = None) -> Tensor:
    """Return the determinant of each matrix."""
    return reduction.prod(_factors_of_determinant(x), -1)


@rounds_once
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """Return the sign of each determinant, stacked on the logarithm of its magnitude."""
    factors = _factors_of_determinant(x)
    magnitude = basic.cast(reduction.sum(elementwise.log(abs(factors)), -1), x.dtype)
    return joining.stack([reduction.prod(elementwise.sign(factors), -1), magnitude])


@rounds_once
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Return each matrix multiplied by itself `n` times; its inverse, if `n` is negative."""
    _require_square(x)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return basic.copy(x) if n else identity(x, x.sizes[-1]) + constant_in(x, 0)
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


@rounds_once
def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """Return the exponential of each matrix, by scaling, a Taylor series and squaring."""
    if not x.ndim:
        return elementwise.exp(x)
    _require_square(x)
    wide = basic.cast(x, dtypes.promote(x.dtype, dtypes.float64))
    norm = reduction.max(reduction.sum(abs(wide.detach()), -1, keepdim=True), -2, True)
    halvings = elementwise.clip(elementwise.ceil(elementwise.log2(norm)), 0)
    halvings = basic.check(
        halvings, ~(halvings > 32), ValueError, "matrix_exp needs a norm below 2**32."
    )
    small = wide / 2.0**halvings
    result = unit = identity(wide, x.sizes[-1])
    for order in range(18, 0, -1):
        result = unit + small @ result / order
    for step in range(32):
        # Squaring zeros in place of a finished result keeps infinities out of the gradient.
        active = select(halvings > step, result, 0)
        result = select(halvings > step, active @ active, result)
    return basic.cast(result, x.dtype)


def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return the product of several matrices, in a cheap order. The ends may be vectors."""
    labels = [string.ascii_letters[i : i + 2] for i in range(len(x))]
    labels[0], labels[-1] = labels[0][-x[0].ndim :], labels[-1][: x[-1].ndim]
    for left, right in itertools.pairwise(x):
        if differ(left.sizes[-1], right.sizes[0]):
            raise ValueError(
                f"Cannot multiply shapes {show_shape(left.sizes)} and {show_shape(right.sizes)}."
            )
    return einsum(",".join(labels) + "->" + labels[0][:-1] + labels[-1][1:], *x)


@rounds_once
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the covariances of the rows, or columns, with frequency and analytic weights."""
    if x.ndim not in (1, 2):
        raise ValueError(f"cov takes a vector or a matrix, not {show_shape(x.sizes)}.")
    rows = shapes.atleast_2d(as_float(x) if rowvar else shapes.t(as_float(x)))
    frequency, trust = (
        filler(rows, rows.sizes[1:], 1)
        if w is None
        else basic.check(
            basic.cast(w, rows.dtype), w >= 0, ValueError, "Weights cannot be negative."
        )
        for w in (fweights, aweights)
    )
    weights = frequency * trust
    total = reduction.sum(weights)
    centred = rows - reduction.sum(rows * weights, 1, keepdim=True) / total
    freedom = total - reduction.sum(weights * trust) / total if ddof else total
    return shapes.squeeze((centred * weights) @ adjoint(centred) / freedom)


@rounds_once
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """Return the correlation coefficients of the rows, or columns."""
    covariance = cov(x, rowvar)
    spread = elementwise.sqrt(matrices.diagonal(shapes.atleast_2d(covariance)))
    result = basic.reshape(covariance / spread / spread[:, None], covariance.sizes)
    return result if x.dtype.kind == "complex" else elementwise.clip(result, -1, 1)
