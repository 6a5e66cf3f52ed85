"""A bounded store of compiled code, shared by processes. Any trouble with it is only a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

# The least recently used entries go when there is more than this.
MOST_BYTES = 256 * 2**20
MOST_ENTRIES = 2048


def folder() -> Path:
    """Return where the entries are."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "oarlock")


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """Return ``build()``, from the disk if it is there.

    `key` must hold all that the result depends on: the source, the compiler and the processor.
    """
    name = hashlib.sha256(key.encode()).hexdigest()
    path = folder() / name
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == _checksum(name, entry[32:]):
            with contextlib.suppress(OSError):
                path.touch()
            return entry[32:]
    content = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Renaming is atomic, so no reader sees half an entry.
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        draft.write_bytes(_checksum(name, content) + content)
        draft.replace(path)
        # Listing the folder is slow, so about one write in sixteen does it.
        if name.startswith("0"):
            trim()
    return content


def trim() -> None:
    """Remove the oldest entries until the rest are within the bounds."""
    entries = []
    for entry in os.scandir(folder()):
        with contextlib.suppress(OSError):
            status = entry.stat()
            entries.append((status.st_mtime, status.st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            with contextlib.suppress(OSError):
                os.remove(path)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
