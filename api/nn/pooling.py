"""Pooling layers."""

from __future__ import annotations

from oarlock.eager.nn_ops.arguments import Ints, Padding
from oarlock.nn import functional as F
from oarlock.nn.function_layer import FunctionLayer

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
]


class MaxPool1D(FunctionLayer):
    """Applies `functional.max_pool1d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
        )


class MaxPool2D(FunctionLayer):
    """Applies `functional.max_pool2d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class MaxPool3D(FunctionLayer):
    """Applies `functional.max_pool3d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool1D(FunctionLayer):
    """Applies `functional.avg_pool1d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.avg_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            exclusive=exclusive,
            ceil_mode=ceil_mode,
        )


class AvgPool2D(FunctionLayer):
    """Applies `functional.avg_pool2d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.avg_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AvgPool3D(FunctionLayer):
    """Applies `functional.avg_pool3d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.avg_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class LPPool1D(FunctionLayer):
    """Applies `functional.lp_pool1d`."""

    def __init__(
        self,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.lp_pool1d,
            norm_type=norm_type,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class LPPool2D(FunctionLayer):
    """Applies `functional.lp_pool2d`."""

    def __init__(
        self,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.lp_pool2d,
            norm_type=norm_type,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class MaxUnPool1D(FunctionLayer):
    """Applies `functional.max_unpool1d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCL",
        output_size: Ints | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_unpool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )


class MaxUnPool2D(FunctionLayer):
    """Applies `functional.max_unpool2d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Ints | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_unpool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )


class MaxUnPool3D(FunctionLayer):
    """Applies `functional.max_unpool3d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCDHW",
        output_size: Ints | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.max_unpool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )


class AdaptiveAvgPool1D(FunctionLayer):
    """Applies `functional.adaptive_avg_pool1d`."""

    def __init__(self, output_size: Ints, name: str | None = None) -> None:
        super().__init__(F.adaptive_avg_pool1d, output_size=output_size)


class AdaptiveAvgPool2D(FunctionLayer):
    """Applies `functional.adaptive_avg_pool2d`."""

    def __init__(
        self, output_size: Ints, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(F.adaptive_avg_pool2d, output_size=output_size, data_format=data_format)


class AdaptiveAvgPool3D(FunctionLayer):
    """Applies `functional.adaptive_avg_pool3d`."""

    def __init__(
        self, output_size: Ints, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(F.adaptive_avg_pool3d, output_size=output_size, data_format=data_format)


class AdaptiveMaxPool1D(FunctionLayer):
    """Applies `functional.adaptive_max_pool1d`."""

    def __init__(
        self, output_size: Ints, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(F.adaptive_max_pool1d, output_size=output_size, return_mask=return_mask)


class AdaptiveMaxPool2D(FunctionLayer):
    """Applies `functional.adaptive_max_pool2d`."""

    def __init__(
        self, output_size: Ints, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(F.adaptive_max_pool2d, output_size=output_size, return_mask=return_mask)


class AdaptiveMaxPool3D(FunctionLayer):
    """Applies `functional.adaptive_max_pool3d`."""

    def __init__(
        self, output_size: Ints, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(F.adaptive_max_pool3d, output_size=output_size, return_mask=return_mask)


class FractionalMaxPool2D(FunctionLayer):
    """Applies `functional.fractional_max_pool2d`."""

    def __init__(
        self,
        output_size: Ints,
        kernel_size: Ints | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.fractional_max_pool2d,
            output_size=output_size,
            kernel_size=kernel_size,
            random_u=random_u,
            return_mask=return_mask,
        )


class FractionalMaxPool3D(FunctionLayer):
    """Applies `functional.fractional_max_pool3d`."""

    def __init__(
        self,
        output_size: Ints,
        kernel_size: Ints | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            F.fractional_max_pool3d,
            output_size=output_size,
            kernel_size=kernel_size,
            random_u=random_u,
            return_mask=return_mask,
        )
