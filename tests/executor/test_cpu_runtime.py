"""Generated code as a guest in the user's process: odd arrays, failures, threads and signals."""

import gc
import json
import pickle
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import random_graphs
from guard_pages import compile_on_cpu
from random_graphs import Builder

from oarlock.executor.cpu import compiled
from oarlock.executor.cpu.threads import cpu_quota
from oarlock.executor.devices import CPU
from oarlock.executor.executable import Executable
from oarlock.executor.profiling import KernelProfile
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import SourceLine


def accumulating(shape):
    """Return the graph of ``total += x; return 2 * x``."""
    b = Builder()
    total, x = b.input(np.zeros(shape, "f4")), b.input(np.zeros(shape, "f4"))
    return b.graph(b.add(p.add, x, x), updates={total: b.add(p.add, total, x)})


def test_an_executable_compiles_by_default(monkeypatch):
    monkeypatch.delenv("OARLOCK_COMPILE", raising=False)
    executable = Executable(accumulating(3), CPU)
    executable.run([np.zeros(3, "f4"), np.ones(3, "f4")])
    assert len(executable.variants) == 1


def test_strided_misaligned_and_read_only_inputs():
    run, x = compile_on_cpu(accumulating((5, 7))), np.arange(35, dtype="f4").reshape(5, 7)
    misaligned = np.frombuffer(bytes(1) + x.tobytes(), "f4", offset=1).reshape(5, 7)
    for given in (np.asfortranarray(x), x[::-1], np.broadcast_to(x[0], (5, 7)), misaligned):
        total = np.frombuffer(bytearray(141), "f4", offset=1).reshape(5, 7)
        np.testing.assert_array_equal(run((total, given))[0], 2 * given)
        np.testing.assert_array_equal(total, given)


def test_an_equal_dtype_that_is_another_object():
    b = Builder()
    run = compile_on_cpu(b.graph(b.add(p.negative, b.input(np.arange(3)))))
    for given in (np.arange(3, dtype=np.longlong), pickle.loads(pickle.dumps(np.arange(3)))):
        assert run([given])[0].tolist() == [0, -1, -2]


def test_arrays_that_do_not_fit_are_refused():
    run, x = compile_on_cpu(accumulating(4)), np.zeros(4, "f4")
    for arrays in ([x], [x, np.zeros(3, "f4")], [x, np.zeros(4, "i1")], [x, None]):
        with pytest.raises(ValueError, match="The graph takes"):
            run(arrays)
    with pytest.raises(ValueError, match="read-only"):
        run([np.frombuffer(bytes(16), "f4"), x])


def test_a_failed_check_raises_the_precise_error_and_updates_nothing():
    b = Builder()
    count, table, index = (
        b.input(np.zeros(())),
        b.input(np.arange(3.0)),
        b.input(np.array([1, 10**12])),
    )
    counted = b.add(p.add, count, b.full(1, dtypes.float64))
    checked = b.add(p.checked_index, index, size=3, wrap=False, error=IndexError, what="row")
    run = compile_on_cpu(b.graph(b.add(p.gather, table, checked), updates={count: counted}))
    with pytest.raises(IndexError, match="The row 1000000000000 is out of range"):
        run(b.arrays)
    assert b.arrays[0] == 0
    assert run([*b.arrays[:2], np.array([2, 0])])[0].tolist() == [2, 0]
    assert b.arrays[0] == 1


def test_an_unchecked_index_cannot_leave_its_buffer():
    b = Builder()
    rows = b.add(p.gather, b.input(np.arange(3.0)), b.input(np.array([-(10**15), 10**15])))
    assert compile_on_cpu(b.graph(rows))(b.arrays)[0].tolist() == [0, 2]


def test_positions_beyond_2_to_the_31():
    b = Builder()
    x = b.input(np.zeros(2**32 + 10, "u1"))  # Pages that are never touched take no memory.
    b.arrays[0][2**32 + 1] = 7
    picked = b.add(p.slice_, x, starts=(1,), steps=(2**31,), shape=(3,))
    found = b.add(p.gather, x, b.input(np.array([2**32 + 1])))
    assert [a.tolist() for a in compile_on_cpu(b.graph(picked, found))(b.arrays)] == [
        [0, 0, 7],
        [7],
    ]


def test_an_impossible_arena_raises_memory_error():
    b = Builder()
    running = b.add(p.cumsum, b.add(p.iota, size=2**55), axis=0)
    run = compile_on_cpu(b.graph(b.add(p.reduce_max, running, axes=(0,), keepdim=False)))
    with pytest.raises(MemoryError):
        run([])


def test_threads_may_share_a_graph():
    b = Builder()
    x = b.input(np.zeros((64, 64), "f4"))
    run = compile_on_cpu(b.graph(b.add(p.matmul, b.add(p.matmul, x, x), x)), threads=2)

    def work(number):
        given = np.eye(64, dtype="f4") * number
        return all(np.array_equal(run([given])[0], given**3) for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_dropping_a_graph_frees_its_code_and_memory():
    run = compile_on_cpu(accumulating(4))
    run([np.zeros(4, "f4"), np.zeros(4, "f4")])
    owned = [
        weakref.ref(run._compiled.table._code),
        weakref.ref(compiled.WORKSPACES.idle[-1].owner),
    ]
    del run
    gc.collect()
    assert [reference() for reference in owned] == [None, None]


def test_a_profile_names_each_kernel_and_its_line():
    b = Builder()
    x = b.input(np.eye(8, dtype="f4"))
    graph = b.graph(b.add(p.tanh, b.add(p.matmul, x, x)))
    b.nodes[-1].line = SourceLine("model.py", 12, "forward")
    run = compile_on_cpu(graph)
    with KernelProfile() as profile:
        run(b.arrays)
        run(b.arrays)
    run(b.arrays)
    _, row = profile.table().splitlines()
    assert row.split()[2] == "2" and row.endswith("[8, 8] over [8] product tanh  model.py:12")
    assert len(json.loads(json.dumps(profile.chrome_events()))) == 2


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "50", "cpu/a/cpu.cfs_period_us": "100"}, 1),
    ],
)
def test_cpu_quota(tmp_path, groups, files, cores):
    for name, text in {"groups": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "groups") == cores


def run_script(source):
    header = f"""
import os, signal, sys, threading
os.environ["OARLOCK_NUM_THREADS"] = "3"
sys.path.insert(0, {str(Path(random_graphs.__file__).parent)!r})
import numpy as np
from random_graphs import FIXED, Builder, dtypes, p
from guard_pages import compile_on_cpu
"""
    command = [sys.executable, "-c", header + textwrap.dedent(source)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_forked_child_has_threads_of_its_own():
    script = """
        b = Builder()
        x = b.input(np.ones((200, 200), "f4"))
        run = compile_on_cpu(b.graph(b.add(p.matmul, x, x)))
        run(b.arrays)
        child = os.fork()
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(run(b.arrays)[0].min())
    """
    assert run_script(script) == ["200.0", "200.0"]


def test_ctrl_c_stops_an_endless_loop_before_any_update():
    script = """
        body, b = Builder(), Builder()
        forever = body.graph(body.input(np.array(True)))
        count = b.input(np.array(0))
        (done,) = b.add(p.while_, b.input(np.array(True)), body=forever, **FIXED)
        run = compile_on_cpu(b.graph(done, updates={count: b.full(1, dtypes.int64)}))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            # The timer's thread gets to run only because the loop releases the GIL.
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            run(b.arrays)
        except KeyboardInterrupt:
            print("stopped", b.arrays[0])
    """
    assert run_script(script) == ["stopped", "0"]
