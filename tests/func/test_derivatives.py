"""The derivatives of functions, against closed forms and finite differences; and layers."""

import itertools

import numpy as np
import pytest
from modes import assert_same, captured, tensor
from scipy.optimize import approx_fprime, rosen_der, rosen_hess

import oarlock as paddle
from oarlock import func, nn
from oarlock.func import functional_call, grad, jacfwd, jacrev, jvp, stack_module_state, vmap
from oarlock.static.functional import mapping


def wide(*shape, seed=0, **options):
    return tensor(*shape, seed=seed, dtype="float64", **options)


def whole(function):
    return paddle.jit.to_static(function, full_graph=True)


both_modes = pytest.mark.parametrize("convert", [lambda f: f, whole], ids=["eager", "converted"])


@pytest.fixture(autouse=True)
def never_a_loop(monkeypatch):
    monkeypatch.setattr(mapping, "_row_by_row", None)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@both_modes
def test_gradient_and_hessian_for_any_size(convert):
    function = convert(lambda x: (grad(rosenbrock)(x), func.hessian(rosenbrock)(x)))
    for size in (4, 6, 7):
        gradient, hessian = function(x := wide(size))
        assert_same(
            [gradient.numpy(), hessian.numpy()], [f(x.numpy()) for f in (rosen_der, rosen_hess)]
        )
        assert gradient.stop_gradient and hessian.stop_gradient
    assert convert is not whole or len(function.graphs) == 2


@both_modes
@pytest.mark.parametrize(("outer", "inner"), [*itertools.product([jacfwd, jacrev], repeat=2)])
def test_any_order(outer, inner, convert, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    xs = wide(2, 3)
    wanted = np.stack([rosen_hess(x) for x in xs.numpy()])
    assert_same(convert(vmap(outer(inner(rosenbrock))))(xs).numpy(), wanted)
    across = convert(outer(vmap(inner(rosenbrock))))(xs).numpy()
    assert_same(np.einsum("ajak->ajk", across), wanted)
    assert not across[0, :, 1].any()


@both_modes
@pytest.mark.parametrize(
    "transform",
    [
        jacrev,
        jacfwd,
        lambda *given, **options: jacrev(*given, **options, chunk_size=4),
        lambda *given, **options: jacfwd(*given, **options, randomness="error"),
    ],
)
def test_jacobians_nest_as_outputs_and_then_inputs(transform, convert):
    def function(p, power, x):
        return {"y": p["w"] @ x**power, "total": x.sum()}, "extra"

    w, x, eye = wide(2, 3), wide(3, seed=1), paddle.eye(2, dtype="float64")
    found, aux = convert(transform(function, (0, -1), has_aux=True))({"w": w}, 2, x)
    by_w, nothing = eye[:, :, None] * x**2, paddle.zeros_like(w)
    wanted = {"y": ({"w": by_w}, 2 * w * x), "total": ({"w": nothing}, paddle.ones_like(x))}
    assert_same([found, aux], [wanted, "extra"])


def settles(x):
    while x.abs().sum() > 0.5:
        x = x.sin() / 2 if x[0] > 0 else x.tanh() / 3
    return x


def spirals(x, steps):
    for _ in range(steps):
        x = x + 0.1 * x.roll(1).sin()
    return x


@pytest.mark.parametrize("transform", [jacfwd, jacrev])
@pytest.mark.parametrize("function", [settles, lambda x: spirals(x, paddle.to_tensor(9))])
def test_jacobians_through_loops(transform, function, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    x = wide(3)
    wanted = approx_fprime(x.numpy(), lambda x: function(paddle.to_tensor(x)).numpy())
    for version in (transform(function), whole(transform(function)), transform(whole(function))):
        assert_same(version(x).numpy(), wanted, 1e-5)


@captured
def test_the_pair_of_a_value_and_a_gradient(convert):
    def loss(w, x, scale=1):
        return (w * x).sum() * scale, {"x": x * w}

    w, x = tensor(3), tensor(3, seed=1)
    (value, aux), gradient = convert(func.value_and_grad(loss, has_aux=True))(w, x, scale=2)
    assert_same([value, aux, gradient], [(w * x).sum() * 2, {"x": x * w}, x * 2])
    assert value.stop_gradient and aux["x"].stop_gradient and w.stop_gradient and w.grad is None
    assert_same(convert(grad(loss, (0, 1), True))(w, w), ((w, w), {"x": w * w}))


@captured
def test_a_result_has_a_history_just_if_it_needs_one(convert):
    w, x = tensor(3, stop_gradient=False), tensor(3, seed=1)
    slope = convert(grad(lambda x: (w * x * x).sum()))
    slope(x).sum().backward()
    assert_same(w.grad, x * 2)
    # The argument and the captured tensor are one, and only the argument counts.
    assert_same(paddle.grad(slope(w), w)[0], w * 4)
    with paddle.no_grad():
        quiet = slope(w)
    assert_same(quiet, 2 * w * w)
    assert quiet.stop_gradient


def test_vjp_serves_many_cotangents_and_jvp_is_its_transpose():
    x, w, t = wide(3), wide(2, 3, seed=1), wide(3, seed=2, stop_gradient=False)
    y, pull, aux = func.vjp(lambda x: (w @ x.sin(), 7), x, has_aux=True)
    assert_same([y, aux], [w @ x.sin(), 7])
    assert_same(vmap(pull)(paddle.eye(2, dtype="float64")), (w * x.cos(),))
    _, change = jvp(lambda x: w @ x.sin(), (x,), (t,))
    assert_same([change, paddle.grad(change, t)[0]], [w * x.cos() @ t, (w * x.cos()).sum(0)])
    assert jvp(lambda x: w * 1, (x,), (t,))[1].abs().sum() == 0


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, r"one number, but it gave \[3\]", grad(abs)),
        (TypeError, "floating-point.*int64", lambda x: grad(paddle.sum)(x.astype("int64"))),
        (ValueError, "argnums is 1", grad(paddle.sum, 1)),
        (ValueError, "none twice", grad(paddle.sum, (0, -1))),
        (TypeError, "return a pair", grad(paddle.sum, has_aux=True)),
        (TypeError, "must return tensors.*has_aux", jacrev(lambda x: (x, "x"))),
        (TypeError, "real tensors", jacrev(lambda x: x * 1j)),
        (TypeError, "tuple of primals", lambda x: jvp(abs, x, x)),
        (ValueError, r"tangent must be.*\[3\], not \[2\]", lambda x: jvp(abs, (x,), (x[1:],))),
        (RuntimeError, "not depend", lambda x: jvp(paddle.ones_like, (x,), (x,), strict=True)),
        (RuntimeError, "draws random", jacfwd(nn.Dropout(), randomness="error")),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake(tensor(3))


@both_modes
def test_jacobians_of_computed_tensors(convert):
    def derivatives(x, xs):
        hessian = paddle.autograd.hessian(rosenbrock(x), x)
        rows = paddle.autograd.jacobian((xs * x).sin(), xs, batch_axis=0)
        return hessian, rows, paddle.grad(rows.sum(), x)[0]

    x, xs = wide(6, stop_gradient=False), wide(2, 6, seed=1, stop_gradient=False)
    hessian, rows, again = convert(derivatives)(x, xs)
    slopes = (xs * x).cos() * x
    assert_same(hessian.numpy(), rosen_hess(x.numpy()))
    assert_same([rows, again], [paddle.diag_embed(slopes), paddle.grad(slopes, x)[0]])


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Tanh(), nn.Linear(4, 1))


@both_modes
def test_an_ensemble_trains_as_its_members_do(convert):
    models, x = [network() for _ in range(3)], tensor(5, 3)
    parameters, buffers = stack_module_state(models)
    before = list(models[0].parameters())
    together = paddle.optimizer.SGD(0.1, list(parameters.values()))

    @convert
    def step(x):
        ys = vmap(lambda p, b: functional_call(models[0], (p, b), x, strict=True))(
            parameters, buffers
        )
        (ys**2).sum().backward()
        together.step()
        together.clear_grad()

    for _ in range(2):
        step(x)
        assert all(a is b for a, b in zip(before, models[0].parameters(), strict=True))
        for model in models:
            alone = paddle.optimizer.SGD(0.1, model.parameters())
            (model(x) ** 2).sum().backward()
            alone.step()
            alone.clear_grad()
    assert_same((parameters, buffers), stack_module_state(models), 1e-4, 1e-5)


@both_modes
def test_the_gradients_of_each_sample(convert):
    model = nn.Sequential(
        nn.Conv2D(2, 4, 2, groups=2), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(4, 3)
    )
    parameters = {name: p.detach() for name, p in model.named_parameters()}
    xs, labels = tensor(4, 2, 3, 3), paddle.to_tensor([0, 2, 1, 2])

    def loss(parameters, x, label):
        return nn.functional.cross_entropy(functional_call(model, parameters, x[None]), label[None])

    found = convert(vmap(grad(loss), (None, 0, 0)))(parameters, xs, labels)
    each = [paddle.grad(loss({}, *pair), model.parameters()) for pair in zip(xs, labels)]
    assert_same(list(found.values()), [paddle.stack(column) for column in zip(*each)])


@captured
def test_tied_weights(convert):
    model, x, w = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), tensor(1, 2), tensor(2, 2)
    model[1].weight = own = model[0].weight
    call = convert(lambda w, tie: functional_call(model, {"0.weight": w}, x, tie_weights=tie))
    assert_same([call(w, True), call(w, False)], [x @ w @ w, x @ w @ own])


def test_mistakes_with_layers():
    model, w = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), tensor(2, 2)
    model[1].weight = own = model[0].weight
    for state, message in [
        ({"0.weight": w, "1.weight": w * 2}, "are one tensor"),
        ([{"0.bias": w}, {"0.bias": w}], "given twice"),
        ({"other": w}, r"no tensor named \['other'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            functional_call(model, state, w, strict=True)
    with pytest.raises(ValueError, match="multiply"):
        functional_call(model, {"0.weight": tensor(3, 3)}, w)
    assert model[0].weight is own is model[1].weight
    with pytest.raises(ValueError, match="of one class"):
        stack_module_state([model, model[0]])


@both_modes
def test_through_operations_that_run_as_one(convert):
    def attend(x):
        heads = nn.functional.layer_norm(x, [32]).reshape([1, 256, 2, 16])
        return nn.functional.scaled_dot_product_attention(heads, heads, heads)[0, :2, 0, 0]

    xs = tensor(2, 256, 32, stop_gradient=False)
    wanted = [[paddle.grad(attend(x)[i], x)[0] for i in range(2)] for x in xs]
    wanted = paddle.stack([paddle.stack(rows) for rows in wanted]).detach()
    assert_same(convert(jacrev(attend))(xs[0].detach()), wanted[0], 1e-3, 1e-5)
    assert_same(convert(vmap(jacrev(attend)))(xs.detach()), wanted, 1e-3, 1e-5)
    assert_same(paddle.grad(convert(vmap(attend))(xs), xs)[0], wanted.sum(1), 1e-3, 1e-5)


class ByNumPy(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return paddle.to_tensor(grad.numpy() * 2)


def test_a_backward_that_cannot_be_recorded(monkeypatch):
    monkeypatch.undo()
    assert_same(jacrev(lambda x: x + ByNumPy.apply(x))(tensor(2)), paddle.eye(2) * 3)
    with pytest.raises(RuntimeError, match="ByNumPy.backward.*use jacrev"):
        jacfwd(lambda x: x + ByNumPy.apply(x))(tensor(2))


def relaxes(x, rate):
    while x.abs().sum() > 0.5:
        x = (x * rate).sin()
    return x


def relaxes_in_a_loop(x, rate):
    while x.abs().sum() > 0.1:
        x = relaxes(x * 3, rate) / 6 if x[0] > 0 else x / 2
    return x


@pytest.mark.parametrize("function", [relaxes, relaxes_in_a_loop])
def test_tangents_go_forward_through_a_loop(function, monkeypatch):
    def change(x, rate):
        return jvp(function, (x, rate), (x.cos(), rate * 2))[1]

    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    # Eagerly, the loop is Python's own.
    given, converted = (wide(3), paddle.to_tensor(0.6, "float64")), whole(change)
    assert_same(converted(*given), change(*given))
    for transform in (jacfwd, jacrev):
        assert_same(whole(transform(change, (0, 1)))(*given), transform(change, (0, 1))(*given))
    if function is relaxes:
        assert sum(node.primitive.name == "while" for node in converted.graphs[0].all_nodes()) == 1
