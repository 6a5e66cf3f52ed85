"""Operations along axes: reductions, running totals, softmax and sorting."""

from __future__ import annotations

from collections.abc import Callable

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation.table import Ints, Size, rule
from oarlock.ir.dtypes import DType
from oarlock.nn import functional as F


def _reduction(name: str, function: Callable[..., Tensor]) -> None:
    @rule(name, old=f"reduce_{name}: X dim keepdim=keep_dim dtype=out_dtype")
    def reduce(
        x: Tensor,
        axis: Ints | None,
        keepdim: bool = False,
        reduce_all: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        x = x if dtype is None else x.astype(dtype)
        return function(x, None if reduce_all else axis or None, keepdim=keepdim)


for _name in ("sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any"):
    _reduction(_name, getattr(paddle, _name))


@rule("mean_all", old="mean")
def _mean_all(x: Tensor) -> Tensor:
    return x.mean()


@rule("logsumexp", old="logsumexp")
def _logsumexp(x: Tensor, axis: Ints, keepdim: bool = False, reduce_all: bool = False) -> Tensor:
    return x.logsumexp(None if reduce_all else axis or None, keepdim)


@rule("p_norm", old="p_norm")
def _p_norm(x: Tensor, porder: float, axis: int, keepdim: bool, asvector: bool = False) -> Tensor:
    return paddle.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


@rule("frobenius_norm", old="frobenius_norm: X dim")
def _frobenius(x: Tensor, axis: Ints, keep_dim: bool = False, reduce_all: bool = False) -> Tensor:
    return x.square().sum(None if reduce_all else axis or None, keepdim=keep_dim).sqrt()


@rule("norm", old="norm")
def _normalise(x: Tensor, axis: int, epsilon: float) -> Tensor:
    return x / (x.square().sum(axis, keepdim=True) + epsilon).sqrt()


def _position(name: str, old: str, function: Callable[..., Tensor]) -> None:
    @rule(name, old=old)
    def find(
        x: Tensor,
        axis: int,
        keepdims: bool = False,
        flatten: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        return function(x, None if flatten else axis, keepdims, dtype or "int64")


_position("argmax", "arg_max", paddle.argmax)
_position("argmin", "arg_min", paddle.argmin)


@rule("cumsum", old="cumsum")
def _cumsum(
    x: Tensor, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    x = x.flatten() if flatten else x
    x = x.flip(axis) if reverse else x
    if exclusive:
        first = paddle.zeros_like(x.slice([axis], [0], [1]))
        x = paddle.concat([first, x.slice([axis], [0], [-1])], axis)
    total = x.cumsum(axis).astype(x.dtype)
    return total.flip(axis) if reverse else total


@rule("cumprod", old="cumprod")
def _cumprod(x: Tensor, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    if exclusive or reverse:
        raise NotImplementedError("it is exclusive or reversed")
    return x.cumprod(dim)


@rule("cummax")
def _cummax(x: Tensor, axis: int, dtype: DType) -> tuple[Tensor, ...]:
    return tuple(paddle.cummax(x, axis, dtype))


@rule("cummin")
def _cummin(x: Tensor, axis: int, dtype: DType) -> tuple[Tensor, ...]:
    return tuple(paddle.cummin(x, axis, dtype))


@rule("trace", old="trace: Input")
def _trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return paddle.trace(x, offset, axis1, axis2)


@rule("dist", old="dist: X Y")
def _dist(x: Tensor, y: Tensor, p: float = 2) -> Tensor:
    return paddle.dist(x, y, p)


@rule("bincount", old="bincount: X Weights minlength")
def _bincount(x: Tensor, weights: Tensor | None, minlength: int = 0) -> Tensor:
    return paddle.bincount(x, weights, minlength)


@rule("softmax", old="softmax")
def _softmax(x: Tensor, axis: int = -1) -> Tensor:
    return F.softmax(x, axis)


@rule("log_softmax", old="log_softmax")
def _log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return F.log_softmax(x, axis)


@rule("topk", old="top_k_v2 top_k: X K|k -> Out Indices")
def _topk(x: Tensor, k: Size, axis: int = -1, largest: bool = True) -> tuple[Tensor, ...]:
    return tuple(x.topk(k, axis, largest))


@rule("argsort", old="argsort: X -> Out Indices")
def _argsort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    order = x.argsort(axis, descending, stable=True)
    return x.take_along_axis(order, axis), order


@rule("searchsorted", old="searchsorted: SortedSequence Values")
def _searchsorted(
    x: Tensor, values: Tensor, out_int32: bool = False, right: bool = False
) -> Tensor:
    return paddle.searchsorted(x, values, out_int32, right)


@rule("unique", old="unique: X -> Out Indices Index Counts")
def _unique(x: Tensor, axis: Ints, dtype: DType, is_sorted: bool = True) -> tuple[Tensor, ...]:
    if not is_sorted:
        raise NotImplementedError("it keeps the order of first appearance")
    return tuple(paddle.unique(x, True, True, True, axis[0] if axis else None, dtype))
