"""Running a function eagerly, while each layer and function that it calls is captured in turn."""

from __future__ import annotations

import ast
import copy
import types
import weakref
from collections.abc import Callable
from typing import Any

from oarlock.tracer.interpreter.definitions import Definition, definition_of
from oarlock.tracer.interpreter.sources import compile_function
from oarlock.tracer.state import trust

# No source can spell this, so it collides with no name of the user's.
_INTERCEPT = "<intercept>"
_rewritten: weakref.WeakKeyDictionary[Definition, types.CodeType] = weakref.WeakKeyDictionary()


class _InterceptCalls(ast.NodeTransformer):
    """Turns ``f(x)`` into ``intercept(f)(x)``, so `f` is still called from the user's frame."""

    sees_its_frame = False

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = getattr(node.func, "id", "")
        self.sees_its_frame |= name in ("locals", "eval", "exec") or (
            name in ("vars", "dir") and not node.args
        )
        node.func = ast.copy_location(
            ast.Call(ast.Name(_INTERCEPT, ast.Load()), [node.func], []), node.func
        )
        return node

    def _leave_alone(self, node: ast.AST) -> ast.AST:
        # What is defined here may outlive the call, and should then match its source.
        return node

    visit_Lambda = visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _leave_alone


def intercepting(function: Any, intercept: Callable[[Any], Any]) -> Any:
    """Return a callable that does what `function` does, but calls ``intercept(f)`` for each `f`."""
    if isinstance(function, types.MethodType):
        return types.MethodType(intercepting(function.__func__, intercept), function.__self__)
    if not isinstance(function, types.FunctionType):
        method: Any = getattr(type(function), "__call__", None)  # noqa: B004
        is_python = trust.is_user_function(method) and not isinstance(function, type)
        return (
            intercepting(types.MethodType(method, function), intercept) if is_python else function
        )
    definition = definition_of(function) if trust.is_user_function(function) else None
    if definition is None:
        return function
    old = function.__code__
    if definition not in _rewritten:
        node, rewriter = copy.deepcopy(definition.node), _InterceptCalls()
        rewriter.generic_visit(node)
        names = [*old.co_freevars, _INTERCEPT]
        _rewritten[definition] = (
            old
            if rewriter.sees_its_frame
            else compile_function(node, names, definition.file, definition.flags)
        )
    code = _rewritten[definition]
    cells = dict(zip(old.co_freevars, function.__closure__ or ())) | {
        _INTERCEPT: types.CellType(intercept)
    }
    closure = tuple(cells[name] for name in code.co_freevars)
    new = types.FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    new.__kwdefaults__, new.__qualname__ = function.__kwdefaults__, function.__qualname__
    return new
