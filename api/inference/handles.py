"""The named inputs and outputs of a predictor."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.eager.core import conversion, handles
from oarlock.executor.devices import CPU
from oarlock.ir import dtypes
from oarlock.ir.graph import TensorType
from oarlock.ir.sizes import Dim


class DataType(enum.IntEnum):
    """The dtype of an input or an output."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """Return the size of one element."""
    return dtypes.as_dtype(DataType(dtype).name.lower()).itemsize


class Tensor:
    """An input or an output of a predictor. It stays valid from one run to the next."""

    def __init__(self, name: str, type: TensorType) -> None:
        self._name, self._dtype = name, type.dtype
        self._shape = [-1 if isinstance(size, Dim) else size for size in type.shape]
        self._content: Any = None  # An array, once there is one.

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the next input. `copy_from_cpu` needs no such notice."""
        self._shape = [int(size) for size in shape]
        if self._content is not None:
            fits = self._content.size == math.prod(self._shape)
            self._content = self._content.reshape(self._shape) if fits else None

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Take a copy of an array as the input."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu() takes a NumPy array, not a {type(data).__name__}.")
        self._content = np.array(data, order="C")

    def share_external_data(self, data: ArrayLike) -> None:
        """Take a tensor as the input, without a copy."""
        self._content = handles.read(conversion.as_tensor(data))

    def copy_to_cpu(self) -> np.ndarray:
        """Return a copy of the content."""
        if self._content is None:
            raise RuntimeError(f"{self._name} has no content yet. Call the predictor's run().")
        return np.array(CPU.put(self._content))

    def shape(self) -> list[int]:
        """Return the shape of the content; before there is any, with -1 for a size that varies."""
        return list(self._shape if self._content is None else self._content.shape)

    def type(self) -> DataType:
        """Return the dtype that the model has for it."""
        return DataType[self._dtype.name.upper()]

    def lod(self) -> list[list[int]]:
        """Return no levels of sequences: Oarlock's tensors have none."""
        return []
