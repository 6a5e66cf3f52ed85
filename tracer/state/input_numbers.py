"""Python numbers that change from call to call, and so are inputs rather than constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import numbers
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir.dtypes import DType

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


@numbers.with_operators
class InputNumber(numbers.LateNumber):
    """A number of the guard script. Arithmetic on it is repeated there, in Python, at each call."""

    def __init__(self, trace: Trace, value: Any, variable: str, path: str) -> None:
        self._trace = trace
        self.value, self.variable, self.path = value, variable, path
        self.kind = str(numbers.number_kind(value))

    def pin(self) -> Any:
        """Return the value, and guard it: the graph is now for this value alone."""
        self._trace.guards.guard_value(self.variable, self.value, self.path)
        return self.value

    def as_tensor(self, dtype: DType, device: Device) -> Tensor:
        return self._trace.tensors.number_input(self, device).astype(dtype)

    def combine(self, name: str, left: Any, right: Any) -> Any:
        if any(
            isinstance(x, numbers.LateNumber) and type(x) is not InputNumber for x in (left, right)
        ):
            return super().combine(name, left, right)
        return self.replay(getattr(operator, f"__{name}__"), (left, right))

    def replay(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Return the result of a pure function of numbers, one of which is this one.

        A result that is no int or float, such as that of a comparison, is guarded instead.
        """
        script = self._trace.script
        value = function(*[x.value if isinstance(x, InputNumber) else x for x in args])
        given = [x.variable if isinstance(x, InputNumber) else script.constant(x) for x in args]
        call = script.call(function, *given)
        return self._trace.guards.read(call, value, self.path, is_changing=True)

    def __bool__(self) -> bool:
        return self.replay(bool, [self])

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
