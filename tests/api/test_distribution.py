"""Distributions against SciPy's, divergences against averages of draws, Jacobians by autograd."""

import numpy as np
import pytest
from modes import assert_same, captured, tensor
from scipy import stats

import oarlock as paddle
from oarlock import distribution as D
from oarlock.distribution import constraint, variable


def T(values):
    return paddle.to_tensor(values, "float64")


def close(got, want, rtol=1e-7):
    np.testing.assert_allclose(got.numpy(), want, rtol=rtol, atol=1e-9)


class ContinuousCoin(stats.rv_continuous):
    def _pdf(self, x, p):
        return p**x * (1 - p) ** (1 - x) * 2 * np.arctanh(1 - 2 * p) / (1 - 2 * p)


COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
# Ours and SciPy's, from a number that moves the parameters.
PAIRS = {
    "Normal": lambda a: (D.Normal(a, 2.0), lambda a: stats.norm(a, 2)),
    "LogNormal": lambda a: (D.LogNormal(a, 0.5), lambda a: stats.lognorm(0.5, 0, np.exp(a))),
    "Laplace": lambda a: (D.Laplace(a, a + 1), lambda a: stats.laplace(a, a + 1)),
    "Cauchy": lambda a: (D.Cauchy(a, a + 1), lambda a: stats.cauchy(a, a + 1)),
    "Gumbel": lambda a: (D.Gumbel(a, a + 1), lambda a: stats.gumbel_r(a, a + 1)),
    "StudentT": lambda a: (D.StudentT(20 * a, a, 2), lambda a: stats.t(20 * a, a, 2)),
    "Uniform": lambda a: (D.Uniform(-a, 2 * a), lambda a: stats.uniform(-a, 3 * a)),
    "Gamma": lambda a: (D.Gamma(5 * a, a + 1), lambda a: stats.gamma(5 * a, 0, 1 / (a + 1))),
    "Chi2": lambda a: (D.Chi2(9 * a), lambda a: stats.chi2(9 * a)),
    "Exponential": lambda a: (D.Exponential(a), lambda a: stats.expon(0, 1 / a)),
    "Beta": lambda a: (D.Beta(4 * a, 2), lambda a: stats.beta(4 * a, 2)),
    "ContinuousBernoulli": lambda a: (D.ContinuousBernoulli(a), ContinuousCoin(a=0, b=1)),
    "Bernoulli": lambda a: (D.Bernoulli(a), stats.bernoulli),
    "Geometric": lambda a: (D.Geometric(a), lambda a: stats.geom(a, -1)),
    "Binomial": lambda a: (D.Binomial(7, a), lambda a: stats.binom(7, a)),
    "Poisson": lambda a: (D.Poisson(9 * a), lambda a: stats.poisson(9 * a)),
    "Multinomial": lambda a: (
        D.Multinomial(5, paddle.stack([a, a, 1 - 2 * a])),
        lambda a: stats.multinomial(5, [a, a, 1 - 2 * a]),
    ),
    "Dirichlet": lambda a: (
        D.Dirichlet(a + T([1, 2, 3])),
        lambda a: stats.dirichlet(a + np.array([1, 2, 3])),
    ),
    "MultivariateNormal": lambda a: (
        D.MultivariateNormal(a + T([0, 1]), precision_matrix=T(np.linalg.inv(COVARIANCE)) / a),
        lambda a: stats.multivariate_normal([a, a + 1], a * COVARIANCE),
    ),
}
VECTORS = ("Multinomial", "Dirichlet", "MultivariateNormal")


@pytest.mark.parametrize("name", PAIRS)
def test_against_scipy(name):
    paddle.seed(1)
    ours, make = PAIRS[name](T(0.3))
    theirs, draws = make(0.3), ours.sample([3000])
    assert tuple(draws.shape) == (3000, *ours.batch_shape, *ours.event_shape)
    log_density = getattr(theirs, "logpmf", None) or theirs.logpdf
    close(ours.log_prob(draws[:4]), [log_density(x) for x in draws[:4].numpy()])
    close(ours.prob(draws[0]), np.exp(log_density(draws[0].numpy())))
    close(ours.entropy(), theirs.entropy())
    if name != "Cauchy":
        mean = theirs.mean() if callable(theirs.mean) else theirs.mean
        close(ours.mean, mean)
        assert (abs(draws.mean(0) - ours.mean) < 0.08 * ours.stddev).all()
        close(draws.var(0), ours.variance.numpy(), 0.2)
        if name not in VECTORS:
            close(ours.variance, theirs.var())
    if hasattr(ours, "cdf"):
        close(ours.cdf(draws[:4]), theirs.cdf(draws[:4].numpy()))
    if hasattr(ours, "icdf"):
        close(ours.icdf(T([0.1, 0.8])), theirs.ppf([0.1, 0.8]))


@pytest.mark.parametrize("name", sorted(PAIRS.keys() - {"StudentT", "Multinomial"}))
def test_a_divergence_is_a_mean_of_log_ratios(name):
    p, q = PAIRS[name](T(0.3))[0], PAIRS[name](T(0.45))[0]
    draws = p.sample([4000])
    ratios = p.log_prob(draws) - q.log_prob(draws)
    assert abs(p.kl_divergence(q) - ratios.mean()) <= 4 * ratios.std() / 4000**0.5 + 1e-12
    close(D.kl_divergence(p, p), 0)


COUNTS = {"Bernoulli", "Geometric", "Binomial", "Poisson", "Multinomial"}


@pytest.mark.parametrize("name", sorted(PAIRS.keys() - COUNTS))
def test_the_gradient_of_a_draw(name):
    def draw(a):
        paddle.seed(5)
        return PAIRS[name](a)[0].rsample([3]).square().sum()

    a = T(0.3)
    a.stop_gradient = False
    close(paddle.grad(draw(a), a)[0], float(draw(T(0.3001)) - draw(T(0.2999))) / 2e-4, 1e-4)


def test_special_cases():
    close(D.Poisson(T([99.0, 400])).entropy(), [stats.poisson(r).entropy() for r in (99, 400)])
    flat, oracle = D.ContinuousBernoulli(T(0.5005)), ContinuousCoin(a=0, b=1)(0.5005)
    close(flat.log_prob(T(0.2)), oracle.logpdf(0.2))
    close(paddle.stack([flat.mean, flat.variance]), oracle.stats())
    close(D.Geometric(T(0.25)).pmf(2), np.exp(float(D.Geometric(T(0.25)).log_pmf(2))))
    close(D.Normal(1j, 2.0).log_prob(T(1.0)), -0.5 - np.log(4 * np.pi), 1e-6)
    assert_same(D.Normal(0, 1).sample([2], seed=3), D.Normal(0, 1).sample([2], seed=3))
    relaxed = D.Bernoulli(0.2).rsample([4000], temperature=0.1)
    assert abs(float(relaxed.sigmoid().mean()) - 0.2) < 0.03
    with pytest.raises(ValueError, match="df must be positive"):
        D.Chi2(-1.0)
    with pytest.raises(NotImplementedError, match="register_kl"):
        D.kl_divergence(D.Normal(0, 1), D.Laplace(0, 1))


def test_categorical():
    logits = np.array([[1.0, 2, 5], [3, 1, -np.inf]])
    choice, chances = D.Categorical(logits), np.exp(logits) / np.exp(logits).sum(1)[:, None]
    close(choice.entropy(), stats.entropy(chances, axis=1))
    close(choice.kl_divergence(D.Categorical(T([0, 0, 0])))[:, 0], np.log(3) - choice.entropy())
    draws = choice.sample([4000])
    np.testing.assert_allclose(np.eye(3)[draws.numpy()].mean(0), chances, atol=0.03)
    weighted = D.Categorical(T([[1, 3], [4, 1]]))
    close(weighted.probs(paddle.to_tensor([1])), [[0.75], [0.2]])
    close(weighted.log_prob(paddle.to_tensor([[1], [0]])).exp(), [[0.75], [0.8]])


@pytest.mark.parametrize("method", ["onion", "cvine"])
def test_correlations(method):
    factors = D.LKJCholesky(4, T(1.5), method).sample([4000])
    matrices = (factors @ factors.mT).numpy()
    close(T(matrices.diagonal(0, 1, 2)), 1)
    # Each correlation has this distribution.
    for row, column in [(1, 0), (3, 2)]:
        assert stats.kstest(matrices[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    density = D.LKJCholesky(2, T(1.5)).log_prob(T([[1, 0], [0.6, 0.8]]))
    close(density, stats.beta(1.5, 1.5, -1, 2).logpdf(0.6))


TRANSFORMS = [
    D.AffineTransform(T(1.0), T(-2.0)),
    D.ExpTransform(),
    D.PowerTransform(T(1.5)),
    D.SigmoidTransform(),
    D.TanhTransform(),
    D.StickBreakingTransform(),
    D.ReshapeTransform([4], [2, 2]),
    D.IndependentTransform(D.AffineTransform(T(0.0), T(3.0)), 1),
    D.StackTransform([D.ExpTransform(), D.TanhTransform()] * 2, -1),
    D.ChainTransform([D.AffineTransform(T(0.0), T(3.0)), D.StickBreakingTransform()]),
]


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda each: type(each).__name__)
def test_a_transform(transform):
    x = T([0.2, 0.5, 1.1, 0.7])
    x.stop_gradient = False
    y = transform(x)
    close(transform.inverse(y), x.numpy())
    assert list(transform.forward_shape([4])) == y.shape
    assert list(transform.inverse_shape(y.shape)) == [4]
    volume = np.linalg.slogdet(paddle.autograd.jacobian(y.flatten()[:4], x).numpy())[1]
    assert_same(transform.inverse_log_det_jacobian(y), -transform.forward_log_det_jacobian(x))
    base = D.Independent(D.Normal(paddle.zeros_like(x), 1.0), 1)
    moved = transform(base)
    assert moved.batch_shape == () and moved.sample([3]).shape == [3, *y.shape]
    close(moved.log_prob(y), stats.norm.logpdf(x.numpy()).sum() - volume)
    assert transform._codomain.constraint(y).all()


def test_transforms_that_are_not_one_to_one():
    assert [float(x) for x in D.AbsTransform().inverse(D.AbsTransform()(T(-2.0)))] == [-2, 2]
    close(D.SoftmaxTransform()(D.SoftmaxTransform().inverse(T([0.2, 0.8]))), [0.2, 0.8])
    with pytest.raises(NotImplementedError, match="not one-to-one"):
        D.SoftmaxTransform().forward_log_det_jacobian(T([1.0]))
    assert not D.transform.Type.is_injective(D.transform.Type.OTHER)


def test_sets_of_values():
    x = T([[-1.0, 2], [0.5, 0.5]])
    assert constraint.Simplex().check(x).tolist() == [False, True]
    assert constraint.Range(0, 1)(x).tolist() == [[False, False], [True, True]]
    assert isinstance(constraint.Real(), constraint.Constraint)
    mixed = variable.Stack([variable.Positive(), variable.Variable(False, 0, constraint.real)], 1)
    assert variable.Independent(mixed, 1).constraint(x).tolist() == [False, True]


def test_a_family_of_ones_own():
    class Wait(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        _natural_parameters = property(lambda self: (-self.rate,))

        def _log_normalizer(self, x):
            return -(-x).log()

    class Doubling(D.Transform):
        def _forward(self, x):
            return 2 * x

        def _inverse_log_det_jacobian(self, y):
            return -T(2.0).log()

    p, q = T([1.0, 2]), T([3.0, 0.5])
    assert_same(Wait(p).entropy(), D.Exponential(p).entropy())
    assert_same(Wait(p).kl_divergence(Wait(q)), D.Exponential(p).kl_divergence(D.Exponential(q)))
    D.register_kl(Wait, D.Distribution)(lambda p, q: p.rate)
    assert D.kl_divergence(Wait(p), D.Normal(0, 1)) is p
    close(Doubling().forward_log_det_jacobian(p), np.log(2))


@captured
def test_a_policy_converts_with_the_same_draws(convert):
    def loss(x):
        base = D.Independent(D.Normal(x, x.exp()), 1)
        policy = D.TransformedDistribution(base, [D.TanhTransform(), D.ExpTransform()])
        share, choice = D.Beta(x.exp(), 2.0), D.Categorical(x)
        prior = D.Independent(D.Normal(paddle.zeros_like(x), 1.0), 1)
        terms = [policy.log_prob(policy.rsample([2])), share.rsample(), choice.entropy()]
        terms += [D.kl_divergence(base, prior), D.Binomial(3, x.sigmoid()).entropy()]
        return sum(term.mean() for term in terms), choice.sample([2])

    x = tensor(2, 3, dtype="float64") / 4
    x.stop_gradient = False
    total, choices = convert(loss)(x)
    total.backward()
    return total, choices, x.grad
