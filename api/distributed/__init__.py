"""Data-parallel training in several processes, through MPI."""

from oarlock.distributed.collectives import (
    ReduceOp,
    all_gather,
    all_reduce,
    barrier,
    broadcast,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_initialized,
)
from oarlock.distributed.data_parallel import DataParallel
from oarlock.eager.publishing import publish

__all__ = [
    "DataParallel",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_initialized",
]


publish(__name__)
