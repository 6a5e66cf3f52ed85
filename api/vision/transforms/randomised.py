"""Transforms that draw their settings for each image, from Python's `random`."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock import Tensor
from oarlock.vision.transforms import functional as F
from oarlock.vision.transforms.fixed import BaseTransform, Keys
from oarlock.vision.transforms.images import Fill, Image, Sides, full_scale, pair, size_of

__all__ = [
    "BrightnessTransform", "ColorJitter", "ContrastTransform", "HueTransform", "RandomAffine",
    "RandomCrop", "RandomErasing", "RandomHorizontalFlip", "RandomPerspective", "RandomResizedCrop",
    "RandomRotation", "RandomVerticalFlip", "SaturationTransform",
]  # fmt: skip

_Range = Sequence[float]
_ATTEMPTS = 10


class _SettingError(ValueError, AssertionError):
    """Paddle raises either."""


def _range(
    name: str,
    given: float | _Range,
    centre: float = 0,
    low: float = -math.inf,
    high: float = math.inf,
) -> tuple[float, float]:
    """Return a pair of bounds, from a pair or from a distance to each side of `centre`."""
    if isinstance(given, (int, float)):
        bounds = max(centre - given, 0) if low == 0 else centre - given, centre + given
    elif isinstance(given, (list, tuple)):
        bounds = tuple(given)
    else:
        raise TypeError(f"{name} must be a number or a pair, not {given!r}.")
    if len(bounds) != 2 or not low <= bounds[0] <= bounds[1] <= high:
        raise _SettingError(f"{name} must give a rising pair within [{low}, {high}], not {given}.")
    return bounds


class _Random(BaseTransform):
    def __call__(self, inputs: Any) -> Any:
        if not paddle.in_dynamic_mode():
            raise NotImplementedError(
                f"A Program would repeat one draw of {type(self).__name__}. Use it in a Dataset."
            )
        return super().__call__(inputs)


class _Sometimes(_Random):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = _range("prob", (prob, prob), 0, 0, 1)[0]

    def _apply_image(self, image: Image) -> Image:
        return self._change(image) if random.random() < self.prob else image

    def _change(self, image: Image) -> Image:
        raise NotImplementedError


class RandomHorizontalFlip(_Sometimes):
    """Exchanges left and right, with the probability `prob`."""

    def _change(self, image: Image) -> Image:
        return F.hflip(image)


class RandomVerticalFlip(_Sometimes):
    """Turns an image upside down, with the probability `prob`."""

    def _change(self, image: Image) -> Image:
        return F.vflip(image)


class RandomCrop(_Random):
    """Takes a rectangle of `size` from anywhere, after `padding` or as much as it needs."""

    def __init__(
        self,
        size: Sides,
        padding: Sides | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, image: Image) -> Image:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        short = [max(wanted - size, 0) for wanted, size in zip(self.size, size_of(image))]
        if any(short) and not self.pad_if_needed:
            raise ValueError(
                f"An image of {size_of(image)} holds no {self.size}. Use pad_if_needed."
            )
        image = F.pad(image, short[::-1], self.fill, self.padding_mode) if any(short) else image
        top, left = [
            random.randint(0, size - wanted) for wanted, size in zip(self.size, size_of(image))
        ]
        return F.crop(image, top, left, *self.size)


def _rectangle(image: Image, scale: _Range, ratio: _Range) -> tuple[int, int, int, int] | None:
    """Return the top, left, height and width of a part of this area and width for its height."""
    height, width = size_of(image)
    for _ in range(_ATTEMPTS):
        area = random.uniform(*scale) * height * width
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return top, left, rows, columns
    return None


class RandomResizedCrop(_Random):
    """Resizes a part whose share of the area lies in `scale`, and whose aspect lies in `ratio`."""

    def __init__(
        self,
        size: Sides,
        scale: _Range = (0.08, 1.0),
        ratio: _Range = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = pair(size), interpolation
        self.scale, self.ratio = _range("scale", scale, low=0), _range("ratio", ratio, low=0)

    def _apply_image(self, image: Image) -> Image:
        part = _rectangle(image, self.scale, self.ratio)
        if part is None:  # The largest in the middle whose aspect is allowed.
            height, width = size_of(image)
            rows = min(height, round(width / self.ratio[0]))
            columns = min(width, round(height * self.ratio[1]))
            part = (height - rows) // 2, (width - columns) // 2, rows, columns
        return F.resize(F.crop(image, *part), self.size, self.interpolation)


class RandomErasing(_Sometimes):
    """Covers a rectangle with `value`: a number, one for each channel, or "random" for noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: _Range = (0.02, 0.33),
        ratio: _Range = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be a number, several, or 'random', not {value!r}.")
        self.scale, self.ratio = _range("scale", scale, 0, 0, 1), _range("ratio", ratio, low=0)
        self.value, self.inplace = value, inplace

    def _change(self, image: Image) -> Image:
        # Here `ratio` is the height over the width.
        part = _rectangle(image, self.scale, (1 / self.ratio[1], 1 / self.ratio[0]))
        if part is None:
            return image
        is_tensor = isinstance(image, Tensor)
        channels = image.shape[-3] if is_tensor else np.atleast_3d(image).shape[2]
        if isinstance(self.value, str):
            values = np.random.normal(size=(*part[2:], channels)) * full_scale(image)
            values = values if full_scale(image) == 1 else values % 256
        else:
            values = np.reshape(self.value, (1, 1, -1))
        if values.shape[2] not in (1, channels):
            raise ValueError(f"value needs one number, or {channels}, not {self.value}.")
        if is_tensor:
            return F.erase(
                image,
                *part,
                paddle.to_tensor(values.transpose(2, 0, 1), image.dtype, image.place),
                self.inplace,
            )
        return F.erase(image, *part, values, self.inplace)


class RandomRotation(_Random):
    """Turns by an angle between a pair of `degrees`, or up to one either way. See `rotate`."""

    def __init__(
        self,
        degrees: float | _Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _range("degrees", degrees), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, image: Image) -> Image:
        angle = random.uniform(*self.degrees)
        return F.rotate(image, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(_Random):
    """Draws the settings of `affine`.

    `translate` has the largest shares of the width and the height. `shear` is a range along x, or
    four numbers for ranges along x and y.
    """

    def __init__(
        self,
        degrees: float | _Range,
        translate: Sequence[float] | None = None,
        scale: _Range | None = None,
        shear: float | _Range | None = None,
        interpolation: str = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _range("degrees", degrees)
        self.scale = _range("scale", scale or (1, 1), low=0)
        if translate is not None and (
            len(translate) != 2 or not 0 <= min(translate) <= max(translate) <= 1
        ):
            raise ValueError(f"translate must be two shares in [0, 1], not {translate}.")
        both = isinstance(shear, (list, tuple)) and len(shear) == 4
        slants: Any = shear or 0
        self.shear = [
            _range("shear", each) for each in ((slants[:2], slants[2:]) if both else (slants, 0))
        ]
        self.translate, self.interpolation = translate or (0, 0), interpolation
        self.fill, self.center = fill, center

    def _apply_image(self, image: Image) -> Image:
        angle, sizes = random.uniform(*self.degrees), size_of(image)[::-1]
        shift = [int(random.uniform(-1, 1) * share * n) for share, n in zip(self.translate, sizes)]
        scale, *shear = [random.uniform(*each) for each in (self.scale, *self.shear)]
        return F.affine(
            image, angle, shift, scale, shear, self.interpolation, self.fill, self.center
        )


class RandomPerspective(_Sometimes):
    """Moves each corner inward, by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.distortion_scale = _range("distortion_scale", [distortion_scale] * 2, 0, 0, 1)[0]
        self.interpolation, self.fill = interpolation, fill

    def get_params(
        self, width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """Return the four corners, clockwise from the top left, and where they go."""

        def moved(position: int, size: int) -> int:
            step = int(random.uniform(0, int(distortion_scale * (size // 2)) + 1))
            return position - step if position else step

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[moved(x, width), moved(y, height)] for x, y in corners]

    def _change(self, image: Image) -> Image:
        height, width = size_of(image)
        before, after = self.get_params(width, height, self.distortion_scale)
        return F.perspective(image, before, after, self.interpolation, self.fill)


class _Jitter(_Random):
    _adjust: Callable[[Image, float], Image]
    _limits: tuple[float, float, float] = (1, 0, math.inf)  # What changes nothing; least; most.

    def __init__(self, value: float | _Range, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _range("value", value, *self._limits)

    def _apply_image(self, image: Image) -> Image:
        if self.value == (self._limits[0],) * 2:
            return image
        return self._adjust(image, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """Draws the factor of `adjust_brightness` from a pair, or from within `value` of 1."""

    _adjust = staticmethod(F.adjust_brightness)


class ContrastTransform(_Jitter):
    """Draws the factor of `adjust_contrast` from a pair, or from within `value` of 1."""

    _adjust = staticmethod(F.adjust_contrast)


class SaturationTransform(_Jitter):
    """Draws the factor of `adjust_saturation` from a pair, or from within `value` of 1."""

    _adjust = staticmethod(F.adjust_saturation)


class HueTransform(_Jitter):
    """Draws the factor of `adjust_hue` from a pair, or from within `value` of 0."""

    _adjust, _limits = staticmethod(F.adjust_hue), (0, -0.5, 0.5)


class ColorJitter(_Random):
    """Changes brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self,
        brightness: float | _Range = 0,
        contrast: float | _Range = 0,
        saturation: float | _Range = 0,
        hue: float | _Range = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast = brightness, contrast
        self.saturation, self.hue = saturation, hue

    def _apply_image(self, image: Image) -> Image:
        kinds = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        amounts = self.brightness, self.contrast, self.saturation, self.hue
        steps = [kind(amount) for kind, amount in zip(kinds, amounts) if amount is not None]
        random.shuffle(steps)
        for step in steps:
            image = step(image)
        return image
