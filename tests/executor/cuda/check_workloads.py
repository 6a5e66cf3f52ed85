"""Check whole training steps with no GPU: ``python check_workloads.py FOLDER``.

FOLDER has ``workloads.py`` and ``systems.py``. Each step's kernels are compiled with NVRTC, and
run on the host against the interpreter.
"""

import argparse
import importlib
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from oarlock.executor import compiler
from oarlock.executor.interpreter import Interpreter


def step_graph(work, builder):
    """Return the graph of a workload's converted step, and the arrays of its third call."""
    calls = []

    def note_calls(graph, *_):
        def run(arrays, receipt):
            calls.append((graph, [array.copy() for array in arrays]))
            return Interpreter(graph)(arrays, receipt)

        return run

    with mock.patch.object(compiler, "compile_graph", note_calls):
        (step, put), random = builder(work), np.random.RandomState(1)
        for _ in range(3):
            step(*map(put, work.batch(random)))
    return calls[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--odd", action="store_true", help="use the awkward sizes")
    options = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path[:0] = [options.folder, str(Path(__file__).parents[2] / "support")]
    from emulated_gpu import EmulatedGpu, check_compiles, compiled_on
    from random_graphs import assert_same_results

    builder = importlib.import_module("systems").builders("cpu")["oarlock-step"]
    for name, make in importlib.import_module("workloads").WORKLOADS.items():
        gpu = EmulatedGpu()
        assert_same_results(*step_graph(make(options.odd), builder), compiled_on(gpu))
        check_compiles(gpu.driver.sources)
        print(f"{name}: {len(gpu.driver.sources)} sources run and compile", flush=True)


if __name__ == "__main__":
    main()
