"""From a program to machine code for its kernels, and the table of steps that calls them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from oarlock.executor.cpu.body import Rendered
from oarlock.executor.cpu.contraction import render_contraction
from oarlock.executor.cpu.costs import LEAST_PARALLEL_CYCLES, cycles, vector_axis
from oarlock.executor.cpu.loops import render_loops
from oarlock.executor.cpu.machine import Code, Machine
from oarlock.executor.cpu.runtime import Kind, Step
from oarlock.executor.cpu.tiling import plan_tiling
from oarlock.executor.cpu.writer import module_text
from oarlock.executor.lowering import Kernel, Pointer, Program, Target
from oarlock.executor.lowering import program as steps

# A thread takes this much work at a time, so that the others can relieve one that falls behind.
GRAIN_CYCLES = 40_000
# With this many tasks for each thread, shares are even to within a few percent.
TASKS_PER_THREAD = 16


def cpu_target(machine: Machine) -> Target:
    """Return what the CPU back end wants from the lowering."""
    parts = functools.partial(_reduction_parts, machine=machine)
    return Target(
        generates_contractions=True,
        scatters_windows=True,
        batches_scalars=False,
        fusion_limit=96,
        reduction_parts=parts,
        alignment=64,
    )


def _reduction_parts(kernel: Kernel, machine: Machine) -> int:
    """Cut a long reduction with few results. The thread count has no say, nor so in the results."""
    results, terms = math.prod(kernel.outer), math.prod(kernel.inner)
    if cycles(kernel, machine) < 2 * LEAST_PARALLEL_CYCLES:
        return 1
    if kernel.is_contraction:
        most = min(terms // 256, 2**16 // results, 16) if terms >= results / 8 else 1
    else:
        # Results that do not fill the lanes of vectors are independent work already.
        axis = vector_axis(kernel, machine)
        across = kernel.outer[axis] if axis is not None and axis < len(kernel.outer) else 1
        most = 1 if results // across >= 16 else min(terms // 64, 2**15 // results, 16)
    return max(n for n in range(1, max(most, 1) + 1) if kernel.inner[0] % n == 0)


def _useful_threads(cost: float) -> int:
    """Each further thread takes the same time to reach, and saves less than the one before."""
    return max(1, int(2 * math.sqrt(cost / LEAST_PARALLEL_CYCLES)))


def render(kernel: Kernel, name: str, machine: Machine, threads: int) -> Rendered:
    """Return the function of a kernel, with tasks for `threads` threads if it is large enough."""
    threads = min(threads, _useful_threads(cycles(kernel, machine)))
    tiling = plan_tiling(kernel, machine, threads) if kernel.is_contraction else None
    if tiling is not None:
        return render_contraction(kernel, name, tiling)
    return render_loops(kernel, name, machine, TASKS_PER_THREAD * threads if threads > 1 else 1)


class Table:
    """A program as the words that `runtime` walks."""

    def __init__(self, program: Program, machine: Machine, threads: int) -> None:
        self.words: list[int] = []
        self.launches: list[tuple[int, steps.Launch]] = []  # Each with its place in `words`.
        self.libraries: list[steps.Library] = []
        self.uses_threads = False
        kernels = program.kernels
        rendered = [render(kernel, f"k{i}", machine, threads) for i, kernel in enumerate(kernels)]
        functions = [each.function for each in rendered]
        if functions:
            self._code = Code(module_text(functions), [each.name for each in functions], machine)
        self._calls: dict[Kernel, tuple[int, int, int, int, int]] = {}
        for kernel, (function, tasks) in zip(kernels, rendered):
            cost = int(cycles(kernel, machine)) + 20
            used = min(threads, tasks, _useful_threads(cost))
            grain = min(math.ceil(tasks * GRAIN_CYCLES / cost), math.ceil(tasks / used))
            self.uses_threads |= used > 1
            self._calls[kernel] = (self._code.addresses[function.name], tasks, grain, used, cost)
        self._add_steps(program.steps)
        self._add(Kind.END)

    def _add(
        self,
        kind: int,
        pointers: Sequence[Pointer] = (),
        target: int = 0,
        count: int = 0,
        grain: int = 0,
        threads: int = 0,
    ) -> int:
        place = len(self.words)
        following = place + Step.POINTERS + 2 * len(pointers)
        self.words += [kind, following, target, min(count, 2**62), grain, threads, 0, 0]
        self.words += [word for pointer in pointers for word in pointer.locate()]
        return place

    def _add_steps(self, block: Sequence[steps.Step]) -> int:
        """Add the steps, and return about how many cycles they take."""
        total = 20
        for step in block:
            if isinstance(step, steps.Launch):
                *call, cost = self._calls[step.kernel]
                self.launches.append((self._add(Kind.LAUNCH, step.pointers, *call), step))
                total += cost
            elif isinstance(step, steps.Library):
                self._add(Kind.CALLBACK, count=len(self.libraries))
                self.libraries.append(step)
            elif isinstance(step, steps.Guard):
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
                back = self._add(Kind.REPEAT, count=self._add_steps(step.body))
                self.words[back + Step.NEXT] = test
                self.words[test + Step.TARGET] = len(self.words)
        return total
