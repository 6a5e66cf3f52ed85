"""Watch resident memory over many converted steps, and over many models made and dropped."""

from __future__ import annotations

import argparse
import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import oarlock as paddle
from oarlock import nn


def resident_mb() -> float:
    """Return this process's resident memory, on Linux."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def new_step() -> Callable[[], Any]:
    """Return a converted training step of a new model."""
    net, x = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1)), paddle.rand([4, 8])
    optimizer = paddle.optimizer.SGD(0.01, parameters=net.parameters())

    @paddle.jit.to_static(full_graph=True)
    def step() -> Any:
        loss = (net(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def watch(title: str, work: Callable[[], Any], count: int) -> None:
    """Print the memory after a tenth of `count` calls, and after all of them."""
    readings = []
    for calls in (count // 10, count - count // 10):
        for _ in range(calls):
            work()
        gc.collect()
        readings.append(resident_mb())
    warm, last = readings
    print(
        f"{count} {title}: {warm:.1f} MB when warm, {last:.1f} at the end ({last / warm - 1:+.1%})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--models", type=int, default=2_000)
    options = parser.parse_args()
    watch("steps", new_step(), options.steps)
    watch("models", lambda: new_step()(), options.models)
