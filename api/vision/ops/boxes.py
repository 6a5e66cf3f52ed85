"""Making boxes, comparing them, and writing them relative to others.

Where boxes count whole pixels, both ends are inside, and `extra` adds the 1 to their sides.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.nn_ops.arguments import require_choice

__all__ = ["box_coder", "distribute_fpn_proposals", "prior_box"]


def positions(count: int | Tensor, like: Tensor) -> Tensor:
    """Return 0, 1, ... below `count`, with the dtype and the place of `like`."""
    return paddle.arange(count, dtype="int64", device=like.place).astype(like.dtype)


def cells(height: int, width: int, like: Tensor) -> Tensor:
    """Return the (x, y) of each cell of a grid, in the shape ``[height, width, 2]``."""
    rows, columns = paddle.meshgrid(positions(height, like), positions(width, like))
    return paddle.stack([columns, rows], -1)


def corners(centres: Tensor, sides: Tensor, extra: int = 0) -> Tensor:
    """Return the boxes of these centres and sides."""
    return paddle.concat([centres - sides / 2, centres + sides / 2 - extra], -1)


def _area(low: Tensor, high: Tensor, extra: int) -> Tensor:
    sides = paddle.where(high < low, 0.0, high - low + extra)
    return sides[..., 0] * sides[..., 1]


def iou(a: Tensor, b: Tensor, extra: int = 0) -> Tensor:
    """Return the intersection over the union of boxes that broadcast together."""
    low, high = a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])
    common = _area(low, high, extra)
    union = _area(a[..., :2], a[..., 2:], extra) + _area(b[..., :2], b[..., 2:], extra) - common
    return common / paddle.where(common > 0, union, 1.0)


def decode(priors: Tensor, offsets: Tensor, extra: int) -> Tensor:
    """Return boxes from the shifts of their priors' centres, and the logarithms of their growth."""
    sides = priors[..., 2:] - priors[..., :2] + extra
    centres = priors[..., :2] + sides * (0.5 + offsets[..., :2])
    return corners(centres, sides * offsets[..., 2:].exp(), extra)


def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Write N boxes as offsets ``[N, M, 4]`` from M priors; or, to "decode_center_size", undo it.

    Offsets are in units of `prior_box_var`. In decoding, the priors repeat along `axis`.
    """
    require_choice("code_type", code_type, ("encode_center_size", "decode_center_size"))
    unit = 1.0 if prior_box_var is None else prior_box_var
    unit = (
        unit
        if isinstance(unit, Tensor)
        else paddle.to_tensor(unit, prior_box.dtype, prior_box.place)
    )
    extra = int(not box_normalized)
    if code_type == "decode_center_size":
        if axis == 1:
            prior_box, unit = prior_box[:, None], unit[:, None] if unit.ndim == 2 else unit
        return decode(prior_box, target_box * unit, extra)
    sides, low, high = (
        prior_box[:, 2:] - prior_box[:, :2] + extra,
        *target_box[:, None].split(2, -1),
    )
    shifts = ((low + high) / 2 - prior_box[:, :2]) / sides - 0.5
    return paddle.concat([shifts, ((high - low + extra) / sides).abs().log()], -1) / unit


def _numbers(given: float | Sequence[float] | None) -> list[float]:
    return [] if given is None else [given] if isinstance(given, (int, float)) else list(given)


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: float | Sequence[float],
    max_sizes: float | Sequence[float] | None = None,
    aspect_ratios: float | Sequence[float] = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return SSD's priors for each cell of `input`, as shares of `image`, and their variances.

    Both have the shape ``[height, width, priors, 4]``.
    """
    ratios, sides = [1.0], []
    for ratio in _numbers(aspect_ratios):
        if all(abs(ratio - known) > 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    largest = [size for size in _numbers(max_sizes) if size > 0]
    for index, size in enumerate(_numbers(min_sizes)):
        own = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            middle = math.sqrt(size * largest[index])
            own.insert(1 if min_max_aspect_ratios_order else len(own), (middle, middle))
        sides += own
    height, width = input.shape[2:]
    whole = paddle.to_tensor([image.shape[3], image.shape[2]], input.dtype, input.place)
    step = paddle.to_tensor(
        list(steps) if all(steps) else [width, height], input.dtype, input.place
    )
    centres = (cells(height, width, input)[:, :, None] + offset) * (
        step if all(steps) else whole / step
    )
    boxes = corners(centres / whole, paddle.to_tensor(sides, input.dtype, input.place) / whole)
    variances = paddle.to_tensor(list(variance), input.dtype, input.place).expand_as(boxes)
    return boxes.clip(0, 1) if clip else boxes, variances


def image_numbers(counts: Tensor, boxes: Tensor) -> Tensor:
    """Return which image each box is in, given how many each image has."""
    ends = counts.astype("int64").cumsum(0)
    return paddle.searchsorted(ends, positions(boxes.shape[0], ends), right=True)


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Give each box to a level of a pyramid: one higher for each doubling of `refer_scale`.

    Return each level's boxes, where each box is among them all, and each level's `rois_num`.
    """
    if not 0 < min_level < max_level < 100:
        raise ArgumentError(
            f"The levels need 0 < min_level < max_level < 100, but are {min_level} and {max_level}."
        )
    if not fpn_rois.is_floating_point():
        raise TypeError(f"fpn_rois must be floating-point, not {fpn_rois.dtype.name}.")
    side = _area(fpn_rois[:, :2], fpn_rois[:, 2:], int(pixel_offset)).sqrt()
    levels = ((side / refer_scale + 1e-6).log2() + refer_level).floor().clip(min_level, max_level)
    chosen = [levels == level for level in range(min_level, max_level + 1)]
    places = levels.argsort(stable=True).argsort().astype("int32")[:, None]
    if rois_num is None:
        return [fpn_rois[mask] for mask in chosen], places, None
    images, none = image_numbers(rois_num, fpn_rois), paddle.zeros_like(rois_num, "int32")
    counts = [none.index_add(images, 0, mask.astype("int32")) for mask in chosen]
    return [fpn_rois[mask] for mask in chosen], places, counts
