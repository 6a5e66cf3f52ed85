"""Merging loop nests along the dependency graph, and putting what is left in order."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from oarlock.executor.lowering.nests import Access, Nest
from oarlock.executor.lowering.schedule import Step, StopIfFailed, Target
from oarlock.executor.lowering.views import Buffer

# How many tasks a search for a cycle may visit. The bound keeps fusion linear in the graph's size.
SEARCH_LIMIT = 64


class Task:
    """A nest, or a step that cannot be merged, or (None) only a dependency."""

    def __init__(
        self,
        work: Nest | Step | None,
        reads: Iterable[Buffer] = (),
        writes: Iterable[Buffer] = (),
        *,
        writes_pieces: bool = False,
        can_stop: bool = False,
    ) -> None:
        self.work = work
        self.reads, self.writes = list(reads), list(writes)
        self.writes_pieces = writes_pieces
        self.can_stop = can_stop  # Whether the run may end here, and so the guard must wait for it.
        # Dicts, not sets: the same graph must give the same kernels, or the disk cache misses.
        self.before: dict[Task, None] = {}
        self.after: dict[Task, None] = {}
        self.position = 0
        self.rank: tuple[int, ...] = ()  # Always a topological order.
        self.is_merged = False

    @staticmethod
    def of(nest: Nest) -> Task:
        """Return the task that runs a nest."""
        reads = [a.buffer for a in nest.accesses if a.buffer and not a.is_store]
        writes = [a.buffer for a in nest.accesses if a.buffer and a.is_store]
        pieces = any(access.is_piece for access in nest.accesses)
        return Task(nest, reads, writes, writes_pieces=pieces, can_stop=nest.can_fail)


def fuse(tasks: Sequence[Task], target: Target) -> list[Task]:
    """Merge nests, and return the tasks that are left, in order."""
    _connect(tasks)
    merger = _Merger(target.fusion_limit)
    # A value with one reader goes to that reader first. Otherwise the part of a backward pass that
    # needs only forward values would join the forward kernel, and be stored.
    for task in reversed(tasks):
        readers = [later for later in task.after if not set(task.writes).isdisjoint(later.reads)]
        if len(readers) == 1:
            merger.merge(task, readers[0])
    for task in tasks:
        while not task.is_merged:
            latest_first = sorted(task.before, key=lambda earlier: earlier.rank, reverse=True)
            if not any(merger.merge(earlier, task) for earlier in latest_first):
                break
    if target.batches_scalars:
        _batch_scalars([task for task in tasks if not task.is_merged], merger)
    return _schedule([task for task in tasks if not task.is_merged])


def _batch_scalars(tasks: Sequence[Task], merger: _Merger) -> None:
    """Merge nests with no axes, such as an optimizer's step counts, into a few recent ones."""
    recent: list[Task] = []
    for task in tasks:
        if isinstance(task.work, Nest) and not task.work.sizes:
            for batch in recent:
                first, second = sorted((batch, task), key=lambda each: each.rank)
                if merger.merge(first, second):
                    recent.remove(batch)
                    task = second
                    break
            recent = [task, *recent[:3]]


def _connect(tasks: Sequence[Task]) -> None:
    writers: dict[Buffer, list[Task]] = defaultdict(list)
    readers: dict[Buffer, list[Task]] = defaultdict(list)
    guard = None
    for position, task in enumerate(tasks):
        task.position, task.rank = position, (position,)
        needed = [writer for buffer in task.reads for writer in writers[buffer]]
        if isinstance(task.work, StopIfFailed):
            needed, guard = [earlier for earlier in tasks[:position] if earlier.can_stop], task
        elif guard is not None:
            needed.append(guard)
        for buffer in task.reads:
            readers[buffer].append(task)
        for buffer in task.writes:
            if not task.writes_pieces:
                needed += writers.pop(buffer, []) + readers.pop(buffer, [])
            writers[buffer].append(task)
        for earlier in needed:
            if earlier is not task:
                task.before[earlier] = earlier.after[task] = None


class _Merger:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._ticks = itertools.count(0, -1)

    def merge(self, first: Task, second: Task) -> bool:
        """Make `first` a part of `second`, which ranks after it, if that is possible."""
        a, b = first.work, second.work
        if not (isinstance(a, Nest) and isinstance(b, Nest)):
            return False
        if len(a.statements) + len(b.statements) > self._limit:
            return False
        link = _link(a, b)
        if link is None:
            return False
        can_rise = all(task.rank <= first.rank for task in second.before)
        between = [] if can_rise else _descendants_before(first, second)
        # A merged task is due when its reduction was, or else when its last statement was.
        anchors = [task.position for task, nest in ((first, a), (second, b)) if any(nest.is_inner)]
        if between is None or not b.absorb(a, link[1], link[0]):
            return False
        second.position = min(anchors, default=max(first.position, second.position))
        if can_rise:
            second.rank = first.rank
        # These now follow the merged task at once; the falling tick puts them before all else.
        tick = next(self._ticks)
        for number, task in enumerate(between):
            task.rank = (*second.rank, tick, number)
        _contract(first, second)
        return True


def _link(first: Nest, second: Nest) -> tuple[Access, Access] | None:
    """Return a store of `first` and a load of `second` that decide how their axes correspond."""
    if not first.sizes and not second.sizes:
        return Access(None, 0, ()), Access(None, 0, ())
    stores = {access.buffer: access for access in first.accesses if access.is_store}
    for access in second.accesses:
        if not access.is_store and access.buffer in stores:
            return stores[access.buffer], access
    return None


def _descendants_before(first: Task, second: Task) -> list[Task] | None:
    """Return what depends on `first` and ranks before `second`; None if `second` may need it."""
    found: dict[Task, None] = {}
    pending = [first]
    while pending:
        task = pending.pop()
        if task is not first and second in task.after or len(found) > SEARCH_LIMIT:
            return None
        for later in task.after:
            if later.rank < second.rank and later not in found:
                found[later] = None
                pending.append(later)
    return sorted(found, key=lambda task: task.rank)


def _contract(first: Task, second: Task) -> None:
    for earlier in first.before:
        del earlier.after[first]
        second.before[earlier] = earlier.after[second] = None
    for later in first.after:
        del later.before[first]
        if later is not second:
            second.after[later] = later.before[second] = None
    second.reads += first.reads
    second.writes += first.writes
    first.is_merged = True


def _schedule(tasks: Sequence[Task]) -> list[Task]:
    """Run each task as early as the graph had it, while its operands are still in the cache."""
    # What a task needs is due no later than it. So an optimizer's scalars are computed early, and
    # a weight's gradient, merged with its update, does not wait for the end of the backward pass.
    due: dict[Task, int] = {}
    for task in sorted(tasks, key=lambda task: task.rank, reverse=True):
        due[task] = min([task.position, *(due[later] for later in task.after)])
    waiting = {task: len(task.before) for task in tasks}
    ready = [(due[task], task.position, task) for task in tasks if not task.before]
    heapq.heapify(ready)
    order = []
    while ready:
        *_, task = heapq.heappop(ready)
        order.append(task)
        for later in task.after:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (due[later], later.position, later))
    assert len(order) == len(tasks), "fusion made a cycle"
    return order
