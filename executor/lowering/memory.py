"""The memory plan: temporaries that are not live together share a part of one arena."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence

from oarlock.executor.lowering.schedule import ARENA, Loop, Step, buffers_of, inner_blocks
from oarlock.executor.lowering.views import Buffer


def plan_memory(steps: Sequence[Step], alignment: int, base: int = ARENA) -> int:
    """Give each temporary its place in the arena, or in `LOCAL`, and return the bytes needed."""
    lifetimes = _Lifetimes(None if base == ARENA else base)
    lifetimes.walk(steps)
    born, dying = defaultdict(list), defaultdict(list)
    for buffer, first in lifetimes.first.items():
        born[first].append(buffer)
        dying[lifetimes.last[buffer]].append(buffer)
    arena = _Arena()
    sizes = {buffer: -(-buffer.nbytes // alignment) * alignment for buffer in lifetimes.first}
    for time in range(lifetimes.now + 1):
        for buffer in born[time]:
            buffer.base, buffer.offset = base, arena.take(sizes[buffer])
        for buffer in dying[time]:
            arena.give_back(buffer.offset, sizes[buffer])
    return arena.size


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
            if isinstance(step, Loop):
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
