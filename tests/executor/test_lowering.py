"""What fusion and the memory plan achieve. The back ends' tests check the values."""

import numpy as np
from random_graphs import Builder, assert_same_results

from oarlock.executor.cpu import CompiledGraph
from oarlock.executor.lowering import Guard, Launch, Loop, Matmul, Target, lower
from oarlock.ir import dtypes
from oarlock.ir import primitives as p

GENERATING = Target(generates_contractions=True)


def ones(b, *shape):
    return b.input(np.ones(shape, "f4"))


def test_movement_and_elementwise_work_are_one_kernel():
    b = Builder()
    x = b.add(p.transpose, ones(b, 6, 8), axes=(1, 0))
    x = b.add(p.slice_, b.add(p.exp, x), starts=(0, 0), steps=(1, 1), shape=(8, 6))
    x = b.add(p.tanh, b.add(p.reshape, x, shape=(48,)))
    program = lower(b.graph(b.add(p.reduce_sum, x, axes=(0,), keepdim=False)), Target())
    assert (len(program.steps), program.arena_bytes) == (1, 0)


def test_a_weight_is_updated_by_the_kernel_of_its_gradient():
    b = Builder()
    w, x, y = ones(b, 8, 16), ones(b, 8, 4), ones(b, 4, 16)
    step = b.add(p.multiply, b.add(p.matmul, x, y), b.full(0.1, dtypes.float32))
    graph = b.graph(updates={w: b.add(p.subtract, w, step)})
    (launch,) = lower(graph, GENERATING).steps
    assert launch.kernel.is_contraction
    assert [type(step) for step in lower(graph, Target()).steps] == [Matmul, Launch]


def test_updates_wait_for_checks():
    b = Builder()
    x = ones(b, 4)
    new = b.add(p.exp, x)
    b.add(p.check, new, b.add(p.less, x, new), error=AssertionError, message="")
    steps = lower(b.graph(updates={x: new}), Target()).steps
    assert [type(step) for step in steps] == [Launch, Guard, Launch]


def test_an_unrolled_loop_shares_its_kernel_and_two_buffers():
    b = Builder()
    x, w = ones(b, 16, 16), ones(b, 16, 16)
    for _ in range(50):
        x = b.add(p.tanh, b.add(p.matmul, x, w))
    program = lower(b.graph(x), GENERATING)
    assert sum(kernel.is_contraction for kernel in program.kernels) == 1
    assert program.arena_bytes <= 3 * 16 * 16 * 4


def test_a_loop_sets_a_row_in_place():
    body, b = Builder(), Builder()
    operands = [np.array(True), np.array(0), np.zeros((32, 100), "f4"), np.ones(100, "f4")]
    _, trip, rows, row = map(body.input, operands)
    rows = body.add(p.scatter, rows, row, trip, combine="set")
    trip = body.add(p.add, trip, body.full(1, dtypes.int64))
    again = body.add(p.less, trip, body.full(20, dtypes.int64))
    graph = b.graph(*b.add(p.while_, *map(b.input, operands), body=body.graph(again, trip, rows)))
    (loop,) = [step for step in lower(graph, Target()).steps if isinstance(step, Loop)]
    assert max(step.kernel.points for step in loop.body) == 100
    assert_same_results(graph, b.arrays, CompiledGraph)


def test_updates_may_swap_and_transpose():
    b = Builder()
    x, y, z = (b.input(np.arange(81, dtype="f4").reshape(9, 9) + i) for i in range(3))
    graph = b.graph(x, updates={x: y, y: x, z: b.add(p.exp, b.add(p.transpose, z, axes=(1, 0)))})
    assert_same_results(graph, b.arrays, CompiledGraph)


def test_a_deep_graph_needs_no_recursion():
    b = Builder()
    x = y = ones(b, 4)
    for _ in range(3000):
        y = b.add(p.add, y, x)
    assert CompiledGraph(b.graph(y))(b.arrays)[0].tolist() == [3001] * 4
