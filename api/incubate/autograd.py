"""Derivatives of functions, as opposed to those of tensors that are already computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.core.trees import listed
from oarlock.eager.publishing import publish

__all__ = ["Hessian", "Jacobian", "disable_prim", "enable_prim", "jvp", "prim_enabled", "vjp"]

_Tensors = Tensor | Sequence[Tensor]
_asked = {"prim": False}


def _separate(xs: _Tensors) -> list[Tensor]:
    """Return a tracked copy of each input, so that one given twice counts as two."""
    copies = [x.clone() for x in listed(xs)]
    for x in copies:
        x.stop_gradient = False
    return copies


def _pull_back(ys: Any, xs: list[Tensor], v: Any) -> list[Tensor]:
    found = paddle.grad(ys, xs, v, create_graph=True, allow_unused=True)
    return [paddle.zeros_like(x) if grad is None else grad for x, grad in zip(xs, found)]


def _like(results: list[Tensor], given: Any) -> Any:
    return results[0] if isinstance(given, Tensor) else tuple(results)


def vjp(func: Callable[..., Any], xs: _Tensors, v: _Tensors | None = None) -> tuple[Any, Any]:
    """Return ``func(*xs)``, and `v` times its Jacobian. By default `v` is all ones."""
    with paddle.enable_grad():
        inputs = _separate(xs)
        ys = func(*inputs)
        return ys, _like(_pull_back(ys, inputs, v), xs)


def jvp(func: Callable[..., Any], xs: _Tensors, v: _Tensors | None = None) -> tuple[Any, Any]:
    """Return ``func(*xs)``, and its Jacobian times `v`. By default `v` is all ones."""
    with paddle.enable_grad():
        inputs = _separate(xs)
        ys = func(*inputs)
        # A backward pass is linear in its seeds, so its own backward pass is the forward one.
        seeds = _separate([paddle.zeros_like(y) for y in listed(ys)])
        return ys, _like(_pull_back(_pull_back(ys, inputs, seeds), seeds, v), ys)


class Jacobian:
    """The matrix of derivatives of `func`'s flattened results by its flattened inputs. Index it.

    With `is_batched`, the first axis of everything counts independent samples.
    """

    def __init__(self, func: Callable[..., Any], xs: _Tensors, is_batched: bool = False) -> None:
        def flat(tensors: Any) -> Tensor:
            parts = [x.reshape([0, -1] if is_batched else [-1]) for x in listed(tensors)]
            return paddle.concat(parts, -1)

        with paddle.enable_grad():
            inputs = _separate(xs)
            rows = [flat(_pull_back(y, inputs, None)) for y in flat(func(*inputs)).unbind(-1)]
            self._matrix = paddle.stack(rows, -2)

    @property
    def shape(self) -> list[int]:
        """The numbers of samples, if it is batched, of results and of inputs."""
        return self._matrix.shape

    def __getitem__(self, indexes: Any) -> Tensor:
        return self._matrix[indexes]


class Hessian(Jacobian):
    """The second derivatives of a `func` that gives one number, or one for each sample."""

    def __init__(self, func: Callable[..., Any], xs: _Tensors, is_batched: bool = False) -> None:
        def gradient(*inputs: Tensor) -> list[Tensor]:
            y = func(*inputs)
            if y.size != (y.shape[0] if is_batched else 1):
                raise RuntimeError(
                    f"A Hessian is of one number, but func gave the shape {y.shape}."
                )
            return _pull_back(y, list(inputs), None)

        super().__init__(gradient, xs, is_batched)


def enable_prim() -> None:
    """Ask that gradients be made of primitives, to any order. In Oarlock they always are."""
    _asked["prim"] = True


def disable_prim() -> None:
    """Take back `enable_prim`. No result changes."""
    _asked["prim"] = False


def prim_enabled() -> bool:
    """Return whether `enable_prim` is in force."""
    return _asked["prim"]


publish(__name__)
