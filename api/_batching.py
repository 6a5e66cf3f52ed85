"""Batches from a reader, which is what Paddle's older programs call a generator function."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from oarlock.io.samplers import in_batches

_Sample = TypeVar("_Sample")


def batch(
    reader: Callable[[], Iterable[_Sample]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[_Sample]]]:
    """Return a reader of lists of `batch_size` of the samples that ``reader()`` yields."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be positive, but is {batch_size}.")
    return lambda: in_batches(reader(), batch_size, drop_last)
