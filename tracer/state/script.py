"""The straight Python function that a trace leaves behind: its guards, its run and its effects.

Each part of a trace adds lines to it::

    name = script.fetch("args[0]", "x")  # v0 = args[0]
    script.require(f"{name} is None", "x")  # if not (v0 is None): return misses[1]
    script.do(f"{script.constant(log)}.append(None)")  # After the run: k1.append(None)
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.static.recording.slots import MISSING
from oarlock.tracer.state.later_values import taken_apart
from oarlock.tracer.state.signals import is_from_handler


class Miss(NamedTuple):
    """What a replay gives in place of the call's result. It has then changed nothing."""

    # What a guard that failed is about. None if they passed, but a check in the graph did not.
    changed: str | None


CHECK_FAILED = Miss(None)
# Takes (function, args, kwargs), and gives the result or a `Miss`.
Replay = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
# Returns the expression for an object.
Write = Callable[[object], str]

_FILE = "<oarlock replay>"
_HEADER = ["def replay(function, args, kwargs):", "    try:"]
# A guard that raises has failed.
_GUARDS_END = [
    "except Exception as error:",
    "    if is_from_handler(error): raise",
    f"    return misses[error.__traceback__.tb_lineno - {len(_HEADER) + 1}]",
]


class Script:
    """Collects lines of Python. Objects and users' text enter it only as constants or literals."""

    def __init__(self) -> None:
        self._guards: list[str] = []
        self._misses: list[Miss] = []  # One for each line of the guards.
        self._actions: list[str] = []
        self._constants: dict[str, Any] = {"MISSING": MISSING, "misses": self._misses}
        self._constant_names: dict[int, str] = {id(MISSING): "MISSING"}
        self._known: dict[str, str] = {}
        # Once compiled: the source, in which a comment says what each guard is about.
        self.listing = ""
        self._serials = itertools.count()

    def constant(self, item: object) -> str:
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

    def application(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: dict[str, object],
        write: Write,
    ) -> str:
        """Return an expression that calls `function` on these objects."""
        named = [f"**{self.container(kwargs, write)}"] if kwargs else []
        return self.call(function, *map(write, args), *named)

    def container(self, item: object, write: Write) -> str | None:
        """Return an expression for a copy of a container; or else None."""
        if (found := taken_apart(item)) is None:
            return None
        if type(item) is dict:
            return f"{{{', '.join(f'{write(key)}: {write(part)}' for key, part in item.items())}}}"
        parts = "".join(f"{write(part)}, " for part in found[1])
        if type(item) is tuple:
            return f"({parts})"
        return f"[{parts}]" if type(item) is list else self.call(found[0], f"[{parts}]")

    def compute(self, expression: str, subject: str) -> str:
        """Like `fetch`, for an expression that gives a new object each time."""
        variable = f"v{next(self._serials)}"
        self._guard(f"{variable} = {expression}", subject)
        return variable

    def fetch(self, expression: str, subject: str) -> str:
        """Evaluate `expression`, which has no effects, among the guards; return its variable."""
        if expression.isidentifier():
            return expression
        if expression not in self._known:
            self._known[expression] = self.compute(expression, subject)
        return self._known[expression]

    def require(self, condition: str, subject: str) -> None:
        """Add a guard."""
        line = f"if not ({condition}): return "
        if line not in self._known:
            self._known[line] = ""
            self._guard(f"{line}misses[{len(self._guards)}]", subject)

    def _guard(self, line: str, subject: str) -> None:
        self._guards.append(line)
        self._misses.append(Miss(subject))

    def do(self, statement: str) -> None:
        """Add a statement that runs after the graph."""
        self._actions.append(statement)

    def let(self, expression: str) -> str:
        """Evaluate `expression` after the graph, and return its variable."""
        name = f"v{next(self._serials)}"
        self.do(f"{name} = {expression}")
        return name

    def iterator(self, items: str) -> str:
        """Return a variable for ``iter(items)``. An action that uses it up may be repeated."""
        return self.let(f"iter({items})")

    def take_actions(self) -> list[str]:
        """Remove the statements added so far, so that others can go before them."""
        actions, self._actions = self._actions, []
        return actions

    def compile_refusal(self) -> Replay:
        """Return a function that has no graph to run: it gives None if the guards pass."""
        return self._compile([])

    def compile(self, run: Sequence[str], result: str) -> Replay:
        """Return the function. `run` fills ``receipt``, and the actions then see ``outputs``.

        Once the run has changed a tensor, every action happens: if Ctrl-C interrupts one, they go
        on from there. So repeating the action that was just done must be harmless.
        """
        actions = ["[outputs] = receipt", *self._actions]
        opening = ["receipt = []", "try:", *_indented(run)]
        first_line = len(_HEADER) + len(self._guards) + len(_GUARDS_END) + len(opening) + 1
        resume = self.constant(functools.partial(_resume, actions, first_line))
        return self._compile(
            [
                *opening,
                *_indented(actions),
                f"    return {result}",
                "except BaseException as error:",
                f"    if receipt: {resume}(error, globals() | locals())",
                "    elif is_from_handler(error): raise",
                # An error that names a line of the user's comes from the values, and is no fault.
                f"    elif hasattr(error, 'line'): return {self.constant(CHECK_FAILED)}",
                "    raise",
            ]
        )

    def _compile(self, body: Sequence[str]) -> Replay:
        lines = [*_HEADER, *_indented([*_indented(self._guards), *_GUARDS_END, *body])]
        notes = [""] * len(_HEADER) + [f"  # {miss.changed}" for miss in self._misses]
        self.listing = "\n".join(map("".join, itertools.zip_longest(lines, notes, fillvalue="")))
        namespace = {"__name__": __name__, "is_from_handler": is_from_handler, **self._constants}
        # The trace is a cycle, and must not keep machine code alive until it is collected.
        self._constants.clear()
        exec(compile("\n".join(lines), _FILE, "exec"), namespace)
        # Taken out, so that the function and its globals form no cycle and are freed at once.
        return namespace.pop("replay")


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _resume(
    actions: Sequence[str], first_line: int, error: BaseException, variables: dict[str, object]
) -> None:
    assert error.__traceback__ is not None
    interrupted = max(error.__traceback__.tb_lineno - first_line, 0)
    exec(compile("\n".join(actions[interrupted:]), _FILE, "exec"), variables)
