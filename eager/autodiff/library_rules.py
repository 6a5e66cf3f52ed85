"""Gradient rules of the special functions, the complex parts and the LAPACK calls."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.autodiff.rule_table import gradient_rule
from oarlock.eager.autodiff.rules import Parts
from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.complex_numbers import adjoint, imag, real
from oarlock.eager.ops.helpers import pick
from oarlock.eager.ops.matrices import diag_embed, diagonal, tril, triu
from oarlock.eager.ops.special import call_special
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType, real_dtype
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Size, size_min

__tracer_trusts__ = True

gradient_rule(p.nextafter)(lambda grad, out, x, y: (grad, None))
gradient_rule(p.imag)(lambda grad, out, x: (apply(p.complex_, basic.full_like(grad, 0), -grad),))
gradient_rule(p.complex_)(lambda grad, out, x, y: (real(grad), -imag(grad)))


@gradient_rule(p.bitcast)
def _bitcast(grad: Tensor, out: Tensor, x: Tensor, *, dtype: DType) -> Parts:
    # Only a complex number and its two parts mean the same.
    if real_dtype(dtype) is not real_dtype(x.dtype):
        return (None,)
    return (basic.conj(apply(p.bitcast, basic.conj(grad), dtype=x.dtype)),)


def _i1e_slope(out: Tensor, x: Tensor) -> Tensor:
    away = call_special("i0e", x) - out * (apply(p.sign, x) + 1 / select(x == 0, 1, x))
    return select(x == 0, 0.5, away)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return apply(
        p.exp,
        (a - 1) * apply(p.log, select((a == 1) & (x == 0), 1, x)) - x - call_special("gammaln", a),
    )


# The derivative of each special function by its last operand, from (out, *operands).
_SLOPES: dict[str, Callable[..., Tensor]] = {
    "gammaln": lambda out, x: call_special("psi", x),
    "psi": lambda out, x: call_special("zeta", 2, x),
    "zeta": lambda out, power, x: -power * call_special("zeta", power + 1, x),
    "erfinv": lambda out, x: apply(p.exp, out * out) * (math.sqrt(math.pi) / 2),
    "i0e": lambda out, x: call_special("i1e", x) - apply(p.sign, x) * out,
    "i1e": _i1e_slope,
    "gammainc": lambda out, a, x: _gamma_density(a, x),
    "gammaincc": lambda out, a, x: -_gamma_density(a, x),
}


@gradient_rule(p.special, keeps="operands out")
def _special(grad: Tensor, out: Tensor, *given: Tensor, function: str) -> Parts:
    def refuse() -> Tensor:
        raise NotImplementedError(f"{function} has a gradient only for its last argument.")

    return [*[refuse] * (len(given) - 1), grad * _SLOPES[function](out, *given)]


def _matrix_rule(primitive: Primitive) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a rule in the textbook form, with adjoints, undoing the engine's conjugations."""

    def register(rule: Callable[..., Sequence[Tensor]]) -> Callable[..., Any]:
        @gradient_rule(primitive, keeps="operands out")
        def conjugated(
            grad: Tensor | Sequence[Tensor | None], *args: object, **attributes: object
        ) -> Parts:
            given = (
                basic.conj(grad)
                if isinstance(grad, Tensor)
                else [g if g is None else basic.conj(g) for g in grad]
            )
            return [basic.conj(part) for part in rule(given, *args, **attributes)]

        return rule

    return register


def _times(*factors: Tensor) -> Tensor:
    # Not `matmul`, which autocast would narrow.
    return functools.reduce(functools.partial(apply, p.matmul), factors)


def _under_adjoint(triangle: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """Return ``inverse(adjoint(triangle)) @ b``."""
    return apply(p.triangular_solve, adjoint(triangle), b, upper=not upper, unit=unit)


def _over_adjoint(b: Tensor, upper: Tensor) -> Tensor:
    """Return ``b @ inverse(adjoint(upper))``."""
    return adjoint(apply(p.triangular_solve, upper, adjoint(b), upper=True, unit=False))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """Return ``x[i, j] / (values[j] - values[i])``, with zeros on the diagonal."""
    position = basic.iota(values.sizes[-1], x._device)
    is_diagonal = position == position[:, None]
    gaps = select(is_diagonal, 1, values[..., None, :] - values[..., None])
    return select(is_diagonal, 0, _quotient(x, gaps))


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    """Return ``x / y``, with 0 for 0 / 0: vectors that nothing depends on may be degenerate."""
    return x / select((x == 0) & (y == 0), 1, y)


def _or_zeros(grads: Sequence[Tensor | None], results: Sequence[Tensor]) -> list[Tensor]:
    return [basic.full_like(x, 0) if grad is None else grad for grad, x in zip(grads, results)]


@_matrix_rule(p.solve)
def _solve(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Sequence[Tensor]:
    of_b = apply(p.solve, adjoint(a), grad)
    return -_times(of_b, adjoint(out)), of_b


@_matrix_rule(p.triangular_solve)
def _triangular_solve(
    grad: Tensor, out: Tensor, a: Tensor, b: Tensor, *, upper: bool, unit: bool
) -> Sequence[Tensor]:
    of_b = _under_adjoint(a, grad, upper, unit)
    of_a = -_times(of_b, adjoint(out))
    return triu(of_a, int(unit)) if upper else tril(of_a, -int(unit)), of_b


@_matrix_rule(p.cholesky)
def _cholesky(grad: Tensor, out: Tensor, x: Tensor) -> Sequence[Tensor]:
    inner = tril(_times(adjoint(out), tril(grad)))
    inner = (inner + adjoint(tril(inner, -1))) * 0.5
    return (_over_adjoint(_under_adjoint(out, inner, False), adjoint(out)),)


@_matrix_rule(p.lu)
def _lu(grads: list[Tensor], out: list[Tensor], x: Tensor) -> Sequence[Tensor]:
    grad, (packed, _, order), size = grads[0], out, size_min(*x.sizes[-2:])
    square, of_square = packed[..., :size, :size], grad[..., :size, :size]
    # What lies beside, or below, the leading square was solved for with one of its factors.
    beside = _under_adjoint(square, grad[..., :size, size:], False, True)
    below = _over_adjoint(grad[..., size:, :size], square)
    of_lower = tril(of_square - _times(beside, adjoint(packed[..., :size, size:])), -1)
    of_upper = triu(of_square - _times(adjoint(packed[..., size:, :size]), below))
    inner = tril(_times(adjoint(tril(square, -1)), of_lower) + of_lower, -1) + triu(
        _times(of_upper, adjoint(triu(square)))
    )
    result = basic.full_like(x, 0)
    result[..., :size, :size] = _over_adjoint(_under_adjoint(square, inner, False, True), square)
    result[..., :size, size:], result[..., size:, :size] = beside, below
    rows = apply(p.argsort, order, axis=order.ndim - 1, descending=False)
    return (pick(result, rows[..., None], x.ndim - 2),)


@_matrix_rule(p.qr)
def _qr(grads: list[Tensor], out: list[Tensor], x: Tensor, *, complete: bool) -> Sequence[Tensor]:
    (q, r), (of_q, of_r), size = out, _or_zeros(grads, out), size_min(*x.sizes[-2:])
    if q.sizes[-1] != size:
        raise RuntimeError("The complete QR of a tall matrix has no gradient. Use mode='reduced'.")
    # Columns beyond the leading square of a wide matrix are only rotated by q.
    of_rest, r, of_r = of_r[..., size:], r[..., :size], of_r[..., :size]
    of_q = of_q + _times(x[..., size:], adjoint(of_rest))
    inner = _times(triu(of_r), adjoint(r)) - _times(adjoint(q), of_q)
    inner = triu(inner, 1) + adjoint(triu(inner, 1)) + diag_embed(real(diagonal(inner, 0, -2, -1)))
    leading = _over_adjoint(of_q + _times(q, inner), r)
    return (apply(p.concat, leading, _times(q, of_rest), axis=x.ndim - 1),)


@_matrix_rule(p.svd)
def _svd(
    grads: list[Tensor | None], out: list[Tensor], x: Tensor, *, complete: bool
) -> Sequence[Tensor]:
    (u, s, vh), (of_u, of_s, of_vh), size = out, _or_zeros(grads, out), out[1].sizes[-1]
    u, of_u, vh, of_vh = u[..., :size], of_u[..., :size], vh[..., :size, :], of_vh[..., :size, :]
    result = _times(u * of_s[..., None, :], vh)
    if grads[0] is None and grads[2] is None:
        # The values alone have a gradient even where two are equal.
        return (result,)
    left = _times(adjoint(u), of_u)
    right = _times(of_vh, adjoint(vh))
    row = s[..., None, :]
    column = s[..., None]
    inner = _over_gaps((left - adjoint(left)) * row + column * (adjoint(right) - right), s * s)
    if x.dtype.kind == "complex":
        inner = inner + diag_embed(_quotient(diagonal(left - adjoint(left), 0, -2, -1), 2 * s))
    result = result + _times(u, inner, vh)
    if x.sizes[-2] != size:
        result = result + _times(_quotient(of_u - _times(u, left), row), vh)
    if x.sizes[-1] != size:
        result = result + _times(u, _quotient(of_vh - _times(right, vh), column))
    return (result,)


@_matrix_rule(p.eigh)
def _eigh(grads: list[Tensor | None], out: list[Tensor], x: Tensor) -> Sequence[Tensor]:
    values, vectors = out
    inner = basic.cast(diag_embed(_or_zeros(grads, out)[0]), x.dtype)
    if grads[1] is not None:
        turn = _times(adjoint(vectors), grads[1])
        inner = inner + _over_gaps((turn - adjoint(turn)) * 0.5, values)
    return (_times(vectors, inner, adjoint(vectors)),)


@_matrix_rule(p.eig)
def _eig(grads: list[Tensor | None], out: list[Tensor], x: Tensor) -> Sequence[Tensor]:
    values, vectors = out
    inner = diag_embed(_or_zeros(grads, out)[0])
    if grads[1] is not None:
        turn = _times(adjoint(vectors), grads[1])
        # The vectors keep unit length, so the gradient along each is dropped.
        along = _times(adjoint(vectors), vectors * real(diagonal(turn, 0, -2, -1))[..., None, :])
        inner = inner + _over_gaps(turn - along, basic.conj(values))
    return (apply(p.solve, adjoint(vectors), _times(inner, adjoint(vectors))),)


@gradient_rule(p.fft)
def _fft(
    grad: Tensor, out: Tensor, x: Tensor, *, inverse: bool, real_size: Size, **same: int
) -> Parts:
    if real_size == 0:  # The matrix is symmetric.
        return (apply(p.fft, grad, inverse=inverse, real_size=0, **same),)
    # A frequency stands for its negative too, unless it is its own.
    twice = 2 * basic.iota(real_size // 2 + 1, x._device)
    counts = basic.cast((twice != 0) & (twice != real_size), grad.dtype) + 1
    if inverse:
        return (
            basic.conj(apply(p.fft, grad, inverse=False, real_size=real_size, **same)) * counts,
        )
    return (apply(p.fft, basic.conj(grad) / counts, inverse=True, real_size=real_size, **same),)
