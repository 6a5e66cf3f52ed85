"""The types that each primitive gives, and the mistakes that types alone reveal.

A rule accepts an unknown size wherever some number would do, and runs again once it is known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.dtypes import DType
from oarlock.ir.errors import SourceLine
from oarlock.ir.graph import Attributes, Graph, Literal, Node, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import (
    Dim,
    Shape,
    Size,
    active,
    differ,
    is_decidable,
    is_repeated,
    numel,
    shapes_differ,
    show_shape,
    size_broadcast,
)

Rule = Callable[..., TensorType | list[TensorType]]
_R = TypeVar("_R", bound=Rule)

SHAPE_RULES: dict[Primitive, Rule] = {}


def shape_rule(*primitives: Primitive) -> Callable[[_R], _R]:
    """Register ``rule(primitive, *types, **attributes)``, which gives a type or a list of them."""

    def register(rule: _R) -> _R:
        SHAPE_RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


def infer(
    primitive: Primitive, types: Sequence[TensorType], attributes: Attributes
) -> list[TensorType]:
    """Return the types of a primitive's results, or raise if it does not take these operands."""
    if active.assumptions is not None and not active.assumptions.guards_shape_rules:
        # A trace needs no guard for what a rule checks, since it is checked again before a run.
        with assuming(None):
            return infer(primitive, types, attributes)
    result = SHAPE_RULES[primitive](primitive, *types, **attributes)
    results = result if isinstance(result, list) else [result]
    for shape, _ in results:
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise ValueError(f"A shape cannot hold a negative size, but got {list(shape)}.")
    return results


def make_node(
    primitive: Primitive,
    inputs: Sequence[Value],
    attributes: Attributes,
    line: SourceLine | None = None,
) -> Node:
    """Return a checked node with new output values."""
    types = infer(primitive, [value.type for value in inputs], attributes)
    return Node(primitive, tuple(inputs), attributes, tuple(map(Value, types)), line)


def broadcast_shapes(*shapes: Shape, what: object = "this operation") -> Shape:
    """Return the shape that `shapes` broadcast to."""
    rank = max(map(len, shapes), default=0)
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            other = result[axis]
            if not (is_repeated(size, other) or is_repeated(other, size)) and differ(size, other):
                raise ValueError(
                    f"The shapes {' and '.join(map(show_shape, shapes))} do not broadcast in "
                    f"{what}. Counted from the right, sizes must be equal or 1."
                )
            result[axis] = size_broadcast(result[axis], size)
    return tuple(result)


def common_dtype(primitive: Primitive, *types: TensorType) -> DType:
    """Return the one dtype of `types`, which must be of a kind that the primitive takes."""
    dtype = types[0].dtype
    if any(other.dtype is not dtype for other in types):
        names = " and ".join(other.dtype.name for other in types)
        raise ValueError(
            f"{primitive} needs operands of one dtype, but got {names}. Convert one with astype()."
        )
    if primitive.kinds and dtype.kind not in primitive.kinds:
        raise TypeError(
            f"{primitive} takes {' or '.join(primitive.kinds)} tensors, but got {dtype.name}. "
            "Convert it with astype()."
        )
    return dtype


def _require(primitive: Primitive, operand: TensorType, dtype: DType, role: str) -> None:
    if operand.dtype is not dtype:
        raise TypeError(
            f"The {role} of {primitive} must be {dtype.name}, not {operand.dtype.name}."
        )


@shape_rule(p.constant)
def _constant(_: Primitive, *, literal: Literal) -> TensorType:
    return TensorType(literal.array.shape, dtypes.as_dtype(literal.array.dtype))


@shape_rule(p.full)
def _full(_: Primitive, *, shape: Shape, value: complex | Dim, dtype: DType) -> TensorType:
    return TensorType(shape, dtype)


@shape_rule(p.iota)
def _iota(_: Primitive, *, size: Size) -> TensorType:
    return TensorType((size,), dtypes.int64)


# The rules below replace this one for the few primitives that need more.
@shape_rule(*(primitive for primitive in p.ALL.values() if primitive.family == "elementwise"))
def _elementwise(primitive: Primitive, *types: TensorType) -> TensorType:
    dtype = common_dtype(primitive, *types)
    if primitive in (p.equal, p.not_equal, p.less, p.less_equal):
        dtype = dtypes.bool_
    elif primitive is p.absolute:
        dtype = dtypes.real_dtype(dtype)
    return TensorType(broadcast_shapes(*(x.shape for x in types), what=primitive), dtype)


@shape_rule(p.cast)
def _cast(_: Primitive, x: TensorType, *, dtype: DType) -> TensorType:
    return TensorType(x.shape, dtype)


@shape_rule(p.random_bits)
def _random_bits(primitive: Primitive, counter: TensorType) -> TensorType:
    _require(primitive, counter, dtypes.int64, "counter")
    return counter


@shape_rule(p.where)
def _where(primitive: Primitive, test: TensorType, x: TensorType, y: TensorType) -> TensorType:
    _require(primitive, test, dtypes.bool_, "condition")
    shape = broadcast_shapes(test.shape, x.shape, y.shape, what=primitive)
    return TensorType(shape, common_dtype(primitive, x, y))


@shape_rule(p.check)
def _check(primitive: Primitive, x: TensorType, ok: TensorType, **_: object) -> TensorType:
    _require(primitive, ok, dtypes.bool_, "condition")
    return TensorType(broadcast_shapes(x.shape, ok.shape, what=primitive), x.dtype)


@shape_rule(p.checked_index)
def _checked_index(_: Primitive, index: TensorType, *, what: str, **__: object) -> TensorType:
    if index.dtype.kind != "int":
        raise TypeError(
            f"The {what} must be an integer tensor, but is {index.dtype.name}. "
            "Convert it with astype('int64')."
        )
    return TensorType(index.shape, dtypes.int64)


@shape_rule(p.reduce_sum, p.reduce_prod, p.reduce_max, p.reduce_min, p.argmax, p.argmin)
def _reduction(
    primitive: Primitive, x: TensorType, *, axes: tuple[int, ...], keepdim: bool
) -> TensorType:
    has_identity = primitive in (p.reduce_sum, p.reduce_prod)
    common_dtype(primitive, x)
    if not has_identity and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"{primitive} has no result over an empty axis, and the shape is {show_shape(x.shape)}."
        )
    shape = tuple(
        1 if axis in axes else size
        for axis, size in enumerate(x.shape)
        if keepdim or axis not in axes
    )
    return TensorType(shape, dtypes.int64 if primitive in (p.argmax, p.argmin) else x.dtype)


@shape_rule(p.sum_to)
def _sum_to(primitive: Primitive, x: TensorType, *, shape: Shape) -> TensorType:
    _broadcast(primitive, TensorType(shape, x.dtype), shape=x.shape)
    return TensorType(shape, x.dtype)


@shape_rule(p.cumsum, p.cumprod)
def _cumulative(primitive: Primitive, x: TensorType, *, axis: int) -> TensorType:
    common_dtype(primitive, x)
    return x


@shape_rule(p.stop_gradient)
def _stop_gradient(_: Primitive, x: TensorType) -> TensorType:
    return x


@shape_rule(p.reshape)
def _reshape(_: Primitive, x: TensorType, *, shape: Shape) -> TensorType:
    if differ(numel(x.shape), numel(shape)):
        raise ValueError(
            f"Cannot reshape {show_shape(x.shape)} ({numel(x.shape)} elements) to "
            f"{show_shape(shape)} ({numel(shape)} elements). The counts must be equal."
        )
    return TensorType(shape, x.dtype)


@shape_rule(p.transpose)
def _transpose(_: Primitive, x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
    if sorted(axes) != list(range(len(x.shape))):
        raise ValueError(
            f"{list(axes)} is no order of the axes of shape {show_shape(x.shape)}. "
            "Name each axis once."
        )
    return TensorType(tuple(x.shape[axis] for axis in axes), x.dtype)


@shape_rule(p.broadcast)
def _broadcast(_: Primitive, x: TensorType, *, shape: Shape) -> TensorType:
    pairs = zip(reversed(x.shape), reversed(shape))
    if len(x.shape) > len(shape) or any(
        not is_repeated(size, to) and differ(size, to) and differ(size, 1) for size, to in pairs
    ):
        raise ValueError(
            f"Cannot broadcast {show_shape(x.shape)} to {show_shape(shape)}. "
            "Counted from the right, each size must stay or be 1."
        )
    return TensorType(shape, x.dtype)


@shape_rule(p.slice_)
def _slice(
    _: Primitive, x: TensorType, *, starts: Shape, steps: tuple[int, ...], shape: Shape
) -> TensorType:
    for axis, (size, start, step, count) in enumerate(
        zip(x.shape, starts, steps, shape, strict=True)
    ):
        if is_decidable(size, start, count) and count > 0:
            for position in (start, start + (count - 1) * step):
                if not 0 <= position < size:
                    raise IndexError(
                        f"Index {position} is out of range for axis {axis}, which has size {size}."
                    )
    return TensorType(shape, x.dtype)


@shape_rule(p.update_slice)
def _update_slice(
    primitive: Primitive, x: TensorType, value: TensorType, *, starts: Shape, steps: tuple[int, ...]
) -> TensorType:
    common_dtype(primitive, x, value)
    _slice(primitive, x, starts=starts, steps=steps, shape=value.shape)
    return x


@shape_rule(p.concat)
def _concat(primitive: Primitive, *parts: TensorType, axis: int) -> TensorType:
    shape = list(parts[0].shape)
    for part in parts[1:]:
        sizes = list(part.shape)
        if len(sizes) != len(shape) or any(
            differ(a, b) for i, (a, b) in enumerate(zip(shape, sizes)) if i != axis
        ):
            raise ValueError(
                f"Cannot join shapes {show_shape(parts[0].shape)} and {show_shape(sizes)} along "
                f"axis {axis}. All other sizes must be equal."
            )
        total = shape[axis] + sizes[axis]
        shape = [a if isinstance(a, int) or isinstance(b, Dim) else b for a, b in zip(shape, sizes)]
        shape[axis] = total
    return TensorType(tuple(shape), common_dtype(primitive, *parts))


def _positions(sizes: Shape, window: Shape, strides: Shape, dilations: Shape) -> Shape:
    slack = [size - (w - 1) * d - 1 for size, w, d in zip(sizes, window, dilations, strict=True)]
    if any(isinstance(n, int) and n < 1 for n in (*window, *strides, *dilations)):
        raise ValueError("Window sizes, strides and dilations must be at least 1.")
    if any(is_decidable(n) and n < 0 for n in slack):
        raise ValueError(
            f"A window of {show_shape(window)} with dilation {list(dilations)} does not fit in "
            f"{show_shape(sizes)}. Use a smaller window, or more padding."
        )
    return tuple(n // stride + 1 for n, stride in zip(slack, strides, strict=True))


@shape_rule(p.windows)
def _windows(
    _: Primitive, x: TensorType, *, window: Shape, strides: Shape, dilations: Shape
) -> TensorType:
    lead = len(x.shape) - len(window)
    positions = _positions(x.shape[lead:], window, strides, dilations)
    return TensorType(x.shape[:lead] + positions + window, x.dtype)


@shape_rule(p.overlap_add)
def _overlap_add(
    primitive: Primitive, x: TensorType, *, shape: Shape, **steps: Shape
) -> TensorType:
    result = TensorType(shape, x.dtype)
    expected = _windows(primitive, result, window=x.shape[len(shape) :], **steps).shape
    if shapes_differ(x.shape, expected):
        raise ValueError(
            f"Windows of {show_shape(shape)} have shape {show_shape(expected)}, "
            f"not {show_shape(x.shape)}."
        )
    return result


@shape_rule(p.gather)
def _gather(primitive: Primitive, x: TensorType, *indices: TensorType) -> TensorType:
    if len(indices) > len(x.shape):
        raise IndexError(f"{len(indices)} indices are too many for shape {show_shape(x.shape)}.")
    for index in indices:
        _require(primitive, index, dtypes.int64, "index")
    shape = broadcast_shapes(*(index.shape for index in indices), what="an index")
    return TensorType(shape + x.shape[len(indices) :], x.dtype)


@shape_rule(p.scatter)
def _scatter(
    primitive: Primitive, x: TensorType, updates: TensorType, *indices: TensorType, combine: str
) -> TensorType:
    common_dtype(primitive, x, updates)
    expected = _gather(primitive, x, *indices).shape
    if shapes_differ(updates.shape, expected):
        raise ValueError(
            f"Updates has wrong shape: the index selects {show_shape(expected)}, "
            f"but the updates are {show_shape(updates.shape)}."
        )
    return x


@shape_rule(p.matmul)
def _matmul(primitive: Primitive, x: TensorType, y: TensorType) -> TensorType:
    dtype = common_dtype(primitive, x, y)
    if differ(x.shape[-1], y.shape[-2]):
        raise ValueError(
            f"Cannot multiply matrices of shapes {show_shape(x.shape)} and {show_shape(y.shape)}: "
            f"the first has {x.shape[-1]} columns, so the second needs {x.shape[-1]} rows, "
            f"not {y.shape[-2]}."
        )
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2], what="the batch axes of matmul")
    return TensorType((*batch, x.shape[-2], y.shape[-1]), dtype)


@shape_rule(p.conv)
def _conv(
    primitive: Primitive,
    x: TensorType,
    w: TensorType,
    *,
    strides: Shape,
    padding: tuple[tuple[Size, Size], ...],
    dilations: Shape,
    groups: int,
) -> TensorType:
    dtype = common_dtype(primitive, x, w)
    if (
        not len(x.shape) == len(w.shape) == len(strides) + 2
        or differ(x.shape[1], w.shape[1] * groups)
        or differ(w.shape[0] % groups, 0)
    ):
        raise ValueError(
            f"An input of shape {show_shape(x.shape)} does not fit a weight of shape "
            f"{show_shape(w.shape)} in {groups} group(s). The input must be [batch, channels, ...] "
            f"and the weight [outputs, channels / groups, ...], both of rank {len(strides) + 2}."
        )
    padded = tuple(size + low + high for size, (low, high) in zip(x.shape[2:], padding))
    positions = _positions(padded, w.shape[2:], strides, dilations)
    return TensorType((x.shape[0], w.shape[0], *positions), dtype)


@shape_rule(p.conv_input_gradient, p.conv_weight_gradient)
def _conv_gradient(
    primitive: Primitive, a: TensorType, b: TensorType, *, shape: Shape, **geometry: Any
) -> TensorType:
    result = TensorType(shape, common_dtype(primitive, a, b))
    x, w, y = (result, b, a) if primitive is p.conv_input_gradient else (a, result, b)
    expected = _conv(primitive, x, w, **geometry).shape
    if shapes_differ(y.shape, expected):
        raise ValueError(
            f"{primitive} needs an operand of shape {show_shape(expected)}, "
            f"not {show_shape(y.shape)}."
        )
    return result


@shape_rule(p.argsort)
def _argsort(primitive: Primitive, x: TensorType, *, axis: int, descending: bool) -> TensorType:
    common_dtype(primitive, x)
    return TensorType(x.shape, dtypes.int64)


@shape_rule(p.collective)
def _collective(
    _: Primitive, x: TensorType, ticket: TensorType, *, kind: str, ranks: int, **__: object
) -> list[TensorType]:
    return [TensorType((ranks, *x.shape), x.dtype) if kind == "gather" else x, ticket]


@shape_rule(p.nonzero)
def _nonzero(primitive: Primitive, mask: TensorType, *, new_sizes: Shape) -> TensorType:
    _require(primitive, mask, dtypes.bool_, "mask")
    return TensorType(new_sizes, dtypes.int64)


@shape_rule(p.read_size)
def _read_size(primitive: Primitive, x: TensorType, *, new_sizes: Shape) -> TensorType:
    _require(primitive, x, dtypes.int64, "size")
    return x


def _require_types(what: str, given: Sequence[TensorType], values: Sequence[Value]) -> None:
    for got, value in zip(given, values, strict=True):
        if got.dtype is not value.type.dtype or shapes_differ(got.shape, value.type.shape):
            raise ValueError(f"{what} must be {value.type}, but is {got}.")


_FLAG = Value(TensorType((), dtypes.bool_))


@shape_rule(p.cond)
def _cond(
    _: Primitive,
    test: TensorType,
    *operands: TensorType,
    if_false: Graph,
    if_true: Graph,
    shapes: tuple[Shape, ...],
    new_sizes: Shape,
) -> list[TensorType]:
    _require_types("The condition", [test], [_FLAG])
    results = [TensorType(s, value.type.dtype) for s, value in zip(shapes, if_false.outputs)]
    for branch in (if_false, if_true):
        _require_types("An operand of a branch", operands, branch.inputs)
        _require_types("A result of a branch", results, branch.outputs)
    return results


@shape_rule(p.while_)
def _while(
    primitive: Primitive, *operands: TensorType, body: Graph, **growth: object
) -> list[TensorType]:
    carried = [value.type for value in body.outputs]
    _require_types("The condition", operands[:1], [_FLAG])
    _require_types("An operand of the loop", operands, body.inputs)
    if not growth["new_sizes"]:
        _require_types("A loop variable after one trip", carried, body.inputs[: len(carried)])
    elif [x.dtype for x in carried] != [x.dtype for x in operands[: len(carried)]]:
        raise ValueError("A loop variable must keep its dtype.")
    return subgraph_inputs(primitive, operands, growth)[: len(carried)]


def subgraph_inputs(
    primitive: Primitive, operands: Sequence[TensorType], attributes: Attributes
) -> list[TensorType]:
    """Return the types that a node gives to its subgraphs."""
    types = list(operands[primitive.operand_count :])
    if primitive is p.scan:
        rows = slice(attributes["carried"], attributes["carried"] + attributes["sequences"])
        types[rows] = [TensorType(shape[1:], dtype) for shape, dtype in types[rows]]
    elif primitive is p.while_:
        shapes = attributes["shapes"]
        types[: len(shapes)] = [TensorType(shape, x.dtype) for shape, x in zip(shapes, types)]
    return types


@shape_rule(p.scan)
def _scan(
    primitive: Primitive, *operands: TensorType, body: Graph, length: Size, **counts: int
) -> list[TensorType]:
    carried, ends = counts["carried"], [value.type for value in body.outputs]
    sequences = operands[carried : carried + counts["sequences"]]
    if len(operands) < carried + counts["sequences"]:
        raise ValueError(f"{len(operands)} operands are too few for this loop.")
    if any(shapes_differ(x.shape[:1], [length]) for x in sequences):
        raise ValueError(f"The loop makes {length} trips, but its sequences are {list(sequences)}.")
    _require_types(
        "An operand of the loop", subgraph_inputs(primitive, operands, counts), body.inputs
    )
    _require_types("A loop variable after one trip", ends[:carried], body.inputs[:carried])
    return [*operands[:carried], *(TensorType((length, *x.shape), x.dtype) for x in ends[carried:])]


@shape_rule(p.composite)
def _composite(
    _: Primitive, *operands: TensorType, body: Graph, **naming: object
) -> list[TensorType]:
    _require_types("An operand of the operation", operands, body.inputs)
    return [value.type for value in body.outputs]
