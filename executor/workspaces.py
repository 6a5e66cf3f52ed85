"""The working memory of calls. A device's graphs share it, so it follows the largest call."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple


class Workspace(NamedTuple):
    """The memory of one call."""

    address: int
    nbytes: int
    owner: object


class Workspaces:
    """A call takes one and adds it to `idle` afterwards. Calls at the same time get one each."""

    def __init__(self, allocate: Callable[[int], Workspace]) -> None:
        self._allocate = allocate
        self.idle: list[Workspace] = []

    def share_with(self, graph: object) -> None:
        """Let go of the memory when this graph is freed, since it may have been the largest."""
        weakref.finalize(graph, self.idle.clear).atexit = False

    def take(self, nbytes: int) -> Workspace:
        """Return a workspace of at least this size."""
        try:
            workspace = self.idle.pop()
        except IndexError:
            return self._allocate(nbytes)
        if workspace.nbytes >= nbytes:
            return workspace
        # Sizes often creep up, so grow by a good step.
        nbytes = max(nbytes, workspace.nbytes * 5 // 4)
        del workspace
        return self._allocate(nbytes)
