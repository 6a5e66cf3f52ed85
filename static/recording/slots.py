"""Slots: the places that an arm of a branch, or a loop's body, can write to."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import Any, NamedTuple

from oarlock.eager.core import handles
from oarlock.eager.core.handles import Handle
from oarlock.eager.core.tape import Cleared, Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.graph import TensorType

__tracer_trusts__ = True


class Missing(enum.Enum):
    """The content of a slot that holds nothing, such as an unassigned variable."""

    MISSING = 0


MISSING = Missing.MISSING


class Slot:
    """A field of an object."""

    # Whether content that cannot be merged matters only if it is read later.
    may_be_unusable = True

    def __init__(self, owner: Any, field: str) -> None:
        self.owner, self.field = owner, field

    @property
    def key(self) -> Hashable:
        """What is equal for two objects that stand for one slot."""
        return id(self.owner), self.field

    def get(self) -> Any:
        """Return the content, in a form that later writes do not change."""
        return getattr(self.owner, self.field)

    def set(self, content: Any) -> None:
        """Replace the content."""
        setattr(self.owner, self.field, content)


class Variable:
    """A place of our own for one value."""

    def __init__(self, content: object = MISSING) -> None:
        self.content = content


class HandleSlot(Slot):
    """The fields of a tensor, which in-place operations change together."""

    may_be_unusable = False

    def get(self) -> Handle:
        handles.history(self.owner)  # A view's history may be out of date.
        return handles.of(self.owner)

    def set(self, content: Handle) -> None:
        handles.restore(self.owner, content)


class HeldGradient(NamedTuple):
    """A gradient, or the lack of one. Two of them merge into one that may be absent."""

    gradient: Gradient | Cleared | None
    type: TensorType


class EdgeSlot(Slot):
    """The gradient, the hooks or another field of a tape edge."""

    may_be_unusable = False

    def get(self) -> Any:
        content = super().get()
        return HeldGradient(content, self.owner.type) if self.field == "grad" else content

    def set(self, content: Any) -> None:
        super().set(content.gradient if self.field == "grad" else content)


def slot_for(owner: object, field: str) -> Slot:
    """Return the slot for a field of a storage, a tensor or a tape edge."""
    if isinstance(owner, Tensor):
        return HandleSlot(owner, "handle")
    return EdgeSlot(owner, field) if isinstance(owner, Edge) else Slot(owner, field)
