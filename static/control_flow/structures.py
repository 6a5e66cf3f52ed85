"""Taking a Python container or object apart, and building another like it, with no user's code."""

from __future__ import annotations

import types
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

__tracer_trusts__ = True

# The types, written in C, that hold nothing but their items and their attributes.
_CONTAINERS = (tuple, list, dict, OrderedDict, defaultdict, types.SimpleNamespace, object)
_IMMUTABLE_TYPE_FLAG = 1 << 8


def is_builtin_type(cls: type) -> bool:
    """Return whether nobody can change the attributes of `cls`."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE_FLAG)


def builtin_base(item: object) -> Any:
    """Return the nearest class of `item` that is written in C."""
    return next(cls for cls in type(item).__mro__ if is_builtin_type(cls))


def is_container(item: object) -> bool:
    """Return whether `contents_of` gives all that there is to `item`."""
    has_more = any(
        vars(cls).get("__slots__") or "__del__" in vars(cls) for cls in type(item).__mro__
    )
    return builtin_base(item) in _CONTAINERS and type(item) is not object and not has_more


def contents_of(item: Any) -> tuple[tuple[object, ...], list[object]]:
    """Return the keys and the contents of the items and attributes, running no user's code."""
    base = builtin_base(item)
    items = base.items(item) if isinstance(item, dict) else ()
    items = enumerate(base.__iter__(item)) if isinstance(item, (tuple, list)) else items
    parts = [((False, key), content) for key, content in items]
    parts += [((True, key), content) for key, content in getattr(item, "__dict__", {}).items()]
    if base is defaultdict:
        parts.append(((True, None), item.default_factory))
    return tuple(key for key, _ in parts), [content for _, content in parts]


def rebuild(template: object, keys: Sequence[Any], children: list[Any]) -> Any:
    """Return an object of the class of `template`, with these keys and contents as its own."""
    base = builtin_base(template)
    items = {key: child for (is_attribute, key), child in zip(keys, children) if not is_attribute}
    merged = base.__new__(type(template), *([items.values()] if base is tuple else []))
    if base is list:
        list.extend(merged, items.values())
    for (is_attribute, key), child in zip(keys, children):
        if is_attribute and key is None:
            merged.default_factory = child
        elif is_attribute:
            vars(merged)[key] = child
        elif isinstance(merged, dict):
            base.__setitem__(merged, key, child)
    return merged
