"""Backward passes that start outside a converted call."""

import gc
import weakref

import pytest
from modes import captured, tensor

import oarlock as paddle


def leaf(seed=0):
    return tensor(3, seed=seed, stop_gradient=False)


@captured
def test_accumulation_over_forwards_after_a_call_without_gradients(convert):
    weight = leaf()
    f = convert(lambda x: paddle.tanh(x * weight).sum())
    with paddle.no_grad():
        first = f(leaf(1))
    inputs = [leaf(2), leaf(3)]
    (f(inputs[0]) * f(inputs[1])).backward()
    f(inputs[0]).backward()
    return first.stop_gradient, weight.grad, [x.grad for x in inputs]


@captured
def test_writes_after_the_forward_pass_do_not_reach_the_backward_pass(convert):
    weight, x = leaf(), leaf(1)
    y = convert(lambda x: paddle.exp(x * weight))(x)
    loss = y.sum()
    with paddle.no_grad():
        weight[0] = 100.0
        y[1] = 100.0
    loss.backward()
    return x.grad, weight.grad


@captured
def test_a_second_backward_fails_only_where_it_does_eagerly(convert):
    f, x, outcomes = convert(lambda x: (paddle.exp(x), paddle.sin(x))), leaf(), []
    a, b = f(x)
    for y in (a, b, a):
        try:
            y.backward()
            outcomes.append(x.grad.clone())
        except RuntimeError as error:
            outcomes.append(str(error))
    return outcomes


@captured
def test_an_output_that_feeds_another(convert):
    @convert
    def f(x):
        hidden = paddle.tanh(x)
        return hidden, (hidden * hidden).sum()

    x = leaf()
    hidden, score = f(x)
    slope = paddle.grad(score, hidden, retain_graph=True)
    hidden, score = f(x)
    hidden.register_hook(lambda grad: grad * 3)
    hidden.retain_grads()
    score.backward()
    return slope, hidden.grad, x.grad


@captured
def test_hooks_and_py_layers_run_at_backward_time(convert):
    settings, log = {"gain": 1.0}, []

    class Flip(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return -grad * ctx.saved_tensor()[0] * settings["gain"]

    @convert
    def f(x):
        y = x * x
        y.register_hook(lambda grad: log.append(grad + y.detach()))
        return Flip.apply(y).sum()

    inputs = [leaf(i) for i in range(3)]
    for x in inputs:
        loss = f(x)
        settings["gain"] += 1
        loss.backward()
    return [x.grad for x in inputs], log


@captured
def test_a_leaf_made_inside_gets_its_gradient(convert):
    @convert
    def f(x):
        x = x.detach()
        x.stop_gradient = False
        return x, (x**3).sum()

    x, y = f(tensor(3))
    y.backward()
    return x.is_leaf, x.grad


def test_a_trace_keeps_no_argument_alive():
    f, x = paddle.jit.to_static(lambda x: paddle.exp(x).sum()), leaf()
    f(x).backward()
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_a_loss_that_went_backward_inside_cannot_again():
    @paddle.jit.to_static(full_graph=True)
    def f(x):
        loss = paddle.exp(x).sum()
        loss.backward()
        return loss

    with pytest.raises(RuntimeError, match="retain_graph=True"):
        f(leaf()).backward()
