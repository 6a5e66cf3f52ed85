"""Dropout, in its several forms."""

from __future__ import annotations

from oarlock.eager.core import basic, generator, numbers, operands, recorder, views
from oarlock.eager.core.composites import composite
from oarlock.eager.core.numbers import number_as_tensor
from oarlock.eager.core.rounding import rounds_once
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import (
    Ints,
    is_channels_last,
    require_choice,
    require_float,
    require_rank,
)
from oarlock.eager.ops.arithmetic import select
from oarlock.ir import dtypes
from oarlock.ir.sizes import Size, numel

__tracer_trusts__ = True
__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip


def checked_rate(p: float | Tensor) -> float | Tensor:
    """Return a probability of dropout, which is a number or a tensor, or raise."""
    message = "The dropout probability must lie in [0, 1]."
    if isinstance(p, Tensor):
        return basic.reshape(basic.check(p, (p >= 0) & (p <= 1), ValueError, message), ())
    if numbers.number_kind(p) is None:
        raise TypeError(f"The dropout probability must be a number or a tensor, not {p!r}.")
    if not 0 <= p <= 1:
        raise ValueError(f"{message} It is {p}.")
    return p


def draws_for(
    count: Size, rate: float | Tensor, like: Tensor, upscales: bool = True
) -> list[Tensor]:
    """Take `count` draws, and return the counter, the rate and the gain that `dropped` needs."""
    # When everything is dropped, the divisor only has to be finite.
    gain = 1 / (1 - rate + (rate == 1)) if upscales else 1
    wide = dtypes.float32 if like.dtype.is_narrow else like.dtype
    factors = (
        basic.cast(x, dtype) if isinstance(x, Tensor) else number_as_tensor(x, dtype, like._device)
        for x, dtype in ((rate, dtypes.float32), (gain, wide))
    )
    return [generator.take_draws(count, like._device), *factors]


@composite
def dropped(x: Tensor, *draws: Tensor, axes: Ints | None = None) -> Tensor:
    """Return `x` times the gain where a draw reaches the rate, and zero elsewhere."""
    counter, rate, gain = draws
    is_kept = generator.uniform_from(counter, _draw_shape(x, axes), dtypes.float32) >= rate
    return basic.cast(select(is_kept, basic.widen(x) * gain, 0), x.dtype)


def _draw_shape(x: Tensor, axis: Ints | None) -> list[Size]:
    axes = operands.as_axes(axis, x.ndim)
    return [size if position in axes else 1 for position, size in enumerate(x.sizes)]


def _kept(x: Tensor, p: float | Tensor, axis: Ints | None) -> Tensor:
    return generator.random_uniform(_draw_shape(x, axis), dtypes.float32, x._device) >= p


def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Ints | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zero elements with probability `p`. With `axis`, one draw serves each slice along it.

    The mean is kept by scaling up in training, or with "downscale_in_infer" down in evaluation.
    """
    require_choice("mode", mode, ("upscale_in_train", "downscale_in_infer"))
    rate, upscales = checked_rate(p), mode == "upscale_in_train"
    if not isinstance(rate, Tensor) and rate == 0:
        return x if inplace else basic.copy(x)

    def drawn() -> Tensor:
        floats = x if x.dtype.is_differentiable or not upscales else x * 1.0
        count = numel(_draw_shape(x, axis))
        return dropped(floats, *draws_for(count, rate, floats, upscales), axes=axis)

    result = recorder.by_training(training, drawn, lambda: x if upscales else x * (1 - rate))
    if result is x:
        return x if inplace else basic.copy(x)
    return views.overwrite(x, result) if inplace else result


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero whole channels of a ``[channels, length]`` or ``[batch, channels, length]`` tensor."""
    require_rank(input, 2, 3)
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Zero whole channels of a batch of images."""
    require_rank(x, 4)
    return dropout(x, p, (0, -1 if is_channels_last(data_format) else 1), training)


def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Zero whole channels of a batch of volumes."""
    require_rank(x, 5)
    return dropout(x, p, (0, -1 if is_channels_last(data_format) else 1), training)


@rounds_once
def _alpha_dropout(x: Tensor, p: float, axis: Ints | None, training: bool) -> Tensor:
    checked_rate(p)
    require_float(x)
    saturated = -1.7580993408473766  # The limit of selu towards minus infinity.
    scale = 0 if p == 1 else ((1 - p) * (1 + p * saturated**2)) ** -0.5
    return recorder.by_training(
        training,
        lambda: (select(_kept(x, p, axis), x, saturated) - saturated * p) * scale,
        lambda: x,
    )


def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Dropout for `selu` networks: it keeps a mean of zero and a variance of one."""
    return _alpha_dropout(x, p, None, training)


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Like `alpha_dropout`, for whole channels."""
    return _alpha_dropout(x, p, (0, 1), training)
