"""Keeping the histories of a tensor and its views in step, when one of them is written to.

::

    row, column = x[0], x[:, 0]
    row.add_(y)  # `history_after_write` gives `x` an edge that leads to `y` too.
    column.sum().backward()  # `refresh_history` derives the edge of `column` from that one.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.eager.core import tape
from oarlock.eager.core.view_steps import TensorView, ViewStep, ViewSteps, embed, follow, steps_of
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import int64, real_dtype
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer

if TYPE_CHECKING:
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True


def history_after_write(base: Tensor, x: Tensor, edge: tape.Edge | None) -> tape.Edge | None:
    """Return the history of `base` once `x`, itself or a view of it, has that of `edge`."""
    device, part = x._storage.device, _Linked(x._type, edge)
    link = functools.partial(_link, device)
    if x is not base:
        whole = embed(steps_of(x), _whole(base), part, link, device)
        return follow(steps_of(base), whole, link, device).edge
    if edge is not None:
        return link(p.reshape, (part,), {"shape": x._type.shape}).edge
    # The old history stays on the tape, where it now gets a gradient of zero.
    place = {"starts": (0,) * x.ndim, "steps": (1,) * x.ndim}
    return link(p.update_slice, (_Linked(x._type, base._history()), part), place).edge


def refresh_history(x: Tensor, view: TensorView, base: Tensor) -> None:
    """Derive the history of a view again, because its base has another edge than before."""
    # A new leaf is no write. A write that a recorder has undone is one, though it leaves a leaf.
    was_written = any(edge and edge.node for edge in (view.base_edge, base._edge))
    view.base_edge = base._edge
    if was_written and base._storage is x._storage:
        x._edge = derived_history(view.steps, base)
        x._stop_gradient = base._stop_gradient or x._edge is None


def derived_history(steps: ViewSteps, base: Tensor) -> tape.Edge | None:
    """Return the history of the view that `steps` lead to, within the storage of `base`."""
    device = base._storage.device
    return follow(steps, _whole(base), functools.partial(_link, device), device).edge


def stepped_history(step: ViewStep, x: Tensor) -> tape.Edge | None:
    """Return the history of the view that one more step from `x` leads to."""
    device, edge = x._storage.device, x._history()
    link = functools.partial(_link, device)
    return edge and follow((step,), _Linked(x._type, edge), link, device).edge


class _Linked(NamedTuple):
    """A value that exists only on the tape: moving data needs no data to be differentiated."""

    type: TensorType
    edge: tape.Edge | None


def _link(
    device: Device, primitive: Primitive, operands: tuple[Any, ...], attributes: Attributes
) -> _Linked:
    # What is not linked is an index, whose values the gradient needs.
    kept = [None if isinstance(x, _Linked) else x for x in operands]
    edges = [x.edge if isinstance(x, _Linked) else None for x in operands]
    types = [x.type if hasattr(x, "type") else TensorType(x.shape, int64) for x in operands]
    (result,) = infer(primitive, types, attributes)
    is_reinterpreted = real_dtype(result.dtype) is not real_dtype(types[0].dtype)
    if is_reinterpreted or not any(edges):
        return _Linked(result, None)
    edge = tape.link(primitive, attributes, edges, [*types, result], device, [*kept, None])
    return _Linked(result, edge)


def _whole(base: Tensor) -> _Linked:
    """Return the history of the whole storage, of which `base` may be only a part."""
    steps, part = steps_of(base), _Linked(base._type, base._history())
    if not steps:
        return part
    link = functools.partial(_link, base._storage.device)
    return embed(steps, _Linked(steps[0].source, None), part, link, base._storage.device)
