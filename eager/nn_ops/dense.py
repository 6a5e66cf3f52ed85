"""Linear maps, embeddings, encodings of labels, and similarities between vectors."""

from __future__ import annotations

from oarlock.eager.core import autocast, basic, operands, views
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import Composite, row_major
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import require_rank
from oarlock.eager.ops import arithmetic
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.sizes import Size, numel

__tracer_trusts__ = True
__all__ = [
    "bilinear", "cosine_similarity", "embedding", "gather_tree", "label_smooth", "linear",
    "normalize", "one_hot", "pairwise_distance", "sequence_mask",
]  # fmt: skip


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return ``x @ weight + bias``, for a weight of shape ``[inputs, outputs]``."""
    return _linear(x, weight, bias)


@Composite(arithmetic.product_work, row_major)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    x, weight, bias = autocast.cast_inputs("matmul", x, weight, bias)
    product = arithmetic.matmul(x, weight)
    return product if bias is None else product + bias


@rounds_once
def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return ``x1[n] @ weight[k] @ x2[n] + bias[0, k]`` for each row `n` and output `k`."""
    require_rank(x1, 2)
    result = ((x1 @ weight) * x2).sum(-1).T
    return result if bias is None else result + bias


def checked_class(ids: Tensor, count: Size, what: str) -> Tensor:
    """Return ids or labels as int64, or raise ValueError for one outside ``[0, count)``."""
    return basic.checked_index(ids, count, wrap=False, error=ValueError, what=what)


def padding_row(padding_idx: int | None, count: Size) -> Size | None:
    """Return the row of an embedding that `padding_idx` names, which may count from the end."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"padding_idx must lie in [{-count}, {count}), but is {padding_idx}.")
    return None if padding_idx is None else padding_idx % count


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the rows of `weight` that `x` names; `padding_idx` gives zeros and no gradient.

    With `max_norm`, the named rows are first scaled down in place to that norm. The gradient is
    dense even if `sparse`.
    """
    require_rank(weight, 2)
    count = weight.sizes[0]
    ids = checked_class(x, count, "embedding id")
    if max_norm is not None or scale_grad_by_freq:
        ones = basic.full(ids.sizes, 1, dtypes.int64, weight._device)
        nothing = basic.full((count,), 0, dtypes.int64, weight._device)
        uses = apply(p.scatter, nothing, ones, ids, combine="add").unsqueeze(-1)
    if max_norm is not None:
        with no_grad():
            norms = weight.norm(norm_type, axis=1, keepdim=True)
            shrunk = weight * (max_norm / (norms + 1e-7))
            basic.store(weight, shrunk, (uses > 0) & (norms > max_norm))
    if scale_grad_by_freq:
        weight = weight.detach() + (weight - weight.detach()) / uses.clip(min=1)
    rows = _rows(weight, ids)
    if padding_idx is None:
        return rows
    return select(basic.reshape(ids == padding_row(padding_idx, count), (*ids.sizes, 1)), 0, rows)


def _work_of_rows(table: Tensor, ids: Tensor) -> Size:
    # The gradient of a few rows of a large table is cheaper as a part than as a whole.
    count = numel(ids.sizes)
    return count * table.sizes[1] if 2 * count > table.sizes[0] else 0


@Composite(_work_of_rows, row_major)
def _rows(table: Tensor, ids: Tensor) -> Tensor:
    return apply(p.gather, table, ids)


def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """Return float32 rows with a one at each label. By default the largest label is the last."""
    is_implied = isinstance(num_classes, int) and num_classes == -1
    count = operands.as_size(x.max() + 1 if is_implied else num_classes)
    labels = basic.reshape(checked_class(x, count, "label"), (*x.sizes, 1))
    return basic.cast(labels == basic.iota(count, x._device), dtypes.float32)


@rounds_once
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """Return one-hot labels mixed with `prior_dist`, by default a uniform one."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon must lie in [0, 1], but is {epsilon}.")
    if prior_dist is None:
        return (
            label * (1 - epsilon)
            + basic.scalar(1, label.dtype, label._device) * epsilon / label.sizes[-1]
        )
    return label * (1 - epsilon) + prior_dist.flatten() * epsilon


def sequence_mask(
    x: Tensor,
    maxlen: int | Tensor | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """Return, for each length in `x`, a row of that many ones and then zeros."""
    count = operands.as_size(x.max() if maxlen is None else maxlen)
    return (basic.iota(count, x._device) < x.unsqueeze(-1)).astype(dtype)


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """Return whole sequences from the ``[time, batch, beam]`` ids and parents of a beam search."""
    require_rank(ids, 3)
    beams = basic.broadcast(basic.iota(ids.sizes[2], ids._device), ids.sizes[1:])
    steps = []
    for time in reversed(range(len(ids))):
        steps.append(ids[time].take_along_axis(beams, 1).unsqueeze(0))
        beams = parents[time].take_along_axis(beams, 1)
    return apply(p.concat, *reversed(steps), axis=0)


@rounds_once
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors that lie along `axis`."""
    products = x1 * x2
    first, second = (basic.broadcast(x, products.sizes).square().sum(axis) for x in (x1, x2))
    return products.sum(axis) / (first * second).clip(min=eps * eps).sqrt()


@rounds_once
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the `p`-norm of ``x - y + epsilon`` along the last axis."""
    return (x - y + epsilon).norm(p, axis=-1, keepdim=keepdim)


def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `x` scaled to a `p`-norm of one along `axis`."""
    wide = widen(x)
    result = basic.cast(wide / wide.norm(p, axis=axis, keepdim=True).clip(min=epsilon), x.dtype)
    return result if out is None else views.overwrite(out, result)
