"""Scaled dot-product attention."""

from __future__ import annotations

import math

from oarlock.eager.core import autocast, basic
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.activations import softmax
from oarlock.eager.nn_ops.arguments import require_rank
from oarlock.eager.nn_ops.dropout import dropout
from oarlock.eager.ops.arithmetic import select
from oarlock.ir.sizes import differ

__tracer_trusts__ = True
__all__ = ["scaled_dot_product_attention"]


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    training: bool,
    is_causal: bool = False,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the result and the weights, for inputs of shape ``[batch, heads, length, width]``.

    A floating-point mask is added to the scores; any other says which keys may be seen.
    """
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    products = (query * scale) @ basic.matrix_transpose(key)
    # A mask of -1e9 does not fit in float16.
    scores = basic.widen(products)
    if mask is not None and mask.dtype.kind == "float":
        scores = scores + basic.cast(mask, scores.dtype)
    elif mask is not None:
        # Finite, so that a row that may see nothing gives no NaN.
        scores = select(mask != 0, scores, -1e30)
    if is_causal:
        rows, columns = (basic.iota(size, query._device) for size in scores.sizes[-2:])
        scores = select(columns <= basic.reshape(rows, (*rows.sizes, 1)), scores, -math.inf)
    weights = basic.cast(dropout(softmax(scores), dropout_p, training=training), products.dtype)
    return weights @ value, weights


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return ``softmax(query @ key.T * scale + mask) @ value`` for each head.

    Inputs are ``[batch, length, heads, width]``, with or without the batch. With `enable_gqa`,
    several query heads may share one head of `key` and `value`. There is only one `backend`.
    """
    require_rank(query, 3, 4)
    query, key, value = autocast.cast_inputs("flash_attn", query, key, value)
    order = (0, 2, 1, 3) if query.ndim == 4 else (1, 0, 2)
    query, key, value = (basic.transpose(x, order) for x in (query, key, value))
    heads, shared = query.sizes[-3], key.sizes[-3]
    if differ(heads, shared):
        if not enable_gqa or differ(heads % shared, 0):
            raise ValueError(f"{heads} query heads cannot attend with {shared} key heads.")
        key, value = (x.repeat_interleave(heads // shared, axis=-3) for x in (key, value))
    result = attend(query, key, value, attn_mask, dropout_p, training, is_causal, scale)[0]
    return basic.transpose(result, order)
