"""How a tensor function is made public: with the arguments that all take, and clear errors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from oarlock.eager.core import call_errors, views
from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True


# Paddle also takes PyTorch's names for arguments. Each maps to the first of ours that exists.
_ALIASES = {
    "input": ("x", "arr"),
    "tensor": ("x",),
    "tensors": ("x",),
    "other": ("y",),
    "exponent": ("y",),
    "mat2": ("y",),
    "dim": ("axis",),
    "dims": ("axis", "perm", "repeat_times", "axes"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "size": ("shape",),
    "sizes": ("shape",),
    "index": ("indices",),
    "ord": ("p",),
    "steps": ("num",),
    "end": ("stop",),
    "A": ("x",),
}


def wrap_functions(namespace: dict[str, object], module: str) -> None:
    """Replace the functions in a namespace by the forms that users call from `module`."""
    for name, item in list(namespace.items()):
        if name[0] != "_" and inspect.isfunction(item) and item.__globals__ is not globals():
            namespace[name] = _as_public(item, module, name)


def _as_public(plain: Callable[..., Any], module: str, name: str) -> Callable[..., Any]:
    """Return `plain` taking ``out=`` and other spellings, and naming the user's line in errors.

    `module` and `name` say where users, and so `pickle`, find the result.
    """

    @functools.cache
    def parameters() -> frozenset[str]:
        return frozenset(inspect.signature(plain).parameters)

    @functools.wraps(plain)
    def function(*args: object, **kwargs: Any) -> object:
        try:
            if not kwargs or kwargs.keys() <= parameters():
                return plain(*args, **kwargs)
            return _call_with_extras(plain, parameters(), args, kwargs)
        except call_errors.MISTAKES as error:
            raise call_errors.explain_call(error, f"{name}()", plain, args, kwargs) from None

    function.__module__, function.__name__, function.__qualname__ = module, name, name
    return function


def _call_with_extras(
    plain: Callable[..., Any],
    parameters: frozenset[str],
    args: tuple[object, ...],
    kwargs: dict[str, Any],
) -> object:
    out = None if "out" in parameters else kwargs.pop("out", None)
    requires_grad = False
    if "device" in parameters and "requires_grad" not in parameters:
        requires_grad = kwargs.pop("requires_grad", False)
        if kwargs.pop("pin_memory", False):
            raise NotImplementedError("Oarlock has no pinned memory. Leave pin_memory out.")
    for alias in sorted(kwargs.keys() - parameters):
        name = next((name for name in _ALIASES.get(alias, ()) if name in parameters), None)
        if name in kwargs:
            raise ValueError(f"{name} and {alias} are one argument. Give only one of them.")
        if name is not None:
            kwargs[name] = kwargs.pop(alias)
    result = write_out(plain(*args, **kwargs), out)
    if requires_grad:
        result.stop_gradient = False
    return result


def write_out(result: Any, out: Any) -> Any:
    """Return `result`; or, if `out` is a tensor or several, return them holding it."""
    if out is None:
        return result
    if not isinstance(out, Tensor):
        return tuple(write_out(*pair) for pair in zip(result, out, strict=True))
    return (views.overwrite if out.sizes == result.sizes else views.become)(out, result)
