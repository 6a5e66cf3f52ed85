"""SqueezeNet and GoogLeNet, whose blocks join windows of several sizes."""

from __future__ import annotations

from typing import Any

import oarlock as paddle
from oarlock import Tensor, nn
from oarlock.nn.functional import relu
from oarlock.vision.models.parts import (
    Classifier,
    downscaling_dropout,
    named_sequential,
    uniform_attr,
)
from oarlock.vision.models.weights import with_weights

__all__ = ["GoogLeNet", "SqueezeNet", "googlenet", "squeezenet1_0", "squeezenet1_1"]


def _conv(inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = False) -> nn.Layer:
    return named_sequential(_conv=nn.Conv2D(inputs, outputs, size, stride, size // 2, bias=bias))


class _Fire(nn.Layer):
    def __init__(self, inputs: int, narrow: int) -> None:
        super().__init__()
        self._conv = _conv(inputs, narrow, 1, bias=True)
        self._conv_path1 = _conv(narrow, 4 * narrow, 1, bias=True)
        self._conv_path2 = _conv(narrow, 4 * narrow, 3, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        x = relu(self._conv(x))
        return relu(paddle.concat([self._conv_path1(x), self._conv_path2(x)], 1))


class SqueezeNet(Classifier):
    """SqueezeNet of `version` "1.0" or "1.1"."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        if version not in ("1.0", "1.1"):
            raise ValueError(f"version must be '1.0' or '1.1', not {version!r}.")
        width, size, border, pooled = (
            (96, 7, 0, (1, 4, 8)) if version == "1.0" else (64, 3, 1, (1, 3, 5))
        )
        self.version, self._conv = version, nn.Conv2D(3, width, size, 2, border)
        self._pool, self._body = nn.MaxPool2D(3, 2), []
        for number, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{number}", _Fire(width, narrow))
            self._body += ["_pool"] * (number in pooled) + [f"_conv{number}"]
            width = 8 * narrow
        if num_classes > 0:
            self._drop, self._conv9 = downscaling_dropout(0.5), nn.Conv2D(width, num_classes, 1)
            self._body += ["_drop", "_conv9"]

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._apply_layers(relu(self._conv(inputs)), self._body)
        return relu(x).mean([2, 3]) if self.with_pool else x


class _Inception(nn.Layer):
    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        one, before_three, three, before_five, five, pooled = widths
        self._conv1 = _conv(inputs, one, 1)
        self._conv3r, self._conv3 = _conv(inputs, before_three, 1), _conv(before_three, three, 3)
        self._conv5r, self._conv5 = _conv(inputs, before_five, 1), _conv(before_five, five, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(inputs, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return relu(paddle.concat([self._conv1(x), *wide, self._convprj(self._pool(x))], 1))


_INCEPTIONS = {
    "3a": (192, 64, 96, 128, 16, 32, 32),
    "3b": (256, 128, 128, 192, 32, 96, 64),
    "4a": (480, 192, 96, 208, 16, 48, 64),
    "4b": (512, 160, 112, 224, 24, 64, 64),
    "4c": (512, 128, 128, 256, 24, 64, 64),
    "4d": (512, 112, 144, 288, 32, 64, 64),
    "4e": (528, 256, 160, 320, 32, 128, 128),
    "5a": (832, 256, 160, 320, 32, 128, 128),
    "5b": (832, 384, 192, 384, 48, 128, 128),
}


class GoogLeNet(Classifier):
    """GoogLeNet, for images of 224 by 224 pixels. It gives its own result and two from midway."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self._conv, self._pool = _conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64, 1), _conv(64, 192, 3)
        for name, widths in _INCEPTIONS.items():
            self.add_sublayer(f"_ince{name}", _Inception(*widths))
        start = uniform_attr(1024 / 3)
        self._add_head(
            "_pool_5",
            _drop=lambda: downscaling_dropout(0.4),
            _fc_out=lambda: nn.Linear(1024, num_classes, start),
        )
        for side, width in [(1, 512), (2, 528)] if num_classes > 0 else ():
            self.add_sublayer(f"_conv_o{side}", _conv(width, 128, 1))
            self.add_sublayer(f"_fc_o{side}", nn.Linear(1152, 1024, uniform_attr(2048 / 3)))
            self.add_sublayer(f"_drop_o{side}", downscaling_dropout(0.7))
            self.add_sublayer(f"_out{side}", nn.Linear(1024, num_classes, start))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._pool(self._conv_2(self._conv_1(self._pool(self._conv(inputs)))))
        first = self._ince4a(self._pool(self._ince3b(self._ince3a(x))))
        second = self._ince4d(self._ince4c(self._ince4b(first)))
        x = self._apply_head(self._ince5b(self._ince5a(self._pool(self._ince4e(second)))))
        if self.with_pool:
            first, second = [nn.functional.avg_pool2d(y, 5, 3) for y in (first, second)]
        if self.num_classes > 0:
            first = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(first).flatten(1)))))
            second = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(second).flatten(1))))
        return x, first, second


def googlenet(pretrained: bool = False, **kwargs: Any) -> GoogLeNet:
    """Return a `GoogLeNet`."""
    return with_weights(GoogLeNet(**kwargs), pretrained, "GoogLeNet_pretrained")


def squeezenet1_0(pretrained: bool = False, **kwargs: Any) -> SqueezeNet:
    """Return `SqueezeNet` 1.0."""
    return with_weights(SqueezeNet("1.0", **kwargs), pretrained, "SqueezeNet1_0_pretrained")


def squeezenet1_1(pretrained: bool = False, **kwargs: Any) -> SqueezeNet:
    """Return `SqueezeNet` 1.1."""
    return with_weights(SqueezeNet("1.1", **kwargs), pretrained, "SqueezeNet1_1_pretrained")
