"""Machines on which generated code is hard to load, and the notice of a long compilation."""

import io
import os
import subprocess
import sys
import textwrap
import threading

import pytest

import oarlock as paddle
from oarlock.executor import executable, progress
from oarlock.io import workers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It makes Linux's system calls.")

TRAINING = """
import warnings
import numpy as np
import oarlock as paddle

def train(convert):
    paddle.seed(0)
    net = paddle.nn.Linear(256, 256)
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())

    @convert
    def step(x):
        loss = paddle.nn.functional.gelu(net(x)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return [step(paddle.ones([rows, 256])) for rows in (128, 130, 140)]

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    np.testing.assert_allclose(train(paddle.jit.to_static), train(lambda step: step), 1e-4)
for each in caught:
    print(each.message)
"""


def run(*parts):
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]
    environment = os.environ | {"OARLOCK_COMPILE": ""}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_another_system_interprets_with_one_warning():
    as_windows = """
        import os, sys
        import numpy, scipy.linalg, scipy.special, random, logging, concurrent.futures.thread
        for name in ("fork", "register_at_fork", "sched_getaffinity"):
            vars(os).pop(name, None)
        import oarlock.jit
        sys.platform = "win32"
    """
    (warning,) = run(as_windows, TRAINING)
    assert "needs Linux or macOS" in warning


@on_linux
def test_a_ban_on_executable_memory_interprets_with_one_warning():
    ban = """
        import ctypes, sys
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
            sys.exit()
    """
    lines = run(ban, TRAINING, "print('done')")
    if not lines:
        pytest.skip("This kernel cannot forbid executable memory.")
    warning, _ = lines
    assert "forbids this process" in warning


@on_linux
def test_code_loads_when_the_only_gaps_in_memory_are_far_apart():
    script = """
        import ctypes, mmap
        from oarlock.executor.cpu.machine import Code, host

        source = "define double @f(double %x) { %y = fmul double %x, 1.2345  ret double %y }"
        first = Code(source, ["f"], host())
        libc, word = ctypes.CDLL(None), ctypes.c_size_t
        libc.mmap.restype = word

        def reserve(size):
            return libc.mmap(None, word(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, word(0))

        start = reserve(2**36)
        while reserve(mmap.PAGESIZE) > start:  # Fill the gaps that there are already.
            pass
        for gap in range(1, 8):
            libc.munmap(word(start + gap * 2**33), word(mmap.PAGESIZE))
        code = Code(source, ["f"], host())
        print(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.addresses["f"])(2))
    """
    assert run(script) == ["2.469"]


def test_without_fork_a_loader_works_in_its_own_process(monkeypatch):
    monkeypatch.setattr(workers, "CAN_FORK", False)
    with pytest.warns(UserWarning, match="macOS or Windows"):
        loader = paddle.io.DataLoader(
            range(4), batch_size=2, num_workers=2, collate_fn=lambda rows: [os.getpid(), *rows]
        )
    assert [[*map(int, batch)] for batch in loader] == [[os.getpid(), 0, 1], [os.getpid(), 2, 3]]


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.is_written = lambda: is_terminal, threading.Event()

    def flush(self):
        self.is_written.set()


@pytest.mark.parametrize(
    ("is_terminal", "patience", "lines"), [(True, 0, 1), (False, 0, 0), (True, 3600, 0)]
)
def test_a_long_wait_is_explained_once_and_while_it_lasts(
    is_terminal, patience, lines, monkeypatch
):
    stream, compile_graph = Stream(is_terminal), executable.compile_graph

    def slowly(*args):
        assert stream.is_written.wait(60 if lines else 0.05) == bool(lines)
        return compile_graph(*args)

    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    monkeypatch.setattr(progress, "LONGEST_GAP_SECONDS", 3600)
    monkeypatch.setattr(executable, "notice", progress.Notice())
    monkeypatch.setattr(executable, "compile_graph", slowly)
    for function in (paddle.exp, paddle.sin):
        paddle.jit.to_static(function)(paddle.ones([3]))
    assert stream.getvalue().count("Oarlock is compiling") == lines


def test_the_environment_turns_on_the_check_for_nan():
    script = """
        import os
        os.environ["FLAGS_check_nan_inf"] = "1"
        import oarlock as paddle

        try:
            paddle.log(-paddle.ones([2]))
        except FloatingPointError:
            print("raised")
    """
    assert run(script) == ["raised"]
