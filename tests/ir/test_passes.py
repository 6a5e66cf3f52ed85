"""Passes keep the interpreter's results, and do what they are for."""

from collections import Counter

import numpy as np
import pytest
from random_graphs import Builder, assert_same_results, check_random_graph

from oarlock.executor.interpreter import Interpreter
from oarlock.executor.lowering import Target
from oarlock.executor.lowering.graphs import optimise
from oarlock.ir import dtypes, primitives as p


def optimised(graph):
    return Interpreter(optimise(graph, Target()))


def census(b, *outputs):
    """Check the values, and return how often each primitive is left."""
    graph = b.graph(*outputs)
    assert_same_results(graph, b.arrays, optimised)
    return Counter(node.primitive.name for node in optimise(graph, Target()).nodes)


def normal(b, *shape):
    return b.input(np.random.default_rng(len(b.inputs)).standard_normal(shape))


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_graphs_keep_their_results(first):
    for seed in range(first, first + 50):
        check_random_graph(seed, optimised)


def test_constants_fold_and_repeats_are_shared():
    b = Builder()
    x, half = normal(b, 3), b.full(0.5, dtypes.float64)
    scaled = b.add(p.multiply, x, b.add(p.add, half, half))
    assert census(b, b.add(p.exp, scaled), b.add(p.exp, x)) == {"exp": 1}


def test_algebra_keeps_nan_and_the_sign_of_zero():
    b = Builder()
    x = b.input(np.array([np.inf, 1.0]))
    zero, minus_zero = b.full(0.0, dtypes.float64), b.full(-0.0, dtypes.float64)
    results = [b.add(p.multiply, x, zero), b.add(p.subtract, x, x)]
    results += [b.add(p.divide, x, zero), b.add(p.divide, x, minus_zero)]
    expected = [[np.nan, 0], [np.nan, 0], [np.inf, np.inf], [-np.inf, -np.inf]]
    np.testing.assert_array_equal(optimised(b.graph(*results))(b.arrays), expected)


def test_the_gradient_of_a_split_is_a_concatenation():
    b = Builder()
    zeros = b.full(0, dtypes.float64, (2, 9))
    parts = [
        b.add(p.update_slice, zeros, normal(b, 2, 3), starts=(0, i), steps=(1, 1))
        for i in (6, 0, 3)
    ]
    assert census(b, b.add(p.add, b.add(p.add, *parts[:2]), parts[2])) == {"concat": 1}


def test_the_weight_gradients_of_an_unrolled_loop_are_one_product():
    b = Builder()
    total = b.add(p.matmul, normal(b, 5, 2), normal(b, 2, 7))
    for _ in range(6):
        total = b.add(p.add, total, b.add(p.matmul, normal(b, 5, 2), normal(b, 2, 7)))
    counts = census(b, total)
    assert (counts["matmul"], counts["add"]) == (1, 0)


def test_a_summed_batch_of_products_is_one_product():
    b = Builder()
    products = b.add(p.matmul, normal(b, 4, 5, 2), normal(b, 4, 2, 7))
    assert not census(b, b.add(p.reduce_sum, products, axes=(0,), keepdim=True))["reduce_sum"]
