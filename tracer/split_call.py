"""Calling a function that is split: its driver in Python, and its pieces and callees converted."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from oarlock.eager.core.modes import forbid_tracing
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.ir.errors import is_own_module
from oarlock.static.control_flow.structures import builtin_base
from oarlock.tracer.interpreter.definitions import Definition, definition_of
from oarlock.tracer.splits import rewriting
from oarlock.tracer.state import trust
from oarlock.tracer.state.stops import Stop
from oarlock.tracer.state.trace import Args, Kwargs

_MOST_CALLEES = 1024


class Converter(Protocol):
    """The part of a `Runner` that a split uses."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...


# From a name, and for a callee what tells it from others, to a new converter; or None.
NewConverter = Callable[[str, Hashable], Any]


def unwrapped(function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Args, Kwargs]:
    """Return the plain function that a call comes to, and its arguments."""
    while type(function) is not types.FunctionType:
        method = inspect.getattr_static(type(function), "__call__", None)
        if isinstance(function, types.MethodType):
            function, args = function.__func__, (function.__self__, *args)
        elif type(function) is functools.partial:
            args, kwargs = (*function.args, *args), function.keywords | kwargs
            function = function.func
        elif isinstance(function, trust.Converted):
            function = function._function
        elif trust.is_user_function(method) and not isinstance(function, type):
            function, args = method, (function, *args)
        else:
            break
    return function, args, kwargs


def splittable(function: Any) -> Definition | None:
    """Return the definition of a plain function, if that can be split."""
    if not trust.is_user_function(function) or function.__code__ in trust.EAGER_CODE:
        return None
    # One of ours that says it cannot be traced, such as `save`, has nothing worth compiling.
    if forbid_tracing.__name__ in function.__code__.co_names and trust.is_own(function):
        return None
    definition = definition_of(function)
    return definition if definition and rewriting.can_split(definition) else None


class Callees:
    """The converters of what a function's drivers call, by code or by layer."""

    def __init__(self, new: NewConverter) -> None:
        self._new = new
        self.converters: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def intercept(self, callee: Any) -> object:
        """Return `callee`, made to run converted if it is a layer or a function of tensors."""
        function: Any = callee.__func__ if type(callee) is types.MethodType else callee
        owner = callee.__self__ if function is not callee else None
        if isinstance(callee, Layer):
            key: Any = callee
        elif trust.is_user_function(function) and _may_be_converted(function):
            is_forward = isinstance(owner, Layer) and function.__name__ == "forward"
            key = owner if is_forward else function.__code__
        else:
            return callee
        if type(key).__hash__ is None:
            return callee
        if key not in self.converters:
            if len(self.converters) >= _MOST_CALLEES:
                return callee
            identity = id(key), getattr(function, "__code__", None)
            self.converters[key] = self._new(trust.describe(function), identity)
        converter = self.converters[key]
        if converter is None:
            return callee
        is_known = isinstance(callee, Layer) or _uses_oarlock(function)
        call = converter.call if is_known else functools.partial(_if_given_tensors, converter)
        return functools.partial(call, callee)


class SplitCall:
    """A function, split at one place."""

    def __init__(
        self, function: types.FunctionType, stop: Stop | None, callees: Callees, new: NewConverter
    ) -> None:
        definition = splittable(function)
        assert definition is not None
        # The variables of the tensor library hold its insides, which no piece may hand on.
        stop = None if "__tracer_trusts__" in function.__globals__ else stop
        self._code, spans = rewriting.split(definition, function.__code__, stop)
        names = (f"line {a}" if a == b else f"lines {a}-{b}" for a, b in spans)
        pieces = self.pieces = [new(name, None) for name in names]

        def run_piece(number: int, piece: Callable[[], object]) -> object:
            return pieces[number].call(piece)

        self._cells = {
            rewriting.RUN: types.CellType(run_piece),
            rewriting.INTERCEPT: types.CellType(callees.intercept),
        }

    def driver(self, function: types.FunctionType) -> types.FunctionType:
        """Return what does the work of `function`, which has the code that was split."""
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ())) | self._cells
        closure = tuple(map(cells.__getitem__, self._code.co_freevars))
        new = types.FunctionType(
            self._code, function.__globals__, function.__name__, function.__defaults__, closure
        )
        new.__kwdefaults__, new.__qualname__ = function.__kwdefaults__, function.__qualname__
        return new


def _may_be_converted(function: types.FunctionType) -> bool:
    code, module = function.__code__, function.__globals__.get("__name__", "")
    is_plain = not code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE)
    is_ours = trust.is_users_module(module) or is_own_module(module)
    return is_plain and is_ours and code not in trust.EAGER_CODE


_users_of_oarlock: weakref.WeakKeyDictionary[types.CodeType, bool] = weakref.WeakKeyDictionary()


def _uses_oarlock(function: types.FunctionType) -> bool:
    """Return whether the module of a function imports any part of Oarlock."""
    if function.__code__ not in _users_of_oarlock:
        names = (
            item.__name__ if type(item) is types.ModuleType else item.__module__
            for item in list(function.__globals__.values())
            if type(item) in (types.ModuleType, types.FunctionType, type)
        )
        _users_of_oarlock[function.__code__] = any(is_own_module(str(name)) for name in names)
    return _users_of_oarlock[function.__code__]


def _if_given_tensors(converter: Converter, callee: Any, /, *args: Any, **kwargs: Any) -> object:
    # A library that knows nothing of tensors would only be cut into many pieces with no graph.
    if any(_holds_tensors((args, kwargs))):
        return converter.call(callee, *args, **kwargs)
    return callee(*args, **kwargs)


def _holds_tensors(item: object, depth: int = 3) -> Iterator[bool]:
    """Yield True for those tensors and layers in nested containers that are quick to find."""
    if issubclass(type(item), (Tensor, Layer)):
        yield True
    elif issubclass(type(item), (list, tuple, dict)) and depth:
        base = builtin_base(item)  # A subclass may count how often it is read.
        parts = dict.values(item) if isinstance(item, dict) else base.__iter__(item)
        for part in itertools.islice(parts, 16):
            yield from _holds_tensors(part, depth - 1)
