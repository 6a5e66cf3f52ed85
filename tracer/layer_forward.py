"""Converting one layer's ``forward``, so that the layer can still be copied, pickled and freed.

A converted bound method kept on the layer would form a cycle, and a copy of the layer would call
the original. So the layer keeps only its traces, and a descriptor on its class binds them.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.layers.layer import Layer
from oarlock.tracer.runner import Runner
from oarlock.tracer.state import trust
from oarlock.tracer.static_function import StaticFunction

_FIELD = "_conversion"


def convert_layer(layer: Layer, input_spec: Sequence[object] | None, full_graph: bool) -> None:
    """Make ``layer.forward`` a converted function. Other layers of its class stay as they are."""
    owner = next(cls for cls in type(layer).__mro__ if "forward" in vars(cls))
    is_method = isinstance(vars(owner)["forward"], (types.FunctionType, trust.Converted))
    if is_method and "forward" not in vars(layer):
        vars(layer)[_FIELD] = _Conversion(owner, input_spec, full_graph)
    else:
        layer.forward = StaticFunction(layer.forward, input_spec, full_graph)


class _Conversion:
    """A layer's traces. A deep copy, or an unpickled one, starts with none."""

    def __init__(self, owner: Any, input_spec: Sequence[object] | None, full_graph: bool) -> None:
        if not isinstance(vars(owner).get("forward"), _Forward):
            owner.forward = _Forward(owner.forward)
        self.owner, self.descriptor, self.input_spec = owner, vars(owner)["forward"], input_spec
        self.runner = Runner(trust.describe(self.descriptor._function), full_graph=full_graph)

    def __reduce__(self) -> tuple[object, ...]:
        return _Conversion, (self.owner, self.input_spec, self.runner.full_graph)


class _Forward(trust.Converted):
    """Takes the place of a class's ``forward``, which it gives for all but converted layers."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = self.__wrapped__ = function  # The second is for `inspect.signature`.

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, layer: object, owner: type | None = None) -> Any:
        if layer is None:
            return self._function
        method, conversion = types.MethodType(self._function, layer), layer.__dict__.get(_FIELD)
        if conversion is None or conversion.descriptor is not self:
            return method
        # Every call comes through here, and a constructor would cost as much as all the rest.
        bound = object.__new__(_BoundForward)
        bound._function, bound._input_spec = method, conversion.input_spec
        bound._runner = conversion.runner
        return bound


class _BoundForward(StaticFunction):
    """A layer's converted ``forward``. Like a bound method, it is made anew for each use."""

    __wrapped__ = property(operator.attrgetter("_function"))
    __name__ = property(operator.attrgetter("_function.__name__"))
