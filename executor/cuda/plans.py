"""What runs a schedule for one set of sizes: a CUDA graph for each stretch that needs no host."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from oarlock.executor.cuda.driver import DEFAULT_STREAM, CudaError
from oarlock.executor.devices import GpuArray
from oarlock.executor.interpreter import node_kernel
from oarlock.executor.lowering import (
    ARENA,
    FIRST_INPUT,
    Branch,
    Library,
    Loop,
    Matmul,
    Pointer,
    Repeat,
    Step,
    StopIfFailed,
    View,
    Wave,
)
from oarlock.executor.reference import ReferenceKernel
from oarlock.ir.sizes import Size
from oarlock.ir.specialise import Sizes, specialise_node, substitute

if TYPE_CHECKING:
    from oarlock.executor.cuda.compiled import CompiledGraph

# cuBLAS cannot read the table, so a product is recorded with the addresses that it meets. Once a
# base has moved this often, its products are launched outside the CUDA graph.
MOST_MOVES = 2

Action = Callable[[], None]


class RunFailed(Exception):
    """A check failed or a reference kernel raised. The interpreter will say which came first."""


class _Place(NamedTuple):
    """A number of bytes into a base that is no cursor."""

    base: int
    offset: int


# Where each cursor lies in the trip at hand.
_Cursors = Mapping[int, _Place]


class Plan:
    """A compiled graph's actions for some sizes, which are recorded when they are first needed."""

    def __init__(self, compiled: CompiledGraph, sizes: Sizes) -> None:
        self._compiled, self._device, self.sizes = compiled, compiled.device, sizes
        self._driver = compiled.device.driver
        self.number: Callable[[Size], int] = functools.cache(lambda size: substitute(size, sizes))
        schedule = compiled.schedule
        self.arena_bytes = self.number(schedule.arena_bytes)
        self.outputs = [
            (substitute(shape, sizes), dtype.numpy) for shape, dtype in schedule.outputs
        ]
        self._arena = 0
        # The bases of recorded products, with the addresses that they were recorded with.
        self._frozen: dict[int, int] = {}
        self._moves: Counter[int] = Counter()
        self._actions: list[Action] | None = None

    @property
    def is_new(self) -> bool:
        """Whether it has never started."""
        return not self._arena

    def start(self, arena: int) -> bool:
        """Give the GPU its work. Return False if a check is already known to have failed."""
        words = self._compiled.words
        moved = [base for base, old in self._frozen.items() if words[base] != old]
        if moved or arena != self._arena or self._actions is None:
            self._moves.update(moved)
            self._actions, self._arena, self._frozen = None, arena, {}
            self._actions = self._plan(self._compiled.schedule.steps, {})
        try:
            for action in self._actions:
                action()
        except RunFailed:
            return False
        return True

    def _place(self, pointer: Pointer, cursors: _Cursors) -> _Place:
        base, offset = pointer.locate()
        base, start = cursors.get(base, (base, 0))
        return _Place(base, start + self.number(offset))

    def _address(self, place: _Place) -> int:
        if place.base >= FIRST_INPUT:
            return self._compiled.words[place.base] + place.offset
        return (
            self._arena if place.base == ARENA else self._compiled.constants.data.ptr
        ) + place.offset

    def _encode(self, cursors: _Cursors, argument: Pointer | Size) -> int:
        """Return a number, or a word that ``locate`` in ``elements.cuh`` turns into an address."""
        if not isinstance(argument, Pointer):
            return self.number(argument)
        base, offset = place = self._place(argument, cursors)
        return base << 48 | offset if base >= FIRST_INPUT else self._address(place)

    def _unrolled(
        self, steps: Sequence[Step], cursors: _Cursors
    ) -> Iterator[tuple[Step, _Cursors]]:
        """Yield each trip of a counted loop in turn, so that it needs nothing read back."""
        for step in steps:
            if isinstance(step, Repeat):
                moves = [(each, self._place(each.start, cursors)) for each in step.cursors]
                for trip in range(self.number(step.count)):
                    moved = {
                        each.base: _Place(base, offset + trip * self.number(each.advance))
                        for each, (base, offset) in moves
                    }
                    yield from self._unrolled(step.body, {**cursors, **moved})
            elif not isinstance(step, StopIfFailed):
                yield step, cursors

    def _plan(self, steps: Sequence[Step], cursors: _Cursors) -> list[Action]:
        actions: list[Action] = []
        placed = self._unrolled(steps, cursors)
        for is_recordable, stretch in itertools.groupby(placed, lambda x: self._is_recordable(*x)):
            if is_recordable:
                actions += self._record(
                    [start for each in stretch for start in self._starts(*each)]
                )
            else:
                actions += itertools.starmap(self._on_host, stretch)
        return actions

    def _is_recordable(self, step: Step, cursors: _Cursors) -> bool:
        if not isinstance(step, Matmul):
            return isinstance(step, Wave)
        bases = [self._place(Pointer.to(view), cursors).base for view in step.views]
        if any(self._moves[base] >= MOST_MOVES for base in bases):
            return False
        self._frozen.update((b, self._compiled.words[b]) for b in bases if b >= FIRST_INPUT)
        return True

    def _starts(self, step: Step, cursors: _Cursors) -> list[Callable[[int], None]]:
        """Return the functions that start a wave or a product on a stream."""
        compiled = self._compiled
        if isinstance(step, Matmul):
            places = [self._place(Pointer.to(view), cursors) for view in step.views]
            sized = Matmul(*map(self._sized, step.views))
            return [functools.partial(self._multiply, sized, places)]
        assert isinstance(step, Wave)
        return [
            functools.partial(
                self._driver.launch,
                compiled.functions[call.source],
                self.number(call.blocks),
                call.words(compiled.table_address, functools.partial(self._encode, cursors)),
            )
            for call in compiled.calls[step]
        ]

    def _sized(self, view: View) -> View:
        buffer = replace(view.buffer, nbytes=self.number(view.buffer.nbytes))
        return View(buffer, view.dtype, *substitute(view[2:], self.sizes))

    def _multiply(self, step: Matmul, places: Sequence[_Place], stream: int) -> None:
        self._device.blas.multiply(step, [*map(self._address, places)], stream)

    def _record(self, starts: Sequence[Callable[[int], None]]) -> list[Action]:
        def work(stream: int) -> None:
            for start in starts:
                start(stream)

        if len(starts) > 1:
            try:
                return [self._driver.record(work)]
            except CudaError as error:
                _warn_once(str(error))
        return [functools.partial(start, DEFAULT_STREAM) for start in starts]

    def _on_host(self, step: Step, cursors: _Cursors) -> Action:
        if isinstance(step, Matmul):
            return functools.partial(self._starts(step, cursors)[0], DEFAULT_STREAM)
        if isinstance(step, Library):
            kernel = node_kernel(specialise_node(step.node, self.sizes), self._device)
            return functools.partial(self._call_library, step, kernel, cursors)
        assert isinstance(step, (Branch, Loop))
        test = self._place(step.test, cursors)
        if isinstance(step, Branch):
            return functools.partial(
                self._branch, test, [self._plan(b, cursors) for b in step.blocks]
            )
        return functools.partial(self._loop, test, self._plan(step.body, cursors))

    def _stop_if_failed(self) -> None:
        if self._compiled.can_fail and any(self._driver.download(self._compiled.table_address, 8)):
            raise RunFailed

    def _is_true(self, test: _Place) -> bool:
        return any(self._driver.download(self._address(test), 1))

    def _branch(self, test: _Place, arms: Sequence[Sequence[Action]]) -> None:
        for action in arms[self._is_true(test)]:
            action()

    def _loop(self, test: _Place, body: Sequence[Action]) -> None:
        while self._is_true(test):
            self._stop_if_failed()
            for action in body:
                action()

    def _call_library(self, step: Library, kernel: ReferenceKernel, cursors: _Cursors) -> None:
        self._stop_if_failed()
        try:
            found = kernel(*(self._array(view, cursors) for view in step.operands))
        except MemoryError:
            raise
        except Exception:
            raise RunFailed from None
        for view, array in zip(step.results, found if isinstance(found, list) else [found]):
            self._array(view, cursors)[...] = array

    def _array(self, view: View, cursors: _Cursors) -> GpuArray:
        view = self._sized(view)
        if not view.size:
            return self._device.empty(view.shape, view.dtype.numpy)
        return self._device.array_at(
            self._address(self._place(Pointer(view.buffer), cursors)), view
        )


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"A CUDA graph could not be recorded, so kernels are launched one by one. {reason}",
        RuntimeWarning,
        stacklevel=2,
    )
