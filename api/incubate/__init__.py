"""The parts of Paddle's experimental package that projects rely on."""

from __future__ import annotations

import math

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.publishing import publish
from oarlock.geometric import segment_max, segment_mean, segment_min, segment_sum, send_u_recv
from oarlock.incubate import autograd, nn

__all__ = [
    "autograd", "graph_send_recv", "nn", "segment_max", "segment_mean", "segment_min",
    "segment_sum", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle",
]  # fmt: skip


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Return the softmax of ``x + mask`` along the last axis."""
    return paddle.softmax(x + mask, -1)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """Return the softmax of each row of each matrix, over the columns up to its own."""
    return paddle.softmax(paddle.where(paddle.ones_like(x, "bool").tril(), x, -math.inf), -1)


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `geometric.send_u_recv`, of which this is the earlier name."""
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


publish(__name__)
