"""Pooling the features within boxes to a fixed grid of bins.

`x` is NCHW, `boxes` is ``[R, 4]``, and `boxes_num` says how many of them each image has. Each
function finds, along each axis, the pixels that a bin reads: a tensor ``[R, bins, taps]``.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import oarlock as paddle
from oarlock import Tensor, nn
from oarlock.eager.core.recorder import is_recording
from oarlock.eager.nn_ops.arguments import per_axis
from oarlock.static.transforms.recomputing import recomputed
from oarlock.vision.ops.boxes import image_numbers, positions

__all__ = ["PSRoIPool", "RoIAlign", "RoIPool", "psroi_pool", "roi_align", "roi_pool"]

_Size = int | Sequence[int]
# The most elements that eager `roi_align` holds for the taps of its boxes at one time.
_MOST_READ = 2**22


def _axes(x: Tensor, boxes: Tensor, output_size: _Size) -> list[tuple[Tensor, Tensor, int, int]]:
    """Return, for y and then x, the boxes' two ends, the number of bins and that of pixels."""
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes must have the shape [count, 4], not {boxes.shape}.")
    ends = boxes.detach().astype(x.dtype)[:, :, None, None]
    bins = per_axis("output_size", output_size, 2)
    return [
        (ends[:, 1 - axis], ends[:, 3 - axis], bins[axis], x.shape[2 + axis]) for axis in (0, 1)
    ]


def _most(counts: Tensor) -> Tensor:
    """Return the largest of `counts`, which may be empty, and at least 1."""
    return nn.functional.pad(counts.flatten(), [0, 1], value=1).max().astype("int64")


def _read(x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return ``[R, bins, taps, bins, taps, C]``."""
    rows = rows.clip(0, x.shape[2] - 1).astype("int64")[..., None, None]
    columns = columns.clip(0, x.shape[3] - 1).astype("int64")[:, None, None]
    return x.transpose([0, 2, 3, 1])[images.reshape([-1, 1, 1, 1, 1]), rows, columns]


def _weighted(values: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Return the sums over the taps of what `_read` gives. Products need no copy of it."""
    rows = (down[:, :, None] @ values.flatten(3)).reshape([*down.shape[:2], *values.shape[3:]])
    return (across[:, None, :, None] @ rows)[:, :, :, 0].transpose([0, 3, 1, 2])


def _blend(start: Tensor, side: Tensor, bins: int, size: int, ratio: int) -> tuple[Tensor, Tensor]:
    """Return the taps of each bin, and the weights that give the mean of its linear samples."""
    count = paddle.full_like(side, ratio) if ratio > 0 else (side / bins).ceil().clip(0)
    most = ratio if ratio > 0 else _most(count)
    steps = positions(most, side)
    points = start + side / bins * (positions(bins, side)[:, None] + (steps + 0.5) / count.clip(1))
    shares = ((steps < count) & (points >= -1) & (points <= size)).astype(side.dtype) / count.clip(
        1
    )
    points = points.clip(0, size - 1)
    if ratio > 0:
        low = points.floor()
        above = shares * (points - low)
        return paddle.concat([low, low + 1], -1), paddle.concat([shares - above, above], -1)
    # These samples are at most a pixel apart, so they share their taps.
    taps = points[..., :1].floor() + positions(most + 1, side)
    nearness = (1 - (points[..., None] - taps[:, :, None]).abs()).clip(0)
    return taps, (shares[..., None] * nearness).sum(2)


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: _Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return, as ``[R, C, *output_size]``, the mean of bilinear samples in each bin.

    A bin has `sampling_ratio` samples along each axis or, unless that is positive, one to a pixel.
    """
    found = []
    for low, high, bins, size in _axes(x, boxes, output_size):
        start, side = low * spatial_scale - 0.5 * aligned, (high - low) * spatial_scale
        found.append(_blend(start, side if aligned else side.clip(1), bins, size, sampling_ratio))
    (rows, down), (columns, across) = found
    images = image_numbers(boxes_num, boxes)
    if not is_recording() and rows.size * columns[:1].size * x.shape[1] > _MOST_READ:
        return _in_parts(x, images, rows, down, columns, across)
    return _weighted(_read(x, images, rows, columns), down, across)


def _in_parts(
    x: Tensor, images: Tensor, rows: Tensor, down: Tensor, columns: Tensor, across: Tensor
) -> Tensor:
    """Pool a few boxes of like size at a time, and read no tap that none of those weighs."""
    high, wide = (
        ((weights != 0).any(1).numpy() * np.arange(1, weights.shape[2] + 1)).max(1, initial=1)
        for weights in (down, across)
    )
    x = x.transpose([0, 2, 3, 1]).contiguous().transpose([0, 3, 1, 2])
    most_taps = _MOST_READ // (rows.shape[1] * columns.shape[1] * x.shape[1])
    order, parts, start = np.lexsort((wide, high)), [], 0
    while start < len(order):
        rest = order[start:]
        taps = high[rest] * np.maximum.accumulate(wide[rest]) * np.arange(1, len(rest) + 1)
        chosen = rest[: max(1, int((taps <= most_taps).sum()))]
        ys, xs = ((chosen, ..., slice(int(counts[chosen].max()))) for counts in (high, wide))
        with recomputed():
            values = _read(x, images[chosen], rows[ys], columns[xs])
            parts.append(_weighted(values, down[ys], across[xs]))
        start += len(chosen)
    return paddle.concat(parts)[np.argsort(order)]


def _rounded(x: Tensor) -> Tensor:
    return x.sign() * (x.abs() + 0.5).floor()


def _window(start: Tensor, side: Tensor, bins: int, size: int) -> tuple[Tensor, Tensor]:
    """Return the pixels from the first that each bin touches, and which of them it does."""
    steps = positions(bins, side)[:, None]
    first = (steps * (side / bins) + start).floor().clip(0, size)
    stop = ((steps + 1) * (side / bins) + start).ceil().clip(0, size)
    taps = first + positions(_most(stop - first), side)
    return taps, taps < stop


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: _Size,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return, as ``[R, C, *output_size]``, the largest value in each bin, or 0 in an empty one."""
    found = []
    for low, high, bins, size in _axes(x, boxes, output_size):
        start, end = _rounded(low * spatial_scale), _rounded(high * spatial_scale)
        # From 0, so that adding the start cannot round a bin's edge across a pixel's.
        taps, inside = _window(paddle.zeros_like(start), (end - start + 1).clip(1), bins, 2**24)
        found.append((taps + start, inside & (taps + start >= 0) & (taps + start < size)))
    (rows, down), (columns, across) = found
    inside = (down[..., None, None] & across[:, None, None])[..., None]
    values = paddle.where(
        inside, _read(x, image_numbers(boxes_num, boxes), rows, columns), -math.inf
    )
    # The first of equal values takes the whole gradient.
    values = values.transpose([0, 5, 1, 3, 2, 4]).flatten(4)
    largest = values.take_along_axis(values.argmax(4, keepdim=True), 4)[..., 0]
    return paddle.where(inside.any([2, 4]).transpose([0, 3, 1, 2]), largest, 0.0)


def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: _Size,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return each bin's mean of channels of its own: ``[R, C / bins, *output_size]``."""
    found = []
    for low, high, bins, size in _axes(x, boxes, output_size):
        start, end = _rounded(low) * spatial_scale, (_rounded(high) + 1) * spatial_scale
        taps, inside = _window(start, (end - start).clip(0.1), bins, size)
        shares = inside.astype(x.dtype)
        found.append(
            (taps.clip(0, size - 1).astype("int64"), shares / shares.sum(2, keepdim=True).clip(1))
        )
    (rows, down), (columns, across) = found
    height, width = per_axis("output_size", output_size, 2)
    if x.shape[1] % (height * width):
        raise ValueError(f"{height * width} bins must divide the {x.shape[1]} channels.")
    planes = x.unflatten(1, [x.shape[1] // (height * width), height, width]).moveaxis(1, -1)
    images = image_numbers(boxes_num, boxes).reshape([-1, 1, 1, 1, 1])
    bins_down = positions(height, rows).reshape([-1, 1, 1, 1])
    bins_across = positions(width, rows)[:, None]
    values = planes[images, bins_down, bins_across, rows[..., None, None], columns[:, None, None]]
    return _weighted(values, down, across)


class _RegionLayer(nn.Layer):
    def __init__(self, output_size: _Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RegionLayer):
    """See `roi_align`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, -1, aligned)


class RoIPool(_RegionLayer):
    """See `roi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_RegionLayer):
    """See `psroi_pool`."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
