"""Training goes on from a checkpoint, a copy or a pickle as if it had never stopped."""

import argparse
import copy
import os
import pickle
import signal
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from modes import assert_same, captured, tensor

import oarlock as paddle
from oarlock import nn
from oarlock.ir.files import access

FILES = Path(__file__).parent / "files"


def test_optimizer_state_finds_its_layers_in_any_order():
    def build():
        # Made in another order than they are listed in, and over ten of them.
        net = nn.LayerList([nn.Linear(2, 2) for _ in range(12)][::-1])
        return net, paddle.optimizer.Adam(parameters=net.parameters())

    net, optimizer = build()
    sum(layer.bias.sum() * i + layer.weight.sum() for i, layer in enumerate(net)).backward()
    optimizer.step()
    other_net, other = build()
    other.set_state_dict(dict(sorted(optimizer.state_dict().items())))
    found = [other.state_dict()[f"{layer.bias.name}_moment1_0"][0].item() for layer in other_net]
    assert found == pytest.approx([i / 10 for i in range(12)])


@pytest.mark.parametrize("convert", [lambda f: f, paddle.jit.to_static])
def test_a_write_to_a_narrow_weight_overrides_its_master_copy(convert):
    net = nn.Linear(1, 2)
    optimizer = paddle.optimizer.AdamW(1e-3, parameters=net.parameters(), weight_decay=0.0)
    paddle.amp.decorate(net, optimizer, "O2", "bfloat16")

    @convert
    def step():
        net.bias.sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    step()
    net.bias.detach()[0] = 5
    for _ in range(100):
        step()
    # Each step is far below the spacing of bfloat16 at 5, and adds up in the copy.
    assert net.bias.tolist() == pytest.approx([4.9, -0.101], rel=0.005)


@captured
def test_groups_are_read_at_each_step(convert):
    a, b, c = (paddle.create_parameter([], "float32", is_bias=True) for _ in range(3))
    a.optimize_attr["learning_rate"] = 0.1
    optimizer = paddle.optimizer.SGD(1.0, [{"params": [a], "learning_rate": 0.5}])

    @convert
    def step():
        (a + b + c).backward()
        optimizer.step()
        for x in (a, b, c):
            x.clear_grad()

    step()
    optimizer._param_groups[0]["learning_rate"] = 2.0
    optimizer._param_groups[0]["params"].append(b)
    optimizer._param_groups.append({"params": [c]})
    optimizer._grad_clip = nn.ClipGradByValue(0.25)
    step()
    assert [a.item(), b.item(), c.item()] == [-2.5, -2, -0.25]
    a.optimize_attr["learning_rate"] = 4.0
    step()
    assert a.item() == -6.5


def test_without_groups_the_optimizer_lists_its_parameters():
    a, b = (paddle.create_parameter([], "float32", is_bias=True) for _ in range(2))
    optimizer = paddle.optimizer.SGD(1.0, [a])
    optimizer._parameter_list.append(b)
    assert optimizer.regularization is None
    (a + b).backward()
    optimizer.step()
    assert [x.item() for x in optimizer._param_groups] == [-1, -1]


def test_lbfgs_counts_its_work():
    x, calls = paddle.create_parameter([3], "float64"), []
    optimizer = paddle.optimizer.LBFGS(0.1, 3, 9, parameters=[x])

    def closure():
        optimizer.clear_grad()
        calls.append(((x - 1) ** 4).sum())
        calls[-1].backward()
        return calls[-1]

    optimizer.step(closure)
    state = optimizer.state_dict()["state"]
    assert (state["n_iter"], state["func_evals"]) == (3, len(calls))


def test_the_tables_of_a_layer_are_its_only_record_of_members():
    net = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert "weight" not in vars(net[0]) and "weight" in dir(net[0])
    net._sub_layers.move_to_end("0")
    assert isinstance(net[0], nn.ReLU)
    weight = paddle.create_parameter([2, 2], "float32")
    net[1]._parameters = OrderedDict(weight=weight, bias=None)
    assert net[1].weight is weight and net.parameters() == [weight]
    assert copy.copy(net[1])._parameters is net[1]._parameters


class Remembering(nn.Linear):
    def forward(self, x):
        self.last = [super().forward(x)]
        return self.last[0]


def in_bfloat16():
    return paddle.amp.decorate(nn.Linear(2, 2), None, "O2", "bfloat16", save_dtype="float32")


LAYERS = {
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(2, 2)).eval(),
    "keeps a result": lambda: Remembering(2, 2),
    "decorated": in_bfloat16,
    "recurrent": lambda: nn.GRUCell(2, 2),
}
COPIERS = [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("copier", COPIERS)
def test_a_layer_that_has_run_can_be_copied(name, copier):
    layer = LAYERS[name]()
    x = tensor(3, 2).astype(layer.parameters()[0].dtype)
    wanted = layer(x)
    twin = copier(layer)
    for parameter in layer.parameters():
        parameter.zero_()
    assert_same(twin(x), wanted)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_layer_without_values_can_be_copied(copier):
    with paddle.LazyGuard():
        twin = copier(nn.Linear(1, 1))
    twin.set_state_dict({"weight": [[2.0]], "bias": [1.0]})
    assert twin(paddle.ones([1])).item() == 3


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_what_other_programs_pickle_beside_the_weights(protocol, tmp_path):
    cube = np.arange(24.0).reshape(2, 3, 4)
    frozen = np.broadcast_to(cube, cube.shape)
    arrays = [cube, cube.T, cube.transpose(1, 0, 2), frozen]
    arguments = argparse.Namespace(lr=0.1, out=Path("a/b"), note=np.str_(""))
    (tmp_path / "c").write_bytes(pickle.dumps([arrays, arguments], protocol))
    loaded = paddle.load(tmp_path / "c", return_numpy=True)
    assert_same(loaded, [arrays, arguments])
    paddle.save(arguments, tmp_path / "d")
    assert pickle.loads((tmp_path / "d").read_bytes()) == arguments


def test_paddles_random_state_gives_a_repeatable_stream():
    draws = []
    for _ in range(2):
        state = paddle.load(FILES / "random_state.pdstates")
        paddle.set_rng_state(state["r"])
        draws.append(paddle.rand([2]).tolist())
    assert draws[0] == draws[1] and state["w"].tolist() == [1]


def test_safetensors_under_any_name(tmp_path):
    import safetensors.numpy

    paddle.save({"w": paddle.ones([2])}, tmp_path / "w.bin", safetensors=True)
    assert safetensors.numpy.load_file(tmp_path / "w.bin")["w"].tolist() == [1, 1]
    for options in ({}, {"safetensors": True}):
        assert paddle.load(tmp_path / "w.bin", **options)["w"].tolist() == [1, 1]


def run_in(folder, script):
    command = [sys.executable, "-c", f"import os, oarlock as paddle\n{script}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_write_protected_checkpoint_is_kept(tmp_path):
    paddle.save(1, tmp_path / "best")
    (tmp_path / "best").chmod(0o444)
    tmp_path.chmod(0o777)
    # Root may write anything.
    done = run_in(tmp_path, "os.geteuid() or os.seteuid(65534); paddle.save(2, 'best')")
    assert "PermissionError" in done.stderr and paddle.load(tmp_path / "best") == 1


def test_a_save_removes_the_drafts_of_the_dead_but_not_of_the_living(tmp_path):
    killed = run_in(tmp_path, "os.fsync = lambda _: os.kill(os.getpid(), 9); paddle.save(1, 'a')")
    assert killed.returncode == -signal.SIGKILL and len(os.listdir(tmp_path)) == 1
    with access.replacing(tmp_path / "slow") as file:
        file.write(b"half")
        file.flush()
        paddle.save(2, tmp_path / "b")
    assert sorted(os.listdir(tmp_path)) == ["b", "slow"]


def model_in(dtype):
    net = nn.Linear(8, 1)
    model, optimizer = paddle.Model(net), paddle.optimizer.Adam(0.01, parameters=net.parameters())
    model.prepare(optimizer, nn.MSELoss(), amp_configs={"level": "O1", "dtype": dtype})
    return model


def test_a_model_resumes_with_its_loss_scale(tmp_path):
    x, y = tensor(16, 8) * 10, tensor(16, 1) * 300
    original, resumed = model_in("float16"), model_in("float16")
    for _ in range(20):
        original.train_batch([x], [y])
    original.save(tmp_path / "run")
    resumed.load(tmp_path / "run")
    for model in (original, resumed):
        model.train_batch([x], [y])
    assert_same(resumed.network.weight, original.network.weight)


def test_a_model_in_bfloat16_reports_numbers_and_exports_after_fit(tmp_path):
    model, x, y = model_in("bfloat16"), tensor(4, 8), tensor(4, 1)
    data = paddle.io.TensorDataset([x, y])
    model.fit(data, batch_size=2, verbose=0)
    wanted = model.network(x).numpy()
    np.testing.assert_allclose(model.predict_batch([x])[0], wanted, atol=0.05)
    (loss,) = model.evaluate(data, 4, verbose=0)["loss"]
    assert loss == pytest.approx(((wanted - y.numpy()) ** 2).mean(), rel=0.05)
    model.save(tmp_path / "served", training=False)
    assert_same(paddle.jit.load(tmp_path / "served")(x[:3]).numpy(), wanted[:3])


def test_a_model_that_met_several_lengths_is_exported_for_any(tmp_path):
    model = paddle.Model(paddle.nn.Linear(3, 2))
    model.prepare()
    for length in (4, 6, 6):
        model.predict_batch([paddle.ones([2, length, 3])])
    model.save(tmp_path / "served", training=False)
    x = paddle.randn([5, 9, 3])
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "served")(x), model.network(x), atol=1e-6)
