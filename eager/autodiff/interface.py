"""What users call to get gradients: `backward`, `grad`, hooks and `Tensor.grad`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from oarlock.eager.autodiff import backward as engine
from oarlock.eager.core import basic, tape, views
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import assign_field
from oarlock.eager.core.tensor import Tensor, method
from oarlock.eager.ops.helpers import OptionalTensors, Tensors, as_list
from oarlock.ir.errors import locate, user_line
from oarlock.ir.sizes import shapes_differ, show_shape

__tracer_trusts__ = True


def _require_shape(gradient: Tensor, x: Tensor) -> None:
    if shapes_differ(gradient.sizes, x.sizes):
        message = (
            f"A gradient of shape {show_shape(gradient.sizes)} was given for a tensor of shape "
            f"{show_shape(x.sizes)}. The shapes must be equal."
        )
        raise locate(ValueError(message), user_line())


def seeds(outputs: Tensors, gradients: OptionalTensors) -> list[tuple[tape.Edge, Tensor]]:
    """Return where a backward pass starts: each tracked output's edge, with its gradient."""
    outputs = as_list(outputs)
    given = as_list(gradients) or [None] * len(outputs)
    if len(given) != len(outputs):
        raise ValueError(f"{len(given)} gradients were given for {len(outputs)} tensors.")
    roots = []
    for output, gradient in zip(outputs, given):
        edge = output._history()
        if gradient is not None:
            _require_shape(gradient, output)
        if edge is not None:
            seed = basic.full_like(output, 1) if gradient is None else gradient
            roots.append((edge, basic.cast(seed, output.dtype)))
    return roots


def backward(
    tensors: Tensors, grad_tensors: OptionalTensors = None, retain_graph: bool = False
) -> None:
    """Add the gradients of `tensors` to the `grad` of each leaf that they depend on."""
    if mode.recorder is not None and mode.recorder.is_program:
        raise RuntimeError(
            "backward() is for eager mode. In a static Program, "
            "use optimizer.minimize(), static.append_backward() or static.gradients()."
        )
    engine.propagate(seeds(tensors, grad_tensors), retain_graph=retain_graph)


def gradients_of(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors,
    no_grad_vars: OptionalTensors,
    *,
    retain_graph: bool,
    create_graph: bool,
) -> list[tape.Gradient | None]:
    """Return the gradient of `outputs` for each input, or None for one that they do not use."""
    edges = [x._history() for x in as_list(inputs)]
    roots, boundary = seeds(outputs, grad_outputs), {x._history() for x in as_list(no_grad_vars)}
    starts = [edge for edge, _ in roots]
    for edge in filter(None, (*edges, *boundary)):
        edge.will_collect(starts)
        if mode.recorder is not None:
            mode.recorder.require_history(edge)
    found = engine.propagate(
        roots,
        {edge for edge in edges if edge is not None},
        boundary=boundary,
        create_graph=create_graph,
        retain_graph=retain_graph,
    )
    return [found.get(edge) if edge else None for edge in edges]


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: OptionalTensors = None,
) -> list[Tensor | Any]:
    """Return the gradient of `outputs` for each of `inputs`, leaving every `grad` as it is.

    With `create_graph` the results can be differentiated again. One is None only by `allow_unused`.
    """
    if not only_inputs:
        raise NotImplementedError("grad() needs only_inputs=True. Use backward() to fill .grad.")
    retain_graph = create_graph if retain_graph is None else retain_graph
    found = gradients_of(
        outputs,
        inputs,
        grad_outputs,
        no_grad_vars,
        retain_graph=retain_graph,
        create_graph=create_graph,
    )
    for position, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            message = (
                f"The outputs do not depend on input {position}, or it has stop_gradient=True. "
                "Pass allow_unused=True to get None for it."
            )
            raise locate(ValueError(message), user_line())
    with ModeContext("grad_enabled", create_graph):
        return [None if g is None else basic.copy(engine.assume_present(g)) for g in found]


def _read_gradient(x: Tensor) -> Tensor | None:
    """What `backward` has accumulated, or None."""
    edge = x._edge
    gradient = None if edge is None else edge.grad
    if gradient is None or isinstance(gradient, Tensor):
        return gradient
    if gradient is tape.Cleared.ZERO:
        tensor = basic.full_like(x, 0)
    else:
        tensor = engine.assume_present(gradient)
    assign_field(edge, "grad", tensor)
    return tensor


def _write_gradient(x: Tensor, gradient: Tensor | None) -> None:
    if gradient is not None:
        _require_shape(gradient, x)
        gradient = basic.copy(basic.cast(gradient.detach(), x.dtype))
    assign_field(x._own_edge(), "grad", gradient)


@method
def clear_grad(self: Tensor, set_to_zero: bool = True) -> None:
    """Make `grad` zero if there is one, or None."""
    edge = self._edge
    if edge is None or (set_to_zero and edge.grad is None):
        return
    cleared: tape.Cleared | tape.Gradient | None = None
    if set_to_zero and isinstance(edge.grad, tape.MaybeGradient):
        cleared = edge.grad._replace(value=basic.full_like(self, 0))
    elif set_to_zero:
        cleared = _zeroed(edge) if isinstance(edge.grad, Tensor) else tape.Cleared.ZERO
    assign_field(edge, "grad", cleared)


def _zeroed(edge: tape.Edge) -> Tensor | tape.Cleared:
    """Return a gradient cleared: in place if someone may hold it, and otherwise at no cost."""
    gradient: Any = edge.grad
    if mode.recorder is not None:
        views.assign(gradient, basic.full_like(gradient, 0))
        return gradient if mode.recorder.is_outside(gradient) else tape.Cleared.ZERO
    tensor, memory, type = weakref.ref(gradient), weakref.ref(gradient._storage), gradient._type
    is_whole = gradient._view is None
    gradient = edge.grad = None
    gradient, storage = tensor(), memory()
    if gradient is None and storage is not None and is_whole:
        gradient = Tensor._new(storage, type)  # A view of it, or its detach(), lives on.
    if gradient is None:
        return tape.Cleared.ZERO
    views.assign(gradient, basic.full_like(gradient, 0))
    return gradient


class GradientHookHandle:
    """Registers a gradient hook, and can take it away."""

    def __init__(self, x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> None:
        edge = x._history()
        if edge is None:
            raise RuntimeError(
                "A hook needs a tensor that wants gradients. Set stop_gradient=False first."
            )
        self._edge, self._hook = edge, hook
        assign_field(edge, "hooks", (*edge.hooks, hook))

    def remove(self) -> bool:
        """Take the hook away, and return whether it was still there."""
        hooks = list(self._edge.hooks)
        if self._hook not in hooks:
            return False
        retains = self._edge.retains
        if retains is not True and retains > hooks.index(self._hook) + 1:
            assign_field(self._edge, "retains", retains - 1)
        hooks.remove(self._hook)
        assign_field(self._edge, "hooks", tuple(hooks))
        return True


@method
def retain_grads(self: Tensor) -> None:
    """Have `backward` fill `grad` though this tensor is no leaf, before any hook added later."""
    self._history()
    edge = self._own_edge()
    if not edge.retains:
        assign_field(edge, "retains", len(edge.hooks) + 1)


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> GradientHookHandle:
    """Call ``hook(grad)`` in each backward pass; a tensor that it returns replaces `grad`."""
    return GradientHookHandle(self, hook)


def _backward(self: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of this tensor to the `grad` of each leaf that it depends on."""
    backward([self], [grad_tensor], retain_graph)


method(_backward, "backward")
method(clear_grad, "clear_gradient")
method(property(_read_gradient, _write_gradient), "grad")
