"""ShuffleNetV2, which works on half its channels at a time, and then mixes the halves."""

from __future__ import annotations

from typing import Any

import oarlock as paddle
from oarlock import Tensor, nn
from oarlock.vision.models.parts import Classifier
from oarlock.vision.models.weights import with_weights
from oarlock.vision.ops import ConvNormActivation

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_swish", "shufflenet_v2_x0_5", "shufflenet_v2_x0_25",
    "shufflenet_v2_x0_33", "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0",
]  # fmt: skip

# The widths of the three stages and of the last convolution.
_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _spatial(width: int, stride: int) -> nn.Layer:
    return ConvNormActivation(width, width, 3, stride, groups=width, activation_layer=None)


def _mixed(left: Tensor, right: Tensor) -> Tensor:
    return paddle.stack([left, right], 2).flatten(1, 2)


class _ShuffleBlock(nn.Layer):
    def __init__(self, half: int, activation: type[nn.Layer] | None) -> None:
        super().__init__()
        self._conv_pw = ConvNormActivation(half, half, 1, activation_layer=activation)
        self._conv_dw = _spatial(half, 1)
        self._conv_linear = ConvNormActivation(half, half, 1, activation_layer=activation)

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1)
        return _mixed(left, self._conv_linear(self._conv_dw(self._conv_pw(right))))


class _DownsamplingBlock(nn.Layer):
    def __init__(self, inputs: int, half: int, activation: type[nn.Layer] | None) -> None:
        super().__init__()
        self._conv_dw_1 = _spatial(inputs, 2)
        self._conv_linear_1 = ConvNormActivation(inputs, half, 1, activation_layer=activation)
        self._conv_pw_2 = ConvNormActivation(inputs, half, 1, activation_layer=activation)
        self._conv_dw_2 = _spatial(half, 2)
        self._conv_linear_2 = ConvNormActivation(half, half, 1, activation_layer=activation)

    def forward(self, x: Tensor) -> Tensor:
        right = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))
        return _mixed(self._conv_linear_1(self._conv_dw_1(x)), right)


class ShuffleNetV2(Classifier):
    """ShuffleNetV2 at one of six scales. `act` is "relu", "swish" or None."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if scale not in _WIDTHS or act not in _ACTIVATIONS:
            raise NotImplementedError(
                f"scale must be one of {list(_WIDTHS)}, and act one of {list(_ACTIVATIONS)}."
            )
        (*widths, last), activation, inputs = _WIDTHS[scale], _ACTIVATIONS[act], 24
        self.scale = scale
        self._conv1 = ConvNormActivation(3, inputs, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, (width, count) in enumerate(zip(widths, (4, 8, 4)), 2):
            self.add_sublayer(f"{stage}_1", _DownsamplingBlock(inputs, width // 2, activation))
            for number in range(2, count + 1):
                self.add_sublayer(f"{stage}_{number}", _ShuffleBlock(width // 2, activation))
            inputs = width
        self._last_conv = ConvNormActivation(inputs, last, 1, activation_layer=activation)
        self._body = list(self._sub_layers)
        self._add_head("_pool2d_avg", _fc=lambda: nn.Linear(last, num_classes))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._apply_head(self._apply_layers(inputs, self._body))


def shufflenet_v2_x0_25(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 0.25."""
    return with_weights(ShuffleNetV2(0.25, **kwargs), pretrained, "shufflenet_v2_x0_25")


def shufflenet_v2_x0_33(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 0.33."""
    return with_weights(ShuffleNetV2(0.33, **kwargs), pretrained, "shufflenet_v2_x0_33")


def shufflenet_v2_x0_5(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 0.5."""
    return with_weights(ShuffleNetV2(0.5, **kwargs), pretrained, "shufflenet_v2_x0_5")


def shufflenet_v2_x1_0(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 1.0."""
    return with_weights(ShuffleNetV2(1.0, **kwargs), pretrained, "shufflenet_v2_x1_0")


def shufflenet_v2_x1_5(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 1.5."""
    return with_weights(ShuffleNetV2(1.5, **kwargs), pretrained, "shufflenet_v2_x1_5")


def shufflenet_v2_x2_0(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 2.0."""
    return with_weights(ShuffleNetV2(2.0, **kwargs), pretrained, "shufflenet_v2_x2_0")


def shufflenet_v2_swish(pretrained: bool = False, **kwargs: Any) -> ShuffleNetV2:
    """Return the `ShuffleNetV2` of scale 1.0, with swish."""
    return with_weights(ShuffleNetV2(1.0, "swish", **kwargs), pretrained, "shufflenet_v2_swish")
