"""The few calls of CUDA's driver that load, launch, record and copy.

CuPy has most of them, but it flushes subnormal numbers in what it compiles, cannot let kernels
overlap, and costs several times as much for each call.
"""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

from oarlock.executor.cuda.body import THREADS
from oarlock.executor.cuda.nvrtc import compile_sources

# All work goes to the default stream, as CuPy's does, and so is in order with it.
DEFAULT_STREAM = 0

# Starts a library's work, given the address of each of the step's views, and a stream.
LibraryCall = Callable[[Sequence[int], int], None]
# A list that gets the status of each start. Nothing, not even Ctrl-C, comes between the two.
Log = list[int]

_OUT_OF_MEMORY, _NOT_READY = 2, 600
_NON_BLOCKING = 1
_DEVICE_MAPPED = 2
_CAPTURE_RELAXED = 2
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_PROGRAMMATIC_STREAM_SERIALIZATION = 6

_HANDLE = POINTER(c_void_p)
SIGNATURES: dict[str, list[type]] = {
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuCtxGetCurrent": [_HANDLE],
    "cuCtxSetCurrent": [c_void_p],
    "cuModuleLoadData": [_HANDLE, c_char_p],
    "cuModuleGetFunction": [_HANDLE, c_void_p, c_char_p],
    "cuModuleUnload": [c_void_p],
    "cuLaunchKernelEx": [c_void_p, c_void_p, c_void_p, c_void_p],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_char_p, c_size_t, c_void_p],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuMemHostAlloc": [_HANDLE, c_size_t, c_uint],
    "cuMemFreeHost": [c_void_p],
    "cuStreamCreate": [_HANDLE, c_uint],
    "cuEventCreate": [_HANDLE, c_uint],
    "cuEventRecord": [c_void_p, c_void_p],
    "cuEventQuery": [c_void_p],
    "cuEventSynchronize": [c_void_p],
    "cuEventElapsedTime": [POINTER(c_float), c_void_p, c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, _HANDLE],
    "cuGraphInstantiateWithFlags": [_HANDLE, c_void_p, c_uint64],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
}


OLDEST_CAPABILITY = (7, 5)


class CudaError(RuntimeError):
    """The driver or a library refused a call."""


class _Attribute(ctypes.Structure):
    _fields_ = [("id", c_int), ("padding", c_int), ("value", c_int * 16)]


class _Configuration(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(_Attribute)),
        ("attribute_count", c_uint),
    ]


@functools.lru_cache(4096)
def _configuration(blocks: int, stream: int, overlaps: bool) -> object:
    early_start = ctypes.pointer(_Attribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,)))
    return byref(_Configuration((blocks, 1, 1), (THREADS, 1, 1), 0, stream, early_start, overlaps))


class Handle:
    """Something of the driver's, which is given back some time after the last reference goes."""

    def __init__(self, pointer: c_void_p) -> None:
        self.pointer = pointer


class Driver:
    """One GPU's primary context, which CuPy and other libraries share. It must be current."""

    def __init__(self, index: int) -> None:
        self._cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        for name, parameters in SIGNATURES.items():
            getattr(self._cuda, name).argtypes = parameters
        self.context = self._make(self._cuda.cuDevicePrimaryCtxRetain, index).value
        major, minor = c_int(), c_int()
        self.check(self._cuda.cuDeviceGetAttribute(major, _CAPABILITY_MAJOR, index))
        self.check(self._cuda.cuDeviceGetAttribute(minor, _CAPABILITY_MINOR, index))
        self.capability = major.value, minor.value
        if self.capability < OLDEST_CAPABILITY:
            product = ctypes.create_string_buffer(256)
            self.check(self._cuda.cuDeviceGetName(product, len(product), index))
            raise CudaError(
                "GPU {}, the {}, has compute capability {}.{}, and CUDA 13 compiles only for {}.{} "
                "and later. Use a newer card, or the CPU.".format(
                    index, product.value.decode(), *self.capability, *OLDEST_CAPABILITY
                )
            )
        self._can_overlap = major.value >= 9
        self._loaded: weakref.WeakValueDictionary[str, Handle] = weakref.WeakValueDictionary()
        # Giving back waits for the GPU, which would spoil a recording: the two take turns.
        self._unused: list[Callable[[], object]] = []
        self._turn = threading.Lock()
        self._spare_events: list[c_void_p] = []

    def current_context(self) -> int | None:
        """Return this thread's context."""
        context = c_void_p()
        self._cuda.cuCtxGetCurrent(context)
        return context.value

    def set_context(self, context: int | None) -> None:
        """Make `context` this thread's."""
        self.check(self._cuda.cuCtxSetCurrent(context))

    def load(self, sources: Sequence[str]) -> list[Handle]:
        """Return the function ``run`` of each source, compiled unless it is in use already."""
        found = {source: self._loaded.get(source) for source in sources}
        missing = [source for source, function in found.items() if function is None]
        cubins = compile_sources(missing, "sm_{}{}".format(*self.capability))
        for source, cubin in zip(missing, cubins):
            module = self._make(self._cuda.cuModuleLoadData, cubin)
            function = self._make(self._cuda.cuModuleGetFunction, module, b"run")
            found[source] = self._loaded[source] = Handle(function)
            self._release_after(found[source], self._cuda.cuModuleUnload, module)
        return [self._loaded[source] for source in sources]

    def shared_words(self, count: int) -> ctypes.Array[c_uint64]:
        """Return a ctypes array of zeros, in host memory that kernels can write at that address."""
        pointer = self._make(self._cuda.cuMemHostAlloc, 8 * count, _DEVICE_MAPPED)
        words = (c_uint64 * count).from_address(pointer.value or 0)
        words[:] = [0] * count
        self._release_after(words, self._cuda.cuMemFreeHost, pointer)
        return words

    def _release_after(self, owner: object, release: Callable[..., int], pointer: c_void_p) -> None:
        weakref.finalize(owner, self._unused.append, functools.partial(release, pointer))
        with self._turn:
            if self._unused:
                self.synchronize()
            for _ in range(len(self._unused)):
                self._unused.pop(0)()

    def launch(self, function: Handle, blocks: int, words: bytes, stream: int, log: Log) -> None:
        """Start a function that `load` gave, with `words` as its argument."""
        configuration = _configuration(blocks, stream, self._can_overlap and bool(stream))
        arguments = [configuration], [function.pointer], [byref(c_char_p(words))], [None]
        # No bytecode runs within this, and so no signal's handler.
        log.extend(map(self._cuda.cuLaunchKernelEx, *arguments))
        self.check(log[-1])

    @functools.cached_property
    def _recording_stream(self) -> c_void_p:
        # It is never destroyed, since the libraries' handles go on naming it.
        return self._make(self._cuda.cuStreamCreate, _NON_BLOCKING)

    def record(self, work: Callable[[int], None]) -> Callable[[Log], None]:
        """Return a function that repeats, as one CUDA graph, what ``work(stream)`` launches."""
        cuda, graph, stream = self._cuda, c_void_p(), self._recording_stream
        try:
            with self._turn:
                try:
                    self.check(cuda.cuStreamBeginCapture_v2(stream, _CAPTURE_RELAXED))
                    work(stream.value or 0)
                finally:
                    status = cuda.cuStreamEndCapture(stream, graph)
            self.check(status)
            pointer = self._make(cuda.cuGraphInstantiateWithFlags, graph, 0)
        finally:
            if graph:
                cuda.cuGraphDestroy(graph)
        executable = Handle(pointer)
        self._release_after(executable, cuda.cuGraphExecDestroy, pointer)

        def replay(log: Log) -> None:
            log.extend(map(cuda.cuGraphLaunch, [executable.pointer], [None]))
            self.check(log[-1])

        return replay

    def event(self) -> Handle:
        """Return an event that follows the work given so far."""
        # Events are reused, since giving one back would wait for the GPU.
        try:
            pointer = self._spare_events.pop()
        except IndexError:
            pointer = self._make(self._cuda.cuEventCreate, 0)
        event = Handle(pointer)
        weakref.finalize(event, self._spare_events.append, pointer)
        self.check(self._cuda.cuEventRecord(pointer, None))
        return event

    def has_happened(self, event: Handle) -> bool:
        """Return whether the work before an event is done."""
        status = self._cuda.cuEventQuery(event.pointer)
        self.check(0 if status == _NOT_READY else status)
        return not status

    def wait_for(self, event: Handle) -> None:
        """Wait until the work before an event is done."""
        self.check(self._cuda.cuEventSynchronize(event.pointer))

    def seconds_between(self, first: Handle, second: Handle) -> float:
        """Return the time from one event that has happened to another."""
        milliseconds = c_float()
        self.check(self._cuda.cuEventElapsedTime(milliseconds, first.pointer, second.pointer))
        return milliseconds.value / 1000

    def upload(self, address: int, content: bytes) -> None:
        """Copy a few bytes to the GPU after the work given so far, without waiting for it."""
        if status := self._cuda.cuMemcpyHtoDAsync_v2(address, content, len(content), None):
            self.check(status)

    def download(self, address: int, count: int) -> bytes:
        """Wait for the work given so far, and return bytes of the GPU's memory."""
        content = (ctypes.c_char * count)()
        self.check(self._cuda.cuMemcpyDtoH_v2(content, address, count))
        return content.raw

    def synchronize(self) -> None:
        """Wait for the work given so far."""
        self.check(self._cuda.cuStreamSynchronize(None))

    def _make(self, function: Callable[..., int], *arguments: object) -> c_void_p:
        result = c_void_p()
        self.check(function(result, *arguments))
        return result

    def check(self, status: int) -> None:
        """Raise unless a status is that of success."""
        if status == _OUT_OF_MEMORY:
            raise MemoryError("The GPU is out of memory.")
        if status:
            text = c_char_p()
            self._cuda.cuGetErrorString(status, text)
            raise CudaError(f"CUDA error {status}: {(text.value or b'unknown').decode()}.")
