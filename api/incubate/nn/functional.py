"""Functions that Paddle fuses by hand. Here they are compositions, which the compiler fuses."""

from __future__ import annotations

from oarlock import Tensor
from oarlock.eager.publishing import publish
from oarlock.nn.functional import linear, silu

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


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """Return ``silu(x) * y``. With no `y`, they are the halves of the last axis of `x`."""
    gate, value = x.chunk(2, -1) if y is None else (x, y)
    return silu(gate) * value


publish(__name__)
