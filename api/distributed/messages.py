"""Sending a tensor from one rank to another. Those of a pair arrive in order. It runs eagerly."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.distributed.collectives import Task
from oarlock.distributed.groups import Group, position_of
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.mpi import world

# For each rank, the tensors that wait for its next messages.
_waiting: dict[int, deque[Tensor]] = defaultdict(deque)


def _require_peer(rank: int, group: Group | None) -> None:
    forbid_tracing("Sending or receiving a tensor")
    position_of(rank, group or Group(0))
    if rank == world.rank:
        raise ValueError(f"Rank {rank} cannot exchange a message with itself.")


def _deliver(rank: int, tensor: Tensor, blocks: bool) -> bool:
    """Receive from a rank until `tensor` is filled, and return whether it is."""
    while any(x is tensor for x in _waiting[rank]):
        if not (blocks or world.has_message(rank)):
            return False
        _waiting[rank].popleft().set_value(world.receive(rank))
    return True


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Start to send the values of `tensor` to rank `dst`."""
    _require_peer(dst, group)
    request = world.send(tensor.numpy(), dst)

    def progress(blocks: bool) -> bool:
        if blocks:
            # The peer may itself be waiting for its message to be taken.
            while not request.test()[0]:
                for rank, tensors in _waiting.items():
                    if tensors:
                        _deliver(rank, tensors[-1], False)
        return blocks or request.test()[0]

    return Task(progress)


def irecv(tensor: Tensor, src: int, group: Group | None = None) -> Task:
    """Have `tensor` take the next values that rank `src` sends, once its task is complete."""
    _require_peer(src, group)
    _waiting[src].append(tensor)
    return Task(functools.partial(_deliver, src, tensor))


def _completed(task: Task, sync_op: bool) -> Task:
    if sync_op:
        task.wait()
    return task


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Send the values of `tensor` to rank `dst`."""
    return _completed(isend(tensor, dst, group), sync_op)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give `tensor` the next values that rank `src` sends."""
    return _completed(irecv(tensor, src, group), sync_op)


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Return once `tensor` has the values that it was to receive."""
    for rank in list(_waiting):
        _deliver(rank, tensor, True)


class P2POp(NamedTuple):
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Task]
    tensor: Tensor
    peer: int
    group: Group | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Start several sends and receives, and return their tasks."""
    return [op(tensor, peer, group) for op, tensor, peer, group in p2p_op_list]
