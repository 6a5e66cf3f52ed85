"""Traced numbers: Python numbers whose values change from one run of a graph to the next.

They combine with tensors as Python numbers do, taking the tensor's dtype. Integer arithmetic on
them keeps an expression, so ``x.shape[0] * 2`` can be a size again. What else they can do depends
on where the value comes from:

=================  ===============================  ==========================================
class              its value is known               a test on it, such as ``n > 3``
=================  ===============================  ==========================================
`InputNumber`      before the run, from the call    is decided by the example, under a guard
`SizeNumber`       as a size, when the graph runs   is a `GraphNumber`, and so makes a branch
`GraphNumber`      as a value of the graph          likewise
=================  ===============================  ==========================================

The first belongs to the tracer.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from oarlock.eager.core import basic
from oarlock.eager.core.modes import defaults, mode
from oarlock.eager.core.tensor import Tensor, attribute
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, sizes
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import locate, user_line
from oarlock.ir.sizes import Dim

__tracer_trusts__ = True

_Class = TypeVar("_Class", bound=type)

# What holds a Python number of each kind.
PYTHON_DTYPES = {
    "bool": dtypes.bool_,
    "int": dtypes.int64,
    "float": dtypes.float64,
    "complex": dtypes.complex128,
}
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
BITWISE = ("and", "or", "xor")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# Arithmetic that is repeated in a loop could make an expression of any length.
_LONGEST_EXPRESSION = 400


class LateNumber:
    """A traced bool, int or float."""

    # NumPy's operators leave a mixed expression to ours.
    __array_ufunc__: Any = None
    kind: str

    @property
    def python_type(self) -> type:
        """The class of the number in eager mode."""
        return _PYTHON_TYPES[self.kind]

    @property
    def dim(self) -> sizes.Size | None:
        """The number as an expression in symbols, if it has one."""
        return None

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        """Return the number as a 0-d tensor."""
        raise NotImplementedError

    def combine(self, name: str, left: object, right: object) -> Any:
        """Return ``operator.<name>(left, right)``, where one side is this number."""
        found = combine_sizes(name, left, right)
        return _combine_in_graph(name, left, right) if found is None else found

    def __neg__(self) -> Any:
        return self.combine("mul", self, -1)

    def __pos__(self) -> Any:
        return self.combine("mul", self, 1)

    def __abs__(self) -> Any:
        number = +self
        tensor = number.as_tensor(PYTHON_DTYPES[number.kind], defaults.device)
        return GraphNumber(abs(tensor), number.python_type)

    def __divmod__(self, other: Any) -> Any:
        return self.combine("floordiv", self, other), self.combine("mod", self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self.combine("floordiv", other, self), self.combine("mod", other, self)


def _forward(name: str, reflected: bool) -> Callable[[LateNumber, Any], Any]:
    def method(self: LateNumber, other: object) -> Any:
        if number_kind(other) in (None, "complex"):
            return NotImplemented
        return self.combine(name, other, self) if reflected else self.combine(name, self, other)

    return method


def with_operators(cls: _Class) -> _Class:
    """Give a kind of `LateNumber` Python's operators, in place of any that it inherits."""
    for name in (*ARITHMETIC, *BITWISE):
        setattr(cls, f"__r{name}__", _forward(name, True))
    for name in (*ARITHMETIC, *BITWISE, *COMPARISONS):
        setattr(cls, f"__{name}__", _forward(name, False))
    for name in ("__neg__", "__pos__", "__abs__", "__divmod__", "__rdivmod__", "__array_ufunc__"):
        setattr(cls, name, vars(cls).get(name, getattr(LateNumber, name)))
    return cls


@with_operators
class GraphNumber(LateNumber):
    """A number that the graph computes, such as ``x.item()`` or a count of a loop's trips."""

    def __init__(self, tensor: Tensor, python_type: type | None = None) -> None:
        self.tensor = tensor
        self.kind = tensor.dtype.kind
        self._python_type = python_type

    @property
    def python_type(self) -> type:
        return self._python_type or super().python_type

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        # A copy, since whoever gets it may change it in place.
        return basic.copy(self.tensor.astype(dtype))

    def _needs_value(self, *_: object) -> Any:
        return self.tensor._number("Using, in Python, a number that depends on a tensor")

    __bool__ = __int__ = __float__ = __index__ = __hash__ = __format__ = _needs_value

    def __repr__(self) -> str:
        return f"<{self.kind} computed by the graph>"


@with_operators
class SizeNumber(LateNumber):
    """A size that has no example: one from data, or one of a model that is being exported."""

    kind = "int"

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # So that a tensor function takes it for one integer, and for none whose value it can use.
        return np.int64

    @property
    def dim(self) -> Dim:
        return self._dim

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        return basic.full((), self.dim, dtype, device)

    def _needs_value(self, *_: object) -> Any:
        return operator.index(self.dim)

    __bool__ = __int__ = __float__ = __index__ = __hash__ = __format__ = _needs_value

    def __repr__(self) -> str:
        return "<size known when the graph runs>"


@with_operators
class ProgramSize(np.int64, SizeNumber):
    """A size of a `Program`'s variable. As in Paddle, it shows as -1 and compares equal to that.

    It is a NumPy integer so that it can be stored and printed as one. It is no `int`, because
    ``range`` would then take it for a real -1 without asking.
    """

    __init__ = SizeNumber.__init__

    def __new__(cls, dim: Dim) -> ProgramSize:
        return np.int64.__new__(cls, -1)

    def combine(self, name: str, left: object, right: object) -> Any:
        if name in ("eq", "ne") and any(type(side) is int and side == -1 for side in (left, right)):
            return name == "eq"
        return super().combine(name, left, right)

    __bool__ = __int__ = __float__ = __index__ = SizeNumber._needs_value

    def __hash__(self, *_: object) -> int:
        return hash(self.dim)

    def __repr__(self) -> str:
        return "-1"

    __str__ = __repr__

    def __format__(self, *spec: Any) -> str:
        return format(-1, *spec)


class Size(list[Any]):
    """A tensor's shape: a list that also equals the tuple of the same sizes."""

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __add__(self, other: Iterable[object]) -> Size:
        return Size([*self, *other])

    def numel(self) -> Any:
        """Return the product of the sizes."""
        return sizes.numel(self)


class ElementCount(int):
    """A tensor's `size`: an integer that, when called, gives one axis's size or the shape."""

    _shape: sizes.Shape

    def __new__(cls, shape: sizes.Shape) -> ElementCount:
        count = super().__new__(cls, sizes.numel(shape))
        count._shape = shape
        return count

    def __call__(self, dim: int | None = None) -> Any:
        return Size(self._shape) if dim is None else self._shape[dim]

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)


def show_size(size: sizes.Size) -> Any:
    """Return a size as users see it."""
    if not isinstance(size, Dim):
        return size
    if mode.recorder is None or mode.recorder.is_program:
        return ProgramSize(size)
    number = mode.recorder.input_number(size)
    return SizeNumber(size) if number is None else number


_KINDS: dict[type, str] = {bool: "bool", int: "int", float: "float", complex: "complex", Dim: "int"}
_PYTHON_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float}
_NUMPY_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}


def number_kind(value: object) -> str | None:
    """Return "bool", "int", "float" or "complex" for a number that is no tensor, or else None."""
    kind = _KINDS.get(type(value))
    if kind is not None:
        return kind
    if isinstance(value, LateNumber):
        return value.kind
    if isinstance(value, np.generic):
        return _NUMPY_KINDS.get(value.dtype.kind)
    return next((kind for cls, kind in _KINDS.items() if isinstance(value, cls)), None)


def number_as_tensor(value: Any, dtype: DType, device: Device) -> Tensor:
    """Return anything that has a `number_kind` as a 0-d tensor."""
    if isinstance(value, LateNumber):
        return value.as_tensor(dtype, device)
    return basic.scalar(value.item() if isinstance(value, np.generic) else value, dtype, device)


def combine_sizes(name: str, left: object, right: object) -> Any:
    """Return an operator's result for integers that have expressions; or None if it has none."""
    a, b = (side.dim if isinstance(side, LateNumber) else side for side in (left, right))
    if not (isinstance(a, (int, Dim)) and isinstance(b, (int, Dim))):
        return None
    if name in COMPARISONS:
        if not sizes.is_decidable(a - b):
            return None
        if name in ("eq", "ne"):
            return sizes.differ(a, b) == (name == "ne")
        return getattr(operator, name)(a - b, 0)
    if name in ("lshift", "rshift", "pow") and isinstance(b, int) and 0 <= b < 63:
        if name == "pow":
            return show_size(sizes.numel([a] * b)) if b <= 4 else None
        name, b = "mul" if name == "lshift" else "floordiv", 1 << b
    if name in ("floordiv", "mod"):
        if not sizes.is_decidable(b):
            _nonzero(number_as_tensor(right, dtypes.int64, defaults.device))
        elif not b:
            raise ZeroDivisionError("integer division or modulo by zero")
    if name not in ("add", "sub", "mul", "floordiv", "mod"):
        return None
    result = getattr(operator, name)(a, b)
    return show_size(result) if len(repr(result)) <= _LONGEST_EXPRESSION else None


def assume(truth: object, error: type[Exception], message: str) -> None:
    """Raise unless a test on sizes holds: now if that is known, or else when the graph runs."""
    if isinstance(truth, GraphNumber):
        basic.check(truth.tensor, truth.tensor, error, message)
    elif not truth:
        raise locate(error(message), user_line())


def _nonzero(divisor: Tensor) -> Tensor:
    return basic.check(divisor, divisor != 0, ZeroDivisionError, "division by zero")


def _combine_in_graph(name: str, left: object, right: object) -> GraphNumber:
    kinds = {number_kind(left), number_kind(right)}
    kind = "float" if "float" in kinds or name == "truediv" else "int"
    if kinds == {"bool"} and name not in ARITHMETIC:
        kind = "bool"
    numbers = [side for side in (left, right) if isinstance(side, GraphNumber)]
    device = numbers[0].tensor._device if numbers else defaults.device
    a, b = (number_as_tensor(side, PYTHON_DTYPES[kind], device) for side in (left, right))
    # Python raises, or leaves the kind, where a tensor would give an infinity, a NaN or 0.
    if name in ("truediv", "floordiv", "mod") and (isinstance(right, LateNumber) or not right):
        b = _nonzero(b)
    if name in ("lshift", "rshift"):
        fits = (b >= 0) & (b < 63) & ((a << b) >> b == a if name == "lshift" else True)
        b = basic.check(b, fits, ValueError, "The shift is negative, or too large for an int64.")
    result = getattr(operator, f"__{name}__")(a, b)
    if name == "pow":
        fits = b >= 0 if kind == "int" else abs(result) < float("inf")
        result = basic.check(result, fits, ArithmeticError, f"The power is no finite {kind}.")
    types = {getattr(side, "python_type", None) for side in numbers}
    is_numpy = np.float64 in types and result.dtype.kind == "float"
    return GraphNumber(result, np.float64 if is_numpy else None)


@attribute
def shape(self: Tensor) -> Size:
    """The size of each axis. In a `Program`, one that is unknown until it runs shows as -1."""
    shape = self._type.shape
    return Size(shape if sizes.is_known(shape) else map(show_size, shape))


@attribute
def size(self: Tensor) -> Any:
    """The number of elements. As in Paddle, ``size(axis)`` and ``size()`` give the shape."""
    shape = self._type.shape
    return ElementCount(shape) if sizes.is_known(shape) else show_size(sizes.numel(shape))
