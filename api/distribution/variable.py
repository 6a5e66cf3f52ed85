"""What a transform takes and gives: a set of values, and how many axes make one event."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import oarlock as paddle
from oarlock import Tensor
from oarlock.distribution import constraint
from oarlock.eager.publishing import publish

__all__ = ["Independent", "Positive", "Real", "Stack", "Variable"]


class Variable:
    """A random variable's values."""

    def __init__(
        self,
        is_discrete: bool = False,
        event_rank: int = 0,
        constraint: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint

    def constraint(self, value: Tensor) -> Tensor:
        """Return, for each event in `value`, whether the variable can take it."""
        if self._constraint is None:
            raise NotImplementedError("This variable was given no constraint.")
        return self._constraint(value)


class Real(Variable):
    """Any real numbers."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.real)


class Positive(Variable):
    """Numbers that are not negative."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.positive)


class Independent(Variable):
    """`base`, with `reinterpreted_batch_rank` more axes in an event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)

    def constraint(self, value: Tensor) -> Tensor:
        each, count = self._base.constraint(value), self._reinterpreted_batch_rank
        if each.ndim < count:
            raise ValueError(
                f"An event has {self.event_rank} axes, but the value has {value.ndim}."
            )
        return each.all(list(range(-count, 0))) if count else each


class Stack(Variable):
    """One of `vars` for each position along `axis`."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        self._vars, self._axis = vars, axis
        rank = max(each.event_rank for each in vars)
        super().__init__(any(each.is_discrete for each in vars), rank + (-rank <= axis < 0))

    def constraint(self, value: Tensor) -> Tensor:
        parts = zip(self._vars, value.unbind(self._axis), strict=True)
        return paddle.stack([each.constraint(part) for each, part in parts], self._axis)


real, positive = Real(), Positive()

publish(__name__)
