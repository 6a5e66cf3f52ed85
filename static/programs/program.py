"""`Program`: a graph that the user builds in static mode."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from oarlock.eager.core import handles, numbers, places
from oarlock.eager.core.modes import defaults, forbid_tracing, mode
from oarlock.eager.core.recorder import Recorder
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.parameter import Parameter
from oarlock.executor.devices import CPU, Array, Device
from oarlock.executor.interpreter import Interpreter
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import TraceError, locate, user_line
from oarlock.ir.graph import Graph, Literal, TensorType, Value
from oarlock.ir.passes.dead_code import trimmed
from oarlock.ir.sizes import Dim
from oarlock.ir.specialise import specialise
from oarlock.static.control_flow.branching import FLAG, branch
from oarlock.static.control_flow.scanning import ScanRecorder
from oarlock.static.programs.scope import Scope, global_scope
from oarlock.static.recording.recorder import RecordedStorage, RecordingScope

__tracer_trusts__ = True

_T = TypeVar("_T")

# Inputs that every program may use, and that the executor supplies.
TRAINING = Value(FLAG, "training")
RANDOM_COUNTER = Value(TensorType((), dtypes.int64), "random counter")


@dataclass(eq=False)
class HostNumber(Value):
    """An input that Python computes before each run, such as a learning rate."""

    read: Callable[[], float] = float


@dataclass(eq=False)
class State(Value):
    """An input that a scope keeps between runs, under its name. Any program may use it."""

    variable: Tensor = field(init=False, repr=False)

    @property
    def parameter(self) -> Parameter | None:
        """The variable, if it is a parameter."""
        return self.variable if isinstance(self.variable, Parameter) else None


class Printout(NamedTuple):
    """A variable that every run computes, and what shows its values."""

    variable: Tensor
    show: Callable[[np.ndarray], None]
    is_gradient: bool


class StateStorage(Storage):
    """The storage of a `State`. It holds the latest value in the program being built."""

    __slots__ = ("initial",)

    def __init__(self, initial: Value, device: Device) -> None:
        super().__init__(initial, device)
        self.initial = initial

    def note_name(self, name: str, tensor: Tensor) -> None:
        if isinstance(self.initial, State) and isinstance(tensor, Parameter):
            self.initial.variable = tensor


_random_counter = handles.new(Tensor, StateStorage(RANDOM_COUNTER, CPU), RANDOM_COUNTER.type)


class Program:
    """Operations recorded in static mode, which an `Executor` runs."""

    def __init__(self) -> None:
        self._recorder = ProgramRecorder()

    def clone(self, for_test: bool = False) -> Program:
        """Return a copy, from which the original's variables can also be fetched.

        With `for_test`, dropout and batch normalisation evaluate, and no state is updated.
        """
        clone = Program()
        with activated(None):
            clone._recorder = self._recorder.copy(for_test)
        return clone

    def all_parameters(self) -> list[Parameter]:
        """Return the parameters that were made in this program, or that it uses."""
        states = self._recorder.states
        return [state.parameter for state in states if state.parameter is not None]

    def list_vars(self) -> list[Tensor]:
        """Return the variables that have names: the state, which is `persistable`, and the rest."""
        states = [state.variable for state in self._recorder.states]
        return [*states, *dict.fromkeys(self._recorder.named.values())]

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Tensor]:
        """Return copies, by name, of the state: "param", "opt" (the optimizers') or "all"."""
        if mode not in ("all", "param", "opt"):
            raise ValueError(f"mode must be 'all', 'param' or 'opt', not {mode!r}.")
        scope = scope or global_scope()
        with activated(None):
            return {
                str(state.name): scope._value_of(state).clone()
                for state in self._recorder.states
                if mode in ("all", "param" if state.parameter is not None else "opt")
            }

    def set_state_dict(self, state_dict: dict[str, Any], scope: Scope | None = None) -> None:
        """Store values, by name, for this program's parameters and optimizers."""
        states = {state.name: state for state in self._recorder.states}
        unknown = [name for name in state_dict if name not in states]
        if unknown:
            raise ValueError(f"The program has no state named {unknown}. It has {list(states)}.")
        for name, value in state_dict.items():
            (scope or global_scope())._store(name, value, states[name].type)

    @property
    def num_blocks(self) -> int:
        """Always 1. As in Paddle, branches and loops belong to their operations."""
        return 1

    def global_block(self) -> Program:
        """Return the program itself, which has only one block."""
        return self

    def graph(self) -> Graph:
        """Return everything recorded so far as a graph with no outputs."""
        return self._recorder.graph([])

    def __str__(self) -> str:
        return str(self.graph())


class ProgramRecorder(ScanRecorder):
    """The content of a `Program`."""

    is_program = True

    def __init__(self) -> None:
        super().__init__()
        self.feeds: dict[str, Value] = {}
        self.is_training = True
        # The state that this program changes, with its values while another program is active.
        self.written: dict[StateStorage, Value] = {}
        # In a startup program: the first value of each state.
        self.initial_values: dict[State, Value] = {}
        self.printouts: list[Printout] = []
        # The variables whose `stop_gradient` was set. A persistable one counts as a parameter.
        self.tracked: dict[Tensor, None] = {}
        # What executors have prepared. A change to the program makes them stale.
        self.plans: dict[Hashable, Any] = {}

    @property
    def states(self) -> list[State]:
        """The state that this program made, or uses."""
        return [value for value in self.inputs if isinstance(value, State)]

    def copy(self, for_test: bool) -> ProgramRecorder:
        """Return an independent copy of this recorder, which is not the active one."""
        clone = copy.copy(self)
        for name, item in vars(self).items():
            setattr(clone, name, copy.copy(item))
        clone.scopes = [RecordingScope(list(self.scopes[0].nodes))]
        clone._homes = {v: clone.scopes[0] for v, home in self._homes.items() if home.is_open}
        clone.plans = {}
        if for_test:
            clone.is_training = False
            clone.printouts = [each for each in self.printouts if not each.is_gradient]
            clone.written = {s: v for s, v in self.written.items() if s.initial is RANDOM_COUNTER}
        return clone

    def graph(self, outputs: Sequence[Value]) -> Graph:
        """Return the nodes and the updates, with these outputs."""
        is_active = mode.recorder is self
        latest = {s.initial: s.data if is_active else value for s, value in self.written.items()}
        updates = {self.visible(old, None): self.visible(new, None) for old, new in latest.items()}
        return Graph(list(self.inputs), list(self.scopes[0].nodes), outputs, updates)

    def adopt(self, operand: Data, device: Device | None) -> Value:
        if isinstance(operand, State) or operand is TRAINING or operand is RANDOM_COUNTER:
            return self.add_input(operand)
        if isinstance(operand, Value):
            name = f"The variable {operand.name!r}" if operand.name else "A variable"
            message = (
                f"{name} of type {operand.type} belongs to another Program. "
                "Build with, and fetch from, the program that was the default when it was made."
            )
            raise locate(ValueError(message), user_line())
        literal = Literal(CPU.put(operand).copy())
        return self.record(p.constant, (), {"literal": literal}, CPU)[0]

    def will_set(self, owner: object, field: str) -> None:
        self.plans.clear()
        if isinstance(owner, Tensor) and field == "_stop_gradient":
            self.tracked[owner] = None
        if isinstance(owner, StateStorage):
            self.written.setdefault(owner, owner.initial)
        elif isinstance(owner, Storage) and not isinstance(owner, RecordedStorage):
            raise self.refusal(
                "A Program cannot change a tensor that was made in eager mode.",
                "Make layers and parameters after enable_static().",
            )
        super().will_set(owner, field)

    def needs_data(self, request: str) -> TraceError:
        return self.refusal(
            f"{request} needs the tensor's data, and a variable of a Program has none.",
            "Fetch it with Executor.run(); to branch or loop, use static.nn.cond or while_loop.",
        )

    def known_array(self, x: Tensor) -> Array | None:
        # A loop's first trip starts from constants that its later ones do not.
        if len(self.scopes) > 1:
            return None
        device = handles.device(x)
        value = self.visible(handles.read(x), device)
        graph = trimmed(Graph(self.inputs, self.scopes[0].nodes, [value]), keep_checks=False)
        if graph.inputs or not graph.has_known_sizes:
            return None
        return Interpreter(specialise(graph, {}), device)([])[0]

    def forbid(self, action: str) -> None:
        pass

    def global_state(self, tensor: Tensor) -> Tensor:
        handles.storage(_random_counter).device = handles.device(tensor)
        return _random_counter

    def create_state(self, initial: Callable[[], Tensor], name: str) -> Tensor:
        startup = default_startup_program()._recorder
        with activated(startup):
            first = initial()
            state = State(handles.type_of(first), name)
            startup.initial_values[state] = startup.visible(
                handles.read(first), handles.device(first)
            )
        startup.plans.clear()
        self.add_input(state)
        state.variable = handles.new(Tensor, StateStorage(state, handles.device(first)), state.type)
        state.variable.name, state.variable.persistable = name, True
        return state.variable

    def host_number(self, read: Callable[[], float]) -> numbers.GraphNumber:
        value = self.add_input(HostNumber(TensorType((), dtypes.float64), "host number", read))
        return numbers.GraphNumber(self.new_tensor(value, defaults.device))

    def by_training(self, training: Callable[[], _T], evaluation: Callable[[], _T]) -> _T:
        return branch(self.new_tensor(TRAINING, defaults.device), training, evaluation)


def _activate(recorder: Recorder | None) -> None:
    """Make `recorder` this thread's, and let the state show its values in that program."""
    if isinstance(mode.recorder, ProgramRecorder):
        for storage in mode.recorder.written:
            mode.recorder.written[storage] = cast(Value, storage.data)
            storage.data = storage.initial
    if isinstance(recorder, ProgramRecorder):
        for storage, value in recorder.written.items():
            storage.data = value
    mode.recorder = recorder


@contextlib.contextmanager
def activated(recorder: ProgramRecorder | None) -> Iterator[None]:
    """Record into `recorder`, or run eagerly, inside the block."""
    outer = mode.recorder
    _activate(recorder)
    try:
        yield
    finally:
        _activate(outer)


_defaults = {"main": Program(), "startup": Program()}


def default_main_program() -> Program:
    """Return the program that static mode records into."""
    return _defaults["main"]


def default_startup_program() -> Program:
    """Return the program that gives parameters and optimizers their first values."""
    return _defaults["startup"]


def enable_static() -> None:
    """Record operations into the default main program from now on, instead of running them."""
    forbid_tracing("enable_static()")
    _activate(default_main_program()._recorder)


def disable_static(place: places.PlaceLike = None) -> None:
    """Run operations at once from now on; on `place`, if one is given."""
    forbid_tracing("disable_static()")
    _activate(None)
    if place is not None:
        places.set_device(place)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs inside the block."""
    outer = dict(_defaults)
    inner = {"main": main_program, "startup": startup_program or outer["startup"]}
    if not all(isinstance(program, Program) for program in inner.values()):
        raise TypeError("program_guard() takes static.Program objects.")

    def use(programs: dict[str, Program]) -> None:
        _defaults.update(programs)
        if mode.recorder is not None:
            enable_static()

    use(inner)
    try:
        yield
    finally:
        use(outer)


def active_program(function: str) -> ProgramRecorder:
    """Return the program being built, or raise because `function` needs one."""
    if not isinstance(mode.recorder, ProgramRecorder):
        message = f"{function} works only in static mode. Call enable_static() first."
        raise locate(StaticModeError(message), user_line())
    return mode.recorder


class StaticModeError(RuntimeError, AssertionError):
    """A function of static mode was called in eager mode."""


def data(
    name: str,
    shape: Sequence[int | None],
    dtype: dtypes.DTypeLike | None = None,
    lod_level: int = 0,
) -> Tensor:
    """Return a variable that `Executor.run` is fed by `name`. A size of None or -1 may vary."""
    recorder = active_program("static.data()")
    if lod_level:
        raise NotImplementedError("Oarlock has no LoD tensors. Pad the sequences instead.")
    sizes = tuple(Dim.fresh() if size is None or size == -1 else int(size) for size in shape)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"The shape of {name!r} may hold sizes, -1 or None, not {list(shape)}.")
    value = Value(TensorType(sizes, dtypes.as_dtype(dtype or defaults.dtype)), name)
    recorder.feeds[name] = recorder.add_input(value)
    variable = recorder.new_tensor(value, defaults.device)
    variable.name = name
    return variable
