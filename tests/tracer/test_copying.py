"""Converted functions and layers can be copied and pickled."""

import copy
import inspect
import pickle

import pytest
from modes import assert_same, tensor

from oarlock import jit, nn

pytestmark = pytest.mark.usefixtures("interpreted")
COPIERS = [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]


class Scale(nn.Layer):
    factor = 1.0

    def forward(self, x):
        return x * self.factor


class Shifted(Scale):
    def forward(self, x):
        return super().forward(x) + 1


class Decorated(Scale):
    @jit.to_static
    def forward(self, x):
        return x * self.factor


@jit.to_static(full_graph=True)
def decorated(x):
    return x * 2


def plain(x):
    return x * 2


@pytest.mark.parametrize("duplicate", COPIERS)
@pytest.mark.parametrize("cls", [Scale, Shifted, Decorated])
def test_the_copy_of_a_layer_is_converted_and_uses_its_own_state(duplicate, cls):
    net, eager, x = jit.to_static(cls(), full_graph=True), cls(), tensor(2)
    assert_same(net(x), eager(x))
    other = duplicate(net)
    other.factor = 3.0
    assert_same(net(x), eager(x))
    eager.factor = 3.0
    assert_same(other(x), eager(x))
    assert other.forward.graphs


@pytest.mark.parametrize("duplicate", COPIERS)
def test_the_copy_of_a_function_is_converted(duplicate):
    x = tensor(2)
    for function in (decorated, jit.to_static(plain), jit.to_static(Shifted()).forward):
        want = function(x)
        other = duplicate(function)
        assert_same(other(x), want)
        assert other.graphs


def test_converting_a_layer_leaves_its_class_and_its_peers_as_they_were():
    method, x = Scale.forward, tensor(2)
    net = jit.to_static(Scale())
    assert Scale.forward is method and Scale().forward.__func__ is method
    assert list(inspect.signature(net.forward).parameters) == ["x"]
    assert_same(net.forward.dygraph_function(x), x)
