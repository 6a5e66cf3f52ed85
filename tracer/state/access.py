"""Getting and setting the entries of Python objects, running none of the user's code."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from oarlock.static.control_flow.structures import builtin_base
from oarlock.static.recording.slots import MISSING, Slot


def cell_content(cell: types.CellType, key: object = None) -> object:
    """Return what a cell holds, or MISSING."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _set_cell_content(cell: types.CellType, key: object, content: object) -> None:
    """Fill a cell, or empty it if `content` is MISSING."""
    cell.cell_contents = content
    if content is MISSING:
        del cell.cell_contents


def _member(owner: object, descriptor: types.MemberDescriptorType) -> object:
    try:
        return descriptor.__get__(owner)
    except AttributeError:
        return MISSING


def _set_member(owner: object, descriptor: types.MemberDescriptorType, content: object) -> None:
    descriptor.__set__(owner, content)
    if content is MISSING:
        descriptor.__delete__(owner)


def _set_class_attribute(cls: type, name: str, content: object) -> None:
    type.__setattr__(cls, name, content)
    if content is MISSING:
        type.__delattr__(cls, name)


def _set_item(mapping: dict[object, object], key: Hashable, content: object) -> None:
    base = builtin_base(mapping)
    if content is MISSING:
        base.pop(mapping, key, None)
    else:
        base.__setitem__(mapping, key, content)


class Access(NamedTuple):
    """How to get and set the entries of one sort of object."""

    get: Callable[[Any, Any], Any]
    set: Callable[[Any, Any, Any], None]


ITEMS = Access(lambda mapping, key: dict.get(mapping, key, MISSING), _set_item)
CLASS_ATTRIBUTES = Access(lambda cls, name: vars(cls).get(name, MISSING), _set_class_attribute)
MEMBERS = Access(_member, _set_member)
CELL = Access(cell_content, _set_cell_content)


class EntrySlot(Slot):
    """An entry of an object that the trace made."""

    def __init__(self, owner: Any, key: Any, access: Access) -> None:
        self.owner, self.field, self._access = owner, key, access

    def get(self) -> Any:
        return self._access.get(self.owner, self.field)

    def set(self, content: Any) -> None:
        self._access.set(self.owner, self.field, content)


class ContentSlot(Slot):
    """All that a list, deque, set or dict of the trace's own holds."""

    may_be_unusable = False

    def get(self) -> Any:
        if isinstance(self.owner, dict):
            return dict(dict.items(self.owner))
        items = builtin_base(self.owner).__iter__(self.owner)
        return frozenset(items) if isinstance(self.owner, set) else tuple(items)

    def set(self, content: Any) -> None:
        owner, base = self.owner, builtin_base(self.owner)
        base.clear(owner)
        if isinstance(owner, dict):
            for key, item in content.items():
                base.__setitem__(owner, key, item)
        else:
            (set.update if base is set else base.extend)(owner, content)
