"""Transforms that do the same to every image, and the means of combining transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock import Tensor
from oarlock.vision.transforms import functional as F
from oarlock.vision.transforms.images import Fill, Image, Sides, pair

__all__ = [
    "BaseTransform", "CenterCrop", "Compose", "Grayscale", "Normalize", "Pad", "Resize", "ToTensor",
    "Transpose",
]  # fmt: skip

Keys = Sequence[str] | None


class Compose:
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "Compose(" + "".join(f"\n    {each}" for each in self.transforms) + "\n)"


class BaseTransform:
    """A transform of one image, or of a tuple whose parts `keys` names, such as "image" and "mask".

    A subclass defines ``_apply_image``, ``_apply_mask`` and so on; other parts pass unchanged. What
    its ``_get_params(inputs)`` returns is ``self.params`` for all the parts of one call.
    """

    def __init__(self, keys: Keys = None) -> None:
        if keys is not None and not isinstance(keys, (list, tuple)):
            raise ValueError(f"keys must be a list or a tuple of names, not {keys!r}.")
        self.keys, self.params = ("image",) if keys is None else keys, None
        for key in self.keys:
            if key not in ("coords", "boxes", "mask") and not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(f"{type(self).__name__} does not define _apply_{key}.")

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def __call__(self, inputs: Any) -> Any:
        parts = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(parts)
        outputs = list(parts)
        for position, key in enumerate(self.keys[: len(parts)]):
            if hasattr(self, f"_apply_{key}"):
                outputs[position] = getattr(self, f"_apply_{key}")(parts[position])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _apply_image(self, image: Image) -> Image:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_image.")

    def __repr__(self) -> str:
        settings = [f"{k}={v!r}" for k, v in vars(self).items() if k not in ("keys", "params")]
        return f"{type(self).__name__}({', '.join(settings)})"


class ToTensor(BaseTransform):
    """See `to_tensor`."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Image) -> Tensor:
        return F.to_tensor(image, self.data_format)


class Transpose(BaseTransform):
    """Reorders the axes: by default, from HWC to CHW. Pillow's image becomes an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Image) -> Image:
        return (image if isinstance(image, Tensor) else np.atleast_3d(image)).transpose(self.order)


class Normalize(BaseTransform):
    """See `normalize`. As in Paddle, one number stands for three channels."""

    def __init__(
        self,
        mean: ArrayLike = 0.0,
        std: ArrayLike = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = [[x] * 3 if isinstance(x, (int, float)) else x for x in (mean, std)]
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, image: Image) -> Image:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Resize(BaseTransform):
    """See `resize`."""

    def __init__(self, size: Sides, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Image) -> Image:
        return F.resize(image, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """See `center_crop`."""

    def __init__(self, size: Sides, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair(size)

    def _apply_image(self, image: Image) -> Image:
        return F.center_crop(image, self.size)


class Pad(BaseTransform):
    """See `pad`."""

    def __init__(
        self, padding: Sides, fill: Fill = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        if isinstance(padding, (list, tuple)) and len(padding) not in (2, 4):
            raise ValueError(f"padding must be 1, 2 or 4 widths, not {padding}.")
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Image) -> Image:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """See `to_grayscale`."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Image) -> Image:
        return F.to_grayscale(image, self.num_output_channels)
