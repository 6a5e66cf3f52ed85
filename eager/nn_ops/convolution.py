"""Convolutions, and cutting images into patches."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.eager.core import autocast, basic
from oarlock.eager.core.composites import PRODUCTS_PER_ELEMENT, Composite, channels_last
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops import arguments
from oarlock.eager.nn_ops.arguments import Ints, Padding, Pairs, per_axis
from oarlock.eager.nn_ops.padding import pad_axes, pad_constant
from oarlock.ir import primitives as p
from oarlock.ir.sizes import Shape, Size, numel

__tracer_trusts__ = True
__all__ = [
    "conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "fold", "unfold",
]  # fmt: skip


def _spans(window: Shape, dilations: Sequence[int]) -> list[Size]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Padding,
    dilation: Ints,
    groups: int,
    data_format: str,
    padding_mode: str = "zeros",
) -> Tensor:
    """Return the convolution over `rank` spatial axes."""
    x, weight, bias = autocast.cast_inputs(f"conv{max(rank, 2)}d", x, weight, bias)
    x = arguments.channels_first(x, data_format, rank)
    arguments.require_rank(weight, rank + 2)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    (groups,) = per_axis("groups", groups, 1)
    spans = _spans(weight.sizes[2:], dilations)
    pairs = arguments.padding_pairs(padding, x.sizes[2:], spans, strides, data_format)
    if padding_mode != "zeros":
        x, pairs = pad_axes(x, ((0, 0), (0, 0), *pairs), padding_mode), ((0, 0),) * rank
    y = _convolution(x, weight, bias, strides, pairs, dilations, groups)
    return arguments.to_layout(y, data_format)


def _work(x: Tensor, weight: Tensor, *_: object) -> Size:
    # NumPy copies each window, which makes a multiplication dearer than in a matrix product.
    return numel(x.sizes) * numel(weight.sizes) * 4 // (x.sizes[1] or 1) // PRODUCTS_PER_ELEMENT


@Composite(_work, channels_last)
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Pairs,
    dilations: Sequence[int],
    groups: int,
    extras: Sequence[Size] | None = None,
) -> Tensor:
    """Return a convolution; or, given the `extras` at the ends of its result, its adjoint."""
    geometry = {"strides": strides, "padding": padding, "dilations": dilations, "groups": groups}
    if extras is None:
        y = apply(p.conv, x, weight, **geometry)
    else:
        least = _least_sizes(x, weight, strides, padding, dilations)
        shape = (x.sizes[0], weight.sizes[1] * groups, *(a + b for a, b in zip(least, extras)))
        y = apply(p.conv_input_gradient, x, weight, shape=shape, **geometry)
    return y if bias is None else y + arguments.along(bias, 1, y.ndim)


def _least_sizes(
    x: Tensor, weight: Tensor, strides: Sequence[int], padding: Pairs, dilations: Sequence[int]
) -> Shape:
    """Return the smallest sizes that a convolution turns into those of `x`."""
    axes = zip(x.sizes[2:], strides, _spans(weight.sizes[2:], dilations), padding)
    return tuple((size - 1) * step + span - low - high for size, step, span, (low, high) in axes)


def convolve_transposed(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Padding,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
    output_size: Ints | None,
    data_format: str,
) -> Tensor:
    """Return the adjoint of `convolve`."""
    x, weight, bias = autocast.cast_inputs(f"conv{max(rank, 2)}d", x, weight, bias)
    x = arguments.channels_first(x, data_format, rank)
    arguments.require_rank(weight, rank + 2)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    (groups,) = per_axis("groups", groups, 1)
    extras: Sequence[Size] = per_axis("output_padding", output_padding, rank, least=0)
    spans = _spans(weight.sizes[2:], dilations)
    pairs = arguments.padding_pairs(padding, x.sizes[2:], spans, strides, data_format)
    least = _least_sizes(x, weight, strides, pairs, dilations)
    if output_size is not None:
        if any(extras):
            raise ValueError("Give output_padding or output_size, not both.")
        extras = [new - old for new, old in zip(arguments.output_sizes(output_size, least), least)]
    if any(
        isinstance(extra, int) and not 0 <= extra < step for extra, step in zip(extras, strides)
    ):
        raise ValueError(
            f"The output must exceed {list(least)} by less than the strides {list(strides)}."
        )
    y = _convolution(x, weight, bias, strides, pairs, dilations, groups, extras)
    return arguments.to_layout(y, data_format)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape ``[outputs, inputs / groups, width]``."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape ``[outputs, inputs / groups, height, width]``."""
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of shape ``[outputs, inputs / groups, depth, height, width]``."""
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight of shape ``[inputs, outputs / groups, ...]``."""
    steps = stride, padding, output_padding, dilation
    return convolve_transposed(1, x, weight, bias, *steps, groups, output_size, data_format)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: Ints | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight of shape ``[inputs, outputs / groups, ...]``."""
    steps = stride, padding, output_padding, dilation
    return convolve_transposed(2, x, weight, bias, *steps, groups, output_size, data_format)


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight of shape ``[inputs, outputs / groups, ...]``."""
    steps = stride, padding, output_padding, dilation
    return convolve_transposed(3, x, weight, bias, *steps, groups, output_size, data_format)


def _patch_padding(paddings: Ints) -> Pairs:
    given = arguments.list_or_repeat(paddings, 4)
    top, left, bottom, right = per_axis("paddings", given * 2 if len(given) == 2 else given, 4, 0)
    return (top, bottom), (left, right)


def unfold(
    x: Tensor,
    kernel_sizes: Ints,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    name: str | None = None,
) -> Tensor:
    """Return the patches of images, as ``[batch, channels * patch size, patches]``."""
    arguments.require_rank(x, 4)
    window = per_axis("kernel_sizes", kernel_sizes, 2)
    steps = {
        "strides": per_axis("strides", strides, 2),
        "dilations": per_axis("dilations", dilations, 2),
    }
    patches = apply(p.windows, pad_constant(x, _patch_padding(paddings)), window=window, **steps)
    shape = (x.sizes[0], x.sizes[1] * numel(window), numel(patches.sizes[2:4]))
    return basic.reshape(basic.transpose(patches, (0, 1, 4, 5, 2, 3)), shape)


def fold(
    x: Tensor,
    output_sizes: Ints,
    kernel_sizes: Ints,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    name: str | None = None,
) -> Tensor:
    """Add patches laid out as by `unfold` back into images."""
    arguments.require_rank(x, 3)
    window, pairs = per_axis("kernel_sizes", kernel_sizes, 2), _patch_padding(paddings)
    steps = {
        "strides": per_axis("strides", strides, 2),
        "dilations": per_axis("dilations", dilations, 2),
    }
    padded = [
        n + low + high for n, (low, high) in zip(per_axis("output_sizes", output_sizes, 2), pairs)
    ]
    spans = _spans(window, steps["dilations"])
    positions = [(n - span) // step + 1 for n, span, step in zip(padded, spans, steps["strides"])]
    lead = x.sizes[0], x.sizes[1] // numel(window)
    patches = basic.transpose(basic.reshape(x, (*lead, *window, *positions)), (0, 1, 4, 5, 2, 3))
    images = apply(p.overlap_add, patches, shape=(*lead, *padded), **steps)
    return pad_axes(images, ((0, 0), (0, 0), *((-low, -high) for low, high in pairs)), "constant")
