"""`Trace`: the recorder of one converted call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from oarlock.eager.core.modes import defaults
from oarlock.eager.core.numbers import LateNumber
from oarlock.eager.core.operands import as_size
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir.errors import SourceLine, TraceError, locate
from oarlock.ir.graph import Attributes, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim
from oarlock.static.control_flow.scanning import ScanRecorder
from oarlock.static.recording.choices import Choices
from oarlock.static.recording.recorder import RecordingScope
from oarlock.tracer.state.earlier_calls import EarlierCalls
from oarlock.tracer.state.exceptions import (
    NeedsValue,
    Raised,
)
from oarlock.tracer.state.guards import Guards
from oarlock.tracer.state.input_numbers import InputNumber
from oarlock.tracer.state.input_sizes import InputSizes
from oarlock.tracer.state.journal import Journal
from oarlock.tracer.state.policy import Policy
from oarlock.tracer.state.rows import align_lists
from oarlock.tracer.state.script import Script
from oarlock.tracer.state.side_effects import SideEffects
from oarlock.tracer.state.stops import Stops
from oarlock.tracer.state.tensor_inputs import TensorInputs
from oarlock.tracer.state.trust import Identity

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
# The interpreter's entry point. Its parts call each other back through `Trace.call`.
Interpret = Callable[["Trace", Any, Args, Kwargs | None], Any]

# Far above real models; a Python loop that unrolls this far is better as a loop on a tensor.
MOST_NODES = 200_000
MOST_TRIPS = 100_000
_LOOP_ON_A_TENSOR = "Loop over range(to_tensor(count)), which is not unrolled."
# The attributes that may hold a symbol. A traced number in any other is pinned.
_MAY_BE_UNKNOWN = frozenset(["shape", "starts", "size", "value"])


class Frame(Protocol):
    """What the trace's other parts may know of a frame of the interpreter."""

    namespace: dict[str, Any]

    @property
    def source_line(self) -> SourceLine:
        """The line that is being followed."""


class Trace(ScanRecorder):
    """A graph, the guards under which it is right, and the side effects of the call."""

    # Whether the graph is all that will be kept, so that nothing can be left to Python.
    is_export = False

    def __init__(self, interpret: Interpret, policy: Policy) -> None:
        super().__init__()
        self._interpret, self.policy = interpret, policy
        self.choices: Choices = Choices()
        self.script = Script()
        self.guards = Guards(self)
        self.sizes = InputSizes(self)
        self.tensors = TensorInputs(self)
        self.side_effects = SideEffects(self)
        self.journal = Journal(self)
        self.earlier_calls = EarlierCalls(self)
        self.stops = Stops()
        self.device: Device | None = None
        # A call that makes an optimizer's state is the first of a run, and never comes again.
        self.creates_state = False
        # The interpreter's frames for the calls that are under way, the outermost first.
        self.frames: list[Frame] = []
        # The one that made the latest call. A generator's, or a comprehension's, is not listed.
        self.caller: Frame | None = None
        # The innermost line of the user's code that is being followed.
        self.user_line: SourceLine | None = None
        self.layer = ""  # The path of the innermost layer whose method is being followed.
        # Generators that are suspended inside a `with` or a `try` with a `finally`.
        self.pending_cleanups = 0
        # The iterators that were iterated over; and by id, those that a loop went on advancing
        # after a tensor may have ended it, and that nothing else may therefore use.
        self.iterators: list[object] = []
        self.overrun: dict[int, object] = {}
        self.identities: dict[int, Identity] = {}
        # The exceptions that are being handled, the innermost last.
        self.handling: list[Raised] = []
        # The loops being recorded, as `Appends`, and whether any could have been unrolled instead.
        self.loops: list[Any] = []
        self.has_rolled = False
        self._node_count = self._trip_count = 0

    @property
    def working_device(self) -> Device:
        """The device of the graph; before its first node, the default one."""
        return self.device or defaults.device

    def has_python_effects(self) -> bool:
        """Return whether the call writes to outside objects, or has calls in its journal."""
        return bool(self.side_effects.replay(lambda item: "None")) or any(self.journal)

    def count_trip(self, *, to_come: int = 0) -> None:
        """Note a trip of a Python loop, after which at least `to_come` more will follow."""
        self._trip_count += 1
        if self._trip_count + to_come > MOST_TRIPS:
            raise self.refusal(f"Python loops make over {MOST_TRIPS} trips.", _LOOP_ON_A_TENSOR)

    def line(self) -> SourceLine | None:
        return self.user_line and self.user_line._replace(layer=self.layer)

    def is_outside(self, item: object) -> bool:
        return self.guards.find(item) is not None

    def require_identity(self, item: object, use: str) -> None:
        """Refuse a use that asks which object `item` is, if a tensor decides that."""
        if id(item) in self.frozen or self.choices.of(item):
            raise self.refusal(
                f"{use} needs to know which {type(item).__name__} a branch or a loop on a tensor "
                "chose.",
                "Do this inside each arm.",
            )

    def will_set(self, owner: object, field: str) -> None:
        if isinstance(owner, Storage) and self.choices.may_be_strided(owner):
            raise self.refusal(
                "A tensor is changed in place after a branch or a loop on a tensor chose it, and "
                "that choice decides whether its reshaped forms are views or copies.",
                "Change a clone().",
            )
        super().will_set(owner, field)

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Data],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        self.device = self.device or device
        if device is not self.device:
            raise self.refusal(
                f"The function computes on both {self.device} and {device}, and a graph has one "
                "device.",
                "Move the tensors before the call, and call set_device().",
            )
        self._node_count += 1
        if self._node_count > MOST_NODES:
            raise self.refusal(f"The graph has over {MOST_NODES} operations.", _LOOP_ON_A_TENSOR)
        return super().record(primitive, operands, attributes, device)

    def plain_attributes(self, attributes: Attributes) -> Attributes:
        def plain(name: str, item: object) -> Any:
            if type(item) is tuple:
                return tuple(plain(name, part) for part in item)
            if isinstance(item, LateNumber) and item.kind == "int" and name in _MAY_BE_UNKNOWN:
                return as_size(item)
            if isinstance(item, InputNumber):
                return item.pin()
            return operator.index(cast(Any, item)) if isinstance(item, LateNumber) else item

        return {name: plain(name, item) for name, item in attributes.items()}

    def align(self, arms: Sequence[RecordingScope]) -> None:
        align_lists(self, arms)

    def input_number(self, size: Dim) -> InputNumber | None:
        if not self.sizes.knows(size):
            return None
        return InputNumber(self, self.sizes.example(size), size, self.sizes.path(size))

    def adopt(self, operand: Data, device: Device | None) -> Value:
        raise self.refusal("A tensor is used that came by a way that the tracer cannot guard.")

    def needs_data(self, request: str) -> TraceError:
        message = (
            f"{request} needs the tensor's data, and a tensor has none while it is traced. "
            "Return the tensor, and do this outside the function."
        )
        return locate(NeedsValue(message), self.line())

    def will_pin(self, subject: str) -> None:
        """Hear that the trace is about to be made for one value of something."""
        if subject == self.policy.volatile:
            raise self.refusal(
                f"{subject} keeps changing, and this needs a trace for each of its values.",
                "Keep that fixed, or make it a tensor.",
            )

    def pinned_values(self, x: Tensor) -> Any:
        return self.tensors.pinned_values(x)

    def sibling(self) -> Trace:
        """Return a new trace, for a trial that must leave this one as it is."""
        trial = Trace(self._interpret, Policy({}))
        trial.user_line = self.user_line
        return trial

    def forbid(self, action: str) -> None:
        raise self.refusal(
            f"{action} cannot be repeated by a graph.", "Do it outside the function."
        )

    def create_state(self, initial: Callable[[], Tensor], name: str) -> Tensor:
        self.creates_state = True
        return initial()

    def global_state(self, tensor: Tensor) -> Tensor:
        return self.guards.read(self.script.constant(tensor), tensor, "Oarlock's own state")

    def call(self, function: Any, args: Args, kwargs: Kwargs | None = None) -> Any:
        return self._interpret(self, function, args, kwargs)

    def call_polyfill(
        self, polyfill: Callable[..., Any], /, *args: object, **kwargs: object
    ) -> Any:
        """Follow a function that stands in for one written in C."""
        return self.call(self.guards.constant(polyfill, polyfill.__name__), args, kwargs)
