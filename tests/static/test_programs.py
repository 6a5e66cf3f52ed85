"""Building programs and running them."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from oarlock.executor import executable


@pytest.fixture
def run():
    """Build into fresh programs and a fresh scope, and give the function that runs them."""
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        yield static.Executor().run
    paddle.disable_static()


def values(*shape, seed=0, dtype="float32"):
    return np.random.RandomState(seed).standard_normal(shape).astype(dtype)


def tracked(name, shape, dtype="float64"):
    x = static.data(name, shape, dtype)
    x.stop_gradient = False
    return x


def test_an_unknown_size_shows_as_minus_one_and_carries_through_arithmetic(run):
    x = static.data("x", [None, 6])
    rows, _ = x.shape
    y = x.reshape([rows * 2, -1])[1:] / rows
    assert x.shape == [-1, 6] and str(y.shape) == "[-1, 3]" and not paddle.in_dynamic_mode()
    for misuse in (lambda: range(rows), lambda: int(rows), lambda: bool(rows > 2), lambda: len(x)):
        with pytest.raises(paddle.jit.TraceError):
            misuse()
    for n in (1, 4):
        (got,) = run(feed={"x": values(n, 6)}, fetch_list=[y])
        np.testing.assert_allclose(got, values(n, 6).reshape(-1, 3)[1:] / n, rtol=1e-6)


def test_what_was_broadcast_is_known_only_at_run_time(run):
    a, b = tracked("a", [None]), tracked("b", [None])
    slopes = static.gradients((a * b).sum(), [a, b])
    got = run(feed={"a": np.array([2.0]), "b": np.array([1.0, 3.0])}, fetch_list=slopes)
    assert [slope.tolist() for slope in got] == [[4], [2, 2]]


def test_only_what_the_fetches_need_runs(run):
    x, ids = static.data("x", [2]), static.data("ids", [1], "int64")
    y, picked = (x * 2).reshape([2, 1]), x[ids]
    name = y.name
    (got,) = run(feed={"x": [1, 2]}, fetch_list=name, return_numpy=False)
    assert isinstance(got, paddle.Tensor) and got.tolist() == [[2], [4]]
    with pytest.raises(IndexError):
        run(feed={"x": [1, 2], "ids": [2]}, fetch_list=[picked])


def test_many_batch_sizes_share_a_bounded_cache(run, monkeypatch):
    monkeypatch.setattr(executable, "BINDINGS_KEPT", 5)
    total = static.data("x", [None]).sum()
    got = [run(feed={"x": np.ones(n, "float32")}, fetch_list=[total])[0] for n in range(20)]
    (plan,) = static.default_main_program()._recorder.plans.values()
    assert got == list(range(20)) and len(plan._executable._bound) <= 5


def test_errors_name_the_variable(run):
    x = static.data("pixels", [None, 2])
    y = x @ static.create_parameter([2, 2], "float32", name="kernel")
    good = {"pixels": values(3, 2)}
    with pytest.raises(RuntimeError, match="'kernel' has no value.*startup program"):
        run(feed=good, fetch_list=[y])
    run(static.default_startup_program())
    for feed, text in [
        ({}, "'pixels' is needed"),
        ({"pixels": values(2)}, r"'pixels' has shape \[-1, 2\], but was fed \[2\]"),
        ({"pixels": values(3, 3)}, r"'pixels' has shape \[-1, 2\], but was fed \[3, 3\]"),
        ({"pixels": values(3, 2, dtype="float64")}, "'pixels' is float32, but was fed float64"),
    ]:
        with pytest.raises(ValueError, match=text):
            run(feed=feed, fetch_list=[y])
    with pytest.warns(UserWarning, match="no data variable named 'pixel'"):
        run(feed=good | {"pixel": 1}, fetch_list=[y])
    with (
        static.program_guard(static.Program()),
        pytest.raises(ValueError, match="'pixels'.*another"),
    ):
        x + 1
    with pytest.raises(ValueError, match="Cannot multiply"):
        y @ static.data("other", [3, 3])
    with pytest.raises(paddle.jit.TraceError, match="Executor.run"):
        y.numpy()


def test_a_test_clone_evaluates_and_changes_nothing(run):
    x, norm = static.data("x", [None, 3]), nn.BatchNorm1D(3, momentum=0.5)
    y = nn.Dropout(0.5)(norm(x))
    main = static.default_main_program()
    paddle.optimizer.SGD(0.0).minimize(y.mean())
    test, feed = main.clone(for_test=True), {"x": values(64, 3) + 2}
    run(static.default_startup_program())
    assert (run(main, feed, [y])[0] == 0).any()
    mean, variance = 0.5 * feed["x"].mean(0), 0.5 + 0.5 * feed["x"].var(0)
    for _ in range(2):
        (got,) = run(test, feed, [y])
        np.testing.assert_allclose(got, (feed["x"] - mean) / np.sqrt(variance + 1e-5), atol=1e-5)
    np.testing.assert_allclose(main.state_dict()[norm._mean.name].numpy(), mean, rtol=1e-5)
    assert norm.weight in set(main.all_parameters()) and "cond(" in str(main)


def test_scopes_keep_separate_values_and_a_schedule_is_read_at_each_run(run):
    w = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1.0))
    schedule = paddle.optimizer.lr.StepDecay(0.5, step_size=1, gamma=0.5)
    paddle.optimizer.SGD(schedule).minimize(w.sum())
    scopes = static.Scope(), static.Scope()
    for scope in scopes:
        run(static.default_startup_program(), scope=scope)
    scopes[1].find_var(w.name).get_tensor().set(np.array([10], "float32"))
    for scope in (*scopes, scopes[0]):
        run(scope=scope)
        schedule.step()
    assert [np.array(s.find_var(w.name).get_tensor()).item() for s in scopes] == [0.375, 9.75]


def test_only_the_taken_arm_runs(run):
    x, i = static.data("x", [3]), static.data("i", [], "int64")
    safe = static.nn.cond(i < 3, lambda: x[i], lambda: x.sum())
    chosen = static.nn.switch_case(i, {0: lambda: 1.5, 7: lambda: 2.5}, default=lambda: 3.5)
    got = [run(feed={"x": [1, 2, 4], "i": n}, fetch_list=[safe, chosen]) for n in (0, 2, 7)]
    assert got == [[1, 1.5], [4, 3.5], [7, 2.5]]
    with pytest.raises(paddle.jit.TraceError, match="one structure and dtype"):
        static.nn.cond(i < 3, lambda: x, lambda: x.astype("int32"))


def test_control_flow_gradients_agree_with_finite_differences_to_second_order(run):
    x, n = tracked("x", [None]), static.data("n", [], "int64")

    def body(i, h):
        arms = [(i % 3 == 0, lambda: paddle.sin(h * x)), (i % 3 == 1, lambda: h * h + x)]
        return i + 1, static.nn.case(arms, default=lambda: paddle.tanh(h))

    y = static.nn.while_loop(lambda i, h: i < n, body, [paddle.zeros([], "int64"), x])[1]
    (first,) = static.gradients(y, x)
    (second,) = static.gradients(first, x)
    point, step = values(3, dtype="float64"), 1e-6
    for trips in (0, 1, 6, 11):
        below, here, above = (
            run(feed={"x": point + shift, "n": trips}, fetch_list=[y, first, second])
            for shift in (-step, 0, step)
        )
        for order in (0, 1):
            slope = (above[order] - below[order]) / (2 * step)
            np.testing.assert_allclose(here[order + 1], slope, rtol=1e-5, atol=1e-7)


def test_setitem_and_a_size_from_data_have_gradients(run):
    x, value = tracked("x", [None, 2]), tracked("value", [2])
    y = static.setitem(x * x, slice(None, None, -2), value)
    slopes = static.gradients(y[y > 1.5].sum(), [x, value])
    feed = {"x": np.array([[1.0, 1], [1, 2], [3, 3]]), "value": np.array([2.0, 0])}
    got = run(feed=feed, fetch_list=slopes)
    assert [slope.tolist() for slope in got] == [[[0, 0], [0, 4], [0, 0]], [2, 0]]


def test_bfloat16_is_fed_either_way_and_fetched_as_bits(run):
    y = static.data("x", [1], "bfloat16") * 2
    one = np.ones(1, paddle.bfloat16.numpy)
    for feed in (one, one.view(np.uint16)):
        (got,) = run(feed={"x": feed}, fetch_list=[y])
        assert got.dtype == np.uint16 and got[0] == 0x4000


def test_list_vars_gives_the_data_and_the_state_by_name(run):
    loss = static.nn.fc(static.data("x", [None, 2]), 1, name="fc").mean()
    paddle.optimizer.Momentum(0.1).minimize(loss)
    program = static.default_main_program()
    run(static.default_startup_program())
    state = [x for x in program.list_vars() if x.persistable]
    assert [x.name for x in state] == list(program.state_dict()) and len(state) == 4
    assert "x" in [x.name for x in program.list_vars()] and program.num_blocks == 1
    fetched = run(feed={"x": values(3, 2)}, fetch_list=state)
    np.testing.assert_equal(fetched, [x.numpy() for x in program.state_dict().values()])


def test_print_shows_values_and_gradients_after_each_run(run, capsys):
    x = static.data("x", [None], "int64").astype("float32")
    x.name, x.stop_gradient = "y", False
    shown = static.Print(x, first_n=2, message="Now", summarize=2)
    static.Print(-x, summarize=-1, print_tensor_name=False, print_tensor_type=False)
    static.gradients(static.nn.cond(x.sum() > 0, lambda: shown * 3, lambda: x).sum(), x)
    for given in ([1, 2, 3], [-4], [5]):
        assert run(feed={"x": given}, fetch_list=[shown])[0].tolist() == given
    assert capsys.readouterr().out.splitlines() == [
        *("Now y float32 [3] [1. 2.]", "[3] [-1. -2. -3.]", "Now y@GRAD float32 [3] [3. 3.]"),
        *("Now y float32 [1] [-4.]", "[1] [4.]", "Now y@GRAD float32 [1] [0.]"),
        "[1] [-5.]",
    ]
    with pytest.raises(NotImplementedError, match="inside a branch"):
        static.nn.cond(x.sum() > 0, lambda: static.Print(x), lambda: x)


def test_accuracy(run):
    scores, label, total = values(9, 4), np.arange(9)[:, None] % 4, paddle.zeros([1], "int32")
    given = static.data("scores", [None, 4]), static.data("label", [None, 1], "int64")
    fetches = [static.accuracy(*given, k=2, total=total), total]
    share, count = run(feed={"scores": scores, "label": label}, fetch_list=fetches)
    assert share == pytest.approx((scores.argsort()[:, -2:] == label).sum() / 9) and count == 9


def test_a_persistable_variable_gets_a_gradient(run):
    weight = paddle.full([2], 3.0)
    weight.stop_gradient, weight.persistable = False, True
    ((variable, gradient),) = static.append_backward((weight * weight).sum())
    assert variable is weight
    assert run(fetch_list=[gradient])[0].tolist() == [6, 6]


def test_the_body_of_a_loop_may_write_into_its_lists(run):
    def body(count, totals):
        totals[0] = totals[0] + 2
        return count + 1, totals

    start = [paddle.zeros([1], "int64"), [paddle.zeros([1])]]
    _, totals = static.nn.while_loop(lambda count, _: count < 3, body, start)
    assert run(fetch_list=totals)[0].tolist() == [6]


def test_a_variable_made_of_constants_serves_as_an_axis_or_a_size(run):
    x, one = static.data("x", [2, 3]), paddle.full([], 3, "int64") - 2
    assert x.sum(one).shape == [2] and paddle.zeros([one + 3]).shape == [4]
    (found,) = run(feed={"x": values(2, 3)}, fetch_list=[x.max(one)], use_prune=True)
    np.testing.assert_allclose(found, values(2, 3).max(1))
    with pytest.raises(paddle.jit.TraceError, match="needs the tensor's data"):
        x.sum(paddle.randint(0, 2, []))


def test_the_counter_of_a_loop_is_no_constant(run):
    def body(i, total):
        return i + 1, total + paddle.ones([i]).sum()

    start = [paddle.zeros([], "int64"), paddle.zeros([])]
    assert run(fetch_list=static.nn.while_loop(lambda i, _: i < 4, body, start))[1] == 6
    with pytest.raises(ValueError, match="must not add to a list"):
        static.nn.while_loop(lambda i, _: i < 4, lambda i, xs: (i + 1, [*xs, i]), [start[0], []])


def test_an_inference_model_starts_at_any_variable(run, tmp_path):
    hidden = static.data("x", [2]).exp()
    static.save_inference_model(tmp_path / "tail", [hidden], [hidden * 2])
    paddle.disable_static()
    # By the names that Paddle gives its files.
    config = paddle.inference.Config(str(tmp_path / "tail.json"), str(tmp_path / "tail.pdiparams"))
    (found,) = paddle.inference.create_predictor(config).run([paddle.to_tensor([1.0, 3.0])])
    assert found.tolist() == [2, 6]
