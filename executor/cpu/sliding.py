"""Depthwise convolutions: sums over a window that slides, with vectors along the channels.

Neighbouring positions are summed together in registers, so that they share the loads of the
weights and of the inputs that their windows have in common.
"""

from __future__ import annotations

import functools
import itertools

from oarlock.executor.cpu.body import SCRATCH_BYTES, Body, Point, Rendered
from oarlock.executor.cpu.costs import vectors_at_once
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.writer import Integer, Term, Variable
from oarlock.executor.lowering import Address, Kernel
from oarlock.ir import dtypes
from oarlock.ir.assumptions import count_of
from oarlock.ir.sizes import Size, ceil_div, exact_quotient, is_known, numel

POSITIONS_TOGETHER = 8
WIDEST_WINDOW = 11
_MOST_TERMS = 1024


def slides(kernel: Kernel) -> bool:
    """Return whether this is a float32 sum of products, with one operand a short, fixed window."""
    names = [op.name for op in kernel.ops[: kernel.split]]
    if names != ["load", "load", "multiply", "reduce"] or len(kernel.outer) < 2:
        return False
    first, second, product, total = kernel.ops[:4]
    channel = len(kernel.outer) - 1
    # Small windows that hardly overlap are bound by memory, which plain loops read in order.
    overlaps = any(x.detail.strides[channel - 1] == x.detail.strides[-1] for x in (first, second))
    return (
        (total.detail, total.dtype, {*product.args}) == ("add", dtypes.float32, {0, 1})
        and total.args == (2,)
        and kernel.uncut_length is None
        and is_known(kernel.sizes[channel:])
        and kernel.outer[channel] * POSITIONS_TOGETHER * 4 <= SCRATCH_BYTES
        and kernel.inner[-1] <= WIDEST_WINDOW
        and (0 if overlaps else 9) < numel(kernel.inner) <= _MOST_TERMS
        and all(load.detail.strides[channel] == 1 for load in (first, second))
        and (first.detail.strides[channel - 1] == 0) != (second.detail.strides[channel - 1] == 0)
    )


def render_sliding(kernel: Kernel, name: str, machine: Machine, wanted_tasks: int) -> Rendered:
    """Return the function of a kernel that `slides`, in about `wanted_tasks` tasks or more."""
    return _Sliding(kernel, name, machine).render(wanted_tasks)


class _Sliding:
    def __init__(self, kernel: Kernel, name: str, machine: Machine) -> None:
        self.kernel, self.body = kernel, Body(kernel, name)
        self.code, self.lanes = self.body.code, machine.vector_bytes // 4
        self.along = len(kernel.outer) - 2
        self.channels = int(kernel.outer[-1])
        operands = [op.detail for op in kernel.ops[:2]]
        self.x, self.weight = operands if operands[1].strides[self.along] == 0 else operands[::-1]
        self.together = min(POSITIONS_TOGETHER, machine.registers - int(kernel.inner[-1]) - 1)

    def render(self, wanted_tasks: int) -> Rendered:
        code, together = self.code, self.together
        *leading, width, _ = self.kernel.outer
        # A task is a row or, if rows are few, one tile of a row.
        is_by_rows = count_of(leading) >= wanted_tasks
        task_sizes = [*leading, 1 if is_by_rows else ceil_div(width, together)]
        whole, rest = width - width % together, width % together
        with code.loop(self.body.begin, self.body.end) as task:
            *row, tile = code.unravel(task, task_sizes)
            start: Integer = 0 if is_by_rows else tile * together
            stop: Integer = whole if is_by_rows else (tile * together + together).at_most(whole)
            with code.loop(start, stop, together) as first:
                self._tile(row, first, together)
            if rest != 0:
                count = rest if isinstance(rest, int) else 1
                with (
                    code.when(tile.equals(task_sizes[-1] - 1)),
                    code.loop(whole, width, count) as first,
                ):
                    self._tile(row, first, count)
        return Rendered(code, numel(task_sizes))

    def _runs(self, lanes: int) -> list[tuple[int, int, int]]:
        """Return the start, the stop and the width of the whole vectors, and of a narrower one."""
        whole = self.channels - self.channels % lanes
        runs = (0, whole, lanes), (whole, self.channels, self.channels - whole)
        return [run for run in runs if run[0] < run[1]]

    def _tile(self, row: list[Term], first: Term, count: int) -> None:
        """Put the sums of `count` positions in the scratch space, and finish them from there."""
        code, strip = self.code, self.body.scratch
        for start, stop, lanes in self._runs(self.lanes):
            with code.loop(start, stop, lanes) as channel:
                for number, total in enumerate(self._sums([*row, first, channel], count, lanes)):
                    strip.offset("float", channel + number * self.channels).store(total)
        with code.loop(0, count) as place:
            for start, stop, lanes in self._runs(self.lanes * vectors_at_once(self.kernel.ops)):
                with code.loop(start, stop, lanes) as channel:
                    total = strip.offset("float", channel + place * self.channels).load(
                        "float", lanes
                    )
                    point = Point([*row, first + place, channel], self.along + 1, lanes)
                    self.body.outer(point, {self.kernel.split - 1: total})

    def _sums(self, position: list[Term], count: int, lanes: int) -> list[Term]:
        code, (*rows, taps) = self.code, self.kernel.inner
        sums = [Variable(code.constant("float", 0, lanes)) for _ in range(count)]
        step, spacing = self.x.strides[self.along], self.x.strides[-1]
        # Along the inputs, so that few are in registers at once. Each sum takes its taps in order.
        slope = exact_quotient(step, spacing)
        slope = slope if isinstance(slope, int) else 0
        pairs = itertools.product(range(count), range(int(taps)))
        with code.loops(rows) as indices:
            x, weight = (self._at(each, [*position, *indices]) for each in (self.x, self.weight))

            @functools.cache
            def load(is_weight: bool, offset: Size) -> Term:
                return (weight if is_weight else x).offset("float", offset).load("float", lanes)

            for number, tap in sorted(pairs, key=lambda pair: pair[0] * slope + pair[1]):
                factor = load(True, tap * self.weight.strides[-1])
                total = sums[number].get()
                sums[number].set(
                    load(False, number * step + tap * spacing).times_plus(factor, total)
                )
        return [total.get() for total in sums]

    def _at(self, address: Address, position: list[Term]) -> Term:
        return self.body.pointers[address.slot].offset(
            "float", self.code.dot(position, address.strides)
        )
