"""Every public tensor function: against its oracle, finite differences and its converted form."""

import functools
import inspect

import numpy as np
import pytest
import scipy.stats
from function_cases import CASES, X
from function_checks import (
    arrays_of,
    as_tensors,
    assert_same,
    bound,
    check_converted,
    check_gradients,
    check_values,
    each,
    leaves,
)

import oarlock as paddle

COUNT = 2000


def filled(value):
    return paddle.full([COUNT], value, "float64")


# A call that makes COUNT draws, and their distribution.
DRAWS = {
    "rand": (lambda f: f([COUNT]), scipy.stats.uniform()),
    "rand_like": (lambda f: f(filled(0)), scipy.stats.uniform()),
    "uniform": (lambda f: f([COUNT], min=-2, max=3), scipy.stats.uniform(-2, 5)),
    "uniform_": (lambda f: f(filled(0), 1, 2), scipy.stats.uniform(1, 1)),
    "randn": (lambda f: f([COUNT]), scipy.stats.norm()),
    "randn_like": (lambda f: f(filled(0)), scipy.stats.norm()),
    "normal": (lambda f: f(filled(2), 3.0), scipy.stats.norm(2, 3)),
    "gaussian": (lambda f: f([COUNT], 2, 3, 7, "float64"), scipy.stats.norm(2, 3)),
    "normal_": (lambda f: f(filled(0), 2, 3), scipy.stats.norm(2, 3)),
    "log_normal": (lambda f: f(0.0, 0.5, [COUNT]), scipy.stats.lognorm(0.5)),
    "log_normal_": (lambda f: f(filled(0), 0, 0.5), scipy.stats.lognorm(0.5)),
    "exponential_": (lambda f: f(filled(0), 4), scipy.stats.expon(0, 0.25)),
    "cauchy_": (lambda f: f(filled(0), 1, 2), scipy.stats.cauchy(1, 2)),
    "standard_gamma": (lambda f: f(filled(2.5)), scipy.stats.gamma(2.5)),
    "randint": (lambda f: f(-2, 5, [COUNT]), scipy.stats.randint(-2, 5)),
    "randint_like": (lambda f: f(filled(0), 3), scipy.stats.randint(0, 3)),
    "randperm": (lambda f: f(4 * COUNT)[:COUNT], scipy.stats.randint(0, 4 * COUNT)),
    "bernoulli": (lambda f: f(filled(0.3)), scipy.stats.bernoulli(0.3)),
    "bernoulli_": (lambda f: f(filled(0), 0.3), scipy.stats.bernoulli(0.3)),
    "geometric_": (lambda f: f(filled(0), 0.3), scipy.stats.geom(0.3)),
    "poisson": (lambda f: f(filled(4)), scipy.stats.poisson(4)),
    "binomial": (lambda f: f(filled(9), filled(0.3)), scipy.stats.binom(9, 0.3)),
    "multinomial": (
        lambda f: paddle.concat(
            [
                f(paddle.to_tensor([1.0, 2, 1, 0]), COUNT // 2, True),
                f(paddle.to_tensor([1.0, 2, 1, 0]).expand([COUNT // 2, 4]), 2)[:, 0],
            ]
        ),
        scipy.stats.binom(2, 0.5),
    ),
}
TESTED_BY_NAME = ["top_p_sampling", "where_", "tolist", "linalg.svd_lowrank", "linalg.pca_lowrank"]


def lookup(name):
    return functools.reduce(getattr, name.split("."), paddle)


@each(CASES)
def test_values_and_gradients(case):
    function = bound(case, lookup(case.name))
    check_values(function, arrays_of(case), case.oracle)
    if case.is_smooth:
        check_gradients(function, arrays_of(case))


@each(CASES)
def test_converted(case, monkeypatch):
    # The back ends have tests of their own against the interpreter.
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    check_converted(bound(case, lookup(case.name)), arrays_of(case), case.is_smooth)


# These loop over their leading axis in Python, or give no tensor.
NEED_KNOWN_SIZES = """
    full unstack combinations pdist linalg.lu_unpack linalg.lu_solve linalg.lstsq linalg.ormqr
    linalg.householder_product is_tensor is_floating_point is_complex is_integer
"""


@each([case for case in CASES if arrays_of(case) and case.name not in NEED_KNOWN_SIZES.split()])
def test_in_a_program_with_unknown_sizes(case, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    function = bound(case, lookup(case.name))
    feed = {f"x{position}": array for position, array in enumerate(arrays_of(case))}
    wanted, program = function(*as_tensors(arrays_of(case))), paddle.static.Program()
    paddle.enable_static()
    with paddle.static.program_guard(program, paddle.static.Program()):
        inputs = [
            paddle.static.data(name, [-1, *a.shape[1:]][: a.ndim], a.dtype)
            for name, a in feed.items()
        ]
        results = leaves(function(*inputs))
    paddle.disable_static()
    assert_same(paddle.static.Executor().run(program, feed, results), wanted)


@each([case for case in CASES if hasattr(paddle, f"{case.name}_") and case.name != "where"])
def test_in_place_form(case):
    tensors = as_tensors(arrays_of(case))
    wanted = bound(case, getattr(paddle, case.name))(*tensors)
    if wanted.size != tensors[0].size:
        with pytest.raises(ValueError, match="in place"):
            bound(case, getattr(paddle, f"{case.name}_"))(*tensors)
        return
    assert bound(case, getattr(paddle, f"{case.name}_"))(*tensors) is tensors[0]
    assert_same(tensors[0], wanted)


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    call, distribution = DRAWS[name]
    draws = np.sort(call(lookup(name)).numpy())
    observed = np.searchsorted(draws, draws, "right") / COUNT
    assert abs(observed - distribution.cdf(draws)).max() < 2 / COUNT**0.5


@pytest.mark.parametrize("name", DRAWS)
def test_converted_draws(name, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    call, function = DRAWS[name][0], lookup(name)
    check_converted(lambda: call(function), [])


def test_where_in_place_writes_to_its_second_argument():
    x = paddle.to_tensor(X)
    assert paddle.where_(x > 0, x, 0.0) is x
    assert paddle.tolist(x) == np.maximum(X, 0).tolist()


def test_low_rank_factors_rebuild_a_matrix_of_that_rank():
    for function, wanted in (
        (paddle.linalg.svd_lowrank, X),
        (paddle.linalg.pca_lowrank, X - X.mean(0)),
    ):
        u, s, v = function(paddle.to_tensor(X), 3)
        assert_same(u * s @ v.T, wanted)


def test_every_public_function_has_an_entry():
    names = [*(case.name for case in CASES), *DRAWS, *TESTED_BY_NAME]
    # Aliases and derived in-place forms unwrap to the function that they stand for.
    tested = {inspect.unwrap(lookup(name)) for name in names}
    public = {name: getattr(paddle.tensor, name) for name in paddle.tensor.__all__}
    assert [name for name, f in public.items() if inspect.unwrap(f) not in tested] == []
