"""Small private functions of Paddle's utilities."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable

import numpy as np

from oarlock import Tensor, distributed
from oarlock.amp import is_autocast_enabled as amp_state

__all__ = [
    "_get_unique_endpoints", "_is_numpy_image", "_is_parallel_ctx_initialized", "_is_pil_image",
    "_is_tensor_image", "amp_state", "logger",
]  # fmt: skip

_is_parallel_ctx_initialized = distributed.is_initialized
logger = logging.getLogger("oarlock.distributed")


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """Return one ``host:port`` for each host."""
    return set({each.partition(":")[0]: each for each in sorted(trainer_endpoints)[::-1]}.values())


def _is_pil_image(image: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def _is_numpy_image(image: object) -> bool:
    return isinstance(image, np.ndarray) and image.ndim in (2, 3)


def _is_tensor_image(image: object) -> bool:
    return isinstance(image, Tensor)
