"""The exception of a signal's handler reaches the caller, wherever it is raised."""

import signal
import sys

import pytest

import oarlock as paddle

pytestmark = pytest.mark.usefixtures("interpreted")


def branching(x, weights):
    for weight in weights:
        x = x * weight if x.sum() > 0 else x - len(str(2))
    return x


@pytest.fixture
def timing_out():
    seen = []

    def handler(*_):
        seen.append(float(paddle.ones([2]).sum()))
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, handler)
    yield seen
    assert signal.signal(signal.SIGUSR1, before) is handler


def call_with_signal(f, args, is_watched, moment):
    """Call `f`, and send the signal at one of the watched lines. Return whether it was sent."""
    left = [moment]

    def on_line(frame, event, _):
        if event == "line" and is_watched(frame):
            left[0] -= 1
            if left[0] == 0:
                signal.raise_signal(signal.SIGUSR1)
        return on_line

    sys.settrace(on_line)
    try:
        f(*args)
    finally:
        sys.settrace(None)
    return left[0] <= 0


def test_while_the_guards_run(timing_out):
    f, args = paddle.jit.to_static(branching), (paddle.ones([2]), [2.0, 3.0])
    f(*args)
    for moment in range(2, 30):
        with pytest.raises(TimeoutError):
            call_with_signal(f, args, lambda frame: frame.f_code.co_name == "replay", moment)
    assert len(f.graphs) == 1


def test_while_tracing(timing_out):
    args = paddle.ones([2]), [2.0, 3.0]
    for moment in range(1, 2000, 53):
        f = paddle.jit.to_static(branching, full_graph=True)
        with pytest.raises(TimeoutError):
            call_with_signal(f, args, lambda at: "interpreter" in at.f_code.co_filename, moment)
        assert f(*args).tolist() == [6, 6] and len(f.graphs) == 1
    assert set(timing_out) == {2}


def test_while_the_graph_runs(timing_out):
    f, args = paddle.jit.to_static(branching), (paddle.ones([2]), [2.0, 3.0])
    f(*args)
    for moment in range(1, 90):
        with pytest.raises(TimeoutError):
            call_with_signal(f, args, lambda at: "executor" in at.f_code.co_filename, moment)
