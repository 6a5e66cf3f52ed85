"""Factorisations of matrices, on the last two axes."""

from __future__ import annotations

from typing import Any

from oarlock.eager.core import basic, dispatch
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import creation, matrices, reduction, sampling
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.complex_numbers import adjoint
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Size, shapes_differ, size_min

__tracer_trusts__ = True
__all__ = [
    "cholesky", "eig", "eigh", "eigvals", "eigvalsh", "householder_product", "lu", "lu_unpack",
    "ormqr", "pca_lowrank", "qr", "svd", "svd_lowrank", "svdvals",
]  # fmt: skip


def identity(like: Tensor, size: Size) -> Tensor:
    """Return an identity matrix for each matrix of `like`."""
    return basic.broadcast(
        creation.eye(size, dtype=like.dtype, device=like._device), (*like.sizes[:-2], size, size)
    )


def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Return the lower, or upper, triangular factor of a positive definite matrix."""
    return adjoint(apply(p.cholesky, adjoint(x))) if upper else apply(p.cholesky, x)


def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Return the orthogonal and the triangular factor; with mode 'r', only the latter."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}.")
    q, r = dispatch.apply_many(p.qr, [x], {"complete": mode == "complete"})
    return r if mode == "r" else (q, r)


def svd(x: Tensor, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """Return ``u, s, vh`` such that ``x = u @ diag(s) @ vh``, with `s` descending."""
    return tuple(dispatch.apply_many(p.svd, [x], {"complete": bool(full_matrices)}))


def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """Return the singular values, descending."""
    return svd(x)[1]


def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, ...]:
    """Return the ascending eigenvalues and the eigenvectors of a Hermitian matrix's triangle."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}.")
    return tuple(dispatch.apply_many(p.eigh, [x if UPLO == "L" else adjoint(x)], {}))


def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """Return the ascending eigenvalues of a Hermitian matrix."""
    return eigh(x, UPLO)[0]


def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, ...]:
    """Return the complex eigenvalues and eigenvectors."""
    return tuple(dispatch.apply_many(p.eig, [x], {}))


def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """Return the complex eigenvalues."""
    return eig(x)[0]


def lu(
    x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Return both triangular factors in one matrix, the pivots and, if asked, the first zero."""
    if not pivot:
        raise NotImplementedError("lu() always pivots. Leave pivot=True.")
    packed, pivots, _ = dispatch.apply_many(p.lu, [x], {})
    if not get_infos:
        return packed, pivots
    is_zero = matrices.diagonal(packed, 0, -2, -1) == 0
    return (
        packed,
        pivots,
        select(reduction.any(is_zero, -1), reduction.argmax(is_zero, -1, dtype="int32") + 1, 0),
    )


def lu_unpack(
    x: Tensor,
    y: Tensor,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Tensor | None, ...]:
    """Return ``p, l, u`` from the results of `lu`, with None for what was not asked for."""
    rows, inner = x.sizes[-2], size_min(*x.sizes[-2:])
    permutation = lower = upper = None
    if unpack_ludata:
        lower = matrices.tril(x, -1)[..., :inner] + identity(x, rows)[..., :inner]
        upper = matrices.triu(x)[..., :inner, :]
    if unpack_pivots:
        order = position = basic.iota(rows, x._device)
        swaps = basic.checked_index(y - 1, rows, wrap=False, error=ValueError, what="pivot")
        # Undoing the swaps, last first, finds the row that each one came from.
        for row in reversed(range(inner)):
            other = swaps[..., row : row + 1]
            order = select(order == row, other, select(order == other, row, order))
        permutation = basic.cast(position[:, None] == order[..., None, :], x.dtype)
    return permutation, lower, upper


def _reflected(x: Tensor, tau: Tensor, columns: Size) -> Tensor:
    """Return the first columns of the product of the reflectors stored below the diagonal."""
    unit = identity(x, x.sizes[-2])
    result, below = unit[..., :columns], matrices.tril(x, -1)
    for i in reversed(range(tau.sizes[-1])):
        vector = below[..., i : i + 1] + unit[..., i : i + 1]
        result = result - tau[..., i, None, None] * vector * (adjoint(vector) @ result)
    return basic.copy(result)


@rounds_once
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """Return the leading columns of the product of the reflectors in `x` and `tau`."""
    if x.ndim < 2 or tau.ndim != x.ndim - 1 or shapes_differ(x.sizes[:-2], tau.sizes[:-1]):
        raise ArgumentError(f"tau {tau.shape} needs a vector for each matrix of x {x.shape}.")
    return _reflected(x, tau, x.sizes[-1])


@rounds_once
def ormqr(
    x: Tensor,
    tau: Tensor,
    y: Tensor,
    left: bool = True,
    transpose: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `y` multiplied by the product of the reflectors in `x` and `tau`."""
    q = _reflected(x, tau, x.sizes[-2])
    q = adjoint(q) if transpose else q
    return q @ y if left else y @ q


@rounds_once
def svd_lowrank(
    x: Tensor,
    q: int | None = None,
    niter: int = 2,
    M: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return ``u, s, v`` of rank `q` that approximate ``x - M``, by random projection."""
    x = x if M is None else x - M
    most = size_min(*x.sizes[-2:])
    if niter < 0 or (q is not None and not 0 <= q <= most):
        raise ValueError(f"niter cannot be negative, and q must lie in [0, {most}].")
    basis = qr(
        x
        @ sampling.randn(
            (x.sizes[-1], size_min(6, most) if q is None else q), x.dtype, device=x._device
        )
    )[0]
    for _ in range(niter):
        basis = qr(x @ qr(adjoint(x) @ basis)[0])[0]
    u, s, vh = svd(adjoint(basis) @ x)
    return basis @ u, s, adjoint(vh)


@rounds_once
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, ...]:
    """Return `svd_lowrank` of the rows of `x`, less their mean if `center`."""
    return svd_lowrank(x, q, niter, reduction.mean(x, -2, True) if center else None)
