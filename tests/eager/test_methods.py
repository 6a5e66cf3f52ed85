"""Tensor methods, calling conventions, interchange, and the public face."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from function_checks import assert_same

import oarlock as paddle

X = np.arange(6.0).reshape(2, 3)


def test_other_spellings_of_arguments():
    x = paddle.to_tensor(X)
    assert_same(paddle.sum(input=x, dim=0), X.sum(0))
    assert_same(x.reshape(3, 2).transpose(0, 1).T, X.reshape(3, 2))
    assert not paddle.ones(2, requires_grad=True).stop_gradient
    with pytest.raises(ValueError, match="one argument"):
        x.sum(axis=0, dim=1)
    with pytest.raises(TypeError, match="unexpected keyword"):
        x.sum(axes=0)


def test_out_holds_the_result():
    out = paddle.empty([0])
    assert paddle.exp(paddle.to_tensor(X), out=out) is out
    assert_same(out, np.exp(X))


def test_errors_name_the_users_line():
    with pytest.raises(ValueError, match=r"test_methods\.py(.|\n)*do not add up"):
        paddle.ones([5]).split(2)


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda x, i: paddle.gather(x, i), IndexError),
        (lambda x, i: paddle.index_select(x, i), ValueError),
        (lambda x, i: paddle.gather_nd(x, i), ValueError),
        (lambda x, i: paddle.scatter(x, i, x[:1]), IndexError),
        (lambda x, i: paddle.scatter_nd_add(x, i[None], x[:1]), IndexError),
        (lambda x, i: paddle.take_along_axis(x, i, 0), IndexError),
    ],
)
def test_index_out_of_range(call, error):
    with pytest.raises(error, match="out of range"):
        call(paddle.ones([3]), paddle.to_tensor([3]))


@pytest.mark.parametrize(
    "call, shares",
    [
        (lambda x: x.flatten(), True),
        (lambda x: x.unbind()[0], True),
        (lambda x: x.data, True),
        (lambda x: x.split(2)[0], False),
        (lambda x: x.flip(0), False),
        (lambda x: x.clip(), False),
        (lambda x: x.cast("float32"), False),
        (lambda x: paddle.einsum("ij", x), False),
    ],
)
def test_only_views_see_later_writes(call, shares):
    x = paddle.zeros([2, 2])
    result = call(x)
    x.fill_(1)
    assert bool(result.any()) == shares


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_rounded_once(dtype):
    x = paddle.linspace(0.1, 0.9, 50).astype(dtype)
    for name in ("asinh", "tan", "rsqrt", "logit", "i0", "mean", "std", "logsumexp", "norm"):
        function = getattr(paddle, name)
        assert_same(function(x), function(x.astype("float32")).astype(dtype), 0, 0)


def test_in_place_forms_keep_gradients_flowing():
    x = paddle.to_tensor(X, stop_gradient=False)
    with pytest.raises(ValueError, match="leaf"):
        x.exp_()
    (x * 1).exp_().unsqueeze_(0).scale_(2).sum().backward()
    assert_same(x.grad, 2 * np.exp(X))


def test_fills_and_conversions():
    x = paddle.zeros([4, 2]).fill_diagonal_(1, wrap=True)
    assert x.tolist() == [[1, 0], [0, 1], [0, 0], [1, 0]]
    assert x.to(x.place) is x and x.to("cpu", "int32").dtype is x.int().dtype is paddle.int32
    assert x.copy_(paddle.arange(2)).tolist() == [[0, 1]] * 4
    x.get_tensor().set(X, paddle.CPUPlace())
    assert_same(np.array(x.get_tensor()), X)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole_and_separate(clone):
    x = paddle.to_tensor(X, "bfloat16", stop_gradient=False)
    x.note = ["kept"]
    twin = clone(x)
    x.zero_()
    assert (twin.dtype, twin.stop_gradient, twin.note) == (x.dtype, False, ["kept"])
    assert twin.tolist() == X.tolist()


def test_dlpack_shares_memory_both_ways():
    x = paddle.to_tensor(X, place="cpu")
    seen = np.from_dlpack(x[1])
    x.add_(x)
    assert seen.tolist() == (2 * X[1]).tolist()
    array = X.copy()
    for imported in (paddle.from_dlpack(array), paddle.from_numpy(array)):
        imported.add_(1)
    assert_same(array, X + 2)
    paddle.from_dlpack(paddle.to_dlpack(x)).zero_()
    assert not x.any()


def test_random_state_and_own_seed():
    state, first = paddle.get_rng_state(), paddle.rand([3])
    paddle.set_rng_state(state)
    assert_same(paddle.uniform([3], seed=5), paddle.uniform([3], seed=5))
    assert_same(paddle.rand([3]), first)


def test_jacobian_and_hessian():
    x = paddle.to_tensor(X, stop_gradient=False)
    assert_same(paddle.autograd.jacobian(x * x, x, 0), np.stack([np.diag(2 * row) for row in X]))
    assert_same(
        paddle.autograd.hessian((x**3).sum(1), x, 0), np.stack([np.diag(6 * row) for row in X])
    )


def test_a_flag_that_is_not_implemented_is_refused():
    paddle.set_flags({"FLAGS_cudnn_deterministic": True})
    assert paddle.get_flags("FLAGS_cudnn_deterministic") == {"FLAGS_cudnn_deterministic": True}
    with pytest.raises(NotImplementedError, match="always True"):
        paddle.set_flags({"FLAGS_use_stride_kernel": False})
    with pytest.raises(ValueError, match="no flag"):
        paddle.set_flags({"FLAGS_other": 1})


def test_limits():
    assert paddle.finfo("bfloat16").eps == 2**-7 and paddle.iinfo(paddle.int8).min == -128


def test_importing_leaves_heavy_packages_alone():
    heavy = {"scipy", "opt_einsum", "networkx", "llvmlite", "cupy"}
    script = f"import sys, oarlock; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_impossible_size_is_refused_before_anything_is_compiled():
    f = paddle.jit.to_static(lambda x: paddle.zeros([2**40, 2**40]) + x, full_graph=True)
    with pytest.raises((MemoryError, ValueError)):
        f(paddle.ones([1]))


def test_numpy_cannot_insist_on_sharing_a_tensors_memory():
    with pytest.raises(ValueError, match="from_dlpack"):
        np.asarray(paddle.ones([2]), copy=False)
