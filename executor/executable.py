"""Making any graph ready to run: when to compile it, and how unknown sizes become known."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Protocol

from oarlock.executor.devices import Array, Device
from oarlock.executor.interpreter import (
    Interpreter,
    Receipt,
    control_kernel,
    node_kernel,
    write_updates,
)
from oarlock.executor.reference.table import debugging
from oarlock.ir.errors import locate
from oarlock.ir.graph import Graph
from oarlock.ir.passes.dead_code import used_values
from oarlock.ir.specialise import found_sizes, specialise

# A graph that is not compiled at once is interpreted this many times first.
CALLS_BEFORE_COMPILING = 8
# How many sets of sizes a graph keeps code for, and how many of the first are compiled at once.
SPECIALISATIONS_KEPT = 64
SPECIALISATIONS_COMPILED_AT_ONCE = 4


class Run(Protocol):
    """What runs a graph: see `Executable`."""

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]: ...


class Executable:
    """A graph with no free symbols, ready to run on a device.

    ``run(arrays)`` takes an array for each input, of its type and with any strides; on a GPU, one
    that is not updated may also be a NumPy array. An updated input must be C-contiguous, writable
    and overlap no other input: it is overwritten in place, and only if the run does not fail.
    The outputs are new C-contiguous arrays. A failed check raises what the interpreter raises.
    An interrupted run writes all its updates or none, and a `Receipt` tells which.
    """

    def __init__(self, graph: Graph, device: Device, *, compile_at_once: bool = True) -> None:
        self.graph = graph
        self.device = device
        self.is_compiled = False
        self.run: Run
        policy = os.environ.get("OARLOCK_COMPILE", "")
        if policy not in ("", "always", "never"):
            raise ValueError(f"OARLOCK_COMPILE is {policy!r}. Set it to 'always' or 'never'.")
        self._calls_left = 0 if compile_at_once or policy == "always" else CALLS_BEFORE_COMPILING
        if not graph.has_known_sizes:
            self.run = _Staged(graph, device, compile_at_once)
        else:
            self.run = (
                self._interpreter if policy == "never" or debugging.check_nan_inf else self._warm_up
            )

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self.graph, self.device)

    def _warm_up(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        if self._calls_left > 0:
            self._calls_left -= 1
            return self._interpreter(arrays, receipt)
        from oarlock.executor.compiler import compile_graph

        self.run = compile_graph(self.graph, self.device)
        self.is_compiled = True
        return self.run(arrays, receipt)


class Specialisations:
    """The executables of a graph with free symbols, one for each recent set of sizes."""

    def __init__(self, graph: Graph, device: Device, *, compile_at_once: bool = True) -> None:
        self.symbols = symbols = sorted(graph.free_symbols)
        made = 0

        @functools.lru_cache(SPECIALISATIONS_KEPT)
        def for_sizes(*sizes: int) -> Executable:
            nonlocal made
            made += 1
            at_once = compile_at_once and made <= SPECIALISATIONS_COMPILED_AT_ONCE
            specialised = specialise(graph, dict(zip(symbols, sizes)))
            return Executable(specialised, device, compile_at_once=at_once)

        self.for_sizes = for_sizes


class _Staged:
    """Runs up to the first node that finds a size, then the rest as specialised for that size."""

    def __init__(self, graph: Graph, device: Device, compile_at_once: bool) -> None:
        self._graph, self._device = graph, device
        position, node = next(
            (position, node)
            for position, node in enumerate(graph.nodes)
            if node.new_symbols or not all(sub.has_known_sizes for sub in node.subgraphs)
        )
        before, after = graph.nodes[:position], graph.nodes[position + 1 :]
        needed = used_values(Graph((), [node, *after], graph.results))
        passed = [value for earlier in before for value in earlier.outputs if value in needed]
        self._node = node
        self._head = Executable(
            Graph(graph.inputs, before, passed), device, compile_at_once=compile_at_once
        )
        self._known = [*graph.inputs, *passed]
        tail = Graph([*self._known, *node.outputs], after, graph.results)
        self._tail = Specialisations(tail, device, compile_at_once=False)
        if node.subgraphs:
            inner = [Executable(sub, device, compile_at_once=False) for sub in node.subgraphs]
            self._kernel = control_kernel(
                node, [functools.partial(_run_latest, each) for each in inner]
            )
        else:
            self._kernel = node_kernel(node, device)

    def __call__(self, arrays: Sequence[Array], receipt: Receipt = None) -> list[Array]:
        # A loop, not a recursion: a graph may find many sizes.
        stage, known = self, [self._device.put(array) for array in arrays]
        while True:
            rest, known = stage._advance(known)
            if not isinstance(rest.run, _Staged):
                with self._device.activate():
                    return write_updates(self._graph, arrays, rest.run(known), receipt)
            stage = rest.run

    def _advance(self, arrays: list[Array]) -> tuple[Executable, list[Array]]:
        if self._head.graph.nodes:
            arrays = arrays + self._head.run(arrays)
        known = dict(zip(self._known, arrays))
        try:
            results = self._kernel(*[known[value] for value in self._node.inputs])
        except Exception as error:
            raise locate(error, self._node.line) from None
        results = results if isinstance(results, list) else [results]
        sizes = found_sizes(self._node, results)
        return self._tail.for_sizes(*[sizes[name] for name in self._tail.symbols]), arrays + results


def _run_latest(executable: Executable, arrays: Sequence[Array]) -> list[Array]:
    # Not `executable.run` itself, which is replaced once the graph is compiled.
    return executable.run(arrays)
