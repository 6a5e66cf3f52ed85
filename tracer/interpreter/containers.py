"""Lists, dicts, sets and deques, and iteration, whether the trace made them or found them."""

from __future__ import annotations

import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.eager.core import numbers
from oarlock.eager.core.tensor import Tensor
from oarlock.static.control_flow.structures import builtin_base
from oarlock.static.recording.slots import MISSING
from oarlock.tracer.interpreter import attributes, direct_calls, growing_lists, later, polyfills
from oarlock.tracer.state import trust
from oarlock.tracer.state.access import ITEMS
from oarlock.tracer.state.exceptions import (
    Raised,
)
from oarlock.tracer.state.later_values import Later
from oarlock.tracer.state.trace import Args, Kwargs, Trace

TYPES = (tuple, frozenset, dict, OrderedDict, defaultdict, *trust.SEQUENCES)

MUTATORS = frozenset(
    "append appendleft extend extendleft insert pop popleft clear reverse rotate add discard "
    "remove update difference_update intersection_update symmetric_difference_update "
    "__init__ __setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__ __ixor__".split()
)
_TAKE_ITERABLES = frozenset("extend extendleft __init__ __iadd__".split())
# These move items without looking at them.
_STRUCTURAL = MUTATORS | frozenset(
    "copy __copy__ keys values items __len__ __iter__ __reversed__ __getitem__ __add__ __mul__ "
    "__rmul__".split()
)


def iterate(trace: Trace, item: Any) -> Iterator[Any]:
    """Return a native iterator over the items as traced code sees them."""
    if isinstance(item, Later):
        return trace.born(later.items(trace, item))
    if method := attributes.user_method(trace, item, "__iter__"):
        item = trace.call(method, ())
    if attributes.user_method(trace, item, "__next__"):
        return trace.call_polyfill(polyfills.advance, item)
    if not hasattr(type(item), "__iter__") and attributes.user_method(trace, item, "__getitem__"):
        return trace.call_polyfill(polyfills.count_through, item)
    if trust.is_iterator(item):
        trace.iterators.append(item)
        return own_iterator(trace, item)
    if isinstance(item, trust.SEQUENCES) and (known := trace.guards.find(item)):
        return trace.born(trace.side_effects.items(known).iterate())
    if type(item) is np.ndarray and item.ndim and trace.is_outside(item):
        if trace.guards.is_changing(item):
            return trace.call_polyfill(polyfills.by_position, item)
    if isinstance(item, (np.ndarray, direct_calls.TensorRange)):
        item = direct_calls.plain(trace, item)
    elif not isinstance(item, Tensor) and hasattr(type(item), "__iter__"):
        item = item if isinstance(item, type) else trace.side_effects.contents(item)
    return trace.born(iter(item))


def own_iterator(trace: Trace, iterator: Iterator[object]) -> Iterator[object]:
    """Return `iterator`, if advancing it is something that need not be undone or repeated."""
    if known := trace.guards.find(iterator):
        raise trace.refusal(
            f"{known.path} is an iterator from outside, which a graph cannot advance.",
            "Take its item outside the function, and pass that in.",
        )
    is_older = len(trace.scopes) > 1 and not trace.scopes[-1].made(iterator)
    if is_older or id(iterator) in trace.overrun:
        raise trace.refusal("An iterator is advanced under a tensor's control.", "Use a list.")
    return iterator


def call_method(trace: Trace, name: str, owner: object, args: Args, kwargs: Kwargs) -> object:
    """Call a method, written in C, of one of `TYPES`."""
    if isinstance(owner, dict):
        return _dict_method(trace, name, owner, args, kwargs)
    if isinstance(owner, list) and not trace.is_outside(owner) and not kwargs:
        if (result := growing_lists.call_method(trace, name, owner, args)) is not MISSING:
            return result
    is_set = isinstance(owner, (set, frozenset))
    if name in ("sort", "remove", "index", "count", "__contains__") and not is_set:
        direct_calls.require_no_overrides(trace, owner, f"{name}()", *trust.WRITERS)
        return trace.call_polyfill(
            getattr(polyfills, f"sequence_{name.strip('_')}"), owner, *args, **kwargs
        )
    if is_set:
        args = tuple(direct_calls.as_key(trace, _listed(trace, name, x)) for x in args)
    elif name in _TAKE_ITERABLES and args:
        args = (list(iterate(trace, args[0])), *args[1:])
    elif name == "__add__" and isinstance(args[0], TYPES):
        args = (trace.side_effects.contents(args[0]),)
    elif name not in ("append", "appendleft") and name in _STRUCTURAL and args:
        args = (direct_calls.plain(trace, args[0]), *args[1:])
        if isinstance(args[0], slice) and name == "__setitem__":
            args = (args[0], list(iterate(trace, args[1])))

    known = trace.guards.find(owner)
    if known is not None and isinstance(owner, trust.SEQUENCES):
        items = trace.side_effects.items(known)
        if name == "__len__":
            return items.length()
        if name == "__getitem__" and isinstance(args[0], int):
            return direct_calls.call_native(items.item, args[0])
        if name in ("append", "add", "extend") and len(args) == 1:
            if items.add(args[0] if name == "extend" else list(args)):
                return None
    own = trace.side_effects.contents(owner)
    if name in MUTATORS:
        trace.side_effects.will_change(own)
    elif name not in _STRUCTURAL:
        hooks = direct_calls.COMPARERS
        hooks = (*hooks, "__repr__") if name == "__repr__" else hooks
        own, args = direct_calls.plain(trace, (own, args), hooks)
    base = type(own) if isinstance(own, numbers.Size) else builtin_base(own)
    result = direct_calls.call_native(getattr(base, name), own, *args, **kwargs)
    if result is own and name in MUTATORS:
        return owner
    is_item = name in ("pop", "popleft") or (
        name == "__getitem__" and not isinstance(args[0], slice)
    )
    return result if is_item else trace.born(result)


def _listed(trace: Trace, name: str, argument: object) -> object:
    takes_item = (
        name in ("add", "discard", "remove") or name.startswith("__") and name != "__init__"
    )
    return argument if takes_item else list(iterate(trace, argument))


def _dict_method(
    trace: Trace, name: str, owner: dict[object, object], args: Args, kwargs: Kwargs
) -> object:
    if name in ("__getitem__", "get", "__contains__", "__delitem__", "__setitem__"):
        return _entry_method(trace, name, owner, direct_calls.as_key(trace, args[0]), *args[1:])
    if name == "__init__" and isinstance(owner, defaultdict) and args:
        owner.default_factory, args = args[0], args[1:]
    name = "update" if name == "__init__" else name
    if name in ("copy", "__copy__", "__or__", "__ror__") and type(owner) not in TYPES:
        if builtin_base(owner) is not dict or name == "__or__":
            raise trace.refusal(f"{name}() makes another {type(owner).__name__}, in code in C.")
    if polyfill := getattr(polyfills, f"dict_{name.strip('_')}", None):
        # `OrderedDict` calls what a subclass overrides, and `dict` does not.
        if isinstance(owner, OrderedDict) and name in ("update", "__ior__"):
            polyfill = polyfills.ordered_update if name == "update" else polyfills.ordered_ior
        elif isinstance(owner, OrderedDict) and name != "move_to_end":
            direct_calls.require_no_overrides(
                trace, owner, f"{name}()", "__contains__", *trust.WRITERS
            )
        elif name in ("popitem", "clear", "move_to_end"):
            direct_calls.require_no_overrides(trace, owner, f"{name}()")
        return trace.call_polyfill(polyfill, owner, *args, **kwargs)
    known = trace.guards.find(owner)
    if name == "__len__" and known is not None:
        return trace.side_effects.entries(known).length()
    own = trace.side_effects.contents(owner)
    if name in ("copy", "__copy__"):
        copy = builtin_base(owner)()
        copy.update(builtin_base(own).items(own))
        if isinstance(owner, defaultdict):
            copy.default_factory = attributes.get_attribute(trace, owner, "default_factory")
        return trace.born(copy)
    if name not in _STRUCTURAL:
        own, args = direct_calls.plain(trace, (own, args), ("__eq__", "__hash__", "__repr__"))
    return trace.born(
        direct_calls.call_native(getattr(builtin_base(own), name), own, *args, **kwargs)
    )


def _entry_method(
    trace: Trace, name: str, owner: dict[Any, Any], key: object, content: object = None
) -> Any:
    direct_calls.call_native(hash, key)
    if name == "__setitem__":
        return trace.side_effects.set(owner, key, ITEMS, content)
    found = trace.side_effects.get(owner, key, ITEMS)
    if name == "__contains__":
        return found is not MISSING
    if found is not MISSING:
        return (
            trace.side_effects.set(owner, key, ITEMS, MISSING) if name == "__delitem__" else found
        )
    if name == "get":
        return content
    if name == "__getitem__" and hasattr(type(owner), "__missing__"):
        return trace.call(attributes.get_attribute(trace, owner, "__missing__"), (key,))
    raise Raised(KeyError(key))


def call_iterator_method(trace: Trace, name: str, iterator: Iterator[object], args: Args) -> object:
    """Call a method of a native iterator, or of a generator that the tracer runs."""
    own_iterator(trace, iterator)
    if name == "throw" and isinstance(iterator, types.GeneratorType):
        error = next((x for x in args if isinstance(x, BaseException)), None)
        args = (Raised(error or trace.call(args[0], ())),)
    try:
        return getattr(iterator, name)(*args)
    except StopIteration as stop:
        raise Raised(stop) from None


def new_container(trace: Trace, cls: Any, args: Args, kwargs: Kwargs) -> object:
    """Return ``cls(*args, **kwargs)`` for one of `TYPES`."""
    if cls in (tuple, frozenset):
        items = tuple(iterate(trace, *args)) if args else ()
        return items if cls is tuple else frozenset(direct_calls.as_key(trace, items))
    if cls is deque and (len(args) > 1 or "maxlen" in kwargs):
        limit = direct_calls.plain(trace, kwargs.get("maxlen", args[-1] if args else None))
        return trace.born(deque(iterate(trace, args[0]) if args else (), limit))
    container = trace.born(cls())
    if args or kwargs:
        call_method(trace, "__init__", container, args, kwargs)
    return container
