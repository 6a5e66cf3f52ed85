"""Joining the job, a process's place in it, and groups of its ranks."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable

from oarlock.eager.core import places
from oarlock.eager.core.modes import forbid_tracing
from oarlock.executor.launchers import ranks_on_this_host
from oarlock.executor.mpi import world
from oarlock.static import collectives


class Group:
    """Some of the job's ranks. `rank` is this process's position among them, or -1."""

    backend = "MPI"

    def __init__(self, id: int) -> None:
        self.id, self.name = id, f"group_{id}"
        self.ranks, self.rank = list(collectives.members(id)), collectives.rank(id)
        self.nranks = self.world_size = len(self.ranks)

    def is_member(self) -> bool:
        """Return whether this process is in the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """Return the position of one of the job's ranks in this group, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """Return the job's rank at a position in this group."""
        return self.ranks[rank]

    def __repr__(self) -> str:
        return f"Group(id={self.id}, ranks={self.ranks})"


def position_of(rank: int, group: Group) -> int:
    """Return where a rank of the job stands in `group`, or raise."""
    if rank not in group.ranks:
        raise ValueError(f"There is no rank {rank} in this group, which has {group.ranks}.")
    return group.ranks.index(rank)


class ParallelEnv:
    """This process's rank, the number of ranks, and the GPU that the launcher chose for it."""

    def __init__(self) -> None:
        # As in Paddle, `local_rank` is another name for `rank`.
        self.rank = self.local_rank = world.rank
        self.world_size = self.nranks = world.size
        chosen = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112
        self.device_id = self.dev_id = int(chosen or world.local_rank)
        self.device_type = places.get_device().partition(":")[0]
        # MPI has no addresses to show. Scripts use these to tell ranks, and hosts, apart.
        listed = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        if len(listed) != world.size or not listed[0]:
            listed = [f"{platform.node()}:{rank}" for rank in range(world.size)]
        self.trainer_endpoints, self.current_endpoint = listed, listed[world.rank]


def init_parallel_env() -> Group:
    """Join the MPI job that started this process, and return the group of all its ranks.

    Without a launcher the job is this process alone. A job that MPI cannot see raises.
    """
    forbid_tracing("init_parallel_env()")
    world.join()
    if ranks_on_this_host() > 1:
        import threadpoolctl

        from oarlock.executor.cpu.threads import thread_count

        # NumPy's BLAS would take every core in every rank.
        threadpoolctl.threadpool_limits(thread_count())
    return Group(0)


def is_initialized() -> bool:
    """Return whether `init_parallel_env` was called."""
    return world.is_joined


def is_available() -> bool:
    """Return whether mpi4py is installed, without which a job has one process."""
    import importlib.util

    return importlib.util.find_spec("mpi4py") is not None


def get_rank(group: Group | None = None) -> int:
    """Return the number of this process, from 0; in a group that it is not in, -1."""
    return collectives.rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """Return the number of processes."""
    return len(collectives.members()) if group is None else group.nranks


def new_group(
    ranks: Iterable[int] | None = None, backend: str | None = None, timeout: object = None
) -> Group:
    """Return a group of these ranks, by default all. Every rank must call it, in the same order.

    Every `backend` means MPI. A rank that exits ends the job, so there is no `timeout` to wait for.
    """
    forbid_tracing("new_group()")
    chosen = sorted(range(world.size) if ranks is None else ranks)
    if not chosen or len(set(chosen) & set(range(world.size))) != len(chosen):
        raise ValueError(f"A group needs distinct ranks below {world.size}, not {chosen}.")
    return Group(world.new_group(chosen))


def get_group(id: int = 0) -> Group:
    """Return the group of this number; 0 is that of all ranks."""
    return Group(id)


def get_backend(group: Group | None = None) -> str:
    """Return "MPI"."""
    return Group.backend


def destroy_process_group(group: Group | None = None) -> None:
    """Do nothing: groups are released when the process ends, once all the others have ended."""
