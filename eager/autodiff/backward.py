"""The backward pass: one walk of the tape, in every mode.

For ``loss = (x * y).sum()``, `tape_order` gives the product's node and then the sum's. `propagate`
visits them in reverse: it adds up the gradients that have arrived at a node's results, runs their
hooks, and sends what the node's rule gives along its edges, here to the leaves `x` and `y`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Sequence
from typing import Any

from oarlock.eager.autodiff import (
    library_rules,  # noqa: F401
    rules,  # noqa: F401
)
from oarlock.eager.autodiff.drafts import PARTIAL, Draft, backward_by_parts, works_on_parts
from oarlock.eager.core import basic, views
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.recorder import assign_field, call_user_code
from oarlock.eager.core.tape import Cleared, Edge, FinalHook, Gradient, MaybeGradient, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import arithmetic

__tracer_trusts__ = True

_NOTHING: dict[Edge, Any] = {}


def propagate(
    roots: Sequence[tuple[Edge, Gradient]],
    targets: Collection[Edge] | None = None,
    *,
    boundary: Container[Edge] = (),
    create_graph: bool = False,
    retain_graph: bool = False,
) -> dict[Edge, Gradient]:
    """Send gradients back from `roots`, and return those that reach `targets`.

    With no targets, add them to the `grad` of the leaves instead. The walk stops at the edges of
    `boundary`, without running their hooks.
    """
    order = tape_order([edge for edge, _ in roots], boundary, targets or (), create_graph)
    useful: set[TapeNode | None] = set()

    def leads_to_target(edge: Edge | None) -> bool:
        if edge is None or targets is None:
            return False
        return edge in targets or (edge.node in useful and edge not in boundary)

    is_needed: Callable[[Edge | None], bool] = bool if targets is None else leads_to_target
    for node in order if targets is not None else ():
        if any(map(is_needed, node.edges)):
            useful.add(node)

    arrived: dict[TapeNode | None, dict[Edge, Any]] = defaultdict(dict)
    found: dict[Edge, Any] = {}
    may_draft = not create_graph and mode.recorder is None
    final = _FinalHooks(order, roots) if FinalHook.is_in_use and targets is None else None

    def send(edge: Edge, gradient: Gradient | Draft) -> None:
        inbox = found if edge in boundary else arrived[edge.node]
        inbox[edge] = _sum(inbox[edge], gradient) if edge in inbox else gradient

    def settle(edge: Edge, arrival: Gradient | Draft) -> Gradient:
        gradient = _finished(arrival)
        retains = targets is None and edge.retains
        for number, hook in enumerate(edge.hooks, 1):
            if retains is not True and retains == number:
                _accumulate(edge, gradient)
                retains = False
            if not isinstance(hook, FinalHook):
                gradient = _hooked(hook, gradient)
        if retains:
            _accumulate(edge, gradient)
        elif targets is not None and edge in targets:
            found[edge] = gradient
        return gradient

    with ModeContext("grad_enabled", create_graph), ModeContext("autocast", None):
        for edge, gradient in roots:
            if is_needed(edge):
                send(edge, gradient)
        for node in reversed(order):
            grads: dict[int, Any] = {}
            results, are_sure = {}, True
            for edge, gradient in arrived.pop(node, _NOTHING).items():
                if edge.hooks or edge.retains or targets is not None:
                    gradient = settle(edge, gradient)
                index = edge.index
                grads[index] = _sum(grads[index], gradient) if index in grads else gradient
                results[index] = edge
                are_sure = are_sure and isinstance(gradient, Tensor)
            needed = tuple(map(is_needed, node.edges))
            if grads and True in needed:
                parts: Sequence[Gradient | Draft | None]
                if (
                    may_draft
                    and getattr(node, "primitive", None) in PARTIAL
                    and works_on_parts(node)
                ):
                    parts = backward_by_parts(node, grads[0], needed)
                elif are_sure:
                    parts = node.backward(grads, results, needed)
                else:
                    grads = {index: _finished(grad) for index, grad in grads.items()}
                    parts = _through_if_present(node, grads, results, needed)
                for source, part, wanted in zip(node.edges, parts, needed):
                    if wanted and source is not None and part is not None:
                        send(source, part)
                if not retain_graph:
                    node.release(results)
            if final is not None and node in final.completed_by:
                for edge in final.completed_by[node]:
                    if edge in arrived[None]:
                        settle(edge, arrived[None].pop(edge))
                final.advance(node)
        for edge, gradient in arrived.pop(None, _NOTHING).items():
            settle(edge, gradient)
        for work in final.work if final else ():
            work.finish()
    for edge, _ in roots if targets is None and not retain_graph else ():
        if edge.node is not None:
            edge.node.release_root(edge.index)
    return {edge: _finished(gradient) for edge, gradient in found.items()}


def _sum(a: Any, b: Any) -> Gradient | Draft:
    if type(a) is Draft:
        return a.plus(b)
    return Draft.of(a).plus(b) if type(b) is Draft else add_gradients(a, b)


def _finished(gradient: Gradient | Draft) -> Gradient:
    return gradient.finish() if isinstance(gradient, Draft) else gradient


class _FinalHooks:
    """The final hooks that a backward pass reaches, and when their leaves are complete."""

    def __init__(self, order: list[TapeNode], roots: Sequence[tuple[Edge, Gradient]]) -> None:
        uses: list[tuple[Edge | None, TapeNode | None]] = [(edge, None) for edge, _ in roots]
        uses += [(edge, node) for node in order for edge in node.edges]
        hooks: dict[int, FinalHook] = {}
        self._unfinished: set[Edge] = set()
        self.completed_by: dict[TapeNode | None, list[Edge]] = {}
        for edge, node in uses:
            if edge is not None and edge.node is None and edge not in self._unfinished:
                if own := {id(hook): hook for hook in edge.hooks if isinstance(hook, FinalHook)}:
                    hooks.update(own)
                    self._unfinished.add(edge)
                    self.completed_by.setdefault(node, []).append(edge)
        if any(node.runs_user_code for node in order):
            # It may run a backward pass of its own, to any leaf.
            self.completed_by = {}
        begun = [call_user_code(hook.begin) for hook in hooks.values()]
        self.work = [work for work in begun if work is not None]

    def advance(self, node: TapeNode) -> None:
        self._unfinished.difference_update(self.completed_by[node])
        for work in self.work:
            work.advance(self._unfinished)


def tape_order(
    roots: Sequence[Edge | None],
    boundary: Container[Edge] = (),
    targets: Collection[Edge] = (),
    create_graph: bool = False,
) -> list[TapeNode]:
    """Return the nodes behind `roots`, each after those that it depends on."""
    order: list[TapeNode] = []
    seen: set[TapeNode] = set()
    stack: list[Edge | TapeNode | None] = list(roots)
    reroutings = Edge.reroutings
    while stack:
        item = stack.pop()
        if isinstance(item, Edge):
            if item in boundary or item.node in seen:
                continue
            if item.node is None:
                item.reach(targets)  # A trace may find a history behind it.
            if item.node is None or item.node in seen:
                continue
            item.node.prepare(targets, create_graph)
            seen.add(item.node)
            stack.append(item.node)
            stack.extend(item.node.edges)
        elif item is not None:
            order.append(item)
    if Edge.reroutings != reroutings:  # Preparing a node has outdated the order found so far.
        return tape_order(roots, boundary, targets, create_graph)
    return order


def add_gradients(a: Gradient, b: Gradient) -> Gradient:
    """Return the sum, which is present if either is."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return arithmetic.add(a, b)
    total = gradient_value(a) + gradient_value(b)
    if isinstance(a, MaybeGradient) and isinstance(b, MaybeGradient):
        return MaybeGradient(total, a.present | b.present)
    return total


def gradient_value(gradient: Gradient) -> Tensor:
    """Return the gradient, or zeros in the runs where it is absent."""
    return gradient.value if isinstance(gradient, MaybeGradient) else gradient


def assume_present(gradient: Gradient) -> Tensor:
    """Return the gradient for Python to use. A traced run in which it is absent goes eager."""
    if not isinstance(gradient, MaybeGradient):
        return gradient
    return basic.check(*gradient, RuntimeError, "The branch that ran gave this tensor no gradient.")


def _through_if_present(
    node: TapeNode, grads: dict[int, Gradient], results: dict[int, Edge], needed: Sequence[bool]
) -> Sequence[Gradient | None]:
    """Return what ``node.backward`` would, for gradients of which some may be absent."""
    sure = {index: grad for index, grad in grads.items() if isinstance(grad, Tensor)}
    if node.runs_user_code or len(sure) == len(grads):
        return node.backward({i: assume_present(g) for i, g in grads.items()}, results, needed)
    # A backward pass is linear, so each gradient that may be absent can go through on its own.
    totals: list[Gradient | None] = [None] * len(needed)
    if sure:
        totals = list(node.backward(sure, results, needed))
    for index, grad in grads.items():
        if isinstance(grad, MaybeGradient):
            for position, part in enumerate(node.backward({index: grad.value}, results, needed)):
                if part is not None:
                    total, part = totals[position], only_if(grad.present, part)
                    totals[position] = part if total is None else add_gradients(total, part)
    return totals


def only_if(present: Tensor, gradient: Gradient) -> MaybeGradient:
    """Return `gradient` in the runs where `present` is true."""
    if isinstance(gradient, MaybeGradient):
        present = present & gradient.present
    # A zero that went through a rule may have become a NaN.
    return MaybeGradient(arithmetic.select(present, gradient_value(gradient), 0), present)


def _hooked(hook: Callable[[Tensor], Tensor | None], gradient: Gradient) -> Tensor:
    given = views.snapshot(assume_present(gradient))
    result = call_user_code(hook, given)
    return given if result is None else result


def _accumulate(edge: Edge, gradient: Gradient) -> None:
    if isinstance(gradient, MaybeGradient) or not edge.has_no_sum:
        old = edge.grad
        if old is Cleared.ZERO:
            gradient = gradient_value(gradient)
        elif old is not None:
            gradient = add_gradients(old, gradient)
        if isinstance(old, Tensor):
            # In place, for whoever has kept it.
            views.assign(old, gradient_value(gradient))
            return
    # One tensor may reach several leaves, and each may then be changed in place.
    value = basic.copy(gradient_value(gradient))
    if isinstance(gradient, MaybeGradient):
        assign_field(edge, "grad", gradient._replace(value=value))
    else:
        assign_field(edge, "grad", value)
