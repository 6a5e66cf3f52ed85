"""Arrays beside a page that may not be touched, so that reading or writing past them crashes."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.executor.cpu import CompiledGraph
from oarlock.executor.lowering import Chain, Launch, Schedule, all_steps
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import numbered
from oarlock.ir.specialise import substitute


def guarded(array: np.ndarray, at_end: bool) -> np.ndarray:
    """Return a copy that ends just before a forbidden page, or starts just after one."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        place = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(place, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_within_buffers(schedule: Schedule, sizes: dict[str, int]) -> None:
    """Check the extreme addresses of every load and store against its buffer."""
    steps = list(all_steps(schedule.steps))
    chains = {link: s for s in steps if isinstance(s, Chain) for link in s.launches}
    for step in steps:
        if isinstance(step, Launch):
            chain = chains.get(step)
            units, group = substitute((chain.units, chain.group), sizes) if chain else (1, 1)
            for block in (0, (units - 1) // group):
                in_block = {f"units{group}": min(group, units - block * group)}
                _assert_launch_within(step, block, sizes | in_block)


def _assert_launch_within(launch: Launch, block: int, sizes: dict[str, int]) -> None:
    for op in launch.kernel.ops:
        if op.name in ("load", "store"):
            buffer, offset = launch.pointers[op.detail.slot]
            spans = (*zip(op.detail.strides, launch.kernel.sizes), *op.detail.lookups)
            if block:
                place = divmod(block, substitute(launch.blocks_across, sizes))
                offset += sum(a * n for a, n in zip(launch.advances[op.detail.slot], place))
            spans, offset, nbytes = substitute((spans, offset, buffer.nbytes), sizes)
            reaches = [stride * (size - 1) * op.dtype.itemsize for stride, size in spans]
            assert offset + sum(min(reach, 0) for reach in reaches) >= 0
            assert offset + sum(max(reach, 0) for reach in reaches) + op.dtype.itemsize <= nbytes


def compile_on_cpu(graph: Graph, **options: object) -> Callable[[Sequence[np.ndarray]], list]:
    """Compile a graph whose sizes are known."""
    return CompiledGraph(graph, **options).bind()


def compile_guarded(graph: Graph, **options: object) -> Callable[[Sequence[np.ndarray]], list]:
    """Compile for the CPU, and run twice: with a guard page before each input, and after."""
    return GuardedGraph(graph, **options).bind()


class GuardedGraph(CompiledGraph):
    def bind(self, *sizes: int) -> Callable[[Sequence[np.ndarray]], list]:
        assert_within_buffers(self.schedule, numbered(sizes))
        return _guarding(super().bind(*sizes))


def _guarding(compiled: Callable[[Sequence[np.ndarray]], list]) -> Callable[..., list]:
    def run(arrays: Sequence[np.ndarray]) -> list:
        for at_end in (False, True):
            copies = [guarded(array, at_end) for array in arrays]
            try:
                outputs = compiled(copies)
            except Exception:
                assert all(a.tobytes() == b.tobytes() for a, b in zip(arrays, copies))
                raise
        for array, copy in zip(arrays, copies):
            array[...] = copy
        return outputs

    return run
