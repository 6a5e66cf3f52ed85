"""The Python language, outside state and effects."""

import collections
import contextlib
import dataclasses
import enum
import functools
import io
import itertools
import math
import operator
import types

import numpy as np
import pytest
from modes import captured, may_fall_back, tensor

import oarlock as paddle
from oarlock import nn

pytestmark = [
    pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning"),
    pytest.mark.usefixtures("interpreted"),
]
GAIN = 2.0


@captured
def test_every_kind_of_outside_state_is_read_again(convert):
    global GAIN
    GAIN, shift, array = 2.0, 1, np.ones(2, "float32")

    class Config:
        __slots__ = ("rate",)
        factor = 3

    config, table = Config(), collections.OrderedDict(a=[1.0])
    config.rate = 0.5

    @convert
    def f(x):
        return (
            x * GAIN + shift + config.rate * config.factor + sum(map(sum, table.values())) + array
        )

    out = [f(tensor(2))]
    for edit in (
        lambda: globals().update(GAIN=3.0),
        lambda: setattr(config, "rate", 0.25),
        lambda: setattr(Config, "factor", 4),
        lambda: table["a"].append(2.0),
        lambda: table.update(b=[5.0]),
        lambda: array.fill(7),
    ):
        edit()
        out.append(f(tensor(2)))
    shift = 10
    return out, f(tensor(2))


@captured
def test_every_kind_of_effect_happens_once_a_call(convert):
    counts, seen, window = collections.defaultdict(int), set(), collections.deque(maxlen=2)
    recent, box, calls = collections.OrderedDict(a=0, b=0), types.SimpleNamespace(old=1), 0

    class Tally:
        total = 0

    @convert
    def f(x, key):
        nonlocal calls
        calls += 1
        counts[key] += 2
        Tally.total += calls
        seen.add(key)
        window.append(x.sum())
        recent.move_to_end(key)
        box.old = None
        del box.old
        box.last = {"x": x * 2, "calls": calls}
        print("call", calls, x.shape, x.sum(), sep=":")

    with contextlib.redirect_stdout(io.StringIO()) as stream:
        for i, key in enumerate("abaab"):
            f(paddle.full([2], i), key)
    state = dict(counts), Tally.total, sorted(seen), list(window), list(recent), vars(box)
    return state, stream.getvalue()


def test_a_counter_is_traced_twice_and_a_branch_on_it_once_for_each_outcome():
    clock = types.SimpleNamespace(step=0)

    @paddle.jit.to_static(full_graph=True)
    def f(x):
        clock.step += 1
        return x * math.sqrt(clock.step) if clock.step % 3 else x

    got = [float(f(paddle.ones([]))) for _ in range(60)]
    assert got == pytest.approx([math.sqrt(n) if n % 3 else 1 for n in range(1, 61)])
    assert len(f.graphs) == 3


@captured
def test_arguments_that_are_sometimes_one_object(convert):
    @convert
    def f(a, b, x, y):
        a.append(1)
        x.scale_(2.0)
        return len(b), y + 0, x is y

    one, two, x, y = [], [], tensor(3), tensor(3, seed=1)
    return [f([], [], x, y), f(one, one, x, x), f([], two, x, x[::-1]), f([], [], x, y)], x


@captured
def test_grad_inside_for_arguments_that_are_sometimes_one_tensor(convert):
    f = convert(lambda x, y: paddle.grad((x * y).sum(), x)[0])
    x, y = (tensor(2, seed=i, stop_gradient=False) for i in range(2))
    return f(x, y), f(x, x)


class Mode(enum.Enum):
    ADD = 1
    SCALE = 2


@dataclasses.dataclass(frozen=True)
class Item:
    value: object
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.tags.append("made")

    def __add__(self, other):
        return Item(self.value + other, list(self.tags))


@captured
def test_match_dataclasses_enums_and_user_operators(convert):
    @convert
    def f(message):
        match message:
            case {"mode": Mode.ADD, "item": Item(value, [*tags]), **rest}:
                return Item(value, tags) + len(rest)
            case (Mode.SCALE | Mode.ADD as mode, int(n), first, *_) if n > 0:
                return Item(first * n * mode.value)
            case _:
                return Item(None)

    x = tensor(2)
    messages = [
        {"mode": Mode.ADD, "item": Item(x), "z": 0},
        (Mode.SCALE, 3, x, 1),
        (Mode.ADD, 0, x),
    ]
    return [vars(f(message)) for message in messages * 2]


@captured
def test_context_managers_generators_and_caught_exceptions(convert):
    log = []

    @contextlib.contextmanager
    def stage(name):
        log.append(name)
        try:
            yield len(log)
        except KeyError:
            log.append("swallowed")
        finally:
            log.append("end")

    def pairs(x):
        received = yield x
        yield from (x + i for i in range(received))

    @convert
    def f(x, table):
        with stage("one") as depth, paddle.no_grad():
            x = x + depth
            x = x * table["scale"]
        stream = pairs(x)
        try:
            return next(stream) + stream.send(2) + next(stream) + next(stream)
        except StopIteration:
            return x
        finally:
            log.clear() if len(log) > 4 else None

    return [(f(tensor(2), table), list(log)) for table in ({}, {"scale": 2}, {}, {})]


@captured
def test_builtins_with_callbacks_see_current_state(convert):
    order = {"a": 1, "b": 2}

    class Rows:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return [order["a"], order["b"]][index]

    @convert
    def f(x):
        names = sorted(order, key=order.get, reverse=True)
        total = functools.reduce(operator.add, filter(None, reversed(Rows())), x)
        first, *rest = zip(names, map(functools.partial(max, 0), Rows()))
        return total, "-".join(names), f"{first!r:>12}{rest}", 2 in Rows()

    return [f(tensor(2)) for order["a"] in (1, 3, -1)]


@captured
def test_layers_made_inside_and_hooks_added_later(convert):
    class Net(nn.Layer):
        def forward(self, x):
            self.last = nn.LeakyReLU(0.3)(x)
            return self.last

    net = nn.Sequential(Net())
    f, out = convert(lambda x: net(x)), []
    for i in range(4):
        if i == 1:
            handle = net[0].register_forward_post_hook(lambda layer, inputs, y: y * 5)
        if i == 3:
            handle.remove()
        out.append((f(tensor(3, seed=i)), net.buffers()))
    return out


@captured
def test_a_returned_closure_and_views_stay_connected(convert):
    @convert
    def f(x):
        y = x * 2
        return (lambda z: y + z), y, y[0], x[1]

    x = tensor(2, 2)
    add, y, row, given_row = f(x)
    row.zero_()
    given_row.zero_()
    return add(1), y, x


@may_fall_back
def test_what_cannot_be_followed_runs_once_a_call(convert):
    source, log = iter(range(100)), []

    @functools.cache
    def cached(n):
        log.append("computed")
        return n

    @convert
    def f(x):
        log.append("start")
        return x * next(source) + np.random.rand() + cached(1)

    np.random.seed(0)
    return [f(tensor(2)) for _ in range(6)], log


@may_fall_back
def test_user_equality_inside_a_builtin_is_not_frozen(convert):
    class Loose:
        answer = True

        def __eq__(self, other):
            return self.answer

    loose = Loose()
    f = convert(lambda x: x * ([loose] == [1]))
    return [f(tensor(2)) for loose.answer in (True, False)]


@captured
def test_attribute_dicts_cached_properties_and_small_library_helpers(convert):
    class Settings(dict):
        __getattr__ = dict.get

        @functools.cached_property
        def doubled(self):
            return self.rate * 2

    @convert
    def f(x, settings):
        sums = itertools.accumulate(itertools.chain.from_iterable([[x], [settings.doubled]]))
        rate = operator.attrgetter("rate.real")(settings)
        return operator.itemgetter(-1)(list(sums)), rate, isinstance(rate, int | str)

    return [f(tensor(2), Settings(rate=rate)) for rate in (1, 1, 2.5)]


@captured
def test_an_outside_set_keeps_its_order(convert):
    sparse = set(range(100))
    for number in set(range(100)) - {7, 9, 64}:
        sparse.discard(number)
    return convert(lambda: list(sparse))()


@captured
def test_a_new_tensor_is_a_key_of_an_outside_dict(convert):
    memo = {}

    def doubled(y, x):
        if (y, x) not in memo:
            memo[y, x] = 2 * y
        return memo[y, x]

    @convert
    def f(x):
        y = x + 1
        return y, doubled(y, x) is doubled(y, x)

    x = tensor(2)
    results = [f(x) for _ in range(3)]
    return results, [memo[y, x] for y, _ in results], len(memo)


@may_fall_back
def test_a_view_stays_tracked_when_a_branch_stops_its_base(convert):
    @convert
    def stop(base, view):
        if view.sum() > 0:
            base.stop_gradient = True
        return view * 2

    base = paddle.to_tensor([1.0, 2.0], stop_gradient=False) * 1
    view = base[::-1]
    return stop(base, view).stop_gradient, view.stop_gradient, base.stop_gradient


@may_fall_back
def test_no_gradient_for_what_follows_from_an_untracked_choice(convert):
    weight = paddle.to_tensor([1.0, 2.0], stop_gradient=False)

    @convert
    def slope(x):
        y = (x + weight if x.sum() > 0 else x) * 2
        (found,) = paddle.grad((y * y).sum(), y, allow_unused=True)
        return y if found is None else found

    return [slope(paddle.full([2], number)) for number in (1.0, -1.0)]


@captured
def test_a_second_derivative_meets_the_hook_of_a_chosen_result(convert):
    squash, found = convert(lambda x: paddle.tanh(x) if x.sum() > 0 else x * 2), []
    for hooks_first in (True, False):
        x = paddle.to_tensor([0.5], stop_gradient=False)
        y = squash(x)
        hooks_first and y.register_hook(lambda grad: grad * 0.5)
        (slope,) = paddle.grad((y * x).sum(), x, create_graph=True)
        hooks_first or y.register_hook(lambda grad: grad * 0.5)
        (slope * slope).sum().backward()
        found.append(x.grad)
    return found
