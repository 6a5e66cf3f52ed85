"""NumPy work on arguments and outside arrays, and what libraries look up all the time."""

import functools
import inspect

import numpy as np
import pytest
from modes import assert_same, captured, may_fall_back, tensor

import oarlock as paddle
from oarlock import jit, nn
from oarlock.static import InputSpec

pytestmark = pytest.mark.usefixtures("interpreted")
splits = pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning")

DATA = np.random.RandomState(0).randn(9000, 4).astype("float32")
WORK = [
    lambda x, rows: paddle.to_tensor(DATA[rows]) * x[0],
    lambda x, rows: paddle.to_tensor(DATA[rows.tolist()].T.astype("float64") / 2),
    lambda x, rows: x[rows] + x[rows[::-1] % 3, :1],
    lambda x, rows: x[rows.tolist()] * float(DATA[rows].mean()) * len(rows),
    lambda x, rows: x * 2 if (rows > 3).any() else x,
    lambda x, rows: (np.stack([rows, rows + 1]), np.where(rows > 2, rows, 0).sum()),
    lambda x, rows: x.numpy()[rows].argmax(1) == rows,
    lambda x, rows: x[paddle.to_tensor(rows)] + DATA[rows[0]],
]


@pytest.mark.parametrize("work", WORK)
def test_new_values_and_lengths_need_no_new_trace(work):
    f, x = jit.to_static(work, full_graph=True), tensor(8, 4)
    for seed in range(20):
        rows = np.random.RandomState(seed).randint(8, size=2 + seed % 5)
        assert_same(f(x, rows), work(x, rows))
    assert len(f.graphs) <= 5


def test_a_list_as_an_index():
    def work(x, rows):
        y = x * 1
        y[rows] = 0
        return x[rows], y

    f, x = jit.to_static(work, full_graph=True), tensor(9, 2)
    for count in range(2, 9):
        assert_same(f(x, [*range(count)]), work(x, [*range(count)]))
    assert len(f.graphs) <= 3
    with pytest.raises(IndexError):
        f(x, [1, 9])


@captured
def test_results_are_views_and_new_arrays_as_they_are_eagerly(convert):
    f, seen = convert(lambda a: (a[1:], a * 2, a * 2, np.asarray(a))), []
    for start in range(3):
        a = np.arange(3.0) + start
        view, first, second, same = f(a)
        seen.append([np.shares_memory(view, a), first is second, first])
    return seen, same is a


@splits
@may_fall_back
def test_an_array_is_read_after_it_is_changed(convert):
    @convert
    def f(a):
        before = paddle.to_tensor(a * 2)
        np.clip(a, 0, 1, a)
        a[0] = 5
        return before, paddle.to_tensor(a * 2)

    return [f(np.arange(3.0) + start) for start in range(3)]


@captured
def test_a_cached_function_gives_its_one_object(convert):
    @functools.lru_cache
    def mask(size, scale=1.0):
        return paddle.tril(paddle.ones([size, size])) * scale

    f = convert(lambda x: (mask(x.shape[0], scale=2.0) @ x, mask(2)))
    results = [f(tensor(size, 2)) for size in (2, 3, 4, 3)]
    mask(2).zero_()
    return results, results[0][1] is mask(2), mask.cache_info().misses


@splits
@may_fall_back
def test_a_cached_function_with_effects_runs_at_its_line(convert):
    log = []

    @functools.cache
    def noise(size):
        log.append("made")
        return paddle.rand([size])

    @convert
    def f(x):
        log.append("called")
        return paddle.rand([2]) * x + noise(2)

    return [f(tensor(2)) for _ in range(3)], log


@captured
def test_a_signature(convert):
    net = nn.Linear(2, 2)
    convert(nn.Linear(2, 2))  # This changes how the class gives its method.

    @convert
    def f(x):
        names = inspect.signature(net.forward).parameters
        return x * len(names) * ("mask" not in names), list(names)

    first = f(tensor(2))
    net.forward = lambda x, mask=None: x
    return first, f(tensor(2))


@captured
def test_a_type_error_is_caught(convert):
    @convert
    def f(x):
        try:
            return x + nn.functional.relu(blocks[0](x, mask=None))
        except TypeError:
            try:
                return blocks[1](x, 1, 2)
            except TypeError as error:
                return x * 2, str(error)

    blocks = nn.Linear(2, 2), lambda x: x
    return f(tensor(2))


class Coder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Linear(3, 2), nn.Linear(2, 3)

    def forward(self, x):
        return self.down(x) * x.shape[0] / x.abs().max().item()

    @jit.to_static(input_spec=[InputSpec([None, 2])])
    def decode(self, z):
        return self.up(z)


def test_other_converted_methods_are_saved_and_share_the_weights(tmp_path):
    net, x = Coder(), tensor(4, 3)
    jit.save(net, tmp_path / "net", [InputSpec([None, 3])])
    loaded = jit.load(tmp_path / "net")
    assert_same(loaded.decode(loaded(x)), net.decode(net(x)))
    loaded.set_state_dict({key: value * 0 for key, value in net.state_dict().items()})
    assert not loaded.decode(tensor(1, 2)).any()


def test_a_bad_index_raises_and_spoils_no_later_call():
    f = jit.to_static(lambda rows: paddle.to_tensor(DATA[rows]), full_graph=True)
    f(np.array([1, 2]))
    with pytest.raises(IndexError, match="9000"):
        f(np.array([1, 9000]))
    assert_same(f(np.array([3, 4])).numpy(), DATA[3:5])
