"""Recording operations into a graph, in nested scopes whose writes can be undone.

::

    scope = recorder.open_scope()
    x.add_(y)               # The node joins the scope, which notes what the storage of x held.
    recorder.close_scope()  # x is as it was, and scope.after has what it became.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from oarlock.eager.core import handles, tape
from oarlock.eager.core.modes import mode
from oarlock.eager.core.recorder import Recorder
from oarlock.eager.core.storage import Data, Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.errors import SourceLine, TraceError, locate, user_line
from oarlock.ir.graph import Attributes, Node, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import same_shape
from oarlock.static.recording.choices import Choices, require_tracked
from oarlock.static.recording.layer_paths import LayerPaths
from oarlock.static.recording.slots import Slot, Variable, slot_for

__tracer_trusts__ = True

_T = TypeVar("_T")

# Passes and back ends recurse on the nesting of graphs, never on their length.
MOST_NESTED_SCOPES = 64


class Unusable(NamedTuple):
    """What a slot holds when a graph cannot express its content. Reading it is an error."""

    reason: str


class RecordedStorage(Storage):
    """A storage that holds a graph's value."""

    __slots__ = ("scope", "recorder", "origins", "is_partial", "has_guessed_view")

    def __init__(
        self, value: Value, device: Device, scope: RecordingScope, recorder: GraphRecorder
    ) -> None:
        super().__init__(value, device)
        self.scope = scope
        self.recorder = recorder
        # After a branch or a loop: the storages one of which this would be in eager mode.
        self.origins: frozenset[Storage] = frozenset()
        self.is_partial = self.has_guessed_view = False

    def guess_view(self) -> bool:
        self.has_guessed_view = self.is_partial
        return self.is_partial

    def note_name(self, name: str, tensor: Tensor) -> None:
        self.recorder.named[name] = tensor


@dataclass(eq=False)
class RecordingScope:
    """The whole graph, an arm of a branch, or the body of a loop."""

    nodes: list[Node] = field(default_factory=list)
    first_serial: int = field(default_factory=tape.next_serial)
    is_open: bool = True
    # The slots written here, with their content on entry; and, once closed, on exit.
    before: dict[Hashable, tuple[Slot, Any]] = field(default_factory=dict)
    after: dict[Hashable, Any] = field(default_factory=dict)
    # Objects made here. Nothing outside knows them, so writes to them need no undoing.
    born: dict[int, object] = field(default_factory=dict)

    def made(self, owner: object) -> bool:
        """Return whether `owner` is known to have been made in this scope."""
        storage = handles.storage(owner) if isinstance(owner, Tensor) else owner
        if isinstance(storage, RecordedStorage) and storage.scope is self:
            return True
        if isinstance(owner, tape.Edge) and not owner.is_leaf and owner.node is not None:
            return owner.node.serial > self.first_serial
        return id(owner) in self.born


class GraphRecorder(Recorder):
    """Records nodes that may use any outer value. A `Program` and a trace build on it."""

    choices: Choices | None = None  # None where nobody will ask.

    def __init__(self) -> None:
        self.scopes = [RecordingScope()]
        self.inputs: list[Value] = []
        self.named: dict[str, Tensor] = {}
        self.layer_paths = LayerPaths()
        self._homes: dict[Value, RecordingScope] = {}
        self._merged_storages: list[RecordedStorage] = []
        # Containers that may or may not be one object in eager mode, and so must not change.
        # By id: the container, and those that it may be.
        self.frozen: dict[int, tuple[object, ...]] = {}

    def line(self) -> SourceLine | None:
        """Return the user's line that is being recorded."""
        line = user_line()
        return line and line._replace(layer=self.layer_paths.running())

    def refusal(self, cause: str, remedy: str = "") -> TraceError:
        """Return the error for something that cannot be recorded."""
        return locate(TraceError(f"{cause} {remedy}".strip()), self.line())

    def add_input(self, value: Value) -> Value:
        """Make `value` an input of the whole graph."""
        self.inputs.append(value)
        self._homes[value] = self.scopes[0]
        return value

    def declare(self, values: Iterable[Value]) -> None:
        """Make `values` usable for as long as the current scope is open."""
        self._homes.update(dict.fromkeys(values, self.scopes[-1]))

    def add_node(self, node: Node) -> None:
        """Append a finished node to the current scope."""
        for value in node.inputs:
            self.visible(value, None)
        self.scopes[-1].nodes.append(node)
        self.declare(node.outputs)

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Data],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        inputs = [self.visible(operand, device) for operand in operands]
        node = make_node(primitive, inputs, attributes, self.line())
        if primitive in (p.reshape, p.broadcast):
            if same_shape(node.outputs[0].type.shape, inputs[0].type.shape):
                return inputs
        self.scopes[-1].nodes.append(node)
        self.declare(node.outputs)
        return node.outputs

    def visible(self, operand: Data | Unusable, device: Device | None) -> Value:
        """Return `operand` as a value that the current scope may use, or raise."""
        if isinstance(operand, Unusable):
            raise self.refusal(operand.reason)
        if not isinstance(operand, Value) or (home := self._homes.get(operand)) is None:
            return self.adopt(operand, device)
        if not home.is_open:
            raise self.refusal(
                "A tensor made under a condition, or in a loop, on a tensor is used outside it.",
                "Pass it out as a result, or in a variable.",
            )
        return operand

    def is_visible(self, value: Value) -> bool:
        """Return whether the current scope may use `value`."""
        return value in self._homes and self._homes[value].is_open

    def adopt(self, operand: Data, device: Device | None) -> Value:
        """Return a value for an array, or for a value that this recorder did not make."""
        assert isinstance(operand, Value)
        return operand

    def new_storage(self, value: Value, device: Device) -> RecordedStorage:
        return RecordedStorage(value, device, self.scopes[-1], self)

    def new_tensor(self, value: Value, device: Device) -> Tensor:
        """Return a tensor, with no history, for a value."""
        return handles.new(Tensor, self.new_storage(value, device), value.type)

    def born(self, item: _T) -> _T:
        if len(self.scopes) > 1:
            self.scopes[-1].born[id(item)] = item
        return item

    def will_change(self, slot: Slot) -> None:
        """Remember the content of `slot`, so that the current scope can be undone."""
        scope = self.scopes[-1]
        if len(self.scopes) > 1 and slot.key not in scope.before and not scope.made(slot.owner):
            scope.before[slot.key] = slot, slot.get()

    def write(self, slot: Slot, content: object) -> None:
        """Set a slot in a way that can be undone."""
        self.will_change(slot)
        slot.set(content)

    def will_set(self, owner: object, field: str) -> None:
        self.will_change(slot_for(owner, field))
        if self.choices and self.choices.has_two_names(owner) and isinstance(owner, Tensor):
            owner = handles.storage(owner)  # Its other name would miss the change.
        if isinstance(owner, Storage):
            for alias in self._possible_aliases(owner):
                self.write(Slot(alias, "data"), _MAYBE_OVERWRITTEN)

    def entangle(self, merged: RecordedStorage, candidates: Iterable[Storage]) -> None:
        """Note that, in eager mode, `merged` would be one of `candidates`."""
        merged.origins = frozenset().union(*map(origins, candidates))
        self._merged_storages.append(merged)

    def require_history(self, edge: tape.Edge) -> None:
        require_tracked(edge)

    def _possible_aliases(self, storage: Storage) -> list[Storage]:
        found = origins(storage)
        merged = [other for other in self._merged_storages if not found.isdisjoint(other.origins)]
        return [other for other in (*found, *merged) if other is not storage]

    def align(self, arms: Sequence[RecordingScope]) -> None:
        """Hear that two closed arms are about to be merged; they may be made more alike."""

    def open_scope(self) -> RecordingScope:
        """Start recording an arm or a loop's body."""
        if len(self.scopes) > MOST_NESTED_SCOPES:
            raise self.refusal(
                f"Branches and loops on tensors nest more than {MOST_NESTED_SCOPES} deep.",
                "If a long Python loop breaks on a tensor, make its count a tensor too.",
            )
        self.scopes.append(RecordingScope())
        return self.scopes[-1]

    def close_scope(self) -> RecordingScope:
        """Finish the current scope, and undo its writes."""
        scope = self.scopes[-1]
        scope.after = {key: slot.get() for key, (slot, _) in scope.before.items()}
        for slot, content in scope.before.values():
            slot.set(content)
        scope.is_open = False
        return self.scopes.pop()

    def abandon_scopes(self, depth: int) -> None:
        """Close scopes until `depth` are left, after an error."""
        while len(self.scopes) > depth:
            self.close_scope()

    @contextlib.contextmanager
    def reopened(self, scope: RecordingScope) -> Iterator[None]:
        """Go back to the end of a closed scope."""
        scope.is_open = True
        self.scopes.append(scope)
        for key, (slot, _) in scope.before.items():
            slot.set(scope.after[key])
        try:
            yield
        finally:
            self.close_scope()


_MAYBE_OVERWRITTEN = Unusable(
    "A tensor is used after an in-place change that may or may not have reached it, depending on "
    "a branch or loop on a tensor. Use clone() on the tensor that the branch or loop selects."
)


def origins(storage: Storage) -> frozenset[Storage]:
    """Return the storages of which this is one in eager mode."""
    return (isinstance(storage, RecordedStorage) and storage.origins) or frozenset([storage])


def graph_recorder() -> GraphRecorder | None:
    """Return the recorder of this thread, if there is one."""
    assert mode.recorder is None or isinstance(mode.recorder, GraphRecorder)
    return mode.recorder


def variable_slot(recorder: GraphRecorder, content: object) -> Slot:
    """Return a new slot that belongs to the current scope."""
    return Slot(recorder.born(Variable(content)), "content")
