"""Layers that Paddle fuses by hand. Here they are the plain ones, which the compiler fuses."""

from __future__ import annotations

from oarlock import Tensor
from oarlock.eager.layers.parameter import ParamAttrLike
from oarlock.eager.publishing import publish
from oarlock.incubate.nn import functional
from oarlock.nn import Layer

__all__ = ["FusedLinear", "functional"]


class FusedLinear(Layer):
    """`nn.Linear`, whose weight may be stored transposed."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.transpose_weight = transpose_weight
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return functional.fused_linear(input, self.weight, self.bias, self.transpose_weight)


publish(__name__)
