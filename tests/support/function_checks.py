"""Checks that any tensor function goes through: an oracle, finite differences, and conversion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytest

import oarlock as paddle
from oarlock.eager.core.tensor import Tensor


def leaves(result: Any) -> list[Any]:
    """Return what nested lists and tuples hold, in order."""
    if isinstance(result, (list, tuple)):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def as_tensors(arrays: Sequence[np.ndarray], tracked: bool = False) -> list[Tensor]:
    """Return the arrays as tensors; if `tracked`, the floating-point ones want gradients."""
    return [
        paddle.to_tensor(a, stop_gradient=not (tracked and a.dtype.kind in "fc"))
        for a in map(np.asarray, arrays)
    ]


def assert_same(found: Any, wanted: Any, rtol: float = 1e-6, atol: float = 1e-8) -> None:
    """Compare nested results by shape, dtype and value."""
    for a, b in zip(leaves(found), leaves(wanted), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if a.dtype.kind in "fc":
            np.testing.assert_allclose(a, b, rtol, atol)
        else:
            np.testing.assert_array_equal(a, b)


def check_values(
    function: Callable[..., Any],
    arrays: Sequence[np.ndarray],
    oracle: Callable[..., Any],
    **tolerances: float,
) -> None:
    """Check that `function` on tensors gives what `oracle` gives on the arrays."""
    with np.errstate(all="ignore"):
        wanted = oracle(*(np.array(a) for a in arrays))
    assert_same(function(*as_tensors(arrays)), wanted, **tolerances)


def _noise(like: Tensor, seed: int) -> Tensor:
    draws = np.random.default_rng(seed).normal(size=(2, *like.shape))
    return paddle.to_tensor(draws[0] + 1j * draws[1] if like.is_complex() else draws[0]).astype(
        like.dtype
    )


def _projection(results: Any) -> Tensor | None:
    """Return a fixed random sum of the differentiable results, or None if there are none."""
    terms = [
        (x * _noise(x, i)).real().sum().astype("float64")
        for i, x in enumerate(leaves(results))
        if isinstance(x, Tensor) and x.dtype.is_differentiable
    ]
    return paddle.add_n(terms) if terms else None


def _gradients(results: Any, inputs: list[Tensor], create_graph: bool = False) -> list[Tensor]:
    loss, tracked = _projection(results), [x for x in inputs if not x.stop_gradient]
    if loss is None or not tracked:
        return []
    found = paddle.grad(loss, tracked, create_graph=create_graph, allow_unused=True)
    return [paddle.zeros_like(x) if g is None else g for g, x in zip(found, tracked)]


def check_gradients(
    function: Callable[..., Any],
    arrays: Sequence[np.ndarray],
    order: int = 2,
    rtol: float = 1e-4,
    step: float = 1e-6,
) -> None:
    """Check derivatives up to `order` against central differences. Give float64 arrays."""

    def moved(position: int, by: Tensor) -> float:
        inputs = as_tensors(arrays, True)
        inputs[position] = paddle.to_tensor(inputs[position] + by, stop_gradient=False)
        paddle.seed(0)
        return float(_projection(function(*inputs)))

    inputs = as_tensors(arrays, True)
    paddle.seed(0)
    gradients = _gradients(function(*inputs), inputs)
    positions = [i for i, x in enumerate(inputs) if not x.stop_gradient]
    for position, gradient in zip(positions, gradients):
        direction = _noise(gradient, 100 + position)
        slope = (moved(position, direction * step) - moved(position, direction * -step)) / (
            2 * step
        )
        np.testing.assert_allclose(
            float((gradient.conj() * direction).real().sum()), slope, rtol, 1e-6
        )
    if order > 1 and gradients:
        check_gradients(
            lambda *xs: _gradients(function(*xs), list(xs), True), arrays, order - 1, rtol, step
        )


def check_converted(
    function: Callable[..., Any],
    arrays: Sequence[np.ndarray],
    gradients: bool = True,
    **tolerances: float,
) -> None:
    """Check that a full graph gives the eager values, draws and gradients, traced and cached."""

    def run(version: Callable[..., Any]) -> list[Any]:
        inputs = as_tensors(arrays, gradients)
        paddle.seed(0)
        results = version(*inputs)
        return [results, _gradients(results, inputs)]

    wanted = run(function)
    converted = paddle.jit.to_static(lambda *inputs: function(*inputs), full_graph=True)
    for _ in range(2):
        assert_same(run(converted), wanted, **tolerances)


def arrays_of(case):
    """Return the arrays among a case's arguments."""
    return [item for item in leaves(case.args) if isinstance(item, np.ndarray)]


def bound(case, function):
    """Return the case's call as a function of its tensors."""

    def fill(item, remaining):
        if isinstance(item, (list, tuple)):
            return [fill(part, remaining) for part in item]
        if isinstance(item, np.ndarray):
            return remaining.pop(0)
        return item(paddle) if callable(item) else item

    return lambda *tensors: function(*fill(case.args, list(tensors)), **case.kwargs)


def each(cases):
    """Return the mark that runs a test for each case."""
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])
