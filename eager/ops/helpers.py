"""Steps that many tensor functions share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, Protocol, SupportsIndex, TypeVar, cast, overload

import numpy as np

from oarlock.eager.core import basic, operands
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.dtypes import DType, DTypeLike
from oarlock.ir.sizes import Shape, Size

__tracer_trusts__ = True

_Parameters = ParamSpec("_Parameters")
_Function = TypeVar("_Function", bound=Callable[..., Any])
# One axis, or several. An integer may be Python's or NumPy's, or a tensor.
Axes = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
# One size, or several (see `operands.as_shape`).
ShapeLike = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
Tensors = Tensor | Sequence[Tensor]
OptionalTensors = Tensor | Sequence[Tensor | None] | None


def as_dtype_or(dtype: DTypeLike | None, default: DType) -> DType:
    """Return the dtype that was asked for, or else `default`."""
    return default if dtype is None else dtypes.as_dtype(dtype)


def as_ints(values: Axes) -> list[int]:
    """Return one integer, or several, as a list."""
    if isinstance(values, (Tensor, np.ndarray)):
        values = values.tolist()
    return list(map(operator.index, values if isinstance(values, Iterable) else [values]))


def is_literal(value: object, number: float) -> bool:
    """Return whether `value` is known to be `number`, without asking for a late value."""
    return type(value) in (int, float) and value == number


def as_float(x: Operand) -> Tensor:
    """Return `x` itself, or in the default dtype if it holds integers or bools."""
    if isinstance(x, Tensor) and x._type.dtype.is_differentiable:
        return x
    return operands.promote(x, at_least="float")[0]


def in_float(formula: _Function) -> _Function:
    """Like `rounds_once`, for a function that takes its first argument in floating point."""

    @functools.wraps(formula)
    def function(x: Operand, *args: object, **kwargs: object) -> Tensor:
        return formula(as_float(x), *args, **kwargs)

    return cast(_Function, rounds_once(function))


class LooselySized(Protocol[_Parameters]):
    """A function whose shape may also be given as separate sizes."""

    @overload
    def __call__(self, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> Tensor: ...
    @overload
    def __call__(self, first: Tensor | int, /, *sizes: int, **options: Any) -> Tensor: ...


def loose_sizes(
    position: int,
) -> Callable[[Callable[_Parameters, Tensor]], LooselySized[_Parameters]]:
    """Let the shape at this position be given loosely: ``zeros(2, 3)`` for ``zeros([2, 3])``."""

    def decorate(plain: Callable[..., Tensor]) -> Any:
        @functools.wraps(plain)
        def function(*args: object, **kwargs: object) -> Any:
            if len(args) > position + 1 and operands.is_operand(args[position + 1]):
                args = (*args[:position], args[position:])
            return plain(*args, **kwargs)

        # For the stub of the methods, which then declares both forms.
        vars(function)["loose_position"] = position
        return function

    return decorate


def replaced(shape: Shape, axis: int, *new: Size) -> Shape:
    """Return `shape` with any number of sizes in place of the one at `axis`."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def filler(x: Tensor, shape: Sequence[Size], value: complex = 0) -> Tensor:
    """Return a constant tensor of `shape`, with the dtype and device of `x`."""
    return basic.full(shape, value, x.dtype, x._device)


def constant_in(x: Tensor, value: complex) -> Tensor:
    """Return `value` in the type of `x`, as a function of `x`: its gradient is zero, not absent."""
    return apply(p.where, basic.full((), True, dtypes.bool_, x._device), filler(x, (), value), x)


def coordinates(shape: Shape, axis: int, device: Device) -> Tensor:
    """Return each element's position along `axis`, as a tensor that broadcasts to `shape`."""
    return basic.reshape(
        basic.iota(shape[axis], device), replaced((1,) * len(shape), axis, shape[axis])
    )


def pick(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Return the elements of `x` at `index` along `axis`. The index is known to be in range."""
    indices = [index if i == axis else coordinates(x.sizes, i, x._device) for i in range(x.ndim)]
    return apply(p.gather, x, *indices)


def take_rows(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Return `x` with `axis` replaced by the axes of `index`, which is known to be in range."""
    if axis == 0:
        return apply(p.gather, x, index)
    rows = apply(
        p.gather, basic.transpose(x, (axis, *range(axis), *range(axis + 1, x.ndim))), index
    )
    both = index.ndim + axis
    return apply(
        p.transpose,
        rows,
        axes=(*range(index.ndim, both), *range(index.ndim), *range(both, rows.ndim)),
    )


def merged_last(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return `x` with `axes` moved to the end and merged into one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (*(x.sizes[axis] for axis in kept), sizes.numel(x.sizes[axis] for axis in axes))
    return basic.reshape(basic.transpose(x, (*kept, *axes)), shape)


def restore_axes(reduced: Tensor, x: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    """Return a reduction of `x` over `axes` in the shape that `keepdim` asks for."""
    shape = [
        1 if axis in axes else size
        for axis, size in enumerate(x.sizes)
        if keepdim or axis not in axes
    ]
    return apply(p.reshape, reduced, shape=tuple(shape))


def doublings(size: Size) -> list[int]:
    """Return the powers of two up to `size`; for an unknown size, enough for any tensor."""
    return [2**power for power in range(size.bit_length() if isinstance(size, int) else 40)]


def as_list(tensors: OptionalTensors) -> list:
    """Return one tensor, several or None as a list."""
    return [] if tensors is None else [tensors] if isinstance(tensors, Tensor) else list(tensors)
