"""Writing primitives whose definition has an order as work that threads may do in any order."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import count_of
from oarlock.ir.graph import Graph, Node, Value
from oarlock.ir.passes.rewriter import Rewriter, shape_of
from oarlock.ir.sizes import Shape, Size, ceil_div, numel

# From this many terms on, fewer than `MANY_ROWS` searches or running sums leave the GPU idle.
LONG_ROW, MANY_ROWS = 2**14, 256
# A long running sum is cut into pieces of this length.
PIECE = 512


def in_any_order(graph: Graph) -> Graph:
    """Return a graph with the same results, to rounding."""
    return _Unordering().run(graph, in_any_order)


def _is_long(shape: Shape, axes: Sequence[int]) -> bool:
    rows = count_of(size for axis, size in enumerate(shape) if axis not in axes)
    return 0 < rows < MANY_ROWS and count_of(shape[axis] for axis in axes) >= LONG_ROW


class _Unordering(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        primitive, attributes = node.primitive, node.attributes
        if primitive is p.scatter and attributes["combine"] == "set":
            return self._last_writers(node)
        if primitive in (p.argmax, p.argmin, p.cumsum):
            (x,), is_sum = node.inputs, primitive is p.cumsum
            axes = [attributes["axis"]] if is_sum else attributes["axes"]
            if x.type.dtype.kind in ("float", "int") and _is_long(shape_of(x), axes):
                return [self._in_pieces(x, axes[0]) if is_sum else self._first_extreme(node)]
        return self.keep(node)

    def _last_writers(self, node: Node) -> Sequence[Value]:
        """Give every writer to a place the value of the last one."""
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

    def _first_extreme(self, node: Node) -> Value:
        """Find the extreme and then its least index: both reductions can be cut into parts."""
        (x,), axes = node.inputs, node.attributes["axes"]
        search = p.reduce_max if node.primitive is p.argmax else p.reduce_min
        is_found = self.add(p.equal, x, self.add(search, x, axes=axes, keepdim=True))
        if x.type.dtype.kind == "float":  # A NaN is the extreme, but equals nothing.
            is_found = self.add(p.bitwise_or, is_found, self.add(p.not_equal, x, x))
        searched = tuple(size if axis in axes else 1 for axis, size in enumerate(shape_of(x)))
        indices = self.add(p.reshape, self.add(p.iota, size=numel(searched)), shape=searched)
        beyond = self.add(p.full, shape=(), value=2**62, dtype=dtypes.int64)
        found = self.add(p.where, is_found, indices, beyond)
        return self.add(p.reduce_min, found, **node.attributes)

    def _in_pieces(self, x: Value, axis: int) -> Value:
        """Sum within each piece, and add the sum of all the pieces before it."""
        shape, dtype = shape_of(x), x.type.dtype
        pieces, ones = ceil_div(shape[axis], PIECE), (1,) * len(shape)

        def along(*sizes: Size) -> Shape:
            return (*shape[:axis], *sizes, *shape[axis + 1 :])

        def placed(part: Value, start: int, length: Size) -> Value:
            starts = tuple(start * (each == axis) for each in range(len(shape)))
            room = self.zeros(part, along(length))
            return self.add(p.update_slice, room, part, starts=starts, steps=ones)

        def first(whole: Value, length: Size) -> Value:
            return self.add(
                p.slice_, whole, starts=(0,) * len(shape), steps=ones, shape=along(length)
            )

        x = self.add(p.cast, x, dtype=dtypes.float32) if dtype.is_narrow else x
        x = x if pieces * PIECE == shape[axis] else placed(x, 0, pieces * PIECE)
        x = self.add(p.reshape, x, shape=along(pieces, PIECE))
        # As within one kernel, a running total of floats is kept in float64.
        x = self.add(p.cast, x, dtype=dtypes.float64) if dtype.kind == "float" else x
        totals = self.add(p.reduce_sum, x, axes=(axis + 1,), keepdim=False)
        before = first(placed(self.add(p.cumsum, totals, axis=axis), 1, pieces + 1), pieces)
        before = self.add(p.reshape, before, shape=along(pieces, 1))
        sums = self.add(p.add, self.add(p.cumsum, x, axis=axis + 1), before)
        sums = self.add(p.reshape, self.add(p.cast, sums, dtype=dtype), shape=along(pieces * PIECE))
        return first(sums, shape[axis])
