"""A user's program, for a type checker to read. Each ``type: ignore`` marks a real mistake.

``mypy --strict`` reports such a comment if it sees no mistake there.
"""

from typing_extensions import assert_type

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import Tensor, nn


class Net(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 3)
        self.head = paddle.nn.Linear(4, 2, weight_attr=paddle.ParamAttr(name="head"))

    @paddle.jit.to_static(full_graph=True)
    def forward(self, images: Tensor) -> Tensor:
        return F.relu(self.head(self.convolution(images).mean([2, 3])))


net = Net()
optimizer = paddle.optimizer.AdamW(paddle.optimizer.lr.StepDecay(0.1, 2), parameters=[])


@paddle.jit.to_static
def step(images: Tensor, labels: Tensor) -> Tensor:
    loss = F.cross_entropy(net(images), labels)
    loss.backward()
    optimizer.step()
    return loss


@paddle.no_grad()
def largest(x: Tensor) -> float:
    return float(x.max())


def right(x: Tensor, y: Tensor) -> None:
    assert_type(paddle.matmul(x, y, transpose_y=True), Tensor)
    assert_type(paddle.linalg.solve(x, y), Tensor)
    assert_type(paddle.tensor.math.add(x, y), Tensor)
    assert_type(paddle.zeros([2, 3], paddle.float64) + paddle.zeros(2, 3), Tensor)
    assert_type(x.reshape([2, -1]).reshape(-1, 2).T.float().add_(1), Tensor)
    assert_type(2 * x[0] @ y > -x, Tensor)
    assert_type(x.split(2), list[Tensor])
    assert_type(paddle.where(x > 0, x, 0.0).sum(axis=x.argmax()), Tensor)
    assert_type(F.sigmoid(x), Tensor)
    assert_type(step(x, y), Tensor)
    assert_type(net.forward(x), Tensor)
    assert_type(step.graphs, list[paddle.jit.Graph])
    assert_type(largest(x), float)
    assert_type(paddle.jit.to_static(net).double(), Net)
    assert_type(paddle.static.data("x", [None, 2]), Tensor)
    assert_type(paddle.Model(net).parameters(), list[nn.Parameter])
    x.requires_grad = True


def wrong(x: Tensor) -> None:
    paddle.matmul(x)  # type: ignore[call-arg]
    paddle.sum(x, axis=1.5)  # type: ignore[arg-type]
    paddle.matmull(x, x)  # type: ignore[attr-defined]
    x.reshape([1.5])  # type: ignore[list-item]
    x.flatten(start=1)  # type: ignore[call-arg]
    x.reshapes([1])  # type: ignore[attr-defined]
    nn.Linear(2, "3")  # type: ignore[arg-type]
    nn.Lineal(2, 3)  # type: ignore[attr-defined]
    F.softmax([1.0])  # type: ignore[arg-type]
    step(x)  # type: ignore[call-arg]
