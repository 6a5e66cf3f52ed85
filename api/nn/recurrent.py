"""Recurrent networks, which run a cell along a sequence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_structure
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops.arguments import require_choice, require_rank
from oarlock.eager.nn_ops.recurrence import recurrent_layer, run_cell, where_rows
from oarlock.eager.ops.joining import concat, stack
from oarlock.nn import functional as F
from oarlock.nn.containers import LayerList
from oarlock.nn.recurrent_cells import GRUCell, LSTMCell, SimpleRNNCell

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]


def _run(
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    time_major: bool,
    is_reverse: bool,
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    if states is None:
        states = cell.get_initial_states(inputs, batch_dim_idx=1 if time_major else 0)
    is_ours = type(cell) in (SimpleRNNCell, LSTMCell, GRUCell) and "forward" not in vars(cell)
    if is_ours and not (kwargs or cell._forward_pre_hooks or cell._forward_post_hooks):
        hidden, memory = states if type(cell) is LSTMCell else (states, None)
        options: Any = (*cell._weights(), cell._kind, time_major, is_reverse)
        return recurrent_layer(inputs, hidden, memory, lengths, *options)

    def step(row: object, states: object) -> tuple[Any, Any]:
        return cell(row, states, **kwargs)

    return run_cell(step, inputs, states, lengths, time_major, is_reverse)


class RNN(Layer):
    """Runs `cell` along a sequence, and returns its outputs and its last states.

    A sample's states stop changing at its `sequence_length`.
    """

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        return _run(
            self.cell,
            inputs,
            initial_states,
            sequence_length,
            self.time_major,
            self.is_reverse,
            kwargs,
        )


class BiRNN(Layer):
    """Runs one cell forwards and another backwards, and joins their outputs."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        first, last = (None, None) if initial_states is None else initial_states
        forwards, first = _run(
            self.cell_fw, inputs, first, sequence_length, self.time_major, False, kwargs
        )
        backwards, last = _run(
            self.cell_bw, inputs, last, sequence_length, self.time_major, True, kwargs
        )
        return map_structure(lambda *both: concat(both, -1), forwards, backwards), (first, last)


class _Stacked(LayerList):
    """Layers of cells. States are ``[layers * directions, batch, size]``; an LSTM has two."""

    def __init__(
        self,
        new_cell: Callable[[int], Layer],
        input_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        require_choice("direction", direction, ("forward", "bidirect", "bidirectional"))
        self.input_size, self.num_layers = input_size, num_layers
        self.time_major, self.dropout = time_major, dropout
        self.num_directions = 1 if direction == "forward" else 2
        for depth in range(num_layers):
            cells = [new_cell(input_size) for _ in range(self.num_directions)]
            kind: Any = RNN if len(cells) == 1 else BiRNN
            self.append(kind(*cells, time_major=time_major))
            self.hidden_size = cells[0].hidden_size
            input_size = (cells[0].proj_size or self.hidden_size) * len(cells)
            # Paddle's checkpoints hold each weight under this name too.
            for cell, suffix in zip(cells, ("", "_reverse")):
                for name, weight in cell.named_parameters():
                    if name != "weight_ho":
                        self.add_parameter(f"{name}_l{depth}{suffix}", weight)

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        require_rank(inputs, 3)
        last_states: list[Any] = []
        is_double = self.num_directions == 2
        starts = [None] * (self.num_layers * self.num_directions)
        if initial_states is not None:
            starts = [
                map_structure(lambda x, i=i: x[i], initial_states) for i in range(len(starts))
            ]
        for depth, layer in enumerate(self):
            if depth:
                inputs = F.dropout(inputs, self.dropout, training=self.training)
            start = starts[2 * depth : 2 * depth + 2] if is_double else starts[depth]
            inputs, states = layer(inputs, start, sequence_length)
            last_states += states if is_double else [states]
        if sequence_length is not None:
            is_real = F.sequence_mask(sequence_length, inputs.shape[not self.time_major], "bool")
            inputs = where_rows(is_real.T if self.time_major else is_real, inputs, 0)
        return inputs, map_structure(lambda *each: stack(each), *last_states)

    def flatten_parameters(self) -> None:
        """Do nothing: the weights need no special layout."""

    def extra_repr(self) -> str:
        depth = f", num_layers={self.num_layers}" if self.num_layers > 1 else ""
        return f"{self.input_size}, {self.hidden_size}{depth}"


class SimpleRNN(_Stacked):
    """Layers of `SimpleRNNCell`, with dropout between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        stacking = input_size, num_layers, direction, time_major, dropout
        super().__init__(
            lambda size: SimpleRNNCell(size, hidden_size, activation, *attrs), *stacking
        )


class LSTM(_Stacked):
    """Layers of `LSTMCell`, with dropout between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        stacking = input_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: LSTMCell(size, hidden_size, *attrs, proj_size), *stacking)


class GRU(_Stacked):
    """Layers of `GRUCell`, with dropout between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        stacking = input_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: GRUCell(size, hidden_size, *attrs), *stacking)
