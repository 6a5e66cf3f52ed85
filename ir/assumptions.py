"""Deciding questions about unknown sizes by an example, and keeping the answers as guards.

>>> n = Dim.numbered(0)
>>> with assuming(Assumptions({"n0": 40})) as known:
...     n <= 512, n + 1 > n
(True, True)
>>> list(known.guards)
[512 + -1*n0 >= 0]

The tracer and the compiler both work in this way, so what they make for one example is right for
all the sizes that pass its guards.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from oarlock.ir.sizes import (
    SIZE_FUNCTIONS,
    Call,
    Dim,
    Size,
    active,
    evaluator,
    exact_quotient,
    terms_of,
)

__tracer_trusts__ = True

_Known = TypeVar("_Known", bound="Assumptions | None")

# Code is tuned for no smaller size than this, since the first example may be unusually small.
LEAST_TYPICAL = 16


class Guard(NamedTuple):
    """An expression, and how it must compare with zero."""

    size: Dim
    relation: str

    def __repr__(self) -> str:
        return f"{self.size!r} {self.relation} 0"


def as_test(guards: Sequence[Guard]) -> Callable[[Sequence[int]], bool]:
    """Return the test of whether values for the numbered symbols pass these guards."""
    outcomes = evaluator(guards)
    return lambda values: all(outcomes(values))


class Assumptions:
    """An example value for some symbols, and the guards under which the answers given hold."""

    # Whether ``==`` asks the example too. If not, it compares expressions.
    decides_equality = False
    guards_shape_rules = True

    def __init__(self, examples: Mapping[str, int]) -> None:
        self.examples = dict(examples)
        self.guards: dict[Guard, None] = {}
        # For a symbol or a call that is known to equal something simpler, that expression.
        self.replacements: dict[str, Size] = {}
        self._least: dict[str, int] = {}  # The lower bounds of factors that guards imply.
        self._bounds: dict[Dim, int | None] = {}
        self._estimates: dict[Dim, int] = {}
        # What `estimate` takes a symbol for, where that is not its example rounded up.
        self.tuned_for: dict[str, int] = {}

    def knows(self, *sizes: Size) -> bool:
        """Return whether every symbol in these sizes has an example."""
        return all(size.symbols <= self.examples.keys() for size in sizes if isinstance(size, Dim))

    def example(self, size: Size) -> int:
        """Return the size's value in the example. This adds no guard."""
        return _value(size, self.examples.__getitem__)

    def note(self, guard: Guard) -> None:
        """Keep a guard."""
        self.guards[guard] = None

    def check_later(self, a: Size, b: Size) -> None:
        """Hear that two sizes with no example were taken to be equal."""

    def at_most(self, a: Size, b: Size) -> bool:
        """Return ``a <= b``."""
        slack = b - a
        holds = self.example(slack) >= 0
        margin = slack if holds else -slack - 1
        if isinstance(margin, Dim) and not self.is_natural(margin):
            self.note(Guard(margin, ">="))
            self._learn_bound(margin)
        return holds

    def equal(self, a: Size, b: Size) -> bool:
        """Return ``a == b``."""
        difference = a - b
        holds = self.example(difference) == 0
        if isinstance(difference, Dim) and (
            holds or not (self.is_natural(difference - 1) or self.is_natural(-difference - 1))
        ):
            self.note(Guard(difference, "==" if holds else "!="))
        return holds

    def pin(self, size: Size) -> int:
        """Return the size as a number, which it must then always be."""
        self.equal(size, self.example(size))
        return self.example(size)

    def is_natural(self, size: Size) -> bool:
        """Return whether the guards so far prove ``size >= 0``."""
        least = self.least(size)
        return least is not None and least >= 0 or (size, ">=") in self.guards

    def least(self, size: Size) -> int | None:
        """Return a number that the guards so far prove `size` to reach, if they prove any."""
        if not isinstance(size, Dim):
            return size
        if size not in self._bounds:
            self._bounds[size] = None
            lows = {f: self._least_factor(f) for product in size.terms for f in product}
            if None not in lows.values():
                # With each factor as its bound plus a natural number, no term may subtract.
                terms = terms_of(size.map_factors(lambda f: Dim.of(f) + (lows[f] or 0)))
                if all(n > 0 for product, n in terms.items() if product):
                    self._bounds[size] = terms.get((), 0)
        return self._bounds[size]

    def _least_factor(self, factor: str) -> int | None:
        found = [self._least.get(factor)]
        if isinstance(factor, Call):
            left, right = self.least(factor.left), self.least(factor.right)
            if factor.function == "max":
                found += [left, right]
            elif left is not None and right is not None and factor.function != "floordiv":
                found.append(min(left, right))
            elif left is not None and right is not None and right > 0:
                found.append(min(left, 0) if isinstance(factor.right, Dim) else left // right)
        return max((each for each in found if each is not None), default=None)

    def _learn_bound(self, margin: Dim) -> None:
        match [term for term in margin.terms.items() if term[0]]:
            case [((factor,), scale)] if scale > 0:
                self._least[factor] = -(margin.terms.get((), 0) // scale)
                self._bounds.clear()

    def estimate(self, size: Dim) -> int:
        """See the function `estimate`."""
        if size not in self._estimates:
            typical, example = _value(size, self._typical_of), self.example(size)
            typical = typical if typical * example > 0 else example
            self._estimates[size] = max(typical, 2) if typical >= 0 else min(typical, -2)
        return self._estimates[size]

    def _typical_of(self, symbol: str) -> int:
        return self.tuned_for.get(symbol, typical(self.examples[symbol]))

    def declare_count(self, symbol: str, typical: int) -> Dim:
        """Return a symbol for a count that generated code finds itself, and that is at least 1."""
        self.examples[symbol] = self.tuned_for[symbol] = typical
        self._least[symbol] = 1
        return Dim.of(symbol)


class Unifying(Assumptions):
    """Also solves each equation that it guards, so that equal sizes can be written alike."""

    def note(self, guard: Guard) -> None:
        super().note(guard)
        difference = self.replaced(guard.size)
        if guard.relation != "==" or not isinstance(difference, Dim):
            return
        lone = [product[0] for product in difference.terms if len(product) == 1]
        for factor in sorted(lone, key=lambda factor: (len(factor), factor), reverse=True):
            scale = difference.terms[factor,]
            value = exact_quotient(Dim.of(factor) * scale - difference, scale)
            if value is not None and factor not in _factors(value):
                self.replacements[factor] = value
                self.replacements = {f: self.replaced(v) for f, v in self.replacements.items()}
                return

    def replaced(self, size: Size) -> Size:
        """Return `size` in the simplest terms known."""
        if not isinstance(size, Dim):
            return size
        known = self.replacements
        size = size.map_factors(lambda f: known[f] if f in known else Dim.of(f))
        return size.substitute(known) if isinstance(size, Dim) else size


@contextlib.contextmanager
def assuming(known: _Known) -> Iterator[_Known]:
    """Let these assumptions, or none, answer this thread's questions about sizes."""
    before = active.assumptions
    try:
        active.assumptions = known
        yield known
    finally:
        active.assumptions = before


def typical(example: int) -> int:
    """Return an example rounded up, so that other first examples find the same code on the disk."""
    return max(1 << max(example - 1, 0).bit_length(), LEAST_TYPICAL)


def estimate(size: Size) -> int:
    """Return a number to tune for, on which no result may depend.

    For an expression it is never 0, 1 or -1, which have special meanings as sizes and strides.
    """
    if not isinstance(size, Dim):
        return size
    known = active.assumptions
    return known.estimate(size) if known and known.knows(size) else LEAST_TYPICAL


def count_of(sizes: Iterable[Size]) -> int:
    """Return an estimate of the number of positions on axes of these sizes."""
    return math.prod(map(estimate, sizes))


def surely_at_most(a: Size, b: Size) -> bool:
    """Return whether ``a <= b`` for all the sizes that pass the guards so far."""
    slack = b - a
    if isinstance(slack, int):
        return slack >= 0
    return active.assumptions is not None and active.assumptions.is_natural(slack)


def _value(size: Size, value_of: Callable[[str], int]) -> int:
    def factor_value(factor: str) -> Size:
        if not isinstance(factor, Call):
            return value_of(factor)
        sides = _value(factor.left, value_of), _value(factor.right, value_of)
        return SIZE_FUNCTIONS[factor.function](*sides)

    return size.map_factors(factor_value) if isinstance(size, Dim) else size


def _factors(size: Size) -> set[str]:
    """Return the factors of an expression, and those within its calls."""
    found = {factor for product in terms_of(size) for factor in product}
    inner = (_factors(f.left) | _factors(f.right) for f in found if isinstance(f, Call))
    return found.union(*inner)
