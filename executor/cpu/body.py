"""A kernel's function, and its operations at one position of the loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oarlock.executor.cpu.arithmetic import compute
from oarlock.executor.cpu.elements import (
    cast,
    from_memory,
    memory_element,
    register_element,
    rounded,
    to_memory,
)
from oarlock.executor.cpu.writer import Function, Term, align
from oarlock.executor.lowering import Address, Kernel, Op
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType

# What each thread may use as it likes during a kernel.
SCRATCH_BYTES = 2**20
# A float32 total of more terms than this is kept in float64.
LONGEST_FLOAT32_SUM = 4096


class Rendered(NamedTuple):
    """A kernel as a function that does the tasks ``begin`` to ``end``, out of `tasks`."""

    function: Function
    tasks: int


class Point(NamedTuple):
    """An index for each axis, and `lanes` positions from there along `axis`."""

    position: Sequence[Term | None]
    axis: int | None = None
    lanes: int = 1

    def step(self, strides: Sequence[int]) -> int:
        """Return the stride from one lane to the next."""
        return 0 if self.axis is None or self.lanes == 1 else strides[self.axis]


class Body:
    """Writes ``void kernel(bases, arguments, begin, end, scratch)``.

    `arguments` holds a base's number and an offset for each slot. The word before `bases` is the
    failure flag.
    """

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.kernel = kernel
        self.code = Function(name, "void", "ptr", "ptr", "i64", "i64", "ptr")
        self._bases, arguments, self.begin, self.end, self.scratch = self.code.parameters
        slots = {op.detail.slot for op in kernel.ops if op.name in ("load", "store")}
        self.pointers = []
        for slot in range(len(slots)):
            base, offset = (arguments.offset("i64", 2 * slot + i).load("i64") for i in (0, 1))
            self.pointers.append(self._bases.offset("ptr", base).load("ptr").offset("i8", offset))

    def inner(self, point: Point, totals: dict[int, Total]) -> None:
        """Write the operations of the inner loop, which feed `totals`."""
        values: dict[int, Term] = {}
        for number, op in enumerate(self.kernel.ops[: self.kernel.split]):
            args = [values[arg] for arg in op.args]
            if number in totals:
                totals[number].add(args)
                if op.name == "scan":
                    values[number] = totals[number].result()
            else:
                values[number] = self._evaluate(op, args, point)

    def outer(self, point: Point, reduced: dict[int, Term]) -> None:
        """Write the operations after the inner loop, given the results of its reductions."""
        values = dict(reduced)
        for number, op in enumerate(self.kernel.ops[self.kernel.split :], self.kernel.split):
            values[number] = self._evaluate(op, [values[arg] for arg in op.args], point)

    def _evaluate(self, op: Op, args: list[Term], point: Point) -> Term:
        name, dtype = op.name, op.dtype
        if name == "constant":
            return self.code.constant(register_element(dtype), op.number)
        if name == "index":
            offset, strides = op.detail
            first = self.code.dot(point.position, strides) + offset
            step = point.step(strides)
            ramp = ", ".join(f"i64 {lane * step}" for lane in range(point.lanes))
            return first + Term(self.code, "i64", point.lanes, f"<{ramp}>") if step else first
        if name == "load":
            return self._load(op.detail, dtype, args, point)
        if name == "store":
            self._store(op.detail, dtype, args[0], args[1:], point)
            return args[0]
        if name == "check":
            self._fail_when(~args[1])
            return args[0]
        source = self.kernel.ops[op.args[-1]].dtype
        if name == "checked_index":
            size, wrap = op.detail
            index = cast(args[0], source, dtypes.int64)
            index = (index < 0).select(index + size, index) if wrap else index
            is_outside = index.apply("icmp uge", size)
            self._fail_when(is_outside)
            return is_outside.select(0, index)
        result = cast(args[0], source, dtype) if name == "cast" else compute(name, source, *args)
        return result if name == "where" else rounded(result, dtype)

    def _fail_when(self, test: Term) -> None:
        with self.code.when(test.any()):
            self.code.emit(
                f"store atomic i64 1, {self._bases.offset('i64', -1)} monotonic, align 8"
            )

    def _places(
        self, address: Address, dtype: DType, indices: list[Term], point: Point
    ) -> list[Term]:
        """Return one pointer if the lanes are side by side or all the same, else one for each."""
        element, step = memory_element(dtype), point.step(address.strides)
        offset = self.code.dot(point.position, address.strides)
        varying = None
        for index, (stride, size) in zip(indices, address.lookups):
            part = index.at_least(0).at_most(size - 1) * stride
            if part.lanes == 1:
                offset = offset + part
            else:
                varying = part if varying is None else varying + part
        first = self.pointers[address.slot].offset(element, offset)
        if varying is None and step in (0, 1):
            return [first]
        places = [first.offset(element, lane * step) for lane in range(point.lanes)]
        if varying is None:
            return places
        return [place.offset(element, varying.lane(lane)) for lane, place in enumerate(places)]

    def _load(self, address: Address, dtype: DType, indices: list[Term], point: Point) -> Term:
        places = self._places(address, dtype, indices, point)
        return self._read(places, dtype, point.lanes if point.step(address.strides) else 1)

    def _read(self, places: list[Term], dtype: DType, lanes: int) -> Term:
        element = memory_element(dtype)
        if len(places) == 1:
            return from_memory(places[0].load(element, lanes), dtype)
        return from_memory(self.code.vector([place.load(element) for place in places]), dtype)

    def _store(
        self, address: Address, dtype: DType, value: Term, indices: list[Term], point: Point
    ) -> None:
        places = self._places(address, dtype, indices, point)
        if address.combine != "set":
            value = compute(address.combine, dtype, self._read(places, dtype, point.lanes), value)
        stored = to_memory(value, dtype)
        if len(places) == 1:
            places[0].store(stored.spread(point.lanes))
        else:
            for lane, place in enumerate(places):
                place.store(stored.lane(lane))


class Total:
    """The running result of a reduction or a scan, for each of some lanes.

    Its state is one value or, for argmax and argmin, a value and its index.
    """

    def __init__(
        self, body: Body, number: int, lanes: int, terms: int, at: Term | None = None
    ) -> None:
        """Keep it `at` a place with room for `BYTES_PER_LANE`, or else in registers."""
        self._code, self._lanes = body.code, lanes
        self._op = op = body.kernel.ops[number]
        self._source = body.kernel.ops[op.args[0]].dtype
        self._dtype = dtypes.float32 if self._source.is_narrow else self._source
        is_sum = op.name == "reduce" and op.detail == "add"
        if is_sum and self._dtype is dtypes.float32 and terms > LONGEST_FLOAT32_SUM:
            self._dtype = dtypes.float64
        self._kinds = [self._dtype, dtypes.int64][: len(op.args)]
        self._places = [
            at.offset("i64", lanes * i) if at else self._code.allocate(self._type(kind))
            for i, kind in enumerate(self._kinds)
        ]

    def _type(self, dtype: DType) -> str:
        return self._code.constant(memory_element(dtype), 0, self._lanes).type

    def clear(self) -> None:
        """Start from the value that changes no result."""
        starts = (_identity(self._op.detail, self._dtype), 2**63 - 1)
        kinds = zip(self._kinds, starts)
        self._write([self._code.constant(register_element(kind), start) for kind, start in kinds])

    def add(self, args: list[Term]) -> None:
        """Take in one more term for each lane."""
        self._write(
            self._combine(self._read(), [cast(args[0], self._source, self._dtype), *args[1:]])
        )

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

    def _combine(self, old: list[Term], new: list[Term]) -> list[Term]:
        if len(old) == 1:
            return [compute(self._op.detail, self._dtype, old[0], new[0])]
        best, value = align(old[0], new[0])
        low, high = (best, value) if self._op.detail == "argmax" else (value, best)
        wins, ties = compute("less", self._dtype, low, high), best.equals(value)
        if best.is_float:
            wins |= value.is_nan() & ~best.is_nan()
            ties |= value.is_nan() & best.is_nan()
        wins |= ties & (new[1] < old[1])
        return [wins.select(value, best), wins.select(new[1], old[1])]

    def _finish(self, state: list[Term]) -> Term:
        return rounded(cast(state[-1], self._kinds[-1], self._op.dtype), self._op.dtype)


BYTES_PER_LANE = 16


def _identity(combine: str, dtype: DType) -> float:
    if combine in ("add", "multiply"):
        return combine == "multiply"
    grows = combine in ("maximum", "argmax")
    if dtype.kind == "float":
        return -math.inf if grows else math.inf
    if dtype.kind == "bool":
        return not grows
    limits = np.iinfo(dtype.numpy)
    return limits.min if grows else limits.max
