"""What optimizers and `Layer.to` need from inside a tensor. Traced code may not look there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.eager.core import basic, conversion, places, recorder, tape, views
from oarlock.eager.core.marks import prepares_state
from oarlock.eager.core.modes import forbid_tracing, no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike

__tracer_trusts__ = True


def gradient_of(x: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """Return ``x.grad`` and, if only some runs of a graph give it, the flag that says so."""
    gradient = None if x._edge is None else x._edge.grad
    if isinstance(gradient, tape.MaybeGradient):
        return gradient.value, gradient.present
    return x.grad, None


def replace_gradient(x: Tensor, value: Tensor, present: Tensor | None) -> None:
    """Set the gradient of `x`, with the flag that `gradient_of` gave."""
    value = basic.cast(value, x.dtype)
    old = x._own_edge().grad
    if present is None and isinstance(old, Tensor):
        views.assign(old, value)
        return
    gradient = value if present is None else tape.MaybeGradient(value, present)
    recorder.assign_field(x._own_edge(), "grad", gradient)


def initial_value(x: Tensor) -> Tensor:
    """Return the values to start other state from: in static mode, the startup program's."""
    return vars(x).get("_initial", x.detach)()


def new_state(
    owner: Tensor,
    role: str,
    fill: float | None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return an optimizer's state for `owner`: with no `fill`, a copy. It is float32 at least."""
    element = dtypes.as_dtype(dtype or dtypes.promote(owner.dtype, dtypes.float32))

    def initial() -> Tensor:
        if fill is None:
            return initial_value(owner).cast(element)
        return basic.full(owner.sizes if shape is None else shape, fill, element, owner._device)

    name = role if recorder.in_dynamic_mode() else f"{owner.name}_{role}_0"
    return recorder.create_state(initial, name)


@prepares_state
def prepare_states(
    optimizer: Any, parameters: Sequence[Tensor], settings: Mapping[str, object]
) -> None:
    """Have an optimizer make its state for these parameters, if it has none."""
    if not recorder.is_recording():
        for parameter in parameters:
            optimizer._state_of(parameter, settings)


def convert(x: Tensor, place: places.PlaceLike, dtype: DTypeLike | None) -> None:
    """Move `x` and its gradient to another device or dtype, keeping it the same object."""
    device = x._device if place is None else places.as_device(place)
    element = x.dtype if dtype is None else dtypes.as_dtype(dtype)
    if device is x._device and element is x.dtype:
        return
    forbid_tracing("Layer.to()")
    with no_grad():
        gradient = x.grad
        views.become(x, conversion.to_device(basic.cast(x, element), device))
        if gradient is not None:
            x.grad = conversion.to_device(gradient, device)
