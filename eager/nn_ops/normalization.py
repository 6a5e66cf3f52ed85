"""Normalisation over the batch, a layer, a group of channels or one channel."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.eager.core import autocast, basic, numbers, recorder
from oarlock.eager.core.basic import widen
from oarlock.eager.core.composites import Composite, passes
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.arguments import Ints
from oarlock.eager.nn_ops.padding import pad_constant
from oarlock.eager.ops.joining import stack
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Shape, differ, numel, same_shape, show_shape

__tracer_trusts__ = True
__all__ = [
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm",
]  # fmt: skip


def _mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    count = numel(x.sizes[axis] for axis in axes)
    return apply(p.reduce_sum, x, axes=tuple(axes), keepdim=True) / count


def _standardise(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return `x` with a mean of zero and a variance of one, and the two as they were."""
    x = widen(x)
    mean = _mean(x, axes)
    centred = x - mean
    variance = _mean(centred * centred, axes)
    return centred * _inverse_root(variance, epsilon), mean, variance


def _inverse_root(variance: Tensor, epsilon: float) -> Tensor:
    return 1 / apply(p.sqrt, variance + epsilon)


def _fitted(values: Tensor, shape: Shape) -> Tensor:
    return values if same_shape(values.sizes, shape) else basic.reshape(values, shape)


def _scale_and_shift(
    y: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape, like: Tensor
) -> Tensor:
    if weight is not None:
        y = y * _fitted(weight, shape)
    if bias is not None:
        y = y + _fitted(bias, shape)
    return basic.cast(y, like.dtype)


def _channel_axis(x: Tensor, data_format: str) -> tuple[int, Shape]:
    """Return the axis of the channels, and the shape in which one value for each broadcasts."""
    if x.ndim < 2:
        raise ValueError(f"Expected a batch axis and a channel axis, not {show_shape(x.sizes)}.")
    axis = x.ndim - 1 if arguments.is_channels_last(data_format) else 1
    return axis, (x.sizes[axis],) + (1,) * (x.ndim - 1 - axis)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalise each channel: in training by the batch, which also moves the running statistics.

    `use_global_stats`, if given, decides instead of `training` which statistics are used.
    """
    operands = x, running_mean.detach(), running_var.detach(), weight, bias

    def by_batch() -> Tensor:
        y, mean, variance = _batch_norm_in_training(*operands, momentum, epsilon, data_format)
        # An empty batch has no statistics, and must not turn the running ones into NaN.
        if (has_rows := numbers.show_size(numel(x.sizes)) > 0) is not False:
            only_if = None if has_rows is True else has_rows.tensor
            with no_grad():
                basic.store(running_mean, mean, only_if)
                basic.store(running_var, variance, only_if)
        return y

    def by_running() -> Tensor:
        return _batch_norm(*operands, epsilon, data_format)

    if use_global_stats is None:
        return recorder.by_training(training, by_batch, by_running)
    return by_running() if use_global_stats else by_batch()


@Composite(passes(8))
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    data_format: str,
) -> Tensor:
    _, shape = _channel_axis(x, data_format)
    mean, variance = (_fitted(widen(each), shape) for each in (mean, variance))
    y = (widen(x) - mean) * _inverse_root(variance, epsilon)
    return _scale_and_shift(y, weight, bias, shape, x)


@Composite(passes(8))
def _batch_norm_in_training(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, and the next running mean and variance."""
    channel, shape = _channel_axis(x, data_format)
    y, mean, variance = _standardise(x, [a for a in range(x.ndim) if a != channel], epsilon)
    y = _scale_and_shift(y, weight, bias, shape, x)
    return y, _moved(running_mean, mean, momentum), _moved(running_var, variance, momentum)


def _moved(running: Tensor, new: Tensor, momentum: float) -> Tensor:
    with no_grad():
        return widen(running) * momentum + basic.reshape(new, running.sizes) * (1 - momentum)


def channel_totals(x: Tensor, data_format: str) -> Tensor:
    """Return each channel's count, sum and sum of squares, as three rows of float64."""
    channel, _ = _channel_axis(x, data_format)
    axes, wide = [axis for axis in range(x.ndim) if axis != channel], x.astype("float64")
    sums, squares = wide.sum(axes), (wide * wide).sum(axes)
    return stack([basic.full_like(sums, numel(x.sizes[axis] for axis in axes)), sums, squares])


def batch_norm_by_totals(
    x: Tensor,
    totals: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> Tensor:
    """Do `batch_norm` in training, for a batch whose `channel_totals` are given."""
    shape, wide, mean = _channel_axis(x, data_format)[1], widen(x), totals[1] / totals[0]
    variance = (totals[2] / totals[0] - mean * mean).clip(min=0)
    mean, variance = (_fitted(basic.cast(each, wide.dtype), shape) for each in (mean, variance))
    with no_grad():
        for running, new in ((running_mean, mean), (running_var, variance)):
            basic.store(running, _moved(running, new, momentum), None)
    y = (wide - mean) * _inverse_root(variance, epsilon)
    return _scale_and_shift(y, weight, bias, shape, x)


def _trailing_axes(x: Tensor, normalized_shape: Ints) -> range:
    shape = arguments.list_or_repeat(normalized_shape, 1)
    first = x.ndim - len(shape)
    if first < 0 or any(map(differ, x.sizes[first:], shape)):
        raise ValueError(
            f"The input's shape {show_shape(x.sizes)} must end with normalized_shape {shape}."
        )
    return range(first, x.ndim)


@Composite(passes(8))
def layer_norm(
    x: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Normalise over the last axes, whose sizes are `normalized_shape`."""
    (x,) = autocast.cast_inputs("layer_norm", x)
    axes = _trailing_axes(x, normalized_shape)
    y = _standardise(x, axes, epsilon)[0]
    return _scale_and_shift(y, weight, bias, x.sizes[axes.start :], x)


@Composite(passes(8))
def rms_norm(
    input: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Divide by the root of the mean square over the last axes."""
    axes, wide = _trailing_axes(input, normalized_shape), widen(input)
    y = wide * _inverse_root(_mean(wide * wide, axes), eps)
    return _scale_and_shift(y, weight, None, input.sizes[axes.start :], input)


@Composite(passes(8))
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each channel of each sample. It keeps no running statistics."""
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise NotImplementedError("instance_norm keeps no running statistics. Use batch_norm.")
    channel, shape = _channel_axis(x, data_format)
    y = _standardise(x, [axis for axis in range(1, x.ndim) if axis != channel], eps)[0]
    return _scale_and_shift(y, weight, bias, shape, x)


@Composite(passes(8))
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each of `num_groups` runs of channels of each sample."""
    (x,) = autocast.cast_inputs("group_norm", x)
    channel, shape = _channel_axis(x, data_format)
    if num_groups < 1 or differ(shape[0] % num_groups, 0):
        raise ValueError(f"{shape[0]} channels cannot be split into {num_groups} equal groups.")
    split = (*x.sizes[:channel], num_groups, shape[0] // num_groups, *x.sizes[channel + 1 :])
    axes = [axis for axis in range(1, len(split)) if axis != channel]
    y = _standardise(basic.reshape(x, split), axes, epsilon)[0]
    return _scale_and_shift(basic.reshape(y, x.sizes), weight, bias, shape, x)


@rounds_once
def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Return ``x / (k + alpha * m) ** beta``, for the mean square m of `size` nearby channels."""
    channel, _ = _channel_axis(x, data_format)
    squares = pad_constant((x * x).moveaxis(channel, -1), ((size // 2, (size - 1) // 2),))
    nearby = apply(p.windows, squares, window=(size,), strides=(1,), dilations=(1,))
    return x / (nearby.mean(-1).moveaxis(-1, channel) * alpha + k) ** beta
