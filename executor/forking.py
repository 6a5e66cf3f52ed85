"""Keeping locks and threads sound across ``fork``. Where there is none, these do nothing."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable


def fork_safe_lock() -> threading.Lock:
    """Return a lock that a fork waits for, so that no child starts with it held."""
    lock = threading.Lock()
    if hasattr(os, "fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each forked child."""
    if hasattr(os, "fork"):
        os.register_at_fork(after_in_child=reset)
