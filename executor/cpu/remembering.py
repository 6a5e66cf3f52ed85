"""Keeping a whole compiled graph on the disk, so that a later process need not even lower it.

`disk_cache` alone saves LLVM's time, but is keyed by the code, which takes as long to write.
"""

from __future__ import annotations

import functools
import hashlib
import io
import json
import pickle
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from oarlock.executor.compiler import Compiled
from oarlock.executor.cpu.machine import host
from oarlock.executor.cpu.threads import thread_count
from oarlock.executor.disk_cache import cached
from oarlock.ir import primitives
from oarlock.ir.assumptions import Guard, as_test, typical
from oarlock.ir.files.graphs import GraphWriter
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import Dim

Guarded = tuple[list[Guard], Compiled]


def remembered(
    graph: Graph, sizes: Mapping[str, int], threads: int, compile_: Callable[[], Guarded]
) -> Guarded:
    """Return ``compile_()``, which compiles `graph` for an example of its sizes and some others."""
    built: list[Guarded] = []

    def build() -> bytes:
        built.append(compile_())
        _Pickler(file := io.BytesIO()).dump(built[0])
        return file.getvalue()

    key = f"{_compiler()} {threads} {thread_count()} {_digest(graph, sizes)}"
    # Examples that are tuned for alike share an entry, if they pass its guards.
    for example in ([n if n < 2 else typical(n) for n in sizes.values()], (*sizes.values(),)):
        entry = cached(f"{key} {example}", build)
        # Like the machine code in it, a pickle is read only if nobody else could have written it.
        guards, compiled = built[0] if built else pickle.loads(entry)
        if as_test(guards)(list(sizes.values())):
            break
    return guards, compiled


@functools.cache
def _compiler() -> str:
    """Return what the compiler's work depends on, its own source included."""
    digest = hashlib.sha256()
    for package in ("oarlock.ir", "oarlock.executor"):
        for path in sorted(Path(sys.modules[package].__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{digest.hexdigest()} {sys.version} {np.__version__} {llvmlite.__version__} {host()}"


def _digest(graph: Graph, sizes: Mapping[str, int]) -> str:
    writer = GraphWriter()
    described = writer.item((*map(Dim.of, sizes), *(value.type for value in graph.inputs), graph))
    digest = hashlib.sha256(json.dumps(described).encode())
    for array in writer.arrays.values():
        digest.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _primitive(name: str) -> primitives.Primitive:
    return primitives.ALL[name]


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        if isinstance(item, primitives.Primitive):
            return _primitive, (item.name,)
        # Its hash is that of some text, and so differs from one process to the next.
        return (Dim, (item.terms,)) if isinstance(item, Dim) else NotImplemented
