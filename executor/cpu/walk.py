"""Moving through a tiled contraction: parts of the depth, tiles of rows and runs of columns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from oarlock.executor.cpu.elements import memory_element
from oarlock.executor.cpu.tiling import Tiling, counts, has_even_rows, is_in_parts, part_depth
from oarlock.executor.cpu.writer import Function, Integer, Term
from oarlock.executor.lowering import Address, Kernel
from oarlock.ir.assumptions import count_of
from oarlock.ir.sizes import Dim, Shape, Size, ceil_div, numel


class Walk:
    """The loops and addresses that packing, the tiles and the epilogue share."""

    def __init__(self, code: Function, kernel: Kernel, tiling: Tiling) -> None:
        self.code, self.kernel, self.tiling = code, kernel, tiling
        self.element = memory_element(kernel.ops[0].dtype)
        _, self.rows, self.columns = counts(kernel, tiling)
        self.depth = part_depth(kernel, tiling)
        self.is_in_parts = is_in_parts(kernel, tiling)
        # Set for each task and part: the position on the batch axes and the start of the part...
        self.position: list[Term | None] = [None] * len(kernel.sizes)
        # ...and the part's size along the cut axis.
        self.extent: Integer = tiling.cut_size

    def at(self, pointer: Term, count: Integer) -> Term:
        """Return a pointer to the operands' elements, moved by `count` of them."""
        return pointer.offset(self.element, count)

    @contextlib.contextmanager
    def parts(self) -> Iterator[tuple[Term | bool, Term | bool]]:
        """Run the body for each part of the depth, telling it whether that is the first or last."""
        if not self.is_in_parts:
            yield True, True
            return
        rank, cut, size = len(self.kernel.outer), self.tiling.cut_axis, self.tiling.cut_size
        length = self.kernel.sizes[cut]
        sizes = [*self.kernel.sizes[rank:cut], ceil_div(length, size)]
        with self.code.loop(0, numel(sizes)) as part:
            *leading, number = self.code.unravel(part, sizes)
            start = number * size
            self.position[rank : cut + 1] = [*leading, start]
            if length % size != 0:
                self.extent = (length - start).at_most(size)
            yield part.equals(0), part.equals(numel(sizes) - 1)

    @contextlib.contextmanager
    def depth_loops(self, *, but_last: bool = False) -> Iterator[list[Term]]:
        """Run the body at each position within a part; it is given the indices."""
        sizes = self.part_sizes()[: -1 if but_last else None]
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.code.loop(0, size)) for size in sizes]

    def part_sizes(self) -> list[Integer]:
        """Return the sizes of the axes within a part."""
        return [self.extent, *self.kernel.sizes[self.tiling.cut_axis + 1 :]]

    def depth_strides(self, address: Address) -> Shape:
        """Return an operand's strides along the axes within a part."""
        return address.strides[self.tiling.cut_axis :]

    def packed_strides(self, width: int) -> list[Size]:
        """Return those strides in a packed copy with `width` elements for each term."""
        sizes = self.kernel.sizes[self.tiling.cut_axis :]
        return [width * count_of(sizes[axis + 1 :]) for axis in range(len(sizes))]

    def first_row(self, tile: Term) -> Term:
        """Return where a tile starts. The last of even rows steps back to stay inside."""
        height = self.tiling.tile_rows
        steps_back = self.rows % height != 0 and has_even_rows(self.kernel, self.tiling)
        return (tile * height).at_most(self.rows - height) if steps_back else tile * height

    def runs(self, width: Term | int, length: int) -> Iterator[tuple[Term, int, Term | None]]:
        """Yield a first column and a count: in a loop for whole runs, then for a shorter one.

        If that one's count is unknown, it comes as `length` and the term for the real number.
        """
        code, rest = self.code, self.columns % length
        whole = (
            width - width % length
            if isinstance(width, int)
            else width - width.apply("urem", length)
        )
        if isinstance(self.columns, Dim) or self.columns >= length:
            with code.loop(0, whole, length) as column:
                yield column, length, None
        if rest != 0:
            with code.when(whole < width):
                count, real = (
                    (length, code.integer(rest)) if isinstance(rest, Dim) else (rest, None)
                )
                yield code.integer(whole), count, real
