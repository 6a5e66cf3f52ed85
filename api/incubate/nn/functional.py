"""Functions that Paddle fuses by hand. Here they are compositions, which the compiler fuses."""

from __future__ import annotations

from oarlock import Tensor
from oarlock.eager.publishing import publish
from oarlock.nn.functional import linear, swiglu

__all__ = ["fused_linear", "swiglu"]


def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `linear`, with a weight that may be stored transposed."""
    return linear(x, weight.T if transpose_weight else weight, bias)


publish(__name__)
