"""Reference kernels: what each primitive means. Eager mode and the interpreter run them."""

from oarlock.executor.reference import (  # noqa: F401
    collective,
    contraction,
    elementwise,
    library,
    movement,
    reduction,
)
from oarlock.executor.reference.table import KERNELS, ReferenceKernel, bind_kernel

__all__ = ["KERNELS", "ReferenceKernel", "bind_kernel"]
