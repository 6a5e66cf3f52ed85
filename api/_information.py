"""What ``oarlock info`` prints: everything that a report of a fault should mention."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform

import oarlock
from oarlock.device import cuda
from oarlock.executor import disk_cache
from oarlock.executor.compiler import native_obstacle
from oarlock.executor.cpu.machine import host
from oarlock.executor.cpu.threads import thread_count
from oarlock.executor.cuda.device import NoGpuError, count_gpus

_PACKAGES = "numpy llvmlite networkx scipy ml_dtypes opt_einsum safetensors onnx".split()
_VECTOR_FEATURES = ("sse", "avx", "fma", "f16c", "neon", "sve")


def report() -> str:
    """Return a line for each version, and for the processor, the threads, GPUs and the cache."""
    machine = host()
    features = [name[1:] for name in machine.features.split(",") if name.startswith("+")]
    rows = {
        "oarlock": oarlock.__version__,
        "python": f"{platform.python_version()} on {platform.platform()}",
        **{name: _version(name) for name in _PACKAGES},
        "cpu": f"{machine.cpu}, {8 * machine.vector_bytes}-bit vectors",
        "features": " ".join(name for name in features if name.startswith(_VECTOR_FEATURES)),
        "compiler": f"none: {obstacle}" if (obstacle := native_obstacle()) else "native",
        "threads": str(thread_count()),
        "gpu": _gpus(),
        "cache": _cache(),
    }
    return "\n".join(f"{name:12} {text}" for name, text in rows.items())


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _gpus() -> str:
    try:
        return ", ".join(cuda.get_device_name(index) for index in range(count_gpus())) or "none"
    except NoGpuError as error:
        return f"none: {' '.join(str(error).split())}"


def _cache() -> str:
    sizes: list[int] = []
    with contextlib.suppress(OSError), os.scandir(disk_cache.folder()) as entries:
        sizes.extend(entry.stat().st_size for entry in entries)
    return f"{disk_cache.folder()}, {len(sizes)} entries, {sum(sizes) / 2**20:.1f} MB"
