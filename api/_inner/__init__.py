"""Paddle's inner paths and private names, for projects that use them. Nothing imports this folder.

`paths` says where the names of each of Paddle's inner modules are here, and `import_only` lists
those that can only be imported. The other modules define private names. A path is written with no
package before it: ``nn.layer.conv``.
"""

from __future__ import annotations

import functools
import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oarlock._inner import import_only
from oarlock._inner.paths import HOMES, SHADOWED as SHADOWED
from oarlock.eager import publishing

__tracer_trusts__ = True

_MODULES = {
    path.rsplit(".", depth)[0]
    for path in [*HOMES, *import_only.NAMES]
    for depth in range(path.count(".") + 1)
}


def has_module(path: str) -> bool:
    """Return whether one of the tables has this module, or one below it."""
    return path in _MODULES


def _members(path: str) -> dict[str, object]:
    found: dict[str, Any] = {}
    for home in reversed(HOMES.get(path, "").split()):
        name, _, only = home.partition(":")
        source = importlib.import_module(f"oarlock.{name}".rstrip("."))
        found |= {
            key: getattr(source, key) for key in (only.split(",") if only else source.__all__)
        }
    return found


def member(path: str, name: str) -> list[object]:
    """Return a list of what the tables give a module under this name: one thing, or none."""
    if name in import_only.NAMES.get(path, "").split():
        return [import_only.stand_in(f"{path}.{name}".lstrip("."))]
    members = _members(path)
    return [members[name]] if name in members else []


@functools.cache
def module(path: str) -> ModuleType:
    """Return the inner module of this path."""
    made = ModuleType(f"oarlock.{path}", f"One of Paddle's inner paths: paddle.{path}.")

    def find(name: str) -> object:
        for found in (
            publishing.look_up(made.__name__, name) if not shadowed else member(path, name)
        ):
            return found
        raise publishing.missing_error(f"{made.__name__}.{name}")

    shadowed = path in SHADOWED
    vars(made).update(
        {} if shadowed else _members(path),
        __getattr__=find,
        __path__=[],
        __spec__=ModuleSpec(made.__name__, None, is_package=True),
    )
    return made
