"""What the GPU back end wants from the lowering."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.executor.cuda.contraction import contraction_parts, is_tiled
from oarlock.executor.cuda.loops import reduction_parts
from oarlock.executor.lowering import Kernel, Schedule, Target, lower
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter, shape_of
from oarlock.ir.sizes import Shape, numel

# From this many multiplications on, cuBLAS gains more than fusing and sharing a launch do.
LEAST_BLAS_PRODUCTS = 2**27
# It has tensor cores for float16 and bfloat16.
LEAST_NARROW_BLAS_PRODUCTS = 2**22


def _prefers_blas(dtype: DType, products: int) -> bool:
    return products >= (LEAST_NARROW_BLAS_PRODUCTS if dtype.is_narrow else LEAST_BLAS_PRODUCTS)


def _parts(kernel: Kernel) -> int:
    return contraction_parts(kernel) if is_tiled(kernel) else reduction_parts(kernel)


COMPILED = Target(
    generates_contractions=True,
    prefers_blas=_prefers_blas,
    forms_waves=True,
    fusion_limit=96,
    reduction_parts=_parts,
)
EAGER = Target(reduction_parts=reduction_parts)


def lower_for_gpu(
    graph: Graph, target: Target = COMPILED, strides: Sequence[Shape] = ()
) -> Schedule:
    """Return the schedule of a graph, with scatters that threads may do in any order."""
    return lower(_without_ordered_scatters(graph), target, strides)


def _without_ordered_scatters(graph: Graph) -> Graph:
    return _LastWriters().run(graph, _without_ordered_scatters)


class _LastWriters(Rewriter):
    """Gives every writer to a place the value of the last one."""

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.primitive is not p.scatter or node.attributes["combine"] != "set":
            return self.keep(node)
        x, updates, *indices = node.inputs
        places, row = shape_of(x)[: len(indices)], shape_of(x)[len(indices) :]
        writers = shape_of(updates)[: len(shape_of(updates)) - len(row)]
        count = numel(writers)
        if count in (0, 1) or not all(shape_of(x)):
            return self.keep(node)
        dtype = dtypes.int32 if count < 2**31 else dtypes.int64
        turns = self.add(p.cast, self.add(p.iota, size=count), dtype=dtype)
        turns = self.add(p.reshape, turns, shape=writers)
        nobody = self.add(p.full, shape=places, value=0, dtype=dtype)
        last = self.add(p.scatter, nobody, turns, *indices, combine="max")
        winners = self.add(p.cast, self.add(p.gather, last, *indices), dtype=dtypes.int64)
        values = self.add(p.gather, self.add(p.reshape, updates, shape=(count, *row)), winners)
        inputs = (x, values, *indices)
        return self.keep(Node(p.scatter, inputs, node.attributes, node.outputs, node.line))
