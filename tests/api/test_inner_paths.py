"""Paddle's inner paths and private names, and the small modules that projects reach for."""

import abc
import ast
import importlib
import re
import types
from pathlib import Path

import numpy as np
import pytest
from modes import assert_same, captured, tensor
from scipy.special import softmax

import oarlock as paddle
from oarlock import incubate, nn, utils
from oarlock._inner import import_only, paths

ROOT = Path(__file__).parents[2]


def module(path):
    if path in paths.SHADOWED:
        return paddle._inner.module(path)
    return importlib.import_module(f"oarlock.{path}".rstrip("."))


def test_every_path_offers_its_names():
    for path in paths.HOMES:
        offered = paddle._inner._members(path)
        assert offered and all(getattr(module(path), name) is x for name, x in offered.items())
    assert "ReLU" in vars(nn.layer.activation) and nn.layer.conv.Conv2D is nn.Conv2D
    assert callable(paddle.amp.auto_cast) and callable(paddle.vision.models.alexnet)


def test_nothing_else_imports_the_folder():
    for path in (ROOT / "api").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        imports = [ast.unparse(n) for n in nodes if isinstance(n, (ast.Import, ast.ImportFrom))]
        assert path.parent.name == "_inner" or not [text for text in imports if "_inner" in text]


def test_a_name_that_only_imports_never_pretends():
    page = set(re.findall(r"\w+", (ROOT / "docs/missing.md").read_text("utf-8")))
    for path, names in import_only.NAMES.items():
        for name in names.split():
            stand_in = getattr(module(path), name)
            assert name in page and not isinstance(1, stand_in)
            subclass = types.new_class("Subclass", (nn.Layer, stand_in, abc.ABC))
            assert issubclass(subclass, stand_in)
            for use in (stand_in, subclass, lambda cls=stand_in: cls.apply):
                with pytest.raises(NotImplementedError, match=f"{name}, which only imports"):
                    use()


@captured
def test_a_subclass_uses_private_settings(convert):
    class Pool(nn.AdaptiveAvgPool2D):
        def forward(self, x):
            own = nn.functional.adaptive_avg_pool2d(
                x, self._output_size, self._data_format, self._name
            )
            return own, super().forward(x)

    pool = Pool(1)
    pool._output_size = 2
    own, inherited = convert(pool)(tensor(1, 2, 4, 4))
    assert own.shape == inherited.shape == [1, 2, 2, 2]
    return own


def test_private_members_of_layers():
    assert nn.Conv2D(1, 1, 1, bias_attr=False)._bias_attr is False
    assert nn.Linear(1, 1, "w")._weight_attr == "w"
    assert nn.Layer()._helper.get_default_dtype() == "float32"
    assert paddle.ParamAttr._to_attr(["w", False]) == [paddle.ParamAttr("w"), False]


@captured
def test_a_converted_function_may_ask_for_a_gpu(convert):
    return convert(lambda x: x + paddle.is_compiled_with_cuda())(tensor(1))


def test_private_functions():
    with pytest.raises(NotImplementedError, match="LayerHelper, which only imports"):
        paddle.common_ops_import.LayerHelper("nms", x=1).append_op()
    kinds = paddle.framework.core.VarDesc.VarType
    assert kinds.BF16 is paddle.bfloat16 and isinstance(tensor(1).dtype, kinds)
    assert paddle.common_ops_import.convert_dtype(kinds.FP32) == "float32"
    mask = nn.layer.transformer._convert_attention_mask(paddle.to_tensor([True, False]), "float32")
    assert mask.tolist() == [0, -1e9]
    assert utils.download._get_unique_endpoints(["a:2", "b:1", "a:1"]) == {"a:1", "b:1"}
    values, order = paddle._legacy_C_ops.argsort(paddle.to_tensor([1, 3]), "descending", True)
    assert (values.tolist(), order.tolist()) == ([3, 1], [1, 0])
    x = tensor(1, 3, 2, 4)
    last, _ = nn.functional.flash_attention.flash_attention(x[:, 1:], x, x, causal=True)
    assert_same(last, nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)[:, 1:])


def test_bytes_of_a_file(tmp_path):
    np.arange(4, dtype="int32").tofile(tmp_path / "a")
    assert paddle.MmapStorage(tmp_path / "a", 12).get_slice("int32", 4).tolist() == [1, 2]


def test_older_static_layers():
    x = tensor(3, 2, stop_gradient=False)
    paddle.static.nn.static_pylayer(paddle.exp, [x], lambda grad: 3 * grad).sum().backward()
    assert_same(x.grad, paddle.full([3, 2], 3.0))
    scaled = paddle.static.nn.spectral_norm(x, power_iters=30)
    assert np.linalg.norm(scaled.numpy(), 2) == pytest.approx(1, 1e-4)


def test_fused_functions():
    x = tensor(2, 4)
    assert_same(incubate.softmax_mask_fuse(x, x).numpy(), softmax(2 * x.numpy(), -1))
    causal = incubate.softmax_mask_fuse_upper_triangle(x)
    assert_same(causal[1, :2].numpy(), softmax(x[1, :2].numpy()))
    assert_same(incubate.nn.functional.swiglu(x), x[:, :2] * x[:, :2].sigmoid() * x[:, 2:])
    layer = incubate.nn.FusedLinear(4, 3, transpose_weight=True)
    assert_same(layer(x), incubate.nn.functional.fused_linear(x, layer.weight.T))
    ends = paddle.to_tensor([0, 1]), paddle.to_tensor([1, 1])
    assert_same(incubate.graph_send_recv(x, *ends, "max")[1], x.max(0))


def test_derivatives_of_functions():
    autograd, x, v = incubate.autograd, tensor(3), tensor(3, seed=1)
    matrix = paddle.diag(x.flip(0)) + paddle.diag(x).flip(1)

    def f(x):
        return x * x.flip(0)

    assert_same(autograd.vjp(f, x, v), (f(x), v @ matrix))
    assert_same(autograd.jvp(f, x, v), (f(x), matrix @ v))
    assert_same(autograd.Jacobian(paddle.multiply, [x, v])[:], paddle.hstack([v.diag(), x.diag()]))
    hessian = autograd.Hessian(lambda x: (x**3).sum(1), paddle.stack([x, v]), is_batched=True)
    assert hessian.shape == [2, 3, 3]
    assert_same(hessian[1], paddle.diag(6 * v))
    autograd.enable_prim()
    assert autograd.prim_enabled()
    autograd.disable_prim()
    assert not autograd.prim_enabled()


def test_flops(capsys):
    net = nn.Sequential(nn.Conv2D(4, 6, 3, groups=2), nn.BatchNorm2D(6), nn.Tanh(), nn.Linear(2, 5))
    known = 24 * (18 + 1) + 24 * 2 + 60 * 2
    assert paddle.flops(net, [1, 4, 4, 4], print_detail=True) == known
    assert "Not counted: Tanh" in capsys.readouterr().out

    def count(layer, inputs, output):
        layer.total_ops += 7 * output.size

    assert paddle.flops(net, [1, 4, 4, 4], {nn.Tanh: count}) == known + 7 * 24
    assert net.training and not net[1]._mean.any() and not hasattr(net[0], "total_ops")


def test_requirements(capsys):
    assert utils.try_import("re") is re
    with pytest.raises(ImportError, match="pip install absent_package"):
        utils.try_import("absent_package.part")
    utils.require_version("2.6", "3.3.1")
    with pytest.raises(RuntimeError, match="needs PaddlePaddle 3.10 or later"):
        utils.require_version("3.10")
    with pytest.warns(FutureWarning, match='since 2.0. Use "new" instead'):
        assert utils.deprecated("new", "2.0", level=1)(abs)(-1) == 1
    utils.run_check()
    assert "works on cpu" in capsys.readouterr().out
    assert utils.dlpack.from_dlpack(utils.dlpack.to_dlpack(paddle.ones([1]))).tolist() == [1]


def test_questions_about_devices():
    device, states = paddle.device, paddle.get_cuda_rng_state()
    assert len(states) == device.cuda.device_count()
    paddle.set_cuda_rng_state(states)
    assert ("gpu" in device.get_all_device_type()) == bool(states)
    assert not device.get_all_custom_device_type() and not paddle.is_compiled_with_custom_device(
        "npu"
    )
    assert paddle.get_cudnn_version() is None
    for peak in (device.cuda.max_memory_allocated, device.cuda.max_memory_reserved):
        with pytest.raises(ValueError, match="asks about a GPU"):
            peak("cpu")


def test_a_missing_name_keeps_to_the_rules_of_import():
    assert __import__("oarlock.utils", fromlist=["absent"]) is utils
    with pytest.raises(ImportError, match="does not have paddle.utils.absent") as caught:
        from oarlock.utils import absent  # noqa: F401
    assert caught.value.name == "oarlock.utils.absent" and not hasattr(utils, "absent")


def test_tensor_arrays_are_lists():
    t, (x, y) = paddle.tensor, tensor(2, 3)
    first, second = paddle.arange(2)
    array = t.array_write(x, second, t.array_write(x, first, t.create_array("float32")))
    assert t.array_write(y, first, array) is array and t.array_length(array) == 2
    assert t.array_read(array, first) is y and t.array_read(array, second) is x
    with pytest.raises(IndexError, match="length 0"):
        t.array_write(x, second)


def test_small_private_helpers():
    utils.assert_same_structure({"a": [1, 2]}, {"a": (3, 4)}, check_types=False)
    for error, other in ((TypeError, {"a": (3, 4)}), (ValueError, {"a": [3]})):
        with pytest.raises(error):
            utils.assert_same_structure({"a": [1, 2]}, other)
    weight = paddle.full([2, 4], 3.0)
    module("nn.functional.input").embedding_renorm_(paddle.to_tensor([1]), weight, 2.0)
    assert_same(weight[:, 0], paddle.to_tensor([3.0, 1.0]))
