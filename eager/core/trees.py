"""Lists, tuples and dicts, nested to any depth. `to_static` follows this code."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from typing import Any


def listed(items: object) -> list[Any]:
    """Return None, one item, or a list or tuple of items, as a list."""
    return [] if items is None else list(items) if isinstance(items, (list, tuple)) else [items]


def map_structure(func: Callable[..., Any], *structure: object) -> Any:
    """Return the structure of the arguments, with `func` of their leaves at each place."""
    return map_leaves(func, *structure)


def map_leaves(
    convert: Callable[..., Any], *trees: Any, before: Any = None, after: Any = None
) -> Any:
    """Do `map_structure`. `before` may replace each part of the first tree as it is met, and
    `after` sees each new container.
    """
    first, others = trees[0] if before is None else before(trees[0]), trees[1:]
    if not isinstance(first, (dict, list, tuple)):
        return convert(first, *others)
    keys = _keys(first)
    for other in others:
        is_alike = isinstance(other, dict if isinstance(first, dict) else (list, tuple))
        if not is_alike or set(_keys(other)) != set(keys):
            raise ValueError("The structures differ. They must nest alike, with the same keys.")
    items = [
        map_leaves(convert, *[tree[key] for tree in (first, *others)], before=before, after=after)
        for key in keys
    ]
    if isinstance(first, dict):
        tree: Any = (OrderedDict if isinstance(first, OrderedDict) else dict)(zip(keys, items))
    else:
        tree = type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    return tree if after is None else after(tree)


def _keys(container: Collection[object]) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def flatten(nest: object) -> list[Any]:
    """Return the leaves, with those of a dict in the order of its sorted keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if not isinstance(nest, (list, tuple)):
        return [nest]
    return [leaf for item in nest for leaf in flatten(item)]


def leaves(nest: object) -> list[Any]:
    """Return the leaves, in the order in which `map_structure` meets them."""
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def with_leaves(nest: object, items: Iterable[object]) -> Any:
    """Return the structure of `nest`, with these in place of its `leaves`."""
    pending = iter(items)
    return map_leaves(lambda _: next(pending), nest)
