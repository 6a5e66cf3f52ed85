"""Reading image files."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

import oarlock as paddle
from oarlock.eager.nn_ops.arguments import require_choice
from oarlock.utils import try_import

_settings = {"backend": "pil"}


def chosen_backend(backend: str | None) -> str:
    """Return `backend` or, for None, the default."""
    backend = _settings["backend"] if backend is None else backend
    require_choice("backend", backend, ("pil", "cv2", "tensor"))
    return backend


def set_image_backend(backend: str) -> None:
    """Choose what images are read as: "pil" images, "cv2" arrays or a "tensor"."""
    _settings["backend"] = chosen_backend(str(backend))


def get_image_backend() -> str:
    """Return what `set_image_backend` chose."""
    return _settings["backend"]


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """Return a Pillow image, OpenCV's array of blue, green and red, or a uint8 CHW tensor."""
    backend = chosen_backend(backend)
    if backend == "cv2":
        return try_import("cv2").imread(os.fspath(path))
    image = try_import("PIL.Image").open(path)
    if backend == "pil":
        return image
    with image:
        return paddle.to_tensor(np.array(image.convert("RGB")).transpose(2, 0, 1))
