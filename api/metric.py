"""Measures of a classifier, accumulated over batches."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.eager.core.conversion import as_tensor
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.nn_ops.ranking import accuracy, hits_by_rank
from oarlock.eager.publishing import publish

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


class Metric(abc.ABC):
    """The base of metrics. `compute` works on tensors, and `update` on what it returns."""

    def compute(self, *args: Any) -> Any:
        """Return the arguments of `update`, given a model's outputs and the labels."""
        return args

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Count one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """Return the metric over the batches counted."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the batches counted."""

    @abc.abstractmethod
    def name(self) -> Any:
        """Return the metric's name, or one for each of its values."""


def _one_or_all(values: list[float]) -> Any:
    return values[0] if len(values) == 1 else values


class Accuracy(Metric):
    """The share of samples whose label is among the k best scores, for each k in `topk`."""

    _hits: list[float]
    _count: int

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self._name = topk, name or "acc"
        self.reset()

    def compute(self, pred: ArrayLike, label: ArrayLike, *args: Any) -> Tensor:
        return hits_by_rank(as_tensor(pred), as_tensor(label), max(self.topk))

    def update(self, correct: np.ndarray | Tensor, *args: Any) -> Any:
        hits = np.asarray(correct).reshape(-1, correct.shape[-1])
        counts = [float(hits[:, :k].sum()) for k in self.topk]
        self._hits = [old + new for old, new in zip(self._hits, counts)]
        self._count += len(hits)
        return _one_or_all([count / max(len(hits), 1) for count in counts])

    def accumulate(self) -> Any:
        return _one_or_all([hits / max(self._count, 1) for hits in self._hits])

    def reset(self) -> None:
        self._hits = [0.0] * len(self.topk)
        self._count = 0

    def name(self) -> list[str]:
        return [self._name] if max(self.topk) == 1 else [f"{self._name}_top{k}" for k in self.topk]


class _Binary(Metric):
    """Counts of a yes-or-no classifier, whose probabilities are rounded."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name or type(self).__name__.lower()
        self.reset()

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        said, true = np.ravel(np.asarray(preds)) >= 0.5, np.ravel(np.asarray(labels)) == 1
        self.tp += int((said & true).sum())
        self.fp += int((said & ~true).sum())
        self.fn += int((~said & true).sum())

    def reset(self) -> None:
        self.tp: int = 0
        self.fp: int = 0
        self.fn: int = 0

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """The share of predicted positives that are true."""

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Binary):
    """The share of true positives that are predicted."""

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(Metric):
    """The area under the ROC curve, from ``[batch, 2]`` probabilities counted in bins."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise NotImplementedError(f"Only the ROC curve is measured, not {curve!r}.")
        self._num_thresholds, self._name = num_thresholds, name
        self.reset()

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        bins = (np.asarray(preds)[:, 1] * self._num_thresholds).astype(np.int64)
        np.add.at(self._counts, ((np.ravel(np.asarray(labels)) != 0).astype(np.int64), bins), 1)

    def accumulate(self) -> float:
        negatives, positives = self._counts
        # Each positive beats the negatives in lower bins, and ties with those in its own.
        wins = positives @ (np.cumsum(negatives) - negatives / 2)
        return float(wins / max(positives.sum() * negatives.sum(), 1))

    def reset(self) -> None:
        self._counts = np.zeros((2, self._num_thresholds + 1))

    def name(self) -> str:
        return self._name


publish(__name__)
