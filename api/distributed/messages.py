"""Sending a tensor from one rank to another, eagerly. Those of one group arrive in order."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.distributed.collectives import Task
from oarlock.distributed.groups import Group, position_of
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.mpi import world


class _Channel(NamedTuple):
    peer: int
    group: int


# The tensors that wait for a channel's next messages, and the messages that wait for a tensor.
_waiting: dict[_Channel, deque[Tensor]] = defaultdict(deque)
_arrived: dict[_Channel, deque[np.ndarray]] = defaultdict(deque)


def _channel(rank: int, group: Group | None) -> _Channel:
    forbid_tracing("Sending or receiving a tensor")
    group = group or Group(0)
    position_of(rank, group)
    if rank == world.rank:
        raise ValueError(f"Rank {rank} cannot exchange a message with itself.")
    return _Channel(rank, group.id)


def _deliver(channel: _Channel, tensor: Tensor, blocks: bool) -> bool:
    """Receive from a channel until `tensor` is filled, and return whether it is."""
    while any(x is tensor for x in _waiting[channel]):
        if _arrived[channel]:
            _waiting[channel].popleft().set_value(_arrived[channel].popleft())
        elif blocks or world.has_message(channel.peer):
            group, values = world.receive(channel.peer)
            _arrived[_Channel(channel.peer, group)].append(values)
        else:
            return False
    return True


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Start to send the values of `tensor` to rank `dst`."""
    request = world.send((_channel(dst, group).group, tensor.numpy()), dst)

    def progress(blocks: bool) -> bool:
        if blocks:
            # The peer may itself be waiting for its message to be taken.
            while not request.test()[0]:
                for channel, tensors in _waiting.items():
                    if tensors:
                        _deliver(channel, tensors[-1], False)
        return blocks or request.test()[0]

    return Task(progress)


def irecv(tensor: Tensor, src: int, group: Group | None = None) -> Task:
    """Have `tensor` take the next values that `src` sends in `group`, once its task is done."""
    channel = _channel(src, group)
    _waiting[channel].append(tensor)
    return Task(functools.partial(_deliver, channel, tensor))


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
    for channel in list(_waiting):
        _deliver(channel, tensor, True)


class P2POp(NamedTuple):
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Task]
    tensor: Tensor
    peer: int
    group: Group | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Start several sends and receives, and return their tasks."""
    return [op(tensor, peer, group) for op, tensor, peer, group in p2p_op_list]
