"""Which variables may still be read. A piece hands on only those."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

_INNER_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def mentioned(nodes: Iterable[ast.AST]) -> set[str]:
    """Return every name in these nodes."""
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def captured(statements: Sequence[ast.stmt]) -> set[str]:
    """Return the names that an inner function or a generator may read at any time."""
    parts = (part for node in statements for part in ast.walk(node))
    return mentioned(part for part in parts if isinstance(part, _INNER_SCOPES))


def exposed(statements: Sequence[ast.stmt]) -> set[str]:
    """Return the names that these statements may read before they assign them."""
    live: set[str] = set()
    for node in reversed(statements):
        if isinstance(node, ast.Assign) and all(map(_is_of_names, node.targets)):
            live = (live - mentioned(node.targets)) | mentioned([node.value])
        else:
            live |= mentioned([node])
    return live


def _is_of_names(target: ast.expr) -> bool:
    if isinstance(target, ast.Tuple):
        return all(map(_is_of_names, target.elts))
    return isinstance(target, ast.Name)


def within(node: ast.stmt) -> set[str]:
    """Return the names that a compound statement may read after one of its blocks has run."""
    if isinstance(node, (ast.If, ast.With)):
        return set()
    if isinstance(node, (ast.For, ast.While)):
        header = node.test if isinstance(node, ast.While) else node.target
        return mentioned([header]) | exposed(node.body) | exposed(node.orelse)
    return mentioned([node])
