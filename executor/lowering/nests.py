"""Loop nests while they can still be merged: statements over shared axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from oarlock.executor.lowering.views import Buffer, Fill, View
from oarlock.ir.assumptions import estimate
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import SourceLine
from oarlock.ir.sizes import Shape, Size, exact_quotient


@dataclass(eq=False, slots=True)
class Access:
    """Where a load or a store goes; with no buffer, the value of an ``index``."""

    buffer: Buffer | None
    offset: Size
    strides: Shape
    lookups: tuple[tuple[Size, Size], ...] = ()
    is_store: bool = False
    is_piece: bool = False  # A store that overlaps no other piece of its buffer.
    is_inner: bool = False

    @property
    def place(self) -> tuple[Buffer | None, Size, Shape, bool]:
        """Equal for accesses that reach the same element at each position."""
        return self.buffer, self.offset, self.strides, self.is_inner


class Expression(NamedTuple):
    """A tree of the operations that `schedule.Op` lists."""

    name: str
    dtype: DType
    args: tuple[Expression, ...] = ()
    detail: Any = None
    access: Access | None = None


class Statement(NamedTuple):
    """A store, and its rank in the order of the graph."""

    position: int
    store: Expression
    line: SourceLine | None


def load(view: View, *indices: Expression, lookups: Sequence[tuple[Size, Size]] = ()) -> Expression:
    """Return the element of `view`, which has an axis for each axis of the nest."""
    if isinstance(view.source, Fill):
        return Expression("constant", view.dtype, detail=view.source.bits)
    buffer = view.source if isinstance(view.source, Buffer) else None
    access = Access(buffer, view.offset, view.strides, tuple(lookups))
    return Expression("load" if buffer else "index", view.dtype, indices, access=access)


def store(
    view: View,
    value: Expression,
    *indices: Expression,
    lookups: Sequence[tuple[Size, Size]] = (),
    combine: str = "set",
    is_piece: bool = False,
) -> Expression:
    """Return the writing of `value` to `view`, which has an axis for each axis of the nest."""
    access = Access(view.buffer, view.offset, view.strides, tuple(lookups), True, is_piece)
    return Expression("store", view.dtype, (value, *indices), combine, access)


class _Axis(NamedTuple):
    """An axis of a merged nest. For each side: its old axis, and how far one step moves on it."""

    size: Size
    origins: tuple[tuple[int, Size] | None, tuple[int, Size] | None]


class Nest:
    """Statements that run at each position of the axes, or after the inner ones are done."""

    def __init__(
        self,
        shape: Shape,
        statement: Statement,
        inner_axes: Sequence[int] = (),
        *,
        is_ordered: bool = False,
        is_contraction: bool = False,
    ) -> None:
        kept = [axis for axis, size in enumerate(shape) if size != 1]
        self.sizes = [shape[axis] for axis in kept]
        self.is_inner = [axis in inner_axes for axis in kept]
        reduces = any(self.is_inner)
        if not reduces:
            statement = statement._replace(store=_without_totals(statement.store))
        self.statements = [statement]
        self.is_ordered = is_ordered
        self.is_contraction = is_contraction and reduces
        self.can_fail = False
        self.accesses: list[Access] = []
        pending = [(statement.store, is_ordered and reduces)]
        seen = set()
        while pending:
            expression, is_inner = pending.pop()
            self.can_fail |= expression.name in ("check", "checked_index")
            access = expression.access
            if access is not None and access not in seen:
                seen.add(access)
                access.strides = tuple(access.strides[axis] for axis in kept)
                access.is_inner = is_inner
                self.accesses.append(access)
            is_inner |= expression.name == "reduce"
            pending += [(arg, is_inner) for arg in expression.args]

    def absorb(self, other: Nest, mine: Access, theirs: Access) -> bool:
        """Merge `other` into this nest so that two accesses meet, if that keeps the results."""
        axes = self._match(other, mine, theirs)
        if axes is None:
            return False
        sides = (self, other)
        is_inner = [
            any(origin and side.is_inner[origin[0]] for side, origin in zip(sides, axis.origins))
            for axis in axes
        ]
        # A nest with no inner axes goes wholly inside or wholly after the other's inner loop.
        goes_inside = mine.is_inner or theirs.is_inner
        moved: dict[Access, tuple[Shape, bool]] = {}
        for number, side in enumerate(sides):
            origins = [axis.origins[number] for axis in axes]
            inside = goes_inside and not any(side.is_inner)
            new_strides: dict[Shape, Shape] = {}
            for access in side.accesses:
                old = access.strides
                if old not in new_strides:
                    new_strides[old] = tuple(old[o[0]] * o[1] if o else 0 for o in origins)
                moved[access] = (new_strides[old], access.is_inner or inside)
        if _conflict(self, other, moved) or _conflict(other, self, moved):
            return False
        for access, (strides, inside) in moved.items():
            access.strides, access.is_inner = strides, inside
        self.sizes, self.is_inner = [axis.size for axis in axes], is_inner
        self.statements += other.statements
        self.accesses += other.accesses
        self.is_contraction |= other.is_contraction
        self.can_fail |= other.can_fail
        return True

    def _match(self, other: Nest, mine: Access, theirs: Access) -> list[_Axis] | None:
        """Return axes that refine those of both nests, and on which the two accesses agree."""
        if self.is_ordered or other.is_ordered or mine.lookups or theirs.lookups:
            return None
        if self.is_contraction and mine.is_inner or other.is_contraction and theirs.is_inner:
            return None
        both_reduce = any(self.is_inner) and any(other.is_inner)
        if mine.offset != theirs.offset or both_reduce and not (mine.is_inner and theirs.is_inner):
            return None
        left, right = self._spanned(mine), other._spanned(theirs)
        axes = []
        while left and right:
            (step, size, a, a_scale), (other_step, other_size, b, b_scale) = left.pop(), right.pop()
            common = other_size if exact_quotient(other_size, size) is None else size
            rest, other_rest = exact_quotient(size, common), exact_quotient(other_size, common)
            if step != other_step or step == 0 or rest is None or other_rest is None:
                return None
            if both_reduce and self.is_inner[a] != other.is_inner[b]:
                return None
            axes.append(_Axis(common, ((a, a_scale), (b, b_scale))))
            if rest != 1:
                left.append((step * common, rest, a, a_scale * common))
            if other_rest != 1:
                right.append((step * common, other_rest, b, b_scale * common))
        if left or right:
            return None
        axes.reverse()
        axes += [_Axis(self.sizes[a], ((a, 1), None)) for a in self._beyond(mine)]
        return axes + [_Axis(other.sizes[b], (None, (b, 1))) for b in other._beyond(theirs)]

    def _beyond(self, access: Access) -> list[int]:
        """Return the axes whose loops do not enclose `access`."""
        return [] if access.is_inner else [a for a, inner in enumerate(self.is_inner) if inner]

    def _spanned(self, access: Access) -> list[tuple[Size, Size, int, Size]]:
        """Return (stride, size, axis, 1) for the loops around `access`, the least stride last."""
        beyond = self._beyond(access)
        spans = zip(access.strides, self.sizes, range(len(self.sizes)))
        inside = [(*span, 1) for span in spans if span[2] not in beyond]
        return sorted(inside, key=lambda span: [*map(estimate, span)], reverse=True)


def _without_totals(expression: Expression) -> Expression:
    """Return the expression for inner axes with one position, where a total is its only term."""
    if expression.name in ("reduce", "scan"):
        return expression.args[-1]
    return expression._replace(args=tuple(map(_without_totals, expression.args)))


def _conflict(writer: Nest, other: Nest, moved: dict[Access, tuple[Shape, bool]]) -> bool:
    """Return whether `other` would reach an element that `writer` writes at another position."""
    stores: dict[Buffer | None, list[Access]] = {}
    for access in writer.accesses:
        if access.is_store:
            stores.setdefault(access.buffer, []).append(access)
    for access in other.accesses:
        for written in stores.get(access.buffer, ()):
            same = written.offset == access.offset and moved[written] == moved[access]
            if access.lookups or not (same or written.is_piece and access.is_piece):
                return True
    return False
