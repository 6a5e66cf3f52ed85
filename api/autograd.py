"""Gradients: backward passes, matrices of derivatives, and operations with their own rule."""

from oarlock.eager.autodiff.interface import backward, grad
from oarlock.eager.autodiff.keeping import saved_tensors_hooks
from oarlock.eager.autodiff.py_layer import PyLayer, PyLayerContext
from oarlock.eager.core.modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from oarlock.eager.publishing import publish
from oarlock.static.functional.jacobians import hessian, jacobian

Function = PyLayer

__all__ = [
    "Function", "PyLayer", "PyLayerContext", "backward", "enable_grad", "grad", "hessian",
    "is_grad_enabled", "jacobian", "no_grad", "saved_tensors_hooks", "set_grad_enabled",
]  # fmt: skip


publish(__name__)
