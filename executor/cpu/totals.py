"""The running results of reductions and scans."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.executor.cpu.arithmetic import compute
from oarlock.executor.cpu.elements import (
    cast,
    from_memory,
    memory_element,
    register_element,
    rounded,
    to_memory,
)
from oarlock.executor.cpu.writer import Function, Term, align, type_name
from oarlock.executor.lowering import Kernel
from oarlock.executor.lowering.schedule import LONGEST_FLOAT32_SUM, identity_of
from oarlock.executor.lowering.views import dense_strides
from oarlock.ir import dtypes
from oarlock.ir.assumptions import surely_at_most
from oarlock.ir.sizes import Size, numel

# The room that a total needs in memory: a value and an index.
BYTES_PER_LANE = 16


class Total:
    """The running result of a reduction or a scan, for each of some lanes.

    Its state is one value or, for argmax and argmin, a value and its index.
    """

    def __init__(
        self,
        code: Function,
        kernel: Kernel,
        number: int,
        lanes: int,
        terms: Size,
        is_in_order: bool,
    ) -> None:
        self._code, self._lanes = code, lanes
        self._op = op = kernel.ops[number]
        self._source = kernel.ops[op.args[0]].dtype
        self._dtype = dtypes.float32 if self._source.is_narrow else self._source
        # A running sum shows every partial total, so it cannot afford to drift at any length.
        is_long = op.name == "scan" or not surely_at_most(terms, LONGEST_FLOAT32_SUM)
        if op.detail == "add" and self._dtype is dtypes.float32 and is_long:
            self._dtype = dtypes.float64
        index = dtypes.int32 if len(op.args) == 1 or numel(kernel.inner) < 2**31 else dtypes.int64
        self._kinds = [self._dtype, index][: len(op.args)]
        # If each lane meets its indices in rising order, a tie needs no comparing of them.
        last, rank = kernel.ops[op.args[-1]], len(kernel.outer)
        rising = dense_strides(kernel.inner)
        self._is_rising = is_in_order and last.name == "index" and last.detail[1][rank:] == rising
        self._places = [code.allocate(type_name(memory_element(k), lanes)) for k in self._kinds]

    def save(self, row: Term, length: Size, index: Term) -> None:
        """Put the state at `index` of a row, which has `BYTES_PER_LANE` for `length` lanes."""
        self._copy(self._places, self._in_row(row, length, index))

    def restore(self, row: Term, length: Size, index: Term) -> None:
        """Take back what `save` put there."""
        self._copy(self._in_row(row, length, index), self._places)

    def _in_row(self, row: Term, length: Size, index: Term) -> list[Term]:
        arrays = [row.offset("i64", length * i) for i in range(len(self._kinds))]
        return [at.offset(memory_element(kind), index) for at, kind in zip(arrays, self._kinds)]

    def _copy(self, sources: list[Term], targets: list[Term]) -> None:
        for source, target, kind in zip(sources, targets, self._kinds):
            target.store(source.load(memory_element(kind), self._lanes))

    def clear(self) -> None:
        """Start from the value that changes no result."""
        starts = (identity_of(self._op.detail, self._dtype), 0)
        kinds = zip(self._kinds, starts)
        self._write([self._code.constant(register_element(kind), start) for kind, start in kinds])

    def add(self, args: list[Term], mask: Term | None) -> None:
        """Take in one more term for each lane, or for those within `mask`."""
        pairs = zip(args, (self._source, dtypes.int64), self._kinds)
        new = [cast(arg, source, kind) for arg, source, kind in pairs]
        old = self._read()
        new = self._combine(old, new, self._is_rising)
        self._write(new if mask is None else list(map(mask.select, new, old)))

    def result(self) -> Term:
        """Return the result for each lane."""
        return self._finish(self._read())

    def merged(self, others: Sequence[Total]) -> Term:
        """Return the one result for all lanes of this total and of `others`."""
        pending = [total._read() for total in (self, *others)]
        state = None
        while pending:
            part = pending.pop()
            lanes = part[0].lanes
            if lanes == 1:
                state = part if state is None else self._combine(state, part)
                continue
            half = lanes // 2
            low, high = ([v.shuffle(range(i, i + half)) for v in part] for i in (0, half))
            pending.append(self._combine(low, high))
            if lanes % 2:
                pending.append([value.lane(lanes - 1) for value in part])
        assert state is not None
        return self._finish(state)

    def _read(self) -> list[Term]:
        pairs = zip(self._places, self._kinds)
        return [from_memory(at.load(memory_element(kind), self._lanes), kind) for at, kind in pairs]

    def _write(self, state: list[Term]) -> None:
        for place, kind, value in zip(self._places, self._kinds, state):
            place.store(to_memory(value, kind).spread(self._lanes))

    def _combine(self, old: list[Term], new: list[Term], is_later: bool = False) -> list[Term]:
        if len(old) == 1:
            return [compute(self._op.detail, self._dtype, old[0], new[0])]
        best, value = align(old[0], new[0])
        low, high = (best, value) if self._op.detail == "argmax" else (value, best)
        if best.is_float:
            wins = low.apply("fcmp ult", high) & ~best.is_nan()
        else:
            wins = compute("less", self._dtype, low, high)
        if not is_later:
            ties = best.equals(value)
            ties = ties | (value.is_nan() & best.is_nan()) if best.is_float else ties
            wins |= ties & (new[1] < old[1])
        return [wins.select(value, best), wins.select(new[1], old[1])]

    def _finish(self, state: list[Term]) -> Term:
        return rounded(cast(state[-1], self._kinds[-1], self._op.dtype), self._op.dtype)
