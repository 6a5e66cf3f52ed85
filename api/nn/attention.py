"""Multi-head attention, with caches for decoding."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops.attention import attend
from oarlock.eager.ops.joining import concat
from oarlock.nn.dense import Linear

__all__ = ["MultiHeadAttention"]


class MultiHeadAttention(Layer):
    """Attention over ``[batch, length, features]``.

    It returns the result, then the weights if `need_weights`, then the cache if one was given.
    A `Cache` grows by each call's keys and values; a `StaticCache` stands in for them.
    """

    Cache = namedtuple("Cache", ["k", "v"])
    StaticCache = namedtuple("StaticCache", ["k", "v"])

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features cannot be split into {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape([0, 0, self.num_heads, self.head_dim]).transpose([0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Return the projected keys and values, as ``[batch, heads, length, head_dim]``."""
        return self._heads(self.k_proj(key)), self._heads(self.v_proj(value))

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: type = Cache) -> Any:
        """Return a `StaticCache` of `key` and `value`, or a `Cache`, empty without `value`."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            key = value = key.new_zeros([key.shape[0], self.num_heads, 0, self.head_dim])
        return self.Cache(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: tuple[Tensor, Tensor] | None = None,
    ) -> Any:
        queries = self._heads(self.q_proj(query))
        if isinstance(cache, self.StaticCache):
            keys, values = cache
        else:
            keys, values = self.compute_kv(
                query if key is None else key, query if value is None else value
            )
        if isinstance(cache, self.Cache):
            keys, values = concat([cache.k, keys], 2), concat([cache.v, values], 2)
            cache = self.Cache(keys, values)
        operands = queries, keys, values, attn_mask, self.dropout, self.training
        mixed, weights = attend(*operands, gives_weights=self.need_weights)
        results = [self.out_proj(mixed.transpose([0, 2, 1, 3]).flatten(2))]
        if self.need_weights:
            results.append(weights)
        if cache is not None:
            results.append(cache)
        return results[0] if len(results) == 1 else tuple(results)
