"""The GPU back end: kernels as CUDA C, compiled by NVRTC and replayed as CUDA graphs.

Importing it does not import CuPy; asking for a `Gpu` does.
"""

from oarlock.executor.cuda.compiled import CompiledGraph
from oarlock.executor.cuda.device import Gpu

__all__ = ["CompiledGraph", "Gpu"]
