"""Samplers: the order in which a dataset is read. As in Paddle, NumPy's global stream shuffles."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oarlock.executor.mpi import world

_Index = TypeVar("_Index")


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Yield lists of `size` items, and unless `drop_last` a shorter one of those left over."""
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        if len(batch) == size or not drop_last:
            yield batch


class Sampler(Generic[_Index]):
    """The base of samplers. A subclass defines ``__iter__``, which yields indices."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__().")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default all; or as many from the iterator `generator`."""

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator

    @property
    def num_samples(self) -> int:
        """How many indices one pass yields."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        return iter(np.random.choice(len(self.data_source), len(self), self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """Random indices, with chances in proportion to `weights`."""

    def __init__(self, weights: ArrayLike, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement

    def __iter__(self) -> Iterator[int]:
        for row in np.atleast_2d(np.asarray(self.weights, np.float64)):
            drawn = np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum())
            yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples * len(np.atleast_2d(self.weights))


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in np.random.permutation(len(self)))

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, from `sampler` or else over `dataset`."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise ValueError("Give either a dataset, which may be shuffled, or a sampler.")
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, but is {batch_size}.")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler, self.shuffle = sampler, shuffle
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (
            len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)
        ) // self.batch_size


class DistributedBatchSampler(BatchSampler):
    """One replica's share of the batches. A few samples repeat, so that all shares are equal."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.epoch = dataset, 0
        self.nranks = world.size if num_replicas is None else num_replicas
        self.local_rank = world.rank if rank is None else rank
        if not 0 <= self.local_rank < self.nranks:
            raise ValueError(f"rank must lie in [0, {self.nranks}), but is {rank}.")
        self.num_samples = -(-len(dataset) // self.nranks)
        super().__init__(range(self.num_samples), None, shuffle, batch_size, drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Choose the seed of the next shuffle, which all replicas must share."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.num_samples * self.nranks)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        rounds = in_batches(order.tolist(), self.batch_size * self.nranks, self.drop_last)
        return (np.reshape(each, (self.nranks, -1))[self.local_rank].tolist() for each in rounds)
