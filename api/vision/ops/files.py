"""Image files as tensors."""

from __future__ import annotations

import io
import os

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.utils import try_import

__all__ = ["decode_jpeg", "read_file"]


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """Return a file's bytes as a uint8 vector."""
    return paddle.to_tensor(np.fromfile(filename, np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """Return the uint8 CHW image that the bytes `x` hold: "unchanged", "gray" or "rgb"."""
    require_choice("mode", mode, ("unchanged", "gray", "rgb"))
    image = try_import("PIL.Image").open(io.BytesIO(x.numpy().tobytes()))
    image = image.convert({"gray": "L", "rgb": "RGB"}.get(mode, image.mode))
    return paddle.to_tensor(np.atleast_3d(image).transpose(2, 0, 1), place=x.place)
