"""Making complex tensors, and taking them apart."""

from __future__ import annotations

from oarlock.eager.core import basic, operands
from oarlock.eager.core.basic import widen
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import joining, shapes, trigonometry
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import differ, show_shape

__tracer_trusts__ = True
__all__ = [
    "angle", "as_complex", "as_real", "complex", "conj", "imag", "isreal", "polar", "real",
    "view_as_complex", "view_as_real",
]  # fmt: skip


def complex(real: Tensor, imag: Tensor, name: str | None = None) -> Tensor:
    """Return ``real + imag * 1j``."""
    return apply(p.complex_, *map(widen, operands.promote(real, imag, at_least="float")))


def polar(abs: Tensor, angle: Tensor, name: str | None = None) -> Tensor:
    """Return the complex numbers of these magnitudes and angles."""
    return complex(abs * trigonometry.cos(angle), abs * trigonometry.sin(angle))


def real(x: Tensor, name: str | None = None) -> Tensor:
    """Return the real part."""
    return x.astype(dtypes.real_dtype(x.dtype))


def imag(x: Tensor, name: str | None = None) -> Tensor:
    """Return the imaginary part."""
    return apply(p.imag, x) if x.dtype.kind == "complex" else basic.full_like(x, 0)


def conj(x: Tensor, name: str | None = None) -> Tensor:
    """Return the complex conjugate."""
    return basic.copy(basic.conj(x))


def adjoint(x: Tensor) -> Tensor:
    """Return the conjugate transpose of each matrix."""
    return basic.conj(shapes.matrix_transpose(x))


def angle(x: Tensor, name: str | None = None) -> Tensor:
    """Return each element's angle in the complex plane."""
    return trigonometry.atan2(imag(x), real(x))


def isreal(x: Tensor, name: str | None = None) -> Tensor:
    """Return whether each element's imaginary part is zero."""
    return imag(x) == 0


def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """Return the pairs along the last axis as complex numbers."""
    if not x.ndim or differ(x.sizes[-1], 2):
        raise ValueError(f"The last axis must have size 2, but the shape is {show_shape(x.sizes)}.")
    return complex(x[..., 0], x[..., 1])


def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """Return the real and imaginary parts as pairs along a new last axis."""
    return joining.stack([real(x), imag(x)], -1)


view_as_complex, view_as_real = as_complex, as_real
