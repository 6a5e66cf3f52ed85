"""The operation that Paddle's `SimpleRNN`, `LSTM` and `GRU` export."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Tensors, rule
from oarlock.eager.ops.scanning import scan
from oarlock.nn import functional as F

_States = tuple[Tensor, ...]


def _lstm(given: Tensor, recurrent: Tensor, states: _States) -> _States:
    admit, keep, new, show = (given + recurrent).chunk(4, -1)
    memory = keep.sigmoid() * states[1] + admit.sigmoid() * new.tanh()
    return show.sigmoid() * memory.tanh(), memory


def _gru(given: Tensor, recurrent: Tensor, states: _States) -> _States:
    ours, theirs = given.chunk(3, -1), recurrent.chunk(3, -1)
    reset, keep = F.sigmoid(ours[0] + theirs[0]), F.sigmoid(ours[1] + theirs[1])
    new = F.tanh(ours[2] + reset * theirs[2])
    return ((states[0] - new) * keep + new,)


# Each gives the next states, from the projections of the input and of the last output.
_CELLS: dict[str, Callable[[Tensor, Tensor, _States], _States]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda given, recurrent, _: (F.tanh(given + recurrent),),
    "RNN_RELU": lambda given, recurrent, _: (F.relu(given + recurrent),),
}


def _direction(
    mode: str, x: Tensor, start: _States, weights: Tensors, is_real: Tensor | None, reverse: bool
) -> tuple[_States, Tensor]:
    from_input, from_state, input_bias, state_bias = weights

    def step(states: _States, row: Tensors) -> tuple[_States, Tensor]:
        new = _CELLS[mode](row[0], states[0] @ from_state.T + state_bias, states)
        if is_real is None:
            return new, new[0]
        kept = tuple(paddle.where(row[1], *pair) for pair in zip(new, states))
        return kept, paddle.where(row[1], new[0], 0.0)

    rows = [x @ from_input.T + input_bias] + ([] if is_real is None else [is_real])
    return scan(step, start, rows, reverse=reverse)


@rule("rnn", old="rnn: Input PreState WeightList SequenceLength -> Out DropoutState State")
def _rnn(
    x: Tensor,
    pre_state: Tensors,
    weight_list: Tensors,
    sequence_length: Tensor | None,
    dropout_state_in: Any | None,
    mode: str,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0,
    is_test: bool = False,
) -> tuple[Tensor, None, Tensors]:
    directions, last, is_real = 1 + is_bidirec, [], None
    if len(weight_list) != 4 * num_layers * directions:
        raise ValueError(f"it has {len(weight_list)} weights for {num_layers} layers")
    # All the matrices come first, and then all the biases.
    matrices, biases = weight_list[: len(weight_list) // 2], weight_list[len(weight_list) // 2 :]
    if sequence_length is not None:
        is_real = (paddle.arange(x.shape[0])[:, None] < sequence_length)[..., None]
    for layer in range(num_layers):
        x, outputs = F.dropout(x, dropout_prob, training=layer > 0 and not is_test), []
        for i in range(layer * directions, (layer + 1) * directions):
            weights = matrices[2 * i : 2 * i + 2] + biases[2 * i : 2 * i + 2]
            start = tuple(state[i].expand([x.shape[1], -1]) for state in pre_state)
            states, output = _direction(mode, x, start, weights, is_real, i % directions == 1)
            last.append(states)
            outputs.append(output)
        x = paddle.concat(outputs, -1)
    return x, None, [paddle.stack(each) for each in zip(*last)]
