"""Names that projects import on their way to something else, and that Oarlock does not implement.

Each can be imported, subclassed and tested with `isinstance`. Any other use raises.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

_FLEET, _SHARDING = "distributed.fleet", "distributed.fleet.meta_parallel.sharding"
_OPTIMIZERS = f"{_FLEET}.meta_optimizers.dygraph_optimizer"

# A name that projects import within a ``try`` is left out, so that they take their other path.
NAMES: dict[str, str] = {
    "": "CUDAPinnedPlace float8_e4m3fn float8_e5m2",
    "amp.auto_cast": "amp_global_state",
    "common_ops_import": "LayerHelper",
    "distributed": "Partial Replicate Shard",
    "distributed.auto_parallel.intermediate.parallelize": "parallelize_model parallelize_optimizer",
    "distributed.checkpoint.load_state_dict": "_load_state_dict get_rank_to_read_files",
    "distributed.checkpoint.metadata": "LocalTensorIndex LocalTensorMetadata Metadata",
    "distributed.checkpoint.utils": "flatten_state_dict",
    "distributed.communication.group": "_get_global_group",
    "distributed.communication.reduce": "_get_reduce_op",
    "distributed.parallel": "sync_params_buffers",
    f"{_FLEET}.layers.mpu.mp_layers": """ColumnParallelLinear RowParallelLinear
        VocabParallelEmbedding""",
    f"{_FLEET}.layers.mpu.mp_ops": "_c_concat _c_identity _c_split _mp_allreduce",
    f"{_FLEET}.layers.mpu.random": "get_rng_state_tracker",
    _OPTIMIZERS: "DygraphShardingOptimizer HybridParallelOptimizer",
    f"{_OPTIMIZERS}.dygraph_sharding_optimizer": "DygraphShardingOptimizer",
    f"{_OPTIMIZERS}.hybrid_parallel_optimizer": "HybridParallelOptimizer",
    f"{_FLEET}.meta_parallel": """ColumnParallelLinear LayerDesc ParallelCrossEntropy PipelineLayer
        RowParallelLinear SharedLayerDesc TensorParallel VocabParallelEmbedding
        get_rng_state_tracker""",
    f"{_FLEET}.meta_parallel.parallel_layers": "PipelineLayer SharedLayerDesc",
    f"{_FLEET}.meta_parallel.parallel_layers.random": "get_rng_state_tracker",
    f"{_SHARDING}.group_sharded_optimizer_stage2": "GroupShardedOptimizerStage2",
    f"{_FLEET}.model": "PipelineParallel",
    f"{_FLEET}.recompute.recompute": "check_recompute_necessary switch_rng_state_tracker",
    f"{_FLEET}.utils.sequence_parallel_utils": """AllGatherOp ColumnSequenceParallelLinear GatherOp
        ReduceScatterOp RowSequenceParallelLinear ScatterOp mark_as_sequence_parallel_parameter""",
    "incubate.nn.functional": """fused_bias_act fused_layer_norm fused_moe fused_rms_norm
        masked_multihead_attention variable_length_memory_efficient_attention""",
    "incubate.optimizer": "LBFGS",
    "inference": "Config PrecisionType create_predictor",
    "nn.quant": "weight_dequantize weight_only_linear weight_quantize",
    "nn.quant.format": "ConvertibleQuantedLayer",
    "profiler.utils": "switch_job_schedule_profiler",
    "sparse": "matmul sparse_coo_tensor",
    "text": "ViterbiDecoder",
    "utils.cpp_extension": "CUDAExtension CppExtension load setup",
}


class UnimplementedAttributeError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and tools that inspect classes are answered."""


class _Unimplemented(type):
    _message: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(cls._message)

    def __getattr__(cls, name: str) -> NoReturn:
        raise UnimplementedAttributeError(cls._message)


@functools.cache
def stand_in(path: str) -> type:
    """Return the class that stands for a name of the table."""
    message = f"Oarlock does not implement paddle.{path}, which only imports. See docs/missing.md."
    return _Unimplemented(path.rpartition(".")[2], (), {"_message": message, "__doc__": message})
