"""Train one classifier eagerly and converted, and print both loss curves and both speeds.

python examples/train.py [cpu|gpu]
"""

import statistics
import sys
import time

import numpy as np

import oarlock as paddle
from oarlock import nn

STEPS = 300


def spirals(random, size):
    """Return points on three interleaved spirals, and which spiral each is on."""
    labels, radii = random.integers(3, size=size), random.uniform(0.1, 1, size)
    angles = 4 * radii + 2 * np.pi * labels / 3 + random.normal(0, 0.1, size)
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return paddle.to_tensor(points, "float32"), paddle.to_tensor(labels)


def train(convert):
    """Return the loss of each step, and the seconds that a step usually took."""
    paddle.seed(0)
    net = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3))
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())

    @convert
    def step(points, labels):
        loss = nn.functional.cross_entropy(net(points), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    random, losses, seconds = np.random.default_rng(0), [], []
    for _ in range(STEPS):
        batch = spirals(random, 64)
        start = time.perf_counter()
        losses.append(float(step(*batch)))
        seconds.append(time.perf_counter() - start)
    return losses, statistics.median(seconds)


def main():
    paddle.set_device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
    eager, eager_seconds = train(lambda step: step)
    converted, converted_seconds = train(paddle.jit.to_static(full_graph=True))
    print(f"{'step':>8} {'eager':>12} {'to_static':>12}")
    for step in range(0, STEPS, STEPS // 10):
        print(f"{step:8} {eager[step]:12.5f} {converted[step]:12.5f}")
    print(f"{'us/step':>8} {eager_seconds * 1e6:12.0f} {converted_seconds * 1e6:12.0f}")


if __name__ == "__main__":
    main()
