"""Strided views, which make reshape, transpose, broadcast, slice and windows free.

A size or a stride may be an expression. Such a size is at least 1, and ``==`` compares expressions,
so ``size != 1`` means that an axis needs a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.ir.assumptions import estimate
from oarlock.ir.dtypes import DType, int64, real_dtype
from oarlock.ir.sizes import Shape, Size, exact_quotient, numel


@dataclass(eq=False, slots=True)
class Buffer:
    """A block of memory."""

    nbytes: Size
    base: int | None = None  # For a temporary, the memory plan sets this and `offset`.
    offset: Size = 0
    home: tuple[Buffer, Size] | None = None  # The buffer that this is a part of, and where in it.

    def root(self) -> tuple[Buffer, Size]:
        """Return the outermost buffer that this is a part of, and where in it."""
        buffer = self
        offset: Size = 0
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
    shape: Shape
    strides: Shape
    offset: Size = 0

    @property
    def buffer(self) -> Buffer:
        """The source, which must be real memory."""
        assert isinstance(self.source, Buffer)
        return self.source

    @property
    def size(self) -> Size:
        """The number of elements."""
        return numel(self.shape)

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from the slowest to the fastest. Those that do not move keep their places."""
        moving = [a for a, step in enumerate(self.strides) if step != 0 and self.shape[a] != 1]
        by_stride = iter(sorted(moving, key=lambda axis: -abs(estimate(self.strides[axis]))))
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

    def has_strides(self, strides: Shape) -> bool:
        """Return whether these strides give the same elements."""
        return all(a == b or size == 1 for a, b, size in zip(self.strides, strides, self.shape))

    def transpose(self, axes: Sequence[int]) -> View:
        """Return the view with its axes in this order."""
        shape, strides = (tuple(items[a] for a in axes) for items in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> View:
        """Return the view repeated to `shape`."""
        kept = tuple(step if size != 1 else 0 for size, step in zip(self.shape, self.strides))
        strides = (0,) * (len(shape) - len(kept)) + kept
        return View(self.source, self.dtype, shape, strides, self.offset)

    def slice(self, starts: Sequence[Size], steps: Sequence[Size], shape: Shape) -> View:
        """Return ``self[starts + position * steps]``."""
        offset = self.offset + sum(start * stride for start, stride in zip(starts, self.strides))
        strides = tuple(step * stride for step, stride in zip(steps, self.strides))
        return View(self.source, self.dtype, shape, strides, offset)

    def narrow(self, axis: int, start: Size, size: Size) -> View:
        """Return `size` positions of one axis."""
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def windows(self, shape: Shape, strides: Shape, dilations: Shape) -> View:
        """Return the windows over the last axes, which have `shape`."""
        lead = len(self.shape) - len(strides)
        between = tuple(a * b for a, b in zip(self.strides[lead:], strides))
        within = tuple(a * b for a, b in zip(self.strides[lead:], dilations))
        return self._replace(shape=shape, strides=self.strides[:lead] + between + within)

    def reshape(self, shape: Shape) -> View | None:
        """Return the view in another shape, or None if no strides give it."""
        runs = [(size, step) for size, step in zip(self.shape, self.strides) if size != 1]
        strides = []
        left: Size = 1
        step: Size = 0
        for size in reversed(shape):
            if left == 1 and size != 1 and runs:
                left, step = runs.pop()
            while (rest := exact_quotient(left, size)) is None:
                if not runs or runs[-1][1] != left * step:
                    # Two expressions for one count need not divide each other.
                    is_flat = self.has_strides(dense_strides(self.shape))
                    return (
                        self._replace(shape=shape, strides=dense_strides(shape))
                        if is_flat
                        else None
                    )
                left *= runs.pop()[0]
            strides.append(step)
            left, step = rest, step * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))

    def as_pairs(self) -> View:
        """Return a complex view as a real one, with a last axis of two."""
        strides = (*(2 * step for step in self.strides), 1)
        return View(self.source, real_dtype(self.dtype), (*self.shape, 2), strides, 2 * self.offset)


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Return the strides that pack `shape` with its axes in `order`, row-major by default."""
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def channels_last(rank: int) -> tuple[int, ...]:
    """Return the order of axes in which convolutions work."""
    return (0, *range(2, rank), 1)


def filled(bits: bytes, dtype: DType, shape: Shape) -> View:
    """Return a view that holds one value."""
    return View(Fill(bits), dtype, shape, (0,) * len(shape))


def zeros(dtype: DType, shape: Shape) -> View:
    """Return a view that holds zeros."""
    return filled(bytes(dtype.itemsize), dtype, shape)


def positions(shape: Shape, strides: Shape, offset: Size = 0) -> View:
    """Return the int64 view that holds ``offset + sum(position * strides)``."""
    return View(Iota(), int64, shape, strides, offset)
