"""The Transformer, its encoder and decoder, and their layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.ops.creation import full
from oarlock.nn import functional as F
from oarlock.nn.attention import MultiHeadAttention
from oarlock.nn.containers import LayerList
from oarlock.nn.dense import Linear
from oarlock.nn.dropout import Dropout
from oarlock.nn.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

Mask = Tensor | None


def attr_of_each(attr: ParamAttrLike, count: int) -> list[ParamAttrLike]:
    """Return an attribute for each of `count` parts, from a list of them or from one for all."""
    attrs = list(attr) if isinstance(attr, (list, tuple)) else [attr] * count
    if len(attrs) != count:
        raise ValueError(f"Expected one attribute or {count}, but got {len(attrs)}.")
    return attrs


class _Block(Layer):
    """Attentions and a feed-forward network, each with dropout, a residual and a LayerNorm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        self._config = {
            "d_model": d_model,
            "nhead": nhead,
            "dim_feedforward": dim_feedforward,
            "dropout": dropout,
            "activation": activation,
            "attn_dropout": attn_dropout,
            "act_dropout": act_dropout,
            "normalize_before": normalize_before,
            "weight_attr": weight_attr,
            "bias_attr": bias_attr,
            "layer_norm_eps": layer_norm_eps,
        }
        self.normalize_before, self.activation = normalize_before, getattr(F, activation)
        parts = len(self._attentions) + 1
        attrs = list(zip(attr_of_each(weight_attr, parts), attr_of_each(bias_attr, parts)))
        rate = dropout if attn_dropout is None else attn_dropout
        for name, (weight, bias) in zip(self._attentions, attrs):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, *attrs[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, *attrs[-1])
        for number in range(1, parts + 1):
            self.add_sublayer(f"norm{number}", LayerNorm(d_model, layer_norm_eps))
        for number in range(1, parts + 1):
            self.add_sublayer(f"dropout{number}", Dropout(dropout))

    def _residual(
        self, x: Tensor, norm: Layer, dropout: Layer, part: Callable[..., Any], *rest: object
    ) -> tuple[Tensor, Any]:
        """Return `x` plus ``part(x, *rest)``, normalised, and the cache that the part gave."""
        result = part(norm(x) if self.normalize_before else x, *rest)
        result, cache = result if isinstance(result, tuple) else (result, None)
        x = x + dropout(result)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Block):
    """Self-attention, and then a feed-forward network."""

    _attentions = ("self_attn",)

    def forward(
        self, src: Tensor, src_mask: Mask = None, cache: Sequence[object] | None = None
    ) -> Any:
        x, cache = self._residual(
            src, self.norm1, self.dropout1, self.self_attn, None, None, src_mask, cache
        )
        x, _ = self._residual(x, self.norm2, self.dropout2, self._feed_forward)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """Return an empty cache for the batch of `src`."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the encoder's `memory`, and then a feed-forward network."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        cache: Sequence[object] | None = None,
    ) -> Any:
        own, fixed = (None, None) if cache is None else cache
        x, own = self._residual(
            tgt, self.norm1, self.dropout1, self.self_attn, None, None, tgt_mask, own
        )
        x, _ = self._residual(
            x, self.norm2, self.dropout2, self.cross_attn, memory, memory, memory_mask, fixed
        )
        x, _ = self._residual(x, self.norm3, self.dropout3, self._feed_forward)
        return x if cache is None else (x, (own, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """Return an empty cache for self-attention, and the keys and values of `memory`."""
        fixed = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Stack(Layer):
    def __init__(self, first: Any, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            [first, *(type(first)(**first._config) for _ in range(num_layers - 1))]
        )
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, cache: Sequence[object] | None, *rest: object) -> Any:
        caches = []
        for number, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *rest)
            else:
                x, new = layer(x, *rest, cache[number])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`encoder_layer`, more layers like it with weights of their own, and then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: Tensor, src_mask: Mask = None, cache: Sequence[object] | None = None
    ) -> Any:
        return self._run(src, cache, src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """Return each layer's cache."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`decoder_layer`, more layers like it with weights of their own, and then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        cache: Sequence[object] | None = None,
    ) -> Any:
        return self._run(tgt, cache, memory, tgt_mask, memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """Return each layer's pair of caches; with `do_zip`, a pair of all layers' caches."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _encoder_and_decoder_attrs(attr: ParamAttrLike) -> tuple[ParamAttrLike, ParamAttrLike]:
    if not isinstance(attr, (list, tuple)):
        return attr, attr
    # They are for self-attention, cross-attention and the feed-forward network.
    three = [attr[0]] * (3 - len(attr)) + list(attr)
    return [three[0], three[-1]], three


class Transformer(Layer):
    """An encoder and a decoder."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead
        common = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout
        weights, biases = map(_encoder_and_decoder_attrs, (weight_attr, bias_attr))
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*common, normalize_before, weights[0], biases[0])
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*common, normalize_before, weights[1], biases[1])
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """Return the mask that hides later positions: minus infinity above the diagonal."""
        return full([length, length], -math.inf).triu(1)
