"""Losses over classes, of which each sample has one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import basic, generator, operands
from oarlock.eager.core.composites import Composite, passes
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.activations import log_sigmoid, log_softmax, relu, shifted_logits, softmax
from oarlock.eager.nn_ops.arguments import along, require_rank
from oarlock.eager.nn_ops.dense import checked_class, linear
from oarlock.eager.nn_ops.losses import reduce
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import differ, shapes_differ, show_shape

__tracer_trusts__ = True
__all__ = [
    "adaptive_log_softmax_with_loss", "class_center_sample", "cross_entropy", "dice_loss",
    "hsigmoid_loss", "margin_cross_entropy", "multi_label_margin_loss", "multi_margin_loss",
    "nll_loss", "npair_loss", "softmax_with_cross_entropy",
]  # fmt: skip


def _hard_labels(scores: Tensor, label: Tensor, axis: int) -> Tensor:
    """Return `label` with the shape of `scores`, but for a size of one along `axis`."""
    kept = (*scores.sizes[:axis], 1, *scores.sizes[axis + 1 :])
    expected = kept if label.ndim == scores.ndim else kept[:axis] + kept[axis + 1 :]
    if shapes_differ(label.sizes, expected):
        raise ValueError(
            f"Labels of shape {show_shape(label.sizes)} do not fit scores of shape "
            f"{show_shape(scores.sizes)} with classes along axis {axis}."
        )
    if label.dtype.kind != "int":
        raise ValueError(
            f"Class labels must be integers, not {label.dtype.name}. "
            "For probabilities, pass soft_label=True."
        )
    return basic.reshape(basic.cast(label, dtypes.int64), kept)


def _is_class(scores: Tensor, labels: Tensor, axis: int) -> Tensor:
    # Comparing needs no gather, and its gradient no scatter, so it fuses with its neighbours.
    classes = along(basic.iota(scores.sizes[axis], scores._device), axis, scores.ndim)
    return classes == checked_class(labels, scores.sizes[axis], "label")


def _total(x: Tensor, axis: int) -> Tensor:
    return apply(p.reduce_sum, x, axes=(axis,), keepdim=True)


def _weighted(loss: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction != "mean":
        return reduce(loss, reduction)
    total = weights.sum()
    return loss.sum() / select(total == 0, 1, total)


def _class_weights(weight: Tensor, scores: Tensor, axis: int) -> Tensor:
    if weight.ndim != 1 or differ(weight.sizes[0], scores.sizes[axis]):
        raise ValueError(
            f"There are {scores.sizes[axis]} classes, "
            f"but weight has shape {show_shape(weight.sizes)}."
        )
    return along(basic.cast(weight, scores.dtype), axis, scores.ndim)


def _hard_loss(
    scores: Tensor,
    log_total: Tensor | None,
    label: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    axis: int,
    smoothing: float = 0,
) -> Tensor:
    """Return the loss for log-probabilities ``scores - log_total``.

    Unreduced it has the shape of `label`, but smoothed it keeps `axis`, as for soft labels.
    """
    labels = _hard_labels(scores, label, axis)
    counts = labels != ignore_index
    is_class = _is_class(scores, select(counts, labels, 0), axis)
    picked = _total(select(is_class, scores, 0), axis)
    if smoothing:
        picked = picked * (1 - smoothing) + scores.mean(axis, keepdim=True) * smoothing
    loss = select(counts, -picked if log_total is None else log_total - picked, 0)
    weights = basic.cast(counts, scores.dtype)
    if weight is not None:
        by_class = _class_weights(weight, scores, axis)
        own = _total(select(is_class, by_class, 0), axis)
        weights = weights * (
            own * (1 - smoothing) + by_class.mean() * smoothing if smoothing else own
        )
        loss = loss * weights
    if reduction == "none" and not smoothing:
        return basic.reshape(loss, label.sizes)
    return _weighted(loss, weights, reduction)


@Composite(passes(32))
@rounds_once
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Return the cross-entropy of logits, or without `use_softmax` of probabilities.

    Labels are class numbers, or with `soft_label` probabilities. The mean divides by the weights
    of the samples that are not ignored.
    """
    axis = operands.as_axis(axis, input.ndim)
    if use_softmax:
        scores = shifted_logits(input, axis)[0]
        log_total = apply(p.log, _total(apply(p.exp, scores), axis))
    else:
        # A probability of zero outside the label's class must not make the gradient NaN.
        scores, log_total = apply(p.log, select(input == 0, 1e-37, input)), None
    if not soft_label and not (label_smoothing and label.dtype.kind == "float"):
        options = ignore_index, reduction, axis, label_smoothing
        return _hard_loss(scores, log_total, label, weight, *options)
    if soft_label and ignore_index != -100:
        raise ValueError("ignore_index is for class numbers. With soft_label, leave it out.")
    if shapes_differ(label.sizes, input.sizes):
        raise ValueError(
            f"Soft labels must have the input's shape {show_shape(input.sizes)}, "
            f"not {show_shape(label.sizes)}."
        )
    label = basic.cast(label, scores.dtype)
    if label_smoothing:
        label = (
            label * (1 - label_smoothing)
            + basic.full_like(label, 1) * label_smoothing / input.sizes[axis]
        )
    surprise = -scores if log_total is None else log_total - scores
    # A class that is masked out with -inf, and has no probability, adds nothing.
    loss = _total(label * select((label == 0) & (surprise == math.inf), 0, surprise), axis)
    if weight is None:
        return reduce(loss, reduction)
    weights = _total(label * _class_weights(weight, scores, axis), axis)
    return _weighted(loss * weights, weights, reduction)


@rounds_once
def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """Return each sample's `cross_entropy`, keeping `axis`; with `return_softmax`, that too."""
    ignored = -100 if soft_label else ignore_index  # As in Paddle, this one takes both.
    loss = cross_entropy(logits, label, None, ignored, "none", soft_label, axis)
    loss = loss if loss.ndim == logits.ndim else loss.unsqueeze(axis)
    return (loss, softmax(logits, axis)) if return_softmax else loss


@Composite(passes(32))
@rounds_once
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return minus the log-probability of each label. Classes lie along axis 1."""
    if input.ndim < 2:
        raise ValueError("nll_loss needs log-probabilities of shape [batch, classes, ...].")
    label = label.squeeze(1) if label.ndim == input.ndim else label
    return _hard_loss(input, None, label, weight, ignore_index, reduction, 1)


@rounds_once
def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: object = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """The ArcFace loss: the label's cosine becomes ``cos(margin1 * angle + margin2) - margin3``."""
    if group:
        raise NotImplementedError("margin_cross_entropy cannot split classes over a group.")
    labels = _hard_labels(logits, label, 1)
    is_class = _is_class(logits, labels, 1)
    moved = (select(is_class, logits, 0).acos() * margin1 + margin2).cos() - margin3
    scores = select(is_class, moved, logits) * scale
    loss = cross_entropy(scores, labels, reduction=reduction or "none")
    return (loss, softmax(scores)) if return_softmax else loss


def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: object = None
) -> tuple[Tensor, Tensor]:
    """Return the labels as positions among some classes, and those classes.

    They are the ones in `label`, in order, and then random others, up to `num_samples` in all.
    """
    if group is True:
        raise ValueError("group is a Group, None or False, not True.")
    if group:
        raise NotImplementedError("class_center_sample cannot split classes over a group.")
    require_rank(label, 1)
    if label.sizes == (0,) or not 0 < num_samples <= num_classes:
        raise ValueError(f"This needs labels, and from 1 to {num_classes} samples.")
    ids = checked_class(label, num_classes, "label")
    classes = basic.iota(num_classes, label._device)
    is_used = apply(p.scatter, classes * 0, ids * 0 + 1, ids, combine="set")
    draws = generator.random_bits((num_classes,), label._device) & (2**62 - 1)
    order = select(is_used == 1, classes - num_classes, draws).argsort()
    count = operands.as_size(is_used.sum().clip(min=num_samples))
    positions = apply(p.gather, is_used.cumsum() - 1, ids)
    return basic.cast(positions, label.dtype), basic.cast(
        basic.narrow(order, 0, 0, count), label.dtype
    )


@rounds_once
def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the hinge loss of the label's score against each other class, averaged."""
    require_rank(input, 2)
    is_class = _is_class(input, _hard_labels(input, label, 1), 1)
    hinges = relu(margin - _total(select(is_class, input, 0), 1) + input) ** p
    if weight is not None:
        hinges = hinges * _total(select(is_class, _class_weights(weight, input, 1), 0), 1)
    return reduce(select(is_class, 0, hinges).mean(1), reduction)


@rounds_once
def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Like `multi_margin_loss`, for rows that list several labels and end at the first -1."""
    require_rank(input, 2)
    is_listed = basic.cast(label < 0, dtypes.int64).cumsum(1) == 0
    labels = checked_class(select(is_listed, label, 0), input.sizes[1], "label")
    is_target = (
        labels.unsqueeze(2) == basic.iota(input.sizes[1], input._device)
    ) & is_listed.unsqueeze(2)
    hinges = relu(1 - input.take_along_axis(labels, 1).unsqueeze(2) + input.unsqueeze(1))
    counted = is_listed.unsqueeze(2) & ~is_target.any(1, keepdim=True)
    return reduce(select(counted, hinges, 0).sum([1, 2]) / input.sizes[1], reduction)


@rounds_once
def dice_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> Tensor:
    """Return one minus the overlap between probabilities and labels, averaged over the batch."""
    axis, axes = input.ndim - 1, list(range(1, input.ndim))
    targets = basic.cast(_is_class(input, _hard_labels(input, label, axis), axis), input.dtype)
    overlap = (input * targets).sum(axes) * 2
    return (1 - overlap / (input.sum(axes) + targets.sum(axes) + epsilon)).mean()


@rounds_once
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """Return the cross-entropy of similarities between pairs, plus a penalty on their norms."""
    same = basic.cast(labels.reshape([-1, 1]) == labels.flatten(), anchor.dtype)
    targets = same / same.sum(1, keepdim=True)
    penalty = (anchor.square().sum(1).mean() + positive.square().sum(1).mean()) * (l2_reg / 4)
    return cross_entropy(anchor @ positive.T, targets, soft_label=True) + penalty


@rounds_once
def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the loss of the binary choices on each label's path down a tree of classes.

    The tree is a complete one, unless `path_table` and `path_code` give nodes and choices.
    """
    if path_table is None or path_code is None:
        leaf = checked_class(label, num_classes, "label").reshape([-1, 1]) + num_classes
        levels = basic.iota((num_classes - 1).bit_length(), input._device)
        path_table, path_code = (leaf >> (levels + 1)) - 1, (leaf >> levels) & 1
    is_on_path = path_table >= 0
    nodes = checked_class(select(is_on_path, path_table, 0), weight.sizes[0], "node")
    scores = (apply(p.gather, weight, nodes) * input.unsqueeze(1)).sum(2)
    if bias is not None:
        scores = scores + apply(
            p.gather, bias.flatten(), checked_class(nodes, bias.sizes[0], "node")
        )
    # As in Paddle, each level below the end of a short path adds the constant log(2).
    scores = select(is_on_path, scores, 0)
    return -log_sigmoid(select(path_code == 1, scores, -scores)).sum(1, keepdim=True)


def adaptive_log_probabilities(
    input: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    head_bias: Tensor | None,
) -> Tensor:
    """Return every class's log-probability. The head's last outputs choose among the tails."""
    head = log_softmax(linear(input, head_weight, head_bias))
    common = head.sizes[-1] - len(tail_weights)
    parts = [basic.narrow(head, head.ndim - 1, 0, common)]
    for number, (projection, output) in enumerate(tail_weights):
        cluster = basic.narrow(head, head.ndim - 1, common + number, 1)
        parts.append(cluster + log_softmax(input @ projection @ output))
    return apply(p.concat, *parts, axis=head.ndim - 1)


@rounds_once
def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each label's log-probability under an adaptive softmax, and minus their mean."""
    require_rank(label, input.ndim - 1)
    if differ(head_weight.sizes[1], cutoffs[0] + len(tail_weights)):
        raise ValueError(f"The head needs {cutoffs[0]} outputs, and one more for each tail.")
    for (_, output), start, end in zip(tail_weights[:-1], cutoffs, cutoffs[1:]):
        if differ(output.sizes[-1], end - start):
            raise ValueError(
                f"The tail between the cutoffs {start} and {end} needs {end - start} outputs, "
                f"but its weight has {output.sizes[-1]}."
            )
    scores = adaptive_log_probabilities(input, head_weight, tail_weights, head_bias)
    axis = scores.ndim - 1
    picked = select(_is_class(scores, _hard_labels(scores, label, axis), axis), scores, 0).sum(axis)
    return picked, -picked.mean()
