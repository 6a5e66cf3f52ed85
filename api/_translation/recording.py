"""A recorder that also works out small tensors, such as shapes, while it records them.

An export computes its shapes with ordinary operations on tensors. Knowing their elements, as
numbers or as expressions in the input's sizes, lets a reshape take them without stopping the run.

For ``x.reshape([x.shape[0], -1])``, a file has a `shape`, a `slice`, a `stack` and a `reshape`.
The stack's result is known to be ``[n, -1]``, so only the reshape stays in the graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from oarlock.eager.core import handles
from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import CPU, Device
from oarlock.executor.interpreter import node_kernel
from oarlock.ir import primitives as p
from oarlock.ir.errors import SourceLine
from oarlock.ir.files.access import require
from oarlock.ir.files.models import COUNTER_TYPE
from oarlock.ir.graph import Attributes, Literal, Node, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import is_known, numel, size_max, size_min
from oarlock.static.control_flow.scanning import ScanRecorder

_MOST_ELEMENTS = 64
# Longer expressions are left to the run, so that a file cannot make them grow without end.
_LONGEST_EXPRESSION = 1000
_MOVES = (p.reshape, p.transpose, p.broadcast, p.slice_, p.concat, p.gather, p.stop_gradient)
_ON_SIZES: dict[Primitive, Callable[..., Any]] = {
    p.add: operator.add,
    p.subtract: operator.sub,
    p.multiply: operator.mul,
    p.negative: operator.neg,
    p.floor_divide: operator.floordiv,
    p.remainder: operator.mod,
    p.maximum: size_max,
    p.minimum: size_min,
}


class ExportRecorder(ScanRecorder):
    """Records a model whose inputs are all declared, in at most `most_nodes` nodes."""

    def __init__(self, most_nodes: int) -> None:
        super().__init__()
        self.place: SourceLine | None = None
        # The elements of small values. An array that holds a `Dim` has the dtype `object`.
        self.known: dict[Value, np.ndarray] = {}
        self.counter_input = self.add_input(Value(COUNTER_TYPE, "random counter"))
        self.counter = handles.new(Tensor, Storage(self.counter_input, CPU), COUNTER_TYPE)
        self._nodes_left = most_nodes

    def line(self) -> SourceLine | None:
        return self.place

    def adopt(self, operand: Data, device: Device | None) -> Value:
        assert not isinstance(operand, Value)
        return self.record(p.constant, (), {"literal": Literal(operand.copy())}, CPU)[0]

    def global_state(self, tensor: Tensor) -> Tensor:
        return self.counter

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Data],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        self._nodes_left -= 1
        require(self._nodes_left > 0, "it expands into too many operations.")
        results = super().record(primitive, operands, attributes, device)
        nodes = self.scopes[-1].nodes
        if len(results) == 1 and nodes and nodes[-1].outputs[:1] == (results[0],):
            if (found := self._evaluate(nodes[-1])) is not None:
                self.known[results[0]] = found
        return results

    def _evaluate(self, node: Node) -> np.ndarray | None:
        shape, dtype = node.outputs[0].type
        if not all(value in self.known for value in node.inputs) or not is_known(shape):
            return None
        if numel(shape) > _MOST_ELEMENTS or node.primitive.family == "sizes":
            return None
        arrays = [self.known[value] for value in node.inputs]
        if not node.symbols and all(array.dtype != object for array in arrays):
            try:
                return np.asarray(node_kernel(node, CPU)(*arrays))
            except (ValueError, IndexError, ArithmeticError):
                return None  # A failed check is an error only if a run reaches it.
        found = _with_sizes(node, arrays) if dtype.kind == "int" else None
        if found is None or len(repr(items := np.ravel(found).tolist())) > _LONGEST_EXPRESSION:
            return None
        if is_known(items):
            return (
                np.array([item % 2**64 for item in items], "u8").astype(dtype.numpy).reshape(shape)
            )
        return np.array(items, object).reshape(cast("tuple[int, ...]", shape))


def _with_sizes(node: Node, arrays: list[np.ndarray]) -> Any:
    primitive, (shape, dtype) = node.primitive, node.outputs[0].type
    if dtype.itemsize < 4:
        return None
    if primitive is p.full:
        return np.full(cast("tuple[int, ...]", shape), node.attributes["value"], object)
    if node.symbols or primitive is p.gather and any(x.dtype == object for x in arrays[1:]):
        return None
    if primitive in _MOVES:
        # Kernels take only numbers, so they move each element's position among all of them.
        moved = arrays[:1] if primitive is p.gather else arrays
        pool = np.concatenate([x.astype(object).ravel() for x in moved])
        ends = np.cumsum([x.size for x in moved])
        places = [np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(moved, ends)]
        return pool[np.ravel(node_kernel(node, CPU)(*places, *arrays[len(moved) :]))]
    if primitive is p.cast:
        return arrays[0]
    if primitive is p.reduce_prod:
        return arrays[0].prod(node.attributes["axes"])
    if primitive in _ON_SIZES:
        return np.frompyfunc(_ON_SIZES[primitive], len(arrays), 1)(
            *(x.astype(object) for x in arrays)
        )
    return None


def elements(x: Tensor) -> list[Any] | None:
    """Return the elements of a tensor that is being recorded, if they are known already."""
    recorder = cast(ExportRecorder, mode.recorder)
    found = recorder.known.get(recorder.visible(handles.read(x), CPU))
    return None if found is None else found.ravel().tolist()
