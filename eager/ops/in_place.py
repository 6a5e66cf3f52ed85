"""The forms with a trailing underscore, which write their result to their first argument."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from oarlock.eager.core import basic, conversion, views
from oarlock.eager.core.operands import Operand
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, sampling, trigonometry
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.public import write_out

__tracer_trusts__ = True
__all__ = [
    "bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "uniform_",
    "where_",
]  # fmt: skip


_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def keeping_shape(plain: _Function) -> _Function:
    """Return the in-place form of a function whose result has its first argument's shape."""
    return cast(_Function, _in_place(plain, _overwrite))


def changing_type(plain: _Function) -> _Function:
    """Return the in-place form of a function that may give another shape or dtype."""
    return cast(_Function, _in_place(plain, _replace))


def _in_place(
    plain: Callable[..., Tensor], finish: Callable[[Tensor, Tensor], Tensor]
) -> Callable[..., Tensor]:
    first = inspect.unwrap(plain).__code__.co_varnames[0]

    @functools.wraps(plain)
    def function(*args: Any, **kwargs: Any) -> Tensor:
        return finish(args[0] if args else kwargs[first], plain(*args, **kwargs))

    function.__name__ = function.__qualname__ = f"{plain.__name__}_"
    function.__doc__ = f"Do `{plain.__name__}` in place, and return the first argument."
    return function


def _overwrite(x: Tensor, new: Tensor) -> Tensor:
    return views.overwrite(x, basic.cast(new, x.dtype) if new.dtype.kind == x.dtype.kind else new)


def _replace(x: Tensor, new: Tensor) -> Tensor:
    return views.become(x, new) if new._storage is x._storage else write_out(new, x)


def where_(condition: Tensor, x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """Put `y` in `x` where `condition` is false, and return `x`."""
    return _overwrite(x, select(condition, x, y))


def fill(x: Tensor, values: Tensor) -> Tensor:
    """Give `x` values that owe nothing to its own, and return it. A leaf stays as it is."""
    values = basic.cast(values.detach(), x.dtype)
    if x.is_leaf:
        views.assign(x, values)
        return x
    return views.overwrite(x, values)


def uniform_(
    x: Tensor, min: Operand = 0.0, max: Operand = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` with uniform draws between `min` and `max`."""
    return fill(x, sampling.uniform(x.sizes, x.dtype, min, max, seed, device=x._device))


def normal_(x: Tensor, mean: Operand = 0.0, std: Operand = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with normal draws."""
    return fill(x, sampling.randn_like(x) * std + mean)


def log_normal_(
    x: Tensor, mean: Operand = 1.0, std: Operand = 2.0, name: str | None = None
) -> Tensor:
    """Fill `x` with draws whose logarithm is normal."""
    return fill(x, elementwise.exp(sampling.randn_like(x) * std + mean))


def bernoulli_(x: Tensor, p: Operand = 0.5, name: str | None = None) -> Tensor:
    """Fill `x` with 1 with probability `p`, and otherwise 0."""
    return fill(x, sampling.quantiles(x) < p)


def exponential_(x: Tensor, lam: Operand = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with exponential draws of rate `lam`."""
    return fill(x, -elementwise.log1p(-sampling.quantiles(x)) / lam)


def cauchy_(x: Tensor, loc: Operand = 0, scale: Operand = 1, name: str | None = None) -> Tensor:
    """Fill `x` with Cauchy draws."""
    return fill(x, trigonometry.tan((sampling.quantiles(x) - 0.5) * math.pi) * scale + loc)


def geometric_(x: Tensor, probs: Operand, name: str | None = None) -> Tensor:
    """Fill `x` with the number of trials up to a first success of probability `probs`."""
    failure = elementwise.log1p(-conversion.as_tensor(probs, x._device))
    return fill(x, elementwise.floor(elementwise.log1p(-sampling.quantiles(x)) / failure) + 1)
