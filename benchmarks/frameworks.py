"""What `models.py` needs from each framework, by that framework's own fastest functions."""

from __future__ import annotations

import importlib
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from models import Model

LEARNING_RATE = 1e-3


def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a parameter's first value, the same in every framework."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("scale"), "f4")
    inputs = shape[0] if len(shape) == 2 else math.prod(shape[1:])
    return (
        np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, "f4") / inputs**0.5
    )


class Framework:
    """Takes any function that it does not define from `core`, or else from `functional`."""

    def __init__(self, core: Any, functional: Any) -> None:
        self.core, self.functional = core, functional
        for name in (
            "tanh",
            "sin",
            "zeros",
            "relu",
            "sigmoid",
            "gelu",
            "linear",
            "embedding",
            "cross_entropy",
        ):
            if not hasattr(self, name):
                setattr(self, name, getattr(functional, name, None) or getattr(core, name))

    def parameters(self, model: Model, make: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        """Find a model's parameters by running it once."""
        found: dict[str, Any] = {}

        def weight(name: str, *shape: int) -> Any:
            if name not in found:
                found[name] = make(initial(name, shape))
            return found[name]

        model.loss(self, weight, *map(self.tensor, model.batch(0)))
        return found

    def tensor(self, array: np.ndarray) -> Any:
        return self.core.asarray(array)

    def scan(self, advance: Any, state: Any, sequence: Any) -> Any:
        for time in range(sequence.shape[0]):
            state = advance(state, sequence[time])
        return state

    def concat(self, parts: list[Any]) -> Any:
        return self.core.concat(parts, axis=1)

    def split(self, x: Any, count: int) -> Any:
        return self.core.split(x, count, axis=-1)


class Paddle(Framework):
    """PaddlePaddle, or Oarlock. The mode says what `to_static` converts."""

    def __init__(self, package: str, device: str = "cpu") -> None:
        paddle = importlib.import_module(package)
        self.select(paddle, device)
        super().__init__(paddle, paddle.nn.functional)

    def select(self, core: Any, device: str) -> None:
        core.set_device(device)

    def tensor(self, array: np.ndarray) -> Any:
        return self.core.to_tensor(array)

    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self.functional.layer_norm(x, scale.shape, scale, bias)

    def batch_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        statistics = self.core.zeros(scale.shape), self.core.ones(scale.shape)
        return self.functional.batch_norm(x, *statistics, scale, bias, training=True)

    def attention(self, query: Any, key: Any, value: Any, causal: bool) -> Any:
        return self.functional.scaled_dot_product_attention(query, key, value, is_causal=causal)

    def conv(self, x: Any, kernel: Any, bias: Any, stride: int) -> Any:
        return self.functional.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

    def max_pool(self, x: Any, side: int, stride: int, padding: int) -> Any:
        return self.functional.max_pool2d(x, side, stride, padding)

    def second_derivative(self, function: Any, x: Any) -> Any:
        x = x.detach()
        x.stop_gradient = False
        value = function(x)
        first = self.core.grad(value, x, create_graph=True)[0]
        return value, self.core.grad(first, x, create_graph=True)[0]

    def step(self, model: Model, mode: str) -> Callable[..., Any]:
        paddle, framework = self.core, self

        class Network(paddle.nn.Layer):  # type: ignore[name-defined]
            def make(self, array: np.ndarray) -> Any:
                fill = paddle.nn.initializer.Constant(0)
                parameter = self.create_parameter(list(array.shape), default_initializer=fill)
                parameter.set_value(array)
                parameter.stop_gradient = model.optimizer is None
                return self.add_parameter(f"p{len(self.parameters())}", parameter)

            def forward(self, batch: Any) -> Any:
                return model.loss(framework, lambda name, *_: self.table[name], *batch)

        network = Network()
        network.table = self.parameters(model, network.make)
        if mode == "layer":
            network = paddle.jit.to_static(network)
        if model.optimizer is None:
            forward = paddle.jit.to_static(network, full_graph=True) if mode == "step" else network
            return lambda *batch: forward(batch)
        kind = paddle.optimizer.Adam if model.optimizer == "adam" else paddle.optimizer.SGD
        optimizer = kind(LEARNING_RATE, parameters=network.parameters())

        def train(*batch: Any) -> Any:
            loss = network(batch)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        return paddle.jit.to_static(train, full_graph=True) if mode == "step" else train


class Torch(Paddle):
    """PyTorch, whose convolution and pooling take the same arguments as Paddle's."""

    is_compiled = False

    def select(self, core: Any, device: str) -> None:
        self.is_on_gpu = device == "gpu"
        if self.is_on_gpu:  # A default device slows every call, so the CPU does without.
            core.set_default_device("cuda")

    def tensor(self, array: np.ndarray) -> Any:
        return self.core.as_tensor(array)

    def linear(self, x: Any, matrix: Any, bias: Any) -> Any:
        return self.functional.linear(x, matrix.T, bias)

    def split(self, x: Any, count: int) -> Any:
        return self.core.chunk(x, count, dim=-1)

    def batch_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self.functional.batch_norm(x, None, None, scale, bias, training=True)

    def attention(self, query: Any, key: Any, value: Any, causal: bool) -> Any:
        by_head = [x.swapaxes(1, 2) for x in (query, key, value)]
        return super().attention(*by_head, causal=causal).swapaxes(1, 2)

    def second_derivative(self, function: Any, x: Any) -> Any:
        if self.is_compiled:  # torch.compile cannot differentiate a backward pass.
            return _by_transforms(self.core.func.grad, function, x)
        x, grad = x.detach().requires_grad_(), self.core.autograd.grad
        value = function(x)
        first = grad(value.sum(), x, create_graph=True)[0]
        return value, grad(first.sum(), x, create_graph=True)[0]

    def step(self, model: Model, mode: str) -> Callable[..., Any]:
        torch, trains = self.core, model.optimizer is not None
        table = self.parameters(model, lambda array: self.tensor(array).requires_grad_(trains))

        def forward(*batch: Any) -> Any:
            return model.loss(self, lambda name, *_: table[name], *batch)

        self.is_compiled = mode == "compile"
        style = "reduce-overhead" if self.is_on_gpu else "default"  # The first uses CUDA graphs.
        network = torch.compile(forward, mode=style) if self.is_compiled else forward
        if not trains:
            return network
        kind = torch.optim.Adam if model.optimizer == "adam" else torch.optim.SGD
        optimizer = kind(table.values(), LEARNING_RATE, fused=True)

        def train(*batch: Any) -> Any:
            loss = network(*batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return train


class Jax(Framework):
    """JAX, with the whole step under `jit` and its state donated."""

    def __init__(self, package: str, device: str = "cpu") -> None:
        self.jax = importlib.import_module(package)
        self.jax.config.update("jax_platforms", "cuda" if device == "gpu" else "cpu")
        super().__init__(self.jax.numpy, self.jax.nn)

    def gelu(self, x: Any) -> Any:
        return self.functional.gelu(x, approximate=False)

    def linear(self, x: Any, matrix: Any, bias: Any) -> Any:
        return x @ matrix + bias

    def embedding(self, tokens: Any, table: Any) -> Any:
        return table[tokens]

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return -self.functional.log_softmax(logits)[self.core.arange(len(labels)), labels].mean()

    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self.functional.standardize(x, epsilon=1e-5) * scale + bias

    def batch_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        standard = self.functional.standardize(x, (0, 2, 3), epsilon=1e-5)
        return standard * scale[:, None, None] + bias[:, None, None]

    def attention(self, query: Any, key: Any, value: Any, causal: bool) -> Any:
        return self.functional.dot_product_attention(query, key, value, is_causal=causal)

    def conv(self, x: Any, kernel: Any, bias: Any, stride: int) -> Any:
        padding = [(kernel.shape[-1] // 2,) * 2] * 2
        y = self.jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding)
        return y if bias is None else y + bias[:, None, None]

    def max_pool(self, x: Any, side: int, stride: int, padding: int) -> Any:
        if side == stride:  # Its gradient is much faster than that of reduce_window.
            return x.reshape(*x.shape[:2], -1, side, x.shape[3] // side, side).max((3, 5))
        lax, pads = self.jax.lax, [(0, 0)] * 2 + [(padding, padding)] * 2
        return lax.reduce_window(
            x, -np.inf, lax.max, (1, 1, side, side), (1, 1, stride, stride), pads
        )

    def scan(self, advance: Any, state: Any, sequence: Any) -> Any:
        return self.jax.lax.scan(lambda state, x: (advance(state, x), ()), state, sequence)[0]

    def second_derivative(self, function: Any, x: Any) -> Any:
        return _by_transforms(self.jax.grad, function, x)

    def step(self, model: Model, mode: str) -> Callable[..., Any]:
        jax, first = self.jax, {}

        def note(name: str, *shape: int) -> np.ndarray:
            return self.tensor(first.setdefault(name, initial(name, shape)))

        def forward(table: Any, *batch: Any) -> Any:
            return model.loss(self, lambda name, *_: table[name], *batch)

        # Tracing alone finds the parameters, and compiles nothing.
        jax.eval_shape(lambda *batch: model.loss(self, note, *batch), *model.batch(0))
        table = {name: self.tensor(first.pop(name)) for name in list(first)}
        if model.optimizer is None:
            compiled = jax.jit(forward)
            return lambda *batch: compiled(table, *batch)

        def update(state: Any, *batch: Any) -> Any:
            table, moments, count = state
            loss, gradients = jax.value_and_grad(forward)(table, *batch)
            for name, change in gradients.items():
                if moments:
                    mean = 0.9 * moments[name][0] + 0.1 * change
                    square = 0.999 * moments[name][1] + 0.001 * change**2
                    moments[name] = mean, square
                    change = (
                        mean
                        / (1 - 0.9**count)
                        / (self.core.sqrt(square / (1 - 0.999**count)) + 1e-8)
                    )
                table[name] -= LEARNING_RATE * change
            return (table, moments, count + 1 if moments else None), loss

        state: Any = (table, {}, None)
        if model.optimizer == "adam":
            state = (
                table,
                {name: (0 * x, 0 * x) for name, x in table.items()},
                self.core.float32(1),
            )
        compiled = jax.jit(update, donate_argnums=0)

        def train(*batch: Any) -> Any:
            nonlocal state
            state, loss = compiled(state, *batch)
            return loss

        return train


def _by_transforms(grad: Any, function: Any, x: Any) -> Any:
    def derivative(of: Any) -> Any:
        return grad(lambda x: of(x).sum())

    return function(x), derivative(derivative(function))(x)


FRAMEWORKS: dict[str, Any] = {"oarlock": Paddle, "paddle": Paddle, "torch": Torch, "jax": Jax}
