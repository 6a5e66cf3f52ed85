"""The tables in which a `Layer` keeps its members and hooks. `to_static` follows this code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any


class Members(dict[str, Any]):
    """A layer's parameters, sublayers or buffers, each mirrored as an ordinary attribute.

    Reading ``layer.weight`` so needs no ``__getattr__``, and programs that edit
    ``layer._sub_layers`` directly still see their edits.
    """

    def __init__(self, owner: object, members: Mapping[str, Any] | None = None) -> None:
        self._owner = owner
        for name, value in (members or {}).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        dict.__setitem__(self, name, value)
        if self._is_mirrored(name):
            object.__setattr__(self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        dict.__delitem__(self, name)
        if self._is_mirrored(name):
            object.__delattr__(self._owner, name)

    def _is_mirrored(self, name: str) -> bool:
        # A key such as "train" or "keys" in a container must not hide the method of that name.
        inherited = getattr(type(self._owner), name, None)
        return not callable(inherited) and not isinstance(inherited, property)

    def pop(self, name: str, *default: Any) -> Any:
        if default and name not in self:
            return default[0]
        value = self[name]
        del self[name]
        return value

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def update(self, members: Any = (), **named: Any) -> None:  # type: ignore[override]
        for name, value in dict(members, **named).items():
            self[name] = value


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
