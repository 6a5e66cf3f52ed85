"""How a contraction is cut up: into register tiles, cache blocks and tasks.

One operand, the *left*, is read a scalar at a time, so any strides will do. The other, the
*right*, is read in vectors along the *column* axis. The axes on which only the left one moves are
the *rows*, the other outer axes are the *batch*, and the inner axes are the *depth*.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from oarlock.executor.cpu.body import SCRATCH_BYTES
from oarlock.executor.cpu.costs import vector_cycles
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.lowering import Address, Kernel

# The block of the right operand that stays in the second-level cache while rows pass by.
BLOCK_BYTES = 192 * 1024
# A longer depth is taken in parts, with the unfinished sums kept in memory.
LONGEST_DEPTH = 1024
DEPTH_PART = 512
# How many rows of a transposed left operand are packed together; they span whole cache lines.
ROWS_PACKED = 48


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


def plan_tiling(kernel: Kernel, machine: Machine, threads: int) -> Tiling | None:
    """Return the best plan, or None if no axis can serve as the columns."""
    itemsize = kernel.ops[0].dtype.itemsize
    choices = _tile_choices(kernel, machine, machine.vector_bytes // itemsize)
    if not choices:
        return None
    tiling = min(choices, key=lambda choice: _cycles(kernel, choice))
    tiling = _with_depth_cut(kernel, tiling)
    return _with_packing(kernel, _with_blocks(kernel, tiling, threads), itemsize)


def counts(kernel: Kernel, tiling: Tiling) -> tuple[int, int, int]:
    """Return the numbers of matrices in the batch, of rows and of columns."""
    batch, rows = (
        math.prod(kernel.outer[axis] for axis in axes)
        for axes in (tiling.batch_axes, tiling.row_axes)
    )
    return batch, rows, kernel.outer[tiling.column_axis]


def part_depth(kernel: Kernel, tiling: Tiling) -> int:
    """Return the number of terms in one part of the depth."""
    return tiling.cut_size * math.prod(kernel.sizes[tiling.cut_axis + 1 :])


def has_even_rows(kernel: Kernel, tiling: Tiling) -> bool:
    """Return whether the rows of each tile are one stride apart."""
    if len(tiling.row_axes) == 1:
        return kernel.outer[tiling.row_axes[0]] >= tiling.tile_rows
    return kernel.outer[tiling.row_axes[-1]] % tiling.tile_rows == 0


def _tile_choices(kernel: Kernel, machine: Machine, lanes: int) -> list[Tiling]:
    first, second = kernel.ops[0].detail, kernel.ops[1].detail
    axes = range(len(kernel.outer))
    choices = []
    for left, right in ((first, second), (second, first)):
        rows = [axis for axis in axes if left.strides[axis] and not right.strides[axis]]
        columns = [axis for axis in axes if right.strides[axis] and not left.strides[axis]]
        for column in columns if rows else ():
            batch = [axis for axis in axes if axis != column and axis not in rows]
            for vectors in range(1, 5):
                # Registers hold the sums, a row of the right operand, a scalar, and any product.
                most = (machine.registers - vectors - 2 + machine.has_fma) // vectors
                choices += [
                    Tiling(left, right, column, rows, batch, lanes, height, vectors)
                    for height in range(1, min(most, 12) + 1)
                ]
    return choices


def _cycles(kernel: Kernel, tiling: Tiling) -> float:
    batch, rows, columns = counts(kernel, tiling)
    height, vectors, depth = tiling.tile_rows, tiling.tile_vectors, math.prod(kernel.inner)
    sums, loads = height * vectors, height + vectors
    # Two multiplications and two loads start in a cycle, and a sum is ready after about four.
    step = max(sums / 2, loads / 2, 4.4) + 0.05 * loads + 0.15 * vectors
    tiles, panels = math.ceil(rows / height), math.ceil(columns / tiling.tile_columns)
    each_tile = panels * (depth * step + sums + 10)
    if not has_even_rows(kernel, tiling):
        each_tile += 4 * height * len(tiling.row_axes) + panels * depth * max(0, height - 8)
    strides = tiling.right.strides
    packing = 0.2 if strides[tiling.column_axis] == 1 else 0.6 if strides[-1] == 1 else 1.5
    epilogue = vector_cycles(kernel.ops[kernel.split :], tiling.column_axis, tiling.lanes)
    finishing = rows * (math.ceil(columns / tiling.lanes) * epilogue + 4)
    return batch * (tiles * each_tile + packing * depth * columns + finishing)


def _with_depth_cut(kernel: Kernel, tiling: Tiling) -> Tiling:
    axis, sizes = len(kernel.outer), kernel.sizes
    panel_bytes = tiling.tile_columns * kernel.ops[0].dtype.itemsize
    if math.prod(kernel.inner) <= min(LONGEST_DEPTH, BLOCK_BYTES // panel_bytes):
        return tiling._replace(cut_axis=axis, cut_size=sizes[axis])
    while math.prod(sizes[axis + 1 :]) > DEPTH_PART:
        axis += 1
    parts = math.ceil(sizes[axis] / (DEPTH_PART // math.prod(sizes[axis + 1 :])))
    return tiling._replace(cut_axis=axis, cut_size=math.ceil(sizes[axis] / parts))


def _with_blocks(kernel: Kernel, tiling: Tiling, threads: int) -> Tiling:
    batch, rows, columns = counts(kernel, tiling)
    tiles, panels = math.ceil(rows / tiling.tile_rows), math.ceil(columns / tiling.tile_columns)
    depth, itemsize = part_depth(kernel, tiling), kernel.ops[0].dtype.itemsize
    panel_row_bytes = tiling.tile_columns * itemsize
    # The finished sums of a tile's rows wait in the first-level cache for the epilogue.
    widest = max(1, min(BLOCK_BYTES // (depth * panel_row_bytes), 2048 // panel_row_bytes))
    best, least = tiling, math.inf
    for across in range(math.ceil(panels / widest), math.ceil(panels / widest) + threads):
        width = math.ceil(panels / across)
        tallest = tiles
        if depth < math.prod(kernel.inner):
            tallest = SCRATCH_BYTES // 4 // (width * panel_row_bytes * tiling.tile_rows)
        for down in range(math.ceil(tiles / tallest), math.ceil(tiles / tallest) + threads):
            height = math.ceil(tiles / down)
            tasks = batch * math.ceil(panels / width) * math.ceil(tiles / height)
            # A task also reads its part of each operand, perhaps from another core's cache.
            task_rows, task_columns = height * tiling.tile_rows, width * tiling.tile_columns
            cycles = (
                task_rows * task_columns / (2 * tiling.lanes) + 0.5 * task_rows + 0.3 * task_columns
            )
            cycles *= math.ceil(tasks / threads)
            if cycles < least:
                best, least = tiling._replace(block_tiles=height, block_panels=width), cycles
    return best


def _with_packing(kernel: Kernel, tiling: Tiling, itemsize: int) -> Tiling:
    """Copy an operand into the order in which it is read, if it must be or if that is faster."""
    columns = kernel.outer[tiling.column_axis]
    left, right = tiling.left.strides, tiling.right.strides
    must_pack = right[tiling.column_axis] != 1 or columns % tiling.tile_columns != 0
    is_spread = abs(right[-1]) * itemsize > 256 and tiling.block_tiles > 4
    packs_left = (
        abs(left[-1]) * itemsize > 256
        and left[tiling.row_axes[-1]] == 1
        and has_even_rows(kernel, tiling)
        and len(tiling.row_axes) == 1
        and part_depth(kernel, tiling) > 32
        and tiling.block_panels > 1
    )
    return tiling._replace(packs_left=packs_left, packs_right=must_pack or is_spread)
