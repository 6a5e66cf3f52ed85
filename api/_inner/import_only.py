"""Names that projects import on their way to something else, and that Oarlock does not implement.

Each can be imported, subclassed and tested with `isinstance`. Any other use raises.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

NAMES: dict[str, str] = {}


class UnimplementedAttributeError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and tools that inspect classes are answered."""


class _Unimplemented(type):
    _message: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(cls._message)

    def __getattr__(cls, name: str) -> NoReturn:
        raise UnimplementedAttributeError(cls._message)


@functools.cache
def stand_in(path: str) -> type:
    """Return the class that stands for a name of the table."""
    module, _, name = f"oarlock.{path}".rpartition(".")
    message = f"Oarlock does not implement paddle.{path}, which only imports. See docs/missing.md."
    return _Unimplemented(name, (), {"_message": message, "__module__": module, "__doc__": message})
