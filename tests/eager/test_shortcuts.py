"""The short ways that eager mode takes give what the long ones give."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock.eager.core import plans
from oarlock.nn import functional as F


def gradients(x, w):
    x, w = (paddle.to_tensor(array, stop_gradient=False) for array in (x, w))
    gate, value = paddle.split(F.gelu(F.layer_norm(x @ w, 6)), 2, axis=-1)
    (F.softmax(gate)[1] * value.T.sum(1) / x.abs().max()).sum().backward()
    return x.grad.numpy(), w.grad.numpy()


def test_a_flattened_rule_gives_the_bits_of_the_rule():
    arrays = [np.random.default_rng(0).normal(size=s).astype("float32") for s in [(4, 5), (5, 6)]]
    plans.forget_plans()
    by_rule = gradients(*arrays)
    for _ in range(2):
        np.testing.assert_equal(gradients(*arrays), by_rule)
    assert any(any(plan.backward.values()) for plan in plans._plans.values())


def test_gradients_from_a_flattened_rule_are_independent():
    for _ in range(3):
        x, y = (paddle.to_tensor([1.0, 2.0], stop_gradient=False) for _ in range(2))
        seed = paddle.ones([2])
        first, second = paddle.grad(x + y, [x, y], seed)
        first[0], seed[1] = 5, 7
        assert (first.tolist(), second.tolist()) == ([5, 1], [1, 1])


def test_a_planned_operation_still_sees_a_later_write_to_a_view():
    x = paddle.ones([2, 3])
    row = x[0]
    for count in range(1, 4):
        x[0, 1] = count
        assert (row * paddle.ones([3])).tolist() == [1, count, 1]


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2)])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_a_reduction_over_short_axes(name, axes):
    x = np.random.default_rng(0).integers(-2, 3, (2, 700, 3)).astype("float32")
    x[1, 5, 1] = np.nan
    for keepdim in (False, True):
        found = getattr(paddle, name)(paddle.to_tensor(x), axes, keepdim=keepdim).numpy()
        np.testing.assert_array_equal(found, getattr(x, name)(axes, keepdims=keepdim), strict=True)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_on_a_short_axis(name, axis):
    choices = np.array([np.nan, -np.inf, -0.0, 0.0, 1.0, np.inf], "float32")
    x = np.random.default_rng(0).choice(choices, (2, 700, 5))
    found = getattr(paddle, name)(paddle.to_tensor(x), axis).numpy()
    np.testing.assert_array_equal(found, getattr(x, name)(axis), strict=True)
