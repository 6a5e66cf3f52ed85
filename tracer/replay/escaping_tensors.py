"""The tensors that outlive a call, and the part of the script that makes them from its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable

import numpy as np

from oarlock.eager.core import handles, numbers
from oarlock.eager.core.handles import TensorCode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_steps import ViewStep, ViewSteps, picks, with_picks
from oarlock.executor.devices import Device
from oarlock.ir.graph import TensorType, Value, symbols_in
from oarlock.ir.sizes import Dim, Size, is_known
from oarlock.ir.specialise import Sizes, substitute, substitute_attributes
from oarlock.tracer.replay.tape_node import SpentNode
from oarlock.tracer.state.exceptions import (
    NeedsExactViews,
)
from oarlock.tracer.state.tensor_inputs import OutsideEdge
from oarlock.tracer.state.trace import Trace

_SPENT = SpentNode([])


class EscapingTensors:
    """Hands out the script's names for tensors, edges and numbers, and later defines them."""

    def __init__(self, trace: Trace, device: Device) -> None:
        self._trace, self._script, self._device = trace, trace.script, device
        self.outputs: list[Value] = []
        self.tensors: list[tuple[Tensor, str]] = []
        self.edges: dict[Edge, str] = {}
        # With the number itself, so that its id stays its own.
        self._numbers: dict[int, tuple[str, numbers.LateNumber]] = {}
        self._symbols: dict[str, numbers.SizeNumber] = {}

    def output(self, value: Data) -> str:
        """Return an expression for a new array with this value."""
        self.outputs.append(self._trace.visible(value, self._device))
        return f"outputs[{len(self.outputs) - 1}]"

    def number(self, number: numbers.LateNumber) -> str:
        """Return an expression for the Python number that the graph computes."""
        if id(number) not in self._numbers:
            tensor = number.as_tensor(numbers.PYTHON_DTYPES[number.kind], self._device)
            found = f"{self.output(handles.read(tensor))}.item()"
            if issubclass(number.python_type, np.generic):
                found = self._script.call(number.python_type, found)
            self._numbers[id(number)] = found, number
        return self._numbers[id(number)][0]

    def tensor(self, tensor: Tensor) -> str:
        """Return the name of a new tensor like this one."""
        self.tensors.append((tensor, f"tensor{len(self.tensors)}"))
        return self.tensors[-1][1]

    def edge(self, edge: Edge | None) -> str:
        """Return the name of the counterpart of a tape edge."""
        if edge is None or isinstance(edge, OutsideEdge):
            return "None" if edge is None else edge.variable
        return self.edges.setdefault(edge, f"edge{len(self.edges)}")

    def define(self, kept: Container[Value]) -> dict[Value, str]:
        """Add the statements that define the names. Return the arrays that the tape may share."""
        script = self._script
        for edge, name in self.edges.items():
            # A `CallNode` takes over those that a backward pass may still enter.
            node = script.constant(None if edge.node is None else _SPENT)
            script.do(f"{name} = {script.call(Edge, node, '0', self._sized(edge.type))}")
        memories = self._trace.tensors.memories
        sharers = Counter(handles.storage(tensor) for tensor, _ in self.tensors)
        storages: dict[Storage, str] = {key: memory.variable for key, memory in memories.items()}
        shared: dict[Value, str] = {}
        sharing = []
        for tensor, name in self.tensors:
            storage = handles.storage(tensor)
            # If nothing else sees its storage, only a view's own elements need to exist.
            is_alone = sharers[storage] == 1 and storage not in memories
            if storage not in storages:
                data = handles.read(tensor) if is_alone else storage.data
                value = self._trace.visible(data, self._device)
                array, is_kept = self.output(value), value in kept
                if is_kept:
                    shared[value] = array
                device = script.constant(self._device)
                storages[storage] = script.let(script.call(Storage, array, device, str(is_kept)))
            self._define_tensor(tensor, name, storages[storage])
            if (view := handles.of(tensor).view) is not None and not is_alone:
                sharing.append((view, name, memories.get(storage)))
            elif view is not None and not view.is_contiguous:
                script.do(self.as_strided(name))
        names = {id(tensor): name for tensor, name in self.tensors}
        for view, name, memory in sharing:
            if memory and memory.storage.has_guessed_view:
                raise NeedsExactViews
            within = str(memory and memory.view_variable)
            layout = self._sized(view.steps), str(view.is_contiguous)
            base = self._older(view.base, names)
            script.do(script.call(handles.make_view, name, within, *layout, str(base)))
        return shared

    def as_strided(self, name: str) -> str:
        """Return a statement after which a reshape of this tensor is a copy, as it is eagerly."""
        return self._script.call(handles.make_view, name, "None", "()", "False", "None")

    def _define_tensor(self, tensor: Tensor, name: str, storage: str) -> None:
        script, handle, code = self._script, handles.of(tensor), TensorCode(name)
        edge, new = handle.edge, TensorCode.new(type(tensor))
        script.do(f"{name} = {script.call(new, storage, self._sized(handle.type))}")
        if edge in self.edges or (isinstance(edge, OutsideEdge) and handles.history(tensor)):
            script.do(f"{code.edge} = {self.edge(edge)}")
        if not handle.stop_gradient:
            script.do(f"{code.stop_gradient} = False")

    def _older(self, tensor: Tensor | None, names: dict[int, str]) -> str | None:
        known = self._trace.guards.find(tensor)
        return known.variable if known else names.get(id(tensor))

    def sizes(self, symbols: Iterable[str]) -> str:
        """Return an expression for the values of these symbols, by name."""
        return f"{{{', '.join(f'{name!a}: {self._size(Dim.of(name))}' for name in symbols)}}}"

    def _size(self, size: Size) -> str:
        return self._trace.sizes.expression(size, self._found)

    def _found(self, symbol: str) -> str:
        return self.number(self._symbols.setdefault(symbol, numbers.SizeNumber(Dim.of(symbol))))

    def _sized(self, item: TensorType | ViewSteps) -> str:
        """Return an expression for a type or for steps, in which the call decides unknown sizes."""
        script = self._script
        if isinstance(item, TensorType):
            if is_known(item.shape):
                return script.constant(item)
            shape = "".join(f"{self._size(size)}, " for size in item.shape)
            return script.call(TensorType, f"({shape})", script.constant(item.dtype))
        symbols = step_symbols(item)
        steps = script.constant(item)
        if positions := [f"{self.output(value)}.item()" for value in picks(item)]:
            steps = script.call(with_picks, steps, *positions)
        return script.call(_with_sizes, steps, self.sizes(sorted(symbols))) if symbols else steps


def step_symbols(steps: ViewSteps) -> frozenset[str]:
    """Return the symbols that the steps of a view use."""
    return symbols_in(tuple((*step.attributes.values(), step.source) for step in steps))


def _with_sizes(steps: ViewSteps, sizes: Sizes) -> ViewSteps:
    return tuple(
        ViewStep(primitive, substitute_attributes(attributes, sizes), substitute(source, sizes))
        for primitive, attributes, source in steps
    )
