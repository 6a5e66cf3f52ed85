"""Arrays beside a page that may not be touched, so that reading or writing past them crashes."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.executor.cpu import CompiledGraph
from oarlock.executor.lowering import Chain, Launch, Schedule, all_steps
from oarlock.ir.graph import Graph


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


def assert_within_buffers(schedule: Schedule) -> None:
    """Check the extreme addresses of every load and store against its buffer."""
    steps = list(all_steps(schedule.steps))
    blocks = {link: s.count for s in steps if isinstance(s, Chain) for link in s.launches}
    for step in steps:
        for op in step.kernel.ops if isinstance(step, Launch) else ():
            if op.name in ("load", "store"):
                buffer, offset = step.pointers[op.detail.slot]
                spans = [*zip(op.detail.strides, step.kernel.sizes), *op.detail.lookups]
                reaches = [stride * (size - 1) * op.dtype.itemsize for stride, size in spans]
                if step in blocks:
                    last = divmod(blocks[step] - 1, step.blocks_across)
                    reaches += [a * n for a, n in zip(step.advances[op.detail.slot], last)]
                assert offset + sum(min(reach, 0) for reach in reaches) >= 0
                end = offset + sum(max(reach, 0) for reach in reaches) + op.dtype.itemsize
                assert end <= buffer.nbytes


def compile_guarded(graph: Graph, **options: object) -> Callable[[Sequence[np.ndarray]], list]:
    """Compile for the CPU, and run twice: with a guard page before each input, and after."""
    compiled = CompiledGraph(graph, **options)
    assert_within_buffers(compiled.schedule)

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
