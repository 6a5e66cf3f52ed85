"""Discrete Fourier transforms, as in NumPy.

`n` and `s` crop the signal or pad it with zeros; for a transform that gives reals they are the
sizes of the result. `norm` says which direction divides by the number of points: "backward",
"forward", or "ortho" for the square root of it in both.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.eager.core import basic, operands
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.operands import as_axis, as_size
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.padding import pad_axes
from oarlock.eager.ops import helpers, public, shapes
from oarlock.eager.publishing import publish
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import Size

__tracer_trusts__ = True
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

_Ints = Sequence[int] | None
_SCALINGS = {"backward": 0, "ortho": 1, "forward": 2}


class _NotRealError(TypeError, RuntimeError):
    """Paddle raises the second."""


def _transform(kind: str, x: Tensor, s: _Ints, axes: _Ints, norm: str) -> Tensor:
    """Do the transform whose name is `kind` and then "fft"."""
    if norm not in _SCALINGS:
        raise ValueError(f"norm must be 'backward', 'forward' or 'ortho', not {norm!r}.")
    scaling = 2 - _SCALINGS[norm] if kind.startswith("i") else _SCALINGS[norm]
    takes_reals, gives_reals = kind in ("r", "ih"), kind in ("ir", "h")
    if takes_reals and x.dtype.kind == "complex":
        raise _NotRealError(f"{kind}fft takes real numbers. Use {kind[:-1]}fft for complex ones.")
    order, sizes = _plan(x, s, axes, gives_reals)
    last = tuple(range(x.ndim - len(order), x.ndim))
    x = basic.widen(helpers.as_float(x))
    x = shapes.moveaxis(
        x if takes_reals else basic.cast(x, dtypes.complex_dtype(x.dtype)), order, last
    )
    wanted = [*x.sizes[: last[0]], *sizes[:-1], sizes[-1] // 2 + 1 if gives_reals else sizes[-1]]
    x = pad_axes(x, tuple((0, new - old) for new, old in zip(wanted, x.sizes)), "constant")
    # A Hermitian transform is the real one of the other direction, with the spectrum conjugated.
    y = apply(
        p.fft,
        basic.conj(x) if kind == "h" else x,
        rank=len(order),
        inverse=gives_reals or kind == "i",
        real_size=sizes[-1] if takes_reals or gives_reals else 0,
        scaling=scaling,
    )
    y = basic.conj(y) if kind == "ih" else y
    return y if tuple(order) == last else basic.copy(shapes.moveaxis(y, last, order))


def _plan(x: Tensor, s: _Ints, axes: _Ints, gives_reals: bool) -> tuple[list[int], list[Size]]:
    """Return the axes, and the signal's size along each."""
    for given in (s, axes):
        if given is not None and not isinstance(given, (Sequence, Tensor)):
            raise ValueError(f"The sizes and the axes must be sequences of integers, not {given}.")
    try:
        sizes = None if s is None else [as_size(size) for size in s]
        order = range(-(x.ndim if sizes is None else len(sizes)), 0) if axes is None else axes
        order = [as_axis(axis, x.ndim) for axis in order]
    except TypeError:
        raise ValueError(f"The sizes {s} and the axes {axes} must be integers.") from None
    if not x.ndim or not order or len(set(order)) < len(order):
        raise ValueError(f"A tensor with {x.ndim} axes has no transform over the axes {order}.")
    if sizes is None:
        sizes = [x.sizes[axis] for axis in order]
        sizes[-1] = 2 * (sizes[-1] - 1) if gives_reals else sizes[-1]
    if len(sizes) != len(order) or any(isinstance(size, int) and size < 1 for size in sizes):
        raise ValueError(f"The axes {order} need one positive size each, not {sizes}.")
    return order, sizes


def _along(kind: str, x: Tensor, n: int | None, axis: int, norm: str) -> Tensor:
    return _transform(kind, x, None if n is None else [n], [axis], norm)


def _plane(kind: str, x: Tensor, s: _Ints, axes: _Ints, norm: str) -> Tensor:
    if any(isinstance(given, Sequence) and len(given) != 2 for given in (s, axes)):
        raise ValueError(f"{kind}fft2 takes two sizes and two axes, not {s} and {axes}.")
    return _transform(kind, x, s, axes, norm)


def fft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return the spectrum of a complex signal, along one axis."""
    return _along("", x, n, axis, norm)


def fft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `fft` over two axes."""
    return _plane("", x, s, axes, norm)


def fftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `fft` over several axes: by default, all."""
    return _transform("", x, s, axes, norm)


def ifft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return the complex signal of a spectrum, along one axis."""
    return _along("i", x, n, axis, norm)


def ifft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `ifft` over two axes."""
    return _plane("i", x, s, axes, norm)


def ifftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `ifft` over several axes: by default, all."""
    return _transform("i", x, s, axes, norm)


def rfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return half the spectrum of a real signal, along one axis."""
    return _along("r", x, n, axis, norm)


def rfft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `rfft` over two axes."""
    return _plane("r", x, s, axes, norm)


def rfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `rfft` over several axes: by default, all."""
    return _transform("r", x, s, axes, norm)


def irfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return the real signal of half a spectrum, along one axis."""
    return _along("ir", x, n, axis, norm)


def irfft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `irfft` over two axes."""
    return _plane("ir", x, s, axes, norm)


def irfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `irfft` over several axes: by default, all."""
    return _transform("ir", x, s, axes, norm)


def hfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return the real spectrum of half a Hermitian signal, along one axis."""
    return _along("h", x, n, axis, norm)


def hfft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `hfft` over two axes."""
    return _plane("h", x, s, axes, norm)


def hfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `hfft` over several axes: by default, all."""
    return _transform("h", x, s, axes, norm)


def ihfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return half the Hermitian signal of a real spectrum, along one axis."""
    return _along("ih", x, n, axis, norm)


def ihfft2(
    x: Tensor,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Tensor:
    """Return `ihfft` over two axes."""
    return _plane("ih", x, s, axes, norm)


def ihfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Return `ihfft` over several axes: by default, all."""
    return _transform("ih", x, s, axes, norm)


def _frequencies(cycles: Tensor, n: Size, d: float, dtype: DTypeLike | None) -> Tensor:
    if d == 0 or n == 0:
        raise ValueError("Frequencies need a number of points and a spacing that are not 0.")
    exact = basic.cast(cycles, dtypes.float64) / n / d
    return basic.cast(exact, helpers.as_dtype_or(dtype, defaults.dtype))


def fftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return the frequency of each element of `fft`, for `n` points that are `d` apart."""
    size = as_size(n)
    cycles = (basic.iota(size, as_device(device)) + size // 2) % size - size // 2
    return _frequencies(cycles, size, d, dtype)


def rfftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return the frequency of each element of `rfft`, for `n` points that are `d` apart."""
    size = as_size(n)
    return _frequencies(basic.iota(size // 2 + 1, as_device(device)), size, d, dtype)


def _shift(x: Tensor, axes: int | _Ints, is_undoing: bool) -> Tensor:
    for axis in operands.as_axes(axes, x.ndim):
        size = x.sizes[axis]
        cut = size // 2 if is_undoing else size - size // 2
        parts = basic.narrow(x, axis, cut, size - cut), basic.narrow(x, axis, 0, cut)
        x = basic.reshape(apply(p.concat, *parts, axis=axis), x.sizes)
    return basic.copy(x)


def fftshift(x: Tensor, axes: int | _Ints = None, name: str | None = None) -> Tensor:
    """Return a spectrum with frequency 0 moved to the middle of `axes`: by default, all."""
    return _shift(x, axes, False)


def ifftshift(x: Tensor, axes: int | _Ints = None, name: str | None = None) -> Tensor:
    """Undo `fftshift`."""
    return _shift(x, axes, True)


_offered = {name: globals()[name] for name in __all__}
public.wrap_functions(_offered, __name__)
globals().update(_offered)
publish(__name__)
