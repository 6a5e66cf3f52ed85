"""Reference kernels: what each primitive means. Eager mode and the interpreter run them."""

from oarlock.executor.reference import (  # noqa: F401
    collective,
    contraction,
    elementwise,
    library,
    movement,
    reduction,
)
from oarlock.executor.reference.table import KERNELS, Kernel, bind_kernel

__all__ = ["KERNELS", "Kernel", "bind_kernel"]
