"""Scopes: where the parameters of static programs keep their values between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, handles
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.graph import TensorType, Value

__tracer_trusts__ = True


class Scope:
    """Values by name. Programs that run in one scope share the parameters of equal names."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}

    def find_var(self, name: str) -> ScopeVariable | None:
        """Return the variable of this name, or None if it has no value here."""
        return ScopeVariable(self, name) if name in self.tensors else None

    def var(self, name: str) -> ScopeVariable:
        """Return the variable of this name, which need not have a value yet."""
        return ScopeVariable(self, name)

    def _value_of(self, state: Value) -> Tensor:
        """Return the tensor for a program's state, or say why there is none."""
        tensor = self.tensors.get(str(state.name))
        if tensor is None:
            raise RuntimeError(
                f"The variable {state.name!r} has no value in this scope. "
                "Run the startup program first: executor.run(startup_program)."
            )
        if handles.type_of(tensor) != state.type:
            raise ValueError(
                f"The scope holds {state.name!r} as {handles.type_of(tensor)}, but the program "
                f"needs {state.type}. Run this program's startup program, or use another scope."
            )
        return tensor

    def _store(self, name: str, value: object, expected: TensorType | None = None) -> None:
        """Keep a copy of `value`."""
        with ModeContext("recorder", None):
            tensor = conversion.to_tensor(value)
        if expected not in (None, handles.type_of(tensor)):
            raise ValueError(
                f"The variable {name!r} is {expected}, but was given {handles.type_of(tensor)}."
            )
        self.tensors[name] = tensor


class ScopeVariable:
    """One name of a scope. ``numpy.array(variable.get_tensor())`` reads it."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name

    def get_tensor(self) -> ScopeVariable:
        """Return the variable itself, which has the methods of Paddle's inner tensor."""
        return self

    def set(self, array: Any, place: object = None) -> None:
        """Replace the value. It moves to the device of the executor that next uses it."""
        self._scope._store(self._name, array)

    def shape(self) -> list[int]:
        """Return the shape of the value."""
        return list(self._scope.tensors[self._name].shape)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return self._scope.tensors[self._name].__array__(dtype)


_scopes = [Scope()]


def global_scope() -> Scope:
    """Return the scope that executors use unless given another."""
    return _scopes[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global one inside the block."""
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()
