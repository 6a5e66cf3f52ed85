"""`recompute` and `saved_tensors_hooks`: the plain call's answer, with less kept."""

import tracemalloc

import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import nn
from oarlock.autograd import PyLayer, saved_tensors_hooks
from oarlock.distributed.fleet.utils import recompute, recompute_sequential
from oarlock.executor.cpu.compiled import WORKSPACES

CONVERSIONS = {"eager": lambda f: f, "converted": paddle.jit.to_static(full_graph=True)}
each_mode = pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def training(call, convert, whole_step):
    paddle.seed(3)
    paddle.set_default_dtype("float64")
    net = nn.Sequential(
        nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Tanh(), nn.Dropout(), nn.Linear(6, 4)
    )
    calls, x = [], tensor(5, 4, dtype="float64", stop_gradient=False)

    def block(x, scale):
        calls.append(1)
        y = call(net, x.T.T) * scale
        y[:, 0] = y[:, 1].exp()
        if y.sum() > 0:
            y = call(paddle.sin, y * y)
        return {"y": paddle.where(y > 0, y, y * y)}

    def forward(x):
        return call(block, call(block, x, scale=2)["y"], scale=0.5)["y"].square().mean()

    def step(x, forward=forward if whole_step else convert(forward)):  # noqa: B008
        loss = forward(x)
        loss.backward()
        return loss

    step = convert(step) if whole_step else step
    losses = [step(x) for _ in range(3)]
    grads = [p.grad for p in net.parameters()]
    return losses, x.grad, grads, dict(net.state_dict()), calls, paddle.rand([2])


@each_mode
@pytest.mark.parametrize("whole_step", [False, True])
def test_dropout_statistics_and_effects_are_those_of_the_plain_call(convert, whole_step):
    want = training(plainly, CONVERSIONS["eager"], True)
    assert_same(training(recompute, convert, whole_step), want)


@each_mode
def test_second_derivatives_and_a_weight_that_changes(convert):
    def run(call):
        x, w = tensor(3, stop_gradient=False), tensor(3, seed=1)
        y = convert(lambda x: call(lambda x: (x * w).tanh().sin(), x))(x)
        w.zero_()
        (first,) = paddle.grad(y, x, create_graph=True)
        return first, paddle.grad(first, x)

    assert_same(run(recompute), run(plainly))


def test_a_second_backward_pass_needs_retain_graph():
    x = tensor(3, stop_gradient=False)
    y = recompute(lambda x: x.exp().exp(), x)
    y.backward(retain_graph=True)
    y.backward()
    assert_same(x.grad, 2 * (x + x.exp()).exp().detach())
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_in_a_program():
    paddle.enable_static()
    with paddle.static.program_guard(program := paddle.static.Program()):
        x = paddle.static.data("x", [None, 2])
        x.stop_gradient = False
        (grad,) = paddle.static.gradients(recompute(lambda x: x.sin().exp(), x), x)
    paddle.disable_static()
    x = tensor(3, 2)
    (got,) = paddle.static.Executor().run(program, {"x": x.numpy()}, [grad])
    assert_same(got, (x.sin().exp() * x.cos()).numpy())


@pytest.mark.parametrize("converted", ["nothing", "model", "step"])
def test_memory_is_saved(converted, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    net = nn.Sequential(*[part for _ in range(36) for part in (nn.Linear(16, 16), nn.Tanh())])
    x = tensor(8192, 16)

    def peak(forward):
        forward = (
            paddle.jit.to_static(forward, full_graph=True) if converted == "model" else forward
        )
        step = lambda: forward().sum().backward()  # noqa: E731
        step = paddle.jit.to_static(step, full_graph=True) if converted == "step" else step
        net.clear_gradients(set_to_zero=False)
        step()  # Compiling takes memory too.
        net.clear_gradients(set_to_zero=False)
        WORKSPACES.idle.clear()
        tracemalloc.start()
        try:
            step()
            return tracemalloc.get_traced_memory()[1], net[0].weight.grad
        finally:
            tracemalloc.stop()

    plain, want = peak(lambda: net(x))
    less, got = peak(lambda: recompute_sequential({"segments": 6}, net, x))
    assert_same(got, want, rtol=1e-3, atol=1e-3)
    assert less < 0.65 * plain


class Square(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensor()[0]


@pytest.mark.filterwarnings("ignore:.*eagerly")
@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static])
def test_hooks_hold_what_the_tape_would(convert):
    x, shelf = tensor(3, stop_gradient=False), []
    function = convert(lambda x: Square.apply(x).exp())
    function(x)

    def pack(x):
        shelf.append(x.numpy())
        return len(shelf) - 1

    with saved_tensors_hooks(pack, lambda index: paddle.to_tensor(shelf[index])):
        y = function(x)
    assert_same(shelf, [x.numpy(), y.numpy()])
    shelf[1] *= 3
    y.backward()
    assert_same(x.grad, (6 * x * y).detach())


def test_an_unpack_hook_must_give_the_tensor_back():
    with saved_tensors_hooks(paddle.Tensor.numpy, lambda array: array):
        y = tensor(3, stop_gradient=False).exp()
    with pytest.raises(ValueError, match="unpack_hook gave a ndarray"):
        y.backward()
