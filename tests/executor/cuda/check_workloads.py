"""Check whole training steps with no GPU: ``python check_workloads.py FOLDER``.

FOLDER has ``workloads.py``, ``large.py`` and ``systems.py``. The kernels of each small step are run
on the host against the interpreter, and compiled with NVRTC. Each large step is only lowered, and
its plan is listed.
"""

import argparse
import importlib
import math
import os
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import oarlock as paddle
from oarlock.executor import executable
from oarlock.executor.cuda.launches import calls_of
from oarlock.executor.cuda.target import lower_for_gpu
from oarlock.executor.interpreter import Interpreter
from oarlock.executor.lowering import Extern, Repeat, StopIfFailed, Wave
from oarlock.ir import primitives as p


def step_graph(work, builder, *, computes):
    """Return the graph of a workload's converted step, and the arrays of its last call."""
    calls = []

    def compile_graph(graph, *_):
        def run(arrays, receipt=None):
            calls.append((graph, [array.copy() for array in arrays if computes]))
            if computes:
                return Interpreter(graph)(arrays, receipt)
            outputs = [np.ones(x.type.shape, x.type.dtype.numpy) for x in graph.outputs]
            if receipt is not None:
                receipt.append(outputs)
            return outputs

        return SimpleNamespace(bind=lambda: run)

    (step, put), random = builder(work), np.random.RandomState(1)
    with mock.patch.object(executable, "compile_graph", compile_graph):
        for _ in range(3 if computes else 1):
            step(*map(put, work.batch(random)))
    return calls[-1]


def large_graph(work, builder):
    """Return the graph of a step that is too large to run. Its weights are never drawn."""
    work.parameters = lambda: {name: np.zeros(shape, "f4") for name, shape in work.shapes.items()}
    paddle.nn.initializer.set_global_initializer(paddle.nn.initializer.Constant(0))
    try:
        return step_graph(work, builder, computes=False)[0]
    finally:
        paddle.nn.initializer.set_global_initializer(None)


def bytes_moved(launch):
    """Return the bytes that a launch reads and writes, if it meets each element once."""
    kernel, reached = launch.kernel, {}
    for op in kernel.ops:
        if op.name in ("load", "store"):
            spans = [*zip(op.detail.strides, kernel.sizes), *op.detail.lookups]
            count = math.prod(size for stride, size in spans if stride)
            extent = 1 + sum(abs(stride) * (size - 1) for stride, size in spans)
            reached[op.name, op.detail.slot] = min(count, extent, kernel.points) * op.dtype.itemsize
    return sum(reached.values())


def tally(steps, calls):
    """Return the launches, the libraries' calls and the bytes of steps that need no host."""
    total = Counter()
    for step in steps:
        if isinstance(step, Wave):
            total.update(launches=len(calls[step]), bytes=sum(map(bytes_moved, step.launches)))
        elif isinstance(step, Extern):
            total["cuBLAS" if step.name == "matmul" else "cuDNN"] += 1
            total["bytes"] += sum(view.size * view.dtype.itemsize for view in step.views)
        elif isinstance(step, Repeat):
            total.update({name: n * step.count for name, n in tally(step.body, calls).items()})
        else:
            assert isinstance(step, StopIfFailed), "the step is not one CUDA graph"
    return total


def list_plan(name, graph):
    """Print what a step costs, and return its sources. Each attention must be a single call."""
    schedule = lower_for_gpu(graph)
    calls = calls_of(schedule)
    total = tally(schedule.steps, calls)
    fused = [x for x in schedule.steps if isinstance(x, Extern) and x.name.startswith("attention")]
    assert len(fused) == sum(node.primitive is p.composite for node in graph.nodes)
    counts = " | ".join(f"{total[each]:,}" for each in ("launches", "cuBLAS", "cuDNN"))
    print(f"| {name} | {counts} | {total['bytes'] / 1e9:.1f} | {schedule.arena_bytes / 1e9:.2f} |")
    return {call.source for wave in calls.values() for call in wave}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--odd", action="store_true", help="use the awkward sizes")
    parser.add_argument("--all", action="store_true", help="compile the large steps' kernels too")
    options = parser.parse_args()
    os.environ["OARLOCK_COMPILE"], sys.dont_write_bytecode = "always", True
    sys.path[:0] = [options.folder, str(Path(__file__).parents[2] / "support")]
    from emulated_gpu import EmulatedGpu, check_compiles, compiled_on
    from random_graphs import assert_same_results

    builder = importlib.import_module("systems").builders("cpu")["oarlock-step"]
    print("| step | launches | cuBLAS calls | cuDNN calls | GB moved | GB of arena |")
    for name, make in importlib.import_module("large").WORKLOADS.items():
        sources = list_plan(name, large_graph(make(options.odd), builder))
        if options.all:
            check_compiles(sources)
    for name, make in importlib.import_module("workloads").WORKLOADS.items():
        gpu, found = EmulatedGpu(), step_graph(make(options.odd), builder, computes=True)
        assert_same_results(*found, compiled_on(gpu))
        check_compiles(gpu.driver.sources)
        print(f"{name}: {len(gpu.driver.sources)} sources run and compile", flush=True)


if __name__ == "__main__":
    main()
