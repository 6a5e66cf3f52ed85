"""Whether the label is among a classifier's best scores."""

from __future__ import annotations

from oarlock.eager.core.conversion import as_tensor
from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True


def hits_by_rank(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """Return, for each of the `k` best classes in order, 1 if it is the label."""
    scores, label = as_tensor(scores), as_tensor(label)
    if label.ndim < scores.ndim:
        label = label.unsqueeze(-1)
    elif label.shape[-1] != 1:
        label = label.argmax(-1, keepdim=True)
    return (scores.topk(min(k, scores.shape[-1]))[1] == label).astype("float32")


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the share of samples whose label is among the `k` best scores.

    `correct` and `total`, if given, receive the two counts.
    """
    hits = hits_by_rank(input, label, k).sum(-1)
    for target, count in ((correct, hits), (total, hits * 0 + 1)):
        if target is not None:
            target.set_value(count.sum().astype(target.dtype).reshape(target.shape))
    return hits.mean()
