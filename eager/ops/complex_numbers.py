"""Making complex tensors, and taking them apart."""

from __future__ import annotations

from oarlock.eager.core import basic, operands, views
from oarlock.eager.core.basic import widen
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.rounding import rounds_once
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


@rounds_once
def polar(abs: Tensor, angle: Tensor, name: str | None = None) -> Tensor:
    """Return the complex numbers of these magnitudes and angles."""
    return complex(abs * trigonometry.cos(angle), abs * trigonometry.sin(angle))


def real(x: Tensor, name: str | None = None) -> Tensor:
    """Return a view of the real part."""
    return as_real(x)[..., 0] if x.dtype.kind == "complex" else x[...]


def imag(x: Tensor, name: str | None = None) -> Tensor:
    """Return a view of the imaginary part; zeros for a real tensor."""
    return as_real(x)[..., 1] if x.dtype.kind == "complex" else basic.full_like(x, 0)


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
    """Return a view of the pairs along the last axis as complex numbers."""
    if not x.ndim or differ(x.sizes[-1], 2):
        raise ValueError(f"The last axis must have size 2, but the shape is {show_shape(x.sizes)}.")
    if x.dtype not in (dtypes.float32, dtypes.float64):
        return complex(x[..., 0], x[..., 1])
    return basic.reshape(views.reinterpreted(x, dtypes.complex_dtype(x.dtype)), x.sizes[:-1])


def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """Return a view of the real and imaginary parts, as pairs along a new last axis."""
    if x.dtype.kind != "complex":
        return joining.stack([x, imag(x)], -1)
    return views.reinterpreted(basic.reshape(x, (*x.sizes, 1)), dtypes.real_dtype(x.dtype))


view_as_complex, view_as_real = as_complex, as_real
