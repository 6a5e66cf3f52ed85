"""A function that refuses a dtype says so in its own name, and not in a primitive's."""

import functools
import re

import function_cases
import functional_cases
import pytest
from function_checks import arrays_of, as_tensors, bound

import oarlock as paddle
from oarlock.ir import primitives
from oarlock.nn import functional as F


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["complex128", "int64", "bool"])
@pytest.mark.parametrize("kinds", ["f", "fi"])
def test_no_error_names_a_primitive(dtype, kinds):
    wrong, refusals = [], 0
    for module, cases in ((paddle, function_cases.CASES), (F, functional_cases.CASES)):
        for case in cases:
            function = functools.reduce(getattr, case.name.split("."), module)
            arrays = [a.astype(dtype) if a.dtype.kind in kinds else a for a in arrays_of(case)]
            try:
                bound(case, function)(*as_tensors(arrays))
            except (TypeError, ValueError, IndexError) as error:
                message = str(error).splitlines()[-1]
                refusals += message.startswith(f"{function.__name__}() does not support")
                named = re.match(r"(?:The \w+ of )?(\w+) (?:takes|needs|must)", message)
                if named and named[1] in primitives.ALL and named[1] != function.__name__:
                    wrong.append((case.name, message))
    assert not wrong and refusals > 20


def test_an_error_in_a_callback_names_the_call_that_is_there():
    def distance(x, y):
        return paddle.trunc(x * 1j)

    x = paddle.ones([2, 2])
    with pytest.raises(TypeError, match=r"trunc.. does not support complex64"):
        F.triplet_margin_with_distance_loss(x, x, x, distance)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_converted_function_says_the_same(full_graph):
    converted = paddle.jit.to_static(lambda x: paddle.trunc(x), full_graph=full_graph)
    with pytest.raises(TypeError, match=r"trunc.. does not support complex64"):
        converted(paddle.to_tensor([1j]))
