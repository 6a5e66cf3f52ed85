"""`Print`: showing a variable's values, or its gradient's, when its program runs."""

from __future__ import annotations

import itertools

import numpy as np

from oarlock.eager.core import basic, handles, tape
from oarlock.eager.core.tensor import Tensor
from oarlock.static.programs.program import Printout, active_program

__tracer_trusts__ = True


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """Return a copy of `input`, and print its first `summarize` values after each run.

    `first_n` limits how many runs print; for both, -1 means all. `print_phase` chooses "forward",
    "backward" (the gradient of the copy) or "both". Tensors have no layout or LoD to print.
    """
    recorder, phase = active_program("static.Print()"), print_phase.lower()
    if phase not in ("forward", "backward", "both"):
        raise ValueError(f"print_phase is 'forward', 'backward' or 'both', not {print_phase!r}.")
    if len(recorder.scopes) > 1:
        raise NotImplementedError(
            "static.Print() does not work inside a branch or a loop. Pass the tensor out of it."
        )

    def note(x: Tensor, is_gradient: bool) -> Tensor:
        name, runs = input.name + "@GRAD" * is_gradient, itertools.count()

        def show(array: np.ndarray) -> None:
            if not 0 <= first_n <= next(runs):
                parts = [
                    message,
                    print_tensor_name and name,
                    print_tensor_type and x.dtype.name,
                    print_tensor_shape and str(list(array.shape)),
                    np.array2string(_first(array, summarize), threshold=array.size),
                ]
                print(*filter(None, parts))

        # The program at hand may be a clone of the one in which `input` was printed.
        program = active_program("static.Print()")
        program.printouts.append(Printout(basic.copy(x.detach()), show, is_gradient))
        program.plans.clear()
        return x

    if phase != "backward":
        note(input, False)
    result = basic.copy(input)
    if phase != "forward" and (edge := handles.history(result)) is not None:
        # Not a hook, which would insist that every run has a gradient.
        tape.attach(tape.MappingNode(edge, lambda gradient: note(gradient, True)), [result])
    return result


def _first(array: np.ndarray, count: int) -> np.ndarray:
    return array.reshape(-1)[: None if count < 0 else count]
