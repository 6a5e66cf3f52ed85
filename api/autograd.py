"""Gradients: backward passes, matrices of derivatives, and operations with their own rule."""

from oarlock.eager.autograd import backward, grad
from oarlock.eager.derivatives import hessian, jacobian
from oarlock.eager.missing_names import refuse_others
from oarlock.eager.modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from oarlock.eager.py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = [
    "Function", "PyLayer", "PyLayerContext", "backward", "enable_grad", "grad", "hessian",
    "is_grad_enabled", "jacobian", "no_grad", "set_grad_enabled",
]  # fmt: skip


refuse_others(__name__)
