"""Seeded random graphs, to check a back end against the interpreter.

`check_random_graph(seed, compile)` does the whole comparison for one seed.

Rounding must not decide a comparison or an index, or two right answers would differ. So a value
is *exact* if every back end computes the same bits, and only exact values reach discontinuous
operations. Inputs are small multiples of a quarter, which makes ties and zeros common.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.executor.interpreter import Interpreter
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.dtypes import DType
from oarlock.ir.graph import Graph, Literal, Node, TensorType, Value
from oarlock.ir.primitives import Primitive
from oarlock.ir.shape_rules import make_node

REAL_DTYPES = [dtype for dtype in dtypes.ALL if dtype.kind != "complex"]
Compile = Callable[[Graph], Callable[[Sequence[Any]], list[Any]]]
# The attributes of a `while` in which nothing grows.
FIXED = {"shapes": (), "new_sizes": ()}


class Builder:
    """Builds a graph by hand: ``b.add(p.exp, b.input(array))``."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.arrays: list[np.ndarray] = []
        self.nodes: list[Node] = []

    def input(self, array: np.ndarray) -> Value:
        self.arrays.append(np.asarray(array))
        self.inputs.append(Value(TensorType(array.shape, dtypes.as_dtype(array.dtype))))
        return self.inputs[-1]

    def add(self, primitive: Primitive, *inputs: Value, **attributes: Any) -> Any:
        self.nodes.append(make_node(primitive, inputs, attributes))
        outputs = self.nodes[-1].outputs
        return outputs if self.nodes[-1].subgraphs else outputs[0]

    def full(self, value: float, dtype: DType, shape: tuple[int, ...] = ()) -> Value:
        return self.add(p.full, shape=shape, value=value, dtype=dtype)

    def graph(self, *outputs: Value, updates: dict[Value, Value] | None = None) -> Graph:
        return Graph(self.inputs, self.nodes, outputs, updates or {})


def assert_same_results(
    graph: Graph, arrays: Sequence[np.ndarray], compile: Compile, tolerance: float | None = None
) -> None:
    """Compare outputs, inputs after the run, and exceptions with the interpreter's."""
    outcomes = []
    for run in (Interpreter(graph), compile(graph)):
        given = [array.copy() for array in arrays]
        try:
            outcomes.append((None, [*run(given), *given]))
        except (IndexError, AssertionError) as error:
            outcomes.append((repr(error), given))
        except ValueError:  # An arm that its sizes do not suit. The message may hold symbols.
            outcomes.append((ValueError, given))
    (expected_error, expected), (error, found) = outcomes
    assert error == expected_error
    for want, got in zip(expected, found, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        dtype = dtypes.as_dtype(want.dtype)
        if not dtype.is_differentiable:
            np.testing.assert_array_equal(got, want)
            continue
        wide = np.complex128 if dtype.kind == "complex" else np.float64
        want, got = want.astype(wide), got.astype(wide)
        rtol = 0.04 if dtype.is_narrow else 2e-4 if tolerance is None else tolerance
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * scale)


def check_random_graph(seed: int, compile: Compile) -> None:
    """Compare a back end with the interpreter on the graph of this seed."""
    assert_same_results(*random_graph(seed), compile)


def random_graph(seed: int, steps: int = 14) -> tuple[Graph, list[np.ndarray]]:
    """Return a graph with known sizes, and arrays for its inputs. A few of them fail a check."""
    maker = Maker(random.Random(seed), depth=0)
    return finished(maker, steps), maker.arrays


def finished(maker: Maker, steps: int) -> Graph:
    maker.grow(steps)
    used = {value for node in maker.nodes for value in node.inputs}
    outputs = [v for v in maker.pool if v not in used or maker.random.random() < 0.1]
    updates = {}
    for value in maker.inputs:
        if maker.random.random() < 0.3:
            updates[value] = maker.random.choice([v for v in maker.pool if v.type == value.type])
    return maker.graph(*outputs, updates=updates)


_SMOOTH = (p.sin, p.cos, p.tanh, p.sigmoid, p.erf)
_CONTINUOUS = (p.add, p.add, p.subtract, p.multiply, p.multiply, p.maximum, p.minimum)
_COMPARISONS = (p.equal, p.not_equal, p.less, p.less_equal)
_ON_INTEGERS = (p.floor_divide, p.remainder, p.power, p.shift_left, p.shift_right, p.bitwise_xor)


class Maker(Builder):
    def __init__(self, generator: random.Random, depth: int) -> None:
        super().__init__()
        self.random, self.depth = generator, depth
        self.pool: list[Value] = []
        self.inexact: set[Value] = set()

    def grow(self, steps: int) -> None:
        moves = [self.elementwise] * 6 + [self.move] * 4 + [self.reduce] * 3
        moves += [self.matmul, self.matmul, self.convolve, self.index, self.join, self.pool_windows]
        moves += [self.scan, self.sum_terms, self.unusual, self.along_rows, self.along_rows]
        moves += [self.control, self.recur] * (self.depth < 2)
        for _ in range(steps):
            if not self.pool or self.random.random() < 0.1:
                dtype = self.random.choice(REAL_DTYPES + [dtypes.float32] * 12)
                self.pool.append(self.fresh(self.shape(self.random.randint(0, 4)), dtype))
            x = self.random.choice(self.pool[-3:] if self.random.random() < 0.7 else self.pool)
            result = self.random.choice(moves)(x)
            if result is not None and self.count(result.type.shape) <= 200_000:
                self.pool.append(result)

    def add(self, primitive: Primitive, *inputs: Value, **attributes: Any) -> Any:
        result = super().add(primitive, *inputs, **attributes)
        sums = primitive.family in ("reduction", "cumulative", "contraction", "control")
        rounds = primitive in (*_SMOOTH, p.exp, p.log1p, p.overlap_add, p.scatter, p.add)
        for value in self.nodes[-1].outputs:
            is_rounded = value.type.dtype.is_differentiable and (sums or rounds)
            if is_rounded or not self.inexact.isdisjoint(inputs):
                self.inexact.add(value)
        return result

    def size(self) -> int:
        return self.random.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 9, 16, 17, 24, 40] * 4 + [0])

    def shape(self, rank: int) -> tuple[int, ...]:
        shape = tuple(self.size() for _ in range(rank))
        return shape if self.count(shape) <= 20_000 else self.shape(rank)

    def array(self, shape: Any, dtype: DType, low: int = -8, high: int = 8) -> np.ndarray:
        numbers = np.random.default_rng(self.random.getrandbits(32)).integers(low, high + 1, shape)
        scaled = (
            numbers / 4
            if dtype.kind == "float"
            else numbers > 0
            if dtype.kind == "bool"
            else numbers
        )
        return np.asarray(scaled).astype(dtype.numpy)

    def fresh(self, shape: Any, dtype: DType, low: int = -8, high: int = 8) -> Value:
        array = self.array(shape, dtype, low, high)
        if self.depth or self.random.random() < 0.1:
            return self.add(p.constant, literal=Literal(array))
        self.pool.insert(0, self.input(array))
        return self.pool[0]

    def like(self, shape: Any, dtype: DType) -> Value:
        """Return a value of this type: an old one, a number, or a new one in some layout."""
        old = [value for value in self.pool if value.type == (tuple(shape), dtype)]
        chance = self.random.random()
        if old and chance < 0.6:
            return self.random.choice(old)
        if chance > 0.9:
            return self.full(self.random.choice([0, 1, 2, -1]), dtype, tuple(shape))
        if chance > 0.75:
            axes = self.random.sample(range(len(shape)), len(shape))
            source = self.fresh([shape[axes.index(i)] for i in range(len(shape))], dtype)
            return self.add(p.transpose, source, axes=tuple(axes))
        return self.fresh(tuple(shape), dtype)

    def partner(self, x: Value, dtype: DType | None = None) -> Value:
        shape = list(x.type.shape)
        if self.random.random() < 0.4:
            shape = [self.random.choice([size, 1]) for size in shape[self.random.randint(0, 2) :]]
        return self.like(shape, dtype or x.type.dtype)

    def as_float(self, x: Value) -> Value:
        if x.type.dtype.kind == "float":
            return x
        return self.add(p.sin, self.add(p.cast, x, dtype=dtypes.float32))

    def elementwise(self, x: Value) -> Value:
        choose, dtype, y = self.random.choice, x.type.dtype, self.partner(x)
        is_exact = self.inexact.isdisjoint([x, y])
        kind = self.random.randrange(8)
        if kind == 0 and is_exact:
            return self.add(p.where, self.add(choose(_COMPARISONS), x, y), x, self.partner(x))
        if kind == 1 and is_exact:
            return self.add(p.cast, x, dtype=choose(REAL_DTYPES))
        if dtype.kind == "bool":
            return self.add(choose([p.add, p.multiply, p.bitwise_xor, p.less, p.maximum]), x, y)
        if dtype.kind == "int" and kind < 4:
            return self.add(choose(_ON_INTEGERS), x, y)
        if dtype.kind == "float" and kind < 4:
            if not is_exact and kind == 2:  # Bounded, so that errors do not grow without limit.
                return self.add(p.tanh, self.add(p.multiply, x, self.full(0.125, dtype)))
            if is_exact and self.random.random() < 0.2:
                base = self.add(p.absolute, self.add(p.tanh, x))
                return self.add(p.power, base, self.fresh(y.type.shape, dtype, 0, 12))
            return self.add(choose(_SMOOTH if is_exact else (p.negative, p.absolute)), x)
        return self.add(choose(_CONTINUOUS), *self.random.sample([x, y], 2))

    def slicing(self, shape: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
        ranges = []
        for size in shape:
            low, high = sorted(self.random.randint(0, size) for _ in range(2))
            part = range(size) if self.random.random() < 0.5 else range(low, min(high + 1, size))
            ranges.append(part[:: self.random.choice([1, 1, 1, 1, 2, -1, -3])])
        starts = tuple(each[0] if each else 0 for each in ranges)
        return {"starts": starts, "steps": tuple(r.step for r in ranges)}, tuple(map(len, ranges))

    def move(self, x: Value) -> Value:
        shape, kind = x.type.shape, self.random.randrange(6)
        if kind == 0:
            return self.add(
                p.transpose, x, axes=tuple(self.random.sample(range(len(shape)), len(shape)))
            )
        if kind == 1:
            wide = [self.size() if size == 1 else size for size in (1, *shape)]
            return self.add(p.broadcast, x, shape=tuple(wide[len(shape) > 3 :]))
        where, part = self.slicing(shape)
        if kind == 2:
            return self.add(p.slice_, x, shape=part, **where)
        if kind == 3:
            return self.add(p.update_slice, x, self.like(part, x.type.dtype), **where)
        left, sizes = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            sizes.append(self.random.choice([n for n in range(1, 41) if left % n == 0]))
            left //= sizes[-1]
        return self.add(p.reshape, x, shape=(*sizes, left))

    def reduce(self, x: Value) -> Value:
        shape = x.type.shape
        axes = tuple(axis for axis in range(len(shape)) if self.random.random() < 0.5)
        choices = [p.reduce_sum] * 2 * (x.type.dtype.kind != "bool")
        if all(shape[axis] for axis in axes):
            choices += [p.reduce_max, p.reduce_min] + [p.argmax, p.argmin] * (x not in self.inexact)
        if x.type.dtype.kind == "int":
            choices.append(p.reduce_prod)
        if not choices:
            return x
        return self.add(
            self.random.choice(choices), x, axes=axes, keepdim=self.random.random() < 0.5
        )

    def along_rows(self, x: Value) -> Value | None:
        """Use the results of reductions at every element, as softmax and attention do."""
        if len(x.type.shape) < 2 or not all(x.type.shape):
            return None
        x = self.as_float(x)
        for _ in range(self.random.randint(1, 3)):
            shape = x.type.shape
            if not 0 < self.count(shape) <= 200_000:
                break
            axes = (self.random.choice([*range(len(shape)), len(shape) - 1]),)
            extreme = self.add(p.reduce_max, x, axes=axes, keepdim=True)
            x = self.add(p.subtract, x, extreme)
            if self.random.random() < 0.2:  # Then later moves may read it too.
                self.pool.append(x)
            x = self.as_float(self.random.choice([self.matmul, self.elementwise])(x) or x)
        return x

    def scan(self, x: Value) -> Value | None:
        if not x.type.shape or x.type.dtype.kind == "bool":
            return None
        primitive = self.random.choice([p.cumsum, p.cumprod][: 1 + (x.type.dtype.kind == "int")])
        return self.add(primitive, x, axis=self.random.randrange(len(x.type.shape)))

    def matmul(self, x: Value) -> Value | None:
        shape, dtype = x.type
        if len(shape) < 2 or dtype.kind == "bool" or max(shape) > 500:
            return None
        batch = self.random.choice([(), shape[:-2], shape[-3:-2]])
        if self.random.random() < 0.7:
            return self.add(p.matmul, x, self.like((*batch, shape[-1], self.size()), dtype))
        return self.add(p.matmul, self.like((*batch, self.size(), shape[-2]), dtype), x)

    def convolve(self, x: Value) -> Value | None:
        shape = x.type.shape
        if len(shape) < 3 or not all(shape) or max(shape) > 100:
            return None
        x, spatial, choose = self.as_float(x), shape[2:], self.random.choice
        padding = tuple((choose([0, 1, 2]), choose([0, 1])) for _ in spatial)
        dilations = tuple(choose([1, 1, 2]) for _ in spatial)
        room = [(n + sum(pad) - 1) // d + 1 for n, pad, d in zip(spatial, padding, dilations)]
        groups = choose([n for n in (1, 1, 2, shape[1]) if shape[1] % n == 0])
        weight = (
            groups * choose([1, 3, 8]),
            shape[1] // groups,
            *(min(n, choose([1, 2, 3])) for n in room),
        )
        geometry = {"padding": padding, "dilations": dilations, "groups": groups}
        geometry["strides"] = tuple(choose([1, 1, 2, 3]) for _ in spatial)
        w = self.like(weight, x.type.dtype)
        y = self.add(p.conv, x, w, **geometry)
        kind = self.random.randrange(3)
        if kind == 0:
            return y
        if kind == 1:
            return self.add(p.conv_input_gradient, y, w, shape=shape, **geometry)
        return self.add(p.conv_weight_gradient, x, y, shape=weight, **geometry)

    def pool_windows(self, x: Value) -> Value | None:
        shape = x.type.shape
        if not shape or not all(shape):
            return None
        sizes = shape[-self.random.randint(1, 2) :]
        dilations = tuple(self.random.choice([1, 1, 2]) for _ in sizes)
        window = tuple(
            min(self.random.randint(1, 3), (n - 1) // d + 1) for n, d in zip(sizes, dilations)
        )
        steps = {"strides": tuple(self.random.randint(1, 3) for _ in sizes), "dilations": dilations}
        patches = self.add(p.windows, x, window=window, **steps)
        if self.random.random() < 0.4:
            return patches
        return self.add(p.overlap_add, self.elementwise(patches), shape=shape, **steps)

    def index(self, x: Value) -> Value | None:
        shape, dtype = x.type
        if not shape or not all(shape):
            return None
        picked = self.shape(self.random.randint(0, 2))
        indices = []
        for size in shape[: self.random.randint(1, 2)]:
            high = size if self.random.random() < 0.05 else size - 1
            raw = self.fresh(picked[self.random.randint(0, 1) :], dtypes.int32, -size, high)
            checks = {"size": size, "wrap": True, "error": IndexError, "what": "index"}
            indices.append(self.add(p.checked_index, raw, **checks))
        rows = self.add(p.gather, x, *indices)
        if self.random.random() < 0.5 or self.count(rows.type.shape) > 200_000:
            return rows
        combine = self.random.choice(
            ["set", "add", "max", "min", "multiply"][: 4 + (dtype.kind == "int")]
        )
        return self.add(p.scatter, x, self.like(rows.type.shape, dtype), *indices, combine=combine)

    def join(self, x: Value) -> Value | None:
        shape, dtype = x.type
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        other = self.like((*shape[:axis], self.size(), *shape[axis + 1 :]), dtype)
        parts = [x, other, self.like(shape, dtype)]
        return self.add(p.concat, *self.random.sample(parts, self.random.randint(1, 3)), axis=axis)

    def sum_terms(self, x: Value) -> Value | None:
        """Make the sums that the gradients of slices and of unrolled loops make."""
        shape, dtype = x.type
        if len(shape) != 2 or dtype.kind == "bool" or max(shape) > 500:
            return None
        for _ in range(self.random.randint(2, 7)):
            if self.random.random() < 0.6:
                depth = self.size()
                left, right = (
                    self.like((shape[0], depth), dtype),
                    self.like((depth, shape[1]), dtype),
                )
                term = self.add(p.matmul, left, right)
            else:
                start = self.random.randint(0, shape[1])
                part = self.like((shape[0], self.random.randint(0, shape[1] - start)), dtype)
                term = self.add(
                    p.update_slice,
                    self.full(0, dtype, shape),
                    part,
                    starts=(0, start),
                    steps=(1, 1),
                )
            x = self.add(p.add, x, term)
        return x

    def unusual(self, x: Value) -> Value | None:
        shape, dtype = x.type
        kind = self.random.randrange(4)
        if kind == 0 and shape and x not in self.inexact:
            return self.add(
                p.argsort, x, axis=len(shape) - 1, descending=self.random.random() < 0.5
            )
        if kind == 1 and dtype is dtypes.float32:
            wide = self.add(p.cast, x, dtype=dtypes.complex64)
            return self.add(
                p.absolute, self.add(p.multiply, wide, self.full(1 + 2j, wide.type.dtype))
            )
        if kind == 2:
            return self.add(p.random_bits, self.add(p.iota, size=self.size()))
        ok = self.add(p.less, self.fresh((), dtypes.int32), self.full(8, dtypes.int32))
        return self.add(p.check, x, ok, error=AssertionError, message="Eight is too many.")

    def recur(self, x: Value) -> Value | None:
        """Scan over `x`, with the products and sums that a recurrent cell and its gradient have."""
        if not x.type.shape or self.count(x.type.shape[:1]) > 40:
            return None
        (length, *row), dtype = x.type
        state, other = self.like(row, dtype), self.random.choice(self.pool)
        is_cell = len(row) == 2 and dtype.kind == "float" and self.count(row[1:]) <= 100
        square = (row[1], row[1]) if is_cell else ()
        total, weight = self.like(square, dtype), self.like(square, dtype)
        body = self.inner([state, total, Value(TensorType(tuple(row), dtype)), other, weight])
        new, (_, summed, given, _, shared) = body.like(row, dtype), body.inputs
        stacked = self.random.choice(body.pool)
        if is_cell:
            new = body.add(p.tanh, body.add(p.add, new, body.add(p.matmul, given, shared)))
            across = body.add(p.transpose, new, axes=(1, 0))
            summed = body.add(p.add, summed, body.add(p.matmul, across, given))
            stacked = self.random.choice([stacked, body.add(p.matmul, new, shared)])
        if self.count((length, *stacked.type.shape)) > 200_000:
            return None
        options = {"carried": 2, "sequences": 1, "reverse": self.random.random() < 0.5}
        graph = body.graph(new, summed, stacked)
        results = self.add(
            p.scan, state, total, x, other, weight, body=graph, length=length, **options
        )
        self.pool += results[:2]
        return results[2]

    def count(self, shape: Any) -> int:
        return math.prod(shape)

    def inner(self, operands: Sequence[Value]) -> Maker:
        maker = type(self)(self.random, self.depth + 1)
        maker.inputs = [Value(value.type) for value in operands]
        maker.pool = list(maker.inputs)
        # A loop's later trips start from rounded values.
        maker.inexact = {value for value in maker.inputs if value.type.dtype.kind == "float"}
        maker.grow(self.random.randint(0, 4))
        return maker

    def control(self, x: Value) -> Value:
        operands = [x, *self.random.choices(self.pool, k=2)]
        types = [value.type for value in operands[:2]]
        if self.random.random() < 0.5:
            arms = [self.inner(operands) for _ in range(2)]
            branches = tuple(arm.graph(*(arm.like(*each) for each in types)) for arm in arms)
            shapes = tuple(shape for shape, _ in types)
            test = self.fresh((), dtypes.bool_)
            results = self.add(
                p.cond,
                test,
                *operands,
                **dict(zip(p.cond.subgraphs, branches)),
                shapes=shapes,
                new_sizes=(),
            )
        else:
            trips = self.fresh((), dtypes.int64, 0, 3)
            goes_on = self.add(p.less, self.full(0, dtypes.int64), trips)
            body = self.inner([goes_on, trips, *operands])
            left = body.add(p.subtract, body.inputs[1], body.full(1, dtypes.int64))
            again = body.add(p.less, body.full(0, dtypes.int64), left)
            graph = body.graph(again, left, *(body.like(*each) for each in types))
            results = self.add(p.while_, goes_on, trips, *operands, body=graph, **FIXED)
        self.inexact -= {value for value in results if value.type.dtype.kind != "float"}
        self.pool.append(results[-1])
        return results[-2]
