"""Counting a network's multiplications, by Paddle's conventions."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock import nn
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.creation import zeros


def _per_output(cost: Callable[[nn.Layer, Tensor, Tensor], float]) -> Callable[..., None]:
    def count(layer: nn.Layer, inputs: Sequence[Tensor], output: Tensor) -> None:
        layer.total_ops += int(cost(layer, inputs[0], output) * output.size)

    return count


def _convolution(layer: nn.Layer, x: Tensor, y: Tensor) -> float:
    taps = layer._in_channels // layer._groups * math.prod(layer._kernel_size)
    return taps + (layer.bias is not None)


def _adaptive(layer: nn.Layer, x: Tensor, y: Tensor) -> float:
    return math.prod(before // after for before, after in zip(x.shape[2:], y.shape[2:])) + 1


_COSTS: dict[str, Callable[[Any, Tensor, Tensor], float]] = {
    "Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose": _convolution,
    "AdaptiveAvgPool1D AdaptiveAvgPool2D AdaptiveAvgPool3D": _adaptive,
    "Linear": lambda layer, x, y: layer.weight.shape[0],
    "BatchNorm BatchNorm2D": lambda *_: 2,
    "LeakyReLU AvgPool1D AvgPool2D AvgPool3D": lambda *_: 1,
    "ReLU ReLU6 Dropout": lambda *_: 0,
}
# For each class, the hook that adds a call's cost to ``layer.total_ops``.
register_hooks = {
    getattr(nn, name): _per_output(cost) for names, cost in _COSTS.items() for name in names.split()
}


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Callable[..., None]] | None = None,
    print_detail: bool = False,
) -> int:
    """Print and return the multiply-adds of a call on an input of `input_size`.

    Convolutions, linear layers, batch norms and mean poolings count. For another class, give
    `custom_ops` a ``hook(layer, inputs, output)`` that adds to ``layer.total_ops``.
    """
    if not isinstance(net, nn.Layer):
        raise NotImplementedError(f"flops takes a Layer, not a {type(net).__name__}.")
    hooks, everything = {**register_hooks, **(custom_ops or {})}, net.sublayers(include_self=True)
    leaves = {name: x for name, x in net.named_sublayers(include_self=True) if not x._sub_layers}
    with contextlib.ExitStack() as undoing, no_grad():
        for layer in everything:
            undoing.callback(setattr, layer, "training", layer.training)
        for layer in leaves.values():
            layer.total_ops = zeros([1], "int64")
            undoing.callback(delattr, layer, "total_ops")
            if type(layer) in hooks:
                undoing.callback(layer.register_forward_post_hook(hooks[type(layer)]).remove)
        net.eval()
        net(zeros(input_size))
        costs = {name: int(layer.total_ops) for name, layer in leaves.items()}
    for name, layer in leaves.items() if print_detail else ():
        size = sum(x.size for x in layer.parameters())
        print(f"{name:40} {type(layer).__name__:20} {size:>12,} parameters {costs[name]:>16,}")
    if unknown := sorted({type(x).__name__ for x in leaves.values() if type(x) not in hooks}):
        print(f"Not counted: {', '.join(unknown)}")
    total = sum(costs.values())
    print(f"Total Flops: {total}     Total Params: {sum(x.size for x in net.parameters())}")
    return total
