"""Small matrices in a thread's scratch space: copying, transposing and multiplying them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.executor.cpu.body import SCRATCH_BYTES
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.packing import transposed
from oarlock.executor.cpu.writer import BYTES, Function, Integer, Term, Variable
from oarlock.ir.sizes import Size

TILE_ROWS = 6


class Matrix(NamedTuple):
    """Where a matrix starts, and its strides in elements. Only some uses need its sizes."""

    first: Term
    element: str
    row_step: Size
    column_step: Size = 1
    rows: Size = 0
    columns: Size = 0
    # If not 0, the columns are cut into panels, and each lies whole, this far after the last.
    panel_step: int = 0

    def at(self, row: Integer, column: Integer) -> Term:
        """Return a pointer to an element."""
        down = self.first.offset(self.element, row * self.row_step)
        return down.offset(self.element, column * self.column_step)

    def part(self, row: Integer, column: Integer) -> Matrix:
        """Return the matrix that starts at this element."""
        return self._replace(first=self.at(row, column))

    def transposed(self) -> Matrix:
        """Return the same elements, with rows for columns."""
        return self._replace(row_step=self.column_step, column_step=self.row_step)

    def panel(self, column: Term) -> Matrix:
        """Return the part of a matrix of panels from this column to the end of its panel."""
        within = column & (self.row_step - 1)
        offset = (column - within) * (self.panel_step // self.row_step) + within
        return self._replace(first=self.first.offset(self.element, offset))


class Matrices:
    """Writes the code for matrices of one element type. A *panel* is a tile's width of columns."""

    def __init__(self, code: Function, scratch: Term, element: str, machine: Machine) -> None:
        self._code, self._scratch, self._element, self._used = code, scratch, element, 0
        self.lanes = machine.vector_bytes // BYTES[element]
        self.panel = self.lanes * machine.registers // 8

    def new(self, rows: int, columns: int) -> Matrix:
        """Return room for a matrix whose rows are padded to whole vectors."""
        step = -(-columns // self.lanes) * self.lanes
        first = self._scratch.offset("i8", self._used)
        self._used += -(-rows * step * BYTES[self._element] // 64) * 64
        assert self._used <= SCRATCH_BYTES
        return Matrix(first, self._element, step, 1, rows, columns)

    def new_panels(self, like: Matrix) -> Matrix:
        """Return room for the transpose of a matrix, in panels."""
        count, height = int(like.rows) // self.panel, int(like.row_step)
        return self.new(count * height, self.panel)._replace(panel_step=height * self.panel)

    def vector(self, matrix: Matrix, row: Integer, column: Integer) -> Term:
        """Return a vector of one row."""
        return matrix.at(row, column).load(self._element, self.lanes)

    def fill(self, matrix: Matrix, number: float) -> None:
        """Set every element of a matrix whose columns are whole vectors."""
        code = self._code
        with code.loop(0, matrix.rows) as row, code.loop(0, matrix.columns, self.lanes) as column:
            matrix.at(row, column).store(code.constant(self._element, number, self.lanes))

    def load_rows(self, source: Matrix, target: Matrix, count: Term, padded: Term) -> None:
        """Copy `count` rows, and repeat the last up to `padded`. Stale bytes could be slow."""
        columns, spare = int(target.columns), int(target.row_step - target.columns)
        with self._code.loop(0, padded) as row:
            self._copy_row(source.part(row.at_most(count - 1), 0), target.part(row, 0))
            if spare:
                target.at(row, columns).store(self._code.constant(self._element, 0, spare))

    def store_rows(self, source: Matrix, target: Matrix, count: Term) -> None:
        """Copy `count` rows, without their padding."""
        with self._code.loop(0, count) as row:
            self._copy_row(source.part(row, 0), target.part(row, 0))

    def _copy_row(self, source: Matrix, target: Matrix) -> None:
        for column in range(0, source.columns, self.lanes):
            lanes = min(self.lanes, int(source.columns) - column)
            target.at(0, column).store(source.at(0, column).load(self._element, lanes))

    def to_panels(self, rows: Matrix, panels: Matrix, start: Term) -> None:
        """Make a vector's count of rows, from `start`, the columns of `panels`."""
        self._transpose(rows.part(start, 0), panels.panel(start), rows.row_step, True, None)

    def from_panels(self, panels: Matrix, rows: Matrix, start: Term, scale: Term | None) -> None:
        """Undo `to_panels`, and multiply each row by its lane of `scale`."""
        self._transpose(panels.panel(start), rows.part(start, 0), rows.row_step, False, scale)

    def _transpose(
        self, source: Matrix, target: Matrix, length: Size, is_across: bool, scale: Term | None
    ) -> None:
        with self._code.loop(0, length, self.lanes) as position:
            down, across = (0, position) if is_across else (position, 0)
            square = [self.vector(source.part(down, across), i, 0) for i in range(self.lanes)]
            square = square if scale is None else [vector * scale for vector in square]
            for number, vector in enumerate(transposed(square)):
                target.part(across, down).at(number, 0).store(vector)

    def multiply(
        self,
        left: Matrix,
        right: Matrix,
        sums: Matrix,
        rows: Term | int,
        depth: Integer,
        keeps: bool | Sequence[Term] = False,
    ) -> None:
        """Set ``sums = left @ right``, plus the old sums if `keeps`, perhaps times its vectors.

        A number of rows that is known only in a run is rounded up to whole tiles.
        """
        loop = self._code.loop
        runs: Sequence[tuple[Integer, Integer, int]] = [(0, rows, TILE_ROWS)]
        if isinstance(rows, int):
            height, taller = divmod(rows, -(-rows // TILE_ROWS))
            middle = taller * (height + 1)
            runs = [(0, middle, height + 1)] * bool(taller) + [(middle, rows, height)]
        columns = (
            int(min(right.row_step, right.columns + self.lanes - 1)) // self.lanes * self.lanes
        )
        whole = columns - columns % self.panel
        for first, end, width in ((0, whole, self.panel), (whole, columns, columns - whole)):
            for top, bottom, height in runs if first < end else ():
                with loop(first, end, width) as column, loop(top, bottom, height) as row:
                    corners = left.part(row, 0), right.part(0, column), sums.part(row, column)
                    self._tile(*corners, height, width, depth, keeps)

    def _tile(
        self,
        left: Matrix,
        right: Matrix,
        sums: Matrix,
        height: int,
        width: int,
        depth: Integer,
        keeps: bool | Sequence[Term],
    ) -> None:
        columns = range(0, width, self.lanes)
        zero = self._code.constant(self._element, 0, self.lanes)
        totals = [[Variable(zero) for _ in columns] for _ in range(height)]
        with self._code.loop(0, depth) as term:
            vectors = [self.vector(right, term, column) for column in columns]
            for row, in_row in enumerate(totals):
                scalar = left.part(0, term).at(row, 0).load(self._element).spread(self.lanes)
                for vector, total in zip(vectors, in_row):
                    total.set(scalar.times_plus(vector, total.get()))
        for row, in_row in enumerate(totals):
            for number, (column, total) in enumerate(zip(columns, in_row)):
                new = total.get()
                if keeps:
                    old = self.vector(sums, row, column)
                    new = old + new if keeps is True else old.times_plus(keeps[number], new)
                sums.at(row, column).store(new)
