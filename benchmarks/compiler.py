"""Time compiled matmul beside NumPy's BLAS, compile time as a graph grows, and sharing cores."""

from __future__ import annotations

import multiprocessing
import os
import tempfile
import time
import timeit
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np
from frameworks import FRAMEWORKS
from models import MODELS

import oarlock as paddle


def gigaflops(multiply: Callable[..., object], x: object, size: int) -> float:
    time.sleep(0.3)  # Let the other library's threads go to sleep.
    return 2e-9 * size**3 / min(timeit.repeat(lambda: multiply(x, x), number=1, repeat=10))


def first_call_seconds(operations: int) -> float:
    @paddle.jit.to_static(full_graph=True)
    def unrolled(x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
        for _ in range(operations // 4):
            x = paddle.tanh(x @ weight + bias) + x
        return x

    arguments = paddle.ones([16, 32]), paddle.eye(32), paddle.ones([32])
    return timeit.timeit(lambda: unrolled(*arguments), number=1)


def train_on_request(model: str, pipe: Connection) -> None:
    """Each time that the pipe gives some seconds, train for that long and send the mean step."""
    framework = FRAMEWORKS["oarlock"]("oarlock")
    step = framework.step(MODELS[model], "step")
    batch = [framework.tensor(x) for x in MODELS[model].batch(0)]
    while seconds := pipe.recv():
        start, count = time.perf_counter(), 0
        while count < 3 or time.perf_counter() < start + seconds:
            step(*batch)
            count += 1
        pipe.send((time.perf_counter() - start) / count)


def alone_and_in_a_pair(model: str) -> list[float]:
    """Return the seconds of a step in one process, and in each of two that want the same cores."""
    context = multiprocessing.get_context("spawn")
    pipes = []
    for _ in range(2):
        ours, theirs = context.Pipe()
        context.Process(target=train_on_request, args=(model, theirs), daemon=True).start()
        pipes.append(ours)

    def mean_step(processes: int) -> float:
        for pipe in pipes[:processes]:
            pipe.send(0.4)
        return max(pipe.recv() for pipe in pipes[:processes])

    mean_step(2)  # This compiles.
    rounds = [(mean_step(1), mean_step(2)) for _ in range(7)]
    for pipe in pipes:
        pipe.send(0)
    return [min(times) for times in zip(*rounds)]


def main() -> None:
    print("| float32 matmul | Oarlock, GFLOP/s | NumPy, GFLOP/s |\n|---|--:|--:|")
    for size in (256, 1024, 2048):
        x = np.random.default_rng(0).standard_normal((size, size), "f4")
        compiled = paddle.jit.to_static(lambda x, y: x @ y, full_graph=True)
        ours, theirs = gigaflops(compiled, paddle.to_tensor(x), size), gigaflops(np.matmul, x, size)
        print(f"| {size} x {size} | {ours:.0f} | {theirs:.0f} |")
    print("\n| operations | trace and compile, s |\n|---|--:|")
    for operations in (1000, 3000, 10000):
        print(f"| {operations:,} | {first_call_seconds(operations):.2f} |")
    print("\n| model | alone, ms | beside a copy of itself, ms | ratio |\n|---|--:|--:|--:|")
    for model in ("mlp", "lstm", "gpt"):
        alone, paired = alone_and_in_a_pair(model)
        print(f"| {model} | {alone * 1e3:.2f} | {paired * 1e3:.2f} | {paired / alone:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        main()
