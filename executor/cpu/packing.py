"""Copying a block of an operand into the order in which the tiles read it."""

from __future__ import annotations

from oarlock.executor.cpu.walk import Walk
from oarlock.executor.cpu.writer import Integer, Term
from oarlock.ir.assumptions import surely_at_most

# How far ahead packing asks for rows, which are too far apart for the processor to foresee.
ROWS_AHEAD = 8


def pack_left(walk: Walk, left: Term, packed: Term, first_tile: Term, tiles: Term) -> None:
    """Copy some tiles' rows of a transposed left operand, each tile in one run."""
    code, height = walk.code, walk.tiling.tile_rows
    with walk.depth_loops() as indices:
        source = walk.at(left, code.dot(indices, walk.depth_strides(walk.tiling.left)))
        target = walk.at(packed, code.dot(indices, walk.packed_strides(height)))
        with code.loop(0, tiles) as tile:
            rows = walk.at(source, walk.first_row(first_tile + tile))
            walk.at(rows, walk.tiling.left.strides[-1] * ROWS_AHEAD).prefetch()
            values = rows.load(walk.element, height)
            walk.at(target, tile * (walk.depth * height)).store(values)


def pack_right(walk: Walk, right: Term, packed: Term, width: Term | int) -> None:
    """Copy the block as panels, each a tile wide."""
    code, full = walk.code, walk.tiling.tile_columns
    step = walk.tiling.right.strides[walk.tiling.column_axis]
    strides, length = walk.depth_strides(walk.tiling.right), walk.part_sizes()[-1]
    side = min(walk.tiling.lanes, 8)
    with walk.depth_loops(but_last=True) as indices:
        source = walk.at(right, code.dot(indices, strides))
        target = walk.at(packed, code.dot(indices, walk.packed_strides(full)))
        done: Integer = 0
        if step != 1 and strides[-1] == 1 and not surely_at_most(walk.kernel.sizes[-1], side - 1):
            done = (length if isinstance(length, int) else code.integer(length)) & -side
            for column, count, real in walk.runs(width, full):
                with code.loop(0, done, side) as index:
                    place = walk.at(target, column * walk.depth + index * full)
                    _transpose(walk, walk.at(source, column * step + index), place, real or count)
        if isinstance(done, int) and done == length:
            return
        with code.loop(done, length) as index:
            for column, count, real in walk.runs(width, full):
                row = walk.at(source, column * step + index * strides[-1])
                place = walk.at(target, column * walk.depth + index * full)
                if (
                    count < full or real and step != 1
                ):  # Stale bytes might be subnormal, which is slow.
                    place.store(code.constant(walk.element, 0, full))
                if step == 1:
                    walk.at(row, strides[-1] * ROWS_AHEAD).prefetch()
                    place.store(row.load(walk.element, count, real and real.first_lanes(count)))
                    continue
                with code.loop(0, real or count) as i:
                    walk.at(place, i).store(walk.at(row, i * step).load(walk.element))


def _transpose(walk: Walk, source: Term, target: Term, width: Term | int) -> None:
    """Pack a few steps of the depth, along which the right operand is contiguous."""
    code, full, side = walk.code, walk.tiling.tile_columns, min(walk.tiling.lanes, 8)
    step = walk.tiling.right.strides[walk.tiling.column_axis]
    with code.loop(0, full, side) as first:
        # Columns past the end repeat the last one; their sums are never used.
        columns = [
            first + i if width == full else (first + i).at_most(width - 1) for i in range(side)
        ]
        vectors = [walk.at(source, each * step).load(walk.element, side) for each in columns]
        for number, vector in enumerate(transposed(vectors)):
            walk.at(target, first + number * full).store(vector)


def transposed(vectors: list[Term]) -> list[Term]:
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
