"""How many threads to use, and starting them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
from pathlib import Path

from oarlock.executor.cpu.body import SCRATCH_BYTES, THREAD_BYTES
from oarlock.executor.cpu.pool import CONDITION_WORD, MAILBOX_WORDS, MUTEX_WORD, Mailbox, Pool
from oarlock.executor.cpu.runtime import runtime
from oarlock.executor.forking import after_fork
from oarlock.executor.mpi import ranks_on_this_host

# The longest of any processor's: Apple's.
CACHE_LINE = 128


@functools.cache
def thread_count() -> int:
    """Return ``OARLOCK_NUM_THREADS``, or else the number of cores that this process may use."""
    setting = os.environ.get("OARLOCK_NUM_THREADS", "")
    if setting:
        if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
            raise ValueError(f"OARLOCK_NUM_THREADS is {setting!r}. Set it to a number, 1 to 1024.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    installed = _performance_cores() or os.cpu_count() or 1
    # The ranks of an MPI job share the host's cores, unless the launcher has already divided them.
    quota = cpu_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")) or installed
    return max(min(cores or 1, min(installed, quota) // ranks_on_this_host()), 1)


def _performance_cores() -> int:
    """Return how many fast cores a Mac has, or else 0. Every step would wait for a slow one."""
    count = ctypes.c_int32(0)
    if sys.platform == "darwin":
        size, name = ctypes.c_size_t(ctypes.sizeof(count)), b"hw.perflevel0.logicalcpu"
        ctypes.CDLL(None).sysctlbyname(
            name, ctypes.byref(count), ctypes.byref(size), None, ctypes.c_size_t(0)
        )
    return count.value


def cpu_quota(mount: Path, membership: Path) -> int | None:
    """Return how many cores' worth of time the process's control group and its parents allow.

    `membership` lists the groups, as /proc/self/cgroup does.
    """
    quotas = []
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        # Version 2 names no controllers, and version 1 has a folder for each.
        is_unified = not controllers
        files = ["cpu.max"] if is_unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents) if is_unified or "cpu" in controllers.split(",") else ():
            folder = mount / group if is_unified else mount / "cpu" / group
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return min(quotas, default=None)


class ThreadPool:
    """The threads that all graphs share. They live until the process ends, asleep when idle."""

    def __init__(self) -> None:
        self.address = 0
        self.is_started = False
        self._starting = threading.Lock()
        after_fork(self._forget_threads)

    def _forget_threads(self) -> None:
        self.is_started = False
        self._starting = threading.Lock()

    def start(self) -> None:
        """Start the threads, unless this process has them already."""
        with self._starting:
            if self.is_started:
                return
            libc = ctypes.CDLL(None)
            libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
            threads, box_bytes = thread_count(), 8 * MAILBOX_WORDS
            pool_bytes = (threads + 1) * box_bytes
            if not self.address:
                # From C, so that it is still there while Python shuts down.
                memory = libc.malloc(pool_bytes + (threads - 1) * THREAD_BYTES + CACHE_LINE)
                if not memory:
                    raise MemoryError("There is no memory for the threads' scratch space.")
                self.address = memory + -memory % CACHE_LINE
            ctypes.memset(self.address, 0, pool_bytes)
            started = 1
            for number in range(1, threads):
                box = self.address + (number + 1) * box_bytes
                words = (ctypes.c_int64 * MAILBOX_WORDS).from_address(box)
                words[Mailbox.POOL] = self.address
                words[Mailbox.SCRATCH] = self.address + pool_bytes + (number - 1) * THREAD_BYTES
                ctypes.c_int64.from_address(words[Mailbox.SCRATCH] + SCRATCH_BYTES).value = number
                libc.pthread_mutex_init(ctypes.c_void_p(box + 8 * MUTEX_WORD), None)
                libc.pthread_cond_init(ctypes.c_void_p(box + 8 * CONDITION_WORD), None)
                handle, work = ctypes.c_void_p(), ctypes.c_void_p(runtime()["work"])
                if libc.pthread_create(ctypes.byref(handle), None, work, ctypes.c_void_p(box)):
                    break  # Fewer threads give the same results.
                started += 1
            ctypes.c_int64.from_address(self.address + 8 * Pool.THREADS).value = started
            self.is_started = True


POOL = ThreadPool()
