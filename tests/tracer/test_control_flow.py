"""Branches and loops that tensors decide."""

import pytest
from modes import captured, may_fall_back, tensor

import oarlock as paddle

pytestmark = pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning")


def scalars(*values, tracked=False):
    return [paddle.to_tensor(value, stop_gradient=not tracked) for value in values]


def with_gradients(f, inputs, *rest):
    results = [f(x, *rest) for x in inputs]
    sum(result.sum() for result in results).backward()
    return results, [x.grad for x in inputs]


@captured
def test_early_returns_with_gradients_from_the_taken_arm_only(convert):
    @convert
    def f(x):
        if x > 1:
            return paddle.log(x - 1)
        if not x < 0 and x != 0.5:
            x = paddle.sqrt(x)
        return x * x if -3 < x < 0.6 else -x

    return with_gradients(f, scalars(2.0, 0.25, 0.5, -1.0, -4.0, 1.0, tracked=True))


@captured
def test_an_untaken_arm_leaves_no_gradient_and_no_step(convert):
    weights = [tensor(2, seed=i, stop_gradient=False) for i in range(2)]
    optimizer = paddle.optimizer.Momentum(0.1, parameters=weights)

    @convert
    def step(x):
        (weights[0] * x if x > 0 else weights[1] * x).sum().backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    outside = convert(lambda x: (weights[0] if x > 0 else weights[1]) * x)
    history = [(step(x), [w.clone() for w in weights]) for x in scalars(1.0, 2.0, -1.0, -2.0, 1.0)]
    outside(paddle.to_tensor(-1.0)).sum().backward()
    return history, [w.grad for w in weights]


@captured
def test_a_loop_with_many_trips_has_first_and_second_derivatives(convert):
    rate = tensor(2, dtype="float64", stop_gradient=False)

    @convert
    def f(x, n):
        for i in range(n):
            x = x + paddle.sin(x * rate) / (i + 3)
        return x

    out = []
    for n in scalars(0, 1, 2, 7, 13):
        x = tensor(2, seed=1, dtype="float64", stop_gradient=False)
        out.append(paddle.grad(f(x, n), [x, rate], allow_unused=True))
        (slope,) = paddle.grad(f(x, n), x, create_graph=True)
        out.append(paddle.grad(slope, [x, rate], allow_unused=True) if n > 0 else None)
    return out


@captured
def test_a_second_derivative_through_a_loop_and_a_branch_inside(convert):
    @convert
    def f(x, n):
        y = x
        for _ in range(n):
            y = paddle.sin(y) * x if y.sum() > 0 else y * y
        (slope,) = paddle.grad(y, x, create_graph=True)
        return slope, paddle.grad(slope, x)[0]

    return [
        f(tensor(2, seed=int(n), dtype="float64", stop_gradient=False), n) for n in scalars(1, 2, 5)
    ]


def test_a_count_from_data_is_traced_once():
    @paddle.jit.to_static(full_graph=True)
    def f(x):
        total = 0
        while True:
            total, x = total + x, x - 1
            if x < 1:
                break
        return total

    assert [int(f(x)) for x in scalars(1, 4, 200)] == [1, 10, 20100]
    assert len(f.graphs) == 1


@captured
def test_a_sum_that_starts_at_zero_and_a_long_range_with_a_break(convert):
    @convert
    def f(x, n):
        total = 0
        for _ in range(n):
            total += x
        for i in range(1000):  # noqa: B007
            x = x * 0.5
            if x.abs().max() < 0.01:
                break
        else:
            i = -1
        return total, x, i

    return [f(tensor(2) * 10**i, n) for i, n in enumerate(scalars(2, 0, 3))]


@captured
def test_random_draws_and_state_inside_a_loop(convert):
    state = paddle.zeros([2])

    @convert
    def f(x, n):
        for _ in range(n):
            x = x * paddle.rand([2])
            state.add_(x.detach())
        return x

    inputs = [tensor(2, seed=i, stop_gradient=False) for i in range(2)]
    return with_gradients(f, inputs, paddle.to_tensor(3)), state, paddle.rand([1])


@captured
def test_detach_and_no_grad_hold_inside_a_loop(convert):
    @convert
    def f(x, n):
        for _ in range(n):
            with paddle.no_grad():
                scale = x.abs().max()
            x = x * x.detach() / scale
        return x

    return with_gradients(f, [tensor(3, stop_gradient=False)], paddle.to_tensor(3))


@captured
def test_gradient_descent_inside_a_loop(convert):
    @convert
    def f(x):
        while x.abs().max() > 0.1:
            x = x.detach()
            x.stop_gradient = False
            x = (x - 0.2 * paddle.grad((x * x).sum(), x)[0]).detach()
        return x

    return [f(tensor(2, seed=i)) for i in range(2)]


@captured
def test_arms_of_different_shapes(convert):
    @convert
    def f(x):
        kept = x[x > 0] if x.sum() > 0 else paddle.concat([x, x])
        return kept * 2 / kept.shape[0]

    return with_gradients(f, [tensor(4, seed=i, stop_gradient=False) for i in range(4)])


@captured
def test_a_tensor_passed_through_is_the_same_object(convert):
    @convert
    def f(x):
        while x.sum() > 1:
            x = x / 2
        return x

    inputs = scalars(0.5, 3.0)
    return [f(x) is x for x in inputs]


@may_fall_back
def test_a_write_to_a_tensor_that_a_branch_chose(convert):
    @convert
    def f(x, y, n):
        (x if x.sum() > 0 else y).add_(paddle.ones([2, 2]))
        for i in range(n):
            y[i].scale_(2.0)
        return x + y

    return [f(tensor(2, 2, seed=i), tensor(2, 2), paddle.to_tensor(1)) for i in range(3)]


@captured
def test_exceptions_that_a_tensor_decides(convert):
    log = []

    @convert
    def f(x):
        log.append("before")
        assert x < 10, "too large"
        if x > 5:
            y = x
        if x > 0:
            return y
        raise KeyError("negative")

    for x in scalars(6.0, 11.0, 1.0, -1.0, 7.0):
        try:
            log.append(f(x))
        except (AssertionError, KeyError, UnboundLocalError) as error:
            log.append(type(error).__name__)
    return log


@captured
def test_static_control_flow_functions_are_followed(convert):
    settings = {"step": 2.0}

    @convert
    def f(x):
        (x,) = paddle.static.nn.while_loop(lambda x: x < 9, lambda x: x + settings["step"], [x])
        return paddle.static.nn.cond(x > 9.5, lambda: x, lambda: -x)

    return [f(paddle.to_tensor(1.0)) for settings["step"] in (2.0, 3.0, 4.0)]


@captured
def test_any_all_min_and_max_over_tensors(convert):
    @convert
    def f(a, b):
        return (
            any(t > 1 for t in (a, b)),
            all([a > 0, b > 0]),
            max(a, b) * 1,
            min([a, b], key=abs) * 1,
        )

    return [f(*scalars(*pair)) for pair in [(0.5, 2.0), (-3.0, 0.5), (0.2, 0.1)]]


@may_fall_back
def test_an_iterator_that_a_tensor_stops_half_way(convert):
    @convert
    def f(x):
        numbers = iter([1, 2, 3, 4])
        for number, _ in zip(numbers, "abc"):
            if x < number:
                break
        return next(numbers, None)

    return [f(x) for x in scalars(0.0, 1.5, 9.0)]


@captured
def test_a_view_forgets_a_write_made_in_the_other_arm(convert):
    @convert
    def f(x):
        view = x[:]
        if x.sum() > 0:
            view[1:].scale_(0.5)
            result = view * 2
        else:
            result = view * 3
        return result

    leaves = [tensor(3, seed=i, stop_gradient=False) for i in range(3)]
    results = [f(leaf * 1) for leaf in leaves]
    sum(results).sum().backward()
    return results, [leaf.grad for leaf in leaves]
