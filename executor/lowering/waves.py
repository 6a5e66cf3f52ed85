"""Ordering steps by their depth in the dependency graph, so that small kernels share a launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from oarlock.executor.lowering.fusion import Task
from oarlock.executor.lowering.schedule import Extern, Launch, Step, StopIfFailed, Wave
from oarlock.ir.assumptions import count_of

# A kernel of this many elements fills a GPU alone. Running it early would only cost memory.
LARGE = 2**22


def in_waves(steps: Mapping[Task, Sequence[Step]]) -> list[Step]:
    """Return the steps of tasks that are in order, each small one as early as it can run."""
    levels: list[list[Step]] = []
    done: dict[Task, int] = {}  # The first level that may use the task's results.
    for task, own in steps.items():
        level = max((done[earlier] for earlier in task.before), default=0)
        if any(map(_is_large, own)):
            level = len(levels)
        for step in own:
            if level == len(levels):
                levels.append([])
            levels[level].append(step)
            level += not isinstance(step, StopIfFailed)
        done[task] = level
    ordered: list[Step] = []
    for together in levels:
        launches = [step for step in together if isinstance(step, Launch)]
        ordered += [step for step in together if isinstance(step, StopIfFailed)]
        ordered += [Wave(launches)] if launches else []
        ordered += [step for step in together if not isinstance(step, (StopIfFailed, Launch))]
    return ordered


def _is_large(step: Step) -> bool:
    if not isinstance(step, Launch):
        return isinstance(step, Extern)
    kernel = step.kernel
    return count_of(kernel.outer if kernel.is_contraction else kernel.sizes) >= LARGE
