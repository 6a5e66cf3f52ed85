"""Chains on the CPU: which blocks pay, and the native code that takes a block through its links."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence

from oarlock.executor.cpu.body import LOCAL_BYTES, SCRATCH_BYTES
from oarlock.executor.cpu.costs import cycles, elements_reached, useful_threads, vector_axis
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.runtime import Frame, Record, add_time
from oarlock.executor.cpu.tiling import PART_DEPTHS, plan_tiling
from oarlock.executor.cpu.writer import Function, Variable
from oarlock.executor.lowering import ARENA, LOCAL, Kernel
from oarlock.executor.lowering.cuts import block_counts, block_grid, block_of

# A chain's step holds the most slots of any link, then the links, then a null TARGET. A link is
# followed by a base's number, an offset and two advances for each of its slots.
Link = enum.IntEnum("Link", "TARGET TASKS ACROSS SLOTS NANOSECONDS POINTERS", start=0)

# What one kernel should reach in one block, and the most that still gains from the cache.
BEST_BLOCK_BYTES = 2**15
MOST_BLOCK_BYTES = 2**20
# A link costs about a twentieth of this to call.
LEAST_LINK_CYCLES = 1500
# A product is cut into blocks of rows only if it is so short that a barrier after it counts.
MOST_CUT_PRODUCT_CYCLES = 200_000
# With fewer rows, a tile waits for its sums. With the second number, packing again costs little.
LEAST_ROWS, AMPLE_ROWS = 4, 96


class BlockChooser:
    """The CPU's `Chaining`."""

    local_bytes = LOCAL_BYTES

    def __init__(self, machine: Machine, threads: int) -> None:
        self._machine, self._threads = machine, threads
        self._cycles = functools.cache(functools.partial(cycles, machine=machine))
        self._counts: dict[Kernel, frozenset[int]] = {}

    def counts(self, kernel: Kernel) -> frozenset[int]:
        """Return the numbers of blocks in which the kernel runs as well as it does whole."""
        if kernel not in self._counts:
            least = _bytes_reached(kernel) / MOST_BLOCK_BYTES
            # A second axis is cut only for blocks that are still large.
            most = max((*kernel.outer[:1], self._cycles(kernel) / LEAST_LINK_CYCLES))
            counts = (n for n in block_counts(kernel) if least <= n <= most)
            fitting = (n for n in counts if self._keeps_speed(kernel, n))
            # The count depends on the threads, and results must not.
            order = functools.cache(self._order)
            same = (n for n in fitting if order(block_of(kernel, n)) == order(kernel))
            self._counts[kernel] = frozenset(same)
        return self._counts[kernel]

    def _keeps_speed(self, kernel: Kernel, count: int) -> bool:
        cost = self._cycles(kernel)
        share = math.ceil(count / self._threads) / count
        if share * min(self._threads, useful_threads(cost)) > 1.1:
            return False
        if not kernel.is_contraction:
            return True
        cut = range(1 + (block_grid(kernel, count)[1] > 1))
        if all(op.detail.strides[axis] for op in kernel.ops[:2] for axis in cut):
            return True  # Each block is a few matrices of a batch.
        moving = next((op.detail for op in kernel.ops[:2] if op.detail.strides[0]), None)
        if moving is None or len(cut) > 1 or cost > MOST_CUT_PRODUCT_CYCLES:
            return False
        rows = math.prod(n for n, step in zip(kernel.outer, moving.strides) if step) // count
        return rows >= (LEAST_ROWS if count <= self._threads else AMPLE_ROWS)

    def best_count(self, kernels: Sequence[Kernel], counts: frozenset[int]) -> int:
        """Return the one of `counts` that suits these kernels, or 1 to leave them whole."""
        cost = sum(map(self._cycles, kernels))
        threads = min(self._threads, useful_threads(cost / 4))
        for_cache = max(map(_bytes_reached, set(kernels))) / BEST_BLOCK_BYTES
        if threads == 1 and for_cache < 4:
            return 1
        best = max(
            threads, min(max(for_cache, 4 * threads), cost / len(kernels) / LEAST_LINK_CYCLES)
        )

        def distance(count: int) -> float:
            waiting = math.ceil(count / threads) * threads / count
            return abs(math.log(count / best)) + 10 * math.log(waiting)

        return min(sorted(counts), key=distance)

    def _order(self, kernel: Kernel) -> tuple[int, ...]:
        """Return what decides the order in which the terms of the kernel's sums are taken."""
        if not kernel.inner:
            return ()
        if kernel.is_contraction:
            if math.prod(kernel.inner) <= min(PART_DEPTHS):
                return ()
            tiling = plan_tiling(kernel, self._machine, 1)
            return (tiling.cut_axis - len(kernel.sizes), tiling.cut_size) if tiling else ()
        axis = vector_axis(kernel, self._machine)
        return () if axis is None or axis < len(kernel.outer) else (axis - len(kernel.sizes),)


def _bytes_reached(kernel: Kernel) -> int:
    """Return how much memory the kernel reaches, apart from what all blocks share."""
    moving = {
        op.detail.slot: op.dtype.itemsize * elements_reached(kernel, op)
        for op in kernel.ops
        if op.name in ("load", "store") and any(op.detail.strides[:1])
    }
    return sum(moving.values())


def chain_function() -> Function:
    """Return a function with a kernel's parameters, whose tasks are the blocks of any chain."""
    code = Function("chain", "void", "ptr", "ptr", "i64", "i64", "ptr")
    bases, words, begin, end, scratch = code.parameters
    frame = Record(bases.offset("i64", -Frame.BASES))
    arguments = code.value("ptr", 1, f"alloca [2 x i64], {words.load('i64')}")
    # A kernel knows only the bases, so the thread's own memory is given as a place in the arena.
    local = scratch.convert("ptrtoint", "i64") + SCRATCH_BYTES - frame.get(Frame.BASES + ARENA)
    with code.loop(begin, end) as block:
        place = Variable(words.offset("i64", 1))
        with code.repeat() as exit_:
            link = Record(place.get())
            exit_.when(link.get(Link.TARGET).equals(0))
            slots, width = link.get(Link.SLOTS), link.get(Link.ACROSS)
            row, column = block.apply("udiv", width), block.apply("urem", width)
            with code.loop(0, slots) as slot:
                pointer = Record(link.at(Link.POINTERS).offset("i64", slot * 4))
                base, offset, down, across = map(pointer.get, range(4))
                is_local = base.equals(LOCAL)
                argument = Record(arguments.offset("i64", slot * 2))
                argument.set(0, is_local.select(ARENA, base))
                argument.set(1, offset + is_local.select(local, row * down + column * across))
            add_time(frame, link.at(Link.NANOSECONDS), -1)
            tasks = code.integer(0), link.get(Link.TASKS)
            code.call("void", link.get(Link.TARGET, "ptr"), bases, arguments, *tasks, scratch)
            add_time(frame, link.at(Link.NANOSECONDS), 1)
            place.set(link.at(Link.POINTERS).offset("i64", slots * 4))
    return code
