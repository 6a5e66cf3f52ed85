"""Values that Python reads from tensors, and the pure work on them that waits for the run.

``x.item()`` and ``float(x)`` give a number of the graph. ``x.numpy()``, ``x.tolist()`` and any text
that shows a tensor or a changing number give a `Later`, and so does each pure call on one that
`probing` finds safe. Any other use of it is refused.
"""

from __future__ import annotations

import operator
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oarlock.eager.core import basic, numbers
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.numbers import GraphNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.sizes import is_known, numel
from oarlock.static.control_flow.branching import settled
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import direct_calls, later_in_graph, probing
from oarlock.tracer.state import trust
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import NEEDS_VALUE, Later, Snapshot, parts_of, replaced
from oarlock.tracer.state.trace import Args, Kwargs, Trace

_SHOWING = ("__repr__", "__str__", "__format__")
# The only calls that may give a list: others could give one that holds their own arguments.
_LIST_MAKERS = (Tensor.tolist, np.ndarray.tolist, operator.getitem)


def number(trace: Trace, x: Tensor) -> GraphNumber | Later:
    """Return ``x.item()``."""
    count = numbers.show_size(numel(x.sizes))
    numbers.assume(count == 1, ValueError, "A Python number needs a tensor of one element.")
    one = basic.reshape(_values(trace, x), ())
    if x.dtype.kind == "complex":
        return Later(Tensor.item, (Snapshot(one, Tensor, True),), {}, 1j)
    return GraphNumber(basic.copy(basic.cast(one, numbers.PYTHON_DTYPES[x.dtype.kind])))


def read(trace: Trace, method: Callable[[Tensor], object], x: Tensor) -> Later:
    """Return ``x.numpy()`` or ``x.tolist()``."""
    args = (Snapshot(_values(trace, x), Tensor, True),)
    example = probing.example(trace, method, args, {})
    return Later(method, args, {}, example, varies=not is_known(x.sizes))


def _values(trace: Trace, x: Tensor) -> Tensor:
    trace.stops.has_read = True
    with ModeContext("grad_enabled", False):
        return basic.copy(x)


def frozen(trace: Trace, item: object) -> Any:
    """Return `item` as an argument of a recipe, which no later line can change."""
    item = settled(trace, item)
    if isinstance(item, Tensor) and not trust.overridden(item, _SHOWING):
        return Snapshot(
            _values(trace, item), type(item), trace.call(getattr, (item, "stop_gradient"))
        )
    if isinstance(item, (Later, numbers.LateNumber)):
        return item
    if type(item) is np.ndarray and not item.dtype.hasobject:
        return item if trace.is_outside(item) else probing.read_only(item.copy())
    if isinstance(item, tuple) or type(item) in (list, slice, deque, numbers.Size):
        parts = direct_calls.rebuilt(trace, item, lambda part: frozen(trace, part))
        return list(parts) if isinstance(parts, list) else parts
    if type(item) in (dict, OrderedDict):
        pairs = trace.side_effects.contents(item).items()
        return type(item)((_fixed(trace, key), frozen(trace, part)) for key, part in pairs)
    return _fixed(trace, item)


def _fixed(trace: Trace, item: object) -> Any:
    """Return an argument that is the same in every run."""
    found = direct_calls.plain(trace, item)
    parts = direct_calls.leaves(trace, found.args if isinstance(found, BaseException) else found)
    if any(isinstance(part, (Tensor, Later, numbers.LateNumber)) for part in parts):
        raise trace.needs_data(f"Showing {trust.describe(item)} that holds a tensor")
    return found


def joined(parts: list[Any]) -> str | Later:
    """Return ``"".join(parts)``."""
    if not any(isinstance(part, Later) for part in parts):
        return "".join(parts)
    return Later(str.join, ("", list(parts)), {}, "")


def call(trace: Trace, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Return the result of a pure call as a `Later`; or MISSING, if it cannot wait."""
    args, kwargs = frozen(trace, args), frozen(trace, kwargs)
    parts = list(parts_of((args, kwargs)))
    needs_rehearsal = any(probing.varies(trace, part) for part in parts)
    if function in (str, repr):
        return Later(function, args, kwargs, "") if len(args) == 1 and not kwargs else MISSING
    if not probing.is_total(trace, function, args, kwargs, holds_numbers=False):
        if not any(isinstance(part, InputNumber) for part in parts):
            return MISSING
        if not probing.is_total(trace, function, args, kwargs, holds_numbers=True):
            return MISSING
        needs_rehearsal = True
    example = probing.example(trace, function, args, kwargs)
    if isinstance(example, list) and function not in _LIST_MAKERS:
        return MISSING
    if function is operator.getitem and not isinstance(args[0], Later):
        # The choice among other objects could not be told from a new value.
        if not isinstance(args[0], np.ndarray):
            return MISSING
    has_shape = isinstance(example, (np.ndarray, list))
    result = Later(function, args, kwargs, example, varies=needs_rehearsal and has_shape)
    if needs_rehearsal:
        probing.rehearse(trace, result)
    return result


def simplified(trace: Trace, given: object) -> Any:
    """Return arguments in which each `Later` that can be is a value, or a number of the graph."""

    def convert(item: object) -> Any:
        if not isinstance(item, Later):
            return item
        if not item.needs_run:
            return direct_calls.plain(trace, item)
        is_python = type(item.example) in (bool, int, float)
        found = later_in_graph.as_number(item) if is_python else None
        return item if found is None else found

    return replaced(given, convert)


def length(trace: Trace, item: Later) -> Any:
    """Return the length of an array or a list."""
    count = len(item.example)
    if not item.varies:
        return count
    expression = f"len({probing.rehearse(trace, item)})"
    return trace.guards.read(expression, count, "the length of an array", is_changing=True)


def items(trace: Trace, item: Later) -> Iterator[object]:
    """Return an iterator over an array or a list."""
    if isinstance(item.example, str):
        return iter(direct_calls.plain(trace, item))
    found = [
        Later(operator.getitem, (item, i), {}, part, item.varies and np.ndim(part) > 0)
        for i, part in zip(range(length(trace, item)), item.example)
    ]
    return iter(found)


def attribute(trace: Trace, item: Later, name: str) -> object:
    """Return ``getattr(item, name)``."""
    example = item.example
    if not item.needs_run and not isinstance(getattr(str, name, None), types.MethodDescriptorType):
        return direct_calls.call_native(getattr, direct_calls.plain(trace, item), name)
    found = direct_calls.call_native(getattr, example, name)
    if isinstance(found, (types.BuiltinMethodType, types.MethodWrapperType)):
        return types.MethodType(getattr(type(example), name), item)
    if name in ("dtype", "ndim", "itemsize") or name in ("shape", "size") and not item.varies:
        return found
    if name in ("shape", "size"):
        expression = f"{probing.rehearse(trace, item)}.{name}"
        return trace.guards.read(expression, found, f"the {name} of an array")
    if name in ("T", "real", "imag"):
        if (result := call(trace, getattr, (item, name), {})) is not MISSING:
            return result
    raise trace.needs_data(NEEDS_VALUE)


def truth(trace: Trace, item: Later) -> object:
    """Return something whose truth is that of `item`."""
    if isinstance(item.example, list):
        return length(trace, item)
    if item.needs_run and not isinstance(item.example, str):
        if (tensor := later_in_graph.as_tensor(item)) is not None:
            return tensor != 0
    return direct_calls.plain(trace, item)
