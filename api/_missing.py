"""What a user is told on asking for a name of Paddle's that Oarlock does not have."""

import difflib
import sys
from collections.abc import Iterable
from typing import NoReturn


def message(name: str, known: Iterable[str] = ()) -> str:
    """Return the text of the error for a dotted name, whose module has the `known` names."""
    theirs = name.replace("oarlock", "paddle", 1)
    by_lowercase = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.rpartition(".")[2].lower(), by_lowercase, 1, 0.8)
    guess = f" The closest name is {by_lowercase[close[0]]}." if close else ""
    return (
        f"Oarlock does not have {theirs}.{guess} docs/compatibility.md lists what is out of scope."
    )


def refuse_others(name: str) -> None:
    """Make a public module raise that error.

    A ``__getattr__`` in the module's own text would make type checkers accept any name.
    """
    module = sys.modules[name]

    def refuse(attribute: str) -> NoReturn:
        raise AttributeError(message(f"{name}.{attribute}", vars(module).get("__all__", ())))

    vars(module)["__getattr__"] = refuse
