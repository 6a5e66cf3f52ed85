"""Writing LLVM IR as text, with Python's operators for arithmetic and `with` for control flow."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Union

from oarlock.ir.sizes import Dim, Size

Operand = Union["Term", Size, float]
# An i64: a term, a number, or an expression in the sizes of a call.
Integer = Union["Term", Size]

BYTES = {"i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8, "ptr": 8}
_SUFFIXES = {"float": "f32", "double": "f64"}


def type_name(element: str, lanes: int) -> str:
    """Return the name of a scalar type, or of a vector of them."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Term:
    """A scalar or a vector. In an operation, a number or a scalar is repeated to fit a vector.

    Integer operators are the signed ones, and float comparisons are false for NaN.
    """

    __slots__ = ("code", "element", "lanes", "text")

    def __init__(self, code: Function, element: str, lanes: int, text: str) -> None:
        self.code, self.element, self.lanes, self.text = code, element, lanes, text

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def type(self) -> str:
        """The LLVM type."""
        return type_name(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        """Whether the elements are floats."""
        return self.element in _SUFFIXES

    def like(self, number: float) -> Term:
        """Return a constant of this type."""
        return self.code.constant(self.element, number, self.lanes)

    def spread(self, lanes: int) -> Term:
        """Return this with `lanes` lanes; a scalar is repeated."""
        if self.lanes == lanes:
            return self
        if self.text[0] != "%":
            return Term(self.code, self.element, lanes, f"splat ({self})")
        text = f"insertelement <1 x {self.element}> poison, {self}, i32 0"
        one = self.code.value(self.element, 1, text).text
        kind, mask = f"<1 x {self.element}>", f"<{lanes} x i32> zeroinitializer"
        text = f"shufflevector {kind} {one}, {kind} poison, {mask}"
        return self.code.value(self.element, lanes, text)

    def apply(self, instruction: str, other: Operand) -> Term:
        """Return the result of a binary instruction."""
        a, b = align(self, other)
        element = "i1" if "cmp" in instruction else a.element
        return self.code.value(element, a.lanes, f"{instruction} {a}, {b.text}")

    def _either(self, for_floats: str, for_integers: str, other: Operand) -> Term:
        return self.apply(for_floats if self.is_float else for_integers, other)

    def __add__(self, other: Operand) -> Term:
        return self._either("fadd", "add", other)

    def __sub__(self, other: Operand) -> Term:
        return self._either("fsub", "sub", other)

    def __rsub__(self, other: Size | float) -> Term:
        return align(other, self)[0] - self

    def __mul__(self, other: Operand) -> Term:
        return self._either("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("fdiv", other)

    def __neg__(self) -> Term:
        return (
            self.code.value(self.element, self.lanes, f"fneg {self}") if self.is_float else 0 - self
        )

    def __and__(self, other: Operand) -> Term:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Term:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Term:
        return self.apply("xor", other)

    def __invert__(self) -> Term:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Term:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Term:
        return self.apply("ashr", other)

    def __lt__(self, other: Operand) -> Term:
        return self._either("fcmp olt", "icmp slt", other)

    def __le__(self, other: Operand) -> Term:
        return self._either("fcmp ole", "icmp sle", other)

    def __gt__(self, other: Operand) -> Term:
        return self._either("fcmp ogt", "icmp sgt", other)

    def __ge__(self, other: Operand) -> Term:
        return self._either("fcmp oge", "icmp sge", other)

    def equals(self, other: Operand) -> Term:
        """Return ``self == other``."""
        return self._either("fcmp oeq", "icmp eq", other)

    def differs(self, other: Operand) -> Term:
        """Return ``self != other``, which is true for NaN."""
        return self._either("fcmp une", "icmp ne", other)

    def is_nan(self) -> Term:
        """Return where this is NaN."""
        return self.apply("fcmp uno", 0.0)

    def at_most(self, limit: Operand) -> Term:
        """Return the smaller value. A NaN in `self` stays."""
        return (self > limit).select(limit, self)

    def at_least(self, limit: Operand) -> Term:
        """Return the larger value. A NaN in `self` stays."""
        return (self < limit).select(limit, self)

    def select(self, if_true: Operand, if_false: Operand) -> Term:
        """Return one of two values, lane by lane."""
        a, b = align(if_true, if_false)
        lanes = max(self.lanes, a.lanes)
        text = f"select {self}, {a.spread(lanes)}, {b.spread(lanes)}"
        return self.code.value(a.element, lanes, text)

    def convert(self, instruction: str, element: str) -> Term:
        """Return the result of a conversion instruction, such as ``zext``."""
        text = f"{instruction} {self} to {type_name(element, self.lanes)}"
        return self.code.value(element, self.lanes, text)

    def intrinsic(self, name: str, *others: Operand) -> Term:
        """Return ``llvm.name(self, *others)``, whose operands and result have one type."""
        args = align(self, *others)
        return self.code.call(
            self.element, f"llvm.{name}.{args[0].suffix}", *args, lanes=args[0].lanes
        )

    @property
    def suffix(self) -> str:
        """The type as it appears in the name of an intrinsic."""
        return (f"v{self.lanes}" if self.lanes > 1 else "") + _SUFFIXES.get(
            self.element, self.element
        )

    def times_plus(self, factor: Operand, addend: Operand) -> Term:
        """Return ``self * factor + addend``, in one instruction where there is one."""
        return self.intrinsic("fmuladd", factor, addend)

    def lane(self, number: int) -> Term:
        """Return one element; a scalar stands for all of them."""
        if self.lanes == 1:
            return self
        return self.code.value(self.element, 1, f"extractelement {self}, i32 {number}")

    def shuffle(self, picks: Sequence[int], other: Term | None = None) -> Term:
        """Return the chosen lanes of this vector followed by `other`."""
        if len(picks) == 1:
            return self.lane(picks[0])
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        text = f"shufflevector {self}, {other or f'{self.type} poison'}, {mask}"
        return self.code.value(self.element, len(picks), text)

    def any(self) -> Term:
        """Return whether some lane of a bool is true."""
        if self.lanes == 1:
            return self
        return self.code.call("i1", f"llvm.vector.reduce.or.{self.suffix}", self)

    def offset(self, element: str, count: Integer) -> Term:
        """Return this pointer, moved by `count` elements."""
        if isinstance(count, int) and not count:
            return self
        step = self.code.integer(count)
        return self.code.value("ptr", 1, f"getelementptr {element}, {self}, {step}")

    def load(self, element: str, lanes: int = 1, mask: Term | None = None) -> Term:
        """Return what this points to. A lane outside `mask` touches no memory, and gives zero."""
        if mask is not None:
            zeros, alignment = self.code.constant(element, 0, lanes), self.code.constant("i32", 1)
            name = f"llvm.masked.load.{zeros.suffix}.p0"
            return self.code.call(element, name, self, alignment, mask, zeros, lanes=lanes)
        text = f"load {type_name(element, lanes)}, {self}, align {BYTES[element]}"
        return self.code.value(element, lanes, text)

    def prefetch(self) -> None:
        """Start bringing what this points to into the cache. Any address will do."""
        settings = (self.code.constant("i32", number) for number in (0, 3, 1))
        self.code.call("void", "llvm.prefetch.p0", self, *settings)

    def store(self, value: Term, mask: Term | None = None) -> None:
        """Write `value` where this points, or only its lanes within `mask`."""
        if mask is None:
            self.code.emit(f"store {value}, {self}, align {BYTES[value.element]}")
        else:
            name, alignment = f"llvm.masked.store.{value.suffix}.p0", self.code.constant("i32", 1)
            self.code.call("void", name, value, self, alignment, mask)

    def first_lanes(self, lanes: int) -> Term:
        """Return the mask that has this many of `lanes` lanes."""
        ramp = ", ".join(f"i32 {lane}" for lane in range(lanes))
        return Term(self.code, "i32", lanes, f"<{ramp}>") < self.convert("trunc", "i32")


def align(*operands: Operand) -> list[Term]:
    """Return the operands with one type. At least one must be a `Term`."""
    terms = [operand for operand in operands if isinstance(operand, Term)]
    lanes = max(term.lanes for term in terms)
    code, element = terms[0].code, terms[0].element
    given = (code.integer(each) if isinstance(each, Dim) else each for each in operands)
    return [
        each.spread(lanes) if isinstance(each, Term) else code.constant(element, each, lanes)
        for each in given
    ]


class Variable:
    """A value that can be assigned to. LLVM keeps it in a register."""

    def __init__(self, first: Term) -> None:
        self._element, self._lanes = first.element, first.lanes
        self._place = first.code.allocate(first.type)
        self.set(first)

    def get(self) -> Term:
        """Return the current value."""
        return self._place.load(self._element, self._lanes)

    def set(self, value: Term) -> None:
        """Assign a value."""
        self._place.store(value.spread(self._lanes))


class Function:
    """A function being written."""

    def __init__(self, name: str, result: str, *parameters: str) -> None:
        self.name = name
        self.declarations: dict[str, None] = {}
        self.parameters = [Term(self, kind, 1, f"%a{i}") for i, kind in enumerate(parameters)]
        self._result = result
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        # Writes what computes an expression in the sizes of a call, for a function that has those.
        self.evaluate: Callable[[Dim], Term]
        self._sizes: dict[Dim, Term] = {}
        self._entry: list[str] = []

    def __str__(self) -> str:
        head = f"define {self._result} @{self.name}({', '.join(map(str, self.parameters))})"
        last = "ret void" if self._result == "void" else "unreachable"
        return "\n".join(
            [head + " nounwind {", *self._allocations, *self._entry, *self._lines, last, "}"]
        )

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, instruction: str) -> None:
        """Add an instruction that gives nothing."""
        self._lines.append(instruction)

    def value(self, element: str, lanes: int, instruction: str) -> Term:
        """Add an instruction, and return what it gives."""
        name = "%" + self._fresh()
        self._lines.append(f"{name} = {instruction}")
        return Term(self, element, lanes, name)

    def constant(self, element: str, number: float, lanes: int = 1) -> Term:
        """Return a constant."""
        if element in _SUFFIXES:
            if element == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            text = "0x" + struct.pack(">d", number).hex()
        elif element == "ptr":
            text = "null"
        else:
            text = ("true" if number else "false") if element == "i1" else str(int(number))
        return Term(self, element, 1, text).spread(lanes)

    def integer(self, number: Integer) -> Term:
        """Return a number as an i64. An expression is computed once, at the function's start."""
        if not isinstance(number, Dim):
            return number if isinstance(number, Term) else self.constant("i64", number)
        if number not in self._sizes:
            lines, self._lines = self._lines, self._entry
            self._sizes[number] = self.evaluate(number)
            self._lines = lines
        return self._sizes[number]

    def vector(self, parts: Sequence[Term]) -> Term:
        """Return the vector of these scalars."""
        if len(parts) == 1:
            return parts[0]
        result = Term(self, parts[0].element, len(parts), "poison")
        for number, part in enumerate(parts):
            text = f"insertelement {result}, {part}, i32 {number}"
            result = self.value(part.element, len(parts), text)
        return result

    def allocate(self, kind: str) -> Term:
        """Return a pointer to room on the stack."""
        name = "%" + self._fresh()
        self._allocations.append(f"{name} = alloca {kind}")
        return Term(self, "ptr", 1, name)

    def call(self, result: str, callee: str | Term | Function, *args: Term, lanes: int = 1) -> Term:
        """Call a function of this module, one at a pointer, or one that the process has by name."""
        kind = type_name(result, lanes)
        if isinstance(callee, str):
            self.declarations[f"declare {kind} @{callee}({', '.join(a.type for a in args)})"] = None
            target = "@" + callee
        else:
            target = callee.text if isinstance(callee, Term) else "@" + callee.name
        text = f"call {kind} {target}({', '.join(map(str, args))})"
        if result == "void":
            self.emit(text)
            return Term(self, result, 1, "")
        return self.value(result, lanes, text)

    def leave(self, result: Term | None = None) -> None:
        """Return from the function."""
        self.emit(f"ret {result or 'void'}\n{self._fresh()}:")

    @contextlib.contextmanager
    def when(self, test: Term | bool) -> Iterator[None]:
        """Run the body only if `test` is true."""
        if test is True:
            yield
            return
        body, end = self._fresh(), self._fresh()
        self.emit(f"br {test or 'i1 false'}, label %{body}, label %{end}\n{body}:")
        yield
        self.emit(f"br label %{end}\n{end}:")

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Exit]:
        """Run the body again and again, until it takes the exit."""
        head, end = self._fresh(), self._fresh()
        self.emit(f"br label %{head}\n{head}:")
        yield Exit(self, end)
        self.emit(f"br label %{head}\n{end}:")

    @contextlib.contextmanager
    def loop(self, start: Integer, stop: Integer, step: int = 1) -> Iterator[Term]:
        """Run the body for each i64 in ``range(start, stop, step)``."""
        trips = 0  # Stands for unknown too.
        if isinstance(start, int) and isinstance(stop, int):
            trips = len(range(start, stop, step))
        if trips == 1:
            yield self.integer(start)
            return
        counter = Variable(self.integer(start))
        with self.when(trips > 0 or self.integer(start) < stop):
            head, end = self._fresh(), self._fresh()
            self.emit(f"br label %{head}\n{head}:")
            position = counter.get()
            yield position
            following = position.apply("add nsw", step)
            counter.set(following)
            self.emit(f"br {following < stop}, label %{head}, label %{end}\n{end}:")

    @contextlib.contextmanager
    def loops(self, sizes: Sequence[Size]) -> Iterator[list[Term]]:
        """Run the body for each position in `sizes`, in row-major order."""
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(0, size)) for size in sizes]

    def unravel(self, flat: Term, sizes: Sequence[Size]) -> list[Term]:
        """Return the position in `sizes` that has this row-major number."""
        position = []
        for size in reversed(sizes[1:]):
            position.append(flat.apply("urem", size))
            flat = flat.apply("udiv", size)
        return [flat, *reversed(position)] if sizes else []

    def dot(self, position: Sequence[Term | None], strides: Sequence[Size]) -> Term:
        """Return ``sum(position * strides)``."""
        total = None
        for index, stride in zip(position, strides):
            if stride != 0 and index is not None and index.text != "0":
                part = index if stride == 1 else index * stride
                total = part if total is None else total + part
        return total or self.integer(0)


class Exit:
    """The way out of `Function.repeat`."""

    def __init__(self, code: Function, label: str) -> None:
        self._code, self._label = code, label

    def when(self, test: Term) -> None:
        """Leave the loop if `test` is true."""
        rest = self._code._fresh()
        self._code.emit(f"br {test}, label %{self._label}, label %{rest}\n{rest}:")


def module_text(functions: Sequence[Function]) -> str:
    """Return the module of these functions."""
    declarations = dict.fromkeys(line for each in functions for line in each.declarations)
    return "\n".join([*declarations, *map(str, functions)])
