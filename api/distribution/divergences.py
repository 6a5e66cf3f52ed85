"""The Kullback-Leibler divergences that have a closed form."""

from __future__ import annotations

import math

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import discrete, gamma_family, location_scale
from oarlock.distribution.core import (
    ExponentialFamily,
    kl_divergence,
    no_divergence_error,
    register_kl,
)
from oarlock.distribution.helpers import log_beta, sum_last, xlogy
from oarlock.distribution.location_scale import EULER, Cauchy, Gumbel, Laplace, Normal, Uniform
from oarlock.distribution.multivariate import MultivariateNormal
from oarlock.distribution.wrappers import Independent
from oarlock.nn.functional import log_softmax


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio, shift = (p.scale / q.scale).square(), (p.loc - q.loc) / q.scale
    total = ratio - 1 - ratio.log() + shift * shift.conj()
    return total if shift.is_complex() else total / 2


@register_kl(location_scale.LogNormal, location_scale.LogNormal)
def _log_normal(p: location_scale.LogNormal, q: location_scale.LogNormal) -> Tensor:
    return kl_divergence(p._base, q._base)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    distance = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (distance / (4 * p.scale * q.scale)).log1p()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return EULER * (ratio - 1) - ratio.log() + shift + ((1 + ratio).lgamma() - shift).expm1()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    is_within = (q.low <= p.low) & (p.high <= q.high)
    return paddle.where(is_within, q.entropy() - p.entropy(), math.inf)


@register_kl(gamma_family.Gamma, gamma_family.Gamma)
def _gamma(p: gamma_family.Gamma, q: gamma_family.Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(gamma_family.Exponential, gamma_family.Exponential)
def _exponential(p: gamma_family.Exponential, q: gamma_family.Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(gamma_family.Dirichlet, gamma_family.Dirichlet)
def _dirichlet(p: gamma_family.Dirichlet, q: gamma_family.Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * p._mean_logs()).sum(-1)


@register_kl(gamma_family.Beta, gamma_family.Beta)
def _beta(p: gamma_family.Beta, q: gamma_family.Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(discrete.Bernoulli, discrete.Bernoulli)
@register_kl(discrete.ContinuousBernoulli, discrete.ContinuousBernoulli)
@register_kl(discrete.Geometric, discrete.Geometric)
def _at_the_mean(p: discrete.Bernoulli, q: discrete.Bernoulli) -> Tensor:
    # The logarithms of these densities are linear.
    return p.log_prob(p.mean) - q.log_prob(p.mean)


@register_kl(discrete.Categorical, discrete.Categorical)
def _categorical(p: discrete.Categorical, q: discrete.Categorical) -> Tensor:
    own, other = log_softmax(p.logits, -1), log_softmax(q.logits, -1)
    # Paddle keeps the axis here, though not in `entropy`.
    return (own.exp() * paddle.where(own.isinf(), 0.0, own - other)).sum(-1, keepdim=True)


@register_kl(discrete.Binomial, discrete.Binomial)
def _binomial(p: discrete.Binomial, q: discrete.Binomial) -> Tensor:
    return p._expectation(lambda k: p.log_prob(k) - q.log_prob(k), p.mean + q.mean)


@register_kl(discrete.Poisson, discrete.Poisson)
def _poisson(p: discrete.Poisson, q: discrete.Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = q._whitened_square(p.scale_tril) + q._whitened_square((p.loc - q.loc)[..., None])
    return q._log_volume() - p._log_volume() + (spread - p.event_shape[0]) / 2


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p._reinterpreted_batch_rank != q._reinterpreted_batch_rank:
        raise ValueError("The two distributions must take the same number of axes as their event.")
    each = kl_divergence(p._base, q._base)
    extra = isinstance(p._base, discrete.Categorical)
    return sum_last(each, p._reinterpreted_batch_rank + extra)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise no_divergence_error(p, q)
    normaliser, terms = p._expansion()
    total = q._log_normalizer(*q._natural_parameters) - normaliser
    for (own, gradient), other in zip(terms, q._natural_parameters):
        total = total - sum_last((other - own) * gradient, len(p.event_shape))
    return total
