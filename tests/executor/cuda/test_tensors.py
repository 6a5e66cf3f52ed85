"""Tensors whose device is the GPU or its emulation: eager layers, memory, events and profiles."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import device, profiler
from oarlock.eager.core import composites, places
from oarlock.executor.cuda import target
from oarlock.nn import functional as F
from oarlock.static.composites import calls


@pytest.fixture(autouse=True)
def on_gpu(gpu, monkeypatch):
    monkeypatch.setattr(places, "gpu", lambda index: gpu)
    paddle.set_device("gpu")
    yield
    paddle.set_device("cpu")


def test_an_eager_composite_is_generated_code_each_way(gpu, monkeypatch):
    monkeypatch.setattr(composites, "LEAST_NATIVE_WORK", 1)
    monkeypatch.setattr(calls, "_calls", {})
    arrays, found = np.random.default_rng(0).standard_normal((2, 2, 12, 2, 8)).astype("f4"), []
    for place in ("gpu", "cpu"):
        x = paddle.to_tensor(arrays[0], place=place, stop_gradient=False)
        y = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        y.backward(paddle.to_tensor(arrays[1], place=place))
        assert y.place == x.grad.place == x.place
        found.append([y.numpy(), x.grad.numpy()])
    np.testing.assert_allclose(*found, atol=1e-5)
    assert gpu in {call.graphs.device for call in calls._calls.values()}


def test_the_peak_of_memory_outlives_its_tensor():
    device.reset_max_memory_allocated()
    before = device.max_memory_allocated()
    x = paddle.ones([2**18])
    assert device.memory_allocated() >= before + 2**20
    del x
    assert device.max_memory_allocated() >= device.memory_allocated() + 2**20
    device.empty_cache()
    assert device.max_memory_reserved() >= before + 2**20
    device.cuda.reset_max_memory_allocated(), device.reset_max_memory_reserved()
    assert device.max_memory_allocated() == device.memory_allocated() < before + 2**20
    assert device.max_memory_reserved() == device.memory_reserved()


@pytest.mark.parametrize("name", ["gpu", "cpu"])
def test_events_time_the_work_between_them(name):
    paddle.set_device(name)
    start, end = device.Event(enable_timing=True), device.cuda.Event(enable_timing=True)
    with pytest.raises(RuntimeError, match="Call record"):
        start.elapsed_time(end)
    start.record()
    with device.stream_guard(stream := device.Stream()):
        paddle.ones([1000])
    stream.wait_event(stream.record_event(end))
    stream.wait_stream(device.set_stream(device.current_stream()))
    end.synchronize()
    assert end.query() and 0 < start.elapsed_time(end) == -end.elapsed_time(start)
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        start.elapsed_time(stream.record_event())


def test_the_profiler_times_launches_and_library_calls(monkeypatch):
    monkeypatch.setattr(target, "LEAST_LIBRARY_PRODUCTS", 1)
    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    step, x = paddle.jit.to_static(lambda x: (x @ x).tanh(), full_graph=True), paddle.ones([4, 4])
    step(x)
    with profiler.Profiler(targets=[profiler.ProfilerTarget.GPU]) as profile:
        step(x), step(x)
    rows = sorted(profile.table().split("\n\n")[0].splitlines()[1:], key=lambda row: "tanh" in row)
    assert "[1, 4, 4] over [4] product cuBLAS  test_tensors.py" in rows[0] and "tanh" in rows[1]
    assert [row.split()[2] for row in rows] == ["2", "2"]


@pytest.mark.parametrize("place", ["gpu", "cpu"])
def test_a_narrow_gradient_is_the_same_at_every_step(place):
    for _ in range(3):
        x = paddle.to_tensor([-1, 2], "bfloat16", place=place, stop_gradient=False)
        F.relu(x).backward(paddle.to_tensor([3, 3], "bfloat16", place=place))
        assert x.grad.tolist() == [0, 3]
