"""One primitive at a time, on the kernels that compiled graphs use.

CuPy's own functions flush subnormal numbers, round `floor_divide` another way, let any writer win
a scatter, and lack some dtypes. So a primitive is lowered as a graph of one node, with sizes and
strides as arguments: the code is compiled once and then serves other shapes too.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oarlock.executor.cuda.driver import DEFAULT_STREAM
from oarlock.executor.cuda.factorisations import factorisation_kernel
from oarlock.executor.cuda.launches import generic_call
from oarlock.executor.cuda.libraries import Refused
from oarlock.executor.cuda.target import has_library, lower_primitive
from oarlock.executor.devices import CPU, GpuArray, Numerics, settings
from oarlock.executor.lowering import Extern, Launch, Pointer, Step
from oarlock.executor.lowering.externs import ALIGNMENT, CONVOLUTIONS
from oarlock.executor.lowering.rules import RULES
from oarlock.executor.reference import ReferenceKernel, bind_kernel
from oarlock.executor.reference.elementwise import as_scalar
from oarlock.ir import primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Attributes, Graph, Node, TensorType, Value
from oarlock.ir.passes.rewriter import shape_of
from oarlock.ir.primitives import Primitive
from oarlock.ir.sizes import Shape

if TYPE_CHECKING:
    from oarlock.executor.cuda.device import Gpu

# CuPy does these exactly: most are views, and the rest only move elements.
_LEFT_TO_CUPY = frozenset(
    [p.constant, p.iota, p.reshape, p.transpose, p.broadcast, p.slice_, p.windows, p.concat]
)
# For complex numbers, CuPy lacks these or orders its results differently.
_COMPLEX_ON_HOST = frozenset([p.scatter, p.argsort])
_LAYOUTS_KEPT = 32


def eager_kernel(
    device: Gpu,
    primitive: Primitive,
    operands: Sequence[TensorType],
    attributes: Attributes,
    results: Sequence[TensorType],
) -> ReferenceKernel | None:
    """Return the kernel as a function of the arrays, or None if the reference one will do."""
    if primitive is p.full:
        return functools.partial(_full, device, **attributes)
    is_complex = any(each.dtype.kind == "complex" for each in (*operands, *results))

    def on_host(*arrays: GpuArray) -> GpuArray:
        kernel = bind_kernel(primitive, operands, attributes, results, CPU)
        found = kernel(*map(CPU.put, arrays))
        return [*map(device.put, found)] if isinstance(found, list) else device.put(found)

    if primitive is p.nextafter or (is_complex and primitive in _COMPLEX_ON_HOST):
        return on_host
    if own := factorisation_kernel(device, primitive, operands, attributes, on_host):
        return own
    if is_complex or primitive in _LEFT_TO_CUPY or primitive not in RULES:
        return None
    inputs, outputs = tuple(map(Value, operands)), tuple(map(Value, results))
    graph = Graph(inputs, [Node(primitive, inputs, attributes, outputs)], outputs)

    @functools.lru_cache(_LAYOUTS_KEPT)
    def for_layout(
        numerics: Numerics, *strides: Shape
    ) -> Callable[[Sequence[GpuArray]], GpuArray | None]:
        in_elements = [
            tuple(step // operand.dtype.itemsize for step in each)
            for each, operand in zip(strides, operands)
        ]
        try:
            return _Operation(device, graph, in_elements).run
        except Refused as error:
            device.libraries.give_up(graph.nodes[0], error)
            return _Operation(device, graph, in_elements).run

    def run(*arrays: GpuArray) -> GpuArray:
        if primitive in CONVOLUTIONS:
            arrays = tuple(x.copy() if x.data.ptr % ALIGNMENT else x for x in arrays)
        result = for_layout(settings.numerics, *[array.strides for array in arrays])(arrays)
        # The CPU's kernel meets the same failure, and can describe it.
        return on_host(*arrays) if result is None else result

    return run


def _full(device: Gpu, *, shape: Shape, value: complex, dtype: DType) -> GpuArray:
    scalar, result = as_scalar(value, dtype), device.empty(shape, dtype.numpy)
    if result.size == 1:
        device.driver.upload(result.data.ptr, scalar.tobytes())
    elif dtype.kind == "complex":
        result.fill(scalar.item())
    else:
        # As bits, because CuPy takes -0.0 for 0.
        bits = scalar.view(f"u{dtype.itemsize}")
        result.view(bits.dtype).fill(bits[()])
    return result


class _Operation:
    """A primitive, lowered for operands of given shapes and strides."""

    def __init__(self, device: Gpu, graph: Graph, strides: Sequence[Shape]) -> None:
        self._device = device
        schedule = lower_primitive(
            graph, strides, lambda node: has_library(node) and device.libraries.allows(node)
        )
        self._shape, self._dtype = shape_of(graph.outputs[0]), schedule.outputs[0].dtype.numpy
        self._constants = device.put(schedule.constants) if schedule.constants.size else None
        self._can_fail = any(kernel.can_fail for kernel in schedule.kernels)
        # The failure flag follows the temporaries.
        self._flag_offset = int(schedule.arena_bytes)
        self._arena_bytes = self._flag_offset + 8 * self._can_fail
        self._steps = [self._prepare(step) for step in schedule.steps]

    def _prepare(self, step: Step) -> Callable[[list[int]], None]:
        device, flag_offset = self._device, self._flag_offset
        if isinstance(step, Extern):
            starts = [Pointer.to(view).locate() for view in step.views]
            start = device.libraries.prepare(step)
            return lambda bases: start([bases[b] + int(n) for b, n in starts], DEFAULT_STREAM)
        assert isinstance(step, Launch)
        call = generic_call(step)
        (function,), blocks = device.driver.load([call.source]), int(call.blocks)
        places = [(0, flag_offset), *(pointer.locate() for pointer in step.pointers)]
        numbers = call.arguments[len(step.pointers) :]
        pack, rest = struct.Struct(f"{len(places)}q").pack, np.array(numbers, np.int64).tobytes()

        def launch(bases: list[int]) -> None:
            words = pack(*[bases[base] + offset for base, offset in places]) + rest
            device.driver.launch(function, blocks, words, DEFAULT_STREAM, [])

        return launch

    def run(self, arrays: Sequence[GpuArray]) -> GpuArray | None:
        """Return the result, or None if a check failed."""
        device = self._device
        result = device.empty(self._shape, self._dtype)
        bases = [0, 0, *[array.data.ptr for array in arrays], result.data.ptr]
        if self._arena_bytes:
            # The pool may hand this out again at once: whoever gets it runs later on the stream.
            arena = device.empty((self._arena_bytes,), np.uint8)
            bases[0] = arena.data.ptr
        if self._constants is not None:
            bases[1] = self._constants.data.ptr
        if self._can_fail:
            device.driver.upload(bases[0] + self._flag_offset, bytes(8))
        for step in self._steps:
            step(bases)
        if self._can_fail and any(device.driver.download(bases[0] + self._flag_offset, 8)):
            return None
        return result
