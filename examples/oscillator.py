"""Solve a damped oscillator with a physics-informed network, and plot the exact solution too.

pip install ".[examples]" && python examples/oscillator.py [PLOT.png]
"""

import math
import sys

from matplotlib.figure import Figure

import oarlock as paddle
from oarlock import nn

# u'' + 2 DAMPING u' + FREQUENCY^2 u = 0 on [0, 1], with u(0) = 1 and u'(0) = 0.
DAMPING, FREQUENCY = 1.5, 10.0
STEPS = 6000


def exact(t):
    omega = math.sqrt(FREQUENCY**2 - DAMPING**2)
    return (-DAMPING * t).exp() * ((omega * t).cos() + DAMPING / omega * (omega * t).sin())


def main():
    paddle.seed(0)
    net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, T_max=STEPS)
    optimizer = paddle.optimizer.Adam(schedule, parameters=net.parameters())

    def solution(t):
        # This form meets both initial conditions, whatever the network gives.
        return 1 + (5 * t).tanh() ** 2 * net(4 * t - 2)

    @paddle.jit.to_static(full_graph=True)
    def step():
        t = paddle.rand([128, 1])
        t.stop_gradient = False
        u = solution(t)
        (speed,) = paddle.grad(u, t, create_graph=True)
        (acceleration,) = paddle.grad(speed, t, create_graph=True)
        loss = (((acceleration + 2 * DAMPING * speed) / FREQUENCY**2 + u) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return loss

    for number in range(1, STEPS + 1):
        loss = step()
        if number % (STEPS // 10) == 0:
            print(f"step {number:5}/{STEPS}: residual {loss:.2e}")

    t = paddle.linspace(0, 1, 200).unsqueeze(1)
    print(f"largest error against the exact solution: {(solution(t) - exact(t)).abs().max():.4f}")
    figure, path = Figure(), sys.argv[1] if len(sys.argv) > 1 else "oscillator.png"
    axes = figure.subplots()
    axes.plot(t.numpy(), exact(t).numpy(), label="exact")
    axes.plot(t.numpy(), solution(t).numpy(), "--", label="network")
    axes.set(xlabel="t", ylabel="u")
    axes.legend()
    figure.savefig(path)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
