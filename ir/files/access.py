"""Writing a file without losing the old one, and reporting a bad one."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]

# How deeply containers, and size expressions, may nest in a file.
MOST_NESTING = 100
# A save looks for the drafts of killed processes, but must stay quick in a huge folder.
_MOST_ENTRIES_SEARCHED = 4096
_STALE_SECONDS = 3600


class FileFormatError(ValueError):
    """A file is truncated, corrupt, of another format, or from a newer version."""


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever a file's content causes inside the block into a `FileFormatError`."""
    try:
        yield
    except FileFormatError as error:
        raise FileFormatError(f"Cannot load {name}: {error}") from None
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        raise FileFormatError(f"Cannot load {name}: it is corrupt ({cause}).") from error


def require(holds: object, cause: str) -> None:
    """Refuse the file that is being read, for this cause, unless something holds."""
    if not holds:
        raise FileFormatError(cause)


def typed(item: object, *kinds: type) -> Any:
    """Return an item of a file, which must be of one of these very types."""
    if type(item) not in kinds:
        raise TypeError(f"expected {kinds[0].__name__}, found {type(item).__name__}")
    return item


class NoSuchFileError(FileNotFoundError, ValueError):
    """There is nothing to load. Paddle raises `ValueError`, and Python `FileNotFoundError`."""


def open_existing(path: FilePath) -> BinaryIO:
    """Open a file for reading."""
    if not os.path.exists(path) or os.path.isdir(path):
        raise NoSuchFileError(f"Cannot load {os.fspath(path)}: there is no such file.")
    return open(path, "rb")


def file_name(path: FilePath, suffix: str = "") -> str:
    """Return `path` as text, with `suffix` added unless it is there."""
    text = os.fspath(path)
    if not os.path.basename(text):
        raise ValueError(f"The path {text!r} names no file. Give one such as 'folder/model'.")
    return text.removesuffix(suffix) + suffix


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is complete and on the disk."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device has no content to lose, and must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(file_name(path))
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    if os.path.exists(target):
        # Renaming asks only for the folder's permission, and would defeat write protection.
        open(target, "ab").close()
    _remove_abandoned_drafts(folder)
    draft = os.path.join(folder, f"{_own_prefix()}{secrets.token_hex(8)}.tmp")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove, draft)
        with open(draft, "xb") as file:
            if sys.platform != "win32":
                # The lock says that the writer lives, and must outlast `file`.
                cleanup.callback(os.close, holder := os.dup(file.fileno()))
                with contextlib.suppress(OSError):
                    fcntl.flock(holder, fcntl.LOCK_EX)
            with contextlib.suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def _own_prefix() -> str:
    return f".oarlock-{zlib.crc32(platform.node().encode()):08x}-"


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)


def _remove_abandoned_drafts(folder: str) -> None:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in itertools.islice(entries, _MOST_ENTRIES_SEARCHED):
            if entry.name.startswith(".oarlock-") and entry.name.endswith(".tmp"):
                with contextlib.suppress(OSError):
                    _remove_if_abandoned(entry)


def _remove_if_abandoned(draft: os.DirEntry[str]) -> None:
    status = draft.stat()
    # An empty draft may not have its lock yet, and another host's lock may not show here.
    lock_tells = status.st_size > 0 and draft.name.startswith(_own_prefix())
    if not draft.is_file() or not (lock_tells or time.time() - status.st_mtime > _STALE_SECONDS):
        return
    if sys.platform != "win32":  # There a file that is open cannot be removed.
        with open(draft, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.remove(draft)


PADDLE_PROGRAM = (
    "it is a PaddlePaddle program. Read it with jit.load(), as a .json or a .pdmodel that has its "
    ".pdiparams beside it."
)


def recognise(head: bytes) -> str | None:
    """Return what to tell a user whose file starts with `head`, if it is of a known other kind."""
    if not head:
        return "it is empty."
    if head.startswith(b'{"base_code"') or (head.startswith(b"\n") and b"\x08\x00\x10\xff" in head):
        return PADDLE_PROGRAM
    if head.startswith(b"PK\x03\x04"):
        return "it is a zip archive, as PyTorch and NumPy write. Convert it to .safetensors."
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Fetch the real file with `git lfs pull`."
    if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "it is a web page. Download the file again."
    return None
