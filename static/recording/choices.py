"""What is known of a tensor that a branch or a loop chose.

Eagerly, such a tensor *is* one of several others. A graph makes a new one, which has the right
values and sends its gradient to the right place. Any other use of it consults these records, and
is refused unless they show that it is right.

::

    w = a if x.sum() > 0 else b  # Choice(w, chosen=<1 or 2>, candidates={1: a, 2: b})
    y = w * x                    # Right, whichever it is.
    w is a                       # Refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.eager.core import basic, handles
from oarlock.eager.core.numbers import GraphNumber
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import TensorType

__tracer_trusts__ = True


@dataclass(eq=False)
class Choice:
    """Which tensor a merged one is in eager mode: the candidate whose number is `chosen`."""

    tensor: Tensor
    chosen: int | GraphNumber
    candidates: dict[int, Tensor]
    # Those that it may be as a trip of a loop before the last one made them.
    earlier: dict[int, Tensor] = field(default_factory=dict)
    # The ids of the merged tensors through which it got its candidates, and its own.
    through: frozenset[int] = frozenset()
    # Whether it has a history in eager mode, as a number that the graph decides.
    is_tracked: bool | GraphNumber | None = None

    @property
    def all(self) -> dict[int, Tensor]:
        """The candidates of any trip."""
        return self.candidates | self.earlier


class Choices:
    """The choices of one recording."""

    def __init__(self) -> None:
        self._by_storage: dict[Storage, Choice] = {}
        self._plain: dict[int, Choice] = {}

    def add(self, choice: Choice) -> None:
        """Note a merged tensor."""
        self._by_storage[handles.storage(choice.tensor)] = choice

    def behind(self, x: Tensor) -> Choice | None:
        """Return the choice that made `x`, or made the tensor that `x` is a view of."""
        return self._by_storage.get(handles.storage(x))

    def of(self, item: object) -> Choice | None:
        """Return the choice that made this very object, if one did."""
        choice = self.behind(item) if isinstance(item, Tensor) else None
        return choice if choice and choice.tensor is item else None

    def as_candidate(self, x: Tensor) -> Choice:
        """Return the choice that made `x`, or else one that has only `x` to choose from."""
        number = len(self._plain) + 1
        return self.of(x) or self._plain.setdefault(id(x), Choice(x, number, {number: x}))

    def may_be_strided(self, storage: Storage) -> bool:
        """Return whether a merged storage stands, in some run, for a view with gaps."""
        choice = self._by_storage.get(storage)
        views = [handles.of(x).view for x in choice.all.values()] if choice else []
        return any(view is not None and not view.is_contiguous for view in views)

    def has_two_names(self, item: object) -> bool:
        """Return whether `item` was merged into another tensor, or is the result of a merge."""
        return id(item) in self._plain or self.of(item) is not None


class ChosenEdge(Edge):
    """The history of a merged tensor. It may get only a part of the eager tensor's gradient."""

    __slots__ = ("twins", "feeds", "is_tracked", "is_sure")

    def __init__(self, type: TensorType, is_tracked: bool | GraphNumber | None = None) -> None:
        # The edges by which the rest of that gradient goes.
        self.twins: Collection[Edge] = ()
        # Whether one of them is a result that was computed from this one, in an arm or a trip.
        self.feeds = False
        # Unless the eager tensor is sure to have a history, the graph says whether it has.
        self.is_tracked, self.is_sure = is_tracked, True
        super().__init__(None, 0, type)

    def __setattr__(self, name: str, content: object) -> None:
        if name in ("hooks", "retains") and content and self.twins:
            raise _partial_gradient_error()
        super().__setattr__(name, content)

    def will_collect(self, roots: Sequence[Edge]) -> None:
        twins = set(self.twins)
        for edge in _edges_behind(roots, self) if twins else ():
            if edge in twins or not twins.isdisjoint(getattr(edge, "twins", ())):
                raise _partial_gradient_error()


def _edges_behind(roots: Sequence[Edge], stop: Edge) -> Iterator[Edge]:
    """Yield the edges that a backward pass from `roots` reaches without passing `stop`."""
    pending, seen = list(roots), {stop}
    while pending:
        edge = pending.pop()
        if edge not in seen:
            seen.add(edge)
            yield edge
            pending += filter(None, edge.node.edges if edge.node else ())


def tracking_flags(edge: Edge | None) -> list[Any] | None:
    """Return None if `edge` exists in every eager run; or else flags, of which one must be true."""
    pending, flags = [edge], []
    seen: set[Edge] = set()
    while pending:
        edge = pending.pop()
        if edge is None or edge in seen:
            continue
        seen.add(edge)
        if isinstance(edge, ChosenEdge) and not edge.is_sure:
            flags.append(edge.is_tracked)
        elif isinstance(edge, ChosenEdge) or edge.node is None:
            return None
        else:
            pending += edge.node.edges
    return flags


def is_tracked(edge: Edge | None) -> Any:
    """Return whether the eager call has this history, as a number that the graph may decide."""
    flags = tracking_flags(edge)
    if flags is None:
        return True
    found: Any = flags.pop() if flags else False
    for flag in flags:
        found = found | flag
    return found


def require_tracked(edge: Edge | None) -> None:
    """Make the runs fail in which the eager call lacks this history."""
    if isinstance(flag := is_tracked(edge), GraphNumber):
        basic.check(flag.tensor, flag.tensor, RuntimeError, "The arm that ran left no history.")


def _partial_gradient_error() -> TraceError:
    return TraceError(
        "The gradient of a tensor is asked for, or hooked, after a branch or a loop on a tensor "
        "chose it, and a part of that gradient goes by another result or name. "
        "Do this where the tensor is made, or outside the function."
    )
