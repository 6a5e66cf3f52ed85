"""The profiler names kernels, the user's lines and events. No test here asserts a time."""

import inspect
import json

import pytest

import oarlock as paddle
from oarlock import profiler
from oarlock.profiler import ProfilerState as State


def project(x):
    return paddle.tanh(x @ x)


@pytest.fixture
def step(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    paddle.set_device("cpu")
    converted, x = paddle.jit.to_static(project), paddle.rand([8, 8])
    return lambda: converted(x)


def test_the_table_gives_a_kernel_its_calls_rate_and_line(step, capsys):
    with profiler.Profiler() as profile:
        for _ in range(3):
            with profiler.RecordEvent('a "pass"'):
                step()
    step()
    profile.summary(time_unit="us")
    head, row, _, _, event = capsys.readouterr().out.splitlines()
    assert head.split() == ["us", "share", "calls", "GFLOP/s", "kernel"]
    assert row.split()[1:3] == ["100.0%", "3"]
    line = inspect.getsourcelines(project)[1] + 1
    assert row.endswith(f"product tanh  test_profiler.py:{line}")
    assert event.endswith('3  a "pass"')


def test_each_scheduled_run_of_steps_becomes_a_chrome_trace(step, tmp_path):
    with profiler.Profiler(
        targets=[profiler.ProfilerTarget.CPU],
        scheduler=profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2),
        on_trace_ready=profiler.export_chrome_tracing(tmp_path / "traces"),
    ) as profile:
        for _ in range(12):
            step()
            profile.step(8)
    traces = [json.loads(path.read_text()) for path in (tmp_path / "traces").iterdir()]
    assert len(traces) == 2
    for trace in traces:
        *steps, first, second = trace["traceEvents"]
        assert [event["name"] for event in steps] == ["step", "step"]
        for outer, kernel in zip(steps, (first, second)):
            assert outer["ts"] <= kernel["ts"] <= outer["ts"] + outer["dur"]
            assert kernel["args"].keys() == {"lines", "trips", "GFLOP/s"}
    assert profile.step_info("images").endswith("images/s")
    assert profile.step_info() == ""


def test_the_phases_of_a_scheduler():
    states = map(profiler.make_scheduler(closed=1, ready=1, record=2, skip_first=1), range(7))
    last = State.RECORD_AND_RETURN
    assert [*states] == [
        *[State.CLOSED] * 2,
        State.READY,
        State.RECORD,
        last,
        State.CLOSED,
        State.READY,
    ]


@pytest.mark.parametrize("options", [{"timer_only": True}, {"scheduler": (5, 6)}])
def test_nothing_is_recorded_unasked(step, options):
    with profiler.Profiler(**options) as profile:
        step()
        profile.step()
    assert profile.table().startswith("No compiled kernel ran")
    assert profile.step_info().endswith("steps/s")


def test_an_event_inside_a_converted_function_is_not_lost(step):
    @paddle.jit.to_static
    def marked(x):
        with profiler.RecordEvent("inner"):
            return x + 1

    with profiler.Profiler() as profile, pytest.warns(paddle.jit.FallbackWarning):
        for _ in range(3):
            marked(paddle.ones([2]))
    assert "3  inner\n" in profile.table() + "\n"


@pytest.mark.parametrize("options", [{"profile_memory": True}, {"targets": []}])
def test_what_cannot_be_measured_is_refused(options):
    with pytest.raises(NotImplementedError):
        profiler.Profiler(**options).start()


def test_eager_operations_are_listed_with_their_lines():
    weight = paddle.create_parameter([128, 128], "float32")
    (paddle.ones([2]) * 2).exp()
    with profiler.Profiler() as profile:
        (paddle.ones([2]) * 2).exp()
        (paddle.ones([64, 128]) @ weight).sum().backward()
    table = profile.table()
    assert "1  exp float32[2]  test_profiler.py:" in table
    assert "1  gradient of matmul(float32[64, 128], float32[128, 128])  test_profiler.py:" in table
    (paddle.ones([2]) * 2).exp()
    assert profile.table() == table
