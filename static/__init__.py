"""Static mode: build a `Program`, and run it with an `Executor`."""

from oarlock.eager.core import places
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.parameter import create_parameter
from oarlock.eager.nn_ops.ranking import accuracy
from oarlock.eager.publishing import publish
from oarlock.static import nn
from oarlock.static.input_spec import InputSpec
from oarlock.static.programs.differentiation import append_backward, gradients
from oarlock.static.programs.execution import Executor
from oarlock.static.programs.printing import Print
from oarlock.static.programs.program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    program_guard,
)
from oarlock.static.programs.saving import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from oarlock.static.programs.scope import Scope, global_scope, scope_guard

__tracer_trusts__ = True
__all__ = [
    "Executor",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "accuracy",
    "append_backward",
    "cpu_places",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "load_program_state",
    "nn",
    "program_guard",
    "save",
    "save_inference_model",
    "scope_guard",
    "set_program_state",
    "setitem",
]

# A program's variables are tensors that hold no data.
Variable = Tensor


def setitem(x: Tensor, index: object, value: object) -> Tensor:
    """Return a copy of `x` with ``copy[index] = value``."""
    result = x.clone()
    result[index] = value
    return result


def cpu_places(device_count: int | None = None) -> list[places.CPUPlace]:
    """Return a list of places on the CPU: one, unless told how many."""
    return [places.CPUPlace() for _ in range(device_count or 1)]


publish(__name__)
