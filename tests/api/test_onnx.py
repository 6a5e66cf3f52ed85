"""Exported models give the eager results in onnxruntime."""

import numpy as np
import pytest
from exported_models import MODELS, assert_same, batch

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock.static import InputSpec

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the dev extra")


def exported(folder, model, *specs, **options):
    paddle.onnx.export(model, folder / "model", list(specs), **options)
    onnx.checker.check_model(str(folder / "model.onnx"), full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), settings)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, map(np.asarray, inputs))))


@pytest.mark.parametrize("name", MODELS)
def test_models_run_at_two_batch_sizes(name, tmp_path):
    make, shape = MODELS[name]
    model = make()
    run = exported(tmp_path, model, InputSpec([None, *shape]))
    assert model.training
    for size in (1, 4):
        assert_same(run(batch(size, shape)), model.eval()(batch(size, shape)))


def arithmetic(x):
    whole = (x * 9).astype("int64")
    return [
        *(x % -0.7, x // 0.3, whole // -4, whole % 5, whole & 6, ~whole, x.round(), x.abs() ** 1.5),
        *(paddle.log1p(x.abs() * 1e-6) * 1e6, paddle.expm1(x * 1e-6) * 1e6, F.softplus(x)),
        *(paddle.atan2(x.round(), x.flip(1).round()), x.tanh().acos()),
        *(paddle.where(x > 0, x > 1, x < -1), (x > 0).any(1), (x > 0) < (x > 1), x != 0),
    ]


def reductions(x):
    return [x.argmax(), x.argmin(1), x.cumsum(0), x.prod(-1), x.var(), *x.topk(2), x.sort(0)]


def movement(x):
    y, rows = x.clone(), paddle.to_tensor([-1, 0])
    y[:, 1::2] = 5
    y[rows, 0, rows] = 7
    padded = F.pad(x, [1, 2], "reflect", data_format="NCL")
    added = paddle.index_add(x, paddle.to_tensor([1, 1]), 1, x[:, :2])
    return [y, x.flip([0, 2]), x[-1], x[rows, :, rows], x.tril(), padded, added, x.tile([2, 1, 1])]


def images(x):
    x, w = x.unsqueeze(1), paddle.arange(18.0).reshape([1, 2, 3, 3])
    return [
        F.conv2d_transpose(x, w, stride=2, padding=1, output_padding=1),
        F.conv2d(x, w.transpose([1, 0, 2, 3]), stride=2, padding="SAME"),
        F.avg_pool2d(x, 2, 1, 1),
        F.fold(F.unfold(x, 2), [3, 4], 2),
        F.interpolate(x, scale_factor=2, mode="bilinear"),
    ]


def sizes_from_data(x):
    kept = x[x > 0]
    longer = paddle.concat([x, x]) if x.mean() > 0 else x
    counted = paddle.arange((x > 0).sum())
    return [kept, kept.mean(), counted, longer, paddle.ones([longer.shape[0] // 2 + 1])]


@pytest.mark.parametrize("function", [arithmetic, reductions, movement, images, sizes_from_data])
def test_functions(function, tmp_path):
    run = exported(tmp_path, function, InputSpec([None, 3, 4]), opset_version=21)
    for size in (2, 3):
        assert_same(run(batch(size, [3, 4])), function(batch(size, [3, 4])))


def test_a_failed_check_fails_in_the_runtime(tmp_path):
    run = exported(tmp_path, paddle.nn.Embedding(4, 2), InputSpec([None], "int64"))
    assert run([3, 0])[0].shape == (2, 2)
    with pytest.raises(Exception, match="out of"):
        run([-1])


def test_an_operation_with_no_onnx_form_is_named_with_its_line(tmp_path):
    def factor(x):
        return paddle.linalg.cholesky(x)

    with pytest.raises(NotImplementedError, match=r"(?s)linalg.cholesky\(x\).*cholesky has no"):
        paddle.onnx.export(factor, tmp_path / "model", [InputSpec([2, 2])])
    assert not list(tmp_path.iterdir())
