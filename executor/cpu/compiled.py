"""Calling a compiled graph."""

from __future__ import annotations

import ctypes
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.executor.cpu.body import THREAD_BYTES
from oarlock.executor.cpu.machine import Machine, host
from oarlock.executor.cpu.profiling import ACTIVE
from oarlock.executor.cpu.records import Frame, Status
from oarlock.executor.cpu.runtime import runtime
from oarlock.executor.cpu.table import Table
from oarlock.executor.cpu.target import cpu_target
from oarlock.executor.cpu.threads import POOL, thread_count
from oarlock.executor.devices import CPU, Array
from oarlock.executor.interpreter import Interpreter, Receipt, node_kernel, see_through
from oarlock.executor.lowering import ARENA, CONSTANTS, Library, Pointer, View, lower
from oarlock.ir.graph import Graph
from oarlock.ir.passes.rewriter import shape_of

# NumPy's flags.
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400


class CompiledGraph:
    """A graph as machine code, with the contract of `Executable`. Threads may call it at once."""

    def __init__(self, graph: Graph, machine: Machine | None = None, threads: int = 0) -> None:
        machine, threads = machine or host(), threads or thread_count()
        self.graph = graph
        self.schedule = schedule = lower(graph, cpu_target(machine, threads))
        if schedule.arena_bytes >= 2**62:  # Its offsets would not fit the table's words.
            raise MemoryError(f"The graph needs {schedule.arena_bytes} bytes of working memory.")
        self._table = Table(schedule, machine, threads)
        self._uses_threads = self._table.uses_threads
        self._words = np.array(self._table.words, np.int64)
        self._constants = _aligned(schedule.constants.size)
        self._constants[:] = schedule.constants
        self._outputs = [(shape_of(value), value.type.dtype.numpy) for value in graph.outputs]
        updated = set(schedule.updated)
        expected = [
            (
                id(dtype.numpy),
                _C_CONTIGUOUS | _ALIGNED | _WRITEABLE * (i in updated),
                math.prod(shape),
            )
            for i, (shape, dtype) in enumerate(schedule.inputs)
        ]
        self._expected = np.array(expected, np.int64)
        # This kind of call keeps the GIL, and raises any exception that the native code leaves.
        signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.py_object] * 3)
        self._enter = signature(runtime()["enter"])
        self._idle: list[_Workspace] = []

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        if self._uses_threads and not POOL.is_started:
            POOL.start()
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        enter = self._enter_timed if ACTIVE else self._enter
        try:
            # A list of our own keeps the arrays alive, whatever other threads do to the caller's.
            status = enter(
                workspace.address, [*arrays], outputs, [] if receipt is None else receipt
            )
        except _LibraryError:
            status = Status.FAILED
        finally:
            self._idle.append(workspace)
        if not status:
            return outputs
        if status == Status.UNFIT:
            return self._call_on_copies(arrays, receipt)
        # No input has changed, so the interpreter meets the same failure and can describe it.
        return Interpreter(self.graph)(arrays, receipt)

    def _call_on_copies(self, arrays: Sequence[Array], receipt: Receipt) -> list[Array]:
        """Run on contiguous, aligned copies of those arrays that are not."""
        if len(arrays) != len(self.schedule.inputs):
            raise ValueError(
                f"The graph takes {len(self.schedule.inputs)} arrays, not {len(arrays)}."
            )
        fitting = []
        for array, (shape, dtype) in zip(map(np.asarray, arrays), self.schedule.inputs):
            if array.shape != shape or array.dtype != dtype.numpy:
                raise ValueError(
                    f"The graph takes {dtype.name}{list(shape)}, "
                    f"but was given {array.dtype}{list(array.shape)}."
                )
            is_fit = array.flags.c_contiguous and array.flags.aligned
            fitting.append((array if is_fit else array.copy()).view(dtype.numpy))
        if not all(arrays[i].flags.writeable for i in self.schedule.updated):
            raise ValueError("The graph updates an array that is read-only.")

        def copy_back() -> None:
            for i in self.schedule.updated:
                if not np.may_share_memory(arrays[i], fitting[i]):
                    arrays[i][...] = fitting[i]

        try:
            return self(fitting, receipt)
        finally:
            see_through(copy_back)

    def _new_workspace(self) -> _Workspace:
        schedule = self.schedule
        frame = np.zeros(Frame.BASES + 2 + len(schedule.inputs) + len(schedule.outputs), np.int64)
        arena, scratch = _aligned(schedule.arena_bytes), _aligned(THREAD_BYTES)
        callbacks = [_library_call(step, frame) for step in self._table.libraries]
        frame[Frame.TABLE] = self._words.ctypes.data
        frame[Frame.POOL] = POOL.address if self._uses_threads else 0
        frame[Frame.SCRATCH] = scratch.ctypes.data
        frame[Frame.CALLBACKS] = id(callbacks)
        frame[Frame.ARRAY_TYPE] = id(np.ndarray)
        frame[Frame.INPUTS], frame[Frame.OUTPUTS] = len(schedule.inputs), len(schedule.outputs)
        frame[Frame.EXPECTED] = self._expected.ctypes.data
        frame[Frame.BASES + ARENA] = arena.ctypes.data
        frame[Frame.BASES + CONSTANTS] = self._constants.ctypes.data
        return _Workspace(ctypes.c_void_p(frame.ctypes.data), frame, (arena, scratch, callbacks))

    def _enter_timed(self, address: ctypes.c_void_p, *lists: Sequence[object]) -> int:
        """Run on a copy of the table, in which the runtime adds up each step's time."""
        frame = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
        words, start = self._words.copy(), time.perf_counter()
        frame[Frame.TABLE], frame[Frame.IS_TIMED] = words.ctypes.data, True
        try:
            status = self._enter(address, *lists)
        finally:
            frame[Frame.TABLE], frame[Frame.IS_TIMED] = self._words.ctypes.data, False
        launches = list(self._table.timings(words.tolist()))
        for profile in ACTIVE:
            profile.add_call(start, launches)
        return status


class _Workspace(NamedTuple):
    """The memory of one call."""

    address: ctypes.c_void_p
    frame: np.ndarray
    kept_alive: object


class _LibraryError(Exception):
    """A reference kernel raised. An earlier node may fail too, so this is not the last word."""


def _aligned(nbytes: int) -> np.ndarray:
    memory = np.empty(nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + nbytes]


def _library_call(step: Library, frame: np.ndarray) -> Callable[[], None]:
    kernel = node_kernel(step.node, CPU)
    operands, results = (
        [_array_maker(v, frame) for v in side] for side in (step.operands, step.results)
    )

    def call() -> None:
        try:
            found = kernel(*[make() for make in operands])
        except Exception:
            raise _LibraryError from None
        for make, array in zip(results, found if isinstance(found, list) else [found]):
            make()[...] = array

    return call


def _array_maker(view: View, frame: np.ndarray) -> Callable[[], np.ndarray]:
    dtype = view.dtype
    if not view.size:
        return functools.partial(np.empty, view.shape, dtype.numpy)
    base, start = Pointer(view.buffer).locate()
    memory = ctypes.c_char * view.buffer.nbytes
    offset, strides = view.offset * dtype.itemsize, [s * dtype.itemsize for s in view.strides]

    def make() -> np.ndarray:
        buffer = memoryview(memory.from_address(int(frame[Frame.BASES + base]) + start))
        return np.ndarray(view.shape, dtype.numpy, buffer, offset, strides)

    return make
