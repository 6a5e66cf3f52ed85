"""Reading tensors from Python, and logging, with no split."""

import io
import logging
import math
import sys
import types
import warnings
from collections import OrderedDict, deque, namedtuple

import numpy as np
import pytest
from modes import assert_same, captured, tensor

import oarlock as paddle
from oarlock import jit, nn

pytestmark = pytest.mark.usefixtures("interpreted")

Pair = namedtuple("Pair", "left right")
READS = [
    lambda x: x.sum().item(),
    lambda x: (float(x[0, 0]), int(x[0, 1] * 9), (x.sum() > 0).item(), x.argmax().item()),
    lambda x: (x.numpy(), x.tolist(), x[0, 0].tolist(), x.item(1), np.asarray(x)),
    lambda x: (x.astype("bfloat16").numpy(), x.astype("float16").sum().item()),
    lambda x: paddle.complex(x[0, 0], x[0, 1]).item(),
    lambda x: (round(x.mean().item(), 2), math.isnan(x.max().item()), math.exp(float(x.min()))),
    lambda x: f"{x[0, 0]:.3f} {x[0, 1].item():+8.2f} {x.shape[0]!r:>3} {x.argmax()}",
    lambda x: ("%.2f|%s" % (x[0, 0], x.argmax().item()), "{:.1f}".format(x[0, 1])),  # noqa: UP031, UP032
    lambda x: (str(x), repr([x[0]]), f"{x}", ", ".join(f"{v:.2f}" for v in x[0].tolist()).upper()),
    lambda x: (x.numpy().T[1:].argmax(), np.mean([x.max().item(), 2.0]), x.numpy() @ np.ones(3)),
    lambda x: (x.numpy().shape, len(x.numpy() * 2), x.numpy().dtype.name, len(x.tolist())),
    lambda x: (np.float32(2) * x.sum().item(), isinstance(x.numpy(), np.ndarray)),
    lambda x: x * x.sum().item() + 1 / (abs(float(x.max())) + 1),
    lambda x: x[:, int(x[0].argmax())] + x[:, : int(x[0].argmin()) + 1].sum(),
    lambda x: paddle.ones([int((x > 0).sum()) + 1]) * float(x.numpy()[0, 0]),
    lambda x: x * 2 if x.sum().numpy() > 0 and np.isfinite(x.numpy()).all() else -x,
    lambda x: x + 1 if math.isfinite(x.sum().item()) and x.tolist()[0][1] > 0 else x,
    lambda x: paddle.to_tensor(x.numpy() * 2) + paddle.to_tensor(x[0].tolist()),
    lambda x: paddle.to_tensor(x.numpy().max()) + sum(x[0].tolist()) / x[1].tolist()[0],
    lambda x: (paddle.assign(x.sum().item()), x[x[:, 0].argsort().numpy()]),
    lambda x: (
        f"{Pair(x[0], 1)} {[OrderedDict(a=x.argmax().item())]}",
        np.mean(deque([x.item(0)])),
    ),
    lambda x: max(x[0, 0].item(), 0.25),
]


@pytest.mark.parametrize("read", READS)
def test_a_read_gives_what_it_does_eagerly(read):
    f = jit.to_static(read, full_graph=True)
    for seed, rows in enumerate([2, 2, 3, 4, 5]):
        x = tensor(rows, 3, seed=seed, stop_gradient=False)
        assert_same(f(x), read(x))
    assert len(f.graphs) <= 3


UNSAFE = [
    lambda x: x.numpy()[x.numpy() > 0],
    lambda x: "%d" % (x[0] / x[1]).item(),  # noqa: UP031
    lambda x: math.log2(x[0].item()),
    lambda x: str(ValueError(x[0].item())),
    lambda x: {f"{x[0]:.1f}": 1},
    lambda x: f"{ {x: 1} } {KeyError(x)}",
    lambda x: x * ~(x > 0).tolist()[0],
    lambda x: [1, 2][int(x[0] > 0)],
    lambda x: x.tolist().pop(),
    lambda x: x.numpy().sort(),
    lambda x: np.linalg.inv(x.numpy()[:1, None]),
    lambda x: "1" in f"{x[0]}" and x,
]


@pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning")
@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize("read", UNSAFE)
def test_work_that_may_raise_or_needs_the_value_is_a_split(read):
    def observe(convert):
        total, seen = paddle.zeros([]), []

        @convert
        def f(x):
            total.add_(paddle.ones([]))
            found = read(x)
            total.add_(paddle.ones([]))
            return found

        for values in ([1.0, 2.0], [0.0, 0.0], [-1.0, 3.0], [1.0, 2.0]):
            try:
                seen.append(f(paddle.to_tensor(values)))
            except (ValueError, ArithmeticError) as error:
                seen.append(type(error))
        return seen, total

    assert_same(observe(jit.to_static), observe(lambda f: f))
    with pytest.raises(jit.TraceError):
        jit.to_static(read, full_graph=True)(tensor(2))


@captured
def test_a_read_sees_the_tensor_as_it_was(convert):
    @convert
    def f(x):
        before = x.numpy(), x.sum().item(), f"{x}"
        paddle.to_tensor(before[1], "float64").zero_()
        x.scale_(2.0)
        return before, x.tolist()

    return [f(tensor(2, seed=seed)) for seed in range(2)]


def test_totals_and_metrics_need_no_more_traces():
    def observe(convert):
        meter = types.SimpleNamespace(total=0.0, losses=[])
        metrics = paddle.metric.Accuracy((1, 2)), paddle.metric.Precision()

        @convert
        def f(x, y):
            meter.total += x.mean().item() * len(x)
            meter.losses.append(float(x.sum()))
            metrics[1].update(x[:, 0].numpy(), (y == 1).astype("int64"))
            return metrics[0].update(metrics[0].compute(x, y))

        batches = [(tensor(n, 3, seed=n), paddle.arange(n).unsqueeze(1) % 3) for n in range(2, 14)]
        seen = [f(*batch) for batch in batches]
        return f, [seen, vars(meter), [metric.accumulate() for metric in metrics]]

    f, got = observe(jit.to_static(full_graph=True))
    assert_same(got, observe(lambda f: f)[1])
    assert len(f.graphs) <= 5


def test_output_keeps_its_order_its_line_and_its_condition(capsys):
    def observe(convert):
        stream, logger = io.StringIO(), logging.getLogger("tests.later")
        logger.handlers, logger.propagate = [logging.StreamHandler(stream)], False
        logger.handlers[0].setFormatter(logging.Formatter("%(funcName)s:%(lineno)d %(message)s"))

        def report(loss):
            logging.getLogger("tests.later").error("loss %.3f", loss, stacklevel=2)

        @convert
        def f(x, step):
            loss = x.sum()
            stream.write(f"step {step}\n")
            if loss > 0:
                logger.warning(f"large: {loss.item():.2f}")
                if x[0] < 0:
                    print("mixed", x, x[0].item(), file=stream)
                    return loss
            logger.debug("unseen")
            report(loss)
            print("done", step, end="!")
            sys.stdout.flush()
            return -loss

        losses = [f(tensor(3, seed=step), step) for step in range(40)]
        return f, [losses, stream.getvalue(), capsys.readouterr().out]

    f, got = observe(jit.to_static(full_graph=True))
    assert_same(got, observe(lambda f: f)[1])
    assert "mixed" in got[1] and len(f.graphs) == 2


def test_a_warning_names_the_line_that_it_does_eagerly():
    def f(x):
        for level in (1, 2):
            warnings.warn(f"sum {x.sum():.2f}", FutureWarning, stacklevel=level)
        return x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for function in (f, jit.to_static(f, full_graph=True)):
            function(tensor(2))
    seen = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    assert len(seen) == 4 and seen[:2] == seen[2:]


def test_output_that_raises_leaves_what_eager_mode_leaves():
    total, stream = paddle.zeros([]), io.StringIO()

    @jit.to_static
    def f():
        stream.write("a")
        warnings.warn("now", FutureWarning, stacklevel=1)
        total.add_(paddle.ones([]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        f()
        warnings.simplefilter("error", FutureWarning)
        with pytest.raises(FutureWarning):
            f()
        warnings.simplefilter("ignore")
        stream.close()
        with pytest.raises(ValueError, match="closed"):
            f()
    assert float(total) == 1


def test_a_message_may_show_a_tensor():
    @jit.to_static(full_graph=True)
    def f(x):
        if x.sum() < 0:
            raise ValueError(f"the sum is {x.sum().item():.1f}")
        return x

    assert f(paddle.ones([2])).tolist() == [1, 1]
    with pytest.raises(ValueError, match="the sum is -2.0"):
        f(-paddle.ones([2]))

    def always(x):
        raise ValueError(f"the sum is {x.sum():.1f}")

    with pytest.raises(ValueError, match="the sum is 2.0"):
        jit.to_static(always)(paddle.ones([2]))


@captured
def test_text_of_a_changing_number_is_pinned_where_it_is_needed(convert):
    net = nn.Layer()
    net.gain0, net.gain1, table = 2.0, 3.0, {"k0": 1, "k1": -1}
    f = convert(lambda x, i: x * getattr(net, f"gain{i}") * table["k" + str(i)] * len(f"{i:3}"))
    return [f(tensor(2), i % 2) for i in range(4)]


@captured
def test_a_tensor_gives_a_function_its_axes(convert):
    f = convert(paddle.unsqueeze)
    return [f(tensor(2, 3), paddle.to_tensor([axis])) for axis in (1, 0, 1)]
