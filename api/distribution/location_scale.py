"""Distributions on the real line that are one standard shape, moved and stretched."""

from __future__ import annotations

import math

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import helpers
from oarlock.distribution.core import Distribution
from oarlock.distribution.helpers import Shape, Values, as_like
from oarlock.distribution.transform import ExpTransform
from oarlock.distribution.wrappers import TransformedDistribution

__all__ = ["Cauchy", "Gumbel", "Laplace", "LogNormal", "Normal", "StudentT", "Uniform"]

EULER = 0.5772156649015329


class _LocationScale(Distribution):
    def __init__(self, loc: Values, scale: Values, name: str | None = None) -> None:
        self.loc, self.scale = helpers.parameters(loc, scale)
        self.name = name or type(self).__name__
        super().__init__(helpers.joint_shape(self.loc, self.scale))

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self._for_each(self.loc)

    def icdf(self, value: Tensor) -> Tensor:
        """Return the point that has the probability `value` below it."""
        raise self._lacks("icdf")

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(helpers.uniform(self._extend_shape(shape), self.loc))

    def _standard(self, value: Values) -> Tensor:
        return (as_like(value, self.loc) - self.loc) / self.scale


class Normal(_LocationScale):
    """The normal distribution. With a complex `loc`, the circularly symmetric one."""

    def __init__(self, loc: Values, scale: Values, name: str | None = None) -> None:
        super().__init__(loc, scale, name)
        self.dtype = self.loc.dtype

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._for_each(self.scale.square())

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Return draws, which as in Paddle carry gradients. A nonzero `seed` gives the same."""
        if not seed:
            return self.rsample(shape)
        if self.loc.is_complex():
            raise NotImplementedError("Complex draws take no seed. Call paddle.seed() instead.")
        return self.icdf(helpers.uniform(self._extend_shape(shape), self.loc, seed))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.loc + self.scale * helpers.normal(self._extend_shape(shape), self.loc)

    def entropy(self) -> Tensor:
        if self.loc.is_complex():
            return self._for_each(1 + math.log(math.pi) + 2 * self.scale.log())
        return self._for_each(0.5 + 0.5 * math.log(math.tau) + self.scale.log())

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        if self.loc.is_complex():
            return -z * z.conj() - (2 * self.scale.log() + math.log(math.pi))
        return -0.5 * z.square() - (self.scale.log() + 0.5 * math.log(math.tau))

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        return 0.5 + 0.5 * (self._standard(value) * math.sqrt(0.5)).erf()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * as_like(value, self.loc) - 1).erfinv()


class LogNormal(TransformedDistribution):
    """The distribution of the exponential of a `Normal` draw."""

    def __init__(self, loc: Values, scale: Values) -> None:
        base = Normal(loc, scale)
        self.loc, self.scale = base.loc, base.scale
        super().__init__(base, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc


class Laplace(_LocationScale):
    """The double exponential distribution."""

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._for_each(2 * self.scale.square())

    def entropy(self) -> Tensor:
        return self._for_each(1 + (2 * self.scale).log())

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        z = self._standard(value)
        tail = 0.5 * paddle.where(z < 0, z, -z).exp()
        return paddle.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        value = as_like(value, self.loc)
        depth = (2 * paddle.where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * paddle.where(value < 0.5, depth, -depth)


class Cauchy(_LocationScale):
    """The Cauchy distribution, which has no moments."""

    @property
    def mean(self) -> Tensor:
        """There is none: this raises `ValueError`."""
        raise ValueError("A Cauchy distribution has no mean. Its median is `loc`.")

    @property
    def variance(self) -> Tensor:
        """There is none: this raises `ValueError`."""
        raise ValueError("A Cauchy distribution has no variance. Half its width is `scale`.")

    def entropy(self) -> Tensor:
        return self._for_each(math.log(4 * math.pi) + self.scale.log())

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standard(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        return self._standard(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (as_like(value, self.loc) - 0.5)).tan()


class Gumbel(_LocationScale):
    """The distribution of the largest of many draws."""

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.loc + EULER * self.scale

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._for_each(self.scale.square() * (math.pi**2 / 6))

    def entropy(self) -> Tensor:
        return self._for_each(self.scale.log() + (1 + EULER))

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        return (-(-self._standard(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-as_like(value, self.loc).log()).log()


class StudentT(Distribution):
    """Student's t distribution, with `df` degrees of freedom."""

    def __init__(self, df: Values, loc: Values, scale: Values, name: str | None = None) -> None:
        self.df, self.loc, self.scale = helpers.parameters(df, loc, scale)
        helpers.checked(self.df, self.df > 0, "df must be positive.")
        helpers.checked(self.scale, self.scale > 0, "scale must be positive.")
        self.name = name or "StudentT"
        super().__init__(helpers.joint_shape(self.df, self.loc, self.scale))

    @property
    def mean(self) -> Tensor:
        """The mean, or NaN where there is none."""
        return self._for_each(paddle.where(self.df > 1, self.loc, math.nan))

    @property
    def variance(self) -> Tensor:
        """The variance; infinity for a `df` up to 2, and NaN for one up to 1."""
        finite = self.scale.square() * self.df / paddle.where(self.df > 2, self.df - 2, 1.0)
        found = paddle.where(self.df > 1, paddle.where(self.df > 2, finite, math.inf), math.nan)
        return self._for_each(found)

    def rsample(self, shape: Shape = ()) -> Tensor:
        sizes = self._extend_shape(shape)
        spread = 2 * helpers.gamma((self.df / 2).expand(sizes)) / self.df
        return self.loc + self.scale * helpers.normal(sizes, self.loc) * spread.rsqrt()

    def _log_normaliser(self) -> Tensor:
        ratio = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return self.scale.log() + 0.5 * (math.pi * self.df).log() + ratio

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        spread = half * (half.digamma() - (self.df / 2).digamma())
        return self._for_each(self._log_normaliser() + spread)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (as_like(value, self.loc) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z.square() / self.df).log1p() - self._log_normaliser()


class Uniform(Distribution):
    """The uniform distribution. As in Paddle, its density is 0 at both ends."""

    def __init__(self, low: Values, high: Values, name: str | None = None) -> None:
        self.low, self.high = helpers.parameters(low, high)
        self.name, self.dtype = name or "Uniform", self.low.dtype
        super().__init__(helpers.joint_shape(self.low, self.high))

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return (self.high - self.low).square() / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Return draws, which as in Paddle carry gradients. A nonzero `seed` gives the same."""
        draws = helpers.uniform(self._extend_shape(shape), self.low, seed)
        return self.low + (self.high - self.low) * draws

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_like(value, self.low)
        return paddle.where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)
