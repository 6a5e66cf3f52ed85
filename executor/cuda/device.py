"""A GPU: its arrays are CuPy's, and its kernels are generated."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.executor.cuda.driver import Driver
from oarlock.executor.cuda.eager import eager_kernel
from oarlock.executor.cuda.libraries import Libraries
from oarlock.executor.cuda.memory import Memory
from oarlock.executor.cuda.reports import Report
from oarlock.executor.devices import Device, GpuArray, Mark
from oarlock.executor.lowering import View
from oarlock.executor.reference import ReferenceKernel
from oarlock.executor.workspaces import Workspace, Workspaces
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Size

__tracer_trusts__ = True

_ALREADY_ACTIVE = contextlib.nullcontext()


class NoGpuError(RuntimeError, ValueError):
    """A GPU was asked for, and cannot be had."""


def count_gpus() -> int:
    """Return how many GPUs there are, or raise an error that says what is missing."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise NoGpuError(
            f"A GPU needs CuPy, which cannot be imported ({error}). "
            "Install it with: pip install 'oarlock[gpu]'"
        ) from error
    try:
        return cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if "NoDevice" in str(error):
            return 0
        raise NoGpuError(
            f"A GPU needs an NVIDIA driver that CuPy can use, and there is none ({error}). "
            "Install one for CuPy's version of CUDA, and check it with nvidia-smi."
        ) from error


class _Event(Mark):
    def __init__(self, device: Gpu) -> None:
        self._device = device
        with device.activate():
            self._event = device.driver.event()

    def is_reached(self) -> bool:
        with self._device.activate():
            return self._device.driver.has_happened(self._event)

    def wait(self) -> None:
        with self._device.activate():
            self._device.driver.wait_for(self._event)

    def seconds_since(self, earlier: Mark) -> float:
        assert isinstance(earlier, _Event)
        earlier.wait()
        self.wait()
        with self._device.activate():
            return self._device.driver.seconds_between(earlier._event, self._event)


class Gpu(Device):
    """The NVIDIA GPU of a given number."""

    def __init__(self, index: int) -> None:
        count = count_gpus()
        if not 0 <= index < count:
            raise NoGpuError(
                f"There is no gpu:{index}: the driver sees {count} GPU{'s' * (count != 1)}. "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            )
        self.name, self.index = f"gpu:{index}", index
        self.xp = importlib.import_module("cupy")
        self.array_type = self.xp.ndarray
        self.driver = Driver(index)
        self.libraries, self.memory = Libraries(self), Memory(self.xp.get_default_memory_pool())
        # The reports of the latest compiled call's outputs, by the id of each array. Whatever
        # could change such an array calls `activate` first, which forgets them.
        self.reports: dict[int, tuple[GpuArray, Report]] = {}

    @functools.cached_property
    def scipy_linalg(self) -> ModuleType:
        """CuPy's counterpart of ``scipy.linalg``."""
        return importlib.import_module("cupyx.scipy.linalg")

    def checking_solvers(self) -> contextlib.AbstractContextManager[object]:
        """Return a context in which a factorisation that fails raises, as NumPy's does."""
        return importlib.import_module("cupyx").errstate(linalg="raise")

    @functools.cached_property
    def workspaces(self) -> Workspaces:
        """The arenas of compiled calls."""
        return Workspaces(self._new_workspace)

    def _new_workspace(self, nbytes: int) -> Workspace:
        memory = self.empty((nbytes,), np.uint8)
        return Workspace(memory.data.ptr, nbytes, memory)

    def activate(self) -> contextlib.AbstractContextManager[object]:
        self.reports = {}
        is_current = self.driver.current_context() == self.driver.context
        if is_current and not self.xp.cuda.get_current_stream(self.index).ptr:
            return _ALREADY_ACTIVE
        return self._switch()

    @contextlib.contextmanager
    def _switch(self) -> Iterator[None]:
        previous = self.driver.current_context()
        self.driver.set_context(self.driver.context)
        try:
            with self.xp.cuda.Stream.null:
                yield
        finally:
            if previous is not None:
                self.driver.set_context(previous)

    def put(self, array: GpuArray) -> GpuArray:
        if isinstance(array, self.array_type) and array.device.id == self.index:
            return array
        with self.activate():
            if not isinstance(array, np.ndarray):
                return self.xp.asarray(array)
            # CuPy would still be reading pinned memory later, and gives a 0-d -0.0 no sign.
            uploaded = self.xp.asarray(np.atleast_1d(array), order="C", blocking=True)
            self.memory.note(uploaded.nbytes)
            return uploaded.reshape(array.shape)

    def item(self, array: GpuArray) -> Any:
        reported = self.reports.get(id(array))
        content = reported and reported[1].read()
        if content is None:
            with self.activate():
                content = self.driver.download(array.data.ptr, array.itemsize)
        return np.frombuffer(content, array.dtype).item(0)

    def synchronize(self) -> None:
        with self.activate():
            self.driver.synchronize()

    def mark(self) -> Mark:
        return _Event(self)

    def own_kernel(
        self,
        primitive: Primitive,
        operands: Sequence[TensorType],
        attributes: Attributes,
        results: Sequence[TensorType],
    ) -> ReferenceKernel | None:
        return eager_kernel(self, primitive, operands, attributes, results)

    def empty(self, shape: Sequence[Size], dtype: DTypeLike) -> GpuArray:
        """Return a new array. CuPy's error for a full GPU is a `MemoryError`."""
        array = self.array_type(shape, dtype)
        self.memory.note(array.nbytes)
        return array

    def array_at(self, address: int, view: View) -> GpuArray:
        """Return an array over a view whose buffer is at `address`. It keeps no memory alive."""
        cuda, itemsize = self.xp.cuda, view.dtype.itemsize
        memory = cuda.UnownedMemory(address, view.buffer.nbytes, None, self.index)
        start = cuda.MemoryPointer(memory, view.offset * itemsize)
        strides = tuple(stride * itemsize for stride in view.strides)
        return self.array_type(view.shape, view.dtype.numpy, start, strides)
