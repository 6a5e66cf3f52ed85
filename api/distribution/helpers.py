"""Steps that many distributions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.core import basic
from oarlock.eager.nn_ops.activations import log_sigmoid
from oarlock.eager.ops.special import call_special

Shape = Sequence[int]
# A tensor, a number, an array or a list.
Values = Any


def parameters(*given: Values) -> list[Tensor]:
    """Return inexact tensors. Those given stay themselves, so that training them has its effect."""
    like = [x for x in given if isinstance(x, Tensor) and x.dtype.is_differentiable]
    is_wide = any(isinstance(x, np.ndarray) and x.dtype in ("float64", "complex128") for x in given)
    dtype = like[0].real().dtype if like else "float64" if is_wide else paddle.get_default_dtype()
    made, place = [], like[0].place if like else None
    for x in given:
        if not isinstance(x, Tensor) or not x.dtype.is_differentiable:
            x = paddle.to_tensor(x, None if _is_complex(x) else dtype, place)
        made.append(x)
    shape = joint_shape(*made)
    return [new if new is old else new.expand(shape) for new, old in zip(made, given)]


def _is_complex(x: Values) -> bool:
    return isinstance(x, complex) or (isinstance(x, (list, np.ndarray)) and np.iscomplexobj(x))


def joint_shape(*tensors: Tensor) -> tuple[int, ...]:
    """Return the shape that the tensors broadcast to."""
    return tuple(paddle.broadcast_tensors([x.detach() for x in tensors])[0].shape)


def as_like(value: Values, like: Tensor) -> Tensor:
    """Return `value` as a tensor of the dtype of `like`."""
    if isinstance(value, Tensor):
        return value.astype(like.dtype)
    return paddle.to_tensor(value, like.dtype, like.place)


def checked(x: Tensor, ok: Tensor, message: str) -> Tensor:
    """Return `x`, but raise `ValueError` unless all of `ok` holds. A graph checks as it runs."""
    basic.check(x.detach(), ok, ValueError, message)
    return x


def uniform(shape: Shape, like: Tensor, seed: int = 0) -> Tensor:
    """Return draws from (0, 1), whose logarithm and whose complement's are finite."""
    draws = paddle.uniform(list(shape), like.dtype, seed=seed, device=like.place)
    return draws.clip(paddle.finfo(like.dtype).eps / 4)


def normal(shape: Shape, like: Tensor) -> Tensor:
    """Return standard normal draws."""
    return paddle.randn(list(shape), like.dtype, device=like.place)


def gamma(concentration: Tensor) -> Tensor:
    """Return standard gamma draws, which move with `concentration` at a fixed quantile."""
    exact = concentration.detach().astype("float64")
    quantiles = uniform(exact.shape, exact)
    draws = call_special("gammaincinv", exact, quantiles)
    if paddle.is_grad_enabled() and not concentration.stop_gradient:
        # The derivative has no closed form. In float64 this difference has about nine digits.
        step = 1e-6 * exact
        above, below = [call_special("gammaincinv", exact + s, quantiles) for s in (step, -step)]
        draws = draws + (concentration.astype("float64") - exact) * (above - below) / (2 * step)
    return draws.astype(concentration.dtype).clip(paddle.finfo(concentration.dtype).tiny)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """Return ``x * log(y)``, which is 0 where both are."""
    return x * paddle.where((x == 0) & (y == 0), 1.0, y).log()


def softplus(x: Tensor) -> Tensor:
    """Return ``log(1 + exp(x))``."""
    return -log_sigmoid(-x)


def sum_last(x: Tensor, count: int) -> Tensor:
    """Return `x` summed over its last `count` axes."""
    return x.sum(list(range(-count, 0))) if count > 0 else x


def log_beta(concentration: Tensor) -> Tensor:
    """Return the logarithm of the multivariate beta function, along the last axis."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()
