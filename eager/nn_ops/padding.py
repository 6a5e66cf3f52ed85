"""Padding with a constant, or with the tensor's own edges."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.eager.core import basic, numbers, operands
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import Pairs, is_channels_last, require_choice
from oarlock.eager.ops.helpers import take_rows
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Size, is_decidable, size_max

__tracer_trusts__ = True
__all__ = ["pad", "zeropad2d"]


def pad_constant(x: Tensor, pairs: Pairs, value: float | Tensor = 0) -> Tensor:
    """Return `x` with `value` before and after each of its last axes; `x` itself for no padding."""
    if all(pair == (0, 0) for pair in pairs):
        return x
    pairs = ((0, 0),) * (x.ndim - len(pairs)) + pairs
    shape = [low + size + high for size, (low, high) in zip(x.sizes, pairs)]
    if isinstance(value, Tensor):
        filler = basic.reshape(basic.cast(value, x.dtype), ())
    else:
        filler = numbers.number_as_tensor(value, x.dtype, x._device)
    starts = tuple(low for low, _ in pairs)
    return apply(
        p.update_slice, basic.broadcast(filler, shape), x, starts=starts, steps=(1,) * x.ndim
    )


def _pad_with_edges(x: Tensor, axis: int, low: Size, high: Size, mode: str) -> Tensor:
    size = x.sizes[axis]
    most = size - (mode == "reflect")
    is_long = any(is_decidable(n - most) and n - most > 0 for n in (low, high))
    if is_long and mode == "circular" and size != 0:
        return take_rows(x, (basic.iota(low + size + high, x._device) - low) % size, axis)
    if is_long and mode != "replicate":
        raise ValueError(f"{mode!r} can pad an axis of size {size} by at most {most}.")
    if mode == "reflect":
        before = basic.narrow(x, axis, low, low, -1)
        after = basic.narrow(x, axis, size - 2, high, -1)
    elif mode == "circular":
        before, after = basic.narrow(x, axis, size - low, low), basic.narrow(x, axis, 0, high)
    else:
        before, after = (
            basic.broadcast(
                basic.narrow(x, axis, edge, 1), (*x.sizes[:axis], n, *x.sizes[axis + 1 :])
            )
            for edge, n in ((0, low), (size - 1, high))
        )
    return apply(p.concat, before, x, after, axis=axis)


def pad_axes(x: Tensor, pairs: Pairs, mode: str, value: float | Tensor = 0) -> Tensor:
    """Return `x` padded by one pair for each axis. A negative amount crops."""
    require_choice("mode", mode, ("constant", "reflect", "replicate", "circular"))
    for axis, (low, high) in enumerate(pairs):
        first, last = size_max(-low, 0), size_max(-high, 0)
        if (first, last) != (0, 0):
            x = basic.narrow(x, axis, first, x.sizes[axis] - first - last)
    pairs = tuple((size_max(low, 0), size_max(high, 0)) for low, high in pairs)
    if mode == "constant":
        return pad_constant(x, pairs, value)
    for axis, pair in enumerate(pairs):
        if pair != (0, 0):
            x = _pad_with_edges(x, axis, *pair, mode)
    return x


def pad(
    x: Tensor,
    pad: Sequence[int] | Tensor,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Pad `x` by amounts given as (before, after) pairs, from the last spatial axis backwards.

    With a pair for every axis they start from the first, unless `pad_from_left_axis` is False.
    """
    amounts = operands.as_shape(pad)
    pairs = tuple(zip(amounts[::2], amounts[1::2]))
    if len(amounts) % 2 or len(pairs) > x.ndim:
        raise ValueError(
            f"pad needs two amounts for each of up to {x.ndim} axes, not {len(amounts)}."
        )
    if len(pairs) < x.ndim or not pad_from_left_axis:
        is_spatial = len(pairs) == x.ndim - 2 and data_format is not None
        channels = ((0, 0),) if is_spatial and is_channels_last(str(data_format)) else ()
        pairs = (((0, 0),) * x.ndim + pairs[::-1] + channels)[-x.ndim :]
    return basic.copy(pad_axes(x, pairs, mode, value))


def zeropad2d(
    x: Tensor, padding: Sequence[int] | Tensor, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Pad images with zeros by ``[left, right, top, bottom]``."""
    return pad(x, padding, data_format=data_format)
