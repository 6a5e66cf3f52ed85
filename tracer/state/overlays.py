"""Overlays: outside containers as a trace sees them, with its own writes laid over them.

::

    state["step"] = 1  # Kept in the overlay. The real dict is as it was.
    state["step"]      # Answered by the overlay, with no guard.
    state["rate"]      # Read from the real dict, and guarded.

After each run, the replay makes that write to the real dict.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.merging import Partial
from oarlock.static.control_flow.structures import builtin_base
from oarlock.static.recording.slots import MISSING, Slot, Variable
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import CELL, CLASS_ATTRIBUTES, ITEMS, Access
from oarlock.tracer.state.guards import Source
from oarlock.tracer.state.later_values import pinned

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace

# Returns the script's expression for a value of the trace, as it is after a run.
Express = Callable[[object], str]


def _class_dict(cls: type) -> dict[str, object]:
    """Return the dict behind ``vars(cls)``, which a guard reads faster. Never write to it."""
    return gc.get_referents(vars(cls))[0]


class MappingOverlay:
    """The entries of an outside dict, class, cell or object with slots, as the trace sees them."""

    def __init__(self, trace: Trace, known: Source, access: Access) -> None:
        self._trace, self._known, self._access = trace, known, access
        self._before: dict[Hashable, Any] = {}
        self._written: dict[Hashable, Slot] = {}
        # Keys that were deleted, and so go to the end if they come back.
        self._moved: set[Hashable] = set()
        self._may_be_moved = False  # Whether one was deleted under a tensor's control.
        # A dict of the trace's own with the same entries, once all of them were asked for.
        self._mirror: dict[Any, Any] | None = None

    def get(self, key: Hashable, *, is_attribute: bool = False, is_changing: bool = False) -> Any:
        """Return the entry, or MISSING."""
        if key in self._written:
            return settled(self._trace, self._written[key].get())
        if key not in self._before and self._is_new(key):
            return MISSING
        if key not in self._before:
            known = self._known
            real_key, name, shown = self._key(key)
            real = self._access.get(known.real, real_key)
            path = f"{known.path}.{key}".lstrip(".") if is_attribute else f"{known.path}[{shown}]"
            path = known.path if self._access is CELL else path
            self._before[key] = self._read(name, real, path, is_changing)
        return self._before[key]

    def has_read(self, other: MappingOverlay) -> bool:
        """Return whether this has read an entry that another trace's overlay has written."""
        return not self._before.keys().isdisjoint(other._written)

    def is_written(self, key: Hashable) -> bool:
        """Return whether the trace has replaced or deleted the entry."""
        return key in self._written

    def _read(self, key: str, real: object, path: str, is_changing: bool) -> object:
        """Guard an entry in the cheapest way. If the expression raises, the guard fails."""
        script, known = self._trace.script, self._known
        is_class = self._access is CLASS_ATTRIBUTES
        if is_class or (type(known.real) is dict and self._access is ITEMS):
            mapping = script.constant(_class_dict(known.real)) if is_class else known.variable
            if real is MISSING:
                script.require(f"{key} not in {mapping}", path)
                return MISSING
            expression = f"{mapping}[{key}]"
        elif self._access is ITEMS:
            expression = script.call(dict.get, known.variable, key, "MISSING")
        elif self._access is CELL and real is not MISSING:
            expression = f"{known.variable}.cell_contents"
        else:
            expression = f"{script.constant(self._access.get)}({known.variable}, {key})"
        return self._trace.guards.read(expression, real, path, is_changing=is_changing)

    def _is_new(self, key: Hashable) -> bool:
        """Return whether `key` holds a tensor that the call made, so that no older dict has it."""
        if type(key) is tuple:
            return any(map(self._is_new, key))
        if type(key) is not Tensor or self._trace.is_outside(key):
            return False
        self._trace.require_identity(key, f"A key of {self._known.path}")
        return True

    def _key(self, key: Hashable) -> tuple[object, str, str]:
        """Return the real key, the script's expression for it, and how to show it."""
        if type(key) is tuple:
            parts = [self._key(part) for part in key]
            names = "".join(f"{name}, " for _, name, _ in parts)
            return tuple(real for real, _, _ in parts), f"({names})", str([p[2] for p in parts])
        known = self._trace.guards.find(key)
        if known is not None:
            self._trace.guards.tell_apart(key)
            return known.real, known.variable, known.path
        if not trust.is_value(key):
            raise self._trace.refusal(
                f"{self._known.path} is given {trust.describe(key)} as a key."
            )
        return key, self._trace.script.constant(key), repr(key)

    def set(self, key: Hashable, content: Any) -> None:
        """Replace the entry, or delete it if `content` is MISSING."""
        if key not in self._written:
            self._trace.guards.tell_apart(self._known.real)
            # Under a tensor's control, the other arm leaves what was there.
            is_needed = key in self._before or len(self._trace.scopes) > 1
            self._written[key] = Slot(Variable(self.get(key) if is_needed else MISSING), "content")
        if content is MISSING:
            self._moved.add(key)
            self._may_be_moved |= len(self._trace.scopes) > 1 and self._access is ITEMS
        elif key in self._moved and self._may_be_moved:
            raise self._trace.refusal(
                f"A tensor decides the order of the keys of {self._known.path}.",
                "Assign to the key without deleting it first.",
            )
        elif key in self._moved and self._written[key].get() is MISSING:
            self._written[key] = self._written.pop(key)
        self._trace.write(self._written[key], content)
        if self._mirror is not None:
            ITEMS.set(self._mirror, key, content)

    def length(self) -> Any:
        """Return the number of entries of a dict."""
        if self._written:
            return len(self.whole())
        return self._trace.guards.length(self._known)

    def whole(self) -> dict[Any, Any]:
        """Return a dict of the trace's own that mirrors all the entries."""
        known = self._known
        base = builtin_base(known.real)
        if known.real:
            listing = f"tuple({self._trace.script.constant(base.keys)}({known.variable}))"
            variable = self._trace.script.fetch(listing, known.path)
            keys = self._trace.guards.read_items(
                variable, tuple(base.keys(known.real)), f"list({known.path})"
            )
        else:
            self._trace.script.require(f"not {known.variable}", f"len({known.path})")
            keys = []
        keys = [*map(pinned, keys)]
        order = dict.fromkeys([*(key for key in keys if key not in self._moved), *self._written])
        entries = {key: item for key in order if (item := self.get(key)) is not MISSING}
        if self._mirror is None:
            self._mirror = base()
        if list(map(id, self._mirror)) != list(map(id, entries)):
            self._mirror.clear()
        self._mirror.update(entries)
        return self._mirror

    def replay(self, express: Express) -> list[str]:
        """Return the statements that repeat the writes."""
        statements = []
        target, setter = self._known.variable, self._trace.script.constant(self._access.set)
        for key, slot in self._written.items():
            content, is_new = slot.get(), self._is_new(key)
            if is_new and content is MISSING:
                continue
            name = express(key) if is_new else self._key(key)[1]
            if self._access is CELL and isinstance(content, Partial) and content.is_else_missing:
                either = f"{express(content.value)} if {express(content.holds)} else MISSING"
                statements.append(f"{setter}({target}, {name}, {either})")
                continue
            content = settled(self._trace, content)
            if key in self._moved:
                statements.append(f"{setter}({target}, {name}, MISSING)")
            elif key in self._before and content is self._before[key]:
                continue
            if content is not MISSING and type(self._known.real) is dict:
                statements.append(f"{target}[{name}] = {express(content)}")
            elif content is not MISSING:
                statements.append(f"{setter}({target}, {name}, {express(content)})")
        return statements


class SequenceOverlay:
    """The items of an outside list, deque or set, as the trace sees them."""

    def __init__(self, trace: Trace, known: Source) -> None:
        self._trace, self._known = trace, known
        self.base: Any = next(cls for cls in trust.SEQUENCES if isinstance(known.real, cls))
        # Adding to a log reads nothing of it, so that its growth causes no new trace.
        self._added = Slot(Variable(()), "content")
        self._before: list[Any] = []
        self._copy: Any = None

    @property
    def is_untouched(self) -> bool:
        """Whether the real object can still answer for one item, or for the length."""
        return (
            self._copy is None and self._added.get() == () and type(self._known.real) is self.base
        )

    def stands_in(self, container: object) -> bool:
        """Return whether `container` is what `whole` gave."""
        return container is self._copy

    def length(self) -> Any:
        """Return the number of items."""
        if not self.is_untouched:
            return len(self.whole())
        return self._trace.guards.length(self._known)

    def item(self, index: int) -> Any:
        """Return one item."""
        known = self._known
        if not self.is_untouched or not -len(known.real) <= index < len(known.real):
            return self.whole()[index]
        expression, path = f"{known.variable}[{index}]", f"{known.path}[{index}]"
        return self._trace.guards.read(expression, known.real[index], path)

    def add(self, items: list[Any]) -> bool:
        """Add items at the end, unless the whole is already in use; return whether it did."""
        self._trace.guards.tell_apart(self._known.real)
        if self._copy is None:
            self._trace.write(self._added, (*settled(self._trace, self._added.get()), *items))
        return self._copy is None

    def whole(self) -> Any:
        """Return a container of the trace's own, which from now on takes every operation."""
        if self._copy is None:
            trace, known, added = self._trace, self._known, self._added.get()
            if added and len(trace.scopes) > 1:
                raise trace.refusal(
                    f"{known.path} grows, and is then read under a tensor's control."
                )
            listing = known.variable
            if type(known.real) is not list:
                listing = f"tuple({trace.script.call(self.base.__iter__, listing)})"
            real = tuple(self.base.__iter__(known.real))
            self._before = trace.guards.read_items(
                trace.script.fetch(listing, known.path), real, known.path
            )
            if self.base is set:
                self._before = [*map(pinned, self._before)]
            self._copy = self.base([*self._before, *settled(trace, added)])
            if self.base is deque:
                limit = trace.guards.read(f"{known.variable}.maxlen", known.real.maxlen, known.path)
                self._copy = deque(self._copy, limit and int(limit))
            trace.guards.tell_apart(known.real)
        return self._copy

    def iterate(self) -> Iterator[Any]:
        """Return an iterator over the items."""
        own = self.whole()
        # A copy of a set may hold the same items in another order.
        return iter(self._before if self.base is set and own == set(self._before) else own)

    def replay(self, express: Express) -> list[str]:
        """Return the statements that repeat the writes."""
        script, target = self._trace.script, self._known.variable
        extend = script.constant(set.update if self.base is set else self.base.extend)
        if self._copy is None:
            added = settled(self._trace, self._added.get())
            return [f"{extend}({target}, {script.iterator(express(added))})"] if added else []
        if list(map(id, self._copy)) == list(map(id, self._before)):
            return []
        items = script.iterator(express(tuple(self._copy)))
        return [script.call(self.base.clear, target), f"{extend}({target}, {items})"]
