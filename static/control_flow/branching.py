"""Branching on a tensor: recording a `cond` node, and its gradient.

::

    arms = BranchRecorder(recorder, x.sum() > 0)
    recorder.write(slot, x * 2)
    arms.switch()  # The write is undone.
    recorder.write(slot, x * 3)
    arms.finish()  # The slot holds the result of the node.

The gradient is another `cond` on the same test, whose arms go backward through these.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.core import basic, handles, numbers
from oarlock.eager.core.modes import defaults
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.sizes import differ, numel, show_shape
from oarlock.ir.specialise import specialise, substitute
from oarlock.static.control_flow.merging import Merger, Partial, changed_slots
from oarlock.static.recording.recorder import (
    GraphRecorder,
    RecordingScope,
    Unusable,
    graph_recorder,
    variable_slot,
)
from oarlock.static.recording.slots import MISSING, HeldGradient
from oarlock.static.transforms.regions import Region, RegionNode, captured_values

__tracer_trusts__ = True

FLAG = TensorType((), dtypes.bool_)


def as_condition(test: object, device: Device | None = None) -> Tensor:
    """Return the truth of a tensor of one element, or of a number, as a 0-d bool tensor."""
    if isinstance(test, numbers.GraphNumber):
        return basic.cast(test.tensor, dtypes.bool_)
    if not isinstance(test, Tensor):
        return numbers.number_as_tensor(test != 0, dtypes.bool_, device or defaults.device)
    if differ(numel(test.sizes), 1):
        message = (
            f"A condition needs one element, but the shape is {show_shape(test.sizes)}. "
            "Reduce it first, with any() or all()."
        )
        raise locate(ValueError(message), user_line())
    number = basic.reshape(test.detach(), ())
    return number > 0 if test.dtype.kind in ("int", "float") else basic.cast(number, dtypes.bool_)


class BranchRecorder:
    """Records the arm for a true condition, then (after `switch`) the other one, then `finish`.

    Both arms start from the same state, and what they leave different is merged.
    """

    def __init__(self, recorder: GraphRecorder, test: Tensor) -> None:
        self._recorder, self._device = recorder, handles.device(test)
        self._test = recorder.visible(handles.read(test), handles.device(test))
        self._line = recorder.line()
        self._if_true = recorder.open_scope()

    def switch(self) -> None:
        """End the arm for a true condition, and start the other."""
        self._recorder.close_scope()
        self._recorder.open_scope()

    def finish(self) -> None:
        """End the second arm, and add the node."""
        recorder = self._recorder
        arms = (recorder.close_scope(), self._if_true)
        recorder.align(arms)
        merger = Merger(recorder, arms, self._device)
        merged = [
            (slot, merger.merge_slot(slot, *(arm.after.get(key, before) for arm in arms)))
            for key, (slot, before) in changed_slots(*arms).items()
        ]
        sides = []
        for side, arm in enumerate(arms):
            with recorder.reopened(arm):
                sides.append(merger.resolve(side))
        self._add_nodes(arms, merger, sides)
        for slot, content in merged:
            recorder.write(slot, content)

    def _add_nodes(
        self,
        arms: Sequence[RecordingScope],
        merger: Merger,
        sides: list[tuple[list[Value | None], list[Edge | None]]],
    ) -> None:
        outputs = [[value for value in values if value is not None] for values, _ in sides]
        nodes = [node for arm in arms for node in arm.nodes]
        operands = captured_values(nodes, outputs[0] + outputs[1])
        graphs = [Graph(operands, arm.nodes, values) for arm, values in zip(arms, outputs)]
        results = tuple(leaf.value for leaf in merger.leaves if leaf.value is not None)
        attributes = {
            "if_false": specialise(graphs[0], {}),
            "if_true": specialise(graphs[1], {}),
            "shapes": tuple(value.type.shape for value in results),
            "new_sizes": tuple(merger.new_sizes),
        }
        inputs = (self._test, *operands)
        self._recorder.add_node(Node(p.cond, inputs, attributes, results, self._line))

        tracked = merger.track([edges for _, edges in sides])
        regions = [
            Region(graph, [edges[i] for i in tracked], arm.first_serial, self._device)
            for graph, (_, edges), arm in zip(graphs, sides, arms)
        ]
        node = _CondNode(regions, inputs, self._device)
        for index, position in enumerate(tracked):
            merger.leaves[position].attach(node, index)


def branch(test: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Return the result of one function or the other, as a 0-d bool tensor says."""
    recorder = graph_recorder()
    if recorder is None:
        return if_true() if test else if_false()
    result, depth = variable_slot(recorder, MISSING), len(recorder.scopes)
    try:
        arms = BranchRecorder(recorder, test)
        recorder.write(result, if_true())
        arms.switch()
        recorder.write(result, if_false())
        arms.finish()
    finally:
        recorder.abandon_scopes(depth)
    return settled(recorder, result.get())


def settled(recorder: GraphRecorder, content: object) -> Any:
    """Return the content of a slot for use. A run in which a `Partial` does not hold fails."""
    if isinstance(content, Unusable):
        raise recorder.refusal(content.reason)
    if not isinstance(content, Partial):
        return content
    if recorder.is_program:
        raise recorder.refusal(
            "The branches, or the loop's trips, give values of different kinds.",
            "Return tensors of the same dtypes from each.",
        )
    holds = content.holds.tensor
    basic.check(holds, holds, RuntimeError, "A variable has no value of the traced type.")
    return content.value


class _CondNode(RegionNode):
    def __init__(self, regions: Sequence[Region], inputs: Sequence[Value], device: Device) -> None:
        self._sources = list(dict.fromkeys(edge for arm in regions for edge in arm.sources))
        super().__init__(self._sources, inputs, device)
        self.regions = regions

    def unfold(self) -> list[Edge | None]:
        test, *operands = self.kept
        arm = self.regions[bool(test)]
        known, sizes = arm.run(operands, self.sizes)
        return arm.copy_tape(known, sizes, dict(zip(self._sources, self.edges)), self.python)

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        test, *operands = self.kept
        # A source that is not needed now may be for a higher derivative.
        sources = dict(zip(self._sources, self.edges))

        def through(arm: Region) -> tuple[HeldGradient, ...]:
            given = [grads.get(index) for index in range(len(arm.edges))]
            found = arm.pull_back(operands, self.sizes, sources, given, self.python)
            return tuple(
                HeldGradient(found.get(edge) if wanted else None, substitute(edge.type, self.sizes))
                for edge, wanted in zip(self._sources, needed)
            )

        if_false, if_true = (functools.partial(through, arm) for arm in self.regions)
        return [
            gradient
            for gradient, _ in branch(handles.holding(test, FLAG, self.device), if_true, if_false)
        ]
