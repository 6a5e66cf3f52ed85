"""Gradients of slices, lookups and writes: their values, and that they cost only the part."""

import tracemalloc

import numpy as np
import pytest
from modes import assert_same

import oarlock as paddle
from oarlock.eager.autodiff import drafts


def overlapping_slices(x, y):
    return sum((x[t : t + 3] * t).sum() for t in range(8)) + (x * x).sum() + x[::-4, 1].sum()


def repeated_lookups(x, y):
    rows = paddle.to_tensor([[3, 3], [0, 3]])
    return (x[rows] * y).sum() + x[rows, rows].square().sum() + x[3].sum()


def writes(x, y):
    out, h = x * 2, y
    for t in range(6):
        h = paddle.tanh(h + out[t + 1])
        out[t] = h
    out[paddle.to_tensor([7, 2, 7])] = x[:3] * y
    out[:, 1] = 0
    return out.square().sum()


def hooked(x, y):
    z = x * 1
    z.register_hook(lambda grad: grad * grad)
    return z[0].sum() + (z[1] * y).sum()


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static], ids=["eager", "converted"])
@pytest.mark.parametrize("loss", [overlapping_slices, repeated_lookups, writes, hooked])
def test_parts_give_what_whole_gradients_give(loss, convert, monkeypatch):
    def gradients(function, least):
        monkeypatch.setattr(drafts, "LEAST_ELEMENTS", least)
        draw = np.random.default_rng(0).standard_normal
        x, y = (paddle.to_tensor(draw(shape), stop_gradient=False) for shape in ((20, 5), 5))
        total = function(x, y)
        first = paddle.grad(total, x, retain_graph=True)
        total.backward()
        return first, x.grad, y.grad

    assert_same(gradients(convert(loss), 1), gradients(loss, 10**9), rtol=1e-12, atol=1e-12)


def test_a_given_gradient_is_left_as_it_is():
    x = paddle.ones([100, 100])
    x.stop_gradient = False
    out, seed = x * 1, paddle.ones([100, 100])
    out[0] = 0
    out.backward(seed)
    assert (float(seed.sum()), float(x.grad.sum())) == (10_000, 9_900)


@pytest.mark.parametrize("position", [int, paddle.to_tensor])
def test_filling_rows_keeps_no_copy_for_each(position):
    weight, out = paddle.create_parameter([1000], "float32"), paddle.zeros([100, 1000])
    tracemalloc.start()
    for t in range(100):
        out[position(t)] = paddle.tanh(weight * t)
    out.sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * out.numpy().nbytes


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static], ids=["eager", "converted"])
def test_only_a_second_pass_from_the_same_sum_raises(convert):
    weight = paddle.create_parameter([3], "float32")
    shifted = convert(lambda x: x + weight)(paddle.ones([3]))
    (shifted * 2).sum().backward()
    (shifted * 3).sum().backward()
    assert weight.grad.tolist() == [5, 5, 5]
    loss = convert(lambda x: (x + weight).sum())(paddle.ones([3]))
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
