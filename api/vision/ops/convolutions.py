"""Convolutions whose taps move, and the usual block around a plain one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import oarlock as paddle
from oarlock import Tensor, nn
from oarlock.eager.core.operands import as_shape
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops.arguments import Padding, per_axis
from oarlock.ir.sizes import shapes_differ
from oarlock.vision.ops.boxes import cells, positions

__all__ = ["ConvNormActivation", "DeformConv2D", "deform_conv2d"]

_Size = int | Sequence[int]


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: _Size = 1,
    padding: _Size = 0,
    dilation: _Size = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return a convolution whose taps are moved by `offset`, read bilinearly, and scaled by `mask`.

    For each output pixel, `offset` has a (y, x) for each deformable group and tap, and `mask` one.
    """
    batch, channels, height, width = x.shape
    taps, (rows, columns) = weight.shape[2] * weight.shape[3], offset.shape[2:]
    step, spacing = per_axis("stride", stride, 2), per_axis("dilation", dilation, 2)
    border = per_axis("padding", padding, 2, least=0)
    wanted = [2 * deformable_groups * taps] + [
        (x.shape[2 + i] + 2 * border[i] - spacing[i] * (weight.shape[2 + i] - 1) - 1) // step[i] + 1
        for i in (0, 1)
    ]
    if shapes_differ(offset.sizes[1:], as_shape(wanted)):
        raise ValueError(f"offset must have the shape {[batch, *wanted]}, not {offset.shape}.")
    moved = offset.reshape([batch, deformable_groups, taps, 2, rows, columns])
    window = cells(weight.shape[2], weight.shape[3], x).reshape([taps, 1, 1, 2])
    origins = cells(rows, columns, x)
    reads = []
    for axis, size in enumerate([height, width]):
        point = moved[:, :, :, axis] + window[..., 1 - axis] * spacing[axis]
        point = point + (origins[..., 1 - axis] * step[axis] - border[axis])
        low = point.detach().floor()
        reads.append(
            [
                (
                    at.clip(0, size - 1).astype("int64"),
                    paddle.where((at >= 0) & (at < size), share, 0.0),
                )
                for at, share in [(low, low + 1 - point), (low + 1, point - low)]
            ]
        )
    planes = x.reshape(
        [batch, deformable_groups, channels // deformable_groups, height, width]
    ).moveaxis(2, -1)
    index = reads[0][0][0]
    images = positions(batch, index).reshape([-1, 1, 1, 1, 1])
    parts = positions(deformable_groups, index).reshape([-1, 1, 1, 1])
    scale = 1.0 if mask is None else mask.reshape([batch, deformable_groups, taps, rows, columns])
    samples = paddle.add_n(
        [
            planes[images, parts, row, column] * (down * across * scale)[..., None]
            for row, down in reads[0]
            for column, across in reads[1]
        ]
    )
    patches = samples.moveaxis(-1, 2).reshape(
        [batch, groups, channels // groups * taps, rows * columns]
    )
    y = weight.reshape([groups, weight.shape[0] // groups, -1]) @ patches
    y = y.reshape([batch, weight.shape[0], rows, columns])
    return y if bias is None else y + bias.reshape([-1, 1, 1])


class DeformConv2D(nn.Layer):
    """See `deform_conv2d`. Its weights start as those of `Conv2D`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Size,
        stride: _Size = 1,
        padding: _Size = 0,
        dilation: _Size = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
    ) -> None:
        super().__init__()
        if in_channels % groups or in_channels % deformable_groups or out_channels % groups:
            raise ValueError(f"The groups must divide {in_channels} and {out_channels} channels.")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size = height, width = list(per_axis("kernel_size", kernel_size, 2))
        self._stride, self._padding, self._dilation = stride, padding, dilation
        self._deformable_groups, self._groups = deformable_groups, groups
        start = nn.initializer.Normal(0, (2 / (in_channels * height * width)) ** 0.5)
        shape = [out_channels, in_channels // groups, height, width]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        geometry = (
            self._stride,
            self._padding,
            self._dilation,
            self._deformable_groups,
            self._groups,
        )
        return deform_conv2d(x, offset, self.weight, self.bias, *geometry, mask)


class ConvNormActivation(nn.Sequential):
    """A convolution that by default keeps the size, then a norm and an activation, unless None."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Size = 3,
        stride: _Size = 1,
        padding: Padding | None = None,
        groups: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[..., nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            padding = [
                (size - 1) // 2 * dilation for size in per_axis("kernel_size", kernel_size, 2)
            ]
        geometry = kernel_size, stride, padding, dilation, groups
        has_bias = norm_layer is None if bias is None else bias
        layers: list[nn.Layer] = [nn.Conv2D(in_channels, out_channels, *geometry, bias=has_bias)]
        layers += [norm_layer(out_channels)] if norm_layer else []
        super().__init__(*layers, *([activation_layer()] if activation_layer else []))
