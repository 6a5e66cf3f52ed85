"""Recording, while two states are merged, what a `Choice` and a `ChosenEdge` tell afterwards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from oarlock.eager.autodiff.backward import tape_order
from oarlock.eager.core import handles
from oarlock.eager.core.tape import Edge
from oarlock.static.recording.choices import Choice, ChosenEdge
from oarlock.static.recording.recorder import RecordedStorage, RecordingScope

__tracer_trusts__ = True


class _Outside:
    """The edges that were not made in a scope."""

    def __init__(self, scope: RecordingScope) -> None:
        self._scope = scope

    def __contains__(self, edge: object) -> bool:
        return not self._scope.made(edge)


def find_twins(
    merged: Sequence[Edge], side: Sequence[Edge | None], scope: RecordingScope | None
) -> None:
    """Note where else the gradients go, in the runs in which each merged edge is that of `side`."""
    nodes = tape_order(side, _Outside(scope)) if scope else []
    used, counts = {edge for node in nodes for edge in node.edges}, Counter(side)
    for new, old in zip(merged, side):
        if not isinstance(new, ChosenEdge) or old is None:
            continue
        twins, is_inner = {*new.twins}, scope is not None and scope.made(old)
        if isinstance(old, ChosenEdge):
            twins.update(old.twins)
            new.feeds |= old.feeds
        new.feeds |= old in used and (is_inner or isinstance(old, ChosenEdge))
        if new.feeds or counts[old] > 1:
            twins.update(edge for edge in merged if edge is not new)
        new.twins = twins if is_inner else twins | {old}


def pass_between_trips(
    choices: Sequence[Choice], kept: Sequence[Choice], body: RecordingScope
) -> None:
    """Give those results of a loop that are `kept` from an earlier trip the candidates of all."""
    for choice in kept:
        for other in choices:
            for number, x in other.all.items():
                if handles.type_of(x) == handles.type_of(choice.tensor):
                    storage = handles.storage(x)
                    assert isinstance(storage, RecordedStorage)
                    is_new = storage.scope.first_serial >= body.first_serial
                    is_earlier = is_new or number in other.earlier
                    (choice.earlier if is_earlier else choice.candidates)[number] = x
