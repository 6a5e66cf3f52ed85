"""From CUDA C to machine code. This needs NVRTC, but no GPU."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oarlock.executor import disk_cache
from oarlock.executor.cuda.body import THREADS
from oarlock.executor.reference.elementwise import (
    SPLITMIX_LAST_SHIFT,
    SPLITMIX_ROUNDS,
    SPLITMIX_STEP,
)

# Without fused multiply-adds, a value does not depend on which kernel computes it.
OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")


@functools.cache
def prelude() -> str:
    """Return the source that precedes every kernel's."""
    lines = [
        f"constexpr int THREADS = {THREADS}, SPLITMIX_LAST_SHIFT = {SPLITMIX_LAST_SHIFT};",
        f"constexpr auto SPLITMIX_STEP = {SPLITMIX_STEP:#x}ULL;",
    ]
    for number, (shift, factor) in enumerate(SPLITMIX_ROUNDS):
        lines.append(f"constexpr int SPLITMIX_SHIFT_{number} = {shift};")
        lines.append(f"constexpr auto SPLITMIX_FACTOR_{number} = {factor:#x}ULL;")
    names = ("elements.cuh", "blocks.cuh", "attention.cuh")
    lines += [Path(__file__).with_name(name).read_text() for name in names]
    return "\n".join(lines)


def compile_sources(sources: Sequence[str], architecture: str) -> list[bytes]:
    """Return a cubin for each source, for an architecture such as "sm_90"."""
    compile_one = functools.partial(
        _cubin, options=(*OPTIONS, f"--gpu-architecture={architecture}")
    )
    if len(sources) <= 1:
        return list(map(compile_one, sources))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(pool.map(compile_one, sources))


def _cubin(source: str, options: tuple[str, ...]) -> bytes:
    from cupy.cuda import nvrtc

    source = prelude() + source

    def build() -> bytes:
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, list(options))
            return nvrtc.getCUBIN(program)
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)
            raise RuntimeError(f"NVRTC could not compile a generated kernel:\n{log}") from error
        finally:
            nvrtc.destroyProgram(program)

    return disk_cache.cached(f"NVRTC {nvrtc.getVersion()} {options}\n{source}", build)
