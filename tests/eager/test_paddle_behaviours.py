"""Small behaviours whose expected values are those that PaddlePaddle 3.3 gives."""

import numpy as np
import pytest
from modes import assert_same, captured, tensor

import oarlock as paddle
import oarlock.nn.functional as F


@captured
def test_a_gradient_that_is_kept_stays_the_gradient(convert):
    x, seen = tensor(2, stop_gradient=False), []
    forward, clear = convert(lambda: (x * 2).sum().backward()), convert(lambda: x.clear_grad())
    forward()
    kept, part = x.grad, x.grad[1:]
    for action in (forward, clear, forward, lambda: paddle.nn.utils.clip_grad_value_(x, 1)):
        action()
        seen.append(kept[0].item() + part.item())
    assert seen == [8, 0, 4, 2] and x.grad is kept


def test_an_assigned_gradient_is_a_copy():
    x, given = tensor(2, stop_gradient=False), paddle.ones([2])
    x.grad = given
    x.sum().backward()
    assert (x.grad.tolist(), given.tolist()) == ([2, 2], [1, 1])


def test_a_retained_gradient_sees_only_earlier_hooks():
    x = tensor(1, stop_gradient=False)
    y = x + 1
    gone = y.register_hook(lambda g: g * 7)
    y.register_hook(lambda g: g * 2)
    y.retain_grads()
    y.register_hook(lambda g: g * 5)
    gone.remove()
    y.backward()
    assert (y.grad.item(), x.grad.item()) == (2, 10)


@captured
def test_integers_that_ask_for_gradients_get_them(convert):
    x = paddle.arange(4).requires_grad_()
    convert(lambda x: x[[1, 1, 3]] * 3 + 1)(x).backward()
    assert_same(x.grad.numpy(), np.array([0, 6, 0, 3]))
    counter = paddle.create_parameter([1], "int64", is_bias=True)
    assert counter.add_(1).astype("float32").stop_gradient


def test_a_custom_backward_passes_through_integers():
    class Quantise(paddle.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x.astype("int32"))
        backward = staticmethod(lambda ctx, gradient: gradient.astype("float32"))

    x = tensor(2, stop_gradient=False)
    (Quantise.apply(x).astype("float32") * 2).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_gradients_that_are_zero_are_not_absent():
    x, other = tensor(2, 2, stop_gradient=False), tensor(2, 2, seed=1)
    for y in paddle.heaviside(x, other), paddle.copysign(other, x), x.matrix_power(0):
        assert not paddle.grad(y, x)[0].any()
    assert paddle.grad(F.leaky_relu(x * 0 + x - x.detach()), x)[0].tolist() == [[1, 1]] * 2


def test_edges_of_shapes():
    row = paddle.arange(3.0).reshape([1, 1, 3])
    assert_same(F.pad(row, [4, 0], "circular").numpy()[0, 0], np.pad(row[0, 0], (4, 0), "wrap"))
    assert F.interpolate(row, [1], mode="linear").item() == 1
    filled = paddle.masked_scatter(paddle.zeros([1]), paddle.to_tensor([False, True]), row + 5)
    assert filled.tolist() == [0, 5]
    assert paddle.broadcast_shape([-1, 1, -1], [1, -1, 3]) == [-1, -1, 3]
    assert paddle.finfo(paddle.float16).resolution == 0.001


def test_the_layout_of_memory():
    x = paddle.arange(12.0).reshape([3, 4]) + 0
    part = x.T[1:, ::2]
    assert (x.strides, part.get_strides(), part.stride(1), part.offset) == ([4, 1], [1, 8], 8, 4)
    assert part.data_ptr() == x.data_ptr() + 4 and x.is_dense() and not x.is_sparse()
    assert x.get_device() == (0 if x.is_cuda else -1)
    other = paddle.zeros([1]).set_(x, [2], [5], 4)
    other.apply_(lambda y: -y)
    assert x.apply(paddle.flatten)[[1, 6]].tolist() == [-1, -6]
    assert paddle.arange(3).resize_([2, 2]).tolist() == [[0, 1], [2, 0]]
    assert set(paddle.zeros([200]).random_(2, 5).tolist()) == {2, 3, 4}


def test_bfloat16_travels_through_dlpack():
    x = paddle.to_tensor([1.5, -2], "bfloat16", "cpu")
    y = paddle.from_dlpack(paddle.to_dlpack(x))
    y[0] = 3
    assert y.dtype is paddle.bfloat16 and x.tolist() == [3, -2]


def test_shared_memory_that_is_not_contiguous():
    array = np.zeros((2, 3))
    x = paddle.from_numpy(array.T)
    x[1, 0] = 1
    flat = x.flatten()
    flat[0] = 7
    assert array.tolist() == [[0, 1, 0], [0, 0, 0]] and flat.tolist() == [7, 0, 1, 0, 0, 0]


@captured
def test_top_p_sampling(convert):
    chances = paddle.to_tensor([0.1, 0.6, 0.3]).expand([3000, 3])
    values, ids = convert(lambda x: paddle.tensor.top_p_sampling(x, paddle.full([3000], 0.7)))(
        chances
    )
    np.testing.assert_allclose(np.bincount(ids.flatten()) / 3000, [0, 2 / 3, 1 / 3], atol=0.03)
    assert_same(values, chances[0][ids])
    return ids


@pytest.mark.parametrize("samples", [2, 5])
def test_class_center_sample(samples):
    labels = paddle.to_tensor([7, 2, 7, 4])
    positions, classes = F.class_center_sample(labels, 9, samples)
    assert classes[:3].tolist() == [2, 4, 7] and positions.tolist() == [2, 0, 2, 1]
    assert len(set(classes.tolist())) == len(classes) == max(samples, 3)


@captured
def test_assign_may_overwrite_a_leaf(convert):
    kept, replaced, x = (tensor(3, stop_gradient=False) for _ in range(3))

    def step():
        paddle.assign(paddle.ones([3]), kept)
        local = replaced.detach().clone()
        local.stop_gradient = False
        paddle.assign(x * 3, local)
        (kept * kept + local * 2).sum().backward()
        return local.is_leaf

    assert not convert(step)() and kept.is_leaf
    assert (kept.grad.tolist(), x.grad.tolist()) == ([2] * 3, [6] * 3)


def test_a_parameter_takes_the_shape_of_the_values_assigned_to_it():
    fill = paddle.nn.initializer.Assign(np.ones((2, 2)))
    with paddle.LazyGuard():
        lazy = paddle.create_parameter([3], "float32", default_initializer=fill)
    made, later = (
        paddle.create_parameter([4], "float32", default_initializer=f) for f in (fill, None)
    )
    fill(later)
    assert lazy.shape == made.shape == later.shape == [2, 2] and later.is_leaf
    assert later.dtype == paddle.float32 and later.sum() == 4 and not later.stop_gradient


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (IndexError, lambda x: x.logcumsumexp(axis=4)),
        (ValueError, lambda x: x.logcumsumexp(axis=4)),
        (TypeError, lambda x: paddle.gather_nd(x, paddle.ones([9]))),
        (TypeError, lambda x: x.broadcast_to(1)),
        (TypeError, lambda x: F.pixel_shuffle(x, 1.5)),
        (TypeError, lambda x: paddle.full([paddle.to_tensor(True)], 1)),
        (TypeError, lambda x: paddle.static.nn.while_loop(bool, abs, x)),
        (AssertionError, lambda x: paddle.vision.ops.distribute_fpn_proposals(x, 2, 2, 4, 224)),
    ],
)
def test_the_class_of_a_mistake(error, mistake):
    with pytest.raises(error):
        mistake(tensor(1, 4, 2, 2))


def test_the_mode_of_a_converted_function_leaves_its_results_alone():
    f, x = paddle.jit.to_static(lambda x: x * 2), tensor(2, stop_gradient=False)
    for switch in (f.eval, f.train):
        switch()
        assert paddle.grad(f(x), x)[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: paddle.var(x, unbiased=True, correction=0), "contradicts correction=0"),
        (lambda x: paddle.std(x, unbiased=False, correction=2), "contradicts correction=2"),
        (lambda x: paddle.transpose(x, [0, 1], dim0=0, dim1=1), "not both"),
        (lambda x: F.cross_entropy(x, x, ignore_index=1, soft_label=True), "ignore_index"),
    ],
)
def test_an_argument_that_another_would_cancel_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(tensor(2, 3))
