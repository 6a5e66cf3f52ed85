"""On 16-bit floats, every function gives its float32 result, rounded once."""

import functools

import function_cases
import functional_cases
import numpy as np
import pytest
from function_checks import arrays_of, as_tensors, bound, leaves

import oarlock as paddle
import oarlock.nn.functional as F

# What they return depends on the dtype itself.
ABOUT_THE_DTYPE = "view as_strided nextafter nan_to_num"
# Their products stay narrow, so that a GPU can use its tensor cores, and are rounded on their own.
PRODUCTS = """
    linear conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose addmm baddbmm
    einsum linalg.multi_dot scaled_dot_product_attention
"""
CASES = [
    pytest.param(module, case, id=case.name)
    for module, table in ((paddle, function_cases), (F, functional_cases))
    for case in table.CASES
    if case.name not in ABOUT_THE_DTYPE.split()
    and any(array.dtype.kind == "f" for array in arrays_of(case))
]


def in_dtype(tensors, dtype):
    return [x.astype(dtype) if x.is_floating_point() else x for x in tensors]


@pytest.mark.parametrize(("module", "case"), CASES)
@pytest.mark.parametrize("dtype", [paddle.float16, paddle.bfloat16], ids=str)
def test_result_is_that_of_float32(module, case, dtype):
    function = bound(case, functools.reduce(getattr, case.name.split("."), module))
    is_product = case.name in PRODUCTS.split()
    narrow = in_dtype(as_tensors(arrays_of(case)), dtype)
    wanted = function(*in_dtype(narrow, "float32"))
    # A function whose dtype does not follow its operands' gives the same one for float64.
    doubled = function(*in_dtype(narrow, "float64"))
    for found, wide, double in zip(*map(leaves, (function(*narrow), wanted, doubled)), strict=True):
        if not isinstance(found, paddle.Tensor):
            assert found == wide
            continue
        if wide.dtype is paddle.float32 and double.dtype is paddle.float64:
            assert found.dtype is dtype
        found, wide = (np.asarray(x, complex) for x in (found, wide.astype(found.dtype)))
        slack = 4 * paddle.finfo(dtype).eps * abs(wide).max() if is_product else 0
        np.testing.assert_allclose(found, wide, 0, slack)


def test_python_numbers_are_not_rounded_first():
    x = paddle.to_tensor([1024.0], "float16")
    assert [(x / 131072).item(), (x * 2**-30).item(), (70000 - x * 8).item()] == [
        2**-7,
        2**-20,
        61824,
    ]


def test_gradient_rules_round_once():
    x = paddle.to_tensor([300.0], "float16", stop_gradient=False)
    # The square of 300 overflows.
    (slope,) = paddle.grad(paddle.atan2(x, x.detach()), x)
    assert slope.item() == np.float16(1 / 600)
    ties = paddle.zeros([2**17], "float16").requires_grad_()
    assert paddle.grad(ties.max(), ties)[0][0].item() == 2**-17


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_delicate_results_stay_wide_under_auto_cast(dtype):
    with paddle.amp.auto_cast(dtype=dtype):
        y = paddle.ones([4, 1]) @ paddle.full([1, 1024], 64.0)
        found = y.sum(), F.mse_loss(y * 2**-20, y * 0), F.cosine_similarity(y, y)[0], (y**4).max()
    assert [x.item() for x in found] == [2**18, 2**-28, 1, 2**24]
    assert y.dtype.name == dtype


def test_factorisations_are_not_narrowed_by_auto_cast():
    x = paddle.to_tensor(function_cases.X, "float32")
    with paddle.amp.auto_cast():
        found = paddle.linalg.pinv(x)
    np.testing.assert_allclose(found, np.linalg.pinv(function_cases.X), atol=1e-5)


def test_attention_with_a_mask_beyond_float16():
    x, mask = paddle.randn([1, 3, 1, 4]), paddle.to_tensor([[-1e9] * 3, [0, 0, -1e9], [0, 0, 0]])
    wanted = F.scaled_dot_product_attention(x, x, x, mask)
    with paddle.amp.auto_cast():
        found = F.scaled_dot_product_attention(x, x, x, mask)
    np.testing.assert_allclose(found.astype("float32"), wanted, atol=1e-2)
