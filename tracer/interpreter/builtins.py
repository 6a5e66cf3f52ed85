"""What the tracer does for each built-in that it knows. Any other ends the trace before it runs."""

from __future__ import annotations

import cmath
import functools
import inspect
import itertools
import logging
import math
import operator
import sys
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import basic, call_errors, numbers
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.numbers import GraphNumber, LateNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.errors import locate
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import (
    attributes,
    classes,
    containers,
    direct_calls,
    later,
    lookups,
    number_functions,
    operators,
    output,
    polyfills,
    pure_calls,
)
from oarlock.tracer.state import trust
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import Later, needs_run
from oarlock.tracer.state.trace import Trace

Handler = Callable[..., Any]
# By the id of the built-in: ``handler(trace, *args, **kwargs)``.
HANDLERS: dict[int, Handler] = {}

_ABSENT = object()
_PURE_NUMPY = """
    array asarray arange linspace zeros ones full eye tri tril triu prod sum mean std var min max
    amin amax cumsum cumprod concatenate stack reshape transpose clip where argsort argmax argmin
    sort outer dot tile repeat pad round zeros_like ones_like full_like expand_dims squeeze meshgrid
    any all allclose isclose isscalar dtype finfo iinfo float16 float32 float64 int8 int16 int32
    int64 uint8 bool_ ravel moveaxis swapaxes flip roll take vstack hstack median percentile
    nanmean nansum nanmax nanmin count_nonzero array_equal ascontiguousarray shape ndim size copy
    quantile diff einsum interp searchsorted
"""
_PURE = {
    id(function)
    for function in (
        *(bin, chr, complex, hex, oct, ord, round, ascii, bytes),
        polyfills.sorted_positions,
        *(item for module in (math, cmath) for item in vars(module).values() if callable(item)),
        *(np.linalg.norm, np.linalg.inv, np.linalg.solve, np.linalg.det),
        # Other ufuncs may wrap Python code.
        *(item for item in vars(np).values() if isinstance(item, np.ufunc)),
        *(getattr(np, name) for name in _PURE_NUMPY.split()),
    )
}


def is_pure(function: object) -> bool:
    """Return whether a native function's result depends only on its arguments' values."""
    if id(function) in _PURE or not isinstance(function, np.ufunc):
        return id(function) in _PURE
    return getattr(sys.modules.get("scipy.special"), function.__name__, None) is function


def _handles(*functions: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update((id(function), handler) for function in functions)
        return handler

    return register


def _polyfilled(polyfill: Callable[..., object]) -> Handler:
    return lambda trace, *args, **kwargs: trace.call_polyfill(polyfill, *args, **kwargs)


def _over_iterables(function: Callable[..., object], count: int | None) -> Handler:
    def handler(trace: Trace, *args: object, **kwargs: object) -> object:
        iterators = [containers.iterate(trace, item) for item in args[:count]]
        rest = direct_calls.plain(trace, args[len(iterators) :])
        return trace.born(function(*iterators, *rest, **direct_calls.plain(trace, kwargs)))

    return handler


def _conversion(function: Callable[..., object], *methods: str) -> Handler:
    def handler(trace: Trace, *args: object, **kwargs: object) -> object:
        for name in methods if len(args) == 1 and not trust.is_value(args[0]) else ():
            if method := attributes.user_method(trace, args[0], name):
                return trace.call(method, ())
        if function in (int, float) and len(args) == 1 and isinstance(args[0], Tensor):
            args = (later.number(trace, args[0]),)
        if function in (int, operator.index) and len(args) == 1 and not kwargs:
            if isinstance(args[0], LateNumber) and args[0].python_type is int:
                return args[0]
        return pure_calls.call(trace, function, args, kwargs)

    return handler


def _operator(name: str, **options: bool) -> Handler:
    return lambda trace, left, right: operators.binary(trace, name, left, right, **options)


_function: Any
for _function in (any, all, sorted, map, filter, functools.reduce, math.prod):
    _handles(_function)(_polyfilled(getattr(polyfills, _function.__name__)))
for _function in (itertools.starmap, itertools.chain, itertools.accumulate):
    _handles(_function)(_polyfilled(getattr(polyfills, _function.__name__)))
for _function in (operator.itemgetter, operator.attrgetter):
    _handles(_function)(_polyfilled(getattr(polyfills, _function.__name__)))
for _function in (zip, itertools.product, itertools.zip_longest):
    _handles(_function)(_over_iterables(_function, None))
for _function in (enumerate, itertools.islice, itertools.pairwise, itertools.cycle):
    _handles(_function)(_over_iterables(_function, 1))
for _function in (itertools.combinations, itertools.permutations):
    _handles(_function)(_over_iterables(_function, 1))
_handles(itertools.count)(_over_iterables(itertools.count, 0))
for _name in (*numbers.ARITHMETIC, *numbers.BITWISE, *numbers.COMPARISONS, "matmul"):
    _handles(getattr(operator, f"__{_name}__"))(_operator(_name))
_handles(divmod)(_operator("divmod"))
_handles(str)(_conversion(str, "__str__", "__repr__"))
_handles(repr)(_conversion(repr, "__repr__"))
_handles(int)(_conversion(int, "__int__", "__index__"))
_handles(float)(_conversion(float, "__float__"))
_handles(operator.index)(_conversion(operator.index, "__index__"))
_handles(len)(operators.length)
_handles(operator.getitem)(operators.get_item)
_handles(abs, operator.abs)(lambda trace, item: operators.unary(trace, "abs", item))
_handles(operator.neg)(lambda trace, item: operators.unary(trace, "neg", item))
_handles(bool)(lambda trace, item=False: operators.as_bool(operators.truth(trace, item)))
_handles(callable)(lambda trace, item: callable(item))
_handles(types.MethodType)(lambda trace, function, owner: types.MethodType(function, owner))
_handles(slice)(lambda trace, *args: slice(*args))
_handles(super)(lambda trace, cls, owner: super(cls, owner))
_handles(typing.cast)(lambda trace, cls, item: item)
_handles(iter)(containers.iterate)
_handles(vars)(lambda trace, item: attributes.get_attribute(trace, item, "__dict__"))
_handles(delattr)(lambda trace, item, name: _setattr(trace, item, name, MISSING))
_handles(hasattr)(lambda trace, item, name: _getattr(trace, item, name, _ABSENT) is not _ABSENT)
_handles(itertools.repeat)(lambda trace, *args: trace.born(itertools.repeat(*args)))


@_handles(getattr)
def _getattr(trace: Trace, item: object, name: str, default: object = MISSING) -> object:
    name = direct_calls.plain(trace, name)
    try:
        return attributes.get_attribute(trace, item, name)
    except Raised as raised:
        if default is MISSING or not isinstance(raised.error, AttributeError):
            raise
    return default


@_handles(setattr)
def _setattr(trace: Trace, item: object, name: str, content: object) -> None:
    attributes.set_attribute(trace, item, direct_calls.plain(trace, name), content)


@_handles(pow)
def _pow(trace: Trace, base: object, exp: object, mod: object = None) -> object:
    if mod is None:
        return operators.binary(trace, "pow", base, exp)
    return pure_calls.call(trace, pow, (base, exp, mod), {})


@_handles(type)
def _type(trace: Trace, item: object, *rest: object) -> type:
    if rest:
        raise trace.refusal("A class is made.", "Define it outside the function.")
    return classes.class_of(trace, item)


_handles(isinstance)(classes.is_instance)
_handles(issubclass)(classes.is_subclass)


@_handles(sum)
def _sum(trace: Trace, iterable: object, /, start: object = 0) -> object:
    items = (start, *containers.iterate(trace, iterable))
    # From Python 3.12, `sum` of floats is more exact than adding them in turn.
    kinds = [attributes.type_of(item) for item in items]
    count = next((i for i, kind in enumerate(kinds) if kind not in (bool, int, float)), len(items))
    if count > 2 and float in kinds[:count]:
        if not any(isinstance(x, LateNumber) and needs_run(x) for x in items[:count]):
            total = pure_calls.call(trace, number_functions.total, items[:count], {})
            items = (total, *items[count:])
    return trace.call_polyfill(polyfills.sum, items[1:], items[0])


@_handles(id)
def _id(trace: Trace, item: object) -> int | trust.Identity:
    trace.require_identity(item, "id()")
    item = direct_calls.plain(trace, item) if isinstance(item, Later) else item
    known = trace.guards.find(item)
    if known is None:
        return trace.identities.setdefault(id(item), trust.Identity(item))
    return trace.guards.read(f"id({known.variable})", id(known.real), f"id({known.path})")


@_handles(format)
def _format(trace: Trace, item: object, spec: str = "") -> object:
    if method := attributes.user_method(trace, item, "__format__"):
        return trace.call(method, (spec,))
    if not spec and attributes.type_of(item).__format__ is object.__format__:
        return trace.call(str, (item,))
    return pure_calls.call(trace, format, (item, spec), {})


def _extreme(function: Callable[..., object]) -> Handler:
    def handler(trace: Trace, *args: object, **kwargs: object) -> object:
        kinds_given = {
            type(x) if isinstance(x, GraphNumber) else attributes.type_of(x) for x in args
        }
        if len(args) > 1 and not kwargs and kinds_given in ({int}, {float}):
            return pure_calls.call(trace, function, args, {})
        return trace.call_polyfill(getattr(polyfills, function.__name__), *args, **kwargs)

    return handler


_handles(min)(_extreme(min))
_handles(max)(_extreme(max))


@_handles(range)
def _range(trace: Trace, *args: object) -> range | direct_calls.TensorRange:
    return counted_range(trace, *args, pins=True)


def counted_range(trace: Trace, *args: object, pins: bool) -> range | direct_calls.TensorRange:
    """Return ``range(*args)``. Unless it `pins` them, its bounds may be changing integers."""
    bounds = [_integer(trace, item) for item in args]
    bounds = [x.pin() if pins and isinstance(x, InputNumber) else x for x in bounds]
    if not any(isinstance(bound, LateNumber) for bound in bounds) or len(bounds) > 3:
        return direct_calls.call_native(range, *bounds)
    start, stop, step = ([0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1])[:3]
    return direct_calls.TensorRange(start, stop, step)


def _integer(trace: Trace, item: object) -> int | LateNumber:
    if isinstance(item, Later) and numbers.number_kind(item.example) == "int":
        return later.simplified(trace, trace.call(int, (item,)))
    if isinstance(item, Tensor) and item.dtype.kind == "int":
        return GraphNumber(basic.cast(basic.reshape(item.clone(), ()), dtypes.int64))
    return trace.call(operator.index, (item,))


@_handles(next)
def _next(trace: Trace, iterator: object, default: object = MISSING) -> object:
    try:
        return operators.required(trace, iterator, "__next__")
    except Raised as raised:
        if default is MISSING or not isinstance(raised.error, StopIteration):
            raise
    return default


@_handles(reversed)
def _reversed(trace: Trace, sequence: object) -> object:
    result = operators.special(trace, sequence, "__reversed__")
    return trace.call_polyfill(polyfills.backwards, sequence) if result is MISSING else result


@_handles(functools.partial)
def _partial(
    trace: Trace, function: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    # Through a method, so that `partial` does not unpack an outside `partial` unguarded.
    is_nested = isinstance(function, functools.partial)
    target = types.MethodType(functools.partial.__call__, function) if is_nested else function
    return trace.born(functools.partial(target, *args, **kwargs))


@_handles(call_errors.explain_layer_call)
def _explain(trace: Trace, error: Exception, *details: Any) -> Exception:
    # The caller may catch it, as one does that tries a keyword on each of its blocks.
    name, settings, forward, inputs, kwargs = details
    given = (forward, inputs, trace.side_effects.contents(kwargs))
    error = locate(error, trace.line())
    with ModeContext("recorder", None):
        return call_errors.explain_layer_call(
            error, name, direct_calls.plain(trace, settings), *given
        )


@_handles(Tensor.item)
def _item(trace: Trace, x: Tensor, *index: object) -> object:
    if index:
        return trace.call(np.ndarray.item, (later.read(trace, Tensor.numpy, x), *index))
    return later.number(trace, x)


_handles(Tensor.numpy)(lambda trace, x, force=True: later.read(trace, Tensor.numpy, x))
_handles(Tensor.tolist)(lambda trace, x: later.read(trace, Tensor.tolist, x))
_handles(Tensor.__float__)(lambda trace, x: trace.call(float, (later.number(trace, x),)))
_handles(Tensor.__int__)(lambda trace, x: trace.call(int, (later.number(trace, x),)))
_handles(inspect.signature)(functools.partial(lookups.call, inspect.signature))
_handles(print)(output.print_)
_handles(warnings.warn)(output.warn)
for _function in output.LOGGERS:
    _handles(_function)(functools.partial(output.log, _function))
for _function in (logging.getLogger, logging.Logger.isEnabledFor):
    _handles(_function)(functools.partial(output.query_logging, _function))
