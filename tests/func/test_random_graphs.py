"""The batched form of a random graph gives what the interpreter gives for each row."""

import os

import numpy as np
import pytest
from random_graphs import random_graph

from oarlock.executor.compiler import compile_graph
from oarlock.executor.devices import CPU
from oarlock.executor.interpreter import Interpreter
from oarlock.ir.graph import Graph
from oarlock.static.functional import control_rules  # noqa: F401
from oarlock.static.functional.batcher import Batcher

ROWS = 3


@pytest.mark.parametrize("seed", range(int(os.environ.get("OARLOCK_TEST_GRAPHS", 40))))
def test_a_random_graph_batched(seed):
    graph, arrays = random_graph(seed)
    graph, draw = Graph(graph.inputs, graph.nodes, graph.results), np.random.default_rng(seed)
    flags = draw.random(len(arrays)) < 0.6
    # Shuffled, the values stay exact and in range. Negated, they also turn the tests around.
    rows = [
        [
            draw.permutation(a.ravel()).reshape(a.shape)
            * a.dtype.type(sign if a.dtype.kind == "f" else 1)
            if flag
            else a
            for a, flag in zip(arrays, flags)
        ]
        for sign in (1, -1, 1)
    ]
    b = Batcher(ROWS, None)
    inputs = [b.new_input(value.type, flag) for value, flag in zip(graph.inputs, flags)]
    batched = Graph(inputs, b.nodes, [*map(b.spread, b.call(graph, inputs))])
    run = Interpreter(batched) if seed % 10 else compile_graph(batched, CPU).bind()
    given = [np.stack(each) if flag else each[0] for each, flag in zip(zip(*rows), flags)]
    try:
        wanted = [
            np.stack(each)
            for each in zip(*(Interpreter(graph)([*map(np.asarray, row)]) for row in rows))
        ]
    except (IndexError, AssertionError):
        with pytest.raises((IndexError, AssertionError)):
            run(given)
        return
    for got, want in zip(run(given), wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        tolerance = 0.04 if got.dtype.itemsize == 2 and got.dtype.kind != "i" else 2e-4
        got, want = got.astype(complex), want.astype(complex)
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, tolerance, tolerance * scale)
