"""Beam search over a recurrent cell."""

from __future__ import annotations

import itertools
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import flatten, map_structure
from oarlock.eager.nn_ops.recurrence import where_rows
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.creation import arange
from oarlock.eager.ops.joining import stack
from oarlock.nn import functional as F

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_HOPELESS = -1e9


class BeamSearchDecoder:
    """Keeps the `beam_size` likeliest sequences of each sample, for `dynamic_decode`."""

    OutputWrapper = namedtuple("OutputWrapper", ["scores", "predicted_ids", "parent_ids"])
    StateWrapper = namedtuple("StateWrapper", ["cell_states", "log_probs", "finished", "lengths"])
    tracks_own_finished = True

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Tensor] | None = None,
        output_fn: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Return `x` with each sample repeated for each beam."""
        return x.repeat_interleave(beam_size, 0)

    def _by_beam(self, x: Tensor) -> Tensor:
        return x.unflatten(0, [-1, self.beam_size])

    def _embedded(self, ids: Tensor) -> Tensor:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: object) -> tuple[Any, Any, Tensor]:
        """Return the first inputs, the first states, and which beams are finished."""
        states = map_structure(lambda x: stack([x] * self.beam_size, 1), initial_cell_states)
        first = flatten(states)[0]
        lengths = first.new_zeros(first.shape[:2], dtype="int64")
        # All beams start alike, so only one may count.
        log_probs = first.new_full(first.shape[:2], _HOPELESS, dtype="float32")
        log_probs[:, 0] = 0
        state = self.StateWrapper(states, log_probs, lengths != 0, lengths)
        return self._embedded(lengths + self.start_token), state, state.finished

    def step(
        self, time: Tensor, inputs: Any, states: Any, **kwargs: object
    ) -> tuple[Any, Any, Any, Tensor]:
        """Return this step's outputs, the next states and inputs, and which beams are finished."""
        merged = map_structure(lambda x: x.flatten(0, 1), (inputs, states.cell_states))
        logits, cell_states = map_structure(self._by_beam, self.cell(*merged, **kwargs))
        choices = F.log_softmax(logits if self.output_fn is None else self.output_fn(logits))
        words = choices.shape[-1]
        only_end = select(arange(words).to(choices.place) == self.end_token, 0.0, _HOPELESS)
        totals = where_rows(~states.finished, choices, only_end) + states.log_probs.unsqueeze(2)
        scores, best = totals.flatten(1).topk(self.beam_size)
        parents, ids = best // words, best % words
        samples = arange(best.shape[0]).to(best.place).unsqueeze(1)
        kept = cell_states, states.finished, states.lengths
        cell_states, finished, lengths = map_structure(lambda x: x[samples, parents], kept)
        lengths = lengths + (~finished).astype("int64")
        finished = finished | (ids == self.end_token)
        state = self.StateWrapper(cell_states, scores, finished, lengths)
        return self.OutputWrapper(scores, ids, parents), state, self._embedded(ids), finished

    def finalize(
        self, outputs: Any, final_states: Any, sequence_lengths: Tensor
    ) -> tuple[Tensor, Any]:
        """Return the whole sequences, as ``[time, batch, beam]``, and the last states."""
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def dynamic_decode(
    decoder: Any,
    inits: object = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: object,
) -> tuple[Any, ...]:
    """Step `decoder` until all are finished, or step `max_step_num`, counted from 0, is done.

    It returns the outputs, the last states and, with `return_length`, the lengths.
    """
    inputs, states, finished = decoder.initialize(inits)
    lengths, steps = finished.astype("int64") * 0, []
    for time in itertools.count():
        output, new_states, inputs, ended = decoder.step(
            lengths.new_full([1], time), inputs, states, **kwargs
        )
        steps.append(output)
        if getattr(decoder, "tracks_own_finished", False):
            lengths = getattr(new_states, "lengths", lengths)
        else:
            lengths, ended = lengths + (~finished).astype("int64"), ended | finished
            new_states = where_rows(finished, states, new_states) if impute_finished else new_states
        states, finished = new_states, ended
        if time == max_step_num or finished.all():
            break
    outputs = map_structure(lambda *each: stack(each), *steps)
    if hasattr(decoder, "finalize"):
        outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_structure(lambda x: x.moveaxis(0, 1), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
