import os

import pytest

from oarlock.executor import disk_cache
from oarlock.executor.disk_cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_an_entry_is_built_once():
    assert [cached("key", lambda: b"first"), cached("key", lambda: b"second")] == [b"first"] * 2
    assert cached("other", lambda: b"second") == b"second"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(damage):
    cached("key", lambda: b"first")
    (path,) = disk_cache.folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("key", lambda: b"second") == b"second"


def test_a_folder_that_cannot_be_made_costs_only_time():
    disk_cache.folder().write_text("a file is in the way")
    assert cached("key", lambda: b"built") == b"built"


def test_the_oldest_entries_go(monkeypatch):
    for number in range(6):
        before = set(disk_cache.folder().glob("*"))
        cached(str(number), lambda: b"old")
        (path,) = set(disk_cache.folder().iterdir()) - before
        os.utime(path, (number, number))
    monkeypatch.setattr(disk_cache, "MOST_ENTRIES", 2)
    disk_cache.trim()
    assert [cached(key, lambda: b"new") for key in "543"] == [b"old", b"old", b"new"]


@pytest.mark.parametrize("fault", ["writable by all", "another's"])
def test_a_folder_that_others_control_is_not_used(fault, monkeypatch):
    cached("key", lambda: b"planted")
    if fault == "another's":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        disk_cache.folder().chmod(0o777)
    assert [cached(key, lambda: b"own") for key in ("key", "other")] == [b"own"] * 2
    assert len(os.listdir(disk_cache.folder())) == 1


def test_a_failed_write_leaves_no_draft(monkeypatch):
    def fail(*_):
        raise OSError

    monkeypatch.setattr(os, "replace", fail)
    assert cached("key", lambda: b"code") == b"code" and not os.listdir(disk_cache.folder())
