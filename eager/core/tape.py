"""The tape: what a backward pass needs to know about the operations that ran."""

from __future__ import annotations

import abc
import enum
import itertools
from collections.abc import Callable, Collection, Container, Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeAlias, cast

from oarlock.eager.core.modes import mode
from oarlock.eager.core.plans import Plan
from oarlock.eager.core.storage import Data
from oarlock.executor.devices import Device
from oarlock.executor.reference.table import debugging
from oarlock.ir.errors import NotFiniteError, SourceLine, user_line
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.specialise import Sizes, substitute, substitute_attributes

if TYPE_CHECKING:
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True

# Nodes are numbered as they are made, so a stretch of the tape is a range of numbers.
next_serial = itertools.count().__next__


class Cleared(enum.Enum):
    """A gradient of zeros that nobody has looked at, which costs no memory and no addition."""

    ZERO = 0


class MaybeGradient(NamedTuple):
    """A gradient that only some runs of a graph have. Where it is absent, `value` is zero."""

    value: Tensor
    present: Tensor


Gradient: TypeAlias = "Tensor | MaybeGradient"


class Edge:
    """Where the gradient of one value goes: to a result of a node, or (no node) to a leaf."""

    __slots__ = ("node", "index", "type", "grad", "hooks", "retains", "__weakref__")

    # Counts the edges that were moved although a walk of the tape may already have passed them.
    reroutings: ClassVar[int] = 0

    def __init__(self, node: TapeNode | None, index: int, type: TensorType) -> None:
        self.node = node
        self.index = index
        self.type = type
        self.grad: Gradient | Cleared | None = None
        self.hooks: tuple[Callable[[Tensor], Tensor | None] | FinalHook, ...] = ()
        # Whether `backward()` accumulates into `grad`. A number n says: before hook n, from 1.
        self.retains: Any = node is None

    @property
    def is_leaf(self) -> bool:
        """Whether no operation made the value."""
        return self.node is None

    @property
    def has_no_sum(self) -> bool:
        """Whether a new gradient has nothing to be added to."""
        return self.grad is None or self.grad is Cleared.ZERO

    def will_collect(self, roots: Sequence[Edge]) -> None:
        """Hear that the gradient which arrives here from `roots` is about to be asked for."""

    def reach(self, targets: Collection[Edge]) -> None:
        """Hear that a backward pass, for `targets` or for every leaf, ends at this edge."""


class FinalWork(abc.ABC):
    """What a `FinalHook` does in one backward pass."""

    @abc.abstractmethod
    def advance(self, unfinished: Container[Edge]) -> None:
        """Hear that all its leaves but these have their gradients."""

    @abc.abstractmethod
    def finish(self) -> None:
        """Hear that the pass has ended."""


class FinalHook(abc.ABC):
    """A hook on several leaves, which works on their gradients as they become complete."""

    # Until one is attached, a backward pass need not look for them.
    is_in_use = False

    def attach(self, leaf: Tensor) -> None:
        """Have each `backward()` that reaches `leaf` call `begin`."""
        leaf._own_edge().hooks += (self,)
        FinalHook.is_in_use = True

    @abc.abstractmethod
    def begin(self) -> FinalWork | None:
        """Return the work for a pass that starts now, if there is any."""


class Translation(NamedTuple):
    """How to carry a stretch of the tape over to another run of the same graph."""

    data: Callable[[Data], Data]
    edge: Callable[[Edge | None], Edge | None]
    sizes: Sizes
    # For what user code keeps, such as hooks and the context of a `PyLayer`.
    python: Callable[[Any], Any]


class TapeNode(abc.ABC):
    """An operation, seen from behind."""

    __slots__ = ("edges", "serial")
    runs_user_code = False

    def __init__(self, edges: Sequence[Edge | None]) -> None:
        self.edges = edges
        self.serial = next_serial()

    def prepare(self, targets: Collection[Edge], create_graph: bool) -> None:  # noqa: B027
        """Hear that a backward pass has reached this node; it may re-point the edges to it."""

    @abc.abstractmethod
    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        """Return a gradient for each needed edge, given those of some results and their edges."""

    @abc.abstractmethod
    def release(self, results: Container[int]) -> None:
        """Drop what was kept for the backward pass, which has passed through these results."""

    def release_root(self, result: int) -> None:  # noqa: B027
        """Hear that `backward()` started at this result. As in Paddle, it cannot do so again."""

    @property
    def is_released(self) -> bool:
        """Whether a backward pass through this node would find its values freed."""
        return False

    @property
    def serves_again(self) -> bool:
        """Whether it keeps no values, as a sum or a view does, so that no pass frees it."""
        return False

    def translate(self, translation: Translation) -> TapeNode:
        """Return this node as it would be in another run. Only recorded nodes are asked."""
        raise NotImplementedError(type(self).__name__)


class MappingNode(TapeNode):
    """An operation on one tensor that keeps nothing: its backward pass is ``function(grad)``."""

    def __init__(self, edge: Edge, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__([edge])
        self._function = function

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Tensor]:
        return [self._function(grads[0])]

    def release(self, results: Container[int]) -> None:
        pass


class GradientRule(Protocol):
    """A primitive's derivative, and which values it reads. `eager.autodiff` has the rules."""

    keeps_operands: bool
    keeps_results: bool

    def backward(
        self,
        node: PrimitiveNode,
        grads: dict[int, Tensor],
        results: dict[int, Edge],
        needed: Sequence[bool],
    ) -> Sequence[Gradient | None]:
        """Do the backward pass of `node`."""


GRADIENT_RULES: dict[Primitive, GradientRule | None] = {}


_MOVING = ("view", "movement", "indexing")
_EXACT_FOR_INTEGERS = ("add", "subtract", "negative", "multiply", "reduce_sum", "where", "cast")


def released_error() -> RuntimeError:
    """Return the error for a second backward pass through the same operations."""
    return RuntimeError(
        "The values kept for this backward pass were freed by an earlier one. "
        "Pass retain_graph=True to the first backward() or grad()."
    )


class PrimitiveNode(TapeNode):
    """One primitive. `types` and `kept` list its operands and then its results."""

    __slots__ = ("primitive", "attributes", "types", "kept", "device", "plan")

    def __init__(
        self,
        primitive: Primitive,
        attributes: Attributes,
        edges: Sequence[Edge | None],
        types: Sequence[TensorType],
        kept: Sequence[Data | None] | None,
        device: Device,
        plan: Plan | None = None,
    ) -> None:
        self.edges = edges
        self.serial = next_serial()
        self.primitive = primitive
        self.attributes = attributes
        self.types = types
        self.kept = kept
        self.device = device
        self.plan = plan  # If it ran eagerly, and has one result.

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        rule = GRADIENT_RULES[self.primitive]
        assert rule is not None
        return rule.backward(self, grads, results, needed)

    def release(self, results: Container[int]) -> None:
        if not self.serves_again:
            self.kept = None

    def release_root(self, result: int) -> None:
        self.kept = None

    @property
    def serves_again(self) -> bool:
        return self.kept is not None and self.kept[0] is None and self.kept[-1] is None

    @property
    def is_released(self) -> bool:
        return self.kept is None

    def translate(self, translation: Translation) -> TapeNode:
        return PrimitiveNode(
            self.primitive,
            substitute_attributes(self.attributes, translation.sizes),
            [translation.edge(edge) for edge in self.edges],
            [substitute(type, translation.sizes) for type in self.types],
            self.kept and [None if data is None else translation.data(data) for data in self.kept],
            self.device,
        )


class _LocatedNode(PrimitiveNode):
    """While NaNs are looked for: a primitive that names its own line if its gradient has one."""

    __slots__ = ("_line",)

    def __init__(self, node: PrimitiveNode, line: SourceLine | None) -> None:
        parts = node.edges, node.types, node.kept, node.device
        super().__init__(node.primitive, node.attributes, *parts)
        self._line = line

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, Edge], needed: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        try:
            return super().backward(grads, results, needed)
        except NotFiniteError as error:
            error.args = (f"{error}\nThat is in the gradient of {self.primitive}, at {self._line}",)
            raise

    def translate(self, translation: Translation) -> TapeNode:
        return _LocatedNode(cast(PrimitiveNode, super().translate(translation)), self._line)


class Keeper(Hashable, Protocol):
    """While one is `mode.keeper`, it decides how the values for backward passes are held."""

    def see(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        attributes: Attributes,
        results: Sequence[Tensor],
    ) -> None:
        """Hear of an operation on a tracked tensor, whether or not it has a gradient."""

    def keep(self, node: PrimitiveNode) -> PrimitiveNode:
        """Return what goes on the tape instead of `node`."""


def note(
    primitive: Primitive,
    operands: Sequence[Tensor],
    attributes: Attributes,
    results: list[Tensor],
    plan: Plan | None = None,
) -> None:
    """Put an operation on the tape, if a gradient can flow through it."""
    rule, first, keeper = GRADIENT_RULES[primitive], results[0], mode.keeper
    if keeper is not None:
        keeper.see(primitive, operands, attributes, results)
    if rule is None:
        return
    if not first._type.dtype.is_differentiable:
        is_linear = primitive.family in _MOVING or primitive.name in _EXACT_FOR_INTEGERS
        if not (is_linear and first.dtype.kind == operands[-1].dtype.kind == "int"):
            return
    # Every tracked operation comes through here, and a loop costs less than a comprehension.
    edges, kept = [], []
    for x in operands:
        edges.append(x._history())
    if not any(edges):
        return
    if primitive.family == "indexing" and attributes.get("combine", "set") in ("set", "add"):
        # These only move values. Keeping the whole would make the next write to it a copy.
        moved = primitive.operand_count
        kept = [*[None] * moved, *(index._share() for index in operands[moved:]), None]
    else:
        for x in operands:
            kept.append(x._share() if rule.keeps_operands else None)
        for x in results:
            kept.append(x._share() if rule.keeps_results else None)
    types = plan.types if plan else [x._type for x in (*operands, *results)]
    node = PrimitiveNode(primitive, attributes, edges, types, kept, first._storage.device, plan)
    if keeper is not None and (rule.keeps_operands or rule.keeps_results):
        node = keeper.keep(node)
    elif debugging.check_nan_inf:
        node = _LocatedNode(node, getattr(mode.recorder, "line", user_line)())
    if len(results) == 1:
        first._edge, first._stop_gradient = Edge(node, 0, first._type), False
    else:
        for index, result in enumerate(results):
            if result._type.dtype.is_differentiable:
                result._edge, result._stop_gradient = Edge(node, index, result._type), False


def link(
    primitive: Primitive,
    attributes: Attributes,
    edges: Sequence[Edge | None],
    types: Sequence[TensorType],
    device: Device,
    kept: Sequence[Data | None] | None = None,
) -> Edge:
    """Return the edge of a movement that happens only on the tape. `types` ends with its own."""
    node = PrimitiveNode(primitive, attributes, edges, types, kept or [None] * len(types), device)
    return Edge(node, 0, types[-1])


def attach(node: TapeNode, results: Sequence[Tensor]) -> None:
    """Make `node` the history of new tensors."""
    for index, result in enumerate(results):
        if result._type.dtype.kind != "bool":
            result._edge, result._stop_gradient = Edge(node, index, result._type), False
