"""Calling a compiled graph.

A CUDA graph freezes its kernels' arguments, but inputs and outputs are other arrays at each call.
So kernels find them through a table on the GPU, which one small copy refreshes. The table holds
the failure flag, the run's ticket, the address of each base (the table itself and the slots of
`reports` count as two more), and the inputs that are single numbers on the host.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oarlock.executor.cuda.driver import DEFAULT_STREAM, CudaError
from oarlock.executor.cuda.launches import Call, wave_calls
from oarlock.executor.cuda.reports import SLOTS, Report, add_reports
from oarlock.executor.cuda.target import lower_for_gpu
from oarlock.executor.devices import GpuArray
from oarlock.executor.interpreter import Interpreter, Receipt, node_kernel, see_through
from oarlock.executor.lowering import (
    ARENA,
    FIRST_INPUT,
    Branch,
    Library,
    Loop,
    Matmul,
    Pointer,
    Schedule,
    Step,
    StopIfFailed,
    View,
    Wave,
    all_steps,
)
from oarlock.executor.lowering.schedule import buffers_of
from oarlock.executor.reference import ReferenceKernel
from oarlock.ir.graph import Graph
from oarlock.ir.passes.rewriter import shape_of

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu

# cuBLAS cannot read the table, so a product is recorded with the addresses that it meets. Once a
# base has moved this often, its products are launched outside the CUDA graph.
MOST_MOVES = 2

Action = Callable[[], None]


class _RunFailed(Exception):
    """A check failed or a reference kernel raised. The interpreter will say which came first."""


def calls_of(schedule: Schedule) -> dict[Wave, list[Call]]:
    """Return the launches that run each of the schedule's waves."""
    can_fail = any(kernel.can_fail for kernel in schedule.kernels)
    guarded = {FIRST_INPUT + position for position in schedule.updated if can_fail}
    waves = [step for step in all_steps(schedule.steps) if isinstance(step, Wave)]
    return {wave: list(wave_calls(wave.launches, guarded)) for wave in waves}


class CompiledGraph:
    """A graph as CUDA kernels, with the contract of `Executable`. Threads take turns in it."""

    def __init__(self, graph: Graph, device: Gpu) -> None:
        self.graph, self._device, self._driver = graph, device, device.driver
        self.schedule = schedule = lower_for_gpu(graph)
        self._outputs = [(shape_of(value), value.type.dtype.numpy) for value in graph.outputs]
        self._can_fail = any(kernel.can_fail for kernel in schedule.kernels)
        table_base = FIRST_INPUT + len(schedule.inputs) + len(schedule.outputs)
        self._base_count = table_base + 2
        self._reported = add_reports(schedule, table_base, table_base + 1)
        self.calls = calls_of(schedule)
        sources = [call.source for calls in self.calls.values() for call in calls]
        products = [step for step in all_steps(schedule.steps) if isinstance(step, Matmul)]
        with device.activate():
            self._functions = dict(zip(sources, self._driver.load(sources)))
            self._arena = device.empty((schedule.arena_bytes,), np.uint8)
            self._constants = device.put(schedule.constants)
            self._table = device.empty((self._base_count + len(schedule.inputs),), np.int64)
            self._slots = self._driver.shared_words(SLOTS)
            self._blas = device.blas if products else None
        self._table_address: int = self._table.data.ptr
        self._own_bases = [self._table_address, ctypes.addressof(self._slots)]
        self._ticket = 0
        self._lock = threading.Lock()
        self._words: list[int] = []  # What the table holds.
        # The bases of recorded products, with the addresses that they were recorded with.
        self._frozen = {base: 0 for step in products for base in _moving_bases(step)}
        self._moves: Counter[int] = Counter()
        self._actions: list[Action] | None = None

    def __call__(self, arrays: Sequence[GpuArray], receipt: Receipt = None) -> list[GpuArray]:
        device, receipt = self._device, [] if receipt is None else receipt
        with device.activate(), self._lock:
            if self._actions is None or len(arrays) != len(self.schedule.inputs):
                self._check_types(arrays)
            outputs = [device.empty(shape, dtype) for shape, dtype in self._outputs]
            copies = self._refresh_table(arrays, outputs)
            if self._start():
                see_through(self._conclude, arrays, copies, outputs, receipt)
            if receipt:
                device.reports = {
                    id(outputs[i]): (outputs[i], Report(self._slots, slot, self._ticket))
                    for slot, i in enumerate(self._reported, 1)
                }
                return outputs
        # No input has changed, so the interpreter meets the same failure and can describe it.
        return Interpreter(self.graph, device)(arrays, receipt)

    def _refresh_table(
        self, arrays: Sequence[GpuArray], outputs: Sequence[GpuArray]
    ) -> dict[int, GpuArray]:
        """Tell the GPU of this run's arrays. Return the copies of those that it cannot use."""
        self._ticket = self._ticket % 0xFFFFFFFF + 1
        words, array_type = [0, self._ticket << 32], self._device.array_type
        numbers: list[int] = []
        copies = {}
        for array in arrays:
            if type(array) is array_type and array._c_contiguous:
                words.append(array.data.ptr)
            elif type(array) is np.ndarray and array.nbytes <= 8:
                words.append(self._table_address + 8 * (self._base_count + len(numbers)))
                numbers.append(int.from_bytes(array.tobytes(), "little"))
            else:
                copies[len(words) - FIRST_INPUT] = copy = self._contiguous(array)
                words.append(copy.data.ptr)
        self._words = words = words + [x.data.ptr for x in outputs] + self._own_bases + numbers
        self._driver.upload(self._table_address, struct.pack(f"{len(words)}Q", *words))
        return copies

    def _start(self) -> bool:
        """Give the GPU its work. Return False if a check is already known to have failed."""
        if self._frozen:
            self._follow_moves()
        if self._actions is None:
            self._actions = self._plan(self.schedule.steps)
        try:
            for action in self._actions:
                action()
        except _RunFailed:
            return False
        return True

    def _conclude(
        self,
        arrays: Sequence[GpuArray],
        copies: dict[int, GpuArray],
        outputs: list[GpuArray],
        receipt: list[list[GpuArray]],
    ) -> None:
        """Fill the receipt if all checks pass. The GPU may still be busy."""
        if self._can_fail:
            flag = Report(self._slots, 0, self._ticket).read()
            if any(flag or self._driver.download(self._table_address, 8)):
                return
        for position in copies and copies.keys() & self.schedule.updated:
            arrays[position][...] = copies[position]
        receipt[:] = [outputs]

    def _check_types(self, arrays: Sequence[GpuArray]) -> None:
        found = [(array.shape, array.dtype) for array in arrays]
        if found != [(shape, dtype.numpy) for shape, dtype in self.schedule.inputs]:
            raise ValueError(f"The graph takes {self.schedule.inputs}, but was given {found}.")

    def _contiguous(self, array: GpuArray) -> GpuArray:
        array = self._device.put(array)
        return array if array._c_contiguous else array.copy()

    def _follow_moves(self) -> None:
        for base in [base for base, old in self._frozen.items() if self._words[base] != old]:
            self._actions, self._frozen[base] = None, self._words[base]
            self._moves[base] += 1
            if self._moves[base] > MOST_MOVES:
                del self._frozen[base]

    def _stop_if_failed(self) -> None:
        if self._can_fail and any(self._driver.download(self._table_address, 8)):
            raise _RunFailed

    def _address(self, pointer: Pointer) -> int:
        base, offset = pointer.locate()
        if base >= FIRST_INPUT:
            return self._words[base] + offset
        return (self._arena if base == ARENA else self._constants).data.ptr + offset

    def _encode(self, pointer: Pointer) -> int:
        """Return the word that ``locate`` in ``elements.cuh`` turns into an address."""
        base, offset = pointer.locate()
        return base << 48 | offset if base >= FIRST_INPUT else self._address(pointer)

    def _plan(self, steps: Sequence[Step]) -> list[Action]:
        """Return what runs these steps: one CUDA graph for each stretch that needs no host."""
        actions: list[Action] = []
        steps = [step for step in steps if not isinstance(step, StopIfFailed)]
        for is_recordable, stretch in itertools.groupby(steps, self._is_recordable):
            if is_recordable:
                actions += self._record([each for step in stretch for each in self._starts(step)])
            else:
                actions += map(self._on_host, stretch)
        return actions

    def _is_recordable(self, step: Step) -> bool:
        if isinstance(step, Matmul):
            return all(base in self._frozen for base in _moving_bases(step))
        return isinstance(step, Wave)

    def _starts(self, step: Step) -> list[Callable[[int], None]]:
        """Return the functions that start a wave or a product on a stream."""
        if isinstance(step, Matmul):
            return [functools.partial(self._multiply, step)]
        assert isinstance(step, Wave)
        return [
            functools.partial(
                self._driver.launch,
                self._functions[call.source],
                call.blocks,
                call.words(self._table_address, self._encode),
            )
            for call in self.calls[step]
        ]

    def _multiply(self, step: Matmul, stream: int) -> None:
        addresses = [self._address(Pointer.to(view)) for view in (step.x, step.y, step.result)]
        assert self._blas is not None
        self._blas.multiply(step, addresses, stream)

    def _record(self, starts: Sequence[Callable[[int], None]]) -> list[Action]:
        def work(stream: int) -> None:
            for start in starts:
                start(stream)

        if len(starts) > 1:
            try:
                return [self._driver.record(work)]
            except CudaError as error:
                _warn_once(str(error))
        return [functools.partial(start, DEFAULT_STREAM) for start in starts]

    def _on_host(self, step: Step) -> Action:
        if isinstance(step, Matmul):
            return functools.partial(self._multiply, step, DEFAULT_STREAM)
        if isinstance(step, Library):
            return functools.partial(self._call_library, step, node_kernel(step.node, self._device))
        if isinstance(step, Branch):
            return functools.partial(self._branch, step.test, [self._plan(b) for b in step.blocks])
        assert isinstance(step, Loop)
        return functools.partial(self._loop, step.test, self._plan(step.body))

    def _is_true(self, test: Pointer) -> bool:
        return any(self._driver.download(self._address(test), 1))

    def _branch(self, test: Pointer, arms: Sequence[Sequence[Action]]) -> None:
        for action in arms[self._is_true(test)]:
            action()

    def _loop(self, test: Pointer, body: Sequence[Action]) -> None:
        while self._is_true(test):
            self._stop_if_failed()
            for action in body:
                action()

    def _call_library(self, step: Library, kernel: ReferenceKernel) -> None:
        self._stop_if_failed()
        try:
            found = kernel(*map(self._array, step.operands))
        except MemoryError:
            raise
        except Exception:
            raise _RunFailed from None
        for view, array in zip(step.results, found if isinstance(found, list) else [found]):
            self._array(view)[...] = array

    def _array(self, view: View) -> GpuArray:
        if not view.size:
            return self._device.empty(view.shape, view.dtype.numpy)
        return self._device.array_at(self._address(Pointer(view.buffer)), view)


def _moving_bases(step: Matmul) -> list[int]:
    """Return the inputs and outputs that a product touches."""
    bases = [Pointer(buffer).locate()[0] for buffer in buffers_of(step)]
    return [base for base in bases if base >= FIRST_INPUT]


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"A CUDA graph could not be recorded, so kernels are launched one by one. {reason}",
        RuntimeWarning,
        stacklevel=2,
    )
