"""What the CPU back end wants from the lowering, and which cuts of a kernel pay."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from oarlock.executor.cpu.costs import (
    cycles,
    elements_reached,
    parts_of,
    useful_threads,
    vector_axis,
)
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.tiling import PART_DEPTHS, is_tiled, own_axes, plan_tiling
from oarlock.executor.lowering import Kernel, Target
from oarlock.executor.lowering.attention import is_tileable
from oarlock.executor.lowering.cuts import block_counts, block_grid, block_of
from oarlock.executor.lowering.schedule import block_units
from oarlock.ir.assumptions import count_of, estimate, surely_at_most
from oarlock.ir.sizes import Dim, Size, exact_quotient, numel

# What one kernel should reach in one block, and the most that still gains from the cache.
BEST_BLOCK_BYTES = 2**15
MOST_BLOCK_BYTES = 2**20
# A link costs about a twentieth of this to call.
LEAST_LINK_CYCLES = 1500
# A product is cut into blocks of rows only if it is so short that a barrier after it counts.
MOST_CUT_PRODUCT_CYCLES = 200_000
# With fewer rows, a tile waits for its sums. With the second number, packing again costs little.
LEAST_ROWS, AMPLE_ROWS = 4, 96
# Each block reads all of the other operand, which for few rows must stay in one core's cache.
MOST_REREAD_BYTES = 2**18


def cpu_target(machine: Machine, threads: int) -> Target:
    """Return what the CPU back end wants from the lowering."""
    parts = functools.partial(_reduction_parts, machine=machine)
    return Target(
        keeps_convolutions=True,
        claims=is_tileable,
        chaining=BlockChooser(machine, threads),
        scatters_windows=True,
        uses_winograd=True,
        batches_scalars=False,
        fusion_limit=96,
        reduction_parts=parts,
        alignment=64,
    )


def _reduction_parts(kernel: Kernel, machine: Machine) -> int:
    """Cut a long reduction with few results. The thread count has no say, nor so in the results."""
    results, terms = count_of(kernel.outer), count_of(kernel.inner)
    if useful_threads(cycles(kernel, machine) / 2) == 1:
        return 1
    if kernel.is_contraction:
        # A large weight's update is shared out by rows. Parts read it on the cores that wrote it.
        weight = max(elements_reached(kernel, op) for op in kernel.ops[:2])
        is_deep = terms >= results / 8 or weight >= max(8 * results, 2**17)
        most = min(terms // 160, 2**16 // results, 16) if is_deep else 1
    else:
        # Results that do not fill the lanes of vectors are independent work already.
        axis = vector_axis(kernel, machine)
        across = (
            estimate(kernel.outer[axis]) if axis is not None and axis < len(kernel.outer) else 1
        )
        most = 1 if results // across >= 16 else min(terms // 64, 2**15 // results, 16)
    divisors = [
        n for n in range(1, max(most, 1) + 1) if exact_quotient(kernel.inner[0], n) is not None
    ]
    return max(divisors, key=lambda n: (n % 2 == 0, n))  # Most machines have an even core count.


class BlockChooser:
    """The CPU's `Chaining`."""

    local_bytes = 2**21

    def __init__(self, machine: Machine, threads: int) -> None:
        self.threads = threads
        self._cycles = functools.cache(functools.partial(cycles, machine=machine))
        self._order = functools.cache(functools.partial(_order_of_terms, machine=machine))
        self._counts: dict[Kernel, frozenset[Size]] = {}

    def counts(self, kernel: Kernel) -> frozenset[Size]:
        """Return the numbers of blocks in which the kernel runs as well as it does whole."""
        if kernel not in self._counts:
            least = _bytes_reached(kernel) / MOST_BLOCK_BYTES
            # A second axis is cut only for blocks that are still large.
            most = max((*map(estimate, kernel.outer[:1]), self._cycles(kernel) / LEAST_LINK_CYCLES))
            counts = (n for n in block_counts(kernel) if least <= estimate(n) <= most)
            fitting = (n for n in counts if self._keeps_speed(kernel, n))
            # The count depends on the threads, and results must not.
            order = self._order
            same = (n for n in fitting if order(block_of(kernel, n)) == order(kernel))
            self._counts[kernel] = frozenset(same)
        return self._counts[kernel]

    def _keeps_speed(self, kernel: Kernel, count: Size) -> bool:
        cost = self._cycles(kernel)
        share = parts_of(count, self.threads) / estimate(count)
        if share * min(self.threads, useful_threads(cost)) > 1.1:
            return False
        if not is_tiled(kernel):
            return True
        cut_axes = range(1 + (block_grid(kernel, count)[1] != 1))
        if all(op.detail.strides[axis] != 0 for op in kernel.ops[:2] for axis in cut_axes):
            return True  # Each block is a few matrices of a batch.
        shared, cut = sorted(kernel.ops[:2], key=lambda op: op.detail.strides[0] != 0)
        row_axes = own_axes(kernel, cut.detail, shared.detail)
        if len(cut_axes) > 1 or 0 not in row_axes or cost > MOST_CUT_PRODUCT_CYCLES:
            return False
        reread = elements_reached(kernel, shared) * shared.dtype.itemsize
        may_be_few = estimate(count) <= self.threads and reread <= MOST_REREAD_BYTES
        rows = count_of(kernel.outer[axis] for axis in row_axes) // estimate(count)
        return rows >= (LEAST_ROWS if may_be_few else AMPLE_ROWS)

    def best_count(self, kernels: Sequence[Kernel], counts: frozenset[Size]) -> tuple[Size, int]:
        """Return the units, among `counts`, and the group of a `Chain`; 1 unit for no chain."""
        cost = sum(map(self._cycles, kernels))
        threads = min(self.threads, int(useful_threads(cost / 4)))
        for_cache = max(map(_bytes_reached, set(kernels))) / BEST_BLOCK_BYTES
        if threads == 1 and for_cache < 4:
            return 1, 1
        # A few blocks for each thread let the others relieve one that falls behind.
        most = cost / len(kernels) / LEAST_LINK_CYCLES
        best = max(threads, min(max(for_cache, 4 * threads), most))

        def grouped(units: Size) -> tuple[Size, int]:
            # An unknown count has no small divisor, so its blocks are taken several at a time.
            group = round(estimate(units) / best) if isinstance(units, Dim) else 1
            is_possible = group > 1 and all(
                block_grid(kernel, units)[1] == 1
                and self._order(block_of(kernel, units, block_units(group))) == self._order(kernel)
                for kernel in kernels
            )
            return units, group if is_possible else 1

        def distance(choice: tuple[Size, int]) -> tuple[float, float, str]:
            units, group = choice
            count = estimate(units) / group
            waiting = parts_of(units, group * threads) * threads / count
            return abs(math.log(count / best)) + 10 * math.log(waiting), count * group, repr(units)

        return min(map(grouped, counts), key=distance)


def _order_of_terms(kernel: Kernel, machine: Machine) -> object:
    """Return what decides the order in which the terms of the kernel's sums are taken."""
    if not is_tiled(kernel):
        axis = vector_axis(kernel, machine) if kernel.inner else None
        return None if axis is None or axis < len(kernel.outer) else axis - len(kernel.sizes)
    if surely_at_most(numel(kernel.inner), min(PART_DEPTHS)):
        return "one part"
    tiling = plan_tiling(kernel, machine, 1)
    return tiling.cut_axis - len(kernel.sizes), tiling.cut_size


def _bytes_reached(kernel: Kernel) -> int:
    """Return how much memory the kernel reaches, apart from what all blocks share."""
    moving = {
        op.detail.slot: op.dtype.itemsize * elements_reached(kernel, op)
        for op in kernel.ops
        if op.name in ("load", "store") and op.detail.strides[:1] not in ((), (0,))
    }
    return sum(moving.values())
