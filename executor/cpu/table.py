"""From a schedule to machine code for its kernels, and the table of steps that calls them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.executor.cpu.attention import render_attention
from oarlock.executor.cpu.body import Rendered
from oarlock.executor.cpu.chains import Link, chain_function
from oarlock.executor.cpu.contraction import render_contraction
from oarlock.executor.cpu.costs import (
    cycles,
    useful_threads,
)
from oarlock.executor.cpu.loops import render_loops
from oarlock.executor.cpu.machine import Code, Machine
from oarlock.executor.cpu.records import Kind, Step
from oarlock.executor.cpu.sliding import render_sliding, slides
from oarlock.executor.cpu.tiling import is_tiled, plan_tiling
from oarlock.executor.cpu.writer import module_text
from oarlock.executor.lowering import FIRST_INPUT, Kernel, Pointer, Schedule, schedule as steps
from oarlock.executor.lowering.schedule import block_group
from oarlock.ir.assumptions import count_of
from oarlock.ir.sizes import Dim, Size, is_known

# A thread takes this much work at a time, so that the others can relieve one that falls behind.
GRAIN_CYCLES = 40_000
# With this many tasks for each thread, shares are even to within a few percent.
TASKS_PER_THREAD = 16
# A kernel of unknown size has tasks for the threads that so many times its estimate would use.
LARGER_THAN_ESTIMATED = 4


def render(kernel: Kernel, name: str, machine: Machine, threads: int) -> Rendered:
    """Return the function of a kernel, with tasks for `threads` threads if it is large enough."""
    if kernel.attention:
        return render_attention(kernel, name, machine)
    margin = 1 if is_known(kernel.sizes) else LARGER_THAN_ESTIMATED
    threads = min(threads, int(useful_threads(cycles(kernel, machine) * margin)))
    if is_tiled(kernel):
        return render_contraction(kernel, name, plan_tiling(kernel, machine, threads))
    tasks = TASKS_PER_THREAD * threads if threads > 1 else 1
    return (render_sliding if slides(kernel) else render_loops)(kernel, name, machine, tasks)


def render_schedule(
    schedule: Schedule, machine: Machine, threads: int
) -> dict[tuple[Kernel, int], Rendered]:
    """Return the function for each distinct kernel, and the number of threads that may share it."""
    every = list(steps.all_steps(schedule.steps))
    links = {link for step in every if isinstance(step, steps.Chain) for link in step.launches}
    launches = (step for step in every if isinstance(step, steps.Launch))
    needed = dict.fromkeys((each.kernel, 1 if each in links else threads) for each in launches)
    return {key: render(key[0], f"k{i}", machine, key[1]) for i, key in enumerate(needed)}


class _Call(NamedTuple):
    """A function in memory, how many tasks it has, and about how many cycles they take in all."""

    address: int
    tasks: Size
    cost: Size

    def in_block(self, units: Size) -> _Call:
        """Return the call of a chain's link for a block of so many units."""
        tasks, cost = (
            size.substitute(dict.fromkeys(filter(block_group, size.symbols), units))
            if isinstance(size, Dim)
            else size
            for size in self[1:]
        )
        return _Call(self.address, tasks, cost)


def _cost(kernel: Kernel, machine: Machine) -> Size:
    """Return the cycles of a kernel, in proportion to its number of positions."""
    typical = int(cycles(kernel, machine))
    if is_known(kernel.sizes):
        return min(typical, 2**50) + 20
    return kernel.points * (typical * 256 // count_of(kernel.sizes) + 1) // 256 + 20


class Table:
    """A schedule as the words that `runtime` walks, which are expressions until sizes are given."""

    def __init__(self, schedule: Schedule, machine: Machine, threads: int) -> None:
        self.words: list[Size] = []
        self.libraries: list[steps.Library] = []
        self.base_count = (
            FIRST_INPUT + len(schedule.inputs) + len(schedule.outputs) + schedule.cursors
        )
        self._threads = threads
        self._places: dict[steps.Launch | steps.Chain, int] = {}  # In `words`.
        self._timed: list[steps.Launch | steps.Chain] = []
        rendered = render_schedule(schedule, machine, threads)
        functions = [each.function for each in rendered.values()]
        if any(isinstance(step, steps.Chain) for step in steps.all_steps(schedule.steps)):
            functions.append(chain_function())
        if functions:
            self._code = Code(module_text(functions), [each.name for each in functions], machine)
        self._calls = {
            key: _Call(self._code.addresses[f.name], tasks, _cost(key[0], machine))
            for key, (f, tasks) in rendered.items()
        }
        self._add_steps(schedule.steps)
        self._add(Kind.END)
        self._launches = np.array([self._places[step] for step in self._timed], np.intp)

    def __getstate__(self) -> tuple[dict[str, Any], dict[int, str]]:
        # Another process has the functions at other addresses.
        timed = set(self._timed)
        places = {place + Step.TARGET * (step in timed) for step, place in self._places.items()}
        names = {address: name for name, address in self._code.addresses.items()} if places else {}
        functions = {place: names[int(self.words[place])] for place in places}
        return vars(self) | {"_calls": {}}, functions

    def __setstate__(self, state: tuple[dict[str, Any], dict[int, str]]) -> None:
        vars(self).update(state[0])
        for place, name in state[1].items():
            self.words[place] = self._code.addresses[name]

    def share_out(self, words: np.ndarray) -> bool:
        """Give each launch in filled-in words its threads. Return whether any has more than one."""
        places = self._launches
        tasks, cost = words[places + Step.COUNT], words[places + Step.COST]
        threads = np.minimum(np.minimum(tasks, self._threads), useful_threads(cost))
        words[places + Step.THREADS] = threads
        words[places + Step.GRAIN] = np.ceil(tasks * np.minimum(GRAIN_CYCLES / cost, 1 / threads))
        return bool(threads.max(initial=1) > 1)

    def timings(self, words: Sequence[int]) -> Iterator[tuple[steps.Launch, int, int]]:
        """Yield each launch, its nanoseconds and its trips, from the words after a timed call."""
        for step in self._timed:
            place = self._places[step]
            nanoseconds, trips = words[place + Step.NANOSECONDS], words[place + Step.TRIPS]
            if isinstance(step, steps.Launch):
                yield step, nanoseconds, trips
                continue
            # Each thread adds its own time to the links, so they only divide the chain's.
            shares = [words[self._places[link] + Link.NANOSECONDS] for link in step.launches]
            for link, share in zip(step.launches, shares):
                yield (
                    link,
                    nanoseconds * share // max(sum(shares), 1),
                    trips * words[place + Step.COUNT],
                )

    def _add_call(
        self, step: steps.Launch | steps.Chain, call: _Call, pointers: Sequence[Pointer] = ()
    ) -> Size:
        self._places[step] = self._add(Kind.LAUNCH, pointers, *call)
        self._timed.append(step)
        return call.cost

    def _add_chain(self, chain: steps.Chain) -> Size:
        calls = [self._calls[link.kernel, 1] for link in chain.launches]
        cost = chain.count * sum(call.in_block(chain.group).cost for call in calls)
        self._add_call(chain, _Call(self._code.addresses["chain"], chain.count, cost))
        most_slots = max(len(link.pointers) for link in chain.launches)
        self.words += [most_slots, chain.units, chain.group, chain.room.offset, chain.local_bytes]
        for link, call in zip(chain.launches, calls):
            self._places[link] = len(self.words)
            tasks = [call.in_block(n).tasks for n in (chain.group, chain.units % chain.group)]
            self.words += [call.address, *tasks, link.blocks_across, len(link.pointers), 0]
            for pointer, advances in zip(link.pointers, link.advances):
                self.words += [*pointer.locate(), *advances]
        self.words.append(0)
        self.words[self._places[chain] + Step.NEXT] = len(self.words)
        return cost

    def _add_repeat(self, repeat: steps.Repeat) -> Size:
        begin = self._add(Kind.BEGIN, target=self.base_count, count=repeat.count)
        self.base_count += 1
        for base, start, advance in repeat.cursors:
            self.words += [base, *start.locate(), advance]
        self.words[begin + Step.NEXT] = first = len(self.words)
        cost = self._add_steps(repeat.body)
        end = self._add(Kind.ADVANCE, count=begin)
        self.words[self._add(Kind.REPEAT, cost=cost) + Step.NEXT] = first
        self.words[end + Step.TARGET] = len(self.words)
        return cost * repeat.count

    def _add(
        self,
        kind: int,
        pointers: Sequence[Pointer] = (),
        target: int = 0,
        count: Size = 0,
        cost: Size = 0,
    ) -> int:
        place = len(self.words)
        following = place + Step.POINTERS + 2 * len(pointers)
        self.words += [kind, following, target, count, cost, 0, 0, 0, 0]
        self.words += [word for pointer in pointers for word in pointer.locate()]
        return place

    def _add_steps(self, block: Sequence[steps.Step]) -> Size:
        """Add the steps, and return about how many cycles they take."""
        total: Size = 20
        for step in block:
            if isinstance(step, steps.Launch):
                total += self._add_call(
                    step, self._calls[step.kernel, self._threads], step.pointers
                )
            elif isinstance(step, steps.Repeat):
                total += self._add_repeat(step)
            elif isinstance(step, steps.Chain):
                total += self._add_chain(step)
            elif isinstance(step, steps.Library):
                self._add(Kind.CALLBACK, count=len(self.libraries))
                self.libraries.append(step)
            elif isinstance(step, steps.StopIfFailed):
                self._add(Kind.GUARD)
            elif isinstance(step, steps.Branch):
                test = self._add(Kind.BRANCH, [step.test])
                total += self._add_steps(step.blocks[True])
                skip = self._add(Kind.GUARD)
                self.words[test + Step.TARGET] = len(self.words)
                total += self._add_steps(step.blocks[False])
                self.words[skip + Step.NEXT] = len(self.words)
            else:
                assert isinstance(step, steps.Loop)
                test = self._add(Kind.BRANCH, [step.test])
                back = self._add(Kind.REPEAT, cost=self._add_steps(step.body))
                self.words[back + Step.NEXT] = test
                self.words[test + Step.TARGET] = len(self.words)
        return total
