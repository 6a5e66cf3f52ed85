"""Exported models give the eager results in onnxruntime."""

import contextlib
import functools

import function_cases
import functional_cases
import numpy as np
import pytest
from exported_models import MODELS, assert_same, batch
from function_checks import arrays_of, as_tensors, bound, leaves

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn
from oarlock.eager.core.dispatch import apply
from oarlock.ir import dtypes, primitives as p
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
    with pytest.raises(Exception, match="is out of range"):
        run([-1])


def test_an_operation_with_no_onnx_form_is_named_with_its_line(tmp_path):
    def factor(x):
        return paddle.linalg.cholesky(x)

    with pytest.raises(NotImplementedError, match=r"(?s)linalg.cholesky\(x\).*cholesky has no"):
        paddle.onnx.export(factor, tmp_path / "model", [InputSpec([2, 2])])
    assert not list(tmp_path.iterdir())


def assert_exports(folder, function, tensors, rtol=1e-5, atol=0.0):
    """Check the values in the runtime. NumPy lacks bfloat16, so floats travel as float32."""

    def outer(x):
        return x.astype("float32") if x.dtype.is_narrow else x

    def model(*inputs):
        results = function(*[x.astype(like.dtype) for x, like in zip(inputs, tensors)])
        return [outer(y) for y in leaves(results)]

    inputs = [outer(x) for x in tensors]
    found = exported(folder, model, *map(InputSpec.from_tensor, inputs))(*inputs)
    for result, wanted in zip(found, model(*inputs), strict=True):
        if result.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted.numpy(), rtol, atol, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted.numpy(), strict=True)


def edges(dtype):
    if dtype.kind == "float":
        values = [np.nan, np.inf, -np.inf, 0, 1, -1, 2.5, -20, 1e-3, 300, -1e30]
    else:
        values = [0, 1, -1, 3, 39, -7, 127, -128, 2**31 - 1, 2**62 + 1, -(2**53) - 1]
    return paddle.to_tensor(np.array(values)).astype(dtype)


def applying(primitive, options):
    """Return a function that the tracer calls directly, as it does a tensor function."""
    scope = {"__tracer_trusts__": True, "call": functools.partial(apply, primitive, **options)}
    return eval("lambda *operands: call(*operands)", scope)


NO_FORM = (p.random_bits, p.shift_left, p.shift_right, p.cumprod)
REAL = [dtype for dtype in dtypes.ALL if dtype.kind != "complex"]


@pytest.mark.skipif(
    onnxruntime.__version__.startswith("1.23."),
    reason="the last onnxruntime for Python 3.10 gives 1 for erf(NaN), and has no float64 cosine",
)
@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_every_primitive_at_the_edges_of_every_dtype(dtype, tmp_path):
    row = edges(dtype)
    # The runtime lacks a few kernels for float64, and says so when it loads the model.
    skipped = (*NO_FORM, p.reduce_prod, *((p.atan2, p.erf) if dtype is paddle.float64 else ()))
    settings = {"axes": (1,), "keepdim": False, "axis": 1, "descending": True}
    for primitive in p.ALL.values():
        is_plain = primitive.family in ("elementwise", "reduction", "cumulative")
        fits = dtype.kind in (primitive.kinds or [dtype.kind]) and primitive not in skipped
        if (
            (is_plain or primitive is p.argsort)
            and fits
            and primitive.attributes <= settings.keys()
        ):
            options = {name: settings[name] for name in primitive.attributes}
            operands = {
                1: [paddle.stack([row, row.flip(0), row[3:7].tile([3])[:11]])],
                2: [row[:, None], row],
                3: [row > 0, row, row.flip(0)],
            }[primitive.operand_count]
            call = applying(primitive, options)
            print(primitive)
            assert_exports(tmp_path, call, operands, 1e-2 if dtype.is_narrow else 1e-5, 1e-37)
    assert_exports(tmp_path, lambda x: [x.astype(other) for other in REAL], [row])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("module", "table"), [(paddle, function_cases), (F, functional_cases)])
def test_every_function_gives_its_values_or_is_refused(module, table, dtype, tmp_path):
    count = 0
    for case in table.CASES if dtype == "float32" else table.CASES[::5]:
        tensors = as_tensors(arrays_of(case))
        tensors = [x.astype(dtype) if x.is_floating_point() else x for x in tensors]
        function = bound(case, functools.reduce(getattr, case.name.split("."), module))
        if case.name in ("view", "as_strided") or any(x.is_complex() for x in tensors):
            continue
        if tensors and all(map(paddle.is_tensor, leaves(function(*tensors)))):
            print(case.name)
            with contextlib.suppress(NotImplementedError):
                tolerance = 1e-4 if dtype == "float32" else 2e-2
                assert_exports(tmp_path, function, tensors, tolerance, tolerance / 10)
                count += 1
    assert count > len(table.CASES) / (2 if dtype == "float32" else 10)


def test_a_long_sum_does_not_drift(tmp_path):
    run = exported(tmp_path, lambda x: [x.sum(0), x.cumsum(0)[-1]], InputSpec([None, 2]))
    np.testing.assert_allclose(run(np.full((10**6, 2), 0.1, "float32")), 1e5, 1e-6)


def test_a_product_of_integers_is_exact_or_fails(tmp_path):
    run = exported(tmp_path, lambda x: x.prod(), InputSpec([None], "int64"))
    assert run([3] * 33) == [3**33]
    with pytest.raises(Exception, match="beyond 2"):
        run([3] * 39)


def image_layers():
    layers = [nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(3, 2, 1)]
    return nn.Sequential(*layers, nn.AvgPool2D(2, 1, 1), nn.LayerNorm([5, 5]), nn.Softmax(1))


@pytest.mark.parametrize(
    ("make", "shape", "operators"),
    [
        (image_layers, [3, 9, 9], "BatchNormalization MaxPool AveragePool LayerNormalization"),
        (lambda: nn.LSTM(4, 5, 2, "bidirect"), [None, 4], "LSTM"),
        (lambda: nn.GRU(4, 5, time_major=True), [None, 4], "GRU"),
        (lambda: nn.SimpleRNN(4, 5, activation="relu"), [None, 4], "RNN"),
    ],
)
def test_named_operations_become_the_formats_own(make, shape, operators, tmp_path):
    model = make().eval()
    for weight in (*model.parameters(), *model.buffers()):
        weight.set_value(paddle.rand(weight.shape) * 0.5)
    run, x = exported(tmp_path, model, InputSpec([None, *shape])), batch(3, [n or 7 for n in shape])
    assert_same(run(x), paddle.utils.flatten(model(x)))
    found = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert found >= set(operators.split()) and not found & {"Loop", "ReduceMax", "ReduceSum"}
