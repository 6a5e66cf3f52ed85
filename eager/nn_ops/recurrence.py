"""The formulas of the recurrent cells, and running a cell along a sequence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.eager.core import basic
from oarlock.eager.core.composites import Composite, row_major
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import flatten, map_structure
from oarlock.eager.nn_ops.activations import relu
from oarlock.eager.nn_ops.dense import linear
from oarlock.eager.ops.arithmetic import Operand, select
from oarlock.eager.ops.scanning import scan
from oarlock.ir.sizes import Size, numel

__tracer_trusts__ = True

# In NumPy, a step of a cell costs as much as a pass over this many elements, however small it is.
_WORK_OF_A_STEP = 512


def cell_step(
    kind: str,
    inputs: Tensor,
    states: Any,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    weight_ho: Tensor | None = None,
) -> tuple[Tensor, Any]:
    """Return the output and the next states of an "lstm", a "gru", or a "tanh" or "relu" cell."""
    hidden = states[0] if kind == "lstm" else states
    from_inputs = linear(inputs, weight_ih.T, bias_ih)
    from_hidden = linear(hidden, weight_hh.T, bias_hh)
    states = next_states(kind, from_inputs, from_hidden, states)
    if kind != "lstm":
        return states, states
    hidden = states[0] if weight_ho is None else states[0] @ weight_ho
    return hidden, (hidden, states[1])


def next_states(kind: str, from_inputs: Tensor, from_hidden: Tensor, states: Any) -> Any:
    """Apply a cell's gates to the projections of its input and of its hidden state.

    The states are one tensor or, for an "lstm", the pair of the hidden state and the memory.
    """
    if kind == "lstm":
        input_gate, forget_gate, candidate, output_gate = (from_inputs + from_hidden).split(4, -1)
        memory = forget_gate.sigmoid() * states[1] + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * memory.tanh(), memory
    if kind == "gru":
        x, h = from_inputs.split(3, axis=-1), from_hidden.split(3, axis=-1)
        reset_gate, update_gate = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
        candidate = (x[2] + reset_gate * h[2]).tanh()
        return (states - candidate) * update_gate + candidate
    total = from_inputs + from_hidden
    return total.tanh() if kind == "tanh" else relu(total)


def where_rows(chosen: Tensor, new: object, old: object) -> Any:
    """Return the tensors of `new` for the samples that are `chosen`, and of `old` for the rest."""

    def choose(x: Tensor, y: Operand) -> Tensor:
        return select(basic.reshape(chosen, chosen.sizes + (1,) * (x.ndim - chosen.ndim)), x, y)

    return map_structure(choose, new, old)


def _times(inputs: object, axis: int) -> Tensor:
    first = flatten(inputs)[0]
    return basic.iota(first.sizes[axis], first._device)


def _swapped(sequences: object, is_copied: bool) -> Any:
    def swap(x: Tensor) -> Tensor:
        swapped = basic.transpose(x, (1, 0, *range(2, x.ndim)))
        return basic.copy(swapped) if is_copied else swapped

    return map_structure(swap, sequences)


def run_cell(
    cell: Callable[[Any, Any], tuple[Any, Any]],
    inputs: object,
    states: Any,
    lengths: Tensor | None,
    time_major: bool,
    is_reverse: bool,
) -> tuple[Any, Any]:
    """Return the outputs of ``cell(row, states)`` along a sequence, and the last states."""

    def step(states: Any, row: Any) -> tuple[Any, Any]:
        output, new = cell(row[0], states)
        return new if lengths is None else where_rows(lengths > row[1], new, states), output

    rows = inputs if time_major else _swapped(inputs, False)
    times = [] if lengths is None else [_times(rows, 0)]
    states, outputs = scan(step, states, [rows, *times], reverse=is_reverse)
    return outputs if time_major else _swapped(outputs, True), states


def _work(inputs: Tensor, hidden: Tensor, *others: Any) -> Size:
    time_major = others[-2]
    return inputs.sizes[not time_major] * (_WORK_OF_A_STEP + numel(hidden.sizes))


@Composite(_work, row_major)
def recurrent_layer(
    inputs: Tensor,
    hidden: Tensor,
    memory: Tensor | None,
    lengths: Tensor | None,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    weight_ho: Tensor | None,
    kind: str,
    time_major: bool,
    is_reverse: bool,
) -> tuple[Tensor, Any]:
    """Do `run_cell` for one of the cells of `cell_step`."""

    def cell(row: Tensor, states: Any) -> tuple[Tensor, Any]:
        return cell_step(kind, row, states, weight_ih, weight_hh, bias_ih, bias_hh, weight_ho)

    states = hidden if memory is None else (hidden, memory)
    return run_cell(cell, inputs, states, lengths, time_major, is_reverse)
