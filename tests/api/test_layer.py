"""`Layer`: its members, hooks, state and conversions; the containers; the initializers."""

import copy
import pickle

import numpy as np
import pytest
from function_checks import assert_same

import oarlock as paddle
from oarlock import nn
from oarlock.nn import initializer


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1D(3))
        self.scale = self.create_parameter([1])
        self.tied = self.body[0]
        self.register_buffer("count", paddle.zeros([], "int64"))
        self.scratch = paddle.ones([1])

    def forward(self, x):
        return self.body(x) * self.scale


def test_names_and_keys_are_paddles():
    with paddle.utils.unique_name.guard():
        net = Net()
    assert {key: value.name for key, value in net.named_parameters()} == {
        "scale": "net_0.w_0",
        "body.0.weight": "linear_0.w_0",
        "body.0.bias": "linear_0.b_0",
        "body.1.weight": "batch_norm1d_0.w_0",
        "body.1.bias": "batch_norm1d_0.b_0",
        "body.1._mean": "batch_norm1d_0.w_1",
        "body.1._variance": "batch_norm1d_0.w_2",
    }
    extra = set(net.state_dict()) - set(dict(net.named_parameters()))
    assert extra == {"count", "tied.weight", "tied.bias"}
    assert [name for name, _ in net.named_buffers()] == ["count", "scratch"]
    assert [name for name, _ in net.named_sublayers()] == ["body", "body.0", "body.1"]


def test_members_are_replaced_and_removed_by_either_road():
    net, other = Net(), nn.ReLU()
    net._sub_layers["body"] = other
    assert net.body is other
    net.scale = None
    del net.tied
    assert net.parameters() == [] and not hasattr(net, "tied")
    with pytest.raises(TypeError, match="takes a Parameter"):
        net.scale = paddle.ones([1])


def test_a_forgotten_super_init_is_named():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.inner = nn.ReLU()

    with pytest.raises(ValueError, match=r"super\(\).__init__"):
        Forgetful()


def test_loading_reports_and_skips_what_does_not_fit():
    source, target = Net(), Net()
    state = {key: value.numpy() for key, value in source.state_dict().items()}
    state.update(scale=np.ones(2), spare=np.ones(1))
    with pytest.warns(UserWarning, match="scale"):
        assert target.set_state_dict(state) == (["scale"], ["scale", "spare"])
    assert_same(target.tied.weight, source.tied.weight)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_independent_and_keeps_its_ties(clone):
    net = Net()
    net.activation = nn.GELU()
    new, x = clone(net), paddle.randn([4, 2])
    assert_same(new(x), net(x))
    assert new.tied is new.body[0] and not new.body[1]._mean.trainable
    new.scale.set_value(np.float32([5]))
    new.tied = None
    assert net.scale.item() != 5 and net.tied is not None and new._sub_layers["tied"] is None


def test_hooks_run_in_order_and_can_be_removed():
    layer = nn.Identity()
    doubling = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1, prepend=True)
    layer.register_forward_post_hook(lambda _, inputs, output: -output)
    assert layer(3) == -8
    doubling.remove()
    assert layer(3) == -4


def test_to_converts_floats_in_place_with_their_gradients():
    net = Net()
    weight = net.tied.weight
    net(paddle.randn([4, 2])).sum().backward()
    net.to(dtype="float64")(paddle.randn([4, 2], "float64")).sum().backward()
    assert net.tied.weight is weight and weight.is_leaf and net.count.dtype == paddle.int64
    assert weight.dtype == weight.grad.dtype == paddle.float64


def test_batch_norm_moves_its_statistics_only_in_training():
    layer, x = nn.BatchNorm1D(2, momentum=0.75), np.float32([[1, 0], [3, 8]])
    layer(paddle.to_tensor(x))
    layer(paddle.zeros([0, 2]))
    mean, variance = x.mean(0) / 4, 0.75 + x.var(0) / 4
    assert_same(layer.eval()(paddle.to_tensor(x)), (x - mean) / np.sqrt(variance + 1e-5))
    assert_same([layer._mean, layer._variance], [mean, variance])


def test_list_containers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    layers = nn.LayerList([a, b])
    layers.insert(1, c)
    del layers[0]
    assert list(layers.named_children()) == [("0", c), ("1", b)] and list(layers[::-1]) == [b, c]
    named = nn.Sequential(("first", a), ("second", b))
    assert named["second"] is named[-1] is named.second is b
    with pytest.raises(IndexError):
        layers[2]
    with pytest.raises(TypeError, match="Parameter"):
        nn.ParameterList([a])


def test_a_key_does_not_hide_a_containers_method():
    layers = nn.LayerDict({"train": nn.Dropout(), "keys": nn.ReLU()})
    assert list(layers.eval().train().keys()) == ["train", "keys"] and layers["train"].training
    layers.pop("keys")
    assert len(layers) == 1


def filled(how, *shape):
    return paddle.create_parameter(shape, "float32", default_initializer=how).numpy()


@pytest.mark.parametrize(
    ("how", "mean", "deviation"),
    [
        (None, 0, (2 / 300) ** 0.5),
        (initializer.Constant(3), 3, 0),
        (initializer.Uniform(1, 4), 2.5, 0.75**0.5),
        (initializer.Normal(1, 2), 1, 2),
        (initializer.TruncatedNormal(a=0, b=50), (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5),
        (initializer.XavierNormal(gain=2), 0, (8 / 300) ** 0.5),
        (initializer.KaimingNormal(), 0, 0.1),
        (initializer.KaimingUniform(nonlinearity="linear", mode="fan_out"), 0, 0.1),
    ],
)
def test_initializers_have_their_moments(how, mean, deviation):
    values = filled(how, 200, 100)
    assert [values.mean(), values.std()] == pytest.approx([mean, deviation], abs=deviation * 0.03)


def test_structured_initializers():
    wide = filled(initializer.Orthogonal(2), 3, 5)
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
    x = paddle.randn([1, 2, 5])
    assert_same(nn.Conv1D(2, 2, 3, padding=1, weight_attr=initializer.Dirac())(x), x)
    ramp = np.float32([1, 3, 3, 1]) / 4
    assert_same(filled(initializer.Bilinear(), 1, 1, 4, 4)[0, 0], np.outer(ramp, ramp))


def test_the_global_initializer_yields_only_to_an_attr():
    initializer.set_global_initializer(initializer.Constant(2), initializer.Constant(3))
    try:
        layer = nn.Conv1D(1, 1, 1, bias_attr=initializer.Constant(4))
    finally:
        initializer.set_global_initializer(None)
    assert (layer.weight.item(), layer.bias.item()) == (2, 4)


def test_a_missing_name_points_to_the_page_that_lists_them():
    with pytest.raises(AttributeError, match=r"paddle.nn.BatchNorm9D.*compatibility.md"):
        nn.BatchNorm9D(3)


def test_lazy_parameters_have_no_values_until_they_are_given_some():
    def build():
        return nn.Sequential(nn.Embedding(4, 2, padding_idx=0), nn.Linear(2, 3))

    source, ids = build(), paddle.to_tensor([0, 3])
    with paddle.LazyGuard():
        huge, drawn, loaded = nn.Linear(10**6, 10**6), nn.Linear(2, 3), build()
    assert huge.weight.shape == [10**6, 10**6] and "not yet" in repr(huge.weight)
    for layer in loaded, paddle.jit.to_static(drawn):
        with pytest.raises(RuntimeError, match="LazyGuard.*initialize"):
            layer(ids if layer is loaded else paddle.ones([2]))
    loaded.set_state_dict(source.state_dict())
    assert_same(loaded(ids), source(ids))
    paddle.seed(1)
    for parameter in drawn.parameters():
        parameter.initialize()
    paddle.seed(1)
    assert_same(drawn(paddle.ones([2])), nn.Linear(2, 3)(paddle.ones([2])))
    with pytest.raises(AssertionError, match="already"):
        drawn.bias.initialize()


def test_sublayers_by_name():
    net, last = Net(), nn.ReLU()
    assert net.add_sublayer("last", last) is net.get_sublayer("last") is last
    net.set_sublayer("body.1", last)
    assert net.sublayers() == [net.body, net.tied, last] == list(net.modules())[1:]
    assert [name for name, _ in net.named_modules(prefix="n")][:2] == ["n", "n.body"]
    assert len(nn.LayerList([last]).extend([last, last])) == 3
    assert last.full_name().startswith("re_lu_") and net.tied.extra_repr() in repr(net)


def test_strict_loading_and_state_hooks():
    net = nn.Linear(1, 1)
    assert net.load_state_dict(net.state_dict()).missing_keys == []
    with pytest.raises(RuntimeError, match="bias"):
        net.load_state_dict({"weight": net.weight})
    net.register_state_dict_hook(lambda state: {key.upper(): x for key, x in state.items()})
    assert list(net.state_dict()) == ["WEIGHT", "BIAS"]


def test_a_layer_clears_its_gradients():
    net = nn.Linear(1, 1)
    net(paddle.ones([1])).backward()
    net.clear_gradients()
    assert net.bias.grad.tolist() == [0]
    net.zero_grad()
    assert net.bias.grad is None


def test_gains_and_an_initializer_of_ones_own():
    class Identity(initializer.Initializer):
        def forward(self, param, block=None):
            param.set_value(np.eye(2, dtype="float32"))

    assert nn.Linear(2, 2, Identity()).weight.tolist() == [[1, 0], [0, 1]]
    assert initializer.calculate_gain("leaky_relu", 1.0) == 1
    weight = nn.Linear(40, 56, initializer.XavierUniform()).weight
    assert 0.24 < weight.abs().max() <= (6 / 96) ** 0.5
