"""The one path that every operation takes: compute or record it, and note it on the tape."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from oarlock.eager import tape
from oarlock.eager.modes import defaults, mode
from oarlock.eager.storage import Storage
from oarlock.eager.tensor import Tensor
from oarlock.executor.devices import Array, Device
from oarlock.executor.reference import Kernel, bind_kernel
from oarlock.ir import dtypes
from oarlock.ir import primitives as p
from oarlock.ir.errors import locate, user_line
from oarlock.ir.graph import Attributes, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer

# Their kernels return views of their operands.
_ALIASING = frozenset([p.reshape, p.transpose, p.broadcast, p.slice_, p.windows])
_PLANS_KEPT = 8192
_plans: dict[Hashable, tuple[Kernel, list[TensorType]]] = {}


def apply(primitive: Primitive, *operands: Tensor, **attributes: Any) -> Tensor:
    """Return the result of a primitive that has operands and one result."""
    return apply_many(primitive, operands, attributes)[0]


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
    try:
        recorder = mode.recorder
        if recorder is None:
            results = _compute(primitive, operands, attributes, device)
        else:
            device = device or common_device(operands)
            values = recorder.record(primitive, [*map(recorder.read, operands)], attributes, device)
            results = [Tensor._new(recorder.new_storage(v, device), v.type) for v in values]
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise locate(error, user_line()) from None
    for operand in operands:
        if not operand._stop_gradient or operand._view is not None:
            if mode.grad_enabled:
                tape.note(primitive, operands, attributes, results)
            break
    return results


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


def plan(
    primitive: Primitive, types: Sequence[TensorType], attributes: Attributes, device: Device
) -> tuple[Kernel, list[TensorType]]:
    """Return the bound reference kernel and the result types, from a cache."""
    key: tuple[Any, ...] = (primitive, device, *types)
    if attributes:
        key += (*attributes.items(), type(attributes.get("value")))
    found = _plans.get(key)
    if found is None:
        results = infer(primitive, types, attributes)
        found = bind_kernel(primitive, types, attributes, results, device), results
        # Not a literal, which it would keep alive; nor a float zero, which equals -0.0.
        value = attributes.get("value")
        is_lasting = "literal" not in attributes and "new_sizes" not in attributes
        if is_lasting and (type(value) is int or value != 0):
            if len(_plans) >= _PLANS_KEPT:
                _plans.clear()
            _plans[key] = found
    return found


def forget_plans() -> None:
    """Have kernels bound anew, because a setting that they depend on has changed."""
    _plans.clear()


def _compute(
    primitive: Primitive, operands: Sequence[Tensor], attributes: Attributes, device: Device | None
) -> list[Tensor]:
    # Every eager operation comes through here, so the common case makes few calls.
    may_alias = primitive in _ALIASING
    device = device or operands[0]._storage.device
    arrays, types = [], []
    for x in operands:
        storage = x._storage
        if storage.device is not device:
            common_device(operands)
        if isinstance(storage.data, Value):
            raise recorded_value_error()
        arrays.append(x._share() if may_alias else storage.data if x._view is None else x._read())
        types.append(x._type)
    kernel, result_types = plan(primitive, types, attributes, device)
    results = kernel(*arrays)
    if type(results) is list:
        return [from_array(array, device) for array in results]
    if primitive.family == "sizes":
        return [from_array(results, device)]
    return [Tensor._new(Storage(results, device, may_alias), result_types[0])]


def from_array(array: Array, device: Device, *, shared: bool = False) -> Tensor:
    """Return a tensor that takes over `array`; `shared` if something else still holds it."""
    result_type = TensorType(array.shape, dtypes.as_dtype(array.dtype))
    return Tensor._new(Storage(array, device, shared), result_type)


def recorded_value_error() -> RuntimeError:
    """Return the error for using, in eager mode, a tensor that only stands for a graph's value."""
    return RuntimeError(
        "This tensor is a variable of a static Program, and has no data. "
        "Fetch it with Executor.run(), or call enable_static() to go on building the program."
    )
