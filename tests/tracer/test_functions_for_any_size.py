"""Every tensor function, traced with each axis and each integer as a traced number."""

import functools
import warnings

import numpy as np
import pytest
from function_cases import CASES
from function_checks import _gradients, arrays_of, as_tensors, assert_same, bound, each
from functional_cases import CASES as FUNCTIONAL_CASES

import oarlock as paddle
from oarlock.tracer.state.policy import Policy


@pytest.fixture(autouse=True)
def everything_changes(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    monkeypatch.setattr(Policy, "has_changed", lambda _, path, number, **__: type(number) is int)


def resized(arrays, old, new):
    """Return the arrays with every axis of size `old` cut or repeated to size `new`."""
    for array in arrays:
        for axis in np.flatnonzero(np.array(array.shape) == old):
            array = array.take(range(new), axis, mode="wrap")
        yield array


def outcome(function, arrays, is_smooth):
    inputs = as_tensors(arrays, is_smooth)
    paddle.seed(0)
    try:
        results = function(*inputs)
        return [results, _gradients(results, inputs)]
    except Exception as error:
        return np.array(type(error).__name__)


def check(case, function):
    function, arrays = bound(case, function), arrays_of(case)
    converted = paddle.jit.to_static(lambda *inputs: function(*inputs), full_graph=True)
    sizes = sorted({size for array in arrays for size in array.shape if size})
    others = [list(resized(arrays, old, new)) for old in sizes[-3:] for new in (old + 1, 1)]
    # Repeated rows are neither sorted nor of full rank.
    is_fragile = any(word in case.name for word in ("sorted", "bucketize", "svd"))
    for given in [arrays] + ([] if is_fragile else others):
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)
            wanted = outcome(function, given, case.is_smooth)
            assert_same(outcome(converted, given, case.is_smooth), wanted, 1e-5, 1e-7)


@each(CASES)
def test_a_function(case):
    check(case, functools.reduce(getattr, case.name.split("."), paddle))


@each(FUNCTIONAL_CASES)
def test_a_functional(case):
    check(case, getattr(paddle.nn.functional, case.name))
