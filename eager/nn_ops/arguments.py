"""Reading the arguments that functionals share: choices, layouts, windows and paddings."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from oarlock.eager.core import basic, operands
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.sizes import Shape, Size, show_shape, size_max

__tracer_trusts__ = True

Ints = int | Sequence[int]
# "SAME", "VALID", one number, one for each axis, two for each axis, or a pair for each axis.
Padding = str | int | Sequence[Any]
# One size, or one for each axis, where None keeps the input's.
OutputSizes = SupportsIndex | Sequence[SupportsIndex | None]
Pairs = tuple[tuple[Size, Size], ...]

_CHANNELS_FIRST = ("NC", "NCL", "NCW", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NWC", "NHWC", "NDHWC")


def require_choice(what: str, value: object, choices: Sequence[object]) -> None:
    """Raise unless `value` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_rank(x: Tensor, *ranks: int) -> None:
    """Raise unless `x` has one of these numbers of axes."""
    if x.ndim not in ranks:
        raise ValueError(
            f"Expected a tensor with {' or '.join(map(str, ranks))} axes, "
            f"but got one of shape {show_shape(x.sizes)}."
        )


def require_float(x: Tensor) -> None:
    """Raise if `x` holds integers or bools."""
    if not x.dtype.is_differentiable:
        raise TypeError(f"Expected floating-point values, not {x.dtype.name}. Use astype().")


def is_channels_last(data_format: str) -> bool:
    """Return whether a layout such as "NHWC" puts the channels last."""
    require_choice("data_format", data_format.upper(), _CHANNELS_FIRST + _CHANNELS_LAST)
    return data_format.upper() in _CHANNELS_LAST


def channels_first(x: Tensor, data_format: str, spatial_rank: int | None = None) -> Tensor:
    """Return `x` as ``[batch, channels, ...]``, checking that it has `spatial_rank` other axes."""
    if spatial_rank is not None:
        require_rank(x, spatial_rank + 2)
    if is_channels_last(data_format):
        return basic.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))
    return x


def to_layout(x: Tensor, data_format: str) -> Tensor:
    """Undo `channels_first`."""
    return basic.transpose(x, (0, *range(2, x.ndim), 1)) if is_channels_last(data_format) else x


def along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """Return a vector shaped to broadcast along one axis of a tensor with `ndim` axes."""
    return (
        vector
        if axis == ndim - 1
        else basic.reshape(vector, vector.sizes + (1,) * (ndim - 1 - axis))
    )


def list_or_repeat(value: Any, count: int) -> list[Any]:
    """Return a sequence as a list, and one value as a list of `count` of it."""
    is_many = value.ndim > 0 if isinstance(value, (Tensor, np.ndarray)) else False
    return list(value) if is_many or isinstance(value, (list, tuple)) else [value] * count


def per_axis(what: str, value: object, rank: int, least: int = 1) -> tuple[int, ...]:
    """Return one integer, or a list of them, as a tuple with one for each axis."""
    values = (
        () if isinstance(value, str) else tuple(map(operator.index, list_or_repeat(value, rank)))
    )
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{what} must be one or {rank} integers of at least {least}, not {value}.")
    return values


def padding_pairs(
    padding: Padding, sizes: Shape, spans: Sequence[Size], strides: Sequence[int], data_format: str
) -> Pairs:
    """Return the padding before and after each spatial axis, for windows that cover `spans`."""
    rank = len(sizes)
    if isinstance(padding, str):
        require_choice("padding", padding.upper(), ("SAME", "VALID"))
        if padding.upper() == "VALID":
            return ((0, 0),) * rank
        totals = [
            size_max((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(sizes, spans, strides)
        ]
        return tuple((total // 2, total - total // 2) for total in totals)
    given = list_or_repeat(padding, rank)
    if isinstance(given[0], (list, tuple)):
        if len(given) == rank + 2:
            outer = [given.pop(0), given.pop(-1 if is_channels_last(data_format) else 0)]
            if any(amount for pair in outer for amount in pair):
                raise ValueError(f"The batch and channel axes cannot be padded: {padding}.")
        given = [amount for pair in given for amount in pair]
    elif len(given) in (1, rank):
        given = [amount for amount in given for _ in range(2 * rank // len(given))]
    flat = per_axis("padding", given, 2 * rank, least=0)
    return tuple(zip(flat[::2], flat[1::2]))


def output_sizes(value: object, sizes: Shape) -> Shape:
    """Return one size, or a list in which None keeps a size, as a size for each axis."""
    given = list_or_repeat(value, len(sizes))
    if len(given) != len(sizes) or isinstance(value, str):
        raise ValueError(f"Expected one or {len(sizes)} output sizes, but got {value!r}.")
    return tuple(old if new is None else operands.as_size(new) for new, old in zip(given, sizes))
