"""The table of operations, which serves both of Paddle's formats.

A rule is a function of tensors. Its parameters are PIR's operands, in order, and then attributes
by name; others are hints. Annotations say what each is turned into: see `_CONVERTERS`. A rule
returns PIR's results, but may leave out those at the end that only a backward pass reads.

`old` tells how the protobuf format spells the same operation::

    @rule("reshape", old="reshape2: X Shape|ShapeTensor|shape")
    @rule("topk", old="top_k_v2: X K|k -> Out Indices")
    @rule("matmul", old="matmul_v2: X Y transpose_x=trans_x transpose_y=trans_y")

After the names come the operands, each the first of its inputs or attributes that is there; then
attributes that are named otherwise; and the outputs, by default ``Out``.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from oarlock._translation.recording import elements
from oarlock.eager.core import operands
from oarlock.eager.core.numbers import show_size
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.files.access import typed
from oarlock.ir.files.paddle.messages import numbered_dtype
from oarlock.ir.files.paddle.program import MOST_AXES, Operation
from oarlock.ir.sizes import Dim

_Function = TypeVar("_Function", bound=Callable[..., Any])

Tensors = list[Tensor]
Ints = list[int]
# Integers or traced numbers, as in a tensor's shape.
Size = Any
Sizes = list[Any]
# A Python number if it is known, or else a 0-d tensor.
Number = Any


class Rule(NamedTuple):
    """A function, and where an operation of one format keeps its arguments and its results."""

    function: Callable[..., Any]
    sources: Mapping[str, tuple[Any, ...]]  # By parameter: the inputs and attributes to try.
    outputs: tuple[str, ...]  # None are named in PIR.


PIR: dict[str, Rule] = {}
OLD: dict[str, Rule] = {}


def rule(names: str, old: str = "") -> Callable[[_Function], _Function]:
    """Enter a function in the table, under these names of PIR, and those of the older format."""

    def enter(function: _Function) -> _Function:
        parameters = list(_parameters(function))
        by_position = {name: (i, name) for i, name in enumerate(parameters)}
        PIR.update(dict.fromkeys(names.split(), Rule(function, by_position, ())))
        spelling, _, outputs = old.partition("->")
        old_names, _, words = spelling.partition(":")
        sources: dict[str, tuple[str, ...]] = {name: (name,) for name in parameters}
        for position, word in enumerate(words.split() or ["X"] * (":" not in old)):
            name, _, places = word.rpartition("=")
            sources[name or parameters[position]] = tuple(places.split("|"))
        entry = Rule(function, sources, tuple(outputs.split() or ["Out"]))
        OLD.update(dict.fromkeys(old_names.split(), entry))
        return function

    return enter


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def unsupported(operation: Operation, found: Rule | None) -> str | None:
    """Return how to name an operation that `found` cannot translate; None if it can."""
    if found is None:
        return operation.name
    taken = {place for places in found.sources.values() for place in places}
    extras = [
        f"input {slot}" for slot, names in operation.inputs.items() if names and slot not in taken
    ]
    # Paddle's own passes leave these in a program that they have optimised.
    fused = [key for key, on in operation.attributes.items() if on and key.startswith("fuse")]
    extras += [key for key in fused if not isinstance(operation.attributes[key], float)]
    return f"{operation.name} with {extras[0]}" if extras else None


def call(found: Rule, operation: Operation, read: Callable[[str], object]) -> tuple[Any, ...]:
    """Return the results of an operation, given what reads its variables."""
    arguments = {}
    for name, parameter in _parameters(found.function).items():
        places = found.sources[name]
        variables = next(filter(None, map(operation.inputs.get, places)), None)
        given = [operation.attributes[place] for place in places if place in operation.attributes]
        given = [*map(read, variables)] if variables else given[:1]
        items = [x for item in given for x in (item if type(item) is list else [item])]
        if given:
            kind = parameter.annotation.removesuffix(" | None")
            arguments[name] = _CONVERTERS.get(kind, _only)(items)
        elif parameter.default is parameter.empty:
            if not parameter.annotation.endswith(" | None"):
                raise ValueError(f"its {name} is missing")
            arguments[name] = None
    results = found.function(**arguments)
    return results if type(results) is tuple else (results,)


def _only(items: list[Any]) -> Any:
    (item,) = items
    return item


def _numbers(items: list[object]) -> list[Any]:
    """Return the numbers that attributes and tensors hold, as 0-d tensors where not yet known."""
    found: list[Any] = []
    for item in items:
        if not isinstance(item, Tensor):
            found.append(typed(item, int, float, bool))
        elif (known := elements(item)) is not None:
            found += map(show_size, known)
        elif not isinstance(item.size, int):
            found.append(item.reshape([]))  # A run checks that it has one element.
        elif item.size <= 4 * MOST_AXES:
            found += item.reshape([-1]).unbind()
        else:
            raise ValueError(f"a tensor of shape {item.shape} stands for a few numbers")
    return found


def _sizes(items: list[object]) -> Sizes:
    return [int(x) if isinstance(x, float) else x for x in _numbers(items)]


def _ints(items: list[object]) -> Ints:
    found = _sizes(items)
    if not all(isinstance(x, int) for x in found):
        raise ValueError("an axis or a count is only known when the model runs")
    return found


def _dtype(items: list[Any]) -> dtypes.DType | None:
    given = _only(items)
    if given == -1 or str(given).startswith("Undefined"):
        return None
    return numbered_dtype(given) if isinstance(given, int) else dtypes.as_dtype(given)


def as_expression(size: Size) -> int | Dim:
    """Return one of `Sizes` as an expression. For a tensor, the run stops here to read it."""
    return operands.as_size(size.astype("int64") if isinstance(size, Tensor) else size)


_CONVERTERS: dict[str, Callable[[list[Any]], Any]] = {
    "Tensor": lambda items: typed(_only(items), Tensor),
    "Tensors": lambda items: [typed(item, Tensor) for item in items],
    "list[Any]": list,
    "list[float]": lambda items: [float(x) for x in _numbers(items)],
    "Sizes": _sizes,
    "Size": lambda items: _only(_sizes(items)),
    "Ints": _ints,
    "int": lambda items: _only(_ints(items)),
    "float": lambda items: float(_only(_numbers(items))),
    "Number": lambda items: _only(_numbers(items)),
    "DType": _dtype,
}
