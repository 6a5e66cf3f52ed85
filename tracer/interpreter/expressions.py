"""Following expressions, and assigning to their targets."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import types
from collections.abc import Iterator
from typing import Any

from oarlock.ir.errors import SourceLine
from oarlock.static.control_flow.branching import settled
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import attributes, containers, direct_calls, later, operators
from oarlock.tracer.interpreter.frames import Variables, choose
from oarlock.tracer.interpreter.operators import Truth
from oarlock.tracer.interpreter.sources import FunctionNode
from oarlock.tracer.state import trust
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.later_values import Later

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(Variables):
    """Has a method, named after its class, for each sort of expression node."""

    line = 0

    def value(self, node: ast.expr) -> Any:
        """Return the value of an expression."""
        method = getattr(self, f"_{type(node).__name__}", None)
        try:
            if method is None:
                raise self.unsupported(node)
            return settled(self.trace, method(node))
        except Exception as error:
            self.note_stop(error, node)
            raise

    def note_stop(self, error: Exception, node: ast.stmt | ast.expr) -> None:
        """Note where an exception came from, in case the function must be split there."""
        if self._is_outermost:
            self.trace.stops.note(error, node)

    @property
    def _is_outermost(self) -> bool:
        return bool(self.trace.frames) and self.trace.frames[0] is self

    def unsupported(self, node: ast.AST) -> Exception:
        """Return the error for syntax that the tracer does not follow."""
        return self.trace.refusal(
            f"This use of {type(node).__name__} cannot be traced.", "Move it out of the function."
        )

    @functools.cached_property
    def _is_users(self) -> bool:
        return trust.is_users_module(self.namespace.get("__name__", ""))

    def visit(self, node: ast.stmt | ast.expr) -> None:
        """Make the line of `node` the one that new graph nodes and errors name."""
        self.line = node.lineno
        if self._is_users:
            self.trace.user_line = self.source_line

    @property
    def source_line(self) -> SourceLine:
        """The line that is being followed."""
        return SourceLine(self.definition.file, self.line, self.definition.name)

    def test(self, node: ast.expr) -> Truth:
        """Return the truth of an expression, for which its parts need have no common type."""
        if isinstance(node, ast.BoolOp):
            return operators.truth(self.trace, self._chain(node, node.values, as_truth=True))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return operators.negate(self.test(node.operand))
        return operators.truth(self.trace, self.value(node))

    def _chain(self, node: ast.BoolOp, parts: list[ast.expr], *, as_truth: bool) -> Any:
        first = operators.as_bool(self.test(parts[0])) if as_truth else self.value(parts[0])
        if len(parts) == 1:
            return first
        arms = [lambda: self._chain(node, parts[1:], as_truth=as_truth), lambda: first]
        if isinstance(node.op, ast.Or):
            arms.reverse()
        return choose(self.trace, operators.truth(self.trace, first), *arms)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._chain(node, node.values, as_truth=False)

    def _IfExp(self, node: ast.IfExp) -> Any:
        arms = (functools.partial(self.value, arm) for arm in (node.body, node.orelse))
        return choose(self.trace, self.test(node.test), *arms)

    def _Compare(self, node: ast.Compare) -> Any:
        def onwards(left: object, position: int) -> Any:
            right = self.value(node.comparators[position])
            result = self._compare(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return result
            holds = operators.truth(self.trace, result)
            return choose(self.trace, holds, lambda: onwards(right, position + 1), lambda: result)

        return onwards(self.value(node.left), 0)

    def _compare(self, operator: ast.cmpop, left: object, right: object) -> Any:
        if type(operator) in OPERATORS:
            return operators.binary(self.trace, OPERATORS[type(operator)], left, right)
        if isinstance(operator, (ast.Is, ast.IsNot)):
            holds = operators.truth(self.trace, operators.identical(self.trace, left, right))
        else:
            holds = operators.contains(self.trace, right, left)
        is_negated = isinstance(operator, (ast.IsNot, ast.NotIn))
        return operators.as_bool(operators.negate(holds) if is_negated else holds)

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        return operators.binary(self.trace, OPERATORS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return operators.as_bool(self.test(node))
        return operators.unary(self.trace, OPERATORS[type(node.op)], self.value(node.operand))

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        return self.load(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        content = self.value(node.value)
        self.store(node.target.id, content)
        return content

    def _Attribute(self, node: ast.Attribute) -> Any:
        return attributes.get_attribute(self.trace, self.value(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return operators.get_item(self.trace, self.value(node.value), self.value(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _Call(self, node: ast.Call) -> Any:
        function, args = self.value(node.func), tuple(self._items(node.args))
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            content = self.value(keyword.value)
            added = {keyword.arg: content} if keyword.arg else self.trace.call(dict, (content,))
            if not kwargs.keys().isdisjoint(added):
                raise TypeError("A keyword argument is given twice.")
            kwargs.update(added)
        self.visit(node)
        self.trace.caller = self
        if self._is_outermost:
            self.trace.stops.will_call()
        result = self.trace.call(function, args, kwargs)
        self.visit(node)
        return result

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += containers.iterate(self.trace, self.value(node.value))
            else:
                items.append(self.value(node))
        return items

    def _Tuple(self, node: ast.Tuple) -> tuple[object, ...]:
        return tuple(self._items(node.elts))

    def _List(self, node: ast.List) -> list[object]:
        return self.trace.born(self._items(node.elts))

    def _Set(self, node: ast.Set) -> set[object]:
        return self.trace.born(set(direct_calls.as_key(self.trace, self._items(node.elts))))

    def _Dict(self, node: ast.Dict) -> dict[object, object]:
        entries: dict[object, object] = {}
        for key, item in zip(node.keys, node.values):
            if key is None:
                entries.update(self.trace.call(dict, (self.value(item),)))
            else:
                entries.update(
                    [(direct_calls.as_key(self.trace, self.value(key)), self.value(item))]
                )
        return self.trace.born(entries)

    def _JoinedStr(self, node: ast.JoinedStr) -> str | Later:
        return later.joined([self.value(part) for part in node.values])

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        content = self.value(node.value)
        if node.conversion != -1:
            convert = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)]
            content = self.trace.call(convert, (content,))
        spec = self.value(node.format_spec) if node.format_spec else ""
        return self.trace.call(format, (content, spec))

    def _GeneratorExp(self, node: _Comprehension) -> Iterator[Any]:
        first = containers.iterate(self.trace, self.value(node.generators[0].iter))
        inner = copy.copy(self)
        targets = [part for clause in node.generators for part in ast.walk(clause.target)]
        inner.declare({part.id for part in targets if isinstance(part, ast.Name)})
        return self.trace.born(inner._generate(node, 0, first))

    def _generate(self, node: _Comprehension, depth: int, items: Iterator[Any]) -> Iterator[Any]:
        clause = node.generators[depth]
        for item in items:
            self.trace.count_trip()
            self.assign(clause.target, item)
            if not all(self.test(condition) for condition in clause.ifs):
                continue
            if depth + 1 < len(node.generators):
                deeper = self.value(node.generators[depth + 1].iter)
                yield from self._generate(node, depth + 1, containers.iterate(self.trace, deeper))
            elif isinstance(node, ast.DictComp):
                yield direct_calls.as_key(self.trace, self.value(node.key)), self.value(node.value)
            else:
                yield self.value(node.elt)

    def _ListComp(self, node: ast.ListComp) -> list[object]:
        return self.trace.born(list(self._GeneratorExp(node)))

    def _SetComp(self, node: ast.SetComp) -> set[object]:
        return self.trace.born(set(direct_calls.as_key(self.trace, list(self._GeneratorExp(node)))))

    def _DictComp(self, node: ast.DictComp) -> dict[object, object]:
        return self.trace.born(dict(self._GeneratorExp(node)))

    def _Lambda(self, node: FunctionNode) -> types.FunctionType:
        code = self.definition.nested_code(node, self.cells)
        defaults = tuple(self._items(node.args.defaults)) or None
        closure = tuple(self.cells[name] for name in code.co_freevars)
        function = types.FunctionType(code, self.namespace, None, defaults, closure)
        pairs = zip(node.args.kwonlyargs, node.args.kw_defaults)
        function.__kwdefaults__ = {
            arg.arg: self.value(given) for arg, given in pairs if given
        } or None
        self.trace.born(vars(function))
        return self.trace.born(function)

    def assign(self, target: ast.expr, content: object) -> None:
        """Assign to a target, or delete it if `content` is MISSING."""
        trace = self.trace
        if isinstance(target, ast.Name):
            if content is MISSING:
                self.load(target.id)
            self.store(target.id, content)
        elif isinstance(target, ast.Attribute):
            attributes.set_attribute(trace, self.value(target.value), target.attr, content)
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value), self.value(target.slice)
            if content is MISSING:
                operators.required(trace, owner, "__delitem__", key)
            else:
                operators.required(trace, owner, "__setitem__", key, content)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for part, item in zip(target.elts, self._unpack(target.elts, content)):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        else:
            raise self.unsupported(target)

    def _unpack(self, targets: list[ast.expr], content: object) -> list[Any]:
        if content is MISSING:
            return [MISSING] * len(targets)
        iterator = containers.iterate(self.trace, settled(self.trace, content))
        star = next((i for i, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
        items = list(iterator if star is not None else itertools.islice(iterator, len(targets) + 1))
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - star - 1)
            items[star:end] = [self.trace.born(items[star:end])]
        if len(items) != len(targets):
            amount = "too many" if len(items) > len(targets) else "not enough"
            raise Raised(ValueError(f"{amount} values to unpack (expected {len(targets)})"))
        return items
