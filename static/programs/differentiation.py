"""Gradients in static mode: the eager backward pass, recorded into the program."""

from __future__ import annotations

from collections.abc import Iterable

from oarlock.eager.autodiff import interface
from oarlock.eager.autodiff.backward import gradient_value
from oarlock.eager.core import basic
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import helpers
from oarlock.eager.ops.helpers import OptionalTensors, Tensors
from oarlock.static.programs.program import ProgramRecorder, active_program, default_main_program

__tracer_trusts__ = True


def _variables(recorder: ProgramRecorder, items: Iterable[Tensor | str] | None) -> list[Tensor]:
    known = {x.name: x for x in default_main_program().all_parameters()} | recorder.named
    for item in items or ():
        if isinstance(item, str) and item not in known:
            raise ValueError(f"The program has no variable named {item!r}.")
    return [known[item] if isinstance(item, str) else item for item in items or ()]


def _gradients(
    targets: Tensors, inputs: Tensors, given: OptionalTensors, stops: list[Tensor], again: bool
) -> list[Tensor | None]:
    found = interface.gradients_of(
        targets, inputs, given, stops, retain_graph=True, create_graph=again
    )
    # As in Paddle, an arm that does not use an input gives it zeros.
    return [
        None
        if gradient is None or any(x is stop for stop in stops)
        else basic.copy(gradient_value(gradient))
        for x, gradient in zip(helpers.as_list(inputs), found)
    ]


def gradients(
    targets: Tensors,
    inputs: Tensors,
    target_gradients: OptionalTensors = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[Tensor | None]:
    """Return variables for the gradient of `targets` for each input; None for an unused one.

    They can be differentiated again. No gradient passes through those in `no_grad_set`.
    """
    stops = _variables(active_program("static.gradients()"), no_grad_set)
    return _gradients(targets, inputs, target_gradients, stops, True)


def append_backward(
    loss: Tensor,
    parameter_list: Iterable[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[tuple[Tensor, Tensor]]:
    """Return (parameter, gradient) for each trainable parameter that `loss` depends on."""
    recorder = active_program("static.append_backward()")
    parameters = _variables(recorder, parameter_list or default_main_program().all_parameters())
    if not parameter_list:
        parameters += [x for x in recorder.tracked if x.persistable and x not in set(parameters)]
    found = _gradients(loss, parameters, None, _variables(recorder, no_grad_set), False)
    return [(x, gradient) for x, gradient in zip(parameters, found) if gradient is not None]
