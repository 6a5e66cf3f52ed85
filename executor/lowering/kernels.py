"""Turning a finished nest into a kernel: axes sorted and joined, values passed in registers."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

from oarlock.executor.lowering.nests import Access, Expression, Nest
from oarlock.executor.lowering.schedule import Address, Kernel, Launch, Op, Pointer
from oarlock.executor.lowering.views import Buffer
from oarlock.ir.assumptions import estimate
from oarlock.ir.sizes import Size


def loaded_buffers(nest: Nest) -> set[Buffer]:
    """Return the buffers that the nest reads from memory, and not from its own earlier stores."""
    stored, loaded = set(), set()

    def visit(expression: Expression) -> None:
        for arg in expression.args:
            visit(arg)
        access = expression.access
        if access is not None and access.buffer is not None:
            if access.is_store:
                stored.add(access.place)
            elif access.place not in stored:
                loaded.add(access.buffer)

    for statement in sorted(nest.statements, key=lambda each: each.position):
        visit(statement.store)
    return loaded


def make_launch(nest: Nest, unread: Container[Buffer]) -> Launch:
    """Return the launch of a nest, without its stores to `unread` buffers."""
    statements = sorted(nest.statements, key=lambda each: each.position)
    body = _Body()
    for statement in statements:
        body.add_store(statement.store)
    ops, split = body.finish(unread)
    accesses = [op.detail[0] for op in ops if op.name in ("index", "load", "store")]
    axes = _join_axes(nest, accesses)
    slots: dict[Pointer, int] = {}
    for position, op in enumerate(ops):
        if op.name in ("index", "load", "store"):
            access, combine = op.detail
            strides = tuple(access.strides[axis] for _, axis in axes)
            if op.name == "index":
                ops[position] = op._replace(detail=(access.offset, strides))
                continue
            pointer = Pointer(access.buffer, access.offset * op.dtype.itemsize)
            slot = slots.setdefault(pointer, len(slots))
            ops[position] = op._replace(detail=Address(slot, strides, access.lookups, combine))
    outer = tuple(size for size, axis in axes if not nest.is_inner[axis])
    inner = tuple(size for size, axis in axes if nest.is_inner[axis])
    is_ordered = nest.is_ordered and bool(inner)
    # A square has one load, and so is no product of two matrices.
    is_contraction = nest.is_contraction and split == 4
    kernel = Kernel(outer, inner, tuple(ops), split, is_ordered, is_contraction)
    lines = dict.fromkeys(statement.line for statement in statements if statement.line)
    return Launch(kernel, list(slots), tuple(lines))


class _Body:
    """The operations of a kernel, each made once. Until `finish`, details hold accesses."""

    def __init__(self) -> None:
        self._ops: list[tuple[Op, bool]] = []
        self._known: dict[object, int] = {}
        self._stores: dict[object, tuple[Op, bool]] = {}

    def add_store(self, store: Expression) -> None:
        access = store.access
        assert access is not None
        args = tuple(self._add(arg, access.is_inner) for arg in store.args)
        op = Op("store", store.dtype, args, (access, store.detail))
        self._stores[access.place] = (op, access.is_inner)
        if not access.lookups:
            self._known["load", store.dtype, (), access.place, ()] = args[0]

    def _add(self, expression: Expression, is_inner: bool) -> int:
        name, dtype, _, detail, access = expression
        is_inner |= name == "reduce"
        args = tuple(self._add(arg, is_inner) for arg in expression.args)
        if access is None:
            key: object = (name, dtype, args, detail, is_inner)
        else:
            key, detail = (name, dtype, args, access.place, access.lookups), (access, "set")
        if key not in self._known:
            self._known[key] = len(self._ops)
            self._ops.append((Op(name, dtype, args, detail), is_inner))
        return self._known[key]

    def finish(self, unread: Container[Buffer]) -> tuple[list[Op], int]:
        """Return the live operations, the inner ones first, and how many those are."""
        # Stores come last, so that no load has to wait for one.
        ops = self._ops + [s for s in self._stores.values() if s[0].detail[0].buffer not in unread]
        live: set[int] = set()
        for position in reversed(range(len(ops))):
            op = ops[position][0]
            if position in live or op.name in ("store", "check", "checked_index"):
                live.update((position, *op.args))
        order = sorted(live, key=lambda position: (not ops[position][1], position))
        new = {position: number for number, position in enumerate(order)}
        kept = [ops[position][0] for position in order]
        renumbered = [op._replace(args=tuple(new[arg] for arg in op.args)) for op in kept]
        return renumbered, sum(ops[position][1] for position in order)


def _join_axes(nest: Nest, accesses: Sequence[Access]) -> list[tuple[Size, int]]:
    """Return the kernel's axes: a size, and the axis of the nest whose strides it has."""
    in_memory = [[*map(estimate, each.strides)] for each in accesses if each.buffer is not None]

    def slowness(axis: int) -> tuple[bool, float]:
        steps = [math.log(abs(strides[axis])) for strides in in_memory if strides[axis]]
        if nest.is_ordered and nest.is_inner[axis]:
            return True, axis
        return nest.is_inner[axis], -sum(steps) / len(steps) if steps else -math.inf

    def continues(slow: int, fast: int) -> bool:
        is_even = all(a.strides[slow] == a.strides[fast] * nest.sizes[fast] for a in accesses)
        return is_even and nest.is_inner[slow] == nest.is_inner[fast]

    axes: list[tuple[Size, int]] = []
    for axis in sorted(range(len(nest.sizes)), key=slowness):
        size = nest.sizes[axis]
        if axes and continues(axes[-1][1], axis):
            size *= axes.pop()[0]
        axes.append((size, axis))
    return axes
