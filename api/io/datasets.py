"""Datasets, and ways to combine and split them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from oarlock.eager.ops.sampling import randperm

_Sample = TypeVar("_Sample")


class Dataset(Generic[_Sample]):
    """Samples that can be read by number. A subclass defines ``__getitem__`` and ``__len__``."""

    def __getitem__(self, idx: int) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__().")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__().")


class IterableDataset(Dataset[_Sample]):
    """A stream of samples. A subclass defines ``__iter__``."""

    def __iter__(self) -> Iterator[_Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__().")

    def __len__(self) -> int:
        raise NoLengthError("An IterableDataset has no length.")


class NoLengthError(TypeError, RuntimeError, ValueError):
    """A stream was asked for its length. As a TypeError, it lets ``list()`` go on without one."""


def _common_length(parts: Sequence[Sized]) -> int:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"Expected parts of one length, but their lengths are {lengths}.")
    return lengths[0]


class TensorDataset(Dataset[Any]):
    """The rows of tensors, or arrays, of one length."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.tensors, self._length = tensors, _common_length(tensors)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self._length


class ComposeDataset(Dataset[Any]):
    """The fields of several datasets of one length, side by side."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = list(datasets)
        self._length = _common_length(self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple(
            x for each in samples for x in (each if isinstance(each, (list, tuple)) else [each])
        )

    def __len__(self) -> int:
        return self._length


class ChainDataset(IterableDataset[Any]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Any]):
    """Datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        idx = range(len(self))[idx]
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Any]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: object = None) -> list[Subset]:
    """Share the samples out at random, by counts or by fractions that sum to one."""
    if generator is not None:
        raise NotImplementedError("random_split uses the global stream. Set it with seed().")
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1) and min(lengths) >= 0:
        counts = [int(total * fraction) for fraction in lengths]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"The lengths {list(lengths)} must sum to {total}, or to 1.")
    order, stops = randperm(total).tolist(), itertools.accumulate(counts)
    return [Subset(dataset, order[stop - count : stop]) for count, stop in zip(counts, stops)]
