"""One compilation serves every size, and is right for each."""

import numpy as np
import pytest
from changing_graphs import A, B, C, check_changing_graph, check_sizes
from random_graphs import Builder

import oarlock as paddle
from oarlock.executor.cpu.compiled import WORKSPACES
from oarlock.executor.devices import CPU
from oarlock.executor.executable import Executable
from oarlock.executor.lowering import Chain, Repeat, all_steps
from oarlock.ir import dtypes, primitives as p
from oarlock.ir.graph import TensorType, Value

pytestmark = pytest.mark.usefixtures("compiled")


def inputs(*shapes):
    b = Builder()
    b.inputs = [Value(TensorType(shape, dtypes.float32)) for shape in shapes]
    return b, *b.inputs


def check(graph, *each_sizes):
    check_sizes(graph, Executable(graph, CPU).for_sizes, [dict(zip("abc", n)) for n in each_sizes])


@pytest.mark.parametrize("first", [(5, 6, 7), (300, 200, 600)], ids=["small", "large"])
@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_product_of_any_rows_columns_and_depth(compiled, flips, first):
    b, *pair = inputs(*(shape[:: 1 - 2 * flip] for shape, flip in zip([(A, C), (C, B)], flips)))
    x, y = (b.add(p.transpose, v, axes=(1, 0)) if flip else v for v, flip in zip(pair, flips))
    graph = b.graph(b.add(p.tanh, b.add(p.matmul, x, y)))
    check(graph, first, (1, 1, 1), (7, 33, 257), (130, 700, 9), (901, 17, 1100), (6, 16, 256))
    assert len(compiled) == 1


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_a_convolution_and_its_gradients_for_any_image(compiled, stride):
    b, x, w = inputs((A, 3, B, C), (8, 3, 3, 3))
    geometry = {
        "strides": (stride,) * 2,
        "padding": ((1, 1),) * 2,
        "dilations": (1, 1),
        "groups": 1,
    }
    y = b.add(p.conv, x, w, **geometry)
    dx = b.add(p.conv_input_gradient, y, w, shape=x.type.shape, **geometry)
    dw = b.add(p.conv_weight_gradient, x, y, shape=w.type.shape, **geometry)
    check(b.graph(y, dx, dw), *((3 - n % 3, n, 3 * n + n % 4) for n in range(3, 15)))
    assert len(compiled) == 1


def test_rows_of_any_number_form_a_chain_with_a_short_last_block(compiled):
    b, x = inputs((A, 96))
    shifted = b.add(p.subtract, x, b.add(p.reduce_max, x, axes=(1,), keepdim=True))
    powers = b.add(p.exp, shifted)
    graph = b.graph(b.add(p.divide, powers, b.add(p.reduce_sum, powers, axes=(1,), keepdim=True)))
    check(graph, (1000,), (1,), (127,), (128,), (4099,))
    ((chain,),) = (each.schedule.steps for each in compiled)
    assert isinstance(chain, Chain) and chain.group > 1


def test_only_an_empty_or_a_newly_broadcast_axis_is_compiled_again(compiled):
    b, x, y = inputs((A, 4), (B, 4))
    graph = b.graph(b.add(p.sum_to, b.add(p.multiply, x, y), shape=(B, 4)))
    check(graph, (5, 5), (1, 1), (9, 9), (6, 1), (3, 1), (0, 0), (1, 7), (2, 2))
    assert len(compiled) == 4
    with pytest.raises(ValueError, match=r"The shapes \[3, 4\] and \[2, 4\] do not broadcast"):
        Executable(graph, CPU).bind(3, 2)


def test_a_slice_that_leaves_its_tensor_is_refused_before_anything_runs():
    b, x = inputs((8,))
    run = Executable(b.graph(b.add(p.slice_, x, starts=(A,), steps=(1,), shape=(2,))), CPU)
    assert run.bind(6)([np.arange(8, dtype="f4")])[0].tolist() == [6, 7]
    for start in (7, -1):
        with pytest.raises(IndexError, match="out of range for axis 0"):
            run.bind(start)


def test_graphs_and_sizes_share_one_arena():
    graphs = []
    for _ in range(2):
        b, x = inputs((A, A))
        graphs.append(Executable(b.graph(b.add(p.matmul, b.add(p.matmul, x, x), x)), CPU))
    WORKSPACES.idle.clear()
    graphs[0].bind(300)([np.ones((300, 300), "f4")])
    (largest,) = WORKSPACES.idle
    for size in range(280, 300):
        assert graphs[size % 2].bind(size)([np.ones((size, size), "f4")])[0][0, 0] == size**2
    assert len(WORKSPACES.idle) == 1 and WORKSPACES.idle[0] is largest


def test_only_the_recurrent_product_stays_in_a_scan(compiled):
    cell, h, total, row, u, w = inputs((4, 8), (8, 8), (4, 8), (8, 8), (8, 8))
    mixed = cell.add(p.add, cell.add(p.matmul, row, w), cell.add(p.matmul, h, u))
    new = cell.add(p.tanh, mixed)
    total = cell.add(p.add, total, cell.add(p.matmul, cell.add(p.transpose, row, axes=(1, 0)), new))
    body = cell.graph(new, total, cell.add(p.matmul, new, w))
    b, *operands = inputs((4, 8), (8, 8), (A, 4, 8), (8, 8), (8, 8))
    results = b.add(p.scan, *operands, body=body, carried=2, sequences=1, length=A, reverse=True)
    check(b.graph(*results), (3,), (1,), (5,), (0,))
    (loop,) = (step for step in compiled[0].schedule.steps if isinstance(step, Repeat))
    kernels = [step.kernel for step in all_steps(loop.body) if hasattr(step, "kernel")]
    assert sum(kernel.is_contraction for kernel in kernels) == 1 and len(compiled) == 2


def test_a_graph_says_whether_its_sizes_are_known():
    for length, is_known in ((3, True), (None, False)):
        view = paddle.jit.show(lambda x: x * 2, [paddle.static.InputSpec([length])])
        assert view.graph.has_known_sizes is is_known


@pytest.mark.parametrize("seed", [6595, 6712])
def test_an_arm_that_some_sizes_do_not_suit_still_serves_the_others(seed):
    assert check_changing_graph(seed, lambda graph: Executable(graph, CPU).for_sizes)
