"""The straight Python function that a trace leaves behind: its guards, its run and its effects."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from oarlock.static.slots import MISSING

# Takes (function, args, kwargs). Gives (result,), or the number of the guard that failed.
Replay = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
_HEADER = ["def replay(function, args, kwargs):", "    try:"]


class Script:
    """Collects lines of Python. Objects and users' text enter it only as constants or literals."""

    def __init__(self) -> None:
        self._guards: list[str] = []
        # What each guard line is about, in the user's words.
        self.subjects: list[str] = []
        self._actions: list[str] = []
        self._constants: dict[str, Any] = {"MISSING": MISSING}
        self._constant_names: dict[int, str] = {id(MISSING): "MISSING"}
        self._known: dict[str, str] = {}
        self._serials = itertools.count()

    def constant(self, item: Any) -> str:
        """Return an expression for this very object."""
        if item is None or type(item) in (bool, str):
            return ascii(item)
        if id(item) not in self._constant_names:
            name = self._constant_names[id(item)] = f"k{next(self._serials)}"
            self._constants[name] = item
        return self._constant_names[id(item)]

    def call(self, function: Any, *arguments: str) -> str:
        """Return an expression that calls `function` on these expressions."""
        return f"{self.constant(function)}({', '.join(arguments)})"

    def fetch(self, expression: str, subject: str) -> str:
        """Evaluate `expression`, which has no effects, among the guards; return its variable."""
        if expression.isidentifier():
            return expression
        if expression not in self._known:
            self._known[expression] = f"v{next(self._serials)}"
            self._guard(f"{self._known[expression]} = {expression}", subject)
        return self._known[expression]

    def require(self, condition: str, subject: str) -> None:
        """Add a guard."""
        line = f"if not ({condition}): return "
        if line not in self._known:
            self._known[line] = ""
            self._guard(f"{line}{len(self._guards)}", subject)

    def _guard(self, line: str, subject: str) -> None:
        self._guards.append(line)
        self.subjects.append(subject)

    def do(self, statement: str) -> None:
        """Add a statement that runs once every guard has passed."""
        self._actions.append(statement)

    def let(self, expression: str) -> str:
        """Evaluate `expression` once every guard has passed, and return its variable."""
        name = f"v{next(self._serials)}"
        self.do(f"{name} = {expression}")
        return name

    def take_actions(self) -> list[str]:
        """Remove the statements added so far, so that others can go before them."""
        actions, self._actions = self._actions, []
        return actions

    def compile(self) -> Replay:
        """Return the function."""
        lines = [
            *_HEADER,
            *(f"        {line}" for line in self._guards or ["pass"]),
            "    except Exception as error:",
            f"        return error.__traceback__.tb_lineno - {len(_HEADER) + 1}",
            *(f"    {line}" for line in self._actions),
        ]
        namespace = {"__name__": __name__, **self._constants}
        exec(compile("\n".join(lines), "<oarlock replay>", "exec"), namespace)
        # Taken out, so that the function and its globals form no cycle and are freed at once.
        return namespace.pop("replay")
