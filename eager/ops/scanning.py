"""A loop along sequences, which a graph keeps as one node however long they are."""

from __future__ import annotations

from typing import Any

from oarlock.eager.core.modes import mode
from oarlock.eager.core.numbers import assume, show_size
from oarlock.eager.core.recorder import Step
from oarlock.eager.core.trees import leaves, map_structure, with_leaves
from oarlock.eager.ops.joining import stack, unbind

__tracer_trusts__ = True


def scan(step: Step, state: object, sequences: object, *, reverse: bool = False) -> tuple[Any, Any]:
    """Return the last state and the stacked outputs of ``state, outputs = step(state, rows)``.

    `sequences` is a tensor or a nest of them, and `rows` is that nest with one row of each.

    >>> from oarlock import to_tensor
    >>> scan(lambda total, x: (total + x, total), to_tensor(0), to_tensor([1, 2, 3]))[1].tolist()
    [0, 1, 3]
    """
    length = leaves(sequences)[0].sizes[0]
    assume(show_size(length) > 0, ValueError, "The sequence is empty. It needs at least one step.")
    recorded = mode.recorder and mode.recorder.scan(step, state, sequences, reverse)
    return recorded or unrolled_scan(step, state, sequences, reverse)


def unrolled_scan(step: Step, state: object, sequences: object, reverse: bool) -> tuple[Any, Any]:
    """Do what `scan` does, one trip after another. There must be at least one."""
    trips, outputs = list(zip(*map(unbind, leaves(sequences)), strict=True)), []
    for rows in reversed(trips) if reverse else trips:
        state, output = step(state, with_leaves(sequences, rows))
        outputs.append(output)
    in_order = reversed(outputs) if reverse else outputs
    return state, map_structure(lambda *rows: stack(rows), *in_order)
