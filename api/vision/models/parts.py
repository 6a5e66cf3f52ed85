"""Pieces that several families use."""

from __future__ import annotations

from collections.abc import Callable

from oarlock import ParamAttr, nn
from oarlock.eager.core.tensor import Tensor


def named_sequential(**layers: nn.Layer) -> nn.Sequential:
    """Return these layers in a chain, under their names."""
    return nn.Sequential(*layers.items())


def uniform_attr(fan_in: float) -> ParamAttr:
    """Return the attribute of weights that start uniform, within ``1 / sqrt(fan_in)`` of 0."""
    return ParamAttr(initializer=nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5))


def downscaling_dropout(p: float) -> nn.Dropout:
    """Return the dropout that the older families were trained with, which scales in evaluation."""
    return nn.Dropout(p, mode="downscale_in_infer")


class Classifier(nn.Layer):
    """A network that ends, unless it is told not to, with a mean over the image and a head."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool

    def _add_head(self, pool: str, size: int = 1, **head: Callable[[], nn.Layer]) -> None:
        """Add the pooling under this name, and the layers that the functions in `head` make."""
        if self.with_pool:
            self.add_sublayer(pool, nn.AdaptiveAvgPool2D(size))
        for name, make in head.items() if self.num_classes > 0 else ():
            self.add_sublayer(name, make())
        self._head_names = [pool] * self.with_pool, list(head) if self.num_classes > 0 else []

    def _apply_head(self, x: Tensor) -> Tensor:
        for name in self._head_names[0]:
            x = getattr(self, name)(x)
        for position, name in enumerate(self._head_names[1]):
            x = getattr(self, name)(x if position else x.flatten(1))
        return x

    def _apply_layers(self, x: Tensor, names: list[str]) -> Tensor:
        for name in names:
            x = getattr(self, name)(x)
        return x
