"""Every elementwise primitive at the edges of a dtype, on a back end and on the interpreter."""

import numpy as np
from random_graphs import REAL_DTYPES, Builder

from oarlock.executor.interpreter import Interpreter
from oarlock.ir import dtypes, primitives as p

SPECIAL = (p.cast, p.where, p.check, p.checked_index)
ELEMENTWISE = [x for x in p.ALL.values() if x.family == "elementwise" and x not in SPECIAL]
BINARY = ELEMENTWISE[ELEMENTWISE.index(p.add) :]


def edge_values(dtype):
    if dtype.kind == "bool":
        return np.array([False, True])
    if dtype.kind == "int":
        limits = np.iinfo(dtype.numpy)
        numbers = [0, 1, -1, 2, -2, 3, -7, 8, 31, 32, 63, 64, limits.min, limits.max]
        return np.array(numbers).astype(dtype.numpy)
    numbers = [
        0.0,
        1e-40,
        6e-8,
        0.1,
        0.5,
        1,
        1.5,
        2.5,
        3,
        88.5,
        200,
        65504,
        3e9,
        1e19,
        1e38,
        np.inf,
    ]
    with np.errstate(over="ignore"):
        return np.array([*numbers, *(-n for n in numbers), np.nan]).astype(dtype.numpy)


def check_edge_values(dtype, compile):
    b, values = Builder(), edge_values(dtype)
    x, y = b.input(values[:, None]), b.input(values)
    results = {f"cast to {other}": b.add(p.cast, y, dtype=other) for other in REAL_DTYPES}
    for primitive in ELEMENTWISE:
        try:
            results[primitive.name] = b.add(primitive, *([x, y] if primitive in BINARY else [y]))
        except TypeError:
            continue
    graph = b.graph(*results.values())
    found, expected = compile(graph)(b.arrays), Interpreter(graph)(b.arrays)
    for name, got, want in zip(results, found, expected):
        if dtypes.as_dtype(want.dtype).kind != "float":
            np.testing.assert_array_equal(got, want, name)
            continue
        rtol = 0 if "cast" in name else 2**-7 if dtype.is_narrow else 1e-6
        got, want = got.astype(float), want.astype(float)
        np.testing.assert_allclose(got, want, rtol, atol=1e-44 * rtol * 1e6, err_msg=name)
        if name not in ("maximum", "minimum"):
            zero = want == 0
            np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(want[zero]), name)
