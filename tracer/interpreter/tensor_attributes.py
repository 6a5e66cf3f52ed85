"""The attributes of tensors whose identity, or history, a branch or a loop decides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.eager.core import handles
from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.branching import settled
from oarlock.static.recording import choices
from oarlock.tracer.state import trust
from oarlock.tracer.state.trace import Trace

# These depend only on the type, the device or the values.
_OF_TYPE = frozenset("shape sizes ndim dtype itemsize place device is_cuda size".split())
_OF_VALUES = frozenset("T mT data".split())
# Methods that look at the gradient that a tensor holds.
_OF_GRADIENT = ("clear_grad", "clear_gradient", "gradient")


def read(trace: Trace, x: Tensor, name: str, find: Callable[[Tensor], Any]) -> Any:
    """Return an attribute of `x`, given how to `find` it in a tensor; or MISSING."""
    if name in _OF_TYPE or name in _OF_VALUES:
        return find(x)
    settled(trace, handles.storage(x).data)
    edge = handles.history(x)
    if name in ("stop_gradient", "requires_grad") and edge is not None:
        return choices.is_tracked(edge) ^ (name == "stop_gradient")
    choice, member = trace.choices.of(x), getattr(Tensor, name, None)
    if name in ("is_leaf", "requires_grad_", "register_hook", "retain_grads"):
        choices.require_tracked(edge)
    is_own = name == "stop_gradient" or (name == "grad" and edge is not None and edge.retains)
    if choice is None or is_own:
        return find(x)
    if name in _OF_GRADIENT:
        trace.call(getattr, (x, "grad"))
    candidates = list(choice.all.values())
    if callable(member):
        if not any(trust.overridden(each, [name]) or name in vars(each) for each in candidates):
            return find(x)
    elif name != "__dict__":
        found = find(x)
        if all(find(each) is found for each in candidates):
            return found
    raise trace.refusal(
        f"The {name} of a tensor is read after a branch or a loop on a tensor chose that tensor.",
        "Read it inside each arm.",
    )


def will_write(trace: Trace, x: Tensor, name: str) -> None:
    """Hear that an attribute of `x` is about to be set or deleted."""
    if name in ("stop_gradient", "requires_grad"):
        choices.require_tracked(handles.history(x))
    elif name != "data":
        trace.require_identity(x, f"Setting {name}")
