"""What fusion and the memory plan achieve. The back ends' tests check the values."""

import functools

import numpy as np
import pytest
from guard_pages import compile_guarded, compile_on_cpu
from random_graphs import FIXED, Builder, assert_same_results, check_random_graph

from oarlock.executor.cpu import CompiledGraph, compiled
from oarlock.executor.lowering import (
    Address,
    Chain,
    Extern,
    Kernel,
    Launch,
    Loop,
    Op,
    Pointer,
    StopIfFailed,
    Target,
    lower,
)
from oarlock.executor.lowering.schedule import inner_blocks
from oarlock.ir import dtypes, primitives as p

GENERATING = Target(keeps_convolutions=True)
ON_BLAS = Target(calls_out=lambda node: node.primitive is p.matmul)


def ones(b, *shape):
    return b.input(np.ones(shape, "f4"))


def test_movement_and_elementwise_work_are_one_kernel():
    b = Builder()
    x = b.add(p.transpose, ones(b, 6, 8), axes=(1, 0))
    x = b.add(p.slice_, b.add(p.exp, x), starts=(0, 0), steps=(1, 1), shape=(8, 6))
    x = b.add(p.tanh, b.add(p.reshape, x, shape=(48,)))
    schedule = lower(b.graph(b.add(p.reduce_sum, x, axes=(0,), keepdim=False)), Target())
    assert (len(schedule.steps), schedule.arena_bytes) == (1, 0)


def test_a_weight_is_updated_by_the_kernel_of_its_gradient():
    b = Builder()
    w, x, y = ones(b, 8, 16), ones(b, 8, 4), ones(b, 4, 16)
    step = b.add(p.multiply, b.add(p.matmul, x, y), b.full(0.1, dtypes.float32))
    graph = b.graph(updates={w: b.add(p.subtract, w, step)})
    (launch,) = lower(graph, GENERATING).steps
    assert launch.kernel.is_contraction
    assert [type(step) for step in lower(graph, ON_BLAS).steps] == [Extern, Launch]


def softmax(b, x):
    along = {"axes": (len(x.type.shape) - 1,), "keepdim": True}
    grown = b.add(p.exp, b.add(p.subtract, x, b.add(p.reduce_max, x, **along)))
    return b.add(p.divide, grown, b.add(p.reduce_sum, grown, **along))


def test_attention_with_squared_scores_is_one_chain_whose_scores_stay_with_each_thread():
    b, random = Builder(), np.random.default_rng(0)
    q, k, v = (b.input(random.standard_normal((3, 4, 40, 24), "f4")) for _ in range(3))
    scores = b.add(p.matmul, q, b.add(p.transpose, k, axes=(0, 1, 3, 2)))
    graph = b.graph(b.add(p.matmul, softmax(b, b.add(p.multiply, scores, scores)), v))
    schedule = CompiledGraph(graph, threads=2).schedule
    (chain,) = schedule.steps
    assert isinstance(chain, Chain) and schedule.arena_bytes == chain.room.nbytes
    assert_same_results(graph, b.arrays, functools.partial(compile_guarded, threads=2))


def test_a_kernel_that_reads_other_rows_ends_a_chain():
    b = Builder()
    x = softmax(b, b.input(np.random.default_rng(0).standard_normal((256, 256), "f4")))
    mirrored = b.add(p.slice_, x, starts=(255, 0), steps=(-1, 1), shape=(256, 256))
    graph = b.graph(softmax(b, b.add(p.add, x, mirrored)))
    assert [type(step) for step in CompiledGraph(graph, threads=2).schedule.steps] == [Chain, Chain]
    assert_same_results(graph, b.arrays, functools.partial(compile_guarded, threads=2))


def test_updates_wait_for_checks():
    b = Builder()
    x = ones(b, 4)
    new = b.add(p.exp, x)
    b.add(p.check, new, b.add(p.less, x, new), error=AssertionError, message="")
    steps = lower(b.graph(updates={x: new}), Target()).steps
    assert [type(step) for step in steps] == [Launch, StopIfFailed, Launch]


def test_a_write_to_one_row_of_an_input_touches_only_that_row():
    b = Builder()
    table, row, index = ones(b, 1000, 8), ones(b, 8), b.input(np.array(3))
    index = b.add(p.checked_index, index, size=1000, wrap=True, error=IndexError, what="an index")
    # It reads the row that the first write replaces.
    old = b.add(p.slice_, table, starts=(3, 0), steps=(1, 1), shape=(1, 8))
    new = b.add(p.scatter, table, b.add(p.exp, row), index, combine="set")
    new = b.add(p.update_slice, new, old, starts=(5, 0), steps=(1, 1))
    graph = b.graph(updates={table: new})
    assert max(kernel.points for kernel in lower(graph, Target()).kernels) == 8
    assert_same_results(graph, b.arrays, compile_on_cpu)


def test_a_slice_that_outlives_a_write_is_copied_and_not_the_whole():
    b = Builder()
    x, rows = b.add(p.exp, ones(b, 100, 8)), []
    for t in range(10):
        place = {"starts": (t, 0), "steps": (1, 1)}
        rows.append(b.add(p.slice_, x, shape=(1, 8), **place))
        x = b.add(p.update_slice, x, b.full(0, dtypes.float32, (1, 8)), **place)
    graph = b.graph(b.add(p.tanh, x), b.add(p.concat, *rows, axis=0))
    assert lower(graph, Target()).arena_bytes < 2 * 100 * 8 * 4
    assert_same_results(graph, b.arrays, compile_on_cpu)


def test_an_unrolled_loop_shares_its_kernel_and_two_buffers():
    b = Builder()
    x, w = ones(b, 16, 16), ones(b, 16, 16)
    for _ in range(50):
        x = b.add(p.tanh, b.add(p.matmul, x, w))
    schedule = lower(b.graph(x), GENERATING)
    assert sum(kernel.is_contraction for kernel in schedule.kernels) == 1
    assert schedule.arena_bytes <= 3 * 16 * 16 * 4


def test_a_loop_sets_a_row_in_place():
    body, b = Builder(), Builder()
    operands = [np.array(True), np.array(0), np.zeros((32, 100), "f4"), np.ones(100, "f4")]
    _, trip, rows, row = map(body.input, operands)
    rows = body.add(p.scatter, rows, row, trip, combine="set")
    trip = body.add(p.add, trip, body.full(1, dtypes.int64))
    again = body.add(p.less, trip, body.full(20, dtypes.int64))
    graph = b.graph(
        *b.add(
            p.while_,
            *map(b.input, operands),
            body=body.graph(again, trip, rows),
            carried=3,
            **FIXED,
        )
    )
    (loop,) = [step for step in lower(graph, Target()).steps if isinstance(step, Loop)]
    assert max(step.kernel.points for step in loop.body) == 100
    assert_same_results(graph, b.arrays, compile_on_cpu)


def test_updates_may_swap_and_transpose():
    b = Builder()
    x, y, z = (b.input(np.arange(81, dtype="f4").reshape(9, 9) + i) for i in range(3))
    graph = b.graph(x, updates={x: y, y: x, z: b.add(p.exp, b.add(p.transpose, z, axes=(1, 0)))})
    assert_same_results(graph, b.arrays, compile_on_cpu)


def test_unrelated_scalars_share_a_kernel():
    b = Builder()
    counts = [ones(b) for _ in range(10)]
    graph = b.graph(updates={count: b.add(p.add, count, count) for count in counts})
    assert len(lower(graph, Target()).steps) == 1


def as_launch(step):
    """Check that an `Extern` is one that BLAS takes, and return a kernel that does it."""
    x, y, result = step.views
    for view in (x, y):
        (between, down, across), (_, rows, columns) = view.strides, view.shape
        assert between >= 0 and (across == 1 and down >= columns or down == 1 and across >= rows)
    wide = dtypes.float32 if x.dtype.is_narrow else x.dtype
    ops = (
        Op("load", x.dtype, (), Address(0, (*x.strides[:2], 0, x.strides[2]))),
        Op("load", x.dtype, (), Address(1, (y.strides[0], 0, y.strides[2], y.strides[1]))),
        Op("multiply", wide, (0, 1)),
        Op("reduce", x.dtype, (2,), "add"),
        Op("store", x.dtype, (3,), Address(2, (*result.strides, 0))),
    )
    kernel = Kernel(result.shape, x.shape[2:], ops, split=4)
    return Launch(kernel, [Pointer.to(view) for view in (x, y, result)])


def replace_matmuls(steps):
    steps[:] = [as_launch(step) if isinstance(step, Extern) else step for step in steps]
    for step in steps:
        for block in inner_blocks(step):
            replace_matmuls(block)


@pytest.mark.parametrize("seed", range(4000, 4020))
def test_a_target_with_blas_gives_the_same_results(seed, monkeypatch):
    def lower_for_blas(graph, _):
        schedule = lower(graph, ON_BLAS)
        replace_matmuls(schedule.steps)
        return schedule

    monkeypatch.setattr(compiled, "lower", lower_for_blas)
    check_random_graph(seed, compile_guarded)


def test_a_deep_graph_needs_no_recursion():
    b = Builder()
    x = y = ones(b, 4)
    for _ in range(3000):
        y = b.add(p.add, y, x)
    assert compile_on_cpu(b.graph(y))(b.arrays)[0].tolist() == [3001] * 4


def test_the_first_extreme_wins_though_vectors_lie_along_an_earlier_axis():
    b, values = Builder(), np.ones((256, 3), "f4")
    values[0, 1] = values[1:, 2] = 0
    x = b.add(p.slice_, b.input(values), starts=(0, 2), steps=(1, -1), shape=(256, 3))
    graph = b.graph(b.add(p.argmin, x, axes=(0, 1), keepdim=False))
    assert compile_on_cpu(graph)(b.arrays) == [1]
