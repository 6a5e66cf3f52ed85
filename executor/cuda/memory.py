"""How much of a GPU's memory is in use, and the most that has been."""

from __future__ import annotations

from typing import Any

# CuPy's pool hands out multiples of this many bytes.
_GRAIN = 512


class Memory:
    """Watches CuPy's pool, which keeps no peaks. The GPU's context must be current."""

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self.most_allocated = self.most_reserved = 0
        self._at_most = 0  # What is in use if nothing has been freed since the pool was asked.

    def note(self, nbytes: int) -> None:
        """Take in an allocation. The pool is asked only if that may have made a new peak."""
        self._at_most += nbytes + -nbytes % _GRAIN
        if self._at_most > self.most_allocated:
            self.allocated()

    def allocated(self) -> int:
        """Return the bytes that arrays hold."""
        self._at_most = self._pool.used_bytes()
        self.most_allocated = max(self.most_allocated, self._at_most)
        return self._at_most

    def reserved(self) -> int:
        """Return those, and the bytes that are kept for reuse."""
        now = self._pool.total_bytes()
        self.most_reserved = max(self.most_reserved, now)
        return now

    def release(self) -> None:
        """Give back to the driver what is kept for reuse."""
        self.reserved()
        self._pool.free_all_blocks()
