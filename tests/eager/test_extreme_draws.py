"""Each sampler at the two ends of the uniform grid."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import distribution as d, nn
from oarlock.eager.core import generator


def ones():
    return paddle.ones([3])


def filled(initializer):
    return paddle.create_parameter([3], "float32", default_initializer=initializer)


# A sampler, and the bounds that its tails have at a chance of about 1e-16 (in float32, of 1e-8).
SAMPLERS = {
    "poisson": (lambda: paddle.poisson(ones()), 0, 20),
    "binomial": (lambda: paddle.binomial(ones() * 1000, ones() / 1000), 0, 20),
    "standard_gamma": (lambda: paddle.standard_gamma(ones()), 1e-20, 40),
    "randn": (lambda: paddle.randn([3]), -6, 6),
    "exponential_": (lambda: ones().exponential_(), 1e-9, 20),
    "geometric_": (lambda: ones().geometric_(0.5), 1, 26),
    "cauchy_": (lambda: ones().cauchy_(), -2e7, 2e7),
    "multinomial": (lambda: paddle.multinomial(paddle.to_tensor([0.0, 1, 0]), 1), 1, 1),
    "with replacement": (lambda: paddle.multinomial(paddle.to_tensor([0.0, 1, 0]), 2, True), 1, 1),
    "gumbel_softmax": (lambda: F.gumbel_softmax(ones()), 0.33, 0.34),
    "fractional pooling": (lambda: F.fractional_max_pool2d(paddle.ones([1, 1, 7, 7]), 3), 1, 1),
    "TruncatedNormal": (lambda: filled(nn.initializer.TruncatedNormal(a=-9, b=9)), -6, 6),
    "Laplace": (lambda: d.Laplace(0.0, 1.0).sample([3]), -20, 20),
    "Gumbel": (lambda: d.Gumbel(0.0, 1.0).sample([3]), -4, 20),
    "Cauchy": (lambda: d.Cauchy(0.0, 1.0).sample([3]), -2e7, 2e7),
    "Normal": (lambda: d.Normal(0.0, 1.0).sample([3]), -6, 6),
    "Geometric": (lambda: d.Geometric(0.5).sample([3]), 0, 26),
    "Beta": (lambda: d.Beta(0.5, 0.5).sample([3]), 0, 1),
    "Poisson": (lambda: d.Poisson(ones()).sample(), 0, 20),
}


@pytest.mark.parametrize("bits", [0, -1])
@pytest.mark.parametrize("name", SAMPLERS)
def test_the_ends_of_the_grid_give_sane_draws(name, bits, monkeypatch):
    def constant(first, shape):
        return paddle.full(shape, bits, paddle.int64)

    monkeypatch.setattr(generator, "_bits_from", constant)
    sample, least, most = SAMPLERS[name]
    draws = sample().numpy()
    assert np.all((least <= draws) & (draws <= most)), draws
    assert name.lower().strip("_") != "cauchy" or np.all((draws < 0) == (bits == 0))


def test_the_seed_zero_starts_like_any_other():
    paddle.seed(0)
    assert float(paddle.rand([], "float64")) > 1e-6
