"""A kernel's operations as CUDA C.

A thread takes a few positions at a time, so each value is a short array. All loads come first and
all stores last: the compiler cannot tell that buffers differ, and would wait for each in turn.
"""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.executor.lowering import Address, Kernel, Op
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.sizes import Shape, Size, exact_quotient, numel

# Every block has this many threads, so that any kernels can share a launch.
THREADS = 256

_IN_MEMORY = {
    dtypes.bool_: "u8",
    dtypes.uint8: "u8",
    dtypes.int8: "i8",
    dtypes.int16: "short",
    dtypes.int32: "int",
    dtypes.int64: "i64",
    dtypes.float16: "Half",
    dtypes.bfloat16: "BFloat16",
    dtypes.float32: "float",
    dtypes.float64: "double",
}


class Rendered(NamedTuple):
    """The statements of a function of ``table, words, block, shared, is_guarded``."""

    text: str
    blocks: Size
    shared_bytes: int
    numbers: Shape  # These follow the pointers in `words`.


def memory_type(dtype: DType) -> str:
    """Return the C type in which `dtype` is stored."""
    return _IN_MEMORY[dtype]


def register_type(dtype: DType) -> str:
    """Return the C type in which `dtype` is computed."""
    if dtype.itemsize >= 4:
        return _IN_MEMORY[dtype]
    return dtype.kind  # C has the same three names.


def rounded(value: str, dtype: DType) -> str:
    """Return a C expression rounded or wrapped to `dtype`, if its register is wider."""
    if dtype.itemsize >= 4 or dtype is dtypes.bool_:
        return value
    return f"{register_type(dtype)}({_IN_MEMORY[dtype]}({value}))"


def literal(value: float, dtype: DType) -> str:
    """Return a number of `dtype` as a C expression, by its bits."""
    if dtype is dtypes.float64:
        return f"__longlong_as_double({np.float64(value).view(np.uint64):#x}ULL)"
    if dtype.kind == "float":
        return f"__uint_as_float({np.float32(value).view(np.uint32):#x}u)"
    return f"{register_type(dtype)}({int(value) % 2**64:#x}ULL)"


def combiner(name: str) -> str:
    """Return a C++ function object for a binary operation."""
    return f"[](auto x, auto y) {{ return op::{name}(x, y); }}"


class Body:
    """Writes one kernel. If it `is_generic`, known sizes are arguments too, and not text."""

    def __init__(self, kernel: Kernel, is_generic: bool = False) -> None:
        self.kernel = kernel
        self._is_generic = is_generic
        self._lines: list[str] = []
        self._numbers: list[Size] = []
        # For each axis and each value, its element at the position in hand.
        self.position = ["0"] * len(kernel.sizes)
        self.values = [""] * len(kernel.ops)
        # The axis along which the positions in hand are neighbours, if they are.
        self._run_axis: int | None = None
        # If set, a test of a scatter's indices: only one thread passes it, and needs no atomics.
        self.ownership = ""
        accesses = [op for op in kernel.ops if op.name in ("load", "store")]
        self._slots = {op.detail.slot: _IN_MEMORY[op.dtype] for op in accesses}
        reaches = [kernel.points, *(_reach(op.detail, kernel.sizes) for op in accesses)]
        # GPUs have no 64-bit integer arithmetic of their own. The margin is for idle threads.
        signed, unsigned = (
            ("int", "unsigned") if all(n < 2**30 for n in reaches) else ("i64", "u64")
        )
        self.add(f"typedef {signed} Index; typedef {unsigned} Count;")
        for slot, element in self._slots.items():
            self.add(f"{element}* const p{slot} = locate<{element}>(table, words[{slot}]);")
        self.add("await_earlier_kernels();")
        self.add("const bool may_store = !is_guarded || !table[0];")

    def finish(self, blocks: Size, shared_bytes: int = 0) -> Rendered:
        """Return the kernel as it has been written."""
        return Rendered("\n".join(self._lines), blocks, shared_bytes, tuple(self._numbers))

    def add(self, line: str) -> None:
        """Add a line of C."""
        self._lines.append(f"  {line}")

    @contextlib.contextmanager
    def nested(self, head: str, pragma: str = "") -> Iterator[None]:
        """Put what is added meanwhile in braces, after `head`."""
        if pragma:
            self.add(f"#pragma {pragma}")
        self.add(head + " {")
        start = len(self._lines)
        yield
        self._lines[start:] = [f"  {line}" for line in self._lines[start:]]
        self.add("}")

    def each(self, count: int) -> contextlib.AbstractContextManager[None]:
        """Repeat what is added meanwhile for each of a thread's positions ``u``."""
        return self.nested(f"for (int u = 0; u < {count}; ++u)", "unroll")

    def number(self, value: Size, type_name: str = "Index") -> str:
        """Return an expression for a size, a stride or an offset."""
        if not self._is_generic and isinstance(value, int):
            return f"{type_name}({value})"
        # In generic code, two numbers that happen to be equal must not share a word.
        if self._is_generic or value not in self._numbers:
            self._numbers.append(value)
        place = len(self._numbers) - 1 if self._is_generic else self._numbers.index(value)
        return f"{type_name}(words[{len(self._slots) + place}])"

    def count(self, axes: Iterable[int]) -> str:
        """Return an expression for the number of positions on these axes."""
        return self.number(numel(self.kernel.sizes[axis] for axis in axes), "Count")

    def terms(self, part: str) -> str:
        """Return an expression for the number of inner positions, in this part of a reduction."""
        kernel = self.kernel
        whole = self.count(range(len(kernel.outer), len(kernel.sizes)))
        if kernel.uncut_length is None:
            return whole
        total = self.number(kernel.uncut_length * numel(kernel.inner[1:]), "Count")
        return f"op::minimum({whole}, Count({total} - Count({part}) * {whole}))"

    def unravel(self, flat: str, axes: Sequence[int]) -> dict[int, str]:
        """Return the index on each of `axes` of the position that is `flat` in row-major order."""
        indices = {}
        for axis in reversed(axes[1:]):
            size = self.count([axis])
            indices[axis], flat = f"Index({flat} % {size})", f"{flat} / {size}"
        return indices | dict.fromkeys(axes[:1], f"Index({flat})")

    def dot(self, indices: Mapping[int, str], strides: Shape) -> str:
        """Return the sum of each index times its axis's stride."""
        terms = [
            index if strides[axis] == 1 else f"{index} * {self.number(strides[axis])}"
            for axis, index in indices.items()
            if strides[axis] != 0
        ]
        return " + ".join(terms) or "0"

    def place(
        self, live: str, count: int, ranges: Sequence[tuple[str, Sequence[int]]], test: str = "true"
    ) -> None:
        """Choose `count` positions: each range is a flat index, in terms of ``u``, and its axes.

        The array `live` tells which are real and pass `test`. The others are safe to load from.
        """
        axes = [axis for _, each in ranges for axis in each]
        self.add(f"bool {live}[{count}];" + "".join(f" Index i{axis}[{count}];" for axis in axes))
        with self.each(count):
            self.add(f"{live}[u] = {test};")
            for number, (flat, each) in enumerate(ranges):
                self.add(f"Count flat{number} = {flat};")
                self.add(
                    f"if (flat{number} >= {self.count(each)}) flat{number} = 0, {live}[u] = false;"
                )
                for axis, index in self.unravel(f"flat{number}", each).items():
                    self.add(f"i{axis}[u] = {index};")
                    self.position[axis] = f"i{axis}[{'u' if count > 1 else 0}]"

    def has_runs(self, numbers: range, axis: int, count: int, aligned: Container[int]) -> bool:
        """Return whether these operations can move `count` neighbours on an axis as one."""

        def suits(op: Op) -> bool:
            step, others = op.detail.strides[axis], op.detail.strides[:axis]
            if op.name == "load" and (step == 0 or step == 1 and op.args):
                return True
            is_plain = step == 1 and op.detail.combine == "set" and not op.detail.lookups
            is_even = all(exact_quotient(stride, count) is not None for stride in others)
            return is_plain and is_even and op.detail.slot in aligned

        accesses = (op for n in numbers if (op := self.kernel.ops[n]).name in ("load", "store"))
        fits = exact_quotient(self.kernel.sizes[axis], count) is not None
        return fits and bool(aligned) and all(map(suits, accesses))

    @contextlib.contextmanager
    def in_run(
        self, count: int, flat: str, axes: Sequence[int], test: str = "true"
    ) -> Iterator[None]:
        """Like `place` for ``live``, with `count` neighbours from `flat` on, if it `has_runs`."""
        self.place("is_run", 1, [(flat, axes)], test)
        self.add(f"const bool live[{count}] = {{{', '.join(['is_run[0]'] * count)}}};")
        self._run_axis = axes[-1]
        self.position[axes[-1]] = f"({self.position[axes[-1]]} + u)"
        yield
        self._run_axis = None

    def _is_in_run(self, op: Op) -> bool:
        is_access = op.is_plain_load or op.name == "store"
        return self._run_axis is not None and is_access and op.detail.strides[self._run_axis] == 1

    def _run(self, number: int, count: int) -> str:
        """Return the memory of a whole run of an access."""
        return f"run_at<{count}>([&](int u) -> auto& {{ return {self.element(number)}; }}(0))"

    def load(self, numbers: range, count: int, given: Mapping[int, str] | None = None) -> None:
        """Declare the values of these operations, and load those that depend on no other.

        `given` has the expressions of loads that are at hand already.
        """
        ops, given = self.kernel.ops, dict(given or {})
        for number in numbers:
            if ops[number].name != "store":
                self.add(f"{register_type(ops[number].dtype)} v{number}[{count}];")
                self.values[number] = f"v{number}[u]"
            if ops[number].name == "load" and self._is_in_run(ops[number]):
                self.add(f"const auto run{number} = {self._run(number, count)};")
                given[number] = f"run{number}.at[u]"
        with self.each(count):
            for number in numbers:
                if ops[number].is_plain_load:
                    self.add(f"v{number}[u] = {given.get(number) or self.element(number)};")

    def compute(self, numbers: range, count: int, live: str, given: Mapping[int, str]) -> None:
        """Finish what `load` began. `given` has the expressions of reductions and scans."""
        ops = self.kernel.ops
        with self.each(count):
            for number in numbers:
                op = ops[number]
                if op.name != "store" and not op.is_plain_load:
                    value = given.get(number) or self._evaluate(op, number, f"{live}[u]")
                    if op.name not in ("constant", "load", "where"):
                        value = rounded(value, op.dtype)
                    self.add(f"v{number}[u] = {value};")
        stores = [number for number in numbers if ops[number].name == "store"]
        if self._run_axis is None:
            with self.each(count), self.nested(f"if ({live}[u] && may_store)"):
                for number in stores:
                    self._store(ops[number], number)
            return
        for number in stores:
            self.add(f"Run<{_IN_MEMORY[ops[number].dtype]}, {count}> run{number};")
            with self.each(count):
                self.add(f"run{number}.at[u] = {self.values[ops[number].args[0]]};")
            self.add(f"if ({live}[0] && may_store) {self._run(number, count)} = run{number};")

    def _indices(self, number: int) -> dict[int, str]:
        rank = len(self.kernel.sizes if number < self.kernel.split else self.kernel.outer)
        return dict(enumerate(self.position[:rank]))

    def element(self, number: int) -> str:
        """Return the element that a load or a store reaches at the position in hand."""
        op = self.kernel.ops[number]
        address: Address = op.detail
        offset = self.dot(self._indices(number), address.strides)
        for arg, (stride, size) in zip(op.args[op.name == "store" :], address.lookups):
            offset += f" + clamped({self.values[arg]}, {self.number(size)}) * {self.number(stride)}"
        return f"p{address.slot}[{offset}]"

    def _evaluate(self, op: Op, number: int, live: str) -> str:
        args = [self.values[arg] for arg in op.args]
        if op.name == "constant":
            return literal(op.number, op.dtype)
        if op.name == "load":
            return self.element(number)
        if op.name == "index":
            offset, strides = op.detail
            terms = [
                f"{index} * {self.number(strides[axis], 'i64')}"
                for axis, index in self._indices(number).items()
                if strides[axis] != 0
            ]
            return " + ".join([self.number(offset, "i64"), *terms])
        if op.name == "check":
            self.add(f"if ({live} && !{args[1]}) table[0] = 1;")
            return args[0]
        if op.name == "checked_index":
            size, index = self.number(op.detail[0], "i64"), self.values[number]
            wrapped = f" + (i64({args[0]}) < 0 ? {size} : 0)" if op.detail[1] else ""
            self.add(f"{index} = i64({args[0]}){wrapped};")
            self.add(f"if ({live} && u64({index}) >= u64({size})) table[0] = 1;")
            return f"u64({index}) < u64({size}) ? {index} : 0"
        to = f"<{register_type(op.dtype)}>" if op.name == "cast" else ""
        return f"op::{op.name}{to}({', '.join(args)})"

    def _store(self, op: Op, number: int) -> None:
        element, value = self.element(number), self.values[op.args[0]]
        combine = op.detail.combine
        if combine == "set":
            self.add(f"{element} = {value};")
        elif self.ownership:
            lookups = zip(op.args[1:], op.detail.lookups)
            rows = (f"clamped({self.values[arg]}, {self.number(n)})" for arg, (_, n) in lookups)
            with self.nested(f"if (Count({' + '.join(rows) or 0}) {self.ownership})"):
                self.add(f"{element} = op::{combine}({element}, {value});")
        elif combine == "add" and op.dtype in (dtypes.float32, dtypes.float64, dtypes.int32):
            self.add(f"atomicAdd(&{element}, {value});")
        elif combine == "add" and op.dtype is dtypes.int64:
            self.add(f"atomicAdd((u64*)&{element}, u64({value}));")
        elif combine == "maximum" and op.dtype in (dtypes.int32, dtypes.int64):
            self.add(f"atomicMax(&{element}, {value});")
        else:
            self.add(f"combine_atomically(&{element}, {value}, {combiner(combine)});")


def _reach(address: Address, sizes: Shape) -> Size:
    """Return how many elements from its pointer an access can be."""
    spans = [*zip(address.strides, sizes), *address.lookups]
    return sum((-stride if stride < 0 else stride) * (size - 1) for stride, size in spans)
