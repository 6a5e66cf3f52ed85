"""Compiling the update of an optimizer that is called eagerly, once that pays.

An update passes over each parameter a dozen times in NumPy, and once when it is compiled. Where
it uses only exactly rounded operations, the switch changes no bit of the result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from typing import TYPE_CHECKING, Any

from oarlock.eager.core import handles
from oarlock.eager.core.tensor import Tensor

if TYPE_CHECKING:
    from oarlock.tracer.runner import Runner

# A parameter, its gradient, the flag that says whether to update it, and its group's settings.
Job = tuple[Tensor, Tensor, Tensor | None, dict[str, Any]]

# Costs are in elements that an eager update writes. A count decides, never a clock.
COST_OF_COMPILING = 64_000_000
_COST_OF_TRACING_A_PARAMETER = 2_000_000
_COST_OF_ANY_TENSOR = 30_000
# Nobody takes only a few steps with a large model, so that is compiled at its first.
_STEPS_TO_COME = 50
# More traces than this mean that the parameters with gradients, or the settings, keep changing.
_MOST_TRACES = 4


class UpdateCompiler:
    """Calls an update eagerly until that has cost about what compiling would, then compiled."""

    def __init__(self) -> None:
        self._spent = 0
        self._runner: Runner | None = None

    def __reduce__(self) -> tuple[type[UpdateCompiler], tuple[()]]:
        # A copy of an optimizer has other tensors, and starts afresh.
        return UpdateCompiler, ()

    def run(
        self,
        update: Callable[[list[Job], float], None],
        jobs: list[Job],
        rate: float,
        states: Mapping[Tensor, Sized],
    ) -> None:
        """Do ``update(jobs, rate)``, which writes the parameters and their `states`."""
        runner = self._runner or self._start(jobs, states)
        if runner is not None and _is_paying(runner):
            runner.run(update, (jobs, rate), {})
        else:
            update(jobs, rate)

    def _start(self, jobs: list[Job], states: Mapping[Tensor, Sized]) -> Runner | None:
        for parameter, *_ in jobs:
            tensors = 1 + len(states.get(parameter, ()))
            self._spent += (parameter.size * _STEPS_TO_COME + _COST_OF_ANY_TENSOR) * tensors
        cost = COST_OF_COMPILING + _COST_OF_TRACING_A_PARAMETER * len(jobs)
        if self._spent >= cost and len({handles.device(parameter) for parameter, *_ in jobs}) == 1:
            # Not before: a short eager script should not wait for the tracer to load.
            from oarlock.tracer.runner import Runner

            self._runner = Runner("the optimizer", full_graph=False, is_automatic=True)
        return self._runner


def _is_paying(runner: Runner) -> bool:
    from oarlock.tracer.runner import switch

    traces = runner.cache.history
    return switch.is_on and len(traces) <= _MOST_TRACES and all(t.capture for t in traces)
