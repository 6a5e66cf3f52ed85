"""Activation layers."""

from __future__ import annotations

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import initializers
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.nn import functional as F
from oarlock.nn.function_layer import FunctionLayer, RandomFunctionLayer

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SELU",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class CELU(FunctionLayer):
    """Applies `functional.celu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.celu, alpha=alpha)


class ELU(FunctionLayer):
    """Applies `functional.elu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.elu, alpha=alpha)


class GELU(FunctionLayer):
    """Applies `functional.gelu`."""

    def __init__(self, approximate: bool = False, name: str | None = None) -> None:
        super().__init__(F.gelu, approximate=approximate)


class GLU(FunctionLayer):
    """Applies `functional.glu`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.glu, axis=axis)


class Hardshrink(FunctionLayer):
    """Applies `functional.hardshrink`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.hardshrink, threshold=threshold)


class Hardsigmoid(FunctionLayer):
    """Applies `functional.hardsigmoid`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.hardsigmoid)


class Hardswish(FunctionLayer):
    """Applies `functional.hardswish`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.hardswish)


class Hardtanh(FunctionLayer):
    """Applies `functional.hardtanh`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(F.hardtanh, min=min, max=max)


class LeakyReLU(FunctionLayer):
    """Applies `functional.leaky_relu`."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(F.leaky_relu, negative_slope=negative_slope)


class LogSigmoid(FunctionLayer):
    """Applies `functional.log_sigmoid`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.log_sigmoid)


class LogSoftmax(FunctionLayer):
    """Applies `functional.log_softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.log_softmax, axis=axis)


class Maxout(FunctionLayer):
    """Applies `functional.maxout`."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(F.maxout, groups=groups, axis=axis)


class Mish(FunctionLayer):
    """Applies `functional.mish`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.mish)


class ReLU(FunctionLayer):
    """Applies `functional.relu`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.relu)


class ReLU6(FunctionLayer):
    """Applies `functional.relu6`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.relu6)


class SELU(FunctionLayer):
    """Applies `functional.selu`."""

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__(F.selu, scale=scale, alpha=alpha)


class Sigmoid(FunctionLayer):
    """Applies `functional.sigmoid`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.sigmoid)


class Silu(FunctionLayer):
    """Applies `functional.silu`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(F.silu, inplace=inplace)


class Softmax(FunctionLayer):
    """Applies `functional.softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(F.softmax, axis=axis)


class Softplus(FunctionLayer):
    """Applies `functional.softplus`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(F.softplus, beta=beta, threshold=threshold)


class Softshrink(FunctionLayer):
    """Applies `functional.softshrink`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(F.softshrink, threshold=threshold)


class Softsign(FunctionLayer):
    """Applies `functional.softsign`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.softsign)


class Swish(FunctionLayer):
    """Applies `functional.swish`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.swish)


class Tanh(FunctionLayer):
    """Applies `functional.tanh`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.tanh)


class Tanhshrink(FunctionLayer):
    """Applies `functional.tanhshrink`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.tanhshrink)


class ThresholdedReLU(FunctionLayer):
    """Applies `functional.thresholded_relu`."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(F.thresholded_relu, threshold=threshold, value=value)


class RReLU(RandomFunctionLayer):
    """Applies `functional.rrelu`."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__(F.rrelu, lower=lower, upper=upper)


class Softmax2D(FunctionLayer):
    """A softmax over the channels of images."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(F.softmax, axis=-3)


class PReLU(Layer):
    """Like `LeakyReLU`, with one learnt slope, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format = data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=initializers.Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)
