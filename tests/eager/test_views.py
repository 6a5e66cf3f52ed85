"""What is a view in PaddlePaddle shares its memory, as the same view does in NumPy."""

import functools

import numpy as np
import pytest
from function_checks import assert_same, check_converted, check_gradients
from modes import captured
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import oarlock as paddle

X = np.random.default_rng(0).normal(size=(3, 4))
VIEWS = {
    "diagonal": (lambda x: x.diagonal(1), lambda a: np.einsum("ii->i", a[:, 1:])),
    "of a view": (lambda x: x.T[::-2].diagonal()[1:], lambda a: a[1, 1:2]),
    "unfold": (
        lambda x: x.unfold(1, 2, 2),
        lambda a: sliding_window_view(a, 2, 1, writeable=True)[:, ::2],
    ),
    "as_strided": (
        lambda x: x.as_strided([2, 2], [5, 2], 8),
        lambda a: as_strided(a[0, 1:], [2, 2], [40, 16]),
    ),
    "real": (lambda x: x.reshape([6, 2]).as_complex().real(), lambda a: a.reshape(6, 2)[:, 0]),
    "imag": (lambda x: x[:, :2].as_complex().imag(), lambda a: a[:, 1]),
    "as_real": (lambda x: x[1:, 2:].as_complex().as_real(), lambda a: a[1:, 2:]),
    "split axis": (lambda x: x.T.reshape([2, 2, 3]), lambda a: a.T.reshape(2, 2, 3)),
    "astype": (lambda x: x.astype("float64"), lambda a: a),
}


@pytest.mark.parametrize("name", VIEWS)
def test_writes_go_both_ways(name):
    view, oracle = VIEWS[name]

    def write(x):
        x = x * 1
        part = view(x)
        part.multiply_(part + 1)
        x.scale_(3.0)
        return x, part * 1

    wanted = X.copy()
    oracle(wanted)[...] *= oracle(wanted) + 1
    wanted *= 3
    assert_same(write(paddle.to_tensor(X)), [wanted, oracle(wanted)])
    check_gradients(write, [X])
    check_converted(write, [X])


@pytest.mark.parametrize("name", VIEWS)
def test_views_cross_the_edge_of_a_converted_function(name):
    view, oracle = VIEWS[name]
    x, wanted = paddle.to_tensor(X), X.copy()
    part = paddle.jit.to_static(view, full_graph=True)(x)
    paddle.jit.to_static(lambda part: part.scale_(2.0), full_graph=True)(part)
    part[[0]] = 5
    oracle(wanted)[...] *= 2
    oracle(wanted)[[0]] = 5
    assert_same([x, part], [wanted, oracle(wanted)])


@pytest.mark.parametrize("dtype", ["int64", "uint8", "complex128"])
@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static])
def test_a_view_as_another_dtype(dtype, convert):
    def clear(x):
        x.view(dtype)[1:, 1] = 0

    x, wanted = paddle.to_tensor(X), X.copy()
    convert(clear)(x)
    wanted.view(dtype)[1:, 1] = 0
    np.testing.assert_array_equal(x, wanted)


def test_the_last_of_overlapping_windows_wins():
    def write(x, values):
        x = x * 1
        x.unfold(0, 2, 1)[...] = values
        return x

    assert_same(write(paddle.zeros([4], "float64"), X[:, :2]), np.append(X[:, 0], X[2, 1]))
    check_converted(write, [X[0], X[:, :2]])


def test_as_strided_counts_from_the_start_of_the_memory_and_stays_inside():
    x = paddle.arange(6.0)
    assert x[3:].as_strided([2], [2]).tolist() == [0, 2]
    inside = paddle.jit.to_static(lambda x: x[1:].as_strided([2], [2]))
    assert inside(x).tolist() == [0, 2]
    with pytest.warns(paddle.jit.FallbackWarning):
        assert inside(x[3:]).tolist() == [0, 2]
    with pytest.raises(IndexError, match="position in memory 6"):
        x.as_strided([4], [2])


def random_view(random, shape):
    """Return one more step for a view of this shape: for a tensor, and for an array."""
    axis, order = int(random.integers(len(shape))), random.permutation(len(shape)).tolist()
    index = (slice(None),) * axis + (
        slice(int(random.integers(2)), None, int(random.choice([1, 2, -1]))),
    )
    steps = [
        (lambda x: x[index],) * 2,
        (lambda x: x.transpose(order),) * 2,
        (lambda x: x[None],) * 2,
    ]
    if len(shape) > 1:
        steps.append((lambda x: x.diagonal(1), lambda a: a.diagonal(1)))
    if shape[axis] > 1:
        windows = lambda a: sliding_window_view(a, 2, axis)[index[:-1] + (slice(0, None, 2),)]  # noqa: E731
        steps.append((lambda x: x.unfold(axis, 2, 2), windows))
    return steps[random.integers(len(steps))]


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_views(seed, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never" if seed % 8 else "always")
    random = np.random.default_rng(seed)
    array, steps = random.normal(size=(4, 5, 6)), []
    places = np.arange(array.size).reshape(array.shape)
    for _ in range(4):
        step, oracle = random_view(random, places.shape)
        steps, places = [*steps, step], oracle(places)

    def write(x):
        x = part = x * 1
        for step in steps:
            part = step(part)
        part.scale_(3.0)
        return x

    wanted = array.copy()
    wanted.ravel()[places] *= 3
    assert_same(write(paddle.to_tensor(array)), wanted)
    check_gradients(write, [array], order=1)
    check_converted(write, [array])


@pytest.mark.parametrize("seed", range(60))
def test_a_reshape_is_a_view_just_where_numpys_is(seed, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    random = np.random.default_rng(seed)
    array = part = np.zeros((2, 4, 6))
    steps = []
    for _ in range(2):
        step, oracle = random_view(random, part.shape)
        steps, part = [*steps, step], oracle(part)
    axis = int(random.integers(max(part.ndim - 1, 1)))
    shape = [*part.shape[:axis], -1, *part.shape[axis + 2 :]]
    wanted = part.size * np.shares_memory(array, part.reshape(shape)) if part.size else None
    convert = functools.partial(paddle.jit.to_static, full_graph=True)
    reshaped, filled = (lambda x: x.reshape(shape)), (lambda x: x.reshape(shape).fill_(1).sum())
    for write in (filled, convert(filled), lambda x: convert(reshaped)(x).fill_(1)) * bool(
        part.size
    ):
        x = paddle.zeros(array.shape)
        write(steps[1](steps[0](x)))
        assert x.sum() == wanted


@captured
def test_a_row_that_a_tensor_picks_is_a_view(convert):
    table, weight = paddle.zeros([3, 2]), paddle.ones([2])
    weight.stop_gradient = False

    @convert
    def pick(scores):
        local = table + weight
        row = local[scores.argmax()]
        row[0] = 9.0
        local.scale_(2)
        return table[:, scores.argmin() % 2], (local * row).sum()

    for scores in ([0.0, 2.0, 1.0], [3.0, 1.0, 2.0]):
        column, loss = pick(paddle.to_tensor(scores))
        column.add_(paddle.to_tensor(scores))
        loss.backward()
    assert table.tolist() == [[0, 3], [2, 1], [1, 2]]
    return loss, weight.grad
