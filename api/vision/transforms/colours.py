"""Changing the values of an image's pixels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.utils import try_import
from oarlock.vision.transforms.images import Image, full_scale, in_floats, is_pillow

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "erase", "normalize",
    "to_grayscale", "to_tensor",
]  # fmt: skip


def to_tensor(pic: Image, data_format: str = "CHW") -> Tensor:
    """Return an image as a tensor laid out "CHW" or "HWC". Bytes become floats from 0 to 1."""
    require_choice("data_format", data_format, ("CHW", "HWC"))
    if is_pillow(pic):
        pic = np.asarray(
            pic.convert({"1": "L", "I;16": "I"}[pic.mode]) if pic.mode in ("1", "I;16") else pic
        )
    if isinstance(pic, Tensor):
        return pic if data_format == "CHW" else pic.moveaxis(-3, -1)
    array = np.atleast_3d(pic).transpose((2, 0, 1) if data_format == "CHW" else (0, 1, 2))
    return paddle.to_tensor(array / np.float32(255) if array.dtype == np.uint8 else array)


def normalize(
    img: Image, mean: ArrayLike, std: ArrayLike, data_format: str = "CHW", to_rgb: bool = False
) -> np.ndarray | Tensor:
    """Return ``(img - mean) / std`` by channel: a tensor for a tensor, and otherwise an array.

    `data_format` says where the channels are, and `to_rgb` reverses their order first.
    """
    require_choice("data_format", data_format, ("CHW", "HWC"))
    axis, shape = (-3, (-1, 1, 1)) if data_format == "CHW" else (-1, (-1,))
    if isinstance(img, Tensor):
        x = img if img.is_floating_point() else img.astype("float32")
        mean, std = [
            paddle.to_tensor(each, x.dtype, x.place).reshape(shape) for each in (mean, std)
        ]
        return ((x.flip(axis) if to_rgb else x) - mean) / std
    array = np.asarray(img, np.float32) if is_pillow(img) else img
    mean, std = (np.asarray(each, np.float32).reshape(shape) for each in (mean, std))
    return ((np.flip(array, axis) if to_rgb else array) - mean) / std


def _grey(x: Tensor) -> Tensor:
    if x.shape[1] not in (1, 3):
        raise ValueError(f"An image needs 1 or 3 channels for this, not {x.shape[1]}.")
    return x if x.shape[1] == 1 else 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


def to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """Return the brightness of each pixel, in one channel or repeated in three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels}.")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    return in_floats(img, lambda x: _grey(x).tile([1, num_output_channels, 1, 1]))


def _enhance(
    img: Image, factor: float, enhancer: str, dull: Callable[[Tensor], Tensor | float]
) -> Image:
    """Return the image that lies at `factor` on the way from ``dull(img)`` to `img`."""
    if factor < 0:
        raise ValueError(f"The factor cannot be negative, but is {factor}.")
    if is_pillow(img):
        return getattr(try_import("PIL.ImageEnhance"), enhancer)(img).enhance(factor)
    return in_floats(img, lambda x: (x * factor + dull(x) * (1 - factor)).clip(0, full_scale(img)))


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """Return `img` brighter: a factor of 0 gives black, and 1 no change."""
    return _enhance(img, brightness_factor, "Brightness", lambda x: 0)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """Return `img` with more contrast: a factor of 0 gives its mean grey, and 1 no change."""
    return _enhance(img, contrast_factor, "Contrast", lambda x: _grey(x).mean([2, 3], True))


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """Return `img` with more colour: a factor of 0 gives greys, and 1 no change."""
    return _enhance(img, saturation_factor, "Color", _grey)


def _turn_hue(x: Tensor, turns: float) -> Tensor:
    if x.shape[1] == 1:
        return x
    (red, green, blue), top = x.unbind(1), x.amax(1)
    spread = top - x.amin(1)
    step = paddle.where(spread > 0, spread, 1.0)
    sixths = paddle.where(top == green, 2 + (blue - red) / step, 4 + (red - green) / step)
    sixths = paddle.where(top == red, (green - blue) / step, sixths) + 6 * turns
    phases = [(sixths + start) % 6 for start in (5, 3, 1)]
    return paddle.stack([top - spread * k.minimum(4 - k).clip(0, 1) for k in phases], 1)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Return `img` with its hues moved by this part of the colour circle, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must lie in [-0.5, 0.5], not be {hue_factor}.")
    if not is_pillow(img):
        return in_floats(img, lambda x: _turn_hue(x, hue_factor))
    if img.mode in ("L", "1", "I", "F"):
        return img
    hue, *others = img.convert("HSV").split()
    hue = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return try_import("PIL.Image").merge("HSV", [hue, *others]).convert(img.mode)


def erase(img: Image, i: int, j: int, h: int, w: int, v: ArrayLike, inplace: bool = False) -> Image:
    """Return `img` with `v` in the `h` rows from `i` and the `w` columns from `j`."""
    if is_pillow(img):
        result = img if inplace else img.copy()
        array = erase(np.array(img), i, j, h, w, v, True)
        result.paste(try_import("PIL.Image").fromarray(array))
    elif isinstance(img, Tensor):
        result = img if inplace else img.clone()
        result[..., i : i + h, j : j + w] = v
    else:
        result = img if inplace else img.copy()
        np.atleast_3d(result)[i : i + h, j : j + w] = v
    return result
