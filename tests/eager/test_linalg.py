"""Gradients of the factorisations whose inputs or results have a symmetry."""

import numpy as np
import pytest
from function_cases import POSITIVE, A, C, X, Z
from function_checks import check_gradients

import oarlock as paddle
from oarlock import linalg


def hermitian(x):
    return x @ x.mT.conj()


def without_phases(parts):
    return [(part * part.conj()).real() for part in parts]


@pytest.mark.parametrize("matrix", [A, C], ids=["real", "complex"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: linalg.cholesky(hermitian(x)),
        lambda x: linalg.cholesky(hermitian(x), upper=True),
        lambda x: without_phases(linalg.eigh(hermitian(x), "U")),
        lambda x: linalg.eigvalsh(hermitian(x)),
        lambda x: without_phases(linalg.eig(x)),
        lambda x: linalg.pinv(hermitian(x), hermitian=True),
    ],
)
def test_gradients(function, matrix):
    check_gradients(function, [matrix])


@pytest.mark.parametrize("matrix", [X, X.T, Z, Z.T])
def test_singular_vector_gradients(matrix):
    check_gradients(lambda x: without_phases(linalg.svd(x)), [matrix])


def test_equal_values_have_a_gradient():
    x = paddle.eye(3).requires_grad_()
    (linalg.svdvals(x).sum() + linalg.eigvalsh(x).sum()).backward()
    np.testing.assert_allclose(x.grad, 2 * np.eye(3))


def test_failures_are_explained():
    with pytest.raises(ValueError, match="singular"):
        linalg.inv(paddle.zeros([2, 2]))
    with pytest.raises(ValueError, match="not positive definite"):
        linalg.cholesky(paddle.to_tensor(-POSITIVE))
    with pytest.raises(ValueError, match="square"):
        linalg.det(paddle.to_tensor(X))


@pytest.mark.parametrize("columns", [3, 4])
def test_the_gradient_of_a_pseudo_inverse_with_singular_values_of_zero(columns):
    matrix = np.zeros((3, columns))
    matrix[0, 0] = 2
    x = paddle.to_tensor(matrix, stop_gradient=False)
    paddle.linalg.pinv(x).sum().backward()
    # Along each of these the rank stays 1, so finite differences have a meaning.
    for place in ((0, 0), (0, 1), (2, 0)):
        step = np.zeros_like(matrix)
        step[place] = 1e-6
        above, below = (np.linalg.pinv(matrix + each).sum() for each in (step, -step))
        assert float(x.grad[place]) == pytest.approx((above - below) / 2e-6)
