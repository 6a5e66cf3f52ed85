"""How a contraction is cut up: into register tiles, cache blocks and tasks.

One operand, the *left*, is read a scalar at a time, so any strides will do. The other, the
*right*, is read in vectors along the *column* axis. The axes on which only the left one moves are
the *rows*, the other outer axes are the *batch*, and the inner axes are the *depth*.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from oarlock.executor.cpu.body import SCRATCH_BYTES
from oarlock.executor.cpu.costs import parts_of, vector_cycles
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.lowering import Address, Kernel
from oarlock.ir.assumptions import count_of, estimate, surely_at_most
from oarlock.ir.sizes import Size, exact_quotient, is_known, numel

# The block of the right operand that stays in the second-level cache while rows pass by.
BLOCK_BYTES = 192 * 1024
# The widest row of finished sums that waits for the epilogue in the first-level cache.
STRIP_BYTES = 2048
# A long depth is taken in parts of about one of these lengths, with unfinished sums in memory.
PART_DEPTHS = (1024, 512, 256)
# How many rows of a transposed left operand are packed together; they span whole cache lines.
ROWS_PACKED = 48
# With no more rows than this, waiting for the right operand would take much of the time.
FEW_ROWS = 128


class Tiling(NamedTuple):
    """A plan for one contraction."""

    left: Address
    right: Address
    column_axis: int
    row_axes: list[int]
    batch_axes: list[int]
    lanes: int
    tile_rows: int
    tile_vectors: int
    # The depth is cut along `cut_axis` into parts of `cut_size`. Earlier axes go one at a time.
    cut_axis: int = 0
    cut_size: int = 0
    block_tiles: int = 0  # The tiles down, and the panels across, in one task.
    block_panels: int = 0
    packs_left: bool = False
    packs_right: bool = False

    @property
    def tile_columns(self) -> int:
        """The width of a tile, and of a panel of the right operand."""
        return self.lanes * self.tile_vectors


def is_tiled(kernel: Kernel) -> bool:
    """Return whether this is a contraction with an axis for the rows and one for the columns."""
    if not kernel.is_contraction:
        return False
    first, second = (op.detail for op in kernel.ops[:2])
    return bool(own_axes(kernel, first, second) and own_axes(kernel, second, first))


def own_axes(kernel: Kernel, operand: Address, other: Address) -> list[int]:
    """Return the outer axes on which one operand moves and the other does not."""
    axes = range(len(kernel.outer))
    return [axis for axis in axes if operand.strides[axis] != 0 == other.strides[axis]]


def plan_tiling(kernel: Kernel, machine: Machine, threads: int) -> Tiling:
    """Return the best plan for a kernel that `is_tiled`."""
    itemsize = kernel.ops[0].dtype.itemsize
    choices = _tile_choices(kernel, machine, machine.vector_bytes // itemsize)
    tiling = min(choices, key=lambda choice: _cycles(kernel, choice))
    # The order of a sum depends on the cut, which therefore must not depend on the threads.
    tiling = min(_depth_cuts(kernel, tiling), key=lambda cut: _best_blocking(kernel, cut, 2)[0])
    tiling = _best_blocking(kernel, tiling, threads)[1]
    packs_right = _packing_cycles(kernel, tiling) > 0
    return tiling._replace(packs_left=_packs_left(kernel, tiling), packs_right=packs_right)


def _best_blocking(kernel: Kernel, tiling: Tiling, threads: int) -> tuple[float, Tiling]:
    choices = _blockings(kernel, tiling, threads)
    costs = ((_block_cycles(kernel, choice, threads), choice) for choice in choices)
    return min(costs, key=lambda pair: (pair[0], pair[1].block_tiles, pair[1].block_panels))


def counts(kernel: Kernel, tiling: Tiling) -> tuple[Size, Size, Size]:
    """Return the numbers of matrices in the batch, of rows and of columns."""
    batch, rows = (
        numel(kernel.outer[axis] for axis in axes) for axes in (tiling.batch_axes, tiling.row_axes)
    )
    return batch, rows, kernel.outer[tiling.column_axis]


def part_depth(kernel: Kernel, tiling: Tiling) -> int:
    """Return the number of terms in one part of the depth."""
    return tiling.cut_size * count_of(kernel.sizes[tiling.cut_axis + 1 :])


def is_in_parts(kernel: Kernel, tiling: Tiling) -> bool:
    """Return whether the depth may have more than one part."""
    return part_depth(kernel, tiling) != numel(kernel.inner)


def has_even_rows(kernel: Kernel, tiling: Tiling) -> bool:
    """Return whether the rows of each tile are one stride apart."""
    last = kernel.outer[tiling.row_axes[-1]]
    if len(tiling.row_axes) == 1 and surely_at_most(tiling.tile_rows, last):
        return True
    return exact_quotient(last, tiling.tile_rows) is not None


def _tile_choices(kernel: Kernel, machine: Machine, lanes: int) -> list[Tiling]:
    first, second = kernel.ops[0].detail, kernel.ops[1].detail
    axes = range(len(kernel.outer))
    choices = []
    for left, right in ((first, second), (second, first)):
        rows = own_axes(kernel, left, right)
        for column in own_axes(kernel, right, left):
            batch = [axis for axis in axes if axis != column and axis not in rows]
            for vectors in range(1, 5):
                # Registers hold the sums, a row of the right operand, a scalar, and any product.
                # For Arm, LLVM loads scalars ahead of time, and would spill sums to make room.
                spare = 3 if not machine.is_x86 else 1 if machine.has_fma else 2
                most = (machine.registers - vectors - spare) // vectors
                choices += [
                    Tiling(left, right, column, rows, batch, lanes, height, vectors)
                    for height in range(1, min(most, 12) + 1)
                ]
    return choices


def _cycles(kernel: Kernel, tiling: Tiling) -> float:
    exact = counts(kernel, tiling)
    batch, rows, columns = map(estimate, exact)
    height, vectors, depth = tiling.tile_rows, tiling.tile_vectors, count_of(kernel.inner)
    sums, loads = height * vectors, height + vectors
    # Two multiplications and nearly two loads start in a cycle; a sum is ready after about four.
    step = max(sums / 2, loads * 0.65, 4.1) + 0.05 * loads + 0.1 * vectors
    tiles, panels = parts_of(exact[1], height), parts_of(exact[2], tiling.tile_columns)
    each_tile = panels * (depth * step + sums + 10)
    if not has_even_rows(kernel, tiling):
        each_tile += 4 * height * len(tiling.row_axes) + panels * depth * max(0, height - 8)
    packing = _packing_cycles(kernel, tiling._replace(block_tiles=int(tiles))) * depth * columns
    packing += (0.25 if abs(estimate(tiling.left.strides[-1])) <= 64 else 1) * depth * rows
    epilogue = vector_cycles(kernel.ops[kernel.split :], tiling.column_axis, tiling.lanes)
    finishing = rows * (math.ceil(columns / tiling.lanes) * epilogue + 4)
    return batch * (tiles * each_tile + packing + finishing)


def _packing_cycles(kernel: Kernel, tiling: Tiling) -> float:
    """Return the cost of packing an element of the right operand; 0 if it is read where it is."""
    strides = tiling.right.strides
    if strides[tiling.column_axis] != 1:
        return 0.7 if strides[-1] == 1 else 2
    # A ragged last panel can step back over its neighbour, unless sums are added to in parts.
    columns = kernel.outer[tiling.column_axis]
    is_shallow = is_known([columns, *kernel.inner]) and numel(kernel.inner) <= min(PART_DEPTHS)
    can_step_back = is_shallow and columns > tiling.tile_columns
    is_ragged = exact_quotient(columns, tiling.tile_columns) is None and not can_step_back
    # Rows far apart compete for the same few places in the cache.
    is_spread = abs(estimate(strides[-1])) * kernel.ops[0].dtype.itemsize > 256
    if is_spread and _is_from_memory(kernel, tiling):
        return 1
    return 0.3 if is_ragged or is_spread and tiling.block_tiles > 4 else 0


def _is_from_memory(kernel: Kernel, tiling: Tiling) -> bool:
    """Return whether the right operand is too large for a core's cache, and has few rows."""
    moving = (size for size, step in zip(kernel.sizes, tiling.right.strides) if step != 0)
    rows = count_of(kernel.outer[axis] for axis in tiling.row_axes)
    return rows <= FEW_ROWS and count_of(moving) * kernel.ops[0].dtype.itemsize > 2 * BLOCK_BYTES


def _packs_left(kernel: Kernel, tiling: Tiling) -> bool:
    """Return whether the left operand is transposed, and read often enough to be worth a copy."""
    return (
        abs(estimate(tiling.left.strides[-1])) * kernel.ops[0].dtype.itemsize > 256
        and [tiling.left.strides[axis] for axis in tiling.row_axes] == [1]
        and has_even_rows(kernel, tiling)
        and part_depth(kernel, tiling) > 32
        and tiling.block_panels > 1
    )


def _depth_cuts(kernel: Kernel, tiling: Tiling) -> Iterator[Tiling]:
    sizes = kernel.sizes
    deepest = BLOCK_BYTES // (tiling.tile_columns * kernel.ops[0].dtype.itemsize)
    for limit in (min(depth, deepest) for depth in PART_DEPTHS):
        axis = len(kernel.outer)
        while not is_known(sizes[axis + 1 :]) or numel(sizes[axis + 1 :]) > limit:
            axis += 1
        length, cut_size = sizes[axis], limit // count_of(sizes[axis + 1 :])
        if isinstance(length, int):
            cut_size = math.ceil(length / math.ceil(length / cut_size))
        yield tiling._replace(cut_axis=axis, cut_size=cut_size)


def _blockings(kernel: Kernel, tiling: Tiling, threads: int) -> Iterator[Tiling]:
    batch, rows, columns = map(estimate, counts(kernel, tiling))
    tiles, panels = math.ceil(rows / tiling.tile_rows), math.ceil(columns / tiling.tile_columns)
    depth = part_depth(kernel, tiling)
    panel_bytes = tiling.tile_columns * kernel.ops[0].dtype.itemsize
    widest = min(BLOCK_BYTES // depth, STRIP_BYTES) // panel_bytes
    for across in range(math.ceil(panels / widest), math.ceil(panels / widest) + threads):
        width, tallest = math.ceil(panels / across), tiles
        if is_in_parts(kernel, tiling):
            tallest = SCRATCH_BYTES // 4 // (width * panel_bytes * tiling.tile_rows)
        fewest = math.ceil(tiles / tallest)
        rounds = math.ceil(batch * across * fewest / threads)
        for down in (fewest, fewest + 1, rounds * threads // (batch * across)):
            yield tiling._replace(block_tiles=math.ceil(tiles / down), block_panels=width)


def _block_cycles(kernel: Kernel, tiling: Tiling, threads: int) -> float:
    """Return the time of the busiest thread."""
    batch, all_rows, all_columns = map(estimate, counts(kernel, tiling))
    rows, columns = tiling.block_tiles * tiling.tile_rows, tiling.block_panels * tiling.tile_columns
    tasks = batch * math.ceil(all_rows / rows) * math.ceil(all_columns / columns)
    depth = count_of(kernel.inner)
    parts = math.ceil(depth / part_depth(kernel, tiling))
    # Operands come from a shared cache, and short runs of memory come slowly.
    reading = rows * (1.0 if _packs_left(kernel, tiling) else 0.25)
    reading += (columns + 64) * (0.05 + _packing_cycles(kernel, tiling))
    summing = rows * columns / tiling.lanes * (depth / 2 + 4 * parts)
    # Neighbouring kernels share out rows; sharing out columns moves results between cores.
    moving = rows * columns * (columns < all_columns) * 0.3
    return math.ceil(tasks / threads) * (depth * reading + summing + moving)
