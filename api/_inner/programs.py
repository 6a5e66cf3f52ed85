"""Static mode's older layers, and hints to Paddle's converter and scheduler."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import oarlock as paddle
from oarlock import Tensor, nn

__all__ = ["fp16_guard", "ignore_module", "name_scope", "spectral_norm", "static_pylayer"]


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """Do nothing: no module's source is rewritten, so none needs to be spared."""


def name_scope(prefix: str | None = None) -> contextlib.nullcontext[None]:
    """Return a context that does nothing: a node is shown with its line and its layer instead."""
    return contextlib.nullcontext()


def fp16_guard() -> contextlib.nullcontext[None]:
    """Return a context that does nothing. In Paddle too, only `static.amp.decorate` reads it."""
    return contextlib.nullcontext()


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """Return `weight` through a new `nn.SpectralNorm`."""
    return nn.SpectralNorm(weight.shape, dim, power_iters, eps, weight.dtype)(weight)


class _Custom(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any,
        forward_fn: Callable[..., object],
        backward_fn: Callable[..., object],
        *inputs: Tensor,
    ) -> Any:
        ctx.backward_fn = backward_fn
        return forward_fn(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return ctx.backward_fn(*grads)


def static_pylayer(
    forward_fn: Callable[..., object],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """Return ``forward_fn(*inputs)``, whose gradients `backward_fn` gives, if there is one."""
    if backward_fn is not None:
        return _Custom.apply(forward_fn, backward_fn, *inputs)
    with paddle.no_grad():
        return forward_fn(*inputs)
