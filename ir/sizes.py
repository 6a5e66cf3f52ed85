"""Sizes that are not known when a graph is recorded, as integer expressions."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Union

from oarlock.ir.errors import UnknownSizeError

__tracer_trusts__ = True

Size = Union[int, "Dim"]
Shape = tuple[Size, ...]

_serials = itertools.count()


class _Call(NamedTuple):
    """A factor that is no polynomial, such as ``n // 2``."""

    function: str
    left: Size
    right: Size


# A product of factors; a `str` factor is a symbol's name.
_Product = tuple[str | _Call, ...]


class Dim:
    """A polynomial in unknown sizes.

    ``==`` compares expressions, so False means "not known to be equal". Anything that needs the
    number itself (``<``, ``range``, ``bool``) raises `UnknownSizeError`.
    """

    __slots__ = ("terms", "symbols", "_hash")

    def __init__(self, terms: dict[_Product, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))
        self.symbols: frozenset[str] = frozenset().union(
            *(_factor_symbols(factor) for product in terms for factor in product)
        )

    @staticmethod
    def fresh() -> Dim:
        """Return a new symbol, equal to no other."""
        return Dim({(f"s{next(_serials)}",): 1})

    @property
    def name(self) -> str | None:
        """The symbol's name, if the expression is one bare symbol."""
        return next((name for name in self.symbols if self.terms == {(name,): 1}), None)

    def substitute(self, values: Mapping[str, Size]) -> Size:
        """Return the expression with symbols replaced; an `int` if none is left."""
        if self.symbols.isdisjoint(values):
            return self
        total: Size = 0
        for product, coefficient in self.terms.items():
            total = total + coefficient * numel(_evaluate(factor, values) for factor in product)
        return total

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, (int, Dim)):
            return NotImplemented
        return _polynomial([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, (int, Dim)):
            return NotImplemented
        return _polynomial(
            (tuple(sorted(left + right, key=repr)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        quotient = _exact_quotient(self, other)
        return _call("floordiv", self, other) if quotient is None else quotient

    def __rfloordiv__(self, other: Size) -> Size:
        return _call("floordiv", other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def _needs_number(self, *_: Any) -> NoReturn:
        raise UnknownSizeError(
            "This needs a size that is not known until the graph runs. "
            "Give that dimension a fixed size, or compute with the size as a tensor."
        )

    __lt__ = __le__ = __gt__ = __ge__ = _needs_number
    __bool__ = __index__ = __float__ = _needs_number

    def __repr__(self) -> str:
        terms = []
        for product, coefficient in self.terms.items():
            factors = [
                f if isinstance(f, str) else f"{f.function}({f.left}, {f.right})" for f in product
            ]
            terms.append("*".join([str(coefficient)] * (coefficient != 1 or not product) + factors))
        return " + ".join(sorted(terms))


def numel(shape: Iterable[Size]) -> Size:
    """Return the number of elements of a tensor of this shape."""
    return math.prod(shape)


def size_max(a: Size, b: Size) -> Size:
    """Return the larger of two sizes."""
    difference = a - b
    return _call("max", a, b) if isinstance(difference, Dim) else a if difference > 0 else b


def size_min(a: Size, b: Size) -> Size:
    """Return the smaller of two sizes."""
    difference = a - b
    return _call("min", a, b) if isinstance(difference, Dim) else b if difference > 0 else a


def size_broadcast(a: Size, b: Size) -> Size:
    """Return the size that `a` and `b` broadcast to, assuming that they can."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    # Name each size once, or the expression would double at every step of a loop.
    parts = sorted(_broadcast_parts(a) | _broadcast_parts(b), key=repr)
    return functools.reduce(functools.partial(_call, "broadcast"), parts)


def _broadcast_parts(size: Size) -> set[Size]:
    match list(_terms(size).items()):
        case [((_Call("broadcast", left, right),), 1)]:
            return _broadcast_parts(left) | _broadcast_parts(right)
    return {size}


def differ(a: Size, b: Size) -> bool:
    """Return whether two sizes are known to differ; unknown ones are checked once known."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def shapes_differ(a: Sequence[Size], b: Sequence[Size]) -> bool:
    """Return whether two shapes are known to differ, in rank or in a size."""
    return len(a) != len(b) or any(map(differ, a, b))


def is_known(shape: Iterable[Size]) -> bool:
    """Return whether every size is a number."""
    return not any(isinstance(size, Dim) for size in shape)


def show_shape(shape: Iterable[Size]) -> str:
    """Return the shape as users see it, with -1 for an unknown size."""
    return str([-1 if isinstance(size, Dim) else size for size in shape])


def _floordiv(a: Size, b: Size) -> Size:
    # Inferring a size from an empty tensor divides by zero; the shape rule then judges the result.
    return 0 if b == 0 else operator.floordiv(a, b)


SIZE_FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "floordiv": _floordiv,
    "max": size_max,
    "min": size_min,
    "broadcast": size_broadcast,
}


def _call(function: str, left: Size, right: Size) -> Dim:
    return Dim({(_Call(function, left, right),): 1})


def _terms(size: Size) -> dict[_Product, int]:
    return size.terms if isinstance(size, Dim) else {(): size}


def _polynomial(terms: Iterable[tuple[_Product, int]]) -> Size:
    total: dict[_Product, int] = {}
    for product, coefficient in terms:
        total[product] = total.get(product, 0) + coefficient
    total = {product: coefficient for product, coefficient in total.items() if coefficient}
    return Dim(total) if any(total) else total.get((), 0)


def _exact_quotient(dividend: Dim, divisor: Size) -> Size | None:
    if dividend == divisor:
        return 1
    if len(_terms(divisor)) != 1 or divisor == 0:
        return None
    ((factors, scale),) = _terms(divisor).items()
    terms = []
    for product, coefficient in dividend.terms.items():
        rest = list(product)
        for factor in factors:
            if factor not in rest:
                return None
            rest.remove(factor)
        if coefficient % scale:
            return None
        terms.append((tuple(rest), coefficient // scale))
    return _polynomial(terms)


def _factor_symbols(factor: str | _Call) -> frozenset[str]:
    if isinstance(factor, str):
        return frozenset([factor])
    return frozenset().union(*(size.symbols for size in factor[1:] if isinstance(size, Dim)))


def _evaluate(factor: str | _Call, values: Mapping[str, Size]) -> Size:
    if isinstance(factor, str):
        return values[factor] if factor in values else Dim({(factor,): 1})
    left, right = (
        size.substitute(values) if isinstance(size, Dim) else size
        for size in (factor.left, factor.right)
    )
    return SIZE_FUNCTIONS[factor.function](left, right)
