"""What the tracer knows of a function: its syntax tree and its names."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

from oarlock.tracer.interpreter.sources import (
    ANNOTATIONS_FLAG,
    FunctionNode,
    compile_function,
    find_tree,
    source_file,
)

# Other scopes, and nodes with nothing of interest inside.
_LEAVES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Name, ast.Constant)

# By the id of a code object, for as long as it lives. None means that it has no source.
_definitions: dict[int, Definition | None] = {}


class Definition:
    """A function's tree, with private names and ``super()`` spelt out."""

    def __init__(
        self, node: FunctionNode, file: str, flags: int, scratch: frozenset[str] | None = None
    ) -> None:
        self.node, self.file = node, file
        # For a piece of a split function: the shared variables that nothing reads after it.
        self.scratch = scratch or frozenset()
        self.flags = flags  # Not zero under ``from __future__ import annotations``.
        self.name = getattr(node, "name", "<lambda>")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        own = list(_own_nodes(self.body))
        self.is_generator = any(isinstance(item, (ast.Yield, ast.YieldFrom)) for item in own)
        self.global_names = {n for item in own if isinstance(item, ast.Global) for n in item.names}
        self.outer_names = {n for item in own if isinstance(item, ast.Nonlocal) for n in item.names}
        arguments = {
            item.arg for item in ast.iter_child_nodes(node.args) if isinstance(item, ast.arg)
        }
        bound = arguments | set(_bound_names(own))
        self.local_names = bound - self.outer_names - self.global_names
        self._nested: dict[FunctionNode, CodeType] = {}

    def nested_code(self, node: FunctionNode, visible: Iterable[str]) -> CodeType:
        """Return code for a function defined inside this one, where these variables are visible."""
        if node not in self._nested:
            code = self._nested[node] = compile_function(node, visible, self.file, self.flags)
            remember(code, Definition(node, self.file, self.flags))
        return self._nested[node]


def definition_of(function: FunctionType) -> Definition | None:
    """Return the definition of `function`; None if it has no source, or the source has changed."""
    code = function.__code__
    if id(code) not in _definitions:
        file = source_file(code, function.__globals__)
        node = find_tree(code, file, function.__globals__)
        flags = code.co_flags & ANNOTATIONS_FLAG
        remember(code, None if node is None else Definition(node, file, flags))
    return _definitions[id(code)]


def remember(code: CodeType, definition: Definition | None) -> None:
    """Give code that was compiled from a tree its definition."""
    _definitions[id(code)] = definition
    weakref.finalize(code, _definitions.pop, id(code), None).atexit = False


def _own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that belong to one function's scope."""
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _LEAVES):
            pending += ast.iter_child_nodes(node)


def _bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            yield name
