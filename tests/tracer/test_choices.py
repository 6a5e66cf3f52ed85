"""What comes out of a branch or a loop on a tensor has the identity and the type it has eagerly."""

import collections
import enum
import time

import numpy as np
import pytest
from modes import assert_same, captured, may_fall_back, tensor

import oarlock as paddle

pytestmark = pytest.mark.usefixtures("interpreted")
falls_back = pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning")


def both_signs(*, tracked=False):
    rows = [[1.0, 2.0], [-1.0, -2.0], [3.0, 1.0], [-3.0, 1.0]]
    return [paddle.to_tensor(row, stop_gradient=not tracked) for row in rows]


def counts():
    return [paddle.to_tensor(count) for count in (0, 1, 2, 3, 4)]


def after_each_write(*tensors):
    """Write to each tensor in turn, and return what all of them show, and which are one."""
    seen = [[a is b for a in tensors for b in tensors]]
    for written in tensors:
        written.scale_(2.0)
        seen.append([each.tolist() for each in tensors])
    return seen


def view_in_one_arm(x):
    return (x[:1] if x.sum() > 0 else x[1:] * 2,)


def view_of_a_choice(x):
    chosen = x if x.sum() > 0 else x * 2
    return chosen[::-1], chosen.detach()


def one_tensor_in_one_arm(x):
    if x.sum() > 0:
        first = second = x * 2
    else:
        first, second = x * 4, x * 5
    return first, second


def view_of_a_twin(x):
    first, second = one_tensor_in_one_arm(x)
    return first[:1], second


def older_tensor_and_its_view(x):
    older = x + 1
    return (older if x.sum() > 0 else x * 3), older[1:]


def view_of_a_tensor_of_the_arm(x):
    if x.sum() > 0:
        first = x * 2
        return first, first[::-1]
    return x * 4, x * 5


@falls_back
@pytest.mark.parametrize(
    ("function", "is_captured"),
    [
        (view_in_one_arm, True),
        (view_of_a_choice, True),
        (one_tensor_in_one_arm, True),
        (view_of_a_twin, True),
        (older_tensor_and_its_view, True),
        (view_of_a_tensor_of_the_arm, False),
    ],
)
def test_results_share_the_memory_that_they_share_eagerly(function, is_captured, recwarn):
    def observe(f):
        return [after_each_write(x, *f(x)) for x in both_signs()]

    assert_same(observe(paddle.jit.to_static(function, full_graph=True)), observe(function))
    assert bool(recwarn) is not is_captured


@captured
def test_a_loop_gives_one_tensor_twice_and_the_one_before_apart(convert):
    @convert
    def f(x, n):
        out, before = x * 0, x + 1
        for _ in range(n):
            before = x
            out = x = x * 3
        return out, x, before

    return [after_each_write(x := tensor(2), *f(x, n)) for n in counts()]


@captured
def test_a_loop_rotates_its_inputs(convert):
    @convert
    def f(a, b, c, d, n):
        for _ in range(n):
            a, b, c, d = b, c, d, a
        return a

    given = [tensor(2, seed=seed) for seed in range(4)]
    return [after_each_write(*given, f(*given, n)) for n in counts()]


@falls_back
@may_fall_back
def test_a_loop_keeps_a_tensor_of_an_earlier_trip(convert):
    @convert
    def f(x, n):
        best = x * 0
        for i in range(n):
            x = x + 1
            if i < 2:
                best = x
        return best, x

    return [after_each_write(*f(tensor(2), n)) for n in counts()]


@captured
def test_stop_gradient_is_that_of_the_run(convert):
    weight = tensor(2, stop_gradient=False)

    @convert
    def f(x, n):
        y = x * weight if x.sum() > 0 else x * 2
        state, frozen, written = x * 1, weight * 1, x * 1
        for _ in range(n):
            state, frozen = state * weight, frozen.detach() + 1
            written.add_(weight)
        return [y + 1, state, frozen * 2, written], (y * 2).stop_gradient, state.requires_grad

    results = [f(x, n) for x in both_signs()[:2] for n in counts()[:3]]
    return [([each.stop_gradient for each in tensors], flags) for tensors, *flags in results]


USES = [
    lambda w, x: ((w * x).sum().backward(), w.grad)[1],
    lambda w, x: setattr(w, "stop_gradient", True),
    lambda w, x: setattr(w, "mark", 2),
    lambda w, x: getattr(w, "mark", None),
    lambda w, x: (w.is_leaf, w.name, type(w).__name__, isinstance(w, paddle.nn.Parameter)),
    lambda w, x: (w.register_hook(lambda g: -g), (w * x).sum().backward())[1],
    lambda w, x: w.clear_grad(),
    lambda w, x: setattr(w, "grad", x),
]


@falls_back
@pytest.mark.parametrize("use", USES)
def test_a_chosen_weight_is_that_weight(use):
    def observe(convert):
        a, b = paddle.nn.Parameter(tensor(2)), tensor(2, seed=1, stop_gradient=False)
        a.name, b.name, a.mark = "a", "b", 1
        (a * b).sum().backward()
        f = convert(lambda x: use(a if x.sum() > 0 else b, x))
        state = lambda w: (w.grad is None or w.grad + 0, w.stop_gradient, vars(w).get("mark"))  # noqa: E731
        return [(f(x), state(a), state(b)) for x in both_signs()[:2]]

    assert_same(observe(paddle.jit.to_static), observe(lambda f: f))


def features_and_score(x):
    if x.sum() > 0:
        features = x * 2
        return features, features * 3
    features = x * 4
    return features, features * features


@falls_back
@may_fall_back
def test_a_result_of_an_arm_gets_the_gradient_of_one_that_it_feeds(convert):
    @convert
    def slope(x):
        features, score = features_and_score(x)
        return paddle.grad((score + features).sum(), features)

    @convert
    def hooked(x):
        features, score = features_and_score(x)
        features.register_hook(lambda gradient: -gradient)
        return (features + score).sum()

    inputs = both_signs(tracked=True)
    return [(slope(x), paddle.grad(hooked(x), x)) for x in inputs]


def recurrence(x):
    state = total = x * 1
    while total.abs().sum() < 9:
        state = state * 1.5 if state.sum() > 0 else state * 1.25
        total = total + state * state
    return state, total


def two_branches(x):
    features, score = features_and_score(x)
    return (features if x[0] > 2 or x[0] < -2 else features * 5), score


@pytest.mark.parametrize("function", [features_and_score, recurrence, two_branches])
def test_outside_the_call_a_result_gets_the_gradient_of_one_that_it_feeds(function):
    def observe(f, x):
        first, second = f(x)
        slopes = paddle.grad((first + second).sum(), [first, second, x])
        first, second = f(x)
        loss = (first * second).sum()
        first.retain_grads()
        second.register_hook(lambda gradient: gradient * 2)
        loss.backward()
        return slopes, first.grad, x.grad

    converted = paddle.jit.to_static(function, full_graph=True)
    got, want = ([observe(f, x) for x in both_signs(tracked=True)] for f in (converted, function))
    assert_same(got, want)


@captured
def test_an_older_tensor_that_was_chosen_gets_its_whole_gradient(convert):
    @convert
    def f(x):
        older = x * 2
        return (older if x.sum() > 0 else older * 3), (older * older).sum()

    results = [f(x) for x in both_signs(tracked=True)]
    return [paddle.grad(chosen.sum() + other, chosen) for chosen, other in results]


def add_if_positive(state, x):
    if x.sum() > 0:
        state.add_(x)
    return state


def test_a_second_derivative_passes_an_untaken_write_to_an_earlier_call():
    def observe(convert):
        square, update = convert(lambda x: x * x), convert(add_if_positive)
        inputs = both_signs(tracked=True)
        for x in inputs:
            (slope,) = paddle.grad(update(square(x), x).sum(), x, create_graph=True)
            (slope * slope).sum().backward()
        return [x.grad for x in inputs]

    assert_same(observe(paddle.jit.to_static), observe(lambda f: f))


@captured
def test_a_hook_on_a_chosen_result_follows_those_of_the_tensor_that_it_is(convert):
    @convert
    def f(x):
        older = x * 2
        older.register_hook(lambda gradient: gradient + 1)
        return older if x.sum() > 0 else older * 3

    def observe(x):
        hooked, retained = f(x), f(x)
        hooked.register_hook(lambda gradient: gradient * 5)
        retained.retain_grads()
        (hooked + retained).sum().backward()
        return x.grad, retained.grad

    return [observe(x) for x in both_signs(tracked=True)]


@falls_back
def test_an_untaken_write_leaves_a_retained_gradient_and_a_removable_hook():
    def observe(f, x):
        retained, hooked = x * x, x * x
        retained.retain_grads()
        first = hooked.register_hook(lambda gradient: gradient * 3)
        f(hooked, x).register_hook(lambda gradient: gradient + 1)
        first.remove()
        (f(retained, x) + hooked).sum().backward()
        return retained.grad, x.grad

    functions = paddle.jit.to_static(add_if_positive), add_if_positive
    assert_same(*([observe(f, x) for x in both_signs(tracked=True)] for f in functions))


@falls_back
@pytest.mark.parametrize("stops_in_the_arm", [True, False])
def test_a_write_leaves_a_chosen_view_without_its_gradient(stops_in_the_arm):
    def f(x):
        chosen = x * 3
        if x.sum() > 0:
            chosen = (x * 2)[:2]
            chosen.stop_gradient = stops_in_the_arm
        if not stops_in_the_arm:
            chosen.stop_gradient = True
        chosen[1:].scale_(0.5)
        return chosen * 2, chosen.stop_gradient

    functions = paddle.jit.to_static(f), f
    assert_same(*([g(x) for x in both_signs(tracked=True)] for g in functions))


@falls_back
def test_a_write_through_a_stopped_view_of_an_outside_view():
    def f(view):
        stopped = view.reshape(view.shape)
        stopped.stop_gradient = True
        stopped.add_(stopped - 1)

    def observe(g):
        x = tensor(3, stop_gradient=False)
        base = x * 1
        g(base[::-1])
        return paddle.grad((base * base).sum(), x)

    assert_same(observe(paddle.jit.to_static(f)), observe(f))


@captured
def test_merged_objects_keep_their_class_items_and_attributes(convert):
    class Output(collections.OrderedDict):
        def __init__(self, loss):
            super().__init__()
            self["loss"] = self.loss = loss

    class Steps(list):
        def __init__(self, first, count):
            super().__init__([first])
            self.count = count

    @convert
    def f(x):
        if x.sum() > 0:
            return Output(x), Steps(x + 1, 1), collections.defaultdict(list, a=x * 3)
        return Output(x * 2), Steps(x - 1, 2), collections.defaultdict(list, a=x * 4)

    results = [f(x) for x in both_signs()]
    return [
        (type(out).__name__, out.loss, out.loss is out["loss"], [*steps], steps.count, table["b"])
        for out, steps, table in results
    ]


class Action(enum.IntEnum):
    KEEP = 1
    DROP = 2


@falls_back
@pytest.mark.parametrize(
    "pair",
    [
        (Action.KEEP, Action.DROP),
        (1j, 2j),
        (np.float32(0.1), np.float32(0.2)),
        (np.int8(1), 1),
        (2**61, 3),
        (2**70, 3),
    ],
)
def test_a_chosen_number_keeps_its_type_and_its_size(pair):
    def f(x):
        number = pair[0] if x.sum() > 0 else pair[1]
        return number, number * 8

    converted = paddle.jit.to_static(f)
    assert_same([converted(x) for x in both_signs()], [f(x) for x in both_signs()])


@falls_back
@may_fall_back
def test_a_chosen_list_is_that_list(convert):
    @convert
    def f(x):
        older = [x * 2]
        return (older if x.sum() > 0 else [x * 3]), older

    @convert
    def compare(x):
        older = [x * 2]
        return (older if x.sum() > 0 else [x * 3]) is older

    return [((pair := f(x))[0] is pair[1], compare(x)) for x in both_signs()]


@falls_back
@may_fall_back
def test_a_chosen_number_meets_a_numpy_scalar(convert):
    f = convert(lambda x: (1 if x.sum() > 0 else 3) * np.float32(0.1))
    return [f(x) for x in both_signs()]


@falls_back
@may_fall_back
def test_a_reshape_of_a_chosen_transpose_is_a_copy(convert):
    @convert
    def f(x):
        chosen = paddle.stack([x, x * 2]).T if x.sum() > 0 else paddle.stack([x, x * 3])
        chosen.reshape([4]).zero_()
        return chosen

    return [f(x) for x in both_signs()]


@falls_back
@pytest.mark.parametrize("trips", [0, 1])
def test_a_second_derivative_through_pieces_whose_loops_may_write_nothing(trips):
    def f(x, y, count):
        a, b = x * 1.0, y + 1
        for _ in range(2):
            if b.sum() < -9:
                y = paddle.ones([2])
            a, b, x, y = b, x, y, a * 0.5
            a.add_(paddle.tanh(y))
            time.time()
            done = 0
            while done < count:
                done += 1
                b.scale_(0.5)
        return x

    def observe(g):
        leaf = paddle.to_tensor([0.3, 0.7], stop_gradient=False)
        x = leaf * 1
        loss = g(x, leaf * 2, paddle.to_tensor(trips)).square().sum() + x.sum()
        (slope,) = paddle.grad(loss, leaf, create_graph=True)
        return slope, paddle.grad(loss + slope.square().sum(), leaf)

    assert_same(observe(paddle.jit.to_static(f)), observe(f))
