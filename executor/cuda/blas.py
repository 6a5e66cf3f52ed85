"""Matrix products on cuBLAS, called directly: CuPy's own calls refuse to be recorded."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from ctypes import POINTER, byref, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import NamedTuple

from oarlock.executor.cuda.driver import CudaError
from oarlock.executor.devices import GpuArray
from oarlock.executor.lowering import Extern, View
from oarlock.ir import dtypes

# What NVIDIA recommends for its largest GPUs. With it cuBLAS allocates nothing while recorded.
WORKSPACE_BYTES = 32 * 2**20

_DATA_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
_COMPUTE_FLOAT32, _COMPUTE_FLOAT64, _COMPUTE_TF32 = 68, 70, 77
_NO_NARROW_PARTIAL_SUMS = 16
_DEFAULT_ALGORITHM = -1
_ALLOCATION_FAILED = 3


class Operand(NamedTuple):
    """A batch of matrices as cuBLAS, which is column-major, sees the transposes."""

    is_transposed: bool
    leading: int
    between: int

    @staticmethod
    def of(view: View) -> Operand:
        """Describe a view of a product."""
        between, down, across = map(int, view.strides)
        if across == 1 and down >= view.shape[2]:
            return Operand(False, down, between)
        return Operand(True, across, between)


class Blas:
    """One GPU's cuBLAS handle. Its context must be current."""

    def __init__(self, workspace: GpuArray) -> None:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._cublas = cublas = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        matrices = (c_void_p, c_int, c_int64, c_int64)
        cublas.cublasCreate_v2.argtypes = [POINTER(c_void_p)]
        cublas.cublasSetStream_v2.argtypes = [c_void_p, c_void_p]
        cublas.cublasSetWorkspace_v2.argtypes = [c_void_p, c_void_p, c_size_t]
        cublas.cublasGemmStridedBatchedEx_64.argtypes = [
            *(c_void_p, c_int, c_int, c_int64, c_int64, c_int64),
            *(c_void_p, *matrices, *matrices, c_void_p, *matrices, c_int64, c_int, c_int),
        ]
        self._handle, self._workspace = c_void_p(), workspace
        self._stream: int | None = None
        self._lock = threading.Lock()
        _check(cublas.cublasCreate_v2(self._handle))
        _check(cublas.cublasSetMathMode(self._handle, _NO_NARROW_PARTIAL_SUMS))

    def multiply(
        self, step: Extern, may_use_tf32: bool, addresses: Sequence[int], stream: int
    ) -> None:
        """Start the product, given where its two operands and its result begin."""
        left, right, result = step.views
        dtype, cublas, handle = result.dtype, self._cublas, self._handle
        (count, rows, columns), kind = result.shape, _DATA_TYPES[dtype]
        is_double = dtype is dtypes.float64
        one, zero = (byref((c_double if is_double else c_float)(value)) for value in (1, 0))
        x, y = Operand.of(left), Operand.of(right)
        single = _COMPUTE_TF32 if may_use_tf32 and dtype is dtypes.float32 else _COMPUTE_FLOAT32
        # The transpose of x @ y is the product of the transposes, the other way round.
        arguments = (
            *(handle, y.is_transposed, x.is_transposed, columns, rows, left.shape[2], one),
            *(addresses[1], kind, y.leading, y.between, addresses[0], kind, x.leading, x.between),
            *(zero, addresses[2], kind, columns, rows * columns, count),
            *(_COMPUTE_FLOAT64 if is_double else single, _DEFAULT_ALGORITHM),
        )
        with self._lock:
            if stream != self._stream:
                _check(cublas.cublasSetStream_v2(handle, stream))
                # Setting the stream drops the workspace.
                _check(
                    cublas.cublasSetWorkspace_v2(handle, self._workspace.data.ptr, WORKSPACE_BYTES)
                )
                self._stream = stream
            _check(cublas.cublasGemmStridedBatchedEx_64(*arguments))


def _check(status: int) -> None:
    if status == _ALLOCATION_FAILED:
        raise MemoryError("The GPU has no memory left for cuBLAS.")
    if status:
        raise CudaError(f"cuBLAS failed with status {status}.")
