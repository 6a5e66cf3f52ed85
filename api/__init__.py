"""Oarlock: PaddlePaddle's API, run eagerly or traced into graphs and compiled.

Use it as ``import oarlock as paddle``.
"""

import importlib as _importlib
from math import e, inf, nan, pi
from typing import Any as _Any

from oarlock.eager import methods as _methods  # noqa: F401
from oarlock.eager import missing_names as _missing_names
from oarlock.eager.autograd import grad
from oarlock.eager.functions import PUBLIC as _FUNCTIONS
from oarlock.eager.generator import seed
from oarlock.eager.interchange import from_dlpack, from_numpy, to_dlpack
from oarlock.eager.modes import (
    enable_grad,
    get_default_dtype,
    is_grad_enabled,
    no_grad,
    set_default_dtype,
    set_grad_enabled,
)
from oarlock.eager.numbers import Size
from oarlock.eager.places import CPUPlace, CUDAPlace, get_device, set_device
from oarlock.eager.printing import set_printoptions
from oarlock.eager.recorder import in_dynamic_mode
from oarlock.eager.settings import (
    disable_signal_handler,
    finfo,
    get_flags,
    get_rng_state,
    iinfo,
    set_flags,
    set_rng_state,
)
from oarlock.eager.tensor import Tensor
from oarlock.ir.dtypes import DType as dtype
from oarlock.ir.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from oarlock.ir.dtypes import bool_ as bool

__version__ = "0.1.0"

half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
manual_seed = seed
newaxis = None

# The public submodules, and names from them. Each is imported when it is first used.
_SUBMODULES = (
    "amp", "autograd", "base", "callbacks", "device", "distributed", "framework", "hapi", "io",
    "jit", "linalg", "metric", "nn", "onnx", "optimizer", "profiler", "regularizer", "static",
    "tensor", "utils",
)  # fmt: skip
_LAZY: dict[str, str] = {
    **dict.fromkeys(
        ["conv1d", "conv2d", "conv3d", "adaptive_avg_pool1d", "group_norm", "layer_norm"],
        "oarlock.nn.functional",
    ),
    **dict.fromkeys(["enable_static", "disable_static"], "oarlock.static.program"),
    **dict.fromkeys(
        ["is_compiled_with_cuda", "is_compiled_with_rocm", "is_compiled_with_xpu"], "oarlock.device"
    ),
    **dict.fromkeys(["get_autocast_dtype", "is_autocast_enabled"], "oarlock.amp"),
    **dict.fromkeys(["save", "load"], "oarlock._checkpoint"),
    "batch": "oarlock._batching",
    "LazyGuard": "oarlock.eager.lazy_parameters",
    "FileFormatError": "oarlock.ir.files.access",
    "DataParallel": "oarlock.distributed",
    "ParamAttr": "oarlock.eager.parameter",
    "create_parameter": "oarlock.eager.parameter",
    "Model": "oarlock.hapi",
    "summary": "oarlock.hapi",
}

__all__ = [
    "bfloat16", "bool", "cdouble", "cfloat", "complex64", "complex128", "double", "dtype", "float",
    "float16", "float32", "float64", "half", "int8", "int16", "int32", "int64", "uint8",
    "e", "inf", "nan", "newaxis", "pi",
    "CPUPlace", "CUDAPlace", "Size", "Tensor", "get_device", "set_device",
    "enable_grad", "grad", "is_grad_enabled", "no_grad", "set_grad_enabled",
    "get_default_dtype", "set_default_dtype", "in_dynamic_mode", "manual_seed", "seed",
    "disable_signal_handler", "finfo", "get_rng_state", "iinfo", "set_printoptions",
    "get_flags", "set_flags", "set_rng_state", "from_dlpack", "from_numpy", "to_dlpack",
]  # fmt: skip
__all__ += [*_FUNCTIONS, *_LAZY]


def __getattr__(name: str) -> _Any:
    if name in _LAZY:
        globals()[name] = getattr(_importlib.import_module(_LAZY[name]), name)
        return globals()[name]
    if name in _SUBMODULES:
        return _importlib.import_module(f"oarlock.{name}")
    raise AttributeError(_missing_names.message(f"oarlock.{name}"))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_SUBMODULES})


globals().update(_FUNCTIONS)
