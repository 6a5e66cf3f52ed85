"""Each row of the tables of functions: `vmap` against a loop, and `jvp` against differences."""

import functools

import function_cases
import functional_cases
import numpy as np
from function_checks import _noise, arrays_of, as_tensors, assert_same, bound, each, leaves

import oarlock as paddle
from oarlock import func
from oarlock.ir import primitives as p
from oarlock.static.functional.batcher import rule_for

CASES = [
    *function_cases.CASES,
    *(case._replace(name=f"nn.functional.{case.name}") for case in functional_cases.CASES),
]
# The size of a result, or of a step on the way, depends on values.
SIZES_FROM_DATA = """
    full arange unique unique_consecutive bincount nonzero argwhere repeat_interleave masked_select
    nn.functional.one_hot
""".split()


def results_of(case):
    function = bound(case, functools.reduce(getattr, case.name.split("."), paddle))
    return lambda *xs: [y for y in leaves(function(*xs)) if isinstance(y, paddle.Tensor)]


def rows_of(array):
    """Return three rows that are as valid as `array`, and as different as that allows."""
    if array.dtype.kind in "fc":
        return np.stack([array, array * 0.9, array * 0.75])
    return np.stack([array, np.flip(array), array])


@each([case for case in CASES if arrays_of(case)])
def test_vmap_agrees_with_a_loop(case, monkeypatch):
    monkeypatch.setattr(paddle.static.functional.mapping, "_row_by_row", None)
    function, arrays = results_of(case), arrays_of(case)
    whole, stacks = as_tensors(arrays), as_tensors([rows_of(a) for a in arrays])
    alone = [[axis == k or None for axis in range(len(arrays))] for k in range(len(arrays))]
    for mapped in [[True] * len(arrays), *alone * (len(arrays) > 1)]:
        given = [x if is_mapped else y for x, y, is_mapped in zip(stacks, whole, mapped)]
        try:
            found = func.vmap(function, [is_mapped and 0 for is_mapped in mapped])(*given)
        except ValueError as error:
            assert case.name in SIZES_FROM_DATA and "a size depends on the data" in str(error)
            continue
        rows = [
            [x[i].clone() if is_mapped else x for x, is_mapped in zip(given, mapped)]
            for i in range(3)
        ]
        wanted = [paddle.stack(column) for column in zip(*(function(*row) for row in rows))]
        assert_same(found, wanted)


@each([case for case in CASES if case.is_smooth and arrays_of(case)])
def test_jvp_agrees_with_differences(case):
    function, inputs = results_of(case), as_tensors(arrays_of(case))
    chosen = [i for i, x in enumerate(inputs) if x.dtype.is_differentiable]

    def of_chosen(*xs):
        given = dict(zip(chosen, xs))
        found = function(*[given.get(i, x) for i, x in enumerate(inputs)])
        return [y for y in found if y.dtype.is_differentiable]

    primals = [inputs[i] for i in chosen]
    tangents = [_noise(x, i) for i, x in enumerate(primals)]
    up, down = (of_chosen(*[x + t * h for x, t in zip(primals, tangents)]) for h in (1e-6, -1e-6))
    values, changes = func.jvp(of_chosen, primals, tangents)
    assert_same(values, of_chosen(*primals))
    assert_same(changes, [(a - b) / 2e-6 for a, b in zip(up, down)], 1e-4, 1e-6)


def test_every_primitive_has_a_rule():
    assert all(rule_for(each) for each in p.ALL.values() if each.family != "source")
