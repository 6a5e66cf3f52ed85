"""Making any graph ready to run. This is the one place that decides when to compile."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.executor.compiler import Compiled, can_compile, compile_graph
from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.interpreter import Interpreter, Receipt, Run
from oarlock.executor.progress import notice
from oarlock.executor.reference.table import debugging
from oarlock.executor.staging import Stages
from oarlock.ir.assumptions import Guard, as_test, assuming
from oarlock.ir.graph import Graph
from oarlock.ir.sizes import numbered
from oarlock.ir.specialise import Sizes, generalise, specialise

# How many sets of sizes a graph keeps ready. Another set costs a table, or a CUDA graph.
BINDINGS_KEPT = 256
# Sizes that fit none of this many compilations of one graph are interpreted.
MOST_VARIANTS = 32


class _Variant(NamedTuple):
    """One compilation, and the test of whether it serves some sizes."""

    serves: Callable[[Sequence[int]], bool]
    bind: Callable[..., Run]


class Executable:
    """A graph on a device. It is compiled once for all sizes, when it is first needed.

    Only sizes that change what the graph does need another compilation: an empty tensor, or an
    axis that has become 1 and is broadcast. A graph that `may_run_once`, such as one that sets up
    state, is interpreted the first time. On the CPU, a run uses at most `threads`, if given,
    and a graph that `is_remembered` is kept whole in the disk cache. Code is tuned for the first
    call's sizes, unless it is `tuned_for` others.
    """

    def __init__(
        self,
        graph: Graph,
        device: Device,
        *,
        may_run_once: bool = False,
        threads: int = 0,
        is_remembered: bool = False,
        tuned_for: Mapping[str, int] | None = None,
    ) -> None:
        self.graph, self.device, self._threads = graph, device, threads
        self._is_remembered = is_remembered and device is CPU
        self.symbols = sorted(graph.free_symbols, key=lambda name: (len(name), name))
        self._tuned_for = numbered(tuned_for[name] for name in self.symbols) if tuned_for else {}
        self.variants: list[_Variant] = []
        policy = os.environ.get("OARLOCK_COMPILE", "")
        if policy not in ("", "always", "never"):
            raise ValueError(f"OARLOCK_COMPILE is {policy!r}. Set it to 'always' or 'never'.")
        self._compiles = policy != "never" and not debugging.check_nan_inf
        self._may_run_once = may_run_once and policy != "always"
        self._bound: dict[tuple[int, ...], Run] = {}
        self._stages = None
        if graph.finds_sizes:
            options: dict[str, Any] = {"threads": threads, "is_remembered": is_remembered}
            stage = functools.partial(_stage, device, may_run_once=may_run_once, **options)
            self._stages = Stages(graph, device, stage)

    def bind(self, *sizes: int) -> Run:
        """Return what runs the graph, given the values of its `symbols`."""
        return self._bound.get(sizes) or self._bind(sizes)

    def for_sizes(self, sizes: Sizes) -> Run:
        """Return what runs the graph, given the values of its symbols, and perhaps of others."""
        return self.bind(*[int(sizes[name]) for name in self.symbols])

    def run(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        """Run a graph that has no free symbols."""
        return self.bind()(arrays, receipt)

    def _bind(self, values: tuple[int, ...]) -> Run:
        sizes = dict(zip(self.symbols, values, strict=True))
        if self._stages is not None:
            return functools.partial(self._stages.run, sizes)
        # A trace may be asking, and its own assumptions have no say here.
        with assuming(None):
            if self._may_run_once:
                self._may_run_once = False
                return self._interpreter(sizes)
            variant = self._variant(sizes) if self._compiles and can_compile(self.device) else None
            run = variant.bind(*values) if variant else self._interpreter(sizes)
        if len(self._bound) >= BINDINGS_KEPT:
            self._bound = dict(list(self._bound.items())[BINDINGS_KEPT // 4 :])
        self._bound[values] = run
        return run

    def _interpreter(self, sizes: Sizes) -> Run:
        return Interpreter(specialise(self.graph, sizes), self.device)

    def _variant(self, sizes: dict[str, int]) -> _Variant | None:
        values = list(sizes.values())
        found = next((variant for variant in self.variants if variant.serves(values)), None)
        if found is None and len(self.variants) < MOST_VARIANTS:
            compile_ = functools.partial(self._compile, sizes)
            if self._is_remembered:
                from oarlock.executor.cpu.remembering import remembered

                guards, compiled = remembered(self.graph, sizes, self._threads, compile_)
            else:
                guards, compiled = compile_()
            self.variants.append(found := _Variant(as_test(guards), compiled.bind))
        return found

    def _compile(self, sizes: dict[str, int]) -> tuple[list[Guard], Compiled]:
        graph, known = generalise(self.graph, sizes)
        known.tuned_for.update(self._tuned_for)
        with assuming(known), notice.compiling():
            compiled = compile_graph(graph, self.device, self._threads)
        return list(known.guards), compiled


def _stage(device: Device, graph: Graph, **options: Any) -> Callable[[Sizes], Run]:
    return Executable(graph, device, **options).for_sizes
