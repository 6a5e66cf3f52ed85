"""The operations of object detectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Size, rule
from oarlock.static.control_flow.looping import loop


def _for_each_image(
    batch: Size, work: Callable[[int | Tensor], Sequence[Tensor]], empties: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Return the rows that `work` gives for each image, joined; and then how many each gave."""

    def trip(state: tuple[Any, ...]) -> tuple[Any, ...]:
        image, *totals = state
        parts = work(image)
        parts = [*parts, paddle.full([1], parts[0].shape[0], "int32")]
        return image + 1, *(paddle.concat(pair) for pair in zip(totals, parts, strict=True))

    first = (*empties, paddle.zeros([0], "int32"))
    if isinstance(batch, int) and batch == 1:
        return trip((0, *first))[1:]
    return loop(lambda state: state[0] < batch, trip, (paddle.zeros([], "int64"), *first))[1:]


def _no_detections(boxes: Tensor) -> list[Tensor]:
    return [paddle.zeros([0, 6], boxes.dtype), paddle.zeros([0, 1], "int32")]


_OLD_NMS = "multiclass_nms multiclass_nms2 multiclass_nms3"


@rule("multiclass_nms3", old=f"{_OLD_NMS}: BBoxes Scores RoisNum -> Out Index NmsRoisNum")
def _multiclass_nms(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1,
    background_label: int = 0,
) -> tuple[Tensor, ...]:
    from oarlock.vision.ops.suppression import suppress_by_class

    classes = scores.shape[1]
    limits = score_threshold, nms_top_k, keep_top_k, nms_threshold
    options = normalized, nms_eta, background_label
    if scores.ndim == 2:  # Each class has its own boxes, and each image a stretch of the rows.
        counts = paddle.full([1], scores.shape[0], "int64") if rois_num is None else rois_num
        ends = counts.astype("int64").cumsum(0)

    def work(image: int | Tensor) -> Sequence[Tensor]:
        if scores.ndim == 2:
            start = ends[image] - counts[image]
            rows = paddle.arange(start, ends[image], dtype="int64")
            boxes, own = bboxes[rows].transpose([1, 0, 2]), scores[rows].T
        else:
            # Most boxes pass for no class, and need not be sorted.
            rows = (scores[image] > score_threshold).any(0).nonzero()[:, 0]
            boxes, own = bboxes[image][rows], scores[image].index_select(rows, 1)
        found, labels, chosen = suppress_by_class(boxes, own, *limits, *options)
        places = rows[chosen]
        places = places * classes + labels if scores.ndim == 2 else places + image * scores.shape[2]
        return found, places.astype("int32")[:, None]

    batch = counts.shape[0] if scores.ndim == 2 else scores.shape[0]
    return _for_each_image(batch, work, _no_detections(bboxes))


@rule("matrix_nms", old="matrix_nms: BBoxes Scores -> Out Index RoisNum")
def _matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor, ...]:
    limits = score_threshold, post_threshold, nms_top_k, keep_top_k
    options = use_gaussian, gaussian_sigma, background_label, normalized

    def work(image: int | Tensor) -> Sequence[Tensor]:
        given = bboxes[image][None], scores[image][None], *limits, *options
        rows, _, places = paddle.vision.ops.matrix_nms(*given, return_index=True)
        return rows, (places + image * scores.shape[2]).astype("int32")

    return _for_each_image(scores.shape[0], work, _no_detections(bboxes))


@rule("nms", old="nms: Boxes threshold=iou_threshold -> KeepBoxesIdxs")
def _nms(boxes: Tensor, threshold: float) -> Tensor:
    return paddle.vision.ops.nms(boxes, threshold)


@rule("yolo_box", old="yolo_box: X ImgSize -> Boxes Scores")
def _yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Ints,
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    given = x, img_size, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox
    return paddle.vision.ops.yolo_box(*given, None, scale_x_y, iou_aware, iou_aware_factor)


@rule("prior_box", old="prior_box: Input Image -> Boxes Variances")
def _prior_box(
    x: Tensor,
    image: Tensor,
    min_sizes: list[float],
    max_sizes: list[float] | None,
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0,
    step_h: float = 0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    given = x, image, min_sizes, max_sizes, aspect_ratios, variances, flip, clip
    return paddle.vision.ops.prior_box(
        *given, (step_w, step_h), offset, min_max_aspect_ratios_order
    )


@rule("box_coder", old="box_coder: PriorBox PriorBoxVar TargetBox -> OutputBox")
def _box_coder(
    priors: Tensor,
    prior_box_var: Tensor | None,
    targets: Tensor,
    variance: list[float] | None,
    code_type: str,
    box_normalized: bool = True,
    axis: int = 0,
) -> Tensor:
    unit = variance or None if prior_box_var is None else prior_box_var
    return paddle.vision.ops.box_coder(priors, unit, targets, code_type, box_normalized, axis)


@rule("roi_align", old="roi_align: X ROIs RoisNum")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    size = pooled_height, pooled_width
    return paddle.vision.ops.roi_align(
        x, boxes, boxes_num, size, spatial_scale, sampling_ratio, aligned
    )


@rule("roi_pool", old="roi_pool: X ROIs RoisNum")
def _roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1,
) -> Tensor:
    size = pooled_height, pooled_width
    return paddle.vision.ops.roi_pool(x, boxes, boxes_num, size, spatial_scale)


_PROPOSING = "Scores BboxDeltas ImShape Anchors Variances pre_nms_top_n=pre_nms_topN"
_PROPOSED = "post_nms_top_n=post_nms_topN -> RpnRois RpnRoiProbs RpnRoisNum"


@rule("generate_proposals", old=f"generate_proposals_v2: {_PROPOSING} {_PROPOSED}")
def _generate_proposals(
    scores: Tensor,
    deltas: Tensor,
    im_shape: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1,
    pixel_offset: bool = True,
) -> tuple[Tensor, ...]:
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset

    def work(image: int | Tensor) -> Sequence[Tensor]:
        given = scores[image][None], deltas[image][None], im_shape[image][None], anchors, variances
        arguments = *given, *options
        return paddle.vision.ops.generate_proposals(*arguments)[:2]

    empties = [paddle.zeros([0, width], scores.dtype) for width in (4, 1)]
    return _for_each_image(scores.shape[0], work, empties)


@rule("distribute_fpn_proposals")
@rule(
    "",
    old="distribute_fpn_proposals: FpnRois RoisNum -> MultiFpnRois MultiLevelRoIsNum RestoreIndex",
)
def _distribute_proposals(
    boxes: Tensor,
    rois_num: Tensor | None,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[Any, ...]:
    if max_level - min_level > 64:
        raise ValueError(f"it has {max_level - min_level} levels")
    given = boxes, min_level, max_level, refer_level, refer_scale, pixel_offset, rois_num
    levels, places, counts = paddle.vision.ops.distribute_fpn_proposals(*given)
    return levels, counts, places


@rule("deformable_conv")
@rule("", old="deformable_conv deformable_conv_v1: Input Offset Filter Mask -> Output")
def _deformable_conv(
    x: Tensor,
    offset: Tensor,
    filter: Tensor,
    mask: Tensor | None,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    deformable_groups: int = 1,
    groups: int = 1,
) -> Tensor:
    steps = strides, paddings, dilations
    return paddle.vision.ops.deform_conv2d(
        x, offset, filter, None, *steps, deformable_groups, groups, mask
    )
