"""Reference kernels: what each primitive means. Eager mode and the interpreter run them."""

from oarlock.executor.reference import contraction, elementwise, movement, reduction  # noqa: F401
from oarlock.executor.reference.table import KERNELS, Kernel, bind_kernel

__all__ = ["KERNELS", "Kernel", "bind_kernel"]
