"""The models of `steps.py`, written once against `frameworks.Framework`.

A model is a function ``(f, weight, *batch) -> loss``. ``weight(name, *shape)`` returns a parameter.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Weight = Callable[..., Any]
LENGTHS = np.random.default_rng(0).permutation(range(9, 81, 3)).tolist()


class Model(NamedTuple):
    """A loss, its optimizer (None: no training), and for each input its shape and class count.

    A size of None is a length that changes from one batch to the next.
    """

    loss: Callable[..., Any]
    optimizer: str | None
    inputs: list[tuple[tuple[int | None, ...], int]]

    @property
    def batch_count(self) -> int:
        """How many different batches make one pass."""
        return len(LENGTHS) if any(None in shape for shape, _ in self.inputs) else 3

    def batch(self, seed: int) -> list[np.ndarray]:
        """Return normal numbers for each input without classes, and labels for the others."""
        random = np.random.default_rng(seed)
        shapes = [[size or LENGTHS[seed] for size in shape] for shape, _ in self.inputs]
        return [
            random.integers(classes, size=shape) if classes else random.standard_normal(shape, "f4")
            for shape, (_, classes) in zip(shapes, self.inputs)
        ]


def dense(f: Any, weight: Weight, name: str, x: Any, width: int) -> Any:
    return f.linear(x, weight(name, x.shape[-1], width), weight(name + ".bias", width))


def normalised(f: Any, weight: Weight, name: str, x: Any) -> Any:
    return f.layer_norm(x, *(weight(name + part, x.shape[-1]) for part in (".scale", ".bias")))


def one_layer(f: Any, weight: Weight, x: Any) -> Any:
    return f.tanh(dense(f, weight, "only", x, 3)).mean()


def perceptron(f: Any, weight: Weight, x: Any, labels: Any) -> Any:
    for width in (256, 128):
        x = f.relu(dense(f, weight, f"hidden{width}", x, width))
    return f.cross_entropy(dense(f, weight, "head", x, 10), labels)


def recurrent(f: Any, weight: Weight, sequence: Any, labels: Any) -> Any:
    width = 64
    for_input, bias = weight("input", sequence.shape[-1], 4 * width), weight("bias", 4 * width)
    for_hidden = weight("hidden", width, 4 * width)

    def advance(state: Any, x: Any) -> Any:
        hidden, memory = state
        take, keep, new, show = f.split(f.linear(x, for_input, bias) + hidden @ for_hidden, 4)
        memory = f.sigmoid(keep) * memory + f.sigmoid(take) * f.tanh(new)
        return f.sigmoid(show) * f.tanh(memory), memory

    empty = f.zeros([sequence.shape[1], width])
    hidden, _ = f.scan(advance, (empty, empty), sequence)
    return f.cross_entropy(dense(f, weight, "head", hidden, 10), labels)


def poisson(f: Any, weight: Weight, points: Any) -> Any:
    def solution(x: Any) -> Any:
        for layer in range(3):
            x = f.tanh(dense(f, weight, f"hidden{layer}", x, 32))
        return dense(f, weight, "head", x, 1)

    value, second = f.second_derivative(solution, points)
    return ((second + f.sin(3 * points)) ** 2).mean() + (value**2).mean()


def block(f: Any, weight: Weight, name: str, x: Any, attend: Callable[..., Any]) -> Any:
    width = x.shape[-1]
    joined = dense(f, weight, name + "qkv", normalised(f, weight, name + "norm1", x), 3 * width)
    x = x + dense(f, weight, name + "mix", attend(*f.split(joined, 3)).reshape(x.shape), width)
    wide = dense(f, weight, name + "widen", normalised(f, weight, name + "norm2", x), 4 * width)
    return x + dense(f, weight, name + "narrow", f.gelu(wide), width)


def transformer(
    f: Any, weight: Weight, tokens: Any, following: Any, *, width: int, layers: int, places: int
) -> Any:
    heads = max(width // 64, 4)

    def attend(*parts: Any) -> Any:
        shape = (*tokens.shape, heads, width // heads)
        return f.attention(*(part.reshape(shape) for part in parts), causal=True)

    x = f.embedding(tokens, weight("tokens", 512, width))
    x = x + weight("places", places, width)[: tokens.shape[1]]
    for layer in range(layers):
        x = block(f, weight, f"block{layer}.", x, attend)
    scores = dense(f, weight, "head", x, 512)
    return f.cross_entropy(scores.reshape((-1, 512)), following.reshape((-1,)))


def language_model(batch: int, length: int | None, width: int, layers: int) -> Model:
    loss = functools.partial(transformer, width=width, layers=layers, places=length or max(LENGTHS))
    return Model(loss, "adam", [((batch, length), 512)] * 2)


def decoder(f: Any, weight: Weight, token: Any, past_keys: Any, past_values: Any) -> Any:
    """One token through a model of distilgpt2's sizes, with random weights."""
    table = weight("tokens", 50257, 768)
    x = f.embedding(token, table)
    for layer in range(6):

        def attend(*parts: Any, layer: int = layer) -> Any:
            query, key, value = (part.reshape((1, 1, 12, 64)) for part in parts)
            keys, values = f.concat([past_keys[layer], key]), f.concat([past_values[layer], value])
            return f.attention(query, keys, values, causal=False)

        x = block(f, weight, f"block{layer}.", x, attend)
    return (normalised(f, weight, "norm", x) @ table.T).max()


def convolutional(f: Any, weight: Weight, x: Any, labels: Any) -> Any:
    for width in (16, 32, 64):
        kernel, bias = (
            weight(f"conv{width}", width, x.shape[1], 3, 3),
            weight(f"{width}.bias", width),
        )
        x = f.max_pool(f.relu(f.conv(x, kernel, bias, 1)), 2, 2, 0)
    return f.cross_entropy(dense(f, weight, "head", x.reshape((x.shape[0], -1)), 10), labels)


def resnet18(f: Any, weight: Weight, x: Any, labels: Any) -> Any:
    def unit(name: str, x: Any, width: int, side: int, stride: int) -> Any:
        x = f.conv(x, weight(name, width, x.shape[1], side, side), None, stride)
        return f.batch_norm(x, weight(name + ".scale", width), weight(name + ".bias", width))

    x = f.max_pool(f.relu(unit("stem", x, 64, 7, 2)), 3, 2, 1)
    for number, width in enumerate([64, 64, 128, 128, 256, 256, 512, 512]):
        stride = width // x.shape[1]
        shortcut = unit(f"shortcut{number}", x, width, 1, 2) if stride == 2 else x
        x = f.relu(unit(f"first{number}", x, width, 3, stride))
        x = f.relu(unit(f"second{number}", x, width, 3, 1) + shortcut)
    return f.cross_entropy(dense(f, weight, "head", x.mean((2, 3)), 10), labels)


MODELS = {
    "tiny": Model(one_layer, "sgd", [((4, 10), 0)]),
    "mlp": Model(perceptron, "adam", [((64, 784), 0), ((64,), 10)]),
    "lstm": Model(recurrent, "sgd", [((32, 16, 32), 0), ((16,), 10)]),
    "pinn": Model(poisson, "adam", [((1024, 1), 0)]),
    "gpt": language_model(8, 64, width=128, layers=2),
    "cnn": Model(convolutional, "sgd", [((32, 3, 32, 32), 0), ((32,), 10)]),
    "resnet18": Model(resnet18, "sgd", [((16, 3, 64, 64), 0), ((16,), 10)]),
    "gpt-wide": language_model(8, 128, width=512, layers=4),
    "gpt-long": language_model(1, 2048, width=256, layers=2),
    "gpt-varying": language_model(8, None, width=128, layers=2),
    "lstm-varying": Model(recurrent, "sgd", [((None, 16, 32), 0), ((16,), 10)]),
    "decode": Model(decoder, None, [((1, 1), 50257), *[((6, 1, 63, 12, 64), 0)] * 2]),
}
