"""ResNet, ResNeXt and Wide ResNet."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock import Tensor, nn
from oarlock.vision.models.parts import Classifier
from oarlock.vision.models.weights import with_weights

__all__ = [
    "BasicBlock", "BottleneckBlock", "ResNet", "resnet18", "resnet34", "resnet50", "resnet101",
    "resnet152", "resnext50_32x4d", "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d",
    "resnext152_32x4d", "resnext152_64x4d", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class _Residual(nn.Layer):
    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        width = int(planes * base_width / 64) * groups
        convolutions = self._plan(inplanes, width, planes, (3, stride, dilation, dilation, groups))
        for number, settings in enumerate(convolutions, 1):
            self.add_sublayer(f"conv{number}", nn.Conv2D(*settings, bias=False))
            self.add_sublayer(f"bn{number}", (norm_layer or nn.BatchNorm2D)(settings[1]))
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def _plan(self, inputs: int, width: int, planes: int, wide: tuple[int, ...]) -> list[Any]:
        raise NotImplementedError

    def _join(self, x: Tensor, y: Tensor) -> Tensor:
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Residual):
    """Two convolutions of 3 by 3, beside a shortcut."""

    expansion = 1

    def _plan(self, inputs: int, width: int, planes: int, wide: tuple[int, ...]) -> list[Any]:
        return [(inputs, width, *wide), (width, planes, 3, 1, 1)]

    def forward(self, x: Tensor) -> Tensor:
        return self._join(x, self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))


class BottleneckBlock(_Residual):
    """A convolution of 3 by 3 between two that narrow and widen, beside a shortcut."""

    expansion = 4

    def _plan(self, inputs: int, width: int, planes: int, wide: tuple[int, ...]) -> list[Any]:
        return [(inputs, width, 1), (width, width, *wide), (width, 4 * planes, 1)]

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        return self._join(x, self.bn3(self.conv3(y)))


class ResNet(Classifier):
    """A residual network of `block`s. `width` is that of each of the first stage's `groups`."""

    def __init__(
        self,
        block: Callable[..., nn.Layer],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if depth not in _BLOCKS:
            raise ValueError(f"depth must be one of {list(_BLOCKS)}, not {depth}.")
        self.groups, self.base_width, self.inplanes = groups, width, 64
        self.conv1, self.bn1 = nn.Conv2D(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2D(64)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(_BLOCKS[depth]):
            layer = self._make_layer(block, 64 * 2**stage, count, 2 if stage else 1)
            self.add_sublayer(f"layer{stage + 1}", layer)
        self._add_head("avgpool", fc=lambda: nn.Linear(self.inplanes, num_classes))

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1) -> nn.Layer:
        inputs, outputs, shortcut = self.inplanes, planes * block.expansion, None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(
                nn.Conv2D(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2D(outputs)
            )
        self.inplanes, widths = outputs, {"groups": self.groups, "base_width": self.base_width}
        first = block(inputs, planes, stride, shortcut, **widths)
        return nn.Sequential(first, *[block(outputs, planes, **widths) for _ in range(blocks - 1)])

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self._apply_head(self.layer4(self.layer3(self.layer2(self.layer1(x)))))


def resnet18(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 18 layers."""
    return with_weights(ResNet(BasicBlock, 18, **kwargs), pretrained, "resnet18")


def resnet34(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 34 layers."""
    return with_weights(ResNet(BasicBlock, 34, **kwargs), pretrained, "resnet34")


def resnet50(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 50 layers."""
    return with_weights(ResNet(BottleneckBlock, 50, **kwargs), pretrained, "resnet50")


def resnet101(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 101 layers."""
    return with_weights(ResNet(BottleneckBlock, 101, **kwargs), pretrained, "resnet101")


def resnet152(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 152 layers."""
    return with_weights(ResNet(BottleneckBlock, 152, **kwargs), pretrained, "resnet152")


def resnext50_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 50 layers and 32 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 50, 4, groups=32, **kwargs), pretrained, "resnext50_32x4d"
    )


def resnext50_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 50 layers and 64 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 50, 4, groups=64, **kwargs), pretrained, "resnext50_64x4d"
    )


def resnext101_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 101 layers and 32 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 101, 4, groups=32, **kwargs), pretrained, "resnext101_32x4d"
    )


def resnext101_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 101 layers and 64 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 101, 4, groups=64, **kwargs), pretrained, "resnext101_64x4d"
    )


def resnext152_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 152 layers and 32 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 152, 4, groups=32, **kwargs), pretrained, "resnext152_32x4d"
    )


def resnext152_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the ResNeXt of 152 layers and 64 groups."""
    return with_weights(
        ResNet(BottleneckBlock, 152, 4, groups=64, **kwargs), pretrained, "resnext152_64x4d"
    )


def wide_resnet50_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 50 layers, with blocks twice as wide inside."""
    return with_weights(ResNet(BottleneckBlock, 50, 128, **kwargs), pretrained, "wide_resnet50_2")


def wide_resnet101_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """Return the `ResNet` of 101 layers, with blocks twice as wide inside."""
    return with_weights(ResNet(BottleneckBlock, 101, 128, **kwargs), pretrained, "wide_resnet101_2")
