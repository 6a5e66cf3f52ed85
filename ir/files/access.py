"""Writing a file without losing the old one, and reporting a bad one."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

FilePath = str | os.PathLike[str]

# How deeply containers, and size expressions, may nest in a file.
MOST_NESTING = 100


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


def typed(item: Any, *kinds: type) -> Any:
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
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = os.path.join(os.path.dirname(target), f".oarlock-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


PADDLE_PROGRAM = (
    "it is a PaddlePaddle program, which Oarlock does not run. Build the model from its Python "
    "source, load its weights from a .pdparams file, and export it again with Oarlock."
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
