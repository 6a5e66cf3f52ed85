"""A bounded store of compiled code, shared by processes. Any trouble with it is only a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import time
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
        _require_own(path.parent.stat())
        with path.open("rb") as file:
            _require_own(os.fstat(file.fileno()))
            entry = file.read()
        if entry[:32] == _checksum(name, entry[32:]):
            with contextlib.suppress(OSError):
                path.touch()
            return entry[32:]
    content = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_own(path.parent.stat())
        # Renaming is atomic, so no reader sees half an entry.
        descriptor, draft = tempfile.mkstemp(".tmp", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, content) + content)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        # Listing the folder is slow, so about one write in sixteen does it.
        if name.startswith("0"):
            trim()
    return content


def _require_own(status: os.stat_result) -> None:
    """Raise unless only this user can write there: the entries are machine code, and will run."""
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError


def trim() -> None:
    """Remove the oldest entries until the rest are within the bounds."""
    entries = []
    for entry in os.scandir(folder()):
        with contextlib.suppress(OSError):
            status = entry.stat()
            # Only a kill leaves a draft for long.
            if entry.name.endswith(".tmp") and time.time() - status.st_mtime > 60:
                os.remove(entry.path)
            else:
                entries.append((status.st_mtime, status.st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            with contextlib.suppress(OSError):
                os.remove(path)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
