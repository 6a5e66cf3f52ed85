"""A converted call on the eager tape, for a backward pass that starts outside it."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Container, Hashable, Sequence
from typing import Any

from oarlock.eager.autodiff.backward import tape_order
from oarlock.eager.core import handles, tape
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tape import Edge, Gradient
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array
from oarlock.executor.executable import Executable
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.specialise import Sizes
from oarlock.static.control_flow.looping import GrowsError
from oarlock.static.transforms.regions import Region
from oarlock.static.transforms.vjp import Backward, vjp

# One for each set of results that got gradients, and of sources that want them.
_BACKWARD_GRAPHS_KEPT = 16


class CallGradient:
    """What all the calls of one trace have in common: its tape, and its backward graphs."""

    def __init__(self, region: Region, always_expands: bool, may_run_once: bool) -> None:
        self.region = region
        self._may_run_once = may_run_once
        inner = {edge for node in region.tape for edge in node.edges}
        # The results from which others were computed.
        self.feeding = [index for index, edge in enumerate(region.edges) if edge in inner]
        # Hooks and PyLayers run when they would eagerly, so their tape is always copied out.
        self.always_expands = always_expands
        freed: set[tape.TapeNode | None] = set()
        for node in region.tape:
            if not node.serves_again or any(edge and edge.node in freed for edge in node.edges):
                freed.add(node)
        # Whether some result can go backward any number of times, as it can eagerly.
        self.serves_again = any(edge and edge.node not in freed for edge in region.edges)
        self.residuals: Sequence[Value] = []
        self._passes: dict[Hashable, tuple[Executable, Backward]] = {}
        if not self.always_expands:
            try:
                self._forward, self._whole = vjp(region, [True] * len(region.sources))
                self.residuals = self._forward.outputs
            except GrowsError:
                self.always_expands = True

    def backward_graph(self, results: list[int], needed: Sequence[bool]) -> Backward:
        """Return the graph from the gradients of these results to those of the needed sources."""
        if len(results) == len(self.region.edges) and all(needed):
            return self._whole
        return vjp(self.region, needed, results=results, forward=self._forward)[1]

    def _prepare(self, results: list[int], needed: Sequence[bool]) -> tuple[Executable, Backward]:
        backward, device = self.backward_graph(results, needed), self.region.device
        return Executable(backward.graph, device, may_run_once=self._may_run_once), backward

    def pull_back(
        self, arrays: list[Any], sizes: Sizes, grads: dict[int, Tensor], needed: Sequence[bool]
    ) -> list[Tensor | None]:
        """Return the gradients of the sources. `arrays`, a call's inputs and kept values, grows."""
        results, device = sorted(grads), self.region.device
        key = (*results, None, *needed)
        prepared = self._passes.get(key)
        if prepared is None:
            if len(self._passes) >= _BACKWARD_GRAPHS_KEPT:
                self._passes.clear()
            prepared = self._passes[key] = self._prepare(results, needed)
        executable, (_, positions, places) = prepared
        for index in results:
            arrays.append(handles.read(grads[index]))
        outputs = executable.for_sizes(sizes)([arrays[position] for position in positions])
        gradients: list[Tensor | None] = [None] * len(needed)
        for source, type, output, flag in places:
            if flag is None or outputs[flag]:
                array = outputs[output]
                type = TensorType(array.shape, type.dtype) if sizes else type
                gradients[source] = handles.new(Tensor, Storage(array, device), type)
        return gradients

    @property
    def executables(self) -> list[Executable]:
        """The backward graphs built so far."""
        return [executable for executable, _ in self._passes.values()]


class CallNode(tape.TapeNode):
    """One call. When one node is too coarse, it expands into a copy of the trace's own tape."""

    def __init__(
        self,
        gradient: CallGradient,
        edges: Sequence[Edge | None],
        inputs: list[Array],
        kept: list[Array],
        results: Sequence[Edge],
        sizes: Sizes,
    ) -> None:
        super().__init__(edges)
        self._gradient, self.sizes = gradient, sizes
        self._inputs: list[Array] | None = inputs
        self._kept: list[Array] | None = kept
        self._results = [*map(weakref.ref, results)]
        self._spent: set[int] = set()
        self._started_from: set[int] = set()
        # The hooks and PyLayer contexts of this call, by the id of those of the trace.
        self.objects: dict[int, object] = {}
        for index, edge in enumerate(results):
            edge.node, edge.index = self, index

    def as_one_graph(self, targets: Collection[Edge] = ()) -> CallGradient | None:
        """Return what has the backward graph, unless a backward pass must see inside the call."""
        for index in self._gradient.feeding:
            edge = self._results[index]()
            if edge and (edge.hooks or edge.retains or edge in targets):
                return None
        return None if self._gradient.always_expands or self._kept is None else self._gradient

    def arrays(self) -> list[Array]:
        """Return the call's inputs, and then the values that it kept."""
        if self._inputs is None or self._kept is None:
            raise tape.released_error()
        return self._inputs + self._kept

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        # Eager `vmap` records a backward pass, which compiled code cannot join.
        needs_tape = create_graph or mode.recorder is not None
        if (needs_tape or not self.as_one_graph(targets)) and self._inputs is not None:
            with ModeContext("recorder", None):
                self._expand(self._inputs)
            # A second derivative passes through the results, where a hook may yet be put.
            for edge in filter(None, (result() for result in self._results if create_graph)):
                edge.will_collect(())

    def _expand(self, inputs: list[Array]) -> None:
        region = self._gradient.region
        known, sizes = region.run(inputs, self.sizes)
        edges: dict[Any, Edge | None] = dict(zip(region.sources, self.edges))
        edges.update((old, new) for old, ref in zip(region.edges, self._results) if (new := ref()))
        copies = region.copy_tape(known, sizes, edges, lambda item: self.objects[id(item)])
        spent = [copies[index] for index in self._spent]
        for node in tape_order(spent, {edge for edge in self.edges if edge}):
            node.release(())
        for index in self._started_from:
            if (edge := copies[index]) and edge.node:
                edge.node.release_root(edge.index)

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        return self._gradient.pull_back(self.arrays(), self.sizes, grads, needed)

    def release(self, results: Container[int]) -> None:
        # Eagerly, results that share no operations can each go backward once.
        self._spent.update(filter(results.__contains__, range(len(self._results))))
        self._kept = None
        if len(self._spent) == len(self._results) and not self._gradient.serves_again:
            self._inputs = None

    def release_root(self, result: int) -> None:
        self._started_from.add(result)
        if len(self._started_from) == len(self._results):
            self._inputs = None


class SpentNode(tape.TapeNode):
    """The history of a result through which the function itself has already gone backward."""

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:
        raise tape.released_error()

    def backward(self, *_: object) -> Sequence[Gradient | None]:
        return []

    def release(self, results: Container[int]) -> None:
        pass
