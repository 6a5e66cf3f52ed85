"""Automatic mixed precision: which operations run in a narrow dtype, and which in float32."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock.eager import basic
from oarlock.eager.modes import mode
from oarlock.eager.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType

# The operations that ask `cast_inputs`, under the names that Paddle's lists give them.
NARROW_OPERATIONS = frozenset(["matmul", "conv2d", "conv3d", "flash_attn"])
FLOAT32_OPERATIONS = frozenset(
    ["softmax", "log_softmax", "softmax_with_cross_entropy", "layer_norm", "group_norm"]
)


class Autocast(NamedTuple):
    """The value of `mode.autocast` inside an ``auto_cast`` block."""

    dtype: DType
    narrow: frozenset[str]
    float32: frozenset[str]


def cast_inputs(operation: str, *inputs: Any) -> tuple[Any, ...]:
    """Return the inputs of `operation` in the dtype that it runs in now; None stays None."""
    state: Autocast | None = mode.autocast  # type: ignore[assignment]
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
