"""Inception v3."""

from __future__ import annotations

from typing import Any

import oarlock as paddle
from oarlock import Tensor, nn
from oarlock.vision.models.parts import (
    Classifier,
    downscaling_dropout,
    named_sequential,
    uniform_attr,
)
from oarlock.vision.models.weights import with_weights
from oarlock.vision.ops import ConvNormActivation

__all__ = ["InceptionV3", "inception_v3"]

# A step is a width and a window. A list of windows forks, and _HALVE is 3 by 3 with a stride of 2.
_Branch = list[tuple[int, Any]]
_HALVE = "halve"
_ROW, _COLUMN, _FORK = (1, 7), (7, 1), [(1, 3), (3, 1)]


class _Block(nn.Layer):
    """Branches side by side, and a pooling: a mean that goes to `pooled` channels, or a halving."""

    def __init__(self, inputs: int, pooled: int | None, **branches: _Branch) -> None:
        super().__init__()
        self._paths: list[list[list[str]]] = []
        for branch, steps in branches.items():
            width, path = inputs, []
            for number, (outputs, window) in enumerate(steps, 1):
                name = f"branch{branch[1:]}" + f"_{number}" * (len(steps) > 1)
                forks = (
                    {f"{name}a": window[0], f"{name}b": window[1]}
                    if window is _FORK
                    else {name: window}
                )
                for key, size in forks.items():
                    geometry: Any = (3, 2, 0) if size == _HALVE else (size,)
                    self.add_sublayer(key, ConvNormActivation(width, outputs, *geometry))
                width = outputs
                path.append(list(forks))
            self._paths.append(path)
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        self._paths.append([["branch_pool"]])
        if pooled:
            self.branch_pool_conv = ConvNormActivation(inputs, pooled, 1)
            self._paths[-1].append(["branch_pool_conv"])

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for path in self._paths:
            ends = [x]
            for names in path:
                ends = [getattr(self, name)(ends[0]) for name in names]
            results += ends
        return paddle.concat(results, 1)


def _blocks() -> list[nn.Layer]:
    double: _Branch = [(64, 1), (96, 3)]
    blocks: list[nn.Layer] = [
        _Block(inputs, pooled, _1x1=[(64, 1)], _5x5=[(48, 1), (64, 5)], _3x3dbl=[*double, (96, 3)])
        for inputs, pooled in [(192, 32), (256, 64), (288, 64)]
    ]
    blocks.append(_Block(288, None, _3x3=[(384, _HALVE)], _3x3dbl=[*double, (96, _HALVE)]))
    for n in (128, 160, 160, 192):
        once: _Branch = [(n, 1), (n, _ROW), (192, _COLUMN)]
        twice: _Branch = [(n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)]
        blocks.append(_Block(768, 192, _1x1=[(192, 1)], _7x7=once, _7x7dbl=twice))
    blocks.append(_Block(768, None, _3x3=[(192, 1), (320, _HALVE)], _7x7x3=[*once, (192, _HALVE)]))
    once, twice = [(384, 1), (384, _FORK)], [(448, 1), (384, 3), (384, _FORK)]
    return blocks + [
        _Block(n, 192, _1x1=[(320, 1)], _3x3=once, _3x3dbl=twice) for n in (1280, 2048)
    ]


class InceptionV3(Classifier):
    """Inception v3, for images of at least 75 by 75 pixels."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.inception_stem = named_sequential(
            conv_1a_3x3=ConvNormActivation(3, 32, 3, 2, 0),
            conv_2a_3x3=ConvNormActivation(32, 32, 3, 1, 0),
            conv_2b_3x3=ConvNormActivation(32, 64, 3),
            max_pool=nn.MaxPool2D(3, 2),
            conv_3b_1x1=ConvNormActivation(64, 80, 1),
            conv_4a_3x3=ConvNormActivation(80, 192, 3, 1, 0),
            last_pool=nn.MaxPool2D(3, 2),
        )
        self.inception_block_list = nn.Sequential(*_blocks())
        self._add_head(
            "avg_pool",
            dropout=lambda: downscaling_dropout(0.2),
            fc=lambda: nn.Linear(2048, num_classes, uniform_attr(2048)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_head(self.inception_block_list(self.inception_stem(x)))


def inception_v3(pretrained: bool = False, **kwargs: Any) -> InceptionV3:
    """Return an `InceptionV3`."""
    return with_weights(InceptionV3(**kwargs), pretrained, "inception_v3")
