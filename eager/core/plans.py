"""What eager mode works out once for each use of a primitive on operands of given types."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from oarlock.executor.devices import Array, Device
from oarlock.executor.interpreter import Interpreter
from oarlock.executor.reference import ReferenceKernel, bind_kernel
from oarlock.ir import primitives as p
from oarlock.ir.graph import Attributes, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import infer

__tracer_trusts__ = True

PLANS_KEPT = 8192

# Takes the result's gradient and what the tape kept, and gives each operand's gradient or None.
BackwardKernel = Callable[[Array, Sequence[Array]], list[Array]]


class Plan:
    """The checked types and the bound kernel of an operation, and the kernels of its gradient."""

    __slots__ = ("results", "types", "kernel", "backward")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[TensorType],
        attributes: Attributes,
        device: Device,
    ) -> None:
        self.results = infer(primitive, operands, attributes)
        self.types = [*operands, *self.results]
        if primitive is p.composite:
            body = Interpreter(attributes["body"], device)
            self.kernel: ReferenceKernel = lambda *arrays: body(arrays)
        else:
            self.kernel = bind_kernel(primitive, operands, attributes, self.results, device)
        # By which operands need a gradient. None marks a case that has come up only once.
        self.backward: dict[tuple[bool, ...], BackwardKernel | None] = {}


_plans: dict[Hashable, Plan] = {}
# Takes (primitive, device, *types), and finds an operation without attributes if it was planned.
known_plan = _plans.get


def plan_for(
    primitive: Primitive, operands: Sequence[TensorType], attributes: Attributes, device: Device
) -> Plan:
    """Return the plan of an operation from a bounded cache, or raise what its shape rule raises."""
    key: tuple[object, ...]
    if attributes:
        key = (primitive, device, *operands, *attributes.items(), type(attributes.get("value")))
    else:
        key = (primitive, device, *operands)
    plan = _plans.get(key)
    if plan is None:
        plan = Plan(primitive, operands, attributes, device)
        # Not a literal, which it would keep alive; nor a float zero, which equals -0.0.
        value = attributes.get("value")
        is_lasting = "literal" not in attributes and "new_sizes" not in attributes
        if is_lasting and (type(value) is int or value != 0):
            if len(_plans) >= PLANS_KEPT:
                _plans.clear()
            _plans[key] = plan
    return plan


def forget_plans() -> None:
    """Have kernels bound anew, because a setting that they depend on has changed."""
    for plan in list(_plans.values()):
        plan.backward.clear()  # A tape may still hold the plan.
    _plans.clear()
