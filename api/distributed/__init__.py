"""Data-parallel training in several processes, through MPI."""

from oarlock.distributed.collectives import (
    ReduceOp,
    all_gather,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    scatter,
)
from oarlock.distributed.data_parallel import DataParallel
from oarlock.distributed.groups import (
    Group,
    ParallelEnv,
    destroy_process_group,
    get_backend,
    get_group,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_available,
    is_initialized,
    new_group,
)
from oarlock.distributed.messages import P2POp, batch_isend_irecv, irecv, isend, recv, send, wait
from oarlock.distributed.objects import (
    all_gather_object,
    broadcast_object_list,
    scatter_object_list,
)
from oarlock.distributed.processes import spawn
from oarlock.eager.publishing import publish

__all__ = [
    "DataParallel", "Group", "P2POp", "ParallelEnv", "ReduceOp", "all_gather", "all_gather_object",
    "all_reduce", "alltoall", "alltoall_single", "barrier", "batch_isend_irecv", "broadcast",
    "broadcast_object_list", "destroy_process_group", "gather", "get_backend", "get_group",
    "get_rank", "get_world_size", "init_parallel_env", "irecv", "is_available", "is_initialized",
    "isend", "new_group", "recv", "reduce", "reduce_scatter", "scatter", "scatter_object_list",
    "send", "spawn", "wait",
]  # fmt: skip

publish(__name__, on_first_use=("fleet", "launch", "stream"))
