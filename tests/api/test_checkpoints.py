"""`save` and `load`, against Python's own unpickler and against runs that were never stopped."""

import copy
import errno
import io
import os
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, optimizer
from oarlock.ir import dtypes

NAMES = "StructuredToParameterName@@"


def make_run(method=optimizer.AdamW):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(), nn.Linear(3, 3))
    schedule = optimizer.lr.ExponentialDecay(0.1, 0.9)
    return model, method(schedule, parameters=model.parameters())


def train(model, method, steps):
    for _ in range(steps):
        model(paddle.randn([8, 3])).square().mean().backward()
        method.step()
        method.clear_grad()
        method._learning_rate.step()
    return [x.tolist() for x in model.parameters()]


@pytest.mark.parametrize("steps_before", [0, 2])
def test_resuming_is_exact_in_the_same_objects_and_in_a_copy(tmp_path, steps_before):
    path = tmp_path / "new folder" / "模型 1.pdparams"
    first = model, method = make_run()
    train(*first, steps_before)
    paddle.save([model.state_dict(), method.state_dict(), paddle.get_rng_state()], path)
    expected = train(*first, 2)
    for model, method in (first, make_run()):
        weights, moments, random = paddle.load(path)
        assert model.set_state_dict(weights) == ([], [])
        method.set_state_dict(moments)
        paddle.set_rng_state(random)
        assert train(model, method, 2) == expected


def test_a_state_that_does_not_fit_changes_nothing():
    model, method = make_run()
    train(model, method, 1)
    state = copy.deepcopy(method.state_dict())
    train(model, method, 1)
    before = str(method.state_dict())
    with pytest.raises(ValueError, match=r"moment2 of .* shape \[3\], but .* \[4\]"):
        method.set_state_dict(state | {f"{model[3].bias.name}_moment2_0": paddle.ones([4])})
    assert str(method.state_dict()) == before
    with pytest.raises(ValueError, match="moment1.*velocity"):
        make_run(optimizer.Momentum)[1].set_state_dict(state)


def test_a_layer_loads_nothing_if_an_entry_raises():
    layer = nn.Linear(1, 1)
    before = layer.weight.item()
    with pytest.raises(TypeError):
        layer.set_state_dict({"weight": [[5.0]], "bias": "text"})
    assert layer.weight.item() == before


def test_a_parameter_that_paddle_cut_into_pieces_is_joined():
    pieces = {"w": {"OriginShape": (2, 2), "slices": ["w@@.0", "w@@.1"]}}
    state = {"w@@.0": np.arange(3), "w@@.1": np.array([3]), "UnpackBigParamInfor@@": pieces}
    loaded = paddle.load(io.BytesIO(pickle.dumps(state | {NAMES: {"w": "linear_0.w_0"}}, 2)))
    assert {key: x.tolist() for key, x in loaded.items()} == {"w": [[0, 1], [2, 3]]}


def test_the_layout_is_paddles():
    def stored(item):
        paddle.save(item, file := io.BytesIO())
        return pickle.loads(file.getvalue())

    layer = nn.Linear(1, 1)
    state = stored(layer.state_dict())
    assert state.pop(NAMES) == {"weight": layer.weight.name, "bias": layer.bias.name}
    assert {key: type(x) for key, x in state.items()} == {"weight": np.ndarray, "bias": np.ndarray}
    assert stored({"n": 1, "x": layer.bias}) == {"n": 1, "x": (layer.bias.name, np.zeros(1))}
    bits = stored(paddle.ones([1], "bfloat16"))[1]
    assert (bits.dtype, bits.tolist()) == (np.uint16, [0x3F80])


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_containers_and_dtypes_come_back(protocol):
    tensors = {dtype.name: paddle.arange(6).reshape([2, 3]).astype(dtype).T for dtype in dtypes.ALL}
    plain = [None, 2**70, -0.5, 1j, "é", b"", b"\xff", {1, 2}, (1, (2,)), OrderedDict({(1, 2): 3})]
    arrays = [np.float32(2), np.array(["ab", "c"]), np.arange(6, dtype=">i4").reshape(2, 3).T]
    file = io.BytesIO()
    for item in ([tensors, plain, arrays], paddle.zeros([0, 2])):
        paddle.save(item, file, protocol)
    file.seek(0)
    loaded = paddle.load(file)
    for name, x in tensors.items():
        assert (loaded[0][name].dtype, loaded[0][name].tolist()) == (x.dtype, x.tolist())
    assert repr(loaded[1]) == repr(plain)
    assert [x.tolist() for x in loaded[2]] == [x.tolist() for x in arrays]
    assert paddle.load(file, return_numpy=True).shape == (0, 2)


def test_safetensors_files_are_the_librarys(tmp_path):
    import safetensors.numpy

    path, x = tmp_path / "w.safetensors", paddle.arange(6.0).reshape([2, 3]).T
    paddle.save({"z": x, "a": x[0, 1]}, path)
    assert safetensors.numpy.load_file(path)["z"].tolist() == x.tolist()
    assert [(key, x.shape) for key, x in paddle.load(path).items()] == [("z", [3, 2]), ("a", [])]
    paddle.save({"narrow": x.astype("bfloat16")}, path)
    assert paddle.load(path)["narrow"].tolist() == x.tolist()
    with pytest.raises(TypeError, match="flat dict"):
        paddle.save({"epoch": 1}, path)


def test_loading_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(paddle.FileFormatError, match="mkdir.*never runs code"):
        paddle.load(io.BytesIO(pickle.dumps({"x": MakesFolder()}, 4)))
    assert not (tmp_path / "made").exists()


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    paddle.save({"epoch": 1}, path := tmp_path / "state")
    with pytest.raises(TypeError, match="Linear.*state_dict"):
        paddle.save({"model": nn.Linear(1, 1)}, path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        paddle.save({"epoch": 2}, path)
    assert paddle.load(path) == {"epoch": 1}
    assert list(tmp_path.iterdir()) == [path]


def test_model_checkpoints_resume_and_export(tmp_path):
    def make():
        network = nn.Linear(2, 1)
        model = paddle.Model(network, [paddle.static.InputSpec([None, 2])])
        model.prepare(optimizer.Adam(0.1, parameters=network.parameters()), nn.MSELoss())
        return model

    x, y = paddle.randn([4, 2]), paddle.randn([4, 1])
    first, second = make(), make()
    first.fit([(x, y)], epochs=2, save_dir=tmp_path, verbose=0)
    second.load(tmp_path / "0")
    second.fit([(x, y)], verbose=0)
    final = paddle.load(tmp_path / "final.pdparams")
    np.testing.assert_allclose(second.network.weight.numpy(), final["weight"].numpy(), rtol=1e-6)
    first.save(tmp_path / "served", training=False)
    assert paddle.allclose(paddle.jit.load(tmp_path / "served")(x), first.network(x))
