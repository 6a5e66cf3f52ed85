"""Automatic mixed precision: which operations run in a narrow dtype, and which in float32."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock.eager.core import basic
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType, DTypeLike

__tracer_trusts__ = True

# These ask `cast_inputs`, under the names that Paddle's lists give them.
NARROW_OPERATIONS = frozenset(["matmul", "conv2d", "conv3d", "flash_attn"])
_NORMS = ("layer_norm", "group_norm")
# What a list may name. `rounds_once` adds its functions.
KNOWN_OPERATIONS = {*NARROW_OPERATIONS, *_NORMS}
# With every loss, these give float32 at level "O1": their results may not fit in 16 bits.
_DELICATE = """
    cdist cosine_similarity cumprod cumsum dist exp expm1 kl_div log log10 log1p log2 log_softmax
    logsumexp matrix_norm mean nanmean nansum pairwise_distance pdist pow prod reciprocal renorm
    rsqrt softmax softplus square square_error_cost std sum var vector_norm
"""
_OTHER_NAMES = {
    "matmul_v2": "matmul",
    "linear_v2": "matmul",
    "mul": "matmul",
    "reduce_sum": "sum",
    "reduce_mean": "mean",
    "reduce_prod": "prod",
    "cos_sim": "cosine_similarity",
    "p_norm": "vector_norm",
    "pnorm": "vector_norm",
    "elementwise_pow": "pow",
    "huber_loss": "smooth_l1_loss",
    "softmax_with_cross_entropy": "cross_entropy",
    "sigmoid_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
}


class Autocast(NamedTuple):
    """The value of `mode.autocast` inside an ``auto_cast`` block."""

    dtype: DType
    narrow: frozenset[str]
    float32: frozenset[str]


def cast_inputs(operation: str, *inputs: Any) -> tuple[Any, ...]:
    """Return the inputs of `operation` in the dtype that it runs in now; None stays None."""
    state = mode.autocast
    if state is None:
        return inputs
    castable = [
        isinstance(x, Tensor) and (x.dtype.is_narrow or x.dtype is dtypes.float32) for x in inputs
    ]
    found = {x.dtype for x, can in zip(inputs, castable) if can}
    if operation in state.narrow:
        dtype = state.dtype
    elif operation in state.float32 or len(found) > 1:
        dtype = dtypes.float32
    else:
        return inputs
    return tuple(basic.cast(x, dtype) if can else x for x, can in zip(inputs, castable))


def context(
    dtype: DTypeLike, widens: bool, white: tuple[str, ...], black: tuple[str, ...]
) -> ModeContext:
    """Return the context of ``auto_cast``. If `widens`, delicate operations run in float32."""
    narrow, wide = ({_OTHER_NAMES.get(name, name) for name in names} for names in (white, black))
    if not dtypes.as_dtype(dtype).is_narrow:
        raise ValueError(f"auto_cast needs 'float16' or 'bfloat16', not {dtype!r}.")
    if narrow & wide:
        raise ValueError(f"{sorted(narrow & wide)} cannot be in both the white and the black list.")
    if unknown := (narrow | wide) - KNOWN_OPERATIONS:
        known = sorted(name for name in KNOWN_OPERATIONS if name[0] != "_")
        raise NotImplementedError(
            f"The lists cannot name {sorted(unknown)}. They may name {known}."
        )
    if widens:
        losses = {name for name in KNOWN_OPERATIONS if name.endswith("_loss") or "entropy" in name}
        wide |= {*losses, *_NORMS, *_DELICATE.split()} - narrow
    state = Autocast(dtypes.as_dtype(dtype), (NARROW_OPERATIONS | narrow) - wide, frozenset(wide))
    return ModeContext("autocast", state)


def current_dtype() -> DType | None:
    """Return the narrow dtype of the enclosing ``auto_cast``, if there is one."""
    return mode.autocast and mode.autocast.dtype
