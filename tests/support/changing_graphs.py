"""Seeded random graphs whose sizes are symbols, each run for several sizes, 0 and 1 among them."""

import random

import numpy as np
import pytest
from random_graphs import Maker, assert_same_results, finished

from oarlock.ir import dtypes, primitives as p
from oarlock.ir.assumptions import Assumptions, assuming
from oarlock.ir.graph import TensorType, Value
from oarlock.ir.sizes import Dim, is_known, numel, size_max, size_min
from oarlock.ir.specialise import specialise, substitute

A, B, C = map(Dim.of, "abc")
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33]


class ChangingMaker(Maker):
    """Its `arrays` are functions of the sizes. An example answers the questions that it asks."""

    def size(self):
        symbolic = [A, A, A, B, B, C, 2 * A, 8 * B, A + 1, A + B, (B + 1) // 2]
        return self.random.choice(symbolic) if self.random.random() < 0.55 else super().size()

    def count(self, shape):
        return substitute(numel(shape), dict.fromkeys("abc", 12))

    def add(self, primitive, *inputs, **attributes):
        with assuming(None):
            return super().add(primitive, *inputs, **attributes)

    def input(self, array):
        value = super().input(array)
        self.arrays[-1] = lambda sizes: array
        return value

    def fresh(self, shape, dtype, low=-8, high=8):
        if is_known([*shape, low, high]):
            return super().fresh(shape, dtype, low, high)
        if self.depth:
            numbers = self.add(p.iota, size=numel(shape))
            numbers = self.add(p.remainder, numbers, self.full(size_min(high + 1, 5), dtypes.int64))
            return self.add(p.cast, self.add(p.reshape, numbers, shape=tuple(shape)), dtype=dtype)

        def array(sizes):
            least, most = substitute((low, high), sizes)
            return self.array(substitute(tuple(shape), sizes), dtype, least, max(least, most))

        self.inputs.append(Value(TensorType(tuple(shape), dtype)))
        self.arrays.append(array)
        self.pool.insert(0, self.inputs[-1])
        return self.pool[0]

    def partner(self, x, dtype=None):
        shape = x.type.shape
        if self.random.random() < 0.08 and shape and isinstance(shape[-1], Dim):
            return self.like((*shape[:-1], C), x.type.dtype)  # It must be equal, or one be 1.
        return super().partner(x, dtype)

    def slicing(self, shape):
        parts = [self.part_of(size) for size in shape]
        starts, steps, counts = (tuple(part[i] for part in parts) for i in range(3))
        return {"starts": starts, "steps": steps}, counts

    def part_of(self, size):
        whole, backwards = (0, 1, size), (size - 1, -1, size)
        halves = [(0, 2, (size + 1) // 2), (size // 2, 1, size - size // 2)]
        clipped = [(0, 1, size_min(size, 3)), (1, 1, size_max(size - 1, 0))]
        return self.random.choice([whole] * 6 + [backwards, *halves, *clipped])

    def move(self, x):
        shape, kind = x.type.shape, self.random.randrange(8)
        if kind == 0 and len(shape) > 1:
            axis = self.random.randrange(len(shape) - 1)
            joined = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
            return self.add(p.reshape, x, shape=joined)
        if kind == 1:
            return self.add(p.reshape, x, shape=tuple(self.random.sample(shape, len(shape))))
        if kind == 2 and shape and x.type.dtype.kind != "bool":
            return self.add(p.sum_to, x, shape=self.partner(x).type.shape)
        if kind == 3:
            return self.add(p.add, x, self.full(self.size() - 3, x.type.dtype))
        state = self.random.getstate()
        is_reshape = self.random.randrange(6) > 3
        self.random.setstate(state)
        return None if is_reshape and not is_known(shape) else super().move(x)

    def convolve(self, x):
        return super().convolve(x) if is_known(x.type.shape[1:2]) else None

    def sum_terms(self, x):
        return super().sum_terms(x) if is_known(x.type.shape[1:]) else None


def changing_graph(seed):
    """Return a graph in the symbols a, b and c, and a function of the sizes for each input."""
    for attempt in range(100):
        maker = ChangingMaker(random.Random(f"{seed} {attempt}"), depth=0)
        try:
            with assuming(Assumptions(dict.fromkeys("abc", 9))):
                graph = finished(maker, 10)
            specialise(graph, dict.fromkeys("abc", 9))
        except (ValueError, IndexError):
            continue
        if graph.free_symbols:
            return graph, maker.arrays
    raise AssertionError("No attempt gave a graph.")


def check_changing_graph(seed, prepare, runs=5):
    """Compare ``prepare(graph)(sizes)`` with the interpreter. Return how many sizes were valid."""
    (graph, makers), generator = changing_graph(seed), random.Random(seed)
    for_sizes, valid = prepare(graph), 0
    for _ in range(runs):
        sizes = {name: generator.choice(SIZES) for name in "abc"}
        sizes["c"] = generator.choice([sizes["a"], sizes["b"], sizes["c"], 1])
        try:
            exact = specialise(graph, sizes)
        except (ValueError, IndexError) as error:
            with pytest.raises(type(error)):
                for_sizes(sizes)
            continue
        values = [*exact.inputs, *(v for node in exact.all_nodes() for v in node.outputs)]
        if max(np.prod(value.type.shape) for value in values) <= 2_000_000:
            arrays = [make(sizes) for make in makers]
            assert_same_results(exact, arrays, lambda _, sizes=sizes: for_sizes(sizes))
            valid += 1
    return valid


def check_sizes(graph, for_sizes, each_sizes):
    """Compare with the interpreter on normal numbers, for each of these sets of sizes."""
    generator = np.random.default_rng(0)
    for sizes in each_sizes:
        exact = specialise(graph, sizes)
        types = [value.type for value in exact.inputs]
        arrays = [generator.standard_normal(shape).astype(dtype.numpy) for shape, dtype in types]
        assert_same_results(exact, arrays, lambda _, sizes=sizes: for_sizes(sizes))
