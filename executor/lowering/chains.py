"""Fusion across reductions: neighbouring launches that are taken through one block at a time.

Softmax needs a row's maximum before its exponentials, and their sum before its quotients, so it is
three kernels. But no row needs another. Cut along their first axes, the three can run on one block
of rows while it is in the cache, on one thread, with no barrier between them. The same holds for
layer normalisation, for the products of attention, and for the steps of a recurrent cell.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oarlock.executor.lowering.cuts import block_grid, block_of
from oarlock.executor.lowering.memory import plan_memory
from oarlock.executor.lowering.schedule import (
    LOCAL,
    Chain,
    Chaining,
    Launch,
    Pointer,
    Step,
    all_steps,
    block_units,
    buffers_of,
    inner_blocks,
)
from oarlock.executor.lowering.views import Buffer
from oarlock.ir.assumptions import estimate, surely_at_most
from oarlock.ir.sizes import Size, exact_quotient

# A launch is compared with each one before it in its chain, so this keeps the time linear.
MOST_LINKS = 48
# A small kernel, such as a loss's mean or a mask, moves aside and does not end a chain. It has at
# most this many points, or this share of the chain's.
SMALL, SMALL_SHARE = 4096, 1 / 256


def form_chains(steps: list[Step], chaining: Chaining, alignment: int) -> None:
    """Replace runs of launches with chains, also in branches and loops."""
    named = (buffer for step in all_steps(steps) for buffer in buffers_of(step))
    uses = Counter(buffer.root()[0] for buffer in named)
    for block in [steps, *(inner for step in all_steps(steps) for inner in inner_blocks(step))]:
        run, done = _Run(chaining), []
        for step in block:
            if not run.take(step):
                done += run.steps(uses, alignment)
                run = _Run(chaining)
                done += [] if run.take(step) else [step]
        block[:] = done + run.steps(uses, alignment)


class _Reach(NamedTuple):
    """The bytes of a buffer that a load or a store reaches."""

    root: Buffer
    is_store: bool
    start: Size
    stop: Size
    # For the first two axes: the stride, the size, and `stop` if this and earlier axes stay at 0.
    axes: tuple[tuple[Size, Size, Size], ...]

    def slabs(self, origin: Size, length: Size) -> Size:
        """Return into how many parts `length` bytes at `origin` divide, one for each block."""
        count: Size = 1
        for stride, size, stop in self.axes:
            if stride * size != length or not surely_at_most(stop, origin + stride):
                break
            count, length = count * size, stride
        return count

    def common_slabs(self, other: _Reach) -> list[Size]:
        """Return numbers at whose common divisors no block of one meets another of the other."""
        first, second = (self, other) if surely_at_most(self.start, other.start) else (other, self)
        if not surely_at_most(first.start, second.start):
            return [1]
        stride, size, _ = self.axes[0]
        return [each.slabs(first.start, stride * size) for each in (self, other)]

    def may_meet(self, other: _Reach) -> bool:
        """Return whether the two may reach one byte."""
        return not (
            surely_at_most(self.stop, other.start) or surely_at_most(other.stop, self.start)
        )


def _reaches(launch: Launch) -> list[_Reach]:
    reaches, sizes = [], launch.kernel.sizes
    for op in launch.kernel.ops:
        if op.name in ("load", "store"):
            buffer, offset = launch.pointers[op.detail.slot]
            root, within = buffer.root()
            start, stop, axes = offset + within, offset + within + op.dtype.itemsize, []
            for step, size in reversed([*zip(op.detail.strides, sizes), *op.detail.lookups]):
                stride = step * op.dtype.itemsize
                axes.append((stride, size, stop))
                if stride < 0:
                    start += stride * (size - 1)
                else:
                    stop += stride * (size - 1)
            reaches.append(_Reach(root, op.name == "store", start, stop, tuple(axes[:-3:-1])))
    return reaches


def _divides(count: Size, sizes: Iterable[Size]) -> bool:
    return all(exact_quotient(size, count) is not None for size in sizes)


class _Group:
    """Launches in order, and what they reach."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.points = 0
        self.reaches: dict[Buffer, list[_Reach]] = defaultdict(list)

    def add(self, launch: Launch, reaches: Sequence[_Reach]) -> None:
        self.launches.append(launch)
        self.points += estimate(launch.kernel.points)
        for reach in reaches:
            self.reaches[reach.root].append(reach)

    def conflicts(self, reaches: Sequence[_Reach]) -> list[tuple[_Reach, _Reach]]:
        """Return the pairs of a new and an old access that must stay in order."""
        return [
            (new, old)
            for new in reaches
            for old in self.reaches.get(new.root, ())
            if (new.is_store or old.is_store) and new.may_meet(old)
        ]


class _Run:
    """Launches that can form a chain, and the small ones that go before it and after it."""

    def __init__(self, chaining: Chaining) -> None:
        self._chaining = chaining
        self._before: list[Step] = []
        self._links, self._after = _Group(), _Group()
        self._counts: frozenset[Size] = frozenset()  # The numbers of blocks that suit every link.
        self._is_connected = False  # Whether any link depends on another.

    def take(self, step: Step) -> bool:
        """Add the next step, unless the run has to end before it."""
        links, after = self._links, self._after
        if not isinstance(step, Launch) or len(links.launches + after.launches) == MOST_LINKS:
            return False
        if step.kernel.attention:
            return False
        is_small = estimate(step.kernel.points) <= max(SMALL, links.points * SMALL_SHARE)
        if is_small and not links.launches:
            return False
        reaches, counts = _reaches(step), self._chaining.counts(step.kernel)
        counts = counts & self._counts if links.launches else counts
        conflicts, must_wait = links.conflicts(reaches), after.conflicts(reaches)
        if counts and conflicts:
            slabs = {each for new, old in conflicts for each in new.common_slabs(old)}
            counts = frozenset(count for count in counts if _divides(count, slabs))
        if is_small and not conflicts and not must_wait:
            self._before.append(step)
        elif counts and not must_wait:
            links.add(step, reaches)
            self._counts = counts
            self._is_connected |= bool(conflicts)
        elif is_small:
            after.add(step, reaches)
        else:
            return False
        return True

    def steps(self, uses: Counter[Buffer], alignment: int) -> list[Step]:
        """Return the run's steps, with a chain among them if that gains anything."""
        launches = self._links.launches
        kernels = [launch.kernel for launch in launches]
        chaining = self._chaining
        units, group = chaining.best_count(kernels, self._counts) if self._is_connected else (1, 1)
        if units != 1:
            local = self._local_buffers(uses, units, group)
            links = [_link(launch, units, group, local) for launch in launches]
            # In the arena, all of a chain's temporaries would be live at once.
            nbytes = plan_memory(links, alignment, LOCAL)
            if estimate(nbytes) <= chaining.local_bytes:
                chain = Chain(units, group, links, Buffer(nbytes * chaining.threads), nbytes)
                return [*self._before, chain, *self._after.launches]
        return [*self._before, *launches, *self._after.launches]

    def _local_buffers(
        self, uses: Counter[Buffer], units: Size, group: int
    ) -> dict[Buffer, Buffer]:
        """Return a buffer of one block's size for each temporary that only this run uses."""
        own = Counter(b.root()[0] for launch in self._links.launches for b in buffers_of(launch))
        return {
            root: Buffer(root.nbytes // units * group, LOCAL)
            for root, reaches in self._links.reaches.items()
            if root.base is None
            and own[root] == uses[root]
            and _divides(units, [reach.slabs(0, root.nbytes) for reach in reaches])
        }


def _link(launch: Launch, units: Size, group: int, local: dict[Buffer, Buffer]) -> Launch:
    """Return the launch for the first block."""
    kernel, grid = launch.kernel, block_grid(launch.kernel, units)
    pointers = list(launch.pointers)
    advances: list[tuple[Size, Size]] = [(0, 0)] * len(pointers)
    for op in kernel.ops:
        if op.name in ("load", "store"):
            slot = op.detail.slot
            root, within = launch.pointers[slot].buffer.root()
            if root in local:
                pointers[slot] = Pointer(local[root], within + launch.pointers[slot].offset)
                continue
            axes = zip((*op.detail.strides, 0), (*kernel.sizes, 1), grid)
            down, across = (stride * (size // parts) for stride, size, parts in axes)
            advances[slot] = (down * group * op.dtype.itemsize, across * op.dtype.itemsize)
    block = block_of(kernel, units, block_units(group))
    return Launch(block, pointers, launch.lines, grid[1], tuple(advances))
