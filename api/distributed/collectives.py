"""Operations on tensors in which every rank of a group takes part. `to_static` captures them.

Each is complete when it returns, whatever `sync_op` says. On a rank outside the group it does
nothing. `src` and `dst` are ranks of the job.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.distributed import objects
from oarlock.distributed.groups import Group, position_of
from oarlock.eager.core import basic
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.joining import concat, stack
from oarlock.ir import dtypes
from oarlock.static import collectives


class ReduceOp:
    """How a reduction combines the ranks' values."""

    SUM, MAX, MIN, PROD, AVG = "sum", "max", "min", "prod", "avg"


class Task:
    """An operation that has started."""

    def __init__(self, progress: Callable[[bool], bool] | None = None) -> None:
        self._progress = progress

    def wait(self) -> bool:
        """Return once it is complete."""
        return self._progress is None or self._progress(True)

    def is_completed(self) -> bool:
        """Return whether it is complete."""
        return self._progress is None or self._progress(False)

    synchronize = wait


def _reduced(x: Tensor, op: str, group: Group) -> Tensor:
    if op not in (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.PROD, ReduceOp.AVG):
        raise ValueError(f"op must be one of distributed.ReduceOp, not {op!r}.")
    if op != ReduceOp.AVG:
        return collectives.exchange(x, op, 0, group.id)
    return collectives.exchange(basic.widen(x.detach()), "sum", 0, group.id) / group.nranks


def _stacked(parts: Sequence[Tensor] | Tensor | None, group: Group) -> Tensor:
    """Return one part for each rank along the first axis. A tensor is cut along its own."""
    if isinstance(parts, Tensor):
        return parts.detach().unflatten(0, [group.nranks, -1])
    if parts is None or len(parts) != group.nranks:
        raise ValueError(f"The list needs one tensor for each of the {group.nranks} ranks.")
    return stack(parts).detach()


def _fill(target: list[Tensor] | Tensor, rows: Tensor) -> None:
    """Put a row from each rank into a tensor, into a list's own tensors, or else into the list."""
    if isinstance(target, Tensor):
        basic.store(target, rows.reshape(target.shape))
    elif len(target) == len(rows) and all(x.shape == rows.shape[1:] for x in target):
        for position, row in enumerate(rows):
            # A list such as ``[zeros] * n`` holds one tensor several times.
            if any(x is target[position] for x in target[:position]):
                target[position] = row.clone()
            else:
                basic.store(target[position], row)
    else:
        target[:] = [row.clone() for row in rows]


def all_reduce(
    tensor: Tensor, op: str = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Replace the values of `tensor`, on every rank, by their combination over the ranks."""
    group = group or Group(0)
    if group.is_member():
        basic.store(tensor, _reduced(tensor, op, group))
    return Task()


def reduce(
    tensor: Tensor,
    dst: int,
    op: str = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Like `all_reduce`, but only rank `dst` gets the result."""
    group = group or Group(0)
    if group.is_member():
        result = _reduced(tensor, op, group)
        if position_of(dst, group) == group.rank:
            basic.store(tensor, result)
    return Task()


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | Tensor,
    op: str = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Give `tensor`, on the i-th rank, the combination of every rank's i-th tensor."""
    group = group or Group(0)
    if group.is_member():
        _fill(tensor, _reduced(_stacked(tensor_list, group), op, group)[group.rank])
    return Task()


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give `tensor`, on every rank, the values that it has on rank `src`."""
    group = group or Group(0)
    if group.is_member():
        root = position_of(src, group)
        basic.store(tensor, collectives.exchange(tensor, "broadcast", root, group.id))
    return Task()


def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Give `tensor`, on the i-th rank, the i-th tensor that rank `src` lists."""
    group = group or Group(0)
    if group.is_member():
        root = position_of(src, group)
        parts = _stacked(tensor_list if root == group.rank else [tensor] * group.nranks, group)
        _fill(tensor, collectives.exchange(parts, "broadcast", root, group.id)[group.rank])
    return Task()


def all_gather(
    tensor_list: list[Tensor] | Tensor,
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Fill `tensor_list` with each rank's `tensor`, in the order of the ranks."""
    group = group or Group(0)
    if group.is_member():
        _fill(tensor_list, collectives.exchange(tensor, "gather", 0, group.id))
    return Task()


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Like `all_gather`, but only the list of rank `dst` is filled."""
    group = group or Group(0)
    if group.is_member():
        rows = collectives.exchange(tensor, "gather", 0, group.id)
        if position_of(dst, group) == group.rank and gather_list is not None:
            _fill(gather_list, rows)
    return Task()


def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: Sequence[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Send the i-th tensor to the i-th rank, and fill `out_tensor_list` with what arrives."""
    group = group or Group(0)
    if group.is_member():
        parts = _stacked(in_tensor_list, group)
        _fill(out_tensor_list, collectives.exchange(parts, "alltoall", 0, group.id))
    return Task()


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Like `alltoall`, for the parts of a first axis. Parts of given sizes are not captured."""
    group = group or Group(0)
    if group.is_member() and not (in_split_sizes or out_split_sizes):
        _fill(out_tensor, collectives.exchange(_stacked(in_tensor, group), "alltoall", 0, group.id))
    elif group.is_member():
        sent = [part.detach() for part in in_tensor.split(in_split_sizes or group.nranks)]
        parts = [part.to(out_tensor.place) for part in objects.swap(sent, group)]
        if out_split_sizes and (found := [len(part) for part in parts]) != list(out_split_sizes):
            raise ValueError(f"Parts of sizes {found} arrived, not {list(out_split_sizes)}.")
        _fill(out_tensor, concat(parts))
    return Task()


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come here."""
    all_reduce(basic.full((), 0, dtypes.int32), ReduceOp.MAX, group)
