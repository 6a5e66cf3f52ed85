"""Python numbers that change from call to call, and so are inputs rather than constants."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import basic, numbers
from oarlock.eager.core.modes import mode
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir.dtypes import DType
from oarlock.ir.sizes import Dim
from oarlock.tracer.state.input_sizes import Symbol

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


@numbers.with_operators
class InputNumber(numbers.LateNumber):
    """A number of the guard script. Arithmetic on it is repeated there, in Python, at each call.

    `source` is the script's variable for it, or an expression in the trace's symbols.
    """

    def __init__(self, trace: Trace, value: Any, source: str | Dim, path: str) -> None:
        self._trace, self._source = trace, source
        self.value, self.path = value, path
        self.kind = str(numbers.number_kind(value))

    @property
    def python_type(self) -> type:
        return type(self.value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # So that a tensor function which asks whether it was given an int takes the eager way.
        return self.python_type if self.kind == "int" else InputNumber

    @functools.cached_property
    def variable(self) -> str:
        """The script's variable."""
        if isinstance(self._source, str):
            return self._source
        return self._trace.script.fetch(self._trace.sizes.expression(self._source), self.path)

    @functools.cached_property
    def dim(self) -> Dim | None:
        if isinstance(self._source, Dim) or self.kind != "int":
            return self._source if isinstance(self._source, Dim) else None
        variable = self.variable if type(self.value) is int else f"int({self.variable})"
        return self._trace.sizes.add(Symbol(variable, self.path, is_axis=False), int(self.value))

    def pin(self) -> Any:
        """Return the value, and guard it: the graph is now for this value alone."""
        if self.dim is None:
            self._trace.will_pin(self.path)
            self._trace.guards.guard_value(self.variable, self.value, self.path)
        else:
            self._trace.sizes.pin(self.dim)
        return self.value

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        source, symbols = self._source, self._trace.sizes.symbols
        # Any other symbol would make the graph bind its sizes anew for each value of it.
        if isinstance(source, Dim) and all(symbols[name].is_axis for name in source.symbols):
            return basic.full((), source, dtype, device)
        return self._trace.tensors.number_input(self, device).astype(dtype)

    def combine(self, name: str, left: object, right: object) -> object:
        sides = (left, right)
        if name == "eq" and mode.recorder is not self._trace:
            return False  # A cache has kept this number, which must not answer for a later call.
        if any(isinstance(x, numbers.LateNumber) and type(x) is not InputNumber for x in sides):
            return super().combine(name, left, right)
        # The library's own sizes may meet a user's number.
        left, right = (numbers.show_size(x) if isinstance(x, Dim) else x for x in sides)
        if all(getattr(x, "python_type", type(x)) is int for x in (left, right)):
            if (found := numbers.combine_sizes(name, left, right)) is not None:
                return found
        return self.replay(getattr(operator, f"__{name}__"), (left, right))

    def replay(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Return the result of a pure function of numbers, one of which is this one.

        A result that is no int or float, such as that of a comparison, is guarded instead.
        """
        script = self._trace.script
        value = function(*map(example_of, args))

        def text(x: object) -> str:
            if isinstance(x, (list, tuple)):
                return script.call(type(x), f"[{', '.join(map(text, x))}]")
            return x.variable if isinstance(x, InputNumber) else script.constant(x)

        call = script.call(function, *map(text, args))
        return self._trace.guards.read(call, value, self.path, is_changing=True)

    def bit_length(self) -> int:
        """Do what the method of `int` does."""
        return self.pin().bit_length()

    def __bool__(self) -> bool:
        return self != 0

    def __abs__(self) -> Any:
        return self.replay(abs, [self])

    def __round__(self, *digits: int) -> Any:
        return self.replay(round, [self, *digits])

    def __ceil__(self) -> Any:
        return self.replay(math.ceil, [self])

    def __floor__(self) -> Any:
        return self.replay(math.floor, [self])

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __hash__(self) -> int:
        return hash(self.pin())

    def __format__(self, spec: str) -> str:
        return format(self.pin(), spec)

    def __repr__(self) -> str:
        return repr(self.pin())


def example_of(item: object) -> Any:
    """Return a number, or a list or tuple of them, as it is in the call being traced."""
    if isinstance(item, (list, tuple)):
        return type(item)(map(example_of, item))
    return item.value if isinstance(item, InputNumber) else item
