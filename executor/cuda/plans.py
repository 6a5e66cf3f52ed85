"""What runs a schedule for one set of sizes: a CUDA graph for each stretch that needs no host.

The actions from the first that writes an input on are the *ending*. Each notes in a log that it has
started, so after Ctrl-C the ending can be taken up again, and a step is never left half done.
"""

from __future__ import annotations

import functools
import itertools
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from oarlock.executor.cuda.driver import DEFAULT_STREAM, CudaError, LibraryCall, Log
from oarlock.executor.cuda.libraries import Refused
from oarlock.executor.devices import GpuArray, Mark
from oarlock.executor.interpreter import node_kernel
from oarlock.executor.lowering import (
    ARENA,
    FIRST_INPUT,
    Branch,
    Extern,
    Kernel,
    Launch,
    Library,
    Loop,
    Op,
    Pointer,
    Repeat,
    Step,
    StopIfFailed,
    View,
    Wave,
    all_steps,
)
from oarlock.executor.lowering.externs import ALIGNMENT, RESULT_AND_WEIGHT
from oarlock.executor.profiling import ACTIVE
from oarlock.executor.reference import ReferenceKernel
from oarlock.ir.graph import Node
from oarlock.ir.sizes import Size
from oarlock.ir.specialise import Sizes, specialise_node, substitute

if TYPE_CHECKING:
    from oarlock.executor.cuda.compiled import CompiledGraph

# A library cannot read the table, so its call is recorded with the addresses that it meets. Once a
# base has moved this often, its calls are made outside the CUDA graph.
MOST_MOVES = 2


class _Action(NamedTuple):
    """Work that adds one entry to a log. For a branch, that entry chooses among its `arms`."""

    start: Callable[[Log], None]
    arms: Sequence[Sequence[_Action]] = ()


class _Start(NamedTuple):
    """One launch or one library's call on a stream, and what a profile shows for it."""

    start: Callable[[int, Log], None]
    shown: Callable[[], Launch]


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
        # The bases of libraries' recorded calls, with the addresses that they were recorded with.
        self._frozen: dict[int, int] = {}
        self._moves: Counter[int] = Counter()
        self._actions: tuple[list[_Action], list[_Action]] | None = None
        # The recorded graphs use these calls' kernels and workspaces.
        self._calls: dict[Extern, LibraryCall] | None = None
        self.refusals: list[tuple[Node, Exception]] = []
        self._is_timed, self._began = False, 0.0
        self._times: list[tuple[Launch, Mark, Mark]] = []

    @property
    def is_new(self) -> bool:
        """Whether it has never started."""
        return not self._arena

    def start(self, arena: int) -> bool:
        """Start all but the ending. Return False if a check is already known to have failed."""
        words = self._compiled.words
        moved = [base for base, old in self._frozen.items() if words[base] != old]
        if moved or arena != self._arena or self._actions is None or self._is_timed != bool(ACTIVE):
            self._moves.update(moved)
            self._actions, self._arena, self._frozen = None, arena, {}
            self._is_timed = bool(ACTIVE)
            self._actions = self._plan_all()
        if self._is_timed:
            self._times, self._began = [], time.perf_counter()
        try:
            self._perform(self._actions[0], [])
        except RunFailed:
            return False
        return True

    def finish(self, log: Log) -> None:
        """Start those actions of the ending that the log does not have."""
        assert self._actions is not None
        self._perform(self._actions[1], log)

    def _perform(self, actions: Sequence[_Action], log: Log, position: int = 0) -> int:
        for start, arms in actions:
            if position == len(log):
                start(log)
            elif not arms:
                self._driver.check(log[position])
            position += 1
            if arms:
                position = self._perform(arms[log[position - 1]], log, position)
        return position

    def report_times(self) -> None:
        """Tell the profiles that are recording what each launch of the latest run took."""
        if self._is_timed:
            times = [(each, round(end.seconds_since(at) * 1e9), 1) for each, at, end in self._times]
            for profile in ACTIVE:
                profile.add_call(self._began, times, self.sizes)

    def _plan_all(self) -> tuple[list[_Action], list[_Action]]:
        """Return the actions before the ending, and the ending."""
        schedule = self._compiled.schedule
        if self._calls is None:
            self._calls = dict(self._prepared(schedule.steps))
        if self.refusals:
            raise Refused(str(self.refusals[0][1]))
        updated = {FIRST_INPUT + position for position in schedule.updated}
        before: list[_Action] = []
        ending: list[_Action] = []
        for steps, actions in self._stretches(schedule.steps, {}):
            launches = (each for step in steps if isinstance(step, Wave) for each in step.launches)
            written = (pointer.locate()[0] for launch in launches for pointer in launch.stored)
            (ending if ending or not updated.isdisjoint(written) else before).extend(actions)
        return before, ending

    def _prepared(self, steps: Sequence[Step]) -> Iterator[tuple[Extern, LibraryCall]]:
        """Yield the libraries' calls now, since nothing may allocate while a graph is recorded."""
        for step in all_steps(steps):
            if isinstance(step, Extern):
                operands, results = ((*map(self._sized, x),) for x in (step.operands, step.results))
                sized = replace(step, operands=operands, results=results)
                try:
                    yield step, self._device.libraries.prepare(sized)
                except Refused as error:
                    self.refusals.append((step.node, error))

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

    def _plan(self, steps: Sequence[Step], cursors: _Cursors) -> list[_Action]:
        return [action for _, actions in self._stretches(steps, cursors) for action in actions]

    def _stretches(
        self, steps: Sequence[Step], cursors: _Cursors
    ) -> Iterator[tuple[set[Step], list[_Action]]]:
        """Yield the steps that one CUDA graph can hold, or that none can, and their work."""
        placed = self._unrolled(steps, cursors)
        for is_recordable, group in itertools.groupby(placed, lambda x: self._is_recordable(*x)):
            stretch = list(group)
            if is_recordable:
                actions = self._record([start for each in stretch for start in self._starts(*each)])
            else:
                actions = list(itertools.starmap(self._on_host, stretch))
            yield {step for step, _ in stretch}, actions

    def _is_recordable(self, step: Step, cursors: _Cursors) -> bool:
        if not isinstance(step, Extern):
            return isinstance(step, Wave)
        bases = [self._place(Pointer.to(view), cursors).base for view in step.views]
        if any(self._moves[base] >= MOST_MOVES for base in bases):
            return False
        self._frozen.update((b, self._compiled.words[b]) for b in bases if b >= FIRST_INPUT)
        return True

    def _starts(self, step: Step, cursors: _Cursors) -> list[_Start]:
        """Return what starts a wave or a library's call."""
        compiled = self._compiled
        if isinstance(step, Extern):
            places = [self._place(Pointer.to(view), cursors) for view in step.views]
            if step.name != "matmul" and any(place.offset % ALIGNMENT for place in places):
                self._refuse(step, CudaError("A tensor does not start at a multiple of 16 bytes."))
            start = functools.partial(self._call_out, step, places)
            return [_Start(start, functools.partial(_as_launch, step))]
        assert isinstance(step, Wave)
        starts = []
        for call in compiled.calls[step]:
            words = call.words(compiled.table_address, functools.partial(self._encode, cursors))
            function, blocks = compiled.functions[call.source], self.number(call.blocks)
            start = functools.partial(self._driver.launch, function, blocks, words)
            starts.append(_Start(start, functools.partial(_as_one, call.launches)))
        return starts

    def _refuse(self, step: Extern, error: Exception) -> None:
        self.refusals.append((step.node, error))
        raise Refused(str(error)) from error

    def _sized(self, view: View) -> View:
        buffer = replace(view.buffer, nbytes=self.number(view.buffer.nbytes))
        return View(buffer, view.dtype, *substitute(view[2:], self.sizes))

    def _call_out(self, step: Extern, places: Sequence[_Place], stream: int, log: Log) -> None:
        assert self._calls is not None
        try:
            self._calls[step]([*map(self._address, places)], stream)
        except (RuntimeError, ValueError) as error:
            # While a graph is recorded nothing has run, so there is still time for another way.
            if stream == DEFAULT_STREAM:
                raise
            self._refuse(step, error)
        log.append(0)

    def _record(self, starts: Sequence[_Start]) -> list[_Action]:
        def work(stream: int) -> None:
            for start, _ in starts:
                start(stream, [])

        if len(starts) > 1 and not self._is_timed:
            try:
                return [_Action(self._driver.record(work))]
            except Refused:
                raise
            except CudaError as error:
                _warn_once(str(error))
        return list(map(self._alone, starts))

    def _alone(self, each: _Start) -> _Action:
        def timed(log: Log) -> None:
            shown, before = each.shown(), self._device.mark()
            each.start(DEFAULT_STREAM, log)
            self._times.append((shown, before, self._device.mark()))

        return _Action(timed if self._is_timed else functools.partial(each.start, DEFAULT_STREAM))

    def _on_host(self, step: Step, cursors: _Cursors) -> _Action:
        if isinstance(step, Extern):
            return self._alone(*self._starts(step, cursors))
        if isinstance(step, Library):
            kernel = node_kernel(specialise_node(step.node, self.sizes), self._device)
            return _Action(functools.partial(self._call_library, step, kernel, cursors))
        assert isinstance(step, (Branch, Loop))
        test = self._place(step.test, cursors)
        if isinstance(step, Branch):
            arms = [self._plan(block, cursors) for block in step.blocks]
            return _Action(lambda log: log.append(self._is_true(test)), arms)
        return _Action(functools.partial(self._loop, test, self._plan(step.body, cursors)))

    def _stop_if_failed(self) -> None:
        if self._compiled.can_fail and any(self._driver.download(self._compiled.table_address, 8)):
            raise RunFailed

    def _is_true(self, test: _Place) -> bool:
        return any(self._driver.download(self._address(test), 1))

    def _loop(self, test: _Place, body: Sequence[_Action], log: Log) -> None:
        while self._is_true(test):
            self._stop_if_failed()
            self._perform(body, [])
        log.append(0)

    def _call_library(
        self, step: Library, kernel: ReferenceKernel, cursors: _Cursors, log: Log
    ) -> None:
        self._stop_if_failed()
        try:
            found = kernel(*(self._array(view, cursors) for view in step.operands))
        except MemoryError:
            raise
        except Exception:
            raise RunFailed from None
        for view, array in zip(step.results, found if isinstance(found, list) else [found]):
            self._array(view, cursors)[...] = array
        log.append(0)

    def _array(self, view: View, cursors: _Cursors) -> GpuArray:
        view = self._sized(view)
        if not view.size:
            return self._device.empty(view.shape, view.dtype.numpy)
        return self._device.array_at(
            self._address(self._place(Pointer(view.buffer), cursors)), view
        )


def _as_one(launches: Sequence[Launch]) -> Launch:
    """Return the slowest of kernels that share a launch, with the lines of them all."""
    return replace(launches[0], lines=tuple(line for each in launches for line in each.lines))


def _as_launch(step: Extern) -> Launch:
    """Return a product with as many multiplications as a library's call, for a profile to show."""
    shapes, line = [view.shape for view in step.views], step.node.line
    if step.name == "matmul":
        outer, inner = shapes[2], shapes[0][2:]
    elif step.name.startswith("attention"):
        outer, inner = shapes[0], (shapes[1][2], 2 if step.name == "attention" else 5)
    else:
        y, w = RESULT_AND_WEIGHT[step.node.primitive]
        outer, inner = shapes[y], shapes[w][1:]
    title = "cuBLAS" if step.name == "matmul" else f"cuDNN {step.name}"
    kernel = Kernel(outer, inner, (Op(title, step.results[0].dtype),), is_contraction=True)
    return Launch(kernel, [], (line,) if line else ())


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"A CUDA graph could not be recorded, so kernels are launched one by one. {reason}",
        RuntimeWarning,
        stacklevel=2,
    )
