"""A model trains alike eagerly, converted and as a program, wherever it keeps its parameters."""

import copy

import numpy as np
import pytest
from modes import assert_same, tensor

import oarlock as paddle
from oarlock import nn, static
from oarlock.executor.interpreter import Interpreter

HOLDERS = {
    "attributes": None,
    "ParameterList": lambda w, b: (nn.ParameterList([w, b]), 0, 1),
    "ParameterDict": lambda w, b: (nn.ParameterDict({"w": w, "b": b}), "w", "b"),
    "list": lambda w, b: ([w, b], 0, 1),
    "tuple": lambda w, b: ((w, b), 0, 1),
    "dict": lambda w, b: ({"w": w, "b": b}, "w", "b"),
}


class Net(nn.Layer):
    def __init__(self, holder):
        super().__init__()
        if holder == "a sublayer's, in a list":
            self.inner, holder = nn.Linear(6, 3), "list"
            weight, bias = self.inner.weight, self.inner.bias
        else:
            weight = self.add_parameter("w", self.create_parameter([6, 3]))
            bias = self.add_parameter("b", self.create_parameter([3], is_bias=True))
        self.held, *self.keys = HOLDERS[holder](weight, bias) if HOLDERS[holder] else (None,)

    def forward(self, x):
        weight, bias = [self.held[key] for key in self.keys] or (self.w, self.b)
        return paddle.tanh(x @ weight + bias)


def make_step(net, optimizer):
    def step(x):
        loss = (net(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def train(make_net, how, make_optimizer=paddle.optimizer.SGD):
    paddle.seed(3)
    net = make_net()
    first = [p.numpy() for p in net.parameters()]
    if how == "layer":
        paddle.jit.to_static(net, full_graph=True)
    step = make_step(net, make_optimizer(0.1, parameters=net.parameters()))
    step = paddle.jit.to_static(step, full_graph=True) if how == "step" else step
    losses = [float(step(tensor(4, 6, seed=i))) for i in range(5)]
    assert all(np.abs(p.numpy() - old).max() > 1e-4 for p, old in zip(net.parameters(), first))
    return losses


@pytest.mark.parametrize("how", ["layer", "step"])
@pytest.mark.parametrize("holder", [*HOLDERS, "a sublayer's, in a list"])
def test_losses_agree_at_every_step(holder, how):
    want = train(lambda: Net(holder), "eager")
    np.testing.assert_allclose(train(lambda: Net(holder), how), want, rtol=1e-5)


def mlp():
    layers = nn.Linear(6, 8, bias_attr=False), nn.BatchNorm1D(8), nn.ReLU(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(8, 2))


@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "AdamW"])
def test_three_modes_give_the_same_losses(name):
    kind = getattr(paddle.optimizer, name)
    want = train(mlp, "eager", kind)
    for how in ("layer", "step"):
        np.testing.assert_allclose(train(mlp, how, kind), want, rtol=1e-4)
    paddle.enable_static()
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        loss = (mlp()(static.data("x", [None, 6])) ** 2).mean()
        kind(0.1).minimize(loss)
    paddle.disable_static()
    paddle.seed(3)
    executor = static.Executor()
    with static.scope_guard(static.Scope()):
        executor.run(startup)
        got = [executor.run(main, {"x": tensor(4, 6, seed=i)}, [loss])[0] for i in range(5)]
    np.testing.assert_allclose(got, want, rtol=1e-4)


@pytest.mark.parametrize("holder", ["ParameterList", "ParameterDict", "list", "dict"])
def test_editing_the_container_gives_the_edited_result(holder):
    net, x = paddle.jit.to_static(Net(holder), full_graph=True), tensor(4, 6)
    net(x)
    net.held[net.keys[0]] = new = paddle.create_parameter([6, 3], "float32")
    y = net(x)
    np.testing.assert_allclose(y.numpy(), np.tanh(x.numpy() @ new.numpy()), atol=1e-6)
    y.sum().backward()
    assert new.grad is not None and net.w.grad is None


def test_a_step_is_one_compiled_graph_by_default(monkeypatch):
    monkeypatch.delenv("OARLOCK_COMPILE", raising=False)
    net = Net("list")
    step = paddle.jit.to_static(make_step(net, paddle.optimizer.SGD(0.1, net.parameters())))
    x = tensor(4, 6)
    want = float((net(x) ** 2).mean())
    monkeypatch.setattr(Interpreter, "__call__", lambda *_: pytest.fail("it was interpreted"))
    losses = [float(step(x)) for _ in range(3)]
    assert losses[0] == pytest.approx(want, rel=1e-5) and losses[2] < losses[0]
    (graph,) = step.graphs
    assert len(graph.updates) == 2


def test_a_schedule_causes_no_new_trace():
    net = Net("attributes")
    schedule = paddle.optimizer.lr.ExponentialDecay(0.1, 0.9)
    step = paddle.jit.to_static(make_step(net, paddle.optimizer.SGD(schedule, net.parameters())))
    for _ in range(6):
        step(tensor(4, 6))
        schedule.step()
    assert len(step.graphs) == 1


def test_a_graph_prints_and_converts_to_networkx():
    f = paddle.jit.to_static(lambda x, y: paddle.exp(x) + y)
    f(tensor(2), tensor(3, 1))
    (graph,) = f.graphs
    lines = [line.split("  # ") for line in str(graph).splitlines()]
    assert [line[0] for line in lines] == [
        "graph(%0 'x': float32[2], %1 'y': float32[3, 1]):",
        "  %2: float32[2] = exp(%0)",
        "  %3: float32[3, 2] = add(%2, %1)",
        "  return %3",
    ]
    assert lines[1][1].startswith("test_training.py:")
    network = graph.to_networkx()
    labels = network.nodes.data("label")
    assert {(labels[a], labels[b]) for a, b in network.edges} == {
        ("x", "exp"),
        ("exp", "add"),
        ("y", "add"),
    }


def test_a_copy_of_a_converted_layer_is_its_own():
    net, x = paddle.jit.to_static(nn.Linear(2, 2)), tensor(1, 2)
    before = net(x)
    twin = copy.deepcopy(net)
    twin.bias.set_value(np.ones(2, "float32"))
    assert_same([net(x), twin(x)], [before, before + 1])


MISTAKES = {
    "shapes": (ValueError, "do not broadcast", lambda x, i: x + x[:, :2]),
    "matmul": (ValueError, "Cannot multiply", lambda x, i: x @ x),
    "dtypes": (ValueError, "one dtype", lambda x, i: x @ x.T.astype("float64")),
    "axis": (ValueError, "Axis 2 is out of range", lambda x, i: x.sum(2)),
    "index": (IndexError, "Index 5 is out of range", lambda x, i: x[5]),
    "tensor index": (IndexError, "index 9 is out of range", lambda x, i: x[i]),
    "embedding": (ValueError, "9 is out of range", lambda x, i: nn.functional.embedding(i, x)),
    "division": (ValueError, "division by zero", lambda x, i: i // (i - 9)),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gives_one_error_in_every_mode(name):
    error, text, function = MISTAKES[name]
    x, i = tensor(2, 3), paddle.to_tensor([1, 9])

    def as_program(x, i):
        paddle.enable_static()
        with static.program_guard(static.Program()):
            y = function(static.data("x", [2, 3]), static.data("i", [2], "int64"))
            static.Executor().run(feed={"x": x, "i": i}, fetch_list=[y])

    messages = set()
    for run in (function, paddle.jit.to_static(function, full_graph=True), as_program):
        with pytest.raises(error, match=text) as caught:
            run(x, i)
        messages.add(str(caught.value))
    (message,) = messages
    assert f"test_training.py:{function.__code__.co_firstlineno}," in message
