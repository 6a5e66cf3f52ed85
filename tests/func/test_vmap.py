"""`vmap` against a loop over the rows: values, gradients, control flow, draws and mistakes."""

import numpy as np
import pytest
from modes import assert_same, captured, tensor

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import func, nn, static
from oarlock.eager.core.trees import leaves
from oarlock.eager.ops.scanning import scan
from oarlock.func import vmap
from oarlock.static.functional import mapping


def wide(*shape, seed=0):
    return tensor(*shape, seed=seed, dtype="float64", stop_gradient=False)


def whole(function):
    return paddle.jit.to_static(function, full_graph=True)


def looped(function):
    """Return the loop that `vmap(function, (0, None))` stands for."""
    return lambda xs, w: paddle.stack([function(x, w) for x in xs])


def with_derivatives(function, orders=2):
    def run(xs, w):
        found = [function(xs, w)]
        for _ in range(orders):
            loss = sum(y.sin().sum() for y in leaves(found[-1])) + (xs.sum() + w.sum()) ** 2
            found.append(paddle.grad(loss, [xs, w], create_graph=True))
        return found

    return run


def branches(x, w):
    if x.sum() > 0:
        return (x * w).tanh()
    return x.exp() + w if w[0] > 0 else x


def halves(x, w):
    while x.abs().sum() > 0.7:
        x = x * w.sigmoid()
    return x


def guarded(x, w):
    # The other rows would fail the check of the index, and would never leave the loop.
    place = (x[0] * 3).astype("int64")
    if (place >= 0) & (place < 3):
        x = x * w[place]
        count = place + 2
        while count != 0:
            count, x = count - 1, x.sin()
    return x


def stops_early(x, w):
    i, total = paddle.zeros([], "int64"), w.sum()
    while i < (x > 0).sum():
        total, i = total * x[i] + w[i], i + 1
    return total


def shared_count(x, w):
    total = paddle.zeros_like(w)
    for _ in range((w > 0).sum() + 2):
        total = (total + w * x).tanh()
    return total


def recurrence(x, w):
    def step(state, row):
        return (state * w + row * x).tanh(), (state.sum(), row)

    last, (sums, rows) = scan(step, w, paddle.arange(20, dtype="float64"))
    return last * sums.sum() + rows.mean()


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensor()[0] ** 2 * 5


def own_rules(x, w):
    y = Cube.apply(x * w) + x.detach() * w
    with paddle.no_grad():
        z = x * w
    return y * z


def writes(x, w):
    y = paddle.zeros([2, 3], "float64")
    y[0], y[1, x.argmax()] = w, x.sum()
    y[:, 1:] *= x[:2]
    return y


def products(x, w):
    square = w.outer(w) + paddle.eye(3, dtype="float64")
    return paddle.linalg.solve(square + x.outer(x), square @ x) @ square + w[x.argsort()]


def convolves(x, w):
    image, kernel = x.outer(x).reshape([1, 1, 3, 3]), w[:2].outer(w[1:]).reshape([1, 1, 2, 2])
    return F.conv2d_transpose(F.conv2d(image, kernel), kernel) + F.conv2d(image, image)


def shared_size(x, w):
    return x[w > 0].sum() * w


def unused_row(x, w):
    return w * 2


WITH_PYTHON_TESTS = [branches, halves, guarded, stops_early, shared_count]
RECORDED_EAGERLY = [recurrence, own_rules, writes, products, convolves, shared_size, unused_row]


@pytest.mark.parametrize("function", [*WITH_PYTHON_TESTS, *RECORDED_EAGERLY])
def test_values_and_two_derivatives(function, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    if function in RECORDED_EAGERLY:
        monkeypatch.setattr(mapping, "_row_by_row", None)
    xs, w, mapped = wide(5, 3), wide(3, seed=1), vmap(function, (0, None))
    wanted = with_derivatives(looped(function))(xs, w)
    assert_same(with_derivatives(mapped)(xs, w), wanted)
    if function is not own_rules:
        assert_same(with_derivatives(whole(mapped))(xs, w), wanted)
        assert_same(whole(with_derivatives(mapped, 1))(xs, w), wanted[:2])


@pytest.mark.parametrize("function", [branches, guarded, stops_early, recurrence, convolves])
def test_compiled_gradients_of_each_row_for_any_count(function):
    def loss(x, w):
        return function(x, w).sin().sum()

    converted, w = whole(vmap(func.grad(loss, 1), (0, None))), wide(3, seed=1).detach()
    for count in (4, 6, 7, 2):
        xs = wide(count, 3, seed=count).detach()
        assert_same(converted(xs, w), looped(func.grad(loss, 1))(xs, w))
    assert len(converted.graphs) <= 2


def test_control_flow_by_its_functions_is_batched_in_eager_mode(monkeypatch):
    def function(x, w):
        x = static.nn.cond(x.sum() > 0, lambda: x * w, lambda: x - w)
        return static.nn.while_loop(lambda x: x.abs().sum() > 1, lambda x: [x / 2], [x])[0]

    monkeypatch.setattr(mapping, "_row_by_row", None)
    given = wide(5, 3), wide(3, seed=1)
    wanted = with_derivatives(looped(function), 1)(*given)
    assert_same(with_derivatives(vmap(function, (0, None)), 1)(*given), wanted)


@pytest.mark.parametrize("convert", [lambda f: f, whole])
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_nested_arguments_and_axes(convert, chunk_size):
    def function(pair, scale, *, shift):
        return {"sum": pair["a"] * scale + pair["b"][0] + shift, "same": (pair["b"][1] * 2, None)}

    a, b, c = tensor(2, 3), tensor(3, 2, seed=1), tensor(4)
    dims = ({"a": -1, "b": [0, None]}, None), {"sum": 1, "same": None}
    found = convert(vmap(function, *dims, chunk_size=chunk_size))({"a": a, "b": [b, c]}, 3, shift=1)
    assert_same(found, {"sum": a * 3 + b.T + 1, "same": (c * 2, None)})


@captured
def test_one_map_inside_another(convert):
    xs, ys = wide(4, 3), wide(2, 3, seed=1)
    table = convert(lambda xs, ys: vmap(lambda x: vmap(lambda y: branches(x, y))(ys))(xs))(xs, ys)
    wanted = paddle.stack([looped(lambda y, x: branches(x, y))(ys, x) for x in xs])
    found = [table, paddle.grad(table, [xs, ys])]
    assert_same(found, [wanted, paddle.grad(wanted, [xs, ys])])
    return found


def test_no_rows():
    assert vmap(lambda x: x.sum() * paddle.ones([2]))(paddle.zeros([0, 3])).shape == [0, 2]
    assert whole(vmap(halves, (0, None)))(wide(0, 3), wide(3)).shape == [0, 3]


def test_a_shared_weight_gets_its_gradient_without_one_for_each_row():
    layer = nn.Sequential(nn.Embedding(7, 5), nn.Linear(5, 6))
    step = whole(lambda ids: paddle.grad(vmap(layer)(ids).tanh().sum(), layer.parameters()))
    ids = paddle.randint(0, 7, [11, 2])
    assert_same(step(ids), paddle.grad(layer(ids).tanh().sum(), layer.parameters()))
    shapes = {value.type.shape for node in step.graphs[0].nodes for value in node.outputs}
    assert not shapes & {(11, 7, 5), (11, 5, 6)}


def noisy(x):
    return x + paddle.rand([2])


def noisy_if_positive(x):
    return x + paddle.rand([2]) if x[0] > 0 else x


@pytest.mark.parametrize("function", [noisy, noisy_if_positive])
@pytest.mark.parametrize("randomness", ["same", "different"])
def test_draws_are_alike_in_every_mode(function, randomness):
    xs, found = paddle.to_tensor([[1.0, 0], [-1, 0], [1, 0]]), []
    for chunk_size in (None, 2):
        for convert in (lambda f: f, whole):
            paddle.seed(3)
            mapped = convert(vmap(function, randomness=randomness, chunk_size=chunk_size))
            found.append([mapped(xs), mapped(xs), paddle.rand([])])
            assert_same(found[-1], found[0])
    first, second, after = found[0]
    assert (first[0] == first[2]).tolist() == [randomness == "same"] * 2
    assert (first[0] != second[0]).all()
    if randomness == "same":
        paddle.seed(3)
        assert_same([first[0], second[0], after], [noisy(xs[0]), noisy(xs[0]), paddle.rand([])])


def test_the_backward_pass_sees_the_draws_of_the_forward_one():
    xs = paddle.ones([4, 50], requires_grad=True)
    ys = vmap(F.dropout, randomness="different")(xs)
    assert_same(paddle.grad(ys, xs)[0], ys)


@captured
def test_writes_to_a_row_and_to_what_the_rows_share(convert):
    xs, calls = tensor(3, 2), paddle.zeros([])

    def function(x):
        calls.add_(paddle.ones([]))
        return x.scale_(2).sum()

    sums = convert(vmap(function))(xs)
    assert_same([xs, sums, calls], [tensor(3, 2) * 2, xs.sum(1), paddle.ones([])])


def test_a_later_write_does_not_reach_the_backward_pass():
    xs, w = wide(3, 2), wide(2).detach()
    ys, wanted = vmap(lambda x: x * w)(xs), w.expand([3, 2]).clone()
    w[0] = 9
    assert_same(paddle.grad(ys, xs)[0], wanted)


def test_a_program_and_a_saved_model(tmp_path):
    xs, w = wide(5, 3), wide(3, seed=1)
    specs = [static.InputSpec([None, 3], "float64"), static.InputSpec([3], "float64")]
    paddle.jit.save(whole(lambda xs, w: vmap(halves, (0, None))(xs, w)), tmp_path / "m", specs)
    assert_same(paddle.jit.load(tmp_path / "m")(xs, w), looped(halves)(xs, w))
    wanted, program = looped(products)(xs, w).numpy(), static.Program()
    feed = {"xs": xs.numpy(), "w": w.numpy()}
    paddle.enable_static()
    with static.program_guard(program):
        given = static.data("xs", [None, 3], "float64"), static.data("w", [3], "float64")
        result = vmap(products, (0, None))(*given)
    paddle.disable_static()
    assert_same(static.Executor().run(program, feed, result), [wanted])


def positives(x):
    return x[x > 0].sum()


def out_of_range(x):
    return x[x.argmax() + 2] if x[0] > 0 else x[0]


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static])
@pytest.mark.parametrize(
    ("error", "message", "mapped"),
    [
        (ValueError, r"in positives\n.*\n.*size depends on the data.*where", vmap(positives)),
        (RuntimeError, r"in noisy\n.*\n.*draws random.*'different'", vmap(noisy)),
        (IndexError, "out of range", vmap(out_of_range)),
        (ValueError, "write their own values.*eval", vmap(lambda x: NORM(x.reshape([2, 1])))),
        (ValueError, "one tensor's grad.*func.grad", vmap(lambda x: (x * NORM.bias).backward())),
        (ValueError, r"sizes \[3, 2\].*None in in_dims", lambda x: vmap(paddle.add)(x, x[:2])),
        (ValueError, "axis 2 of a tensor with 2 axes", vmap(abs, 2)),
        (ValueError, "axis 0 of a int", lambda x: vmap(paddle.add)(x, 1)),
        (ValueError, "in_dims has", vmap(abs, (0, 0))),
        (ValueError, "needs an argument to map", vmap(abs, None)),
        (ValueError, "differs by row", vmap(abs, out_dims=None)),
        (ValueError, "gave a str", vmap(lambda x: "x")),
        (ValueError, "randomness must be", lambda x: vmap(abs, randomness="any")),
        (ValueError, "chunk_size must be", lambda x: vmap(abs, chunk_size=0)),
    ],
)
def test_mistakes(error, message, mapped, convert):
    with pytest.raises(error, match=message):
        convert(mapped)(tensor(3, 2))
    assert NORM._mean.tolist() == [0]


NORM = nn.BatchNorm1D(1)


def test_python_that_needs_the_values_runs_for_each_row():
    xs = wide(3, 2)
    ys = vmap(lambda x: x * np.sign(x.numpy()).sum().item())(xs)
    assert_same(paddle.grad(ys, xs)[0], xs.sign().sum(1, keepdim=True).expand([3, 2]))


@pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning")
def test_a_converted_function_that_reads_its_rows(capsys):
    def reads(x):
        return x * float(x[0]) if x[1].item() > 0 else -x

    def prints(x):
        print(x.tolist())
        return x + 1

    xs = tensor(3, 2)
    for function in (reads, prints):
        wanted, text = paddle.stack([function(x) for x in xs]), capsys.readouterr().out
        converted = paddle.jit.to_static(lambda xs, function=function: vmap(function)(xs * 1) * 1)
        for _ in range(2):
            assert_same([converted(xs), capsys.readouterr().out], [wanted, text])


@pytest.mark.parametrize("function", [branches, products, convolves])
def test_a_backward_pass_through_rows_of_any_count(function, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    mapped, w = vmap(function, (0, None)), wide(3, seed=1)
    outside, inside = with_derivatives(whole(mapped)), whole(with_derivatives(mapped, 1))
    for count in (3, 4, 6, 1):
        wanted = with_derivatives(looped(function))(xs := wide(count, 3), w)
        assert_same([outside(xs, w), inside(xs, w)], [wanted, wanted[:2]])


@pytest.mark.parametrize("convert", [lambda f: f, whole])
def test_layers_with_loops_and_casts(convert, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    monkeypatch.setattr(mapping, "_row_by_row", None)
    layer, xs = nn.LSTM(2, 3, direction="bidirect"), tensor(2, 1, 20, 2)
    found, wanted = convert(vmap(lambda x: layer(x)[0]))(xs), layer(xs[:, 0])[0][:, None]
    assert_same(*([y, paddle.grad(y, layer.parameters())] for y in (found, wanted)), 1e-4, 1e-5)
    with paddle.amp.auto_cast(dtype="bfloat16"):
        assert convert(vmap(lambda x: x @ x.mT))(xs).dtype == paddle.bfloat16


def test_draws_in_one_map_inside_another():
    def table(outer, inner, function=noisy):
        return vmap(vmap(function, randomness=inner), randomness=outer)(paddle.zeros([2, 3, 2]))

    assert len(table("same", "different").unique()) == 6
    assert len(table("different", "same").unique()) == 4
    assert not table("error", "different", abs).any()
