"""The symbols of a trace whose values the call's arguments decide, and the guards on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from oarlock.eager.core import numbers
from oarlock.ir.assumptions import Assumptions, Guard
from oarlock.ir.errors import SourceLine
from oarlock.ir.sizes import SIZE_FUNCTIONS, Call, Dim, Size

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


class Symbol(NamedTuple):
    """Where the guard script finds a symbol's value, and the same in the user's words."""

    variable: str
    path: str
    is_axis: bool


class InputSizes(Assumptions):
    """Each answer that the example gives becomes a guard of the script."""

    decides_equality, guards_shape_rules = True, False

    def __init__(self, trace: Trace) -> None:
        super().__init__({})
        self._trace = trace
        self.symbols: dict[str, Symbol] = {}
        # The user's lines that needed a symbol's very value, by the symbol's path.
        self.pins: dict[str, SourceLine | None] = {}

    def add(self, symbol: Symbol, example: int) -> Dim:
        """Return a new symbol."""
        size = Dim.fresh()
        self.symbols[str(size.name)], self.examples[str(size.name)] = symbol, example
        return size

    def path(self, size: Dim) -> str:
        """Return what a size depends on, in the user's words."""
        return " or ".join(dict.fromkeys(self.symbols[name].path for name in sorted(size.symbols)))

    def note(self, guard: Guard) -> None:
        size, relation = guard
        if relation == "==":
            self._trace.will_pin(self.path(size))
        super().note(guard)
        self._trace.script.require(f"{self.expression(size)} {relation} 0", self.path(size))
        if relation == "==" and len(size.symbols) == 1:
            self.pins.setdefault(self.path(size), self._trace.line())

    def check_later(self, a: Size, b: Size) -> None:
        if self.decides_equality:
            message = "Two sizes that must be equal differ."
            numbers.assume(numbers.show_size(a) == numbers.show_size(b), ValueError, message)

    def expression(self, size: Size, found: Callable[[str], str] | None = None) -> str:
        """Return a size as the script's Python. `found` gives the symbols that have no example."""
        if not isinstance(size, Dim):
            return str(int(size))

        def text(factor: str) -> str:
            if isinstance(factor, Call):
                sides = (self.expression(side, found) for side in (factor.left, factor.right))
                return self._trace.script.call(SIZE_FUNCTIONS[factor.function], *sides)
            return (
                found(factor)
                if found and factor not in self.symbols
                else self.symbols[factor].variable
            )

        terms = (
            " * ".join([str(scale)] * (scale != 1 or not product) + [*map(text, product)])
            for product, scale in size.terms.items()
        )
        return " + ".join(terms)
