"""Finding the syntax tree of a function, and compiling a tree back into code."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import importlib.util
import linecache
import sys
import warnings
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

FunctionNode = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_ANNOTATIONS_FLAG = __future__.annotations.compiler_flag

# By the id of a code object, for as long as it lives. None means that it has no source.
_definitions: dict[int, Definition | None] = {}


class Definition:
    """A function's tree, with private names and ``super()`` spelt out."""

    def __init__(self, node: FunctionNode, file: str) -> None:
        self.node, self.file = node, file
        self.name = getattr(node, "name", "<lambda>")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        own = list(_own_nodes(self.body))
        self.is_generator = any(isinstance(item, (ast.Yield, ast.YieldFrom)) for item in own)
        self.global_names = {n for item in own if isinstance(item, ast.Global) for n in item.names}
        shared = {n for item in own if isinstance(item, ast.Nonlocal) for n in item.names}
        arguments = {
            item.arg for item in ast.iter_child_nodes(node.args) if isinstance(item, ast.arg)
        }
        self.local_names = (arguments | set(_bound_names(own))) - shared - self.global_names
        self._nested: dict[FunctionNode, CodeType] = {}

    def nested_code(self, node: FunctionNode, visible: Iterable[str]) -> CodeType:
        """Return code for a function defined inside this one, where these variables are visible."""
        if node not in self._nested:
            code = self._nested[node] = compile_function(node, visible, self.file)
            _remember(code, Definition(node, self.file))
        return self._nested[node]


def definition_of(function: FunctionType) -> Definition | None:
    """Return the definition of `function`; None if it has no source, or the source has changed."""
    code = function.__code__
    if id(code) not in _definitions:
        file = _source_file(code, function.__globals__)
        node = _find(code, file, function.__globals__)
        _remember(code, None if node is None else Definition(node, file))
    return _definitions[id(code)]


def compile_function(node: FunctionNode, free_names: Iterable[str], file: str) -> CodeType:
    """Return the code of a function whose enclosing scope has these variables."""
    inner = copy.copy(node)
    # Defaults and decorators are evaluated by whoever makes the function object.
    inner.args = copy.copy(node.args)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(node.args.kw_defaults)
    names = sorted(free_names)
    module = ast.parse("def outer(): pass")
    outer: Any = module.body[0]
    outer.args.args = [ast.arg(name) for name in names]
    if isinstance(inner, ast.FunctionDef):
        inner.decorator_list = []
        outer.body = [inner] if inner.name in names else [ast.Global([inner.name]), inner]
    else:
        outer.body = [ast.Expr(inner)]
    code = _compile(ast.fix_missing_locations(module), file, _ANNOTATIONS_FLAG)
    name = getattr(node, "name", "<lambda>")
    return next(found for found in _codes(next(_codes(code))) if found.co_name == name)


def _remember(code: CodeType, definition: Definition | None) -> None:
    _definitions[id(code)] = definition
    weakref.finalize(code, _definitions.pop, id(code), None).atexit = False


def _source_file(code: CodeType, namespace: dict[str, Any]) -> str:
    is_frozen = code.co_filename.startswith("<frozen ")
    return namespace.get("__file__", code.co_filename) if is_frozen else code.co_filename


def _compile(tree: ast.Module, file: str, flags: int) -> CodeType:
    with warnings.catch_warnings():
        # Python has already warned about this source once.
        warnings.simplefilter("ignore")
        return compile(tree, file, "exec", flags, dont_inherit=True, optimize=sys.flags.optimize)


def _codes(code: CodeType) -> Iterator[CodeType]:
    """Yield the code objects inside `code`, outer ones first."""
    inner = [item for item in code.co_consts if isinstance(item, CodeType)]
    yield from inner
    for item in inner:
        yield from _codes(item)


def _fingerprint(code: CodeType) -> tuple[Any, ...]:
    """Return what a code object does, whatever its place."""
    constants = [
        _fingerprint(item) if isinstance(item, CodeType) else repr(_ordered(item))
        for item in code.co_consts
        if not (isinstance(item, str) and "<locals>" in item)
    ]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars


def _ordered(constant: Any) -> Any:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


class _File:
    """The functions of one source text."""

    def __init__(self, text: str, name: str, flags: int) -> None:
        self._name, self._flags = name, flags
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._tree = ast.parse(text, name)
        self._whole = list(_codes(_compile(self._tree, name, flags)))
        self.nodes: dict[tuple[str, int], list[FunctionNode]] = {}
        self._owners: dict[ast.AST, str] = {}
        pending: list[tuple[ast.AST, str]] = [(self._tree, "")]
        while pending:
            node, owner = pending.pop()
            if isinstance(node, (ast.FunctionDef, ast.Lambda)):
                first = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
                self.nodes.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
                self._owners[node] = owner
            owner = node.name if isinstance(node, ast.ClassDef) else owner
            pending += [(child, owner) for child in ast.iter_child_nodes(node)]

    def spelt_out(self, node: FunctionNode) -> FunctionNode:
        """Return a copy of `node` that means the same outside its class."""
        return _SpellOut(self._owners[node]).visit(copy.deepcopy(node))

    def compiles_to(self, code: CodeType) -> bool:
        """Return whether this text is the one that `code` was compiled from."""
        wanted = _fingerprint(code)

        def among(codes: Iterable[CodeType]) -> bool:
            nearby = (found for found in codes if found.co_firstlineno == code.co_firstlineno)
            return any(_fingerprint(found) == wanted for found in nearby)

        # A notebook compiles each statement of a cell alone, which can change the code.
        alone = (
            found
            for statement in self._tree.body
            if statement.lineno - 20 <= code.co_firstlineno <= (statement.end_lineno or 0)
            for found in _codes(_compile(ast.Module([statement], []), self._name, self._flags))
        )
        return among(self._whole) or among(alone)


_parse = functools.lru_cache(32)(_File)


def _find(code: CodeType, name: str, namespace: dict[str, Any]) -> FunctionNode | None:
    linecache.checkcache(name)
    try:
        text = "".join(linecache.getlines(name, namespace)) or _read(name)
        file = _parse(text, name, code.co_flags & _ANNOTATIONS_FLAG)
        nodes = [file.spelt_out(n) for n in file.nodes.get((code.co_name, code.co_firstlineno), [])]
        if not nodes or not (_is_instrumented(code) or file.compiles_to(code)):
            return None
    except (SyntaxError, ValueError, OSError):
        return None
    if len(nodes) > 1:
        # Several lambdas on one line.
        nodes = [
            n
            for n in nodes
            if _outline(compile_function(n, code.co_freevars, name)) == _outline(code)
        ]
        if len({ast.dump(node) for node in nodes}) > 1:
            wanted = _fingerprint(code)
            nodes = [
                n
                for n in nodes
                if _fingerprint(compile_function(n, code.co_freevars, name)) == wanted
            ]
    return nodes[0] if nodes else None


def _read(name: str) -> str:
    # `linecache` misses the declared encoding of a file whose lines end in a lone carriage return.
    return importlib.util.decode_source(b"\n".join(Path(name).read_bytes().splitlines()))


def _outline(code: CodeType) -> tuple[Any, ...]:
    """Return what does not depend on the code's surroundings, as its instructions may."""
    return _fingerprint(code)[1:]


def _is_instrumented(code: CodeType) -> bool:
    """Return whether an import hook has rewritten the code, so that no source can match it."""
    names = [name for each in (code, *_codes(code)) for name in each.co_names]
    return any(name.startswith("@") for name in names)


class _SpellOut(ast.NodeTransformer):
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._first_arguments: list[str | None] = []

    def _mangled(self, name: Any) -> Any:
        is_private = isinstance(name, str) and name.startswith("__") and not name.endswith("__")
        return (
            f"_{self._owner.lstrip('_')}{name}" if is_private and self._owner.strip("_") else name
        )

    def generic_visit(self, node: Any) -> Any:
        outer = self._owner
        if not isinstance(node, (ast.keyword, ast.alias)):
            for field in ("id", "attr", "arg", "name", "rest"):
                if hasattr(node, field):
                    setattr(node, field, self._mangled(getattr(node, field)))
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [self._mangled(name) for name in node.names]
        is_function = isinstance(node, (ast.FunctionDef, ast.Lambda))
        if is_function:
            positional = node.args.posonlyargs + node.args.args
            self._first_arguments.append(positional[0].arg if positional else None)
        self._owner = node.name if isinstance(node, ast.ClassDef) else outer
        super().generic_visit(node)
        self._owner = outer
        if is_function:
            self._first_arguments.pop()
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super":
            first = self._first_arguments[-1]
            if outer and first and not node.args:
                names = [ast.Name(name, ast.Load()) for name in ("__class__", self._mangled(first))]
                node.args = [ast.copy_location(name, node) for name in names]
        return node


def _own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that belong to one function's scope."""
    pending = list(body)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            yield name
