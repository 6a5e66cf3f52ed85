"""Views and in-place writes, which behave alike on arrays and under a recorder."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from oarlock.eager.core import dispatch, tape
from oarlock.eager.core.modes import forbid_tracing, mode
from oarlock.eager.core.plans import plan_for
from oarlock.eager.core.recorder import assign_field
from oarlock.eager.core.storage import Storage, recorded_value_error
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_history import derived_history, history_after_write, stepped_history
from oarlock.eager.core.view_steps import (
    TensorView,
    ViewStep,
    ViewSteps,
    array_view,
    embed,
    move_data,
    steps_of,
)
from oarlock.eager.core.view_strides import can_reshape
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Attributes, TensorType, Value, symbols_in
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer
from oarlock.ir.sizes import Shape, Size, active, shapes_differ, show_shape

__tracer_trusts__ = True


def view(x: Tensor, primitive: Primitive, **attributes: object) -> Tensor:
    """Return a reshape, transpose or slice of `x` that shares its storage.

    As in Paddle, a reshape whose result no strides can express is a copy.
    """
    if mode.recorder is not None and active.assumptions is not None:
        return _view_of_any_size(x, primitive, attributes)
    parent, storage = x._view, x._storage
    try:
        plan = plan_for(primitive, (x._type,), attributes, storage.device)
    except (ValueError, IndexError) as error:
        raise locate(error, user_line()) from None
    (result_type,) = plan.results
    is_contiguous = parent is None or parent.is_contiguous
    if primitive is not p.reshape:
        is_contiguous = is_contiguous and _keeps_order(primitive, x._type, attributes)
    elif not is_contiguous and not _keeps_memory(x, result_type.shape):
        return dispatch.apply(primitive, x, **attributes)
    result = Tensor._new(storage, result_type)
    result._view = new = TensorView(
        (*steps_of(x), ViewStep(primitive, attributes, x._type)), is_contiguous
    )
    new.has_hidden_steps = parent is not None and parent.has_hidden_steps
    if mode.recorder is not None:
        mode.recorder.born(result)
    elif not isinstance(storage.data, Value):
        new.array, new.source = plan.kernel(x._read()), storage.data
    if mode.grad_enabled:
        tape.note(primitive, (x,), attributes, [result], None if new.source is None else plan)
        new.base = _base_of(x)
        new.base_edge = new.base._edge
    return result


def _view_of_any_size(x: Tensor, primitive: Primitive, attributes: Attributes) -> Tensor:
    """Return a view in a trace, with no guard on the sizes that only decide its layout."""
    assert mode.recorder is not None
    attributes = mode.recorder.plain_attributes(attributes)
    with assuming(None):
        result = view(x, primitive, **attributes)
    if symbols_in((x._type, *attributes.values())):
        if result._storage is not x._storage:
            # Where an axis is 1, eager mode may find that no copy is needed.
            mode.recorder.entangle(result._storage, [x._storage])
        elif primitive is not p.transpose:
            result._read()  # Its sizes must be checked even if nothing uses it.
    return result


def _base_of(x: Tensor) -> Tensor:
    base = None if x._view is None else x._view.base
    # A view whose gradient was stopped stands alone, as one from `detach` does.
    return x if base is None or (x.stop_gradient and not base.stop_gradient) else base


def _born_of(x: Tensor, result: Tensor) -> Tensor:
    if x._view is not None and result._view is not None:
        result._view.has_hidden_steps = x._view.has_hidden_steps
    return result if mode.recorder is None else mode.recorder.born(result)


def lattice(x: Tensor, shape: Shape, starts: Shape, moves: tuple[Shape, ...]) -> Tensor:
    """Return the view that `ViewStep` describes. It is known to lie within `x`."""
    place: Attributes = {"shape": shape, "starts": starts, "moves": moves}
    place = place if mode.recorder is None else mode.recorder.plain_attributes(place)
    type = TensorType(place["shape"] + x.sizes[len(starts) :], x.dtype)
    return _stepped(x, ViewStep(p.gather, place, x._type), type, False)


def picked(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """Return the view ``x[*indices]``, for checked 0-d indices."""
    starts = tuple(map(int if mode.recorder is None else mode.recorder.read, indices))
    step = ViewStep(p.gather, {"shape": (), "starts": starts, "moves": ()}, x._type)
    type = TensorType(x.sizes[len(starts) :], x.dtype)
    return _stepped(x, step, type, x._view is None or x._view.is_contiguous)


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """Return a view of the same bytes as another dtype; the size of the last axis adapts."""
    step = ViewStep(p.bitcast, {"dtype": dtype}, x._type)
    (result_type,) = infer(p.bitcast, [x._type], step.attributes)
    return _stepped(x, step, result_type, x._view is None or x._view.is_contiguous)


def _stepped(x: Tensor, step: ViewStep, type: TensorType, is_contiguous: bool) -> Tensor:
    edge = stepped_history(step, x) if mode.grad_enabled else None
    return _new_view(x, (*steps_of(x), step), is_contiguous, type, edge)


def whole_storage(x: Tensor) -> Tensor:
    """Return a view of all the memory that `x` is a part of."""
    steps = steps_of(x)
    if x._storage.is_partial:
        forbid_tracing("as_strided() on a view from outside the function")
    if not steps:
        return x
    edge = derived_history((), _base_of(x)) if mode.grad_enabled and x._history() else None
    return _new_view(x, (), True, steps[0].source, edge)


def _new_view(
    x: Tensor, steps: ViewSteps, is_contiguous: bool, type: TensorType, edge: tape.Edge | None
) -> Tensor:
    result, base = Tensor._new(x._storage, type, edge), _base_of(x) if mode.grad_enabled else None
    result._view = TensorView(steps, is_contiguous, base, None if base is None else base._edge)
    return _born_of(x, result)


def _keeps_memory(x: Tensor, shape: Shape) -> bool:
    """Return whether a view that is not contiguous stays a view in a new shape."""
    assert x._view is not None
    if _only_splits(x.sizes, shape):
        return True
    if not x._view.has_hidden_steps:
        return can_reshape(x._view.steps, x.sizes, shape)
    # The values are the same either way. If it comes to matter, the trace asks for the steps.
    return x._storage.guess_view()


def _only_splits(old: Shape, new: Shape) -> bool:
    """Return whether each new axis lies within an old one, so that strides can express it."""
    remaining = [size for size in new if size != 1]
    for size in old:
        covered: Size = 1
        while covered != size and remaining:
            covered = covered * remaining.pop(0)
        if covered != size:
            return False
    return True


def _keeps_order(primitive: Primitive, source: TensorType, attributes: Attributes) -> bool:
    if primitive is p.transpose:
        moved = [axis for axis in attributes["axes"] if source.shape[axis] != 1]
        return moved == sorted(moved)
    must_be_whole = False
    for size, count, step in zip(source.shape, attributes["shape"], attributes["steps"]):
        if (count != 1 and step != 1) or (must_be_whole and count != size):
            return False
        must_be_whole = must_be_whole or count != 1
    return True


def alias(x: Tensor) -> Tensor:
    """Return a tensor with the storage of `x` and no history."""
    result = Tensor._new(x._storage, x._type)
    if x._view is not None:
        result._view = TensorView(x._view.steps, x._view.is_contiguous)
    return _born_of(x, result)


def snapshot(x: Tensor) -> Tensor:
    """Return the value and the very history that `x` has now, safe from later writes."""
    data, device = x._share(), x._storage.device
    if mode.recorder is not None and isinstance(data, Value):
        return Tensor._new(mode.recorder.new_storage(data, device), x._type, x._history())
    return Tensor._new(Storage(data, device, True), x._type, x._history())


def assign(x: Tensor, new: Tensor) -> None:
    """Store the values of `new`, which has the type of `x`, and leave the tape as it is."""
    storage, steps = x._storage, steps_of(x)
    dispatch.common_device((x, new))
    device = storage.device
    move = functools.partial(move_data, device)
    if mode.recorder is not None:
        # Through a node, which makes a value even of an array.
        part = move(p.reshape, (mode.recorder.read(new),), {"shape": x.sizes})
        assign_field(storage, "data", embed(steps, storage.data, part, move, device))
    elif isinstance(storage.data, Value) or isinstance(new._storage.data, Value):
        raise recorded_value_error()
    elif steps or storage.exported:
        values, array = new._read(), storage.own()
        if any(step.primitive in (p.gather, p.bitcast) for step in steps):
            # Their elements may overlap, or be read through a copy.
            steps, values = (), embed(steps, array, values, move, device)
        with device.activate():
            array_view(steps, array, device)[...] = values
    else:
        storage.data, storage.shared = new._share(), True


def overwrite(x: Tensor, new: Tensor) -> Tensor:
    """Finish an in-place operation: give `x` the values and the history of `new`, and return it.

    If `new` has another dtype, `x` leaves its storage and its views for those of `new`.
    """
    if shapes_differ(x._type.shape, new._type.shape):
        raise ValueError(
            f"The result has shape {show_shape(new.sizes)}, so it cannot be written in place to a "
            f"tensor of shape {show_shape(x.sizes)}. Use the operation without the underscore."
        )
    if new._type.dtype is not x._type.dtype:
        return become(x, new)
    base = _base_of(x)
    old, edge = (base._history(), new._history()) if mode.grad_enabled else (None, None)
    if old is not None and old.is_leaf and not x.dtype.is_differentiable:
        old = edge = None  # A counter may well have stop_gradient=False.
    _refuse_leaf(old)
    assign(x, new)
    if old is not None or edge is not None:
        assign_field(base, "_edge", history_after_write(base, x, edge))
        assign_field(base, "_stop_gradient", False)
    return x


def become(x: Tensor, new: Tensor) -> Tensor:
    """Finish an in-place operation that changes the type: make `x` a handle to `new`."""
    if mode.grad_enabled:
        _refuse_leaf(x._history())
    edge, stop_gradient = new._edge, new._stop_gradient
    if not mode.grad_enabled and x._edge is not None and x._edge.node is None:
        # A parameter stays the same leaf, with its hooks.
        edge = x._edge
        assign_field(edge, "type", new._type)
    new_view = new._view
    if new_view is not None and new_view.base is x:
        new_view = TensorView(new_view.steps, new_view.is_contiguous)
    for field, value in (
        ("_storage", new._storage),
        ("_view", new_view),
        ("_type", new._type),
        ("_edge", edge),
        ("_stop_gradient", stop_gradient if mode.grad_enabled else x._stop_gradient),
    ):
        assign_field(x, field, value)
    return x


def _refuse_leaf(edge: tape.Edge | None) -> None:
    if edge is not None and edge.is_leaf and edge.type.dtype.is_differentiable:
        message = (
            "A leaf tensor that wants gradients cannot be changed in place. "
            "Change it under no_grad(), or change a clone()."
        )
        raise locate(ValueError(message), user_line())
