"""Resizing images, and sampling them at given points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import basic, operands
from oarlock.eager.core.basic import widen
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.adaptive_pooling import adaptive_average
from oarlock.eager.nn_ops.arguments import along, require_choice
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import ShapeLike
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import Size, size_max

__tracer_trusts__ = True
__all__ = ["affine_grid", "grid_sample", "interpolate", "upsample"]

_RANKS = {
    "nearest": (3, 4, 5),
    "area": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
}


def _clamped(index: Tensor, size: Size) -> Tensor:
    index = basic.cast(index, dtypes.int64)
    return basic.checked_index(select(index < 0, 0, select(index < size, index, size - 1)), size)


def _cubic_weights(fraction: Tensor) -> list[Tensor]:
    """Return Keys' weights, with a = -0.75, of the four pixels around a point."""
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (fraction, 1 - fraction)]
    far = [((-0.75 * d + 3.75) * d - 6) * d + 3 for d in (fraction + 1, 2 - fraction)]
    return [far[0], *near, far[1]]


def _resize_axis(
    x: Tensor,
    axis: int,
    count: Size,
    scale: float | None,
    mode: str,
    align_corners: bool,
    is_centred: bool,
) -> Tensor:
    size = x.sizes[axis]
    steps = basic.cast(basic.iota(count, x._device), dtypes.float64)
    steps = steps + 0.5 if is_centred else steps
    if count == 1 and mode != "linear":
        # As in Paddle, a single output of an image lies at the first pixel.
        points = steps * 0
    elif align_corners:
        points = steps * (size - 1) / size_max(count - 1, 1)
    else:
        points = steps * size / count if scale is None else steps / scale
    points = points - 0.5 if is_centred else points
    if mode == "nearest":
        return x.index_select(_clamped(points, size), axis)
    first = points.floor()
    fraction = along(basic.cast(points - first, x.dtype), axis, x.ndim)
    weights = _cubic_weights(fraction) if mode == "bicubic" else [1 - fraction, fraction]
    terms = [
        x.index_select(_clamped(first + offset, size), axis) * weight
        for offset, weight in enumerate(weights, 1 - len(weights) // 2)
    ]
    return sum(terms[1:], terms[0])


def _scaled(size: Size, scale: float) -> Size:
    if isinstance(size, int):
        return int(size * scale)
    numerator, denominator = scale.as_integer_ratio()
    # Rounded up, so that 0.1 and its like do not fall just short of a whole size.
    return size * -(-numerator * 2**30 // denominator) // 2**30


def interpolate(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | Tensor | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the spatial axes to `size`, or by `scale_factor`.

    Pixels are matched by their centres; with `align_corners`, the first and last coincide; and
    for linear modes with ``align_mode=1``, their starts do.
    """
    mode, layout = mode.lower(), data_format or "NCHW"
    require_choice("mode", mode, list(_RANKS))
    arguments.require_rank(x, *_RANKS[mode])
    if antialias:
        raise NotImplementedError("interpolate cannot antialias. To shrink, use mode='area'.")
    if (size is None) == (scale_factor is None):
        raise ValueError("Give either size or scale_factor.")
    if align_corners and mode == "nearest":
        raise ValueError("align_corners is for the linear and cubic modes.")
    y, rank = arguments.channels_first(x, layout), x.ndim - 2
    scales: list[Any] = [None] * rank
    if size is None:
        given = [float(scale) for scale in arguments.list_or_repeat(scale_factor, rank)]
        if len(given) != rank:
            raise ValueError(f"Expected one or {rank} scale factors, but got {len(given)}.")
        size = [_scaled(old, scale) for old, scale in zip(y.sizes[2:], given)]
        scales = scales if recompute_scale_factor else given
    counts = arguments.output_sizes(size, y.sizes[2:])
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise ValueError(f"The output sizes must be positive, not {list(counts)}.")
    if mode == "area":
        return adaptive_average(rank, x, counts, layout)
    is_centred = not align_corners and (
        mode == "bicubic" or (mode != "nearest" and align_mode == 0)
    )
    y = y if mode == "nearest" else widen(y) + 0.0
    for axis, (count, scale) in enumerate(zip(counts, scales), 2):
        y = _resize_axis(y, axis, count, scale, mode, align_corners, is_centred)
    return arguments.to_layout(basic.cast(y, x.dtype), layout)


def upsample(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | Tensor | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


def affine_grid(
    theta: Tensor, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """Return the grid, for `grid_sample`, of a batch of affine maps of the square [-1, 1]."""
    sizes = operands.as_shape(out_shape)[2:]
    rank = len(sizes)
    columns = [basic.full((*sizes, 1), 1, theta.dtype, theta._device)]
    for axis, size in enumerate(sizes):
        steps = basic.cast(basic.iota(size, theta._device), theta.dtype) * 2
        points = steps / size_max(size - 1, 1) if align_corners else (steps + 1) / size
        columns.insert(0, basic.broadcast(along(points - 1, axis, rank + 1), (*sizes, 1)))
    grid = apply(p.concat, *columns, axis=rank).flatten(0, -2) @ basic.matrix_transpose(theta)
    return basic.reshape(grid, (theta.sizes[0], *sizes, rank))


def _pixel_coordinates(
    points: Tensor, size: Size, padding_mode: str, align_corners: bool
) -> Tensor:
    if padding_mode == "reflection":
        points = 1 - abs((points + 1) % 4 - 2)
    pixels = (points + 1) * (size - 1) / 2 if align_corners else ((points + 1) * size - 1) / 2
    if padding_mode == "zeros":
        return pixels
    return select(pixels <= 0, 0, select(pixels >= size - 1, size - 1, pixels))


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Sample images or volumes at the points of `grid`, given as (x, y) or (x, y, z) in [-1, 1]."""
    require_choice("mode", mode, ("bilinear", "nearest"))
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    arguments.require_rank(x, 4, 5)
    arguments.require_rank(grid, x.ndim)
    if grid.sizes[-1] != x.ndim - 2:
        raise ValueError(f"The last axis of the grid must hold {x.ndim - 2} coordinates.")
    taps = []
    for axis, size in enumerate(x.sizes[2:]):
        pixels = _pixel_coordinates(widen(grid)[..., -1 - axis], size, padding_mode, align_corners)
        first = (apply(p.rint, pixels) if mode == "nearest" else pixels.floor()).detach()
        pairs = [(first, 1 - (pixels - first)), (first + 1, pixels - first)]
        if mode == "nearest":
            pairs = [(first, basic.full_like(first, 1))]
        taps.append(
            [
                (_clamped(at, size), select((at >= 0) & (at < size), weight, 0))
                for at, weight in pairs
            ]
        )
    batch = basic.checked_index(basic.iota(grid.sizes[0], x._device), x.sizes[0])
    batch, pixels_first = along(batch, 0, x.ndim - 1), arguments.to_layout(x, "NHWC")
    terms = [
        apply(p.gather, pixels_first, batch, *(index for index, _ in corner))
        * math.prod([weight for _, weight in corner[1:]], start=corner[0][1]).unsqueeze(-1)
        for corner in itertools.product(*taps)
    ]
    return arguments.channels_first(basic.cast(sum(terms[1:], terms[0]), x.dtype), "NHWC")
