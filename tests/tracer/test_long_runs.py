"""Converted functions among threads, over long lives, at their limits, and while debugging."""

import concurrent.futures
import contextlib
import gc
import itertools
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import nn, static
from oarlock.executor import executable
from oarlock.static.programs import execution
from oarlock.tracer.state import trace


def test_threads_trace_and_call_one_function_at_once():
    net = nn.Sequential(nn.Linear(8, 8), nn.Tanh())

    def work(f, seed):
        return [f(tensor(seed % 2 + 1, 8, seed=seed + i)) for i in range(30)]

    converted = paddle.jit.to_static(lambda x: net(x), full_graph=True)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = list(pool.map(work, [converted] * 4, range(4)))
    assert_same(got, [work(net, seed) for seed in range(4)])


def test_dropping_a_converted_layer_frees_it_and_its_executables():
    net = paddle.jit.to_static(nn.Linear(2, 2))
    net(tensor(1, 2)).sum().backward()
    capture = net.forward._runner.cache.entries[0].capture
    held = [net, net.weight, capture.executable, *capture.gradient.executables]
    references = [weakref.ref(item) for item in held]
    del net, capture, held
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_dropping_a_converted_function_frees_its_code_without_the_collector():
    f = paddle.jit.to_static(lambda x: x + 1)
    gc.disable()
    try:
        f(tensor(2))
        run = weakref.ref(f._runner.cache.entries[0].capture.executable.bind())
        del f
        assert run() is None
    finally:
        gc.enable()


def test_limits_are_met_with_a_message(monkeypatch):
    def halve(x):
        return x if x < 1 else halve(x / 2)

    def unroll(x):
        while True:
            x = x + 1

    def count(x):
        for _ in range(10**9):
            x = x + 1

    def spin(x):
        return [-n for n in itertools.count()]

    monkeypatch.setattr(trace, "MOST_NODES", 1000)
    monkeypatch.setattr(trace, "MOST_TRIPS", 2000)
    limits = {halve: "nest", unroll: "1000 operations", count: "2000 trips", spin: "2000 trips"}
    for function, text in limits.items():
        with pytest.raises(paddle.jit.TraceError, match=text):
            paddle.jit.to_static(function, full_graph=True)(paddle.ones([]))


def test_a_long_chain_recurses_nowhere():
    @paddle.jit.to_static(full_graph=True)
    def f(x):
        for _ in range(1500):
            x = -x
        return x

    x = tensor(2, stop_gradient=False)
    f(x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def in_mode(mode, function, example):
    """Return a function of a tensor as one of an array like `example`, which it does not copy."""
    if mode != "program":
        function = paddle.jit.to_static(function, full_graph=True) if mode != "eager" else function
        return lambda array: function(paddle.from_dlpack(array)).numpy()
    paddle.enable_static()
    with static.program_guard(main := static.Program()):
        result = function(static.data("x", example.shape, example.dtype))
    paddle.disable_static()
    return lambda array: static.Executor().run(main, {"x": array}, [result])[0]


ONES = np.ones((1, 1), "float32")
every_mode = pytest.mark.parametrize("mode", ["eager", "to_static", "program"])


@every_mode
def test_empty_strided_misaligned_and_read_only_arrays(mode):
    x = np.arange(6, dtype="float32").reshape(2, 3)
    misaligned = np.frombuffer(bytearray(1) + x.tobytes(), "float32", offset=1).reshape(2, 3)
    for given in (x[:0], x[:, :0], x[::-1], x.T, misaligned, np.broadcast_to(x[0], (2, 3))):
        found = in_mode(mode, lambda a: a.T @ a + a.sum(), given)(given)
        assert_same(found, given.T @ given + given.sum())


@every_mode
def test_an_impossible_allocation_raises_memory_error(mode):
    for function in (lambda a: a.tile([2**55]), lambda a: (a + 1).tile([2**55]).cumsum().max()):
        with pytest.raises(MemoryError):
            in_mode(mode, function, ONES)(ONES)


def test_working_memory_beyond_any_address_raises_memory_error():
    with pytest.raises(MemoryError):
        in_mode("program", lambda a: (a.expand([2**31] * 2) + 1).cumsum(0).cumsum(1).max(), ONES)


def endless(x):
    return static.nn.while_loop(lambda x: x.sum() > -1, lambda x: [paddle.tanh(x @ x)], [x])[0]


@every_mode
def test_ctrl_c_stops_an_endless_loop(mode):
    run = in_mode(mode, endless, ONES)
    assert run(-ONES) == -1
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread gets to run only because the loop releases the GIL.
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run(ONES)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


BUSY_PROCESS = """
import threading
import oarlock as paddle

square, x = paddle.jit.to_static(lambda x: x @ x, full_graph=True), paddle.ones([200, 200])
is_busy = threading.Event()

def keep_busy():
    while True:
        square(x)
        is_busy.set()

class Squares(paddle.io.Dataset):
    def __len__(self):
        return 2
    def __getitem__(self, index):
        return square(x)[0, 0]

threading.Thread(target=keep_busy, daemon=True).start()
is_busy.wait()
print([batch.item() for batch in paddle.io.DataLoader(Squares(), num_workers=2)])
"""


def test_forking_and_exiting_while_a_thread_computes_with_no_cache_folder(tmp_path, monkeypatch):
    (script := tmp_path / "busy.py").write_text(BUSY_PROCESS)
    monkeypatch.setenv("XDG_CACHE_HOME", str(script))
    monkeypatch.setenv("OARLOCK_NUM_THREADS", "3")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script]
    child = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (child.returncode, child.stdout, child.stderr) == (0, "[200.0, 200.0]\n", "")


def spoiled(x):
    shifted = paddle.where(x > 100, float("-inf"), x) - 1
    return paddle.log(shifted) * 2


@every_mode
def test_the_first_nan_is_named_once_the_flag_is_set(mode):
    run = in_mode(mode, spoiled, ONES)
    assert np.isnan(run(0 * ONES))
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        assert run(2 * ONES) == 0
        with pytest.raises(RuntimeError, match=r"paddle.log\(shifted\) \* 2\nlog made a NaN"):
            run(0 * ONES)
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert np.isnan(run(0 * ONES))


@pytest.mark.parametrize("converted", ["nothing", "forward", "step"])
def test_an_unused_nan_and_one_in_a_backward_pass_are_named(converted):
    def convert(part):
        return paddle.jit.to_static(full_graph=True) if part == converted else lambda f: f

    @convert("forward")
    def forward(x):
        paddle.log(x + 1)
        return paddle.sqrt(x.abs())

    step = convert("step")(lambda x: forward(x).backward())
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        for value, name in [(-2.0, "log"), *[(0.0, "divide")] * 3]:
            with pytest.raises(FloatingPointError, match=rf"(?s)test_long_runs.py:.*{name} made"):
                step(paddle.to_tensor(value, stop_gradient=False))
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})


@contextlib.contextmanager
def ctrl_c_at(moment):
    """Raise KeyboardInterrupt at this line or return, counted from the start of the block."""
    moments = itertools.count()

    def watch(frame, event, _):
        if event != "exception" and next(moments) == moment:
            raise KeyboardInterrupt
        return watch

    gc.disable()  # Python ignores an exception in a finalizer.
    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(None)
        gc.enable()


@pytest.mark.parametrize("policy", ["always", "never"])
def test_ctrl_c_at_any_moment_leaves_a_step_done_or_not_begun(policy, monkeypatch, capsys):
    monkeypatch.setenv("OARLOCK_COMPILE", policy)
    first, second, log, state = paddle.zeros([]), paddle.zeros([]), [], {"count": 0}

    @paddle.jit.to_static(full_graph=True)
    def step():
        first.add_(paddle.ones([]))
        second.add_(paddle.ones([]))
        log.append(first.clone())
        state["count"] += 1
        print("done")

    step()
    for moment in itertools.count():
        step()
        with contextlib.suppress(KeyboardInterrupt), ctrl_c_at(moment):
            step()
            break
        assert int(first) == int(second) == int(log[-1]) == len(log) == state["count"]
    assert len(log) > moment + 10 and len(log) - capsys.readouterr().out.count("done") <= 1


def test_what_is_remembered_of_shapes_and_fetches_is_bounded(interpreted, monkeypatch):
    monkeypatch.setattr(executable, "BINDINGS_KEPT", 5)
    monkeypatch.setattr(execution, "_PLANS_KEPT", 5)
    f = paddle.jit.to_static(lambda x: x.sum())
    assert [int(f(paddle.ones([n]))) for n in range(20)] == list(range(20))
    paddle.enable_static()
    with static.program_guard(main := static.Program()):
        for n in range(20):
            assert static.Executor().run(fetch_list=paddle.full([], n)) == [n]
    paddle.disable_static()
    assert len(f._captures[-1].executable._bound) <= 5 and len(main._recorder.plans) <= 5
