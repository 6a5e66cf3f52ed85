"""The forward derivative of a `while` node: one loop, which carries tangents beside its values.

A forward derivative is the backward pass of a backward pass. That of a loop would walk its trips
back and forth from checkpoints. So the first of the two passes only leaves a `ForwardLoop` on the
tape, whose own backward pass is the loop that goes forward.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from oarlock.eager.autodiff.backward import gradient_value, propagate
from oarlock.eager.core import handles, tape
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tape import Edge
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.graph import TensorType
from oarlock.ir.specialise import substitute
from oarlock.static.transforms.regions import Older, RegionNode, gate, through_gates

__tracer_trusts__ = True

# The carried values, the tensors that hold their histories, and their tangents.
_Walk = tuple[list[Tensor], list[Tensor], list[Tensor]]


class ForwardLoop(tape.TapeNode):
    """Its results stand for the gradients of the loop's `sources`, and nothing reads them.

    Its edges are those of the gradients of the loop's results, and then the loop's own.
    """

    def __init__(
        self,
        node: RegionNode,
        sources: Sequence[Edge],
        edges: Sequence[Edge | None],
        loop: Callable[..., _Walk],
    ) -> None:
        super().__init__([*edges, *node.edges])
        self._node, self._sources, self._loop = node, sources, loop

    def gradients(self, needed: Sequence[bool]) -> list[Tensor | None]:
        """Return the results that are needed."""
        return [
            self._node.carrier(source.type, Edge(self, index, self._type(source.type)))
            if wanted
            else None
            for index, (source, wanted) in enumerate(zip(self._sources, needed))
        ]

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        node, (body,) = self._node, self._node.regions
        carried, size, operands = len(body.edges), len(body.graph.outputs), node.kept[1:]
        types = [source.type for source in self._sources]

        def holding(data: Sequence[Data]) -> list[Tensor]:
            pairs = zip(data[:size], body.graph.inputs)
            return [handles.holding(x, self._type(v.type), node.device) for x, v in pairs]

        def links(edges: Sequence[Edge | None]) -> list[Tensor]:
            # Only higher derivatives need the histories of the carried values.
            return [*map(self._node.carrier, types[:carried], edges)] if mode.grad_enabled else []

        def trip(walk: _Walk) -> _Walk:
            values, earlier, tangents = walk
            known, sizes = body.run([*map(handles.share, values), *operands[size:]], node.sizes)
            outer = [*([*map(handles.history, earlier)] or [None] * carried), *node.edges[carried:]]
            gates = [
                gate(edge or Edge(None, 0, self._type(type)), node.device)
                for edge, type in zip(outer, types)
            ]
            ends = body.copy_tape(known, sizes, dict(zip(self._sources, gates)), node.python)
            given = [*tangents, *map(grads.get, range(carried, len(types)))]
            values = holding([known[value] for value in body.graph.outputs])
            return values, links(ends), self._push(ends, gates, given)

        first = [grads[i] if i in grads else self._node.carrier(types[i]) for i in range(carried)]
        walk = holding(operands), links(node.edges), first
        return [*self._loop(lambda walk: walk[0][0], trip, walk)[2], *[None] * len(node.edges)]

    def _push(
        self, ends: Sequence[Edge | None], gates: Sequence[Edge], tangents: Sequence[Tensor | None]
    ) -> list[Tensor]:
        """Return the tangents at the `ends` of one trip, given those at its `gates`."""
        types = [self._type(source.type) for source in self._sources[: len(ends)]]
        seeds, older = [Edge(None, 0, type) for type in types], Older(tape.next_serial())
        with ModeContext("grad_enabled", True), ModeContext("is_transposed", True):
            back = through_gates(ends, [*map(self._node.carrier, types, seeds)], gates)
        starts = [handles.history(gradient_value(back[e])) if e in back else None for e in gates]
        roots = [(e, x) for e, x in zip(starts, tangents) if e is not None and x is not None]
        options = {"create_graph": mode.grad_enabled, "retain_graph": True}
        found = propagate(roots, set(seeds), boundary=older, **options)
        return [
            gradient_value(found[seed]) if seed in found else self._node.carrier(seed.type)
            for seed in seeds
        ]

    def _type(self, type: TensorType) -> TensorType:
        return substitute(type, self._node.sizes)

    def release(self, results: Container[int]) -> None:
        pass

    def translate(self, translation: tape.Translation) -> tape.TapeNode:
        edges = [*map(translation.edge, self.edges[: -len(self._node.edges)])]
        return ForwardLoop(self._node.translate(translation), self._sources, edges, self._loop)
