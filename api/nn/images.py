"""Layers that resize or rearrange images."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import Ints
from oarlock.eager.ops.helpers import ShapeLike
from oarlock.nn import functional as F
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "ChannelShuffle",
    "Fold",
    "PixelShuffle",
    "PixelUnshuffle",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
]


class Upsample(FunctionLayer):
    """Applies `functional.interpolate`."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: float | Sequence[float] | Tensor | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            align_mode=align_mode,
            data_format=data_format,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2D(FunctionLayer):
    """Resizes images by repeating pixels."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: float | Sequence[float] | Tensor | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.interpolate, size=size, scale_factor=scale_factor, data_format=data_format
        )


class UpsamplingBilinear2D(FunctionLayer):
    """Resizes images bilinearly, with their corners aligned."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: float | Sequence[float] | Tensor | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.interpolate,
            size=size,
            scale_factor=scale_factor,
            data_format=data_format,
            mode="bilinear",
            align_corners=True,
        )


class PixelShuffle(FunctionLayer):
    """Applies `functional.pixel_shuffle`."""

    def __init__(
        self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(F.pixel_shuffle, upscale_factor=upscale_factor, data_format=data_format)


class PixelUnshuffle(FunctionLayer):
    """Applies `functional.pixel_unshuffle`."""

    def __init__(
        self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(
            F.pixel_unshuffle, downscale_factor=downscale_factor, data_format=data_format
        )


class ChannelShuffle(FunctionLayer):
    """Applies `functional.channel_shuffle`."""

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(F.channel_shuffle, groups=groups, data_format=data_format)


class Unfold(FunctionLayer):
    """Applies `functional.unfold`."""

    def __init__(
        self,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.unfold,
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
        )


class Fold(FunctionLayer):
    """Applies `functional.fold`."""

    def __init__(
        self,
        output_sizes: Ints,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.fold,
            output_sizes=output_sizes,
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
        )
