"""Moving values between channels, pixels and frames."""

from __future__ import annotations

import operator

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import channels_first, to_layout
from oarlock.eager.nn_ops.padding import pad_axes
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Shape, Size, differ

__tracer_trusts__ = True
__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle", "temporal_shift"]


def _quotient(what: str, size: Size, divisor: int) -> Size:
    if operator.index(divisor) < 1 or differ(size % divisor, 0):
        raise ValueError(f"The {what}, {size}, must be a multiple of {divisor}.")
    return size // divisor


def _regroup(x: Tensor, split: Shape, order: tuple[int, ...], merged: Shape, layout: str) -> Tensor:
    moved = basic.transpose(basic.reshape(x, split), order)
    return basic.copy(to_layout(basic.reshape(moved, merged), layout))


def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Enlarge images by spreading each run of ``upscale_factor ** 2`` channels over a square."""
    x, side = channels_first(x, data_format, 2), upscale_factor
    batch, channels, height, width = x.sizes
    channels = _quotient("number of channels", channels, side * side)
    split = (batch, channels, side, side, height, width)
    merged = (batch, channels, height * side, width * side)
    return _regroup(x, split, (0, 1, 4, 2, 5, 3), merged, data_format)


def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Undo `pixel_shuffle`."""
    x, side = channels_first(x, data_format, 2), downscale_factor
    batch, channels, height, width = x.sizes
    height, width = _quotient("height", height, side), _quotient("width", width, side)
    split = (batch, channels, height, side, width, side)
    merged = (batch, channels * side * side, height, width)
    return _regroup(x, split, (0, 1, 3, 5, 2, 4), merged, data_format)


def channel_shuffle(
    x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Interleave `groups` runs of channels."""
    x = channels_first(x, data_format, 2)
    split = (x.sizes[0], groups, _quotient("number of channels", x.sizes[1], groups), *x.sizes[2:])
    return _regroup(x, split, (0, 2, 1, 3, 4), x.sizes, data_format)


def temporal_shift(
    x: Tensor,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:
    """In clips of `seg_num` frames, delay some channels by a frame and advance as many."""
    x = channels_first(x, data_format, 2)
    clips = basic.reshape(
        x, (_quotient("number of frames", x.sizes[0], seg_num), seg_num, *x.sizes[1:])
    )
    first, second = (int(x.shape[1] * shift_ratio * shares) for shares in (1, 2))
    parts = [
        pad_axes(part, ((0, 0), (delay, -delay), (0, 0), (0, 0), (0, 0)), "constant")
        for part, delay in ((clips[:, :, :first], 1), (clips[:, :, first:second], -1))
    ]
    shifted = apply(p.concat, *parts, clips[:, :, second:], axis=2)
    return to_layout(basic.reshape(shifted, x.sizes), data_format)
