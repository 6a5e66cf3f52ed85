"""What programs ask of Paddle's C++ core."""

from oarlock.device import is_compiled_with_cuda, is_compiled_with_rocm
from oarlock.eager.core.places import CPUPlace, CUDAPlace, Place
from oarlock.eager.publishing import publish
from oarlock.static import Scope

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Place",
    "Scope",
    "is_bfloat16_supported",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_float16_supported",
]


def is_bfloat16_supported(place: Place) -> bool:
    """Return True: every place has both 16-bit floating-point types."""
    return True


is_float16_supported = is_bfloat16_supported


publish(__name__)
