"""A small example of each kind of library call, to compare with generated kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.executor.cuda.compiled import CompiledGraph
from oarlock.executor.cuda.target import has_library
from oarlock.executor.devices import CPU, Array, settings
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import assuming
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Graph, Node, TensorType, Value
from oarlock.ir.passes.rewriter import Rewriter, shape_of
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node
from oarlock.ir.sizes import Size

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu

# Of the norm. TF32 errs by about 3e-4, so float32's also shows that it was not used.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


class Kind(NamedTuple):
    """What the calls that one trial speaks for have in common."""

    primitive: Primitive
    dtype: DType
    spatial_axes: int = 0
    is_grouped: bool = False
    is_causal: bool = False

    @staticmethod
    def of(node: Node) -> Kind:
        """Return the kind of a node that `target.has_library`."""
        given, dtype = node.attributes, node.outputs[0].type.dtype
        is_causal = dict(given.get("options", ())).get("is_causal", False)
        rank, groups = len(given.get("strides", ())), given.get("groups", 1)
        return Kind(node.primitive, dtype, rank, groups != 1, is_causal)

    @property
    def title(self) -> str:
        """Its name in a warning."""
        name = "attention" if self.primitive is p.composite else self.primitive.name
        return f"{'cuBLAS' if self.primitive is p.matmul else 'cuDNN'}'s {self.dtype.name} {name}"


def example(kind: Kind) -> Graph:
    """Return a small graph that makes this kind of call."""
    return _Example(kind).graph


def compare(kind: Kind, device: Gpu) -> None:
    """Raise unless the library gives what generated kernels do."""
    random, numerics = np.random.default_rng(0), settings.numerics
    # A compilation may be asking, and its assumptions have no say here.
    with assuming(None):
        graph = example(kind)
        types: list[Any] = [value.type for value in graph.inputs]
        drawn = [(random.standard_normal(shape) / 2).astype(dtype.numpy) for shape, dtype in types]
        arrays = [*map(device.put, drawn)]
        found, expected = (
            CompiledGraph(graph, device, calls_out).bind()(arrays)
            for calls_out in (has_library, lambda node: False)
        )
    is_product = kind.primitive is p.matmul
    may_round = numerics.multiplies_in_tf32 if is_product else numerics.convolves_in_tf32
    is_tf32 = may_round and kind.dtype is dtypes.float32
    for pair in zip(found, expected):
        require_close(*pair, TOLERANCES["float16" if is_tf32 else kind.dtype.name])


def require_close(found: Array, expected: Array, tolerance: float) -> None:
    """Raise unless two arrays, on any devices, agree to this fraction of their norm."""
    got, want = (np.asarray(CPU.put(x)).astype(np.complex128) for x in (found, expected))
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    if not error <= tolerance:
        raise ArithmeticError(f"its result is off by {error:.1e}, and {tolerance:.0e} is allowed.")


class _Example(Rewriter):
    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self._kind = kind
        self._inputs: list[Value] = []
        makers = {p.matmul: self._products, p.composite: self._attention}
        outputs = makers.get(kind.primitive, self._convolution)()
        self.graph = Graph(self._inputs, self.nodes, outputs)

    def _input(self, *shape: Size) -> Value:
        self._inputs.append(Value(TensorType(shape, self._kind.dtype)))
        return self._inputs[-1]

    def _products(self) -> list[Value]:
        x, y = self._input(2, 64, 96), self._input(2, 96, 32)
        xt, yt = (self.add(p.transpose, each, axes=(0, 2, 1)) for each in (x, y))
        return [self.add(p.matmul, x, y), self.add(p.matmul, yt, xt)]

    def _convolution(self) -> list[Value]:
        primitive, rank = self._kind.primitive, self._kind.spatial_axes
        groups = 16 if self._kind.is_grouped else 1
        x, w = self._input(2, 16, *(9, 8, 4)[:rank]), self._input(16, 16 // groups, *(3,) * rank)
        steps = {"strides": (2,) * rank, "dilations": (1,) * rank}
        geometry = steps | {"padding": ((1, 1),) * rank, "groups": groups}
        if primitive is p.conv:
            return [self.add(p.conv, x, w, **geometry)]
        y = self._input(*shape_of(make_node(p.conv, (x, w), geometry).outputs[0]))
        operands, like = ((y, w), x) if primitive is p.conv_input_gradient else ((x, y), w)
        return [self.add(primitive, *operands, shape=shape_of(like), **geometry)]

    def _attention(self) -> list[Value]:
        # Each head's rows lie between the others', as they do in a model.
        query, key, value, gradient = (
            self.add(p.transpose, self._input(2, 72, 2, 32), axes=(0, 2, 1, 3)) for _ in range(4)
        )
        row = TensorType((2, 2, 72, 1), dtypes.float32)
        result, *statistics = self._named("attention", [query, key, value], query.type, row, row)
        factors = (self.add(p.cast, x, dtype=dtypes.float32) for x in (gradient, result))
        overlap = self.add(p.reduce_sum, self.add(p.multiply, *factors), axes=(3,), keepdim=True)
        given = [gradient, overlap, *statistics, result, query, key, value]
        return [result, *self._named("attention_gradient", given, *[query.type] * 3)]

    def _named(self, name: str, operands: list[Value], *types: TensorType) -> list[Value]:
        # Both sides claim the node, so neither looks at its body.
        options = (("has_mask", False), ("is_causal", self._kind.is_causal))
        attributes = {"name": name, "options": options, "body": Graph([], [], [])}
        return [*self.keep(Node(p.composite, (*operands,), attributes, (*map(Value, types),)))]
