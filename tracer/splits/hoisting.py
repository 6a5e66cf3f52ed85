"""Taking one expression out of its statement, so that the rest of the statement can be compiled.

With the call of ``clock`` taken out, ``y = net(x) * clock()`` becomes::

    a = net(x)      # before
    b = clock()     # alone
    y = a * b       # after

Everything is evaluated in the same order as it was.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

# For each sort of node, the fields that are always evaluated, in that order.
_FIELDS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((ast.Expr, ast.Assign, ast.Return, ast.AugAssign), ("value",)),
    **dict.fromkeys((ast.Attribute, ast.keyword, ast.FormattedValue), ("value",)),
    **dict.fromkeys((ast.If, ast.IfExp), ("test",)),
    **dict.fromkeys((ast.Tuple, ast.List), ("elts",)),
    ast.Call: ("func", "args", "keywords"),
    ast.BinOp: ("left", "right"),
    ast.UnaryOp: ("operand",),
    ast.Subscript: ("value", "slice"),
    ast.Compare: ("left", "comparators"),
    ast.JoinedStr: ("values",),
}
# These are evaluated along with what holds them, or are cheaper to make in Python.
_IN_PLACE = (ast.Starred, ast.Slice, ast.GeneratorExp, ast.Lambda, ast.FormattedValue)
# Where one of these is only tested, giving it a name would test a part of it twice.
LOGIC = (ast.BoolOp, ast.IfExp)


class Hoisted(NamedTuple):
    """Statements that together do what one did."""

    before: list[ast.stmt]
    alone: ast.stmt
    after: list[ast.stmt]


def assign(name: str, value: ast.expr) -> ast.stmt:
    """Return ``name = value``, on the line of `value`."""
    target = ast.copy_location(ast.Name(name, ast.Store()), value)
    return ast.copy_location(ast.Assign([target], value), value)


def load(name: str, at: ast.AST) -> ast.expr:
    """Return the expression `name`, on the line of another node."""
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def hoist(
    statement: ast.stmt, wanted: ast.expr, new_name: Callable[[ast.expr], str]
) -> Hoisted | None:
    """Return `statement` with `wanted` taken out; or None, if that could change what it does."""
    memo: dict[int, Any] = {}
    statement = copy.deepcopy(statement, memo)
    wanted, before, after = memo.get(id(wanted), wanted), [], [statement]
    if isinstance(wanted, (*_IN_PLACE, *LOGIC, ast.Name, ast.Constant)):
        return None

    def named(value: ast.expr) -> ast.expr:
        name = new_name(value)
        before.append(assign(name, value))
        return load(name, value)

    if isinstance(statement, ast.AugAssign):
        # The target is read before the value is computed.
        target = statement.target
        if isinstance(target, ast.Subscript):
            return None
        if isinstance(target, ast.Attribute):
            target.value = named(target.value)
        old = copy.deepcopy(target)
        old.ctx = ast.Load()
        total: Any = named(old)
        statement.target = ast.copy_location(ast.Name(total.id, ast.Store()), total)
        after.append(ast.copy_location(ast.Assign([target], total), statement))

    node: ast.AST = statement
    while node is not wanted:
        for child, replace in _operands(node):
            if any(part is wanted for part in ast.walk(child)):
                break
            if not _name_operand(child, replace, named):
                return None
        else:
            return None
        node = child
    for operand, replace_operand in _operands(wanted):
        if not _name_operand(operand, replace_operand, named):
            break
    replace(named(wanted))
    return Hoisted(before[:-1], before[-1], after)


def _operands(node: ast.AST) -> list[tuple[ast.AST, Callable[[ast.expr], None]]]:
    """Return the children that are always evaluated, each with what replaces it."""
    found: list[tuple[ast.AST, Callable[[ast.expr], None]]] = []
    for field in _FIELDS.get(type(node), ()):
        content = getattr(node, field)
        if isinstance(content, list):
            count = 1 if field == "comparators" else len(content)
            found += [(content[i], _setter(list.__setitem__, content, i)) for i in range(count)]
        elif content is not None:
            found.append((content, _setter(setattr, node, field)))
    return found


def _setter(store: Callable[..., None], owner: object, key: object) -> Callable[[ast.expr], None]:
    return lambda content: store(owner, key, content)


def _name_operand(
    child: Any, replace: Callable[[ast.expr], None], named: Callable[[ast.expr], ast.expr]
) -> bool:
    """Evaluate an operand beforehand. Return whether that was possible."""
    if isinstance(child, ast.keyword):
        return child.arg is not None and _name_operand(*_operands(child)[0], named)
    has_slice = isinstance(child, ast.Tuple) and any(isinstance(x, ast.Slice) for x in child.elts)
    if isinstance(child, _IN_PLACE) or has_slice:
        return False
    if not isinstance(child, ast.Constant):
        replace(named(child))
    return True
