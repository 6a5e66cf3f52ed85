"""Calling a compiled graph: its arrays, its CUDA graphs, its failures and its threads."""

import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from emulated_gpu import EmulatedGpu, OnHost, check_compiles
from random_graphs import REAL_DTYPES, Builder

import oarlock as paddle
from oarlock.executor import executable
from oarlock.executor.cuda import CompiledGraph, launches, plans, target
from oarlock.executor.cuda.driver import CudaError
from oarlock.executor.devices import CPU
from oarlock.ir import primitives as p

TABLE = np.arange(12, dtype="f4").reshape(4, 3)


def lookup_step(gpu):
    """Return a graph that gives ``sum(table[index])``, and takes `rate` times it from `table`."""
    b = Builder()
    table, index, rate = map(b.input, (TABLE, np.zeros(2, "i8"), np.float32(0)))
    checked = b.add(p.checked_index, index, size=4, wrap=True, error=IndexError, what="index")
    total = b.add(p.reduce_sum, b.add(p.gather, table, checked), axes=(0, 1), keepdim=False)
    updated = b.add(p.subtract, table, b.add(p.multiply, total, rate))
    return CompiledGraph(b.graph(total, updates={table: updated}), gpu).bind()


def test_each_call_has_arrays_of_its_own(gpu):
    run, expected, table = lookup_step(gpu), TABLE.copy(), gpu.put(TABLE)
    indices = [np.array([0, 1]), gpu.put(np.array([3, 0, -2]))[::2], gpu.put(np.array([2, 2]))]
    totals, wanted = [], []
    for rate, index in zip([0.5, 0.25, 2], indices):
        totals += run([table, index, np.array(rate, "f4")])
        wanted.append(expected[CPU.put(index)].sum())
        expected -= wanted[-1] * np.float32(rate)
    assert [gpu.item(total) for total in totals] == wanted
    np.testing.assert_array_equal(CPU.put(table), expected)


def test_a_failed_check_changes_nothing_and_is_forgotten(gpu):
    run, table, rate = lookup_step(gpu), gpu.put(TABLE), np.array(1, "f4")
    with pytest.raises(IndexError, match=r"index 4 is out of range: it must lie in \[-4, 4\)"):
        run([table, np.array([0, 4]), rate])
    np.testing.assert_array_equal(CPU.put(table), TABLE)
    run([table, np.array([0, 0]), rate])
    np.testing.assert_array_equal(CPU.put(table), TABLE - 6)


def test_arrays_of_another_type_are_refused(gpu):
    with pytest.raises(ValueError, match="The graph takes"):
        lookup_step(gpu)([gpu.put(TABLE[:2]), np.array([0, 0]), np.array(1, "f4")])


def test_a_step_is_one_cuda_graph_and_no_copy_back():
    gpu = EmulatedGpu()
    run = lookup_step(gpu)
    for _ in range(3):
        (total,) = run([gpu.put(TABLE), np.array([0, 1]), np.array(1, "f4")])
        assert gpu.item(total) == 15
    assert gpu.driver.counts == {"record": 1, "replay": 3, "launch": 0, "download": 0}


def test_single_numbers_of_every_dtype_reach_the_host(gpu):
    b = Builder()
    x = b.input(np.float32(0))
    run = CompiledGraph(
        b.graph(*(b.add(p.cast, x, dtype=each) for each in REAL_DTYPES)), gpu
    ).bind()
    for number in (-3, 0, 5):
        expected = [np.array(number).astype(each.numpy).item() for each in REAL_DTYPES]
        assert [gpu.item(each) for each in run([np.array(number, "f4")])] == expected


def test_a_refused_recording_is_said_once(gpu, monkeypatch):
    def refuse(work):
        raise CudaError("No capture today.")

    monkeypatch.setattr(gpu.driver, "record", refuse)
    plans._warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match="one by one. No capture today") as caught:
        for run in (lookup_step(gpu), lookup_step(gpu)):
            (total,) = run([gpu.put(TABLE), np.array([0, 1]), np.array(1, "f4")])
            assert gpu.item(total) == 15
    assert len(caught) == 1


def test_blas_follows_operands_that_move(gpu, monkeypatch):
    monkeypatch.setattr(target, "LEAST_LIBRARY_PRODUCTS", 1)
    b = Builder()
    x, w = b.input(TABLE), b.input(TABLE[:3])
    twice = b.add(p.matmul, b.add(p.negative, b.add(p.matmul, x, w)), w)
    run = CompiledGraph(b.graph(b.add(p.absolute, twice)), gpu).bind()
    weight, batches = gpu.put(TABLE[:3]), [gpu.put(TABLE + step) for step in range(6)]
    for step, batch in enumerate(batches):
        (found,) = run([batch, weight])
        np.testing.assert_array_equal(CPU.put(found), (TABLE + step) @ TABLE[:3] @ TABLE[:3])


@pytest.mark.parametrize("has_started", [False, True])
def test_ctrl_c_at_any_launch_leaves_all_updates_or_none(has_started):
    gpu, b = EmulatedGpu(), Builder()
    x, y = b.input(TABLE), b.input(TABLE)
    total = b.add(p.reduce_sum, b.add(p.add, x, x), axes=(0, 1), keepdim=False)
    updates = {x: b.add(p.add, x, x), y: b.add(p.add, y, total)}
    run = CompiledGraph(b.graph(updates=updates), gpu).bind()
    start, outcomes = gpu.driver.start, set()

    def refuse(work):
        raise CudaError("Each launch is to stand alone.")

    def interrupted(*args):
        is_due = next(turns) == 0
        if has_started or not is_due:
            start(*args)
        if is_due:
            raise KeyboardInterrupt

    gpu.driver.record, gpu.driver.start = refuse, interrupted
    for turn in range(2):
        arrays, receipt, turns = [gpu.put(TABLE), gpu.put(TABLE)], [], itertools.count(-turn)
        with warnings.catch_warnings(), pytest.raises(KeyboardInterrupt):
            warnings.simplefilter("ignore")
            run(arrays, receipt)
        np.testing.assert_array_equal(arrays, [2 * TABLE, TABLE + 132] if receipt else [TABLE] * 2)
        outcomes.add(bool(receipt))
    assert True in outcomes


def test_threads_share_a_compiled_graph(gpu):
    run = lookup_step(gpu)

    def totals(row):
        arrays = [gpu.put(TABLE), np.array([row, row]), np.array(0, "f4")]
        return {gpu.item(run(arrays)[0]) for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(totals, range(4))) == [{6}, {24}, {42}, {60}]


class Network(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = paddle.nn.Embedding(11, 6)
        self.convolution = paddle.nn.Conv1D(5, 4, 3, padding=1)
        self.norm, self.dropout = paddle.nn.LayerNorm(12), paddle.nn.Dropout(0.25)
        self.head = paddle.nn.Linear(12, 3)

    def forward(self, ids):
        hidden = paddle.nn.functional.max_pool1d(self.convolution(self.embedding(ids)), 2)
        return self.head(self.dropout(paddle.tanh(self.norm(hidden.flatten(1)))))


def training_losses(convert):
    paddle.seed(1)
    model, random = Network(), np.random.default_rng(0)
    optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters())

    def step(ids, labels):
        loss = paddle.nn.functional.cross_entropy(model(ids), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return loss

    step = convert(step)
    batches = [(random.integers(11, size=(9, 5)), random.integers(3, size=9)) for _ in range(5)]
    return [float(step(*map(paddle.to_tensor, batch))) for batch in batches]


def test_a_training_step_gives_the_eager_losses_of_the_cpu(gpu, monkeypatch):
    if isinstance(gpu, EmulatedGpu):
        monkeypatch.setattr(executable, "compile_graph", lambda graph, *_: OnHost(graph, gpu))
    found = training_losses(lambda step: paddle.jit.to_static(step, full_graph=True))
    paddle.set_device("cpu")
    np.testing.assert_allclose(found, training_losses(lambda step: step), rtol=1e-4)


def test_kernels_compile_with_nvrtc():
    b = Builder()
    x = b.input(TABLE)
    product = b.add(p.matmul, x, b.add(p.transpose, x, axes=(1, 0)))
    results = [b.add(p.argmax, product, axes=(0,), keepdim=False), b.add(p.cumsum, x, axis=0)]
    calls = launches.calls_of(target.lower_for_gpu(b.graph(*results)))
    check_compiles(call.source for wave in calls.values() for call in wave)


def test_cross_entropy_keeps_no_float32_copy_of_narrow_logits(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")

    @paddle.jit.to_static(full_graph=True)
    def gradient(logits, labels):
        logits = logits.detach()
        logits.stop_gradient = False
        loss = paddle.nn.functional.cross_entropy(logits, labels)
        return loss, paddle.grad(loss, logits)

    logits = paddle.zeros([32, 50_000], "bfloat16")
    gradient(logits, paddle.zeros([32], "int64"))
    assert target.lower_for_gpu(gradient.graphs[0]).arena_bytes < logits.size
