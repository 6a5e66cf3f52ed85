"""Time training steps on the CPU, beside PaddlePaddle, PyTorch and JAX, and print Markdown tables.

    python benchmarks/steps.py --python torch=VENV/bin/python jax=VENV/bin/python

Each measurement has a process of its own, and Oarlock starts with an empty compile cache. A system
whose fifth loss is 0.5% away from the median of all systems is shown as wrong.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from frameworks import FRAMEWORKS
from models import MODELS

SYSTEMS = [
    *("oarlock-step", "oarlock-layer", "oarlock-eager", "paddle-layer", "paddle-eager"),
    *("torch-eager", "torch-compile", "jax-jit"),
]
TABLES = {"step": "Microseconds a step", "start": "First three steps, ms", "memory": "Peak MB"}


def measure(model: str, system: str, seconds: float) -> dict[str, float]:
    """Return the figures of one model on one system, measured in this process."""
    package, mode = system.split("-")
    framework = FRAMEWORKS[package](package)
    step = framework.step(MODELS[model], mode)
    batches = [[framework.tensor(x) for x in MODELS[model].batch(seed)] for seed in range(3)]
    times: list[float] = []
    losses: list[float] = []
    spent = 0.0
    while len(times) < 10 or spent < seconds:
        start = time.perf_counter()
        losses.append(float(step(*batches[len(times) % 3])))
        times.append(time.perf_counter() - start)
        spent += times[-1] * (len(times) > 5)
    return {
        "step": statistics.median(times[5:]) * 1e6,
        "start": sum(times[:3]) * 1e3,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "loss": losses[4],
    }


def profile(model: str) -> str:
    """Return the kernels of ten of Oarlock's converted steps."""
    from oarlock.profiler import Profiler

    framework = FRAMEWORKS["oarlock"]("oarlock")
    step = framework.step(MODELS[model], "step")
    batch = [framework.tensor(x) for x in MODELS[model].batch(0)]
    for _ in range(3):
        step(*batch)
    with Profiler() as profiler:
        for _ in range(10):
            step(*batch)
    return profiler.table()


def measure_apart(model: str, system: str, python: str, seconds: float) -> dict[str, float] | None:
    """Return `measure` from a new process, or None if that fails."""
    command = [python, "-B", __file__, "--here", "-m", model, "-s", system, f"--seconds={seconds}"]
    with tempfile.TemporaryDirectory() as cache:
        # PaddlePaddle would use one thread.
        settings = {"XDG_CACHE_HOME": cache, "OMP_NUM_THREADS": str(os.cpu_count())}
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    last = (result.stderr if result.returncode else result.stdout).strip().rpartition("\n")[2]
    print(model, system, last[:200], file=sys.stderr)
    return None if result.returncode else json.loads(last)


def table_row(model: str, cells: list[Any], figure: str) -> str:
    """Return one line of a table."""
    usual = statistics.median_low([cell["loss"] for cell in cells if cell] or [0])
    texts = []
    for cell in cells:
        is_right = cell and math.isclose(cell["loss"], usual, rel_tol=0.005, abs_tol=1e-4)
        texts.append(f"{cell[figure]:,.0f}" if is_right else "wrong" if cell else "fails")
    return f"| {model} | {' | '.join(texts)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("-m", "--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("-s", "--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--python", nargs="+", default=[], metavar="PACKAGE=INTERPRETER")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each cell")
    parser.add_argument("--here", action="store_true", help="measure one cell in this process")
    parser.add_argument("--profile", action="store_true", help="list Oarlock's kernels instead")
    options = parser.parse_args()
    if options.profile:
        print(*map(profile, options.models), sep="\n\n")
        return
    if options.here:
        print(json.dumps(measure(options.models[0], options.systems[0], options.seconds)))
        return
    interpreters = dict(pair.split("=", 1) for pair in options.python)
    pythons = {s: interpreters.get(s.split("-")[0], sys.executable) for s in options.systems}
    rows = {
        model: [measure_apart(model, *each, options.seconds) for each in pythons.items()]
        for model in options.models
    }
    for figure, title in TABLES.items():
        print(f"\n| {title} | {' | '.join(pythons)} |\n|---|" + "--:|" * len(pythons))
        print(*(table_row(model, cells, figure) for model, cells in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
