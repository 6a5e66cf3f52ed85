"""Oarlock: PaddlePaddle's API, run eagerly or traced into graphs and compiled.

Use it as ``import oarlock as paddle``.
"""

# First: Oarlock's own modules call the methods of tensors.
from oarlock.eager.exports import methods as _methods  # noqa: F401

# isort: split
import pkgutil as _pkgutil
import typing as _typing
from math import e as e, inf as inf, nan as nan, pi as pi

from oarlock import _importing, _old_pickles, _translation, framework as framework
from oarlock._batching import batch as batch
from oarlock._checkpoint import load as load, save as save
from oarlock._flops import flops as flops
from oarlock._importing import install_as_paddle as install_as_paddle
from oarlock.amp import (
    get_autocast_dtype as get_autocast_dtype,
    is_autocast_enabled as is_autocast_enabled,
)
from oarlock.device import (
    get_cuda_rng_state as get_cuda_rng_state,
    get_cudnn_version as get_cudnn_version,
    is_compiled_with_cuda as is_compiled_with_cuda,
    is_compiled_with_custom_device as is_compiled_with_custom_device,
    is_compiled_with_rocm as is_compiled_with_rocm,
    is_compiled_with_xpu as is_compiled_with_xpu,
    set_cuda_rng_state as set_cuda_rng_state,
)
from oarlock.distributed import DataParallel as DataParallel
from oarlock.eager.autodiff.interface import grad as grad
from oarlock.eager.core.generator import seed as seed
from oarlock.eager.core.modes import (
    enable_grad as enable_grad,
    get_default_dtype as get_default_dtype,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_default_dtype as set_default_dtype,
    set_grad_enabled as set_grad_enabled,
)
from oarlock.eager.core.numbers import Size as Size
from oarlock.eager.core.places import (
    CPUPlace as CPUPlace,
    CUDAPlace as CUDAPlace,
    get_device as get_device,
    set_device as set_device,
)
from oarlock.eager.core.printing import set_printoptions as set_printoptions
from oarlock.eager.core.recorder import in_dynamic_mode as in_dynamic_mode
from oarlock.eager.core.tensor import Tensor as Tensor
from oarlock.eager.exports.functions import *  # noqa: F403
from oarlock.eager.layers.lazy_parameters import LazyGuard as LazyGuard
from oarlock.eager.layers.parameter import (
    ParamAttr as ParamAttr,
    create_parameter as create_parameter,
)
from oarlock.eager.ops.interchange import (
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    to_dlpack as to_dlpack,
)
from oarlock.eager.publishing import publish as _publish
from oarlock.eager.settings import (
    disable_signal_handler as disable_signal_handler,
    finfo as finfo,
    get_flags as get_flags,
    get_rng_state as get_rng_state,
    iinfo as iinfo,
    set_flags as set_flags,
    set_rng_state as set_rng_state,
)
from oarlock.hapi import Model as Model, summary as summary
from oarlock.ir import dtypes as _dtypes
from oarlock.ir.dtypes import (
    bfloat16 as bfloat16,
    complex64 as complex64,
    complex128 as complex128,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
)
from oarlock.ir.files.access import FileFormatError as FileFormatError
from oarlock.nn.functional import (
    adaptive_avg_pool1d as adaptive_avg_pool1d,
    conv1d as conv1d,
    conv2d as conv2d,
    conv3d as conv3d,
    group_norm as group_norm,
    layer_norm as layer_norm,
)
from oarlock.static.composites import calls as _composite_calls  # noqa: F401
from oarlock.static.programs.program import (
    disable_static as disable_static,
    enable_static as enable_static,
)

if _typing.TYPE_CHECKING:
    from oarlock import (
        amp as amp,
        autograd as autograd,
        base as base,
        callbacks as callbacks,
        device as device,
        distributed as distributed,
        distribution as distribution,
        fft as fft,
        func as func,
        geometric as geometric,
        hapi as hapi,
        incubate as incubate,
        inference as inference,
        io as io,
        jit as jit,
        linalg as linalg,
        metric as metric,
        nn as nn,
        onnx as onnx,
        optimizer as optimizer,
        profiler as profiler,
        regularizer as regularizer,
        signal as signal,
        static as static,
        tensor as tensor,
        utils as utils,
        version as version,
        vision as vision,
    )  # fmt: skip

__version__ = "0.2.0"

dtype, bool = _dtypes.DType, _dtypes.bool_
half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
manual_seed = seed
newaxis = None


_submodules = _pkgutil.iter_modules(__path__)  # noqa: F405
_publish(__name__, on_first_use=frozenset(each.name for each in _submodules))
_old_pickles.install()
_translation.install()
_importing.install()  # Last: it raises for a module that nothing has.
