"""`StaticFunction`: what `to_static` returns."""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.core.modes import mode
from oarlock.ir.graph import Graph
from oarlock.static.input_spec import require_fit
from oarlock.tracer.replay.finishing import Capture
from oarlock.tracer.runner import Runner, switch
from oarlock.tracer.specs import spec_arguments
from oarlock.tracer.state import trust
from oarlock.tracer.tracebacks import hide_tracer


class StaticFunction(trust.Converted):
    """A function that runs as a compiled graph, and gives what it gives eagerly."""

    def __init__(
        self, function: Callable[..., object], input_spec: Sequence[object] | None, full_graph: bool
    ) -> None:
        function = function._function if isinstance(function, StaticFunction) else function
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._input_spec = input_spec
        self._runner = Runner(
            trust.describe(getattr(function, "__func__", function)), full_graph=full_graph
        )
        self._runner.input_spec = input_spec or ()

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if mode.recorder is not None:
            return mode.recorder.call(self._function, args, kwargs)
        if not switch.is_on:
            return self._function(*args, **kwargs)
        if self._input_spec is not None:
            require_fit(self._input_spec, spec_arguments(self._function, args, kwargs))
        try:
            return self._runner.run(self._function, args, kwargs)
        except Exception as error:
            hide_tracer(error)
            if sys.version_info < (3, 11):
                raise error  # There, a bare `raise` brings the old traceback back.
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> StaticFunction:
        return StaticFunction(
            copy.deepcopy(self._function, memo), self._input_spec, self._runner.full_graph
        )

    def __reduce__(self) -> str | tuple[object, ...]:
        # As a decorator, this took the name by which its function would be pickled.
        name, found = vars(self).get("__qualname__", ""), sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        return StaticFunction, (self._function, self._input_spec, self._runner.full_graph)

    def train(self) -> None:
        """Take a hint that gradients will be wanted. Each call finds that out for itself."""

    def eval(self) -> None:
        """Take the opposite hint. As in Paddle, it leaves dropout and its like as they are."""

    @property
    def dygraph_function(self) -> Any:
        """The function as it was before conversion."""
        return self._function

    @property
    def graphs(self) -> list[Graph]:
        """The graph of each trace so far, oldest first; and then those of its pieces."""
        return [capture.executable.graph for capture in self._captures]

    @property
    def _captures(self) -> list[Capture]:
        return _captures(self._runner)


def _captures(runner: Runner) -> list[Capture]:
    own = [entry.capture for entry in runner.cache.history if entry.capture]
    return own + [capture for part in runner.parts() for capture in _captures(part)]
