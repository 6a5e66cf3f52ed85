"""Time training steps beside PaddlePaddle, PyTorch and JAX, and print Markdown tables.

    python benchmarks/steps.py --python torch=VENV/bin/python jax=VENV/bin/python

Each measurement has a process of its own, and Oarlock starts with an empty compile cache. A system
whose fifth loss is 0.5% away from the median of all systems is shown as wrong. Add
``--device gpu`` to measure a GPU, and ``--chart FILE.svg`` to draw the ratios.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from frameworks import FRAMEWORKS
from models import MODELS

SYSTEMS = [
    *("oarlock-step", "oarlock-layer", "oarlock-eager", "paddle-layer", "paddle-eager"),
    *("torch-eager", "torch-compile", "jax-jit"),
]
TABLES = {"step": "Microseconds a step", "start": "First pass, ms", "memory": "Peak MB"}
# Our system, and the end of the names of the peers that it is compared with.
RATIOS = {
    "Converted step, over the fastest peer": ("oarlock-step", ""),
    "Eager mode, over the fastest eager peer": ("oarlock-eager", "-eager"),
}

Cells = dict[str, dict[str, float] | None]


def measure(model: str, system: str, device: str, seconds: float) -> dict[str, float]:
    """Return the figures of one model on one system, measured in this process."""
    package, mode = system.split("-")
    framework = FRAMEWORKS[package](package, device)
    step = framework.step(MODELS[model], mode)
    count = MODELS[model].batch_count
    batches = [[framework.tensor(x) for x in MODELS[model].batch(seed)] for seed in range(count)]
    passes: list[float] = []
    losses: list[float] = []
    spent = 0.0
    # In the first two passes every system may compile, for every size.
    while len(passes) < 5 or spent < seconds:
        start = time.perf_counter()
        losses += [float(step(*batch)) for batch in batches]
        passes.append(time.perf_counter() - start)
        spent += passes[-1] * (len(passes) > 2)
    return {
        "step": statistics.median(passes[2:]) / count * 1e6,
        "start": passes[0] * 1e3,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "loss": losses[4],
    }


def profile(model: str, device: str) -> str:
    """Return the kernels of ten of Oarlock's converted steps."""
    from oarlock.profiler import Profiler

    framework = FRAMEWORKS["oarlock"]("oarlock", device)
    step = framework.step(MODELS[model], "step")
    batch = [framework.tensor(x) for x in MODELS[model].batch(0)]
    for _ in range(3):
        step(*batch)
    with Profiler() as profiler:
        for _ in range(10):
            step(*batch)
    return profiler.table()


def measure_apart(model: str, system: str, python: str, *flags: str) -> dict[str, float] | None:
    """Return `measure` from a new process, or None if that fails."""
    command = [python, "-B", __file__, "--here", "-m", model, "-s", system, *flags]
    with tempfile.TemporaryDirectory() as cache:
        # PaddlePaddle would use one thread.
        settings = {"XDG_CACHE_HOME": cache, "OMP_NUM_THREADS": str(os.cpu_count())}
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    last = (result.stderr if result.returncode else result.stdout).strip().rpartition("\n")[2]
    print(model, system, last[:200], file=sys.stderr)
    return None if result.returncode else json.loads(last)


def agreeing(cells: Cells) -> dict[str, dict[str, float]]:
    """Return the cells whose loss is the usual one."""
    ran = {system: cell for system, cell in cells.items() if cell}
    usual = statistics.median_low([cell["loss"] for cell in ran.values()] or [0])
    is_usual = functools.partial(math.isclose, usual, rel_tol=0.005, abs_tol=1e-4)
    return {system: cell for system, cell in ran.items() if is_usual(cell["loss"])}


def table_row(model: str, cells: Cells, figure: str) -> str:
    """Return one line of a table."""
    right = agreeing(cells)
    texts = [
        f"{right[system][figure]:,.0f}" if system in right else "wrong" if cell else "fails"
        for system, cell in cells.items()
    ]
    return f"| {model} | {' | '.join(texts)} |"


def speed_ratio(cells: Cells, ours: str, suffix: str) -> float:
    """Return our speed over that of the fastest peer whose name ends so, or NaN without one."""
    times = {system: cell["step"] for system, cell in agreeing(cells).items()}
    peers = [time for s, time in times.items() if s.endswith(suffix) and "oarlock" not in s]
    return min(peers, default=math.nan) / times.get(ours, math.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("-m", "--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("-s", "--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--python", nargs="+", default=[], metavar="PACKAGE=INTERPRETER")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each cell")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--chart", help="an image file for the ratios; it needs matplotlib")
    parser.add_argument("--here", action="store_true", help="measure one cell in this process")
    parser.add_argument("--profile", action="store_true", help="list Oarlock's kernels instead")
    options = parser.parse_args()
    if options.profile:
        print(*(profile(model, options.device) for model in options.models), sep="\n\n")
        return
    if options.here:
        cell = options.models[0], options.systems[0]
        print(json.dumps(measure(*cell, options.device, options.seconds)))
        return
    interpreters = dict(pair.split("=", 1) for pair in options.python)
    pythons = {s: interpreters.get(s.split("-")[0], sys.executable) for s in options.systems}
    flags = f"--device={options.device}", f"--seconds={options.seconds}"
    rows = {
        model: {s: measure_apart(model, s, python, *flags) for s, python in pythons.items()}
        for model in options.models
    }
    ratios = {
        title: {model: speed_ratio(cells, *pair) for model, cells in rows.items()}
        for title, pair in RATIOS.items()
    }
    print(f"\n| Speed | {' | '.join(ratios)} |\n|---|" + "--:|" * len(ratios))
    for model in rows:
        print(f"| {model} |", *(f"{each[model]:.2f} |" for each in ratios.values()))
    means = (math.prod(each.values()) ** (1 / len(each)) for each in ratios.values())
    print("| geometric mean |", *(f"{mean:.2f} |" for mean in means))
    for figure, title in TABLES.items():
        print(f"\n| {title} | {' | '.join(pythons)} |\n|---|" + "--:|" * len(pythons))
        print(*(table_row(model, cells, figure) for model, cells in rows.items()), sep="\n")
    if options.chart:
        importlib.import_module("chart").draw(ratios, options.chart)


if __name__ == "__main__":
    main()
