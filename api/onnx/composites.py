"""The composites for which ONNX has an operator. Where none fits, the body is exported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock.eager.nn_ops.arguments import Pairs
from oarlock.eager.nn_ops.pooling import Pool
from oarlock.ir import dtypes
from oarlock.ir.graph import Node
from oarlock.ir.sizes import Shape, Size, is_known
from oarlock.onnx.builder import Builder

Names = list[str] | None
Shapes = list[Shape]
_Rule = TypeVar("_Rule", bound=Callable[..., Names])

NAMED_RULES: dict[str, Callable[..., Names]] = {}


def by_operator(op: Builder, node: Node, operands: list[str]) -> Names:
    """Add the composite as ONNX's own operator and return its results, if one fits."""
    options, rule = dict(node.attributes["options"]), NAMED_RULES.get(node.attributes["name"])
    kinds = {value.type.dtype for value in (*node.inputs, *node.outputs)}
    # Runtimes have few of these operators for other dtypes, and mishandle empty tensors.
    if rule is None or kinds != {dtypes.float32} or any(0 in x.type.shape for x in node.inputs):
        return None
    names = dict(zip(options.pop("operands"), operands, strict=True))
    return rule(op, [value.type.shape for value in node.inputs], **names, **options)


def _rule(function: _Rule) -> _Rule:
    """Register ``rule(builder, the operands' shapes, **the composite's arguments)``."""
    NAMED_RULES[function.__name__.lstrip("_")] = function
    return function


@_rule
def _relu(op: Builder, shapes: Shapes, x: str, **_: object) -> Names:
    return [op("Relu", x)]


@_rule
def _leaky_relu(
    op: Builder, shapes: Shapes, x: str, negative_slope: float | str, **_: object
) -> Names:
    is_number = isinstance(negative_slope, (int, float))
    return [op("LeakyRelu", x, alpha=float(negative_slope))] if is_number else None


@_rule
def _hardswish(op: Builder, shapes: Shapes, x: str, **_: object) -> Names:
    return [op("HardSwish", x)]


@_rule
def _softmax(op: Builder, shapes: Shapes, x: str, axis: object, **_: object) -> Names:
    return [op("Softmax", x, axis=axis)] if shapes[0] and type(axis) is int else None


@_rule
def _log_softmax(op: Builder, shapes: Shapes, x: str, axis: object, **_: object) -> Names:
    return [op("LogSoftmax", x, axis=axis)] if shapes[0] and type(axis) is int else None


@_rule
def _layer_norm(
    op: Builder,
    shapes: Shapes,
    x: str,
    normalized_shape: object,
    epsilon: float | str,
    **affine: Any,
) -> Names:
    rank = len(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else 1
    if not isinstance(epsilon, float) or not rank:
        return None
    one, bias = op.number(1, dtypes.float32), affine["bias"]
    factors = [
        affine["weight"] or op("Expand", one, op.sizes(shapes[0][-rank:])),
        *[bias] * bool(bias),
    ]
    factors = [op.reshape(each, shapes[0][-rank:]) for each in factors] if rank > 1 else factors
    return [op("LayerNormalization", x, *factors, axis=-rank, epsilon=epsilon)]


@_rule
def _batch_norm(
    op: Builder, shapes: Shapes, x: str, epsilon: float | str, data_format: str, **vectors: Any
) -> Names:
    operands = [vectors[name] for name in ("weight", "bias", "mean", "variance")]
    if not (all(operands) and isinstance(epsilon, float) and data_format.startswith("NC")):
        return None
    return [op("BatchNormalization", x, *operands, epsilon=epsilon)]


def _pooling(pool: Pool) -> dict[str, Sequence[Size]] | None:
    pads = [size for side in zip(*pool.padding) for size in side]
    # Runtimes differ on a last window that overhangs, and refuse padding as wide as a window.
    if not is_known(pads) or any(pair != (0, 0) for pair in pool.overhang):
        return None
    if any(pad >= size for pad, size in zip(pads, 2 * pool.window)):
        return None
    return {"kernel_shape": pool.window, "strides": pool.strides, "pads": pads}


@_rule
def _window_maxima(op: Builder, shapes: Shapes, x: str, pool: Pool, **_: object) -> Names:
    geometry = _pooling(pool)
    return None if geometry is None else [op("MaxPool", x, **geometry)]


@_rule
def _window_means(
    op: Builder, shapes: Shapes, x: str, pool: Pool, exclusive: bool, divisor: float | str | None
) -> Names:
    if divisor is not None or (geometry := _pooling(pool)) is None:
        return None
    return [op("AveragePool", x, count_include_pad=int(not exclusive), **geometry)]


@_rule
def _convolution(
    op: Builder, shapes: Shapes, x: str, weight: str, bias: Any, padding: Pairs, **options: Any
) -> Names:
    pads = [size for side in zip(*padding) for size in side]
    if options.pop("extras") is not None:
        return None
    options["group"] = options.pop("groups")
    return [op("Conv", x, weight, *[bias] * bool(bias), pads=pads, **options)]


# ONNX's operator for each kind of cell, and where each of its gates stands among Paddle's.
_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
}


@_rule
def _recurrent_layer(
    op: Builder, shapes: Shapes, kind: str, time_major: bool, is_reverse: bool, **given: Any
) -> Names:
    if given["weight_ho"] or not (given["bias_ih"] and given["bias_hh"]):
        return None
    size = shapes[-3][1]  # The columns of `weight_hh`, which only the biases follow.
    operator, gates, options = _CELLS[kind]

    def reordered(weight: str) -> str:
        parts = op.add("Split", [weight], len(gates), num_outputs=len(gates))
        joined = op("Concat", *(parts[gate] for gate in gates), axis=0)
        return op("Unsqueeze", joined, op.number([0]))

    def time_first(x: str) -> str:
        return x if time_major else op("Transpose", x, perm=[1, 0, 2])

    weights = [reordered(given[name]) for name in ("weight_ih", "weight_hh")]
    biases = op("Concat", reordered(given["bias_ih"]), reordered(given["bias_hh"]), axis=1)
    states = [op("Unsqueeze", x, op.number([0])) for x in (given["hidden"], given["memory"]) if x]
    outputs, *states = op.add(
        operator,
        [time_first(given["inputs"]), *weights, biases, "", *states],
        1 + len(states),
        hidden_size=size,
        direction="reverse" if is_reverse else "forward",
        **options,
    )
    states = [op("Squeeze", x, op.number([0])) for x in states]
    return [time_first(op("Squeeze", outputs, op.number([1]))), *states]
