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
