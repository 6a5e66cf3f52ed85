"""The memory plan: temporaries that are not live together share a part of one arena."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from oarlock.executor.lowering.schedule import ARENA, Loop, Repeat, Step, buffers_of, inner_blocks
from oarlock.executor.lowering.views import Buffer
from oarlock.ir.sizes import Size, ceil_div


def plan_memory(steps: Sequence[Step], alignment: int, base: int = ARENA) -> Size:
    """Give each temporary its place in the arena, or in `LOCAL`, and return the bytes needed.

    Temporaries whose sizes are multiples of one expression are planned together, in units of it.
    """
    lifetimes = _Lifetimes(None if base == ARENA else base)
    lifetimes.walk(steps)
    born, dying = defaultdict(list), defaultdict(list)
    for buffer, first in lifetimes.first.items():
        born[first].append(buffer)
        dying[lifetimes.last[buffer]].append(buffer)
    sizes = {buffer: _aligned(buffer.nbytes, alignment) for buffer in lifetimes.first}
    arenas: dict[Size, _Arena] = defaultdict(_Arena)
    places = {}
    for time in range(lifetimes.now + 1):
        for buffer in born[time]:
            unit, count = sizes[buffer]
            places[buffer] = arenas[unit].take(count)
        for buffer in dying[time]:
            unit, count = sizes[buffer]
            arenas[unit].give_back(places[buffer], count)
    starts: dict[Size, Size] = {}
    total: Size = 0
    for unit, arena in arenas.items():
        starts[unit], total = total, total + unit * arena.size
    for buffer, (unit, _) in sizes.items():
        buffer.base, buffer.offset = base, starts[unit] + unit * places[buffer]
    return total


def _aligned(nbytes: Size, alignment: int) -> tuple[Size, int]:
    """Return a unit and a multiple of the alignment, whose product is room for `nbytes`."""
    if isinstance(nbytes, int):
        return 1, -(-nbytes // alignment) * alignment
    scale = math.gcd(*nbytes.terms.values())
    rounding = alignment // math.gcd(scale, alignment)
    return ceil_div(nbytes // scale, rounding), scale * rounding


class _Lifetimes:
    """The first and the last step that uses each temporary, with inner steps counted in line."""

    def __init__(self, base: int | None) -> None:
        self._base = base
        self.now = 0
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}

    def walk(self, steps: Sequence[Step]) -> set[Buffer]:
        used = set()
        for step in steps:
            self.now += 1
            start = self.now
            roots = [buffer.root()[0] for buffer in buffers_of(step)]
            temporaries = [root for root in roots if root.base == self._base]
            for buffer in temporaries:
                self.first.setdefault(buffer, start)
                self.last[buffer] = start
            within = set(temporaries).union(*map(self.walk, inner_blocks(step)))
            if isinstance(step, (Loop, Repeat)):
                # What came from before the loop is needed again on the next trip.
                self.last.update({b: self.now for b in within if self.first[b] <= start})
            used |= within
        return used


class _Arena:
    """A best-fit allocator."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # Sorted (start, end).

    def take(self, nbytes: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= nbytes]
        if fitting:
            start, end = gap = min(fitting, key=lambda gap: gap[1] - gap[0])
            position = self._gaps.index(gap)
            self._gaps[position : position + 1] = [(start + nbytes, end)] * (start + nbytes < end)
            return start
        ends_free = self._gaps and self._gaps[-1][1] == self.size
        start = self._gaps.pop()[0] if ends_free else self.size
        self.size = start + nbytes
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        if not nbytes:
            return
        end = start + nbytes
        position = bisect.bisect(self._gaps, (start, end))
        if position < len(self._gaps) and self._gaps[position][0] == end:
            end = self._gaps.pop(position)[1]
        if position and self._gaps[position - 1][1] == start:
            position -= 1
            start = self._gaps.pop(position)[0]
        self._gaps.insert(position, (start, end))
