"""The gamma distribution, its special cases, and the proportions that its draws make."""

from __future__ import annotations

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import helpers
from oarlock.distribution.core import ExponentialFamily
from oarlock.distribution.helpers import Shape, Values, as_like, xlogy

__all__ = ["Beta", "Chi2", "Dirichlet", "Exponential", "Gamma"]


class Gamma(ExponentialFamily):
    """The gamma distribution, whose mean is ``concentration / rate``."""

    def __init__(self, concentration: Values, rate: Values) -> None:
        self.concentration, self.rate = helpers.parameters(concentration, rate)
        self.dtype = self.concentration.dtype
        super().__init__(helpers.joint_shape(self.concentration, self.rate))

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.concentration / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return helpers.gamma(self.concentration.expand(self._extend_shape(shape))) / self.rate

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        a, value = self.concentration, as_like(value, self.rate)
        return a * self.rate.log() + xlogy(a - 1, value) - self.rate * value - a.lgamma()

    @property
    def _natural_parameters(self) -> tuple[Tensor, Tensor]:
        return self._for_each(self.concentration - 1), self._for_each(-self.rate)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        return (natural[0] + 1).lgamma() - (natural[0] + 1) * (-natural[1]).log()


class Chi2(Gamma):
    """The distribution of the sum of `df` squares of standard normal draws."""

    def __init__(self, df: Values) -> None:
        (self.df,) = helpers.parameters(df)
        super().__init__(helpers.checked(self.df, self.df > 0, "df must be positive.") / 2, 0.5)


class Exponential(ExponentialFamily):
    """The distribution of the wait for an event that happens at `rate`."""

    def __init__(self, rate: Values) -> None:
        (self.rate,) = helpers.parameters(rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return 1 / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(helpers.uniform(self._extend_shape(shape), self.rate))

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * as_like(value, self.rate)

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        return -(-self.rate * as_like(value, self.rate).clip(0)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """Return the point that has the probability `value` below it."""
        return -(-as_like(value, self.rate)).log1p() / self.rate

    @property
    def _natural_parameters(self) -> tuple[Tensor]:
        return (-self.rate,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        return -(-natural[0]).log()


class Dirichlet(ExponentialFamily):
    """A distribution over proportions, which lie along the last axis and sum to 1."""

    def __init__(self, concentration: Values) -> None:
        (self.concentration,) = helpers.parameters(concentration)
        if not self.concentration.ndim or self.concentration.shape[-1] == 0:
            raise ValueError("concentration needs a last axis, with an element for each share.")
        super().__init__(self.concentration.shape[:-1], self.concentration.shape[-1:])

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, shape: Shape = ()) -> Tensor:
        # In float32 the draws of small concentrations would all underflow alike.
        draws = helpers.gamma(
            self.concentration.astype("float64").expand(self._extend_shape(shape))
        )
        limits = paddle.finfo(self.concentration.dtype)
        shares = (draws / draws.sum(-1, keepdim=True)).astype(self.concentration.dtype)
        return shares.clip(limits.tiny, 1 - limits.eps / 2)

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return helpers.log_beta(a) - ((a - 1) * self._mean_logs()).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        a = self.concentration
        return xlogy(a - 1, as_like(value, a)).sum(-1) - helpers.log_beta(a)

    @property
    def _natural_parameters(self) -> tuple[Tensor]:
        return (self.concentration,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        return helpers.log_beta(natural[0])


class Beta(ExponentialFamily):
    """A distribution on (0, 1): the first of two `Dirichlet` proportions."""

    def __init__(self, alpha: Values, beta: Values) -> None:
        self.alpha, self.beta = helpers.parameters(alpha, beta)
        super().__init__(helpers.joint_shape(self.alpha, self.beta))

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(paddle.stack(self._natural_parameters, -1))

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._dirichlet.variance[..., 0]

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._dirichlet.rsample(shape)[..., 0]

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_like(value, self.alpha)
        return self._dirichlet.log_prob(paddle.stack([value, 1 - value], -1))

    @property
    def _natural_parameters(self) -> tuple[Tensor, Tensor]:
        return self._for_each(self.alpha), self._for_each(self.beta)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        return helpers.log_beta(paddle.stack(natural, -1))
