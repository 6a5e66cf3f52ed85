"""Rough costs in cycles, to choose the vector axis and to tell when threads pay."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.executor.cpu.functions import FUNCTIONS
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.lowering import Kernel, Op
from oarlock.ir import dtypes
from oarlock.ir.assumptions import count_of, estimate
from oarlock.ir.sizes import Size, exact_quotient

# Handing a kernel to the other threads and waiting for them costs about a third of this.
LEAST_PARALLEL_CYCLES = 4000


def parts_of(size: Size, length: int) -> float:
    """Return how many parts of this length cover a size; for an unknown one, on average."""
    if isinstance(size, int) or exact_quotient(size, length) is not None:
        return math.ceil(estimate(size) / length)
    return estimate(size) / length + (length - 1) / length / 2


def elements_reached(kernel: Kernel, access: Op) -> int:
    """Return how many elements a load or a store reaches, if no two axes overlap."""
    moving = (size for size, step in zip(kernel.sizes, access.detail.strides) if step != 0)
    return count_of(moving)


def useful_threads(cost: float | np.ndarray) -> Any:
    """Each further thread takes the same time to reach, and saves less than the one before."""
    return np.maximum(1, np.int64(2 * np.sqrt(cost / LEAST_PARALLEL_CYCLES)))


def vectors_at_once(ops: Sequence[Op]) -> int:
    """A polynomial is one long dependent run, so a second vector beside it costs little."""
    return 2 if any(op.name in FUNCTIONS for op in ops) else 1


def vector_cycles(ops: Sequence[Op], axis: int | None, lanes: int) -> float:
    """Return the cost of doing `ops` once, for `lanes` positions along `axis`."""
    total = 1.0
    for op in ops:
        if op.name in ("load", "store"):
            step = 0 if axis is None else estimate(op.detail.strides[axis])
            is_scattered = step not in (0, 1) or op.detail.lookups and not step
            total += lanes * (2 if abs(step) > 16 else 1) if is_scattered else 1
        elif op.name in FUNCTIONS:
            total += 40 if op.dtype is dtypes.float64 else 12
        elif op.name in ("power", "atan2", "floor_divide", "remainder", "random_bits"):
            total += 10 * lanes
        elif op.name in ("divide", "sqrt"):
            total += 5
        elif op.name != "constant":
            total += 0.5
    return total


def axis_cycles(kernel: Kernel, axis: int | None, lanes: int) -> float:
    """Return the cost of a kernel whose vectors lie along `axis`."""
    size = 1 if axis is None else estimate(kernel.sizes[axis])
    lanes = min(lanes, size)
    share = parts_of(1 if axis is None else kernel.sizes[axis], lanes) / size
    inside = vector_cycles(kernel.ops[: kernel.split], axis, lanes) * share if kernel.inner else 0
    after = kernel.ops[kernel.split :]
    if axis is not None and axis >= len(kernel.outer):
        last = vector_cycles(after, None, 1) + 8  # With the sum across the lanes.
    else:
        last = vector_cycles(after, axis, lanes) * share
    return count_of(kernel.sizes) * inside + count_of(kernel.outer) * last


def vector_axis(kernel: Kernel, machine: Machine) -> int | None:
    """Return the axis along which vectors are cheapest, or None if scalars are."""
    count = len(kernel.outer) if kernel.is_ordered else len(kernel.sizes)
    choices = [*reversed(range(count)), None]
    return min(choices, key=lambda axis: axis_cycles(kernel, axis, machine.vector_bytes // 4))


def cycles(kernel: Kernel, machine: Machine) -> float:
    """Return the cost of a kernel on one thread."""
    lanes = machine.vector_bytes // 4
    if kernel.attention:
        return count_of(kernel.sizes) * (kernel.attention.products / 2 + 12) / lanes
    if kernel.is_contraction:
        epilogue = vector_cycles(kernel.ops[kernel.split :], None, lanes)
        return (count_of(kernel.sizes) / 2 + count_of(kernel.outer) * epilogue) / lanes
    return axis_cycles(kernel, vector_axis(kernel, machine), lanes)
