"""`vmap`, as far as nested arguments and axes go. `to_static` follows this code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import leaves, map_leaves, with_leaves
from oarlock.static.functional.vectorising import vectorise


def vmap(
    func: Callable[..., Any],
    in_dims: object = 0,
    out_dims: object = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that applies `func` to each row of its arguments, and stacks the results.

    `in_dims` gives the axis of the rows in each argument, or None for one that they share, as they
    do keyword arguments. `out_dims` does so for the results. Either may nest as far as those do.
    If `func` draws, `randomness` must say that the rows get the "same" numbers or "different" ones.
    `chunk_size` rows at a time take less memory than all.

    >>> from oarlock import dot, to_tensor
    >>> vmap(dot, (0, None))(to_tensor([[1.0, 2], [3, 4]]), to_tensor([1.0, 1])).tolist()
    [3.0, 7.0]
    """
    require_options(randomness, chunk_size)

    def mapped(*args: object, **kwargs: object) -> Any:
        given, axes = leaves(args), _axes(in_dims, args, "in_dims")
        tensors = [_rows_first(x, axis) for x, axis in zip(given, axes) if axis is not None]
        if not tensors:
            raise ValueError("vmap needs an argument to map: a tensor whose in_dims is not None.")

        def one_row(*rows: Tensor) -> tuple[tuple[Tensor, ...], Any]:
            result = func(*_with_rows(args, in_dims, iter(rows)), **kwargs)
            return tuple([y for y in leaves(result) if isinstance(y, Tensor)]), result

        stacked, result, are_batched = vectorise(one_row, tensors, randomness, chunk_size)
        found, placed = zip(stacked, are_batched), []
        for item, axis in zip(leaves(result), _axes(out_dims, result, "out_dims")):
            if isinstance(item, Tensor):
                placed.append(_rows_at(*next(found), axis))
            elif item is None or axis is None:
                placed.append(item)
            else:
                raise ValueError(
                    f"The function of vmap gave a {type(item).__name__}, which cannot be stacked. "
                    "Return a tensor, or give it None in out_dims."
                )
        return with_leaves(result, placed)

    return mapped


def require_options(randomness: str, chunk_size: int | None) -> None:
    """Raise unless `vmap` takes these."""
    if randomness not in ("error", "same", "different"):
        raise ValueError(f"randomness must be 'error', 'same' or 'different', not {randomness!r}.")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or at least 1, not {chunk_size}.")


def _axes(dims: object, tree: object, name: str) -> list[int | None]:
    """Return the axis of each leaf of `tree`. An entry of `dims` serves all the leaves below it."""
    if dims is None or isinstance(dims, int):
        return [dims] * len(leaves(tree))
    if isinstance(dims, dict) and isinstance(tree, dict) and set(dims) == set(tree):
        return [axis for key in tree for axis in _axes(dims[key], tree[key], name)]
    if isinstance(dims, (list, tuple)) and isinstance(tree, (list, tuple)):
        if len(dims) == len(tree):
            return [axis for pair in zip(dims, tree) for axis in _axes(*pair, name)]
    elif isinstance(dims, (list, tuple)) and len(dims) == 1 and isinstance(tree, Tensor):
        return _axes(dims[0], tree, name)
    raise ValueError(
        f"{name} has {dims!r} for {map_leaves(lambda x: type(x).__name__, tree)}. "
        "Give an axis, None, or one entry for each item."
    )


def _with_rows(args: tuple[object, ...], dims: object, rows: Iterator[Tensor]) -> list[object]:
    """Return the arguments of one row. One that the rows share stays the very same object."""
    found = []
    for position, item in enumerate(args):
        axes = _axes(dims[position] if isinstance(dims, (list, tuple)) else dims, item, "in_dims")
        parts = [x if axis is None else next(rows) for x, axis in zip(leaves(item), axes)]
        found.append(item if all(axis is None for axis in axes) else with_leaves(item, parts))
    return found


def _rows_first(x: object, axis: int) -> Tensor:
    if not isinstance(x, Tensor) or not -x.ndim <= axis < x.ndim:
        kind = f"tensor with {x.ndim} axes" if isinstance(x, Tensor) else type(x).__name__
        raise ValueError(
            f"vmap cannot map axis {axis} of a {kind}. "
            "Give None in in_dims for an argument that the rows share."
        )
    return x.moveaxis(axis, 0) if axis else x


def _rows_at(y: Tensor, is_batched: bool, axis: int | None) -> Tensor:
    if axis is not None:
        return y.moveaxis(0, axis) if axis else y
    if is_batched:
        raise ValueError("out_dims is None for a result that differs by row. Give it an axis.")
    return y[0]
