"""Sizes and integers that change from call to call give one trace, and the eager results."""

import math

import numpy as np
import pytest
from modes import assert_same, captured, may_fall_back, tensor

import oarlock as paddle
from oarlock import jit, nn
from oarlock.nn import functional as F
from oarlock.static import InputSpec


def compilations(function):
    return sum(len(capture.executable.variants) for capture in function._captures)


def classifier():
    paddle.seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.1)
    return nn.Sequential(nn.Embedding(20, 8), layer, nn.Linear(8, 3))


@pytest.mark.parametrize("is_backward_inside", [True, False])
def test_training_on_any_batch_and_length_is_compiled_once(is_backward_inside):
    def train(convert):
        model, losses = classifier(), []
        optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())

        def update(loss):
            loss.backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)

        @convert
        def step(ids, labels):
            loss = F.cross_entropy(model(ids).mean(1), labels)
            if is_backward_inside:
                update(loss)
            return loss

        for rows, length in [(3, 5), (2, 9), (1, 4), (8, 8), (2, 2), (4, 1), (3, 20)]:
            ids = paddle.arange(rows * length).reshape([rows, length]) % 20
            losses.append(step(ids, ids[:, 0] % 3))
            if not is_backward_inside:
                update(losses[-1])
        return step, [[float(loss) for loss in losses], model.parameters()]

    specs = [InputSpec([None, None], "int64"), InputSpec([None], "int64")]
    step, found = train(jit.to_static(input_spec=specs, full_graph=True))
    assert_same(found, train(lambda function: function)[1], rtol=1e-3, atol=1e-5)
    assert len(step.graphs) == compilations(step) == 1


def test_an_axis_becomes_a_symbol_when_it_first_changes(capsys):
    f = jit.to_static(lambda x: x.sum(0), full_graph=True)
    assert [f(paddle.ones([n, 2])).tolist() for n in range(50, -1, -1)][-2:] == [[1, 1], [0, 0]]
    assert [str(graph.inputs[0].type.shape[1]) for graph in f.graphs] == ["2"] * 3
    jit.explain(f, paddle.ones([3, 2]))
    assert "for any x.shape[0]\n" in capsys.readouterr().out


def test_explain_names_the_line_that_pinned_a_size(capsys):
    @jit.to_static(full_graph=True)
    def f(x):
        return x * len([0] * x.shape[0])

    assert [int(f(paddle.ones([n]))[0]) for n in (2, 3, 4)] == [2, 3, 4]
    jit.explain(f, paddle.ones([4]))
    line = f.dygraph_function.__code__.co_firstlineno + 2
    assert f"x.shape[0] is pinned to its value by {__file__}:{line}" in capsys.readouterr().out


def test_python_integers_are_indices_bounds_and_sizes():
    def run(convert):
        cache = paddle.zeros([40, 2])

        @convert
        def f(x, position):
            cache[position] = x
            window = cache[max(position - 3, 0) : position + 1]
            return window.sum(0) + paddle.arange(position + 1).sum(), paddle.zeros([position + 2])

        return f, [f(tensor(2, seed=i), i) for i in range(40)]

    f, found = run(jit.to_static(full_graph=True))
    assert_same(found, run(lambda function: function)[1])
    assert len(f.graphs) == 2


def arithmetic(x):
    n = x.shape[0]
    whole, rest = divmod(n, 3)
    padded = int(np.ceil(n / 4)) * 4
    scale = math.sqrt(n) + math.floor(n * 0.3) + round(n / 2) + max(n, 5) + (n << 1) + abs(2 - n)
    return F.pad(x, [0, padded - n]) * scale + whole - rest, x[: n >> 1], x[-(n // 2) :]


def test_sizes_go_through_arithmetic(tmp_path):
    f = jit.to_static(arithmetic, [InputSpec([None])], full_graph=True)
    jit.save(arithmetic, tmp_path / "f", [InputSpec([None])])
    loaded = jit.load(tmp_path / "f")
    for n in (6, 7, 9, 13, 2, 1):
        assert_same([f(tensor(n)), loaded(tensor(n))], [arithmetic(tensor(n))] * 2)
    assert len(f.graphs) <= 3


@captured
def test_a_test_on_a_size_is_guarded(convert):
    @convert
    def f(x, y):
        if x.shape == y.shape and x.shape[0] in (2, 3):
            return x.squeeze(0) + y
        return x.reshape([np.prod(x.shape)]) * (x.shape[0] > 4)

    return [f(tensor(a, 2), tensor(b, 2)) for a, b in [(5, 5), (3, 3), (2, 3), (1, 1), (6, 2)]]


@captured
def test_an_axis_of_one_is_broadcast_and_squeezed(convert):
    @convert
    def f(x, y):
        (x * y).sum().backward()
        return x.grad, y.grad, x.squeeze(0)

    sizes = [(4, 4), (3, 3), (1, 3), (3, 1), (1, 1), (0, 1), (5, 5)]
    return [f(*(tensor(n, 2, stop_gradient=False) for n in pair)) for pair in sizes]


def test_sizes_that_do_not_fit_raise_even_if_the_result_is_unused():
    @jit.to_static(full_graph=True)
    def f(x, y):
        x + y
        x.reshape([-1, 2])
        return x

    for n in (4, 6):
        f(tensor(n), tensor(n))
    for a, b in [(4, 6), (5, 5)]:
        with pytest.raises(ValueError, match="broadcast|reshape"):
            f(tensor(a), tensor(b))


@may_fall_back
def test_sizes_from_data_may_be_zero_or_one(convert):
    norm = nn.BatchNorm1D(3)
    f = convert(lambda x, keep: (norm(x[keep]), paddle.nonzero(keep).squeeze(), x[keep].shape))
    results = [f(tensor(4, 3, seed=n), paddle.arange(4) < n) for n in (3, 0, 1, 2)]
    return results, norm._mean


@captured
def test_zero_and_minus_one_in_a_shape_tensor(convert):
    f = convert(lambda x, shape: x.reshape(shape))
    return [f(tensor(2, 3, 2), paddle.to_tensor(shape)) for shape in ([0, 6], [-1, 4], [0, -1])]


def test_an_export_checks_what_it_assumed_of_a_squeeze(tmp_path):
    jit.save(lambda x: x.squeeze(), tmp_path / "f", [InputSpec([None, 1])])
    assert jit.load(tmp_path / "f")(tensor(3, 1)).shape == [3]
    with pytest.raises(ValueError, match="recorded for an axis whose size is not 1"):
        jit.load(tmp_path / "f")(tensor(1, 1))


def test_a_loaded_model_and_a_program_compile_once(tmp_path):
    model = classifier().eval()
    jit.save(model, tmp_path / "m", [InputSpec([None, None], "int64")])
    loaded = jit.load(tmp_path / "m")
    for rows, length in [(2, 5), (1, 9), (3, 1), (2, 2)]:
        ids = paddle.arange(rows * length).reshape([rows, length])
        assert_same(loaded(ids), model(ids), rtol=1e-4, atol=1e-5)
    assert compilations(loaded._saved_function) == 1

    paddle.enable_static()
    with paddle.static.program_guard(main := paddle.static.Program()):
        x, y = (paddle.static.data(name, [None, 2]) for name in "xy")
        total = (x * y).sum()
    for n in range(2, 9):
        feed = dict.fromkeys("xy", np.ones((n, 2), "float32"))
        assert paddle.static.Executor().run(main, feed, [total]) == [2 * n]
    (plan,) = main._recorder.plans.values()
    assert len(plan._executable.variants) == 1


def test_a_spec_that_names_no_dtype_takes_any():
    f = jit.to_static(lambda x: x[::2], [InputSpec([None])])
    assert f(paddle.arange(4)).tolist() == [0, 2]
    with pytest.raises(ValueError, match="asks for float32"):
        jit.to_static(lambda x: x, [InputSpec([None], "float32")])(paddle.arange(4))


def unused_sum_in_an_arm(x, y):
    if x.sum() > 0:
        x + y
    return x * 2


def unused_sum_in_a_loop(x, y):
    for _ in range(x.sum().astype("int64")):
        x + y
    return x * 2


@pytest.mark.parametrize("function", [unused_sum_in_an_arm, unused_sum_in_a_loop])
def test_sizes_that_do_not_fit_raise_where_the_result_is_unused(function):
    converted = jit.to_static(function, full_graph=True)
    for length in (2, 3, 4):
        converted(paddle.ones([length]), paddle.ones([length]))
    with pytest.raises(ValueError, match="do not broadcast"):
        converted(paddle.ones([5]), paddle.ones([3]))
