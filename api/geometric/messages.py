"""Gathering rows along edges, and reducing them into groups. An empty group gives zeros."""

from __future__ import annotations

import operator

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import as_size
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.eager.ops import gathering, helpers, joining, scattering
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Size, differ

__tracer_trusts__ = True
__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_sum", "send_u_recv", "send_ue_recv",
    "send_uv",
]  # fmt: skip

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _positions(index: Tensor, size: Size) -> Tensor:
    if index.dtype.kind != "int":
        raise TypeError(f"An index must hold integers, not {index.dtype.name}.")
    flat = basic.reshape(index, index.sizes[:1])
    return basic.checked_index(flat, size, wrap=False, error=ValueError)


def _rows(x: Tensor, index: Tensor) -> Tensor:
    return apply(p.gather, x, _positions(index, x.sizes[0]))


def _reduce(rows: Tensor, groups: Tensor, count: Size, how: str) -> Tensor:
    require_choice("reduce_op", how, ("sum", "mean", "max", "min"))
    if differ(rows.sizes[0], groups.sizes[0]):
        raise ValueError(f"{rows.sizes[0]} rows need as many indices, not {groups.sizes[0]}.")
    groups, combine = _positions(groups, count), how if how in ("max", "min") else "add"
    start = scattering.identity_like(helpers.filler(rows, (count, *rows.sizes[1:])), combine)
    total = apply(p.scatter, start, rows, groups, combine=combine)
    if how == "sum":
        return total
    ones = basic.full_like(groups, 1)
    members = apply(p.scatter, helpers.filler(ones, (count,)), ones, groups, combine="add")
    members = basic.reshape(members, (count,) + (1,) * (rows.ndim - 1))
    if how == "mean":
        return basic.cast(total / basic.cast(members.clip(1), total.dtype), total.dtype)
    return select(members > 0, total, 0)


def _node_count(x: Tensor, out_size: int | Tensor | None) -> Size:
    if isinstance(out_size, Tensor):
        return as_size(gathering.where(out_size > 0, out_size, x.sizes[0]))
    size = 0 if out_size is None else as_size(out_size)
    return x.sizes[0] if isinstance(size, int) and size <= 0 else size


def _message(x: Tensor, y: Tensor, how: str) -> Tensor:
    """Combine two sets of rows, whose other axes broadcast from the last."""
    require_choice("message_op", how, tuple(_MESSAGES))
    rank = max(x.ndim, y.ndim, 2)
    x, y = (basic.reshape(z, (z.sizes[0], *(1,) * (rank - z.ndim), *z.sizes[1:])) for z in (x, y))
    return _MESSAGES[how](x, y)


def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Send the rows `src_index` of `x` to `dst_index`, which take their sum, mean, max or min.

    The result has `out_size` rows or, unless that is positive, as many as `x`.
    """
    return _reduce(_rows(x, src_index), dst_index, _node_count(x, out_size), reduce_op)


def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Like `send_u_recv`, but each message is first combined with its edge's row of `y`."""
    messages = _message(_rows(x, src_index), y, message_op)
    return _reduce(messages, dst_index, _node_count(x, out_size), reduce_op)


def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    name: str | None = None,
) -> Tensor:
    """Return a row for each edge: its source's row of `x` combined with its target's of `y`."""
    return _message(_rows(x, src_index), _rows(y, dst_index), message_op)


def _segments(data: Tensor, ids: Tensor, how: str) -> Tensor:
    flat = basic.reshape(ids, ids.sizes[:1])
    count = as_size(joining.concat([flat + 1, helpers.filler(flat, (1,))]).max())
    return _reduce(data, flat, count, how)


def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return, for each id up to the largest, the sum of the rows that have it."""
    return _segments(data, segment_ids, "sum")


def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return, for each id up to the largest, the mean of the rows that have it."""
    return _segments(data, segment_ids, "mean")


def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return, for each id up to the largest, the maximum of the rows that have it."""
    return _segments(data, segment_ids, "max")


def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Return, for each id up to the largest, the minimum of the rows that have it."""
    return _segments(data, segment_ids, "min")
