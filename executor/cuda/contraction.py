"""Matmul and convolution as tiled kernels, with the work that follows them fused in.

The outer axes on which only the first operand moves are the rows, those on which only the second
moves are the columns, and the rest are the batch. `Tile` in ``blocks.cuh`` does the multiplying.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.executor.cuda.body import THREADS, Body, Rendered, register_type
from oarlock.executor.cuda.loops import BATCH, possible_parts, power_of_two
from oarlock.executor.lowering import Address, Kernel
from oarlock.ir.assumptions import count_of, estimate
from oarlock.ir.sizes import ceil_div, numel

# The cost model, in cycles of one of about this many multiprocessors.
PROCESSORS = 128
MEMORY_LATENCY, LAUNCH_LATENCY = 600, 4000
BYTES_PER_CYCLE, PRODUCTS_PER_CYCLE = 40, 80
# What the two panels may hold, between them.
PANEL_BYTES = 32768


class _Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    terms: int
    itemsize: int


class _Tiling(NamedTuple):
    cycles: float
    rows: int
    columns: int
    depth: int


def is_tiled(kernel: Kernel) -> bool:
    """Return whether `render_contraction` takes this kernel."""
    return kernel.is_contraction and kernel.split == 4 and all(_axes(kernel)[1:])


def contraction_parts(kernel: Kernel) -> int:
    """Return into how many parts to cut the terms, which a second kernel then adds."""
    problem = _problem(kernel)
    results = problem.batch * problem.rows * problem.columns

    def cycles(parts: int) -> float:
        part = problem._replace(batch=problem.batch * parts, terms=problem.terms // parts)
        adding = LAUNCH_LATENCY + 2 * parts * results * part.itemsize / BYTES_PER_CYCLE / PROCESSORS
        return _best_tiling(part).cycles + adding * (parts > 1)

    return min(possible_parts(kernel, min(problem.terms // 64, 2 * PROCESSORS)), key=cycles)


def render_contraction(kernel: Kernel) -> Rendered:
    """Return a kernel in which each block makes one tile of the results."""
    body, problem = Body(kernel), _problem(kernel)
    _, height, width, depth = _best_tiling(problem)
    batch, rows, columns = _axes(kernel)
    items, all_rows, all_columns = (numel(kernel.outer[a] for a in axes) for axes in _axes(kernel))
    down, across = ceil_div(all_rows, height), ceil_div(all_columns, width)
    element = register_type(kernel.ops[0].dtype)
    body.add(f"const Count down = {body.number(down)}, across = {body.number(across)};")
    body.add("const Count item = block / (down * across);")
    body.add(f"const Count top = block / across % down * {height};")
    body.add(f"const Count left = block % across * {width};")
    body.add(f"const Count terms = {body.terms(body.unravel('item', batch).get(0, ''))};")
    panels, panel_elements = [], 0
    sides = [("x", "top", rows, height), ("y", "left", columns, width)]
    for op, (name, first, axes, size) in zip(kernel.ops, sides):
        is_depth_fastest = _write_operand(body, op.detail, name, first, batch, axes, size, depth)
        panels.append(f"Panel<{element}, {size}, {depth}, {int(is_depth_fastest)}>")
        panel_elements += size * (depth + 4 * is_depth_fastest)
    body.add(f"typedef Tile<{element}, {', '.join(panels)}> Product;")
    multiply = "Product::multiply(x, y, terms, shared);"

    after = range(kernel.split, len(kernel.ops))
    each = -(-height * width // THREADS)
    count = min(each, BATCH)
    own = f"((first + u) * THREADS + threadIdx.x) % {height * width}"
    row, column = f"{own} / {width}", f"{own} % {width}"
    stores = [op.detail.strides for op in kernel.ops if op.name == "store"]
    if stores and abs(estimate(stores[0][rows[-1]])) < abs(estimate(stores[0][columns[-1]])):
        row, column = f"{own} % {height}", f"{own} / {height}"
    ranges = [("item", batch), (f"top + {row}", rows), (f"left + {column}", columns)]
    if each > count:
        body.add(multiply)
    with body.nested(f"for (int first = 0; first < {each}; first += {count})", "unroll 1"):
        body.place("live", count, ranges, f"threadIdx.x < {height * width}")
        body.load(after, count)
        if each == count:  # What the epilogue reads then arrives during the product.
            body.add(multiply)
        body.add(f"{element} product[{count}];")
        with body.each(count):
            body.add(f"product[u] = Product::result({row}, {column}, shared);")
        body.values[kernel.split - 1] = "product[u]"
        body.compute(after, count, "live", {})
    shared_bytes = max(panel_elements, 16 * (THREADS + 8)) * problem.itemsize
    return body.finish(items * down * across, shared_bytes)


def _write_operand(
    body: Body,
    address: Address,
    name: str,
    first: str,
    batch: Sequence[int],
    axes: Sequence[int],
    size: int,
    depth: int,
) -> bool:
    """Define the function that gives an operand's elements. Return whether terms lie closest."""
    kernel, strides = body.kernel, address.strides
    inner = range(len(kernel.outer), len(kernel.sizes))
    indices = body.unravel("item", batch) | body.unravel(f"({first} + own)", axes)
    offset = body.dot(indices | body.unravel("term", inner), strides)
    tests = []
    if numel(kernel.sizes[axis] for axis in axes) % size != 0:
        tests.append(f"{first} + own < {body.count(axes)}")
    if numel(kernel.inner) % depth != 0 or kernel.uncut_length is not None:
        tests.append("term < terms")
    with body.nested(f"const auto {name} = [&](Count own, Count term)"):
        body.add(f"return {' && '.join(tests) or 'true'} ? p{address.slot}[{offset}] : 0;")
    body.add(";")
    closest = min(abs(estimate(strides[axis])) for axis in axes)
    return 0 < abs(estimate(strides[-1])) <= closest


def _axes(kernel: Kernel) -> tuple[list[int], list[int], list[int]]:
    """Return the axes of the batch, of the rows and of the columns."""
    x, y = ([*map(estimate, op.detail.strides)] for op in kernel.ops[:2])
    outer = range(len(kernel.outer))
    # Each in the order in which its operand lies in memory.
    rows = sorted((a for a in outer if x[a] and not y[a]), key=lambda a: -abs(x[a]))
    columns = sorted((a for a in outer if y[a] and not x[a]), key=lambda a: -abs(y[a]))
    return [axis for axis in outer if axis not in rows + columns], rows, columns


def _problem(kernel: Kernel) -> _Problem:
    batch, rows, columns = (count_of(kernel.outer[a] for a in axes) for axes in _axes(kernel))
    return _Problem(batch, rows, columns, count_of(kernel.inner), kernel.ops[0].dtype.itemsize)


@functools.lru_cache(4096)
def _best_tiling(problem: _Problem) -> _Tiling:
    found = []
    for rows, columns in itertools.product((4, 8, 16, 32, 64, 128), repeat=2):
        if 64 <= rows * columns <= 16 * THREADS:
            deepest = power_of_two(PANEL_BYTES // problem.itemsize // (rows + columns) + 1) // 2
            deepest = min(deepest, max(power_of_two(problem.terms), 8))
            for depth in (deepest, max(deepest // 2, 8)):
                found.append(_Tiling(_cycles(problem, rows, columns, depth), rows, columns, depth))
    return min(found)


def _cycles(problem: _Problem, rows: int, columns: int, depth: int) -> float:
    blocks = problem.batch * -(-problem.rows // rows) * -(-problem.columns // columns)
    rounds = -(-problem.terms // depth)
    loading = (rows + columns) * problem.itemsize / BYTES_PER_CYCLE
    work = rounds * depth * (loading + rows * columns / PRODUCTS_PER_CYCLE)
    work += 200 + rows * columns / 4
    slices = min(16 * THREADS // (rows * columns), depth // 4)
    waiting = rounds * MEMORY_LATENCY + 6 * slices
    # Two blocks on a multiprocessor hide each other's waiting. The last term is for the other
    # kernels of the wave, which want multiprocessors too.
    share = blocks / PROCESSORS
    return math.ceil(share) * work + math.ceil(share / 2) * waiting + 0.3 * share * (work + waiting)
