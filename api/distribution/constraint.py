"""Tests of whether values lie in a set."""

from __future__ import annotations

from oarlock import Tensor
from oarlock.eager.publishing import publish

__all__ = ["Constraint", "Positive", "Range", "Real", "Simplex"]


class Constraint:
    """A set of values."""

    def check(self, value: Tensor) -> Tensor:
        """Return whether each of `value` lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check.")

    def __call__(self, value: Tensor) -> Tensor:
        return self.check(value)


class Real(Constraint):
    """Every number but NaN."""

    def check(self, value: Tensor) -> Tensor:
        return value == value


class Range(Constraint):
    """The numbers from `lower` to `upper`, with both."""

    def __init__(self, lower: float | Tensor, upper: float | Tensor) -> None:
        self._lower, self._upper = lower, upper

    def check(self, value: Tensor) -> Tensor:
        return (value >= self._lower) & (value <= self._upper)


class Positive(Constraint):
    """The numbers that are not negative."""

    def check(self, value: Tensor) -> Tensor:
        return value >= 0


class Simplex(Constraint):
    """Proportions along the last axis: not negative, and with the sum 1."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


real, positive, simplex = Real(), Positive(), Simplex()

publish(__name__)
