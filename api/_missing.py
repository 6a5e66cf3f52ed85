"""What a user is told on asking for a name of Paddle's that Oarlock does not have."""

from collections.abc import Callable
from typing import Any


def message(name: str) -> str:
    """Return the text of the error for a dotted name that starts with ``oarlock`` or ``paddle``."""
    theirs = name.replace("oarlock", "paddle", 1)
    return f"Oarlock does not have {theirs}. docs/compatibility.md lists what is out of scope."


def refuse_others(module: str) -> Callable[[str], Any]:
    """Return the ``__getattr__`` of a public module."""

    def refuse(name: str) -> Any:
        raise AttributeError(message(f"{module}.{name}"))

    return refuse
