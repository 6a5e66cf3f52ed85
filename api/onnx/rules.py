"""The ONNX form of each primitive that has one, but for those in `reductions`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock.eager.nn_ops.arguments import Pairs
from oarlock.executor.reference.elementwise import as_scalar
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType, bool_, float64, int32, int64
from oarlock.ir.graph import Literal, Node, TensorType
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Dim, Shape, Size, is_known, numel
from oarlock.onnx.builder import Builder

Ints = tuple[int, ...]
_Rule = TypeVar("_Rule", bound=Callable[..., str])

RULES: dict[Primitive, Callable[..., str]] = {}


def rule(*primitives: Primitive) -> Callable[[_Rule], _Rule]:
    """Register ``rule(builder, node, *operands, **attributes)``, which gives the result's name."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def operand_type(node: Node, position: int = 0) -> TensorType:
    """Return the type of an operand."""
    return node.inputs[position].type


def result_shape(node: Node) -> Shape:
    """Return the shape of the only result."""
    return node.outputs[0].type.shape


@rule(p.constant)
def _constant(op: Builder, _: Node, *, literal: Literal) -> str:
    return op.array(literal.array)


@rule(p.full)
def _full(op: Builder, _: Node, *, shape: Shape, value: complex | Dim, dtype: DType) -> str:
    if isinstance(value, Dim):
        number = op.cast(op.scalar(value), dtype)
    else:
        number = op.number(as_scalar(value, dtype), dtype)
    return op("Expand", number, op.sizes(shape)) if shape else number


@rule(p.iota)
def _iota(op: Builder, _: Node, *, size: Size) -> str:
    return op.range(0, size)


_OPERATORS = {
    **{p.negative: "Neg", p.absolute: "Abs", p.sign: "Sign", p.exp: "Exp", p.log: "Log"},
    **{p.sqrt: "Sqrt", p.sin: "Sin", p.cos: "Cos", p.tanh: "Tanh"},
    **{p.erf: "Erf", p.floor: "Floor", p.rint: "Round", p.add: "Add", p.subtract: "Sub"},
    **{p.multiply: "Mul", p.divide: "Div", p.maximum: "Max", p.minimum: "Min"},
    **{p.invert: "BitwiseNot", p.bitwise_and: "BitwiseAnd", p.bitwise_or: "BitwiseOr"},
    **{p.bitwise_xor: "BitwiseXor", p.equal: "Equal", p.less: "Less"},
    **{p.less_equal: "LessOrEqual", p.matmul: "MatMul"},
}
_LOGICAL_OPERATORS = {
    **dict.fromkeys([p.add, p.maximum, p.bitwise_or], "Or"),
    **dict.fromkeys([p.multiply, p.minimum, p.bitwise_and], "And"),
    **{p.invert: "Not", p.bitwise_xor: "Xor", p.equal: "Equal"},
}


@rule(*_OPERATORS)
def _operator(op: Builder, node: Node, *operands: str) -> str:
    if operand_type(node).dtype is not bool_:
        return op(_OPERATORS[node.primitive], *operands)
    if node.primitive in _LOGICAL_OPERATORS:
        return op(_LOGICAL_OPERATORS[node.primitive], *operands)
    return op(_OPERATORS[node.primitive], *(op.cast(x, int32) for x in operands))


@rule(p.not_equal)
def _not_equal(op: Builder, _: Node, x: str, y: str) -> str:
    return op("Not", op("Equal", x, y))


@rule(p.sigmoid)
def _sigmoid(op: Builder, node: Node, x: str) -> str:
    # Runtimes approximate the operator Sigmoid with no regard for its lower tail.
    one = op.number(1, operand_type(node).dtype)
    return op("Div", one, op("Add", one, op("Exp", op("Neg", x))))


@rule(p.power)
def _power(op: Builder, node: Node, x: str, y: str) -> str:
    dtype = operand_type(node).dtype
    if dtype.kind != "int":
        return op("Pow", x, y)
    # By squaring, because runtimes take powers of integers in floating point.
    zero, one = op.number(0, dtype), op.number(1, dtype)
    vanishes = op("And", op("Less", y, zero), op("Not", op("Equal", op("Abs", x), one)))
    result = op.cast(op("Not", vanishes), dtype)
    for bit in range(8 * dtype.itemsize - 1):
        is_clear = op("Equal", op("BitwiseAnd", y, op.number(1 << bit, dtype)), zero)
        result, x = op("Where", is_clear, result, op("Mul", result, x)), op("Mul", x, x)
    return result


@rule(p.expm1)
def _expm1(op: Builder, node: Node, x: str) -> str:
    # Unlike exp(x) - 1, this keeps its digits near 0.
    half, one = (op.number(number, operand_type(node).dtype) for number in (0.5, 1))
    return op("Mul", op("Tanh", op("Mul", x, half)), op("Add", op("Exp", x), one))


@rule(p.log1p)
def _log1p(op: Builder, node: Node, x: str) -> str:
    one, infinity = (op.number(number, operand_type(node).dtype) for number in (1, float("inf")))
    rounded = op("Add", x, one)
    # The quotient undoes the rounding of 1 + x.
    result = op("Mul", op("Log", rounded), op("Div", x, op("Sub", rounded, one)))
    return op("Where", op("Or", op("Equal", rounded, one), op("Equal", x, infinity)), x, result)


@rule(p.atan2)
def _atan2(op: Builder, node: Node, y: str, x: str) -> str:
    zero, one, pi = (op.number(number, operand_type(node).dtype) for number in (0, 1, math.pi))

    def has_sign_bit(z: str) -> str:
        return op("Or", op("Less", z, zero), op("Less", op("Div", one, z), zero))

    # Equal sizes come first, because 0 / 0 and infinity / infinity are NaN.
    rise, run = op("Abs", y), op("Abs", x)
    angle = op("Atan", op("Where", op("Equal", rise, run), op("Sign", rise), op("Div", rise, run)))
    angle = op("Where", has_sign_bit(x), op("Sub", pi, angle), angle)
    return op("Where", has_sign_bit(y), op("Neg", angle), angle)


@rule(p.remainder)
def _remainder(op: Builder, node: Node, x: str, y: str) -> str:
    dtype = operand_type(node).dtype
    if dtype.kind == "int":
        return op("Mod", x, op.nonzero_divisor(y, dtype)[0])
    rest, is_opposite = _truncated_remainder(op, x, y, dtype)
    return op("Where", is_opposite, op("Add", rest, y), rest)


def _truncated_remainder(op: Builder, x: str, y: str, dtype: DType) -> tuple[str, str]:
    """Return the remainder that has the sign of `x`, and where `y` has the other sign."""
    rest = op("Mod", x, y, fmod=1)
    return rest, op("Less", op("Mul", rest, op("Sign", y)), op.number(0, dtype))


@rule(p.floor_divide)
def _floor_divide(op: Builder, node: Node, x: str, y: str) -> str:
    dtype = operand_type(node).dtype
    if dtype.kind == "int":
        return op.floor_divide(x, y, dtype)
    rest, is_opposite = _truncated_remainder(op, x, y, dtype)
    quotient = op("Sub", op("Round", op("Div", op("Sub", x, rest), y)), op.cast(is_opposite, dtype))
    return op("Where", op("Equal", y, op.number(0, dtype)), op("Div", x, y), quotient)


@rule(p.cast)
def _cast(op: Builder, node: Node, x: str, *, dtype: DType) -> str:
    if operand_type(node).dtype.kind == "float" and dtype.kind == "int":
        # ONNX leaves open what becomes of a number that does not fit.
        x, limit = op.cast(x, float64), op.number(2.0**63, float64)
        fits = op("Less", op("Abs", x), limit)
        whole = op.cast(op("Where", fits, x, op.number(0, float64)), int64)
        whole = op("Where", op("LessOrEqual", x, op("Neg", limit)), op.number(-(2**63)), whole)
        x = op("Where", op("LessOrEqual", limit, x), op.number(2**63 - 1), whole)
    return op.cast(x, dtype)


@rule(p.stop_gradient)
def _stop_gradient(op: Builder, node: Node, x: str) -> str:
    return x


@rule(p.where)
def _where(op: Builder, node: Node, test: str, x: str, y: str) -> str:
    if operand_type(node, 1).dtype is bool_:
        return op("Or", op("And", test, x), op("And", op("Not", test), y))
    return op("Where", test, x, y)


@rule(p.check)
def _check(op: Builder, node: Node, x: str, ok: str, *, error: type, message: str) -> str:
    x = (
        x
        if operand_type(node).shape == result_shape(node)
        else op("Expand", x, op.sizes(result_shape(node)))
    )
    return op.require(x, ok, message)


@rule(p.checked_index)
def _checked_index(
    op: Builder, _: Node, index: str, *, size: Size, wrap: bool, error: type, what: str
) -> str:
    index, zero, end = op.cast(index, int64), op.number(0), op.scalar(size)
    if wrap:
        index = op("Where", op("Less", index, zero), op("Add", index, end), index)
    ok = op("And", op("LessOrEqual", zero, index), op("Less", index, end))
    return op.require(index, ok, f"The {what} is out of range.")


@rule(p.reshape)
def _reshape(op: Builder, _: Node, x: str, *, shape: Shape) -> str:
    return op.reshape(x, shape)


@rule(p.transpose)
def _transpose(op: Builder, _: Node, x: str, *, axes: Ints) -> str:
    return op("Transpose", x, perm=list(axes)) if axes else x


@rule(p.broadcast)
def _broadcast(op: Builder, _: Node, x: str, *, shape: Shape) -> str:
    return op("Expand", x, op.sizes(shape))


@rule(p.concat)
def _concat(op: Builder, _: Node, *parts: str, axis: int) -> str:
    return op("Concat", *parts, axis=axis)


@rule(p.slice_)
def _slice(op: Builder, node: Node, x: str, *, starts: Shape, steps: Ints, shape: Shape) -> str:
    for axis, (size, start, step, count) in enumerate(
        zip(operand_type(node).shape, starts, steps, shape)
    ):
        if step > 0 and is_known((size, start, count)) and count != size:
            bounds = (op.number([n]) for n in (start, start + count * step, axis, step))
            x = op("Slice", x, *bounds)
        elif step < 0:
            # onnxruntime turns a Gather of a Range into a Slice, which misreads an end of -1.
            x = op("Gather", x, op("Sub", op.scalar(start), op.range(0, count, -step)), axis=axis)
        elif (start, step, count) != (0, 1, size):
            x = op("Gather", x, op.range(start, count, step), axis=axis)
    return x


def _scatter_through(
    op: Builder, shape: Shape, x: str, updates: str, select: Callable[[str], str], combine: str
) -> str:
    """Combine `updates` into the elements of `x` that `select` would read."""
    places = select(op.reshape(op.range(0, numel(shape)), shape))
    x, places, updates = map(op.flatten, (x, places, updates))
    if combine != "set":
        reduction = {"distinct": "none", "multiply": "mul"}.get(combine, combine)
        return op.reshape(op("ScatterElements", x, places, updates, reduction=reduction), shape)
    # The operator lets any writer of a repeated index win, so find the last one.
    both, count = op("Concat", x, updates, axis=0), op.scalar(numel(shape))
    writers = op("Range", count, op("Size", both), op.number(1))
    last = op("ScatterElements", op.range(0, numel(shape)), places, writers, reduction="max")
    return op.reshape(op("Gather", both, last), shape)


@rule(p.update_slice)
def _update_slice(op: Builder, node: Node, x: str, value: str, **place: Any) -> str:
    select = functools.partial(_slice, op, node, shape=operand_type(node, 1).shape, **place)
    return _scatter_through(op, result_shape(node), x, value, select, "distinct")


@rule(p.windows)
def _windows(op: Builder, node: Node, x: str, *, window: Shape, **steps: Ints) -> str:
    return _gather_windows(op, x, result_shape(node), **steps)


def _gather_windows(op: Builder, x: str, shape: Shape, *, strides: Ints, dilations: Ints) -> str:
    count = len(strides)
    lead = len(shape) - 2 * count
    for axis in reversed(range(count)):
        firsts = op.range(0, shape[lead + axis], strides[axis])
        offsets = op.range(0, shape[lead + count + axis], dilations[axis])
        places = op("Add", op("Unsqueeze", firsts, op.number([1])), offsets)
        x = op("Gather", x, places, axis=lead + axis)
    order = [*range(lead), *range(lead, len(shape), 2), *range(lead + 1, len(shape), 2)]
    return op("Transpose", x, perm=order)


@rule(p.overlap_add)
def _overlap_add(op: Builder, node: Node, x: str, *, shape: Shape, **steps: Any) -> str:
    zeros = _full(op, node, shape=shape, value=0, dtype=operand_type(node).dtype)
    select = functools.partial(_gather_windows, op, shape=operand_type(node).shape, **steps)
    return _scatter_through(op, shape, zeros, x, select, "add")


@rule(p.gather)
def _gather(op: Builder, node: Node, x: str, *indices: str) -> str:
    if len(indices) < 2:
        return op("Gather", x, *indices) if indices else x
    selected = (
        operand_type(node, 1) if node.primitive is p.scatter else node.outputs[0].type
    ).shape
    common = op.sizes(selected[: len(selected) - len(operand_type(node).shape) + len(indices)])
    columns = [op("Unsqueeze", op("Expand", index, common), op.number([-1])) for index in indices]
    return op("GatherND", x, op("Concat", *columns, axis=-1))


@rule(p.scatter)
def _scatter(op: Builder, node: Node, x: str, updates: str, *indices: str, combine: str) -> str:
    return _scatter_through(
        op,
        result_shape(node),
        x,
        updates,
        lambda places: _gather(op, node, places, *indices),
        combine,
    )


def _pad_sides(op: Builder, x: str, padding: Sequence[tuple[Size, Size]]) -> str:
    lows, highs = zip(*padding)
    return op("Pad", x, op.sizes((0, 0, *lows, 0, 0, *highs)))


@rule(p.conv)
def _conv(
    op: Builder, _: Node, x: str, w: str, *, padding: Pairs, groups: int, **steps: Ints
) -> str:
    pads = [size for side in zip(*padding) for size in side]
    if is_known(pads):
        return op("Conv", x, w, pads=pads, group=groups, **steps)
    return op("Conv", _pad_sides(op, x, padding), w, group=groups, **steps)


@rule(p.conv_input_gradient)
def _conv_transpose(
    op: Builder,
    node: Node,
    y: str,
    w: str,
    *,
    shape: Shape,
    padding: Pairs,
    groups: int,
    **steps: Ints,
) -> str:
    geometry = zip(
        operand_type(node).shape[2:],
        operand_type(node, 1).shape[2:],
        steps["strides"],
        steps["dilations"],
    )
    reached = [(count - 1) * s + (window - 1) * d + 1 for count, window, s, d in geometry]
    # Negative padding crops.
    sides = [(-low, size + low - end) for size, (low, _), end in zip(shape[2:], padding, reached)]
    return _pad_sides(op, op("ConvTranspose", y, w, group=groups, **steps), sides)


@rule(p.nonzero)
def _nonzero(op: Builder, _: Node, mask: str, *, new_sizes: Shape) -> str:
    return op("Squeeze", op("NonZero", mask), op.number([0]))


@rule(p.read_size)
def _read_size(op: Builder, node: Node, x: str, *, new_sizes: Shape) -> str:
    op.define_size(min(node.new_symbols), x)
    return x
