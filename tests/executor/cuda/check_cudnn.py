"""Make every kind of cuDNN call of the real front end, which needs a process of its own.

A stub stands for the back end and the CUDA runtime. It gives a version and a card, which is all
that the front end needs to check a graph's arguments, dimensions and support. Later calls reach
the stub, and so may fail for a missing symbol but not for their arguments.
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import cudnn
import pytest

from oarlock.executor.cuda import target, trials
from oarlock.executor.cuda.cudnn import OLDEST_VERSION, Cudnn
from oarlock.executor.devices import Numerics
from oarlock.executor.lowering import Extern
from oarlock.executor.lowering.externs import CONVOLUTIONS
from oarlock.ir import dtypes, primitives as p

STUB = """
extern "C" {
int major_version;
long cudnnGetVersion() { return VERSION; }
int cudnnCreate(void** handle) { return *handle = &major_version, 0; }
int cudnnSetStream(void*, void*) { return 0; }
int cudaGetDevice(int* device) { return *device = 0; }
// This is where cudaDeviceProp has its field `major`.
int cudaGetDeviceProperties(int* card, int) { return card[90] = major_version, 0; }
}
"""
# These ask the back end for engines, or run one.
NEED_A_GPU = {"build_operation_graph", "create_execution_plans", "check_support", "build_plans"}


def load_stub(folder):
    if not shutil.which("g++"):
        sys.exit("needs g++")
    path = f"{folder}/stub.so"
    options = ["-shared", "-fPIC", "-w", f"-DVERSION={OLDEST_VERSION}", "-o", path]
    options += ["-Wl,-soname,libcudart.so.13"]
    subprocess.run(["g++", *options, "-x", "c++", "-"], input=STUB, text=True, check=True)
    stub = ctypes.CDLL(path)
    cudnn._pybind_module._set_dlhandle_cudnn(stub._handle)
    return stub


class Graph:
    """A real graph, whose calls may fail only for want of a back end."""

    calls = set()

    def __init__(self, **options):
        self._real = cudnn.pygraph(**options)

    def __getattr__(self, name):
        def call(*args, **kwargs):
            self.calls.add(name)
            try:
                return getattr(self._real, name)(*args, **kwargs)
            except (RuntimeError, cudnn.cudnnGraphNotSupportedError):
                if name not in NEED_A_GPU | {"execute"}:
                    raise

        return call

    def get_workspace_size(self):
        assert (
            "(self: cudnn._compiled_module.pygraph) -> int" in self._real.get_workspace_size.__doc__
        )
        return 0


def main():
    with tempfile.TemporaryDirectory() as folder:
        stub = load_stub(folder)
    workspace = SimpleNamespace(nbytes=256, data=SimpleNamespace(ptr=256))
    library = Cudnn(SimpleNamespace(**vars(cudnn) | {"pygraph": Graph}), lambda _: workspace)
    narrow = (dtypes.float16, dtypes.bfloat16)
    kinds = [trials.Kind(p.composite, x, is_causal=c) for x in narrow for c in (False, True)]
    kinds += [
        trials.Kind(primitive, dtype, rank, is_grouped=rank == 2)
        for primitive in CONVOLUTIONS
        for dtype in (dtypes.float32, *narrow)
        for rank in (1, 2, 3)
    ]
    for kind in kinds:
        steps = target.lower_for_gpu(trials.example(kind), target.has_library).steps
        for step in (each for each in steps if isinstance(each, Extern)):
            for major, is_on in [(8, False), (9, True)]:
                ctypes.c_int.in_dll(stub, "major_version").value = major
                call = library.prepare(step, Numerics(is_on, is_on, is_on))
                call([256 * (1 + n) for n in range(len(step.views))], 0)
    # The front end does check, and by the card: sm_80 has no gradient for so wide a head.
    steps = target.lower_for_gpu(trials.example(kinds[0]), target.has_library).steps
    step = [each for each in steps if isinstance(each, Extern)][-1]

    def widened(views):
        return tuple(x._replace(shape=(*x.shape[:3], 136)) if x.shape[3] > 1 else x for x in views)

    wide = replace(step, operands=widened(step.operands), results=widened(step.results))
    library.prepare(wide, Numerics(False, False, False))
    ctypes.c_int.in_dll(stub, "major_version").value = 8
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="less than or equal to 128"):
        library.prepare(wide, Numerics(False, False, False))
    wanted = {"conv_fprop", "conv_dgrad", "conv_wgrad", "sdpa", "sdpa_backward", "validate"}
    assert wanted | NEED_A_GPU <= Graph.calls


if __name__ == "__main__":
    main()
