"""A kernel's function, and its operations at one position of the loops."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.executor.cpu.arithmetic import compute
from oarlock.executor.cpu.elements import (
    cast,
    from_memory,
    memory_element,
    register_element,
    rounded,
    to_memory,
)
from oarlock.executor.cpu.records import Frame
from oarlock.executor.cpu.totals import Total
from oarlock.executor.cpu.writer import Function, Term
from oarlock.executor.lowering import Address, Kernel, Op
from oarlock.executor.lowering.schedule import block_group
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.sizes import Call, Dim, Size

# What each thread may use as it likes during a kernel.
SCRATCH_BYTES = 2**20
# A word with the thread's number follows that.
THREAD_BYTES = SCRATCH_BYTES + 64

_SIZE_OPERATIONS = {"floordiv": "floor_divide", "max": "maximum", "min": "minimum"}


class Rendered(NamedTuple):
    """A kernel as a function that does the tasks ``begin`` to ``end``, out of `tasks`."""

    function: Function
    tasks: Size


class Point(NamedTuple):
    """An index for each axis, and `lanes` positions from there along `axis`."""

    position: Sequence[Term | None]
    axis: int | None = None
    lanes: int = 1
    # At the end of an axis of unknown size: how many lanes lie within it, which is at least one.
    real_lanes: Term | None = None

    @property
    def mask(self) -> Term | None:
        """The lanes that are real, unless all are."""
        return self.real_lanes and self.real_lanes.first_lanes(self.lanes)

    def step(self, strides: Sequence[Size]) -> Size:
        """Return the stride from one lane to the next."""
        return 0 if self.axis is None or self.lanes == 1 else strides[self.axis]


class Body:
    """Writes ``void kernel(bases, arguments, begin, end, scratch)``.

    `arguments` holds a base's number and an offset for each slot, and in a chain it follows the
    number of units in the block. `bases` lies within a `Frame`.
    """

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.kernel = kernel
        self.code = Function(name, "void", "ptr", "ptr", "i64", "i64", "ptr")
        self._bases, arguments, self.begin, self.end, self.scratch = self.code.parameters
        self._arguments, self.code.evaluate = arguments, self._size
        slots = {op.detail.slot for op in kernel.ops if op.name in ("load", "store")}
        self.pointers = []
        for slot in range(len(slots)):
            base, offset = (arguments.offset("i64", 2 * slot + i).load("i64") for i in (0, 1))
            self.pointers.append(self._bases.offset("ptr", base).load("ptr").offset("i8", offset))

    def _size(self, size: Dim) -> Term:
        code = self.code
        terms = [
            functools.reduce(operator.mul, map(self._factor, product), code.integer(scale))
            for product, scale in sorted(size.terms.items())
        ]
        return functools.reduce(operator.add, terms)

    def _factor(self, factor: str) -> Term:
        if isinstance(factor, Call):
            left, right = self.code.integer(factor.left), self.code.integer(factor.right)
            if factor.function == "broadcast":
                return left.equals(1).select(right, left)
            return compute(_SIZE_OPERATIONS[factor.function], dtypes.int64, left, right)
        if block_group(factor):
            return self._arguments.offset("i64", -1).load("i64")
        sizes = self._bases.offset("ptr", Frame.SIZES - Frame.BASES).load("ptr")
        return sizes.offset("i64", int(factor.removeprefix("n"))).load("i64")

    def inner(self, point: Point, totals: dict[int, Total]) -> None:
        """Write the operations of the inner loop, which feed `totals`."""
        values: dict[int, Term] = {}
        for number, op in enumerate(self.kernel.ops[: self.kernel.split]):
            args = [values[arg] for arg in op.args]
            if number in totals:
                totals[number].add(args, point.mask)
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
            if isinstance(step, Dim):
                return first + self._ramp(point.lanes, 1) * step
            return first + self._ramp(point.lanes, step) if step else first
        if name == "load":
            return self._load(op.detail, dtype, args, point)
        if name == "store":
            self._store(op.detail, dtype, args[0], args[1:], point)
            return args[0]
        if name == "check":
            self._fail_when(~args[1], point)
            return args[0]
        source = self.kernel.ops[op.args[-1]].dtype
        if name == "checked_index":
            size, wrap = op.detail
            index = cast(args[0], source, dtypes.int64)
            index = (index < 0).select(index + size, index) if wrap else index
            is_outside = index.apply("icmp uge", size)
            self._fail_when(is_outside, point)
            return is_outside.select(0, index)
        result = cast(args[0], source, dtype) if name == "cast" else compute(name, source, *args)
        return result if name == "where" else rounded(result, dtype)

    def _ramp(self, lanes: int, step: int) -> Term:
        ramp = ", ".join(f"i64 {lane * step}" for lane in range(lanes))
        return Term(self.code, "i64", lanes, f"<{ramp}>")

    def _fail_when(self, test: Term, point: Point) -> None:
        mask = point.mask
        with self.code.when((test if mask is None else test & mask).any()):
            flag = self._bases.offset("i64", Frame.FAILED - Frame.BASES)
            self.code.emit(f"store atomic i64 1, {flag} monotonic, align 8")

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
        lanes: Sequence[Term | int] = range(point.lanes)
        if (
            point.real_lanes is not None
        ):  # The lanes past the end reach the last real element again.
            lanes = [(point.real_lanes - 1).at_most(lane) for lane in range(point.lanes)]
        places = [first.offset(element, lane * step) for lane in lanes]
        if varying is None:
            return places
        return [place.offset(element, varying.lane(lane)) for lane, place in enumerate(places)]

    def _load(self, address: Address, dtype: DType, indices: list[Term], point: Point) -> Term:
        places = self._places(address, dtype, indices, point)
        return self._read(places, dtype, point if point.step(address.strides) != 0 else Point(()))

    def _read(self, places: list[Term], dtype: DType, point: Point) -> Term:
        element = memory_element(dtype)
        if len(places) == 1:
            return from_memory(places[0].load(element, point.lanes, point.mask), dtype)
        return from_memory(self.code.vector([place.load(element) for place in places]), dtype)

    def _store(
        self, address: Address, dtype: DType, value: Term, indices: list[Term], point: Point
    ) -> None:
        places = self._places(address, dtype, indices, point)
        if address.combine != "set":
            value = compute(address.combine, dtype, self._read(places, dtype, point), value)
        stored = to_memory(value, dtype)
        if len(places) == 1:
            places[0].store(stored.spread(point.lanes), point.mask)
        else:
            # Backwards, so that a real lane is written after those that share its place.
            for lane, place in reversed(list(enumerate(places))):
                place.store(stored.lane(lane))
