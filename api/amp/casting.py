"""Choosing what runs, and what is stored, in float16 or bfloat16."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.eager.core import autocast
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import listed
from oarlock.eager.layers import parameter_state
from oarlock.eager.layers.layer import Layer
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.ir import dtypes
from oarlock.nn import normalization


def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: str = "float16",
    use_promote: bool = True,
) -> ModeContext:
    """Return a context, also a decorator, in which products and convolutions run in `dtype`.

    At level "O1" losses, sums, powers, softmax and normalisation then give float32; at "O2" they
    keep their input's dtype. The lists move operations to `dtype` (white) or to float32 (black).
    """
    require_choice("level", level.upper(), ("O0", "OD", "O1", "O2"))
    if not enable or level.upper() == "O0":
        return ModeContext("autocast", None)
    if not use_promote:
        raise NotImplementedError("Mixed operands are always promoted. Leave use_promote=True.")
    white, black = tuple(custom_white_list or ()), tuple(custom_black_list or ())
    return autocast.context(dtype, level.upper() != "O2", white, black)


def decorate(
    models: Layer | Sequence[Layer],
    optimizers: Any = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    master_grad: bool = False,
    excluded_layers: Layer | type | Sequence[Layer | type] | None = None,
) -> Any:
    """At level "O2", store the models' weights in `dtype`, and let optimizers keep float32 copies.

    Normalisation layers stay in float32, as do `excluded_layers`: layers, or classes of them.
    """
    require_choice("level", level, ("O1", "O2"))
    require_choice("dtype", dtype, ("float16", "bfloat16"))
    if master_grad:
        raise NotImplementedError("A gradient has its parameter's dtype. Leave master_grad=False.")
    excluded = listed(excluded_layers)
    norms = normalization.BatchNormBase, normalization.InstanceNormBase, normalization.LayerNorm
    classes = (*norms, *(item for item in excluded if isinstance(item, type)))

    def convert(layer: Layer) -> None:
        if not isinstance(layer, classes) and layer not in excluded:
            for parameter in layer.parameters(include_sublayers=False):
                parameter_state.convert(
                    parameter, None, dtype if parameter.dtype is dtypes.float32 else None
                )
            for child in layer.children():
                convert(child)

    if level == "O2":
        for model in listed(models):
            convert(model)
            if save_dtype is not None:
                model.register_state_dict_hook(functools.partial(_as_saved, save_dtype))
        for optimizer in listed(optimizers):
            optimizer._multi_precision = master_weight is not False
    return models if optimizers is None else (models, optimizers)


def _as_saved(dtype: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: x.astype(dtype) if x.dtype.kind == "float" else x for key, x in state.items()}


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Return whether this is inside `auto_cast`, which serves every device."""
    return autocast.current_dtype() is not None


def get_autocast_dtype(device_type: str | None = None) -> dtypes.DType:
    """Return the dtype of the enclosing `auto_cast`, or else its default."""
    return autocast.current_dtype() or dtypes.float16


def is_float16_supported(device: PlaceLike = None) -> bool:
    """Return True: every device has float16 and bfloat16."""
    return True


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype
is_bfloat16_supported = is_float16_supported
