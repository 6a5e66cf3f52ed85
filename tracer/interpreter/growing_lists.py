"""Lists of tensors that a recorded loop appends to.

The first ``out.append(y)`` ends the attempt to trace the loop. The list's content is then replaced
by one tensor, `Rows`, and the loop is traced again. A counted loop writes each row into a buffer;
any other joins it on. Afterwards the list can be stacked, joined, measured, indexed, reversed and
looped over. Every other use is refused, by `SideEffects.contents`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.eager.core import basic, dispatch, handles, numbers, operands
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import TensorType, symbols_in
from oarlock.ir.sizes import Size
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.state.rows import (
    REMEDY,
    Rows,
    aliasing,
    joined,
    require_fit,
    rows_of,
    stacked_items,
)
from oarlock.tracer.state.trace import Args, Kwargs, Trace


@dataclass(eq=False)
class Appends:
    """The lists that one recorded loop appends to. `trips` is its count, if it has one."""

    trace: Trace
    trips: Size | None
    depth: int  # That of the loop's body, among the scopes.
    # By the id of each list: the list, and its items before the loop.
    lists: dict[int, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    # For the trip being traced: the lists that it appended to, and whether every trip will.
    is_certain: dict[int, bool] = field(default_factory=dict)

    def prepare(self, owner: list[object], row: TensorType) -> None:
        """Make a list ready for the loop, from outside it."""
        trace = self.trace
        found = {
            name for scope in trace.scopes for node in scope.nodes for name in node.new_symbols
        }
        known = found.union(trace.sizes.symbols, *(symbols_in(v.type) for v in trace.inputs))
        if not symbols_in(row) <= known:
            raise trace.refusal(
                "A loop appends tensors whose sizes differ from trip to trip.", REMEDY
            )
        self.lists[id(owner)] = owner, list(owner)
        buffer = stacked_items(trace, owner, row)
        if self.trips is None:
            _replace(trace, owner, [Rows(buffer)])
            return
        room = basic.full((self.trips, *row.shape), 0, row.dtype, trace.device)
        whole = aliasing(trace, dispatch.apply(p.concat, buffer, room, axis=0), buffer)
        _replace(trace, owner, [Rows(whole, numbers.show_size(buffer.sizes[0]))])

    def finish(self) -> None:
        """Cut each buffer down to what the loop filled."""
        for key, (owner, _) in self.lists.items():
            rows = rows_of(owner)
            assert rows is not None
            buffer = rows.buffer if self.is_certain.get(key) else _in_use(self.trace, rows)
            _replace(self.trace, owner, [Rows(buffer)])

    def undo(self) -> None:
        """Give the lists their items back, since the loop was not recorded."""
        for owner, items in self.lists.values():
            _replace(self.trace, owner, items)


class ListGrows(TraceError):
    """A list was not ready for the loop that `appends` to it."""

    def __init__(self, appends: Appends, owner: list[Any], row: TensorType) -> None:
        super().__init__("A loop on a tensor appends to a list.")
        self.appends, self.owner, self.row = appends, owner, row


class ListOverflows(TraceError):
    """A counted loop may append to a list more than once in a trip."""


def call_method(trace: Trace, name: str, owner: list[Any], args: Sequence[Any]) -> Any:
    """Call a method of a list of the trace's own; or return MISSING, for an ordinary one."""
    rows = rows_of(owner)
    if name == "append" and type(owner) is list and len(args) == 1:
        return _append(trace, owner, args[0])
    if rows is None:
        return MISSING
    if name == "__len__":
        return numbers.show_size(rows.buffer.sizes[0]) if rows.filled is None else rows.filled
    if name == "reverse" and rows.filled is None:
        return _replace(trace, owner, [Rows(basic.reverse(rows.buffer, 0))])
    if name == "__getitem__" and isinstance(args[0], slice):
        return trace.born([Rows(_in_use(trace, rows)[args[0]])])
    if name == "__getitem__" and numbers.number_kind(args[0]) == "int":
        return item(trace, rows, args[0])
    return MISSING


def item(trace: Trace, rows: Rows, index: Any) -> Tensor:
    """Return one tensor of a list."""
    if rows.filled is not None:
        index = index + rows.filled * (index < 0)
        numbers.assume((index >= 0) & (index < rows.filled), IndexError, "list index out of range")
    return aliasing(trace, basic.copy(rows.buffer[index]), rows.buffer)


def call_library(
    trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs
) -> object:
    """Return `stack` or `concat` of such a list; or MISSING, for any other call."""
    rows, name = rows_of(args[0] if args else kwargs.get("x")), getattr(function, "__name__", "")
    if rows is None or name not in ("stack", "concat") or kwargs.keys() - {"x", "axis", "name"}:
        return MISSING
    stacked = _in_use(trace, rows)
    message = f"{name}() needs at least one tensor."
    numbers.assume(numbers.show_size(stacked.sizes[0]) > 0, ValueError, message)
    rank = stacked.ndim - (name == "concat")
    if not rank:
        return MISSING
    axis = operands.as_axis(args[1] if args[1:] else kwargs.get("axis", 0), rank)
    moved = basic.transpose(stacked, (*range(1, axis + 1), 0, *range(axis + 1, stacked.ndim)))
    sizes = moved.sizes
    if name == "concat":
        sizes = (*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :])
    return dispatch.apply(p.reshape, moved, shape=sizes)


def _append(trace: Trace, owner: list[Any], x: Any) -> Any:
    rows = rows_of(owner)
    loops = [a for a in trace.loops if not any(s.made(owner) for s in trace.scopes[a.depth :])]
    is_of_tensors = all(type(each) is Tensor for each in (x, *(() if rows else owner)))
    if not is_of_tensors or not (rows or loops) or trace.side_effects.is_overlay(owner):
        return MISSING
    if loops and id(owner) not in loops[0].lists:
        raise ListGrows(loops[0], owner, handles.type_of(x))
    assert rows is not None
    if rows.filled is None:
        return _replace(trace, owner, [Rows(joined(trace, rows.buffer, x))])
    if len(loops) > 1 or id(owner) in loops[0].is_certain:
        raise ListOverflows("A loop on a tensor appends to a list more than once in a trip.")
    loops[0].is_certain[id(owner)] = len(trace.scopes) == loops[0].depth + 1
    require_fit(trace, rows.buffer, x)
    place = numbers.number_as_tensor(rows.filled, dtypes.int64, handles.device(x))
    buffer = dispatch.apply(p.scatter, rows.buffer, x, place, combine="set")
    return _replace(trace, owner, [Rows(aliasing(trace, buffer, rows.buffer, x), rows.filled + 1)])


def _in_use(trace: Trace, rows: Rows) -> Tensor:
    if rows.filled is None:
        return rows.buffer
    return basic.narrow(rows.buffer, 0, 0, operands.as_size(rows.filled))


def _replace(trace: Trace, owner: list[Any], items: list[Any]) -> None:
    trace.side_effects.will_change(owner)
    owner[:] = items
