"""What a trace may leave open, and what earlier traces of its function have taught."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple


class Policy(NamedTuple):
    """The settings of one attempt to trace a call."""

    # The number or the size that each path held, or None once it has held another.
    seen: dict[str, Any]
    # The axes that `input_spec` leaves open, by the id of each argument.
    declared_axes: Mapping[int, Collection[int]] = {}
    # Whether outside views are taken with their places in their storage; see `NeedsExactViews`.
    exact_views: bool = False
    # Whether a loop over a changing count is one node. If not, the count is pinned.
    rolls_loops: bool = True
    # Whether changing axes and integers may be sizes. If not, each value has a trace of its own.
    has_symbols: bool = True
    # Whether one whole graph was asked for, so that even a `not_to_static` function is followed.
    wants_whole: bool = False
    # What has had a new value at each call. Needing that value splits the function.
    volatile: str | None = None

    def count_values(self, path: str, value: Hashable) -> int:
        """Return how many values the traces of this function saw at `path`, with this one."""
        values = self.seen.setdefault(path, set())
        values.add(value)
        return len(values)

    def has_changed(self, path: str, number: object, *, is_certain: bool = False) -> bool:
        """Return whether any trace of this function saw another number at `path`."""
        first = self.seen.setdefault(path, number)
        if is_certain or first is not number and first != number:
            self.seen[path] = None
        return self.seen[path] is None
