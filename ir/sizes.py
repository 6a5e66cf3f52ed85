"""Sizes that are not known when a graph is recorded, as integer expressions.

>>> n = Dim.numbered(0)
>>> (2 * n + 6) // 2, ((n - 1) // 2 + 1) // 2
(3 + n0, floordiv(1 + n0, 4))

Alone, an expression has no order. Under `assumptions.Assumptions`, an example decides a question
about it, and the answer becomes a guard.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, Union

from oarlock.ir.errors import UnknownSizeError

if TYPE_CHECKING:
    from oarlock.ir.assumptions import Assumptions

__tracer_trusts__ = True

Size = Union[int, "Dim"]
Shape = tuple[Size, ...]

_serials = itertools.count()


class _Active(threading.local):
    assumptions: Assumptions | None = None


active = _Active()


class Call(str):
    """A factor that is no polynomial, such as ``floordiv(n, 2)``. Its text is its identity."""

    function: str
    left: Size
    right: Size


# A product of factors, sorted. A factor that is no `Call` is a symbol's name.
Product = tuple[str, ...]


class Dim:
    """A polynomial in unknown sizes.

    With no example to ask, ``==`` compares expressions, so False means "not known to be equal",
    and anything that needs the number itself (``<``, ``range``) raises `UnknownSizeError`.
    """

    __slots__ = ("terms", "symbols", "_hash")

    def __init__(self, terms: dict[Product, int]) -> None:
        self.terms = terms
        # Doubled, because -1 and -2 have one hash.
        self._hash = hash(frozenset((product, 2 * n) for product, n in terms.items()))
        self.symbols: frozenset[str] = frozenset().union(
            *(_factor_symbols(factor) for product in terms for factor in product)
        )

    @staticmethod
    def of(factor: str) -> Dim:
        """Return the expression that is one symbol, or one `Call`."""
        return Dim({(factor,): 1})

    @staticmethod
    def fresh() -> Dim:
        """Return a new symbol, equal to no other."""
        return Dim.of(f"s{next(_serials)}")

    @staticmethod
    def numbered(position: int) -> Dim:
        """Return the symbol for one of the sizes that compiled code is given."""
        return Dim.of(f"n{position}")

    @property
    def name(self) -> str | None:
        """The symbol's name, if the expression is one bare symbol."""
        return next((name for name in self.symbols if self.terms == {(name,): 1}), None)

    def substitute(self, values: Mapping[str, Size]) -> Size:
        """Return the expression with symbols replaced; an `int` if none is left."""
        if self.symbols.isdisjoint(values):
            return self
        return self.map_factors(lambda factor: _substituted(factor, values))

    def map_factors(self, value_of: Callable[[str], Any]) -> Any:
        """Return the polynomial's value, given that of each factor."""
        return sum(math.prod(map(value_of, product), start=n) for product, n in self.terms.items())

    def __add__(self, other: Size) -> Size:
        return _sum(self, other) if _is_size(other) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        return _product(self, other) if _is_size(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if _is_size(other) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        if not _is_size(other):
            return NotImplemented
        quotient = exact_quotient(self, other)
        if quotient is not None:
            return quotient
        if isinstance(other, Dim) or other <= 0:
            return _call("floordiv", self, other)
        # A normal form, so that one size has one expression however it was reached.
        whole = _polynomial((f, n // other) for f, n in self.terms.items() if not (f and n % other))
        rest = self - whole * other
        inner = lone_call(rest - terms_of(rest).get((), 0), "floordiv")
        if inner and isinstance(inner.right, int) and inner.right > 0:
            shifted = inner.left + (rest - Dim.of(inner)) * inner.right
            return whole + shifted // (inner.right * other)
        return whole + (_call("floordiv", rest, other) if isinstance(rest, Dim) else 0)

    def __rfloordiv__(self, other: Size) -> Size:
        return 0 if same(other, 0) else _call("floordiv", other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        if not _is_size(other):
            return NotImplemented
        if isinstance(other, Dim) and self.terms == other.terms:
            return True
        known = active.assumptions
        return bool(known and known.decides_equality and known.knows(self, other)) and not differ(
            self, other
        )

    def __hash__(self) -> int:
        return self._hash

    def __le__(self, other: Size) -> bool:
        return _deciding(self, other).at_most(self, other) if _is_size(other) else NotImplemented

    def __lt__(self, other: Size) -> bool:
        return self <= other - 1

    def __ge__(self, other: Size) -> bool:
        return not self < other

    def __gt__(self, other: Size) -> bool:
        return not self <= other

    def __bool__(self) -> bool:
        return not _deciding(self).equal(self, 0)

    def __index__(self) -> int:
        return _deciding(self).pin(self)

    def __float__(self) -> float:
        return float(self.__index__())

    def __repr__(self) -> str:
        terms = (
            "*".join([str(n)] * (n != 1 or not product) + list(product))
            for product, n in sorted(self.terms.items())
        )
        return " + ".join(terms)


def _is_size(item: object) -> TypeGuard[Size]:
    # By its own class: a traced number passes for an int, and does such arithmetic itself.
    return issubclass(type(item), (int, Dim))


def _deciding(*sizes: Size) -> Assumptions:
    if active.assumptions is None or not active.assumptions.knows(*sizes):
        raise UnknownSizeError(
            "This needs a size that is not known until the graph runs. "
            "Give that dimension a fixed size, or compute with the size as a tensor."
        )
    return active.assumptions


def same(a: Size, b: Size) -> bool:
    """Return whether two sizes are one expression. This never adds a guard."""
    return terms_of(a) == terms_of(b)


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    """Return whether two shapes are the `same`, for a shortcut that is not worth a guard."""
    if active.assumptions is None:
        return a == b
    return len(a) == len(b) and all(map(same, a, b))


def is_decidable(*sizes: Size) -> bool:
    """Return whether the sizes can be compared: they are numbers, or have an example."""
    return is_known(sizes) or active.assumptions is not None and active.assumptions.knows(*sizes)


def differ(a: Size, b: Size) -> bool:
    """Return whether two sizes are known to differ; unknown ones are checked once known."""
    if type(a) is int is type(b):
        return a != b
    difference = a - b
    if is_decidable(difference):
        return bool(difference)
    if active.assumptions is not None:
        active.assumptions.check_later(a, b)
    return False


def shapes_differ(a: Sequence[Size], b: Sequence[Size]) -> bool:
    """Return whether two shapes are known to differ, in rank or in a size."""
    return len(a) != len(b) or any(map(differ, a, b))


def is_known(shape: Iterable[Size]) -> bool:
    """Return whether every size is a number."""
    return not any(isinstance(size, Dim) for size in shape)


def numel(shape: Iterable[Size]) -> Size:
    """Return the number of elements of a tensor of this shape."""
    return math.prod(shape)


def ceil_div(size: Size, divisor: Size) -> Size:
    """Return how many parts of a positive length cover `size`."""
    return (size + divisor - 1) // divisor


def size_max(a: Size, b: Size) -> Size:
    """Return the larger of two sizes."""
    difference = a - b
    return _call("max", a, b) if isinstance(difference, Dim) else a if difference > 0 else b


def size_min(a: Size, b: Size) -> Size:
    """Return the smaller of two sizes."""
    difference = a - b
    return _call("min", a, b) if isinstance(difference, Dim) else b if difference > 0 else a


def from_end(position: Size, size: Size) -> Size:
    """Return a position on an axis of `size`, where a negative one counts from the end."""
    is_negative = position < 0 if is_decidable(position) else size_min(size_max(-position, 0), 1)
    return position + is_negative * size


def is_repeated(size: Size, to: Size) -> bool:
    """Return whether `size` is known to be 1, and so broadcasts `to` another."""
    if not isinstance(size, Dim):
        return size == 1
    known = active.assumptions
    if known is None or not known.knows(size, to):
        return False
    # Where the example is about to fail, the guard keeps that failure from sizes that would not.
    return known.example(to) not in (1, known.example(size)) and known.equal(size, 1)


def size_broadcast(a: Size, b: Size) -> Size:
    """Return the size that `a` and `b` broadcast to, assuming that they can."""
    if is_repeated(b, a) or same(a, b):
        return a
    if is_repeated(a, b) or isinstance(b, int):
        return b
    if isinstance(a, int) or is_decidable(a, b) and not differ(a, b):
        return a
    # Name each size once, or the expression would double at every step of a loop.
    parts = sorted(_broadcast_parts(a) | _broadcast_parts(b), key=repr)
    return functools.reduce(functools.partial(_call, "broadcast"), parts)


def _broadcast_parts(size: Size) -> set[Size]:
    call = lone_call(size, "broadcast")
    return _broadcast_parts(call.left) | _broadcast_parts(call.right) if call else {size}


def show_shape(shape: Iterable[Size]) -> str:
    """Return the shape as users see it, with -1 for an unknown size."""
    return str([-1 if isinstance(size, Dim) else size for size in shape])


def _floordiv(a: Size, b: Size) -> Size:
    # Inferring a size from an empty tensor divides by zero; the shape rule then judges the result.
    return 0 if isinstance(b, int) and not b else operator.floordiv(a, b)


SIZE_FUNCTIONS: dict[str, Callable[[Size, Size], Size]] = {
    "floordiv": _floordiv,
    "max": size_max,
    "min": size_min,
    "broadcast": size_broadcast,
}


def numbered(values: Iterable[int]) -> dict[str, int]:
    """Return the values of the symbols ``Dim.numbered(i)``, by name."""
    return {f"n{position}": value for position, value in enumerate(values)}


def evaluator(items: Sequence[object]) -> Callable[[Sequence[int]], list[Any]]:
    """Return a quick function from the values of the numbered symbols to those of `items`.

    An item is a size, a tuple of them, or a guard.
    """
    source = re.sub(r"\bn(\d+)", r"n[\1]", f"lambda n: {list(items)!r}")
    return eval(source, SIZE_FUNCTIONS | {"max": max, "min": min})


def terms_of(size: Size) -> dict[Product, int]:
    """Return the coefficient of each product of factors."""
    return size.terms if isinstance(size, Dim) else {(): size}


def lone_call(size: Size, function: str) -> Call | None:
    """Return the call of `function` that `size` consists of, if it does."""
    match list(terms_of(size).items()):
        case [((Call() as call,), 1)] if call.function == function:
            return call
    return None


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """Return the polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return None if not divisor or dividend % divisor else dividend // divisor
    # Long division, which always removes the term of highest degree.
    factors, scale = _leading_term(divisor)
    quotient: Size = 0
    while scale and not same(dividend, 0):
        product, coefficient = _leading_term(dividend)
        rest = list(product)
        for factor in factors:
            if factor not in rest:
                return None
            rest.remove(factor)
        if coefficient % scale:
            return None
        term = _polynomial([(tuple(rest), coefficient // scale)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient if scale else None


def _leading_term(size: Size) -> tuple[Product, int]:
    return max(terms_of(size).items(), key=lambda term: (len(term[0]), term[0][::-1]))


@functools.lru_cache(4096)
def _sum(a: Size, b: Size) -> Size:
    return _polynomial([*terms_of(a).items(), *terms_of(b).items()])


@functools.lru_cache(4096)
def _product(a: Size, b: Size) -> Size:
    pairs = itertools.product(terms_of(a).items(), terms_of(b).items())
    return _polynomial((tuple(sorted(left + right)), m * n) for (left, m), (right, n) in pairs)


def _polynomial(terms: Iterable[tuple[Product, int]]) -> Size:
    total: dict[Product, int] = {}
    for product, coefficient in terms:
        total[product] = total.get(product, 0) + coefficient
    total = {product: coefficient for product, coefficient in total.items() if coefficient}
    return Dim(total) if any(total) else total.get((), 0)


def _call(function: str, left: Size, right: Size) -> Size:
    call = Call(f"{function}({left!r}, {right!r})")
    call.function, call.left, call.right = function, left, right
    known = active.assumptions
    return known.replacements[call] if known and call in known.replacements else Dim.of(call)


def _factor_symbols(factor: str) -> frozenset[str]:
    if not isinstance(factor, Call):
        return frozenset([factor])
    sides = (factor.left, factor.right)
    return frozenset().union(*(size.symbols for size in sides if isinstance(size, Dim)))


def _substituted(factor: str, values: Mapping[str, Size]) -> Size:
    if not isinstance(factor, Call):
        return values[factor] if factor in values else Dim.of(factor)
    left, right = (
        size.substitute(values) if isinstance(size, Dim) else size
        for size in (factor.left, factor.right)
    )
    return SIZE_FUNCTIONS[factor.function](left, right)
