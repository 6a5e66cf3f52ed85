"""Finding the syntax tree of a function, and compiling a tree back into code."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import functools
import importlib.util
import inspect
import linecache
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from oarlock.executor.forking import fork_safe_lock
from oarlock.tracer.interpreter import prompts

FunctionNode = ast.FunctionDef | ast.Lambda
ANNOTATIONS_FLAG = __future__.annotations.compiler_flag
# A private name or ``super``, which mean something else outside their class.
_DEPENDS_ON_CLASS = re.compile(r"\b(super|__\w+(?<!__))\b")
# Two threads in `catch_warnings` at once could leave every warning ignored.
_silencing = fork_safe_lock()


def compile_function(
    node: FunctionNode, free_names: Iterable[str], file: str, flags: int
) -> CodeType:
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
    code = _compile(ast.fix_missing_locations(module), file, flags)
    name = getattr(node, "name", "<lambda>")
    return next(found for found in _codes(next(_codes(code))) if found.co_name == name)


def source_file(code: CodeType, namespace: dict[str, Any]) -> str:
    """Return the name of the file that `code`, with these globals, came from."""
    is_frozen = code.co_filename.startswith("<frozen ")
    return namespace.get("__file__", code.co_filename) if is_frozen else code.co_filename


def _compile(source: str | ast.Module, file: str, flags: int) -> Any:
    with _silencing, warnings.catch_warnings():
        # Python has already warned about this source once.
        warnings.simplefilter("ignore")
        return compile(source, file, "exec", flags, dont_inherit=True, optimize=sys.flags.optimize)


def _codes(code: CodeType) -> Iterator[CodeType]:
    """Yield the code objects inside `code`, outer ones first."""
    inner = [item for item in code.co_consts if isinstance(item, CodeType)]
    yield from inner
    for item in inner:
        yield from _codes(item)


def _fingerprint(code: CodeType) -> tuple[object, ...]:
    """Return what a code object does, whatever its place."""
    constants = [
        _fingerprint(item) if isinstance(item, CodeType) else repr(_ordered(item))
        for item in code.co_consts
        if not (isinstance(item, str) and "<locals>" in item)
    ]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars


def _ordered(constant: object) -> object:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


class _File:
    """The functions of one source text. Trees are slow to make, so only those asked for are."""

    def __init__(self, text: str, name: str, flags: int) -> None:
        self._text, self._name, self._flags = text, name, flags
        self._lines = text.split("\n")
        # By name and first line: the code of each function, and the name of its class.
        self._codes: dict[tuple[str, int], list[CodeType]] = {}
        self._owners: dict[tuple[str, int], str] = {}
        pending = [(_compile(text, name, flags), "")]
        while pending:
            code, owner = pending.pop()
            self._codes.setdefault(_place(code), []).append(code)
            self._owners[_place(code)] = owner
            is_class = not code.co_flags & inspect.CO_OPTIMIZED and code.co_name != "<module>"
            owner = code.co_name if is_class else owner
            pending += [(item, owner) for item in code.co_consts if isinstance(item, CodeType)]

    @functools.cached_property
    def _tree(self) -> ast.Module:
        return _compile(self._text, self._name, ast.PyCF_ONLY_AST)

    def nodes(self, code: CodeType) -> list[FunctionNode]:
        """Return new trees for the functions of this name that start on the code's first line."""
        first = code.co_firstlineno
        if _place(code) not in self._owners:
            return []
        nodes = list(_nodes_at(self._excerpt(first), code)) if code.co_name != "<lambda>" else []
        nodes = nodes or copy.deepcopy(list(_nodes_at(self._tree, code)))
        for node in nodes:
            if _DEPENDS_ON_CLASS.search("\n".join(self._lines[first - 1 : node.end_lineno])):
                _SpellOut(self._owners[_place(code)]).visit(node)
        return nodes

    def _excerpt(self, first: int) -> ast.Module:
        """Parse the definition that starts on this line, if indentation shows where it ends."""
        lines = self._lines[first - 1 :] or [""]
        indent = len(lines[0]) - len(lines[0].lstrip(" \t"))
        is_outer = re.compile(rf"[ \t]{{0,{indent}}}[^\s#\\)]").match
        header = next((i for i, line in enumerate(lines) if line[indent : indent + 1] != "@"), 0)
        end = next((i for i in range(header + 1, len(lines)) if is_outer(lines[i])), None)
        before = "\n" * (first - 2) + "if True:\n" if indent else "\n" * (first - 1)
        with contextlib.suppress(SyntaxError):
            return _compile(before + "\n".join(lines[:end]), self._name, ast.PyCF_ONLY_AST)
        return ast.Module([], [])

    def compiles_to(self, code: CodeType) -> bool:
        """Return whether this text is the one that `code` was compiled from."""
        wanted, first = _fingerprint(code), code.co_firstlineno
        if any(_fingerprint(found) == wanted for found in self._codes[_place(code)]):
            return True
        # A notebook compiles each statement of a cell alone, which can change the code.
        return any(
            _place(found) == _place(code) and _fingerprint(found) == wanted
            for statement in self._tree.body
            if _spans(statement, first)
            for found in _codes(_compile(ast.Module([statement], []), self._name, self._flags))
        )


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))


def _spans(node: ast.AST, line: int) -> bool:
    return not isinstance(node, ast.stmt) or _first_line(node) <= line <= (node.end_lineno or 0)


def _nodes_at(tree: ast.AST, code: CodeType) -> Iterator[FunctionNode]:
    """Yield the functions of `tree` that have the name and the first line of `code`."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, FunctionNode):
            if (getattr(node, "name", "<lambda>"), _first_line(node)) == _place(code):
                yield node
        pending += [n for n in ast.iter_child_nodes(node) if _spans(n, code.co_firstlineno)]


_open = functools.lru_cache(32)(_File)


def find_tree(code: CodeType, name: str, namespace: dict[str, object]) -> FunctionNode | None:
    """Return the tree of `code`, with private names and ``super()`` spelt out.

    Return None if the file of this name is missing, or no longer compiles to `code`.
    """
    texts = _texts(code, name, namespace)
    return next(filter(None, (_tree_in(text, code, name) for text in texts)), None)


def why_missing(function: FunctionType) -> tuple[str, str]:
    """Return the cause and the remedy, for a function whose tree was not found."""
    code, name = function.__code__, f"{function.__qualname__}()"
    file = source_file(code, function.__globals__)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return f"{name} is asynchronous.", "Convert the plain functions that it calls."
    if _read(file, function.__globals__):
        return f"The source of {name} was changed after it was loaded.", "Load it again."
    return (
        f"Python kept no source for {name}, which was defined in {file}.",
        "Define it in a file or a notebook cell.",
    )


def _texts(code: CodeType, name: str, namespace: dict[str, object]) -> Iterator[str]:
    """Yield what may be the source of `code`."""
    if text := _read(name, namespace):
        yield text
    if name.startswith("<"):
        yield from prompts.typed_texts(code, namespace)


def _tree_in(text: str, code: CodeType, name: str) -> FunctionNode | None:
    flags = code.co_flags & ANNOTATIONS_FLAG
    try:
        file = _open(text, name, flags)
        nodes = file.nodes(code)
        if not nodes or not (_is_instrumented(code) or file.compiles_to(code)):
            return None
    except (SyntaxError, ValueError):
        return None
    if len(nodes) > 1:
        # Several lambdas on one line.
        nodes = [node for node in nodes if _encloses(node, code)]
        nodes = [
            n
            for n in nodes
            if _outline(compile_function(n, code.co_freevars, name, flags)) == _outline(code)
        ]
        if len({ast.dump(node) for node in nodes}) > 1:
            wanted = _fingerprint(code)
            nodes = [
                n
                for n in nodes
                if _fingerprint(compile_function(n, code.co_freevars, name, flags)) == wanted
            ]
    return nodes[0] if nodes else None


def _encloses(node: FunctionNode, code: CodeType) -> bool:
    """Return whether all of `code` lies within `node`, as far as this Python records columns."""
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    places: Any = getattr(code, "co_positions", tuple)()
    return all(start <= (a, c) and (b, d) <= end for a, b, c, d in places if d)


def _read(name: str, namespace: dict[str, object]) -> str:
    loader: Any = namespace.get("__loader__")
    try:
        data = loader.get_data(name) if hasattr(loader, "get_data") else Path(name).read_bytes()
    except OSError:
        # No file, but a notebook's cell or the like, which was never bytes.
        return "".join(linecache.getlines(name, namespace))
    # Like the compiler, look for a declared encoding in lines that end in any way.
    try:
        return importlib.util.decode_source(b"\n".join(data.splitlines()))
    except (SyntaxError, ValueError):
        return ""


def _outline(code: CodeType) -> tuple[object, ...]:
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

    def _mangled(self, name: str) -> str:
        is_private = isinstance(name, str) and name.startswith("__") and not name.endswith("__")
        return (
            f"_{self._owner.lstrip('_')}{name}" if is_private and self._owner.strip("_") else name
        )

    def generic_visit(self, node: ast.AST) -> ast.AST:
        outer = self._owner
        if not isinstance(node, (ast.keyword, ast.alias)):
            for field in ("id", "attr", "arg", "name", "rest"):
                if hasattr(node, field):
                    setattr(node, field, self._mangled(getattr(node, field)))
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [self._mangled(name) for name in node.names]
        if isinstance(node, FunctionNode):
            positional = node.args.posonlyargs + node.args.args
            self._first_arguments.append(positional[0].arg if positional else None)
        self._owner = node.name if isinstance(node, ast.ClassDef) else outer
        super().generic_visit(node)
        self._owner = outer
        if isinstance(node, FunctionNode):
            self._first_arguments.pop()
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super":
            first = self._first_arguments[-1]
            if outer and first and not node.args:
                names = [ast.Name(name, ast.Load()) for name in ("__class__", self._mangled(first))]
                node.args = [ast.copy_location(name, node) for name in names]
        return node
