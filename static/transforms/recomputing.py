"""Blocks whose values the backward pass computes again, instead of keeping them.

A block logs the primitives that run on tracked tensors, and the tape holds numbers in that log.
No Python runs twice, and whatever is not tracked is kept as it was. So a dropout mask is the
same, running statistics move once, and the answer is the one that the block gives without this.
"""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Container, Sequence
from typing import Any, NamedTuple

from oarlock.eager.autodiff.keeping import FetchingNode
from oarlock.eager.core import basic, dispatch, handles, tape
from oarlock.eager.core.modes import ModeContext, mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.specialise import substitute, substitute_attributes

__tracer_trusts__ = True


class _Step(NamedTuple):
    primitive: p.Primitive
    attributes: Attributes
    operands: list[int]
    results: list[int]


class _Given(NamedTuple):
    """A value that the block did not compute, and so keeps."""

    data: Data
    type: TensorType
    device: Device


def _position() -> object:
    """Return what is being recorded into now: an arm or a loop's body has a scope of its own."""
    return getattr(mode.recorder, "scopes", [mode.recorder])[-1]


class recomputed(ModeContext):
    """A context whose operations keep only their inputs for the backward pass."""

    def __init__(self) -> None:
        super().__init__("keeper", _Logger())

    def __enter__(self) -> None:
        outer = mode.keeper
        super().__enter__()
        if isinstance(outer, _Logger) and outer.position is _position():
            mode.keeper = outer


class _Logger:
    """Fills a `_Block`. It knows a value by its identity, and keeps no array alive."""

    def __init__(self) -> None:
        self.position = _position()
        self._block = _Block()
        self._next_number = itertools.count().__next__
        self._numbers: dict[int, tuple[int, Callable[[], object]]] = {}
        self._latest: list[int] = []  # The operands and the results of the last operation.

    def _add(self, data: Data) -> int:
        number = self._next_number()
        self._numbers[id(data)] = number, (lambda: data) if mode.recorder else weakref.ref(data)
        return number

    def _number(self, x: Tensor) -> int:
        storage, view, type, *_ = handles.of(x)
        steps = view.steps if view else ()
        if any(step.primitive.family != "view" for step in steps):
            steps = ()  # No one primitive repeats such a step, so its result is kept.
        data = storage.share(storage.data) if steps else handles.share(x)
        number, holder = self._numbers.get(id(data), (0, object))
        if holder() is not data:
            number = self._add(data)
            self._block.given[number] = _Given(
                data, steps[0].source if steps else type, storage.device
            )
        for primitive, attributes, _ in steps:
            step = _Step(primitive, attributes, [number], [number := self._next_number()])
            self._block.steps.append(step)
        return number

    def see(
        self,
        primitive: p.Primitive,
        operands: Sequence[Tensor],
        attributes: Attributes,
        results: Sequence[Tensor],
    ) -> None:
        self._latest = []
        # A size is found once, and an exchange with other processes happens once.
        is_repeatable = primitive is not p.collective and "new_sizes" not in attributes
        if is_repeatable and _position() is self.position and handles.of(results[0]).view is None:
            before = [self._number(x) for x in operands]
            after = [self._add(handles.share(x)) for x in results]
            self._block.steps.append(_Step(primitive, attributes, before, after))
            self._latest = before + after

    def keep(self, node: tape.PrimitiveNode) -> tape.PrimitiveNode:
        tickets = [None if data is None else n for data, n in zip(node.kept or (), self._latest)]
        return _RecomputedNode(node, tickets, self._block) if tickets else node


class _Block:
    """The log, and the values that the backward pass under way has computed from it."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.given: dict[int, _Given] = {}
        self._wanted: Counter[int] = Counter()
        self._ready: dict[int, Data] = {}
        self._translated: tuple[object, _Block] | None = None

    def expect(self, numbers: Sequence[int | None]) -> None:
        """Hear that the backward pass that is starting may ask for these values."""
        if self._ready:  # An earlier pass left them, perhaps in another graph.
            self._ready, self._wanted = {}, Counter()
        self._wanted.update(n for n in numbers if n is not None and n not in self.given)

    def take(self, number: int, grad: Tensor) -> Data:
        """Return a value, and forget it if no other node will ask."""
        if number in self.given:
            return self.given[number].data
        if number not in self._ready:
            self._ready = self._run({number, *+self._wanted}, grad)
        self._wanted[number] -= 1
        if self._wanted[number] > 0:
            return self._ready[number]
        del self._wanted[number]
        return self._ready.pop(number)

    def _run(self, wanted: set[int], grad: Tensor) -> dict[int, Data]:
        needed, steps = set(wanted), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.results):
                steps.append((step, set(step.operands) - needed))
                needed.update(step.operands)
        known = {n: handles.holding(*self.given[n]) for n in needed & self.given.keys()}
        # In a graph, a step that repeats an earlier node would be merged with it. So each depends
        # on the gradient, through a choice between equal things, and also cannot be run early.
        flag = None if mode.recorder is None else basic.all_true(grad == grad)
        late: set[int] = set()
        for step, last_used in reversed(steps):
            operands = [known[n] for n in step.operands]
            if not late.isdisjoint(step.operands):
                late.update(step.results)
            elif flag is not None and step.primitive.cost > p.FREE:
                operands[0] = dispatch.apply(p.where, flag, operands[0], operands[0])
                late.update(step.results)
            results = dispatch.apply_many(step.primitive, operands, step.attributes)
            known.update(zip(step.results, results))
            for number in last_used:
                del known[number]
        return {number: handles.share(known[number]) for number in wanted}

    def translate(self, translation: tape.Translation) -> _Block:
        """Return the block of another run, which is the same for all the nodes of that run."""
        if self._translated is None or self._translated[0] is not translation:
            block, sizes = _Block(), translation.sizes
            for number, (data, type, device) in self.given.items():
                block.given[number] = _Given(
                    translation.data(data), substitute(type, sizes), device
                )
            block.steps = list(self.steps)
            for index, step in enumerate(self.steps if sizes else ()):
                attributes = substitute_attributes(step.attributes, sizes)
                block.steps[index] = step._replace(attributes=attributes)
            self._translated = translation, block
        return self._translated[1]


class _RecomputedNode(FetchingNode):
    def __init__(
        self, node: tape.PrimitiveNode, tickets: Sequence[Any] | None, block: _Block | None
    ) -> None:
        super().__init__(node, tickets)
        self._block = block

    def prepare(self, targets: Collection[tape.Edge], create_graph: bool) -> None:
        if self._block is not None:
            tickets: Any = self.kept
            self._block.expect(tickets)

    def fetch(self, tickets: Sequence[int | None], grad: Tensor) -> list[Data | None]:
        assert self._block is not None
        return [None if n is None else self._block.take(n, grad) for n in tickets]

    def release(self, results: Container[int]) -> None:
        self.kept = self._block = None

    def translate(self, translation: tape.Translation) -> tape.TapeNode:
        node: Any = super().translate(translation._replace(data=lambda number: number))
        block = self._block and self._block.translate(translation)
        return _RecomputedNode(node, self.kept, block)
