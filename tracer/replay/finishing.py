"""Turning a finished trace into a graph, and a script that runs it and repeats the effects.

For a call that does ``log.append(y := x * w)`` and returns `y`, the script has, in this order::

    the guards on x, w and log
    the run of the graph, which gives an array for y
    a tensor around that array, and one tape node from it to x and w
    the append, and the return
"""

from __future__ import annotations

from typing import NamedTuple

from oarlock.eager.core import dispatch, handles, views
from oarlock.eager.core.handles import TensorCode
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.tape import Edge, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array
from oarlock.executor.executable import Executable
from oarlock.executor.reference.table import debugging
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.dead_code import trimmed
from oarlock.ir.sizes import is_known
from oarlock.static.transforms.regions import Region
from oarlock.tracer.replay.chosen_tensors import ChosenTensors
from oarlock.tracer.replay.escaping_objects import EscapingObjects
from oarlock.tracer.replay.escaping_tensors import EscapingTensors
from oarlock.tracer.replay.recipes import journal_statements
from oarlock.tracer.replay.tape_node import CallGradient, CallNode
from oarlock.tracer.state.script import Replay
from oarlock.tracer.state.tensor_inputs import OutsideEdge, TensorInput
from oarlock.tracer.state.trace import Trace


class Capture(NamedTuple):
    """A call, captured."""

    replay: Replay
    executable: Executable
    gradient: CallGradient | None
    listing: str  # The source of `replay`.


class Finisher:
    """Completes the script of a trace, which must still be the thread's recorder."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._script = trace, trace.script
        devices = (storage.device for storage in trace.tensors.memories)
        self._device = trace.device or next(devices, defaults.device)
        self._escaping = EscapingTensors(trace, self._device)
        self._express = EscapingObjects(trace, self._escaping).express
        self._chosen = ChosenTensors(trace, self._escaping, self._express)
        self._effects: list[str] = []
        # The hooks and PyLayer contexts on the tape, by their ids.
        self._user_code: dict[int, str] = {}

    def finish(self, result: object) -> Capture:
        """Return the capture of a call that gave `result`."""
        # From here on, sizes are only passed along, so comparing them must add no guard.
        self._trace.sizes.decides_equality = False
        trace, script, escaping = self._trace, self._script, self._escaping
        # The script is written from its end: each part shows what the one before must provide.
        returned = self._express(result)
        self._effects += trace.side_effects.replay(self._express)
        calls = journal_statements(trace, escaping, self._express)
        self._repeat_tensor_changes()
        live = self._describe_edges()
        updates = self._updates()
        building = script.take_actions()

        # A call that sets up state will fail its own guards next time.
        may_run_once = trace.creates_state
        gradient = None
        if live:
            # Only the tape knows the forward line behind a NaN in the backward pass.
            expands = bool(self._user_code) or debugging.check_nan_inf
            gradient = CallGradient(self._region(live), expands, may_run_once)
        shared = escaping.define(set(gradient.residuals if gradient else ()))
        if gradient is not None:
            self._join_tape(
                gradient, [shared.get(v) or escaping.output(v) for v in gradient.residuals]
            )
        defining = script.take_actions()

        graph = Graph(trace.inputs, trace.scopes[0].nodes, escaping.outputs, updates)
        # Eagerly, a NaN is reported even if nothing uses it.
        graph = graph if debugging.check_nan_inf else trimmed(graph, is_check=_may_raise)
        executable = Executable(graph, self._device, may_run_once=may_run_once)
        run = self._run(executable, gradient)
        for statement in (*defining, *self._chosen.statements(), *building, *self._effects, *calls):
            script.do(statement)
        trace.guards.guard_distinctness()
        trace.tensors.guard_edges()
        trace.tensors.forget()
        return Capture(script.compile(run, returned), executable, gradient, script.listing)

    def _repeat_tensor_changes(self) -> None:
        stand_ins, done = self._trace.tensors.all, 0
        for edge in self._trace.tensors.edges_behind.values():
            self._effects += self._changes_to_edge(edge)
        # Expressing a gradient may bring in another outside tensor.
        while done < len(stand_ins):
            pending, done = list(stand_ins.values())[done:], len(stand_ins)
            for stand_in in pending:
                if statements := self._changes_to(stand_in):
                    self._effects += statements
                    self._trace.guards.tell_apart(stand_in.tensor)

    def _changes_to_edge(self, edge: OutsideEdge) -> list[str]:
        return [f"{edge.variable}.{name} = {self._express(x)}" for name, x in edge.written.items()]

    def _changes_to(self, stand_in: TensorInput) -> list[str]:
        """Return the statements that repeat what was done to an outside tensor but its data."""
        tensor, known, before = stand_in.tensor, stand_in.known, stand_in.initial
        name, edge, now = known.variable, before.edge, handles.of(tensor)
        assert isinstance(edge, OutsideEdge)
        is_done = edge in self._trace.tensors.edges_behind.values()
        statements = [] if is_done else self._changes_to_edge(edge)
        if now.storage is not before.storage or now.view is not before.view:
            statements.append(
                self._script.call(handles.take_place, name, self._escaping.tensor(tensor))
            )
        elif now.edge is not edge:
            storages = [other.initial.storage for other in self._trace.tensors.all.values()]
            if handles.of(known.real).view is not None or storages.count(before.storage) > 1:
                raise self._trace.refusal(
                    f"{known.path} shares memory with another tensor, and is changed in place "
                    "with gradients tracked.",
                    "Change a clone().",
                )
            statements.append(f"{TensorCode(name).edge} = {self._escaping.edge(now.edge)}")
        if now.stop_gradient != before.stop_gradient:
            statements.append(f"{TensorCode(name).stop_gradient} = {now.stop_gradient}")
        if now.edge is not edge:
            statements += self._chosen.untracking(tensor, name)
        return statements

    def _describe_edges(self) -> list[Edge]:
        """Repeat what the escaping edges hold. Return those that a backward pass may enter."""
        escaping, described = self._escaping, set()
        while True:
            count = len(escaping.tensors)
            self._chosen.settle()
            for tensor, _ in escaping.tensors:
                escaping.edge(
                    handles.history(tensor) or (handles.of(tensor).edge if tensor.is_leaf else None)
                )
            for edge, name in list(escaping.edges.items()):
                for field, usual in (("grad", None), ("hooks", ()), ("retains", edge.is_leaf)):
                    if edge not in described and getattr(edge, field) is not usual:
                        content = self._express(getattr(edge, field))
                        self._effects.append(f"{name}.{field} = {content}")
                described.add(edge)
            live = self._not_spent([edge for edge in escaping.edges if edge.node is not None])
            for item in self._tape_behind(live).saved().user_objects:
                self._user_code[id(item)] = self._express(item)
                # Kept alive, so that its id stays its own.
                self._script.constant(item)
            # Gradients, hooks and contexts may have brought in more tensors.
            if len(escaping.tensors) == count:
                return live

    def _tape_behind(self, edges: list[Edge]) -> Region:
        return Region(Graph([], [], []), edges, 0, self._device)

    def _not_spent(self, edges: list[Edge]) -> list[Edge]:
        """Return the edges behind which no backward pass inside the call has freed values."""
        spent: set[TapeNode | None] = set()
        for node in self._tape_behind(edges).tape:
            if node.is_released or any(edge and edge.node in spent for edge in node.edges):
                spent.add(node)
        return [edge for edge in edges if edge.node not in spent]

    def _region(self, live: list[Edge]) -> Region:
        region = self._tape_behind(live)
        kept = Graph(self._trace.inputs, self._trace.scopes[0].nodes, region.saved().values)
        needed = trimmed(kept, keep_checks=False)
        region.graph = Graph(needed.inputs, needed.nodes, [])
        # The hooks of leaves run in the order in which gradients first reach them.
        reached = [*live, *(edge for node in reversed(region.tape) for edge in node.edges)]
        sources = set(region.sources)
        region.sources = [edge for edge in dict.fromkeys(reached) if edge and edge in sources]
        return region

    def _join_tape(self, gradient: CallGradient, kept: list[str]) -> None:
        script, edges = self._script, self._escaping.edges
        # A leaf that the call made matters only if it outlives the call.
        sources = [
            edge.variable if isinstance(edge, OutsideEdge) else edges.get(edge, "None")
            for edge in gradient.region.sources
        ]
        results = [edges[edge] for edge in gradient.region.edges if edge is not None]
        before, arrays, after = (f"[{', '.join(names)}]" for names in (sources, kept, results))
        found = [name for node in self._trace.scopes[0].nodes for name in node.new_symbols]
        sizes = self._escaping.sizes([*self._trace.sizes.symbols, *found])
        given = script.constant(gradient), before, "inputs", arrays, after, sizes
        node = script.let(script.call(CallNode, *given))
        for key, name in self._user_code.items():
            self._effects.append(f"{node}.objects[{key}] = {name}")

    def _updates(self) -> dict[Value, Value]:
        self._trace.tensors.guard_aliasing()
        self._guard_exported_memory()
        updates = {}
        for memory in self._trace.tensors.memories.values():
            if not memory.is_written:
                continue
            if memory.view_variable is None:
                updates[memory.input] = self._trace.visible(memory.storage.data, self._device)
            else:
                array = self._escaping.output(memory.storage.data)
                self._script.do(self._script.call(_write_view, memory.view_variable, array))
        return updates

    def _guard_exported_memory(self) -> None:
        """Memory that DLPack or NumPy shares may be behind two inputs that look unrelated."""
        trace, memories = self._trace, list(self._trace.tensors.memories.values())
        written, reads_arrays = [m for m in memories if m.is_written], trace.guards.has_arrays
        if not written or len(memories) + reads_arrays < 2:
            return
        watched = memories if any(m.real.exported for m in written) else written
        subject = "which tensors share memory with another library"
        if private := [f"{m.variable}.exported" for m in watched if not m.real.exported]:
            self._script.require(f"not ({' or '.join(private)})", subject)
        shared = [m for m in watched if m.real.exported]
        if shared and len(shared) + reads_arrays > 1:
            self._script.require(" and ".join(f"{m.variable}.exported" for m in shared), subject)
            raise trace.refusal(
                "A tensor is changed in place whose memory, shared through DLPack or NumPy, may "
                "also be that of another input.",
                "Change a clone().",
            )

    def _input(self, value: Value, method: str) -> str:
        """Return the expression for an input: to "read", to "share" or to write ("own")."""
        tensors = self._trace.tensors
        if value in tensors.host_inputs:
            return tensors.host_inputs[value]
        memory = tensors.memory_of[value]
        if memory.view_variable is not None:
            return getattr(TensorCode(memory.view_variable), method)
        if method == "share":
            return f"{memory.variable}.share({memory.variable}.data)"
        return f"{memory.variable}.own()" if method == "own" else f"{memory.variable}.data"

    def _run(self, executable: Executable, gradient: CallGradient | None) -> list[str]:
        """Return the statements that run the graph, and keep its inputs for a backward pass."""
        graph, statements = executable.graph, []
        if gradient is not None:
            arrays = [self._input(value, "share") for value in gradient.region.graph.inputs]
            statements.append(f"inputs = [{', '.join(arrays)}]")
        if not graph.nodes and not graph.results:
            return [*statements, "receipt.append([])"]
        arrays = [self._input(v, "own" if v in graph.updates else "read") for v in graph.inputs]
        name = self._script.constant(executable)
        sizes = (self._trace.sizes.symbols[symbol].variable for symbol in executable.symbols)
        return [*statements, f"{name}.bind({', '.join(sizes)})([{', '.join(arrays)}], receipt)"]


def _may_raise(node: Node) -> bool:
    """Return whether a node can fail, or has unknown sizes that may not fit.

    Eagerly it then raises, used or not. So the executor checks its sizes, and only then drops it.
    """
    if node.subgraphs:
        return any(_may_raise(inner) for graph in node.subgraphs for inner in graph.nodes)
    always_fits = node.primitive.family == "elementwise" and len(node.inputs) <= 1
    has_symbols = not all(is_known(value.type.shape) for value in (*node.inputs, *node.outputs))
    return node.can_fail or has_symbols and not always_fits


def _write_view(x: Tensor, array: Array) -> None:
    views.assign(x, dispatch.from_array(array, handles.device(x)))
