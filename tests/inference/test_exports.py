"""PaddlePaddle's exports give PaddlePaddle's results, through everything that reads a model."""

import numpy as np
import pytest
from paddle_exports import RUNNABLE, assert_same, runs, unpack

import oarlock as paddle
from oarlock.__main__ import main

both_formats = pytest.mark.parametrize("suffix", ["json", "pdmodel"])


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_loaded_export_gives_paddles_results(name, tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "never")
    program = unpack(name, tmp_path)
    layer = paddle.jit.load(program.with_suffix(""))
    for inputs, wanted in runs(program):
        assert_same(layer(*map(paddle.to_tensor, inputs)), wanted)


@both_formats
@pytest.mark.parametrize("name", ["classifier", "segmenter", "transformer", "recurrent", "layers"])
def test_arithmetic_on_shapes_does_not_split_the_run(name, suffix, tmp_path):
    assert not paddle.jit.show(unpack(f"{suffix}/{name}", tmp_path)).graph.finds_sizes


@both_formats
def test_every_missing_operation_is_named(suffix, tmp_path):
    with pytest.raises(paddle.FileFormatError, match=r"does not run: det\w*, kthvalue\. Build"):
        paddle.jit.load(unpack(f"{suffix}/refused", tmp_path))


@both_formats
def test_a_program_runs_an_export(suffix, tmp_path):
    file = unpack(f"{suffix}/segmenter", tmp_path)
    paddle.enable_static()
    executor = paddle.static.Executor()
    program, feeds, fetches = paddle.static.load_inference_model(file.with_suffix(""), executor)
    assert feeds == ["x0"]
    for inputs, wanted in runs(file):
        assert_same(executor.run(program, dict(zip(feeds, inputs)), fetches), wanted)


@both_formats
def test_an_export_can_be_fine_tuned(suffix, tmp_path):
    file = unpack(f"{suffix}/classifier", tmp_path)
    layer, x = paddle.jit.load(file), paddle.to_tensor(next(runs(file))[0][0])
    layer.train()
    before = {key: value.numpy().copy() for key, value in layer.state_dict().items()}
    optimizer, losses = paddle.optimizer.Adam(0.05, parameters=layer.parameters()), []
    for _ in range(15):
        loss = -layer(x)[:, 3].log().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(loss))
    assert losses[-1] < 0.1 * losses[0]
    kept = [
        key for key, value in layer.state_dict().items() if np.all(value.numpy() == before[key])
    ]
    assert len(kept) == 4 and all(key.startswith("batch_norm") for key in kept)


@pytest.mark.parametrize("name", ["json/loops", "pdmodel/suppression", "json/recurrent"])
def test_convert_to_our_format(name, tmp_path):
    file, target = unpack(name, tmp_path), tmp_path / "new" / "m.oarlock"
    main(["convert", str(file), str(target)])
    inputs, wanted = next(runs(file))
    assert_same(paddle.jit.load(target)(*map(paddle.to_tensor, inputs)), wanted)
    ours, theirs = (paddle.inference.Predictor(paddle.inference.Config(x)) for x in (target, file))
    assert ours.get_output_names() == theirs.get_output_names()


@pytest.mark.parametrize("name", ["pdmodel/segmenter", "json/transformer", "json/recurrent"])
def test_convert_to_onnx(name, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="needs onnxruntime")
    file = unpack(name, tmp_path)
    main(["convert", str(file), str(tmp_path / "m.onnx")])
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    for inputs, wanted in runs(file):
        assert_same(session.run(None, {f"x{i}": x for i, x in enumerate(inputs)}), wanted)


def test_the_command_line_takes_a_folder_and_explains_mistakes(tmp_path, capsys):
    file = unpack("json/classifier", tmp_path)
    with pytest.raises(SystemExit, match="must end in .oarlock or .onnx"):
        main(["convert", str(file), "m.pt"])
    file.rename(tmp_path / "inference.json")
    with pytest.raises(SystemExit, match="inference.pdiparams: there is no such file"):
        main(["show", str(tmp_path)])
    file.with_suffix(".pdiparams").rename(tmp_path / "inference.pdiparams")
    main(["show", str(tmp_path)])
    assert "conv(" in capsys.readouterr().out
