"""Bringing a later value back into the graph, as a test, a factor, an index or a size.

``x.sum().numpy() > 0`` is a recipe for Python. When an ``if`` needs it, the same recipe is recorded
with tensors. Only the steps in this module's tables have such a form.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.eager.core import basic, handles, numbers
from oarlock.eager.core.numbers import GraphNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType
from oarlock.tracer.interpreter import number_functions
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.later_values import Later, Snapshot, parts_of

# Those in which NumPy and tensors compute alike.
_DTYPES = ("bool", "int32", "int64", "float32", "float64")
# These change at most the dtype, and drop axes of size 1.
_COPIES = (
    *(Tensor.numpy, Tensor.tolist, np.asarray, np.array, float, int, np.float32, np.float64),
    *(np.ndarray.copy, np.ndarray.astype, np.ndarray.tolist, np.ndarray.item, np.generic.item),
)
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, abs)
_LOGIC = (operator.and_, operator.or_, operator.invert)
_TESTS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_ELEMENTWISE: dict[Any, Callable[..., Tensor]] = {
    **{function: function for function in (*_ARITHMETIC, *_LOGIC, *_TESTS)},
    **{
        getattr(module, name): operator.methodcaller(name)
        for module in (math, np)
        for name in ("isnan", "isinf", "isfinite")
    },
    np.abs: abs,
    number_functions.total: number_functions.total,
}
_REDUCTIONS = {
    getattr(owner, name): name
    for owner in (np, np.ndarray, np.generic)
    for name in ("sum", "mean", "max", "min", "any", "all")
}


def as_tensor(item: Later) -> Tensor | None:
    """Return a tensor with the value of `item`; or None, if the graph cannot compute it."""
    dtype = _dtype(item.example)
    found = None if dtype is None or item.kwargs or not item.needs_run else _record(item, dtype)
    if found is None or dtype is None:
        return None
    if not np.ndim(item.example):
        found = basic.reshape(found, ())
    return basic.copy(basic.cast(found, dtype)) if found.ndim == np.ndim(item.example) else None


def as_number(item: Later) -> GraphNumber | None:
    """Return `item` as a number that the graph computes, if it can be one."""
    kind = numbers.number_kind(item.example)
    if kind is None or (tensor := as_tensor(item)) is None:
        return None
    return GraphNumber(basic.cast(tensor, numbers.PYTHON_DTYPES[kind]), type(item.example))


def _dtype(example: object) -> DType | None:
    dtype = None if isinstance(example, str) else np.asarray(example).dtype
    return dtypes.as_dtype(dtype) if dtype is not None and dtype.name in _DTYPES else None


def _record(item: Later, dtype: DType) -> Tensor | None:
    function, (first, *rest) = item.function, item.args
    if function in _ELEMENTWISE:
        return _elementwise(item)
    if isinstance(first, Snapshot):
        return first.tensor if function in _COPIES else None
    if (x := _operand(first)) is None:
        return None
    if function in _COPIES:
        is_cut = x.dtype.kind == "float" and dtype.kind != "float"
        return None if is_cut or (rest and function is not np.ndarray.astype) else x
    if function in _REDUCTIONS and not rest:
        return getattr(basic.cast(x, dtype), _REDUCTIONS[function])()
    return x[rest[0]] if function is operator.getitem and _is_basic(rest[0]) else None


def _is_basic(index: object) -> bool:
    """Return whether an index has only integers and slices, which tensors take as NumPy does."""
    entries = index if type(index) is tuple else (index,)
    bounds = (part for x in entries for part in (parts_of(x) if type(x) is slice else [x]))
    return all(part is None or type(part) is int for part in bounds)


def _operand(item: object) -> Tensor | None:
    if isinstance(item, GraphNumber):
        return item.tensor
    return as_tensor(item) if isinstance(item, Later) else None


def _example(item: object) -> Any:
    if isinstance(item, InputNumber):
        return item.value
    if isinstance(item, numbers.LateNumber):
        return item.python_type(1)
    return item.example if isinstance(item, Later) else item


def _elementwise(item: Later) -> Tensor | None:
    sides = [_operand(x) if isinstance(x, (Later, GraphNumber)) else x for x in item.args]
    examples = list(map(_example, item.args))
    tensors = [x for x in sides if isinstance(x, Tensor)]
    if not tensors or not all(isinstance(x, Tensor) or numbers.number_kind(x) for x in sides):
        return None
    if any(isinstance(example, list) for example in examples):
        return None
    is_division = item.function is operator.truediv
    dtype = _dtype(item.example if is_division else np.zeros((), np.result_type(*examples)))
    if dtype is None or (dtype.kind == "bool") != (item.function in _LOGIC):
        return None
    if item.function in _LOGIC and _dtype(item.example) is not dtype:
        return None  # Python's ``~True`` is -2.
    device = handles.device(tensors[0])
    return _ELEMENTWISE[item.function](
        *(
            basic.cast(x, dtype)
            if isinstance(x, Tensor)
            else numbers.number_as_tensor(x, dtype, device)
            for x in sides
        )
    )
