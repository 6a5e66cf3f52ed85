"""The three kinds of image, and moving between them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor

# Pillow's image, an array of shape HW or HWC, or a tensor of shape CHW or NCHW.
Image = Any
# One number for every side or axis, or one for each.
Sides = int | Sequence[int]
# One value for every channel, one for each, or for Pillow the name of a colour.
Fill = float | Sequence[float] | str | None


def is_pillow(image: Image) -> bool:
    """Return whether `image` is Pillow's. Raise `TypeError` if it is no image at all."""
    if isinstance(image, (Tensor, np.ndarray)):
        if image.ndim in ((3, 4) if isinstance(image, Tensor) else (2, 3)):
            return False
    elif "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image):
        return True
    found = f"shape {list(image.shape)}" if hasattr(image, "shape") else str(type(image))
    raise TypeError(f"An image is Pillow's, an HW or HWC array, or a CHW tensor; not of {found}.")


def size_of(image: Image) -> tuple[int, int]:
    """Return the height and the width."""
    if is_pillow(image):
        return image.height, image.width
    height, width = image.shape[-2:] if isinstance(image, Tensor) else image.shape[:2]
    return height, width


def full_scale(image: Image) -> float:
    """Return the value of white. As in Paddle, an array of floats is taken to run to 255."""
    return 1.0 if isinstance(image, Tensor) and image.is_floating_point() else 255.0


def in_floats(image: Image, change: Callable[[Tensor], Tensor]) -> Image:
    """Return `change` of an array or a tensor, which it gets as floats laid out NCHW."""
    if isinstance(image, np.ndarray):
        planes = paddle.to_tensor(np.atleast_3d(image).transpose(2, 0, 1), place="cpu")
        result = in_floats(planes, change).numpy().transpose(1, 2, 0)
        return np.ascontiguousarray(
            result[..., 0] if image.ndim == 2 == result.shape[2] + 1 else result
        )
    x = image if image.is_floating_point() else image.astype("float32")
    result = change(x) if x.ndim == 4 else change(x[None])[0]
    if image.is_floating_point():
        return result
    limits = paddle.iinfo(image.dtype)
    return result.round().clip(limits.min, limits.max).astype(image.dtype)


def pair(size: Sides) -> tuple[int, int]:
    """Return a height and a width, from both or from one number."""
    height, width = size if isinstance(size, (list, tuple)) else (size, size)
    return height, width
