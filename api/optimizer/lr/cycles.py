"""Schedules that follow a cosine, or rise and fall."""

from __future__ import annotations

import math
from collections.abc import Callable

from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.optimizer.lr.scheduler import LRScheduler, along_line, require_positive


def _along_cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class CosineAnnealingDecay(LRScheduler):
    """Follows half a cosine down to `eta_min` over `T_max` epochs, and then up again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _along_cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows half a cosine over `T_0` epochs, and starts again, each time `T_mult` as slowly."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        epoch, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and epoch >= period:
            epoch, period = epoch - period, period * self.T_mult
        return _along_cosine(self.base_lr, self.eta_min, epoch % period / period)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` over `phase_pct` of the steps, and falls over the rest."""

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require_positive(total_steps=total_steps, phase_pct=phase_pct)
        require_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        if phase_pct * (1 + three_phase) >= 1:
            raise ValueError(f"phase_pct={phase_pct} leaves no steps for the last phase.")
        first, rise = max_learning_rate / divide_factor, phase_pct * total_steps
        back = [(2 * rise - 2, first)] if three_phase else []
        peak, end = (rise - 1, max_learning_rate), (total_steps - 1, end_learning_rate)
        # The epochs at which phases meet, each with its rate.
        self._corners = [(0.0, first), peak, *back, end]
        self._along = _along_cosine if anneal_strategy == "cos" else along_line
        self.total_steps = total_steps
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"The cycle has {self.total_steps} steps, and they are used up.")
        for (start, first), (stop, last) in zip(self._corners, self._corners[1:]):  # noqa: B007
            if start < stop and self.last_epoch <= stop:
                break
        return self._along(first, last, (self.last_epoch - start) / (stop - start))


class CyclicLR(LRScheduler):
    """Goes up and down between two rates, with a height that `mode` or `scale_fn` shrinks."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._up, self._down = step_size_up, step_size_down or step_size_up
        require_positive(step_size_up=self._up, step_size_down=self._down)
        require_choice("scale_mode", scale_mode, ("cycle", "iterations"))
        if scale_fn is None:
            require_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        self.max_lr, self.mode, self.gamma = max_learning_rate, mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        period = self._up + self._down
        cycles, position = self.last_epoch // period, self.last_epoch % period
        height = min(position / self._up, (period - position) / self._down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        return along_line(self.base_lr, self.max_lr, height)
