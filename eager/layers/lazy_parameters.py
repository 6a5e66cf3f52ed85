"""Parameters that take no memory until they are given values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.storage import Storage
from oarlock.executor.devices import Device

__tracer_trusts__ = True


class LazyGuard(ModeContext):
    """Inside its ``with`` block, new parameters get a shape and a dtype, but no values.

    Give them values with ``parameter.initialize()``, `set_value` or `set_state_dict`.
    """

    def __init__(self) -> None:
        super().__init__("lazy_parameters", True)


class EmptyStorage(Storage):
    """The storage of such a parameter. `initial` makes the tensor that its initializer gives."""

    __slots__ = ("initial",)

    def __init__(self, initial: Callable[[], Any], device: Device) -> None:
        self.initial, self.device = initial, device
        self.shared = self.exported = False

    def __getattr__(self, name: str) -> NoReturn:
        if name != "data":
            raise AttributeError(name)
        raise RuntimeError(
            "This parameter was made under LazyGuard, and has no values yet. "
            "Call its initialize(), or load the layer's state dict."
        )
