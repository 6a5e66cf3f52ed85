"""Reductions, scans and gradient sums of many float32 terms agree with float64."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F

COUNT = 2**18
VALUES = np.random.default_rng(0).uniform(100, 101, (COUNT, 2)).astype("float32")
# Equal terms all round the same way, so they drift the most.
TENTHS = np.full((COUNT, 2), 0.1, "float32")

ALONG = {
    "sum": (paddle.sum, np.sum),
    "mean": (paddle.mean, np.mean),
    "nanmean": (paddle.nanmean, np.mean),
    "std": (lambda x, axis: x.std(axis, unbiased=False), np.std),
    "cumsum": (paddle.cumsum, np.cumsum),
    "norm": (lambda x, axis: x.norm(axis=axis), lambda x, axis: np.linalg.norm(x, axis=axis)),
    "logsumexp": (paddle.logsumexp, np.logaddexp.reduce),
    "trapezoid": (lambda x, a: paddle.trapezoid(x, axis=a), lambda x, a: np.trapezoid(x, axis=a)),
}


@pytest.mark.parametrize("name", ALONG)
def test_along_every_axis_and_layout(name):
    function, oracle = ALONG[name]
    wanted, rows = oracle(VALUES.astype("float64"), 0), paddle.to_tensor(VALUES)
    for x, axis in ((rows, 0), (rows.T, 1), (paddle.to_tensor(VALUES.T.copy()), 1)):
        found = function(x, axis).numpy()
        np.testing.assert_allclose(found.T if axis else found, wanted, 2e-5)


def test_products_of_many_factors():
    x = np.full((COUNT, 2), 1 + 2**-23 * 3, "float32")
    wanted = x.astype("float64").cumprod(0)
    np.testing.assert_allclose(paddle.to_tensor(x).cumprod(0), wanted, 1e-6)
    np.testing.assert_allclose(paddle.to_tensor(x).prod(0), wanted[-1], 1e-6)


def zeros(*shape):
    return paddle.zeros(shape, "int64")


# The shape of a weight, and a use of it that has the shape of `TENTHS`.
USES = {
    "bias": ([2], lambda w: paddle.zeros([COUNT, 2]) + w),
    "expand": ([1, 2], lambda w: w.expand([COUNT, 2])),
    "linear": ([1, 2], lambda w: paddle.ones([COUNT, 1]) @ w),
    "wider linear": ([3, 2], lambda w: paddle.ones([COUNT, 3]) @ w),
    "embedding": ([1, 2], lambda w: F.embedding(zeros(COUNT), w)),
    "batch": ([2, 1, 1], lambda w: F.conv1d(paddle.ones([COUNT, 1, 1]), w)[..., 0]),
    "positions": ([2, 1, 1], lambda w: F.conv1d(paddle.ones([1, 1, COUNT]), w)[0].T),
}


@pytest.mark.parametrize("name", USES)
def test_gradient_sums(name):
    shape, use = USES[name]
    weight = paddle.create_parameter(shape, "float32")
    use(weight).backward(paddle.to_tensor(TENTHS))
    np.testing.assert_allclose(weight.grad, COUNT / 10, 3e-5)


def test_weighted_counts():
    found = paddle.bincount(zeros(COUNT), paddle.to_tensor(TENTHS[:, 0]))
    np.testing.assert_allclose(found, [COUNT / 10], 1e-6)


def test_a_scatter_of_many_wide_rows():
    index = np.arange(5000) % 3
    got = paddle.zeros([3, 1000]).index_add(paddle.to_tensor(index), 0, paddle.ones([5000, 1000]))
    assert got[:, -1].tolist() == np.bincount(index).tolist()


@pytest.mark.parametrize("rows", [1, 2 * COUNT])
@pytest.mark.parametrize("length", [COUNT, None])
def test_a_converted_scatter_into_one_row(rows, length):
    def add_up(x):
        return paddle.zeros([rows, 2]).index_add(zeros(x.shape[0]), 0, x)

    converted = paddle.jit.to_static(add_up, [paddle.static.InputSpec([length, 2])])
    for count in (COUNT,) if length else (10, COUNT):
        np.testing.assert_allclose(converted(paddle.to_tensor(TENTHS[:count]))[0], count / 10, 1e-6)
