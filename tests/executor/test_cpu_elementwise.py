"""Every elementwise primitive in every dtype at its edges, and the accuracy of the functions."""

import numpy as np
import pytest
import scipy.special
from edge_values import check_edge_values
from random_graphs import REAL_DTYPES, Builder

from oarlock.executor.cpu import CompiledGraph
from oarlock.executor.lowering.rules import RULES
from oarlock.ir import dtypes
from oarlock.ir import primitives as p


def test_every_primitive_has_a_rule():
    others = {x.family for x in p.ALL.values() if x not in RULES}
    assert others == {"library", "sizes", "control"}


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=lambda dtype: dtype.name)
def test_edge_values_agree_with_the_reference_kernels(dtype):
    check_edge_values(dtype, CompiledGraph)


@pytest.mark.parametrize("dtype", [dtypes.float16, dtypes.bfloat16], ids=lambda dtype: dtype.name)
def test_narrow_floats_convert_exactly(dtype):
    b = Builder()
    every = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    # Each float32 with 11 low bits of 0 or 1: every tie, and its neighbour.
    ties = (np.arange(2**21, dtype=np.uint32) << 11 | np.array([[0], [1]], np.uint32)).view("f4")
    widened = b.add(p.cast, b.input(every), dtype=dtypes.float32)
    wide, narrow = CompiledGraph(b.graph(widened, b.add(p.cast, b.input(ties), dtype=dtype)))(
        b.arrays
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, every.astype("f4"))
        np.testing.assert_array_equal(narrow.astype("f4"), ties.astype(dtype.numpy).astype("f4"))


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos"]
)
def test_functions_are_within_4_ulp(name):
    random = np.random.default_rng(0)
    any_bits = random.integers(2**32, size=200_000, dtype=np.uint32).view("f4")
    near_roots = np.arange(60_000) * (np.pi / 2)
    usual = [random.uniform(-size, size, 100_000) for size in (1, 5, 100)]
    x = np.concatenate([any_bits[np.isfinite(any_bits)], near_roots, *usual]).astype("f4")
    b = Builder()
    (got,) = CompiledGraph(b.graph(b.add(p.ALL[name], b.input(x))))(b.arrays)
    exact = {"sigmoid": scipy.special.expit, "erf": scipy.special.erf}.get(name) or getattr(
        np, name
    )
    with np.errstate(all="ignore"):
        want = exact(x.astype("f8"))
        is_finite = np.isfinite(want.astype("f4"))
        np.testing.assert_array_equal(got[~is_finite], want.astype("f4")[~is_finite])
        # As in the reference kernel, sigmoid is 0 once exp overflows.
        checked = is_finite & (x > -88 if name == "sigmoid" else True)
        ulps = np.abs(got - want) / np.spacing(np.abs(want).astype("f4"))
    assert ulps[checked].max() <= 4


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
    np.testing.assert_array_equal(CompiledGraph(graph)(b.arrays)[0], expected)


@pytest.mark.parametrize("size", [2**22, 4_000_037])
def test_a_long_sum_stays_accurate(size):
    b = Builder()
    total = b.add(p.reduce_sum, b.input(np.full(size, 0.1, "f4")), axes=(0,), keepdim=False)
    np.testing.assert_allclose(CompiledGraph(b.graph(total))(b.arrays)[0], size / 10, rtol=1e-5)
