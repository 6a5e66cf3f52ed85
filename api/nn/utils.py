"""Clipping gradients in place, flattening parameters, and weights computed from others."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from oarlock.eager.core import basic, recorder
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter_state
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import ParamAttr, Parameter
from oarlock.eager.ops.creation import zeros
from oarlock.eager.ops.joining import concat
from oarlock.eager.ops.norms import joint_norm
from oarlock.eager.publishing import publish
from oarlock.nn import convolution, dense
from oarlock.nn.normalization import by_spectral_norm, singular_vector_guesses

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Any]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    found = [(x, *parameter_state.gradient_of(x)) for x in listed]
    return [entry for entry in found if entry[1] is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    found = _gradients(parameters)
    if not found:
        return zeros([])
    with no_grad():
        total = joint_norm([gradient for _, gradient, _ in found], norm_type)
        if error_if_nonfinite:
            total = basic.check(
                total, total < math.inf, RuntimeError, "The gradients' norm is not finite."
            )
        scale = (max_norm / (total + 1e-6)).clip(max=1.0)
        for parameter, gradient, present in found:
            parameter_state.replace_gradient(parameter, gradient * scale, present)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clip each element of the gradients to ``[-clip_value, clip_value]``."""
    with no_grad():
        for parameter, gradient, present in _gradients(parameters):
            parameter_state.replace_gradient(
                parameter, gradient.clip(-clip_value, clip_value), present
            )


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """Return the values of all parameters as one new leaf vector."""
    vector = concat([x.detach().flatten() for x in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Undo `parameters_to_vector`."""
    listed = list(parameters)
    for parameter, part in zip(listed, vec.detach().split([x.size for x in listed])):
        parameter.set_value(part.reshape(parameter.shape))


def _new_parameter(
    layer: Layer, shape: Sequence[int], like: Tensor, values: Callable[[], Tensor]
) -> Parameter:
    # Through an initializer, which in static mode belongs to the startup program.
    attr = ParamAttr(initializer=lambda new: basic.store(new, values().reshape(shape)))
    return layer.create_parameter(shape, attr, like.dtype, device=like.place)


class _WeightNorm:
    """The hook that computes a weight from its magnitude and its direction."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def magnitude(self, weight: Tensor) -> Tensor:
        others = [axis for axis in range(weight.ndim) if axis != self.dim]
        squares = basic.widen(weight).square()
        squares = squares.sum(others, keepdim=True) if others else squares
        return (squares + 1e-12).sqrt()

    def __call__(self, layer: Layer, inputs: object = None) -> None:
        direction = getattr(layer, f"{self.name}_v")
        length = self.magnitude(direction)
        scale = getattr(layer, f"{self.name}_g").reshape(length.shape) / length
        # Not a buffer: it is made anew for each call.
        object.__setattr__(layer, self.name, basic.cast(direction * scale, direction.dtype))


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a direction, ``name_v``, and lengths along `dim`, ``name_g``."""
    weight = layer.add_parameter(f"{name}_v", layer._parameters.pop(name))
    # As in Paddle, -1 is no axis here: like None, it asks for one length in all.
    dim = None if dim == -1 else dim
    hook = _WeightNorm(name, None if dim is None else range(weight.ndim)[dim])
    shape = [] if dim is None else [weight.shape[dim]]
    lengths = _new_parameter(
        layer, shape, weight, lambda: hook.magnitude(parameter_state.initial_value(weight))
    )
    layer.add_parameter(f"{name}_g", lengths)
    layer.register_forward_pre_hook(hook)
    with no_grad():
        hook(layer)
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Undo `weight_norm`, keeping the weight's present value."""
    for handle, hook in layer._forward_pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(layer)
            handle.remove()
            del layer._parameters[f"{name}_g"], layer._parameters[f"{name}_v"]
            weight = getattr(layer, name)
            layer.add_parameter(name, _new_parameter(layer, weight.shape, weight, weight.detach))
            return layer
    raise ValueError(f"weight_norm was not applied to {name!r} of this layer.")


class _SpectralNorm:
    """The hook that divides a weight by its largest singular value."""

    def __init__(self, name: str, dim: int, iterations: int, eps: float) -> None:
        self.name, self.dim, self.iterations, self.eps = name, dim, iterations, eps

    def __call__(self, layer: Layer, inputs: object = None) -> None:
        original, u, v = [getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v")]

        def improved() -> Tensor:
            weight, new_u, new_v = by_spectral_norm(
                original, u, v, self.dim, self.iterations, self.eps
            )
            basic.store(u, new_u)
            basic.store(v, new_v)
            return weight

        def as_it_is() -> Tensor:
            return by_spectral_norm(original, u, v, self.dim, 0, self.eps)[0]

        if recorder.in_dynamic_mode():
            weight = improved() if layer.training else as_it_is()
        else:
            weight = recorder.by_training(layer.training, improved, as_it_is)
        object.__setattr__(layer, self.name, weight)


def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by its largest singular value, which each call in training estimates anew."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, but is {n_power_iterations}.")
    if dim is None:
        dim = int(isinstance(layer, (dense.Linear, convolution._Transposed)))
    weight = layer.add_parameter(f"{name}_orig", layer._parameters.pop(name))
    for part, guess in zip("uv", singular_vector_guesses(layer, weight.shape, dim, weight.dtype)):
        layer.register_buffer(f"{name}_{part}", guess)
    layer.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    object.__setattr__(layer, name, weight.detach().clone())
    return layer


publish(__name__)
