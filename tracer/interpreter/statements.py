"""Following the statements of one call of a function."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from oarlock.static.control_flow.branching import settled
from oarlock.static.control_flow.merging import Partial
from oarlock.static.recording.recorder import Unusable, variable_slot
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import attributes, containers, operators, patterns
from oarlock.tracer.interpreter.definitions import Definition
from oarlock.tracer.interpreter.expressions import OPERATORS, Expressions
from oarlock.tracer.interpreter.frames import Execution, Exits, choose, yield_error
from oarlock.tracer.interpreter.loops import LoopRun
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.trace import Trace


class FunctionFrame(Expressions):
    """Has a method for each sort of statement. One that may yield gives an `Execution`."""

    def __init__(
        self,
        trace: Trace,
        definition: Definition,
        namespace: dict[str, Any],
        cells: dict[str, types.CellType],
    ) -> None:
        super().__init__(trace, definition, namespace, cells)
        self.declare(definition.local_names)
        self.exits = Exits(trace)
        self._result = variable_slot(trace, MISSING)

    def start(self, arguments: dict[str, Any]) -> Any:
        """Return the function's result; for a generator function, a generator."""
        for name, content in arguments.items():
            self.cells[name].cell_contents = content
        steps = self._run()
        if self.definition.is_generator:
            return self.trace.born(steps)
        self.trace.frames.append(self)
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
        finally:
            self.trace.frames.pop()

    def _run(self) -> Execution:
        yield from self.exits.joined(self._body())
        for name in sorted(self.definition.scratch):
            self.store(name, MISSING)
        result = self._result.get()
        # Every run has returned by now, whichever way it went.
        is_certain = isinstance(result, Partial) and result.is_else_missing
        return result.value if is_certain else settled(self.trace, result)

    def _body(self) -> Execution:
        yield from self.block(self.definition.body)
        if not self.exits.is_jumping():
            self._leave(None)

    def _leave(self, result: object) -> None:
        self.trace.write(self._result, result)
        self.trace.write(self.exits.returned, True)

    def block(self, statements: list[ast.stmt]) -> Execution:
        """Follow statements until one jumps."""
        for node in statements:
            self.visit(node)
            method = getattr(self, f"_{type(node).__name__}", None)
            try:
                if method is None:
                    raise self.unsupported(node)
                yield from method(node) or ()
            except Exception as error:
                self.note_stop(error, node)
                raise
            if self.exits.is_jumping():
                return

    def _value_or_yield(self, node: ast.expr) -> Execution:
        if not isinstance(node, (ast.Yield, ast.YieldFrom)):
            return self.value(node)
        if self.exits.forks:
            raise yield_error(self.trace)
        content = node.value and self.value(node.value)
        if isinstance(node, ast.Yield):
            return (yield content)
        return (yield from containers.iterate(self.trace, content))

    def _Expr(self, node: ast.Expr) -> Execution:
        return self._value_or_yield(node.value)

    def _Assign(self, node: ast.Assign) -> Execution:
        content = yield from self._value_or_yield(node.value)
        for target in node.targets:
            self.assign(target, content)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        trace, target = self.trace, node.target

        def updated(old: object) -> Any:
            name = OPERATORS[type(node.op)]
            return operators.binary(
                trace, name, settled(trace, old), self.value(node.value), in_place=True
            )

        if isinstance(target, ast.Name):
            self.store(target.id, updated(self.load(target.id)))
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            new = updated(attributes.get_attribute(trace, owner, target.attr))
            attributes.set_attribute(trace, owner, target.attr, new)
        else:
            owner, key = self.value(target.value), self.value(target.slice)
            new = updated(operators.get_item(trace, owner, key))
            operators.required(trace, owner, "__setitem__", key, new)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, MISSING)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.value(decorator) for decorator in node.decorator_list]
        function = self._Lambda(node)
        annotations = self.trace.born(self._annotations(node))
        if sys.version_info >= (3, 14):  # There `functools.wraps` copies this, and not the dict.
            function.__annotate__ = lambda format: annotations
        else:
            function.__annotations__ = annotations
        for decorator in reversed(decorators):
            function = self.trace.call(decorator, (function,))
        self.store(node.name, function)

    def _annotations(self, node: ast.FunctionDef) -> dict[str, Any]:
        given = node.args
        arguments = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        found = {arg.arg: arg.annotation for arg in arguments if arg} | {"return": node.returns}
        read = ast.unparse if self.definition.flags else self._annotation
        return {name: read(part) for name, part in found.items() if part}

    def _annotation(self, node: ast.expr) -> Any:
        """Return a class, or what stands for a type that only `typing` can build."""
        is_simple = isinstance(node, (ast.Name, ast.Attribute, ast.Constant))
        # From Python 3.14, nothing is evaluated until it is asked for.
        if is_simple and sys.version_info < (3, 14):
            return self.value(node)
        return Unusable(f"The annotation {ast.unparse(node)} of an inner function is read.")

    def _module(self, name: str) -> types.ModuleType:
        if name not in sys.modules:
            raise self.trace.refusal(
                f"{name} is imported for the first time.", "Import it earlier."
            )
        return sys.modules[name]

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = self._module(alias.name), alias.name.partition(".")[0]
            self.store(alias.asname or top, module if alias.asname else self._module(top))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        name = "." * node.level + (node.module or "")
        module = self._module(importlib.util.resolve_name(name, self.namespace.get("__package__")))
        for alias in node.names:
            self.store(
                alias.asname or alias.name, attributes.get_attribute(self.trace, module, alias.name)
            )

    def _Return(self, node: ast.Return) -> Execution:
        self._leave(None if node.value is None else (yield from self._value_or_yield(node.value)))

    def _Break(self, node: ast.Break) -> None:
        self.trace.write(self.exits.loops[-1].broke, True)

    def _Continue(self, node: ast.Continue) -> None:
        self.trace.write(self.exits.loops[-1].continued, True)

    def _If(self, node: ast.If) -> Execution:
        test = self.test(node.test)
        if isinstance(test, bool):
            yield from self.block(node.body if test else node.orelse)
        else:
            choose(self.trace, test, lambda: self._arm(node.body), lambda: self._arm(node.orelse))
            self.exits.fork()

    def _arm(self, statements: list[ast.stmt]) -> None:
        self.exits.complete(self.block(statements))

    def _For(self, node: ast.For | ast.While) -> Execution:
        return LoopRun(self, node).run()

    _While = _For

    def _Match(self, node: ast.Match) -> Execution:
        subject = self.value(node.subject)
        for case in node.cases:
            if patterns.matches(self, case.pattern, subject) and (
                not case.guard or self.test(case.guard)
            ):
                return (yield from self.block(case.body))

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            raise Raised(AssertionError(*([self.value(node.msg)] if node.msg else [])))

        if __debug__:
            choose(self.trace, self.test(node.test), lambda: None, fail)

    def _Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            raise self.trace.handling[-1] if self.trace.handling else self.unsupported(node)
        error = self.value(node.exc)
        error = self.trace.call(error, ()) if isinstance(error, type) else error
        if node.cause is not None:
            cause = self.value(node.cause)
            attributes.set_attribute(self.trace, error, "__cause__", cause)
        raise Raised(error)

    def _Try(self, node: ast.Try) -> Execution:
        def clean_up(raised: Raised | None) -> bool:
            self._arm(node.finalbody)
            if any(flag.get() is not False for flag in self.exits.flags()):
                raise self.trace.refusal("A finally block returns, breaks or continues.")
            return False

        return (
            self._protected(self._handled(node), clean_up)
            if node.finalbody
            else self._handled(node)
        )

    def _handled(self, node: ast.Try) -> Execution:
        try:
            yield from self.exits.surviving(self.block(node.body))
        except Raised as raised:
            self._link(raised.error)
            for handler in node.handlers:
                if handler.type is None or isinstance(raised.error, self.value(handler.type)):
                    return self._handle(handler, raised)
            raise
        if not self.exits.is_jumping():
            yield from self.block(node.orelse)

    def _handle(self, handler: ast.ExceptHandler, raised: Raised) -> None:
        if handler.name:
            self.store(handler.name, raised.error)
        with self._handling(raised):
            for _ in self.block(handler.body):
                raise self.trace.refusal("A generator yields while it handles an exception.")
        if handler.name:
            self.store(handler.name, MISSING)

    @contextlib.contextmanager
    def _handling(self, raised: Raised) -> Iterator[None]:
        """Make `raised` the current exception, and the context of one that follows it."""
        self.trace.handling.append(raised)
        try:
            yield
        except Raised as later:
            self._link(later.error)
            raise
        finally:
            self.trace.handling.pop()

    def _link(self, error: BaseException) -> None:
        handling = self.trace.handling
        if handling and error.__context__ is None:
            if all(error is not earlier.error for earlier in handling):
                attributes.set_attribute(self.trace, error, "__context__", handling[-1].error)

    def _With(self, node: ast.With, position: int = 0) -> Execution:
        if position == len(node.items):
            return (yield from self.block(node.body))
        item, trace = node.items[position], self.trace
        manager = self.value(item.context_expr)
        entered = operators.required(trace, manager, "__enter__")
        if item.optional_vars is not None:
            self.assign(item.optional_vars, entered)
        leave = functools.partial(operators.required, trace, manager, "__exit__")

        def clean_up(raised: Raised | None) -> bool:
            result = (
                leave(None, None, None)
                if raised is None
                else leave(type(raised.error), raised.error, None)
            )
            return raised is not None and bool(operators.truth(trace, result))

        yield from self._protected(self._With(node, position + 1), clean_up)

    def _protected(self, steps: Execution, clean_up: Callable[[Raised | None], bool]) -> Execution:
        """Run `steps`, and then `clean_up` however they end; it may swallow an exception."""
        trace = self.trace
        trace.pending_cleanups += 1
        try:
            yield from self.exits.joined(steps)
        except Raised as raised:
            trace.pending_cleanups -= 1
            self._link(raised.error)
            with self._handling(raised):
                if not clean_up(raised):
                    raise
        except Exception:
            trace.pending_cleanups -= 1
            raise
        else:
            trace.pending_cleanups -= 1
            jumps = [(flag, flag.get()) for flag in self.exits.flags()]
            for flag, _ in jumps:
                trace.write(flag, False)
            clean_up(None)
            for flag, content in jumps:
                trace.write(flag, content)
            self.exits.fork()
