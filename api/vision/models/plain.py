"""LeNet, AlexNet and VGG: one convolution after another."""

from __future__ import annotations

from typing import Any

from oarlock import Tensor, nn
from oarlock.nn.functional import relu
from oarlock.vision.models.parts import (
    Classifier,
    downscaling_dropout,
    named_sequential,
    uniform_attr,
)
from oarlock.vision.models.weights import with_weights

__all__ = ["VGG", "AlexNet", "LeNet", "alexnet", "vgg11", "vgg13", "vgg16", "vgg19"]


class LeNet(nn.Layer):
    """LeNet, for grey images of 28 by 28 pixels."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        first = nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2, 2)
        self.features = nn.Sequential(*first, nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2, 2))
        if num_classes > 0:
            self.fc = nn.Sequential(
                nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes)
            )

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.features(inputs)
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


class AlexNet(nn.Layer):
    """AlexNet, for images of 224 by 224 pixels."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes

        def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Layer:
            start, border = uniform_attr(inputs * size * size), min(size // 2, 2)
            return nn.Conv2D(
                inputs, outputs, size, stride, border, weight_attr=start, bias_attr=start
            )

        def pooled(layer: nn.Layer) -> nn.Layer:
            return named_sequential(_conv=layer, relu=nn.ReLU(), _pool=nn.MaxPool2D(3, 2))

        self._conv1, self._conv2 = pooled(conv(3, 64, 11, 4)), pooled(conv(64, 192, 5))
        self._conv3, self._conv4 = conv(192, 384, 3), conv(384, 256, 3)
        self._conv5 = pooled(conv(256, 256, 3))
        if num_classes > 0:
            start = uniform_attr(9216), uniform_attr(9216)
            self._drop1, self._fc6 = downscaling_dropout(0.5), nn.Linear(9216, 4096, *start)
            self._drop2, self._fc7 = downscaling_dropout(0.5), nn.Linear(4096, 4096, *start)
            self._fc8 = nn.Linear(4096, num_classes, *start)

    def forward(self, inputs: Tensor) -> Tensor:
        x = relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(relu(self._fc7(self._drop2(x))))


def alexnet(pretrained: bool = False, **kwargs: Any) -> AlexNet:
    """Return an `AlexNet`."""
    return with_weights(AlexNet(**kwargs), pretrained, "AlexNet_pretrained")


class VGG(Classifier):
    """VGG's head, on `features` that give 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.features = features

        def classifier() -> nn.Layer:
            hidden = [(nn.Linear(size, 4096), nn.ReLU(), nn.Dropout()) for size in (25088, 4096)]
            return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(4096, num_classes))

        self._add_head("avgpool", 7, classifier=classifier)

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_head(self.features(x))


def _vgg(
    depths: tuple[int, ...], pretrained: bool, batch_norm: bool, options: dict[str, Any]
) -> VGG:
    layers: list[nn.Layer] = []
    inputs = 3
    for depth, width in zip(depths, (64, 128, 256, 512, 512)):
        for _ in range(depth):
            layers.append(nn.Conv2D(inputs, width, 3, padding=1))
            layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
            inputs = width
        layers.append(nn.MaxPool2D(2, 2))
    name = f"vgg{sum(depths) + 3}{'_bn' * batch_norm}"
    return with_weights(VGG(nn.Sequential(*layers), **options), pretrained, name)


def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """Return the `VGG` of 11 layers."""
    return _vgg((1, 1, 2, 2, 2), pretrained, batch_norm, kwargs)


def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """Return the `VGG` of 13 layers."""
    return _vgg((2, 2, 2, 2, 2), pretrained, batch_norm, kwargs)


def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """Return the `VGG` of 16 layers."""
    return _vgg((2, 2, 3, 3, 3), pretrained, batch_norm, kwargs)


def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """Return the `VGG` of 19 layers."""
    return _vgg((2, 2, 4, 4, 4), pretrained, batch_norm, kwargs)
