"""The GPU back end: kernels as CUDA C, compiled by NVRTC and replayed as CUDA graphs.

Importing it does not import CuPy; asking for a `Gpu` does.
"""

from oarlock.executor.cuda.compiled import CompiledGraph
from oarlock.executor.cuda.device import Gpu
from oarlock.executor.devices import Device
from oarlock.ir.graph import Graph

__all__ = ["CompiledGraph", "Gpu", "compile_for_gpu"]


def compile_for_gpu(graph: Graph, device: Device) -> CompiledGraph:
    """Return generated code for a graph with known sizes, with the contract of `Executable`."""
    assert isinstance(device, Gpu)
    return CompiledGraph(graph, device)
