"""Tracing the body of a loop once, so that it stands for every trip.

The trip is traced again and again, each time with stand-ins for what it was seen to change, until
the stand-ins can express everything that it changes. Those become the loop's carried values.

For the body ``a, b = a + x, a * 2``, the first attempt finds that `a` and `b` change. The second
starts from a stand-in for each, changes nothing else, and is kept.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.eager.core import handles, numbers, tape
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir.graph import Value
from oarlock.ir.sizes import Dim
from oarlock.static.control_flow.merging import Leaf, Merger, Partial, changed_slots
from oarlock.static.recording.recorder import GraphRecorder, RecordingScope, Unusable
from oarlock.static.recording.slots import Slot

__tracer_trusts__ = True

# Does one trip, and gives the tensors that the loop's node needs beside the carried values.
Trip = Callable[[], Sequence[Tensor]]
_Contents = dict[Hashable, tuple[Slot, Any]]
# A carried value, its tape edge, or both. A tensor's history may change while its value does not.
Carried = tuple[Value | None, Edge | None]

# Each attempt makes at least one more slot vary; a chain of assignments may need one apiece.
_MOST_ATTEMPTS = 32


@dataclass
class LoopBody:
    """A traced trip. `initial`, `starts`, `ends` and `results` have an entry for each leaf."""

    scope: RecordingScope
    initial: list[Carried]
    starts: list[Carried]
    ends: list[Carried]
    results: list[Leaf]
    tracked: list[int]  # The leaves that have a history.
    extras: list[tuple[Value, Edge | None]]  # What the trip gave.
    growing: list[Dim]  # The symbols for the sizes that change from trip to trip.
    contents: _Contents

    def values(self, side: Sequence[Carried]) -> list[Value]:
        """Return the values of one of the lists, for the leaves that have any."""
        return [value for value, _ in side if value is not None]

    def edges(self, side: Sequence[Carried]) -> list[Any]:
        """Return the edges of one of the lists, for the leaves that are tracked."""
        return [side[position][1] for position in self.tracked]

    @property
    def result_values(self) -> list[Value]:
        """The carried values after the loop."""
        return [leaf.value for leaf in self.results if leaf.value is not None]

    def conclude(self, recorder: GraphRecorder, node: tape.TapeNode) -> None:
        """Give the slots their contents after the loop, whose history is `node`."""
        for index, position in enumerate(self.tracked):
            self.results[position].attach(node, index)
        for slot, content in self.contents.values():
            recorder.write(slot, content)


def trace_body(
    recorder: GraphRecorder, device: Device, trip: Trip, *, may_decline: bool, may_grow: bool
) -> LoopBody | None:
    """Return the body of a loop. This leaves the recording as it was.

    With `may_decline`, return None if the first trip changes the type of a value, as a sum of
    tensors that starts at 0 does. With `may_grow`, carried tensors may change their sizes.
    """
    state: _Contents = {}
    earlier = Merger(recorder, (), device, ())
    for _ in range(_MOST_ATTEMPTS):
        scope, extras = _try_trip(recorder, state, earlier, trip)
        merger = Merger(recorder, [scope], device, earlier.made)
        merger.growing = earlier.new_sizes if may_grow else None
        merged: _Contents = {}
        for key, (slot, before) in changed_slots(scope).items():
            start = state[key][1] if key in state else before
            merge = merger.merge if may_decline else functools.partial(merger.merge_slot, slot)
            merged[key] = slot, merge(start, scope.after[key])
        if may_decline and any(_changes_type(content) for _, content in merged.values()):
            return None
        with recorder.reopened(scope):
            ends = merger.resolve(1)
        starts = [_stand_in(leaf.sides[0]) for leaf in merger.leaves]
        tracked = merger.track([[edge for _, edge in starts], ends[1]])
        if not merger.has_widened and all(starts[position][1] for position in tracked):
            break
        for position in tracked:
            merger.leaves[position].attach(EarlierTrips(recorder), 0)
        state, earlier = merged, merger
    else:
        raise recorder.refusal("The variables of this loop on a tensor keep changing their types.")

    # Where each stand-in starts: the same merge, against the state before the loop.
    entry = Merger(recorder, (), device, earlier.made)
    entry.growing = merger.growing
    for key, (slot, _) in merged.items():
        entry.merge(state[key][1] if key in state else slot.get(), slot.get())
    initial = dict(zip((_stand_in(leaf.sides[0]) for leaf in entry.leaves), zip(*entry.resolve(1))))
    sides = [initial[start] for start in starts], starts, list(zip(*ends))
    return LoopBody(scope, *sides, merger.leaves, tracked, extras, merger.new_sizes, merged)


def _changes_type(content: object) -> bool:
    is_partial = isinstance(content, Partial) and not content.is_else_missing
    return is_partial or isinstance(content, Unusable)


def _try_trip(
    recorder: GraphRecorder, state: _Contents, stand_ins: Merger, trip: Trip
) -> tuple[RecordingScope, list[tuple[Value, Edge | None]]]:
    depth = len(recorder.scopes)
    body = recorder.open_scope()
    try:
        recorder.declare(leaf.value for leaf in stand_ins.leaves if leaf.value is not None)
        for slot, content in state.values():
            recorder.write(slot, content)
        extras = [
            (recorder.visible(recorder.read(x), handles.device(x)), handles.history(x))
            for x in trip()
        ]
    finally:
        recorder.abandon_scopes(depth)
    parts = [part for leaf in stand_ins.leaves for part in (leaf.edge, leaf.tensor)]
    owned = {id(handles.storage(part)) for part in parts if isinstance(part, Tensor)} | set(
        map(id, parts)
    )
    if any(id(slot.owner) in owned for slot, _ in body.before.values()):
        raise recorder.refusal(
            "A loop on a tensor both assigns a variable and changes its tensor in place.",
            "Do only one of the two, or change a clone().",
        )
    return body, extras


def _stand_in(item: object) -> Carried:
    """Return the value and the edge of a leaf's left side."""
    if isinstance(item, numbers.GraphNumber):
        item = item.tensor
    if isinstance(item, Tensor):
        return handles.value(item), handles.history(item)
    return item if isinstance(item, Value) else None, item if isinstance(item, Edge) else None


class EarlierTrips(tape.TapeNode):
    """The history of a loop's variable as its body sees it, which no backward pass may enter."""

    def __init__(self, recorder: GraphRecorder) -> None:
        super().__init__([])
        self._recorder = recorder

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        nodes = [target.node for target in targets]
        if not nodes or any(node is None or node.serial < self.serial for node in nodes):
            if not nodes or not all(isinstance(node, EarlierTrips) for node in nodes):
                raise self._recorder.refusal(
                    "A backward pass inside a loop on a tensor reaches back into earlier trips.",
                    "Use detach() on the variables that the loop carries.",
                )

    def backward(self, *_: object) -> Sequence[None]:
        return []

    def release(self, results: object) -> None:
        pass
