"""The operation that Paddle's `SimpleRNN`, `LSTM` and `GRU` export."""

from __future__ import annotations

from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Tensors, rule
from oarlock.eager.nn_ops.recurrence import next_states
from oarlock.eager.ops.scanning import scan
from oarlock.nn import functional as F

_States = tuple[Tensor, ...]
_ONE_STATE_KINDS = {"GRU": "gru", "RNN_TANH": "tanh", "RNN_RELU": "relu"}


def _direction(
    mode: str, x: Tensor, start: _States, weights: Tensors, is_real: Tensor | None, reverse: bool
) -> tuple[_States, Tensor]:
    from_input, from_state, input_bias, state_bias = weights

    def step(states: _States, row: Tensors) -> tuple[_States, Tensor]:
        projections = row[0], states[0] @ from_state.T + state_bias
        if mode == "LSTM":
            new = next_states("lstm", *projections, states)
        else:
            new = (next_states(_ONE_STATE_KINDS[mode], *projections, states[0]),)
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
