"""Elementwise kernels, scatters, reductions and scans: which thread takes which position."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Container, Sequence
from typing import NamedTuple

from oarlock.executor.cuda.body import (
    THREADS,
    Body,
    Rendered,
    combiner,
    literal,
    register_type,
    rounded,
)
from oarlock.executor.cuda.transposes import crossing_axes, render_transpose
from oarlock.executor.devices import settings
from oarlock.executor.lowering import Kernel, Op
from oarlock.executor.lowering.schedule import LONGEST_FLOAT32_SUM, identity_of
from oarlock.ir import dtypes
from oarlock.ir.assumptions import count_of, estimate, surely_at_most
from oarlock.ir.sizes import Dim, Size, ceil_div, numel

WARP = 32
# About as many threads as a large GPU runs at once.
BUSY_THREADS = 2**17
# A thread has the loads of this many positions under way at a time.
BATCH = 4
# Up to this many operations, a thread has the registers for twice as many 16-bit numbers.
MOST_OPS_FOR_DOUBLE = 48


def render_loops(
    kernel: Kernel, is_generic: bool = False, aligned: Container[int] = ()
) -> Rendered:
    """Return any kernel as CUDA C. A scatter that sets must give equal values to equal places.

    The pointers of the `aligned` slots are multiples of 16.
    """
    body = Body(kernel, is_generic)
    if any(op.name in ("reduce", "scan") for op in kernel.ops):
        return _render_totals(body, aligned)
    if settings.numerics.is_deterministic and kernel.inner and any(map(_rounds, kernel.ops)):
        return _render_in_order(body)
    if crossing := crossing_axes(kernel):
        return render_transpose(body, *crossing)
    rank, every = len(kernel.outer), range(len(kernel.ops))
    batch = _batch(kernel, every) if count_of(kernel.sizes) > BUSY_THREADS else 1
    # A scatter's inner axes choose the rows, and its outer ones run along them.
    axes = [*range(rank, len(kernel.sizes)), *range(rank)]
    with contextlib.ExitStack() as stack:
        if run := batch > 1 and not kernel.inner and _longest_run(body, every, batch, aligned):
            batch, first = run, f"(Count(block) * THREADS + threadIdx.x) * {run}"
            stack.enter_context(body.in_run(run, first, axes))
        else:
            flat = f"(Count(block) * {batch} + u) * THREADS + threadIdx.x"
            body.place("live", batch, [(flat, axes)])
        body.load(every, batch)
        body.compute(every, batch, "live", {})
    return body.finish(ceil_div(kernel.points, THREADS * batch))


def _is_narrow(kernel: Kernel, numbers: range) -> bool:
    """Return whether these operations stream 16-bit numbers."""
    ops = (kernel.ops[number] for number in numbers)
    return any(op.name in ("load", "store") and op.dtype.itemsize == 2 for op in ops)


def _batch(kernel: Kernel, numbers: range) -> int:
    """Return how many positions keep enough bytes under way."""
    return BATCH * (2 if _is_narrow(kernel, numbers) and len(numbers) <= MOST_OPS_FOR_DOUBLE else 1)


def _longest_run(body: Body, numbers: range, most: int, aligned: Container[int]) -> int:
    """Return how many neighbours on the last axis a thread can move as one, or 0."""
    last = len(body.kernel.sizes) - 1
    lengths = (n for n in (2 * BATCH, BATCH) if n <= most)
    return next((n for n in lengths if body.has_runs(numbers, last, n, aligned)), 0)


def _rounds(op: Op) -> bool:
    """Return whether the order of a store's writers can change its result."""
    return op.name == "store" and op.detail.combine != "set" and op.dtype.kind == "float"


def _render_in_order(body: Body) -> Rendered:
    """Return a scatter in which each thread reads all the indices, and writes only its own rows."""
    kernel = body.kernel
    rank, every = len(kernel.outer), range(len(kernel.ops))
    owners = power_of_two(min(BUSY_THREADS / count_of(kernel.outer), count_of(kernel.inner), 1024))
    row, axes = body.count(range(rank)), range(rank, len(kernel.sizes))
    body.add(f"const u64 thread = u64(block) * THREADS + threadIdx.x, owner = thread / {row};")
    body.place("is_real", 1, [(f"thread % {row}", range(rank))], f"owner < {owners}")
    body.ownership = f"% {owners} == Count(owner)"
    with body.nested(f"for (Count k = 0; k < {body.count(axes)}; k += {BATCH})"):
        body.place("live", BATCH, [("k + u", axes)], "is_real[0]")
        body.load(every, BATCH)
        body.compute(every, BATCH, "live", {})
    return body.finish(ceil_div(numel(kernel.outer) * owners, THREADS))


def power_of_two(least: float) -> int:
    """Return the smallest power of two that is not below `least`."""
    return 1 << (max(math.ceil(least), 1) - 1).bit_length()


class Lanes(NamedTuple):
    """The threads that share the terms of one result: how many, and how far apart."""

    size: int
    step: int


def plan_lanes(kernel: Kernel) -> Lanes:
    """Return lanes that keep the GPU busy, with neighbouring threads on neighbouring elements."""
    results, terms = count_of(kernel.outer), count_of(kernel.inner)
    inner = [op.detail for op in kernel.ops[: kernel.split] if op.name in ("load", "store")]

    def spread(axis: int) -> int:
        return sum(min(max(abs(estimate(address.strides[axis])), 1), 8) for address in inner)

    is_along_rows = not kernel.outer or spread(-1) <= spread(len(kernel.outer) - 1)
    if kernel.is_ordered:
        return Lanes(WARP if terms >= WARP and (is_along_rows or results < THREADS) else 1, 1)
    wanted = min(power_of_two(terms / BATCH), power_of_two(BUSY_THREADS / results), THREADS)
    if is_along_rows:
        return Lanes(max(wanted, min(power_of_two(terms), WARP)), 1)
    # This many neighbouring results use whole sectors of memory.
    neighbours = WARP if _is_narrow(kernel, range(kernel.split)) else 8
    size = min(wanted, THREADS // min(power_of_two(results), neighbours))
    return Lanes(size, THREADS // size)


def reduction_parts(kernel: Kernel) -> int:
    """Return into how many parts to cut a long reduction that leaves most of the GPU idle."""
    lanes = plan_lanes(kernel).size
    threads, terms = count_of(kernel.outer) * lanes, count_of(kernel.inner) // lanes
    if terms <= 8 * BATCH:
        return 1
    return max(possible_parts(kernel, min(terms // BATCH, 2 * BUSY_THREADS // threads)))


def possible_parts(kernel: Kernel, most: int) -> list[int]:
    """Return the numbers of parts, up to `most`, into which the kernel's terms can be cut."""
    most = min(most, count_of(kernel.inner) // 2)
    length = kernel.inner[0]
    # With these the last part may be short.
    uneven = [1 << n for n in range(max(min(most, estimate(length) // 2), 1).bit_length())]
    if isinstance(length, Dim):
        return uneven
    even = [1, *(parts for parts in range(2, most + 1) if length % parts == 0)]
    return even if 4 * even[-1] > uneven[-1] else sorted({*even, *uneven})


def _render_totals(body: Body, aligned: Container[int]) -> Rendered:
    kernel = body.kernel
    lanes, step = plan_lanes(kernel)
    rank, terms = len(kernel.outer), count_of(kernel.inner)
    inside, after = range(kernel.split), range(kernel.split, len(kernel.ops))
    batch = min(power_of_two(terms / lanes), _batch(kernel, inside))
    may_run = step == 1 and not kernel.is_ordered and kernel.uncut_length is None
    run = _longest_run(body, inside, batch, aligned) if may_run else 0
    batch = run or batch
    own = f"threadIdx.x / {lanes}" if step == 1 else f"threadIdx.x % {step}"
    body.add(f"const unsigned lane = threadIdx.x / {step} % {lanes};")
    body.place("is_real", 1, [(f"Count(block) * {THREADS // lanes} + {own}", range(rank))])
    body.add("const bool is_first[1] = {is_real[0] && lane == 0};")
    body.load(after, 1)
    totals = {
        number: _Total(number, kernel.ops, numel(kernel.inner) // lanes)
        for number in inside
        if kernel.ops[number].name in ("reduce", "scan")
    }
    for total in totals.values():
        body.add(f"{total.type} {total.name} = {total.identity};")
    axes = range(rank, len(kernel.sizes))
    term = f"k + u * {lanes} + lane"
    if kernel.uncut_length is not None:
        # Past the end of a short part, a thread is sent past that of a whole one.
        body.add(f"const Count terms = {body.terms(body.position[0])};")
        term = f"({term} < terms ? {term} : {body.count(axes)})"
    loop = f"for (Count k = 0; k < {body.count(axes)}; k += {lanes * batch})"
    with body.nested(loop), contextlib.ExitStack() as stack:
        if run:
            stack.enter_context(body.in_run(run, f"k + lane * {run}", axes, "is_real[0]"))
        else:
            body.place("live", batch, [(term, axes)], "is_real[0]")
        body.load(inside, batch)
        given = {number: total.step(body.values, lanes) for number, total in totals.items()}
        body.compute(inside, batch, "live", given)
    if after:
        for number, total in totals.items():
            merged = f"across_lanes<{lanes}, {step}>({total.name}, {total.combine}, shared)"
            dtype = kernel.ops[number].dtype
            body.add(
                f"const {register_type(dtype)} v{number} = {rounded(total.result(merged), dtype)};"
            )
            body.values[number] = f"v{number}"
        body.compute(after, 1, "is_first", {})
    blocks = ceil_div(numel(kernel.outer) * lanes, THREADS)
    return body.finish(blocks, 16 * THREADS if lanes * step > WARP and lanes > 1 else 0)


class _Total:
    """The C expressions for one thread's running result of a reduction or a scan."""

    def __init__(self, number: int, ops: Sequence[Op], terms: Size) -> None:
        self._op = op = ops[number]
        source = ops[op.args[0]].dtype
        dtype = dtypes.float32 if source.is_narrow else source
        is_long = op.name == "scan" or not surely_at_most(terms, LONGEST_FLOAT32_SUM)
        if op.detail == "add" and dtype is dtypes.float32 and is_long:
            dtype = dtypes.float64
        self.name, self.combine = f"total{number}", combiner(op.detail)
        self.type, self.identity = (
            register_type(dtype),
            literal(identity_of(op.detail, dtype), dtype),
        )
        self._is_ranked = len(op.args) == 2
        if self._is_ranked:
            self.type = f"op::Ranked<{self.type}>"
            self.identity = f"{self.type}{{{self.identity}, {2**63 - 1}LL}}"

    def step(self, values: Sequence[str], lanes: int) -> str:
        """Return the expression that takes in the term at position ``u``."""
        args = ", ".join(values[arg] for arg in self._op.args)
        term = f"{self.type}{{{args}}}" if self._is_ranked else f"{self.type}({args})"
        term = f"live[u] ? {term} : {self.identity}"
        if self._op.name == "scan":
            return f"scan_lanes<{lanes}>({self.name}, {term}, {self.combine})"
        return self.result(f"({self.name} = op::{self._op.detail}({self.name}, {term}))")

    def result(self, state: str) -> str:
        """Return the operation's value, given the total."""
        return f"{state}.index" if self._is_ranked else state
