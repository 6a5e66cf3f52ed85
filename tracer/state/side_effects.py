"""Side effects: writes to outside state, kept aside while tracing and replayed after each run.

Outside objects are never changed by a trace, so giving up on one needs no undoing, and other
threads see nothing of it.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from oarlock.static.control_flow.branching import settled
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import ITEMS, Access, ContentSlot, EntrySlot
from oarlock.tracer.state.guards import Source
from oarlock.tracer.state.overlays import Express, MappingOverlay, SequenceOverlay
from oarlock.tracer.state.rows import UNKNOWN_LENGTH, rows_of

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


class SideEffects:
    """Every write of a trace to outside Python state."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._entries: dict[tuple[int, Access], MappingOverlay] = {}
        self._items: dict[int, SequenceOverlay] = {}

    def entries(self, known: Source, access: Access = ITEMS) -> MappingOverlay:
        """Return the trace's view of an outside dict, class, cell or object with slots."""
        key = id(known.real), access
        if key not in self._entries:
            self._entries[key] = MappingOverlay(self._trace, known, access)
        return self._entries[key]

    def items(self, known: Source) -> SequenceOverlay:
        """Return the trace's view of an outside list, deque or set."""
        key = id(known.real)
        if key not in self._items:
            self._items[key] = SequenceOverlay(self._trace, known)
        return self._items[key]

    def get(
        self,
        owner: object,
        key: Hashable,
        access: Access,
        *,
        is_attribute: bool = False,
        is_changing: bool = False,
    ) -> Any:
        """Return an entry of any object, the trace's own or an outside one; or MISSING."""
        known = self._trace.guards.find(owner)
        if known is None:
            return settled(self._trace, access.get(owner, key))
        return self.entries(known, access).get(
            key, is_attribute=is_attribute, is_changing=is_changing
        )

    def written(self, mapping: dict[str, object], key: str) -> object:
        """Return what the trace stored in an outside dict, or None. This guards nothing."""
        overlay = self._entries.get((id(mapping), ITEMS))
        return overlay.get(key) if overlay and overlay.is_written(key) else None

    def set(self, owner: Any, key: Hashable, access: Access, content: Any) -> None:
        """Replace an entry of any object, or delete it if `content` is MISSING."""
        known = self._trace.guards.find(owner)
        if known is not None:
            self.entries(known, access).set(key, content)
        elif access is ITEMS:
            self.will_change(owner)
            access.set(owner, key, content)
        else:
            self._trace.write(EntrySlot(owner, key, access), content)

    def contents(self, container: object) -> Any:
        """Return a container of the trace's own with everything in `container`, guarded."""
        known = self._trace.guards.find(container)
        if known is None:
            if rows_of(container):
                raise self._trace.refusal(*UNKNOWN_LENGTH)
            return container
        if (mapping := self._trace.guards.behind_proxy(container)) is not None:
            return self.contents(mapping)
        if isinstance(container, dict):
            return self.entries(known).whole()
        if isinstance(container, trust.SEQUENCES):
            return self.items(known).whole()
        raise self._trace.refusal(
            f"The content of {known.path}, {trust.describe(container)}, cannot be guarded."
        )

    def is_overlay(self, container: object) -> bool:
        """Return whether a container of the trace's own stands for an outside one."""
        return any(overlay.stands_in(container) for overlay in self._items.values())

    def will_change(self, container: object) -> None:
        """Note that a list, deque, set or dict of the trace's own is about to change."""
        if id(container) in self._trace.frozen:
            raise self._trace.refusal(
                f"A {type(container).__name__} is changed after a tensor chose between it and "
                "another.",
                "Change a copy of it.",
            )
        self._trace.will_change(ContentSlot(container, "content"))

    def has_read(self, other: SideEffects) -> bool:
        """Return whether this trace may have read something that another one has written."""
        shared = self._entries.keys() & other._entries.keys()
        return any(self._entries[key].has_read(other._entries[key]) for key in shared) or any(
            not other._items[key].is_untouched for key in self._items.keys() & other._items.keys()
        )

    def replay(self, express: Express) -> list[str]:
        """Return the statements that repeat everything."""
        overlays: list[MappingOverlay | SequenceOverlay] = [
            *self._entries.values(),
            *self._items.values(),
        ]
        return [line for overlay in overlays for line in overlay.replay(express)]
