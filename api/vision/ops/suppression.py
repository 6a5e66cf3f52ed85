"""Choosing, among boxes that overlap, those of the best scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock.static.nn import while_loop
from oarlock.vision.ops.boxes import decode, iou, positions

__all__ = ["generate_proposals", "matrix_nms", "nms"]


def _survivors(
    boxes: Tensor, valid: Tensor, threshold: float, extra: int = 0, eta: float = 1
) -> Tensor:
    """Return which of the `valid` ones overlap no earlier survivor by more than `threshold`.

    `boxes` is ``[groups, count, 4]``, best first, and all groups advance together. While the
    threshold is above 0.5, each survivor multiplies it by `eta`.
    """
    # A last box that is never valid, so that even an empty group has one to point at.
    boxes = paddle.nn.functional.pad(boxes.detach(), [0, 0, 0, 1, 0, 0])
    valid = paddle.nn.functional.pad(valid, [0, 0, 0, 1])
    order = positions(boxes.shape[1], valid.astype("int64"))

    def keep_next(waiting: Tensor, kept: Tensor, worst: Tensor, limit: Tensor) -> list[Tensor]:
        first = waiting.astype("int32").argmax(1, keepdim=True)
        worst = worst.maximum(iou(boxes, boxes.take_along_axis(first[..., None], 1), extra))
        limit = paddle.where(limit > 0.5, limit * eta, limit) if eta < 1 else limit
        kept = kept | (waiting & (order == first))
        return [waiting & (order > first) & (worst <= limit), kept, worst, limit]

    limit = paddle.full([], threshold, boxes.dtype, device=boxes.place)
    state = [valid, paddle.zeros_like(valid), paddle.zeros_like(valid, boxes.dtype), limit]
    return while_loop(lambda waiting, *_: waiting.any(), keep_next, state)[1][:, :-1]


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Return the positions of the boxes that no better one overlaps, best first, up to `top_k`.

    With no `scores`, earlier is better. With `category_idxs`, each of `categories` is taken alone.
    """
    if scores is None:
        order = paddle.arange(boxes.shape[0], dtype="int64", device=boxes.place)
    else:
        order = scores.argsort(descending=True, stable=True)
    if category_idxs is None:
        valid = paddle.ones_like(order, "bool")[None]
    elif categories is None:
        raise ValueError("category_idxs needs categories, the list of those to keep.")
    else:
        valid = paddle.stack([category_idxs[order] == int(each) for each in categories])
    kept = _survivors(boxes[order].expand([valid.shape[0], -1, -1]), valid, iou_threshold)
    return order[kept.any(0)][:top_k]


def _best(scores: Tensor, most: int) -> Tensor:
    """Return the positions of the `most` best scores along the last axis, or for -1 of all."""
    return scores.argsort(-1, descending=True, stable=True)[..., : most if most >= 0 else None]


def _candidates(
    boxes: Tensor, scores: Tensor, threshold: float, most: int, background: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sort one image's boxes for each class. Return them, their scores, positions and validity."""
    order = _best(scores, most)
    scores, labels = scores.take_along_axis(order, 1), positions(scores.shape[0], order)[:, None]
    boxes = boxes[order] if boxes.ndim == 2 else boxes[labels, order]
    return boxes, scores, order, (scores > threshold) & (labels != background)


def _detections(
    boxes: Tensor, scores: Tensor, order: Tensor, kept: Tensor, most: int
) -> tuple[Tensor, Tensor]:
    """Return rows of label, score and box for the `most` best kept, and their positions."""
    labels = positions(scores.shape[0], scores)[:, None].expand_as(scores)
    rows = paddle.concat([labels[..., None], scores[..., None], boxes], -1)[kept]
    best = _best(rows[:, 1], most)
    return rows[best].detach(), order[kept][best]


def suppress_by_class(
    boxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    eta: float,
    background: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return one image's rows of label, score and box, by class; their labels; their positions.

    `scores` is ``[classes, M]``. As in Paddle, a class's rows are in the order of their scores if
    `boxes` is ``[M, 4]``, and in that of their positions if it is ``[classes, M, 4]``.
    """
    is_by_position, count = boxes.ndim == 3, scores.shape[1]
    boxes, scores, order, valid = _candidates(boxes, scores, score_threshold, nms_top_k, background)
    kept = _survivors(boxes, valid, nms_threshold, int(not normalized), eta)
    labels, ranks = kept.nonzero().unbind(1)
    if keep_top_k >= 0:
        # The best, but still in the order of their classes.
        best = _best(scores[labels, ranks], keep_top_k).sort()
        labels, ranks = labels[best], ranks[best]
    if is_by_position:
        by_position = (labels * count + order[labels, ranks]).argsort()
        labels, ranks = labels[by_position], ranks[by_position]
    columns = [labels.astype(scores.dtype)[:, None], scores[labels, ranks][:, None]]
    return paddle.concat([*columns, boxes[labels, ranks]], 1), labels, order[labels, ranks]


def counts_of(parts: Sequence[Tensor]) -> Tensor:
    """Return how many rows each part has, as int32."""
    return paddle.stack([paddle.shape(part)[0] for part in parts]).astype("int32")


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Any, Any]:
    """Lower the `scores` ``[N, classes, M]`` of `bboxes` ``[N, M, 4]`` that better ones overlap.

    Return rows of label, score and box, how many each image has, and the boxes' positions.
    """
    found, places = [], []
    for image in range(bboxes.shape[0]):
        given = bboxes[image], scores[image], score_threshold, nms_top_k, background_label
        boxes, own, order, valid = _candidates(*given)
        # Row i is the better box. Its power over others is less if it is itself overlapped.
        overlaps = iou(boxes[:, :, None], boxes[:, None], int(not normalized)).triu(1)
        compensation = overlaps.amax(1)[..., None]
        if use_gaussian:
            decay = ((compensation.square() - overlaps.square()) * gaussian_sigma).exp()
        else:
            decay = paddle.where(compensation < 1, (1 - overlaps) / (1 - compensation), 1.0)
        own = own * decay.amin(1)
        rows, chosen = _detections(boxes, own, order, valid & (own > post_threshold), keep_top_k)
        found.append(rows)
        places.append(chosen + image * bboxes.shape[1])
    index = paddle.concat(places).astype("int32")[:, None] if return_index else None
    return paddle.concat(found), counts_of(found) if return_rois_num else None, index


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Any]:
    """Return a region proposal network's boxes, their scores, and how many each image has.

    `scores` is ``[N, A, H, W]``, `bbox_deltas` ``[N, 4 * A, H, W]``, `anchors` ``[H, W, A, 4]``,
    and `img_size` has each image's height and width.
    """
    found, extra = [], int(pixel_offset)
    for image in range(scores.shape[0]):
        own = scores[image].detach().transpose([1, 2, 0]).flatten()
        best = _best(own, pre_nms_top_n or -1)
        offsets = bbox_deltas[image].detach().transpose([1, 2, 0]).reshape([-1, 4])[best]
        offsets = offsets * variances.reshape([-1, 4])[best]
        # No side grows by more than from 16 pixels to 1000.
        offsets = paddle.concat([offsets[:, :2], offsets[:, 2:].clip(max=math.log(1000 / 16))], 1)
        whole = img_size[image][:2].flip(0).astype(own.dtype).tile([2])
        boxes = (
            decode(anchors.reshape([-1, 4])[best], offsets, extra).minimum(whole - extra).clip(0)
        )
        kept = (boxes[:, 2:] - boxes[:, :2] + extra >= max(min_size, 1)).all(1)
        rows, most = paddle.concat([boxes, own[best][:, None]], 1), None
        if nms_thresh > 0:
            kept = _survivors(boxes[None], kept[None], nms_thresh, extra, eta)[0]
            most = post_nms_top_n if post_nms_top_n > 0 else None
        # As in Paddle, an image with no proposal gets one of zeros.
        rows = paddle.concat([rows, paddle.zeros_like(rows[:1])])
        found.append(rows[paddle.concat([kept, ~kept.any()[None]])][:most])
    rows = paddle.concat(found)
    return rows[:, :4], rows[:, 4:], counts_of(found) if return_rois_num else None
