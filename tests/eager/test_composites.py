"""A composite's generated code gives what its formula gives in NumPy, in float64."""

import math
import tracemalloc

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn
from oarlock.eager.core import composites
from oarlock.executor.cpu.compiled import WORKSPACES
from oarlock.nn import functional as F
from oarlock.static.composites import calls


def recurrent(kind, **options):
    def run(x):
        layer = kind(x.shape[-1], 8, **options).astype(x.dtype)
        for number, weight in enumerate(layer.parameters()):
            values = np.random.default_rng(number).normal(0, 0.3, weight.shape)
            weight.set_value(values.astype(x.dtype.numpy))
        lengths = paddle.arange(x.shape[0]) % x.shape[1] + 1
        return layer(x, sequence_length=lengths if "direction" in options else None)

    return run


def batch_norm(x, weight, bias):
    mean, variance = paddle.zeros_like(weight), paddle.ones_like(weight)
    y = F.batch_norm(x, mean, variance, weight, bias, training=True)
    return y, F.batch_norm(x, mean, variance, weight, bias), mean, variance


def labels(x):
    return paddle.arange(x.shape[0]) % 5


# A shape's None changes from call to call.
CASES = {
    "linear": (F.linear, [(3, None, 7), (7, 9), (9,)]),
    "matmul": (lambda x, y: paddle.matmul(x, y, transpose_y=True), [(1, 5, None), (3, 4, None)]),
    "convolution": (lambda x, w, b: F.conv2d(x, w, b, 2, 1), [(2, 3, None, 9), (4, 3, 3, 3), (4,)]),
    "channels_last": (
        lambda x, w: F.relu(F.conv2d(x, w, groups=2, data_format="NHWC")),
        [(2, None, 6, 4), (6, 2, 2, 2)],
    ),
    "transposed": (lambda x, w: F.conv1d_transpose(x, w, stride=2), [(2, 3, None), (3, 4, 3)]),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True), [(2, 3, None, 8)]),
    "avg_pool": (lambda x: F.avg_pool2d(x.transpose([0, 3, 1, 2]), 2), [(2, None, 8, 3)]),
    "batch_norm": (batch_norm, [(None, 4, 3, 3), (4,), (4,)]),
    "layer_norm": (lambda x, w: F.layer_norm(x[:, ::2], 6, weight=w), [(None, 12), (6,)]),
    "softmax": (lambda x: F.softmax(F.gelu(x.T), 0), [(None, 6)]),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(x), ignore_index=1), [(None, 5)]),
    "dropout": (lambda x: F.dropout(x, 0.3), [(None, 10)]),
    "messages": (
        lambda x: paddle.index_add(x, labels(x), 0, F.embedding(labels(x).flip(0), x)),
        [(None, 6)],
    ),
    "cdist": (paddle.cdist, [(None, 4), (6, 4)]),
    "lstm": (recurrent(nn.LSTM, proj_size=4), [(3, None, 5)]),
    "gru": (recurrent(nn.GRU, direction="bidirect"), [(3, None, 5)]),
    "attention": (
        lambda q, k: F.scaled_dot_product_attention(q, k, k * 2, dropout_p=0.2, is_causal=True),
        [(2, None, 4, 8), (2, None, 2, 8)],
    ),
}


def outcome(function, arrays, dtype, order=1):
    """Return the results, and the gradients of a sum of them, or of the first gradients."""
    paddle.seed(1)
    tensors = [paddle.to_tensor(a.astype(dtype), stop_gradient=False) for a in arrays]
    results = paddle.utils.flatten(function(*tensors))
    loss = sum((y * y.detach().cos()).sum() for y in results if not y.stop_gradient)
    if order == 2:
        loss = sum(g.square().sum() for g in paddle.grad(loss * loss, tensors, create_graph=True))
    loss.backward()
    return [x.numpy() for x in (*results, *(x.grad for x in tensors))]


def arrays_for(shapes, size):
    draw = np.random.default_rng(size).standard_normal
    return [draw([n or size for n in shape]) for shape in shapes]


@pytest.fixture
def native(monkeypatch):
    """Return what switches generated code on for every size, or off."""
    monkeypatch.setattr(calls, "_calls", {})
    monkeypatch.setattr(calls, "_classes", {})
    return lambda on: monkeypatch.setattr(composites, "LEAST_NATIVE_WORK", 1 if on else math.inf)


@pytest.mark.parametrize("name", CASES)
def test_generated_code_agrees_with_the_formula_at_any_size(name, native):
    function, shapes = CASES[name]
    for size, order in ((19, 1), (22, 1), (22, 2)):
        native(False)
        want = outcome(function, arrays_for(shapes, size), "float64", order)
        native(True)
        for a, b in zip(outcome(function, arrays_for(shapes, size), "float32", order), want):
            np.testing.assert_allclose(a, b, atol=1e-4 * max(abs(b).max(), 1))
    assert calls._calls and all(calls._calls.values())
    assert all(len(graphs) == 1 for graphs in calls._classes.values())


def test_bits_do_not_depend_on_the_sizes_that_came_before(native):
    function, shapes = CASES["layer_norm"]
    native(True)
    outcome(function, arrays_for(shapes, 33), "float32")
    later = outcome(function, arrays_for(shapes, 120), "float32")
    assert len(calls._classes) == 1
    calls._calls.clear(), calls._classes.clear()
    np.testing.assert_equal(outcome(function, arrays_for(shapes, 120), "float32"), later)


def test_mistakes_name_the_users_line(native):
    native(True)
    with pytest.raises(ValueError, match=r"(?s)test_composites.py.*\[4, 5\]"):
        paddle.ones([4, 5]) @ paddle.ones([6, 7])
    with pytest.raises(ValueError, match=r"(?s)test_composites.py.*label 9"):
        F.cross_entropy(paddle.ones([2, 5]), paddle.to_tensor([0, 9]))


def test_later_writes_do_not_reach_the_backward_pass(native):
    native(True)
    x = paddle.to_tensor([0.0, 1.0], stop_gradient=False)
    given = x * 1
    y = F.sigmoid(given)
    loss = y.sum() + F.relu(given - 0.5).sum()
    with paddle.no_grad():
        given.fill_(9), y.fill_(9)
    loss.backward()
    np.testing.assert_allclose(x.grad.numpy(), [0.25, 1.196612], rtol=1e-6)


@pytest.mark.parametrize("p", [1, 2])
def test_distances_take_no_memory_for_the_differences(p):
    x = paddle.to_tensor(np.random.default_rng(0).random((300, 64), "f4"), stop_gradient=False)
    paddle.cdist(x, x * 2, p).sum().backward()
    WORKSPACES.idle.clear()
    tracemalloc.start()
    paddle.cdist(x, x * 2, p).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 300 * 64
