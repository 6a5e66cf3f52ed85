"""The kernels that projects call as ``_legacy_C_ops``: tensors first, then names and settings."""

from __future__ import annotations

from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock._inner import kernels
from oarlock.vision import ops

__all__ = [
    "argsort", "box_coder", "distribute_fpn_proposals", "generate_proposals_v2", "matrix_nms",
    "multiclass_nms3",
]  # fmt: skip

_RENAMED = {"pre_nms_topN": "pre_nms_top_n", "post_nms_topN": "post_nms_top_n"}


def _named(settings: tuple[Any, ...]) -> dict[str, Any]:
    return {
        _RENAMED.get(name, name): x for name, x in zip(settings[::2], settings[1::2], strict=True)
    }


def argsort(x: Tensor, *settings: object) -> tuple[Tensor, Tensor]:
    """Return the sorted values, and their positions."""
    return paddle.sort(x, **_named(settings)), paddle.argsort(x, **_named(settings))


def box_coder(
    priors: Tensor, variances: Tensor | None, targets: Tensor, *settings: object
) -> Tensor:
    """See `vision.ops.box_coder`."""
    named = _named(settings)
    return ops.box_coder(priors, named.pop("variance", variances), targets, **named)


def distribute_fpn_proposals(
    rois: Tensor, rois_num: Tensor, levels: int, _: int, *settings: object
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """See `vision.ops.distribute_fpn_proposals`."""
    return ops.distribute_fpn_proposals(rois, rois_num=rois_num, **_named(settings))


def generate_proposals_v2(*given: Any) -> tuple[Tensor, Tensor, Tensor]:
    """See `vision.ops.generate_proposals`."""
    return ops.generate_proposals(*given[:5], **_named(given[5:]), return_rois_num=True)  # type: ignore[misc]


def matrix_nms(bboxes: Tensor, scores: Tensor, *settings: object) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows, the positions and the counts of `vision.ops.matrix_nms`."""
    rows, counts, positions = ops.matrix_nms(bboxes, scores, return_index=True, **_named(settings))
    return rows, positions, counts


def multiclass_nms3(
    bboxes: Tensor, scores: Tensor, rois_num: Tensor | None, *settings: object
) -> tuple[Tensor, Tensor, Tensor]:
    """See `kernels.multiclass_nms3`."""
    return kernels.multiclass_nms3(bboxes, scores, rois_num, **_named(settings))
