"""Tape nodes that fetch their values only when needed, and the user's hooks for holding those."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.eager.core import handles, tape, views
from oarlock.eager.core.modes import ModeContext, forbid_tracing, mode
from oarlock.eager.core.storage import Data
from oarlock.eager.core.tensor import Tensor
from oarlock.ir.graph import TensorType

__tracer_trusts__ = True


class FetchingNode(tape.PrimitiveNode):
    """A primitive whose `kept` holds tickets, which `fetch` turns into values."""

    def __init__(self, node: tape.PrimitiveNode, tickets: Sequence[Any] | None) -> None:
        given = node.primitive, node.attributes, node.edges, node.types
        super().__init__(*given, tickets, node.device, node.plan)

    @abc.abstractmethod
    def fetch(self, tickets: Sequence[Any], grad: Tensor) -> list[Data | None]:
        """Return the value for each ticket that is not None. `grad` has just arrived."""

    def backward(
        self, grads: dict[int, Tensor], results: dict[int, tape.Edge], needed: Sequence[bool]
    ) -> Sequence[tape.Gradient | None]:
        tickets = self.kept
        if tickets is None:
            raise tape.released_error()
        with ModeContext("grad_enabled", False):
            self.kept = self.fetch(tickets, next(iter(grads.values())))
        try:
            return super().backward(grads, results, needed)
        finally:
            self.kept = tickets


class saved_tensors_hooks(ModeContext):
    """A context in which the tape holds ``pack_hook(x)`` for each tensor `x` that it would keep.

    The backward pass gets the tensor again from ``unpack_hook`` of that. The hooks are Python
    that runs between operations, so a converted function runs eagerly under them.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], object], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        forbid_tracing("saved_tensors_hooks")
        super().__init__("keeper", _Hooks(pack_hook, unpack_hook))


class _Packed(NamedTuple):
    content: object
    unpack: Callable[[Any], Tensor]
    type: TensorType
    edge: tape.Edge | None

    def open(self) -> Tensor:
        forbid_tracing("saved_tensors_hooks")
        x = self.unpack(self.content)
        if not isinstance(x, Tensor) or x._type != self.type:
            found = x._type if isinstance(x, Tensor) else f"a {type(x).__name__}"
            raise ValueError(
                f"unpack_hook gave {found}. It must give a tensor like the one that pack_hook "
                f"got, which was {self.type}."
            )
        return handles.holding(x._share(), self.type, x._device, self.edge)


class _Hooks:
    def __init__(self, pack: Callable[[Tensor], object], unpack: Callable[[Any], Tensor]) -> None:
        self._pack, self._unpack = pack, unpack

    def see(self, *_: object) -> None:
        forbid_tracing("saved_tensors_hooks")

    def pack(self, x: Tensor, edge: tape.Edge | None = None) -> _Packed:
        forbid_tracing("saved_tensors_hooks")
        with ModeContext("keeper", None):
            return _Packed(self._pack(x), self._unpack, x._type, edge)

    def keep(self, node: tape.PrimitiveNode) -> tape.PrimitiveNode:
        if mode.recorder is not None:  # A Program plans its own memory.
            return node
        tickets = [
            None if data is None else self.pack(handles.holding(data, type, node.device))
            for data, type in zip(node.kept or (), node.types)
        ]
        return _PackedNode(node, tickets)


class _PackedNode(FetchingNode):
    def fetch(self, tickets: Sequence[Any], grad: Tensor) -> list[Data | None]:
        return [each and self.device.put(each.open()._array("unpack_hook")) for each in tickets]


def pack_saved(item: object) -> object:
    """Return what to hold for a tensor, as it is now, that a `PyLayer` saves."""
    if not isinstance(item, Tensor):
        return item
    x = views.snapshot(item)
    return mode.keeper.pack(x, x._edge) if isinstance(mode.keeper, _Hooks) else x


def unpack_saved(item: object) -> object:
    """Undo `pack_saved`."""
    return item.open() if isinstance(item, _Packed) else item
