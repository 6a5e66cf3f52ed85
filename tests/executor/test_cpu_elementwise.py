"""Every elementwise primitive in every dtype at its edges, and the accuracy of the functions."""

import numpy as np
import pytest
import scipy.special
from edge_values import check_edge_values
from guard_pages import compile_on_cpu
from random_graphs import REAL_DTYPES, Builder

from oarlock.executor.lowering.rules import RULES
from oarlock.ir import dtypes, primitives as p


def test_every_primitive_has_a_rule():
    others = {x.family for x in p.ALL.values() if x not in RULES}
    assert others == {"library", "sizes", "control", "composite"}


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=lambda dtype: dtype.name)
def test_edge_values_agree_with_the_reference_kernels(dtype):
    check_edge_values(dtype, compile_on_cpu)


@pytest.mark.parametrize("dtype", [dtypes.float16, dtypes.bfloat16], ids=lambda dtype: dtype.name)
def test_narrow_floats_convert_exactly(dtype):
    b = Builder()
    every = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    # Each float32 with 11 low bits of 0 or 1: every tie, and its neighbour.
    ties = (np.arange(2**21, dtype=np.uint32) << 11 | np.array([[0], [1]], np.uint32)).view("f4")
    widened = b.add(p.cast, b.input(every), dtype=dtypes.float32)
    wide, narrow = compile_on_cpu(b.graph(widened, b.add(p.cast, b.input(ties), dtype=dtype)))(
        b.arrays
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, every.astype("f4"))
        np.testing.assert_array_equal(narrow.astype("f4"), ties.astype(dtype.numpy).astype("f4"))


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos"]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_are_within_4_ulp(name, dtype):
    random = np.random.default_rng(0)
    near_roots = np.arange(60_000) * (np.pi / 2)
    usual = [random.uniform(-size, size, 40_000) for size in (1, 5, 100, 800)]
    x = np.concatenate([any_finite(random, dtype), near_roots, *usual]).astype(dtype)
    if name == "sigmoid":  # As in the reference kernel, it is 0 once exp overflows.
        x = x[x > 1 - np.log(np.finfo(dtype).max)]
    special = {"sigmoid": scipy.special.expit, "erf": scipy.special.erf}
    assert_within_4_ulp(p.ALL[name], special.get(name) or getattr(np, name), x)


def test_power_is_within_4_ulp():
    random = np.random.default_rng(0)
    x = np.concatenate([any_finite(random, "f4"), random.uniform(-2, 2, 100_000)]).astype("f4")
    with np.errstate(all="ignore"):  # Results over the whole range, and beyond it.
        y = (random.uniform(-160, 135, x.size) / np.log2(np.abs(x))).astype("f4")
    assert_within_4_ulp(p.power, np.power, x, np.where(random.random(x.size) < 0.5, y, y.round()))


def test_whole_powers_of_whole_numbers_are_exact():
    b = Builder()
    x, y = np.arange(-27, 28)[:, None], np.arange(6)
    graph = b.graph(b.add(p.power, b.input(x.astype("f4")), b.input(y.astype("f4"))))
    np.testing.assert_array_equal(compile_on_cpu(graph)(b.arrays)[0], x**y)


def any_finite(random, dtype):
    x = np.frombuffer(random.bytes(800_000), dtype)
    return x[np.isfinite(x)]


def assert_within_4_ulp(primitive, exact, *arrays):
    b = Builder()
    (got,) = compile_on_cpu(b.graph(b.add(primitive, *map(b.input, arrays))))(b.arrays)
    with np.errstate(all="ignore"):
        want = exact(*(array.astype("f8") for array in arrays))
        rounded = want.astype(got.dtype)
        ulps = np.abs(got - want) / np.spacing(np.abs(rounded))
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    assert ulps[is_finite].max() <= 4


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("primitive", [p.reduce_max, p.reduce_min, p.argmax, p.argmin])
def test_nan_wins_and_the_first_of_equals(primitive, axis):
    x = np.random.default_rng(0).choice(
        [1, 2, np.inf, -np.inf, np.nan], (70, 45), p=[0.47, 0.47, 0.02, 0.02, 0.02]
    )
    x[3], x[:, 3] = -np.inf, np.inf
    b = Builder()
    graph = b.graph(b.add(primitive, b.input(x.astype("f4")), axes=(axis,), keepdim=False))
    expected = getattr(x, primitive.name.removeprefix("reduce_"))(axis)
    np.testing.assert_array_equal(compile_on_cpu(graph)(b.arrays)[0], expected)


@pytest.mark.parametrize("size", [2**22, 4_000_037])
def test_a_long_sum_stays_accurate(size):
    b = Builder()
    total = b.add(p.reduce_sum, b.input(np.full(size, 0.1, "f4")), axes=(0,), keepdim=False)
    np.testing.assert_allclose(compile_on_cpu(b.graph(total))(b.arrays)[0], size / 10, rtol=1e-5)
