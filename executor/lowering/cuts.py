"""Cutting a finished kernel: a long reduction into parts, or the outer axes into blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oarlock.executor.lowering.schedule import Address, Kernel, Launch, Op, Pointer
from oarlock.executor.lowering.views import Buffer, dense_strides
from oarlock.ir import dtypes
from oarlock.ir.assumptions import estimate, surely_at_most
from oarlock.ir.sizes import Dim, Shape, Size, ceil_div, exact_quotient, terms_of


def can_split(kernel: Kernel) -> bool:
    """Return whether `split_reduction` takes this kernel."""
    reductions = [op for op in kernel.ops if op.name == "reduce"]
    return bool(reductions) and all(len(op.args) == 1 for op in reductions)


def split_reduction(launch: Launch, count: int) -> list[Launch]:
    """Return two launches for one: the partial results of `count` parts, and their combination.

    The parts cut the first inner axis, and become the first outer one. This gives a long reduction
    with few results independent work, in an order that does not depend on timing. If `count` does
    not divide the axis, the parts have the length that would give so many for its estimate.
    """
    kernel = launch.kernel
    rank, whole = len(kernel.outer), kernel.inner[0]
    parts: Size = count
    length, uncut_length = exact_quotient(whole, count), None
    if length is None:
        length, uncut_length = max(-(-estimate(whole) // count), 2), whole
        parts = ceil_div(whole, length)
    inner = ((length,) if length != 1 else ()) + kernel.inner[1:]
    assert inner

    def cut(strides: Shape) -> Shape:
        rest = strides[rank:] if length != 1 else strides[rank + 1 :]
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
    partial = kernel._replace(
        outer=(parts, *kernel.outer), inner=inner, ops=tuple(first), uncut_length=uncut_length
    )
    total = Kernel(kernel.outer, (parts,), tuple(second), 2 * len(reductions))
    return [_with_used_slots(each, pointers, launch) for each in (partial, total)]


def divisors(size: Size) -> list[Size]:
    """Return the expressions that are known to divide a size, 1 first and the size itself last."""
    terms = terms_of(size)
    scale = math.gcd(*terms.values())
    # The bound leaves some out only for sizes past 2**32, which would take a minute to search.
    small = [n for n in range(1, min(math.isqrt(scale), 2**16) + 1) if scale % n == 0]
    found: list[Size] = [*sorted({*small, *(scale // n for n in small)})]
    factors = [*map(Dim.of, next(iter(terms)))] if len(terms) == 1 else [size // scale]
    # A factor that is negative for some sizes would make a count negative.
    for factor in factors if all(surely_at_most(1, f) for f in factors) else [size // scale]:
        found += [factor * each for each in found]
    return list(dict.fromkeys(found))


def block_counts(kernel: Kernel) -> list[Size]:
    """Return the numbers of equal blocks, other than 1, that differ only in their pointers.

    The first outer axis is cut and, once each of its positions is a block, the second.
    """
    addresses = [op.detail for op in kernel.ops if op.name in ("load", "store")]
    counts: list[Size] = [1]
    for axis, size in enumerate(kernel.outer[:2] if kernel.uncut_length is None else ()):
        strides = {address.slot: address.strides[axis] for address in addresses}
        if any(address.strides[axis] != strides[address.slot] for address in addresses):
            break
        if any(op.name == "index" and op.detail[1][axis] != 0 for op in kernel.ops):
            break
        counts += [counts[-1] * n for n in divisors(size)[1:]]
    return counts[1:]


def block_grid(kernel: Kernel, count: Size) -> tuple[Size, Size]:
    """Return into how many parts `count` blocks cut the first outer axis, and the second."""
    first = kernel.outer[0] if exact_quotient(kernel.outer[0], count) is None else count
    return first, count // first


def block_of(kernel: Kernel, count: Size, group: Size = 1) -> Kernel:
    """Return the kernel for one of `count` blocks, or for a `group` of them on the first axis."""
    parts = [*block_grid(kernel, count), *[1] * len(kernel.sizes)]
    sizes = [size // n for size, n in zip(kernel.sizes, parts)]
    sizes[0] *= group
    kept = [axis for axis, size in enumerate(sizes) if size != 1]
    ops = (_with_strides(op, lambda strides: tuple(strides[a] for a in kept)) for op in kernel.ops)
    outer = tuple(size for size in sizes[: len(kernel.outer)] if size != 1)
    return kernel._replace(outer=outer, ops=tuple(ops))


def _with_strides(op: Op, change: Callable[[Shape], Shape]) -> Op:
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
