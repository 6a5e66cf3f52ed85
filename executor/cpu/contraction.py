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

import contextlib
import math
from collections.abc import Iterator

from oarlock.executor.cpu.body import SCRATCH_BYTES, Body, Point, Rendered
from oarlock.executor.cpu.costs import vectors_at_once
from oarlock.executor.cpu.elements import memory_element
from oarlock.executor.cpu.tiling import ROWS_PACKED, Tiling, counts, has_even_rows, part_depth
from oarlock.executor.cpu.writer import Term, Variable
from oarlock.executor.lowering import Address, Kernel

# How far ahead packing asks for rows, which are too far apart for the processor to foresee.
ROWS_AHEAD = 8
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
        self.element = memory_element(kernel.ops[0].dtype)
        _, self.rows, self.columns = counts(kernel, tiling)
        self.row_sizes = [kernel.outer[axis] for axis in tiling.row_axes]
        self.depth = part_depth(kernel, tiling)
        self.is_in_parts = self.depth < math.prod(kernel.inner)
        self.strip_width = tiling.block_panels * tiling.tile_columns
        self.group = ROWS_PACKED // tiling.tile_rows
        # Only a long sum leaves time to fetch what the epilogue needs.
        self.prefetches = (
            math.prod(kernel.outer) >= LEAST_PREFETCHED
            and self.depth >= 128
            and not self.is_in_parts
            and has_even_rows(kernel, tiling)
        )
        # The limits in `tiling` keep each of these three within its part of the scratch space.
        self.packed_right = self.body.scratch
        self.packed_left = self.body.scratch.offset("i8", SCRATCH_BYTES * 5 // 16)
        self.strips = self.body.scratch.offset("i8", SCRATCH_BYTES * 3 // 4)
        # Set for each task and part: the position on the batch axes and the start of the part...
        self.position: list[Term | None] = [None] * len(kernel.sizes)
        # ...and the part's size along the cut axis.
        self.extent: Term | int = tiling.cut_size

    def render(self) -> Rendered:
        code, tiling, sizes = self.code, self.tiling, self.kernel.sizes
        tiles = math.ceil(self.rows / tiling.tile_rows)
        panels = math.ceil(self.columns / tiling.tile_columns)
        task_sizes = [sizes[axis] for axis in tiling.batch_axes]
        task_sizes += [
            math.ceil(tiles / tiling.block_tiles),
            math.ceil(panels / tiling.block_panels),
        ]
        with code.loop(self.body.begin, self.body.end) as task:
            *batch, down, across = code.unravel(task, task_sizes)
            for axis, index in zip(tiling.batch_axes, batch):
                self.position[axis] = index
            first_tile = down * tiling.block_tiles
            last_tile = (first_tile + tiling.block_tiles).at_most(tiles)
            start = across * self.strip_width if task_sizes[-1] > 1 else code.integer(0)
            width: Term | int = min(self.strip_width, self.columns)
            if task_sizes[-1] > 1 and self.columns % self.strip_width:
                width = (self.columns - start).at_most(self.strip_width)
            with self._parts() as (is_first, is_last):
                right = self._operand(tiling.right)
                right = self._at(right, start * tiling.right.strides[tiling.column_axis])
                if tiling.packs_right:
                    self._pack_right(right, width)
                with code.loop(first_tile, last_tile) as tile:
                    strip = self.strips
                    if self.is_in_parts:
                        rows_above = (tile - first_tile) * tiling.tile_rows
                        strip = self._at(strip, rows_above * self.strip_width)
                    left = self._left_rows(tile, first_tile, last_tile)
                    with code.loop(0, width, tiling.tile_columns) as column:
                        if self.prefetches:
                            self._prefetch(tile, start + column)
                        if self.columns % tiling.tile_columns and not tiling.packs_right:
                            # In a narrow last block, this may reach the strip's unused end before.
                            column = column.at_most(width - tiling.tile_columns)
                        self._tile(left, right, column, self._at(strip, column), is_first)
                    with code.when(is_last):
                        self._epilogue(tile, strip, start, width)
        return Rendered(code, math.prod(task_sizes))

    def _at(self, pointer: Term, count: Term | int) -> Term:
        return pointer.offset(self.element, count)

    def _operand(self, address: Address) -> Term:
        return self._at(
            self.body.pointers[address.slot], self.code.dot(self.position, address.strides)
        )

    @contextlib.contextmanager
    def _parts(self) -> Iterator[tuple[Term | bool, Term | bool]]:
        """Run the body for each part of the depth, telling it whether that is the first or last."""
        if not self.is_in_parts:
            yield True, True
            return
        rank, cut, size = len(self.kernel.outer), self.tiling.cut_axis, self.tiling.cut_size
        length = self.kernel.sizes[cut]
        sizes = [*self.kernel.sizes[rank:cut], math.ceil(length / size)]
        with self.code.loop(0, math.prod(sizes)) as part:
            *leading, number = self.code.unravel(part, sizes)
            start = number * size
            self.position[rank : cut + 1] = [*leading, start]
            if length % size:
                self.extent = (length - start).at_most(size)
            yield part.equals(0), part.equals(math.prod(sizes) - 1)

    @contextlib.contextmanager
    def _depth_loops(self, *, but_last: bool = False) -> Iterator[list[Term]]:
        """Run the body at each position within a part; it is given the indices."""
        sizes = self._part_sizes()[: -1 if but_last else None]
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.code.loop(0, size)) for size in sizes]

    def _part_sizes(self) -> list[Term | int]:
        return [self.extent, *self.kernel.sizes[self.tiling.cut_axis + 1 :]]

    def _depth_strides(self, address: Address) -> tuple[int, ...]:
        return address.strides[self.tiling.cut_axis :]

    def _packed_strides(self, width: int) -> list[int]:
        sizes = self.kernel.sizes[self.tiling.cut_axis :]
        return [width * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]

    def _first_row(self, tile: Term) -> Term:
        """Return where a tile starts. The last of even rows steps back to stay inside."""
        height = self.tiling.tile_rows
        steps_back = self.rows % height and has_even_rows(self.kernel, self.tiling)
        return (tile * height).at_most(self.rows - height) if steps_back else tile * height

    def _left_rows(self, tile: Term, first_tile: Term, last_tile: Term) -> list[Term]:
        """Return a pointer to each of a tile's rows of the left operand."""
        tiling, code, height = self.tiling, self.code, self.tiling.tile_rows
        strides = [tiling.left.strides[axis] for axis in tiling.row_axes]
        left = self._operand(tiling.left)

        def row(number: Term) -> Term:
            return self._at(left, code.dot(code.unravel(number, self.row_sizes), strides))

        if tiling.packs_left:
            within = (tile - first_tile).apply("urem", self.group)
            with code.when(within.equals(0)):
                self._pack_left(left, tile, (last_tile - tile).at_most(self.group))
            first = self._at(self.packed_left, within * (self.depth * height))
            return [self._at(first, i) for i in range(height)]
        if has_even_rows(self.kernel, tiling):
            first = row(self._first_row(tile))
            return [self._at(first, i * strides[-1]) for i in range(height)]
        return [row((tile * height + i).at_most(self.rows - 1)) for i in range(height)]

    def _pack_left(self, left: Term, first_tile: Term, tiles: Term) -> None:
        code, height = self.code, self.tiling.tile_rows
        with self._depth_loops() as indices:
            source = self._at(left, code.dot(indices, self._depth_strides(self.tiling.left)))
            target = self._at(self.packed_left, code.dot(indices, self._packed_strides(height)))
            with code.loop(0, tiles) as tile:
                self._at(
                    source,
                    self._first_row(first_tile + tile) + self.tiling.left.strides[-1] * ROWS_AHEAD,
                ).prefetch()
                values = self._at(source, self._first_row(first_tile + tile)).load(
                    self.element, height
                )
                self._at(target, tile * (self.depth * height)).store(values)

    def _pack_right(self, right: Term, width: Term | int) -> None:
        """Copy the block as panels, each a tile wide."""
        code, full = self.code, self.tiling.tile_columns
        step = self.tiling.right.strides[self.tiling.column_axis]
        strides, length = self._depth_strides(self.tiling.right), self._part_sizes()[-1]
        side = min(self.tiling.lanes, 8)
        with self._depth_loops(but_last=True) as indices:
            source = self._at(right, code.dot(indices, strides))
            target = self._at(self.packed_right, code.dot(indices, self._packed_strides(full)))
            done: Term | int = 0
            if step != 1 and strides[-1] == 1 and self.kernel.sizes[-1] >= side:
                done = length & -side
                for column, count in self._panels(width):
                    with code.loop(0, done, side) as index:
                        place = self._at(target, column * self.depth + index * full)
                        self._transpose(self._at(source, column * step + index), place, count)
            if isinstance(done, int) and done == length:
                return
            with code.loop(done, length) as index:
                for column, count in self._panels(width):
                    row = self._at(source, column * step + index * strides[-1])
                    place = self._at(target, column * self.depth + index * full)
                    if count < full:  # Stale bytes might be subnormal, which is slow.
                        place.store(code.constant(self.element, 0, full))
                    if step == 1:
                        self._at(row, strides[-1] * ROWS_AHEAD).prefetch()
                        place.store(row.load(self.element, count))
                        continue
                    with code.loop(0, count) as i:
                        self._at(place, i).store(self._at(row, i * step).load(self.element))

    def _panels(self, width: Term | int) -> Iterator[tuple[Term, int]]:
        return self._runs(width, self.tiling.tile_columns)

    def _runs(self, width: Term | int, length: int) -> Iterator[tuple[Term, int]]:
        """Yield a first column and a count: in a loop for whole runs, then for a shorter one."""
        whole = (
            width - width % length
            if isinstance(width, int)
            else width - width.apply("urem", length)
        )
        if self.columns >= length:
            with self.code.loop(0, whole, length) as column:
                yield column, length
        if self.columns % length:
            with self.code.when(whole < width):
                yield self.code.integer(whole), self.columns % length

    def _transpose(self, source: Term, target: Term, width: int) -> None:
        """Pack a few steps of the depth, along which the right operand is contiguous."""
        code, full, side = self.code, self.tiling.tile_columns, min(self.tiling.lanes, 8)
        step = self.tiling.right.strides[self.tiling.column_axis]
        with code.loop(0, full, side) as first:
            # Columns past the end repeat the last one; their sums are never used.
            columns = [
                first + i if width == full else (first + i).at_most(width - 1) for i in range(side)
            ]
            vectors = [self._at(source, each * step).load(self.element, side) for each in columns]
            for number, vector in enumerate(_transposed(vectors)):
                self._at(target, first + number * full).store(vector)

    def _tile(
        self, left: list[Term], right: Term, column: Term, strip: Term, is_first: Term | bool
    ) -> None:
        code, tiling, element, lanes = self.code, self.tiling, self.element, self.tiling.lanes
        right = self._at(right, column)
        left_strides = list(self._depth_strides(tiling.left))
        right_strides = list(self._depth_strides(tiling.right))
        if tiling.packs_left:
            left_strides = self._packed_strides(tiling.tile_rows)
        if tiling.packs_right:
            right = self._at(self.packed_right, column * self.depth)
            right_strides = self._packed_strides(tiling.tile_columns)
        offsets = range(0, tiling.tile_columns, lanes)
        sums = [[Variable(code.constant(element, 0, lanes)) for _ in offsets] for _ in left]
        with self._depth_loops() as indices:
            row = self._at(right, code.dot(indices, right_strides))
            vectors = [self._at(row, offset).load(element, lanes) for offset in offsets]
            step = code.dot(indices, left_strides)
            for pointer, totals in zip(left, sums):
                scalar = self._at(pointer, step).load(element).spread(lanes)
                for vector, total in zip(vectors, totals):
                    total.set(scalar.times_plus(vector, total.get()))
        for number, totals in enumerate(sums):
            for offset, total in zip(offsets, totals):
                place, value = self._at(strip, number * self.strip_width + offset), total.get()
                if isinstance(is_first, Term):
                    value = value + is_first.select(0.0, place.load(element, lanes))
                place.store(value)

    def _prefetch(self, tile: Term, column: Term) -> None:
        """Fetch what the epilogue will reach for this tile, while the sums are computed."""
        code, tiling, rank = self.code, self.tiling, len(self.kernel.outer)
        position = self.position[:rank]
        for axis, index in zip(
            tiling.row_axes, code.unravel(self._first_row(tile), self.row_sizes)
        ):
            position[axis] = index
        position[tiling.column_axis] = column
        ops = self.kernel.ops[self.kernel.split :]
        streams = {(op.detail, op.dtype): None for op in ops if op.name in ("load", "store")}
        for address, dtype in streams:
            down = address.strides[tiling.row_axes[-1]]
            if down and address.strides[tiling.column_axis] == 1:
                first = self.body.pointers[address.slot].offset(
                    "i8", code.dot(position, address.strides) * dtype.itemsize
                )
                for row in range(tiling.tile_rows):
                    for line in range(0, tiling.tile_columns * dtype.itemsize, 64):
                        first.offset("i8", row * down * dtype.itemsize + line).prefetch()

    def _epilogue(self, tile: Term, strip: Term, start: Term, width: Term | int) -> None:
        code, tiling = self.code, self.tiling
        first, height = self._first_row(tile), tiling.tile_rows
        is_even = has_even_rows(self.kernel, tiling)
        lanes = tiling.lanes * vectors_at_once(self.kernel.ops)
        if self.strip_width < self.columns:  # Only the last strip may end in a shorter run.
            lanes = math.gcd(lanes, self.strip_width)
        corner = code.unravel(first, self.row_sizes)
        rows: tuple[Term | int, Term | int] = (0, height)
        if self.rows % height:
            rows = (tile * height - first, (self.rows - first).at_most(height))
        with code.loop(*rows) as row:
            position = self.position[: len(self.kernel.outer)]
            indices = (
                [*corner[:-1], corner[-1] + row]
                if is_even
                else code.unravel(first + row, self.row_sizes)
            )
            for axis, index in zip(tiling.row_axes, indices):
                position[axis] = index
            sums = self._at(strip, row * self.strip_width)
            for column, count in self._runs(width, lanes):
                position[tiling.column_axis] = start + column
                total = self._at(sums, column).load(self.element, count)
                self.body.outer(
                    Point(position, tiling.column_axis, count), {self.kernel.split - 1: total}
                )


def _transposed(vectors: list[Term]) -> list[Term]:
    """Return the columns of a square of vectors, by swapping ever larger blocks."""
    side, block = len(vectors), 1
    while block < side:
        low = [i + side - block if i & block else i for i in range(side)]
        high = [i + side if i & block else i + block for i in range(side)]
        vectors = [
            vectors[i & ~block].shuffle(high if i & block else low, vectors[i | block])
            for i in range(side)
        ]
        block *= 2
    return vectors
