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
    "distributed.auto_parallel.intermediate.parallelize": "parallelize_model parallelize_optimizer",
    "distributed.checkpoint.load_state_dict": "_load_state_dict get_rank_to_read_files",
    "distributed.checkpoint.metadata": "LocalTensorIndex LocalTensorMetadata Metadata",
    "distributed.checkpoint.utils": "flatten_state_dict",
    "distributed.communication.group": "_get_global_group",
    "distributed.communication.reduce": "_get_reduce_op",
    _FLEET: "Fleet",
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
    "io.dataloader.dataloader_iter": "_DataLoaderIterBase",
    "nn.quant": "weight_dequantize weight_only_linear weight_quantize",
    "nn.quant.format": "ConvertibleQuantedLayer",
    "profiler.utils": "switch_job_schedule_profiler",
    "sparse": "matmul sparse_coo_tensor",
    "text": "ViterbiDecoder",
    "utils.cpp_extension": "CUDAExtension CppExtension load setup",
}


class UnimplementedAttributeError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and tools that inspect classes are answered."""


class _StandIn:
    """No class itself, because a metaclass would clash with those of a subclass's other bases."""

    def __init__(self, path: str) -> None:
        self.__name__ = path.rpartition(".")[2]
        self.__doc__ = self._message = (
            f"Oarlock does not implement paddle.{path}, which only imports. See docs/missing.md."
        )
        self._base = type(self.__name__, (), {"__new__": self.__call__})

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        raise UnimplementedAttributeError(self._message)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (self._base,)

    def __instancecheck__(self, item: object) -> bool:
        return False

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(cls, self._base)

    def __or__(self, other: type) -> Any:  # For annotations.
        return self._base | other

    __ror__ = __or__

    def __deepcopy__(self, memo: object) -> _StandIn:
        return self


stand_in = functools.cache(_StandIn)
