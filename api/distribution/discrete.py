"""Distributions of choices and counts, and a continuous relative of the coin."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import helpers
from oarlock.distribution.core import Distribution, ExponentialFamily
from oarlock.distribution.helpers import Shape, Values, as_like, softplus, xlogy
from oarlock.nn.functional import log_softmax

__all__ = [
    "Bernoulli", "Binomial", "Categorical", "ContinuousBernoulli", "Geometric", "Multinomial",
    "Poisson",
]  # fmt: skip


def _chances(probs: Tensor) -> Tensor:
    return helpers.checked(probs, (probs >= 0) & (probs <= 1), "probs must lie in [0, 1].")


def _inside(probs: Tensor) -> Tensor:
    """Return probabilities that are far enough from 0 and 1 to have finite odds."""
    margin = paddle.finfo(probs.dtype).eps
    return probs.clip(margin, 1 - margin)


def _counts(stop: int | Tensor, like: Tensor) -> Tensor:
    """Return 0, 1, ... below `stop`, along an axis before those of `like`."""
    counts = paddle.arange(stop, dtype="int64", device=like.place).astype(like.dtype)
    return counts.reshape([-1] + [1] * like.ndim)


class Bernoulli(ExponentialFamily):
    """A coin that gives 1 with the probability `probs`, and otherwise 0."""

    probs: Any

    def __init__(self, probs: Values, name: str | None = None) -> None:
        self.probs = _chances(*helpers.parameters(probs))
        self.name, self.dtype = name or "Bernoulli", self.probs.dtype
        super().__init__(self.probs.shape)

    @property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        return _inside(self.probs).logit()

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.probs

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.probs * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return paddle.bernoulli(self.probs.detach().expand(self._extend_shape(shape)))

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """Return the logits of relaxed draws. Their `sigmoid` nears 0 or 1 as it gets colder."""
        draws = helpers.uniform(self._extend_shape(shape), self.probs)
        return (self.logits + draws.log() - (-draws).log1p()) / temperature

    def entropy(self) -> Tensor:
        return -self.log_prob(_inside(self.probs))

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_like(value, self.probs)
        return -value * softplus(-self.logits) - (1 - value) * softplus(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw that is at most `value`."""
        value = as_like(value, self.probs)
        return paddle.where(value < 0, 0.0, paddle.where(value < 1, 1 - self.probs, 1.0))


class ContinuousBernoulli(Distribution):
    """The distribution on [0, 1] whose density goes as ``probs**x * (1 - probs)**(1 - x)``.

    Between `lims`, where the formulas divide 0 by 0, series stand in for them.
    """

    probs: Any

    def __init__(self, probs: Values, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        (given,) = helpers.parameters([probs] if isinstance(probs, (int, float)) else probs)
        self.probs, self.lims, self.dtype = _inside(given), lims, given.dtype
        # float64, because the formulas cancel most of their digits near the middle.
        wide = self.probs.astype("float64")
        self._slope = wide.log() - (-wide).log1p()
        self._is_flat = (wide > lims[0]) & (wide <= lims[1])
        self._safe = paddle.where(self._is_flat, 1.0, self._slope)
        super().__init__(self.probs.shape)

    def _either(self, flat: Tensor, other: Tensor) -> Tensor:
        return paddle.where(self._is_flat, flat, other).astype(self.dtype)

    @property
    def mean(self) -> Tensor:
        """The mean."""
        t, s = self._slope, self._safe
        return self._either(0.5 + t / 12 - t**3 / 720, -1 / (-s).expm1() - 1 / s)

    @property
    def variance(self) -> Tensor:
        """The variance."""
        t, s = self._slope, self._safe
        return self._either(1 / 12 - t**2 / 240, 1 / s**2 - 0.25 / (s / 2).sinh() ** 2)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(helpers.uniform(self._extend_shape(shape), self.probs))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        t, s, x = self._slope, self._safe, as_like(value, self._slope)
        return self._either(t * (x - 0.5) - t**2 / 24, s * x - (s.expm1() / s).log())

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a draw below `value`."""
        t, s, x = self._slope, self._safe, as_like(value, self._slope).clip(0, 1)
        return self._either(x - t * x * (1 - x) / 2, (s * x).expm1() / s.expm1())

    def icdf(self, value: Tensor) -> Tensor:
        """Return the point that has the probability `value` below it."""
        t, s, u = self._slope, self._safe, as_like(value, self._slope)
        return self._either(u + t * u * (1 - u) / 2, (u * s.expm1()).log1p() / s)


class Categorical(Distribution):
    """A choice of one position along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take the softmax of `logits`, while
    `probs` and `log_prob` take them as weights, and divide them by their sum.
    """

    def __init__(self, logits: Values, name: str | None = None) -> None:
        (self.logits,) = helpers.parameters(logits)
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Shape = ()) -> Tensor:
        sizes = self._extend_shape(shape)
        weights = paddle.softmax(self.logits.detach(), -1).reshape([-1, self.logits.shape[-1]])
        return paddle.multinomial(
            weights, math.prod(sizes[: len(sizes) - len(self.batch_shape)]), True
        ).T.reshape(sizes)

    def entropy(self) -> Tensor:
        logs = log_softmax(self.logits, -1)
        # A masked choice has the logit -inf, and adds nothing.
        return -(logs.exp() * paddle.where(logs.isinf(), 0.0, logs)).sum(-1)

    def prob(self, value: Tensor) -> Tensor:
        """Return the weights at `value`. A vector of positions serves each of the batch whole."""
        weights = self.logits / self.logits.sum(-1, keepdim=True)
        if weights.ndim == 1:
            return weights[value]
        return weights[..., value] if value.ndim <= 1 else weights.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.prob(value).log()


class Geometric(Distribution):
    """The number of failures before a success, whose probability is `probs`."""

    probs: Any

    def __init__(self, probs: Values) -> None:
        (given,) = helpers.parameters(probs)
        self.probs = helpers.checked(given, (given > 0) & (given <= 1), "probs must lie in (0, 1].")
        super().__init__(given.shape)

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.mean / self.probs

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Return draws. They are whole numbers, so their gradient is 0."""
        draws = helpers.uniform(self._extend_shape(shape), self.probs)
        return (draws.log() / (-self.probs).log1p()).floor()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        return xlogy(as_like(value, self.probs), 1 - self.probs) + self.probs.log()

    def log_pmf(self, k: Values) -> Tensor:
        """Return the logarithm of the probability of `k` failures."""
        return self.log_prob(k)

    def pmf(self, k: Values) -> Tensor:
        """Return the probability of `k` failures."""
        return self.prob(k)

    def cdf(self, k: Values) -> Tensor:
        """Return the probability of at most `k` failures."""
        return 1 - (1 - self.probs) ** (as_like(k, self.probs) + 1)


class Binomial(Distribution):
    """The number of successes in `total_count` trials, each of the probability `probs`."""

    probs: Any

    def __init__(self, total_count: Values, probs: Values) -> None:
        self.probs, self.total_count = helpers.parameters(probs, total_count)
        self.dtype = self.probs.dtype
        super().__init__(helpers.joint_shape(self.probs, self.total_count))

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        trials = self.total_count.expand(self._extend_shape(shape))
        return paddle.binomial(trials, self.probs).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        # float64, because the terms are far larger than their sum.
        n, p = self.total_count.astype("float64"), self.probs.astype("float64")
        k = as_like(value, p)
        rest = (n - k).clip(0)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (rest + 1).lgamma()
        found = paddle.where(k > n, -math.inf, ways + xlogy(k, p) + xlogy(rest, 1 - p))
        return found.astype(self.dtype)

    def _expectation(self, of: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
        """Return the mean of ``of(count)``, which broadcasts as `like` does."""
        counts = _counts(self.total_count.max().astype("int64") + 1, like)
        chances = self.prob(counts)
        return (chances * paddle.where(chances > 0, of(counts), 0.0)).sum(0)

    def entropy(self) -> Tensor:
        return -self._expectation(self.log_prob, self.mean)


class Multinomial(Distribution):
    """How often each position is chosen in `total_count` draws, by the weights `probs`."""

    probs: Any

    def __init__(self, total_count: int, probs: Tensor) -> None:
        if not isinstance(total_count, int) or total_count < 1:
            raise ValueError(f"total_count must be a positive integer, not {total_count!r}.")
        if not probs.ndim:
            raise ValueError("probs needs a last axis, with a weight for each position.")
        self.total_count, self.probs = total_count, probs / probs.sum(-1, keepdim=True)
        super().__init__(probs.shape[:-1], probs.shape[-1:])

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        sizes = self._extend_shape(shape)
        weights = self.probs.detach().expand(sizes).reshape([-1, sizes[-1]])
        choices = paddle.multinomial(weights, self.total_count, True)
        return paddle.zeros_like(weights).put_along_axis(choices, 1.0, 1, "add").reshape(sizes)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = as_like(value, self.probs)
        ways = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
        return ways + xlogy(counts, self.probs).sum(-1)

    def entropy(self) -> Tensor:
        n, p = self.total_count, self.probs
        orders = Binomial(n, p)._expectation(lambda k: (k + 1).lgamma(), p)
        return (orders - n * xlogy(p, p)).sum(-1) - math.lgamma(n + 1)


class Poisson(Distribution):
    """The number of events in a time in which `rate` of them are expected."""

    def __init__(self, rate: Values) -> None:
        (self.rate,) = helpers.parameters([rate] if isinstance(rate, (int, float)) else rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        """The mean."""
        return self.rate

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self.rate

    def sample(self, shape: Shape = ()) -> Tensor:
        return paddle.poisson(self.rate.expand(self._extend_shape(shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        rate = self.rate.astype("float64")
        k = as_like(value, rate)
        return (xlogy(k, rate) - rate - (k + 1).lgamma()).astype(self.dtype)

    def entropy(self) -> Tensor:
        # Up to a rate of 100 a sum, and from there the asymptotic series: both have ten digits.
        rate = self.rate.astype("float64")
        is_small = rate < 100
        logs = Poisson(rate.clip(1e-300, 100)).log_prob(_counts(200, rate))
        r = 1 / paddle.where(is_small, 100.0, rate)
        series = r * (1 / 12 + r * (1 / 24 + r * (19 / 360 + r * 9 / 80)))
        large = 0.5 * (math.tau * math.e / r).log() - series
        return paddle.where(is_small, -(logs.exp() * logs).sum(0), large).astype(self.dtype)
