"""Collecting the nodes of one ONNX graph, with sizes as tensors that it computes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import Call, Dim, Shape, Size


def element_type(dtype: DType) -> int:
    """Return ONNX's number for a dtype."""
    renamed = {"float32": "FLOAT", "float64": "DOUBLE"}
    return onnx.TensorProto.DataType.Value(renamed.get(dtype.name, dtype.name.upper()))


class Builder:
    """The main graph, or one within `outer`, whose names it may use. A tensor is its name."""

    def __init__(self, outer: Builder | None = None, taken: Iterable[str] = ()) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = outer.initializers if outer else []
        self._taken: set[str] = outer._taken if outer else set(taken)
        self._serials: itertools.count[int] = outer._serials if outer else itertools.count()
        self._numbers: dict[Any, str] = outer._numbers if outer else {}
        # Each is a vector of one int64.
        self._sizes: dict[Any, str] = dict(outer._sizes) if outer else {}
        self._size_sources: dict[str, tuple[str, int]] = dict(outer._size_sources) if outer else {}

    def name(self, wanted: str) -> str:
        """Return a name that is not in use: `wanted` itself, if that is free."""
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{next(self._serials)}"
        self._taken.add(name)
        return name

    def add(self, operator: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        """Add a node that has `count` results."""
        outputs = [self.name(operator.lower()) for _ in range(count)]
        attributes.setdefault("name", outputs[0])
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node that has one result."""
        return self.add(operator, inputs, 1, **attributes)[0]

    def array(self, array: np.ndarray, name: str = "constant") -> str:
        """Return a constant."""
        self.initializers.append(numpy_helper.from_array(array, self.name(name)))
        return self.initializers[-1].name

    def number(self, value: Any, dtype: DType = dtypes.int64) -> str:
        """Return a constant for a number, or a list of them."""
        array = np.asarray(value, dtype.numpy)
        key = array.shape, dtype, array.tobytes()
        if key not in self._numbers:
            self._numbers[key] = self.array(array)
        return self._numbers[key]

    def cast(self, x: str, dtype: DType) -> str:
        """Return `x` in `dtype`."""
        return self("Cast", x, to=element_type(dtype))

    def reshape(self, x: str, shape: Shape) -> str:
        """Return `x` in a shape in which 0 means 0."""
        return self("Reshape", x, self.sizes(shape), allowzero=1)

    def flatten(self, x: str) -> str:
        """Return `x` as a vector."""
        return self("Reshape", x, self.number([-1]))

    def range(self, start: Size, count: Size, step: int = 1) -> str:
        """Return `count` int64 values, from `start`."""
        bounds = (self.scalar(size) for size in (start, start + count * step, step))
        return self("Range", *bounds)

    def learn_sizes(self, values: Iterable[Value], names: Iterable[str]) -> None:
        """Note that these tensors show the values of the bare symbols in their types."""
        for value, name in zip(values, names):
            for axis, size in enumerate(value.type.shape):
                if isinstance(size, Dim) and size.name:
                    self._size_sources.setdefault(size.name, (name, axis))

    def define_size(self, symbol: str, scalar: str) -> None:
        """Give a symbol the value of a 0-d tensor."""
        self._sizes[symbol] = self.flatten(scalar)

    def scalar(self, size: Size) -> str:
        """Return a size as a 0-d int64."""
        return self.reshape(self._size(size), ()) if isinstance(size, Dim) else self.number(size)

    def sizes(self, shape: Sequence[Size]) -> str:
        """Return sizes as an int64 vector."""
        if not any(isinstance(size, Dim) for size in shape):
            return self.number(list(shape))
        return self._once(tuple(shape), lambda: self("Concat", *map(self._size, shape), axis=0))

    def _once(self, key: Hashable, make: Callable[[], str]) -> str:
        if key not in self._sizes:
            self._sizes[key] = make()
        return self._sizes[key]

    def _size(self, size: Size) -> str:
        if not isinstance(size, Dim):
            return self.number([size])

        def term(product: tuple[str, ...], scale: int) -> str:
            factors = [self._once(each, functools.partial(self._factor, each)) for each in product]
            factors += [self.number([scale])] if scale != 1 or not product else []
            return functools.reduce(functools.partial(self, "Mul"), factors)

        terms = itertools.starmap(term, size.terms.items())
        return self._once(size, lambda: functools.reduce(functools.partial(self, "Add"), terms))

    def _factor(self, factor: str) -> str:
        if not isinstance(factor, Call):
            tensor, axis = self._size_sources[factor]
            return self("Shape", tensor, start=axis, end=axis + 1)
        left, right = self._size(factor.left), self._size(factor.right)
        if factor.function == "floordiv":
            return self.floor_divide(left, right, dtypes.int64)
        if factor.function == "broadcast":
            return self("Where", self("Equal", left, self.number(1)), right, left)
        return self(factor.function.capitalize(), left, right)

    def nonzero_divisor(self, y: str, dtype: DType) -> tuple[str, str]:
        """Return integers with 1 for each 0, which would stop the runtime; and where those were."""
        zeros = self.cast(self("Equal", y, self.number(0, dtype)), dtype)
        return self("Add", y, zeros), zeros

    def floor_divide(self, x: str, y: str, dtype: DType) -> str:
        """Return ``x // y`` of integers, or 0 where `y` is 0. ONNX's own division truncates."""
        y, zeros = self.nonzero_divisor(y, dtype)
        truncated = self("Div", x, y)
        is_floor = self("Equal", self("Sub", x, self("Mul", truncated, y)), self("Mod", x, y))
        quotient = self("Sub", truncated, self.cast(self("Not", is_floor), dtype))
        return self("Mul", quotient, self("Sub", self.number(1, dtype), zeros))

    def require(self, x: str, ok: str, message: str) -> str:
        """Return `x`, but fail at a node named `message` unless all of `ok` holds.

        ONNX has no assertion, so a failure becomes a shape that does not fit. Every provider checks
        those, while some read zeros at an index out of range.
        """
        failures = self("ReduceSum", self.cast(self("Not", ok), dtypes.int64), keepdims=0)
        one = self.number([1])
        passed = self("Reshape", one, self("Add", one, failures), name=self.name(message))
        # With one more size, since onnxruntime 1.23 drops a product with a scalar's empty shape.
        longer = self("Mul", self("Concat", self("Shape", x), one, axis=0), passed)
        shape = self("Slice", longer, self.number([0]), self.number([-1]))
        return self("Reshape", x, shape, allowzero=1)


def describe(name: str, type: TensorType, symbols: dict[Size, str]) -> onnx.ValueInfoProto:
    """Return the declaration of an input or an output. An unknown size has a name, or none."""
    shape = [symbols.get(size) if isinstance(size, Dim) else int(size) for size in type.shape]
    return helper.make_tensor_value_info(name, element_type(type.dtype), shape)
