"""The base of layers that only call a functional with fixed settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.eager.layers.layer import Layer
from oarlock.eager.nn_ops.arguments import require_choice

_REDUCTIONS = ("mean", "sum", "none", "batchmean")


class FunctionLayer(Layer):
    """Calls ``function(*inputs, **settings)``. Each setting is also an attribute."""

    _name = name = None  # Paddle's layers keep this hint, and their subclasses pass it on.

    def __init__(self, function: Callable[..., Any], /, **settings: Any) -> None:
        super().__init__()
        if "reduction" in settings:
            require_choice("reduction", settings["reduction"], _REDUCTIONS)
        self._function, self._settings = function, tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        for name in self._settings:
            named[name] = getattr(self, name)
        return self._function(*inputs, **named)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._settings)


def _other_name(setting: str) -> property:
    return property(lambda self: getattr(self, setting), lambda self, x: setattr(self, setting, x))


# Subclasses in other projects use the settings under the names that Paddle keeps them by.
for _setting in """alpha approximate axis beta data_format groups max min mode negative_slope
    output_size return_mask scale threshold upscale_factor downscale_factor value""".split():
    setattr(FunctionLayer, f"_{_setting}", _other_name(_setting))


class RandomFunctionLayer(FunctionLayer):
    """Also tells its function whether the layer is in training mode."""

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return super().forward(*inputs, training=self.training, **named)
