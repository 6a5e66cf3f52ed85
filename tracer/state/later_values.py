"""Python values that the replay computes after the graph has run.

``f"loss {loss.item():.3f}"`` has no value while it is traced. It is held as a recipe::

    Later(joined, ("loss ", Later(format, (<float computed by the graph>, ".3f"))))

If the text outlives the call, or is printed, the replay makes these calls with real objects.
"""

from __future__ import annotations

import functools
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from oarlock.eager.core.numbers import LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.tracer.state.exceptions import (
    NeedsValue,
)
from oarlock.tracer.state.input_numbers import InputNumber

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace

NEEDS_VALUE = "Using, in Python, a value that is read from a tensor"


class Snapshot:
    """A tensor as it was at some line. A recipe gets a real one, with no history, in its place."""

    __slots__ = ("tensor", "cls", "stop_gradient")

    def __init__(self, tensor: Tensor, cls: type[Tensor], stop_gradient: bool | LateNumber) -> None:
        self.tensor, self.cls, self.stop_gradient = tensor, cls, stop_gradient


class Later:
    """``function(*args, **kwargs)``, which has no effects and cannot raise.

    `example` has the result's type and dtype. It has the result's shape too, unless that `varies`
    from call to call.
    """

    # Slots, so that a branch does not take two of these for objects to merge field by field.
    __slots__ = ("function", "args", "kwargs", "example", "varies", "needs_run")

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        example: Any,
        varies: bool = False,
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.example, self.varies = example, varies
        # If not, it comes from changing numbers alone, and pinning those gives its value.
        self.needs_run: bool = any(map(needs_run, parts_of((args, kwargs))))

    def _needs_value(self, *_: object) -> Any:
        raise NeedsValue(f"{NEEDS_VALUE} needs the tensor's data.")

    # Code that the tracer does not follow must never take this object for the value.
    __bool__ = __hash__ = __eq__ = __repr__ = __format__ = __index__ = __float__ = _needs_value


def changing_text(trace: Trace, text: str, variable: str, path: str) -> Later:
    """Return what stands for a string that differs at each call, such as a time stamp."""
    # It needs no more than a changing number has: a variable, an example and a way to be pinned.
    return Later(str, (InputNumber(trace, text, variable, path),), {}, "")


def pinned(item: object) -> Any:
    """Return the value of what a guard has read, even if that is a number or text that changes."""
    item = item.args[0] if isinstance(item, Later) else item
    return item.pin() if isinstance(item, InputNumber) else item


def needs_run(item: object) -> bool:
    """Return whether only a run of the graph gives the value of `item`."""
    if isinstance(item, Later):
        return item.needs_run
    return isinstance(item, (Snapshot, LateNumber)) and type(item) is not InputNumber


def taken_apart(item: Any) -> tuple[Callable[[list[Any]], Any], list[Any]] | None:
    """Return what builds a container from a list, and that list; or None, for anything else."""
    cls = type(item)
    if cls is slice:
        return _slice, [item.start, item.stop, item.step]
    if cls in (dict, OrderedDict):
        return cls, list(item.items())
    if cls is deque:
        return functools.partial(deque, maxlen=item.maxlen), list(item)
    if cls in (tuple, list):
        return cls, list(item)
    return (functools.partial(tuple.__new__, cls), list(item)) if issubclass(cls, tuple) else None


def _slice(bounds: list[object]) -> slice:
    return slice(*bounds)


def parts_of(item: object) -> Iterator[object]:
    """Yield what the arguments of a recipe hold, inside their containers."""
    if (found := taken_apart(item)) is None:
        yield item
    else:
        for part in found[1]:
            yield from parts_of(part)


def replaced(item: object, convert: Callable[[Any], Any]) -> Any:
    """Return the arguments of a recipe, with each of their parts converted."""
    if (found := taken_apart(item)) is None:
        return convert(item)
    return found[0]([replaced(part, convert) for part in found[1]])


def graph_parts(item: object) -> list[Snapshot | LateNumber]:
    """Return the snapshots and the numbers that a recipe, or its arguments, take from the graph."""
    found: dict[int, Any] = {}
    pending = [item]
    while pending:
        for part in parts_of(pending.pop()):
            if needs_run(part) and id(part) not in found:
                found[id(part)] = part
                if isinstance(part, Later):
                    pending.append((part.args, part.kwargs))
                elif isinstance(part, Snapshot):
                    pending.append(part.stop_gradient)
    return [part for part in found.values() if not isinstance(part, Later)]
