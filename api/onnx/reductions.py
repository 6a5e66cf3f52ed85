"""The ONNX form of reductions, scans and sorting, where runtimes differ on NaN and precision."""

from __future__ import annotations

from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType, bool_, float32, float64, int32, int64
from oarlock.ir.graph import Node
from oarlock.ir.sizes import Dim, Shape, Size, numel
from oarlock.onnx.builder import Builder
from oarlock.onnx.rules import Ints, operand_type, result_shape, rule

# A runtime may add in turn, so a float32 sum of more terms than this could drift.
_LONGEST_RUN = 4096


def _total_dtype(dtype: DType, terms: Size) -> DType:
    may_drift = dtype is float32 and (isinstance(terms, Dim) or terms > _LONGEST_RUN)
    return float64 if may_drift else dtype


def _between(op: Builder, x: str, old: DType, new: DType) -> str:
    return x if old is new else op.cast(x, new)


@rule(p.reduce_sum, p.reduce_prod)
def _total(op: Builder, node: Node, x: str, *, axes: Ints, keepdim: bool) -> str:
    shape, dtype = operand_type(node)
    if not axes:
        return x
    if dtype.kind == "int" and node.primitive is p.reduce_sum:
        # ReduceSum may go through floating point. The zero in front serves an empty axis.
        for axis in axes:
            padded = op("Pad", x, op.number([1, 0]), "", op.number([axis]))
            x = op("Gather", op("CumSum", padded, op.number(axis)), op.number([-1]), axis=axis)
        return op.reshape(x, result_shape(node))
    wide = _total_dtype(dtype, numel(shape[axis] for axis in axes))
    wide = float64 if dtype.kind == "int" else wide
    operator = "ReduceSum" if node.primitive is p.reduce_sum else "ReduceProd"
    x = op(operator, _between(op, x, dtype, wide), op.number(axes), keepdims=int(keepdim))
    if dtype.kind == "int":
        is_exact = op("Less", op("Abs", x), op.number(2**53, float64))
        x = op.cast(op.require(x, is_exact, "A product of integers is beyond 2**53."), int64)
    return _between(op, x, wide, dtype)


@rule(p.sum_to)
def _sum_to(op: Builder, node: Node, x: str, *, shape: Shape) -> str:
    wide = operand_type(node).shape
    is_same = op("Equal", op.sizes(wide), op.sizes((1,) * (len(wide) - len(shape)) + shape))
    axes = op.flatten(op("NonZero", op("Not", is_same)))
    total = op("ReduceSum", op.cast(x, float64), axes, noop_with_empty_axes=1)
    return op.reshape(op.cast(total, operand_type(node).dtype), shape)


@rule(p.cumsum)
def _cumsum(op: Builder, node: Node, x: str, *, axis: int) -> str:
    shape, dtype = operand_type(node)
    wide = _total_dtype(dtype, shape[axis])
    return _between(op, op("CumSum", _between(op, x, dtype, wide), op.number(axis)), wide, dtype)


def _ordered(op: Builder, node: Node, x: str) -> str:
    """Return the first operand in a dtype that ONNX can compare."""
    return op.cast(x, int32) if operand_type(node).dtype is bool_ else x


def _nan_flags(op: Builder, x: str) -> str:
    return op.cast(op("IsNaN", x), float32)


@rule(p.reduce_max, p.reduce_min)
def _extreme(op: Builder, node: Node, x: str, *, axes: Ints, keepdim: bool) -> str:
    if not axes:
        return x
    operator = "ReduceMax" if node.primitive is p.reduce_max else "ReduceMin"
    dtype = operand_type(node).dtype
    result = op(operator, _ordered(op, node, x), op.number(axes), keepdims=int(keepdim))
    if dtype.kind != "float":
        return op.cast(result, bool_) if dtype is bool_ else result
    has_nan = op("ReduceMax", _nan_flags(op, x), op.number(axes), keepdims=int(keepdim))
    return op("Where", op.cast(has_nan, bool_), op.number(float("nan"), dtype), result)


@rule(p.argmax, p.argmin)
def _position(op: Builder, node: Node, x: str, *, axes: Ints, keepdim: bool) -> str:
    (shape, dtype), x = operand_type(node), _ordered(op, node, x)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    x = op("Transpose", x, perm=[*kept, *axes]) if shape else x
    rows = op.reshape(x, (*(shape[axis] for axis in kept), numel(shape[axis] for axis in axes)))
    found = op("ArgMax" if node.primitive is p.argmax else "ArgMin", rows, axis=len(kept))
    if dtype.kind == "float":
        flags = _nan_flags(op, rows)
        has_nan = op.cast(op("ReduceMax", flags, op.number([len(kept)])), bool_)
        found = op("Where", has_nan, op("ArgMax", flags, axis=len(kept)), found)
    return op.reshape(found, result_shape(node))


@rule(p.argsort)
def _argsort(op: Builder, node: Node, x: str, *, axis: int, descending: bool) -> str:
    def order(keys: str) -> str:
        operands = [keys, op.sizes([result_shape(node)[axis]])]
        return op.add("TopK", operands, 2, axis=axis, largest=int(descending))[1]

    dtype = operand_type(node).dtype
    if dtype.kind != "float":
        return order(_ordered(op, node, x))
    # TopK is stable, so a second pass moves the NaNs to their end and keeps the rest in order.
    first = order(op("Where", op("IsNaN", x), op.number(0, dtype), x))
    second = order(op("GatherElements", _nan_flags(op, x), first, axis=axis))
    return op("GatherElements", first, second, axis=axis)
