"""Small private functions of Paddle's utilities."""

from __future__ import annotations

import logging
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from oarlock import Tensor, distributed
from oarlock.amp import is_autocast_enabled as amp_state

__all__ = [
    "_get_unique_endpoints", "_is_numpy_image", "_is_parallel_ctx_initialized", "_is_pil_image",
    "_is_tensor_image", "amp_state", "assert_same_structure", "logger",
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


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless two nests have their leaves in the same places, and containers of one type."""
    first, second = _places(nest1), _places(nest2)
    if first != second:
        raise ValueError("The structures differ. They must nest alike, with the same keys.")
    if check_types and first is not None and type(nest1) is not type(nest2):
        raise TypeError(f"One has a {type(nest1).__name__} for a {type(nest2).__name__}.")
    for place in first or ():
        assert_same_structure(nest1[place], nest2[place], check_types)


def _places(nest: object) -> set[Hashable] | None:
    if isinstance(nest, (list, tuple)):
        return set(range(len(nest)))
    return set(nest) if isinstance(nest, dict) else None
