"""Turning a finished nest into a kernel: axes sorted and joined, values passed in registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence

from oarlock.executor.lowering.nests import Access, Expression, Nest
from oarlock.executor.lowering.program import Address, Kernel, Launch, Op, Pointer
from oarlock.executor.lowering.views import Buffer, Ints, dense_strides
from oarlock.ir import dtypes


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

    for statement in sorted(nest.statements):
        visit(statement.store)
    return loaded


def make_launch(nest: Nest, unread: Container[Buffer]) -> Launch:
    """Return the launch of a nest, without its stores to `unread` buffers."""
    statements = sorted(nest.statements)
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


def _join_axes(nest: Nest, accesses: Sequence[Access]) -> list[tuple[int, int]]:
    """Return the kernel's axes: a size, and the axis of the nest whose strides it has."""
    in_memory = [access.strides for access in accesses if access.buffer is not None]

    def slowness(axis: int) -> tuple[bool, float]:
        steps = [math.log(abs(strides[axis])) for strides in in_memory if strides[axis]]
        if nest.is_ordered and nest.is_inner[axis]:
            return True, axis
        return nest.is_inner[axis], -sum(steps) / len(steps) if steps else -math.inf

    axes: list[tuple[int, int]] = []
    for axis in sorted(range(len(nest.sizes)), key=slowness):
        size = nest.sizes[axis]
        if axes and nest.is_inner[last := axes[-1][1]] == nest.is_inner[axis]:  # noqa: SIM102
            if all(a.strides[last] == a.strides[axis] * size for a in accesses):
                size *= axes.pop()[0]
        axes.append((size, axis))
    return axes


def can_split(kernel: Kernel) -> bool:
    """Return whether `split_reduction` takes this kernel."""
    reductions = [op for op in kernel.ops if op.name == "reduce"]
    return bool(reductions) and all(len(op.args) == 1 for op in reductions)


def split_reduction(launch: Launch, parts: int) -> list[Launch]:
    """Return two launches for one: the partial results of `parts` parts, and their combination.

    `parts` divides the first inner axis, and becomes the first outer one. This gives a long
    reduction with few results independent work, in an order that does not depend on timing.
    """
    kernel = launch.kernel
    rank, length = len(kernel.outer), kernel.inner[0] // parts
    inner = ((length,) if length > 1 else ()) + kernel.inner[1:]
    assert inner and kernel.inner[0] % parts == 0

    def cut(strides: Ints) -> Ints:
        rest = strides[rank:] if length > 1 else strides[rank + 1 :]
        return (strides[rank] * length, *strides[:rank], *rest)

    first = [_with_strides(op, cut) for op in kernel.ops[: kernel.split]]
    second: list[Op] = []
    pointers = list(launch.pointers)
    step, *steps = dense_strides((parts, *kernel.outer))
    reductions = [(i, op) for i, op in enumerate(kernel.ops) if op.name == "reduce"]
    for position, op in reductions:
        dtype = dtypes.float32 if op.dtype.is_narrow else op.dtype
        slot = len(pointers)
        pointers.append(Pointer(Buffer(parts * step * dtype.itemsize)))
        first[position] = op._replace(dtype=dtype)
        address = Address(slot, (step, *steps) + (0,) * len(inner))
        first.append(Op("store", dtype, (position,), address))
        second.append(Op("load", dtype, (), Address(slot, (*steps, step))))
        second.append(op._replace(args=(len(second) - 1,)))
    new = {position: 2 * number + 1 for number, (position, _) in enumerate(reductions)}
    for position, op in enumerate(kernel.ops[kernel.split :], kernel.split):
        new[position] = len(second)
        op = _with_strides(op, lambda strides: (*strides[:rank], 0))
        second.append(op._replace(args=tuple(new[arg] for arg in op.args)))
    partial = kernel._replace(outer=(parts, *kernel.outer), inner=inner, ops=tuple(first))
    total = Kernel(kernel.outer, (parts,), tuple(second), 2 * len(reductions))
    return [_with_used_slots(each, pointers, launch) for each in (partial, total)]


def can_cut_in_blocks(kernel: Kernel) -> bool:
    """Return whether moving its pointers takes the kernel along its first outer axis."""
    if not kernel.outer or any(op.name == "index" and op.detail[1][0] for op in kernel.ops):
        return False
    addresses = [op.detail for op in kernel.ops if op.name in ("load", "store")]
    slots = {address.slot for address in addresses}
    return len({(address.slot, address.strides[0]) for address in addresses}) == len(slots)


def block_of(kernel: Kernel, count: int) -> Kernel:
    """Return the kernel for one of `count` equal parts of the first outer axis."""
    size, *rest = kernel.outer
    if size > count:
        return kernel._replace(outer=(size // count, *rest))
    ops = tuple(_with_strides(op, lambda strides: strides[1:]) for op in kernel.ops)
    return kernel._replace(outer=tuple(rest), ops=ops)


def _with_strides(op: Op, change: Callable[[Ints], Ints]) -> Op:
    if op.name == "index":
        return op._replace(detail=(op.detail[0], change(op.detail[1])))
    if op.name in ("load", "store"):
        return op._replace(detail=op.detail._replace(strides=change(op.detail.strides)))
    return op


def _with_used_slots(kernel: Kernel, pointers: Sequence[Pointer], original: Launch) -> Launch:
    slots: dict[int, int] = {}
    ops = [
        op._replace(detail=op.detail._replace(slot=slots.setdefault(op.detail.slot, len(slots))))
        if op.name in ("load", "store")
        else op
        for op in kernel.ops
    ]
    used = [pointers[slot] for slot in slots]
    return Launch(kernel._replace(ops=tuple(ops)), used, original.lines)
