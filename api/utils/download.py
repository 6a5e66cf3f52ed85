"""Fetching a file once, with a checksum and a progress bar."""

from __future__ import annotations

import hashlib
import os
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

from oarlock.eager.publishing import publish

__all__ = ["get_path_from_url", "get_weights_path_from_url", "is_url", "md5file"]

# Paddle's own folder, so that what it has fetched is not fetched again.
WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
_ATTEMPTS, _PATIENCE_SECONDS, _CHUNK_BYTES = 3, 60, 2**20


def is_url(path: str) -> bool:
    """Return whether `path` is an HTTP address."""
    return path.startswith(("http://", "https://"))


def md5file(fname: str | os.PathLike[str]) -> str:
    """Return a file's MD5 sum, in hexadecimal."""
    digest = hashlib.md5(usedforsecurity=False)
    with open(fname, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """Return `get_path_from_url` in the folder of published weights."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str,
    root_dir: str | os.PathLike[str],
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """Return the path of the file at `url`, fetched into `root_dir` unless it is there and whole.

    With `decompress`, an archive is unpacked beside itself, and the path is that of its content.
    `method` names the program that Paddle would fetch with, and changes nothing.
    """
    if not is_url(url):
        raise ValueError(f"{url!r} is no address. It must start with http:// or https://.")
    path = Path(root_dir, Path(urllib.parse.urlsplit(url).path).name)
    if not (check_exist and path.is_file() and md5sum in (None, md5sum and md5file(path))):
        _fetch(url, path, md5sum)
    is_archive = decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path))
    return _decompress(str(path)) if is_archive else str(path)


def _fetch(url: str, path: Path, md5sum: str | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only a whole file gets the real name, so several processes may fetch at once.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        for _ in range(_ATTEMPTS):
            try:
                _copy(url, partial)
            except OSError as error:
                problem = str(error)
                if isinstance(error, urllib.error.HTTPError):  # It holds the open connection.
                    error.close()
                continue
            if md5sum is None or (found := md5file(partial)) == md5sum:
                os.replace(partial, path)
                return
            problem = f"its MD5 sum is {found}, not {md5sum}"
    raise RuntimeError(f"Cannot download {url}: {problem}. Fetch it another way, to {path}.")


def _copy(url: str, path: Path) -> None:
    from tqdm.auto import tqdm

    with urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as reply, path.open("wb") as file:
        size = reply.length
        with tqdm.wrapattr(reply, "read", size, desc=path.name) as source:
            shutil.copyfileobj(source, file, _CHUNK_BYTES)
    if size is not None and path.stat().st_size != size:
        raise OSError(f"it ended after {path.stat().st_size} of {size} bytes")


def _decompress(fname: str) -> str:
    """Unpack an archive. Return its one file or folder, or else a new folder that holds all."""
    path = Path(fname)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        content = Path(folder, path.stem if path.suffix else f"{path.name}_files")
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as archive:
                archive.extractall(content, filter="data")
        else:
            shutil.unpack_archive(path, content, "zip")
        tops = list(content.iterdir())
        source = tops[0] if len(tops) == 1 else content
        target = path.parent / source.name
        if source.is_dir() and target.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            os.replace(source, target)
    return str(target)


publish(__name__)
