"""Shapes, and changing them: reshaping, reordering, repeating and slicing."""

from __future__ import annotations

import builtins
import itertools
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from oarlock.eager.core import basic, conversion, numbers, views
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.modes import mode
from oarlock.eager.core.operands import as_axes, as_axis, as_shape, as_size
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.helpers import Axes, ShapeLike, as_ints, loose_sizes, replaced
from oarlock.ir import dtypes, primitives as p, shape_rules, sizes
from oarlock.ir.dtypes import DType, DTypeLike
from oarlock.ir.graph import TensorType
from oarlock.ir.sizes import Shape, Size, differ, show_shape, size_max, size_min

__tracer_trusts__ = True
__all__ = [
    "as_strided", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shape", "broadcast_shapes",
    "broadcast_tensors", "broadcast_to", "crop", "expand", "expand_as", "flatten", "flip",
    "matrix_transpose", "moveaxis", "narrow", "numel", "permute", "rank", "ravel", "reshape",
    "reverse", "roll", "rot90", "shape", "slice", "squeeze", "strided_slice", "swapaxes",
    "swapdims", "t", "tile", "transpose", "unflatten", "unfold", "unsqueeze", "view", "view_as",
]  # fmt: skip


def shape(input: Tensor) -> Tensor:
    """Return the shape as an int64 vector."""
    return conversion.as_tensor(list(input.shape), input._device, dtypes.int64)


def rank(input: Tensor) -> Tensor:
    """Return the number of axes as a 0-d int32 tensor."""
    return basic.full((), input.ndim, dtypes.int32, input._device)


def numel(x: Tensor, name: str | None = None) -> Tensor:
    """Return the number of elements as a 0-d int64 tensor."""
    return basic.full((), sizes.numel(x.sizes), dtypes.int64, x._device)


def broadcast_shapes(*shapes: ShapeLike) -> list[Any]:
    """Return the shape that `shapes` broadcast to. A size of -1 is one that is not known."""
    given = [*map(as_shape, shapes)]
    common = shape_rules.broadcast_shapes(*(tuple(1 if n == -1 else n for n in s) for s in given))
    unknown = {axis for s in given for axis, n in enumerate(s, len(common) - len(s)) if n == -1}
    return [-1 if n == 1 and i in unknown else numbers.show_size(n) for i, n in enumerate(common)]


def broadcast_shape(x_shape: ShapeLike, y_shape: ShapeLike) -> list[Any]:
    """Return the shape that two shapes broadcast to."""
    return broadcast_shapes(x_shape, y_shape)


def _inferred(wanted: Shape, count: Size) -> Shape:
    if -1 not in wanted:
        return wanted
    axis = wanted.index(-1)
    rest = replaced(wanted, axis)
    known = sizes.numel(rest)
    if -1 in rest or known == 0 or differ(count % known, 0):
        raise ValueError(
            f"Cannot reshape {count} elements to {show_shape(wanted)}. "
            "One size may be -1, and the product of the others must divide the count."
        )
    return replaced(wanted, axis, count // known)


@loose_sizes(1)
def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return a view of another shape, in which -1 is inferred and 0 keeps that axis's size."""
    wanted = as_shape(shape if mode.recorder is None else _resolved(x, shape))
    count = sizes.numel(x.sizes)
    if 0 in wanted and (count != 0 or -1 in wanted):
        wanted = tuple(x.sizes[i] if n == 0 and i < x.ndim else n for i, n in enumerate(wanted))
    return basic.reshape(x, _inferred(wanted, count))


def _resolved(x: Tensor, shape: Any) -> Any:
    """Return `shape` with what 0 and -1 stand for in its entries that only the graph knows."""
    given = (
        list(shape)
        if isinstance(shape, (list, tuple)) or getattr(shape, "ndim", 0) > 0
        else [shape]
    )
    is_late = [isinstance(n, (Tensor, numbers.GraphNumber)) for n in given]
    if not any(is_late):
        return shape

    def as_number(n: object) -> Tensor:
        n = numbers.show_size(n) if isinstance(n, sizes.Dim) else n
        return basic.reshape(conversion.as_tensor(n, x._device).astype("int64"), (1,))

    wanted, count = apply(p.concat, *map(as_number, given), axis=0), as_number(sizes.numel(x.sizes))
    own = apply(p.concat, *map(as_number, (*x.sizes, *[0] * len(given))[: len(given)]), axis=0)
    is_free = wanted == -1
    wanted = apply(p.where, (wanted == 0) & ((count != 0) | is_free.any()), own, wanted)
    wanted = apply(p.where, is_free, count // abs(wanted).prod(), wanted)
    return [wanted[i] if late else n for i, (n, late) in enumerate(zip(given, is_late))]


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """Return a view with the axes from `start_axis` to `stop_axis`, both included, merged."""
    start, stop = as_axis(start_axis, x.ndim), as_axis(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_axis {start_axis} must not come after stop_axis {stop_axis}.")
    return basic.reshape(x, (*x.sizes[:start], sizes.numel(x.sizes[start:stop]), *x.sizes[stop:]))


def ravel(input: Tensor) -> Tensor:
    """Return a view with one axis."""
    return flatten(input)


def unflatten(x: Tensor, axis: int, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return a view with one axis split into several."""
    axis = as_axis(axis, x.ndim)
    return basic.reshape(x, replaced(x.sizes, axis, *_inferred(as_shape(shape), x.sizes[axis])))


def squeeze(x: Tensor, axis: Axes | None = None, name: str | None = None) -> Tensor:
    """Return a view without those of the given axes that have size 1."""
    named = [as_axis(i, x.ndim) for i in as_ints(() if axis is None else axis)]
    gone = (
        [i for i in named or range(x.ndim) if _is_squeezed(x.sizes[i], is_named=bool(named))]
        if x.ndim
        else []
    )
    return basic.reshape(x, [n for i, n in enumerate(x.sizes) if i not in gone])


def _is_squeezed(size: sizes.Size, *, is_named: bool) -> bool:
    """Return whether a size is 1. A rank must be known, so for an unknown size, guess and check."""
    recorder = mode.recorder
    if (
        not isinstance(size, sizes.Dim)
        or sizes.is_decidable(size)
        or not recorder
        or recorder.is_program
    ):
        return size == 1
    is_one = is_named if recorder.likely(size) is None else recorder.likely(size) == 1
    message = (
        f"squeeze() was recorded for an axis whose size is {'1' if is_one else 'not 1'}. "
        "Name the axes that it should remove, or give that axis a fixed size."
    )
    numbers.assume((numbers.show_size(size) == 1) == is_one, ValueError, message)
    return is_one


def unsqueeze(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """Return a view with axes of size 1 inserted, one after the other."""
    new = list(x.sizes)
    for position in as_ints(axis):
        new.insert(as_axis(position, len(new) + 1), 1)
    return basic.reshape(x, new)


def _with_axes(inputs: Sequence[ArrayLike], missing: Sequence[Sequence[int]]) -> Any:
    tensors = [conversion.as_tensor(x) for x in inputs]
    results = [unsqueeze(x, missing[x.ndim] if x.ndim < len(missing) else ()) for x in tensors]
    return results[0] if len(results) == 1 else results


def atleast_1d(*inputs: ArrayLike, name: str | None = None) -> Any:
    """Return each input with at least one axis; a list if there are several."""
    return _with_axes(inputs, [[0]])


def atleast_2d(*inputs: ArrayLike, name: str | None = None) -> Any:
    """Return each input with at least two axes; a list if there are several."""
    return _with_axes(inputs, [[0, 1], [0]])


def atleast_3d(*inputs: ArrayLike, name: str | None = None) -> Any:
    """Return each input with at least three axes; a list if there are several."""
    return _with_axes(inputs, [[0, 1, 2], [0, 2], [2]])


@loose_sizes(1)
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Return a view with the axes in this order."""
    return basic.transpose(input, [as_axis(axis, input.ndim) for axis in as_ints(dims)])


def transpose(
    x: Tensor,
    perm: Any = None,
    name: str | int | None = None,
    *,
    dim0: int | None = None,
    dim1: int | None = None,
) -> Tensor:
    """Return a view with the axes in the order `perm`. Given two axes instead, swap them."""
    if perm is not None and (dim0 is not None or dim1 is not None):
        raise ValueError("Give perm, or dim0 and dim1, but not both.")
    if isinstance(name, int):
        dim0, dim1 = perm, name
    elif perm is not None:
        return permute(x, perm)
    order, a, b = list(range(max(x.ndim, 1))), as_axis(dim0, x.ndim), as_axis(dim1, x.ndim)
    order[a], order[b] = b, a
    return basic.transpose(x, order[: x.ndim])


swapaxes = swapdims = transpose


def t(input: Tensor, name: str | None = None) -> Tensor:
    """Return a view of a matrix with its axes swapped. Vectors stay as they are."""
    if input.ndim > 2:
        raise ValueError(f"t() takes at most 2 axes, not {input.ndim}. Use transpose().")
    return basic.transpose(input, range(input.ndim)[::-1])


def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """Return a view with the last two axes swapped."""
    return transpose(x, dim0=-2, dim1=-1)


def moveaxis(x: Tensor, source: Axes, destination: Axes, name: str | None = None) -> Tensor:
    """Return a view with the axes `source` at the positions `destination`."""
    old, new = ([as_axis(i, x.ndim) for i in as_ints(axes)] for axes in (source, destination))
    if not len(set(new)) == len(new) == len(old):
        raise ValueError("moveaxis needs one distinct destination for each source.")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for position, axis in sorted(zip(new, old)):
        order.insert(position, axis)
    return basic.transpose(x, order)


def flip(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """Return a copy with these axes reversed."""
    for i in as_ints(axis):
        x = basic.reverse(x, as_axis(i, x.ndim)) if x.ndim else x
    return basic.copy(x)


reverse = flip


def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1), name: str | None = None) -> Tensor:
    """Return a copy turned `k` quarters, from the first of `axes` towards the second."""
    if len(as_axes(axes, x.ndim)) != 2:
        raise ValueError(f"rot90 needs two axes, not {list(axes)}.")
    flipped = flip(x, [(), axes[1:], axes, axes[:1]][k % 4])
    return transpose(flipped, dim0=axes[0], dim1=axes[1]) if k % 2 else flipped


def roll(x: Tensor, shifts: ShapeLike, axis: Axes | None = None, name: str | None = None) -> Tensor:
    """Return a copy shifted along axes, with what leaves at one end entering at the other."""
    if axis is None:
        return basic.reshape(roll(flatten(x), shifts, 0), x.sizes)
    amounts, axes = as_shape(shifts), [as_axis(i, x.ndim) for i in as_ints(axis)]
    if len(amounts) != len(axes):
        raise ValueError(f"roll needs one shift for each axis: got {len(amounts)} for {len(axes)}.")
    for amount, i in zip(amounts, axes):
        tail = amount % size_max(x.sizes[i], 1) if x.sizes[i] != 0 else 0
        head = x.sizes[i] - tail
        x = apply(p.concat, basic.narrow(x, i, head, tail), basic.narrow(x, i, 0, head), axis=i)
    return basic.copy(x)


@loose_sizes(1)
def expand(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """Return `x` repeated to `shape`, in which -1 keeps a size."""
    if isinstance(shape, int):
        raise TypeError(f"shape must be a list, a tuple or a tensor, such as [{shape}].")
    wanted = as_shape(shape)
    extra = len(wanted) - x.ndim
    return basic.broadcast(
        x, [x.sizes[i - extra] if n == -1 and i >= extra else n for i, n in enumerate(wanted)]
    )


broadcast_to = expand


def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return `x` repeated to the shape of `y`."""
    return basic.broadcast(x, y.sizes)


def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Return the tensors repeated to their common shape."""
    common = shape_rules.broadcast_shapes(*(x.sizes for x in input))
    return [basic.broadcast(x, common) for x in input]


@loose_sizes(1)
def tile(x: Tensor, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
    """Return copies of `x` side by side, as many along each axis as `repeat_times` says."""
    times = as_shape(repeat_times)
    pairs = list(itertools.zip_longest(times[::-1], x.sizes[::-1], fillvalue=1))[::-1]
    spaced = basic.reshape(x, [n for _, size in pairs for n in (1, size)])
    tiled = basic.broadcast(spaced, [n for pair in pairs for n in pair])
    return basic.reshape(tiled, [count * size for count, size in pairs])


def strided_slice(
    x: Tensor,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: str | None = None,
) -> Tensor:
    """Return the view that ``start:end:stride`` gives along each of `axes`."""
    index = [builtins.slice(None)] * x.ndim
    for axis, *bounds in zip(axes, as_shape(starts), as_shape(ends), as_ints(strides), strict=True):
        index[as_axis(axis, x.ndim)] = builtins.slice(*bounds)
    return x[tuple(index)]


def slice(input: Tensor, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Tensor:
    """Return the view that ``start:end`` gives along each of `axes`."""
    return strided_slice(input, axes, starts, ends, [1] * len(axes))


def narrow(input: Tensor, dim: int, start: SupportsIndex, length: SupportsIndex) -> Tensor:
    """Return a view of `length` positions along one axis."""
    axis, first = as_axis(dim, input.ndim), as_size(start)
    return basic.narrow(input, axis, sizes.from_end(first, input.sizes[axis]), as_size(length))


def crop(
    x: Tensor,
    shape: ShapeLike | None = None,
    offsets: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return a copy of the box of `shape` at `offsets`. A size of -1 reaches to the end."""
    starts = (0,) * x.ndim if offsets is None else as_shape(offsets)
    wanted = (-1,) * x.ndim if shape is None else as_shape(shape)
    counts = tuple(
        size - start if n == -1 else n
        for n, size, start in zip(wanted, x.sizes, starts, strict=True)
    )
    return apply(p.slice_, x, starts=starts, steps=(1,) * x.ndim, shape=counts)


def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """Return a view of the windows along `axis`, with their elements on a new last axis."""
    axis, size, step = as_axis(axis, x.ndim), operator.index(size), operator.index(step)
    rows = moveaxis(x, axis, 0)
    geometry = {"window": (size,), "strides": (step,), "dilations": (1,)}
    message = f"A window of {size} does not fit in axis {axis}. Use a smaller one."
    numbers.assume(numbers.show_size(rows.sizes[0]) >= size, ValueError, message)
    (windows,) = shape_rules.infer(p.windows, [TensorType(rows.sizes[:1], x.dtype)], geometry)
    return moveaxis(views.lattice(rows, windows.shape, (0,), ((step,), (1,))), (0, 1), (axis, -1))


def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """Return a view of the elements `stride` apart, from `offset` bytes into the memory of `x`.

    As in Paddle, that memory starts with the tensor of which `x` is a view, if it is one.
    """
    wanted, moves, start = as_shape(shape), as_shape(stride), offset // x.dtype.itemsize
    memory = flatten(views.whole_storage(x))
    memory = memory if memory.dtype is x.dtype else views.reinterpreted(memory, x.dtype)
    spans = [(size - 1) * move for size, move in zip(wanted, moves, strict=True)]
    first = start + sum(size_min(span, 0) for span in spans)
    end = start + sum(size_max(span, 0) for span in spans) + 1
    if 0 not in wanted:
        # For its check, which a graph repeats once it knows the sizes.
        bounds = conversion.as_tensor([*map(numbers.show_size, (first, end - 1))], x._device)
        basic.checked_index(bounds, memory.sizes[0], wrap=False, what="position in memory")
    return views.lattice(memory, wanted, (start,), tuple((move,) for move in moves))


@loose_sizes(1)
def view(x: Tensor, shape_or_dtype: ShapeLike | DTypeLike, name: str | None = None) -> Tensor:
    """Return a view of another shape, or of the same bytes as another dtype."""
    if isinstance(shape_or_dtype, (DType, str, type, np.dtype)):
        return views.reinterpreted(x, dtypes.as_dtype(shape_or_dtype))
    return reshape(x, shape_or_dtype)


def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """Return a view with the shape of `other`."""
    return basic.reshape(x, other.sizes)
