"""Turning a finished trace into a graph, and a script that runs it and repeats the effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from oarlock.eager import backward, numbers, tape, views
from oarlock.eager.modes import defaults
from oarlock.eager.storage import Step, Steps, Storage
from oarlock.eager.tape import Edge
from oarlock.eager.tensor import Tensor
from oarlock.executor.devices import Array
from oarlock.executor.executable import Executable
from oarlock.ir.graph import Graph, TensorType, Value, symbols_in
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.passes.dead_code import used_values
from oarlock.ir.sizes import Dim
from oarlock.ir.specialise import Sizes, substitute, substitute_attributes
from oarlock.static.regions import Region
from oarlock.tracer.boundary import Boundary, CallNode, SpentNode
from oarlock.tracer.rebuilding import Rebuilder
from oarlock.tracer.script import Replay
from oarlock.tracer.stand_ins import OutsideEdge, StandIn
from oarlock.tracer.trace import Trace

# What the script returns when a check in the graph fails. It has then changed nothing.
RUN_FAILED = -1
_SPENT = SpentNode([])


class Capture(NamedTuple):
    """A call, captured."""

    replay: Replay
    executable: Executable
    boundary: Boundary | None


def finish(trace: Trace, result: Any, *, compile_at_once: bool) -> Capture:
    """Complete the trace's script. The trace must still be the thread's recorder."""
    return _Finisher(trace).finish(result, compile_at_once)


class _Finisher:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._script = trace, trace.script
        self._constant = trace.script.constant
        self._device = trace.device or next(
            (s.device for s in trace.tensors.memories), defaults.device
        )
        self._express = Rebuilder(trace, self._tensor, self._number).express
        self._outputs: list[Value] = []
        # The tensors, and the tape edges, that outlive the call, with their variables.
        self._tensors: list[tuple[Tensor, str]] = []
        self._edges: dict[Edge, str] = {}

    def finish(self, result: Any, compile_at_once: bool) -> Capture:
        trace, script = self._trace, self._script
        returned = self._express(result)
        effects = trace.journal.replay(self._express)
        finished: set[int] = set()
        # Reading a gradient may bring in another outside tensor.
        while pending := [(key, x) for key, x in trace.tensors.all.items() if key not in finished]:
            for key, stand_in in pending:
                finished.add(key)
                effects += self._tensor_effects(stand_in)
        live, objects = self._survey_tape(effects)
        building = script.take_actions()

        compile_at_once = compile_at_once and not self._is_first_call_only()
        updates, write_backs = self._updates()
        storages = self._build_tensors()
        making = script.take_actions()
        forward = Graph(trace.inputs, trace.scopes[0].nodes, [])
        boundary = None
        if live:
            region = self._region(live, forward)
            boundary = Boundary(region, bool(objects), compile_at_once)
        kept = [self._output(value, reuse=True) for value in (boundary.kept if boundary else ())]
        graph = _without_unused_inputs(Graph(trace.inputs, forward.nodes, self._outputs, updates))
        executable = Executable(graph, self._device, compile_at_once=compile_at_once)

        if boundary is not None:
            shared = ", ".join(
                self._input(value, "_share") for value in boundary.region.graph.inputs
            )
            script.do(f"inputs = [{shared}]")
        self._run(executable)
        for name, (value, output) in storages.items():
            is_shared = boundary is not None and value in boundary.kept
            script.do(
                f"{name} = {self._constant(Storage)}({output}, {self._constant(self._device)}, {is_shared})"
            )
        for statement in making:
            script.do(statement)
        if boundary is not None:
            sources = ", ".join(
                self._edges.get(edge) or self._outside_edge(edge)
                for edge in boundary.region.sources
            )
            results = ", ".join(self._edges[edge] for edge in live)
            given = (
                f"{self._constant(boundary)}, [{sources}], inputs, [{', '.join(kept)}], [{results}]"
            )
            script.do(f"node = {self._constant(CallNode)}({given})")
        for statement in (*building, *write_backs, *effects):
            script.do(statement)
        if objects:
            script.do(
                f"node.objects = {{{', '.join(f'{key}: {name}' for key, name in objects.items())}}}"
            )
        script.do(f"return ({returned},)")
        trace.outside.guard_distinctness()
        return Capture(script.compile(), executable, boundary)

    def _is_first_call_only(self) -> bool:
        """Return whether the call sets up state, so that its own guards will fail next time."""
        edges = [stand_in.initial.edge for stand_in in self._trace.tensors.all.values()]
        return self._trace.journal.adds_entries or any(
            isinstance(edge, OutsideEdge)
            and edge.written.get("grad") is tape.Cleared.ZERO
            and edge.known.real._own_edge().grad is None
            for edge in edges
        )

    def _output(self, value: Value, *, reuse: bool = False) -> str:
        if not (reuse and value in self._outputs):
            self._outputs.append(self._trace.visible(value, self._device))
            return f"outputs[{len(self._outputs) - 1}]"
        return f"outputs[{self._outputs.index(value)}]"

    def _number(self, number: numbers.LateNumber) -> str:
        tensor = number.as_tensor(numbers.PYTHON_DTYPES[number.kind], self._device)
        return f"{self._output(tensor._read())}.item()"

    def _tensor(self, tensor: Tensor) -> str:
        self._tensors.append((tensor, f"tensor{len(self._tensors)}"))
        return self._tensors[-1][1]

    def _edge(self, edge: Edge | None) -> str:
        if edge is None or isinstance(edge, OutsideEdge):
            return "None" if edge is None else edge.variable
        return self._edges.setdefault(edge, f"edge{len(self._edges)}")

    def _outside_edge(self, edge: Edge) -> str:
        return edge.variable if isinstance(edge, OutsideEdge) else "None"

    def _tensor_effects(self, stand_in: StandIn) -> list[str]:
        """Return the statements that repeat what was done to an outside tensor, but for its data."""
        tensor, known, before = stand_in.tensor, stand_in.known, stand_in.initial
        name, statements = known.variable, []
        assert isinstance(before.edge, OutsideEdge)
        for field, content in before.edge.written.items():
            was_cleared = content is tape.Cleared.ZERO and known.real._own_edge().grad is content
            if not (was_cleared and before.edge.original(field) is content):
                statements.append(f"{before.edge.variable}.{field} = {self._express(content)}")
        if tensor._storage is not before.storage or tensor._view is not before.view:
            statements.append(f"{self._constant(_take_place)}({name}, {self._tensor(tensor)})")
        elif tensor._edge is not before.edge:
            siblings = [
                x for x in self._trace.tensors.all.values() if x.initial.storage is before.storage
            ]
            if known.real._view is not None or len(siblings) > 1:
                raise self._trace.refusal(
                    f"{known.path} shares memory with another tensor, and is changed in place "
                    "with gradients tracked.",
                    "Change a clone().",
                )
            statements.append(f"{name}._edge = {self._edge(tensor._edge)}")
        if tensor._stop_gradient != before.stop_gradient:
            statements.append(f"{name}._stop_gradient = {tensor._stop_gradient}")
        if statements or before.edge.written:
            self._trace.outside.tell_apart(tensor)
        return statements

    def _survey_tape(self, effects: list[str]) -> tuple[list[Edge], dict[int, str]]:
        """Return the edges that a later backward pass may enter, and the user code behind them."""
        described: set[Edge] = set()
        objects: dict[int, str] = {}
        while True:
            count = len(self._tensors)
            for tensor, _ in self._tensors:
                self._edge(tensor._history() or (tensor._edge if tensor.is_leaf else None))
            for edge in [edge for edge in self._edges if edge not in described]:
                described.add(edge)
                for field, usual in (("grad", None), ("hooks", ()), ("retains", edge.is_leaf)):
                    if getattr(edge, field) is not usual:
                        effects.append(
                            f"{self._edges[edge]}.{field} = {self._express(getattr(edge, field))}"
                        )
            live = [edge for edge in self._edges if edge.node is not None and not _is_spent(edge)]
            for item in Region(Graph([], [], []), live, 0, self._device).survey()[1]:
                objects[id(item)] = self._express(item)
                # Its id is the key, and so must stay its own.
                self._constant(item)
            if len(self._tensors) == count:
                return live, objects

    def _region(self, live: list[Edge], forward: Graph) -> Region:
        region = Region(forward, live, 0, self._device)
        nodes = list(forward.nodes)
        needed = _without_unused_inputs(
            Graph(forward.inputs, nodes, region.survey()[0]), keep_checks=False
        )
        region.graph = Graph(needed.inputs, needed.nodes, [])
        # Sizes that the tape's types use must be found again too.
        if not forward.has_known_sizes:
            region.graph = Graph(list(forward.inputs), nodes, [])
        return region

    def _updates(self) -> tuple[dict[Value, Value], list[str]]:
        self._trace.tensors.guard_aliasing()
        updates, write_backs = {}, []
        for memory in self._trace.tensors.memories.values():
            if memory.is_written and memory.view_variable is None:
                updates[memory.input] = self._trace.visible(memory.storage.data, self._device)
            elif memory.is_written:
                output = self._output(memory.storage.data)
                write_backs.append(
                    f"{self._constant(_write_view)}({memory.view_variable}, {output})"
                )
        return updates, write_backs

    def _input(self, value: Value, method: str) -> str:
        """Return the expression for an input: one to read, to "_share" or to write ("own")."""
        tensors = self._trace.tensors
        if value in tensors.host_inputs:
            return tensors.host_inputs[value]
        memory = tensors.memory_of[value]
        if memory.view_variable is not None:
            return f"{memory.view_variable}.{method}()"
        if method == "_share":
            return f"{self._constant(_share)}({memory.variable})"
        return f"{memory.variable}.own()" if method == "own" else f"{memory.variable}.data"

    def _run(self, executable: Executable) -> None:
        graph, script = executable.graph, self._script
        if not graph.nodes and not graph.results:
            return
        given = ", ".join(
            self._input(v, "own" if v in graph.updates else "_read") for v in graph.inputs
        )
        script.do("try:")
        script.do(f"    outputs = {self._constant(executable)}.run([{given}])")
        script.do("except Exception as error:")
        # An error that names a line of the user's comes from the values; any other is a fault.
        script.do(f"    if hasattr(error, 'line'): return {RUN_FAILED}")
        script.do("    raise")

    def _build_tensors(self) -> dict[str, tuple[Value, str]]:
        """Add the statements that make the tensors. Return the storages that they need."""
        script, constant, memories = self._script, self._constant, self._trace.tensors.memories
        sharers = Counter(tensor._storage for tensor, _ in self._tensors)
        handles = {id(tensor): name for tensor, name in self._tensors}
        storages: dict[str, tuple[Value, str]] = {}
        names: dict[Storage, str] = {}
        for edge, name in self._edges.items():
            node = "None" if edge.node is None else constant(_SPENT)
            script.do(f"{name} = {constant(Edge)}({node}, 0, {self._sized(edge.type)})")
        linking = []
        for tensor, name in self._tensors:
            storage, view = tensor._storage, tensor._view
            memory = memories.get(storage)
            if memory is None and sharers[storage] == 1:
                # Nothing else sees its storage, so only its own elements need to exist.
                view = None
            if memory is None and storage not in names:
                value = tensor._read() if view is None else storage.data
                names[storage] = f"storage{len(names)}"
                storages[names[storage]] = value, self._output(value)
            source = names[storage] if memory is None else memory.variable
            script.do(
                f"{name} = {constant(type(tensor))}._new({source}, {self._sized(tensor._type)})"
            )
            if tensor._edge in self._edges or (
                isinstance(tensor._edge, OutsideEdge) and tensor._history()
            ):
                script.do(
                    f"{name}._edge, {name}._stop_gradient = {self._edge(tensor._edge)}, {tensor._stop_gradient}"
                )
            elif not tensor._stop_gradient:
                script.do(f"{name}._stop_gradient = False")
            if view is not None:
                known = None if view.base is None else self._trace.outside.find(view.base)
                base = known.variable if known else handles.get(id(view.base), "None")
                within = memory and memory.view_variable
                steps = self._sized(view.steps)
                linking.append(
                    f"{constant(_make_view)}({name}, {within}, {steps}, {view.is_contiguous}, {base})"
                )
        for statement in (*linking, *self._choose_older_tensors(handles)):
            script.do(statement)
        return storages

    def _choose_older_tensors(self, handles: dict[int, str]) -> Iterator[str]:
        """Yield statements that give the very input or result that a branch passed through."""
        for key, choice in (self._trace.choices or {}).items():
            older = {
                number: known.variable if known else handles[number]
                for number, x in (choice.candidates.items() if key in handles else ())
                if (known := self._trace.outside.find(x)) or number in handles
            }
            if older:
                table = ", ".join(f"{number}: {name}" for number, name in older.items())
                yield f"{handles[key]} = {{{table}}}.get({self._number(choice.chosen)}, {handles[key]})"

    def _sized(self, item: TensorType | Steps) -> str:
        """Return an expression for a type or for steps, in which the run decides unknown sizes."""
        parts: Any = (
            item
            if isinstance(item, TensorType)
            else tuple((*s.attributes.values(), s.source) for s in item)
        )
        names = symbols_in(parts)
        if not names:
            return self._constant(item)
        found = (
            f"{name!a}: {self._number(numbers.UnknownSize(Dim({(name,): 1})))}" for name in names
        )
        return f"{self._constant(_with_sizes)}({self._constant(item)}, {{{', '.join(found)}}})"


def _without_unused_inputs(graph: Graph, *, keep_checks: bool = True) -> Graph:
    graph = eliminate_dead_code(graph, keep_checks=keep_checks)
    used = used_values(graph).union(graph.updates)
    return Graph([v for v in graph.inputs if v in used], graph.nodes, graph.outputs, graph.updates)


def _is_spent(edge: Edge) -> bool:
    """Return whether a backward pass from `edge` would meet values that were freed."""
    nodes = backward.tape_order([edge], _LEAVES)
    return any(node.is_released for node in nodes)


class _Leaves:
    def __contains__(self, edge: Any) -> bool:
        return edge.node is None


_LEAVES = _Leaves()

# The script calls the functions below.


def _share(storage: Storage) -> Array:
    if storage.exported:
        return storage.data.copy()
    storage.shared = True
    return storage.data


def _with_sizes(item: TensorType | Steps, sizes: Sizes) -> TensorType | Steps:
    if isinstance(item, TensorType):
        return substitute(item, sizes)
    return tuple(Step(p, substitute_attributes(a, sizes), substitute(t, sizes)) for p, a, t in item)


def _make_view(
    x: Tensor, within: Tensor | None, steps: Steps, is_contiguous: bool, base: Tensor | None
) -> None:
    if base is not None and base._view is not None and base._view.base is not None:
        base = base._view.base
    steps = steps if within is None else views.steps_of(within) + steps
    x._view = views.View(steps, is_contiguous, base, None if base is None else base._edge)


def _write_view(x: Tensor, array: Array) -> None:
    views.assign(x, Tensor._new(Storage(array, x._device), x._type))


def _take_place(x: Tensor, new: Tensor) -> None:
    x._storage, x._view, x._type = new._storage, new._view, new._type
    if new._edge is not None or (x._edge is not None and not x._edge.is_leaf):
        x._edge = new._edge
    if x._edge is not None:
        x._edge.type = x._type
