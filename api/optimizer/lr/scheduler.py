"""The base of schedules, and what their formulas share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def require_positive(**values: float) -> None:
    """Raise unless each value is above zero."""
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive, but is {value}.")


def along_line(start: float, end: float, fraction: float) -> float:
    """Return the point that lies `fraction` of the way from `start` to `end`."""
    return start + (end - start) * fraction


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
