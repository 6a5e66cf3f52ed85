"""A list whose length only the graph knows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.eager.core import basic, dispatch, handles
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import primitives as p
from oarlock.ir.graph import TensorType, symbols_in
from oarlock.ir.sizes import shapes_differ
from oarlock.static.control_flow.merging import changed_slots
from oarlock.static.recording.recorder import RecordingScope
from oarlock.tracer.state.access import ContentSlot

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace

REMEDY = "Append tensors of one shape and dtype, and stack() or concat() the list."
UNKNOWN_LENGTH = (
    "A list whose length a tensor decides is used as a whole.",
    "Call stack() or concat() on it.",
)


class Rows(NamedTuple):
    """The only item of a list whose length a loop or a branch decides: all its tensors, stacked.

    Within a counted loop, `buffer` has room for every trip, and `filled` says how much is in use.
    """

    buffer: Tensor
    filled: Any = None


def rows_of(item: object) -> Rows | None:
    """Return what a list holds, if that is `Rows`."""
    return item[0] if type(item) is list and item and type(item[0]) is Rows else None


def stacked_items(trace: Trace, items: Sequence[Any], row: TensorType) -> Tensor:
    """Return what a list holds, be that tensors of the type `row` or `Rows`, as one tensor."""
    if items and type(items[0]) is Rows:
        return items[0].buffer
    return joined(trace, basic.full((0, *row.shape), 0, row.dtype, trace.device), *items)


def joined(trace: Trace, buffer: Tensor, *items: Tensor) -> Tensor:
    """Return `buffer` with more rows."""
    for x in items:
        require_fit(trace, buffer, x)
    rows = (basic.reshape(x, (1, *x.sizes)) for x in items)
    return aliasing(trace, dispatch.apply(p.concat, buffer, *rows, axis=0), buffer, *items)


def require_fit(trace: Trace, buffer: Tensor, x: Tensor) -> None:
    """Refuse a tensor that is unlike the rows of `buffer`."""
    if x.dtype is not buffer.dtype or shapes_differ(x.sizes, buffer.sizes[1:]):
        raise trace.refusal("A list whose length a tensor decides holds unlike tensors.", REMEDY)


def aliasing(trace: Trace, new: Tensor, *sources: Tensor) -> Tensor:
    """Note that eagerly `new` holds the sources themselves, so a write to either shows in both."""
    storage: Any = handles.storage(new)
    trace.entangle(storage, map(handles.storage, sources))
    return new


def align_lists(trace: Trace, arms: Sequence[RecordingScope]) -> None:
    """Make `Rows` of each list of tensors that the arms of a branch leave with other lengths."""
    inner = {name for arm in arms for node in arm.nodes for name in node.new_symbols}
    for key, (slot, before) in changed_slots(*arms).items():
        if type(slot) is not ContentSlot or type(slot.owner) is not list:
            continue
        sides = [arm.after.get(key, before) for arm in arms]
        items = [x for side in sides for x in side if type(x) is not Rows]
        is_alike = len(sides[0]) == len(sides[1]) and len(items) in (0, 2 * len(sides[0]))
        if (
            is_alike
            or any(type(x) is not Tensor for x in items)
            or trace.side_effects.is_overlay(slot.owner)
        ):
            continue
        first = next(x for side in sides for x in side)
        row = (
            handles.type_of(first)
            if type(first) is Tensor
            else TensorType(first.buffer.sizes[1:], first.buffer.dtype)
        )
        for arm, side in zip(arms, sides) if inner.isdisjoint(symbols_in(row)) else ():
            with trace.reopened(arm):
                trace.write(slot, (Rows(stacked_items(trace, side, row)),))
