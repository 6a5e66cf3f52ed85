"""DenseNet, in which each layer reads all the earlier ones of its block."""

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

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

# The channels that each layer adds, and the layers of each block.
_PLANS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _unit(inputs: int, outputs: int, size: int) -> nn.Layer:
    norm = nn.BatchNorm(inputs, act="relu")
    return named_sequential(
        _batch_norm=norm, _conv=nn.Conv2D(inputs, outputs, size, 1, size // 2, bias=False)
    )


class _DenseLayer(nn.Layer):
    def __init__(self, inputs: int, hidden: int, added: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1, self.bn_ac_func2 = _unit(inputs, hidden, 1), _unit(hidden, added, 3)
        self.dropout_func = downscaling_dropout(dropout) if dropout else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return paddle.concat([x, self.dropout_func(self.bn_ac_func2(self.bn_ac_func1(x)))], 1)


class DenseNet(Classifier):
    """A DenseNet of so many `layers`. Each is `bn_size` times as wide inside as what it adds."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if layers not in _PLANS:
            raise ValueError(f"layers must be one of {list(_PLANS)}, not {layers}.")
        added, counts = _PLANS[layers]
        width = 2 * added
        first = nn.Conv2D(3, width, 7, 2, 3, bias=False)
        self.conv1_func = named_sequential(_conv=first, _batch_norm=nn.BatchNorm(width, act="relu"))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(counts, 2):
            block = {
                f"conv{stage}_{i + 1}": _DenseLayer(
                    width + i * added, bn_size * added, added, dropout
                )
                for i in range(count)
            }
            self.add_sublayer(f"db_conv_{stage}", named_sequential(**block))
            width += count * added
            if stage <= len(counts):
                halving = named_sequential(
                    conv_ac_func=_unit(width, width // 2, 1), pool2d_avg=nn.AvgPool2D(2)
                )
                self.add_sublayer(f"tr_conv{stage}_blk", halving)
                width //= 2
        self.batch_norm = nn.BatchNorm(width, act="relu")
        self._body = list(self._sub_layers)
        self._add_head("pool2d_avg", out=lambda: nn.Linear(width, num_classes, uniform_attr(width)))

    def forward(self, input: Tensor) -> Tensor:
        return self._apply_head(self._apply_layers(input, self._body))


def densenet121(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """Return the `DenseNet` of 121 layers."""
    return with_weights(DenseNet(121, **kwargs), pretrained, "DenseNet121_pretrained")


def densenet161(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """Return the `DenseNet` of 161 layers."""
    return with_weights(DenseNet(161, **kwargs), pretrained, "DenseNet161_pretrained")


def densenet169(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """Return the `DenseNet` of 169 layers."""
    return with_weights(DenseNet(169, **kwargs), pretrained, "DenseNet169_pretrained")


def densenet201(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """Return the `DenseNet` of 201 layers."""
    return with_weights(DenseNet(201, **kwargs), pretrained, "DenseNet201_pretrained")


def densenet264(pretrained: bool = False, **kwargs: Any) -> DenseNet:
    """Return the `DenseNet` of 264 layers."""
    return with_weights(DenseNet(264, **kwargs), pretrained, "DenseNet264_pretrained")
