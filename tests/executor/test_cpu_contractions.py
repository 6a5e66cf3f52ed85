"""Matmul and convolution at sizes that reach packing, blocking, ragged edges and threads."""

import functools

import numpy as np
import pytest
from guard_pages import compile_guarded, compile_on_cpu
from random_graphs import Builder, assert_same_results

from oarlock.ir import primitives as p


def normal(b, *shape, dtype="f4"):
    return b.input(np.random.default_rng(len(b.inputs)).standard_normal(shape).astype(dtype))


def matrix(b, rows, columns, is_transposed, dtype):
    if is_transposed:
        return b.add(p.transpose, normal(b, columns, rows, dtype=dtype), axes=(1, 0))
    return normal(b, rows, columns, dtype=dtype)


@pytest.mark.parametrize("transposed", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [
        (131, 67, 203, "f4"),
        (12, 200, 530, "f4"),
        (10, 561, 250, "f4"),
        (96, 512, 256, "f4"),
        (301, 1543, 70, "f4"),
        (7, 4096, 9, "f4"),
        (77, 1101, 83, "f8"),
    ],
)
def test_matmul_with_an_epilogue(rows, depth, columns, dtype, transposed):
    b = Builder()
    x, y = (
        matrix(b, rows, depth, transposed[0], dtype),
        matrix(b, depth, columns, transposed[1], dtype),
    )
    old = normal(b, rows, columns, dtype=dtype)
    product = b.add(p.add, b.add(p.matmul, x, y), normal(b, columns, dtype=dtype))
    graph = b.graph(product, updates={old: b.add(p.subtract, old, product)})
    assert_same_results(graph, b.arrays, functools.partial(compile_guarded, threads=3), 1e-5)


@pytest.mark.parametrize(
    ("image", "weight", "stride", "groups"),
    [
        ((4, 3, 32, 32), (16, 3, 3, 3), 1, 1),
        ((3, 20, 13, 11), (36, 10, 3, 2), 2, 2),
        ((2, 24, 15, 15), (24, 1, 3, 3), 1, 24),
        ((5, 130, 4, 4), (40, 130, 3, 3), 2, 1),
        ((2, 20, 3, 3), (70, 20, 3, 3), 1, 1),
        ((1, 2, 53, 47), (5, 2, 5, 5), 1, 1),
    ],
)
def test_convolution_and_its_gradients(image, weight, stride, groups):
    b = Builder()
    x, w = normal(b, *image), normal(b, *weight)
    geometry = {
        "strides": (stride,) * 2,
        "padding": ((1, 1),) * 2,
        "dilations": (1, 1),
        "groups": groups,
    }
    y = b.add(p.conv, x, w, **geometry)
    dx = b.add(p.conv_input_gradient, y, w, shape=image, **geometry)
    dw = b.add(p.conv_weight_gradient, x, y, shape=weight, **geometry)
    assert_same_results(b.graph(y, dx, dw), b.arrays, compile_guarded, 1e-5)


def test_a_large_transposition():
    b = Builder()
    x = b.add(p.transpose, normal(b, 75, 3, 130), axes=(2, 1, 0))
    assert_same_results(b.graph(x), b.arrays, compile_guarded, 0)


def test_results_do_not_depend_on_the_threads():
    b = Builder()
    x = normal(b, 2048, 48)
    product = b.add(p.matmul, b.add(p.transpose, x, axes=(1, 0)), b.add(p.tanh, x))
    sums = [b.add(p.reduce_sum, x, axes=axes, keepdim=False) for axes in [(0,), (1,), (0, 1)]]
    means = b.add(p.reduce_sum, x, axes=(1,), keepdim=True)
    centred = b.add(p.reshape, b.add(p.subtract, x, means), shape=(4, 512, 48))
    squares = b.add(p.matmul, b.add(p.transpose, centred, axes=(0, 2, 1)), centred)
    graph = b.graph(product, *sums, squares)
    alone, shared = (compile_on_cpu(graph, threads=threads)(b.arrays) for threads in (1, 4))
    for one, other in zip(alone, shared):
        np.testing.assert_array_equal(one, other)
