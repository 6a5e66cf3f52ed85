"""Strided views, which make reshape, transpose, broadcast, slice and windows free."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.ir.dtypes import DType, int64, real_dtype

Ints = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Buffer:
    """A block of memory."""

    nbytes: int
    base: int | None = None  # For a temporary, the memory plan sets this and `offset`.
    offset: int = 0
    home: tuple[Buffer, int] | None = None  # The buffer that this is a part of, and where in it.

    def root(self) -> tuple[Buffer, int]:
        """Return the outermost buffer that this is a part of, and where in it."""
        buffer, offset = self, 0
        while buffer.home is not None:
            buffer, within = buffer.home
            offset += within
        return buffer, offset


class Fill(NamedTuple):
    """Stands for memory that holds one value everywhere."""

    bits: bytes


class Iota:
    """Stands for int64 memory in which each element holds its own position."""


class View(NamedTuple):
    """A tensor as ``source[offset + sum(position * strides)]``, counted in elements."""

    source: Buffer | Fill | Iota
    dtype: DType
    shape: Ints
    strides: Ints
    offset: int = 0

    @property
    def buffer(self) -> Buffer:
        """The source, which must be real memory."""
        assert isinstance(self.source, Buffer)
        return self.source

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def order(self) -> Ints:
        """The axes from the slowest to the fastest. Those that do not move keep their places."""
        moving = [axis for axis, step in enumerate(self.strides) if step and self.shape[axis] > 1]
        by_stride = iter(sorted(moving, key=lambda axis: -abs(self.strides[axis])))
        return tuple(next(by_stride) if axis in moving else axis for axis in range(len(self.shape)))

    @property
    def is_dense(self) -> bool:
        """Whether it covers a range of memory, once and with positive strides."""
        return self.has_strides(dense_strides(self.shape, self.order))

    @property
    def is_whole(self) -> bool:
        """Whether it covers a whole buffer, once and with positive strides."""
        nbytes = self.size * self.dtype.itemsize
        return isinstance(self.source, Buffer) and self.source.nbytes == nbytes and self.is_dense

    def has_strides(self, strides: Ints) -> bool:
        """Return whether these strides give the same elements."""
        return all(a == b or size == 1 for a, b, size in zip(self.strides, strides, self.shape))

    def transpose(self, axes: Sequence[int]) -> View:
        """Return the view with its axes in this order."""
        shape, strides = (tuple(items[a] for a in axes) for items in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def broadcast(self, shape: Ints) -> View:
        """Return the view repeated to `shape`."""
        kept = tuple(step if size > 1 else 0 for size, step in zip(self.shape, self.strides))
        strides = (0,) * (len(shape) - len(kept)) + kept
        return View(self.source, self.dtype, shape, strides, self.offset)

    def slice(self, starts: Sequence[int], steps: Sequence[int], shape: Ints) -> View:
        """Return ``self[starts + position * steps]``."""
        offset = self.offset + sum(start * stride for start, stride in zip(starts, self.strides))
        strides = tuple(step * stride for step, stride in zip(steps, self.strides))
        return View(self.source, self.dtype, shape, strides, offset)

    def narrow(self, axis: int, start: int, size: int) -> View:
        """Return `size` positions of one axis."""
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def windows(self, shape: Ints, strides: Ints, dilations: Ints) -> View:
        """Return the windows over the last axes, which have `shape`."""
        lead = len(self.shape) - len(strides)
        between = tuple(a * b for a, b in zip(self.strides[lead:], strides))
        within = tuple(a * b for a, b in zip(self.strides[lead:], dilations))
        return self._replace(shape=shape, strides=self.strides[:lead] + between + within)

    def reshape(self, shape: Ints) -> View | None:
        """Return the view in another shape, or None if no strides give it."""
        runs = [(size, step) for size, step in zip(self.shape, self.strides) if size > 1]
        strides = []
        left, step = 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = runs.pop()
            while left % size:
                if not runs or runs[-1][1] != left * step:
                    return None
                left *= runs.pop()[0]
            strides.append(step)
            left, step = left // size, step * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))

    def as_pairs(self) -> View:
        """Return a complex view as a real one, with a last axis of two."""
        strides = (*(2 * step for step in self.strides), 1)
        return View(self.source, real_dtype(self.dtype), (*self.shape, 2), strides, 2 * self.offset)


def dense_strides(shape: Ints, order: Sequence[int] | None = None) -> Ints:
    """Return the strides that pack `shape` with its axes in `order`, row-major by default."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def filled(bits: bytes, dtype: DType, shape: Ints) -> View:
    """Return a view that holds one value."""
    return View(Fill(bits), dtype, shape, (0,) * len(shape))


def zeros(dtype: DType, shape: Ints) -> View:
    """Return a view that holds zeros."""
    return filled(bytes(dtype.itemsize), dtype, shape)


def positions(shape: Ints, strides: Ints, offset: int = 0) -> View:
    """Return the int64 view that holds ``offset + sum(position * strides)``."""
    return View(Iota(), int64, shape, strides, offset)
