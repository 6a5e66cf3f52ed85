"""What the tracer must not take on trust: subclasses, protocols, ids, ufuncs and shared memory."""

import abc
import collections
import contextlib
import enum
import functools
import io
import typing
from collections.abc import Sequence

import numpy as np
import pytest
from modes import assert_same, captured, may_fall_back, tensor

import oarlock as paddle

pytestmark = [
    pytest.mark.filterwarnings("ignore::oarlock.jit.FallbackWarning"),
    pytest.mark.usefixtures("interpreted"),
]


@captured
def test_to_tensor_picks_the_dtype_from_python_data(convert):
    forms = [
        lambda a: a[0],
        lambda a: np.float32(a[0]),
        lambda a: np.int32(a[0]),
        lambda a: [a, a + 1],
        lambda a: [a[0], 1],
        lambda a: (np.float16(a[0]), np.float16(a[1])),
        lambda a: [paddle.ones([], "float64"), a[0]],
    ]
    functions = [convert(lambda data: paddle.to_tensor(data)) for _ in forms]
    return [f(form(np.arange(2.0) + n / 3)) for f, form in zip(functions, forms) for n in range(5)]


@may_fall_back
def test_a_write_shows_through_memory_that_is_shared_with_another_library(convert):
    @convert
    def f(a, b):
        a.scale_(2.0)
        return paddle.to_tensor(b) + 0

    a, array = tensor(3), np.ones(3, "float32")
    pairs = [(tensor(3), tensor(3)), (a, paddle.from_dlpack(paddle.to_dlpack(a)))]
    pairs += [(tensor(3), array), (paddle.from_dlpack(array), array)]
    return [f(*pair) for pair in pairs for _ in range(2)]


@captured
def test_clip_checks_a_bound_that_changes(convert):
    f = convert(lambda x, low: paddle.clip(x, low, 2.0))
    results = [f(tensor(3), low) for low in (0.0, 1.0, 1.5)]
    with pytest.raises(ValueError, match="min <= max"):
        f(tensor(3), 3.0)
    return results


@captured
def test_print_goes_where_stdout_is_at_the_time(convert):
    log, screen = io.StringIO(), io.StringIO()

    @convert
    def f():
        with contextlib.redirect_stdout(log):
            print("inside")
        print("outside")

    with contextlib.redirect_stdout(screen):
        f(), f()
    return log.getvalue(), screen.getvalue()


@may_fall_back
def test_isinstance_of_classes_that_decide_for_themselves(convert):
    @typing.runtime_checkable
    class HasGain(typing.Protocol):
        gain: float

    class Lenient(type):
        def __instancecheck__(cls, item):
            return hasattr(item, "gain")

    class Old:
        pass

    class New:
        pass

    class Settings(Old):
        pass

    kinds = [HasGain, Lenient("Any", (), {}), abc.ABCMeta("Kind", (), {}), New, Sequence | None]
    tests = [convert(lambda kind: isinstance(settings, kind)) for _ in kinds]
    settings = Settings()
    before = [test(kind) for test, kind in zip(tests, kinds)]
    settings.gain = 3.0
    kinds[2].register(Settings)
    between = [test(kind) for test, kind in zip(tests, kinds)]
    Settings.__bases__ = (New,)
    return before, between, [test(kind) for test, kind in zip(tests, kinds)]


@captured
def test_a_subclass_of_tensor_has_its_own_operators(convert):
    class Accumulator(paddle.Tensor):
        def __iadd__(self, other):
            return self.add_(other)

        def __len__(self):
            return 7

    @convert
    def f(total, x):
        total += x
        return len(total)

    total = Accumulator(np.ones(2, "float32"))
    return f(total, tensor(2)), total + 0


@captured
def test_an_operator_of_tensor_is_replaced(convert):
    f, original, gain = convert(lambda x: x * 2), paddle.Tensor.__mul__, [3.0]
    results = [f(tensor(2))]
    paddle.Tensor.__mul__ = lambda self, other: original(self, other * gain[0])
    try:
        results.append(f(tensor(2)))
        gain[0] = 5.0
        results.append(f(tensor(2)))
    finally:
        paddle.Tensor.__mul__ = original
    return results, f(tensor(2))


def doubling(base):
    class Doubling(base):
        def __getitem__(self, key):
            return 2 * base.__getitem__(self, key)

        if base is not tuple:

            def __setitem__(self, key, item):
                base.__setitem__(self, key, item + 1)

    return Doubling


MAPPING_USES = [
    lambda d: dict(d),
    lambda d: {**d},
    lambda d: collections.OrderedDict(d),
    lambda d: d.update(b=1),
    lambda d: d.setdefault("b", 1),
    lambda d: d.pop("a"),
    lambda d: d.popitem(),
    lambda d: type(d.copy()).__name__,
    lambda d: dict(d | {"b": 1}),
    lambda d: dict({"b": 1} | d),
    lambda d: list(d.values()),
]
SEQUENCE_USES = [
    lambda s: s.index(2),
    lambda s: 6 in s,
    lambda s: list(reversed(s)),
    lambda s: s[0],
    lambda s: s.sort() if isinstance(s, list) else None,
    lambda s: s.remove(3) if isinstance(s, list) else None,
]


@pytest.mark.parametrize(
    ("base", "use"),
    [(base, use) for base in (dict, collections.OrderedDict) for use in MAPPING_USES]
    + [(base, use) for base in (list, tuple) for use in SEQUENCE_USES],
)
def test_built_ins_call_the_overrides_that_they_do_eagerly(base, use):
    def observe(function):
        container = doubling(base)({"a": 1} if issubclass(base, dict) else [3, 2, 1])
        return function(container), repr(container)

    assert_same(observe(paddle.jit.to_static(use)), observe(use))


@may_fall_back
def test_a_tuple_with_attributes(convert):
    class Pair(collections.namedtuple("Pair", "a b")):
        gain = 1

    f, pair = convert(lambda pair: pair.a * pair.gain), Pair(2, 3)
    before = f(pair)
    pair.gain = 5
    return before, f(pair)


@may_fall_back
def test_the_id_of_a_new_object_differs_between_calls(convert):
    by_id, by_text = {}, {}
    for store in (lambda y: by_id.update({id(y): y}), lambda y: by_text.update({f"{id(y)}": y})):
        f = convert(lambda x, store=store: store(x * 2))
        for seed in range(3):
            f(tensor(2, seed=seed))
    return list(by_id.values()), list(by_text.values())


@captured
def test_the_id_of_a_new_object_serves_within_the_call(convert):
    @convert
    def f(x):
        a, b = x * 2, x * 3
        return list({id(y): y for y in (a, b, a, x)}.values()), id(a) == id(a), id(a) != id(b)

    return f(tensor(2))


@may_fall_back
def test_numpy_and_math_reach_python_code(convert):
    gain = [1]

    class Amount:
        def __round__(self):
            return gain[0]

        def __add__(self, other):
            return gain[0] + other

    class Level(enum.IntEnum):
        LOW = 1

        def __mul__(self, other):
            return gain[0] * other

    ufunc, amount = np.frompyfunc(lambda v: v * gain[0], 1, 1), Amount()
    uses = [lambda: ufunc(2.0), lambda: round(amount), lambda: np.add(amount, 1)]
    functions = [convert(use) for use in (*uses, lambda: Level.LOW * 2)]
    before = [f() for f in functions]
    gain[0] = 5
    return before, [f() for f in functions]


@captured
def test_the_sum_of_floats_is_pythons_own(convert):
    f = convert(lambda x, w: (sum(w) == 1, int(100 * sum(w)), sum([*w, x]), sum([[1], [2]], [])))
    return [f(tensor(2), [each] * 10) for each in (0.1, 0.2, 0.1)]


@captured
def test_an_exception_has_its_context(convert):
    def again():
        raise

    @convert
    def f():
        try:
            try:
                {}["key"]
            except KeyError:
                try:
                    again()
                finally:
                    int("text")
        except ValueError as error:
            return type(error.__context__).__name__, error.__context__.__context__

    return f()


@may_fall_back
def test_an_inner_function_has_its_annotations(convert):
    def f(read):
        def inner(a: int, *rest: "text", b: list[int] = ()) -> float:  # noqa: F821
            pass

        return read(functools.wraps(inner)(lambda: None).__annotations__)

    return [convert(f)(read) for read in (list, lambda found: found["a"], lambda found: found)]


@may_fall_back
def test_arrays_that_are_more_than_their_elements(convert):
    masked = np.ma.array([1.0, 2.0], mask=[False, False])
    total = convert(lambda: float(np.sum(masked)))
    before = total()
    masked[0] = np.ma.masked
    whole, part = convert(lambda: (array := np.zeros(2), array[:1]))()
    part[0] = 1
    return before, total(), whole


@may_fall_back
def test_an_enum_finds_missing_values_in_python(convert):
    usual = [1]

    class Level(enum.Enum):
        LOW, HIGH = 1, 2

        @classmethod
        def _missing_(cls, value):
            return cls(usual[0])

    f = convert(lambda: Level(7).name)
    before, usual[0] = f(), 2
    return before, f()


@may_fall_back
def test_a_tensor_decides_the_order_of_a_dict(convert):
    table = {"a": 1, "b": 2}

    @convert
    def f(x):
        if x > 0:
            table["a"] = table.pop("a")

    return [(f(paddle.to_tensor(x)), list(table)) for x in (-1.0, 1.0)]
