"""Lists, tuples and dicts, nested to any depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["flatten", "map_structure"]


def listed(items: Any) -> list[Any]:
    """Return None, one item, or a list or tuple of items, as a list."""
    return [] if items is None else list(items) if isinstance(items, (list, tuple)) else [items]


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Return the structure of the arguments, with `func` of their leaves at each place."""
    first = structure[0]
    if isinstance(first, dict):
        return {key: map_structure(func, *[each[key] for each in structure]) for key in first}
    if not isinstance(first, (list, tuple)):
        return func(*structure)
    items = [map_structure(func, *parts) for parts in zip(*structure, strict=True)]
    return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)


def flatten(nest: Any) -> list[Any]:
    """Return the leaves, with those of a dict in the order of its sorted keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if not isinstance(nest, (list, tuple)):
        return [nest]
    return [leaf for item in nest for leaf in flatten(item)]
