"""Penalties on the size of parameters, which optimizers add to the gradients."""

from __future__ import annotations

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.publishing import publish

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer:
    """The base of penalties, which `coeff` scales."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def penalty_gradient(self, weight: Tensor) -> Tensor:
        """Return what the penalty adds to the gradient of `weight`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(WeightDecayRegularizer):
    """The penalty ``coeff * sum(abs(weight))``."""

    def penalty_gradient(self, weight: Tensor) -> Tensor:
        return weight.sign() * self._coeff


class L2Decay(WeightDecayRegularizer):
    """The penalty ``coeff * sum(weight ** 2) / 2``."""

    def penalty_gradient(self, weight: Tensor) -> Tensor:
        return weight * self._coeff


publish(__name__)
