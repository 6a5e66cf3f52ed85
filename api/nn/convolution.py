"""Convolution layers."""

from __future__ import annotations

import math
from typing import Any

from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.nn_ops import convolution
from oarlock.eager.nn_ops.arguments import Ints, Padding, per_axis, require_choice
from oarlock.ir.dtypes import DTypeLike

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]

_LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class _Convolution(Layer):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints,
        padding: Padding,
        dilation: Ints,
        groups: int,
        data_format: str | None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide {in_channels} and {out_channels} channels."
            )
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(per_axis("kernel_size", kernel_size, self._rank))
        self._stride = per_axis("stride", stride, self._rank)
        self._dilation = per_axis("dilation", dilation, self._rank)
        self._padding, self._data_format = padding, data_format or _LAYOUTS[self._rank][0]
        require_choice("data_format", self._data_format, _LAYOUTS[self._rank])

    def extra_repr(self) -> str:
        plain = (1,) * self._rank
        usual: dict[str, Any] = {"stride": plain, "padding": 0, "dilation": plain, "groups": 1}
        settings = {name: getattr(self, f"_{name}") for name in usual}
        unusual = [f"{name}={value}" for name, value in settings.items() if value != usual[name]]
        head = f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}"
        return ", ".join([head, *unusual, f"data_format={self._data_format}"])


class _Forward(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str | None = None,
        *,
        bias: bool = True,
        device: PlaceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, data_format)
        require_choice("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self._padding_mode = padding_mode
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        normal = initializers.Normal(0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter(shape, weight_attr, dtype, False, normal, device)
        self.bias = self.create_parameter(
            [out_channels], bias and bias_attr, dtype, True, None, device
        )

    def forward(self, x: Tensor) -> Tensor:
        geometry = self._stride, self._padding, self._dilation, self._groups
        return convolution.convolve(
            self._rank, x, self.weight, self.bias, *geometry, self._data_format, self._padding_mode
        )


class Conv1D(_Forward):
    """A convolution over sequences, laid out "NCL" or "NLC"."""

    _rank = 1


class Conv2D(_Forward):
    """A convolution over images, laid out "NCHW" or "NHWC"."""

    _rank = 2


class Conv3D(_Forward):
    """A convolution over volumes, laid out "NCDHW" or "NDHWC"."""

    _rank = 3


class _Transposed(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, data_format)
        self.output_padding = output_padding
        shape = [in_channels, out_channels // groups, *self._kernel_size]
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: Ints | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else 0
        geometry = self._stride, self._padding, extra, self._dilation, self._groups
        return convolution.convolve_transposed(
            self._rank, x, self.weight, self.bias, *geometry, output_size, self._data_format
        )


class Conv1DTranspose(_Transposed):
    """The adjoint of `Conv1D`. As in Paddle, it takes `groups` before `dilation`."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        geometry = kernel_size, stride, padding, output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_Transposed):
    """The adjoint of `Conv2D`, which enlarges images."""

    _rank = 2


class Conv3DTranspose(_Transposed):
    """The adjoint of `Conv3D`, which enlarges volumes."""

    _rank = 3
