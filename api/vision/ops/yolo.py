"""The head of YOLOv3. For each anchor and cell, `x` has x, y, width, height, object and classes."""

from __future__ import annotations

from collections.abc import Sequence

import oarlock as paddle
from oarlock import Tensor
from oarlock.nn.functional import binary_cross_entropy_with_logits
from oarlock.vision.ops.boxes import cells, corners, iou, positions

__all__ = ["yolo_box", "yolo_loss"]


def _by_anchor(x: Tensor, count: int, class_num: int) -> Tensor:
    """Return ``[N, anchors, H, W, 5 + classes]``."""
    if x.shape[1] != count * (5 + class_num):
        raise ValueError(
            f"{count} anchors need {count * (5 + class_num)} channels, not {x.shape[1]}."
        )
    return x.unflatten(1, [count, 5 + class_num]).moveaxis(2, -1)


def _pairs(numbers: Sequence[float], like: Tensor) -> Tensor:
    return paddle.to_tensor(list(numbers), like.dtype, like.place).reshape([-1, 2])


def _predicted(x: Tensor, anchors: Tensor, downsample_ratio: int, scale_x_y: float) -> Tensor:
    """Return the boxes, as shares of the image."""
    height, width = x.shape[2:4]
    grid = _pairs([width, height], x)
    centres = cells(height, width, x) + (x[..., :2].sigmoid() - 0.5) * scale_x_y + 0.5
    return corners(
        centres / grid, x[..., 2:4].exp() * anchors[:, None, None] / downsample_ratio / grid
    )


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Return boxes ``[N, M, 4]`` in pixels and scores ``[N, M, classes]``: 0 below `conf_thresh`.

    `img_size` has heights and widths. With `iou_aware`, `x` starts with a channel for each anchor.
    """
    count = len(anchors) // 2
    parts = _by_anchor(x[:, count:] if iou_aware else x, count, class_num)
    confidence = parts[..., 4:5].sigmoid()
    if iou_aware:
        fit = x[:, :count, :, :, None].sigmoid()
        confidence = confidence ** (1 - iou_aware_factor) * fit**iou_aware_factor
    whole = img_size.flip(1).astype(x.dtype).reshape([-1, 1, 1, 1, 2])
    low, high = _predicted(parts, _pairs(anchors, x), downsample_ratio, scale_x_y).split(2, -1)
    low, high = low * whole, high * whole
    boxes = paddle.concat([low.clip(0), high.minimum(whole - 1)] if clip_bbox else [low, high], -1)
    scores, is_sure = confidence * parts[..., 5:].sigmoid(), confidence >= conf_thresh
    return paddle.where(is_sure, boxes, 0.0).flatten(1, 3), paddle.where(
        is_sure, scores, 0.0
    ).flatten(1, 3)


def _entropy(logits: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, target, reduction="none")


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """Return each image's loss for the anchors in `anchor_mask`.

    `gt_box` has centres and sides as shares of the image; one with no area is padding. A prediction
    that overlaps one of them by more than `ignore_thresh` is not pushed toward "no object".
    """
    parts, shapes = _by_anchor(x, len(anchor_mask), class_num), _pairs(anchors, x)
    own = paddle.to_tensor(list(anchor_mask), "int64", x.place)
    grid = _pairs([x.shape[3], x.shape[2]], x)
    centres, sides = gt_box.detach().split(2, -1)
    is_real, pixels = (sides > 1e-6).all(-1), sides * grid * downsample_ratio

    # Each true box belongs to its cell, and to the anchor of the nearest shape, if that is here.
    best = iou(corners(0 * pixels, pixels)[:, :, None], corners(0 * shapes, shapes)).argmax(-1)
    is_own = is_real & (best[..., None] == own).any(-1)
    anchor = (best[..., None] == own).astype("int32").argmax(-1)
    cell = (centres * grid).floor().clip(0).minimum(grid - 1)
    column, row = cell.astype("int64").unbind(-1)
    image = positions(x.shape[0], own)[:, None].expand_as(anchor)
    chosen = parts[image, anchor, row, column]
    score = paddle.where(
        is_own, 1.0 if gt_score is None else gt_score.detach(), paddle.zeros_like(is_own, x.dtype)
    )

    growth = paddle.where(is_own[..., None], pixels / shapes[best], 1.0).log()
    box_loss = _entropy(chosen[..., :2], centres * grid - cell) + (chosen[..., 2:4] - growth).abs()
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0
    labels = (gt_label[..., None] == positions(class_num, gt_label)).astype(x.dtype)
    class_loss = _entropy(chosen[..., 5:], labels * (1 - 2 * smoothing) + smoothing).sum(-1)
    found = (score * (box_loss.sum(-1) * (2 - sides.prod(-1)) + class_loss)).sum(1)

    predicted = _predicted(parts.detach(), shapes[own], downsample_ratio, scale_x_y).flatten(1, 3)
    overlaps = iou(predicted[:, :, None], corners(centres, sides)[:, None])
    is_ignored = ((overlaps > ignore_thresh) & is_real[:, None]).any(-1)
    # The weight of each prediction as an object; -1 if it is ignored. A last one takes the padding.
    place = paddle.where(
        is_own, (anchor * x.shape[2] + row) * x.shape[3] + column, predicted.shape[1]
    )
    weight = paddle.nn.functional.pad(-is_ignored.astype(x.dtype), [0, 0, 0, 1])
    weight = weight.put_along_axis(place, score, 1, broadcast=False)[:, :-1]
    is_object = (weight > 1e-5).astype(x.dtype)
    weight = paddle.where(weight > 1e-5, weight, (weight > -0.5).astype(x.dtype))
    return found + (_entropy(parts[..., 4].flatten(1), is_object) * weight).sum(1)
