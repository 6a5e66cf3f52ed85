"""Python numbers whose values are not known while a graph is recorded.

They combine with tensors as Python numbers do, taking the tensor's dtype.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from oarlock.eager.core import basic
from oarlock.eager.core.modes import defaults, mode
from oarlock.eager.core.tensor import Tensor, attribute
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, sizes
from oarlock.ir.dtypes import DType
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
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
BITWISE = ("and", "or", "xor")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class LateNumber:
    """A bool, an int or a float that is known only when the graph runs."""

    # NumPy's operators leave a mixed expression to ours.
    __array_ufunc__: Any = None
    kind: str

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        """Return the number as a 0-d tensor."""
        raise NotImplementedError

    def combine(self, name: str, left: Any, right: Any) -> Any:
        """Return ``operator.<name>(left, right)``, where one side is this number."""
        return _combine_in_graph(name, left, right)

    def __neg__(self) -> Any:
        return self.combine("mul", self, -1)

    def __pos__(self) -> Any:
        return self.combine("mul", self, 1)

    def __abs__(self) -> Any:
        return GraphNumber(abs((+self).as_tensor(PYTHON_DTYPES[(+self).kind], defaults.device)))


def _forward(name: str, reflected: bool) -> Callable[[LateNumber, Any], Any]:
    def method(self: LateNumber, other: Any) -> Any:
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
    for name in ("__neg__", "__pos__", "__abs__", "__array_ufunc__"):
        setattr(cls, name, getattr(LateNumber, name))
    return cls


@with_operators
class GraphNumber(LateNumber):
    """A number that the graph computes, such as a count of a loop's trips."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.kind = tensor.dtype.kind

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        return self.tensor.astype(dtype)

    def _needs_value(self, *_: object) -> Any:
        return self.tensor._number("Using, in Python, a number that depends on a tensor")

    __bool__ = __int__ = __float__ = __index__ = __hash__ = __format__ = _needs_value

    def __repr__(self) -> str:
        return f"<{self.kind} computed by the graph>"


@with_operators
class UnknownSize(np.int64, LateNumber):
    """A size that is not known yet. It shows as -1, and carries its expression through arithmetic.

    It is a NumPy integer so that it can be stored and printed as one. It is no `int`, because
    ``range`` would then take it for a real -1 without asking.
    """

    kind = "int"
    dim: Dim

    def __new__(cls, dim: Dim) -> UnknownSize:
        size = np.int64.__new__(cls, -1)
        size.dim = dim
        return size

    def __init__(self, dim: Dim) -> None:
        pass

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        return basic.full((), self.dim, dtype, device)

    def combine(self, name: str, left: Any, right: Any) -> Any:
        a, b = (x.dim if isinstance(x, UnknownSize) else x for x in (left, right))
        if isinstance(a, (int, Dim)) and isinstance(b, (int, Dim)):
            if name in ("add", "sub", "mul", "floordiv", "mod"):
                return show_size(getattr(operator, name)(a, b))
            # Programs written for Paddle ask whether a size is unknown by comparing it with -1.
            asks = -1 in (a, b) and (mode.recorder is None or mode.recorder.is_program)
            if name in ("eq", "ne") and (a == b or asks):
                return name == "eq"
        return super().combine(name, left, right)

    def _needs_value(self, *_: object) -> NoReturn:
        self.dim._needs_number()

    __bool__ = __int__ = __float__ = __index__ = _needs_value

    def __hash__(self) -> int:
        return hash(self.dim)

    def __repr__(self) -> str:
        if mode.recorder is not None:
            mode.recorder.forbid("Showing a size that depends on data")
        return "-1"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(int(repr(self)), spec)


class Size(list[Any]):
    """A tensor's shape: a list that also equals the tuple of the same sizes."""

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __add__(self, other: Any) -> Size:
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
    return UnknownSize(size) if isinstance(size, Dim) else size


_KINDS: dict[type, str] = {bool: "bool", int: "int", float: "float", complex: "complex", Dim: "int"}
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


def _combine_in_graph(name: str, left: Any, right: Any) -> GraphNumber:
    kinds = {number_kind(left), number_kind(right)}
    kind = "float" if "float" in kinds or name == "truediv" else "int"
    if kinds == {"bool"} and name not in ARITHMETIC:
        kind = "bool"
    numbers = [side for side in (left, right) if isinstance(side, GraphNumber)]
    device = numbers[0].tensor._device if numbers else defaults.device
    a, b = (number_as_tensor(side, PYTHON_DTYPES[kind], device) for side in (left, right))
    # Python raises, or leaves the kind, where a tensor would give an infinity, a NaN or 0.
    if name in ("truediv", "floordiv", "mod") and (isinstance(right, LateNumber) or not right):
        b = basic.check(b, b != 0, ZeroDivisionError, "division by zero")
    result = getattr(operator, f"__{name}__")(a, b)
    if name == "pow":
        fits = b >= 0 if kind == "int" else abs(result) < float("inf")
        result = basic.check(result, fits, ArithmeticError, f"The power is no finite {kind}.")
    return GraphNumber(result)


@attribute
def shape(self: Tensor) -> Size:
    """The size of each axis. One that is unknown until a program runs shows as -1."""
    shape = self._type.shape
    return Size(shape if sizes.is_known(shape) else map(show_size, shape))


@attribute
def size(self: Tensor) -> Any:
    """The number of elements. As in Paddle, ``size(axis)`` and ``size()`` give the shape."""
    shape = self._type.shape
    return ElementCount(shape) if sizes.is_known(shape) else show_size(sizes.numel(shape))
