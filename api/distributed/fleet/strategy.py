"""How a job is to be parallel. Oarlock divides only the data."""

from __future__ import annotations

from typing import Any

from oarlock.distributed.groups import Group, get_rank, get_world_size, new_group

# Each has settings, under its name and "_configs", which count only while it is on.
_SWITCHES = """
    a_sync adaptive_localsgd amp asp auto dgc fp16_allreduce gradient_merge heter_ccl_mode lamb lars
    localsgd pipeline qat recompute semi_auto sharding sync_batch_norm tensor_parallel
"""
_HINTS = """
    build_strategy conv_workspace_size_limit cudnn_batchnorm_spatial_persistent
    cudnn_exhaustive_search execution_strategy find_unused_parameters fuse_all_reduce_ops
    fuse_grad_merge fuse_grad_size_in_num hierarchical_allreduce_inter_nranks nccl_comm_num
    sync_nccl_allreduce use_hierarchical_allreduce without_graph_optimization
"""
_OTHER_DEGREES = ("mp_degree", "pp_degree", "sharding_degree", "sep_degree", "ep_degree")


class DistributedStrategy:
    """The settings of `fleet`. Turning on any other kind of parallelism raises."""

    fuse_grad_size_in_MB: float
    last_comm_group_size_MB: float
    hybrid_configs: dict[str, Any]

    def __init__(self) -> None:
        fields = vars(self)
        fields.update(dict.fromkeys(_HINTS.split()), **dict.fromkeys(_SWITCHES.split(), False))
        fields.update({f"{name}_configs": {} for name in _SWITCHES.split()})
        fields.update(fuse_grad_size_in_MB=32, last_comm_group_size_MB=1)
        fields["hybrid_configs"] = {"dp_degree": -1, **dict.fromkeys(_OTHER_DEGREES, 1)}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"A DistributedStrategy has no setting called {name!r}.")
        if name in _SWITCHES.split() and value:
            raise NotImplementedError(
                f"fleet has no strategy {name!r}: it only averages gradients. For mixed precision, "
                "recomputation or shared statistics, use amp, recompute() or nn.SyncBatchNorm."
            )
        vars(self)[name] = self.hybrid_configs | value if name == "hybrid_configs" else value


class HybridCommunicateGroup:
    """The groups of a job in which every rank has the whole model, and its share of the data."""

    def __init__(self, strategy: DistributedStrategy) -> None:
        count = get_world_size()
        for name, degree in strategy.hybrid_configs.items():
            # As in Paddle, the ranks that no other degree takes all divide the data.
            allowed = (-1, 1, count) if name == "dp_degree" else (-1, 1)
            if name.endswith("_degree") and degree not in allowed:
                raise NotImplementedError(
                    f"{name} cannot be {degree}: the job's {count} ranks divide only the data."
                )
        self.nranks, self.global_rank = count, get_rank()
        self._alone = [new_group([rank]) for rank in range(count)][get_rank()]

    def get_data_parallel_group(self) -> Group:
        """Return the group of all ranks."""
        return Group(0)

    def get_data_parallel_rank(self) -> int:
        """Return the number of this process."""
        return self.global_rank

    def get_data_parallel_world_size(self) -> int:
        """Return the number of processes."""
        return self.nranks

    def get_model_parallel_group(self) -> Group:
        """Return the group of this rank alone."""
        return self._alone

    def get_model_parallel_rank(self) -> int:
        """Return 0."""
        return 0

    def get_model_parallel_world_size(self) -> int:
        """Return 1."""
        return 1

    get_global_rank = get_data_parallel_rank
    get_pipe_parallel_group = get_sharding_parallel_group = get_model_parallel_group
    get_stage_id = get_sharding_parallel_rank = get_sep_parallel_rank = get_model_parallel_rank
    get_data_parallel_group_src_rank = get_model_parallel_rank
    get_pipe_parallel_world_size = get_sep_parallel_world_size = get_model_parallel_world_size
    get_sharding_parallel_world_size = get_model_parallel_world_size
