"""Choosing the back end that compiles a graph, if this machine has one."""

from __future__ import annotations

import ctypes
import functools
import mmap
import platform
import sys
import warnings
from typing import Protocol

from oarlock.executor.devices import CPU, Device
from oarlock.executor.interpreter import Run
from oarlock.ir.errors import user_line
from oarlock.ir.graph import Graph


class Compiled(Protocol):
    """Generated code for a graph."""

    def bind(self, *sizes: int) -> Run:
        """Return what runs the graph for these values of its symbols. This compiles nothing."""


@functools.cache
def native_obstacle() -> str | None:
    """Return why generated code cannot run on this machine's CPU, or None if it can."""
    if sys.platform not in ("linux", "darwin"):
        return f"the native runtime needs Linux or macOS, and this is {platform.system()}"
    if platform.machine() not in ("x86_64", "aarch64", "arm64") or sys.maxsize < 2**32:
        return f"the native runtime needs a 64-bit x86 or Arm Python, not {platform.machine()}"
    if not _may_make_code():
        return "the system forbids this process to make memory executable"
    try:
        from oarlock.executor.cpu.runtime import runtime

        runtime()
    except (ImportError, OSError, RuntimeError) as error:
        return f"the native runtime could not be loaded ({str(error).strip()})"
    return None


def _may_make_code() -> bool:
    """Try what the linker does to a page of code, since it would abort the process if refused."""
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        size, rights = ctypes.c_size_t(len(page)), mmap.PROT_READ | mmap.PROT_EXEC
        return ctypes.CDLL(None).mprotect(start, size, rights) == 0


@functools.cache
def can_compile(device: Device) -> bool:
    """Return whether `compile_graph` works for this device. If it does not, warn once."""
    obstacle = native_obstacle() if device is CPU else None
    if obstacle:
        message = (
            f"Oarlock interprets its graphs here, because {obstacle}. The results are the same, "
            "but converting gains less speed. Set OARLOCK_COMPILE=never to silence this."
        )
        line = user_line()
        warnings.warn_explicit(message, RuntimeWarning, *(line[:2] if line else ("oarlock", 0)))
    return obstacle is None


def compile_graph(graph: Graph, device: Device, threads: int = 0) -> Compiled:
    """Compile a graph from `specialise.generalise`, under the assumptions that came with it."""
    if device is CPU:
        from oarlock.executor.cpu import CompiledGraph
        from oarlock.executor.cpu.threads import thread_count

        return CompiledGraph(graph, threads=min(threads, thread_count()))
    from oarlock.executor import cuda

    assert isinstance(device, cuda.Gpu)
    return cuda.CompiledGraph(graph, device)
