"""The journal: writes to outside state, kept aside while tracing and replayed after each run.

Outside objects are never changed by a trace, so giving up on one needs no undoing, and other
threads see nothing of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oarlock.static.branching import settled
from oarlock.static.recording import Unusable
from oarlock.static.slots import Slot, Variable
from oarlock.tracer.access import ITEMS, Access, ContentSlot, EntrySlot
from oarlock.tracer.outside import Known
from oarlock.tracer.shadows import Entries, Express, Items

if TYPE_CHECKING:
    from oarlock.tracer.trace import Trace


class Journal:
    """Every write of a trace to outside Python state, and what it printed."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._entries: dict[tuple[int, Access], Entries] = {}
        self._items: dict[int, Items] = {}
        self._printed = Slot(Variable(()), "content")

    def entries(self, known: Known, access: Access = ITEMS) -> Entries:
        """Return the trace's view of an outside dict, class, cell or object with slots."""
        key = id(known.real), access
        if key not in self._entries:
            self._entries[key] = Entries(self._trace, known, access)
        return self._entries[key]

    def items(self, known: Known) -> Items:
        """Return the trace's view of an outside list, deque or set."""
        key = id(known.real)
        if key not in self._items:
            self._items[key] = Items(self._trace, known)
        return self._items[key]

    def get(
        self,
        owner: Any,
        key: Any,
        access: Access,
        *,
        is_attribute: bool = False,
        is_changing: bool = False,
    ) -> Any:
        """Return an entry of any object, the trace's own or an outside one; or MISSING."""
        known = self._trace.outside.find(owner)
        if known is None:
            return settled(self._trace, access.get(owner, key))
        return self.entries(known, access).get(
            key, is_attribute=is_attribute, is_changing=is_changing
        )

    def set(self, owner: Any, key: Any, access: Access, content: Any) -> None:
        """Replace an entry of any object, or delete it if `content` is MISSING."""
        known = self._trace.outside.find(owner)
        if known is not None:
            self.entries(known, access).set(key, content)
        elif access is ITEMS:
            self.will_change(owner)
            access.set(owner, key, content)
        else:
            self._trace.write(EntrySlot(owner, key, access), content)

    def will_change(self, container: Any) -> None:
        """Note that a list, deque, set or dict of the trace's own is about to change."""
        if id(container) in self._trace.frozen:
            raise self._trace.refusal(
                f"A {type(container).__name__} is changed after a tensor chose between it and "
                "another.",
                "Change a copy of it.",
            )
        self._trace.will_change(ContentSlot(container, "content"))

    def print(self, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        """Note a call of ``print``."""
        earlier = self._printed.get()
        if not isinstance(earlier, Unusable):
            self._trace.write(self._printed, (*earlier, (args, tuple(options.items()))))

    @property
    def adds_entries(self) -> bool:
        """Whether the trace made state that it saw was missing, as a first call often does."""
        return any(shadow.adds_entries for shadow in self._entries.values())

    def replay(self, express: Express) -> list[str]:
        """Return the statements that repeat everything."""
        if isinstance(self._printed.get(), Unusable):
            raise self._trace.refusal(
                "print() is called under a tensor's control.", "Print outside."
            )
        shadows: list[Entries | Items] = [*self._entries.values(), *self._items.values()]
        statements = [line for shadow in shadows for line in shadow.replay(express)]
        if self._printed.get():
            printed = self._trace.script.iterator(express(self._printed.get()))
            statements.append(f"for shown, options in {printed}: print(*shown, **dict(options))")
        return statements
