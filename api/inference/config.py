"""What to run, where, and in which precision."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from oarlock.executor.cpu.threads import thread_count
from oarlock.ir.files.access import FilePath


class PrecisionType(enum.IntEnum):
    """The dtype in which a model's float32 products and convolutions are computed."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class PlaceType(enum.IntEnum):
    """A kind of device. Oarlock has the CPU and the GPU."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


# These choose among Paddle's own passes, libraries and logs. None changes what a model computes.
_HINTS = """
    collect_shape_range_info delete_pass disable_mkldnn_fc_passes disable_onednn_fc_passes
    disable_onnxruntime enable_cinn enable_memory_optim enable_new_executor enable_onnxruntime
    enable_ort_optimization enable_save_optim_model enable_tensorrt_inspector
    enable_tensorrt_memory_optim enable_tensorrt_varseqlen enable_tuned_tensorrt_dynamic_shape
    exp_disable_tensorrt_dynamic_shape_ops exp_disable_tensorrt_ops exp_disable_tensorrt_subgraph
    exp_enable_use_cutlass set_mkldnn_cache_capacity set_mkldnn_op set_onednn_cache_capacity
    set_onednn_op set_optim_cache_dir set_optimization_level set_tensorrt_optimization_level
    set_trt_dynamic_shape_info switch_ir_debug switch_specify_input_names use_optimized_model
""".split()
# Hints that can be read back: the method that sets each, with its default value, and its reader.
_SWITCHES = {
    "disable_glog_info": (True, "glog_info_disabled"),
    "enable_new_ir": (True, "new_ir_enabled"),
    "switch_ir_optim": (True, "ir_optim"),
    "switch_use_feed_fetch_ops": (True, "use_feed_fetch_ops_enabled"),
}
_REFUSED = {
    "enable_custom_device enable_ipu enable_xpu set_xpu_config set_xpu_device_id": (
        "Oarlock runs on the CPU and on NVIDIA's GPUs. Use disable_gpu() or enable_use_gpu()."
    ),
    "enable_mkldnn_int8 enable_onednn_int8": "Oarlock has no int8 kernels. Use a float model.",
    "enable_profile": "Run the predictor under a profiler.Profiler instead.",
}


class Settings(NamedTuple):
    """What a `Config` says at one time, less its hints. No `threads` means all."""

    model: str
    params: str
    buffers: tuple[bytes, bytes] | None
    device: str
    precision: PrecisionType
    threads: int

    @classmethod
    def of(cls, config: Config) -> Settings:
        """Return the settings that `config` has now."""
        device = f"gpu:{config.gpu_device_id()}" if config.use_gpu() else "cpu"
        precision = config._precisions["gpu" if config.use_gpu() else "cpu"]
        return cls(
            config._model, config._params, config._buffers, device, precision, config._threads
        )


class Config:
    """The settings of a predictor, which takes them when it is created.

    Give the program's file and the weights' file; or a folder, and perhaps the files' prefix in it.
    """

    Precision = PrecisionType

    def __init__(self, model: FilePath | Config = "", params: FilePath = "") -> None:
        self._model = self._params = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._gpu: int | None = None
        self._precisions = {"cpu": PrecisionType.Float32, "gpu": PrecisionType.Float32}
        self._threads = 0
        self._switches = {"ir_optim": True, "new_ir_enabled": True}
        if isinstance(model, Config):
            copies = {"_precisions": {**model._precisions}, "_switches": {**model._switches}}
            vars(self).update(vars(model) | copies)
        else:
            self.set_model(model, params)

    def set_model(self, model: FilePath, params: FilePath = "") -> None:
        """Name the model, as the constructor does."""
        self._model, self._params, self._buffers = os.fspath(model), os.fspath(params), None
        if params and os.path.isdir(model):
            self._model, self._params = os.path.join(model, params), ""

    def set_prog_file(self, file: FilePath) -> None:
        """Name the program's file."""
        self._model = os.fspath(file)

    def set_params_file(self, file: FilePath) -> None:
        """Name the weights' file."""
        self._params = os.fspath(file)

    def set_model_buffer(self, program: bytes, size: int, params: bytes, params_size: int) -> None:
        """Give the bytes of a Paddle program and of its weights, in place of files."""
        self._buffers = bytes(program[:size]), bytes(params[:params_size])

    def model_from_memory(self) -> bool:
        """Return whether the model was given as bytes."""
        return self._buffers is not None

    def model_dir(self) -> str:
        """Return the model's folder, if that is how it was named."""
        return self._model if os.path.isdir(self._model) else ""

    def prog_file(self) -> str:
        """Return the program's file, if that is how the model was named."""
        return "" if self.model_dir() else self._model

    def params_file(self) -> str:
        """Return the weights' file, if one was named."""
        return self._params

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int = 0,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Run on this GPU, in this precision. Memory is taken as it is needed."""
        self._gpu, self._precisions["gpu"] = device_id, _offered(precision_mode)

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 0,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: PrecisionType = PrecisionType.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
        use_cuda_graph: bool = False,
    ) -> None:
        """Set the precision on a GPU. The rest are hints: Oarlock's own kernels run the model."""
        self._precisions["gpu"] = _offered(precision_mode)

    def exp_disable_mixed_precision_ops(self, names: Iterable[str]) -> None:
        """Keep these operations in float32, as all but products and convolutions are anyway."""
        if any(word in name for name in names for word in ("conv", "matmul")):
            raise NotImplementedError("A lower precision applies to all products. Use Float32.")

    def disable_gpu(self) -> None:
        """Run on the CPU, as by default."""
        self._gpu = None

    def use_gpu(self) -> bool:
        """Return whether the model runs on a GPU."""
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        """Return the GPU's number."""
        return self._gpu or 0

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """Use at most this many threads for a run. By default, a run uses all of the process's."""
        if count < 1:
            raise ValueError(f"The number of threads must be at least 1, not {count}.")
        self._threads = int(count)

    def cpu_math_library_num_threads(self) -> int:
        """Return the most threads that a run uses."""
        return self._threads or thread_count()

    def enable_mkldnn(self) -> None:
        """A hint: Oarlock's own kernels run the model."""
        self._switches["mkldnn_enabled"] = True

    def disable_mkldnn(self) -> None:
        """Undo `enable_mkldnn` and `enable_mkldnn_bfloat16`."""
        self._switches["mkldnn_enabled"], self._precisions["cpu"] = False, PrecisionType.Float32

    def mkldnn_enabled(self) -> bool:
        """Return whether `enable_mkldnn` was called."""
        return self._switches.get("mkldnn_enabled", False)

    def enable_mkldnn_bfloat16(self) -> None:
        """Compute products and convolutions in bfloat16 on the CPU."""
        self._precisions["cpu"] = PrecisionType.Bfloat16

    enable_onednn, disable_onednn, onednn_enabled = enable_mkldnn, disable_mkldnn, mkldnn_enabled
    enable_onednn_bfloat16 = enable_mkldnn_bfloat16

    def summary(self) -> str:
        """Return the settings that have an effect, as text."""
        settings = Settings.of(self)
        return (
            f"model: {'in memory' if self._buffers else self._model}\n"
            f"device: {settings.device}\n"
            f"precision: {settings.precision.name}\n"
            f"threads: {self.cpu_math_library_num_threads()}"
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _HINTS:
            return lambda *args, **kwargs: None
        if name in _SWITCHES:
            default, reader = _SWITCHES[name]
            return lambda x=default: self._switches.update({reader: bool(x)})
        if any(name == reader for _, reader in _SWITCHES.values()):
            return lambda: self._switches.get(name, False)
        if name in ("use_xpu", "tensorrt_engine_enabled", "onnxruntime_enabled"):
            return lambda: False
        for names, remedy in _REFUSED.items():
            if name in names.split():
                return _refusal(f"Config.{name}() is not supported. {remedy}")
        raise AttributeError(f"Oarlock's inference.Config has no {name}. See docs/inference.md")


def _refusal(message: str) -> Callable[..., None]:
    def refuse(*args: object, **kwargs: object) -> None:
        raise NotImplementedError(message)

    return refuse


def _offered(precision: PrecisionType) -> PrecisionType:
    if precision == PrecisionType.Int8:
        raise NotImplementedError("Oarlock has no int8 kernels. Use Float32, Half or Bfloat16.")
    return PrecisionType(precision)
