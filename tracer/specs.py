"""A call's arguments as `InputSpec`s: those that were declared, and those that were seen."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.static.input_spec import InputSpec, specified
from oarlock.tracer.state import trust
from oarlock.tracer.state.trace import Args, Kwargs


def spec_arguments(function: Callable[..., object], args: Args, kwargs: Kwargs) -> Args:
    """Return the arguments of a call as `input_spec` lists them."""
    if kwargs:
        args = inspect.signature(function).bind(*args, **kwargs).args
    return args[1:] if args and isinstance(args[0], Layer) else args


def open_axes(
    input_spec: Sequence[object], function: Callable[..., object], args: Args, kwargs: Kwargs
) -> dict[int, list[int]]:
    """Return the axes that `input_spec` leaves open, by the id of each argument."""
    if not input_spec:
        return {}
    pairs = specified(input_spec, spec_arguments(function, args, kwargs))
    return {id(x): [i for i, size in enumerate(spec.shape) if size == -1] for spec, x, _ in pairs}


class SeenSpecs:
    """What the traced calls' arguments were like, for an export that is given no specs."""

    def __init__(self) -> None:
        self.latest: list[object] | None = None
        # The same, with -1 for each size that has differed between traces.
        self.widened: list[object] | None = None

    def note(self, args: Args, kwargs: Kwargs) -> None:
        """Hear of a call that is about to be traced."""
        self.latest = specs = _specs_of(args, kwargs)
        if specs:
            earlier = self.widened if len(self.widened or ()) == len(specs) else None
            self.widened = list(map(_widened, earlier or specs, specs))


def _widened(old: object, new: object) -> object:
    if not (isinstance(old, InputSpec) and isinstance(new, InputSpec)):
        return new
    shape = [a if a == b else -1 for a, b in zip(old.shape, new.shape)]
    return InputSpec(shape, new.dtype) if len(old.shape) == len(new.shape) else new


def _specs_of(args: Args, kwargs: Kwargs) -> list[object] | None:
    args = args[1:] if args and isinstance(args[0], Layer) else args
    if kwargs or not all(isinstance(item, Tensor) or trust.is_value(item) for item in args):
        return None
    return [InputSpec(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in args]
