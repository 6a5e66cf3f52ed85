"""Recording a gradient rule as its bare kernels, which later run without a tensor for each.

The rule for ``x * y`` is Python that computes ``grad * y`` and ``grad * x`` on tensors. Flattened,
it is two calls of the kernel for `multiply`, on arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.core import handles
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.plans import BackwardKernel
from oarlock.eager.core.recorder import BodyRecorder
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.interpreter import Interpreter
from oarlock.ir.graph import Graph, TensorType, Value
from oarlock.ir.passes.dead_code import eliminate_dead_code

__tracer_trusts__ = True

Rule = Callable[[Tensor, Sequence[Value]], Sequence[Tensor | None]]


def flatten(rule: Rule, types: Sequence[TensorType], device: Device) -> BackwardKernel:
    """Return ``rule(grad, kept)`` as a function of arrays. The last of `types` is the result's.

    It runs the kernels that the rule would run, in their order, so it gives the very same bits.
    """
    recorder, grad, kept = BodyRecorder(), Value(types[-1]), [*map(Value, types)]
    with ModeContext("recorder", recorder):
        parts = rule(Tensor._new(Storage(grad, device), grad.type), kept)
        outputs = [handles.value(part) for part in parts if part is not None]
    # The rule widens values that it does not use, and those were not kept.
    graph = eliminate_dead_code(Graph([grad, *kept], recorder.nodes, outputs))
    evaluate = Interpreter(graph, device).evaluate
    gaps = [position for position, part in enumerate(parts) if part is None]

    def backward(grad: Array, kept: Sequence[Array]) -> list[Array]:
        arrays: list[Any] = evaluate((grad, *kept))
        for position in gaps:
            arrays.insert(position, None)
        return arrays

    return backward
