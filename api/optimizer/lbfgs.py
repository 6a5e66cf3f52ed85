"""L-BFGS. Its decisions read the loss in Python, so only its closure can be compiled."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from oarlock.eager.core import basic
from oarlock.eager.core.modes import enable_grad, no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.eager.ops.joining import concat
from oarlock.optimizer.optimizer import Clip, Decay, Optimizer, Parameters, Rate


class _Trial(NamedTuple):
    """The loss, the gradient and the slope after a step of some length along a direction."""

    length: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: _Trial, b: _Trial, low: float, high: float) -> float:
    """Return the length in ``[low, high]`` that is best on the cubic through two trials."""
    a, b = sorted((a, b), key=lambda trial: trial.length)
    bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length)
    square = bend * bend - a.slope * b.slope
    if square >= 0 and (divisor := b.slope - a.slope + 2 * math.sqrt(square)):
        best = b.length - (b.length - a.length) * (b.slope + math.sqrt(square) - bend) / divisor
        if math.isfinite(best):
            return min(max(best, low), high)
    return (low + high) / 2


def _wolfe_search(
    attempt: Callable[[float], _Trial], start: _Trial, length: float, least: float
) -> _Trial:
    """Return a step that lowers the loss and flattens the slope (Nocedal and Wright, 3.5, 3.6)."""
    best, other, was_near_end = start, None, False
    for _ in range(25):
        trial, previous = attempt(length), best
        if not trial.loss <= min(start.loss + 1e-4 * length * start.slope, best.loss):
            other = trial
        elif abs(trial.slope) <= -0.9 * start.slope:
            return trial
        else:
            is_past = trial.slope * (1 if other is None else other.length - best.length) >= 0
            best, other = trial, best if is_past else other
        if other is None:
            nearest = length + (length - previous.length) / 100
            length = _cubic_minimum(previous, trial, nearest, length * 10)
            continue
        low, high = sorted((best.length, other.length))
        if high - low <= least:
            break
        length, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        inner = min(max(length, low + margin), high - margin)
        # A trial near an end hardly narrows the bracket, so two in a row are not allowed.
        was_near_end = inner != length and not was_near_end and low < length < high
        length = length if was_near_end else inner
    return best


class LBFGS(Optimizer):
    """A quasi-Newton method. Each `step` takes up to `max_iter` iterations of its closure."""

    def __init__(
        self,
        learning_rate: Rate = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        require_choice("line_search_fn", line_search_fn, (None, "strong_wolfe"))
        if weight_decay is not None or grad_clip is not None:
            raise NotImplementedError(
                "LBFGS needs the loss's own gradient. Add penalties to the loss."
            )
        super().__init__(learning_rate, parameters)
        self.max_iter, self.max_eval = max_iter, max_eval or max_iter * 5 // 4
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.line_search_fn = line_search_fn
        # Pairs of a move and the change in the gradient over it, with their product.
        self._history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=history_size)
        self._last: tuple[Tensor, Tensor] | None = None
        self._counts = {"n_iter": 0, "func_evals": 0}

    def _direction(self, gradient: Tensor) -> Tensor:
        if self._last is not None:
            move, change = self._last[0], gradient - self._last[1]
            if (curvature := float(move @ change)) > 1e-10:
                self._history.append((move, change, curvature))
        direction, shares = -gradient, []
        for move, change, curvature in reversed(self._history):
            shares.append(move @ direction / curvature)
            direction = direction - change * shares[-1]
        if self._history:
            _, change, curvature = self._history[-1]
            direction = direction * (curvature / (change @ change))
        for (move, change, curvature), share in zip(self._history, reversed(shares)):
            direction = direction + move * (share - change @ direction / curvature)
        return direction

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Improve the parameters, and return the first loss. `closure` computes the gradients."""
        trained = [x for x in self._parameter_list if not x.stop_gradient]
        losses: list[Tensor] = []

        def go_to(point: Tensor) -> None:
            for x, part in zip(trained, point.split([x.size for x in trained])):
                basic.store(x, part.reshape(x.shape))

        def attempt(length: float) -> _Trial:
            go_to(point + direction * length)
            with enable_grad():
                losses.append(closure())
            self._counts["func_evals"] += 1
            gradient = concat([(x * 0 if x.grad is None else x.grad).flatten() for x in trained])
            return _Trial(length, float(losses[-1]), float(gradient @ direction), gradient)

        with no_grad():
            point = concat([x.flatten() for x in trained])
            direction = point * 0
            now = attempt(0)
            for _ in range(self.max_iter):
                if float(abs(now.gradient).max()) <= self.tolerance_grad:
                    break
                self._counts["n_iter"] += 1
                length, direction = self.get_lr(), self._direction(now.gradient)
                if self._last is None:
                    length *= min(1, 1 / float(abs(now.gradient).sum()))
                start = now._replace(length=0, slope=float(now.gradient @ direction))
                self._last = direction * 0, start.gradient
                if start.slope > -self.tolerance_change:
                    break
                least = self.tolerance_change / float(abs(direction).max())
                now = (
                    _wolfe_search(attempt, start, length, least)
                    if self.line_search_fn
                    else attempt(length)
                )
                self._last = direction * now.length, start.gradient
                point = point + self._last[0]
                go_to(point)
                is_stuck = now.length <= least or abs(now.loss - start.loss) < self.tolerance_change
                if is_stuck or len(losses) >= self.max_eval:
                    break
        return losses[0]

    def state_dict(self) -> dict[str, Any]:
        """Return the history of moves, and the counts of iterations and of evaluations."""
        return {"state": {"history": list(self._history), "last": self._last, **self._counts}}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        self._history = deque(state_dict["state"]["history"], self._history.maxlen)
        self._last = state_dict["state"]["last"]
        self._counts = {name: state_dict["state"].get(name, 0) for name in self._counts}
