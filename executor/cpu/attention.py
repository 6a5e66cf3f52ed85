"""Attention in tiles, with an online softmax, and its gradient.

::

    for each task: a matrix of the batch, and a block of queries
        for each block of keys that they can see
            scores = keys @ queries.T
            peak, total, and the result so far are rescaled to the new largest score
            result.T += values.T @ exp(scores - peak)

Vectors lie along the queries. So a softmax never sums across lanes, and keys and values are read a
scalar at a time. The gradient computes each tile's weights again, from the final peaks and totals.
One task takes all the queries of its matrix there, so that no two add to one key's gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from oarlock.executor.cpu.arithmetic import compute
from oarlock.executor.cpu.body import Body, Rendered
from oarlock.executor.cpu.elements import from_memory, memory_element
from oarlock.executor.cpu.machine import Machine
from oarlock.executor.cpu.matrices import TILE_ROWS, Matrices, Matrix
from oarlock.executor.cpu.writer import Integer, Term, Variable
from oarlock.executor.lowering import Kernel
from oarlock.executor.lowering.views import dense_strides
from oarlock.ir import dtypes
from oarlock.ir.sizes import ceil_div, numel

# A block of keys and values stays in the first-level cache while the panels of queries pass.
KEYS, QUERIES = 8 * TILE_ROWS, 64


def render_attention(kernel: Kernel, name: str, machine: Machine) -> Rendered:
    """Return the function of a kernel that has `attention`."""
    attention = _Attention(kernel, name, machine)
    return attention.forward() if "result" in attention.ops else attention.backward()


class _Attention:
    def __init__(self, kernel: Kernel, name: str, machine: Machine) -> None:
        assert kernel.attention is not None
        self.kernel, self.body = kernel, Body(kernel, name)
        roles, self.width, self.value_width, self.is_causal, self.hidden = kernel.attention
        self.code, self.ops = self.body.code, dict(zip(roles, kernel.ops))
        self.dtype = self.ops["query"].dtype
        self.element = memory_element(self.dtype)
        self.tiles = Matrices(self.code, self.body.scratch, self.element, machine)
        self.lanes, self.panel = self.tiles.lanes, self.tiles.panel
        self.queries, self.keys = kernel.inner
        self.key_block = self.tiles.new(KEYS, self.width)
        self.value_block = self.tiles.new(KEYS, self.value_width)
        # Set for each task: the position in the batch; and for each block, its start and length.
        self.batch: list[Term] = []
        self.first_query = self.query_count = self.first_key = self.code.integer(0)

    def forward(self) -> Rendered:
        code, tiles, zero = self.code, self.tiles, self.code.constant(self.element, 0, self.lanes)
        rows, result_rows = tiles.new(QUERIES, self.width), tiles.new(QUERIES, self.value_width)
        queries, result = tiles.new_panels(rows), tiles.new_panels(result_rows)
        weights, (peaks, totals) = tiles.new(KEYS, self.panel), self._statistics(2)
        sizes = [*self.kernel.outer, ceil_div(self.queries, QUERIES)]
        with code.loop(self.body.begin, self.body.end) as task:
            *self.batch, block = code.unravel(task, sizes)
            self._start_block(block * QUERIES)
            self._load_queries("query", rows, queries)
            tiles.fill(result, 0)
            tiles.fill(peaks, -math.inf)
            tiles.fill(totals, 0)
            for in_block in self._key_blocks():
                with code.loop(0, self.query_count, self.panel) as start:
                    count = in_block
                    if self.is_causal:
                        count = count.at_most(
                            self.first_query + start + self.panel - self.first_key
                        )
                    with code.when(count > 0):
                        own, sums = queries.panel(start), result.panel(start)
                        tiles.multiply(self.key_block, own, weights, count, self.width)
                        factors = [
                            self._soften(weights.part(0, lane), count, start + lane, peaks, totals)
                            for lane in range(0, self.panel, self.lanes)
                        ]
                        values = self.value_block.transposed()
                        tiles.multiply(values, weights, sums, self.value_width, count, factors)
            with code.loop(0, self.query_count, self.lanes) as start:
                scale = (zero + 1) / tiles.vector(totals, 0, start)
                tiles.from_panels(result, result_rows, start, scale)
            tiles.store_rows(result_rows, self._matrix("result"), self.query_count)
            with code.loop(0, self.query_count) as query:
                for role, source in (("peak", peaks), ("total", totals)):
                    self._matrix(role).at(query, 0).store(source.at(0, query).load(self.element))
        return Rendered(code, numel(sizes))

    def _soften(
        self, scores: Matrix, count: Term, start: Term, peaks: Matrix, totals: Matrix
    ) -> Term:
        """Turn a vector of queries' scores into weights. Return the factor for their older sums."""
        code, tiles = self.code, self.tiles
        old = tiles.vector(peaks, 0, start)
        peak, total = Variable(old), Variable(old.like(0))
        masked, dropped = self._masking(start), self._dropping(start)
        with code.loop(0, count) as key:
            score = masked(tiles.vector(scores, key, 0), key)[0]
            scores.at(key, 0).store(score)
            peak.set((score > peak.get()).select(score, peak.get()))
        peaks.at(0, start).store(peak.get())
        # A query that has seen nothing so far may still see something in a later block.
        shift = peak.get().equals(-math.inf).select(0.0, peak.get())
        with code.loop(0, count) as key:
            weight = self._exp(tiles.vector(scores, key, 0) - shift)
            total.set(total.get() + weight)
            scores.at(key, 0).store(dropped(key)(weight))
        factor = self._exp(old - shift)
        totals.at(0, start).store(tiles.vector(totals, 0, start).times_plus(factor, total.get()))
        return factor

    def backward(self) -> Rendered:
        code, tiles = self.code, self.tiles
        rows, given_rows = tiles.new(QUERIES, self.width), tiles.new(QUERIES, self.value_width)
        queries, given, found = map(tiles.new_panels, (rows, given_rows, rows))
        weights, slopes, statistics = *(tiles.new(KEYS, QUERIES) for _ in "ws"), self._statistics(3)
        with code.loop(self.body.begin, self.body.end) as task:
            self.batch = code.unravel(task, self.kernel.outer)
            of_keys = self._matrix("key_gradient")._replace(columns=rows.row_step)
            of_values = self._matrix("value_gradient")._replace(columns=given_rows.row_step)
            for gradient in (of_keys, of_values):
                tiles.fill(gradient._replace(rows=self.keys + TILE_ROWS - 1), 0)
            with code.loop(0, self.queries, QUERIES) as first:
                self._start_block(first)
                self._load_queries("query", rows, queries)
                self._load_queries("gradient", given_rows, given)
                tiles.fill(found, 0)
                with code.loop(0, QUERIES) as query:
                    source = query.at_most(self.query_count - 1)
                    for role, target in zip(("peak", "total", "overlap"), statistics):
                        number = self._matrix(role).at(source, 0).load(self.element)
                        target.at(0, query).store(number)
                for count in self._key_blocks():
                    with code.loop(0, self.query_count, self.panel) as start:
                        pair = [
                            x.part(0, start)._replace(columns=self.panel) for x in (weights, slopes)
                        ]
                        own, theirs = queries.panel(start), given.panel(start)
                        tiles.multiply(self.key_block, own, pair[0], count, self.width)
                        tiles.multiply(self.value_block, theirs, pair[1], count, self.value_width)
                        with code.loop(start, start + self.panel, self.lanes) as lane:
                            self._slopes(weights, slopes, count, lane, statistics)
                        keys, sums = self.key_block.transposed(), found.panel(start)
                        tiles.multiply(keys, pair[1], sums, self.width, count, True)
                    for left, right, sums in (
                        (weights, given_rows, of_values),
                        (slopes, rows, of_keys),
                    ):
                        part = sums.part(self.first_key, 0)
                        tiles.multiply(left, right, part, count, self.query_count, True)
                with code.loop(0, self.query_count, self.lanes) as start:
                    tiles.from_panels(found, rows, start, None)
                tiles.store_rows(rows, self._matrix("query_gradient"), self.query_count)
        return Rendered(code, numel(self.kernel.outer))

    def _slopes(
        self, weights: Matrix, slopes: Matrix, count: Term, start: Term, statistics: list[Matrix]
    ) -> None:
        """Turn scores into weights, and the weights' gradients into those of the scores."""
        code, tiles = self.code, self.tiles
        peak, total, overlap = (tiles.vector(each, 0, start) for each in statistics)
        scale, masked, dropped = total.like(1) / total, self._masking(start), self._dropping(start)
        with code.loop(0, count) as key:
            score, is_seen = masked(tiles.vector(weights, key, start), key)
            weight, drop = self._exp(score - peak) * scale, dropped(key)
            slope = weight * (drop(tiles.vector(slopes, key, start)) - overlap)
            weights.at(key, start).store(drop(weight))
            slopes.at(key, start).store(slope if is_seen is None else is_seen.select(slope, 0.0))
        # The last tile of keys is added whole.
        with code.loop(count, (count + (TILE_ROWS - 1)).at_most(KEYS)) as key:
            for matrix in (weights, slopes):
                matrix.at(key, start).store(total.like(0))

    def _statistics(self, count: int) -> list[Matrix]:
        return [self.tiles.new(1, QUERIES) for _ in range(count)]

    def _start_block(self, first: Term) -> None:
        self.first_query, self.query_count = first, (self.queries - first).at_most(QUERIES)

    def _matrix(self, role: str) -> Matrix:
        """Return an operand's matrix for this task. Rows of queries start at the block's first."""
        op = self.ops[role]
        *leading, by_query, by_key = op.detail.strides
        offset = self.code.dot([*self.batch, self.first_query], [*leading, by_query])
        element = memory_element(op.dtype)
        first = self.body.pointers[op.detail.slot].offset(element, offset)
        if role == "mask":
            return Matrix(first, element, by_query, by_key)
        is_wide = role in ("value", "result", "gradient")
        columns = self.value_width if is_wide else self.width
        is_by_key = role.startswith(("key", "value"))
        return Matrix(first, element, by_key if is_by_key else by_query, columns=columns)

    def _load_queries(self, role: str, rows: Matrix, panels: Matrix) -> None:
        padded = (self.query_count + (self.panel - 1)) & -self.panel
        self.tiles.load_rows(self._matrix(role), rows, self.query_count, padded)
        with self.code.loop(0, padded, self.lanes) as start:
            self.tiles.to_panels(rows, panels, start)

    def _key_blocks(self) -> Iterator[Term]:
        """Load each block of keys and values that a query of the block sees; yield its length."""
        end = self.code.integer(self.keys)
        if self.is_causal:
            end = end.at_most(self.first_query + self.query_count)
        with self.code.loop(0, end, KEYS) as self.first_key:
            count = (end - self.first_key).at_most(KEYS)
            padded = (count + (TILE_ROWS - 1)).at_most(KEYS)
            for role, block in (("key", self.key_block), ("value", self.value_block)):
                source = self._matrix(role).part(self.first_key, 0)
                self.tiles.load_rows(source, block, count, padded)
            yield count

    def _ramp(self, element: str, start: Integer) -> Term:
        lanes = ", ".join(f"{element} {lane}" for lane in range(self.lanes))
        first = self.code.integer(start)
        first = first if element == "i64" else first.convert("trunc", element)
        return Term(self.code, element, self.lanes, f"<{lanes}>") + first

    def _masking(self, start: Term) -> Callable[[Term, Term], tuple[Term, Term | None]]:
        """Return what masks one key's scores for a vector of queries, and says which see it."""
        places, mask = [], self.ops.get("mask")
        if mask is not None:
            matrix = self._matrix("mask").part(0, self.first_key)
            lanes = range(self.lanes if matrix.row_step != 0 else 1)
            places = [matrix.part((start + i).at_most(self.query_count - 1), 0) for i in lanes]
        ahead = self._ramp("i32", self.first_query + start - self.first_key)

        def masked(score: Term, key: Term) -> tuple[Term, Term | None]:
            is_seen = None
            if mask is not None:
                entries = self.code.vector([row.at(0, key).load(row.element) for row in places])
                entries = from_memory(entries, mask.dtype)
                is_seen = None if entries.is_float else entries
                score = score + entries if is_seen is None else is_seen.select(score, self.hidden)
            if self.is_causal:
                score = (ahead >= key.convert("trunc", "i32")).select(score, -math.inf)
            return score, is_seen

        return masked

    def _dropping(self, start: Term) -> Callable[[Term], Callable[[Term], Term]]:
        """Return what gives, for one key, the dropout of a vector of queries' weights."""
        if "counter" not in self.ops:
            return lambda key: lambda weight: weight
        counter, rate, gain = (
            (matrix := self._matrix(role)).first.load(matrix.element)
            for role in ("counter", "rate", "gain")
        )
        strides = dense_strides(self.kernel.sizes)
        corner = self.code.dot([*self.batch, self.first_query, self.first_key], strides) + counter
        positions = self._ramp("i64", start) * self.keys + corner

        def dropout(key: Term) -> Callable[[Term], Term]:
            # The draw of `generator.random_uniform`.
            bits = compute("random_bits", dtypes.int64, positions + key).convert("trunc", "i32")
            is_kept = (bits & (2**24 - 1)).convert("sitofp", "float") * 2.0**-24 >= rate
            return lambda weight: is_kept.select(weight * gain, 0.0)

        return dropout

    def _exp(self, x: Term) -> Term:
        return compute("exp", self.dtype, x)
