"""Time compiled matmul beside NumPy's BLAS, and compile time as a graph grows."""

from __future__ import annotations

import os
import tempfile
import time
import timeit
from typing import Any

import numpy as np

import oarlock as paddle


def gigaflops(multiply: Any, x: Any, size: int) -> float:
    time.sleep(0.3)  # Let the other library's threads go to sleep.
    return 2e-9 * size**3 / min(timeit.repeat(lambda: multiply(x, x), number=1, repeat=10))


def first_call_seconds(operations: int) -> float:
    @paddle.jit.to_static(full_graph=True)
    def unrolled(x: Any, weight: Any, bias: Any) -> Any:
        for _ in range(operations // 4):
            x = paddle.tanh(x @ weight + bias) + x
        return x

    arguments = paddle.ones([16, 32]), paddle.eye(32), paddle.ones([32])
    return timeit.timeit(lambda: unrolled(*arguments), number=1)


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        main()
