"""Time what is not arithmetic: importing, guards, `Executor.run`, and inputs of ever new sizes.

python benchmarks/overheads.py --paddle VENV/bin/python
"""

from __future__ import annotations

import argparse
import importlib
import resource
import subprocess
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


def best(function: Callable[[], Any], calls: int) -> float:
    """Return the seconds that a call takes in the fastest of several batches."""
    return min(timeit.repeat(function, number=calls, repeat=15)) / calls


def executor_run(package: str) -> float:
    """Return the seconds of a warm run of a small training program."""
    paddle = importlib.import_module(package)
    paddle.enable_static()
    x = paddle.static.data("x", [None, 16], "float32")
    loss = paddle.static.nn.fc(paddle.static.nn.fc(x, 32, activation="tanh"), 1).mean()
    paddle.optimizer.SGD(0.01).minimize(loss)
    executor, feed = paddle.static.Executor(paddle.CPUPlace()), {"x": np.ones((8, 16), "float32")}
    executor.run(paddle.static.default_startup_program())
    return best(lambda: executor.run(feed=feed, fetch_list=[loss]), 200)


def guards() -> tuple[float, float]:
    """Return the guards' seconds for each parameter of 100 layers, and those of an empty call."""
    import oarlock as paddle

    net = paddle.nn.Sequential(*(paddle.nn.Linear(2, 2) for _ in range(100)))

    # Nothing uses the result, so the graph is empty and only the guards are left.
    @paddle.jit.to_static(full_graph=True)
    def only_guards(x: Any) -> None:
        net(x)

    x = paddle.ones([1, 2])
    return best(lambda: only_guards(x), 50) / len(net.parameters()), best(lambda: None, 10_000)


def new_lengths(convert: bool) -> tuple[float, float]:
    """Return the seconds for 1,000 lengths of sequence, and the MB gained over the last 500."""
    import oarlock as paddle

    nn = paddle.nn
    layer = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))
    layer = paddle.jit.to_static(layer) if convert else layer
    peaks, start = [], time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", paddle.jit.FallbackWarning)
        # Long ones first, so that the arrays themselves do not raise the peak.
        for length in range(1000, 0, -1):
            layer(paddle.ones([1, length, 32]))
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return time.perf_counter() - start, peaks[-1] - peaks[500]


def in_child(python: str, *arguments: str) -> str:
    """Return the last line that Python prints."""
    child = subprocess.run([python, *arguments], capture_output=True, text=True, check=True)
    return (child.stdout.splitlines() or [""])[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", default=sys.executable, help="a Python that has PaddlePaddle")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return print(executor_run(options.child))

    pythons = {"oarlock": sys.executable, "paddle": options.paddle}
    ours, theirs = (
        min(timeit.repeat(lambda: in_child(python, "-c", f"import {name}"), number=1, repeat=5))  # noqa: B023
        for name, python in pythons.items()
    )
    print(f"start and import: {ours:.2f} s, Paddle {theirs:.2f} s, {ours / theirs:.2f}x")
    ours, theirs = (
        float(in_child(path, __file__, "--child", name)) for name, path in pythons.items()
    )
    print(f"Executor.run: {ours * 1e6:.0f} us, Paddle {theirs * 1e6:.0f} us, {ours / theirs:.2f}x")
    each, call = guards()
    print(f"guards: {each * 1e6:.2f} us a parameter, or {each / call:.0f} empty Python calls")
    (ours, grown), (theirs, _) = new_lengths(True), new_lengths(False)
    print(
        f"1,000 lengths: {ours:.1f} s, eager {theirs:.1f} s, {ours / theirs:.2f}x, +{grown:.0f} MB"
    )


if __name__ == "__main__":
    main()
