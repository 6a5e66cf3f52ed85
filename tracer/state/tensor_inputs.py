"""The inputs of a trace's graph: stand-ins, with no data, for tensors from outside the call."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.eager.core import handles, numbers, view_steps
from oarlock.eager.core.handles import Handle, TensorCode
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import Cleared, Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_steps import TensorView
from oarlock.eager.layers.parameter import Parameter
from oarlock.executor.devices import Device
from oarlock.ir import dtypes
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import Shape, Size, is_known, shapes_differ
from oarlock.static.recording.recorder import RecordedStorage
from oarlock.static.recording.slots import HandleSlot
from oarlock.tracer.state.exceptions import (
    NeedsExactViews,
)
from oarlock.tracer.state.guards import Source
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.input_sizes import Symbol

if TYPE_CHECKING:
    from oarlock.tracer.state.trace import Trace


# A tensor function may read this many integers of a tensor, if they take this few values.
_MOST_PINNED_INTEGERS, _MOST_PINNED_VALUES = 8, 4


@dataclass
class Memory:
    """An input of the graph that is the data of outside tensors."""

    storage: RecordedStorage
    input: Value
    real: Storage
    variable: str  # For the real storage.
    # For a view that is taken as a tensor of its own, so that its place in the storage may vary.
    view_variable: str | None

    @property
    def is_written(self) -> bool:
        """Whether the trace changed it."""
        return self.storage.data is not self.input


@dataclass
class TensorInput:
    """A stand-in, the outside tensor behind it, and how it began."""

    tensor: Tensor
    known: Source
    initial: Handle


class _Lazy:
    """A field of an `OutsideEdge` that is read, and guarded, when first needed."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, edge: OutsideEdge, owner: type) -> Any:
        name = self._name
        return edge.written[name] if name in edge.written else edge.original(name)

    def __set__(self, edge: OutsideEdge, content: object) -> None:
        edge.written[self._name] = content


class OutsideEdge(Edge):
    """The history of an outside tensor. On the trace's tape it is a leaf."""

    grad: Any = _Lazy()
    hooks: Any = _Lazy()
    retains: Any = _Lazy()

    def __init__(self, trace: Trace, source: Source, type: TensorType) -> None:
        """`source` is the tensor's; or the edge's own, for one that only a tape node leads to."""
        self.node, self.index, self.type = None, 0, type
        self._trace, self._source, self.path = trace, source, source.path
        self.written: dict[str, Any] = {}
        self.is_used = False

    @property
    def real(self) -> Edge:
        """The edge that this stands for."""
        real = self._source.real
        return real if isinstance(real, Edge) else handles.own_edge(real)

    @property
    def variable(self) -> str:
        """The script's variable for the real edge, as it is before the call."""
        self.is_used, name = True, self._source.variable
        if isinstance(self._source.real, Edge):
            return name
        return self._trace.script.fetch(TensorCode(name).own_edge, self.path)

    def original(self, field: str) -> object:
        """Return what a field held before the call."""
        real = getattr(self.real, field)
        return self._trace.guards.read(f"{self.variable}.{field}", real, f"{self.path}.{field}")

    @property
    def has_no_sum(self) -> bool:
        if "grad" in self.written or not _is_nothing(self.real.grad):
            return _is_nothing(self.grad)
        # One guard for both, so that a training step's first call needs no trace of its own.
        gradient, script = f"{self.variable}.grad", self._trace.script
        condition = f"{gradient} is {script.constant(Cleared.ZERO)} or {gradient} is None"
        script.require(condition, f"{self.path}.grad")
        return True

    @property
    def is_leaf(self) -> bool:
        is_leaf, path = self.real.is_leaf, f"{self.path}.is_leaf"
        return self._trace.guards.read(f"({self.variable}.node is None)", is_leaf, path)

    def reach(self, targets: Collection[Edge]) -> None:
        may_go_on = not targets or any(
            isinstance(t, OutsideEdge) and t is not self for t in targets
        )
        trace = self._trace
        trace.guards.tell_apart(self._source.real)
        if may_go_on and not self.is_leaf:
            if targets or trace.is_export or not trace.earlier_calls.enter(self):
                raise trace.refusal(
                    f"A backward pass goes on past {self.path}, computed before the call.",
                    "Compute it inside the function, detach() it, or go backward outside.",
                )


def _is_nothing(gradient: object) -> bool:
    return gradient is None or gradient is Cleared.ZERO


class TensorInputs:
    """The inputs of a trace's graph, and where each comes from."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._script = trace, trace.script
        self._exact_views = trace.policy.exact_views
        self.all: dict[int, TensorInput] = {}  # By the id of the real tensor.
        self.memories: dict[Storage, Memory] = {}  # By the stand-in's storage.
        self.memory_of: dict[Value, Memory] = {}  # By the graph's input.
        # The script's expression for each input that is a number or a NumPy array.
        self.host_inputs: dict[Value, str] = {}
        self._array_shapes: dict[int, Shape] = {}
        # By the id of the real edge: those that were first met behind an earlier call.
        self.edges_behind: dict[int, OutsideEdge] = {}
        self._has_entered = False

    def stand_in(self, real: Tensor) -> Tensor:
        """Return the stand-in for a known outside tensor, guarding all but its values."""
        if id(real) in self.all:
            return self.all[id(real)].tensor
        known, script, view = self._trace.guards.find(real), self._script, handles.of(real).view
        assert known is not None
        if isinstance(handles.storage(real).data, Value):
            raise self._trace.refusal(f"{known.path} is a variable of a static Program.")
        code, seen = TensorCode(known.variable), self._guarded_type(known)
        layout = code.is_like(real)
        if view is not None:
            view = TensorView(view.steps if self._exact_views else (), view.is_contiguous)
            if self._exact_views:
                layout += f" and {code.view_steps} == {script.constant(view.steps)}"
        script.require(layout, f"{known.path}.stop_gradient, or whether it is a view")
        storage, edge = self._memory(known, seen).storage, OutsideEdge(self._trace, known, seen)
        if (met := self.edges_behind.get(id(handles.of(real).edge))) is not None:
            script.require(f"{code.edge} is {met.variable}", f"the history of {known.path}")
            edge = met
        tensor = handles.new(type(real), storage, seen)
        handles.restore(tensor, Handle(storage, view, seen, edge, real.stop_gradient))
        self.all[id(real)] = TensorInput(tensor, known, HandleSlot(tensor, "handle").get())
        return tensor

    def outside_edges(self) -> list[OutsideEdge]:
        """Return the edges that stand for outside ones."""
        edges: list[Any] = [each.initial.edge for each in self.all.values()]
        return list(dict.fromkeys([*edges, *self.edges_behind.values()]))

    def edge_behind(self, expression: str, real: Edge | None, path: str) -> OutsideEdge | None:
        """Return the counterpart of an edge that the node of an earlier call leads to."""
        script, self._has_entered = self._script, True
        stand_ins = (x for x in self.all.values() if handles.of(x.known.real).edge is real)
        edge: Any = self.edges_behind.get(id(real)) or next((x.initial.edge for x in stand_ins), 0)
        if real is None or edge:
            script.require(f"{expression} is {real and edge.variable}", path)
            return None if real is None else edge
        variable = script.fetch(expression, path)
        script.require(f"type({variable}) is {script.constant(type(real))}", path)
        edge = OutsideEdge(self._trace, Source(real, variable, path), real.type)
        self.edges_behind[id(real)] = edge
        edge.is_used = True
        return edge

    def pinned_values(self, x: Tensor) -> Any:
        """Return the values of a few outside integers, such as axes, and guard them; or None."""
        known, memory = self._trace.guards.find(x), self.memories.get(handles.storage(x))
        if known is None or memory is None or memory.is_written or known.real is x:
            return None
        real, initial = known.real, self.all[id(known.real)].initial
        is_changed = handles.of(x)[:3] != initial[:3]
        if is_changed or x.dtype.kind != "int" or real.size > _MOST_PINNED_INTEGERS:
            return None
        values, path = real.tolist(), f"the values of {known.path}"
        if self._trace.policy.count_values(path, repr(values)) > _MOST_PINNED_VALUES:
            return None
        self._script.require(f"{known.variable}.tolist() == {values}", path)
        return values

    def _guarded_type(self, known: Source) -> TensorType:
        """Return the type of an outside tensor, with a symbol for each axis that changes."""
        real: Tensor = known.real
        (sizes, dtype), code = handles.type_of(real), TensorCode(known.variable)
        subject, script = f"the shape or dtype of {known.path}", self._script
        # The steps of a view that is taken exactly are guarded as they are.
        is_fixed = isinstance(real, Parameter) or self._exact_views and handles.of(real).view
        shape = sizes if is_fixed else self._symbolic(known, f"{code.type}.shape", subject)
        if is_known(shape):
            script.require(f"{code.type} == {script.constant(handles.type_of(real))}", subject)
        else:
            script.require(f"{code.type}.dtype is {script.constant(dtype)}", subject)
        return TensorType(shape, dtype)

    def _symbolic(self, known: Source, expression: str, subject: str) -> Shape:
        """Return the shape of a tensor or an array. If that has any symbol, guard it."""
        trace, shape = self._trace, tuple(known.real.shape)
        paths = [f"{known.path}.shape[{axis}]" for axis in range(len(shape))]
        declared = trace.policy.declared_axes.get(id(known.real), ())
        # An empty tensor is a case of its own, so that nothing else has to allow for one.
        changing = [
            axis
            for axis, size in enumerate(shape)
            if trace.policy.has_changed(
                f"{paths[axis]} of {len(shape)}", size, is_certain=axis in declared
            )
            and size
        ]
        if not changing or not trace.policy.has_symbols:
            return shape
        variable = self._script.fetch(expression, subject)
        fixed = (
            f"{variable}[{axis}] == {n}" for axis, n in enumerate(shape) if axis not in changing
        )
        self._script.require(" and ".join([f"len({variable}) == {len(shape)}", *fixed]), subject)
        sizes: list[Size] = list(shape)
        for axis in changing:
            symbol = Symbol(f"{variable}[{axis}]", paths[axis], is_axis=True)
            sizes[axis] = trace.sizes.add(symbol, shape[axis])
            trace.sizes.at_most(1, sizes[axis])
        return tuple(sizes)

    def _memory(self, known: Source, seen: TensorType) -> Memory:
        real: Tensor = known.real
        script, trace, steps = self._script, self._trace, view_steps.steps_of(real)
        variable = script.fetch(TensorCode(known.variable).storage, known.path)
        is_separate = handles.of(real).view is not None and not self._exact_views
        whole = steps[0].source if steps and not is_separate else seen
        for memory in () if is_separate else self.memories.values():
            if memory.real is handles.storage(real) and memory.view_variable is None:
                script.require(f"{variable} is {memory.variable}", f"the memory of {known.path}")
                # Each has symbols of its own for that memory, and this guards that they agree.
                shapes_differ(memory.input.type.shape, whole.shape)
                return memory
        script.require(
            f"{variable}.device is {script.constant(handles.device(real))}", f"{known.path}.place"
        )
        value = Value(whole, known.path)
        storage = RecordedStorage(
            trace.add_input(value), handles.device(real), trace.scopes[0], trace
        )
        view_variable = known.variable if is_separate else None
        storage.is_partial = is_separate
        memory = Memory(storage, value, handles.storage(real), variable, view_variable)
        self.memories[storage] = self.memory_of[value] = memory
        return memory

    def number_input(self, number: InputNumber, device: Device) -> Tensor:
        """Return a 0-d tensor, in Python's precision, for a number that changes."""
        dtype = numbers.PYTHON_DTYPES[number.kind]
        make, name = self._script.constant(np.array), self._script.constant(dtype.numpy)
        array = self._script.fetch(f"{make}({number.variable}, {name})", number.path)
        return self.host_input(array, TensorType((), dtype), number.path, device)

    def array_input(self, known: Source, device: Device) -> Tensor:
        """Return a tensor with the values that an outside NumPy array has at each call."""
        array, name = known.real, known.variable
        subject = f"the shape or dtype of {known.path}"
        if id(array) not in self._array_shapes:
            self._array_shapes[id(array)] = self._symbolic(known, f"{name}.shape", subject)
        shape = self._array_shapes[id(array)]
        self._script.require(f"{name}.dtype == {self._script.constant(array.dtype)}", subject)
        if is_known(shape):
            self._script.require(f"{name}.shape == {self._script.constant(shape)}", subject)
        dtype = dtypes.as_dtype(array.dtype)
        # A copy, because a backward pass may read it after the user has changed the array.
        copy = f"{name}.view({self._script.constant(dtype.numpy)}).copy()"
        return self.host_input(copy, TensorType(shape, dtype), known.path, device)

    def host_input(self, expression: str, type: TensorType, path: str, device: Device) -> Tensor:
        """Return a tensor for the array that an expression of the script gives."""
        value = next((v for v, known in self.host_inputs.items() if known == expression), None)
        if value is None:
            value = self._trace.add_input(Value(type, path))
            self.host_inputs[value] = expression
        return self._trace.new_tensor(value, device)

    def forget(self) -> None:
        """Cut the trace's tape, which backward passes go on using, off from the outside tensors."""
        for edge in self.outside_edges():
            vars(edge).clear()

    def guard_edges(self) -> None:
        """Guard that no edge behind an earlier call is one that the trace took for another."""
        edges = [e for e in self.outside_edges() if e.is_used] if self._has_entered else []
        names = {edge.variable: edge.real for edge in edges}
        if len(names) > 1:
            count = len(set(names.values()))
            self._script.require(f"len({{{', '.join(names)}}}) == {count}", "a tensor's history")

    def guard_aliasing(self) -> None:
        """Guard that no storage that is written to is also another input's."""
        memories = list(self.memories.values())
        written = [memory for memory in memories if memory.is_written]
        others = [memory for memory in memories if not memory.is_written]
        reals = {id(memory.real) for memory in written}
        if len(reals) < len(written) or any(id(memory.real) in reals for memory in others):
            raise NeedsExactViews
        if any(memory.storage.has_guessed_view for memory in written):
            raise NeedsExactViews
        if written and len(memories) > 1:
            mine, rest = (", ".join(m.variable for m in group) for group in (written, others))
            subject = "which tensors share memory"
            distinct = self._script.fetch(f"{{{mine}}}", subject)
            self._script.require(
                f"len({distinct}) == {len(written)} and {distinct}.isdisjoint([{rest}])", subject
            )
