"""The gradients of the composites that a graph keeps whole. Each declares its own, by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from oarlock.eager.autodiff.rule_table import gradient_rule
from oarlock.eager.core.tensor import Tensor
from oarlock.ir import primitives as p

__tracer_trusts__ = True

_Rule = TypeVar("_Rule", bound=Callable[..., Sequence[Tensor]])
_RULES: dict[str, Callable[..., Sequence[Tensor]]] = {}


def composite_gradient(name: str) -> Callable[[_Rule], _Rule]:
    """Register ``rule(grads, results, *operands, **options)``, for the first few operands."""

    def register(rule: _Rule) -> _Rule:
        _RULES[name] = rule
        return rule

    return register


@gradient_rule(p.composite, keeps="operands out")
def _composite(
    *args: object, name: str, options: Iterable[tuple[str, object]], body: object
) -> Sequence[Tensor]:
    if name not in _RULES:
        raise NotImplementedError(
            f"The graph's {name} has no gradient. Record it with create_graph=True."
        )
    return _RULES[name](*args, **dict(options))
