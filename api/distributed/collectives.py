"""Joining the job, and operations in which every rank takes part. `to_static` captures them."""

from __future__ import annotations

from oarlock.eager.core import basic
from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.mpi import ranks_on_this_host, world
from oarlock.ir import dtypes
from oarlock.static import collectives


class ReduceOp:
    """How `all_reduce` combines the ranks' values."""

    SUM, MAX, MIN, PROD, AVG = "sum", "max", "min", "prod", "avg"


def init_parallel_env() -> None:
    """Join the MPI job that started this process. Without one, the job is this process alone."""
    forbid_tracing("init_parallel_env()")
    world.join()
    if ranks_on_this_host() > 1:
        import threadpoolctl

        from oarlock.executor.cpu.threads import thread_count

        # NumPy's BLAS would take every core in every rank.
        threadpoolctl.threadpool_limits(thread_count())


def is_initialized() -> bool:
    """Return whether `init_parallel_env` was called."""
    return world.is_joined


def _require_whole_job(group: None, sync_op: bool = True) -> None:
    if group is not None or not sync_op:
        raise NotImplementedError("Collectives span all ranks, and return when they are done.")


def get_rank(group: None = None) -> int:
    """Return the number of this process, from 0."""
    _require_whole_job(group)
    return collectives.rank()


def get_world_size(group: None = None) -> int:
    """Return the number of processes."""
    _require_whole_job(group)
    return collectives.world_size()


def all_reduce(
    tensor: Tensor, op: str = ReduceOp.SUM, group: None = None, sync_op: bool = True
) -> None:
    """Replace the values of `tensor`, on every rank, by their combination over the ranks."""
    _require_whole_job(group, sync_op)
    if op not in (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.PROD, ReduceOp.AVG):
        raise ValueError(f"op must be one of distributed.ReduceOp, not {op!r}.")
    if op == ReduceOp.AVG:
        basic.store(tensor, collectives.exchange(tensor, "sum") / get_world_size())
    else:
        basic.store(tensor, collectives.exchange(tensor, op))


def broadcast(tensor: Tensor, src: int, group: None = None, sync_op: bool = True) -> None:
    """Give `tensor`, on every rank, the values that it has on rank `src`."""
    _require_whole_job(group, sync_op)
    basic.store(tensor, collectives.exchange(tensor, "broadcast", src))


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: None = None, sync_op: bool = True
) -> None:
    """Fill `tensor_list` with each rank's `tensor`, in the order of the ranks."""
    _require_whole_job(group, sync_op)
    tensor_list[:] = [part.clone() for part in collectives.exchange(tensor, "gather")]


def barrier(group: None = None) -> None:
    """Wait until every rank has come here."""
    _require_whole_job(group)
    collectives.exchange(basic.full((), 0, dtypes.int32), "max")
