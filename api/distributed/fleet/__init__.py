"""Paddle's higher-level way to write a data-parallel script. There are no parameter servers."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar

from oarlock.distributed import collectives, groups
from oarlock.distributed.data_parallel import DataParallel
from oarlock.distributed.fleet.strategy import DistributedStrategy, HybridCommunicateGroup
from oarlock.eager.core import recorder
from oarlock.eager.layers.layer import Layer
from oarlock.eager.publishing import publish
from oarlock.executor.mpi import world

__all__ = [
    "DistributedStrategy", "HybridCommunicateGroup", "PaddleCloudRoleMaker", "barrier_worker",
    "distributed_model", "distributed_optimizer", "distributed_scaler",
    "get_hybrid_communicate_group", "init", "init_worker", "is_first_worker", "is_server",
    "is_worker", "local_rank", "nranks", "rank", "stop_worker", "worker_index", "worker_num",
    "world_size",
]  # fmt: skip

_T = TypeVar("_T")
_strategy: DistributedStrategy | None = None
_groups: HybridCommunicateGroup | None = None


@dataclass
class PaddleCloudRoleMaker:
    """Says that the launcher gives each process its role. Here each is a worker."""

    is_collective: bool = False


def init(
    role_maker: PaddleCloudRoleMaker | None = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: int | str = "INFO",
) -> ModuleType:
    """Join the job, as `init_parallel_env` does, and return this module."""
    global _strategy, _groups
    is_collective = is_collective or (role_maker is not None and role_maker.is_collective)
    if not is_collective and os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
        raise NotImplementedError("There are no parameter servers. Pass is_collective=True.")
    groups.init_parallel_env()
    strategy = strategy or DistributedStrategy()
    _strategy, _groups = strategy, HybridCommunicateGroup(strategy)
    return sys.modules[__name__]


def _initialised(item: _T | None) -> _T:
    if item is None:
        raise RuntimeError("Call fleet.init(is_collective=True) first.")
    return item


def get_hybrid_communicate_group() -> HybridCommunicateGroup:
    """Return the job's groups."""
    return _initialised(_groups)


def distributed_model(model: Layer) -> Layer:
    """Return `model` in a `DataParallel`; in a job of one process, itself."""
    strategy = _initialised(_strategy)
    sizes = strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB
    return model if world.size == 1 else DataParallel(model, None, *sizes)


def distributed_optimizer(optimizer: _T, strategy: DistributedStrategy | None = None) -> _T:
    """Return `optimizer`: its gradients are averaged already. `strategy` replaces the first."""
    global _strategy
    _strategy = strategy or _initialised(_strategy)
    if world.size > 1 and not recorder.in_dynamic_mode():
        raise NotImplementedError("A static Program is not parallel. Use jit.to_static instead.")
    return optimizer


def distributed_scaler(scaler: _T) -> _T:
    """Return `scaler`: every rank has the same gradients, and so finds the same overflows."""
    return scaler


def worker_index() -> int:
    """Return the number of this process."""
    return groups.get_rank()


def worker_num() -> int:
    """Return the number of processes."""
    return groups.get_world_size()


def local_rank() -> int:
    """Return the number of this process among those on its host."""
    return world.local_rank


def is_first_worker() -> bool:
    """Return whether this is rank 0."""
    return worker_index() == 0


def is_worker() -> bool:
    """Return True."""
    return True


def is_server() -> bool:
    """Return False."""
    return False


def barrier_worker() -> None:
    """Wait until every rank has come here."""
    collectives.barrier()


def init_worker(scopes: object = None) -> None:
    """Do nothing: there is no server to connect to, or to leave."""


rank, nranks, world_size, stop_worker = worker_index, worker_num, worker_num, init_worker

publish(__name__, on_first_use=("utils",))
