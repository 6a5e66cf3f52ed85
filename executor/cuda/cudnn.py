"""Convolutions and attention on cuDNN, through its front end's graphs.

A step's shapes and strides make a graph, which is built once. Running it takes bare addresses,
allocates nothing and waits for nothing, so a CUDA graph can record it.
"""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from oarlock.executor.cuda.driver import DEFAULT_STREAM, CudaError, LibraryCall
from oarlock.executor.devices import GpuArray, Numerics
from oarlock.executor.lowering import Extern
from oarlock.executor.lowering.attention import roles_of
from oarlock.executor.lowering.externs import CONVOLUTIONS
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import Node
from oarlock.ir.sizes import is_known

# Before this, attention's gradient copied lengths from the host, which a CUDA graph cannot keep.
OLDEST_VERSION = 91600
MOST_CONVOLUTION_WORKSPACE = 2**29
# What every card from sm_80 on takes, in both directions.
MOST_WIDTH, WIDTH_STEP = 128, 8

_DATA_TYPES = {dtypes.float32: "FLOAT", dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16"}
_CONVOLUTIONS = {
    "conv": ("conv_fprop", "image", "weight"),
    "conv_input_gradient": ("conv_dgrad", "loss", "filter"),
    "conv_weight_gradient": ("conv_wgrad", "image", "loss"),
}


def takes(node: Node) -> bool:
    """Return whether cuDNN's documented constraints allow a node."""
    types = [value.type for value in (*node.inputs, *node.outputs)]
    if node.primitive in CONVOLUTIONS:
        ends = [end for pair in node.attributes["padding"] for end in pair]
        is_plain = is_known(ends) and 2 <= len(ends) <= 6 and min(ends) >= 0
        return is_plain and types[0].dtype in _DATA_TYPES and all(all(x.shape) for x in types)
    if node.primitive is not p.composite:
        return False
    given = dict(zip(roles_of(node)[0], types))
    query, value = given["query"].shape, given["value"].shape
    # Each new size of attention costs cuDNN a compilation.
    if "mask" in given or "counter" in given or not is_known(query + value):
        return False
    is_causal = dict(node.attributes["options"])["is_causal"]
    return (
        given["query"].dtype.is_narrow
        and len(query) <= 4
        and all(n <= MOST_WIDTH and n % WIDTH_STEP == 0 for n in (query[-1], value[-1]))
        and value[-2] > 1
        and (not is_causal or query[-2] == value[-2])
    )


def load_front_end() -> ModuleType:
    """Return the module ``cudnn``, or raise an error that says what is missing."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    try:
        # It looks for these by name, which finds a wheel's copy only if that is loaded.
        for name in ("cudart", "nvrtc", "cublasLt"):
            load_nvidia_dynamic_lib(name)
        front_end = importlib.import_module("cudnn")
        version = front_end.backend_version()
    except (ImportError, OSError, RuntimeError) as error:
        raise CudaError(
            f"cuDNN cannot be loaded ({error}). Install it with: pip install 'oarlock[gpu]'"
        ) from error
    if version < OLDEST_VERSION:
        raise CudaError(f"cuDNN {version} is too old. Install version 9.16 or later.")
    return front_end


class Cudnn:
    """One GPU's cuDNN handle. Its context must be current."""

    def __init__(self, front_end: ModuleType, allocate: Callable[[int], GpuArray]) -> None:
        self._cudnn, self._allocate = front_end, allocate
        self._handle = front_end.create_handle()
        # Calls follow each other on one stream, so they share this.
        self._workspace = allocate(2**20)
        self._lock = threading.Lock()

    def prepare(self, step: Extern, numerics: Numerics) -> LibraryCall:
        """Return the call for a step of known sizes. It raises if cuDNN has no engine for that."""
        cudnn, handle = self._cudnn, self._handle
        with self._lock:
            cudnn.set_stream(handle=handle, stream=DEFAULT_STREAM)
            graph, tensors = self._describe(step, numerics)
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            if step.name in _CONVOLUTIONS:
                notes = _unwanted_notes(step, numerics)
                graph.deselect_numeric_notes([getattr(cudnn.numerical_note, n) for n in notes])
                graph.deselect_workspace_greater_than(MOST_CONVOLUTION_WORKSPACE)
            graph.check_support()
            graph.build_plans()
            if (needed := graph.get_workspace_size()) > self._workspace.nbytes:
                # Earlier calls keep the old one, so doubling bounds what they all hold.
                self._workspace = self._allocate(max(needed, 2 * self._workspace.nbytes))
            workspace = self._workspace

        def call(addresses: Sequence[int], stream: int) -> None:
            with self._lock:
                cudnn.set_stream(handle=handle, stream=stream)
                graph.execute(dict(zip(tensors, addresses)), workspace.data.ptr, handle=handle)

        return call

    def _describe(self, step: Extern, numerics: Numerics) -> tuple[Any, list[Any]]:
        """Return a graph of one operation, and its tensor for each of the step's views."""
        kinds = {dtype: getattr(self._cudnn.data_type, name) for dtype, name in _DATA_TYPES.items()}
        graph = self._cudnn.pygraph(
            io_data_type=kinds[step.operands[0].dtype],
            intermediate_data_type=kinds[dtypes.float32],
            compute_data_type=kinds[dtypes.float32],
            handle=self._handle,
        )
        given = [
            graph.tensor(dim=list(x.shape), stride=list(x.strides), data_type=kinds[x.dtype])
            for x in step.operands
        ]
        options = dict(step.options)
        if step.name in _CONVOLUTIONS:
            # cuDNN finds the groups from the channels of the image and the filter.
            method, *names = _CONVOLUTIONS[step.name]
            geometry = {name: list(value) for name, value in options.items()}
            found = [getattr(graph, method)(**dict(zip(names, given)), **geometry)]
        else:
            shared = dict(zip(("q", "k", "v", "o", "stats", "dO"), given))
            shared |= {"attn_scale": 1.0, "use_causal_mask": options["is_causal"]}
            if step.name == "attention":
                found = graph.sdpa(**shared, generate_stats=True)
            else:
                is_repeatable = numerics.is_deterministic
                found = graph.sdpa_backward(**shared, use_deterministic_algorithm=is_repeatable)
        for tensor, view in zip(found, step.results, strict=True):
            tensor.set_output(True).set_dim(list(view.shape)).set_stride(list(view.strides))
            tensor.set_data_type(kinds[view.dtype])
        return graph, [*given, *found]


def _unwanted_notes(step: Extern, numerics: Numerics) -> list[str]:
    # Transforms lose digits, and spread a NaN to results that it is no part of.
    notes = ["REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD"]
    if step.results[0].dtype is dtypes.float32 and not numerics.convolves_in_tf32:
        notes += ["TENSOR_CORE", "DOWN_CONVERT_INPUTS"]
    return notes + ["NONDETERMINISTIC"] * numerics.is_deterministic
