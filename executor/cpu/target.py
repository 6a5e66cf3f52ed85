"""What the CPU back end wants from the lowering, and which cuts of a kernel pay."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from oarlock.executor.cpu.body import LOCAL_BYTES
from oarlock.executor.cpu.costs import cycles, elements_reached, useful_threads, vector_axis
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.tiling import PART_DEPTHS, is_tiled, own_axes, plan_tiling
from oarlock.executor.lowering import Kernel, Target
from oarlock.executor.lowering.cuts import block_counts, block_grid, block_of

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
        generates_contractions=True,
        chaining=BlockChooser(machine, threads),
        scatters_windows=True,
        batches_scalars=False,
        fusion_limit=96,
        reduction_parts=parts,
        alignment=64,
    )


def _reduction_parts(kernel: Kernel, machine: Machine) -> int:
    """Cut a long reduction with few results. The thread count has no say, nor so in the results."""
    results, terms = math.prod(kernel.outer), math.prod(kernel.inner)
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
        across = kernel.outer[axis] if axis is not None and axis < len(kernel.outer) else 1
        most = 1 if results // across >= 16 else min(terms // 64, 2**15 // results, 16)
    divisors = [n for n in range(1, max(most, 1) + 1) if kernel.inner[0] % n == 0]
    return max(divisors, key=lambda n: (n % 2 == 0, n))  # Most machines have an even core count.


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
        if not is_tiled(kernel):
            return True
        cut_axes = range(1 + (block_grid(kernel, count)[1] > 1))
        if all(op.detail.strides[axis] for op in kernel.ops[:2] for axis in cut_axes):
            return True  # Each block is a few matrices of a batch.
        shared, cut = sorted(kernel.ops[:2], key=lambda op: op.detail.strides[0] != 0)
        row_axes = own_axes(kernel, cut.detail, shared.detail)
        if len(cut_axes) > 1 or 0 not in row_axes or cost > MOST_CUT_PRODUCT_CYCLES:
            return False
        reread = elements_reached(kernel, shared) * shared.dtype.itemsize
        may_be_few = count <= self._threads and reread <= MOST_REREAD_BYTES
        rows = math.prod(kernel.outer[axis] for axis in row_axes) // count
        return rows >= (LEAST_ROWS if may_be_few else AMPLE_ROWS)

    def best_count(self, kernels: Sequence[Kernel], counts: frozenset[int]) -> int:
        """Return the one of `counts` that suits these kernels, or 1 to leave them whole."""
        cost = sum(map(self._cycles, kernels))
        threads = min(self._threads, useful_threads(cost / 4))
        for_cache = max(map(_bytes_reached, set(kernels))) / BEST_BLOCK_BYTES
        if threads == 1 and for_cache < 4:
            return 1
        # A few blocks for each thread let the others relieve one that falls behind.
        most = cost / len(kernels) / LEAST_LINK_CYCLES
        best = max(threads, min(max(for_cache, 4 * threads), most))

        def distance(count: int) -> float:
            waiting = math.ceil(count / threads) * threads / count
            return abs(math.log(count / best)) + 10 * math.log(waiting)

        return min(sorted(counts), key=distance)

    def _order(self, kernel: Kernel) -> object:
        """Return what decides the order in which the terms of the kernel's sums are taken."""
        if not is_tiled(kernel):
            axis = vector_axis(kernel, self._machine) if kernel.inner else None
            return None if axis is None or axis < len(kernel.outer) else axis - len(kernel.sizes)
        if math.prod(kernel.inner) <= min(PART_DEPTHS):
            return "one part"
        tiling = plan_tiling(kernel, self._machine, 1)
        return tiling.cut_axis - len(kernel.sizes), tiling.cut_size


def _bytes_reached(kernel: Kernel) -> int:
    """Return how much memory the kernel reaches, apart from what all blocks share."""
    moving = {
        op.detail.slot: op.dtype.itemsize * elements_reached(kernel, op)
        for op in kernel.ops
        if op.name in ("load", "store") and any(op.detail.strides[:1])
    }
    return sum(moving.values())
