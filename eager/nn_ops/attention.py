"""Scaled dot-product attention. A graph keeps it as one node, so that no scores are stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.eager.autodiff.composite_rules import composite_gradient
from oarlock.eager.core import autocast, basic, recorder
from oarlock.eager.core.basic import matrix_transpose, widen
from oarlock.eager.core.composites import Composite, named_node
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import require_rank
from oarlock.eager.nn_ops.dropout import checked_rate, draws_for, dropped
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import primitives as p
from oarlock.ir.shape_rules import broadcast_shapes
from oarlock.ir.sizes import Size, differ, is_decidable, numel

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
    *,
    gives_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Return the result, and perhaps the weights, for inputs of ``[batch, heads, length, width]``.

    A floating-point mask is added to the scores; any other says which keys may be seen.
    """
    query = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    query, key, value = autocast.cast_inputs("matmul", query, key, value)
    masks = [] if mask is None else [mask if mask.dtype.kind == "float" else mask != 0]
    rate, flags = checked_rate(dropout_p), (mask is not None, bool(is_causal))

    def run(drops: bool) -> tuple[Tensor, Tensor | None]:
        extras = list(masks)
        if drops:
            scores = (*query.sizes[:-1], key.sizes[-2]), (*key.sizes[:-2], 1, 1)
            count = numel(broadcast_shapes(*scores, *(x.sizes for x in masks)))
            extras += draws_for(count, rate, query)
        if not gives_weights:
            return _attend(*flags, query, key, value, *extras), None
        weights = _weights(query, key, extras, *flags)[0]
        return apply(p.matmul, weights, value), weights

    drops = training and (isinstance(rate, Tensor) or rate != 0)
    return recorder.by_training(drops, lambda: run(True), lambda: run(False))


def _score_count(has_mask: bool, is_causal: bool, query: Tensor, key: Tensor, *_: Tensor) -> Size:
    return numel(query.sizes[:-1]) * key.sizes[-2] * 4


@Composite(_score_count)
def _attend(has_mask: bool, is_causal: bool, query: Tensor, *others: Tensor) -> Tensor:
    key, value, *extras = others
    options: dict[str, Any] = {"has_mask": has_mask, "is_causal": is_causal}
    # A mask that is learnt needs the gradient of every score.
    learns_mask = has_mask and mode.grad_enabled and not extras[0].stop_gradient
    if mode.recorder is None or learns_mask or 0 in key.sizes:
        return _attention(query, *others, **options)[0]
    query, key, value = map(_with_fixed_width, (query, key, value))
    if has_mask and extras[0].dtype.kind == "float":
        extras[0] = basic.cast(extras[0], widen(query).dtype)
    return named_node("attention", _attention, [query, key, value, *extras], **options)[0]


def _with_fixed_width(x: Tensor) -> Tensor:
    # The tiles are laid out for one width of a head.
    width = x.sizes[-1]
    is_open = not isinstance(width, int) and is_decidable(width)
    return basic.reshape(x, (*x.sizes[:-1], int(width))) if is_open else x


def _softmax(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the softmax of the scores, their largest, and the sum by which it divides."""
    # A mask of -1e9 does not fit in float16.
    scores = widen(apply(p.matmul, query, matrix_transpose(key)))
    if mask is not None and mask.dtype.kind == "float":
        scores = scores + basic.cast(mask, scores.dtype)
    elif mask is not None:
        # Finite, so that a row that may see nothing gives no NaN.
        scores = select(mask, scores, -1e30)
    if is_causal:
        rows, columns = (basic.iota(size, query._device) for size in scores.sizes[-2:])
        scores = select(columns <= basic.reshape(rows, (*rows.sizes, 1)), scores, -math.inf)
    over = {"axes": (scores.ndim - 1,), "keepdim": True}
    if 0 in scores.sizes:
        return scores, scores, scores
    peak = apply(p.reduce_max, scores.detach(), **over)
    exponentials = apply(p.exp, scores - peak)
    total = apply(p.reduce_sum, exponentials, **over)
    return exponentials / total, peak, total


def _weights(
    query: Tensor, key: Tensor, extras: Sequence[Tensor], has_mask: bool, is_causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `_softmax`, but after dropout. `extras` are the mask and the draws, if there are any."""
    probabilities, peak, total = _softmax(query, key, extras[0] if has_mask else None, is_causal)
    draws = extras[has_mask:]
    return (
        basic.cast(dropped(probabilities, *draws) if draws else probabilities, query.dtype),
        peak,
        total,
    )


def _attention(
    query: Tensor, key: Tensor, value: Tensor, *extras: Tensor, **options: bool
) -> tuple[Tensor, Tensor, Tensor]:
    weights, peak, total = _weights(query, key, extras, **options)
    return apply(p.matmul, weights, value), peak, total


def _attention_gradient(
    grad: Tensor, *operands: Tensor, has_mask: bool, is_causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    # Tiles need the overlaps, peaks, totals and result. Whole rows of scores give them again.
    query, key, value, *extras = operands[4:]
    mask, draws = extras[0] if has_mask else None, extras[has_mask:]
    weights = probabilities = _softmax(query, key, mask, is_causal)[0]
    score_grads = widen(apply(p.matmul, grad, matrix_transpose(value)))
    if draws:
        score_grads = basic.sum_to(score_grads, probabilities.sizes)
        weights, score_grads = dropped(probabilities, *draws), dropped(score_grads, *draws)
    score_grads = probabilities * (score_grads - _row_sums(score_grads * probabilities))
    if mask is not None and mask.dtype.kind == "bool":
        score_grads = select(mask, score_grads, 0)
    weights, score_grads = (basic.cast(x, query.dtype) for x in (weights, score_grads))
    return (
        apply(p.matmul, score_grads, key),
        apply(p.matmul, matrix_transpose(score_grads), query),
        apply(p.matmul, matrix_transpose(weights), grad),
    )


def _row_sums(x: Tensor) -> Tensor:
    return apply(p.reduce_sum, x, axes=(x.ndim - 1,), keepdim=True)


@composite_gradient("attention")
def _gradient(
    grads: Sequence[Tensor], results: Sequence[Tensor], *operands: Tensor, **options: Any
) -> Sequence[Tensor]:
    grad, (result, peak, total) = grads[0], results
    given = [grad, _row_sums(widen(grad) * widen(result)), peak, total, result, *operands]
    if mode.grad_enabled or mode.recorder is None:
        return _attention_gradient(*given, **options)
    return named_node("attention_gradient", _attention_gradient, given, **options)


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
