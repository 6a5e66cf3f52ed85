"""Composites: compositions of primitives that keep their name, so that they can run as one.

::

    @composite
    def swish(x):
        return x * sigmoid(x)

The Python function stays the one definition. On small tensors it simply runs. On large ones eager
mode compiles it, and the call is one tape node and one native call each way. Sizes alone decide
between the two, so the bits of a result never depend on what ran before.

A composite is pure. It takes tensors and plain values, and gives a new tensor or a tuple of them.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar, cast

from oarlock.eager.core import dispatch
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import BodyRecorder
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import primitives as p
from oarlock.ir.graph import Graph, Value

__tracer_trusts__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The axes of an array, from the slowest to the fastest.
Order = tuple[int, ...]

# Less work than a pass over this many elements does not repay compiling.
LEAST_NATIVE_WORK = 2**14
# A product does about this many multiplications in the time of a pass over one element.
PRODUCTS_PER_ELEMENT = 24


def largest_operand(*args: object, **kwargs: object) -> int:
    """Return the most elements that any tensor among these has."""
    most = 0
    for x in (*args, *kwargs.values()) if kwargs else args:
        if (
            isinstance(x, Tensor)
            and (count := math.prod(cast("tuple[int, ...]", x._type.shape))) > most
        ):
            most = count
    return most


def passes(count: int) -> Callable[..., int]:
    """Return the `work` of a formula that takes NumPy so many times as long as a plain one."""
    return lambda *args, **kwargs: count * largest_operand(*args, **kwargs)


def row_major(order: Order) -> Order:
    """Return the layout whose last axis is fastest."""
    return tuple(range(len(order)))


def channels_last(order: Order) -> Order:
    """Return the layout in which convolutions work."""
    return (0, *range(2, len(order)), 1)


class Composite:
    """A formula, the `work` that a call of it does, and its result's layout given its operand's."""

    # Both come from `static.composites.calls`, since they need a graph's transforms.
    run_natively: ClassVar[Callable[[Composite, tuple[Any, ...], dict[str, Any]], Any]]
    record_by_name: ClassVar[Callable[[Composite, tuple[Any, ...], dict[str, Any]], Any]]

    def __init__(
        self,
        work: Callable[..., Any] = largest_operand,
        layout: Callable[[Order], Order] = lambda order: order,
    ) -> None:
        self.work, self.layout = work, layout

    def __call__(self, formula: _Function) -> _Function:
        """Return the function that users call."""
        self.formula, self.name = formula, formula.__name__.lstrip("_")
        self.parameters = list(inspect.signature(formula).parameters)
        work, name = self.work, self.name

        @functools.wraps(formula)
        def function(*args: object, **kwargs: object) -> object:
            if mode.recorder is None:
                if work(*args, **kwargs) >= LEAST_NATIVE_WORK:
                    return self.run_natively(args, kwargs)
            elif name in mode.kept_names:
                return self.record_by_name(args, kwargs)
            return formula(*args, **kwargs)

        return cast(_Function, function)


def composite(formula: _Function) -> _Function:
    """Mark a formula whose work is a few passes over its largest operand."""
    return Composite()(formula)


def named_node(
    name: str,
    formula: Callable[..., Sequence[Tensor]],
    operands: Sequence[Tensor],
    **options: object,
) -> list[Tensor]:
    """Return ``formula(*operands, **options)`` as one node, which a back end may claim by name.

    Its gradient is the one that `autodiff.composite_rules` has under that name.
    """
    recorder, inputs = BodyRecorder(), [Value(x._type) for x in operands]
    given = [Tensor._new(Storage(value, operands[0]._device), value.type) for value in inputs]
    with ModeContext("recorder", recorder), ModeContext("autocast", None):
        outputs = [cast(Value, y._read()) for y in formula(*given, **options)]
    attributes = {"name": name, "options": tuple(options.items())}
    body = Graph(inputs, recorder.nodes, outputs)
    return dispatch.apply_many(p.composite, operands, attributes | {"body": body})
