"""`Executor`: running a `Program` on feeds and a scope."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.eager.core import conversion, dispatch, generator, handles, places
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import flatten
from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.executable import Executable
from oarlock.executor.reference.table import debugging
from oarlock.ir import dtypes
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Graph, Value, symbols_in
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.passes.bind_flag import bind_flag
from oarlock.ir.passes.dead_code import used_values
from oarlock.ir.sizes import Dim, differ, show_shape
from oarlock.static.programs.program import (
    RANDOM_COUNTER,
    TRAINING,
    HostNumber,
    Program,
    ProgramRecorder,
    State,
    activated,
    default_main_program,
)
from oarlock.static.programs.scope import Scope, global_scope
from oarlock.static.transforms.vjp import without_results

__tracer_trusts__ = True

# An array, a tensor or nested lists of numbers, by the name of each data variable.
Feed = dict[str, Any]

_PLANS_KEPT = 32


class Executor:
    """Runs programs on one device: `place`, or the default one."""

    def __init__(self, place: places.PlaceLike = None) -> None:
        self._device = places.as_device(place)
        self.place = places.place_of(self._device)

    def run(
        self,
        program: Program | None = None,
        feed: Feed | list[Feed] | None = None,
        fetch_list: object = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run what the fetches and the updates of `program` need, and return the fetches.

        `fetch_list` holds variables or their names. The results are NumPy arrays, or tensors if
        `return_numpy` is false. The `..._name` and `use_...` arguments are hints, as in Paddle 3.
        """
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            raise TypeError(f"Executor.run() takes a static.Program, not {type(program).__name__}.")
        if isinstance(feed, list):
            # A DataLoader gives a feed for each of its places.
            if len(feed) != 1:
                raise ValueError(f"A program runs in one place, so give one feed, not {len(feed)}.")
            (feed,) = feed
        recorder, fetches = program._recorder, [x for x in flatten(fetch_list) if x is not None]
        key = (
            self._device,
            debugging.check_nan_inf,
            *[x if type(x) is str else id(x) for x in fetches],
        )
        try:
            plan = recorder.plans.get(key)
            if plan is None:
                if len(recorder.plans) >= _PLANS_KEPT:
                    recorder.plans.clear()
                plan = recorder.plans[key] = _Plan(recorder, fetches, self._device)
            arrays = plan.run(feed or {}, scope or global_scope())
        except (ValueError, RuntimeError) as error:
            raise locate(error, user_line()) from None
        if not return_numpy:
            return [dispatch.from_array(array, self._device) for array in arrays]
        arrays = arrays if self._device is CPU else [CPU.put(array) for array in arrays]
        return [a.view(np.uint16) if a.dtype.kind == "V" else a for a in arrays]

    def close(self) -> None:
        """Do nothing: compiled code belongs to the programs, and is freed with them."""


def _fetched_value(recorder: ProgramRecorder, fetch: Tensor | str) -> Value:
    if isinstance(fetch, str):
        states = {state.name: state for state in recorder.states}
        if fetch in states:
            return recorder.graph([]).updates.get(states[fetch], states[fetch])
        if fetch not in recorder.named:
            raise ValueError(f"The program has no variable named {fetch!r} to fetch.")
        fetch = recorder.named[fetch]
    if not isinstance(fetch, Tensor):
        raise TypeError(f"fetch_list takes variables or names, not {type(fetch).__name__}.")
    return recorder.visible(handles.read(fetch), handles.device(fetch))


def program_graph(
    recorder: ProgramRecorder, fetches: Sequence[Tensor | str], cuts: Sequence[Value] = ()
) -> Graph:
    """Return the part of a program that `fetches`, its updates and its initial values need.

    `cuts` are results of nodes, which become inputs instead.
    """
    with activated(recorder):
        outputs = [_fetched_value(recorder, fetch) for fetch in fetches]
        graph = recorder.graph([*outputs, *recorder.initial_values.values()])
    if cuts:
        nodes = [without_results(node, cuts) for node in graph.nodes]
        graph = Graph([*graph.inputs, *cuts], nodes, graph.outputs, graph.updates)
    graph = eliminate_dead_code(bind_flag(graph, TRAINING, recorder.is_training), keep_checks=False)
    used = used_values(graph).union(graph.updates)
    symbols = frozenset().union(*(node.symbols for node in graph.nodes))
    inputs = [value for value in graph.inputs if value in used or symbols & symbols_in(value.type)]
    return Graph(inputs, graph.nodes, graph.outputs, graph.updates)


class _Plan:
    """A program, cut down to one list of fetches, on one device."""

    def __init__(
        self, recorder: ProgramRecorder, fetches: list[Tensor | str], device: Device
    ) -> None:
        # Held so that their ids, which are the plan's key, stay theirs.
        self._fetches = fetches
        self._device = device
        self._feed_names = recorder.feeds.keys()
        self._initialised = [str(state.name) for state in recorder.initial_values]
        self._printouts = list(recorder.printouts)
        printed = [printout.variable for printout in self._printouts]
        self.graph = graph = program_graph(recorder, [*fetches, *printed])
        self._executable = Executable(graph, device, may_run_once=bool(self._initialised))
        self._readers = [self._reader(value, value in graph.updates) for value in graph.inputs]
        where = {
            size.name: (position, axis)
            for position, value in enumerate(graph.inputs)
            for axis, size in enumerate(value.type.shape)
            if isinstance(size, Dim)
        }
        self._size_sources = [where[name] for name in self._executable.symbols]

    def run(self, feed: Feed, scope: Scope) -> list[Array]:
        if not feed.keys() <= self._feed_names:
            spare = min(feed.keys() - self._feed_names)
            message = f"The program has no data variable named {spare!r}, so it is not fed."
            warnings.warn(f"{message} It has {list(self._feed_names)}.", stacklevel=3)
        arrays = [read(feed, scope) for read in self._readers]
        sizes = [arrays[position].shape[axis] for position, axis in self._size_sources]
        results = self._executable.bind(*sizes)(arrays)
        others = iter(results[len(self._fetches) :])
        for printout, array in zip(self._printouts, others):
            printout.show(CPU.put(array))
        for name, array in zip(self._initialised, others):
            scope.tensors[name] = dispatch.from_array(array, self._device)
        return results[: len(self._fetches)]

    def _reader(self, value: Value, is_updated: bool) -> Callable[[Feed, Scope], Array]:
        device = self._device

        def read_state(feed: Feed, scope: Scope) -> Array:
            tensor = scope._value_of(value)
            if handles.device(tensor) is not device:
                tensor = scope.tensors[str(value.name)] = conversion.to_device(tensor, device)
            return handles.storage(tensor).own() if is_updated else handles.storage(tensor).array()

        if isinstance(value, State):
            return read_state
        if isinstance(value, HostNumber):
            return lambda feed, scope: np.array(value.read(), np.float64)
        if value is RANDOM_COUNTER:
            return lambda feed, scope: handles.storage(generator.counter_on(device)).own()
        return lambda feed, scope: _fed_array(value, feed, device)


def _fed_array(value: Value, feed: Feed, device: Device) -> Array:
    shape, dtype = value.type
    if value.name not in feed:
        raise ValueError(
            f"The variable {value.name!r} is needed, but is not in feed. "
            f"Feed it {dtype.name} values of shape {show_shape(shape)}."
        )
    array = feed[str(value.name)]
    if isinstance(array, Tensor):
        array = device.put(handles.array(array, "Feeding a program"))
    elif not isinstance(array, (np.ndarray, np.generic)):
        array = np.asarray(array)
        array = array.astype(dtype.numpy) if np.can_cast(array, dtype.numpy, "same_kind") else array
    elif array.dtype == np.uint16:
        array = array.view(dtypes.bfloat16.numpy)
    if array.dtype != dtype.numpy:
        raise ValueError(
            f"The variable {value.name!r} is {dtype.name}, but was fed {array.dtype}. "
            f"Convert the feed with astype({dtype.name!r})."
        )
    if array.shape != shape and (array.ndim != len(shape) or any(map(differ, array.shape, shape))):
        raise ValueError(
            f"The variable {value.name!r} has shape {show_shape(shape)}, but was fed "
            f"{list(array.shape)}. Reshape the feed, or declare a size that varies as None."
        )
    return np.asarray(array) if isinstance(array, np.generic) else array
