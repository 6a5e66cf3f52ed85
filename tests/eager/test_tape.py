"""Views, in-place writes and the tape; and how operands promote."""

import numpy as np
import pytest
from function_checks import check_gradients

import oarlock as paddle

VALUES = np.arange(1.0, 7.0).reshape(2, 3)


def through_views(x, value):
    y = x * x
    row, column = y[0], y.T[1]
    before = row * column.sum()
    row[1:] = value * row[:2]
    column.add_(value)
    y.reshape([6])[::-2].scale_(3.0)
    return before, row, column * y[:, 0], y


def test_writes_through_views_give_numpys_values():
    y, value = VALUES**2, np.array([2.0, 3.0])
    y[0, 1:] = value * y[0, :2]
    y[:, 1] += value
    y.reshape(6)[::-2] *= 3
    _, row, _, whole = through_views(paddle.to_tensor(VALUES), paddle.to_tensor(value))
    assert whole.tolist() == y.tolist() and row.tolist() == y[0].tolist()


def test_writes_through_views_have_the_right_gradients():
    check_gradients(through_views, [VALUES / 4, np.array([0.2, 0.3])])


def test_a_backward_pass_sees_the_values_of_its_forward_pass():
    x = paddle.to_tensor(VALUES, stop_gradient=False)
    scale = paddle.to_tensor(VALUES)
    y = paddle.exp(x) * scale
    scale[0] = 0.0
    x.set_value(np.zeros((2, 3)))
    y.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), np.exp(VALUES) * VALUES)


def test_a_write_to_a_slice_does_not_copy_the_tensor():
    x = paddle.zeros([100])
    x[0] = 1
    array = x._storage.data
    x[5:7] = 2
    assert x._storage.data is array and x[:8].tolist() == [1, 0, 0, 0, 0, 2, 2, 0]


def test_copies_are_separate_and_detach_is_not():
    array = VALUES.copy()
    x = paddle.to_tensor(array)
    clone, alias, seen = x.clone(), x.detach(), x.numpy()
    x[0, 0] = array[1, 1] = -1
    assert [t[0, 0].item() for t in (clone, alias, seen)] == [1, -1, 1] and x[1, 1] == 5


def test_one_gradient_for_two_leaves_is_two_tensors():
    x, y = (paddle.to_tensor([1.0], stop_gradient=False) for _ in range(2))
    (x + y).backward()
    x.grad.scale_(5.0)
    assert (x.grad.item(), y.grad.item()) == (5, 1)


def test_mistakes_with_the_tape():
    x = paddle.to_tensor(VALUES, stop_gradient=False)
    with pytest.raises(ValueError, match="leaf tensor.*no_grad"):
        x[0] = 1.0
    with pytest.raises(ValueError, match="allow_unused"):
        paddle.grad(x * 2, paddle.ones([1]))
    y = paddle.exp(x)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float32", "float64", "float64"),
        ("float16", "bfloat16", "float32"),
        ("int32", "int64", "int64"),
        ("int64", "float16", "float16"),
        ("complex64", "float64", "complex128"),
        ("float16", 2.5, "float16"),
        ("int32", 2, "int32"),
        ("int32", 2.5, "float32"),
        ("bool", 2, "int64"),
        ("float32", np.float64(2), "float32"),
    ],
)
def test_promotion(left, right, result):
    x, y = paddle.ones([2], left), paddle.ones([2], right) if isinstance(right, str) else right
    assert (x * y).dtype is (y * x).dtype is getattr(paddle, result)


def test_a_0d_tensor_promotes_like_a_number_and_numbers_do_not_wrap():
    assert (paddle.ones([2]) + paddle.ones([], "float64")).dtype is paddle.float32
    assert (paddle.to_tensor([44], "uint8") == 300).tolist() == [False]


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "float32", "float64"])
def test_where_on_large_tensors_keeps_every_bit(dtype):
    random = np.random.default_rng(0)
    test = random.random((50, 60)) < 0.5
    with np.errstate(invalid="ignore"):
        x, y = random.choice([np.nan, np.inf, -0.0, 0.0, 3.0], (2, 50, 60)).astype(dtype)
    zero = np.zeros((), dtype)
    for pair in ((x, y), (x, zero), (zero, y), (x[0], y[:, :1]), (zero, zero)):
        got = paddle.where(*map(paddle.to_tensor, (test, *pair))).numpy()
        assert got.tobytes() == np.where(test, *pair).tobytes()
