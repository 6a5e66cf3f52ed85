"""A loaded model does what the original does eagerly: values, gradients and state."""

import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from exported_models import MODELS, Halving, assert_same, batch

import oarlock as paddle
from oarlock import jit, nn, static
from oarlock.__main__ import main
from oarlock.static import InputSpec


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """Files are the subject here, and compiling would take most of the time."""
    monkeypatch.setenv("OARLOCK_COMPILE", "never")


@pytest.fixture
def round_trip(tmp_path):
    def run(model, *specs):
        jit.save(model, tmp_path / "a modèl", list(specs))
        return jit.load(tmp_path / "a modèl")

    return run


def step(model, x):
    """Return the results, the gradients and the state after a seeded call."""
    paddle.seed(1)
    x = paddle.to_tensor(x, stop_gradient=False)
    results = model(x)
    results = results if isinstance(results, tuple) else [results]
    results[0].sin().sum().backward()
    state = dict(sorted(model.state_dict().items()))
    gradients = [y.grad for y in (x, *state.values()) if y.grad is not None]
    return [*results, *gradients, *state.values()]


@pytest.mark.parametrize("name", MODELS)
def test_models_serve_and_train_as_before(name, round_trip):
    make, shape = MODELS[name]
    model = make()
    loaded = round_trip(model, InputSpec([None, *shape]))
    assert model.training and not loaded.training
    assert loaded.state_dict().keys() == model.state_dict().keys()
    assert_same(loaded(batch(1, shape)), model.eval()(batch(1, shape)))
    assert_same(step(loaded.train(), batch(4, shape)), step(model.train(), batch(4, shape)))


def test_a_loaded_model_compiles_and_can_be_copied_and_saved_again(round_trip, monkeypatch):
    monkeypatch.setenv("OARLOCK_COMPILE", "always")
    model = Halving()
    loaded = round_trip(
        copy.deepcopy(round_trip(model, InputSpec([None, 3]))), InputSpec([None, 3])
    )
    assert_same(loaded(batch(3, [3])), model(batch(3, [3])))
    assert loaded._saved_function._runner.cache.history[0].capture.executable.variants


class Stopping(nn.Layer):
    def __init__(self):
        super().__init__()
        self._model, self.frozen = nn.Linear(3, 3), nn.Linear(3, 3)
        self.teachers = nn.LayerDict({"train": nn.Linear(3, 3)})
        self.frozen.requires_grad_(False)

    def forward(self, x):
        y = self._model(self.frozen(x))
        with paddle.no_grad():
            target = self.teachers["train"](y)
        z = y + (y.round() - y).detach() + x.detach().T.T
        z[:, 0] = y[:, 1].detach()
        return z * target * (y.detach() if x.mean() > 0 else y)


def test_gradients_stop_where_they_did(round_trip):
    model = Stopping()
    loaded = round_trip(model, InputSpec([None, 3]))
    for size in (1, 2):
        assert_same(step(loaded, batch(size, [3])), step(model, batch(size, [3])))
        loaded.requires_grad_(), model.requires_grad_()


def test_nested_arguments_constants_and_sizes_from_data(round_trip):
    table = np.array([1 + 2j, -3j])

    def function(pair, scale):
        x, y = pair["x"], pair["y"]
        kept = (x + y)[x > 0] * scale + float("-inf") * paddle.zeros([]).exp()
        count = paddle.arange((y > 0).sum())
        return {"all": (kept.exp(), count, paddle.to_tensor(table)), "rows": x.shape[0], "no": None}

    loaded = round_trip(function, {"x": InputSpec([None]), "y": InputSpec([None])}, 2.0)
    x, y = batch(5, []), batch(1, [])
    for result in (loaded(x, y), loaded({"y": y, "x": x}, 2.0)):
        assert_same(result["all"], function({"x": x, "y": y}, 2.0)["all"])
        assert (int(result["rows"]), result["no"]) == (5, None)
    with pytest.raises(TypeError, match="keeps the value"):
        loaded({"x": x, "y": y}, 3.0)
    with pytest.raises(ValueError, match=r"float32 of shape \[-1\], but got float64"):
        loaded(x.astype("float64"), y)


def test_what_is_not_saved_is_reported(round_trip):
    class Doubling(paddle.autograd.PyLayer):
        forward = backward = staticmethod(lambda context, x: x * 2)

    class Counting(nn.Layer):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * [1, 2][int(x.sum())] if self.training else x

    with pytest.warns(UserWarning, match="changes Python objects"):
        loaded = round_trip(Counting(), InputSpec([1]))
    with pytest.raises(NotImplementedError, match=r"(?s)training mode.*needs the tensor.*eval"):
        loaded.train()(paddle.ones([1]))
    with pytest.raises(jit.TraceError, match=r"(?s)needs the tensor's data"):
        round_trip(lambda x: x.numpy(), InputSpec([1]))
    with pytest.warns(UserWarning, match="no gradient passes through a PyLayer"):
        assert round_trip(Doubling.apply, InputSpec([1]))(paddle.ones([1])).item() == 2
    with pytest.raises(ValueError, match="needs input_spec"):
        jit.save(Counting(), "unused")


def test_programs_resume_and_serve(tmp_path):
    paddle.enable_static()
    program, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(program, startup), static.scope_guard(static.Scope()):
        x = static.data("x", [None, 3])
        y = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2))(x)
        test = program.clone(for_test=True)
        paddle.optimizer.Adam(0.1).minimize(y.sin().mean())
        executor.run(startup)
        feed = {"x": np.random.default_rng(0).normal(size=(4, 3)).astype("float32")}
        executor.run(program, feed)
        static.save(program, tmp_path / "run")
        expected = [executor.run(program, feed, y)[0] for _ in range(2)]
        static.load(program, tmp_path / "run")
        assert_same([executor.run(program, feed, y)[0] for _ in range(2)], expected)
        static.save_inference_model(tmp_path / "served", x, y, executor)
        expected = executor.run(test, feed, y)
    served, names, fetches = static.load_inference_model(tmp_path / "served", executor)
    assert names == ["x"]
    assert_same(executor.run(served, feed, fetches), expected)
    assert 'label="Sequential"' in jit.show(program).to_dot()
    paddle.disable_static()
    assert_same(jit.load(tmp_path / "served")(paddle.to_tensor(feed["x"])), expected)


def test_pictures_group_by_layer_show_fusion_and_keep_names_as_text():
    name = '<script>"&amp;\\N'
    model = jit.to_static(nn.Sequential((name, nn.Linear(3, 2)), ("squash", nn.Tanh())))
    model(paddle.ones([4, 3]))
    view = jit.show(model)
    elements = list(ElementTree.fromstring(view._repr_svg_()).iter())
    assert {each.tag.split("}")[1] for each in elements} == {"svg", "rect", "g", "path", "text"}
    texts = [each.text.split("   ") for each in elements if each.tag.endswith("text")]
    assert [name] in texts and ["squash"] in texts
    (product,), (squash,) = ([t for t in texts if t[0] == op] for op in ("matmul", "tanh"))
    assert product[1] == "float32[4, 2]" and product[-1] == squash[-1] == "kernel 0"
    assert r'label="&lt;script&gt;\"&amp;amp;\\N"' in view.to_dot()


def test_the_commands(tmp_path, capsys):
    jit.save(Halving(), tmp_path / "model", [InputSpec([None, 3])])
    words = {
        "text": "while(",
        "dot": "if true",
        "svg": "</svg>",
        "llvm": "define",
        "cuda": "DEVICE",
    }
    for format, word in words.items():
        main(["show", str(tmp_path / "model.oarlock"), "--format", format])
        assert word in capsys.readouterr().out
    with pytest.raises(SystemExit, match="absent.oarlock: there is no such file"):
        main(["show", str(tmp_path / "absent")])
    main(["info"])
    assert {"numpy", "features", "threads", "gpu", "cache"} <= set(capsys.readouterr().out.split())


def test_without_specs_the_latest_trace_gives_the_shapes(tmp_path):
    net, x = jit.to_static(nn.Linear(3, 2)), paddle.rand([4, 3])
    want = net(x)
    jit.save(net, tmp_path / "net")
    np.testing.assert_allclose(jit.load(tmp_path / "net")(x).numpy(), want.numpy(), rtol=1e-6)
    one = jit.load(tmp_path / "net")(x[:1])
    np.testing.assert_allclose(one.numpy(), want.numpy()[:1], rtol=1e-5)


def test_without_specs_a_model_that_needs_its_batch_size_keeps_it(tmp_path):
    @jit.to_static
    def weigh(x):
        return x * [1, 2, 3, 4][x.shape[0]]

    weigh(paddle.ones([2, 1]))
    jit.save(weigh, tmp_path / "weigh")
    loaded = jit.load(tmp_path / "weigh")
    assert loaded(paddle.ones([2, 1])).tolist() == [[3], [3]]
    with pytest.raises(ValueError, match="shape"):
        loaded(paddle.ones([3, 1]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_loaded_layer_is_copied_with_its_current_weights(tmp_path, duplicate):
    jit.save(nn.Linear(2, 3), tmp_path / "model", [InputSpec([None, 2])])
    loaded, x = jit.load(tmp_path / "model"), paddle.ones([4, 2])
    loaded.bias.set_value(paddle.ones([3]))
    want, twin = loaded(x), duplicate(loaded)
    loaded.bias.set_value(paddle.zeros([3]))
    assert_same(twin(x), want)


def test_a_layer_whose_name_ends_with_a_dot(tmp_path):
    net, x = nn.Sequential(("block.0.", nn.Linear(2, 2))), paddle.ones([1, 2])
    paddle.jit.save(net, tmp_path / "net", [x])
    loaded = paddle.jit.load(tmp_path / "net")
    assert list(loaded.state_dict()) == list(net.state_dict())
    np.testing.assert_allclose(loaded(x).numpy(), net(x).numpy(), rtol=1e-6)
