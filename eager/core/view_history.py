"""Keeping the histories of a tensor and its views in step, when one of them is written to."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from oarlock.eager.core import tape
from oarlock.eager.core.view_steps import TensorView, embed, follow, steps_of
from oarlock.executor.devices import Device
from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer

if TYPE_CHECKING:
    from oarlock.eager.core.tensor import Tensor

__tracer_trusts__ = True


def history_after_write(base: Tensor, x: Tensor, edge: tape.Edge | None) -> tape.Edge | None:
    """Return the history of `base` once `x`, itself or a view of it, has that of `edge`."""
    link, part = functools.partial(_link, x._storage.device), _Linked(x._type, edge)
    if x is not base:
        return follow(steps_of(base), embed(steps_of(x), _whole(base), part, link), link).edge
    if edge is not None:
        return link(p.reshape, (part,), {"shape": x._type.shape}).edge
    # The old history stays on the tape, where it now gets a gradient of zero.
    whole = {"starts": (0,) * x.ndim, "steps": (1,) * x.ndim}
    return link(p.update_slice, (_Linked(x._type, base._history()), part), whole).edge


def refresh_history(x: Tensor, view: TensorView, base: Tensor) -> None:
    """Derive the history of a view again, because its base has another edge than before."""
    # A new leaf is no write. A write that a recorder has undone is one, though it leaves a leaf.
    was_written = any(edge and edge.node for edge in (view.base_edge, base._edge))
    view.base_edge = base._edge
    if was_written and base._storage is x._storage:
        link = functools.partial(_link, x._storage.device)
        x._edge, x._stop_gradient = follow(view.steps, _whole(base), link).edge, base._stop_gradient


class _Linked(NamedTuple):
    """A value that exists only on the tape: moving data needs no data to be differentiated."""

    type: TensorType
    edge: tape.Edge | None


def _link(
    device: Device, primitive: Primitive, operands: tuple[_Linked, ...], attributes: Attributes
) -> _Linked:
    types, edges = [x.type for x in operands], [x.edge for x in operands]
    (result,) = infer(primitive, types, attributes)
    if not any(edges):
        return _Linked(result, None)
    return _Linked(result, tape.link(primitive, attributes, edges, [*types, result], device))


def _whole(base: Tensor) -> _Linked:
    """Return the history of the whole storage, of which `base` may be only a part."""
    steps, part = steps_of(base), _Linked(base._type, base._history())
    if not steps:
        return part
    link = functools.partial(_link, base._storage.device)
    return embed(steps, _Linked(steps[0].source, None), part, link)
