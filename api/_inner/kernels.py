"""The few of Paddle's kernels that projects call directly, as ``_C_ops``."""

from __future__ import annotations

import oarlock as paddle
from oarlock import Tensor
from oarlock.vision.ops.suppression import counts_of, suppress_by_class

__all__ = ["multiclass_nms3"]


def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Suppress within each class. Return rows of label, score and box, positions and counts.

    Either `bboxes` is ``[N, M, 4]`` and `scores` ``[N, classes, M]``; or they are ``[M, classes,
    4]`` and ``[M, classes]``, and `rois_num` says how many of the M each image has.
    """
    if scores.ndim == 3:
        images, step = list(zip(bboxes.unbind(), scores.unbind())), 1
    else:
        counts, step = [scores.shape[0]] if rois_num is None else rois_num.tolist(), scores.shape[1]
        parts = zip(bboxes.split(counts), scores.split(counts))
        images = [(boxes.transpose([1, 0, 2]), own.T) for boxes, own in parts]
    found, places, start = [], [], 0
    limits = score_threshold, nms_top_k, keep_top_k, nms_threshold
    options = normalized, nms_eta, background_label
    for boxes, own in images:
        rows, labels, chosen = suppress_by_class(boxes, own, *limits, *options)
        found.append(rows.detach())
        places.append((chosen + start) * step + labels * (scores.ndim == 2))
        start += own.shape[1]
    return paddle.concat(found), paddle.concat(places).astype("int32")[:, None], counts_of(found)
