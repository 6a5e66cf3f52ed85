"""Cutting a finished kernel: a long reduction into parts, or the outer axes into blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oarlock.executor.lowering.schedule import Address, Kernel, Launch, Op, Pointer
from oarlock.executor.lowering.views import Buffer, Ints, dense_strides
from oarlock.ir import dtypes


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


def block_counts(kernel: Kernel) -> list[int]:
    """Return the numbers of equal blocks, above 1, that differ only in their pointers.

    The first outer axis is cut and, once each of its positions is a block, the second.
    """
    addresses = [op.detail for op in kernel.ops if op.name in ("load", "store")]
    counts = [1]
    for axis, size in enumerate(kernel.outer[:2]):
        strides = {address.slot: address.strides[axis] for address in addresses}
        if any(address.strides[axis] != strides[address.slot] for address in addresses):
            break
        if any(op.name == "index" and op.detail[1][axis] for op in kernel.ops):
            break
        small = [n for n in range(1, math.isqrt(size) + 1) if size % n == 0]
        counts += [counts[-1] * n for n in sorted({*small, *(size // n for n in small)})[1:]]
    return counts[1:]


def block_grid(kernel: Kernel, count: int) -> tuple[int, int]:
    """Return into how many parts `count` blocks cut the first outer axis, and the second."""
    first = min(count, kernel.outer[0])
    return first, count // first


def block_of(kernel: Kernel, count: int) -> Kernel:
    """Return the kernel for one of `count` blocks."""
    parts = [*block_grid(kernel, count), *[1] * len(kernel.sizes)]
    sizes = [size // n for size, n in zip(kernel.sizes, parts)]
    kept = [axis for axis, size in enumerate(sizes) if size > 1]
    ops = (_with_strides(op, lambda strides: tuple(strides[a] for a in kept)) for op in kernel.ops)
    outer = tuple(size for size in sizes[: len(kernel.outer)] if size > 1)
    return kernel._replace(outer=outer, ops=tuple(ops))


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
