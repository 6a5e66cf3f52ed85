"""The CPU back end against the interpreter. ``OARLOCK_TEST_GRAPHS=20000`` makes a long run."""

import contextlib
import functools
import os
import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from changing_graphs import check_changing_graph
from guard_pages import GuardedGraph, compile_guarded
from random_graphs import Builder, check_random_graph, random_graph

from oarlock.executor import executable
from oarlock.executor.cpu import CompiledGraph, costs, table, target
from oarlock.executor.cpu.chains import chain_function
from oarlock.executor.cpu.machine import Machine, host, object_code
from oarlock.executor.cpu.runtime import runtime_source
from oarlock.executor.cpu.writer import module_text
from oarlock.executor.devices import CPU
from oarlock.executor.lowering import chains, lower
from oarlock.ir import primitives as p

SSE = Machine("x86_64-unknown-linux-gnu", "x86-64", "+sse2")
AVX512 = Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f")
NEON = Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
APPLE = Machine("arm64-apple-darwin23.0.0", "apple-m1", "")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64")


@pytest.fixture
def all_kernels_are_large(monkeypatch):
    """Let the smallest kernels be cut into tasks, and form chains."""
    monkeypatch.setattr(costs, "LEAST_PARALLEL_CYCLES", 1)
    monkeypatch.setattr(chains, "SMALL", 4)
    for name in ("LEAST_ROWS", "LEAST_LINK_CYCLES", "BEST_BLOCK_BYTES"):
        monkeypatch.setattr(target, name, 1)


@pytest.mark.parametrize("seed", range(int(os.environ.get("OARLOCK_TEST_GRAPHS", 64))))
def test_a_random_graph_agrees_with_the_interpreter(seed, request):
    if seed % 2:
        request.getfixturevalue("all_kernels_are_large")
    check_random_graph(seed, functools.partial(compile_guarded, threads=2 + (seed % 8 == 1)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("OARLOCK_TEST_GRAPHS", 40))))
def test_a_graph_of_changing_sizes_agrees_with_the_interpreter(seed, request, monkeypatch):
    if seed % 2:
        request.getfixturevalue("all_kernels_are_large")
    monkeypatch.setattr(
        executable, "compile_graph", lambda graph, *_: GuardedGraph(graph, threads=2)
    )
    check_changing_graph(seed, lambda graph: executable.Executable(graph, CPU).for_sizes)


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_results_do_not_depend_on_the_threads(seed, all_kernels_are_large):
    graph, arrays = random_graph(seed)
    outcomes = []
    for threads in (1, 4):
        given = [array.copy() for array in arrays]
        with contextlib.suppress(IndexError, AssertionError):
            given += CompiledGraph(graph, threads=threads).bind()(given)
        outcomes.append([array.tobytes() for array in given])
    assert outcomes[0] == outcomes[1]


@on_x86
@pytest.mark.parametrize("seed", range(2000, 2008))
def test_plain_sse(seed):
    check_random_graph(seed, functools.partial(compile_guarded, machine=SSE))


class WideHost(Machine):
    """AVX-512's plans in this processor's instructions: LLVM splits the vectors."""

    vector_bytes = 64
    registers = 32


@pytest.mark.parametrize("seed", range(3000, 3008))
def test_vectors_of_64_bytes(seed, all_kernels_are_large):
    check_random_graph(seed, functools.partial(compile_guarded, machine=WideHost(*host())))


def code_for(machine, graph):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        llvm.Target.from_triple(machine.triple)
    except RuntimeError:
        pytest.skip("this build of LLVM lacks the target")
    schedule = lower(graph, target.cpu_target(machine, 2))
    functions = [each.function for each in table.render_schedule(schedule, machine, 2).values()]
    return object_code(module_text([*functions, chain_function()]), machine)


@pytest.mark.parametrize("machine", [AVX512, NEON, APPLE], ids=["avx512", "neon", "apple"])
def test_code_for_other_processors_compiles(machine):
    for seed in range(6):
        assert code_for(machine, random_graph(seed)[0])
    assert object_code(runtime_source(machine), machine, level=0)


@pytest.mark.parametrize("machine", [NEON, APPLE], ids=["neon", "apple"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [72, 512])
def test_an_arm_tile_keeps_its_sums_in_registers(machine, dtype, rows, monkeypatch):
    monkeypatch.setattr(llvm.TargetMachine, "emit_object", llvm.TargetMachine.emit_assembly)
    b = Builder()
    x, y = (b.input(np.zeros(shape, dtype)) for shape in ((rows, 512), (512, 512)))
    assembly = code_for(machine, b.graph(b.add(p.matmul, x, y)))
    loops = re.findall(r"^(\.?LBB\w+):\n((?:\t.*\n)*?)\t.*\1$", assembly, re.MULTILINE)
    tiles = [body for _, body in loops if "fmla" in body]
    assert tiles
    for body in tiles:
        assert body.count("fmla") >= 16 and not re.search(r"\[sp|\tst", body), body
