"""Calling a compiled graph."""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.executor.cpu.body import THREAD_BYTES
from oarlock.executor.cpu.machine import Machine, host
from oarlock.executor.cpu.records import Frame, Status
from oarlock.executor.cpu.runtime import runtime
from oarlock.executor.cpu.table import Table
from oarlock.executor.cpu.target import cpu_target
from oarlock.executor.cpu.threads import POOL, thread_count
from oarlock.executor.devices import CPU, Array
from oarlock.executor.interpreter import Interpreter, Receipt, node_kernel, see_through
from oarlock.executor.lowering import (
    CONSTANTS,
    FIRST_INPUT,
    Library,
    Pointer,
    Schedule,
    View,
    lower,
)
from oarlock.executor.profiling import ACTIVE
from oarlock.executor.workspaces import Workspace, Workspaces
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import Dim, Shape, Size, evaluator, numbered, numel
from oarlock.ir.specialise import Sizes, specialise, specialise_node, substitute

# NumPy's flags.
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
# Unlike an array of ctypes, this needs no new class for each length.
_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE_BUFFER = 0x200


def _aligned(nbytes: int) -> np.ndarray:
    memory = np.empty(nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + nbytes]


def _new_workspace(nbytes: int) -> Workspace:
    memory = _aligned(nbytes)
    return Workspace(memory.ctypes.data, nbytes, memory)


WORKSPACES = Workspaces(_new_workspace)


class CompiledGraph:
    """A graph as machine code, for any sizes; see `compiler.compile_graph`."""

    def __init__(self, graph: Graph, machine: Machine | None = None, threads: int = 0) -> None:
        machine, threads = machine or host(), threads or thread_count()
        schedule = lower(graph, cpu_target(machine, threads))
        self.__setstate__((graph, schedule, Table(schedule, machine, threads)))

    def __getstate__(self) -> tuple[Graph, Schedule, Table]:
        return self.graph, self.schedule, self.table

    def __setstate__(self, state: tuple[Graph, Schedule, Table]) -> None:
        self.graph, self.schedule, self.table = _, schedule, table = state
        self._constants = _aligned(schedule.constants.size)
        self._constants[:] = schedule.constants
        updated = set(schedule.updated)
        frame: list[Size] = [0] * (Frame.BASES + FIRST_INPUT)
        frame[Frame.ARRAY_TYPE], frame[Frame.BASE_COUNT] = id(np.ndarray), table.base_count
        frame[Frame.INPUTS], frame[Frame.OUTPUTS] = len(schedule.inputs), len(schedule.outputs)
        frame[Frame.BASES + CONSTANTS] = self._constants.ctypes.data
        expected = [
            word
            for i, (shape, dtype) in enumerate(schedule.inputs)
            for word in (
                id(dtype.numpy),
                _C_CONTIGUOUS | _ALIGNED | _WRITEABLE * (i in updated),
                numel(shape),
            )
        ]
        # One array holds the start of the frame, the table, what inputs must be, and the sizes.
        words = [*frame, *table.words, *expected]
        self._starts = len(frame), len(frame) + len(table.words), len(words)
        places = [place for place, word in enumerate(words) if isinstance(word, Dim)]
        numbers = {word: n for n, word in enumerate(dict.fromkeys(words[i] for i in places))}
        self._places = np.array(places, np.intp)
        self._sources = np.array([numbers[words[place]] for place in places], np.intp)
        self._evaluate = evaluator(
            [schedule.arena_bytes, tuple(numbers), *(x.shape for x in schedule.outputs)]
        )
        self._words = [0 if isinstance(word, Dim) else word for word in words]
        WORKSPACES.share_with(self)

    @functools.cached_property
    def _template(self) -> np.ndarray:
        return np.array(self._words, np.int64)

    def bind(self, *sizes: int) -> BoundGraph:
        """Return what runs the graph for these values of its symbols. This compiles nothing."""
        arena_bytes, numbers, *shapes = self._evaluate(sizes)
        if arena_bytes >= 2**62:  # Its offsets would not fit the table's words.
            raise MemoryError(f"The graph needs {arena_bytes} bytes of working memory.")
        words = np.concatenate([self._template, np.array(sizes, np.int64)])
        words[self._places] = np.array(numbers, np.int64)[self._sources]
        start = words.ctypes.data
        for word, place in zip((Frame.TABLE, Frame.EXPECTED, Frame.SIZES), self._starts):
            words[word] = start + 8 * place
        return BoundGraph(self, sizes, words, arena_bytes, shapes)


class BoundGraph:
    """A compiled graph and its sizes, with the contract of `Run`. Threads may call it at once."""

    def __init__(
        self,
        compiled: CompiledGraph,
        sizes: Sequence[int],
        words: np.ndarray,
        arena_bytes: int,
        shapes: Sequence[Shape],
    ) -> None:
        self._compiled, self._sizes, self._words = compiled, numbered(sizes), words
        self._address, self._nbytes = ctypes.c_void_p(words.ctypes.data), THREAD_BYTES + arena_bytes
        self._outputs = [
            (shape, x.dtype.numpy) for shape, x in zip(shapes, compiled.schedule.outputs)
        ]
        self._callbacks = [_library_call(step, self._sizes) for step in compiled.table.libraries]
        words[Frame.CALLBACKS] = id(self._callbacks)
        self._uses_threads = compiled.table.share_out(words[Frame.BASES + FIRST_INPUT :])
        if self._uses_threads:
            POOL.start()
            words[Frame.POOL] = POOL.address
        self._enter = _entry()

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        if self._uses_threads and not POOL.is_started:
            POOL.start()
        workspace = WORKSPACES.take(self._nbytes)
        enter = self._enter_timed if ACTIVE else self._enter
        try:
            # A list of our own keeps the arrays alive, whatever other threads do to the caller's.
            status = enter(
                self._address,
                workspace.address,
                [*arrays],
                outputs,
                [] if receipt is None else receipt,
            )
        except _LibraryError:
            status = Status.FAILED
        finally:
            WORKSPACES.idle.append(workspace)
        if not status:
            return outputs
        if status == Status.UNFIT:
            return self._call_on_copies(arrays, receipt)
        # No input has changed, so the interpreter meets the same failure and can describe it.
        return Interpreter(specialise(self._compiled.graph, self._sizes))(arrays, receipt)

    def _call_on_copies(self, arrays: Sequence[Array], receipt: Receipt) -> list[Array]:
        """Run on contiguous, aligned copies of those arrays that are not."""
        schedule = self._compiled.schedule
        if len(arrays) != len(schedule.inputs):
            raise ValueError(f"The graph takes {len(schedule.inputs)} arrays, not {len(arrays)}.")
        fitting = []
        for array, (shape, dtype) in zip(
            map(np.asarray, arrays), substitute(tuple(schedule.inputs), self._sizes)
        ):
            if array.shape != shape or array.dtype != dtype.numpy:
                raise ValueError(
                    f"The graph takes {dtype.name}{list(shape)}, "
                    f"but was given {array.dtype}{list(array.shape)}."
                )
            is_fit = array.flags.c_contiguous and array.flags.aligned
            fitting.append((array if is_fit else array.copy()).view(dtype.numpy))
        if not all(arrays[i].flags.writeable for i in schedule.updated):
            raise ValueError("The graph updates an array that is read-only.")

        def copy_back() -> None:
            for i in schedule.updated:
                if not np.may_share_memory(arrays[i], fitting[i]):
                    arrays[i][...] = fitting[i]

        try:
            return self(fitting, receipt)
        finally:
            see_through(copy_back)

    def _enter_timed(self, _: ctypes.c_void_p, *others: object) -> int:
        """Run on a copy of the table, in which the runtime adds up each step's time."""
        words, start = self._words.copy(), time.perf_counter()
        table = words[Frame.BASES + FIRST_INPUT :]
        words[Frame.TABLE], words[Frame.IS_TIMED] = table.ctypes.data, True
        status = self._enter(words.ctypes.data, *others)
        launches = list(self._compiled.table.timings(table.tolist()))
        for profile in ACTIVE:
            profile.add_call(start, launches, self._sizes)
        return status


@functools.cache
def _entry() -> Callable[..., int]:
    # This kind of call keeps the GIL, and raises any exception that the native code leaves.
    parameters = [ctypes.c_void_p] * 2 + [ctypes.py_object] * 3
    return ctypes.PYFUNCTYPE(ctypes.c_int64, *parameters)(runtime()["enter"])


class _LibraryError(Exception):
    """A reference kernel raised. An earlier node may fail too, so this is not the last word."""


def _library_call(step: Library, sizes: Sizes) -> Callable[[int], None]:
    kernel = node_kernel(specialise_node(step.node, sizes), CPU)
    operands, results = (
        [_array_maker(v, sizes) for v in side] for side in (step.operands, step.results)
    )

    def call(bases: int) -> None:
        try:
            found = kernel(*[make(bases) for make in operands])
        except Exception:
            raise _LibraryError from None
        for make, array in zip(results, found if isinstance(found, list) else [found]):
            make(bases)[...] = array

    return call


def _array_maker(view: View, sizes: Sizes) -> Callable[[int], np.ndarray]:
    dtype, (base, start) = view.dtype, Pointer(view.buffer).locate()
    layout = view.shape, view.strides, view.offset, start, view.buffer.nbytes
    shape, steps, offset, start, nbytes = substitute(layout, sizes)
    if not all(shape):
        return lambda bases: np.empty(shape, dtype.numpy)
    strides = [step * dtype.itemsize for step in steps]

    def make(bases: int) -> np.ndarray:
        address = ctypes.c_int64.from_address(bases + 8 * base).value + start
        buffer = _memory_at(address, nbytes, _WRITABLE_BUFFER)
        return np.ndarray(shape, dtype.numpy, buffer, offset * dtype.itemsize, strides)

    return make
