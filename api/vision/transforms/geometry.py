"""Moving an image's pixels. Points are (x, y), and pixel (0, 0) has its centre at (0.5, 0.5)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.nn.functional import grid_sample, interpolate
from oarlock.utils import try_import
from oarlock.vision.transforms.images import Fill, Image, Sides, in_floats, is_pillow, pair, size_of

__all__ = [
    "affine", "center_crop", "crop", "hflip", "pad", "perspective", "resize", "rotate", "vflip",
]  # fmt: skip

_Point = Sequence[float]


def _filter(interpolation: str) -> Any:
    filters = try_import("PIL.Image").Resampling
    require_choice("interpolation", interpolation, tuple(each.name.lower() for each in filters))
    return filters[interpolation.upper()]


def resize(img: Image, size: int | Sequence[int], interpolation: str = "bilinear") -> Image:
    """Return `img` at the height and width `size`; or, for one number, with that shorter side.

    Pillow's images take its filters. Others take "nearest", "bilinear", "bicubic" and "area".
    """
    height, width = size_of(img)
    if isinstance(size, int):
        size = (size * height // width, size) if width < height else (size, size * width // height)
    elif not isinstance(size, (list, tuple)) or len(size) != 2:
        raise TypeError(f"size must be one integer or two, not {size!r}.")
    if is_pillow(img):
        return img.resize(tuple(size[::-1]), _filter(interpolation))
    require_choice("interpolation", interpolation, ("nearest", "bilinear", "bicubic", "area"))
    return in_floats(img, lambda x: interpolate(x, list(size), mode=interpolation))


def pad(img: Image, padding: Sides, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Return `img` with a border: one width, two for x and y, or left, top, right and bottom.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric".
    """
    require_choice("padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
    if not isinstance(padding, (int, list, tuple)) or not isinstance(
        fill, (int, float, str, list, tuple)
    ):
        raise TypeError(
            f"padding and fill must be numbers or tuples, not {padding!r} and {fill!r}."
        )
    sides = (
        [padding] * 4
        if isinstance(padding, int)
        else list(padding) * (2 if len(padding) == 2 else 1)
    )
    if len(sides) != 4:
        raise ValueError(f"padding must be 1, 2 or 4 widths, not {padding}.")
    (left, top, right, bottom), (height, width) = sides, size_of(img)
    if is_pillow(img) and padding_mode == "constant":
        colour = tuple(fill) if isinstance(fill, list) else fill
        return try_import("PIL.ImageOps").expand(img, tuple(sides), colour)
    mode: Any = "edge" if padding_mode == "constant" else padding_mode
    rows = np.pad(np.arange(height), (top, bottom), mode)
    columns = np.pad(np.arange(width), (left, right), mode)
    if is_pillow(img):
        result = img.resize((len(columns), len(rows)))  # It keeps the mode and the palette.
        result.frombytes(
            np.asarray(img)[rows][:, columns].tobytes(),
            "raw",
            "1;8" if img.mode == "1" else img.mode,
        )
        return result
    result = img[..., rows, :][..., columns] if isinstance(img, Tensor) else img[rows][:, columns]
    if padding_mode == "constant" and isinstance(img, Tensor):
        result[...] = paddle.to_tensor(fill, img.dtype, img.place).reshape([-1, 1, 1])
        result[..., top : top + height, left : left + width] = img
    elif padding_mode == "constant":
        result[...] = fill
        result[top : top + height, left : left + width] = img
    return result


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """Return a rectangle of `img`."""
    if is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    rows, columns = slice(top, top + height), slice(left, left + width)
    return img[..., rows, columns] if isinstance(img, Tensor) else img[rows, columns]


def center_crop(img: Image, output_size: int | Sequence[int]) -> Image:
    """Return the middle of `img`, of this height and width."""
    (height, width), (rows, columns) = size_of(img), pair(output_size)
    rows, columns = int(rows), int(columns)
    return crop(img, round((height - rows) / 2), round((width - columns) / 2), rows, columns)


def hflip(img: Image) -> Image:
    """Return `img` with left and right exchanged."""
    if is_pillow(img):
        return try_import("PIL.ImageOps").mirror(img)
    return img.flip(-1) if isinstance(img, Tensor) else img[:, ::-1].copy()


def vflip(img: Image) -> Image:
    """Return `img` upside down."""
    if is_pillow(img):
        return try_import("PIL.ImageOps").flip(img)
    return img.flip(-2) if isinstance(img, Tensor) else img[::-1].copy()


def _colour(img: Image, fill: Fill) -> Fill:
    if isinstance(fill, (int, float)) and len(img.getbands()) > 1:
        return (fill,) * len(img.getbands())
    return tuple(fill) if isinstance(fill, list) else fill


def _warp(
    img: Image, source: np.ndarray, size: tuple[int, int], interpolation: str, fill: Fill
) -> Image:
    """Return the image whose point p shows the point ``source @ p`` of `img`, projectively."""
    if is_pillow(img):
        kinds, numbers = try_import("PIL.Image").Transform, source.flatten().tolist()
        kind = kinds.PERSPECTIVE if source[2, :2].any() else kinds.AFFINE
        return img.transform(
            size[::-1], kind, numbers[:8], _filter(interpolation), fillcolor=_colour(img, fill)
        )
    require_choice("interpolation", interpolation, ("nearest", "bilinear"))
    rows, columns = np.indices(size) + 0.5
    points = np.stack([columns, rows, np.ones(size)], -1) @ source.T
    grid = 2 * points[..., :2] / points[..., 2:] / size_of(img)[::-1] - 1

    def sample(x: Tensor) -> Tensor:
        # Sampling gives 0 outside the image, so the fill is made the origin.
        outside = paddle.to_tensor(fill or 0, x.dtype, x.place).reshape([-1, 1, 1])
        places = paddle.to_tensor(grid, x.dtype, x.place).expand([x.shape[0], *size, 2])
        return grid_sample(x - outside, places, interpolation, align_corners=False) + outside

    return in_floats(img, sample)


def _about(centre: _Point, linear: np.ndarray, shift: _Point = (0, 0)) -> np.ndarray:
    """Return the inverse of the map that applies `linear` about `centre`, and then `shift`."""
    inverse = np.eye(3)
    inverse[:2, :2] = np.linalg.inv(linear).round(15)
    inverse[:2, 2] = centre - inverse[:2, :2] @ np.add(centre, shift)
    return inverse


def _turn(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def rotate(
    img: Image,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: _Point | None = None,
    fill: Fill = 0,
) -> Image:
    """Return `img` turned anticlockwise by `angle` degrees. With `expand` it grows to hold all."""
    if is_pillow(img):
        centre = None if center is None else tuple(center)
        return img.rotate(
            angle, _filter(interpolation), expand, centre, fillcolor=_colour(img, fill)
        )
    size = height, width = size_of(img)
    turn, shift = _turn(-angle), [0.0, 0.0]
    if expand:
        columns, rows = np.ceil((abs(turn) @ (width, height)).round(6)).astype(int).tolist()
        size, shift = (rows, columns), [(columns - width) / 2, (rows - height) / 2]
    source = _about((width / 2, height / 2) if center is None else center, turn, shift)
    return _warp(img, source, size, interpolation, fill)


def affine(
    img: Image,
    angle: float,
    translate: _Point,
    scale: float,
    shear: float | _Point,
    interpolation: str = "nearest",
    fill: Fill = 0,
    center: _Point | None = None,
) -> Image:
    """Return `img` sheared, turned clockwise and scaled about `center`, and then translated.

    `angle` and `shear`, along x or along x and y, are in degrees.
    """
    slants: Any = list(shear) if isinstance(shear, (list, tuple)) else [shear, 0]
    if not isinstance(translate, (list, tuple)) or not isinstance(
        center, (list, tuple, type(None))
    ):
        raise TypeError(f"translate and center must be pairs, not {translate!r} and {center!r}.")
    if len(translate) != 2 or len(slants) not in (1, 2) or scale <= 0:
        raise ValueError("affine needs a pair to translate by, one or two shears and a scale > 0.")
    along_x, along_y = (math.tan(math.radians(slant)) for slant in (slants[0], slants[-1]))
    linear = scale * _turn(angle) @ [[1, 0], [-along_y, 1]] @ [[1, -along_x], [0, 1]]
    size = height, width = size_of(img)
    source = _about((width / 2, height / 2) if center is None else center, linear, translate)
    return _warp(img, source, size, interpolation, fill)


def perspective(
    img: Image,
    startpoints: Sequence[_Point],
    endpoints: Sequence[_Point],
    interpolation: str = "nearest",
    fill: Fill = 0,
) -> Image:
    """Return `img` under the projection that takes four `startpoints` to `endpoints`."""
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints))[0]
    return _warp(img, np.append(solution, 1).reshape(3, 3), size_of(img), interpolation, fill)
