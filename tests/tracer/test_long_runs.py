"""Converted functions among threads, over long lives, at their limits, and while debugging."""

import concurrent.futures
import contextlib
import gc
import itertools
import sys
import weakref

import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import nn, static
from oarlock.tracer import trace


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
    held = [net, net.weight, capture.executable, *capture.boundary.executables]
    references = [weakref.ref(item) for item in held]
    del net, capture, held
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_limits_are_met_with_a_message(monkeypatch):
    def halve(x):
        return x if x < 1 else halve(x / 2)

    def unroll(x):
        while True:
            x = x + 1

    monkeypatch.setattr(trace, "MOST_NODES", 1000)
    for function, text in ((halve, "nest"), (unroll, "over 1000 operations")):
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


def spoiled(x):
    shifted = paddle.where(x > 100, float("-inf"), x) - 1
    return paddle.log(shifted) * 2


@pytest.mark.parametrize("mode", ["eager", "to_static", "program"])
def test_the_first_nan_is_named_once_the_flag_is_set(mode):
    run = paddle.jit.to_static(spoiled, full_graph=True) if mode == "to_static" else spoiled
    if mode == "program":
        paddle.enable_static()
        with static.program_guard(main := static.Program()):
            y = spoiled(static.data("x", [1]))
        paddle.disable_static()
        run = lambda x: static.Executor().run(main, {"x": x}, [y], return_numpy=False)[0]  # noqa: E731
    assert run(paddle.zeros([1])).isnan()
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        assert float(run(paddle.full([1], 2.0))) == 0
        with pytest.raises(RuntimeError, match=r"paddle.log\(shifted\) \* 2\nlog made a NaN"):
            run(paddle.zeros([1]))
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert run(paddle.zeros([1])).isnan()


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
