"""What `Model` calls as it trains, evaluates and predicts."""

from __future__ import annotations

import math
import os
import sys
import time
from typing import Any

import numpy as np

from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.eager.publishing import publish
from oarlock.executor.mpi import world
from oarlock.optimizer import lr

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
]
Logs = dict[str, Any]


class Callback:
    """The base of callbacks, whose methods do nothing. `logs` holds the loss and the metrics."""

    model: Any = None
    params: dict[str, Any]

    def set_params(self, params: dict[str, Any]) -> None:
        """Hear the settings of the run, such as "epochs" and "steps"."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Hear which `Model` runs."""
        self.model = model

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Hear that training starts."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Hear that training has ended."""

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of training starts."""

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of training has ended."""

    def on_eval_begin(self, logs: Logs | None = None) -> None:
        """Hear that evaluation starts."""

    def on_eval_end(self, logs: Logs | None = None) -> None:
        """Hear that evaluation has ended."""

    def on_eval_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of evaluation starts."""

    def on_eval_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of evaluation has ended."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """Hear that prediction starts."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """Hear that prediction has ended."""

    def on_predict_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of prediction starts."""

    def on_predict_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """Hear that a step of prediction has ended."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Hear that an epoch starts."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """Hear that an epoch has ended."""


class ProgBarLogger(Callback):
    """Prints progress every `log_freq` steps: a bar if `verbose` is 1, and lines if it is 2."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        self.log_freq, self.verbose = log_freq, 0 if world.rank else verbose

    def _begin(self, title: str, steps: int | None) -> None:
        self._steps, self._started = steps, time.perf_counter()
        self._done = self._shown = 0
        if self.verbose:
            print(title)

    def _step(self, step: int, logs: Any = None) -> None:
        """Count a batch, and show the progress if that is due."""
        self._done = step + 1
        # A bar is redrawn in place, which only a terminal can do.
        if self._done % self.log_freq == 0 and (self.verbose != 1 or sys.stdout.isatty()):
            self._show(logs)

    def _end(self, logs: Any = None) -> None:
        """Show the last batch's progress."""
        if self._shown != self._done:
            self._show(logs)
        if self.verbose == 1:
            print()

    def _show(self, logs: Logs) -> None:
        self._shown = self._done
        head = f"step {self._done}" + (f"/{self._steps}" if self._steps else "")
        if self.verbose == 1 and self._steps:
            head = f"{head} [{'=' * (30 * self._done // self._steps):.<30}]"
        values = [
            f"{name}: " + " ".join(f"{x:.4f}" for x in np.ravel(logs[name]))
            for name in self.params["metrics"]
            if name in logs
        ]
        pace = f"{(time.perf_counter() - self._started) / self._done * 1000:.1f}ms/step"
        line = " - ".join([head, *values, pace])
        if self.verbose:
            print(f"\r{line}" if self.verbose == 1 else f"{line}\n", end="", flush=True)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params["steps"])

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._end(logs)

    def on_eval_begin(self, logs: Any = None) -> None:
        self._begin("Evaluating", logs["steps"])

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("Predicting", logs["steps"])

    on_train_batch_end = on_eval_batch_end = on_predict_batch_end = _step
    on_eval_end = on_predict_end = _end


class ModelCheckpoint(Callback):
    """Saves the model under `save_dir` every `save_freq` epochs, and as "final" at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        self.save_freq, self.save_dir = save_freq, save_dir

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.save_dir and epoch % self.save_freq == 0:
            self.model.save(os.path.join(self.save_dir, str(epoch)))

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.save_dir:
            self.model.save(os.path.join(self.save_dir, "final"))


class LRScheduler(Callback):
    """Steps the optimizer's schedule after each batch, or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise ValueError("Choose by_step or by_epoch, not both.")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self, is_due: bool) -> None:
        schedule = self.model._optimizer._learning_rate
        if is_due and isinstance(schedule, lr.LRScheduler):
            schedule.step()

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._step(self.by_step)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._step(self.by_epoch)


class _Watcher(Callback):
    """Counts the evaluations since the value `monitor` last improved by more than `min_delta`."""

    def __init__(
        self, monitor: str, mode: str, min_delta: float, baseline: float | None = None
    ) -> None:
        require_choice("mode", mode, ("auto", "min", "max"))
        self.monitor, self.min_delta, self.baseline = monitor, abs(min_delta), baseline
        self._sign = -1 if mode == "max" or (mode == "auto" and "acc" in monitor) else 1
        self.on_train_begin()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.best_value = self._sign * math.inf if self.baseline is None else self.baseline
        self.wait = 0

    def _improved(self, logs: Logs) -> bool:
        if self.monitor not in logs:
            raise ValueError(f"There is no {self.monitor!r} to monitor, only {sorted(logs)}.")
        value = float(np.ravel(logs[self.monitor])[0])
        improved = self._sign * (self.best_value - value) > self.min_delta
        self.best_value, self.wait = (value, 0) if improved else (self.best_value, self.wait + 1)
        return improved


class EarlyStopping(_Watcher):
    """Stops training once `patience` evaluations in a row have not improved."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, min_delta, baseline)
        self.patience, self.verbose, self.save_best_model = patience, verbose, save_best_model

    def on_eval_end(self, logs: Any = None) -> None:
        if self._improved(logs):
            if self.save_best_model and self.params.get("save_dir"):
                self.model.save(os.path.join(self.params["save_dir"], "best_model"))
        elif self.wait >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Stopping early: the best {self.monitor} was {self.best_value:.4f}.")


class ReduceLROnPlateau(_Watcher):
    """Multiplies the rate by `factor` once `patience` evaluations in a row have not improved."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, but is {factor}.")
        self.factor, self.patience, self.verbose = factor, patience, verbose
        self.cooldown, self.min_lr, self._resting = cooldown, min_lr, 0

    def on_eval_end(self, logs: Any = None) -> None:
        improved, optimizer = self._improved(logs), self.model._optimizer
        if self._resting:
            self._resting, self.wait = self._resting - 1, 0
        elif not improved and self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
            optimizer.set_lr(max(optimizer.get_lr() * self.factor, self.min_lr))
            self._resting, self.wait = self.cooldown, 0
            if self.verbose:
                print(f"Reducing the learning rate to {optimizer.get_lr()}.")


publish(__name__)
