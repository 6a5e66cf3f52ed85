"""What tensors tell, and ask of, whoever is recording them into a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from oarlock.eager.core.modes import mode
from oarlock.eager.core.storage import Data, Storage
from oarlock.executor.devices import Array, Device
from oarlock.ir.errors import TraceError
from oarlock.ir.graph import Attributes, Node, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Dim

if TYPE_CHECKING:
    from oarlock.eager.core.tape import Edge
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True

_T = TypeVar("_T")
# One trip of a scan: from the state and a row of each sequence, to the next state and the outputs.
Step = Callable[[Any, Any], tuple[Any, Any]]


class Recorder:
    """While one is `mode.recorder`, a tensor's storage holds a graph's `Value`, not an array.

    The defaults suit a pure function of tensors, such as a gradient rule.
    """

    # Whether this builds a `static.Program`, as opposed to tracing a call.
    is_program = False

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Data],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        """Add a node, and return its outputs."""
        raise NotImplementedError

    def new_storage(self, value: Value, device: Device) -> Storage:
        """Return a storage for a value just recorded."""
        return Storage(value, device)

    def born(self, item: Any) -> Any:
        """Hear that `item` was just made, so that changes to it need no undoing; return it."""
        return item

    def will_set(self, owner: object, field: str) -> None:
        """Hear that a field of a storage, a tensor or a tape edge is about to change."""

    def entangle(self, merged: Any, candidates: Iterable[Storage]) -> None:
        """Hear that, in eager mode, the storage `merged` may be one of `candidates`."""

    def is_outside(self, item: object) -> bool:
        """Return whether `item` existed before the recording, so that others may hold it."""
        return False

    def require_history(self, edge: Edge) -> None:
        """Hear that the gradient at an edge is asked for, so that every run must have that edge."""

    def needs_data(self, request: str) -> TraceError:
        """Return the error for a request, such as ``float()``, that needs a tensor's data."""
        return TraceError(f"{request} has no place in a pure function of tensors.")

    def known_array(self, x: Tensor) -> Array | None:
        """Return the array of a recorded tensor that is the same in every run; or else None."""
        return None

    def pinned_values(self, x: Tensor) -> Any:
        """Return ``x.tolist()`` if the recording can be made for those values alone, or None."""
        return None

    def forbid(self, action: str) -> None:
        """Raise, if the recording is meant to repeat everything that Python does."""
        raise self.needs_data(action)

    def global_state(self, tensor: Tensor) -> Tensor:
        """Return what stands for a real tensor that lives as long as the process."""
        raise self.needs_data("Global state")

    def read(self, x: Tensor) -> Data:
        """Return the value of a tensor whose history, if it has one, the result will continue."""
        return x._read()

    def create_state(self, initial: Callable[[], Tensor], name: str) -> Tensor:
        """See the function `create_state`."""
        return initial()

    def host_number(self, read: Callable[[], float]) -> Any:
        """See the function `host_number`."""
        return read()

    def plain_attributes(self, attributes: Attributes) -> Attributes:
        """Return a primitive's attributes with a size or a constant for each traced number."""
        return attributes

    def input_number(self, size: Dim) -> Any:
        """Return the traced number for a size that the call's arguments decide; or else None."""
        return None

    def likely(self, size: Dim) -> int | None:
        """Return the value that a size with no example had in a recent call, if there was one."""
        return None

    def scan(self, step: Step, state: Any, sequences: Any, reverse: bool) -> tuple[Any, Any] | None:
        """Record `ops.scanning.scan` as one node; or return None, to have it unrolled."""
        return None

    def by_training(self, training: Callable[[], _T], evaluation: Callable[[], _T]) -> _T:
        """See the function `by_training`."""
        return training()

    def call(
        self,
        function: Callable[..., Any],
        args: tuple[object, ...],
        kwargs: dict[str, object] | None = None,
    ) -> Any:
        """See the function `call_user_code`."""
        return function(*args, **kwargs or {})


class BodyRecorder(Recorder):
    """Records a pure function of tensors that has no branches or loops."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Any],
        attributes: Attributes,
        device: Device,
    ) -> Sequence[Value]:
        self.nodes.append(make_node(primitive, operands, attributes))
        return self.nodes[-1].outputs


def assign_field(owner: object, field: str, value: object) -> None:
    """Set a field of a storage, a tensor or a tape edge, so that a recorder can undo it."""
    if mode.recorder is not None:
        mode.recorder.will_set(owner, field)
    setattr(owner, field, value)


def call_user_code(function: Callable[..., _T], *args: object, **kwargs: object) -> _T:
    """Call a function that the user supplied, such as a hook, so that a tracer follows it."""
    if mode.recorder is None:
        return function(*args, **kwargs)
    return mode.recorder.call(function, args, kwargs)


def create_state(initial: Callable[[], Tensor], name: str) -> Tensor:
    """Return a tensor that keeps its value between steps: a parameter, a moment, a statistic.

    In static mode `initial` is recorded in the startup program, and a scope holds the value.
    """
    return initial() if mode.recorder is None else mode.recorder.create_state(initial, name)


def host_number(read: Callable[[], float]) -> Any:
    """Return ``read()``; in static mode, a number that is read anew at each run of the program."""
    return read() if mode.recorder is None else mode.recorder.host_number(read)


def by_training(is_training: bool, training: Callable[[], _T], evaluation: Callable[[], _T]) -> _T:
    """Call one of two functions. A `Program` records both, for ``clone(for_test=True)``."""
    if not is_training:
        return evaluation()
    return training() if mode.recorder is None else mode.recorder.by_training(training, evaluation)


def is_recording() -> bool:
    """Return whether operations join a graph, be it a `Program`'s or a trace's."""
    return mode.recorder is not None


def in_dynamic_mode() -> bool:
    """Return False in static mode. Under `to_static` it is True, as in the eager call."""
    return mode.recorder is None or not mode.recorder.is_program
