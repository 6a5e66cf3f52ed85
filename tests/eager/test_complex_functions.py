"""Functions of complex tensors that are no plain continuation of their real formulas."""

import numpy as np
import pytest
from function_checks import assert_same, check_converted, check_gradients, check_values

import oarlock as paddle
from oarlock.nn import functional as F

INVERSES = ["asin", "acos", "atan", "asinh", "acosh", "atanh"]
Z = np.array([1.3 + 2.4j, -4 + 0.3j, 30 + 1j, -0.4 - 2.6j, -30 + 1j, 0.2 - 0.1j])
OTHERS = {
    "sigmoid": (paddle.sigmoid, lambda z: 1 / (1 + np.exp(-z))),
    "silu": (F.silu, lambda z: z / (1 + np.exp(-z))),
    "softplus": (F.softplus, lambda z: np.where(z.real > 20, z, np.log1p(np.exp(z)))),
    "hardswish": (F.hardswish, lambda z: z * np.where(abs(z.real) < 3, (z + 3) / 6, z.real > 0)),
    "round": (paddle.round, np.round),
    "remainder": (lambda z: z % (2 + 1j), lambda z: z - np.round(z / (2 + 1j)) * (2 + 1j)),
}
FUNCTIONS = OTHERS | {
    name: (getattr(paddle, name), getattr(np, f"arc{name[1:]}")) for name in INVERSES
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_gradients_and_conversion(name):
    function, oracle = FUNCTIONS[name]
    check_values(function, [Z], oracle)
    check_gradients(function, [Z])
    check_converted(function, [Z])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", INVERSES)
def test_inverses_on_both_sides_of_their_cuts_and_at_every_scale(name, dtype):
    function, oracle = FUNCTIONS[name]
    sizes = [0.0, 1e-12, 1e-3, 0.5, 0.999, 1.0, 1.001, 2.0, 1e4, 1e15]
    line = [sign * size for size in sizes for sign in (1, -1)]
    grid = np.array([complex(x, y) for x in line for y in line], dtype)
    with np.errstate(all="ignore"):
        wanted = oracle(grid)
    for version in (function, paddle.jit.to_static(lambda z: function(z), full_graph=True)):
        found = version(paddle.to_tensor(grid)).numpy()
        tolerance = 16 * np.finfo(dtype).eps
        assert_same([found.real, found.imag], [wanted.real, wanted.imag], tolerance, 1e-30)


def test_sigmoid_does_not_overflow():
    assert paddle.sigmoid(paddle.to_tensor([-1e3 + 1j, 1e3 + 1j])).tolist() == [0, 1]


def test_remainder_rounds_a_half_away_from_zero():
    assert (paddle.to_tensor([3 + 0j, 5, 1, -1]) % 2).tolist() == [-1, -1, -1, 1]
