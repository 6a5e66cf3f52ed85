"""Losses that sum over every alignment of a sequence of labels with a longer input."""

from __future__ import annotations

from oarlock.eager.core import basic
from oarlock.eager.core.basic import widen
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.activations import log_softmax
from oarlock.eager.nn_ops.arguments import require_rank
from oarlock.eager.nn_ops.dense import checked_class
from oarlock.eager.nn_ops.losses import reduce
from oarlock.eager.nn_ops.padding import pad_axes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.scanning import scan
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Size

__tracer_trusts__ = True
__all__ = ["ctc_loss", "rnnt_loss"]

# The logarithm of zero, kept finite so that its gradients are zero and not NaN.
_IMPOSSIBLE = -1e30


def _log_sum(*terms: Tensor) -> Tensor:
    return apply(p.concat, *(term.unsqueeze(0) for term in terms), axis=0).logsumexp(0)


def _shifted(x: Tensor, count: int, fill: float = _IMPOSSIBLE) -> Tensor:
    padded = pad_axes(x, ((0, 0), (count, 0)), "constant", fill)
    return basic.narrow(padded, 1, 0, x.sizes[1])


def _with_gradient_scaled(x: Tensor, factor: Tensor | float) -> Tensor:
    return x.detach() + (x - x.detach()) * factor


def _lengths(lengths: Tensor, most: Size) -> Tensor:
    return checked_class(lengths, most + 1, "length").reshape([-1, 1])


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Return the connectionist temporal classification loss of ``[time, batch, classes]`` logits.

    The mean first divides each loss by its number of labels. `norm_by_times` divides only the
    gradient, by the input's length.
    """
    require_rank(log_probs, 3)
    frames = _lengths(input_lengths, log_probs.sizes[0])
    counts = _lengths(label_lengths, labels.sizes[1])
    states = basic.iota(2 * labels.sizes[1] + 1, labels._device)
    # The states are the labels with a blank before, between and after them.
    spread = pad_axes(labels, ((0, 0), (0, 1)), "constant").index_select(states // 2, 1)
    is_label = (states % 2 == 1) & (states < 2 * counts)
    symbols = checked_class(select(is_label, spread, blank), log_probs.sizes[2], "label")
    may_skip = is_label & (symbols != _shifted(symbols, 2, -1))
    scores = log_softmax(widen(log_probs))
    reach = select(
        states == 0, 0, basic.full(symbols.sizes, _IMPOSSIBLE, scores.dtype, scores._device)
    )

    def advance(reach: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[()]]:
        time, frame = row
        skipped = select(may_skip, _shifted(reach, 2), _IMPOSSIBLE)
        moved = _log_sum(reach, _shifted(reach, 1), skipped) + frame.take_along_axis(symbols, 1)
        return select(time < frames, moved, reach), ()

    reach, _ = scan(advance, reach, (basic.iota(scores.sizes[0], scores._device), scores))
    is_end = (states == 2 * counts) | (states == 2 * counts - 1)
    loss = -select(is_end, reach, _IMPOSSIBLE).logsumexp(1)
    if norm_by_times:
        loss = _with_gradient_scaled(loss, 1 / frames.flatten().astype(loss.dtype))
    loss = select(loss > -_IMPOSSIBLE / 2, 0 if zero_infinity else float("inf"), loss)
    loss = loss / counts.flatten().clip(min=1) if reduction == "mean" else loss
    return basic.cast(reduce(loss, reduction), log_probs.dtype)


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the transducer loss of ``[batch, time, labels + 1, classes]`` log-probabilities.

    `fastemit_lambda` enlarges the gradients of emitting a label.
    """
    require_rank(input, 4)
    dtype, input = input.dtype, widen(input)
    batch, times, places, classes = input.sizes
    frames, counts = _lengths(input_lengths, times), _lengths(label_lengths, places - 1)
    place = basic.iota(places, input._device)
    padded = pad_axes(label, ((0, 0), (0, 1)), "constant")
    symbols = checked_class(select(place < counts, padded, blank), classes, "label")
    is_symbol = basic.reshape(symbols, (batch, 1, places, 1)) == basic.iota(classes, input._device)
    emits = _with_gradient_scaled(select(is_symbol, input, 0).sum(3), 1 + fastemit_lambda)
    reach = select(
        place == 0, 0, basic.full((batch, places), _IMPOSSIBLE, input.dtype, input._device)
    )

    def advance(reach: Tensor, row: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, tuple[()]]:
        time, labels, blanks = row
        # Any run of labels may be emitted in one frame: from each place to each later one.
        totals = _shifted(labels.cumsum(1), 1, 0)
        runs = (reach - totals).unsqueeze(1) + totals.unsqueeze(2)
        emitted = select(place <= place.unsqueeze(1), runs, _IMPOSSIBLE).logsumexp(2)
        return select(time < frames, emitted + blanks, reach), ()

    by_time = [basic.transpose(x, (1, 0, 2)) for x in (emits, input[..., blank])]
    reach, _ = scan(advance, reach, (basic.iota(times, input._device), *by_time))
    return basic.cast(reduce(-select(place == counts, reach, 0).sum(1), reduction), dtype)
