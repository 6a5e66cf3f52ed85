"""Random tensors. Each takes a number of draws that depends only on its shape."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

from oarlock.eager.core import basic, conversion, generator, operands
from oarlock.eager.core.basic import widen
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.operands import Operand, as_shape, as_size
from oarlock.eager.core.places import PlaceLike, as_device
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, ordering, reduction, trigonometry
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import ShapeLike, as_dtype_or, loose_sizes, pick
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p, shape_rules
from oarlock.ir.dtypes import DType, DTypeLike
from oarlock.ir.sizes import Shape

__tracer_trusts__ = True
__all__ = [
    "bernoulli", "gaussian", "log_normal", "multinomial", "normal", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "standard_normal", "top_p_sampling",
    "uniform",
]  # fmt: skip


def _float_dtype(dtype: DTypeLike | None) -> DType:
    dtype = as_dtype_or(dtype, defaults.dtype)
    if dtype.kind != "float":
        raise TypeError(f"These random numbers need a floating-point dtype, not {dtype.name}.")
    return dtype


def _open_uniform(
    shape: Shape, device: Device, dtype: DType = dtypes.float64, seed: int = 0
) -> Tensor:
    """Return draws from (0, 1], whose logarithm is finite."""
    return 1 - generator.random_uniform(shape, dtype, device, seed)


def quantiles(like: Tensor) -> Tensor:
    """Return draws from (0, 1), at which the inverse of a distribution function is finite."""
    dtype = dtypes.promote(like.dtype, dtypes.float32)
    # A draw of 0 stands for the first step of the grid, so it becomes the middle of that step.
    least = 2.0**-54 if dtype is dtypes.float64 else 2.0**-25
    return generator.random_uniform(like.sizes, dtype, like._device).clip(min=least)


@loose_sizes(0)
def rand(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return uniform draws from [0, 1)."""
    return generator.random_uniform(as_shape(shape), _float_dtype(dtype), as_device(device))


def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike = None,
) -> Tensor:
    """Return uniform draws from [0, 1), in a tensor like `input`."""
    return rand(input.sizes, as_dtype_or(dtype, input.dtype), device=device or input._device)


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    min: Operand = 0.0,
    max: Operand = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return uniform draws between `min` and `max`. A nonzero `seed` always gives the same."""
    draws = generator.random_uniform(as_shape(shape), _float_dtype(dtype), as_device(device), seed)
    return basic.cast(widen(draws) * (max - min) + min, draws.dtype)


@loose_sizes(0)
def randn(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return draws from the standard normal distribution."""
    return _normal(as_shape(shape), as_dtype_or(dtype, defaults.dtype), as_device(device))


def _normal(shape: Shape, dtype: DType, device: Device, seed: int = 0) -> Tensor:
    if dtype.kind == "complex":
        part = dtypes.real_dtype(dtype)
        real, imag = (_normal(shape, part, device, seed and 2 * seed + i) for i in range(2))
        return (real + imag * 1j) * math.sqrt(0.5)
    # The Box-Muller transform.
    wide = dtypes.promote(_float_dtype(dtype), dtypes.float32)
    radius = elementwise.sqrt(elementwise.log(_open_uniform(shape, device, wide, seed)) * -2)
    angle = generator.random_uniform(shape, wide, device, -seed) * math.tau
    return basic.cast(radius * trigonometry.cos(angle), dtype)


standard_normal = randn


def randn_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike = None
) -> Tensor:
    """Return standard normal draws, in a tensor like `x`."""
    return randn(x.sizes, as_dtype_or(dtype, x.dtype), device=device or x._device)


def normal(
    mean: Operand = 0.0, std: Operand = 1.0, shape: ShapeLike | None = None, name: str | None = None
) -> Tensor:
    """Return normal draws: of `shape`, or of the shape of `mean` and `std` if they are tensors."""
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    if tensors:
        shape = shape_rules.broadcast_shapes(*(value.sizes for value in tensors))
        return randn(shape, tensors[0].dtype, device=tensors[0]._device) * std + mean
    if shape is None:
        raise TypeError("normal needs a shape, unless mean or std is a tensor.")
    dtype = operands.default_dtype("complex" if isinstance(mean, complex) else "float")
    return randn(as_shape(shape), dtype) * std + mean


def log_normal(
    mean: Operand = 1.0, std: Operand = 2.0, shape: ShapeLike | None = None, name: str | None = None
) -> Tensor:
    """Return draws whose logarithm is `normal`."""
    return elementwise.exp(normal(mean, std, shape))


def randint(
    low: Any = 0,
    high: Any = None,
    shape: ShapeLike = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return uniform integers from ``[low, high)``, or from ``[0, low)``."""
    low, high = (0, low) if high is None else (low, high)
    bits = generator.random_bits(as_shape(shape), as_device(device)) & (2**63 - 1)
    span = conversion.as_tensor(high - low, bits._device, dtypes.int64)
    message = "randint needs low < high."
    if type(low) is not int or type(high) is not int:
        span = basic.check(span, span > 0, ValueError, message)
    elif low >= high:
        raise ValueError(message)
    return basic.cast(apply(p.remainder, bits, span) + low, as_dtype_or(dtype, dtypes.int64))


def randint_like(
    x: Tensor,
    low: SupportsIndex = 0,
    high: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return uniform integers, in a tensor like `x`."""
    return randint(low, high, x.sizes, as_dtype_or(dtype, x.dtype), device=x._device)


def randperm(
    n: SupportsIndex,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    device: PlaceLike = None,
) -> Tensor:
    """Return the numbers below `n` in random order."""
    keys = generator.random_bits((as_size(n),), as_device(device))
    return basic.cast(ordering.argsort(keys), dtypes.as_dtype(dtype))


def bernoulli(x: Tensor, p: Operand = None, name: str | None = None) -> Tensor:
    """Return 1 with the probabilities `x`, or `p` if it is given, and otherwise 0."""
    draws = generator.random_uniform(x.sizes, dtypes.promote(x.dtype, dtypes.float32), x._device)
    chance = conversion.as_tensor(x if p is None else p, x._device, draws.dtype)
    chance = basic.check(
        chance, (chance >= 0) & (chance <= 1), ValueError, "Probabilities must lie in [0, 1]."
    )
    return basic.cast(draws < chance, x.dtype)


def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None
) -> Tensor:
    """Return positions along the last axis, drawn in proportion to the weights `x`."""
    weights = basic.cast(x.detach(), dtypes.float64)
    possible = reduction.count_nonzero(weights, -1, keepdim=True)
    weights = basic.check(
        weights,
        (weights >= 0) & (possible >= (1 if replacement else num_samples)),
        ValueError,
        "multinomial needs weights that are not negative, and enough that are positive.",
    )
    if replacement:
        bounds = apply(p.cumsum, weights, axis=x.ndim - 1)
        draws = _open_uniform((*x.sizes[:-1], num_samples), x._device)
        return ordering.searchsorted(bounds, draws * bounds[..., -1:])
    # A race of exponential clocks, each running at its weight.
    speeds = weights / (2.0**-54 - elementwise.log(_open_uniform(x.sizes, x._device)))
    if num_samples == 1:
        return reduction.argmax(speeds, -1, keepdim=True)
    return ordering.topk(speeds, num_samples).indices


def gaussian(
    shape: ShapeLike,
    mean: Operand = 0.0,
    std: Operand = 1.0,
    seed: int = 0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return normal draws of a chosen dtype. A nonzero `seed` always gives the same."""
    draws = _normal(as_shape(shape), as_dtype_or(dtype, defaults.dtype), defaults.device, seed)
    return basic.cast(widen(draws) * std + mean, draws.dtype)


def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draw from each row of probabilities, among the likeliest that together reach its `ps`.

    Those below `threshold` are left out too. Return the chosen probabilities and positions, as
    columns; with `return_top`, also the `k` largest and theirs.
    """
    if topp_seed is not None or mode != "truncated":
        raise NotImplementedError("top_p_sampling takes one `seed`, and only mode='truncated'.")
    order = apply(p.argsort, x, axis=1, descending=True)
    ranked = pick(widen(x.detach()), order, 1)
    is_kept = apply(p.cumsum, ranked, axis=1) - ranked < ps.reshape([-1, 1])
    if threshold is not None:
        is_kept = is_kept & (ranked >= threshold.reshape([-1, 1]))
    is_kept = is_kept | (basic.iota(x.sizes[1], x._device) == 0)
    totals = apply(p.cumsum, select(is_kept, ranked, 0), axis=1)
    draws = generator.random_uniform((x.sizes[0], 1), totals.dtype, x._device, seed + 1)
    passed = (is_kept & (totals <= draws * totals[:, -1:])).sum(1, keepdim=True)
    ids = pick(order, passed.minimum(is_kept.sum(1, keepdim=True) - 1), 1)
    top = (pick(x, order[:, :k], 1), order[:, :k]) if return_top else ()
    return pick(x, ids, 1), ids, *top
