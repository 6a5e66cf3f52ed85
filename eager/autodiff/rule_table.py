"""Registering a gradient rule, and running it for a node of the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock.eager.autodiff.flattening import flatten
from oarlock.eager.core import basic
from oarlock.eager.core.modes import mode
from oarlock.eager.core.plans import BackwardKernel, Plan
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import GRADIENT_RULES, Edge, PrimitiveNode, released_error
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import NotFiniteError, locate, user_line
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import same_shape

__tracer_trusts__ = True

_Rule = TypeVar("_Rule", bound=Callable[..., Sequence[Any]])
# The families whose rules are arithmetic in several steps.
_FORMULAS = ("elementwise", "reduction", "cumulative")


def gradient_rule(*primitives: Primitive, keeps: str = "") -> Callable[[_Rule], _Rule]:
    """Register ``rule(grad, out, *operands, **attributes)``, written with tensor operations.

    It gives, for each operand, a gradient, a function that computes it if it is needed, or None.
    Broadcasting is undone afterwards, and complex gradients are conjugated before and after.
    `keeps` names whose values it reads, "operands" or "out" or both; the others have only a type.
    With several results, `grad` and `out` are lists, and a `grad` may be None.
    """

    def register(rule: _Rule) -> _Rule:
        GRADIENT_RULES.update(dict.fromkeys(primitives, _TensorRule(rule, keeps)))
        return rule

    return register


def no_gradient(*primitives: Primitive) -> None:
    """Register primitives through which no gradient flows."""
    GRADIENT_RULES.update(dict.fromkeys(primitives))


def fit_gradient(gradient: Tensor, type: TensorType) -> Tensor:
    """Return `gradient` with the shape and dtype of the value that it belongs to."""
    return basic.cast(basic.sum_to(gradient, type.shape), type.dtype)


class _TensorRule:
    def __init__(self, function: Callable[..., Sequence[Any]], keeps: str) -> None:
        self._function = function
        self.keeps_operands, self.keeps_results = "operands" in keeps, "out" in keeps

    def backward(
        self,
        node: PrimitiveNode,
        grads: dict[int, Tensor],
        results: dict[int, Edge],
        needed: Sequence[bool],
    ) -> Sequence[Tensor | None]:
        plan, device, types = node.plan, node.device, node.types
        kept: Any = node.kept
        if kept is None:
            raise released_error()
        # While nothing watches the rule, and from its second use, its bare kernels run instead.
        if plan is None or mode.grad_enabled or mode.recorder is not None:
            return self._on_tensors(node, grads, results, needed, kept)
        grad, needed = grads[0], tuple(needed)
        array, kernel = grad._share(), plan.backward.get(needed) or self._flat(node, plan, needed)
        fits = grad._type == types[-1] and grad._storage.device is device
        if kernel is None or not fits or isinstance(array, Value):
            return self._on_tensors(node, grads, results, needed, kept)
        try:
            gradients: list[Any] = kernel(array, kept)
        except NotFiniteError as error:
            raise locate(error, user_line()) from None
        for position, array in enumerate(gradients):
            if array is not None:
                gradients[position] = Tensor._new(Storage(array, device, True), types[position])
        return gradients

    def _flat(
        self, node: PrimitiveNode, plan: Plan, needed: tuple[bool, ...]
    ) -> BackwardKernel | None:
        def rule(grad: Tensor, kept: Sequence[Value]) -> Sequence[Tensor | None]:
            return self._on_tensors(node, {0: grad}, {}, needed, kept)

        is_known = needed in plan.backward
        plan.backward[needed] = flatten(rule, node.types, node.device) if is_known else None
        return plan.backward[needed]

    def _on_tensors(
        self,
        node: PrimitiveNode,
        grads: dict[int, Tensor],
        results: dict[int, Edge],
        needed: Sequence[bool],
        kept: Sequence[Any],
    ) -> list[Tensor | None]:
        count, edges, given = len(node.edges), list(node.edges), []
        for index, type in enumerate(node.types[count:]):
            is_tracked = type.dtype.is_differentiable
            edges.append(results.get(index) or (Edge(node, index, type) if is_tracked else None))
            given.append(basic.conj(grads[index]) if index in grads else None)
        tensors = []
        for data, type, edge in zip(kept, node.types, edges):
            tensors.append(Tensor._new(Storage(data, node.device, True), type, edge))
        if (self.keeps_operands or self.keeps_results) and node.primitive.family in _FORMULAS:
            # `fit_gradient` rounds once. Values that were not kept have only a type.
            kept_tensors = zip(tensors, kept)
            tensors = [x if data is None else basic.widen(x) for x, data in kept_tensors]
            given = [None if x is None else basic.widen(x) for x in given]
        grad, out = (given, tensors[count:]) if len(given) > 1 else (given[0], tensors[count])
        parts = self._function(grad, out, *tensors[:count], **node.attributes)
        gradients: list[Tensor | None] = [None] * count
        for position, part in enumerate(parts):
            if needed[position] and part is not None:
                gradient, type = part if isinstance(part, Tensor) else part(), node.types[position]
                if gradient.dtype is not type.dtype or not same_shape(gradient.sizes, type.shape):
                    gradient = fit_gradient(gradient, type)
                gradients[position] = basic.conj(gradient)
        return gradients
