"""Schedules of the learning rate. An "epoch" is one call of `step`, however often that is.

Where they can, the formulas avoid branches, each outcome of which `to_static` would trace anew.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.eager.functional.arguments import require_choice

__all__ = [
    "CosineAnnealingDecay",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "OneCycleLR",
    "PiecewiseDecay",
    "PolynomialDecay",
    "ReduceOnPlateau",
    "StepDecay",
]


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive, but is {value}.")


def _along_line(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


def _along_cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr` from `base_lr` and `last_epoch`."""

    _changing_numbers: tuple[str, ...] = ("last_lr", "last_epoch")

    def __init__(
        self,
        learning_rate: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, (int, float)):
            raise TypeError(f"The learning rate must be a float, not {learning_rate!r}.")
        if learning_rate < 0:
            raise ValueError(f"The learning rate must not be negative, but is {learning_rate}.")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """Return the rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr().")

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rate(self.get_lr())

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """Return how far the schedule has come."""
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        self.state_keys()
        for key in self.keys:
            if key not in state_dict:
                raise RuntimeError(f"This is no state of {type(self).__name__}: it lacks {key!r}.")
            setattr(self, key, state_dict[key])

    set_dict = set_state_dict


class NoamDecay(LRScheduler):
    """Rises linearly for `warmup_steps`, and then falls as the inverse root of the epoch."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(d_model=d_model, warmup_steps=warmup_steps)
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        shape = min(max(self.last_epoch, 1) ** -0.5, self.last_epoch * self.warmup_steps**-1.5)
        return self.base_lr * self.d_model**-0.5 * shape


class PiecewiseDecay(LRScheduler):
    """Takes the next of `values` at each of `boundaries`."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if len(values) <= len(boundaries):
            raise ValueError("There must be one more value than there are boundaries.")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        passed = sum([self.last_epoch >= boundary for boundary in self.boundaries])
        return sum([value * (passed == stage) for stage, value in enumerate(self.values)])


class _Decay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        gamma: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class NaturalExpDecay(_Decay):
    """``learning_rate * exp(-gamma * epoch)``."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_Decay):
    """``learning_rate / (1 + gamma * epoch)``."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(_Decay):
    """``learning_rate * gamma ** epoch``."""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class StepDecay(_Decay):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(step_size=step_size)
        self.step_size = step_size
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(_Decay):
    """Multiplies the rate by `gamma` at each of `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = milestones
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** sum([self.last_epoch >= at for at in self.milestones])


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`; with `cycle`, over the next multiple of them."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(decay_steps=decay_steps, power=power)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles = max(-(-self.last_epoch // self.decay_steps), 1) if self.cycle else 1
        left = 1 - min(self.last_epoch / (self.decay_steps * cycles), 1)
        return _along_line(self.end_lr, self.base_lr, left**self.power)


class LinearWarmup(LRScheduler):
    """Goes from `start_lr` to `end_lr`, and then gives `learning_rate`: a number or a schedule."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(warmup_steps=warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _along_line(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])


class LinearLR(LRScheduler):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require_positive(total_steps=total_steps, start_factor=start_factor)
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        fraction = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * _along_line(self.start_factor, self.end_factor, fraction)


class LambdaDecay(LRScheduler):
    """``learning_rate * lr_lambda(epoch)``."""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """Multiplies the rate by ``lr_lambda(epoch)`` at each epoch after the first."""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)

    def step(self, epoch: int | None = None) -> None:
        if epoch is not None or self.last_epoch < 1 or self.last_lr == self.base_lr:
            return super().step(epoch)
        self.last_epoch += 1
        self._set_rate(self.last_lr * self.lr_lambda(self.last_epoch))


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
        _require_positive(T_max=T_max)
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
        _require_positive(T_0=T_0, T_mult=T_mult)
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
        _require_positive(total_steps=total_steps, phase_pct=phase_pct)
        require_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        if phase_pct * (1 + three_phase) >= 1:
            raise ValueError(f"phase_pct={phase_pct} leaves no steps for the last phase.")
        first, rise = max_learning_rate / divide_factor, phase_pct * total_steps
        back = [(2 * rise - 2, first)] if three_phase else []
        peak, end = (rise - 1, max_learning_rate), (total_steps - 1, end_learning_rate)
        # The epochs at which phases meet, each with its rate.
        self._corners = [(0.0, first), peak, *back, end]
        self._along = _along_cosine if anneal_strategy == "cos" else _along_line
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
        _require_positive(step_size_up=self._up, step_size_down=self._down)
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
        return _along_line(self.base_lr, self.max_lr, height)


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for `patience` epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        require_choice("mode", self.mode, ("min", "max"))
        require_choice("threshold_mode", self.threshold_mode, ("rel", "abs"))
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, but is {factor}.")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon, self.verbose = cooldown, min_lr, epsilon, verbose
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Hear this epoch's value of the metric."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        value = metrics.item() if hasattr(metrics, "item") else metrics
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self.best is None or self._improves(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set_rate(lower)

    def _improves(self, value: float, best: float) -> bool:
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return value < best - margin if self.mode == "min" else value > best + margin
