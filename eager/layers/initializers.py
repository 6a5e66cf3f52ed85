"""Initializers: callables that fill a tensor in place."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.eager.core import basic, conversion, generator, views
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType

__tracer_trusts__ = True
__all__ = [
    "Assign", "Bilinear", "Constant", "Dirac", "Initializer", "KaimingNormal", "KaimingUniform",
    "Normal", "Orthogonal", "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform",
    "calculate_gain", "set_global_initializer",
]  # fmt: skip


class Initializer:
    """The base of initializers. A subclass overrides `forward` to fill the tensor in place."""

    def __call__(self, param: Tensor, block: object = None) -> None:
        with no_grad():
            self.forward(param, block)

    def forward(self, param: Tensor, block: object = None) -> None:
        """Fill `param`."""
        views.assign(param, basic.cast(self._values(param), param.dtype))

    def _values(self, like: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward(param, block).")


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    dtype = dtypes.float64 if like.dtype is dtypes.float64 else dtypes.float32
    return generator.random_uniform(like.sizes, dtype, like._device) * (high - low) + low


def _normal(like: Tensor) -> Tensor:
    return basic.full_like(like, 0).astype(dtypes.promote(like.dtype, dtypes.float32)).normal_()


def _fans(like: Tensor) -> tuple[int, int]:
    shape = like.shape
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class Constant(Initializer):
    """Fills with one number."""

    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def _values(self, like: Tensor) -> Tensor:
        return basic.full_like(like, np.asarray(self._value).item())


class Assign(Initializer):
    """Fills with the values of an array, a list or a tensor. The parameter takes its shape."""

    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        self._value = np.array(value)

    def forward(self, param: Tensor, block: object = None) -> None:
        values = basic.cast(conversion.as_tensor(self._value, param._device), param.dtype)
        (views.assign if values.sizes == param.sizes else views.become)(param, values)


class Uniform(Initializer):
    """Draws uniformly from ``[low, high)``."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self._low, self._high = low, high

    def _values(self, like: Tensor) -> Tensor:
        return _uniform(like, self._low, self._high)


class Normal(Initializer):
    """Draws from a normal distribution."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def _values(self, like: Tensor) -> Tensor:
        return _normal(like) * self._std + self._mean


class TruncatedNormal(Initializer):
    """Draws from the part of a normal distribution that lies in ``[a, b]``."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        self._mean, self._std, self._bounds = mean, std, (a, b)

    def _values(self, like: Tensor) -> Tensor:
        scale = self._std * math.sqrt(2)
        low, high = (math.erf((bound - self._mean) / scale) for bound in self._bounds)
        # Keep clear of -1 and 1, whose inverses are infinite.
        draws = _uniform(like, low, high).clip(-1 + 1e-7, 1 - 1e-7)
        return (draws.erfinv() * scale + self._mean).clip(*self._bounds)


class _FanScaled(Initializer):
    """Draws around zero, with a spread that depends on the shape."""

    _is_uniform = False

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def _values(self, like: Tensor) -> Tensor:
        deviation = self._deviation(*(max(fan, 1) for fan in _fans(like)))
        limit = math.sqrt(3) * deviation
        return _uniform(like, -limit, limit) if self._is_uniform else _normal(like) * deviation


class XavierNormal(_FanScaled):
    """Normal draws of variance ``2 * gain**2 / (fan_in + fan_out)``."""

    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        return self._gain * math.sqrt(2 / ((self._fan_in or fan_in) + (self._fan_out or fan_out)))


class XavierUniform(XavierNormal):
    """Uniform draws with the variance of `XavierNormal`."""

    _is_uniform = True


class KaimingNormal(_FanScaled):
    """Normal draws of variance ``gain**2 / fan``, with the gain of `nonlinearity`."""

    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
        self._fan, self._mode = fan_in, mode
        self._gain = calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        return self._gain / math.sqrt(self._fan or (fan_in if self._mode == "fan_in" else fan_out))


class KaimingUniform(KaimingNormal):
    """Uniform draws with the variance of `KaimingNormal`."""

    _is_uniform = True


class Orthogonal(Initializer):
    """Fills with a random matrix whose rows, or columns if they are fewer, are orthonormal."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, like: Tensor) -> Tensor:
        if like.ndim < 2:
            raise ValueError("Orthogonal needs a tensor with at least two axes.")
        draws = _normal(like).flatten(1)
        is_wide = draws.shape[0] < draws.shape[1]
        q, r = (draws.T if is_wide else draws).qr()
        # Fixing the signs makes every orthogonal matrix equally likely.
        q = q * r.diagonal().sign()
        return basic.reshape(q.T if is_wide else q, like.sizes) * self._gain


class Dirac(Initializer):
    """Fills a convolution's weight so that each group passes its channels through."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self._groups = groups

    def _values(self, like: Tensor) -> Tensor:
        if like.ndim not in (3, 4, 5) or like.shape[0] % self._groups:
            raise ValueError("Dirac needs a convolution's weight, whose outputs the groups divide.")
        outputs, inputs, *window = like.shape
        values, per_group = np.zeros(like.shape, np.float32), outputs // self._groups
        for output in range(outputs):
            if output % per_group < inputs:
                values[(output, output % per_group, *(size // 2 for size in window))] = 1
        return conversion.as_tensor(values, like._device)


class Bilinear(Initializer):
    """Fills the weight of a transposed 2-D convolution so that it upsamples bilinearly."""

    def _values(self, like: Tensor) -> Tensor:
        if like.ndim != 4 or like.shape[2] != like.shape[3]:
            raise ValueError("Bilinear needs a weight of shape [inputs, outputs, size, size].")
        factor = (like.shape[3] + 1) // 2
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        ramp = 1 - abs(np.arange(like.shape[3]) / factor - centre)
        return basic.broadcast(conversion.as_tensor(np.outer(ramp, ramp), like._device), like.sizes)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that keeps variance steady through `nonlinearity`."""
    slope = 0.01 if param is None else param
    convolutions = [f"conv{rank}d{kind}" for rank in "123" for kind in ("", "_transpose")]
    gains: dict[str, float] = dict.fromkeys(["sigmoid", "linear", *convolutions], 1)
    gains.update(tanh=5 / 3, relu=math.sqrt(2), selu=3 / 4)
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"There is no gain for {nonlinearity!r}. Use one of: {', '.join(gains)}.")
    return gains[nonlinearity]


# Keyed by whether the parameter is a bias.
_global_initializers: dict[bool, Initializer | None] = {}


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Override the defaults of every layer made from now on. None gives them back."""
    _global_initializers.update({False: weight_init, True: bias_init})


def choose(default: Callable[..., Any] | None, is_bias: bool, dtype: DType) -> Callable[..., Any]:
    """Return the initializer of a parameter whose `ParamAttr` names none."""
    fallback = Constant() if is_bias or dtype.kind != "float" else XavierUniform()
    return _global_initializers.get(is_bias) or default or fallback
