"""Tensors from raw bytes, which is how the safetensors package reads its files for Paddle."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock.ir.dtypes import DTypeLike, as_dtype

__all__ = ["MmapStorage", "frombuffer"]


def frombuffer(buffer: Any, dtype: DTypeLike = "uint8", count: int = -1, offset: int = 0) -> Tensor:
    """Return a copy of `count` elements of `buffer`, from the byte `offset`."""
    return paddle.to_tensor(
        np.frombuffer(buffer, as_dtype(dtype).numpy, count, offset), place="cpu"
    )


class MmapStorage:
    """The first `nbytes` of a file, which are read only when a slice of them is asked for."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._bytes = np.memmap(filename, np.uint8, "r", shape=(nbytes,))

    def get_slice(
        self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """Return a copy of some of the bytes, read as `dtype`. A `stop` of -1 is the end."""
        return frombuffer(
            np.ascontiguousarray(self._bytes[start : None if stop == -1 else stop : step]), dtype
        )
