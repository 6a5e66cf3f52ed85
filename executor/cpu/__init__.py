"""The CPU back end: kernels as LLVM IR, compiled by llvmlite and run by one native call."""

from oarlock.executor.cpu.compiled import CompiledGraph
from oarlock.executor.profiling import KernelProfile

__all__ = ["CompiledGraph", "KernelProfile"]
