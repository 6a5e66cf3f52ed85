"""Calling a compiled graph.

A CUDA graph freezes its kernels' arguments, but inputs and outputs are other arrays at each call.
So kernels find them through a table on the GPU, which one small copy refreshes. The table holds
the failure flag, the run's ticket, the address of each base (the table itself and the slots of
`reports` count as two more), and the inputs that are single numbers on the host.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oarlock.executor.cuda.driver import Log
from oarlock.executor.cuda.launches import calls_of
from oarlock.executor.cuda.libraries import Refused
from oarlock.executor.cuda.plans import Plan
from oarlock.executor.cuda.reports import SLOTS, Report, add_reports
from oarlock.executor.cuda.target import NodeTest, lower_for_gpu, suits_library
from oarlock.executor.devices import GpuArray, settings
from oarlock.executor.interpreter import Interpreter, Receipt, Run, see_through
from oarlock.executor.lowering import FIRST_INPUT
from oarlock.executor.lowering.externs import ALIGNMENT
from oarlock.ir.assumptions import assuming
from oarlock.ir.graph import Graph, Node
from oarlock.ir.sizes import numbered
from oarlock.ir.specialise import Sizes, specialise, specialise_node, substitute

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu


class CompiledGraph:
    """A graph as CUDA kernels, for any sizes; see `compiler.compile_graph`. Threads take turns.

    With `calls_out`, just those nodes are a library's calls, and nothing takes their place.
    """

    def __init__(self, graph: Graph, device: Gpu, calls_out: NodeTest | None = None) -> None:
        self.graph, self.device, self._driver = graph, device, device.driver
        self._numerics, self._insists = settings.numerics, calls_out is not None
        self.schedule = schedule = lower_for_gpu(graph, calls_out or self._calls_out)
        self.can_fail = any(kernel.can_fail for kernel in schedule.kernels)
        table_base = FIRST_INPUT + len(schedule.inputs) + len(schedule.outputs) + schedule.cursors
        self._base_count = table_base + 2
        self._reported = add_reports(schedule, table_base, table_base + 1)
        self.calls = calls_of(schedule)
        sources = [call.source for calls in self.calls.values() for call in calls]
        with device.activate():
            self.functions = dict(zip(sources, self._driver.load(sources)))
            self.constants = device.put(schedule.constants)
            self._table = device.empty((self._base_count + len(schedule.inputs),), np.int64)
            self._slots = self._driver.shared_words(SLOTS)
        self.table_address: int = self._table.data.ptr
        # A plan resolves the cursors itself.
        self._own_bases = [0] * schedule.cursors + [
            self.table_address,
            ctypes.addressof(self._slots),
        ]
        self._ticket = 0
        self._lock = threading.Lock()
        self.words: list[int] = []  # What the table holds.
        device.workspaces.share_with(self)

    def _calls_out(self, node: Node) -> bool:
        return suits_library(node) and self.device.libraries.allows(node)

    def bind(self, *sizes: int) -> Run:
        """Return what runs the graph for these values of its symbols. This compiles nothing."""
        return functools.partial(self._run, Plan(self, numbered(sizes)), {})

    def _run(
        self,
        plan: Plan,
        others: dict[object, Run],
        arrays: Sequence[GpuArray],
        receipt: Receipt = None,
    ) -> list[GpuArray]:
        """Run the plan or, if the flags have changed or a library refuses it, one of `others`."""
        numerics = settings.numerics
        if numerics == self._numerics and not plan.refusals:
            try:
                return self._run_plan(plan, arrays, [] if receipt is None else receipt)
            except Refused:
                if self._insists:
                    raise
        if numerics not in others:
            with assuming(None):
                for node, error in plan.refusals if numerics == self._numerics else ():
                    self.device.libraries.give_up(specialise_node(node, plan.sizes), error)
                graph = specialise(self.graph, plan.sizes)
                others[numerics] = CompiledGraph(graph, self.device).bind()
        return others[numerics](arrays, receipt)

    def _run_plan(
        self, plan: Plan, arrays: Sequence[GpuArray], receipt: list[list[GpuArray]]
    ) -> list[GpuArray]:
        device = self.device
        with device.activate(), self._lock:
            if plan.is_new or len(arrays) != len(self.schedule.inputs):
                self._check_types(arrays, plan.sizes)
            outputs = [device.empty(shape, dtype) for shape, dtype in plan.outputs]
            copies = self._refresh_table(arrays, outputs)
            # The next call may take this at once: its work comes later on the stream.
            workspace = device.workspaces.take(max(plan.arena_bytes, 1))
            try:
                if plan.start(workspace.address):
                    see_through(self._conclude, plan, [], arrays, copies, outputs, receipt)
            finally:
                device.workspaces.idle.append(workspace)
            plan.report_times()
            if receipt:
                device.reports = {
                    id(outputs[i]): (outputs[i], Report(self._slots, slot, self._ticket))
                    for slot, i in enumerate(self._reported, 1)
                }
                return outputs
        # No input has changed, so the interpreter meets the same failure and can describe it.
        return Interpreter(specialise(self.graph, plan.sizes), device)(arrays, receipt)

    def _refresh_table(
        self, arrays: Sequence[GpuArray], outputs: Sequence[GpuArray]
    ) -> dict[int, GpuArray]:
        """Tell the GPU of this run's arrays. Return the copies of those that it cannot use."""
        self._ticket = self._ticket % 0xFFFFFFFF + 1
        words, array_type = [0, self._ticket << 32], self.device.array_type
        numbers: list[int] = []
        copies = {}
        for array in arrays:
            if (
                type(array) is array_type
                and array._c_contiguous
                and not (start := array.data.ptr) % ALIGNMENT
            ):
                words.append(start)
            elif type(array) is np.ndarray and array.nbytes <= 8:
                words.append(self.table_address + 8 * (self._base_count + len(numbers)))
                numbers.append(int.from_bytes(array.tobytes(), "little"))
            else:
                copies[len(words) - FIRST_INPUT] = copy = self._contiguous(array)
                words.append(copy.data.ptr)
        self.words = words = words + [x.data.ptr for x in outputs] + self._own_bases + numbers
        self._driver.upload(self.table_address, struct.pack(f"{len(words)}Q", *words))
        return copies

    def _conclude(
        self,
        plan: Plan,
        log: Log,
        arrays: Sequence[GpuArray],
        copies: dict[int, GpuArray],
        outputs: list[GpuArray],
        receipt: list[list[GpuArray]],
    ) -> None:
        """Write the updates, and fill the receipt if all checks pass. The GPU may still be busy."""
        plan.finish(log)
        if self.can_fail:
            flag = Report(self._slots, 0, self._ticket).read()
            if any(flag or self._driver.download(self.table_address, 8)):
                return
        for position in copies and copies.keys() & self.schedule.updated:
            arrays[position][...] = copies[position]
        receipt[:] = [outputs]

    def _check_types(self, arrays: Sequence[GpuArray], sizes: Sizes) -> None:
        types = substitute(tuple(self.schedule.inputs), sizes)
        found = [(array.shape, array.dtype) for array in arrays]
        if found != [(shape, dtype.numpy) for shape, dtype in types]:
            raise ValueError(f"The graph takes {list(types)}, but was given {found}.")

    def _contiguous(self, array: GpuArray) -> GpuArray:
        array = self.device.put(array)
        if array._c_contiguous and not array.data.ptr % ALIGNMENT:
            return array
        copy = self.device.empty(array.shape, array.dtype)
        copy[...] = array
        return copy
