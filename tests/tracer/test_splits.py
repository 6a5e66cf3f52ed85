"""Statements that only Python can run, and the compiled pieces around them."""

import contextlib
import itertools
import random
import time
import types

import numpy as np
import pytest
from modes import assert_same, may_fall_back, tensor

import oarlock as paddle
from oarlock import jit, nn
from oarlock.eager.core import dispatch

pytestmark = [
    pytest.mark.usefixtures("interpreted"),
    pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning"),
]


class Trainer:
    def __init__(self):
        paddle.seed(0)
        self.body, self.head = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), nn.Linear(4, 2)
        self.parameters = self.body.parameters() + self.head.parameters()
        self.optimizer = paddle.optimizer.Adam(0.1, parameters=self.parameters)
        self.draws, self.ticks, self.total = random.Random(0), itertools.count(), 0

    def update(self, loss):
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return loss

    def jittered(self, x):
        return self.body(x) * self.draws.random()


def timed(t, x):
    start = next(t.ticks)
    loss = t.head(t.body(x)).square().mean()
    t.total += next(t.ticks) - start
    return t.update(loss)


def within_a_statement(t, x):
    return t.update((t.head(t.body(x)) * t.draws.random()).square().mean())


def in_a_callee(t, x):
    return t.update(t.head(t.jittered(x)).square().mean())


def numpy_in_the_middle(t, x):
    features = t.body(x)
    scale = np.unique(features.numpy())[-1]
    return t.update((t.head(features) / float(scale) + features.mean()).square().mean())


def percentile(t, x):
    features = t.body(x)
    scale = np.percentile(features.numpy()[0], 90)
    return t.update((t.head(features) / float(scale)).square().mean())


def in_a_loop(t, x):
    h = t.body(x)
    for _ in range(3):
        h = h.tanh() * 2
        if t.draws.random() < 0.3:
            continue
        h = h + h.mean()
    return t.update(t.head(h).square().mean())


def in_a_with_block(t, x):
    with paddle.no_grad():
        target = t.head(t.body(x * 2))
        time.time()
        target = target + 1
    return t.update((t.head(t.body(x)) - target).square().mean())


def under_a_tensors_control(t, x):
    loss = t.head(t.body(x)).square().mean()
    if x.sum() > 0:
        t.total += next(t.ticks)
        loss = loss * 2
    return t.update(loss)


STEPS = [timed, within_a_statement, in_a_callee, numpy_in_the_middle, percentile, in_a_loop]


@pytest.mark.parametrize("changes_size", [False, True])
@pytest.mark.parametrize("step", [*STEPS, in_a_with_block, under_a_tensors_control])
def test_a_split_step_trains_as_eagerly_with_no_eager_operation(step, changes_size, monkeypatch):
    batches = [tensor(2 + i % 5 * changes_size, 3, seed=i % 6) for i in range(14)]
    eager, converted, f = Trainer(), Trainer(), jit.to_static(step)
    want = [step(eager, x) for x in batches]
    got = [f(converted, x) for x in batches[:-1]]
    operations, plan_for = [], dispatch.plan_for
    for name in ("plan_for", "known_plan"):
        spy = lambda *args: operations.append(args) or (plan_for(*args) if args[1:] else None)  # noqa: E731
        monkeypatch.setattr(dispatch, name, spy)
    got.append(f(converted, batches[-1]))
    assert len(operations) <= 2 * (step is under_a_tensors_control)
    assert_same([got, converted.total], [want, eager.total], rtol=1e-3, atol=1e-5)
    assert_same(converted.parameters, eager.parameters, rtol=1e-3, atol=1e-4)
    with pytest.raises(jit.TraceError, match="full_graph=False"):
        jit.to_static(step, full_graph=True)(Trainer(), batches[0])


def test_only_the_calls_that_need_it_are_split():
    f = jit.to_static(lambda x, is_timed: x * 2 + (0 * time.time() if is_timed else 1))
    assert_same([f(tensor(2), True), f(tensor(2), False)], [tensor(2) * 2, tensor(2) * 2 + 1])
    assert [entry.capture is None for entry in f._runner.cache.history] == [True, False]


@may_fall_back
def test_effects_keep_their_order_and_an_exception_leaves_those_before_it(convert):
    log, total, ticks = [], paddle.zeros([]), itertools.count()

    @contextlib.contextmanager
    def noted():
        log.append("in")
        try:
            yield
        finally:
            log.append("out")

    @convert
    def f(x):
        with noted():
            total.add_(x.sum())
            log.append(6 // (next(ticks) % 3))
            total.add_(x[next(ticks) % 4])
            log.append(float(total))

    for _ in range(8):
        with contextlib.suppress(ZeroDivisionError, IndexError):
            f(tensor(3))
    return log, total


@may_fall_back
def test_jumps_and_scopes(convert):
    draws, count = random.Random(1), 0

    @convert
    def f(x, *rest, limit=4, **named):
        nonlocal count
        seen: list = []
        scaled = lambda: x * gain  # noqa: E731
        for i in range(limit):
            gain: float = draws.random()
            x = scaled() + len(rest)
            if x.sum() > 3:
                return x, seen
            if x[0] < 0.5:
                break
            seen.append(i)
            count += 1
        else:
            del x
            return None, named
        try:
            raise KeyError(draws.random())
        except KeyError as error:
            x = x + error.args[0]
        finally:
            count += 1
        return x, seen

    return [f(tensor(3, seed=seed), 1, limit=seed % 5, a=1) for seed in range(15)], count


@may_fall_back
def test_a_statement_is_evaluated_in_its_order(convert):
    box, log = types.SimpleNamespace(total=1.0), []

    @jit.not_to_static
    def bump(name):
        log.append(name)
        box.total *= 2
        return box.total

    @convert
    def f(x):
        box.total += bump("a") + box.total
        parts = [box.total, *[bump("b")], box.total]
        return x * box.total - bump("c") * box.total, dict(a=box.total, b=bump("d")), parts  # noqa: C408

    return [f(tensor(2)) for _ in range(3)], log


@may_fall_back
def test_what_no_line_is_to_blame_for(convert):
    @convert
    def f(x):
        y = x * 2
        rows = (row + 1 for row in y)
        paddle.set_grad_enabled(False)
        return rows, y * 3

    rows, y = f(tensor(2, stop_gradient=False))
    was_enabled = paddle.is_grad_enabled()
    paddle.set_grad_enabled(True)
    return list(rows), y, y.stop_gradient, was_enabled


@may_fall_back
def test_a_recursion_a_class_and_a_frame(convert):
    def depth(x, n):
        time.time()
        return x if n == 0 else depth(x + 1, n - 1)

    def peeking(x):
        y = x * 2
        return sorted(locals()), y

    def local_class(x):
        class Settings:
            gain = 3

        return x * Settings().gain

    x = tensor(2)
    return convert(depth)(x, 400), convert(peeking)(x), convert(local_class)(x)


@may_fall_back
def test_a_layer_that_calls_its_base_and_has_a_private_name(convert):
    class Noisy(nn.Linear):
        __draws = random.Random(0)

        def forward(self, x):
            return super().forward(x) * self.__draws.random()

    net, x = convert(Noisy(2, 2)), tensor(1, 2)
    sum(net(x).sum() for _ in range(3)).backward()
    return net.weight.grad


@may_fall_back
def test_a_transpose_stays_strided_between_pieces(convert):
    @convert
    def f(x):
        y = (x * 2).T
        time.time()
        y.reshape([6]).zero_()
        return y

    return f(tensor(2, 3))


def going_backward(prepare, finish):
    def scenario(convert):
        w, seen = tensor(3, stop_gradient=False), []

        @convert
        def forward(x):
            h = (x * w).tanh()
            return h, (h * w).sum()

        backward = convert(finish)
        for seed in range(3):
            h, loss = forward(tensor(3, seed=seed))
            prepare(w, h)
            seen.append(backward(w, h, loss))
            seen += [w.grad.clone(), h.grad]
            try:
                loss.backward()
            except RuntimeError:
                seen.append("spent")
        return seen

    return scenario


@pytest.mark.parametrize(
    "prepare",
    [
        lambda w, h: None,
        lambda w, h: h.retain_grads(),
        lambda w, h: w.register_hook(lambda g: g + 1),
    ],
)
@pytest.mark.parametrize(
    "finish",
    [
        lambda w, h, loss: loss.backward(),
        lambda w, h, loss: (loss * w.sum() + h.sum()).backward(retain_graph=True),
        lambda w, h, loss: [h.register_hook(lambda g: g * 2) and 0, loss.backward()],
        lambda w, h, loss: [loss.backward(retain_graph=True), (h * h).sum().backward()],
        lambda w, h, loss: loss.backward() if h[0] > 0.5 else h.sum().backward(retain_graph=True),
        lambda w, h, loss: [paddle.grad(loss, [h, w], retain_graph=True), loss.backward()],
    ],
)
def test_going_backward_through_an_earlier_call(prepare, finish):
    may_fall_back(going_backward(prepare, finish))()


def test_text_that_keeps_changing_costs_no_more_traces(capsys):
    def observe(convert):
        ticks, names = itertools.count(), []

        @convert
        def f(x, name):
            stamp = hex(next(ticks))
            y = x * 2
            print(f"[{stamp}] {name.upper()}: {y.sum():.2f}")
            names.append(name + "!")
            return y

        results = [f(tensor(2), f"file {i}") for i in range(40)]
        return f, [results, names, capsys.readouterr().out]

    f, got = observe(jit.to_static)
    assert_same(got, observe(lambda f: f)[1])
    assert len(f.graphs) <= 4


def test_a_store_into_an_array_leaves_its_value_compiled():
    rows = np.zeros((2, 2), "float32")

    @jit.to_static
    def f(x, i):
        rows[i] = (x * 2).tanh().numpy()

    for i in range(2):
        f(tensor(2, seed=i), i)
    assert_same(rows[1], (tensor(2, seed=1) * 2).tanh().numpy())
    assert "tanh" in str(f.graphs[0])


@may_fall_back
def test_a_py_layer_that_computes_with_numpy(convert):
    class Arcsinh(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            context.array = x.numpy()
            return paddle.to_tensor(np.arcsinh(context.array))

        @staticmethod
        def backward(context, grad):
            return paddle.to_tensor(grad.numpy() / np.sqrt(1 + context.array**2))

    w = tensor(3, stop_gradient=False)
    f = convert(lambda x: (Arcsinh.apply(x * w) * x).sum().backward())
    return [f(tensor(3, seed=seed)) for seed in range(4)], w.grad


@pytest.mark.parametrize(
    "use",
    [
        lambda y, history, i: sum(history[-3:]),
        lambda y, history, i: nn.functional.dropout(y, 1 / (i + 2), mode="downscale_in_infer"),
        lambda y, history, i: y * len([0] * i),
        lambda y, history, i: y * len("a" * i),
    ],
)
def test_what_needs_a_trace_at_each_call_is_split_off(use):
    def observe(convert):
        paddle.seed(0)
        history = []

        @convert
        def f(x, i):
            y = x.tanh()
            history.append(y.sum().item())
            return use(y, history, i)

        return f, [f(tensor(2, seed=i), i) for i in range(50)]

    f, got = observe(jit.to_static)
    assert_same(got, observe(lambda f: f)[1])
    assert sum("tanh" in str(graph) for graph in f.graphs) <= 10
    assert len(f.graphs) <= 24
