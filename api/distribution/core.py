"""What every distribution offers, and the table of divergences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution.helpers import Shape, sum_last

__all__ = ["Distribution", "ExponentialFamily", "kl_divergence", "register_kl"]

_Rule = TypeVar("_Rule", bound=Callable[..., Tensor])
_RULES: dict[tuple[type, type], Callable[..., Tensor]] = {}


class Distribution:
    """A batch of distributions. A draw has the shape ``[*shape, *batch_shape, *event_shape]``."""

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes along which the distributions are independent, and may differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {what}.")

    @property
    def mean(self) -> Tensor:
        """The mean."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self.variance.sqrt()

    def sample(self, shape: Shape = ()) -> Tensor:
        """Return draws."""
        with paddle.no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Return draws through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        """Return the entropy, in nats."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: Distribution) -> Tensor:
        """Return the Kullback-Leibler divergence from `other`."""
        return kl_divergence(self, other)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the probability, of `value`."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """Return the density, or the probability, of `value`."""
        return self.log_prob(value).exp()

    def probs(self, value: Tensor) -> Tensor:
        """Return `prob` of `value`. Some distributions have a parameter of this name instead."""
        return self.prob(value)

    def _extend_shape(self, sample_shape: Shape) -> tuple[int, ...]:
        if isinstance(sample_shape, Tensor):
            sample_shape = sample_shape.tolist()
        if not isinstance(sample_shape, (list, tuple)):
            raise TypeError(f"The shape of draws must be a list or a tuple, not {sample_shape!r}.")
        return (*sample_shape, *self._batch_shape, *self._event_shape)

    def _for_each(self, x: Tensor) -> Tensor:
        """Return `x`, which some of the parameters decide, for each distribution of the batch."""
        return x.expand(self._batch_shape)


class ExponentialFamily(Distribution):
    """A distribution whose entropy and divergences follow from its normaliser.

    A subclass gives `_natural_parameters`, `_log_normalizer` and `_mean_carrier_measure`.
    """

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> float:
        raise self._lacks("_mean_carrier_measure")

    def _expansion(self) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Return the log normaliser, and each natural parameter with the gradient along it."""
        natural = [x.clone() for x in self._natural_parameters]
        is_tracked = paddle.is_grad_enabled() and not all(x.stop_gradient for x in natural)
        with paddle.enable_grad():
            for x in natural:
                x.stop_gradient = False
            normaliser = self._log_normalizer(*natural)
            gradients = paddle.grad(normaliser.sum(), natural, create_graph=is_tracked)
        if not is_tracked:
            normaliser, natural = normaliser.detach(), [x.detach() for x in natural]
        return normaliser, list(zip(natural, gradients))

    def entropy(self) -> Tensor:
        carrier = self._mean_carrier_measure
        total, terms = self._expansion()
        for x, gradient in terms:
            total = total - sum_last(x * gradient, len(self.event_shape))
        return total - carrier


def register_kl(cls_p: type, cls_q: type) -> Callable[[_Rule], _Rule]:
    """Return a decorator that makes ``rule(p, q)`` the divergence for these two classes."""
    if not issubclass(cls_p, Distribution) or not issubclass(cls_q, Distribution):
        raise TypeError(f"{cls_p} and {cls_q} must both be subclasses of Distribution.")

    def register(rule: _Rule) -> _Rule:
        _RULES[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the Kullback-Leibler divergence of `p` from `q`, by the nearest registered rule."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _RULES:
                return _RULES[first, second](p, q)
    raise no_divergence_error(p, q)


def no_divergence_error(p: Distribution, q: Distribution) -> NotImplementedError:
    """Return the error for two distributions that no rule serves."""
    return NotImplementedError(
        f"No divergence of {type(p).__name__} from {type(q).__name__} is known. "
        "Give one with register_kl()."
    )
