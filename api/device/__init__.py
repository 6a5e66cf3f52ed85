"""Choosing a device, and asking which there are."""

import importlib.util

from oarlock.eager.places import get_device, set_device

__all__ = ["get_device", "is_compiled_with_cuda", "is_compiled_with_rocm", "set_device"]


def is_compiled_with_cuda() -> bool:
    """Return whether a GPU can be used: CuPy is installed, and finds a driver and a device."""
    return bool(importlib.util.find_spec("cupy") and importlib.import_module("cupy").is_available())


def is_compiled_with_rocm() -> bool:
    """Return False: Oarlock does not run on AMD GPUs."""
    return False
