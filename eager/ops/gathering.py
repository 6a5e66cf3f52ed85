"""Reading elements by index or by mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, overload

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.marks import takes_changing_numbers
from oarlock.eager.core.operands import Operand, as_axis, as_size
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import elementwise, joining, reduction, shapes
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.helpers import filler, replaced, take_rows
from oarlock.eager.ops.indices import as_index_vector, indices_along, split_coordinates
from oarlock.ir import dtypes, primitives as p, sizes

__tracer_trusts__ = True
__all__ = [
    "argwhere", "gather", "gather_nd", "index_sample", "index_select", "masked_select", "multiplex",
    "nonzero", "repeat_interleave", "shard_index", "take", "take_along_axis", "take_along_dim",
    "where",
]  # fmt: skip


@overload
def where(condition: Tensor, *, name: str | None = None) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, x: Operand, y: Operand, name: str | None = None) -> Tensor: ...
@takes_changing_numbers
def where(condition: Tensor, x: Operand = None, y: Operand = None, name: str | None = None) -> Any:
    """Return `x` where `condition` holds and `y` elsewhere; alone, the true coordinates."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where needs both x and y, or neither.")
    return select(condition, x, y)


@overload
def nonzero(x: Tensor, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(x: Tensor, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """Return the coordinates of the nonzero elements: one row each, or a vector for each axis."""
    found = basic.true_positions(basic.cast(x, dtypes.bool_))
    return tuple(found) if as_tuple else joining.stack(found, 1)[:, : x.ndim]


def argwhere(input: Tensor) -> Tensor:
    """Return the coordinates of the nonzero elements, one row each."""
    return nonzero(input)


def masked_select(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Return a vector of the elements where `mask` is true. The two broadcast."""
    x, mask = map(shapes.flatten, shapes.broadcast_tensors([x, mask]))
    return apply(p.gather, x, *basic.true_positions(mask))


def gather(x: Tensor, index: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Return the slices of `x` at the positions `index` along `axis`."""
    if isinstance(index, int) and isinstance(axis, Tensor):
        # PyTorch's form, which Paddle also takes: (input, dim, index).
        return take_along_axis(x, axis, index, broadcast=False)
    axis = as_axis(0 if axis is None else axis, x.ndim)
    return take_rows(x, basic.checked_index(as_index_vector(index), x.sizes[axis]), axis)


def index_select(x: Tensor, index: Any, axis: SupportsIndex = 0, name: str | None = None) -> Tensor:
    """Return the slices of `x` at the positions in the vector `index` along `axis`."""
    if isinstance(index, int) and isinstance(axis, Tensor):
        index, axis = axis, index
    axis, index = as_axis(axis, x.ndim), shapes.flatten(as_index_vector(index))
    return take_rows(x, basic.checked_index(index, x.sizes[axis], error=ValueError), axis)


def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """Return the slices of `x` at the coordinates that lie along the last axis of `index`."""
    source, indices = split_coordinates(x, index, ValueError)
    return apply(p.gather, source, *indices)


def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """Return, for each element of `indices`, the element of `arr` that it names along `axis`."""
    return apply(p.gather, arr, *indices_along(arr, indices, axis, broadcast))


take_along_dim = take_along_axis


def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """Return, for each row of the matrix `x`, its elements at that row of `index`."""
    return take_along_axis(x, index, 1)


def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """Return the elements of the flattened `x` at `index`, which `mode` may wrap or clip."""
    count = sizes.numel(x.sizes)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode != "raise":
        index = index % count if mode == "wrap" else elementwise.clip(index, 0, count - 1)
    return apply(p.gather, shapes.flatten(x), basic.checked_index(index, count, error=ValueError))


def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Return, for each row, that row of the input which `index` names."""
    choice = basic.checked_index(shapes.flatten(index), len(inputs), wrap=False, error=ValueError)
    rows = basic.checked_index(basic.iota(choice.sizes[0], index._device), inputs[0].sizes[0])
    return apply(p.gather, joining.stack(inputs), choice, rows)


def repeat_interleave(
    x: Tensor,
    repeats: SupportsIndex | Tensor,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Return `x` with each slice along `axis` repeated; `repeats` may give a count for each."""
    x, axis = (shapes.flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim))
    size = x.sizes[axis]
    if not isinstance(repeats, Tensor):
        count = as_size(repeats)
        total = size * count if output_size is None else output_size
        repeated = basic.broadcast(
            shapes.unsqueeze(x, axis + 1), replaced(x.sizes, axis, size, count)
        )
        return basic.reshape(repeated, replaced(x.sizes, axis, total))
    counts = basic.cast(basic.broadcast(repeats, (size,)), dtypes.int64)
    counts = basic.check(counts, counts >= 0, ValueError, "repeats cannot be negative.")
    whole = reduction.sum(counts)
    if output_size is not None:
        counts = basic.check(
            counts, whole == output_size, ValueError, "output_size must be the sum of repeats."
        )
    total = as_size(whole) if output_size is None else output_size
    # Mark where each run ends; the marks up to a position count the slices before its own.
    ends = basic.checked_index(apply(p.cumsum, counts, axis=0), total + 1)
    marks = apply(
        p.scatter, filler(counts, (total + 1,)), filler(counts, (size,), 1), ends, combine="add"
    )
    source = basic.narrow(apply(p.cumsum, marks, axis=0), 0, 0, total)
    return take_rows(x, basic.checked_index(source, size), axis)


def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Return each index relative to one shard, or `ignore_value` if it lies in another."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_id must lie in [0, {nshards}), but is {shard_id}.")
    index = basic.checked_index(input, index_num, wrap=False, error=ValueError)
    size = -(-index_num // nshards)
    return basic.cast(select(index // size == shard_id, index % size, ignore_value), input.dtype)
