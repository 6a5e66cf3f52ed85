"""Single numbers that a run sends to the host as soon as it has them.

A loss and the failure flag are final long before a training step ends. A tiny kernel in the next
wave writes each to host memory, so the host can read it, and prepare the next step, while the GPU
does the backward pass. A report is one 64-bit store: the run's ticket above the number's bits.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oarlock.executor.lowering import (
    FIRST_INPUT,
    Address,
    Kernel,
    Launch,
    Op,
    Pointer,
    Schedule,
    Step,
    Wave,
    all_steps,
)
from oarlock.executor.lowering.schedule import buffers_of
from oarlock.executor.lowering.views import Buffer
from oarlock.ir import dtypes
from oarlock.ir.sizes import numel

# The words of the table, before the addresses of the inputs.
FLAG, TICKET = 0, 1
# The flag's slot comes first, then those of the first few outputs.
SLOTS = 8
# After about a millisecond, waiting is left to the driver.
MOST_POLLS = 20_000


class Report(NamedTuple):
    """Where a number of one run will arrive."""

    slots: ctypes.Array[ctypes.c_uint64]
    slot: int
    ticket: int

    def read(self) -> bytes | None:
        """Return the number's bytes, padded to four; or None if it is slow, or was overwritten."""
        slots, slot, ticket = self
        for _ in itertools.repeat(None, MOST_POLLS):
            word = slots[slot]
            if word >> 32 == ticket:
                return (word & 0xFFFFFFFF).to_bytes(4, "little")
        return None


def add_reports(schedule: Schedule, table_base: int, slots_base: int) -> list[int]:
    """Add the launches that report, and return the positions of the outputs among them."""

    def add(slot: int, source: Pointer, itemsize: int, matters: Callable[[Step], bool]) -> None:
        steps = schedule.steps
        late = [i for i, step in enumerate(steps) if any(map(matters, all_steps([step])))]
        waves = [step for step in steps[max(late, default=-1) + 1 :] if isinstance(step, Wave)]
        if not waves:
            waves.append(Wave([]))
            steps += waves
        pointers = [source, _word(table_base, TICKET), _word(slots_base, slot)]
        waves[0].launches.append(Launch(_reporter(itemsize), pointers))

    if any(kernel.can_fail for kernel in schedule.kernels):
        add(0, _word(table_base, FLAG), 4, lambda s: isinstance(s, Launch) and s.kernel.can_fail)
    reported = [
        position
        for position, (shape, dtype) in enumerate(schedule.outputs)
        if numel(shape) == 1 and dtype.itemsize <= 4
    ][: SLOTS - 1]
    for slot, position in enumerate(reported, 1):
        base = FIRST_INPUT + len(schedule.inputs) + position
        add(slot, _word(base, 0), schedule.outputs[position].dtype.itemsize, _writer_of(base))
    return reported


def _word(base: int, number: int) -> Pointer:
    return Pointer(Buffer(8, base), 8 * number)


def _writer_of(base: int) -> Callable[[Step], bool]:
    def may_write(step: Step) -> bool:
        if isinstance(step, Launch):
            return any(pointer.locate()[0] == base for pointer in step.stored)
        buffers = [] if isinstance(step, Wave) else buffers_of(step)
        return any(Pointer(buffer).locate()[0] == base for buffer in buffers)

    return may_write


def _reporter(itemsize: int) -> Kernel:
    bits, word = {1: dtypes.uint8, 2: dtypes.int16, 4: dtypes.int32}[itemsize], dtypes.int64
    ops = (
        Op("load", bits, (), Address(0, ())),
        Op("cast", word, (0,)),
        Op("constant", word, (), np.int64(0xFFFFFFFF).tobytes()),
        Op("bitwise_and", word, (1, 2)),
        Op("load", word, (), Address(1, ())),
        Op("bitwise_or", word, (3, 4)),
        Op("store", word, (5,), Address(2, ())),
    )
    return Kernel((), (), ops)
