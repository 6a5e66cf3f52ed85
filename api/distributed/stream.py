"""The collectives again, for scripts that choose a GPU's stream. Oarlock has only one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from oarlock.distributed import collectives, messages
from oarlock.distributed.groups import Group
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.publishing import publish

__all__ = [
    "all_gather", "all_reduce", "alltoall", "alltoall_single", "broadcast", "gather", "recv",
    "reduce", "reduce_scatter", "scatter", "send",
]  # fmt: skip


def _on_any_stream(plain: Callable[..., collectives.Task]) -> Callable[..., collectives.Task]:
    @functools.wraps(plain)
    def function(
        *args: object, use_calc_stream: bool = False, **kwargs: object
    ) -> collectives.Task:
        return plain(*args[: plain.__code__.co_argcount], **kwargs)

    function.__module__ = __name__
    return function


def _alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> collectives.Task:
    """Like `distributed.alltoall_single`, with the two lists of sizes in the other order."""
    return collectives.alltoall_single(
        out_tensor, in_tensor, in_split_sizes, out_split_sizes, group
    )


all_gather = _on_any_stream(collectives.all_gather)
all_reduce = _on_any_stream(collectives.all_reduce)
alltoall = _on_any_stream(collectives.alltoall)
alltoall_single = _on_any_stream(_alltoall_single)
alltoall_single.__name__ = alltoall_single.__qualname__ = "alltoall_single"
broadcast = _on_any_stream(collectives.broadcast)
gather = _on_any_stream(collectives.gather)
recv = _on_any_stream(messages.recv)
reduce = _on_any_stream(collectives.reduce)
reduce_scatter = _on_any_stream(collectives.reduce_scatter)
scatter = _on_any_stream(collectives.scatter)
send = _on_any_stream(messages.send)

publish(__name__)
