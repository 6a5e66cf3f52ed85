"""Models to export, each with the shape of its input after the batch axis."""

import numpy as np

import oarlock as paddle
from oarlock import nn


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 4), nn.Linear(4, 2)

    def forward(self, x):
        outputs, (_, cell) = self.lstm(x)
        return self.head(outputs[:, -1]), cell


class Halving(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.step = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        y, trips = self.first(x), 0
        y = y * 9 if x.mean() > 0 else paddle.tanh(y)
        while y.abs().max() > 0.3:
            y, trips = y / 2 + 0.01 * paddle.tanh(self.step(y)), trips + 1
        return y, paddle.to_tensor(trips)


def convolutional():
    features = [nn.Conv2D(2, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(3, 2, 1)]
    return nn.Sequential(*features, nn.AdaptiveAvgPool2D(2), nn.Flatten(), nn.Linear(16, 3))


MODELS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(3, 5), nn.GELU(), nn.Dropout(), nn.Linear(5, 2)), [3]),
    "cnn": (convolutional, [2, 8, 8]),
    "lstm": (Recurrent, [3, 3]),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8), [None, 4]),
    "control_flow": (Halving, [3]),
}


def batch(size, shape):
    """Return inputs whose mean is positive for an odd `size`, and negative for an even one."""
    sizes = [size + 2 if n is None else n for n in shape]
    values = np.random.default_rng(size).normal(1 if size % 2 else -1, 1, [size, *sizes])
    return paddle.to_tensor(values, "float32")


def assert_same(results, expected):
    """Compare tensors, arrays or flat sequences of them."""
    results, expected = (x if isinstance(x, (list, tuple)) else [x] for x in (results, expected))
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(np.asarray(result), np.asarray(wanted), 2e-4, 2e-5, strict=True)
