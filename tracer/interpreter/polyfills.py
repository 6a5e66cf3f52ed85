"""Polyfills: built-ins written in Python, which the tracer follows in place of those in C.

Following them guards what they read, and lets a tensor decide their branches.

Each does what the built-in, or the function of `itertools`, `functools` or `operator`, of its name
does. ``sequence_<name>`` and ``dict_<name>`` stand for methods, and are looked up by that name.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from typing import Any

_Function = Callable[..., Any]
_Dict = dict[Any, Any]

_NOTHING = object()


def any(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all(iterable: Iterable[Any]) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def sum(iterable: Iterable[Any], start: object = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def prod(iterable: Iterable[Any], *, start: object = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def _extreme(args: Sequence[Any], key: _Function | None, default: object, is_max: bool) -> Any:
    items = list(args[0] if len(args) == 1 else args)
    if not items:
        if default is _NOTHING:
            raise ValueError("max() or min() was given no items")
        return default
    best = items[0]
    best_rank = best if key is None else key(best)
    for item in items[1:]:
        rank = item if key is None else key(item)
        if rank > best_rank if is_max else rank < best_rank:
            best, best_rank = item, rank
    return best


def max(*args: object, key: _Function | None = None, default: object = _NOTHING) -> Any:
    return _extreme(args, key, default, True)


def min(*args: object, key: _Function | None = None, default: object = _NOTHING) -> Any:
    return _extreme(args, key, default, False)


def sorted_positions(ranks: list[Any], reverse: bool) -> list[int]:
    """Return the order that sorts `ranks`. The tracer calls this one directly."""
    return builtins.sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse)


def sorted(
    iterable: Iterable[Any], *, key: _Function | None = None, reverse: bool = False
) -> list[Any]:
    items = list(iterable)
    ranks = items if key is None else [key(item) for item in items]
    return [items[position] for position in sorted_positions(ranks, reverse)]


def map(function: _Function, *iterables: Iterable[Any]) -> Iterator[Any]:
    return (function(*items) for items in zip(*iterables))


def starmap(function: _Function, iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*items) for items in iterable)


def filter(function: _Function | None, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return from_iterable(iterables)


def from_iterable(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    """Do ``itertools.chain.from_iterable``."""
    return (item for iterable in iterables for item in iterable)


def accumulate(
    iterable: Iterable[Any], func: _Function | None = None, *, initial: object = None
) -> Iterator[Any]:
    total = _NOTHING
    for item in iterable if initial is None else chain([initial], iterable):
        total = item if total is _NOTHING else total + item if func is None else func(total, item)
        yield total


def itemgetter(*keys: object) -> _Function:
    return lambda item: item[keys[0]] if len(keys) == 1 else tuple(item[key] for key in keys)


def attrgetter(*paths: str) -> _Function:
    def get(item: object) -> Any:
        found = tuple(reduce(getattr, path.split("."), item) for path in paths)
        return found[0] if len(paths) == 1 else found

    return get


def cached_value(descriptor: Any, owner: Any) -> Any:
    """Do what `functools.cached_property` does at the first read."""
    value = owner.__dict__[descriptor.attrname] = descriptor.func(owner)
    return value


def reduce(function: _Function, iterable: Iterable[Any], initial: object = _NOTHING) -> Any:
    for item in iterable:
        initial = item if initial is _NOTHING else function(initial, item)
    if initial is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def advance(iterator: Iterator[Any]) -> Iterator[Any]:
    """Yield the items of an iterator whose ``__next__`` is Python code."""
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def count_through(sequence: Sequence[Any]) -> Iterator[Any]:
    """Yield the items of an object that has ``__getitem__`` but no ``__iter__``."""
    position = 0
    while True:
        try:
            item = sequence[position]
        except IndexError:
            return
        yield item
        position += 1


def by_position(sequence: Sequence[Any]) -> Iterator[Any]:
    """Yield the items by indexing, so that each is a line of the guards."""
    return (sequence[position] for position in range(len(sequence)))


def backwards(sequence: Sequence[Any]) -> Iterator[Any]:
    """Do what `reversed` does for an object that has no ``__reversed__``."""
    return (sequence[position] for position in range(len(sequence) - 1, -1, -1))


def sequence_contains(sequence: Iterable[object], wanted: object) -> bool:
    return any(item is wanted or item == wanted for item in sequence)


def sequence_count(sequence: Iterable[object], wanted: object) -> int:
    return len([item for item in sequence if item is wanted or item == wanted])


def sequence_index(
    sequence: Sequence[Any], wanted: object, start: int = 0, stop: int | None = None
) -> int:
    for position in range(len(sequence))[start:stop]:
        if sequence[position] is wanted or sequence[position] == wanted:
            return position
    raise ValueError("the item is not in the sequence")


def sequence_remove(sequence: MutableSequence[Any], wanted: object) -> None:
    del sequence[sequence_index(sequence, wanted)]


def sequence_sort(
    sequence: MutableSequence[Any], *, key: _Function | None = None, reverse: bool = False
) -> None:
    sequence[:] = sorted(sequence, key=key, reverse=reverse)


def dict_update(mapping: _Dict, other: Any = (), /, **named: Any) -> None:
    is_read_directly = isinstance(other, dict) and type(other).__iter__ is dict.__iter__
    for key, item in [*(dict.items(other) if is_read_directly else _pairs(other)), *named.items()]:
        dict.__setitem__(mapping, key, item)


def _pairs(other: Any) -> Any:
    return [(key, other[key]) for key in other.keys()] if hasattr(other, "keys") else other  # noqa: SIM118


def ordered_update(mapping: _Dict, other: object = (), /, **named: object) -> None:
    """Do ``OrderedDict.update``, which calls a subclass's own ``__setitem__``."""
    for key, item in [*_pairs(other), *named.items()]:
        mapping[key] = item


def ordered_ior(mapping: _Dict, other: object) -> _Dict:
    """Do ``|=`` on an `OrderedDict`."""
    ordered_update(mapping, other)
    return mapping


def dict_ior(mapping: _Dict, other: object) -> _Dict:
    dict_update(mapping, other)
    return mapping


def dict_or(mapping: _Dict, other: object) -> Any:
    return mapping.copy().__ior__(other) if isinstance(other, dict) else NotImplemented


def dict_setdefault(mapping: _Dict, key: object, default: object = None) -> Any:
    if not dict.__contains__(mapping, key):
        dict.__setitem__(mapping, key, default)
    return dict.__getitem__(mapping, key)


def dict_pop(mapping: _Dict, key: object, default: object = _NOTHING) -> Any:
    if not dict.__contains__(mapping, key):
        if default is _NOTHING:
            raise KeyError(key)
        return default
    item = dict.__getitem__(mapping, key)
    dict.__delitem__(mapping, key)
    return item


def dict_popitem(mapping: _Dict, last: bool = True) -> Any:
    if not mapping:
        raise KeyError("popitem(): dictionary is empty")
    key = list(mapping)[-1 if last else 0]
    return key, dict_pop(mapping, key)


def dict_clear(mapping: _Dict) -> None:
    for key in list(mapping):
        dict.__delitem__(mapping, key)


def dict_move_to_end(mapping: _Dict, key: object, last: bool = True) -> None:
    for moved in [key] if last else [other for other in mapping if other != key]:
        dict.__setitem__(mapping, moved, dict_pop(mapping, moved))


def dict_missing(mapping: Any, key: Any) -> Any:
    if mapping.default_factory is None:
        raise KeyError(key)
    item = mapping[key] = mapping.default_factory()
    return item
