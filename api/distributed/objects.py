"""Collectives on Python objects, which travel pickled. They run eagerly."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from oarlock.distributed.groups import Group, position_of
from oarlock.eager.core.modes import forbid_tracing
from oarlock.executor.mpi import world


def _exchange(call: str, alone: Any, group: Group, *arguments: object) -> Any:
    """Return the result of a collective; in a group of one, a copy of `alone`."""
    forbid_tracing("A collective on Python objects")
    if group.nranks == 1:
        return copy.deepcopy(alone)
    return world.exchange_objects(call, group.id, *arguments)


def swap(items: list[Any], group: Group) -> list[Any]:
    """Send the i-th item to the i-th rank, and return what arrives from each."""
    return _exchange("alltoall", items, group, items)


def all_gather_object(object_list: list[Any], obj: object, group: Group | None = None) -> None:
    """Fill `object_list` with each rank's `obj`, in the order of the ranks."""
    group = group or Group(0)
    if group.is_member():
        object_list[:] = _exchange("allgather", [obj], group, obj)


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Give `object_list`, on every rank, the items that it has on rank `src`."""
    group = group or Group(0)
    if group.is_member():
        object_list[:] = _exchange(
            "bcast", object_list, group, object_list, position_of(src, group)
        )


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: Sequence[object] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Leave in the i-th rank's `out_object_list` only the i-th item that rank `src` lists."""
    group = group or Group(0)
    if group.is_member():
        root, items = position_of(src, group), in_object_list or []
        if root == group.rank and len(items) != group.nranks:
            raise ValueError(f"The list needs one object for each of the {group.nranks} ranks.")
        out_object_list[:] = [_exchange("scatter", items and items[0], group, items, root)]
