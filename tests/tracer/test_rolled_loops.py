"""Loops over a changing length stay one node, and loops may grow lists and tensors."""

import numpy as np
import pytest
from function_checks import check_gradients
from modes import assert_same, captured, tensor

import oarlock as paddle
from oarlock import jit, nn
from oarlock.ir import primitives as p
from oarlock.nn import functional as F
from oarlock.static import InputSpec


def loops_in(function, primitive=p.scan):
    return sum(node.primitive is primitive for node in function.graphs[-1].all_nodes())


class Cell(nn.RNNCellBase):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(7, 4)

    @property
    def state_shape(self):
        return (4,)

    def forward(self, x, state):
        state = F.dropout(
            self.mix(paddle.concat([x, state], 1)).tanh(), 0.2, training=self.training
        )
        return {"twice": state * 2, "sum": state.sum(1)}, state


LAYERS = {
    "rnn": lambda: nn.SimpleRNN(3, 4),
    "gru": lambda: nn.GRU(3, 4, num_layers=2, dropout=0.2),
    "lstm": lambda: nn.LSTM(3, 4, direction="bidirect"),
    "projected": lambda: nn.LSTM(3, 4, proj_size=2),
    "own cell": lambda: nn.RNN(Cell(), is_reverse=True),
}


def total(nest):
    return sum((x * x).sum() for x in paddle.utils.flatten(nest))


@pytest.mark.parametrize("is_backward_inside", [True, False])
@pytest.mark.parametrize("name", LAYERS)
def test_a_recurrent_layer_for_any_length(name, is_backward_inside):
    def run(convert):
        paddle.seed(0)
        layer, results = LAYERS[name](), []

        @convert
        def f(x, lengths):
            loss = total(layer(x, sequence_length=lengths))
            if is_backward_inside:
                loss.backward()
            return loss

        for rows, length in [(3, 5), (2, 1), (1, 7)]:
            x = tensor(rows, length, 3, stop_gradient=False)
            loss = f(x, paddle.arange(rows) % 2 + length - 1)
            if not is_backward_inside:
                loss.backward()
            results.append([loss, x.grad, [w.grad.clone() for w in layer.parameters()]])
            layer.clear_gradients(set_to_zero=False)
        return f, results

    specs = [InputSpec([None, None, 3]), InputSpec([None], "int64")]
    f, found = run(jit.to_static(input_spec=specs, full_graph=True))
    assert_same(found, run(lambda function: function)[1], rtol=1e-4, atol=1e-5)
    assert len(f.graphs) == 1 and loops_in(f)


def test_a_long_fixed_sequence_is_one_node_and_a_short_one_is_unrolled():
    layer = nn.LSTM(3, 4)
    for length, count in [(4, 0), (40, 1)]:
        f = jit.to_static(lambda x: layer(x)[0], full_graph=True)
        assert_same(f(tensor(2, length, 3)), layer(tensor(2, length, 3))[0], atol=1e-5)
        assert loops_in(f) == count


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_a_recurrent_layer_is_saved_and_exported_for_any_length(name, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="needs onnxruntime")
    layer, specs = LAYERS[name]().eval(), [InputSpec([None, None, 3], name="x")]
    jit.save(layer, tmp_path / "m", specs)
    paddle.onnx.export(layer, tmp_path / "m", specs)
    loaded, session = jit.load(tmp_path / "m"), runtime.InferenceSession(tmp_path / "m.onnx")
    for x in (tensor(2, 3, 3), tensor(1, 1, 3), tensor(3, 20, 3)):
        wanted = layer(x)[0]
        assert_same(loaded(x)[0], wanted, atol=1e-5)
        np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], wanted, atol=1e-5)


def recurrence(x, w):
    h, out = paddle.zeros([2], x.dtype), []
    for t, row in enumerate(x):
        h = (h @ w + row * t).tanh()
        out.append(h)
    return paddle.stack(out, 1)


def test_a_rolled_loop_has_second_derivatives(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    f = jit.to_static(recurrence, [InputSpec([None, 2], "float64")], full_graph=True)
    generator = np.random.default_rng(0)
    check_gradients(f, [generator.normal(size=(3, 2)), generator.normal(size=(2, 2))], order=2)
    assert loops_in(f) == 1


@captured
def test_second_derivatives_inside_the_function(convert):
    @convert
    def f(x, w):
        (slope,) = paddle.grad(recurrence(x, w).sum(), x, create_graph=True)
        return paddle.grad(slope.square().sum(), [x, w])

    w = tensor(2, 2, stop_gradient=False)
    return [f(tensor(n, 2, stop_gradient=False), w) for n in (2, 3, 5, 1)]


def filled(x):
    out, best = paddle.zeros_like(x), 0
    for t in reversed(range(1, x.shape[0])):
        best = best + x[t] * x[t - 1]
        out[t] = best
    return out


def chosen(x):
    out = [x[0]]
    for a, b in zip(x[1:], x):
        if a.sum() > b.sum():
            out.append(a * out[-1])
    return paddle.concat(out) * len(out)


def until_large(x):
    total = x[0]
    for i in range(len(x)):
        if total.abs().sum() > 3:
            break
        total = total + x[i]
    return total * i


def appended_twice(x):
    out = []
    for row in x:
        out.append(row)
        out.append(row * 2)
    return paddle.stack(out[::-1])


def joined(x):
    out = x[:1]
    for t in range(x.shape[0]):
        out = paddle.concat([out, out[-1:] * x[t]])
    return out


@pytest.mark.parametrize("function", [filled, chosen, until_large, appended_twice, joined])
def test_a_users_loop_over_a_changing_length(function):
    f = jit.to_static(function, [InputSpec([None, 2])], full_graph=True)
    for n in (6, 4, 9, 3):
        found, wanted = (tensor(n, 2, seed=n, stop_gradient=False) for _ in range(2))
        results = [f(found), function(wanted)]
        for result in results:
            result.square().sum().backward()
        assert_same([results[0], found.grad], [results[1], wanted.grad], rtol=1e-4, atol=1e-5)
    assert len(f.graphs) == 1 and loops_in(f) + loops_in(f, p.while_)
    assert_same(f(tensor(1, 2)), function(tensor(1, 2)))


@captured
def test_a_loop_that_needs_its_count_in_python_is_unrolled(convert):
    layers, log = [nn.Linear(2, 2) for _ in range(4)], []

    @convert
    def f(x):
        steps = []
        for t in range(x.shape[0]):
            steps.append(layers[t](x[t]))
            log.append(t)
        return steps

    return [f(tensor(n, 2)) for n in (2, 3, 4, 3)], log


@captured
def test_a_write_to_an_appended_tensor_shows_in_the_list(convert):
    @convert
    def f(x):
        h, out = x[0].clone(), []
        for row in x:
            h.add_(row)
            out.append(h)
        return paddle.stack(out)

    return [f(tensor(n, 2)) for n in (2, 3, 4)]


@captured
def test_generation_with_a_stop_token(convert):
    table = tensor(6, 6, seed=3)

    @convert
    def generate(ids):
        scores = []
        for _ in range(100):
            scores.append(table[ids].sum(0))
            ids = paddle.concat([ids, scores[-1].argmax().reshape([1])])
            if ids[-1] == 2 or ids.shape[0] > 40:
                break
        return ids, paddle.stack(scores)

    return [generate(paddle.to_tensor(start)) for start in ([0], [1], [3, 4], [5, 0, 1])]


@captured
def test_a_cache_that_grows_only_if_the_loop_goes_on(convert):
    @convert
    def f(cache):
        while cache.shape[0] < 9:
            if cache.sum() > 10:
                break
            cache = paddle.concat([cache, cache[-1:] * 2])
        return cache

    return [f(paddle.full([1], start)) for start in (0.001, 0.5, 20.0)]


def trajectory(y):
    t, path = paddle.zeros([]), [y]
    while t < 1:
        step = 0.3 / (1 + y.abs().max())
        y, t = y - step * y, t + step
        path.append(y)
    return paddle.stack(path)


def test_a_growing_loop_is_saved_and_exported(tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="needs onnxruntime")
    jit.save(trajectory, tmp_path / "m", [InputSpec([2])])
    paddle.onnx.export(trajectory, tmp_path / "m", [InputSpec([2])])
    loaded, session = jit.load(tmp_path / "m"), runtime.InferenceSession(tmp_path / "m.onnx")
    for y in (tensor(2), tensor(2) * 5):
        assert_same(loaded(y), trajectory(y))
        np.testing.assert_allclose(session.run(None, {"y": y.numpy()})[0], trajectory(y), 1e-5)


def test_a_backward_pass_through_a_growing_loop():
    y = tensor(2, stop_gradient=False)
    jit.to_static(trajectory, full_graph=True)(y).sum().backward()
    assert_same([y.grad], paddle.grad(trajectory(y).sum(), y))
    with pytest.warns(jit.FallbackWarning, match="a loop in which a tensor grows"):
        assert_same(jit.to_static(lambda y: paddle.grad(trajectory(y).sum(), y))(y), [y.grad])


@captured
def test_a_branch_decides_the_length_of_a_list(convert):
    @convert
    def f(x):
        out = [x]
        for _ in range(3):
            if out[-1].sum() > 2:
                break
            out.append(out[-1] * 2)
        return paddle.stack(out), len(out)

    return [f(paddle.full([2], n)) for n in (0.1, 0.6, 4.0)]


@captured
def test_sequence_losses_for_any_length(convert):
    @convert
    def f(scores, labels, frames, counts):
        loss = F.ctc_loss(scores, labels, frames, counts)
        return loss, paddle.grad(loss, scores)

    labels, counts = paddle.to_tensor([[1, 2], [3, 3]]), paddle.to_tensor([2, 1])
    return [
        f(tensor(n, 2, 4, stop_gradient=False), labels, paddle.to_tensor([n, 3]), counts)
        for n in (4, 6, 20)
    ]
