"""Calling the tensor library, which records what it does, and preparing the arguments for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, numbers
from oarlock.eager.core.marks import is_trusted
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.recorder import call_user_code
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.static.control_flow.branching import settled
from oarlock.tracer.interpreter import later_in_graph
from oarlock.tracer.interpreter.direct_calls import TensorRange, plain, rebuilt
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber, example_of
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_DTYPE_NAMES = frozenset(dtype.name for dtype in dtypes.ALL)


def call_library(trace: Trace, function: Callable[..., object], args: Args, kwargs: Kwargs) -> Any:
    """Call a function or a class of the tensor library, which records what it does."""
    if hasattr(function, "prepares_state"):
        return _prepare_state(trace, function, args)
    takes_inputs = hasattr(function, "takes_changing_numbers")
    if getattr(function, "__wrapped__", function) is conversion.to_tensor:
        args, kwargs = _with_dtype(trace, *args, **kwargs)
    given, options = (for_library(trace, part, takes_inputs) for part in (args, kwargs))
    entered = len(trace.earlier_calls.entered)
    try:
        result = function(*given, **options)
    finally:
        trace.earlier_calls.leave(entered)
    return result if isinstance(result, Tensor) else trace.born(result)


def _prepare_state(trace: Trace, function: Callable[..., object], args: Args) -> None:
    """Call a function on the real objects, if the trace made none of them and is in no branch."""
    made = []

    def real(item: object) -> Any:
        item = settled(trace, item)
        if isinstance(item, InputNumber) or trust.is_value(item):
            return example_of(item)
        if (known := trace.guards.find(item)) is not None:
            return known.real
        if type(item) not in (tuple, list, dict):
            made.append(item)
        return rebuilt(trace, item, real)

    given = real(args)
    if not made and len(trace.scopes) == 1:
        with ModeContext("recorder", None):
            function(*given)


def _with_dtype(
    trace: Trace, data: object, dtype: object = None, *rest: object, **options: object
) -> tuple[Args, Kwargs]:
    """Return the arguments of `to_tensor`, with the dtype that it picks for Python's own data.

    Changing numbers and arrays reach it as tensors, for which it has other rules.
    """
    parts: list[object] = []

    def example(item: Any) -> Any:
        item = settled(trace, item)
        if isinstance(item, (list, tuple)):
            return rebuilt(trace, item, example)
        parts.append(item)
        if isinstance(item, Later):
            return item.example
        return item.value if isinstance(item, InputNumber) else item

    found = example(data)
    inputs = [x for x in parts if isinstance(x, (InputNumber, np.ndarray, Later))]
    if dtype is None and type(found) is numbers.GraphNumber and found.python_type is np.float64:
        dtype = dtypes.float64
    if dtype is None and inputs:
        if any(conversion.holds_tensors(x) and not isinstance(x, InputNumber) for x in parts):
            if any(isinstance(x, InputNumber) and isinstance(x.value, np.generic) for x in inputs):
                data = for_library(trace, data, False)
        elif not isinstance(data, np.ndarray):
            with ModeContext("recorder", None):
                dtype = conversion.to_tensor(found, place="cpu").dtype
    return (data, dtype, *rest), options


def for_library(trace: Trace, item: object, takes_inputs: bool) -> Any:
    """Return an argument for the tensor library."""
    item = settled(trace, item)
    if isinstance(item, InputNumber):
        is_size = item.kind == "int" and trace.policy.has_symbols and item.dim is not None
        return item if takes_inputs or is_size else item.pin()
    if isinstance(item, (Tensor, numbers.LateNumber)) or trust.is_value(item):
        return item
    if isinstance(item, TensorRange):
        return plain(trace, item)
    if isinstance(item, Later):
        return _from_later(trace, item, takes_inputs)
    known = trace.guards.find(item)
    if isinstance(item, np.ndarray) and known is not None:
        if takes_inputs and item.dtype.isnative and item.dtype.name in _DTYPE_NAMES:
            return trace.tensors.array_input(known, trace.working_device)
        return trace.guards.array_copy(known)
    copy = rebuilt(trace, item, lambda part: for_library(trace, part, takes_inputs))
    if copy is not None:
        return copy
    if trust.is_iterator(item):
        return (for_library(trace, part, takes_inputs) for part in trace.call(iter, (item,)))
    if isinstance(item, trust.SINGLETONS) or is_trusted(item):
        return item
    if callable(item) and not is_trusted(type(item)):
        return TracedCallback(item)
    if known is not None:
        raise trace.refusal(f"{known.path} is given to a tensor function, which cannot guard it.")
    return item


def _from_later(trace: Trace, item: Later, takes_inputs: bool) -> object:
    found: Any = later_in_graph.as_number(item)
    if isinstance(item.example, list):
        found = for_library(trace, list(trace.call(iter, (item,))), takes_inputs)
    elif isinstance(item.example, np.ndarray) and takes_inputs:
        found = later_in_graph.as_tensor(item)
    return plain(trace, item) if found is None else found


class TracedCallback:
    """A callback in the hands of the tensor library. Calling it goes back through the tracer."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return call_user_code(self.function, *args, **kwargs)
