"""The derivative of one call of a function, as a linear map that can be applied either way.

    line = Linearisation([x])
    (y,) = line.close([tanh(*line.inputs)])
    line.pull([dy]), line.push([dx]), line.jacobians()

`pull` is a backward pass. That is linear in the gradients that it starts from, so `push` is its own
backward pass, and needs no rules of its own. What computes only the first is dead code in a graph.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.autodiff.backward import gradient_value, propagate, tape_order
from oarlock.eager.core import basic, handles, tape, views
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.errors import locate, user_line
from oarlock.ir.sizes import Size, numel, same, shapes_differ, show_shape
from oarlock.static.functional.vectorising import vectorise
from oarlock.static.transforms.regions import Older

__tracer_trusts__ = True


class VectorError(ValueError, RuntimeError):
    """A tangent or a cotangent does not fit. Paddle raises the second of these classes."""


class Linearisation:
    """Give the function `inputs`, with gradients enabled, and then `close` with its outputs.

    A result has a history only if gradients are enabled, and it depends on a tracked tensor from
    outside. So a loop of gradient steps keeps no tape.
    """

    def __init__(self, primals: Sequence[Tensor]) -> None:
        for x in primals:
            if not (isinstance(x, Tensor) and x.dtype.is_differentiable):
                kind = f"a tensor of {x.dtype.name}" if isinstance(x, Tensor) else repr(x)
                message = f"A derivative is taken by floating-point tensors, but one is {kind}."
                raise locate(TypeError(f"{message} Convert it, or leave it out."), user_line())
        self._starts = [basic.copy(x) for x in primals]
        self._own: set[Edge] = set()
        for x in self._starts:
            if handles.history(x) is None:
                handles.track(x, edge := Edge(None, 0, handles.type_of(x)))
                edge.retains = False
                self._own.add(edge)
        self._older, self._may_be_tracked = Older(tape.next_serial()), mode.grad_enabled
        self._ends: list[Tensor] = []
        self._is_tracked = False
        with ModeContext("grad_enabled", True):
            self.inputs = tuple(map(basic.copy, self._starts))

    def close(self, outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Hear the function's outputs, and return them for its caller."""
        if others := [type(y).__name__ for y in outputs if not isinstance(y, Tensor)]:
            message = (
                f"The function must return tensors, but gave a {others[0]}. To return more, "
                "give a pair of the tensors and the rest, and pass has_aux=True."
            )
            raise locate(TypeError(message), user_line())
        self._ends = list(map(views.snapshot, outputs))
        self._is_tracked = self._reaches_outside(outputs)
        return tuple(y if self._is_tracked else y.detach() for y in outputs)

    def released(self, item: Any) -> object:
        """Return anything else that the function gave, for its caller."""
        is_ours = isinstance(item, Tensor) and not item.stop_gradient
        return item.detach() if is_ours and not self._reaches_outside([item]) else item

    def _reaches_outside(self, outputs: Sequence[Tensor]) -> bool:
        if not self._may_be_tracked:
            return False
        edges = list(map(handles.history, outputs))
        edges += [edge for node in tape_order(edges, self._older) for edge in node.edges]
        return any(edge and edge in self._older and edge not in self._own for edge in edges)

    def pull(self, cotangents: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Return the gradient of each input, given those of the outputs."""
        _require_like(cotangents, self._ends, "cotangent")
        return _filled(self._pull(cotangents, self._keeps_history(cotangents)), self._starts)

    def push(self, tangents: Sequence[Tensor], strict: bool = False) -> tuple[Tensor, ...]:
        """Return the change of each output, given those of the inputs."""
        _require_like(tangents, self._starts, "tangent")
        keeps_history = self._keeps_history(tangents)
        tracked = [y for y in self._ends if y.dtype.is_differentiable]
        back = Linearisation([basic.full_like(y, 0) for y in tracked])
        seeds = dict(zip(map(id, tracked), back.inputs))
        with ModeContext("is_transposed", True):
            gradients = self._pull([seeds.get(id(y)) for y in self._ends], True)
        back._ends = [x for x in gradients if x is not None]
        given = [t for t, x in zip(tangents, gradients) if x is not None]
        changes = dict(zip(seeds, back._pull(given, keeps_history)))
        found = [changes.get(id(y)) for y in self._ends]
        if strict and any(change is None for change in found):
            message = "An output does not depend on the inputs. Pass strict=False to get zeros."
            raise locate(RuntimeError(message), user_line())
        return _filled(found, self._ends)

    def jacobians(
        self, forward: bool = False, chunk_size: int | None = None
    ) -> tuple[tuple[Tensor, ...], ...]:
        """Return, for each output, its derivatives by each input: ``[*y.shape, *x.shape]``."""
        require_real([*self._starts, *self._ends])
        if forward:
            return transposed(matrices(self.push, self._starts, chunk_size), self._starts)
        return matrices(self.pull, self._ends, chunk_size)

    def _keeps_history(self, given: Sequence[Tensor]) -> bool:
        return mode.grad_enabled and (self._is_tracked or any(map(handles.history, given)))

    def _pull(self, given: Sequence[Tensor | None], keeps_history: bool) -> list[Tensor | None]:
        with ModeContext("grad_enabled", keeps_history):
            roots = [
                (edge, basic.cast(gradient, y.dtype))
                for y, gradient in zip(self._ends, given)
                if gradient is not None and (edge := handles.history(y))
            ]
            edges: list[Any] = list(map(handles.history, self._starts))
            options = {"create_graph": keeps_history, "retain_graph": True}
            found = propagate(roots, set(edges), boundary=self._older, **options)
            return [basic.copy(gradient_value(found[e])) if e in found else None for e in edges]


def _filled(found: Sequence[Tensor | None], like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(basic.full_like(x, 0) if part is None else part for part, x in zip(found, like))


def _require_like(given: Sequence[object], tensors: Sequence[Tensor], role: str) -> None:
    for item, x in zip(given, tensors, strict=True):
        if not isinstance(item, Tensor) or shapes_differ(item.sizes, x.sizes):
            found = show_shape(item.sizes) if isinstance(item, Tensor) else repr(item)
            message = f"A {role} must be a tensor of shape {show_shape(x.sizes)}, not {found}."
            raise locate(VectorError(message), user_line())


def require_real(tensors: Sequence[object]) -> None:
    """Raise if one of the inputs or outputs of a Jacobian is complex."""
    if any(isinstance(x, Tensor) and x.dtype.kind == "complex" for x in tensors):
        message = (
            "A Jacobian is of real tensors. Use as_real() and as_complex() around the function."
        )
        raise locate(TypeError(message), user_line())


def matrices(
    linear: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    like: Sequence[Tensor],
    chunk_size: int | None = None,
    randomness: str = "same",
) -> tuple[tuple[Tensor, ...], ...]:
    """Return, for each of `like`, what `linear` gives for each of its elements, on its axes."""
    starts: list[Size] = [*itertools.accumulate((numel(x.sizes) for x in like), initial=0)]
    device = handles.device(like[0])

    def at(position: Tensor) -> tuple[Sequence[Tensor], None]:
        units = []
        for x, start in zip(like, starts):
            places = basic.iota(numel(x.sizes), device) + basic.scalar(
                start, position.dtype, device
            )
            units.append(basic.reshape(basic.cast(places == position, x.dtype), x.sizes))
        return linear(tuple(units)), None

    positions = basic.iota(starts[-1], device)
    if same(starts[-1], 1):
        stacked: Sequence[Tensor] = [y.unsqueeze(0) for y in at(positions[0])[0]]
    else:
        stacked = vectorise(at, [positions], randomness, chunk_size)[0]
    return tuple(
        tuple(
            basic.reshape(basic.section(y, 0, start, numel(x.sizes)), x.sizes + y.sizes[1:])
            for y in stacked
        )
        for x, start in zip(like, starts)
    )


def transposed(
    blocks: Sequence[Sequence[Tensor]], like: Sequence[Tensor]
) -> tuple[tuple[Tensor, ...], ...]:
    """Return the blocks of `matrices` by result, each with the axes of its one of `like` last."""
    turned = [
        [basic.transpose(y, (*range(x.ndim, y.ndim), *range(x.ndim))) for y in row]
        for x, row in zip(like, blocks)
    ]
    return tuple(zip(*turned))
