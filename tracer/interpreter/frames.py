"""A function's variables, and the control flow that tensors decide.

A jump under a tensor's control sets a flag, and what follows it becomes an arm::

    if x.sum() > 0:        if x.sum() > 0:
        return x               result, returned = x, True
    return x * 2           if not returned:
                               result = x * 2
"""

from __future__ import annotations

import builtins
import types
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from oarlock.eager.core import basic
from oarlock.eager.core.modes import mode
from oarlock.eager.core.numbers import GraphNumber
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import TraceError, is_own_module
from oarlock.static.control_flow.branching import BranchRecorder, settled
from oarlock.static.recording.recorder import variable_slot
from oarlock.static.recording.slots import MISSING, Slot
from oarlock.tracer.interpreter.definitions import Definition
from oarlock.tracer.state.access import CELL, ITEMS
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.trace import Trace

# Statements run as generators, so that a traced generator can be suspended in the middle of one.
Execution = Generator[Any, Any, Any]
# These end the whole trace. Any other exception ends only the arm that raised it.
FATAL = (TraceError, RecursionError, MemoryError)


class Variables:
    """The names of a function or a comprehension. Each is a real cell, which closures can share."""

    def __init__(
        self,
        trace: Trace,
        definition: Definition,
        namespace: dict[str, Any],
        cells: dict[str, types.CellType],
    ) -> None:
        self.trace, self.definition, self.namespace = trace, definition, namespace
        self.cells = cells

    def declare(self, names: set[str]) -> None:
        """Give these names new, empty cells."""
        self.cells = self.cells | {name: self.trace.born(types.CellType()) for name in names}

    def load(self, name: str) -> Any:
        """Return the value of a name."""
        effects = self.trace.side_effects
        if name in self.cells:
            content = effects.get(self.cells[name], None, CELL)
        elif is_own_module(self.namespace.get("__name__", "")) and name not in self.namespace:
            content = vars(builtins).get(name, MISSING)
        else:
            content = effects.get(self.namespace, name, ITEMS, is_attribute=True)
            if content is MISSING:
                shared = self.trace.guards.constant(vars(builtins), "")
                content = effects.get(shared, name, ITEMS, is_attribute=True)
        if content is MISSING:
            is_local = name in self.definition.local_names
            raise Raised((UnboundLocalError if is_local else NameError)(f"{name!r} has no value"))
        return content

    def store(self, name: str, content: object) -> None:
        """Assign to a name, or delete it if `content` is MISSING."""
        if name in self.cells:
            self.trace.side_effects.set(self.cells[name], None, CELL, content)
        else:
            self.trace.side_effects.set(self.namespace, name, ITEMS, content)


class _Entry(NamedTuple):
    """The state to go back to if an arm raises."""

    depth: int
    modes: tuple[bool, Any]

    @classmethod
    def of(cls, trace: Trace) -> _Entry:
        return cls(len(trace.scopes), (mode.grad_enabled, mode.autocast))

    def require_same_modes(self, trace: Trace) -> None:
        if self.modes != _Entry.of(trace).modes:
            raise trace.refusal("A mode is switched under a tensor's control.", "Use a with block.")

    def rule_out(self, trace: Trace, holds: Tensor) -> None:
        """Drop the arm that raised. A run that would take it fails, and is repeated eagerly."""
        trace.abandon_scopes(self.depth)
        mode.grad_enabled, mode.autocast = self.modes
        basic.check(holds, holds, RuntimeError, "A branch was taken that raises an exception.")


def choose(
    trace: Trace, test: bool | Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]
) -> Any:
    """Return the result of one function or the other; for a tensor, follow both and merge."""
    if isinstance(test, bool):
        return if_true() if test else if_false()
    result, entry, line = variable_slot(trace, MISSING), _Entry.of(trace), trace.user_line
    arms, survivor = BranchRecorder(trace, test), if_false
    try:
        trace.write(result, if_true())
        entry.require_same_modes(trace)
        arms.switch()
        survivor = if_true
        trace.write(result, if_false())
        entry.require_same_modes(trace)
    except FATAL:
        raise
    except Exception:
        # First, so that the negation below is recorded outside the arm.
        trace.abandon_scopes(entry.depth)
        entry.rule_out(trace, test if survivor is if_true else ~test)
    else:
        trace.user_line = line
        arms.finish()
        return settled(trace, result.get())
    return survivor()


class LoopFlags(NamedTuple):
    """Whether a loop was left by ``break``, and its current trip by ``continue``."""

    broke: Slot
    continued: Slot


class _Fork(NamedTuple):
    arms: BranchRecorder
    flag: Slot
    test: Tensor
    entry: _Entry


class Exits:
    """How ``return``, ``break`` and ``continue`` skip the statements after them.

    Each sets a flag. When a tensor has decided a flag, a *fork* opens: a branch whose first arm is
    empty, and whose second arm takes all that follows, up to where the jump lands.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.returned = variable_slot(trace, False)
        self.loops: list[LoopFlags] = []
        self.forks: list[_Fork] = []

    def flags(self) -> list[Slot]:
        """Return the flags that apply here, the farthest jump first."""
        return [self.returned, *(self.loops[-1] if self.loops else ())]

    def is_jumping(self) -> bool:
        """Return whether the next statement is certainly skipped."""
        return any(flag.get() is True for flag in self.flags())

    def fork(self) -> None:
        """Go on only in the runs that are not jumping."""
        trace = self._trace
        for flag in () if self.is_jumping() else self.flags():
            if isinstance(flag.get(), GraphNumber):
                test, entry = flag.get().tensor, _Entry.of(trace)
                arms = BranchRecorder(trace, test)
                trace.write(flag, True)
                arms.switch()
                trace.write(flag, False)
                self.forks.append(_Fork(arms, flag, test, entry))

    def join(self, count: int) -> None:
        """Close forks until `count` are left."""
        while len(self.forks) > count:
            fork = self.forks.pop()
            fork.entry.require_same_modes(self._trace)
            fork.arms.finish()

    def surviving(self, steps: Execution) -> Execution:
        """Run `steps`. If they raise in a fork of their own, only the runs that jumped go on."""
        count = len(self.forks)
        try:
            yield from steps
        except FATAL:
            del self.forks[count:]
            raise
        except Exception:
            if len(self.forks) == count:
                raise
            fork = self.forks.pop()
            fork.entry.rule_out(self._trace, fork.test)
            self._trace.write(fork.flag, True)

    def joined(self, steps: Execution) -> Execution:
        """Run `steps`, and close the forks that they open."""
        count = len(self.forks)
        yield from self.surviving(steps)
        self.join(count)

    def complete(self, steps: Execution) -> None:
        """Run `steps` as an arm or a loop's body, which cannot be suspended."""
        for _ in self.joined(steps):
            raise yield_error(self._trace)


def yield_error(trace: Trace) -> TraceError:
    """Return the error for suspending a generator where a tensor decides what runs."""
    return trace.refusal("A generator yields under a tensor's control.", "Return a tensor instead.")
