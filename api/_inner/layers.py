"""The helpers of Paddle's own layers, which projects use in layers of theirs."""

from __future__ import annotations

from typing import Any

from oarlock import ParamAttr, Tensor, nn
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.ir.dtypes import DTypeLike
from oarlock.nn.normalization import BatchNormBase as _BatchNormBase
from oarlock.nn.transformer import attr_of_each

__all__ = [
    "_BatchNormBase",
    "_convert_attention_mask",
    "_convert_param_attr_to_list",
    "embedding_renorm_",
    "flash_attention",
]


def _convert_attention_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """Return a mask as numbers to add to scores. One of bools or integers says what may be seen."""
    if attn_mask is None or attn_mask.is_floating_point():
        return attn_mask if attn_mask is None else attn_mask.astype(dtype)
    return (attn_mask.astype(dtype) - 1) * 1e9


def _convert_param_attr_to_list(param_attr: ParamAttrLike, n: int) -> list[Any]:
    """Return an attribute, or False, for each of `n` parameters."""
    return ParamAttr._to_attr(attr_of_each(param_attr, n))


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Scale the rows of `weight` that `x` names down to `max_norm`, in place, and return it."""
    nn.functional.embedding(x, weight, max_norm=max_norm, norm_type=norm_type)
    return weight


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    training: bool = True,
    softmax_scale: float | None = None,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """Return `scaled_dot_product_attention`, and None. A `causal` mask ends at the last key."""
    if return_softmax:
        raise NotImplementedError("The weights are not kept. Use nn.MultiHeadAttention for them.")
    sizes = [query.shape[1], key.shape[1]]
    mask = query.new_ones(sizes, dtype="bool").tril(sizes[1] - sizes[0]) if causal else None
    attend = nn.functional.scaled_dot_product_attention
    return attend(query, key, value, mask, dropout, training=training, scale=softmax_scale), None
