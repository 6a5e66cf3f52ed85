"""Signals cut into overlapping frames, and the short-time Fourier transform."""

from __future__ import annotations

from oarlock import fft
from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_size
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.padding import pad_axes
from oarlock.eager.ops import helpers, shapes
from oarlock.eager.publishing import publish
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import Size, differ, show_shape, size_min

__tracer_trusts__ = True
__all__ = ["frame", "istft", "overlap_add", "stft"]


def _require(axis: int = -1, **lengths: int) -> None:
    if axis not in (0, -1):
        raise ValueError(f"The axis of time must be 0 or -1, not {axis}.")
    for name, length in lengths.items():
        if not isinstance(length, int) or length < 1:
            raise ValueError(f"{name} must be a positive integer, not {length}.")


def _frames(x: Tensor, length: int, hop: int) -> Tensor:
    """Return ``[..., frames, length]`` of ``[..., time]``."""
    if isinstance(x.sizes[-1], int) and x.sizes[-1] < length:
        raise ValueError(f"A signal of {x.sizes[-1]} points holds no frame of {length}.")
    return apply(p.windows, x, window=(length,), strides=(hop,), dilations=(1,))


def _added(frames: Tensor, hop: int) -> Tensor:
    """Return ``[..., time]`` of ``[..., frames, length]``."""
    *batch, count, length = frames.sizes
    shape = (*batch, (count - 1) * hop + length)
    return apply(p.overlap_add, frames, shape=shape, strides=(hop,), dilations=(1,))


def frame(
    x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Tensor:
    """Return ``[..., frame_length, frames]`` or, for axis 0, ``[frames, frame_length, ...]``."""
    _require(axis, frame_length=frame_length, hop_length=hop_length)
    frames = _frames(shapes.moveaxis(x, axis, -1), frame_length, hop_length)
    return basic.copy(shapes.moveaxis(frames, (-2, -1), (0, 1) if axis == 0 else (-1, -2)))


def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the sum of frames, laid out as `frame` gives them, each put back in its place."""
    _require(axis, hop_length=hop_length)
    frames = shapes.moveaxis(x, (0, 1) if axis == 0 else (-1, -2), (-2, -1))
    return basic.copy(shapes.moveaxis(_added(frames, hop_length), -1, axis))


def _pad_time(x: Tensor, before: Size, after: Size, mode: str = "constant") -> Tensor:
    return pad_axes(x, ((0, 0),) * (x.ndim - 1) + ((before, after),), mode)


def _window(window: Tensor | None, length: int | None, n_fft: int, like: Tensor) -> Tensor:
    length = n_fft if length is None else length
    if not 0 < length <= n_fft:
        raise ValueError(f"win_length must lie in (0, n_fft], not be {length}.")
    if window is None:
        window = basic.cast(helpers.filler(like, (length,), 1), dtypes.real_dtype(like.dtype))
    if window.ndim != 1 or differ(window.sizes[0], length):
        raise ValueError(f"The window must have shape [{length}], not {show_shape(window.sizes)}.")
    return _pad_time(window, (n_fft - length) // 2, (n_fft - length + 1) // 2)


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the spectra of the windowed frames of ``[..., time]``: ``[..., frequency, frames]``.

    With `center`, frame t is centred on point ``t * hop_length``. Real signals are `onesided`.
    """
    hop = n_fft // 4 if hop_length is None else hop_length
    _require(n_fft=n_fft, hop_length=hop)
    x = _pad_time(x, n_fft // 2, n_fft // 2, pad_mode) if center else x
    frames = _frames(x, n_fft, hop) * _window(window, win_length, n_fft, x)
    is_real = frames.dtype.kind != "complex"
    if onesided and not is_real:
        raise ValueError("A complex signal or window has no one-sided spectrum. Omit onesided.")
    transform = fft.rfft if is_real and onesided in (None, True) else fft.fft
    spectra = transform(frames, norm="ortho" if normalized else "backward")
    return basic.copy(basic.matrix_transpose(spectra))


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the signal whose `stft` is nearest to `x`, of at most `length` points."""
    hop = n_fft // 4 if hop_length is None else hop_length
    _require(n_fft=n_fft, hop_length=hop)
    if x.dtype.kind != "complex":
        raise TypeError(f"istft takes complex spectra, not {x.dtype.name}.")
    count = n_fft // 2 + 1 if onesided else n_fft
    if x.ndim < 2 or differ(x.sizes[-2], count):
        raise ValueError(f"The shape must be [..., {count}, frames], not {show_shape(x.sizes)}.")
    window = _window(window, win_length, n_fft, x)
    if onesided if return_complex else window.dtype.kind == "complex":
        raise ValueError("return_complex needs onesided=False, and a complex window needs it.")
    transform = fft.ifft if return_complex else fft.irfft
    frames = transform(basic.matrix_transpose(x), n_fft, norm="ortho" if normalized else "backward")
    signal = _added(frames * window, hop)
    weight = _added(basic.broadcast(window * window, frames.sizes[-2:]), hop)
    start, size = n_fft // 2 * center, signal.sizes[-1]
    kept = size - 2 * start if length is None else size_min(as_size(length), size - start)
    signal, weight = (basic.narrow(y, y.ndim - 1, start, kept) for y in (signal, weight))
    message = "The windows leave a point uncovered. Use a smaller hop_length, or another window."
    return signal / basic.check(weight, abs(weight) > 1e-11, ValueError, message)


publish(__name__)
