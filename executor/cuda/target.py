"""What the GPU back end wants from the lowering, and which nodes a library should take."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.executor.cuda import cudnn
from oarlock.executor.cuda.contraction import contraction_parts, is_tiled
from oarlock.executor.cuda.loops import reduction_parts
from oarlock.executor.cuda.rewrites import in_any_order
from oarlock.executor.lowering import Kernel, Schedule, Target, lower
from oarlock.executor.lowering.attention import is_tileable
from oarlock.executor.lowering.externs import CONVOLUTIONS, RESULT_AND_WEIGHT
from oarlock.ir import primitives as p
from oarlock.ir.assumptions import count_of
from oarlock.ir.graph import Graph, Node
from oarlock.ir.passes import inline_composites
from oarlock.ir.sizes import Shape

# From this many multiplications on, a library gains more than fusing and sharing a launch do.
LEAST_LIBRARY_PRODUCTS = 2**27
# It has tensor cores for float16 and bfloat16.
LEAST_NARROW_LIBRARY_PRODUCTS = 2**22

NodeTest = Callable[[Node], bool]


def has_library(node: Node) -> bool:
    """Return whether cuBLAS or cuDNN has a call for this node."""
    if node.primitive is p.matmul:
        return node.outputs[0].type.dtype.kind == "float"
    return cudnn.takes(node)


def suits_library(node: Node) -> bool:
    """Return whether a node of a compiled graph is faster as a library's call."""
    if not has_library(node):
        return False
    is_narrow = node.outputs[0].type.dtype.is_narrow
    least = LEAST_NARROW_LIBRARY_PRODUCTS if is_narrow else LEAST_LIBRARY_PRODUCTS
    return _products(node) >= least


def _products(node: Node) -> int:
    shapes = [value.type.shape for value in (*node.inputs, *node.outputs)]
    if node.primitive is p.matmul:
        return count_of((*shapes[2], shapes[0][-1]))
    if node.primitive is p.composite:  # The keys are the last operands but one.
        keys = node.inputs[-2].type.shape
        return count_of((*shapes[0][:-1], *keys[-2:]))
    y, w = RESULT_AND_WEIGHT[node.primitive]
    return count_of((*shapes[y], *shapes[w][1:]))


def _parts(kernel: Kernel) -> int:
    return contraction_parts(kernel) if is_tiled(kernel) else reduction_parts(kernel)


def lower_for_gpu(graph: Graph, calls_out: NodeTest = suits_library) -> Schedule:
    """Return the schedule of a whole graph, in waves."""
    target = Target(
        keeps_convolutions=True,
        calls_out=calls_out,
        claims=is_tileable,
        pads_attention=False,
        is_memory_slow=True,
        forms_waves=True,
        fusion_limit=96,
        reduction_parts=_parts,
    )
    return lower(in_any_order(inline_composites(graph, is_tileable)), target)


def lower_primitive(graph: Graph, strides: Sequence[Shape], calls_out: NodeTest) -> Schedule:
    """Return the schedule of a graph of one node, for eager mode."""
    (node,) = graph.nodes
    is_whole = node.primitive in CONVOLUTIONS and calls_out(node)
    target = Target(is_whole, calls_out, reduction_parts=reduction_parts)
    return lower(in_any_order(graph), target, strides)
