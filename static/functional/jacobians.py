"""Whole matrices of derivatives of tensors that are already computed."""

from __future__ import annotations

from typing import Any

from oarlock.eager.autodiff import interface
from oarlock.eager.core import basic, handles
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import joining
from oarlock.ir import sizes
from oarlock.ir.sizes import differ, show_shape
from oarlock.static.functional.derivatives import matrices

__tracer_trusts__ = True

# For so few rows, a pass for each costs less than batching does, above all in a higher derivative.
_MOST_SEPARATE_PASSES = 4


def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """Return the derivative of each element of `ys` by each of `xs`, as a differentiable matrix.

    With ``batch_axis=0`` there is one matrix for each sample. Sequences give nested tuples.
    """
    if batch_axis not in (None, 0):
        raise ValueError(f"batch_axis must be None or 0, not {batch_axis}.")
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if not isinstance(xs, Tensor):
        return tuple(jacobian(ys, x, batch_axis) for x in xs)
    lead = int(batch_axis is not None)
    if not all(lead <= tensor.ndim <= lead + 1 for tensor in (ys, xs)):
        raise ValueError(
            "Apart from the batch axis, ys and xs must have at most one axis, but their shapes are "
            f"{show_shape(ys.sizes)} and {show_shape(xs.sizes)}."
        )
    with ModeContext("grad_enabled", True):
        rows = _rows(ys if ys.ndim > lead else ys[..., None], xs)
        matrix = rows if xs.ndim > lead else rows[..., None]
        matrix = basic.transpose(matrix, (1, 0, 2)) if lead else matrix
        # As in Paddle, a missing axis counts as 1 only beside a batch axis and one that is there.
        if lead and ys.ndim + xs.ndim > 2:
            return matrix
        return basic.reshape(matrix, ys.sizes + xs.sizes[lead:])


def _rows(ys: Tensor, x: Tensor) -> Tensor:
    """Return the gradient for each position along the last axis of `ys`, stacked."""
    count = ys.sizes[-1]
    if isinstance(count, int) and 0 < count <= _MOST_SEPARATE_PASSES:
        return joining.stack([_gradient(y, x) for y in joining.unbind(ys, ys.ndim - 1)])
    like = basic.full((count,), 0, ys.dtype, handles.device(ys))
    return matrices(lambda row: [_gradient(ys, x, basic.broadcast(row[0], ys.sizes))], [like])[0][0]


def _gradient(y: Tensor, x: Tensor, seed: Tensor | None = None) -> Tensor:
    (gradient,) = interface.grad(y, x, seed, create_graph=True, allow_unused=True)
    return basic.full_like(x, 0) if gradient is None else gradient


def hessian(ys: Tensor, xs: Any, batch_axis: int | None = None) -> Any:
    """Return the second derivatives of one number, or of one for each sample, by `xs`."""
    if differ(sizes.numel(ys.sizes[batch_axis is not None :]), 1):
        raise ValueError(f"hessian needs one number for each sample, not {show_shape(ys.sizes)}.")
    slopes = _gradient(ys, xs) if isinstance(xs, Tensor) else [_gradient(ys, x) for x in xs]
    return jacobian(slopes, xs, batch_axis)
