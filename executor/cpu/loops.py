"""Vector loops for any kernel: elementwise work, reductions, scans, gathers and scatters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from oarlock.executor.cpu.body import SCRATCH_BYTES, Body, Point, Rendered
from oarlock.executor.cpu.costs import vector_axis, vector_cycles, vectors_at_once
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.totals import BYTES_PER_LANE, Total
from oarlock.executor.cpu.writer import Integer, Term
from oarlock.executor.lowering import Kernel
from oarlock.ir.assumptions import count_of, estimate, surely_at_most
from oarlock.ir.sizes import Size, ceil_div, is_known, numel, terms_of

Position = list[Term | None]

# A reduction down more rows than this sweeps along each row, with its totals in memory.
MOST_ROWS_AT_ONCE = 16
ROWS_TOGETHER = 4
# Inner loops with no more operations than this in all, such as a pooling window's, are written out.
MOST_UNROLLED_OPS = 40
# How many runs of memory a transposition reads or writes side by side.
CROSSING_BLOCK = 16


def render_loops(kernel: Kernel, name: str, machine: Machine, wanted_tasks: int) -> Rendered:
    """Return the kernel's function, cut into about `wanted_tasks` tasks or more if it can be."""
    return _Loops(kernel, name, machine, wanted_tasks).render()


class _Loops:
    def __init__(self, kernel: Kernel, name: str, machine: Machine, wanted_tasks: int) -> None:
        self.kernel = kernel
        self.body = Body(kernel, name)
        self.code = self.body.code
        self.axis = vector_axis(kernel, machine)
        rank = len(kernel.outer)
        self.along_inner = self.axis is not None and self.axis >= rank
        self.size: Size = 1 if self.axis is None else kernel.sizes[self.axis]
        self.typical_size = estimate(self.size)
        self.totals = [i for i, op in enumerate(kernel.ops) if op.name in ("reduce", "scan")]
        self.lanes = self._choose_lanes(machine.vector_bytes // 4)
        self.terms = numel(kernel.inner) // (self.lanes if self.along_inner else 1)
        self.inner_axes = [a for a in range(rank, len(kernel.sizes)) if a != self.axis]
        self.sweeps = (
            not self.along_inner
            and self.typical_size > self.lanes
            and not surely_at_most(self.terms, MOST_ROWS_AT_ONCE)
        )
        others = [axis for axis in range(rank) if axis != self.axis]
        crossing = self._crossing_axes(others)
        if crossing:
            # A transposition: keep to a few runs of the strided side until they are used up.
            self.task_axes = [axis for axis in others if axis not in crossing]
            self.loop_axes = crossing
            self.block: Size = max(self.lanes, CROSSING_BLOCK)
        else:
            # Tasks are the positions on the first axes and, if those are few, blocks of vectors.
            count = 0
            while count < len(others) and self._surely_tasks(others[:count]) < wanted_tasks:
                count += 1
            self.task_axes, self.loop_axes = others[:count], others[count:]
            tasks = count_of(kernel.sizes[axis] for axis in self.task_axes)
            self.block = self._choose_block(math.ceil(wanted_tasks / tasks))
        self.blocks = 1 if self.block == self.size else ceil_div(self.size, self.block)

    def _crossing_axes(self, others: list[int]) -> list[int]:
        """If an access jumps far along the vector axis, return the axes where it jumps less."""
        if self.axis is None or self.kernel.inner or self.typical_size < 4 * CROSSING_BLOCK:
            return []
        axis = self.axis
        accesses = [op.detail.strides for op in self.kernel.ops if op.name in ("load", "store")]
        steps = max(
            ([abs(estimate(step)) for step in each] for each in accesses),
            key=lambda s: s[axis],
            default=None,
        )
        if steps is None or steps[axis] < 64:
            return []
        return sorted((a for a in others if 0 < steps[a] < steps[axis]), key=lambda a: -steps[a])

    def _choose_block(self, wanted_blocks: int) -> Size:
        if self.along_inner or wanted_blocks == 1 and not self.sweeps:
            return self.size
        # Whole cache lines, and for a sweep, runs long enough to prefetch.
        unit = max(self.lanes, 64 if self.sweeps else 16)
        block = math.ceil(self.typical_size / wanted_blocks / unit) * unit
        if self.sweeps and self.totals:
            room = SCRATCH_BYTES // BYTES_PER_LANE // len(self.totals) // unit * unit
            block = min(block, 4096, room)
        return block

    def _surely_tasks(self, axes: Sequence[int]) -> int:
        """Count the positions on these axes, with no trust in the estimate of an unknown size."""
        sizes = (self.kernel.sizes[axis] for axis in axes)
        return math.prod(n if isinstance(n, int) else max(estimate(n) // 8, 1) for n in sizes)

    def _choose_lanes(self, lanes: int) -> int:
        """Take several registers at once where one would wait for its own last result."""
        widest = lanes * vectors_at_once(self.kernel.ops[: self.kernel.split or None])
        if self.totals and count_of(self.kernel.inner) > MOST_ROWS_AT_ONCE:
            cycles = vector_cycles(self.kernel.ops[: self.kernel.split], self.axis, lanes)
            widest = lanes * 4 if cycles <= 5 else lanes * 2 if cycles <= 10 else widest
        is_fixed = isinstance(self.size, int)
        # At an unknown end, half of the last vector is idle on average.
        while lanes < widest and (2 if is_fixed else 8) * lanes <= self.typical_size:
            lanes *= 2
        return min(lanes, self.typical_size) if is_fixed else lanes

    def render(self) -> Rendered:
        code, sizes = self.code, self.kernel.sizes
        task_sizes = [*(sizes[axis] for axis in self.task_axes), self.blocks]
        tasks = numel(task_sizes)
        with code.loop(*((self.body.begin, self.body.end) if tasks != 1 else (0, 1))) as task:
            *leading, block = code.unravel(task, task_sizes)
            with code.loops([sizes[axis] for axis in self.loop_axes]) as rest:
                position: Position = [None] * len(sizes)
                position = _placed(position, self.task_axes + self.loop_axes, leading + rest)
                if self.along_inner:
                    self._reduce_across_lanes(position)
                elif self.sweeps:
                    self._sweep(position, block)
                else:
                    self._vectors(position, block, self._whole_point)
        return Rendered(code, tasks)

    def _vectors(
        self, position: Position, block: Term | None, visit: Callable[[Point], None]
    ) -> None:
        """Visit the vectors of one block of the vector axis. The last may be narrower."""
        if self.axis is None:
            visit(Point(position))
            return
        whole = self.size - self.size % self.lanes
        start: Integer = 0
        stop: Integer = whole
        is_last: Term | bool = True
        if block is not None and self.blocks != 1:
            start = block * self.block
            stop, is_last = (start + self.block).at_most(whole), block.equals(self.blocks - 1)
        with self.code.loop(start, stop, self.lanes) as index:
            visit(Point(_placed(position, [self.axis], [index]), self.axis, self.lanes))
        rest = self.size - whole
        if rest != 0:
            with self.code.when(is_last):
                last = _placed(position, [self.axis], [self.code.integer(whole)])
                if isinstance(rest, int):
                    visit(Point(last, self.axis, rest))
                    return
                count = self.code.integer(rest)
                with self.code.when(count > 0):
                    visit(Point(last, self.axis, self.lanes, count))

    def _inner_loops(
        self, position: Sequence[Term | None], visit: Callable[[Position], None]
    ) -> None:
        sizes = [self.kernel.sizes[axis] for axis in self.inner_axes]
        if is_known(sizes) and numel(sizes) * self.kernel.split <= MOST_UNROLLED_OPS:
            for numbers in itertools.product(*map(range, sizes)):
                visit(_placed(position, self.inner_axes, [self.code.integer(n) for n in numbers]))
            return
        with self.code.loops(sizes) as indices:
            visit(_placed(position, self.inner_axes, indices))

    def _cleared(self, lanes: int) -> dict[int, Total]:
        # The loop along the vector axis is innermost, wherever that axis stands.
        is_in_order = not self.along_inner or self.axis == len(self.kernel.sizes) - 1
        totals = {
            number: Total(self.code, self.kernel, number, lanes, self.terms, is_in_order)
            for number in self.totals
        }
        for total in totals.values():
            total.clear()
        return totals

    def _whole_point(self, point: Point) -> None:
        totals = self._cleared(point.lanes)
        if self.kernel.inner:
            self._inner_loops(
                point.position, lambda at: self.body.inner(point._replace(position=at), totals)
            )
        self._finish(point, totals)

    def _finish(self, point: Point, totals: dict[int, Total]) -> None:
        self.body.outer(point, {number: total.result() for number, total in totals.items()})

    def _sweep(self, position: Position, block: Term) -> None:
        """Go along a few rows at a time, with the totals of the block waiting in memory."""
        code, (*leading, last) = self.code, self.inner_axes
        rows = self.kernel.sizes[last]
        is_light = self.kernel.split * ROWS_TOGETHER <= MOST_UNROLLED_OPS
        together = (
            math.gcd(*terms_of(rows).values(), ROWS_TOGETHER) if is_light and self.totals else 1
        )

        def place(point: Point, number: int) -> tuple[Term, Size, Term]:
            assert self.axis is not None
            start = self.totals.index(number) * self.block * BYTES_PER_LANE
            index = code.dot([point.position[self.axis], block], [1, -self.block])
            return self.body.scratch.offset("i8", start), self.block, index

        def save(point: Point, totals: dict[int, Total]) -> None:
            for number, total in totals.items():
                total.save(*place(point, number))

        def restored(point: Point) -> dict[int, Total]:
            totals = self._cleared(point.lanes)
            for number, total in totals.items():
                total.restore(*place(point, number))
            return totals

        def add_rows(point: Point) -> None:
            totals, first = restored(point), code.dot([point.position[last]], [1])
            for row in range(together):
                at = _placed(point.position, [last], [first + row])
                self.body.inner(point._replace(position=at), totals)
            save(point, totals)

        self._vectors(position, block, lambda point: save(point, self._cleared(point.lanes)))
        sizes = [self.kernel.sizes[axis] for axis in leading]
        with code.loops(sizes) as indices, code.loop(0, rows, together) as row:
            self._vectors(_placed(position, self.inner_axes, [*indices, row]), block, add_rows)
        self._vectors(position, block, lambda point: self._finish(point, restored(point)))

    def _reduce_across_lanes(self, position: Position) -> None:
        widths = [n for n in (self.lanes, self.size % self.lanes) if isinstance(n, int) and n]
        totals = {lanes: self._cleared(lanes) for lanes in widths}

        def row(at: Position) -> None:
            self._vectors(at, None, lambda point: self.body.inner(point, totals[point.lanes]))

        self._inner_loops(position, row)
        first, *others = totals.values()
        results = {i: first[i].merged([other[i] for other in others]) for i in self.totals}
        self.body.outer(Point(position), results)


def _placed(
    position: Sequence[Term | None], axes: Sequence[int], indices: Sequence[Term]
) -> Position:
    new = dict(zip(axes, indices))
    return [new.get(axis, index) for axis, index in enumerate(position)]
