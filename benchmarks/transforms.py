"""Time four uses of function transforms, in Oarlock and in JAX.

    python benchmarks/transforms.py --jax PYTHON

Each runs in a process of its own, with an empty cache of compiled code. "start" is the first call,
after the import of the package. "warm" is the median of the calls of about a second.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]


class Oarlock:
    def __init__(self) -> None:
        import oarlock
        from oarlock import func, jit

        self.core, self.tensor = oarlock, oarlock.to_tensor
        self.vmap, self.grad, self.hessian = func.vmap, func.grad, func.hessian
        self.log_softmax = oarlock.nn.functional.log_softmax
        self.compile = functools.partial(jit.to_static, full_graph=True)

    def repeat(self, count: int, step: Function, state: Any) -> Any:
        for _ in range(self.tensor(count)):
            state = step(state)
        return state

    def finish(self, result: Any) -> None:
        pass


class Jax:
    def __init__(self) -> None:
        import jax

        self.jax, self.core, self.tensor = jax, jax.numpy, jax.numpy.asarray
        self.vmap, self.grad, self.hessian = jax.vmap, jax.grad, jax.hessian
        self.log_softmax, self.compile = jax.nn.log_softmax, jax.jit
        self.finish = jax.block_until_ready

    def repeat(self, count: int, step: Function, state: Any) -> Any:
        return self.jax.lax.fori_loop(0, count, lambda _, state: step(state), state)


def normal(f: Any, *shape: int, scale: float = 1) -> Any:
    return f.tensor(np.random.default_rng(shape).standard_normal(shape, "f4") * scale)


def network(f: Any, widths: list[int], *members: int) -> list[Any]:
    return [
        [normal(f, *members, ins, outs, scale=ins**-0.5), normal(f, *members, outs, scale=0.1)]
        for ins, outs in zip(widths, widths[1:])
    ]


def predict(f: Any, layers: list[Any], x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = f.core.tanh(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def per_sample(f: Any) -> tuple[Function, tuple[Any, ...]]:
    """The gradients of a classifier of 64-128-128-10 units, for each of 128 samples."""

    def loss(layers: list[Any], x: Any, label: Any) -> Any:
        return -(f.log_softmax(predict(f, layers, x)) * label).sum()

    labels = f.tensor(np.eye(10, dtype="f4")[np.arange(128) % 10])
    given = network(f, [64, 128, 128, 10]), normal(f, 128, 64), labels
    return f.vmap(f.grad(loss), (None, 0, 0)), given


def ensemble(f: Any) -> tuple[Function, tuple[Any, ...]]:
    """A step of gradient descent for 32 networks of 16-64-64-1 units, on 128 samples."""

    def loss(layers: list[Any], x: Any, y: Any) -> Any:
        return ((predict(f, layers, x) - y) ** 2).mean()

    def step(layers: list[Any], x: Any, y: Any) -> list[Any]:
        pairs = zip(layers, f.grad(loss)(layers, x, y))
        return [[old - 0.1 * slope for old, slope in zip(*pair)] for pair in pairs]

    given = network(f, [16, 64, 64, 1], 32), normal(f, 128, 16), normal(f, 128, 1)
    return f.vmap(step, (0, None, None)), given


def hessian(f: Any) -> tuple[Function, tuple[Any, ...]]:
    """The Hessian, in 1,000 variables, of Rosenbrock's function plus a dense term."""

    def energy(x: Any, matrix: Any) -> Any:
        valley = 100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2
        return valley.sum() + (f.core.tanh(matrix @ x) ** 2).sum()

    return f.hessian(energy), (normal(f, 1000), normal(f, 100, 1000, scale=0.03))


def chains(f: Any) -> tuple[Function, tuple[Any, ...]]:
    """One transition of 64 Hamiltonian chains, of 50 leaps each, on a logistic regression."""
    data, signs = normal(f, 200, 20), f.core.sign(normal(f, 200))

    def energy(w: Any) -> Any:
        return f.core.log1p(f.core.exp(-signs * (data @ w))).sum() + (w**2).sum() / 2

    def leap(state: Any) -> Any:
        w = state[0] + 0.01 * state[1]
        speed = state[1] - 0.02 * f.grad(energy)(w)
        return w + 0.01 * speed, speed

    def transition(w: Any, speed: Any, threshold: Any) -> Any:
        new, end = f.repeat(50, leap, (w, speed))
        gain = energy(w) - energy(new) + ((speed**2).sum() - (end**2).sum()) / 2
        return f.core.where(gain > threshold, new, w)

    # The draws are arguments, so that both systems must give the same result.
    given = normal(f, 64, 20, scale=0.1), normal(f, 64, 20), -abs(normal(f, 64))
    return f.vmap(transition), given


WORKLOADS = {each.__name__: each for each in (per_sample, ensemble, hessian, chains)}


def arrays(result: Any) -> list[np.ndarray]:
    if isinstance(result, (list, tuple)):
        return [array for item in result for array in arrays(item)]
    return [np.asarray(result)]


def measure(system: str, workload: str) -> dict[str, float]:
    f = Jax() if system == "jax" else Oarlock()
    function, given = WORKLOADS[workload](f)
    f.finish(given)
    compiled, times = f.compile(function), list[float]()
    while len(times) < 10 or sum(times[1:]) < 1:
        began = time.perf_counter()
        f.finish(result := compiled(*given))
        times.append(time.perf_counter() - began)
    check = sum(float(np.abs(array).sum(dtype="f8")) for array in arrays(result))
    return {"start": times[0], "warm": statistics.median(times[1:]), "check": check}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", help="a Python that has JAX")
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return print(json.dumps(measure(*options.one)))
    systems = {"oarlock": sys.executable} | ({"jax": options.jax} if options.jax else {})
    print("| | " + " | ".join(f"{s} warm, ms | {s} start, s" for s in systems) + " |")
    print("|---|" + "--:|--:|" * len(systems))
    for workload in options.workloads:
        found = []
        for system, python in systems.items():
            with tempfile.TemporaryDirectory() as cache:
                command = [python, __file__, "--one", system, workload]
                text = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache})
            found.append(json.loads(text))
        np.testing.assert_allclose(found[0]["check"], found[-1]["check"], rtol=1e-4)
        cells = [f"{each['warm'] * 1e3:.2f} | {each['start']:.2f}" for each in found]
        print(f"| {workload} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
