"""Writing complex numbers as pairs of real ones, because ONNX computes only with those.

``abs(rfft(x))`` becomes two products of `x`, with a matrix of cosines and one of sines, and the
root of the sum of their squares.
"""

from __future__ import annotations

import math
from typing import Any

from oarlock.eager.core import basic, dispatch, handles
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.joining import stack
from oarlock.eager.ops.shapes import moveaxis
from oarlock.executor.devices import CPU
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.errors import locate
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes import eliminate_dead_code
from oarlock.ir.sizes import Size, numel
from oarlock.static.recording.recorder import GraphRecorder

_Pair = tuple[Tensor, Tensor]
# These treat the two parts alike, and apart.
_LINEAR = (
    *(p.add, p.subtract, p.negative, p.where, p.reduce_sum, p.cumsum, p.gather, p.concat),
    *(p.reshape, p.transpose, p.broadcast, p.slice_, p.update_slice, p.windows, p.overlap_add),
    p.stop_gradient,
)


def _is_complex(value: Value) -> bool:
    return value.type.dtype.kind == "complex"


def in_real_numbers(graph: Graph) -> Graph:
    """Return `graph` with no complex value between its real inputs and its real outputs."""
    if any(map(_is_complex, [*graph.inputs, *graph.outputs])):
        return graph
    recorder, pairs = GraphRecorder(), dict[Value, _Pair]()
    nodes = recorder.scopes[0].nodes
    with ModeContext("recorder", recorder):
        for node in graph.nodes:
            if not any(map(_is_complex, [*node.inputs, *node.outputs])):
                nodes.append(node)
                continue
            given = [pairs.get(x) or (recorder.new_tensor(x, CPU),) * 2 for x in node.inputs]
            real, imag = _split(node, given)
            if _is_complex(result := node.outputs[0]):
                pairs[result] = real, imag
            else:
                nodes.append(
                    Node(p.stop_gradient, (handles.value(real),), {}, (result,), node.line)
                )
    return (
        eliminate_dead_code(Graph(graph.inputs, nodes, graph.outputs, graph.updates))
        if pairs
        else graph
    )


def _split(node: Node, given: list[_Pair]) -> _Pair:
    """Return the parts of a node's result. A real operand, or result, is both parts of its pair."""
    primitive, attributes = node.primitive, node.attributes
    shape, dtype = node.outputs[0].type.shape, dtypes.real_dtype(node.outputs[0].type.dtype)
    if primitive in _LINEAR:
        real, imag = (dispatch.apply(primitive, *parts, **attributes) for parts in zip(*given))
        return real, imag
    if primitive is p.full:
        value = complex(attributes["value"])
        return basic.full(shape, value.real, dtype, CPU), basic.full(shape, value.imag, dtype, CPU)
    if primitive is p.complex_:
        return basic.broadcast(given[0][0], shape), basic.broadcast(given[1][0], shape)
    if primitive is p.bitcast and dtype is given[0][0].dtype:
        if _is_complex(node.inputs[0]):
            return (basic.reshape(stack(given[0], -1), shape),) * 2
        both = basic.reshape(given[0][0], (*shape, 2))
        return both[..., 0], both[..., 1]
    if primitive in (p.multiply, p.matmul):
        return _product(primitive, *given)
    if primitive is p.divide:
        (c, d), (a, b) = given[1], _product(p.multiply, given[0], (given[1][0], -given[1][1]))
        return a / (c * c + d * d), b / (c * c + d * d)
    if primitive in (p.cast, p.imag, p.conj, p.absolute, p.exp, p.fft):
        real, imag = given[0]
        imag = imag if _is_complex(node.inputs[0]) else basic.full_like(real, 0)
        if primitive is p.fft:
            return _transform(real, imag, **attributes)
        return {
            p.cast: lambda: (basic.cast(real, dtype), basic.cast(imag, dtype)),
            p.imag: lambda: (imag, imag),
            p.conj: lambda: (real, -imag),
            p.absolute: lambda: ((real * real + imag * imag).sqrt(),) * 2,
            p.exp: lambda: (real.exp() * imag.cos(), real.exp() * imag.sin()),
        }[primitive]()
    message = (
        f"The operation {primitive.name} on complex numbers has no ONNX form. "
        "Compute it outside the exported model, or use jit.save()."
    )
    raise locate(NotImplementedError(message), node.line)


def _product(primitive: p.Primitive, *given: _Pair) -> _Pair:
    ac, ad, bc, bd = (dispatch.apply(primitive, x, y) for x in given[0] for y in given[1])
    return ac - bd, ad + bc


def _transform(
    real: Tensor, imag: Tensor, *, rank: int, inverse: bool, real_size: Size, scaling: int
) -> _Pair:
    """Return a Fourier transform as products with its matrices, which every runtime has."""
    sizes = [*real.sizes[-rank:-1], real.sizes[-1] if real_size == 0 else real_size]
    pair: Any = real, imag
    # The real axis is the first to be transformed, or the last to be restored.
    for axis in range(-rank, 0) if inverse else range(-1, -rank - 1, -1):
        size, is_half = sizes[axis], axis == -1 and real_size != 0
        times, rates = (basic.iota(n, CPU) for n in (size, size // 2 + 1 if is_half else size))
        angles = basic.cast(rates[:, None] * times % size, real.dtype) * math.tau / size
        matrix = [angles.cos(), angles.sin() if inverse else -angles.sin()]
        if is_half and inverse:  # A frequency stands for its negative too, unless it is its own.
            counts = basic.cast(rates * 2 % size != 0, real.dtype)[:, None] + 1
            matrix = [part * counts for part in matrix]
        factors: Any = matrix if inverse else [part.T for part in matrix]
        rows: Any = [moveaxis(part, axis, -1)[None] for part in pair]
        pair = [moveaxis(part[0], -1, axis) for part in _product(p.matmul, rows, factors)]
    divisor = basic.full((), numel(sizes), real.dtype, CPU) ** (scaling / 2)
    return pair[0] / divisor, pair[1] / divisor
