"""Rewriting a function as a *driver*, which Python runs, and *pieces*, which are each converted.

Split at the call of ``clock``, the function on the left becomes the driver on the right::

    def f(x):                       def f(x):
        with no_grad():                 with no_grad():
            y = net(x)                      def piece():
            start = clock()                     nonlocal y
        return head(y), start                   y = net(x)
                                            run(0, piece)
                                            start = intercept(clock)()
                                        def piece():
                                            return head(y), start
                                        return run(1, piece)

The pieces share the driver's variables, so the tracer sees them as any other closures. A piece that
cannot be captured is split in turn, and `intercept` does the same for a function that is called.
"""

from __future__ import annotations

import ast
import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from oarlock.tracer.interpreter.definitions import Definition, remember
from oarlock.tracer.interpreter.sources import compile_function
from oarlock.tracer.splits import hoisting, liveness
from oarlock.tracer.splits.hoisting import assign, load
from oarlock.tracer.state.stops import Stop

# No source can spell these, so they collide with no name of the user's.
RUN, INTERCEPT = "<run>", "<intercept>"
_JUMPS: dict[type, int] = {ast.Return: 1, ast.Break: 2, ast.Continue: 3}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
# A statement with nothing but these computes nothing, and costs least in Python.
_TRIVIAL = (
    *(ast.Assign, ast.Return, ast.Expr, ast.Pass, ast.Break, ast.Continue, ast.Global),
    *(ast.Nonlocal, ast.Name, ast.Constant, ast.Attribute, ast.Tuple, ast.expr_context),
)
_NAME = re.compile(r"`([^`]*)`#\d+")
_serials = itertools.count(1)


class Driver(NamedTuple):
    """The code that stands for a function, and the first and last line of each of its pieces."""

    code: CodeType
    pieces: list[tuple[int, int]]


def can_split(definition: Definition) -> bool:
    """Return whether the function would do the same with its variables shared among pieces."""
    for node in ast.walk(definition.node):
        match node:
            case ast.Call(func=ast.Name(id="locals" | "eval" | "exec")):
                return False
            case ast.Call(func=ast.Name(id="vars" | "dir"), args=[]):
                return False
    return not definition.is_generator


def split(definition: Definition, code: CodeType, stop: Stop | None) -> Driver:
    """Return the driver for a function whose trace ended at `stop`. For None, it has no pieces."""
    return _Rewriter(definition, code, stop).driver()


class _Rewriter:
    def __init__(self, definition: Definition, code: CodeType, stop: Stop | None) -> None:
        self._definition, self._code, self._stop = definition, code, stop
        self._temporaries: set[str] = set()
        self._captured = liveness.captured(definition.body)
        self._pieces: dict[str, tuple[ast.FunctionDef, set[str]]] = {}
        self._result, self._jump = self._new_name(), self._new_name()

    def _new_name(self, value: ast.expr | None = None) -> str:
        # `jit.explain` may show it.
        text = _NAME.sub(r"\1", ast.unparse(value)) if value else "a jump"
        name = f"`{text[:60]}`#{next(_serials)}"
        self._temporaries.add(name)
        return name

    def driver(self) -> Driver:
        definition, old = self._definition, self._code
        body = self._body(definition.body)
        # An assignment that never runs makes each name the driver's, for the pieces to share.
        names = sorted(definition.local_names | self._temporaries)
        binding = ast.Assign([ast.Name(name, ast.Store()) for name in names], ast.Constant(None))
        declared = [ast.If(ast.Constant(False), [binding], []), *self._declarations(set())]
        node = self._function(definition.name, [*declared, *body], definition.node)
        node.args = definition.node.args
        free = {*old.co_freevars, RUN, INTERCEPT}
        code = self._named(compile_function(node, free, definition.file, definition.flags))
        spans = [(node.lineno, node.end_lineno or 0) for node, _ in self._pieces.values()]
        return Driver(code, spans)

    def _named(self, code: CodeType) -> CodeType:
        """Give each piece the function's name, for tracebacks and logs, and its definition."""
        definition, constants = self._definition, list(code.co_consts)
        for position, inner in enumerate(constants):
            if isinstance(inner, CodeType) and inner.co_name in self._pieces:
                node, scratch = self._pieces[inner.co_name]
                node.name = definition.name
                constants[position] = inner.replace(co_name=definition.name)
                own = Definition(node, definition.file, definition.flags, frozenset(scratch))
                remember(constants[position], own)
        return code.replace(co_consts=tuple(constants))

    def _declarations(self, shared: set[str]) -> list[ast.stmt]:
        definition = self._definition
        found = ast.Global(sorted(definition.global_names))
        return [
            x for x in (found, ast.Nonlocal(sorted(definition.outer_names | shared))) if x.names
        ]

    def _function(self, name: str, body: list[ast.stmt], at: ast.AST) -> ast.FunctionDef:
        node: Any = ast.parse("def f(): pass").body[0]
        node.name, node.body = name, body
        return ast.fix_missing_locations(ast.copy_location(node, at))

    def _body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        stop = self._stop
        if stop is None:
            return [_in_python(node) for node in statements]
        if stop.statement is not None and _holding(statements, stop.statement) is not None:
            return self._around(statements, stop, set(), is_last=True)
        # No line is to blame, so each half is tried alone.
        working = [i for i, node in enumerate(statements) if not _is_trivial(node)]
        if len(working) > 1:
            middle = working[len(working) // 2]
            return self._cut(statements[:middle], [], statements[middle:], set(), is_last=True)
        if not working:
            return [_in_python(node) for node in statements]
        return self._around(statements, Stop(statements[working[0]]), set(), is_last=True)

    def _around(
        self, statements: list[ast.stmt], stop: Stop, live: set[str], *, is_last: bool
    ) -> list[ast.stmt]:
        """Return a block, split around the statement that holds the stop."""
        position = _holding(statements, stop.statement)
        if position is None:
            return self._piece(statements, live, is_last=False)
        before, node, after = (
            statements[:position],
            statements[position],
            statements[position + 1 :],
        )
        if node is stop.statement:
            parts = stop.expression and hoisting.hoist(node, stop.expression, self._new_name)
            if parts:
                before, node, after = [*before, *parts.before], parts.alone, [*parts.after, *after]
            elif not stop.expression and (parts := self._with_value_ready(node)):
                before, (node, *rest) = [*before, *parts.before, parts.alone], parts.after
                after = [*rest, *after]
            # Once an earlier piece has run, the value is there, and Python need do nothing.
            if stop.needs_value and not (is_last and all(map(_is_trivial, before))):
                return self._cut(before, [], [node, *after], live, is_last=is_last)
        elif isinstance(node, ast.If) and not _is_logic(node.test):
            name, node = self._new_name(node.test), copy.copy(node)
            before, node.test = [*before, assign(name, node.test)], load(name, node.test)
        inner = live | liveness.exposed(after) | liveness.within(node)
        opened = _in_python(node)
        for (owner, field), (original, _) in zip(_blocks(opened), _blocks(node)):
            block = self._around(getattr(original, field), stop, inner, is_last=False)
            setattr(owner, field, block)
        return self._cut(before, [opened], after, live, is_last=is_last, read=[node])

    def _with_value_ready(self, node: ast.stmt) -> hoisting.Hoisted | None:
        """Take out the value of a statement that failed only in storing, or in testing, it."""
        value = node.test if isinstance(node, ast.If) else getattr(node, "value", None)
        return (
            None if not value or _is_logic(value) else hoisting.hoist(node, value, self._new_name)
        )

    def _cut(
        self,
        before: list[ast.stmt],
        between: list[ast.stmt],
        after: list[ast.stmt],
        live: set[str],
        *,
        is_last: bool,
        read: Sequence[ast.stmt] = (),
    ) -> list[ast.stmt]:
        first = self._piece(before, live | liveness.exposed([*read, *after]), is_last=False)
        return [*first, *between, *self._piece(after, live, is_last=is_last)]

    def _piece(
        self, statements: list[ast.stmt], live: set[str], *, is_last: bool
    ) -> list[ast.stmt]:
        """Return the statements that define a piece, run it, and make the jump that it asks for."""
        working = [i for i, node in enumerate(statements) if not _is_trivial(node)]
        if not working:
            return [_in_python(node) for node in statements]
        start, end = working[0], working[-1] + 1
        head, tail = (
            [_in_python(n) for n in part] for part in (statements[:start], statements[end:])
        )
        live, is_last = live | liveness.exposed(statements[end:]), is_last and not tail
        jumps = _Jumps(None if is_last else self._result)
        body = [new for node in statements[start:end] for new in jumps.rewritten(node)]
        first, definition = statements[start], self._definition
        if jumps.found:
            body.append(ast.copy_location(ast.Return(ast.Constant(0)), body[-1]))
        name = f"<piece {next(_serials)}>"
        node = self._function(name, body, first)
        assigned = Definition(node, "", 0).local_names - definition.global_names
        node.body = [*self._declarations(assigned), *body]
        node.end_lineno = max(part.end_lineno or 0 for part in statements[start:end])
        own = definition.local_names | definition.scratch | self._temporaries
        scratch = (assigned & own) - live - self._captured - {self._result}
        self._pieces[name] = node, scratch
        number = ast.Constant(len(self._pieces) - 1)
        call = ast.copy_location(ast.Call(load(RUN, first), [number, load(name, first)], []), first)
        ending: list[ast.stmt] = [ast.Return(call)] if is_last else [assign(self._jump, call)]
        for cls in jumps.found:
            test = ast.Compare(load(self._jump, first), [ast.Eq()], [ast.Constant(_JUMPS[cls])])
            jump = ast.Return(load(self._result, first)) if cls is ast.Return else cls()
            ending.append(ast.If(test, [jump], []))
        return [*head, node, *(ast.copy_location(new, first) for new in ending), *tail]


class _Declared(ast.NodeTransformer):
    """Drops what may not be said of a shared variable: its annotation, or its scope again."""

    def _leave_alone(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _leave_alone

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)

    def visit_Nonlocal(self, node: ast.AST) -> ast.AST:
        return self.visit_Global(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return self.visit_Global(node)
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))


class _Jumps(_Declared):
    """Turns each jump out of a piece into the return of its number. `result` takes the value."""

    def __init__(self, result: str | None) -> None:
        self._result, self._loops = result, 0
        self.found: dict[type, None] = {}

    def rewritten(self, node: ast.stmt) -> list[ast.stmt]:
        """Return the statements that stand for `node`, which is left as it is."""
        new = self.visit(copy.deepcopy(node))
        return new if isinstance(new, list) else [new]

    def _leave(self, node: ast.stmt) -> ast.stmt:
        self.found[type(node)] = None
        return ast.copy_location(ast.Return(ast.Constant(_JUMPS[type(node)])), node)

    def visit_Return(self, node: ast.Return) -> ast.stmt | list[ast.stmt]:
        if self._result is None:
            return node
        value = node.value or ast.copy_location(ast.Constant(None), node)
        return [assign(self._result, value), self._leave(node)]

    def visit_Break(self, node: ast.stmt) -> ast.stmt:
        return node if self._loops else self._leave(node)

    def visit_Continue(self, node: ast.stmt) -> ast.stmt:
        return self.visit_Break(node)

    def visit_For(self, node: ast.For | ast.While) -> ast.stmt:
        self._loops += 1
        node.body = [new for part in node.body for new in self.rewritten(part)]
        self._loops -= 1
        node.orelse = [new for part in node.orelse for new in self.rewritten(part)]
        return node

    def visit_While(self, node: ast.While) -> ast.stmt:
        return self.visit_For(node)


class _InterceptCalls(_Declared):
    """Turns ``f(x)`` into ``intercept(f)(x)``, so `f` is still called from the user's frame."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = ast.copy_location(ast.Call(load(INTERCEPT, node), [node.func], []), node.func)
        return node


def _in_python(node: ast.stmt) -> ast.stmt:
    return _InterceptCalls().visit(copy.deepcopy(node))


def _is_trivial(node: ast.stmt) -> bool:
    return all(isinstance(part, _TRIVIAL) for part in ast.walk(node))


def _is_logic(test: ast.expr) -> bool:
    is_chain = isinstance(test, ast.Compare) and len(test.ops) > 1
    return is_chain or isinstance(test, hoisting.LOGIC)


def _holding(statements: Sequence[ast.stmt], wanted: ast.AST | None) -> int | None:
    """Return the position of the statement that is, or holds, `wanted`."""
    holds = (any(part is wanted for part in ast.walk(node)) for node in statements)
    return next((position for position, found in enumerate(holds) if found), None)


def _blocks(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Yield the owner and the field of each block that a statement runs itself."""
    if not isinstance(node, _SCOPES):
        owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        for owner in owners:
            yield from ((owner, f) for f in ("body", "orelse", "finalbody") if hasattr(owner, f))
