"""Losses for regression, binary decisions and embeddings."""

from __future__ import annotations

import math
from collections.abc import Callable

from oarlock.eager.core import basic, recorder
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.activations import log_sigmoid, relu
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.eager.nn_ops.dense import pairwise_distance
from oarlock.eager.ops.arithmetic import select
from oarlock.ir.sizes import shapes_differ, show_shape

__tracer_trusts__ = True
__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_embedding_loss",
    "gaussian_nll_loss", "hinge_embedding_loss", "kl_div", "l1_loss", "log_loss",
    "margin_ranking_loss", "mse_loss", "multi_label_soft_margin_loss", "poisson_nll_loss",
    "sigmoid_focal_loss", "smooth_l1_loss", "soft_margin_loss", "square_error_cost",
    "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip


def reduce(loss: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    """Return the "mean" or "sum" of losses times `weight`, or for "none" each of them."""
    require_choice("reduction", reduction, ("mean", "sum", "none"))
    loss = loss if weight is None else loss * weight
    return loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss


def _require_same_shape(input: Tensor, label: Tensor) -> None:
    if shapes_differ(input.sizes, label.sizes):
        raise ValueError(
            f"The input has shape {show_shape(input.sizes)} and the label "
            f"{show_shape(label.sizes)}. They must be equal."
        )


@rounds_once
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """Return ``(input - label) ** 2``."""
    error = input - label
    return error * error


@rounds_once
def mse_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return the squared error."""
    return reduce(square_error_cost(input, label), reduction)


@rounds_once
def l1_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return the absolute error."""
    return reduce(abs(input - label), reduction)


@rounds_once
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return the Huber loss, quadratic within `delta`; unless `is_huber`, divided by `delta`."""
    error = input - label
    loss = select(abs(error) <= delta, error * error * 0.5, (abs(error) - delta * 0.5) * delta)
    return reduce(loss if is_huber else loss / delta, reduction)


def _floored_log(x: Tensor) -> Tensor:
    is_zero = x == 0
    return select(is_zero, -100, select(is_zero, 1, x).log())


@rounds_once
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the cross-entropy of probabilities of yes or no. The logarithm of 0 counts as -100."""
    _require_same_shape(input, label)
    message = "binary_cross_entropy needs probabilities in [0, 1]. Use the form with_logits."
    input = basic.check(input, (input >= 0) & (input <= 1), ValueError, message)
    return reduce(
        (label - 1) * _floored_log(1 - input) - label * _floored_log(input), reduction, weight
    )


@rounds_once
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Like `binary_cross_entropy` of ``sigmoid(logit)``; `pos_weight` scales the part for yes."""
    _require_same_shape(logit, label)
    yes = label if pos_weight is None else label * pos_weight
    # Both logarithms share this tail. Kept apart from the logit, it is not lost beside a large one.
    tail = select(logit < 0, logit, -logit).exp().log1p()
    linear = select(logit < 0, -yes, 1 - label) * logit
    loss = linear + (tail if pos_weight is None else tail * (1 - label + yes))
    return reduce(loss, reduction, weight)


@rounds_once
def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """Return the binary cross-entropy, scaled down for samples that are already predicted well."""
    yes = logit.sigmoid()
    miss = yes * (1 - label) + (1 - yes) * label
    scale = (alpha * label + (1 - alpha) * (1 - label)) * miss**gamma
    scale = scale if normalizer is None else scale / normalizer
    return binary_cross_entropy_with_logits(logit, label, scale, reduction)


@rounds_once
def log_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None
) -> Tensor:
    """Return each binary cross-entropy, with `epsilon` added inside the logarithms."""
    return (label - 1) * (1 - input + epsilon).log() - label * (input + epsilon).log()


@rounds_once
def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the divergence of `label` from log-probabilities. "batchmean" is also a reduction."""
    if log_target:
        loss = label.exp() * (label - input)
    else:
        is_empty = label <= 0
        loss = select(is_empty, 0, label * (select(is_empty, 1, label).log() - input))
    if reduction == "batchmean":
        return loss.sum() / (input.sizes or (1,))[0]
    return reduce(loss, reduction)


@rounds_once
def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the negative log-likelihood of counts; `full` adds Stirling's term."""
    if not epsilon > 0:
        raise ValueError(f"epsilon must be positive, not {epsilon}.")
    loss = input.exp() - label * input if log_input else input - label * (input + epsilon).log()
    if full:
        count = select(label > 1, label, 1)
        stirling = count * count.log() - count + (count * math.tau).log() * 0.5
        loss = loss + select(label > 1, stirling, 0)
    return reduce(loss, reduction)


@rounds_once
def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the negative log-likelihood under a normal distribution; `full` adds its constant."""
    variance = basic.check(variance, ~(variance < 0), ValueError, "A variance is negative.")
    variance = variance.unsqueeze(-1) if variance.ndim == input.ndim - 1 else variance
    # The floor steadies the value, but must not stop the gradient.
    variance = variance + (variance.clip(min=epsilon) - variance).detach()
    loss = (variance.log() + square_error_cost(input, label) / variance) * 0.5
    return reduce(loss + math.log(math.tau) / 2 if full else loss, reduction)


@rounds_once
def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return ``log(1 + exp(-label * input))``, for labels of 1 or -1."""
    _require_same_shape(input, label)
    return reduce(-log_sigmoid(input * basic.cast(label, input.dtype)), reduction)


@rounds_once
def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the binary cross-entropy of logits, averaged over the last axis."""
    return reduce(
        binary_cross_entropy_with_logits(input, label, weight, "none").mean(-1), reduction
    )


@rounds_once
def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return ``max(0, margin - label * (input - other))``."""
    return reduce(relu((other - input) * label + margin), reduction)


@rounds_once
def hinge_embedding_loss(
    input: Tensor,
    label: Tensor,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return `input` where the label is 1, and ``max(0, margin - input)`` where it is -1."""
    return reduce(
        select(label == 1, input, select(label == -1, relu(margin - input), 0)), reduction
    )


@rounds_once
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return ``1 - cosine`` for a label of 1, and ``max(0, cosine - margin)`` for one of -1."""
    if input1.ndim != input2.ndim or label.ndim > 1:
        raise ValueError("The inputs need the same number of axes, and the label at most one.")
    first, second = (x.square().sum(-1) + 1e-11 for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    return reduce(
        select(label == 1, 1 - cosine, select(label == -1, relu(cosine - margin), 0)), reduction
    )


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return by how much `negative` fails to be `margin` further from `input` than `positive` is.

    With `swap`, its distance from `positive` counts if that is smaller.
    """

    if distance_function is None:
        return triplet_margin_loss(
            input, positive, negative, margin, swap=swap, reduction=reduction
        )

    def distance(x: Tensor, y: Tensor) -> Tensor:
        return recorder.call_user_code(distance_function, x, y)

    near, far = distance(input, positive), distance(input, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return _margin_loss(near, far, margin, reduction)


@rounds_once
def _margin_loss(near: Tensor, far: Tensor, margin: float, reduction: str) -> Tensor:
    return reduce(relu(near - far + margin), reduction)


@rounds_once
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Like `triplet_margin_with_distance_loss`, with the `p`-norm as the distance."""

    def distance(x: Tensor, y: Tensor) -> Tensor:
        return pairwise_distance(x, y, p, epsilon)

    return triplet_margin_with_distance_loss(
        input, positive, negative, distance, margin, swap, reduction
    )
