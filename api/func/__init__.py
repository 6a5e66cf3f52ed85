"""Transforms of functions: mapping over an axis, and derivatives. They compose in any order."""

from oarlock.eager.publishing import publish
from oarlock.func.derivatives import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp
from oarlock.func.layers import functional_call, stack_module_state
from oarlock.func.mapping import vmap

__all__ = [
    "functional_call", "grad", "hessian", "jacfwd", "jacrev", "jvp", "stack_module_state",
    "value_and_grad", "vjp", "vmap",
]  # fmt: skip

publish(__name__)
