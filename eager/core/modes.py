"""What the current thread is doing: recording, tracking gradients, casting; and the defaults."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from oarlock.eager.core.marks import runs_user_code
from oarlock.executor.devices import CPU, Device
from oarlock.executor.reference.table import debugging
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DType, DTypeLike

if TYPE_CHECKING:
    from oarlock.eager.core.autocast import Autocast
    from oarlock.eager.core.recorder import Recorder
    from oarlock.eager.core.tape import Keeper

__tracer_trusts__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode(threading.local):
    recorder: Recorder | None = None
    grad_enabled: bool = True
    autocast: Autocast | None = None
    lazy_parameters: bool = False
    # Whether this backward pass will be differentiated by its gradients, to give a forward one.
    is_transposed: bool = False
    keeper: Keeper | None = None
    # The composites that a recorder keeps whole, for an exporter that has operators for them.
    kept_names: frozenset[str] = frozenset()


class _Defaults:
    dtype: DType = dtypes.float32
    device: Device = CPU


mode = _Mode()
defaults = _Defaults()


def current_modes() -> tuple[Hashable, ...]:
    """Return every setting that can change what a tensor function does."""
    return (
        mode.grad_enabled,
        mode.autocast,
        type(mode.keeper).__name__,
        defaults.dtype,
        defaults.device,
        debugging.check_nan_inf,
    )


def forbid_tracing(action: str) -> None:
    """End a `to_static` trace before `action`, which a graph cannot repeat."""
    if mode.recorder is not None:
        mode.recorder.forbid(action)


class ModeContext:
    """Sets one field of `mode` inside a ``with`` block, or around a decorated function."""

    def __init__(self, field: str, value: Hashable) -> None:
        self._field, self._value = field, value
        self._outer: list[Hashable] = []

    def __enter__(self) -> None:
        self._outer.append(getattr(mode, self._field))
        setattr(mode, self._field, self._value)

    def __exit__(self, *_: object) -> None:
        setattr(mode, self._field, self._outer.pop())

    @runs_user_code
    def __call__(self, function: _Function) -> _Function:
        field, value = self._field, self._value

        @functools.wraps(function)
        @runs_user_code
        def with_mode(*args: object, **kwargs: object) -> object:
            with ModeContext(field, value):
                return function(*args, **kwargs)

        return cast(_Function, with_mode)


@overload
def no_grad(func: None = None) -> ModeContext: ...
@overload
def no_grad(func: _Function) -> _Function: ...
@runs_user_code
def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """Return a context, also usable as a decorator, in which no gradients are tracked."""
    context = ModeContext("grad_enabled", False)
    return context if func is None else context(func)


def enable_grad() -> ModeContext:
    """Return a context, also usable as a decorator, in which gradients are tracked."""
    return ModeContext("grad_enabled", True)


class set_grad_enabled(ModeContext):
    """Turn gradient tracking on or off at once; in a ``with`` block, until its end."""

    def __init__(self, mode: bool) -> None:
        super().__init__("grad_enabled", bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    @runs_user_code
    def __call__(self, function: _Function) -> _Function:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Return whether operations track gradients."""
    return mode.grad_enabled


def get_default_dtype() -> str:
    """Return the name of the dtype that new floating-point tensors have."""
    return defaults.dtype.name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that new floating-point tensors have."""
    forbid_tracing("set_default_dtype()")
    dtype = dtypes.as_dtype(d)
    if dtype.kind != "float":
        raise TypeError(f"The default dtype must be a floating-point one, not {dtype.name}.")
    defaults.dtype = dtype
