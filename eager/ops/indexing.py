"""``x[index]`` and ``x[index] = value``.

Integers, 0-d integer tensors and slices give a view. Other tensors, lists and masks then select
from it as in NumPy, and give a copy. As in Paddle, an integer never counts as one of those.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from oarlock.eager.core import basic, conversion, dispatch, numbers, operands, views
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.modes import mode
from oarlock.eager.core.tensor import Tensor, method
from oarlock.executor.devices import Array
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import locate, user_line
from oarlock.ir.shape_rules import broadcast_shapes
from oarlock.ir.sizes import (
    Dim,
    Size,
    ceil_div,
    differ,
    from_end,
    is_decidable,
    same_shape,
    show_shape,
    size_max,
    size_min,
)

__tracer_trusts__ = True


class _Selection(NamedTuple):
    """A view with the indexed axes in front, and the checked indices along them."""

    source: Tensor
    indices: list[Tensor]
    # Where the axes of the indices go in the result.
    position: int


def get_item(x: Tensor, index: object) -> Tensor:
    """Return ``x[index]``."""
    shape = x._type.shape
    if type(index) is int and shape and type(shape[0]) is int and -shape[0] <= index < shape[0]:
        # A loop over the first axis deserves a short way.
        return basic.reshape(basic.narrow(x, 0, index % shape[0], 1), shape[1:])
    part, pending = _apply_basic(x, index)
    source, indices, position = _select(part, pending)
    if not indices:
        return source
    if not any(entry.ndim for entry in pending.values()):
        return views.picked(source, indices)
    result = dispatch.apply(p.gather, source, *indices)
    count = result.ndim - (source.ndim - len(indices))
    return _swap_leading(result, count, position)


def set_item(x: Tensor, index: object, value: object) -> None:
    """Do ``x[index] = value``."""
    value = conversion.as_tensor(value, x._device, x.dtype)
    part, pending = _apply_basic(x, index)
    if len(pending) == 1 and all(size == 1 for size in value.sizes):
        ((axis, mask),) = pending.items()
        if mask.dtype is dtypes.bool_:
            # One value under a mask needs no sizes that depend on data.
            mask = basic.reshape(mask, mask.sizes + (1,) * (part.ndim - axis - mask.ndim))
            views.overwrite(part, dispatch.apply(p.where, mask, basic.reshape(value, ()), part))
            return
    source, indices, position = _select(part, pending)
    picked = broadcast_shapes(*(index.sizes for index in indices), what="an index")
    rest = source.sizes[len(indices) :]
    value = _fit(value, rest[:position] + picked + rest[position:])
    if indices:
        value = _swap_leading(value, position, len(picked))
        is_tracked = mode.grad_enabled and (source._history() or value._history())
        if mode.recorder is None and not is_tracked and isinstance(source._read(), np.ndarray):
            dispatch.common_device((source, value, *indices))
            source._storage.own()
            target, values, *positions = (cast(Array, x._read()) for x in (source, value, *indices))
            target[tuple(positions)] = values
            return
        value = dispatch.apply(p.scatter, source, value, *indices, combine="set")
    views.overwrite(source, value)


def _fit(value: Tensor, shape: tuple[Size, ...]) -> Tensor:
    extra = value.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in value.sizes[:extra]):
        value = basic.reshape(value, value.sizes[extra:])
    return value if same_shape(value.sizes, shape) else basic.broadcast(value, shape)


def _swap_leading(x: Tensor, first: int, second: int) -> Tensor:
    """Exchange the `first` leading axes with the `second` that follow them."""
    if not first or not second:
        return x
    both = first + second
    return basic.transpose(x, (*range(first, both), *range(first), *range(both, x.ndim)))


def _error(message: str) -> IndexError:
    return locate(IndexError(message), user_line())


def _entry(item: object, x: Tensor) -> Any:
    """Return one item of an index as None, ``...``, a slice, a size or a tensor."""
    if item is None or item is ... or type(item) in (int, slice, Dim):
        return item
    if numbers.number_kind(item) == "int" and not isinstance(item, numbers.GraphNumber):
        return operands.as_size(item)
    if not isinstance(item, (Tensor, list, tuple, range, np.ndarray)) and not numbers.number_kind(
        item
    ):
        raise _error(f"A tensor cannot be indexed by a {type(item).__name__}.")
    tensor = conversion.as_tensor(item, x._device)
    if tensor.dtype.kind in ("int", "bool"):
        return tensor
    if 0 not in tensor.sizes:
        raise _error(f"An index must hold integers or bools, not {tensor.dtype.name}.")
    return basic.cast(tensor, dtypes.int64)


def _axes_taken(entry: object) -> int:
    if isinstance(entry, Tensor) and entry.dtype is dtypes.bool_:
        return entry.ndim
    return 0 if entry is None or entry is ... else 1


def _apply_basic(x: Tensor, index: object) -> tuple[Tensor, dict[int, Tensor]]:
    """Return the view that integers, slices and None give, and the tensors left, by its axes."""
    entries = [_entry(item, x) for item in (index if isinstance(index, tuple) else (index,))]
    spare = x.ndim - sum(map(_axes_taken, entries))
    ellipses = [position for position, entry in enumerate(entries) if entry is ...]
    if len(ellipses) > 1:
        raise _error("An index can hold only one ellipsis.")
    if spare < 0:
        raise _error(f"There are too many indices for a tensor of shape {show_shape(x.sizes)}.")
    gap = ellipses[0] if ellipses else len(entries)
    entries[gap : gap + 1] = [slice(None)] * spare

    ranges: list[tuple[Size, int, Size]] = []
    shape: list[Size] = []
    pending: dict[int, Tensor] = {}
    for entry in entries:
        axis = len(ranges)
        if isinstance(entry, Tensor):
            sizes = x.sizes[axis : axis + _axes_taken(entry)]
            if entry.dtype is dtypes.bool_ and any(map(differ, sizes, entry.sizes)):
                raise _error(
                    f"A mask of shape {show_shape(entry.sizes)} does not fit the axes it selects "
                    f"from, of shape {show_shape(sizes)}."
                )
            # A 0-d mask selects from a new axis.
            pending[len(shape)] = entry if sizes else basic.reshape(entry, (1,))
            ranges += [(0, 1, size) for size in sizes]
            shape += sizes or (1,)
        elif entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            ranges.append(slice_range(entry, x.sizes[axis]))
            shape.append(ranges[-1][2])
        else:
            size = x.sizes[axis]
            if is_decidable(entry, size) and not -size <= entry < size:
                raise _error(f"Index {entry} is out of range for axis {axis}, of size {size}.")
            ranges.append((from_end(entry, size), 1, 1))
    starts, steps, counts = zip(*ranges) if ranges else ((), (), ())
    part = views.view(x, p.slice_, starts=starts, steps=steps, shape=counts)
    return part if same_shape(counts, tuple(shape)) else basic.reshape(part, shape), pending


def _clipped(position: Size, low: Size, high: Size) -> Size:
    """Return `position` within the bounds. A guard, where one can decide, keeps the size simple."""
    if is_decidable(position, low, high):
        return low if position < low else high if position > high else position
    return size_min(size_max(position, low), high)


def slice_range(entry: slice, size: Size) -> tuple[Size, int, Size]:
    """Return the start, the step and the count that a slice selects from an axis of `size`."""
    step = 1 if entry.step is None else operator.index(entry.step)
    start, stop = (
        None if end is None else operands.as_size(end) for end in (entry.start, entry.stop)
    )
    if step == 0:
        raise locate(ValueError("A slice's step cannot be zero."), user_line())
    if not any(isinstance(n, Dim) for n in (start, stop, size)):
        positions = range(size)[start:stop:step]
        return positions.start if positions else 0, step, len(positions)
    if start is None and stop is None and abs(step) == 1:
        return 0 if step == 1 else size - 1, step, size
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, last = (
        default if end is None else _clipped(from_end(end, size), low, high)
        for end, default in zip((start, stop), (low, high) if step > 0 else (high, low))
    )
    span = last - first if step > 0 else first - last
    count = ceil_div(span, abs(step))
    return first, step, max(count, 0) if is_decidable(count) else size_max(count, 0)


def _select(x: Tensor, pending: dict[int, Tensor]) -> _Selection:
    indices: dict[int, Tensor] = {}
    for axis, entry in pending.items():
        if entry.dtype is dtypes.bool_:
            indices.update(enumerate(basic.true_positions(entry), axis))
        else:
            indices[axis] = basic.checked_index(entry, x.sizes[axis])
    if not indices:
        return _Selection(x, [], 0)
    order = (*indices, *(axis for axis in range(x.ndim) if axis not in indices))
    source = x if order == tuple(range(x.ndim)) else basic.transpose(x, order)
    # A 0-d index acts as an integer, so it neither separates others nor counts as an axis.
    arrays = [axis for axis, index in indices.items() if index.ndim] or [0]
    is_adjacent = all(axis in indices for axis in range(arrays[0], arrays[-1]))
    position = sum(axis not in indices for axis in range(arrays[0])) if is_adjacent else 0
    return _Selection(source, list(indices.values()), position)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    return map(self.__getitem__, range(len(self)))


method(get_item, "__getitem__")
method(takes_changing_numbers(set_item), "__setitem__")
