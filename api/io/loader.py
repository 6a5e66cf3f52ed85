"""`DataLoader`: batches of tensors from a dataset."""

from __future__ import annotations

import functools
import itertools
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, recorder
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.places import PlaceLike, get_device
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.joining import stack
from oarlock.io import workers
from oarlock.io.datasets import IterableDataset, NoLengthError
from oarlock.io.samplers import BatchSampler, in_batches


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Return samples as one batch: each field stacked, and strings listed."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, (np.bool_, numbers.Number)):
        return np.array(batch)
    if isinstance(first, np.ndarray):
        if shapes := {np.shape(sample) for sample in batch} - {first.shape}:
            raise ValueError(
                f"Samples of shapes {list(first.shape)} and {list(min(shapes))} cannot form a "
                "batch. Give them one shape in the dataset, or pad them in a collate_fn."
            )
        return np.array(batch)
    if isinstance(first, (str, bytes)):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        return [default_collate_fn(field) for field in zip(*batch, strict=True)]
    raise TypeError(f"A batch cannot be made of {type(first).__name__}. Pass a collate_fn.")


def _as_tensors(batch: object, place: PlaceLike) -> Any:
    if isinstance(batch, np.ndarray):
        return conversion.to_tensor(batch, place=place)
    if isinstance(batch, Tensor):
        return conversion.to_tensor(batch, place=place or get_device())
    if isinstance(batch, Mapping):
        return {key: _as_tensors(field, place) for key, field in batch.items()}
    return (
        [_as_tensors(field, place) for field in batch]
        if isinstance(batch, (list, tuple))
        else batch
    )


class _Fetcher:
    """Makes one batch from its indices, or, for None, the next one of a stream."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._stream: Iterator[Any] | None = None

    def __call__(self, indices: Any) -> Any:
        loader, is_single = self._loader, self._loader.batch_size is None
        with ModeContext("recorder", None):
            if indices is not None:
                samples = (
                    loader.dataset[indices] if is_single else [loader.dataset[i] for i in indices]
                )
            else:
                if self._stream is None:
                    batches = in_batches(loader.dataset, loader.batch_size or 1, loader.drop_last)
                    self._stream = iter(loader.dataset) if is_single else batches
                samples = next(self._stream, workers.END)
            if samples is workers.END or (is_single and loader.collate_fn is None):
                return samples
            return (loader.collate_fn or default_collate_fn)(samples)


class DataLoader:
    """Yields batches of tensors. With ``batch_size=None`` each sample is already a batch.

    With `num_workers`, processes make the batches ahead of time, in the same order. They start
    anew for each pass, unless they are `persistent_workers`. As in Paddle, macOS and Windows have
    none. The arguments about buffers and memory are hints, and are not used.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Tensor] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream and (shuffle or batch_sampler is not None):
            raise ValueError("An IterableDataset can be neither shuffled nor sampled.")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("With a batch_sampler, leave out batch_size, shuffle and drop_last.")
        if batch_size is None and shuffle:
            raise ValueError("Shuffling needs a batch_size.")
        if min(num_workers, timeout) < 0 or prefetch_factor < 1 or batch_size == 0:
            raise ValueError(
                "batch_size and prefetch_factor must be positive, and no number negative."
            )
        if not return_list and feed_list is None and not recorder.in_dynamic_mode():
            raise ValueError("return_list=False needs a feed_list, which names the fields.")
        if batch_sampler is None and batch_size is not None and not self._is_stream:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        if num_workers and not workers.CAN_FORK:
            warnings.warn(
                "A DataLoader has no worker processes on macOS or Windows, so this one makes its "
                "batches in the main process. Pass num_workers=0 to silence this.",
                stacklevel=2,
            )
            num_workers = 0
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self._names = None if return_list or feed_list is None else [x.name for x in feed_list]
        self._place = places[0] if isinstance(places, (list, tuple)) else places
        self._workers = workers.Workers(
            prefetch_factor, worker_init_fn, timeout, persistent_workers
        )

    def __len__(self) -> int:
        if self._is_stream:
            raise NoLengthError("A loader of an IterableDataset has no length.")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._is_stream:
            tasks: Iterator[Any] = itertools.repeat(None)
        else:
            tasks = iter(range(len(self)) if self.batch_sampler is None else self.batch_sampler)
        if self.num_workers:
            new_fetch = functools.partial(_Fetcher, self)
            batches = self._workers.batches(new_fetch, tasks, self.dataset, self.num_workers)
        else:
            fetch = _Fetcher(self)
            # A generator, unlike map(), does not take a dataset's StopIteration for its own end.
            made = (fetch(task) for task in tasks)
            batches = itertools.takewhile(lambda batch: batch is not workers.END, made)
        for batch in batches:
            # In static mode too, a batch holds data.
            with ModeContext("recorder", None):
                batch = _as_tensors(batch, self._place)
            yield batch if self._names is None else [dict(zip(self._names, batch))]

    __call__ = __iter__
