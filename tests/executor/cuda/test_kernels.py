"""Generated CUDA against the CPU's interpreter. ``OARLOCK_TEST_GRAPHS=2000`` makes a long run."""

import os

import numpy as np
import pytest
from changing_graphs import A, check_changing_graph, check_sizes
from edge_values import check_edge_values
from emulated_gpu import OnHost, compiled_on, eager_on
from random_graphs import REAL_DTYPES, Builder, assert_same_results, check_random_graph

import oarlock as paddle
from oarlock.executor import executable
from oarlock.executor.cuda import contraction, launches, loops, rewrites, target, transposes
from oarlock.executor.devices import CPU
from oarlock.executor.interpreter import Interpreter
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import TensorType, Value

GRAPHS = int(os.environ.get("OARLOCK_TEST_GRAPHS", 6))
each_mode = pytest.mark.parametrize("mode", [compiled_on, eager_on], ids=["compiled", "eager"])


def normal(b, *shape, dtype="f4"):
    return b.input(np.random.default_rng(len(b.inputs)).standard_normal(shape).astype(dtype))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_random_graph_compiled(seed, gpu):
    check_random_graph(seed, compiled_on(gpu))


@pytest.fixture
def prepare(gpu, monkeypatch):
    monkeypatch.setattr(executable, "compile_graph", lambda graph, *_: OnHost(graph, gpu))
    return lambda graph: executable.Executable(graph, CPU).for_sizes


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_graph_of_changing_sizes(seed, prepare):
    check_changing_graph(seed, prepare, runs=3)


@pytest.mark.parametrize("uses_blas", [False, True])
def test_long_sums_of_unknown_length_are_cut_into_parts(prepare, uses_blas, monkeypatch):
    monkeypatch.setattr(target, "LEAST_LIBRARY_PRODUCTS", 1 if uses_blas else 2**60)
    b = Builder()
    b.inputs = x, y = [Value(TensorType((A, n), dtypes.float32)) for n in (8, 12)]
    product = b.add(p.matmul, b.add(p.transpose, x, axes=(1, 0)), y)
    graph = b.graph(product, b.add(p.reduce_sum, x, axes=(0, 1), keepdim=False))
    check_sizes(graph, prepare(graph), [{"a": n} for n in (3000, 1, 257, 5001)])


@pytest.mark.parametrize("seed", range(5000, 5000 + GRAPHS // 5))
def test_a_random_graph_one_primitive_at_a_time(seed, gpu):
    check_random_graph(seed, eager_on(gpu))


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=lambda dtype: dtype.name)
def test_edge_values_compiled(dtype, gpu):
    check_edge_values(dtype, compiled_on(gpu))


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=lambda dtype: dtype.name)
def test_edge_values_eagerly(dtype, real_gpu):
    check_edge_values(dtype, eager_on(real_gpu))


def test_reductions_of_every_layout(gpu):
    b, results = Builder(), []
    for shape in [(3, 700), (700, 3), (70, 45), (20_000,), (6, 2000, 2)]:
        x = normal(b, *shape)
        results += [b.add(p.reduce_sum, x, axes=(a,), keepdim=False) for a in range(len(shape))]
    assert_same_results(b.graph(*results), b.arrays, compiled_on(gpu), 1e-5)


def test_nan_wins_and_the_first_of_equals(gpu):
    choices, chances = [1, 2, np.inf, -np.inf, np.nan], [0.49, 0.49, 0.009, 0.009, 0.002]
    values = np.random.default_rng(0).choice(choices, (70, 300), p=chances)
    values[3], values[:, 3] = -np.inf, np.inf
    b = Builder()
    x, extremes = b.input(values.astype("f4")), [p.reduce_max, p.reduce_min, p.argmax, p.argmin]
    results = [b.add(each, x, axes=(a,), keepdim=False) for each in extremes for a in (0, 1)]
    assert_same_results(b.graph(*results), b.arrays, compiled_on(gpu), 0)


def test_long_scans(gpu):
    b = Builder()
    x = b.input(np.random.default_rng(0).integers(-9, 9, (300, 150)))
    scans = [b.add(p.cumsum, x, axis=axis) for axis in (0, 1)]
    assert_same_results(b.graph(*scans), b.arrays, compiled_on(gpu))


@pytest.mark.parametrize("dtype", [dtypes.int8, dtypes.bfloat16, dtypes.float64], ids=str)
def test_scatters_with_many_writers_to_each_place(dtype, gpu):
    b, random = Builder(), np.random.default_rng(0)
    x = b.input(random.integers(-3, 4, (7, 3)).astype(dtype.numpy))
    updates = b.input(random.integers(-3, 4, (600, 3)).astype(dtype.numpy))
    index = b.input(random.integers(6, size=600))
    combines = ["set", "add", "max", "min"]
    results = [b.add(p.scatter, x, updates, index, combine=each) for each in combines]
    graph = b.graph(*results)
    for want, got in zip(Interpreter(graph)(b.arrays), compiled_on(gpu)(graph)(b.arrays)):
        np.testing.assert_array_equal(got, want)


def sources_of(graph):
    calls = launches.calls_of(target.lower_for_gpu(graph))
    return "".join(call.source for wave in calls.values() for call in wave)


@each_mode
def test_long_searches_and_running_sums_are_shared_out(mode, gpu, monkeypatch):
    monkeypatch.setattr(rewrites, "LONG_ROW", 64)
    monkeypatch.setattr(rewrites, "PIECE", 32)
    values = np.random.default_rng(0).integers(-9, 9, (3, 201)).astype("f4")
    values[1, [50, 70]], values[2] = np.nan, -np.inf
    b = Builder()
    x, column = b.input(values), b.input(np.arange(192, dtype="i4").reshape(96, 2))
    results = [b.add(p.argmax, x, axes=(1,), keepdim=False), b.add(p.cumsum, x, axis=1)]
    if mode is compiled_on:
        results += [b.add(p.argmin, x, axes=(0, 1), keepdim=True), b.add(p.cumsum, column, axis=0)]
    assert "Ranked" not in sources_of(b.graph(*results))
    assert_same_results(b.graph(*results), b.arrays, mode(gpu), 0)


def test_a_running_sum_of_unknown_length_is_shared_out(prepare, monkeypatch):
    monkeypatch.setattr(rewrites, "LONG_ROW", 64)
    monkeypatch.setattr(rewrites, "PIECE", 32)
    b = Builder()
    b.inputs = [x] = [Value(TensorType((A,), dtypes.float32))]
    graph = b.graph(b.add(p.cumsum, x, axis=0), b.add(p.argmax, x, axes=(0,), keepdim=False))
    check_sizes(graph, prepare(graph), [{"a": n} for n in (100, 128, 33)])


def test_a_sum_of_prime_length_takes_many_blocks(gpu):
    b = Builder()
    graph = b.graph(b.add(p.reduce_sum, normal(b, 30_011), axes=(0,), keepdim=False))
    assert target.lower_for_gpu(graph).kernels[0].outer[0] >= 8
    assert_same_results(graph, b.arrays, compiled_on(gpu), 1e-5)


def test_neighbours_travel_together_only_where_they_are_aligned(gpu, monkeypatch):
    monkeypatch.setattr(loops, "BUSY_THREADS", 64)
    b, results = Builder(), []
    for dtype in (dtypes.bfloat16.numpy, "f4", "f8"):
        x, row = normal(b, 5, 272, dtype=dtype), normal(b, 264, dtype=dtype)
        for start in (0, 1):
            part = b.add(p.slice_, x, starts=(0, start), steps=(1, 1), shape=(5, 264))
            results.append(b.add(p.reduce_max, part, axes=(1,), keepdim=False))
            results.append(b.add(p.less if start else p.multiply, part, row))
    graph = b.graph(*results)
    assert all(f"run_at<{count}>" in sources_of(graph) for count in (4, 8))
    run = compiled_on(gpu)(graph)

    def askew(array):
        return gpu.put(np.concatenate([array.ravel()[:1], array.ravel()]))[1:].reshape(array.shape)

    assert_same_results(graph, b.arrays, lambda _: run, 0)
    for got, want in zip(run([*map(askew, b.arrays)]), run(b.arrays)):
        np.testing.assert_array_equal(got, want)


@each_mode
def test_transposes_go_through_tiles(mode, gpu, monkeypatch):
    monkeypatch.setattr(transposes, "LEAST_ELEMENTS", 1)
    b = Builder()
    turned = b.add(p.transpose, normal(b, 3, 37, 70, dtype="f2"), axes=(0, 2, 1))
    graph = b.graph(b.add(p.add, normal(b, 3, 70, 37, dtype="f2"), turned))
    assert "tile1" in sources_of(graph)
    assert_same_results(graph, b.arrays, mode(gpu))


@each_mode
def test_a_deterministic_scatter_adds_in_order(mode, gpu):
    paddle.set_flags({"FLAGS_cudnn_deterministic": True})
    b, index = Builder(), np.random.default_rng(0).integers(7, size=(2, 101))
    x, updates = normal(b, 7, 5), normal(b, 2, 101, 5)
    graph = b.graph(b.add(p.scatter, x, updates, b.input(index), combine="add"))
    expected = b.arrays[0].copy()
    np.add.at(expected, index, b.arrays[1])
    assert "atomic" not in sources_of(graph)
    np.testing.assert_array_equal(mode(gpu)(graph)(b.arrays)[0], expected)


def products(b, rows, depth, columns, dtype):
    """Return a product for each layout of its operands."""
    x, y = normal(b, rows, depth, dtype=dtype), normal(b, depth, columns, dtype=dtype)
    xt = b.add(p.transpose, normal(b, depth, rows, dtype=dtype), axes=(1, 0))
    yt = b.add(p.transpose, normal(b, columns, depth, dtype=dtype), axes=(1, 0))
    return [b.add(p.matmul, left, right) for left in (x, xt) for right in (y, yt)]


@pytest.mark.parametrize("sizes", [(35, 67, 21, "f4"), (7, 4096, 9, "f4"), (37, 130, 19, "f8")])
def test_matmul_with_an_epilogue(sizes, gpu):
    b = Builder()
    first, *others = products(b, *sizes)
    old = normal(b, sizes[0], sizes[2], dtype=sizes[3])
    graph = b.graph(*others, updates={old: b.add(p.subtract, old, first)})
    assert_same_results(graph, b.arrays, compiled_on(gpu), 1e-5)


@pytest.mark.parametrize("tile", [(64, 64, 32), (128, 8, 32), (4, 16, 256), (32, 32, 8)])
def test_tiles_of_every_kind(tile, gpu, monkeypatch):
    monkeypatch.setattr(contraction, "_best_tiling", lambda _: contraction._Tiling(0, *tile))
    b = Builder()
    assert_same_results(b.graph(*products(b, 70, 45, 66, "f4")), b.arrays, compiled_on(gpu), 1e-5)


@pytest.mark.parametrize("dtype", ["f2", dtypes.bfloat16.numpy, "f4", "f8"], ids=str)
@each_mode
def test_matmul_on_blas(mode, dtype, gpu, monkeypatch):
    monkeypatch.setattr(target, "LEAST_LIBRARY_PRODUCTS", 1)
    monkeypatch.setattr(target, "LEAST_NARROW_LIBRARY_PRODUCTS", 1)
    b = Builder()
    batched = b.add(p.matmul, normal(b, 5, 7, dtype=dtype), normal(b, 3, 7, 2, dtype=dtype))
    shapes = [(9, 17, 5), (1, 6, 4), (4, 6, 1)]
    results = [each for sizes in shapes for each in products(b, *sizes, dtype)]
    assert_same_results(b.graph(batched, *results), b.arrays, mode(gpu), 1e-5)


@pytest.mark.parametrize(
    ("image", "weight", "stride", "groups"),
    [((4, 3, 12, 12), (16, 3, 3, 3), 1, 1), ((3, 20, 9, 7), (12, 10, 3, 2), 2, 2)],
)
def test_convolution_and_its_gradients(image, weight, stride, groups, gpu):
    b = Builder()
    x, w = normal(b, *image), normal(b, *weight)
    steps = {"strides": (stride,) * 2, "dilations": (1, 1)}
    geometry = steps | {"padding": ((1, 1),) * 2, "groups": groups}
    y = b.add(p.conv, x, w, **geometry)
    dx = b.add(p.conv_input_gradient, y, w, shape=image, **geometry)
    dw = b.add(p.conv_weight_gradient, x, y, shape=weight, **geometry)
    assert_same_results(b.graph(y, dx, dw), b.arrays, compiled_on(gpu), 1e-5)


@each_mode
def test_large_arrays(mode, real_gpu):
    b = Builder()
    x, w = normal(b, 3001, 2048), normal(b, 2048, 515)
    sums = [b.add(p.reduce_sum, x, axes=axes, keepdim=False) for axes in [(0,), (1,), (0, 1)]]
    product = b.add(p.tanh, b.add(p.matmul, b.add(p.multiply, x, b.full(0.01, dtypes.float32)), w))
    flipped = b.add(p.exp, b.add(p.transpose, x, axes=(1, 0)))
    assert_same_results(b.graph(product, flipped, *sums), b.arrays, mode(real_gpu))


def test_a_batched_gradient_through_a_branch_and_a_loop(prepare):
    def loss(x, w):
        while x.abs().sum() > 1:
            x = x * w[x.argmax()] if x[0] > 0 else x.sin() / 2
        return (x * w).sum()

    slopes, w = paddle.func.vmap(paddle.func.grad(loss, 1), (0, None)), paddle.rand([3]) / 2
    converted = paddle.jit.to_static(slopes, full_graph=True)
    xs = paddle.randn([5, 3]) * 2
    wanted = paddle.stack([paddle.func.grad(loss, 1)(x, w) for x in xs])
    np.testing.assert_allclose(converted(xs, w), wanted, rtol=1e-4, atol=1e-6)
