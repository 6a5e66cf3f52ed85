"""A `Gpu` whose memory is the host's, and whose kernels a C++ compiler builds for the host.

All but the driver, cuBLAS, cuDNN and CuPy is real: the source, the launches and the table.
"""

from __future__ import annotations

import contextlib
import ctypes
import shutil
import subprocess
import tempfile
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from emulated_cudnn import FrontEnd

from oarlock.executor.cuda import CompiledGraph, Gpu
from oarlock.executor.cuda.blas import Operand
from oarlock.executor.cuda.cudnn import Cudnn
from oarlock.executor.cuda.libraries import Libraries
from oarlock.executor.cuda.memory import Memory
from oarlock.executor.cuda.nvrtc import compile_sources, prelude
from oarlock.executor.devices import CPU
from oarlock.executor.interpreter import Interpreter

HEADER = Path(__file__).with_name("cuda_on_host.h")
# Bytes around each array that no kernel may write. As floats they are NaN, and so is new memory.
MARGIN, POISON = 256, 0xFF


class DeviceArray(np.ndarray):
    """What the back end uses of CuPy's arrays."""

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    @property
    def _c_contiguous(self):
        return self.flags.c_contiguous


class HostDriver:
    """Stands for `Driver`, and counts what a call costs."""

    def __init__(self):
        self.sources = {}
        self.counts = dict.fromkeys(["launch", "replay", "record", "download"], 0)
        self._recording = None

    def load(self, sources):
        missing = [source for source in dict.fromkeys(sources) if source not in self.sources]
        if missing:
            library = _build(missing)
            for number, source in enumerate(missing):
                self.sources[source] = library, library[f"entry{number}"]
        return [self.sources[source] for source in sources]

    def start(self, action, stream, log):
        if stream:
            self._recording.append(action)
        else:
            self.counts["launch"] += 1
            action()
        log.append(0)

    def launch(self, function, blocks, words, stream, log):
        library, entry = function
        assert blocks > 0 and len(words) <= 4096

        def action():
            assert library.run_grid(entry, blocks, words), "threads parted ways, or a run is askew"

        self.start(action, stream, log)

    def record(self, work):
        self.counts["record"] += 1
        actions = self._recording = []
        work(1)

        def replay(log):
            self.counts["replay"] += 1
            for action in actions:
                action()
            log.append(0)

        return replay

    def check(self, status):
        assert not status

    def synchronize(self):
        pass

    # Work is done as soon as it is given, so an event is only a time.
    def event(self):
        return time.perf_counter()

    def has_happened(self, event):
        return True

    def wait_for(self, event):
        pass

    def seconds_between(self, first, second):
        return second - first

    def shared_words(self, count):
        return (ctypes.c_uint64 * count)()

    def upload(self, address, content):
        ctypes.memmove(address, content, len(content))

    def download(self, address, count):
        self.counts["download"] += 1
        return ctypes.string_at(address, count)


def _build(sources):
    if not shutil.which("g++"):
        pytest.skip("running CUDA source on the host needs g++")
    parts = [HEADER.read_text(), prelude()]
    for number, source in enumerate(sources):
        parts.append(
            f"namespace source{number} {{\n#define run run{number}\n{source}#undef run\n}}"
        )
        call = f"call_with(source{number}::run{number}, words)"
        parts.append(f'extern "C" void entry{number}(const void* words) {{ {call}; }}')
    options = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-U_FORTIFY_SOURCE"]
    options += ["-fno-gnu-unique", "-Wl,-Bsymbolic", "-ffp-contract=off"]
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", *options, "-x", "c++", "-", "-o", f"{folder}/kernels.so"]
        built = subprocess.run(command, input="\n".join(parts), text=True, capture_output=True)
        assert not built.returncode, built.stderr[:4000]
        library = ctypes.CDLL(f"{folder}/kernels.so")
    library.run_grid.restype = ctypes.c_bool
    return library


def _array_at(address, shape, dtype, strides):
    """Return an array over raw memory. Strides count elements."""
    first = np.frombuffer(
        (ctypes.c_char * dtype.itemsize).from_address(address), f"V{dtype.itemsize}"
    )
    steps = [stride * dtype.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(first, shape, steps).view(dtype).view(DeviceArray)


class HostBlas:
    """Stands for `Blas`. It reads the operands as cuBLAS would, from what cuBLAS is told."""

    def __init__(self, driver):
        self._driver = driver

    def multiply(self, step, may_use_tf32, addresses, stream):
        self.may_use_tf32 = may_use_tf32

        def matrices(view, address):
            is_transposed, leading, between = Operand.of(view)
            assert leading >= view.shape[1 if is_transposed else 2]
            strides = (between, 1, leading) if is_transposed else (between, leading, 1)
            return _array_at(address, view.shape, view.dtype.numpy, strides)

        def action():
            x, y, result = map(matrices, step.views, addresses)
            result[...] = x.astype(np.float64) @ y.astype(np.float64)

        self._driver.start(action, stream, [])


class HostPool:
    """Stands for CuPy's pool. It counts the arrays that are alive, and keeps what they freed."""

    def __init__(self):
        self._used = self._total = 0

    def add(self, array):
        self._change(array.nbytes)
        weakref.finalize(array, self._change, -array.nbytes)

    def _change(self, nbytes):
        self._used += nbytes
        self._total = max(self._total, self._used)

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._total

    def free_all_blocks(self):
        self._total = self._used


class EmulatedGpu(Gpu):
    """Trials of the libraries take long here, so they are skipped unless it `makes_trials`."""

    scipy_linalg = scipy.linalg
    checking_solvers = contextlib.nullcontext

    def __init__(self, makes_trials=False):
        self.name, self.index, self.xp, self.array_type = "gpu:0", 0, np, DeviceArray
        self.driver, self._pool = HostDriver(), HostPool()
        self.reports, self._allocations = {}, []
        self.libraries, self.memory = Libraries(self), Memory(self._pool)
        self.front_end = FrontEnd(self.driver, _array_at)
        self.libraries.blas = HostBlas(self.driver)
        self.libraries.cudnn = Cudnn(self.front_end, lambda nbytes: self.empty((nbytes,), "u1"))
        if not makes_trials:
            self.libraries.passes = lambda *_: True

    def activate(self):
        self.reports = {}
        return contextlib.nullcontext()

    def put(self, array):
        if isinstance(array, DeviceArray):
            return array
        result = self.empty(array.shape, array.dtype)
        result[...] = array
        return result

    def own_kernel(self, *use):
        kernel = super().own_kernel(*use)
        return kernel and (lambda *arrays: kernel(*map(self.put, arrays)))

    def empty(self, shape, dtype):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.full(nbytes + 2 * MARGIN, POISON, np.uint8)
        self._allocations.append(memory)
        array = DeviceArray(shape, dtype, memory, MARGIN)
        self._pool.add(array)
        self.memory.note(nbytes)
        return array

    def array_at(self, address, view):
        start = address + view.offset * view.dtype.itemsize
        return _array_at(start, view.shape, view.dtype.numpy, view.strides)

    def check_margins(self):
        for memory in self._allocations:
            assert (memory[:MARGIN] == POISON).all() and (memory[-MARGIN:] == POISON).all()


def with_host_arrays(run, device):
    """Return `run` for NumPy arrays, which get their updates back even if it raises."""

    def call(arrays, receipt=None):
        moved = [device.put(array) for array in arrays]
        try:
            outputs = [np.array(CPU.put(output)) for output in run(moved)]
            if receipt is not None:
                receipt.append(outputs)
            return outputs
        finally:
            for array, copy in zip(arrays, moved):
                array[...] = CPU.put(copy)
            if isinstance(device, EmulatedGpu):
                device.check_margins()

    return call


def compiled_on(device):
    """Return a back end for `assert_same_results`."""
    return lambda graph: with_host_arrays(CompiledGraph(graph, device).bind(), device)


class OnHost:
    """Stands for the result of `compile_graph` on the CPU, and computes on a GPU."""

    def __init__(self, graph, device):
        self._compiled, self._device = CompiledGraph(graph, device), device

    def bind(self, *sizes):
        return with_host_arrays(self._compiled.bind(*sizes), self._device)


def eager_on(device):
    """Return a back end for `assert_same_results` that runs one primitive at a time."""
    return lambda graph: with_host_arrays(Interpreter(graph, device), device)


def check_compiles(sources):
    """Compile sources with NVRTC, for the A100 and the H100."""
    nvrtc = pytest.importorskip("cupy", reason="needs the extra 'gpu-checks'").cuda.nvrtc
    try:
        nvrtc.getVersion()
    except (RuntimeError, OSError):
        pytest.skip("needs NVRTC, which the extra 'gpu-checks' has")
    for architecture in ("sm_80", "sm_90"):
        assert all(compile_sources(list(sources), architecture))
