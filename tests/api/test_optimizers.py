"""Optimizers, schedules, clipping and loss scaling, eagerly and inside a converted step."""

import copy

import numpy as np
import pytest
import scipy.optimize
from function_checks import assert_same

import oarlock as paddle
from oarlock import amp, nn, optimizer
from oarlock.optimizer import compiling, lr

# What PaddlePaddle 3.3.1 gives for the weight after eight calls of `descend`, at a rate of 0.1.
OPTIMIZERS = [
    ("SGD", {"weight_decay": 0.1}, [0.662201, -0.998855]),
    ("Momentum", {"use_nesterov": True}, [0.051953, 0.49274]),
    ("Adam", {}, [0.272067, -1.250001]),
    ("Adam", {"amsgrad": True, "beta2": 0.5}, [0.326879, -1.287873]),
    ("AdamW", {"weight_decay": 0.3}, [0.148748, -0.934711]),
    ("Adamax", {}, [0.434569, -1.383003]),
    ("Adagrad", {"initial_accumulator_value": 0.2}, [0.689605, -1.621018]),
    ("Adadelta", {"epsilon": 0.1}, [0.719342, -1.324711]),
    ("RMSProp", {"centered": True, "momentum": 0.3}, [-0.568797, -0.758736]),
    ("Lamb", {}, [0.09378, -1.058325]),
    ("NAdam", {}, [0.494319, -1.460947]),
    ("RAdam", {"beta2": 0.9}, [0.68236, -0.895052]),
    ("ASGD", {"batch_num": 3}, [0.694482, -0.930192]),
    ("Rprop", {}, [-0.649909, -0.350091]),
]
# The rates that it gives at epochs 0, 3, 6 and 9.
SCHEDULES = [
    ("NoamDecay", (4, 3), [0.0, 0.288675, 0.204124, 0.166667]),
    ("PiecewiseDecay", ([2, 5], [0.3, 0.2, 0.1]), [0.3, 0.2, 0.1, 0.1]),
    ("NaturalExpDecay", (0.5, 0.1), [0.5, 0.370409, 0.274406, 0.203285]),
    ("InverseTimeDecay", (0.5, 0.1), [0.5, 0.384615, 0.3125, 0.263158]),
    ("PolynomialDecay", (0.5, 4, 0.1, 2.0, True), [0.5, 0.125, 0.125, 0.125]),
    ("LinearWarmup", (0.3, 4, 0.0, 0.5), [0.0, 0.375, 0.3, 0.3]),
    ("ExponentialDecay", (0.5, 0.9), [0.5, 0.3645, 0.265721, 0.19371]),
    ("MultiStepDecay", (0.5, [2, 7]), [0.5, 0.05, 0.05, 0.005]),
    ("StepDecay", (0.5, 4), [0.5, 0.5, 0.05, 0.005]),
    ("CosineAnnealingDecay", (0.5, 5, 0.1), [0.5, 0.238197, 0.138197, 0.461803]),
    ("CosineAnnealingWarmRestarts", (0.5, 2, 2), [0.5, 0.426777, 0.5, 0.345671]),
    ("LinearLR", (0.5, 5, 0.2), [0.1, 0.34, 0.5, 0.5]),
    ("OneCycleLR", (0.5, 12), [0.02, 0.497208, 0.323724, 0.066824]),
    ("CyclicLR", (0.1, 0.5, 2, 3, "triangular2"), [0.1, 0.366667, 0.2, 0.166667]),
    ("LambdaDecay", (0.5, lambda epoch: 1 / (epoch + 1)), [1 / 2, 1 / 8, 1 / 14, 1 / 20]),
    ("MultiplicativeDecay", (1.0, lambda epoch: epoch / (epoch + 1)), [1, 1 / 4, 1 / 7, 1 / 10]),
]


def new_weight(values=(1.0, -2.0), dtype="float32", **attr):
    attr = paddle.ParamAttr(initializer=nn.initializer.Assign(values), **attr)
    return paddle.create_parameter([len(values)], dtype, attr=attr)


def descend(weight, method):
    ((weight**4 + weight).sum() * 0.1).backward()
    method.step()
    method.clear_grad()


def versions(function):
    return [function, paddle.jit.to_static(function, full_graph=True)]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")


@pytest.mark.parametrize(("name", "settings", "wanted"), OPTIMIZERS)
def test_eight_steps(name, settings, wanted):
    for step in versions(descend):
        weight = new_weight()
        method = getattr(optimizer, name)(0.1, parameters=[weight], **settings)
        for _ in range(8):
            step(weight, method)
        assert weight.tolist() == pytest.approx(wanted, abs=3e-5)


@pytest.mark.parametrize(("name", "settings", "wanted"), OPTIMIZERS)
def test_training_resumes_from_a_state_dict(name, settings, wanted):
    values, state = [1.0, -2.0], {}
    for _ in range(2):
        weight = new_weight(values, name="weight")
        method = getattr(optimizer, name)(0.1, parameters=[weight], **settings)
        method.set_state_dict(state)
        for _ in range(4):
            descend(weight, method)
        values, state = weight.tolist(), {key: x.numpy() for key, x in method.state_dict().items()}
    assert values == pytest.approx(wanted, abs=3e-5)


def test_a_state_of_other_parameters_is_refused():
    weight = new_weight()
    method = optimizer.Adam(parameters=[weight])
    descend(weight, method)
    with pytest.raises(ValueError, match="unique_name.guard"):
        optimizer.Adam(parameters=[new_weight(), new_weight()]).set_state_dict(method.state_dict())


@pytest.mark.parametrize(("name", "arguments", "wanted"), SCHEDULES)
def test_a_schedule_drives_the_optimizer(name, arguments, wanted):
    def step(weight, method, schedule):
        weight.sum().backward()
        method.step()
        method.clear_grad()
        schedule.step()

    for version in versions(step):
        weight, schedule = new_weight([0.0], "float64"), getattr(lr, name)(*arguments)
        method, path = optimizer.SGD(schedule, [weight]), [0.0]
        for _ in range(10):
            version(weight, method, schedule)
            path.append(-weight.item())
        assert np.diff(path)[::3] == pytest.approx(wanted, abs=1e-6)
        resumed = getattr(lr, name)(*arguments)
        resumed.set_state_dict(schedule.state_dict())
        assert resumed() == pytest.approx(resumed.get_lr()) == schedule()


def test_the_rate_falls_on_a_plateau():
    schedule, rates = lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, cooldown=1), []
    for loss in (3, 2, 2, 2, 2, 2, 2):
        schedule.step(paddle.to_tensor(float(loss)))
        rates.append(schedule())
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25]


def test_groups_and_attrs_scale_the_rate_and_choose_the_penalty():
    plain, slow, frozen, unused = (new_weight([2.0]) for _ in range(4))
    own = new_weight([2.0], learning_rate=2, regularizer=paddle.regularizer.L1Decay(3))
    groups = [
        {"params": [plain, own, frozen, unused]},
        {"params": [slow], "learning_rate": 0.5, "weight_decay": 0},
    ]
    method = optimizer.SGD(0.125, groups, weight_decay=0.5)
    loss = plain + slow + own + frozen
    loss.backward()
    frozen.stop_gradient = True
    method.minimize(loss)
    # As in Paddle, a group's rate, by default 1, replaces that of a ParamAttr.
    assert [x.item() for x in (plain, slow, own, frozen, unused)] == [1.75, 1.9375, 1.5, 2, 2]


@pytest.mark.parametrize(
    ("clip", "wanted"),
    [
        (nn.ClipGradByValue(3.5), [3, 3.5, 3.5]),
        (nn.ClipGradByNorm(10), [3, 4, 10]),
        (nn.ClipGradByGlobalNorm(6.5), [1.5, 2, 6]),
        (nn.ClipGradByGlobalNorm(6.5, auto_skip_clip=True), [1.5, 2, 6]),
        (lambda found: nn.utils.clip_grad_norm_(found, 6.5), [1.5, 2, 6]),
        (lambda found: nn.utils.clip_grad_norm_(found, 3, float("inf")), [0.75, 1, 3]),
        (lambda found: nn.utils.clip_grad_value_(found, 3.5), [3, 3.5, 3.5]),
    ],
)
def test_clipping(clip, wanted):
    is_function = not hasattr(nn, type(clip).__name__)

    def step(a, b, exempt, method):
        (-3 * a[0] - 4 * a[1] - 12 * b - 50 * exempt).backward()
        if is_function:
            clip([a, b])
        method.step()

    for version in versions(step):
        weights = [new_weight([0.0, 0.0]), new_weight([0.0]), new_weight([0.0], need_clip=False)]
        version(*weights, optimizer.SGD(1.0, weights, grad_clip=None if is_function else clip))
        assert paddle.concat(weights).tolist() == pytest.approx([*wanted, 50])


@pytest.mark.parametrize(("skips", "wanted"), [(False, np.nan), (True, -3)])
def test_auto_skip_clip_keeps_a_nan_from_the_other_gradients(skips, wanted):
    def step(a, b, method):
        (a * np.nan + 3 * b).sum().backward()
        method.step()

    for version in versions(step):
        weights = [new_weight([0.0]), new_weight([0.0])]
        clip = nn.ClipGradByGlobalNorm(1.0, auto_skip_clip=skips)
        version(*weights, optimizer.SGD(1.0, weights, grad_clip=clip))
        np.testing.assert_equal(weights[1].item(), wanted)


def test_a_parameter_of_an_untaken_branch_is_left_alone():
    def step(x, weights, method):
        (weights[0] * x if x > 0 else weights[1] * x).sum().backward()
        method.step()
        method.clear_grad(set_to_zero=False)

    results = []
    for version in versions(step):
        weights = [new_weight(), new_weight()]
        method = optimizer.AdamW(0.1, parameters=weights)
        for x in (1.0, -1.0, 2.0, 3.0, -2.0):
            version(paddle.to_tensor(x), weights, method)
        results.append(weights)
    assert_same(*results)


def test_the_line_search_of_lbfgs_takes_a_minimum_near_the_end_of_its_bracket():
    # The first trial, of length 1, is twenty times too long, and the cubic is exact.
    x, points = paddle.create_parameter([1], "float64"), []
    x.set_value(np.array([0.05]))
    method = optimizer.LBFGS(max_iter=1, max_eval=9, line_search_fn="strong_wolfe", parameters=[x])

    def closure():
        points.append(float(x))
        method.clear_grad()
        (loss := 10 * (x * x).sum()).backward()
        return loss

    method.step(closure)
    np.testing.assert_allclose(points, [0.05, -0.95, 0], atol=1e-12)


def test_the_line_search_of_lbfgs_reaches_out_along_a_slope():
    x, points = paddle.create_parameter([1], "float64", is_bias=True), []
    method = optimizer.LBFGS(max_iter=1, line_search_fn="strong_wolfe", parameters=[x])

    def closure():
        points.append(float(x))
        method.clear_grad()
        (loss := ((x - 20).clip(0) ** 2 - x).sum()).backward()
        return loss

    method.step(closure)
    # No minimum in sight: midway from a hundredth of the last move further to ten times as far.
    np.testing.assert_allclose(points[:4], [0, 1, 5.505, (5.505 + 0.04505 + 55.05) / 2])


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    w = new_weight([-1.2, 1.0], "float64")
    method = optimizer.LBFGS(max_iter=100, line_search_fn="strong_wolfe", parameters=[w])

    def closure():
        method.clear_grad()
        loss = 100 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2
        loss.backward()
        return loss

    assert method.step(closure).item() == pytest.approx(scipy.optimize.rosen([-1.2, 1.0]))
    assert w.tolist() == pytest.approx([1, 1], abs=1e-4)


def test_autocast_narrows_products_and_widens_softmax():
    def run(layer, x):
        with amp.auto_cast(dtype="bfloat16"):
            y = layer(x)
            with amp.auto_cast(custom_black_list=["matmul_v2"]):
                return y, nn.functional.softmax(y), layer(x)

    for version in versions(run):
        layer = nn.Linear(3, 2)
        results = version(layer, paddle.randn([4, 3]))
        assert [x.dtype.name for x in results] == ["bfloat16", "float32", "float32"]
        results[0].sum().backward()
        assert_same(layer.bias.grad, np.float32([4, 4]))
    with pytest.raises(NotImplementedError, match="elementwise_add"):
        amp.auto_cast(custom_white_list=["elementwise_add"])


def test_master_weights_gather_steps_too_small_for_bfloat16():
    model = nn.Sequential(nn.Linear(1, 1, nn.initializer.Constant(1), False), nn.LayerNorm(1))
    model, method = amp.decorate(model, optimizer.SGD(2**-12, model.parameters()), "O2", "bfloat16")
    for _ in range(16):
        model[0].weight.backward()
        method.step()
        method.clear_grad()
    assert model[0].weight.item() == 1 - 2**-8 and model[1].weight.dtype == paddle.float32


def test_the_scaler_skips_an_overflow_and_adapts():
    def step(x, weight, method, scaler):
        scaler.scale((weight * x).sum()).backward()
        scaler.step(method)
        scaler.update()
        method.clear_grad()

    for version in versions(step):
        weight, scaler = new_weight([0.0]), amp.GradScaler(True, 8.0, incr_every_n_steps=2)
        method, seen = optimizer.Momentum(1.0, 0.5, [weight]), []
        for x in (1.0, float("inf"), 1.0, 1.0):
            version(paddle.to_tensor(x), weight, method, scaler)
            seen.append((weight.item(), scaler.state_dict()["scale"].item()))
        assert seen == [(-1, 8), (-1, 4), (-2.5, 4), (-4.25, 8)]


def test_state_in_a_program_starts_from_the_parameters_first_value():
    paddle.enable_static()
    main, startup, executor = (
        paddle.static.Program(),
        paddle.static.Program(),
        paddle.static.Executor(),
    )
    with paddle.static.program_guard(main, startup):
        weight = paddle.create_parameter([3], "bfloat16")
        twin = copy.deepcopy(weight)
        optimizer.SGD(0.0, multi_precision=True).minimize(weight.sum())
        difference = (weight - twin).astype("float32")
    executor.run(startup)
    executor.run(main)
    (found,) = executor.run(main, fetch_list=[difference])
    paddle.disable_static()
    assert not found.any()


def train_in_two_groups(name, settings, steps=14, change=lambda step, weights: None):
    paddle.set_device("cpu")
    paddle.seed(3)
    weights = [new_weight(np.linspace(-1, 2, 37).tolist()), new_weight(dtype="float16")]
    groups = [{"params": weights[:1]}, {"params": weights[1:], "learning_rate": 0.3}]
    schedule = lr.ExponentialDecay(0.05, 0.9)
    method = getattr(optimizer, name)(
        0.05 if name == "Rprop" else schedule, parameters=groups, **settings
    )
    before = weights[0].clone()
    for step in range(steps):
        change(step, weights)
        sum((w.astype("float32") * paddle.randn(w.shape)).sin().sum() for w in weights).backward()
        method.step()
        method.clear_grad(False)
        schedule.step()
    np.testing.assert_array_equal(before.numpy(), np.linspace(-1, 2, 37, dtype="float32"))
    return method, [weight.numpy() for weight in weights]


@pytest.fixture
def compile_updates(monkeypatch):
    def start():
        monkeypatch.setattr(compiling, "COST_OF_COMPILING", -(10**9))
        monkeypatch.setenv("OARLOCK_COMPILE", "always")

    return start


@pytest.mark.parametrize(("name", "settings"), [case[:2] for case in OPTIMIZERS])
def test_compiling_an_eager_update_changes_no_bit(name, settings, compile_updates):
    _, expected = train_in_two_groups(name, settings)
    compile_updates()
    method, weights = train_in_two_groups(name, settings)
    np.testing.assert_equal(weights, expected)
    if method._is_exactly_rounded:
        assert method._compiler._runner.cache.entries[0].capture.executable.variants
    assert copy.deepcopy(method)._compiler._runner is None


def test_an_eager_update_that_cannot_be_traced_stays_eager(compile_updates):
    def train():
        draws = np.random.default_rng(0)
        return train_in_two_groups("AdamW", {"lr_ratio": lambda weight: draws.random()})[1]

    expected = train()
    compile_updates()
    np.testing.assert_equal(train(), expected)


def test_a_compiled_eager_update_follows_frozen_parameters(compile_updates):
    def freeze(step, weights):
        weights[1].stop_gradient = step % 3 == 2

    expected = train_in_two_groups("Adam", {}, change=freeze)[1]
    compile_updates()
    np.testing.assert_equal(train_in_two_groups("Adam", {}, change=freeze)[1], expected)
