"""`to_static`, and the functions that steer and explain it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from oarlock.eager.layers.layer import Layer
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Graph
from oarlock.tracer.explain import report
from oarlock.tracer.layer_forward import convert_layer
from oarlock.tracer.runner import switch
from oarlock.tracer.state import trust
from oarlock.tracer.static_function import StaticFunction

_Layer = TypeVar("_Layer", bound=Layer)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)


class _Converted(Protocol[_Arguments, _Result]):
    """A `StaticFunction`, as a type checker sees one that was made of a known function."""

    @property
    def dygraph_function(self) -> Callable[_Arguments, _Result]: ...
    @property
    def graphs(self) -> list[Graph]: ...
    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...
    def __get__(self, instance: object, owner: type | None = None) -> _Converted[..., _Result]: ...


class _Decorator(Protocol):
    @overload
    def __call__(self, function: _Layer) -> _Layer: ...
    @overload
    def __call__(
        self, function: Callable[_Arguments, _Result]
    ) -> _Converted[_Arguments, _Result]: ...


@overload
def to_static(
    function: _Layer,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: object = None,
    *,
    full_graph: bool | None = False,
) -> _Layer: ...
@overload
def to_static(
    function: Callable[_Arguments, _Result],
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: object = None,
    *,
    full_graph: bool | None = False,
) -> _Converted[_Arguments, _Result]: ...
@overload
def to_static(
    function: None = None,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: object = None,
    *,
    full_graph: bool | None = False,
) -> _Decorator: ...
def to_static(
    function: Any = None,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: object = None,
    *,
    full_graph: bool | None = False,
) -> Any:
    """Convert a function, a method or (in place) a layer. It is also a decorator.

    The result gives the eager values, gradients and effects. At a statement that cannot be
    captured the function is split, with one warning; with `full_graph`, it raises `TraceError`.
    Arguments are checked against `input_spec`. `build_strategy` and `backend` are ignored hints.
    """
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if isinstance(function, Layer):
        convert_layer(function, input_spec, bool(full_graph))
        return function
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(to_static(function.__func__, input_spec, full_graph=full_graph))
    if not callable(function):
        raise TypeError(f"to_static() takes a function or a layer, not {type(function).__name__}.")
    return StaticFunction(function, input_spec, bool(full_graph))


@overload
def not_to_static(func: _Function) -> _Function: ...
@overload
def not_to_static(func: None = None) -> Callable[[_Function], _Function]: ...
def not_to_static(func: Any = None) -> Any:
    """Mark a function that runs eagerly. A converted caller is split at the call.

    As in Paddle, ``full_graph=True`` and `save` trace it nonetheless.
    """
    if func is None:
        return not_to_static
    trust.EAGER_CODE.add(inspect.unwrap(getattr(func, "__func__", func)).__code__)
    return func


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Switch conversion on or off. While it is off, converted functions run eagerly."""
    switch.is_on = bool(enable_to_static_bool)


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    """Call a function or a layer converted, and print what was captured, what was not, and why.

    For one that was converted before, the report covers all its calls so far.
    """
    target = function.forward if isinstance(function, Layer) else function
    converted = getattr(target, "__func__", target)
    if not isinstance(converted, StaticFunction):
        function = converted = StaticFunction(target, None, full_graph=False)
    try:
        function(*args, **kwargs)
    except TraceError:
        if not converted._runner.cache.history:
            raise
    print(report(converted._runner))
