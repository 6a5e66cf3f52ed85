"""Eager gradients of slices, lookups and writes, at the cost of the part and not of the whole.

The gradient of ``x[t]`` is zero but for one row, and that of ``out[t] = y`` is the gradient of
`out` with one row cleared. Their rules make a whole new tensor, so a loop over rows would take
quadratic time. A pass that nothing records or differentiates changes one array in place instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard, cast

from oarlock.eager.core import dispatch, handles
from oarlock.eager.core.tape import PrimitiveNode, TapeNode
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.reference import KERNELS
from oarlock.ir import primitives as p
from oarlock.ir.graph import TensorType

__tracer_trusts__ = True

# Below this many elements, a whole new tensor costs no more than its parts.
LEAST_ELEMENTS = 2**12

PARTIAL = frozenset([p.slice_, p.gather, p.update_slice, p.scatter])


class _Part(NamedTuple):
    """The gradient of a slice or a lookup."""

    node: PrimitiveNode
    values: Array


class Draft:
    """A gradient that only the backward pass holds: a whole array, or one part among zeros."""

    def __init__(self, type: TensorType, device: Device, content: Array | _Part) -> None:
        self._type, self._device, self._content = type, device, content

    @staticmethod
    def of(gradient: Tensor | Draft) -> Draft:
        """Return the draft itself, or one that holds a copy of a tensor."""
        if isinstance(gradient, Draft):
            return gradient
        with gradient._device.activate():
            return Draft(gradient._type, gradient._device, _array(gradient).copy())

    def array(self) -> Array:
        """Return all the elements, which may be changed."""
        if isinstance(self._content, _Part):
            with self._device.activate():
                whole = self._device.xp.zeros(self._type.shape, self._type.dtype.numpy)
                _add_part(whole, self._content)
            self._content = whole
        return self._content

    def finish(self) -> Tensor:
        """Return the gradient as a tensor. The draft is then used up."""
        return dispatch.from_array(self.array(), self._device)

    def plus(self, other: Tensor | Draft) -> Draft:
        """Return the sum. Both drafts are then used up."""
        content = other._content if isinstance(other, Draft) else _array(other)
        if isinstance(other, Draft) and not isinstance(content, _Part):
            self, content = other, self._content
        with self._device.activate():
            if isinstance(content, _Part):
                _add_part(self.array(), content)
            else:
                self.array()[...] += content
        return self


def works_on_parts(node: TapeNode) -> TypeGuard[PrimitiveNode]:
    """Return whether `backward_by_parts` serves a node of one of the `PARTIAL` primitives."""
    if type(node) is not PrimitiveNode or node.kept is None:
        return False
    whole, part = node.types[0], node.types[-1 if node.primitive in (p.slice_, p.gather) else 1]
    count = math.prod(cast("tuple[int, ...]", whole.shape))
    is_large = (
        count >= LEAST_ELEMENTS and 0 < 2 * math.prod(cast("tuple[int, ...]", part.shape)) <= count
    )
    return is_large and node.attributes.get("combine", "set") == "set"


def backward_by_parts(
    node: PrimitiveNode, grad: Tensor | Draft, needed: Sequence[bool]
) -> list[Tensor | Draft | None]:
    """Return the gradient of each operand."""
    device, xp = node.device, node.device.xp
    if node.primitive in (p.slice_, p.gather):
        values = grad.array() if isinstance(grad, Draft) else handles.share(grad)
        return [Draft(node.types[0], device, _Part(node, cast(Array, values)))]
    draft = Draft.of(grad)
    whole = draft.array()
    with device.activate():
        if node.primitive is p.update_slice:
            place = KERNELS[p.slice_](xp, whole, shape=node.types[1].shape, **node.attributes)
            part, place[...] = place.copy(), 0
        else:
            rows, table = _rows(node, whole, 2)
            # Of several writes to one place, only the last had an effect.
            distinct, from_end = xp.unique(rows[::-1], return_index=True)
            part = xp.zeros((len(rows), table.shape[1]), whole.dtype)
            part[len(rows) - 1 - from_end], table[distinct] = table[distinct], 0
            part = part.reshape(node.types[1].shape)
    return [draft, dispatch.from_array(part, device) if needed[1] else None]


def _array(x: Tensor) -> Array:
    return cast(Array, handles.read(x))


def _rows(node: PrimitiveNode, whole: Array, first: int) -> tuple[Array, Array]:
    """Return the kept indices as one vector, and `whole` as the table of rows that it selects."""
    assert node.kept is not None
    indices, rows = node.kept[first:-1], node.device.xp.zeros((), "int64")
    for size, index in zip(whole.shape, indices):
        rows = rows * size + index
    return rows.reshape(-1), whole.reshape(math.prod(whole.shape[: len(indices)]), -1)


def _add_part(whole: Array, part: _Part) -> None:
    (node, values), xp = part, part.node.device.xp
    if node.primitive is p.slice_:
        KERNELS[p.slice_](xp, whole, **node.attributes)[...] += values
        return
    rows, table = _rows(node, whole, 1)
    distinct, places = xp.unique(rows, return_inverse=True)
    wide = "float32" if node.types[0].dtype.is_narrow else whole.dtype
    updates = values.reshape(len(rows), -1).astype(wide, copy=False)
    sums = KERNELS[p.scatter](xp, table[distinct].astype(wide), updates, places, combine="add")
    table[distinct] = sums
