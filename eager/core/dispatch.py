"""The one path that every operation takes: compute or record it, and note it on the tape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.eager.core import tape
from oarlock.eager.core.modes import defaults, mode
from oarlock.eager.core.plans import known_plan, plan_for
from oarlock.eager.core.recorder import Recorder
from oarlock.eager.core.storage import Storage, recorded_value_error
from oarlock.eager.core.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.ir import dtypes
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Attributes, TensorType, Value
from oarlock.ir.primitives import Primitive

__tracer_trusts__ = True

MOST_BYTES = 2**40
_MISTAKES = (ValueError, TypeError, IndexError, ArithmeticError)


def apply(primitive: Primitive, *operands: Tensor, **attributes: Any) -> Tensor:
    """Return the result of a primitive that has operands and one result."""
    return apply_many(primitive, operands, attributes)[0]


def apply_binary(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    """Return ``apply(primitive, x, y)`` for an elementwise primitive or a matmul, in half the time.

    Most eager operations are these, on tensors that are no views.
    """
    a, b, device = x._storage.data, y._storage.data, x._storage.device
    is_plain = x._view is y._view is mode.recorder is None and y._storage.device is device
    plan = known_plan((primitive, device, x._type, y._type)) if is_plain else None
    if plan is None or type(a) is Value or type(b) is Value:
        return apply_many(primitive, (x, y), {})[0]
    try:
        result = Tensor._new(Storage(plan.kernel(a, b), device), plan.results[0])
    except _MISTAKES as error:
        raise locate(error, user_line()) from None
    if not (x._stop_gradient and y._stop_gradient) and mode.grad_enabled:
        tape.note(primitive, (x, y), {}, [result], plan)
    return result


def create(primitive: Primitive, device: Device | None = None, **attributes: Any) -> Tensor:
    """Return the result of a primitive that has no operands, on `device` or the default one."""
    return apply_many(primitive, (), attributes, device or defaults.device)[0]


def apply_many(
    primitive: Primitive,
    operands: Sequence[Tensor],
    attributes: Attributes,
    device: Device | None = None,
) -> list[Tensor]:
    """Return the results of any primitive but `cond` and `while`."""
    if mode.recorder is not None:
        return _record(mode.recorder, primitive, operands, attributes, device)
    # Every eager operation comes through here, so the common case makes few calls.
    device = device or operands[0]._storage.device
    may_alias, may_be_tracked = primitive.family == "view", False
    arrays, types = [], []
    try:
        for x in operands:
            storage = x._storage
            if storage.device is not device:
                common_device(operands)
            if type(storage.data) is Value:
                raise recorded_value_error()
            if x._view is None and not may_alias:
                arrays.append(storage.data)
            else:
                arrays.append(x._share() if may_alias else x._read())
            types.append(x._type)
            may_be_tracked = may_be_tracked or not x._stop_gradient or x._view is not None
        plan = plan_for(primitive, types, attributes, device)
        found = plan.kernel(*arrays)
    except _MISTAKES as error:
        raise locate(error, user_line()) from None
    if type(found) is list or primitive.family == "sizes":
        results = [from_array(a, device) for a in (found if type(found) is list else [found])]
        if may_be_tracked and mode.grad_enabled:
            tape.note(primitive, operands, attributes, results)
        return results
    results = [Tensor._new(Storage(found, device, may_alias), plan.results[0])]
    if may_be_tracked and mode.grad_enabled:
        tape.note(primitive, operands, attributes, results, plan)
    return results


def _record(
    recorder: Recorder,
    primitive: Primitive,
    operands: Sequence[Tensor],
    attributes: Attributes,
    device: Device | None,
) -> list[Tensor]:
    attributes = recorder.plain_attributes(attributes) if attributes else attributes
    try:
        device = device or common_device(operands)
        values = recorder.record(primitive, [*map(recorder.read, operands)], attributes, device)
    except _MISTAKES as error:
        raise locate(error, user_line()) from None
    for value in values if primitive.family != "view" else ():
        _require_possible(value.type)
    results = [Tensor._new(recorder.new_storage(value, device), value.type) for value in values]
    if mode.grad_enabled and any(not x._stop_gradient or x._view is not None for x in operands):
        tape.note(primitive, operands, attributes, results)
    return results


def _require_possible(type: TensorType) -> None:
    # Eager mode fails to allocate it. A graph might instead compile, or compute, for ever.
    known = [size for size in type.shape if isinstance(size, int)]
    if math.prod(known) * type.dtype.itemsize > MOST_BYTES:
        message = f"A tensor of type {type} would take over a terabyte. Check its shape."
        raise locate(MemoryError(message), user_line())


def common_device(operands: Sequence[Tensor]) -> Device:
    """Return the one device that `operands` are on."""
    device = operands[0]._storage.device
    for operand in operands:
        if operand._storage.device is not device:
            raise ValueError(
                f"One operand is on {device} and another on {operand._storage.device}. "
                "Move one with .to(), .cuda() or .cpu()."
            )
    return device


def from_array(array: Array, device: Device, *, shared: bool = False) -> Tensor:
    """Return a tensor that takes over `array`; `shared` if something else still holds it."""
    result_type = TensorType(array.shape, dtypes.as_dtype(array.dtype))
    return Tensor._new(Storage(array, device, shared), result_type)
