"""An eager call of a composite: one native call, and one tape node that makes another.

Two caches stand before the compiler. The first knows exact types and strides, and gives code that
is ready to run. The second has the graphs of each class of calls, from which that is bound.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Collection, Container, Hashable, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import dispatch, handles, tape
from oarlock.eager.core.composites import Composite, Order
from oarlock.eager.core.modes import ModeContext, defaults, mode
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import leaves, map_structure
from oarlock.eager.core.view_steps import inverse_order
from oarlock.executor.devices import Array, Device
from oarlock.executor.interpreter import Run
from oarlock.executor.reference.table import debugging, timed
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import numbered
from oarlock.static.composites.graphs import (
    CompositeGraphs,
    Operand,
    Pass,
    record_body,
    size_range,
)
from oarlock.static.transforms.regions import gate

__tracer_trusts__ = True

CALLS_KEPT, CLASSES_KEPT = 4096, 512

_PLAIN = frozenset([type(None), bool, int, float, str, dtypes.DType])
_MISTAKES = (ValueError, TypeError, IndexError, ArithmeticError)
_calls: dict[Hashable, _Call | None] = {}
_classes: dict[Hashable, list[CompositeGraphs]] = {}


def run_natively(
    composite: Composite, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """Return what the composite's formula does. What gets no generated code runs as written."""
    key: list[object] = [composite, mode.autocast, defaults.dtype, *kwargs]
    tensors, edges, is_tracking = [], [], mode.grad_enabled
    device: Device | None = None
    is_possible = mode.keeper is None and not debugging.check_nan_inf
    for x in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(x, Tensor):
            array = handles.read(x)
            device = device or handles.device(x)
            if isinstance(array, Value) or handles.device(x) is not device:
                return composite.formula(*args, **kwargs)
            tensors.append(x)
            edges.append(edge := handles.history(x) if is_tracking else None)
            key.append((handles.type_of(x), array.strides, edge is None, _is_parameter(x)))
        elif type(x) in _PLAIN:
            key.append((type(x), x))
        else:
            key.append(_frozen(x))
            is_possible = is_possible and key[-1] is not None
    key[0] = composite, device
    is_possible = is_possible and device is not None
    call = _calls.get(exact := tuple(key)) if is_possible else None
    if call is None and is_possible and exact not in _calls:
        if len(_calls) >= CALLS_KEPT:
            _calls.clear()
        call = _calls[exact] = _prepare(composite, args, kwargs, key)
    if call is not None:
        try:
            run = timed(call, call.title, call.graphs.device) if debugging.on_operation else call
            return run(tensors, edges)
        except _MISTAKES:
            pass  # A check failed. The formula raises the error at the user's line.
    return composite.formula(*args, **kwargs)


def _is_parameter(x: Tensor) -> bool:
    view = handles.view(x)
    return x.persistable or view is not None and view.base is not None and view.base.persistable


def _frozen(item: object) -> tuple[object, ...] | None:
    """Return a key for plain values in lists and tuples, or None for anything else."""
    if type(item) in _PLAIN or isinstance(item, np.number):
        return type(item), item
    if not isinstance(item, (list, tuple)):
        return None
    parts = (type(item), *map(_frozen, item))
    return None if None in parts else parts


def _on_tensors(
    composite: Composite, args: tuple[object, ...], kwargs: dict[str, object]
) -> Callable[..., object]:
    """Return the formula as a function of its tensors alone. It keeps none of these."""
    count, names, state = len(args), list(kwargs), mode.autocast
    given = [
        Tensor if isinstance(x, Tensor) else map_structure(lambda leaf: leaf, x)
        for x in (*args, *kwargs.values())
    ]

    def formula(*tensors: Tensor) -> object:
        rest = iter(tensors)
        filled = [next(rest) if x is Tensor else x for x in given]
        with ModeContext("autocast", state):
            return composite.formula(*filled[:count], **dict(zip(names, filled[count:])))

    return formula


def _prepare(
    composite: Composite, args: tuple[object, ...], kwargs: dict[str, object], key: list[Hashable]
) -> _Call | None:
    given = [*args, *kwargs.values()]
    names = [*(composite.parameters + [""] * len(args))[: len(args)], *kwargs]
    operands: list[Operand] = []
    sizes, key = [], list(key)
    for position, (name, x) in enumerate(zip(names, given), len(key) - len(given)):
        if isinstance(x, Tensor):
            array: Any = handles.read(x)
            device = handles.device(x)
            if not array.size or x.dtype.kind == "complex":
                return None
            is_weight = _is_parameter(x) or name.startswith(("weight", "bias"))
            shape = array.shape if is_weight else tuple(map(size_range, array.shape))
            sizes += [size for size, range_ in zip(array.shape, shape) if range_ < 0]
            is_tracked = mode.grad_enabled and handles.history(x) is not None
            operands.append(Operand(shape, x.dtype, _order(array), is_tracked))
            key[position] = operands[-1]
    if len(_classes) >= CLASSES_KEPT:
        _classes.clear()
    known, formula = _classes.setdefault(tuple(key), []), _on_tensors(composite, args, kwargs)
    try:
        graphs = next((each for each in known if each.serves(sizes)), None)
        if graphs is None:
            graphs = CompositeGraphs(formula, operands, sizes, composite.layout, device)
            known.append(graphs)
        types = ", ".join(str(handles.type_of(x)) for x in given if isinstance(x, Tensor))
        return _Call(f"{composite.name}({types})", graphs, formula, sizes, operands)
    except (*_MISTAKES, TraceError):
        return None


def _order(array: np.ndarray) -> Order:
    """Return the axes from the slowest to the fastest. Those that do not move keep their places."""
    moving = [a for a, step in enumerate(array.strides) if step and array.shape[a] != 1]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(array.strides[axis])))
    return tuple(next(by_stride) if axis in moving else axis for axis in range(array.ndim))


class _Call:
    """A composite's code, bound to the sizes of a call."""

    def __init__(
        self,
        title: str,
        graphs: CompositeGraphs,
        formula: Callable[..., Any],
        sizes: Sequence[int],
        operands: Sequence[Operand],
    ) -> None:
        self.title, self.graphs, self._formula = title, graphs, formula
        self._orders = [operand.order for operand in operands]
        self._sizes = numbered(sizes)
        self._run = graphs.forward.executable.for_sizes(self._sizes)
        self._count = len(leaves(graphs.structure))
        self._types: list[TensorType] = []
        self._backward: dict[Hashable, tuple[Run, Pass, list[int], list[int], list[Order]]] = {}

    def _dense(self, array: Any, order: Order) -> np.ndarray:
        array = array.transpose(order)
        if array.flags.c_contiguous:
            return array
        with self.graphs.device.activate():
            return array.copy()

    def __call__(self, tensors: list[Tensor], edges: list[Edge | None]) -> Any:
        graphs = self.graphs
        take = handles.share if graphs.tracked else handles.read
        given = [*map(take, tensors)]
        stored = [*map(self._dense, given, self._orders)]
        outputs = self._run(stored)
        results = []
        for index, transpose in zip(range(self._count), graphs.forward.transposes):
            array = outputs[index] if transpose is None else outputs[index].transpose(transpose)
            if index == len(self._types):
                self._types[index:] = [TensorType(array.shape, dtypes.as_dtype(array.dtype))]
            storage = Storage(array, graphs.device, index in graphs.residual_places)
            results.append(handles.new(Tensor, storage, self._types[index]))
        if graphs.tracked:
            stored += [outputs[place] for place in graphs.residual_places]
            node = _CompositeNode(self, [edges[i] for i in graphs.sources], stored)
            for number, index in enumerate(graphs.tracked):
                handles.track(results[index], edge := Edge(node, number, self._types[index]))
                node.results.append(weakref.ref(edge))
        structure = graphs.structure
        return results[0] if structure == 0 else map_structure(results.__getitem__, structure)

    def pull_back(
        self,
        node: _CompositeNode,
        stored: list[Array],
        grads: dict[int, Tensor],
        needed: tuple[bool, ...],
    ) -> list[Tensor | None]:
        """Return the gradients of the sources, given the operands and residuals as stored."""
        indices = sorted(grads)
        arrays: list[Any] = [handles.read(grads[index]) for index in indices]
        key = (needed, *indices, *[array.strides for array in arrays])
        if key not in self._backward:
            orders = [*map(_order, arrays)]
            found, positions, sources = self.graphs.backward((*zip(indices, orders),), needed)
            run = found.executable.for_sizes(self._sizes)
            self._backward[key] = run, found, positions, sources, orders
        run, found, positions, sources, orders = self._backward[key]
        available = [*stored, *map(self._dense, arrays, orders)]
        outputs = run([available[position] for position in positions])
        gradients: list[Tensor | None] = [None] * len(needed)
        for source, array, transpose in zip(sources, outputs, found.transposes):
            edge: Any = node.edges[source]
            array = array if transpose is None else array.transpose(transpose)
            gradients[source] = handles.new(Tensor, Storage(array, self.graphs.device), edge.type)
        return gradients

    def expand(self, edges: Sequence[Edge | None], stored: list[Array]) -> list[Edge | None]:
        """Run the formula again on the tape, and return the edges of the tracked results."""
        by_operand, tensors = dict(zip(self.graphs.sources, edges)), []
        for position, (array, order) in enumerate(zip(stored, self._orders)):
            array = array.transpose(inverse_order(order))
            type = TensorType(array.shape, dtypes.as_dtype(array.dtype))
            tensors.append(
                handles.holding(array, type, self.graphs.device, by_operand.get(position))
            )
        with ModeContext("grad_enabled", True), ModeContext("recorder", None):
            results = leaves(self._formula(*tensors))
        return [handles.history(results[index]) for index in self.graphs.tracked]


class _CompositeNode(tape.TapeNode):
    __slots__ = ("_call", "_stored", "results")

    def __init__(self, call: _Call, edges: Sequence[Edge | None], stored: list[Array]) -> None:
        super().__init__(edges)
        self._call = call
        self._stored: list[Array] | None = stored
        self.results: list[weakref.ref[Edge]] = []

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        # Generated code has only first derivatives, so the formula's own tape takes over.
        # It also does under eager `vmap`, which records the backward pass.
        if (create_graph or mode.recorder is not None) and self._stored is not None:
            for result, new in zip(self.results, self._call.expand(self.edges, self._stored)):
                if (edge := result()) is not None and new is not None:
                    edge.node, edge.index = gate(new, self._call.graphs.device).node, 0

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        if self._stored is None:
            raise tape.released_error()
        pull_back = self._call.pull_back
        if debugging.on_operation:
            pull_back = timed(
                pull_back, f"gradient of {self._call.title}", self._call.graphs.device
            )
        return pull_back(self, self._stored, grads, tuple(needed))

    def release(self, results: Container[int]) -> None:
        self._stored = None

    @property
    def is_released(self) -> bool:
        return self._stored is None


def record_by_name(
    composite: Composite, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """Record a call as one node, whose options are its other arguments. It has no gradient."""
    bound = inspect.signature(composite.formula).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    tensors = {name: x for name, x in given.items() if isinstance(x, Tensor)}
    options = {name: x for name, x in given.items() if name not in tensors}
    if not tensors or _frozen([*options.values()]) is None:
        return composite.formula(*args, **kwargs)
    formula = _on_tensors(composite, bound.args, bound.kwargs)
    body, structure = record_body(formula, [*tensors.values()])
    naming = {"name": composite.name, "options": (*options.items(), ("operands", (*tensors,)))}
    results = dispatch.apply_many(p.composite, [*tensors.values()], naming | {"body": body})
    return map_structure(results.__getitem__, structure)


Composite.run_natively, Composite.record_by_name = run_natively, record_by_name
