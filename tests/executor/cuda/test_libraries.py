"""cuDNN's and cuBLAS's calls, their trials, what takes their place, and Paddle's flags."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from changing_graphs import A, check_sizes
from emulated_gpu import EmulatedGpu, OnHost, compiled_on, eager_on
from random_graphs import Builder, assert_same_results

import oarlock as paddle
from oarlock.executor import executable
from oarlock.executor.cuda import target
from oarlock.executor.cuda.trials import Kind, compare
from oarlock.executor.devices import CPU
from oarlock.executor.lowering import Extern, Launch, all_steps
from oarlock.executor.profiling import KernelProfile
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import TensorType, Value


@pytest.fixture(autouse=True)
def every_size_suits(monkeypatch):
    monkeypatch.setattr(target, "LEAST_LIBRARY_PRODUCTS", 1)
    monkeypatch.setattr(target, "LEAST_NARROW_LIBRARY_PRODUCTS", 1)


def normal(b, shape, dtype):
    return b.input(np.random.default_rng(len(b.inputs)).standard_normal(shape).astype(dtype))


def with_gradients(b, x, w, padding=None, stride=1, groups=1):
    rank = len(x.type.shape) - 2
    geometry = {"strides": (stride,) * rank, "dilations": (1,) * rank, "groups": groups}
    geometry["padding"] = padding or ((1, 1),) * rank
    y = b.add(p.conv, x, w, **geometry)
    dx = b.add(p.conv_input_gradient, y, w, shape=x.type.shape, **geometry)
    return y, dx, b.add(p.conv_weight_gradient, x, y, shape=w.type.shape, **geometry)


def convolution(image=(2, 4, 6, 5), weight=(8, 4, 3, 3), dtype="f4", **geometry):
    b = Builder()
    results = with_gradients(b, normal(b, image, dtype), normal(b, weight, dtype), **geometry)
    return b.graph(*results), b.arrays


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        (compiled_on, {"dtype": dtypes.bfloat16.numpy, "weight": (8, 1, 3, 3), "groups": 4}),
        (compiled_on, {"padding": ((0, 1), (2, 1)), "stride": 2}),
        (compiled_on, {"image": (2, 3, 9), "weight": (5, 3, 2), "dtype": "f2"}),
        (eager_on, {"image": (1, 2, 3, 4, 5), "weight": (3, 2, 1, 2, 3), "stride": 2}),
    ],
)
def test_convolutions(mode, options, gpu):
    assert_same_results(*convolution(**options), mode(gpu), 1e-5)
    assert not isinstance(gpu, EmulatedGpu) or len(gpu.front_end.built) == 3


def test_a_profile_shows_the_multiplications_of_each_call(gpu):
    graph, arrays = convolution()
    run = compiled_on(gpu)(graph)
    with KernelProfile() as profile:
        run(arrays)
    assert profile.table().count("[2, 8, 6, 5] over [4, 3, 3] product cuDNN conv") == 3


def test_layers_pass_channels_last_on_without_a_copy():
    b = Builder()
    x, w = normal(b, (2, 8, 6, 5), "f2"), normal(b, (8, 8, 3, 3), "f2")
    for _ in range(3):
        x = b.add(p.tanh, with_gradients(b, x, w)[0])
    total = b.add(p.reduce_sum, x, axes=(0, 1, 2, 3), keepdim=False)
    steps = list(all_steps(target.lower_for_gpu(b.graph(total)).steps))
    copies = [s for s in steps if isinstance(s, Launch) and len(s.kernel.ops) == 2]
    assert sum(isinstance(step, Extern) for step in steps) == 3
    assert len(copies) == 2  # Of the first image, and of the weight.


def test_one_compilation_calls_cudnn_for_any_size(gpu, monkeypatch):
    monkeypatch.setattr(executable, "compile_graph", lambda graph, *_: OnHost(graph, gpu))
    b = Builder()
    b.inputs = [Value(TensorType(s, dtypes.float32)) for s in [(A, 4, 5, 5), (4, 4, 3, 3)]]
    graph = b.graph(*with_gradients(b, *b.inputs))
    code = executable.Executable(graph, CPU)
    check_sizes(graph, code.for_sizes, [{"a": n} for n in (3, 7)])
    assert len(code.variants) == 1


@pytest.mark.parametrize(
    "kind",
    [
        Kind(p.matmul, dtypes.float32),
        Kind(p.conv_input_gradient, dtypes.float16, 2, is_grouped=True),
        Kind(p.composite, dtypes.bfloat16, is_causal=True),
    ],
    ids=lambda kind: kind.title,
)
def test_a_trial_passes_on_a_library_that_works(kind, gpu):
    before = dict(getattr(gpu.driver, "sources", {}))
    compare(kind, gpu)
    assert not isinstance(gpu, EmulatedGpu) or gpu.driver.sources != before


def test_a_library_that_is_wrong_is_named_once_and_not_used():
    gpu, (graph, arrays) = EmulatedGpu(makes_trials=True), convolution()
    graph = type(graph)(graph.inputs, graph.nodes[:1], graph.outputs[:1])
    gpu.front_end.error = 1.0003  # As if it had used TF32.
    with pytest.warns(RuntimeWarning, match="cuDNN's float32 conv failed.*off by 3.0e-04") as said:
        for _ in range(2):
            assert_same_results(graph, arrays, compiled_on(gpu), 1e-5)
    assert len(said) == len(gpu.front_end.built) == 1


@pytest.mark.parametrize("mode", [compiled_on, eager_on])
def test_only_the_step_that_cudnn_refuses_is_generated(mode):
    gpu = EmulatedGpu()
    gpu.front_end.supports = lambda graph: graph.name != "conv_weight_gradient"
    with pytest.warns(RuntimeWarning, match="sizes of conv_weight_gradient.*No engine") as said:
        assert_same_results(*convolution(), mode(gpu), 1e-5)
    assert len(said) == 1 and len(gpu.front_end.built) == 2


def test_the_flags_reach_code_that_is_already_compiled():
    gpu, (graph, arrays) = EmulatedGpu(), convolution()
    b = Builder()
    square = b.graph(b.add(p.matmul, *[normal(b, (4, 4), "f4")] * 2))
    convolve, multiply = compiled_on(gpu)(graph), compiled_on(gpu)(square)
    flags = ["FLAGS_cudnn_deterministic", "FLAGS_cudnn_allow_tf32"]
    for is_on in (False, True):
        paddle.set_flags(dict.fromkeys(flags, is_on))
        paddle.base.core.set_cublas_switch(is_on)
        convolve(arrays), multiply(b.arrays)
        notes = gpu.front_end.built[-1].notes
        assert ("NONDETERMINISTIC" in notes) == ("TENSOR_CORE" not in notes) == is_on
        assert gpu.libraries.blas.may_use_tf32 == paddle.base.core.get_cudnn_switch() == is_on


def test_the_real_front_end_accepts_every_call():
    pytest.importorskip("cudnn", reason="needs the extra 'gpu-checks'")
    script = Path(__file__).with_name("check_cudnn.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    if "needs g++" in done.stderr:
        pytest.skip("pretending to have a GPU needs g++")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("primitive", "attributes"),
    [
        (p.solve, {}),
        (p.triangular_solve, {"upper": True, "unit": False}),
        (p.cholesky, {}),
        (p.eigh, {}),
        (p.svd, {"complete": False}),
        (p.qr, {"complete": True}),
    ],
    ids=str,
)
def test_factorisations_stay_on_the_device(primitive, attributes, gpu, monkeypatch):
    gpu = EmulatedGpu(makes_trials=True) if isinstance(gpu, EmulatedGpu) else gpu
    b, x = Builder(), np.random.default_rng(0).standard_normal((3, 4, 4))
    operands = [b.input(x @ x.mT + np.eye(4)), b.input(x)][: 1 + ("solve" in primitive.name)]
    b.add(primitive, *operands, **attributes)
    graph = b.graph(*b.nodes[0].outputs)
    expected = executable.Interpreter(graph)(b.arrays)
    monkeypatch.setattr("oarlock.executor.cuda.eager.bind_kernel", None)  # The way to the host.
    for got, want in zip(eager_on(gpu)(graph)(b.arrays), expected, strict=True):
        np.testing.assert_allclose(abs(got), abs(want), atol=1e-9)


def test_a_singular_matrix_gives_the_error_of_the_cpu(gpu):
    b = Builder()
    graph = b.graph(b.add(p.solve, b.input(np.ones((2, 2))), b.input(np.ones((2, 1)))))
    with pytest.raises(ValueError, match="the matrix is singular"):
        eager_on(gpu)(graph)(b.arrays)
