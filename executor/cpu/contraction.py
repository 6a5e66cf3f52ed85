"""Register-tiled matmul and convolution, with the kernel's epilogue applied to each row of tiles.

::

    for each task: a matrix of the batch, a block of columns, a block of rows
        for each part of the depth
            pack the block of the right operand, perhaps
            for each tile of rows
                for each panel of columns: sum in registers, then put in the strip
                after the last part: run the epilogue along the strip
"""

from __future__ import annotations

import math

from oarlock.executor.cpu.body import SCRATCH_BYTES, Body, Point, Rendered
from oarlock.executor.cpu.costs import vectors_at_once
from oarlock.executor.cpu.packing import pack_left, pack_right
from oarlock.executor.cpu.tiling import ROWS_PACKED, Tiling, has_even_rows
from oarlock.executor.cpu.walk import Walk
from oarlock.executor.cpu.writer import Integer, Term, Variable
from oarlock.executor.lowering import Address, Kernel
from oarlock.ir.assumptions import count_of, estimate, surely_at_most
from oarlock.ir.sizes import Size, ceil_div, numel

# A result of this many elements does not stay in one core's cache.
LEAST_PREFETCHED = 2**17


def render_contraction(kernel: Kernel, name: str, tiling: Tiling) -> Rendered:
    """Return the function of a contraction."""
    return _Contraction(kernel, name, tiling).render()


class _Contraction:
    def __init__(self, kernel: Kernel, name: str, tiling: Tiling) -> None:
        self.kernel, self.tiling = kernel, tiling
        self.body = Body(kernel, name)
        self.code = self.body.code
        self.walk = walk = Walk(self.code, kernel, tiling)
        self.row_sizes = [kernel.outer[axis] for axis in tiling.row_axes]
        self.strip_width = tiling.block_panels * tiling.tile_columns
        self.tiles_packed = ROWS_PACKED // tiling.tile_rows
        # Only a long sum leaves time to fetch what the epilogue needs.
        self.prefetches = (
            count_of(kernel.outer) >= LEAST_PREFETCHED
            and walk.depth >= 128
            and not walk.is_in_parts
            and (len(tiling.row_axes) == 1 or has_even_rows(kernel, tiling))
        )
        # The limits in `tiling` keep each of these three within its part of the scratch space.
        self.packed_right = self.body.scratch
        self.packed_left = self.body.scratch.offset("i8", SCRATCH_BYTES * 5 // 16)
        self.strips = self.body.scratch.offset("i8", SCRATCH_BYTES * 3 // 4)

    def render(self) -> Rendered:
        code, walk, tiling, sizes = self.code, self.walk, self.tiling, self.kernel.sizes
        tiles = ceil_div(walk.rows, tiling.tile_rows)
        block_tiles = self._block_tiles(tiles)
        task_sizes = [sizes[axis] for axis in tiling.batch_axes]
        task_sizes += [ceil_div(tiles, block_tiles), ceil_div(walk.columns, self.strip_width)]
        with code.loop(self.body.begin, self.body.end) as task:
            *batch, down, across = code.unravel(task, task_sizes)
            for axis, index in zip(tiling.batch_axes, batch):
                walk.position[axis] = index
            first_tile = down * block_tiles
            last_tile = (first_tile + block_tiles).at_most(tiles)
            start = across * self.strip_width if task_sizes[-1] != 1 else code.integer(0)
            width: Term | int = self.strip_width
            if task_sizes[-1] == 1:
                width = int(walk.columns)
            elif walk.columns % self.strip_width != 0:
                width = (walk.columns - start).at_most(self.strip_width)
            with walk.parts() as (is_first, is_last):
                right = self._operand(tiling.right)
                right = walk.at(right, start * tiling.right.strides[tiling.column_axis])
                if tiling.packs_right:
                    pack_right(walk, right, self.packed_right, width)
                with code.loop(first_tile, last_tile) as tile:
                    strip = self.strips
                    if walk.is_in_parts:
                        rows_above = (tile - first_tile) * tiling.tile_rows
                        strip = walk.at(strip, rows_above * self.strip_width)
                    left = self._left_rows(tile, first_tile, last_tile)
                    with code.loop(0, width, tiling.tile_columns) as column:
                        if self.prefetches:
                            self._prefetch(tile, start + column)
                        if walk.columns % tiling.tile_columns != 0 and not tiling.packs_right:
                            # In a narrow last block, this may reach the strip's unused end before.
                            column = column.at_most(width - tiling.tile_columns)
                        self._tile(left, right, column, walk.at(strip, column), is_first)
                    with code.when(is_last):
                        self._epilogue(tile, strip, start, width)
        return Rendered(code, numel(task_sizes))

    def _block_tiles(self, tiles: Size) -> Size:
        """Return the tiles in one task. Of an unknown number, tasks get equal shares."""
        planned = self.tiling.block_tiles
        if isinstance(tiles, int):
            return planned
        tasks = math.ceil(math.ceil(estimate(self.walk.rows) / self.tiling.tile_rows) / planned)
        # Unfinished sums have room for no more than the plan's.
        most = planned if self.walk.is_in_parts else 4 * planned
        return ceil_div(tiles, tasks * ceil_div(tiles, tasks * most))

    def _operand(self, address: Address) -> Term:
        offset = self.code.dot(self.walk.position, address.strides)
        return self.walk.at(self.body.pointers[address.slot], offset)

    def _left_rows(self, tile: Term, first_tile: Term, last_tile: Term) -> list[Term]:
        """Return a pointer to each of a tile's rows of the left operand."""
        code, walk, tiling, height = self.code, self.walk, self.tiling, self.tiling.tile_rows
        strides = [tiling.left.strides[axis] for axis in tiling.row_axes]
        left = self._operand(tiling.left)

        def row(number: Term) -> Term:
            return walk.at(left, code.dot(code.unravel(number, self.row_sizes), strides))

        if tiling.packs_left:
            within = (tile - first_tile).apply("urem", self.tiles_packed)
            with code.when(within.equals(0)):
                tiles = (last_tile - tile).at_most(self.tiles_packed)
                pack_left(walk, left, self.packed_left, tile, tiles)
            first = walk.at(self.packed_left, within * (walk.depth * height))
            return [walk.at(first, i) for i in range(height)]
        if has_even_rows(self.kernel, tiling):
            first = row(walk.first_row(tile))
            return [walk.at(first, i * strides[-1]) for i in range(height)]
        return [row((tile * height + i).at_most(walk.rows - 1)) for i in range(height)]

    def _tile(
        self, left: list[Term], right: Term, column: Term, strip: Term, is_first: Term | bool
    ) -> None:
        code, walk, tiling = self.code, self.walk, self.tiling
        element, lanes = walk.element, tiling.lanes
        right = walk.at(right, column)
        left_strides = list(walk.depth_strides(tiling.left))
        right_strides = list(walk.depth_strides(tiling.right))
        if tiling.packs_left:
            left_strides = walk.packed_strides(tiling.tile_rows)
        if tiling.packs_right:
            right = walk.at(self.packed_right, column * walk.depth)
            right_strides = walk.packed_strides(tiling.tile_columns)
        offsets = range(0, tiling.tile_columns, lanes)
        sums = [[Variable(code.constant(element, 0, lanes)) for _ in offsets] for _ in left]
        with walk.depth_loops() as indices:
            row = walk.at(right, code.dot(indices, right_strides))
            vectors = [walk.at(row, offset).load(element, lanes) for offset in offsets]
            step = code.dot(indices, left_strides)
            for pointer, totals in zip(left, sums):
                scalar = walk.at(pointer, step).load(element).spread(lanes)
                for vector, total in zip(vectors, totals):
                    total.set(scalar.times_plus(vector, total.get()))
        for number, totals in enumerate(sums):
            for offset, total in zip(offsets, totals):
                place, value = walk.at(strip, number * self.strip_width + offset), total.get()
                if isinstance(is_first, Term):
                    value = value + is_first.select(0.0, place.load(element, lanes))
                place.store(value)

    def _prefetch(self, tile: Term, column: Term) -> None:
        """Fetch what the epilogue will reach for this tile, while the sums are computed."""
        code, walk, tiling, rank = self.code, self.walk, self.tiling, len(self.kernel.outer)
        position = walk.position[:rank]
        for axis, index in zip(tiling.row_axes, code.unravel(walk.first_row(tile), self.row_sizes)):
            position[axis] = index
        position[tiling.column_axis] = column
        ops = self.kernel.ops[self.kernel.split :]
        streams = {(op.detail, op.dtype): None for op in ops if op.name in ("load", "store")}
        for address, dtype in streams:
            down = address.strides[tiling.row_axes[-1]]
            if down != 0 and address.strides[tiling.column_axis] == 1:
                first = self.body.pointers[address.slot].offset(
                    "i8", code.dot(position, address.strides) * dtype.itemsize
                )
                for row in range(tiling.tile_rows):
                    for line in range(0, tiling.tile_columns * dtype.itemsize, 64):
                        first.offset("i8", row * down * dtype.itemsize + line).prefetch()

    def _epilogue(self, tile: Term, strip: Term, start: Term, width: Term | int) -> None:
        code, walk, tiling = self.code, self.walk, self.tiling
        first, height = walk.first_row(tile), tiling.tile_rows
        is_even = has_even_rows(self.kernel, tiling)
        lanes = tiling.lanes * vectors_at_once(self.kernel.ops)
        if not surely_at_most(
            walk.columns, self.strip_width
        ):  # Only the last strip may end in a shorter run.
            lanes = math.gcd(lanes, self.strip_width)
        corner = code.unravel(first, self.row_sizes)
        rows: tuple[Integer, Integer] = (0, height)
        if walk.rows % height != 0:
            rows = (tile * height - first, (walk.rows - first).at_most(height))
        with code.loop(*rows) as row:
            position = walk.position[: len(self.kernel.outer)]
            indices = (
                [*corner[:-1], corner[-1] + row]
                if is_even
                else code.unravel(first + row, self.row_sizes)
            )
            for axis, index in zip(tiling.row_axes, indices):
                position[axis] = index
            sums = walk.at(strip, row * self.strip_width)
            for column, count, real in walk.runs(width, lanes):
                position[tiling.column_axis] = start + column
                total = walk.at(sums, column).load(walk.element, count)
                self.body.outer(
                    Point(position, tiling.column_axis, count, real), {self.kernel.split - 1: total}
                )
