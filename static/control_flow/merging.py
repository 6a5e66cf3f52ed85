"""Merging two states of the slots into one, whose differences the graph decides.

A `cond` merges its two arms; a `while` merges the state before a trip with the state after it.

What one slot holds on each side, and what it holds afterwards::

    x * 2        x * 3         a tensor, which is a result of the node
    1            2             a number of the graph
    [x, "a"]     [y, "a"]      a list of a merged tensor and "a"
    x            None          a `Partial`: a run that reads it on the second side fails
    "a"          "b"           `Unusable`: a trace that reads it is refused
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oarlock.eager.core import handles, numbers
from oarlock.eager.core.handles import Handle
from oarlock.eager.core.numbers import GraphNumber
from oarlock.eager.core.tape import Cleared, Edge, MaybeGradient, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.errors import is_own_module
from oarlock.ir.graph import TensorType, Value, symbols_in
from oarlock.ir.sizes import Dim, Size, is_decidable, lone_call, same
from oarlock.static.control_flow import choosing
from oarlock.static.control_flow.structures import contents_of, is_container, rebuild
from oarlock.static.recording import choices
from oarlock.static.recording.choices import Choice, ChosenEdge
from oarlock.static.recording.recorder import GraphRecorder, RecordingScope, Unusable
from oarlock.static.recording.slots import MISSING, HeldGradient, Slot

__tracer_trusts__ = True

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, TensorType)

# The numbers that a graph's number can stand for. Any other would lose its type.
_NUMBERS = {bool: "bool", int: "int", float: "float"}


class Partial(NamedTuple):
    """A value that a slot holds only in the runs where `holds` is true.

    In the other runs the slot is empty if `is_else_missing`, or has something of another type.
    """

    value: Any
    holds: Any  # A `GraphNumber`; while one side is being merged, it may be a bool.
    is_else_missing: bool


class _Tracking(NamedTuple):
    """Stands, until its side is resolved, for whether a tensor or an edge has a history."""

    item: Tensor | Edge | None


@dataclass
class Leaf:
    """One difference between the sides, and the value and the tape edge that replace it."""

    # Each is a tensor, a value, an edge, a number, or None for "anything will do".
    sides: tuple[Any, Any]
    type: TensorType
    value: Value | None = None
    edge: Edge | None = None
    tensor: Tensor | None = None

    def attach(self, node: TapeNode, index: int) -> None:
        """Make the edge lead to a result of `node`."""
        assert self.edge is not None
        self.edge.node, self.edge.index, self.edge.retains = node, index, False


class Merger:
    """Builds merged contents, and collects the `leaves` that a control-flow node must produce."""

    def __init__(
        self,
        recorder: GraphRecorder,
        scopes: Sequence[RecordingScope],
        device: Device,
        stand_ins: Collection[int] | None = None,
    ) -> None:
        self.recorder, self.device = recorder, device
        self.leaves: list[Leaf] = []
        self.new_sizes: list[Dim] = []
        # For a loop whose tensors may grow: the symbols that its stand-ins have for such sizes.
        self.growing: Collection[Dim] | None = None
        # What this merger built, by id. In a loop, that stands for the state of any trip.
        self.made: dict[int, object] = {}
        # Whether the left side, a loop's `stand_ins`, could not already express the right side.
        self.has_widened = False
        self._scopes = scopes
        self._is_loop = stand_ins is not None
        self._stand_ins = stand_ins or ()
        self._inner_symbols = {
            name for scope in scopes for node in scope.nodes for name in node.new_symbols
        }
        self._containers: dict[tuple[int, int], object] = {}
        self._tensors: dict[tuple[int, int], Tensor | Unusable] = {}
        self._choices: list[Choice] = []
        self._kept: list[Choice] = []  # Those that may be what an earlier trip made.
        self._sizes: dict[tuple[Size, Size], Dim] = {}

    def merge_slot(self, slot: Slot, left: object, right: object) -> object:
        """Return the merged content of a slot."""
        merged = self.merge(left, right)
        if isinstance(merged, Unusable) and not slot.may_be_unusable:
            raise self.recorder.refusal(merged.reason)
        return merged

    def merge(self, a: object, b: object) -> object:
        """Return what is `a` on the left side and `b` on the right one."""
        is_stand_in = id(a) in self._stand_ins
        if isinstance(a, Unusable) or (not is_stand_in and _same(a, b)):
            return a
        merged = self._merge_different(a, b)
        if merged is not a:
            self.made[id(merged)] = merged
            self.has_widened |= not is_stand_in or type(merged) is not type(a)
        return merged

    def _merge_different(self, a: object, b: object) -> object:
        if isinstance(b, Unusable):
            return b
        if isinstance(a, Partial) or isinstance(b, Partial) or a is MISSING or b is MISSING:
            return self._partial(a, b)
        merged = self._alike(a, b)
        if merged is not MISSING:
            return merged
        # A tensor on one side, and None or a number on the other: keep the tensor's runs.
        if _is_simple(a) or _is_simple(b):
            return self._partial(a, b)
        return _unlike(a, b)

    def _alike(self, a: Any, b: Any) -> object:
        """Merge two things of one sort, of which one may be `_ANY`; or return MISSING."""
        template = b if a is _ANY else a
        given = [side for side in (a, b) if side is not _ANY]
        kinds = set(map(_kind, given))
        if kinds != {None}:
            return (
                self._number(a, b, kind) if len(kinds) == 1 and (kind := kinds.pop()) else MISSING
            )
        if all(isinstance(side, Tensor) for side in given):
            if self._is_loop or (id(a), id(b)) not in self._tensors:
                self._tensors[id(a), id(b)] = self._tensor(a, b)
            return self._tensors[id(a), id(b)]
        if all(isinstance(side, Value) for side in given):
            return self._leaf(a, b, template.type).value
        if any(type(side) is not type(template) for side in given):
            return MISSING
        if isinstance(template, Handle):
            return self._handle(a, b)
        if isinstance(template, HeldGradient):
            return self._gradient(a, b)
        if is_container(template) and (
            isinstance(template, (tuple, list, dict)) or self._is_new(template)
        ):
            return self._container(a, b, template)
        return template if len(given) == 1 else MISSING

    def _child(self, a: object, b: object) -> object:
        if a is not _ANY and b is not _ANY:
            return self.merge(a, b)
        template = b if a is _ANY else a
        if isinstance(template, Partial):
            return template._replace(value=self._fill(a, b, 0), holds=self._fill(a, b, 1))
        # What does not come from the graph needs no counterpart.
        is_constant = isinstance(template, (*_PLAIN, Unusable)) or template is MISSING
        merged = template if is_constant else self._alike(a, b)
        if merged is not template:
            self.made[id(merged)] = merged
        return merged

    def _fill(self, a: Any, b: Any, position: int) -> object:
        return self._child(*(side if side is _ANY else side[position] for side in (a, b)))

    def _partial(self, a: object, b: object) -> object:
        sides = [x if isinstance(x, Partial) else Partial(x, True, True) for x in (a, b)]
        values = [side.value for side in sides]
        if not _can_pair(*values):
            dropped = min((0, 1), key=lambda side: _precedence(values[side]))
            if values[dropped] is not MISSING and not _is_simple(values[dropped]):
                return _unlike(*values)
            is_missing = values[dropped] is MISSING and sides[dropped].is_else_missing
            sides[dropped] = Partial(_ANY, False, is_missing)
        left, right = sides
        value = self._child(left.value, right.value)
        if isinstance(value, Unusable):
            return value
        is_missing = left.is_else_missing and right.is_else_missing
        self.has_widened |= is_missing != left.is_else_missing
        holds = self._number(left.holds, right.holds, "bool")
        self.made[id(holds)] = holds
        return Partial(value, holds, is_missing)

    def _leaf(self, a: object, b: object, type: TensorType) -> Leaf:
        sides = (None if a is _ANY else a, None if b is _ANY else b)
        self.leaves.append(Leaf(sides, type, Value(type)))
        return self.leaves[-1]

    def _number(self, a: object, b: object, kind: str) -> GraphNumber:
        leaf = self._leaf(a, b, TensorType((), numbers.PYTHON_DTYPES[kind]))
        assert leaf.value is not None
        return GraphNumber(self.recorder.new_tensor(leaf.value, self.device))

    def _tensor(self, a: Any, b: Any) -> Tensor | Unusable:
        given = [side for side in (a, b) if side is not _ANY]
        first, last = given[0], given[-1]
        if (first.dtype, first.ndim) != (last.dtype, last.ndim):
            return _unlike(a, b)
        for cls in (cls for side in given for cls in type(side).__mro__):
            if issubclass(cls, Tensor) and not is_own_module(cls.__module__):
                return Unusable(f"A tensor chooses a {cls.__name__}, which would lose its class.")
        for side in given:
            key = Slot(handles.storage(side), "data").key
            for data in (
                handles.storage(side).data,
                *(scope.after.get(key) for scope in self._scopes),
            ):
                if isinstance(data, Unusable):
                    return data
        shape = []
        for pair in zip(first.sizes, last.sizes):
            is_inner = isinstance(pair[0], Dim) and pair[0].symbols & self._inner_symbols
            if self.growing is not None and (pair[0] in set(self.growing) or self._grows(*pair)):
                shape.append(self._grown(pair))
            elif pair[0] == pair[1] and not is_inner:
                shape.append(pair[0])
            elif not self._is_loop:
                shape.append(self._new_size(pair if len(given) == 2 else (pair[0], 0)))
            elif is_inner or not self._may_be_equal(*pair):
                return _unlike(first, last)
            else:
                # The shape rule of `while` compares the two once they are known.
                shape.append(pair[0])
        leaf = self._leaf(a, b, TensorType(tuple(shape), first.dtype))
        assert leaf.value is not None
        storage = self.recorder.new_storage(leaf.value, handles.device(first))
        self.recorder.entangle(storage, [handles.storage(side) for side in given])
        leaf.tensor = handles.new(Tensor, storage, leaf.type)
        is_differentiable, known = first.dtype.is_differentiable, self.recorder.choices
        if known is None:
            leaf.edge = Edge(None, 0, leaf.type) if is_differentiable else None
            return leaf.tensor
        left, right = (Choice(x, 0, {}) if x is _ANY else known.as_candidate(x) for x in (a, b))
        choice = Choice(
            leaf.tensor,
            self._number(left.chosen, right.chosen, "int"),
            left.candidates | right.candidates,
            left.earlier | right.earlier,
            left.through | right.through | {id(leaf.tensor)},
        )
        if is_differentiable:
            start = left.is_tracked if id(a) in self._stand_ins else _Tracking(a)
            choice.is_tracked = self._number(start, _Tracking(b), "bool")
            leaf.edge = ChosenEdge(leaf.type, choice.is_tracked)
        known.add(choice)
        self._choices.append(choice)
        if not right.through.isdisjoint(self._stand_ins):
            self._kept.append(choice)
        return leaf.tensor

    def _new_size(self, pair: tuple[Size, Size]) -> Dim:
        if pair not in self._sizes:
            self._sizes[pair] = Dim.fresh()
            self.new_sizes.append(self._sizes[pair])
        return self._sizes[pair]

    def _may_be_equal(self, before: Size, after: Size) -> bool:
        """Return whether two unknown sizes are most likely one. A run then checks that they are."""
        if is_decidable(before - after) or symbols_in(after) & self._inner_symbols:
            return False
        return self.recorder.is_program or lone_call(after, "broadcast") is not None

    def _grows(self, before: Size, after: Size) -> bool:
        return not self._may_be_equal(before, after) and before != after

    def _grown(self, pair: tuple[Size, Size]) -> Dim:
        """Return the symbol for a size that a trip changes. Sizes that change alike share one."""
        old = pair[0]
        if isinstance(old, Dim) and old in set(self.growing or ()) - set(self.new_sizes):
            self._sizes[pair] = old
            self.new_sizes.append(old)
        self.has_widened |= pair not in self._sizes
        return self._new_size(pair)

    def _handle(self, a: Handle, b: Handle) -> Handle | Unusable:
        if a.storage is not b.storage or a.view is not b.view or a.type != b.type:
            return Unusable(
                "A tensor's shape or dtype is changed in place under a tensor's control."
            )
        edges = [None if side.stop_gradient else side.edge for side in (a, b)]
        is_leaf = [edge is None or edge.is_leaf for edge in edges]
        if a.stop_gradient != b.stop_gradient and (all(is_leaf) or a.edge is b.edge):
            return Unusable("stop_gradient is changed under a tensor's control.")
        if not any(edges):
            return a
        edge = Edge(None, 0, a.type)
        if self.recorder.choices is not None:
            # Where nothing is written the tensor keeps its edge, but here it gets another.
            if any(old and (old.retains or old.node is None and old.hooks) for old in edges):
                return Unusable(
                    "A tensor that retains its gradient, or came with a hook, is changed in place "
                    "under a tensor's control. Change a clone()."
                )
            old = edges[0]
            is_carried = id(a) in self._stand_ins and isinstance(old, ChosenEdge)
            start = getattr(old, "is_tracked", None) if is_carried else _Tracking(old)
            edge = ChosenEdge(a.type, self._number(start, _Tracking(edges[1]), "bool"))
        self.leaves.append(Leaf((edges[0], edges[1]), a.type, edge=edge))
        return a._replace(edge=edge, stop_gradient=False)

    def _gradient(self, a: HeldGradient, b: HeldGradient) -> HeldGradient:
        values: list[object] = []
        flags: list[Tensor | bool] = []
        for gradient, _ in (a, b):
            if isinstance(gradient, MaybeGradient):
                values.append(gradient.value)
                flags.append(gradient.present)
            else:
                values.append(_ANY if gradient is None or gradient is Cleared.ZERO else gradient)
                flags.append(gradient is not None)
        leaf = self._leaf(values[0], values[1], a.type)
        assert leaf.value is not None
        leaf.tensor = value = self.recorder.new_tensor(leaf.value, self.device)
        leaf.edge = Edge(None, 0, a.type)
        if flags[0] is True and flags[1] is True:
            return HeldGradient(value, a.type)
        self.has_widened |= not isinstance(a.gradient, MaybeGradient)
        present = self._number(flags[0], flags[1], "bool").tensor
        return HeldGradient(MaybeGradient(value, present), a.type)

    def _is_new(self, item: object) -> bool:
        return id(item) in self._stand_ins or any(scope.made(item) for scope in self._scopes)

    def _container(self, a: object, b: object, template: object) -> object:
        if (id(a), id(b)) in self._containers and not self._is_loop:
            return self._containers[id(a), id(b)]
        given = [side for side in (a, b) if side is not _ANY]
        if any(map(self.recorder.is_outside, given)):
            return template if len(given) == 1 else _unlike(a, b)
        keys = contents_of(template)[0]
        if not all(_same(contents_of(side)[0], keys) for side in given):
            return _unlike(a, b)
        columns = [[_ANY] * len(keys) if x is _ANY else contents_of(x)[1] for x in (a, b)]
        children = [self._child(*pair) for pair in zip(*columns)]
        for child in children:
            if isinstance(child, Unusable):
                return child
        # Code outside the tracer may read a container, and would not understand these.
        if self.recorder.is_program and any(isinstance(child, Partial) for child in children):
            return _unlike(a, b)
        merged = self._containers[id(a), id(b)] = rebuild(template, keys, children)
        self.recorder.born(merged)
        self.recorder.born(getattr(merged, "__dict__", None))
        seen = [side for pair in self._containers for side in pair]
        is_private = all(
            seen.count(id(side)) == 1 and any(scope.made(side) for scope in self._scopes)
            for side in given
        )
        if not is_private and not isinstance(template, tuple):
            frozen = self.recorder.frozen
            groups = [frozen.setdefault(id(side), (side,)) for side in given]
            frozen[id(merged)] = (merged, *(item for group in groups for item in group))
        return merged

    def resolve(self, side: int) -> tuple[list[Value | None], list[Edge | None]]:
        """Return one side's value and edge for each leaf, recording in the current scope."""
        pairs = [self._resolve(leaf, leaf.sides[side]) for leaf in self.leaves]
        return [value for value, _ in pairs], [edge for _, edge in pairs]

    def _resolve(self, leaf: Leaf, item: Any) -> tuple[Value | None, Edge | None]:
        if leaf.value is None:
            return None, item
        if isinstance(item, _Tracking):
            item = choices.is_tracked(_history(item.item))
        if item is None:
            shape = tuple(0 if size in set(self.new_sizes) else size for size in leaf.type.shape)
            zeros = {"shape": shape, "value": 0, "dtype": leaf.type.dtype}
            return self.recorder.record(p.full, (), zeros, self.device)[0], None
        if isinstance(item, Value):
            return self.recorder.visible(item, self.device), None
        if not isinstance(item, Tensor):
            item = numbers.number_as_tensor(item, leaf.type.dtype, self.device)
        return self.recorder.visible(self.recorder.read(item), self.device), handles.history(item)

    def track(self, edges: Sequence[Sequence[Edge | None]]) -> list[int]:
        """Give a history to the leaves that have one on either side, and return their positions."""
        tracked = []
        for position, leaf in enumerate(self.leaves):
            if leaf.edge is not None and any(side[position] for side in edges):
                tracked.append(position)
                if leaf.tensor is not None:
                    handles.track(leaf.tensor, leaf.edge)
        if self.recorder.choices is not None:
            self._relate(tracked, edges)
        return tracked

    def _relate(self, tracked: list[int], edges: Sequence[Sequence[Edge | None]]) -> None:
        """Complete the choices and the chosen edges, now that both sides are known."""
        merged: list[Any] = [self.leaves[position].edge for position in tracked]
        for side, scope in zip(edges, (None, *self._scopes)[-2:]):
            choosing.find_twins(merged, [side[position] for position in tracked], scope)
        for position, edge in zip(tracked, merged):
            if isinstance(edge, ChosenEdge):
                leaf = self.leaves[position]
                left, right = (
                    (leaf.value is not None and given is None)
                    or choices.tracking_flags(side[position]) is None
                    for given, side in zip(leaf.sides, edges)
                )
                edge.is_sure = left and right
                # The trip took for granted a history that it does not always leave.
                self.has_widened |= left and not right
        if self._is_loop:
            choosing.pass_between_trips(self._choices, self._kept, self._scopes[0])


# Stands for a side whose content nobody will read.
_ANY: Any = object()


def changed_slots(*scopes: RecordingScope) -> dict[Hashable, tuple[Slot, object]]:
    """Return the slots that any of `scopes` wrote, with their content before."""
    return {key: entry for scope in scopes for key, entry in scope.before.items()}


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float):
        return a == b and math.copysign(1, a) == math.copysign(1, b)
    if isinstance(a, numbers.LateNumber):
        return (
            a.python_type is b.python_type
            and a.dim is not None
            and b.dim is not None
            and same(a.dim, b.dim)
        )
    if isinstance(a, (complex, np.generic)):
        return np.array(a).tobytes() == np.array(b).tobytes()
    if type(a) in _PLAIN:
        return bool(a == b)
    return isinstance(a, tuple) and is_container(a) and len(a) == len(b) and all(map(_same, a, b))


def _history(item: Any) -> Edge | None:
    return handles.history(item) if isinstance(item, Tensor) else None if item is _ANY else item


def _kind(item: object) -> str | None:
    """Return the kind of a number that a graph's number can stand for; or else None."""
    if isinstance(item, numbers.LateNumber):
        return item.kind if item.python_type in _NUMBERS else None
    return None if type(item) is int and item.bit_length() > 62 else _NUMBERS.get(type(item))


def _is_simple(item: object) -> bool:
    return item is None or _kind(item) is not None


def _precedence(item: object) -> int:
    """Return a rank. Of two things that cannot be merged, the graph keeps the higher."""
    if item is MISSING or item is None:
        return int(item is None)
    return {"bool": 2, "int": 3, None: 5}.get(_kind(item), 4)


def _can_pair(a: object, b: object) -> bool:
    return _precedence(a) == _precedence(b)


def _describe(item: object) -> str:
    if isinstance(item, Tensor):
        return f"a tensor of type {handles.type_of(item)}"
    if isinstance(item, (list, tuple, dict)):
        return f"a {type(item).__name__} of length {len(item)}"
    return repr(item) if isinstance(item, _PLAIN) else f"a {type(item).__name__}"


def _unlike(a: object, b: object) -> Unusable:
    return Unusable(
        f"Depending on a tensor, a value is {_describe(a)} or {_describe(b)}, and a graph needs "
        "one structure and dtype. Make both alike, or decide outside the graph."
    )
