"""Elementwise kernels that read along one axis and write along another, through shared memory."""

from __future__ import annotations

from oarlock.executor.cuda.body import THREADS, Body, Rendered, register_type
from oarlock.executor.lowering import Kernel
from oarlock.ir.assumptions import count_of, estimate
from oarlock.ir.sizes import ceil_div, numel

SIDE = 32
# Smaller arrays stay in the cache, whatever the order of reading them.
LEAST_ELEMENTS = 2**16
MOST_TILES = 4


def crossing_axes(kernel: Kernel) -> tuple[int, int] | None:
    """Return the axis along which a kernel should read and that along which it writes, if two."""
    if kernel.inner or count_of(kernel.outer) < LEAST_ELEMENTS:
        return None
    long = [axis for axis, size in enumerate(kernel.outer) if estimate(size) >= SIDE // 2]
    stores = [op.detail.strides for op in kernel.ops if op.name == "store"]
    pairs = ((a, b) for b in long if stores and stores[0][b] == 1 for a in long)
    return next((pair for pair in pairs if _crossing_loads(kernel, *pair)), None)


def _crossing_loads(kernel: Kernel, read: int, written: int) -> list[int]:
    loads = {n: op.detail.strides for n, op in enumerate(kernel.ops) if op.is_plain_load}
    found = [n for n, steps in loads.items() if steps[read] == 1 and steps[written] not in (0, 1)]
    return found[:MOST_TILES]


def render_transpose(body: Body, read: int, written: int) -> Rendered:
    """Return a kernel in which each block turns one square of the two axes."""
    kernel, count = body.kernel, SIDE * SIDE // THREADS
    others = [axis for axis in range(len(kernel.outer)) if axis not in (read, written)]
    down, across = (ceil_div(kernel.outer[axis], SIDE) for axis in (read, written))
    body.add(f"const Count down = {body.number(down)}, across = {body.number(across)};")
    body.add(f"const Count top = block / across % down * {SIDE}, left = block % across * {SIDE};")
    fast, slow = f"threadIdx.x % {SIDE}", f"(threadIdx.x / {SIDE} + u * {THREADS // SIDE})"

    def place(row: str, column: str) -> None:
        square = [(f"top + {row}", [read]), (f"left + {column}", [written])]
        body.place("live", count, [("block / (down * across)", others), *square])

    # One more column spreads each column of a tile over the banks.
    crossing, pitch = _crossing_loads(kernel, read, written), SIDE + 1
    each = SIDE * pitch * max(4, *(kernel.ops[number].dtype.itemsize for number in crossing))
    for position, number in enumerate(crossing):
        kind = register_type(kernel.ops[number].dtype)
        body.add(f"{kind}* const tile{number} = ({kind}*)(shared + {position * each});")
    with body.nested(""):
        place(fast, slow)
        with body.each(count):
            for number in crossing:
                body.add(f"tile{number}[{slow} * {pitch} + {fast}] = {body.element(number)};")
    body.add("__syncthreads();")
    place(slow, fast)
    every = range(len(kernel.ops))
    body.load(every, count, {n: f"tile{n}[{fast} * {pitch} + {slow}]" for n in crossing})
    body.compute(every, count, "live", {})
    squares = numel(kernel.outer[axis] for axis in others) * down * across
    return body.finish(squares, each * len(crossing))
