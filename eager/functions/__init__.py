"""The public tensor functions, in modules by subject. Each is a composition of primitives.

Oarlock's own code calls the modules' plain functions. `PUBLIC` holds what users call.
"""

from collections.abc import Callable
from typing import Any

from oarlock.eager.functions import (
    calling,
    creation,
    elementwise,
    gathering,
    in_place,
    joining,
    logic,
    matrices,
    ordering,
    products,
    reduction,
    sampling,
    scans,
    scattering,
    shapes,
)

_SUBJECTS = (
    creation,
    elementwise,
    logic,
    reduction,
    scans,
    ordering,
    products,
    shapes,
    joining,
    matrices,
    gathering,
    scattering,
    products,
    sampling,
    in_place,
)
_plain = {name: getattr(module, name) for module in _SUBJECTS for name in module.__all__}

PUBLIC: dict[str, Callable[..., Any]] = {
    name: calling.as_public(function)
    for name, function in (_plain | in_place.derive(_plain)).items()
}
