"""Distributions that are made from another."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock import Tensor
from oarlock.distribution import transform
from oarlock.distribution.core import Distribution
from oarlock.distribution.helpers import Shape, sum_last

__all__ = ["Independent", "TransformedDistribution"]


class Independent(Distribution):
    """`base`, with the last `reinterpreted_batch_rank` axes of its batch taken as one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"base must be a Distribution, not {type(base)}.")
        if not 0 < reinterpreted_batch_rank <= len(base.batch_shape):
            raise ValueError(
                f"reinterpreted_batch_rank must lie in [1, {len(base.batch_shape)}], "
                f"not be {reinterpreted_batch_rank}."
            )
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        cut = len(base.batch_shape) - reinterpreted_batch_rank
        super().__init__(base.batch_shape[:cut], base.batch_shape[cut:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)


class TransformedDistribution(Distribution):
    """The distribution of a draw from `base` after each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[transform.Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"base must be a Distribution, not {type(base)}.")
        self._base, self._transforms = base, transforms
        self._chain = chain = transform.ChainTransform(transforms)
        sizes, taken = base.batch_shape + base.event_shape, chain._domain.event_rank
        if len(sizes) < taken:
            raise ValueError(f"The transforms take {taken} axes, but base has only {len(sizes)}.")
        self._base_rank = max(taken, len(base.event_shape))
        sizes = tuple(chain.forward_shape(sizes))
        cut = len(sizes) - (self._base_rank - taken + chain._codomain.event_rank)
        super().__init__(sizes[:cut], sizes[cut:])

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._chain.inverse(value)
        stretch = self._chain._log_det_over(x, self._base_rank)
        density = sum_last(self._base.log_prob(x), self._base_rank - len(self._base.event_shape))
        return density - stretch
