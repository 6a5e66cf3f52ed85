"""Generated tiled attention, and cuDNN's, against the interpreter's whole matrices."""

import pytest
from attention_graphs import attention_step
from emulated_gpu import compiled_on
from random_graphs import assert_same_results

from oarlock.executor.cuda import target
from oarlock.executor.lowering import Extern, all_steps


def kinds_of(graph):
    schedule = target.lower_for_gpu(graph)
    calls = [step.name for step in all_steps(schedule.steps) if isinstance(step, Extern)]
    return calls + ["tiled" for kernel in schedule.kernels if kernel.attention]


@pytest.mark.parametrize(
    ("queries", "keys", "widths", "options"),
    [
        (131, 131, (5, 70), {"is_causal": True}),
        (9, 70, (8, 8), {"mask": "bool", "is_causal": True}),
        (65, 49, (66, 3), {"mask": "padding", "dropout_p": 0.3}),
        (17, 100, (8, 8), {"mask": "float", "dtype": "float64"}),
        (20, 30, (136, 8), {"dtype": "bfloat16", "dropout_p": 0.1}),
    ],
    ids=str,
)
def test_tiles_agree_with_whole_matrices(queries, keys, widths, options, gpu):
    graph, arrays = attention_step(queries, keys, widths, **options)
    assert kinds_of(graph) == ["tiled"] * 2
    assert_same_results(graph, arrays, compiled_on(gpu))


@pytest.mark.parametrize(
    ("keys", "options"), [(20, {"is_causal": True, "dtype": "bfloat16"}), (9, {"dtype": "float16"})]
)
def test_cudnn_takes_plain_narrow_attention(keys, options, gpu, monkeypatch):
    monkeypatch.setattr(target, "LEAST_NARROW_LIBRARY_PRODUCTS", 1)
    graph, arrays = attention_step(20, keys, (16, 8), **options)
    assert kinds_of(graph) == ["attention", "attention_gradient"]
    assert_same_results(graph, arrays, compiled_on(gpu))


def test_memory_is_linear_in_the_length():
    short, long = (
        target.lower_for_gpu(attention_step(n, n, (8, 8), dropout_p=0.1)[0]).arena_bytes
        for n in (64, 256)
    )
    assert long <= 4 * short
