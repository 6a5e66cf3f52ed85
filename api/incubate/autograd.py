"""Derivatives of functions, as opposed to those of tensors that are already computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor, func as transforms
from oarlock.eager.core.trees import listed
from oarlock.eager.publishing import publish

__all__ = ["Hessian", "Jacobian", "disable_prim", "enable_prim", "jvp", "prim_enabled", "vjp"]

_Tensors = Tensor | Sequence[Tensor]
_asked = {"prim": False}


def _like(results: Sequence[Tensor], given: object) -> _Tensors:
    return results[0] if isinstance(given, Tensor) else tuple(results)


def _tracked(xs: _Tensors) -> list[Tensor]:
    """Return inputs whose derivatives have a history, as Paddle's always do."""
    copies = [x.clone() for x in listed(xs)]
    for x in copies:
        x.stop_gradient = False
    return copies


def _or_ones(v: _Tensors | None, like: _Tensors) -> list[Tensor]:
    return [paddle.ones_like(x) for x in listed(like)] if v is None else listed(v)


def vjp(func: Callable[..., Any], xs: _Tensors, v: _Tensors | None = None) -> tuple[Any, Any]:
    """Return ``func(*xs)``, and `v` times its Jacobian. By default `v` is all ones."""
    ys, pull = transforms.vjp(func, *_tracked(xs))
    return ys, _like(pull(_like(_or_ones(v, ys), ys)), xs)


def jvp(func: Callable[..., Any], xs: _Tensors, v: _Tensors | None = None) -> tuple[Any, Any]:
    """Return ``func(*xs)``, and its Jacobian times `v`. By default `v` is all ones."""
    ys, changes = transforms.jvp(func, _tracked(xs), _or_ones(v, xs))
    return ys, _like(listed(changes), ys)


class Jacobian:
    """The matrix of derivatives of `func`'s flattened results by its flattened inputs. Index it.

    With `is_batched`, the first axis of everything counts independent samples.
    """

    def __init__(self, func: Callable[..., Any], xs: _Tensors, is_batched: bool = False) -> None:
        def flat(tensors: _Tensors, lead: int) -> Tensor:
            return paddle.concat([x.reshape([*x.shape[:lead], -1]) for x in listed(tensors)], -1)

        def results(inputs: list[Tensor]) -> Tensor:
            ys = flat(func(*inputs), int(is_batched))
            # No sample depends on another's inputs, so their sum has the derivatives of all.
            return ys.sum(0) if is_batched else ys

        matrix = flat(transforms.jacrev(results)(_tracked(xs)), 1 + is_batched)
        self._matrix = matrix.transpose([1, 0, 2]) if is_batched else matrix

    @property
    def shape(self) -> list[int]:
        """The numbers of samples, if it is batched, of results and of inputs."""
        return self._matrix.shape

    def __getitem__(self, indexes: object) -> Tensor:
        return self._matrix[indexes]


class Hessian(Jacobian):
    """The second derivatives of a `func` that gives one number, or one for each sample."""

    def __init__(self, func: Callable[..., Any], xs: _Tensors, is_batched: bool = False) -> None:
        def total(inputs: tuple[Tensor, ...]) -> Tensor:
            y = func(*inputs)
            if y.size != (y.shape[0] if is_batched else 1):
                raise RuntimeError(
                    f"A Hessian is of one number, but func gave the shape {y.shape}."
                )
            return y.sum()

        super().__init__(lambda *inputs: transforms.grad(total)(inputs), xs, is_batched)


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
