"""Tiled attention, beside guard pages, agrees with the interpreter's whole matrices."""

import numpy as np
import pytest
from attention_graphs import attention_step, draw
from guard_pages import GuardedGraph
from random_graphs import assert_same_results

import oarlock as paddle
from oarlock import nn
from oarlock.executor.cpu.machine import Machine, host
from oarlock.executor.lowering import Launch, all_steps
from oarlock.nn import functional as F
from oarlock.static import InputSpec


def check(*sizes, machine=None, **options):
    graph, arrays = attention_step(*sizes, **options)
    compiled = GuardedGraph(graph, machine=machine)
    launches = [step for step in all_steps(compiled.schedule.steps) if isinstance(step, Launch)]
    assert sum(bool(launch.kernel.attention) for launch in launches) == 2
    assert_same_results(graph, arrays, lambda _: compiled.bind())


@pytest.mark.parametrize(
    ("queries", "keys", "widths", "options"),
    [
        (70, 101, (16, 16), {}),
        (131, 131, (5, 19), {"is_causal": True}),
        (9, 50, (8, 8), {"mask": "bool", "is_causal": True}),
        (65, 49, (8, 3), {"mask": "padding", "dropout_p": 0.3}),
        (17, 100, (8, 8), {"mask": "float", "dtype": "float64"}),
        (20, 1, (256, 256), {"dtype": "float64"}),
        (20, 30, (8, 8), {"dtype": "bfloat16", "dropout_p": 0.1}),
    ],
    ids=str,
)
def test_tiles_agree_with_whole_matrices(queries, keys, widths, options):
    check(queries, keys, widths, **options)


@pytest.mark.skipif(not host().is_x86, reason="These machines are x86-64.")
def test_narrow_vectors():
    check(21, 55, (6, 10), machine=Machine(host().triple, "x86-64", ""), is_causal=True)


def test_one_graph_of_linear_memory_serves_every_length():
    layer = nn.MultiHeadAttention(16, 2, dropout=0.1)

    def gradient(x):
        x = x.detach()
        x.stop_gradient = False
        return paddle.grad(layer(x).square().sum(), x)[0]

    converted = paddle.jit.to_static(gradient, [InputSpec([None, None, 16])], full_graph=True)
    for shape in ([2, 40, 16], [3, 1, 16], [2, 77, 16]):
        x, results = paddle.to_tensor(draw(shape), "float32"), []
        for function in (converted, gradient):
            paddle.seed(3)
            results.append(function(x).numpy())
        np.testing.assert_allclose(*results, atol=1e-4)
    assert "composite" in str(converted.graphs[0])


def test_a_loaded_model_keeps_its_attention_and_its_second_derivatives(tmp_path):
    layer, x = nn.MultiHeadAttention(8, 2), paddle.to_tensor(draw((2, 12, 8)), "float32")
    paddle.jit.save(layer, tmp_path / "model", [InputSpec([None, None, 8])])
    x.stop_gradient, results = False, []
    for model in (layer, paddle.jit.load(tmp_path / "model")):
        (first,) = paddle.grad(model(x).square().sum(), x)
        (slope,) = paddle.grad(model(x).square().sum(), x, create_graph=True)
        results.append([first.numpy(), paddle.grad(slope.square().sum(), x)[0].numpy()])
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-4)


HIDDEN = np.triu(np.ones((20, 30), bool), 3)
HIDDEN[5] = True


@pytest.mark.parametrize(
    ("change", "gives_weights", "is_recognised"),
    [
        (lambda s: s / 4, False, True),
        (lambda s: paddle.to_tensor(HIDDEN * np.float32(-9)) + 0.3 * s, False, True),
        (lambda s: s.masked_fill(paddle.to_tensor(HIDDEN), -np.inf), False, True),
        (lambda s: paddle.where(paddle.to_tensor(~HIDDEN), s * 0.5, -2.0), False, True),
        (lambda s: s, True, False),
        (lambda s: s * s, False, False),
    ],
)
def test_attention_written_by_hand(change, gives_weights, is_recognised):
    def attend(query, key, value):
        weights = F.softmax(change(query @ key.transpose([0, 2, 1])))
        return weights @ value, weights if gives_weights else None

    tensors = [paddle.to_tensor(draw((2, length, 8)), "float32") for length in (20, 30, 30)]
    converted = paddle.jit.to_static(attend, full_graph=True)
    np.testing.assert_allclose(converted(*tensors)[0], attend(*tensors)[0], atol=1e-5)
    kernels = GuardedGraph(converted.graphs[0]).schedule.kernels
    assert any(kernel.attention for kernel in kernels) is is_recognised
