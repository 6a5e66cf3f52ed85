"""Pooling over windows of a fixed size, and its inverse."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from oarlock.eager.core import basic
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import composite
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import mode
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import map_structure
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.arguments import Ints, Padding, Pairs, along, per_axis
from oarlock.eager.nn_ops.dense import checked_class
from oarlock.eager.nn_ops.padding import pad_constant
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.sizes import Size, numel

__tracer_trusts__ = True
__all__ = [
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d", "max_pool1d", "max_pool2d",
    "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip


class Pool(NamedTuple):
    """Where the windows lie in a ``[batch, channels, ...]`` tensor."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    padding: Pairs
    # Further padding at the end of each axis, for the last windows of `ceil_mode`.
    overhang: Pairs

    def windows(self, x: Tensor, fill: float, padding_fill: float | None = None) -> Tensor:
        """Return ``[..., *positions, *window]``."""
        x = pad_constant(x, self.padding, fill if padding_fill is None else padding_fill)
        steps = {"strides": self.strides, "dilations": (1,) * len(self.window)}
        return apply(p.windows, pad_constant(x, self.overhang, fill), window=self.window, **steps)

    def total(self, x: Tensor, padding_fill: float = 0) -> Tensor:
        """Return the sum of each window."""
        axes = tuple(range(x.ndim, x.ndim + len(self.window)))
        return apply(p.reduce_sum, self.windows(x, 0, padding_fill), axes=axes, keepdim=False)


def _pool(
    rank: int,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> tuple[Tensor, Pool]:
    x = arguments.channels_first(x, data_format, rank)
    window = per_axis("kernel_size", kernel_size, rank)
    strides = window if stride is None else per_axis("stride", stride, rank)
    pairs = arguments.padding_pairs(padding, x.sizes[2:], window, strides, data_format)
    overhang = []
    for size, span, step, (low, high) in zip(x.sizes[2:], window, strides, pairs):
        room = size + low + high - span
        # As in Paddle, a last window that lies wholly in the padding is kept.
        overhang.append((0, (room + step - 1) // step * step - room if ceil_mode else 0))
    return x, Pool(window, strides, pairs, tuple(overhang))


def first_maximum(windows: Tensor, rank: int, places: Tensor | None) -> Any:
    """Return the maximum over the last `rank` axes; with `places`, also its entry there.

    The gradient goes to the first maximum of each window only.
    """
    # With the short axes in front, NumPy's inner loops are the long ones.
    windows = _window_first(windows, rank, windows.ndim)
    over = {"axes": tuple(range(rank))}
    if places is None and (windows.stop_gradient or not mode.grad_enabled):
        return apply(p.reduce_max, windows, keepdim=False, **over)
    window = windows.sizes[:rank] + (1,) * (windows.ndim - rank)
    offsets = basic.reshape(basic.iota(numel(window), windows._device), window)
    chosen = offsets == apply(p.argmax, windows, keepdim=True, **over)
    largest = apply(p.reduce_sum, select(chosen, windows, 0), keepdim=False, **over)
    if places is None:
        return largest
    places = _window_first(places, rank, windows.ndim)
    where = apply(p.reduce_sum, select(chosen, places, 0), keepdim=False, **over)
    return largest, basic.cast(where, dtypes.int32)


def _window_first(x: Tensor, rank: int, ndim: int) -> Tensor:
    x = x if x.ndim == ndim else basic.reshape(x, (1,) * (ndim - x.ndim) + x.sizes)
    return basic.transpose(x, (*range(ndim - rank, ndim), *range(ndim - rank)))


def _max_pool(
    rank: int,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Any:
    x, pool = _pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    found = _window_maxima(x, pool, return_mask)
    return map_structure(lambda y: arguments.to_layout(y, data_format), found)


@composite
def _window_maxima(x: Tensor, pool: Pool, gives_places: bool) -> Any:
    places = None
    if gives_places:
        places = basic.reshape(basic.iota(numel(x.sizes[2:]), x._device), x.sizes[2:])
        places = pool.windows(places, -1)
    return first_maximum(pool.windows(x, -math.inf), len(pool.window), places)


def _avg_pool(
    rank: int,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
    data_format: str,
) -> Tensor:
    x, pool = _pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    return arguments.to_layout(_window_means(x, pool, exclusive, divisor), data_format)


@composite
def _window_means(x: Tensor, pool: Pool, exclusive: bool, divisor: float | None) -> Tensor:
    total = pool.total(widen(x))
    count: Size | float | Tensor = numel(pool.window) if divisor is None else divisor
    uncounted = pool.overhang + (pool.padding if exclusive else ())
    if divisor is None and any(pair != (0, 0) for pair in uncounted):
        ones = basic.full(x.sizes[2:], 1, total.dtype, x._device)
        count = pool.total(ones, 0 if exclusive else 1).clip(min=1)
    return basic.cast(total / count, x.dtype)


def _lp_pool(
    rank: int,
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> Tensor:
    if norm_type == math.inf:
        return _max_pool(rank, x, kernel_size, stride, padding, False, ceil_mode, data_format)
    x, pool = _pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    return arguments.to_layout(pool.total(x**norm_type) ** (1 / norm_type), data_format)


def _max_unpool(
    rank: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Padding,
    data_format: str,
    output_size: Ints | None,
) -> Tensor:
    x, pool = _pool(rank, x, kernel_size, stride, padding, False, data_format)
    sizes = tuple(
        (size - 1) * step + span - low - high
        for size, step, span, (low, high) in zip(
            x.sizes[2:], pool.strides, pool.window, pool.padding
        )
    )
    if output_size is not None:
        sizes = arguments.output_sizes(arguments.list_or_repeat(output_size, rank)[-rank:], sizes)
    places = checked_class(arguments.channels_first(indices, data_format), numel(sizes), "index")
    lead = [along(basic.iota(x.sizes[axis], x._device), axis, x.ndim) for axis in (0, 1)]
    zeros = basic.full((*x.sizes[:2], numel(sizes)), 0, x.dtype, x._device)
    filled = apply(p.scatter, zeros, x, *lead, places, combine="set")
    return arguments.to_layout(basic.reshape(filled, x.sizes[:2] + sizes), data_format)


def max_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """Return the maximum of each window of a sequence; with `return_mask`, also its flat index."""
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """Return the maximum of each window of an image; with `return_mask`, also its flat index."""
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def max_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """Return the maximum of each window of a volume; with `return_mask`, also its flat index."""
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def avg_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the mean of each window of a sequence; if `exclusive`, padding does not count."""
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


def avg_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Return the mean of each window of an image; if `exclusive`, padding does not count."""
    return _avg_pool(
        2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    )


def avg_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Return the mean of each window of a volume; if `exclusive`, padding does not count."""
    return _avg_pool(
        3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    )


@rounds_once
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Return ``sum(x ** norm_type) ** (1 / norm_type)`` over each window of a sequence."""
    return _lp_pool(1, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@rounds_once
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Return ``sum(x ** norm_type) ** (1 / norm_type)`` over each window of an image."""
    return _lp_pool(2, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: str = "NCL",
    output_size: Ints | None = None,
    name: str | None = None,
) -> Tensor:
    """Put the maxima that `max_pool1d` found back in their places, among zeros."""
    return _max_unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: str = "NCHW",
    output_size: Ints | None = None,
    name: str | None = None,
) -> Tensor:
    """Put the maxima that `max_pool2d` found back in their places, among zeros."""
    return _max_unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: str = "NCDHW",
    output_size: Ints | None = None,
    name: str | None = None,
) -> Tensor:
    """Put the maxima that `max_pool3d` found back in their places, among zeros."""
    return _max_unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)
