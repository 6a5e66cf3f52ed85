"""The tables in which a `Layer` keeps its members and hooks. `to_static` follows this code."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

# A layer's parameters, sublayers or buffers. As in Paddle, they are not in ``vars(layer)``.
Members = OrderedDict[str, Any]


class HookHandle:
    """Registers a layer's hook, and can take it away."""

    def __init__(
        self,
        hooks: dict[HookHandle, Callable[..., Any]],
        hook: Callable[..., Any],
        prepend: bool = False,
        with_kwargs: bool = False,
    ) -> None:
        self._hooks, self.with_kwargs = hooks, with_kwargs
        later = list(hooks) if prepend else []
        hooks[self] = hook
        for handle in later:
            hooks[handle] = hooks.pop(handle)

    def remove(self) -> None:
        """Take the hook away."""
        self._hooks.pop(self, None)
