"""The CPU back end: kernels as LLVM IR, compiled by llvmlite and run by one native call."""

from oarlock.executor.cpu.compiled import CompiledGraph

__all__ = ["CompiledGraph"]
