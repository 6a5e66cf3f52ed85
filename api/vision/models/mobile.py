"""The three MobileNets, which are built of depthwise convolutions. `scale` multiplies widths."""

from __future__ import annotations

import functools
from typing import Any

from oarlock import Tensor, nn
from oarlock.vision.models.parts import Classifier, named_sequential
from oarlock.vision.models.weights import with_weights
from oarlock.vision.ops import ConvNormActivation

__all__ = [
    "MobileNetV1", "MobileNetV2", "MobileNetV3Large", "MobileNetV3Small", "mobilenet_v1",
    "mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small",
]  # fmt: skip


def _round_to_eight(width: float) -> int:
    """Return the nearest multiple of 8 that is not a tenth smaller."""
    rounded = max(8, int(width + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * width)


class MobileNetV1(Classifier):
    """Pairs of a depthwise and a pointwise convolution."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, width = scale, int(32 * scale)
        self.conv1 = ConvNormActivation(3, width, 3, 2)
        plan = [("2_1", 64, 1), ("2_2", 128, 2), ("3_1", 128, 1), ("3_2", 256, 2), ("4_1", 256, 1)]
        plan += [("4_2", 512, 2), *[(f"5_{i}", 512, 1) for i in range(1, 6)]]
        for name, outputs, stride in [*plan, ("5_6", 1024, 2), ("6", 1024, 1)]:
            spatial = ConvNormActivation(width, width, 3, stride, groups=width)
            pair = named_sequential(
                _depthwise_conv=spatial,
                _pointwise_conv=ConvNormActivation(width, int(outputs * scale), 1),
            )
            self.add_sublayer(f"conv{name}", pair)
            width = int(outputs * scale)
        self._body = list(self._sub_layers)
        self._add_head("pool2d_avg", fc=lambda: nn.Linear(width, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_head(self._apply_layers(x, self._body))


class _InvertedResidual(nn.Layer):
    """Layers in a chain, beside a shortcut if they keep the shape."""

    def __init__(self, has_shortcut: bool, **layers: nn.Layer) -> None:
        super().__init__()
        self.use_res_connect = has_shortcut
        for name, layer in layers.items():
            self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in self._sub_layers.values():
            y = layer(y)
        return x + y if self.use_res_connect else y


class MobileNetV2(Classifier):
    """Blocks that widen, convolve by depth and narrow again."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        unit = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)
        width = _round_to_eight(32 * scale)
        layers: list[nn.Layer] = [unit(3, width, 3, 2)]
        plan = [
            (16, 1, 1),
            (24, 2, 2),
            (32, 3, 2),
            (64, 4, 2),
            (96, 3, 1),
            (160, 3, 2),
            (320, 1, 1),
        ]
        for channels, count, first_stride in plan:
            for stride in [first_stride] + [1] * (count - 1):
                outputs = _round_to_eight(channels * scale)
                hidden = width * (6 if channels > 16 else 1)
                conv = nn.Sequential(
                    *([unit(width, hidden, 1)] if hidden != width else []),
                    unit(hidden, hidden, 3, stride, groups=hidden),
                    nn.Conv2D(hidden, outputs, 1, bias=False),
                    nn.BatchNorm2D(outputs),
                )
                layers.append(_InvertedResidual(stride == 1 and width == outputs, conv=conv))
                width = outputs
        self.last_channel = last = _round_to_eight(1280 * max(scale, 1))
        self.features = nn.Sequential(*layers, unit(width, last, 1))
        self._add_head(
            "pool2d_avg",
            classifier=lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(last, num_classes)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_head(self.features(x))


class _SqueezeExcitation(nn.Layer):
    """Scales each channel by a function of the means of all."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = _round_to_eight(width // 4)
        self.fc1, self.fc2 = nn.Conv2D(width, hidden, 1), nn.Conv2D(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        summary = nn.functional.relu(self.fc1(x.mean([2, 3], keepdim=True)))
        return x * nn.functional.hardsigmoid(self.fc2(summary))


class _MobileNetV3(Classifier):
    # Each block's window, two widths and stride; which have a gate; how many use ReLU.
    _plan: list[tuple[int, int, int, int]]
    _gated: tuple[int, ...]
    _rectified: int
    _head_width: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        norm = functools.partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)
        unit = functools.partial(ConvNormActivation, norm_layer=norm, activation_layer=nn.Hardswish)
        self.scale, width, blocks = scale, _round_to_eight(16 * scale), []
        self.conv = unit(3, width, 3, 2)
        for index, (size, hidden, outputs, stride) in enumerate(self._plan):
            hidden, outputs = _round_to_eight(hidden * scale), _round_to_eight(outputs * scale)
            own = (
                functools.partial(unit, activation_layer=nn.ReLU)
                if index < self._rectified
                else unit
            )
            parts: dict[str, Any] = (
                {"expand_conv": own(width, hidden, 1)} if hidden != width else {}
            )
            parts["bottleneck_conv"] = own(hidden, hidden, size, stride, groups=hidden)
            parts |= {"mid_se": _SqueezeExcitation(hidden)} if index in self._gated else {}
            parts["linear_conv"] = unit(hidden, outputs, 1, activation_layer=None)
            blocks.append(_InvertedResidual(stride == 1 and width == outputs, **parts))
            width = outputs
        self.blocks, self.lastconv = nn.Sequential(*blocks), unit(width, 6 * width, 1)
        self.last_channel = last = _round_to_eight(self._head_width * scale)

        def classifier() -> nn.Layer:
            hidden = nn.Linear(6 * width, last), nn.Hardswish(), nn.Dropout(0.2)
            return nn.Sequential(*hidden, nn.Linear(last, num_classes))

        self._add_head("avgpool", classifier=classifier)

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_head(self.lastconv(self.blocks(self.conv(x))))


class MobileNetV3Small(_MobileNetV3):
    """The smaller MobileNetV3."""

    _plan = [
        (3, 16, 16, 2), (3, 72, 24, 2), (3, 88, 24, 1), (5, 96, 40, 2), (5, 240, 40, 1),
        (5, 240, 40, 1), (5, 120, 48, 1), (5, 144, 48, 1), (5, 288, 96, 2), (5, 576, 96, 1),
        (5, 576, 96, 1),
    ]  # fmt: skip
    _gated, _rectified, _head_width = (0, *range(3, 11)), 3, 1024


class MobileNetV3Large(_MobileNetV3):
    """The larger MobileNetV3."""

    _plan = [
        (3, 16, 16, 1), (3, 64, 24, 2), (3, 72, 24, 1), (5, 72, 40, 2), (5, 120, 40, 1),
        (5, 120, 40, 1), (3, 240, 80, 2), (3, 200, 80, 1), (3, 184, 80, 1), (3, 184, 80, 1),
        (3, 480, 112, 1), (3, 672, 112, 1), (5, 672, 160, 2), (5, 960, 160, 1), (5, 960, 160, 1),
    ]  # fmt: skip
    _gated, _rectified, _head_width = (3, 4, 5, *range(10, 15)), 6, 1280


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """Return a `MobileNetV1`."""
    return with_weights(MobileNetV1(scale, **kwargs), pretrained, f"mobilenetv1_{float(scale)}")


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """Return a `MobileNetV2`."""
    return with_weights(MobileNetV2(scale, **kwargs), pretrained, f"mobilenet_v2_x{float(scale)}")


def mobilenet_v3_small(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Small:
    """Return a `MobileNetV3Small`."""
    return with_weights(
        MobileNetV3Small(scale, **kwargs), pretrained, f"mobilenet_v3_small_x{float(scale)}"
    )


def mobilenet_v3_large(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Large:
    """Return a `MobileNetV3Large`."""
    return with_weights(
        MobileNetV3Large(scale, **kwargs), pretrained, f"mobilenet_v3_large_x{float(scale)}"
    )
